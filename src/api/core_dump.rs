//! `cuCoredump*`. Ferrule writes no GPU core dumps: a fault's report takes their place. The settings
//! that would shape one are kept, and its callbacks are never due.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::args::prelude::*;
use crate::context::CoreDumpSettings;
use crate::handle::{Kind, Table};
use crate::lock::{Mutex, rank};

/// With its NUL.
const MAX_PATH_BYTES: usize = 1024;

static GLOBAL: Mutex<CoreDumpSettings, rank::Leaf> = Mutex::new(CoreDumpSettings::DEFAULT);
static CALLBACKS: Table<Moment> = Table::new(Kind::CoreDumpCallback);

#[derive(PartialEq)]
enum Moment {
    Start,
    Complete,
}

/// The size of an attribute's value, or for a path the most that it can have.
fn bytes_of(attribute: u32, is_global: bool) -> Result<usize> {
    match attribute {
        CU_COREDUMP_ENABLE_USER_TRIGGER | CU_COREDUMP_PIPE if !is_global => {
            Err(Error::InvalidValue.because("this core dump attribute is only global"))
        }
        CU_COREDUMP_ENABLE_ON_EXCEPTION..=CU_COREDUMP_ENABLE_USER_TRIGGER => Ok(size_of::<bool>()),
        CU_COREDUMP_FILE | CU_COREDUMP_PIPE => Ok(MAX_PATH_BYTES),
        CU_COREDUMP_GENERATION_FLAGS => Ok(size_of::<u32>()),
        _ => Err(Error::InvalidValue),
    }
}

/// The size that the program has passed with `value`. Without a value it only asks for the size.
fn given_bytes(
    attribute: u32,
    is_global: bool,
    has_value: bool,
    bytes: Out<usize>,
) -> Result<Option<usize>> {
    let (expected, given) = (bytes_of(attribute, is_global)?, *bytes.as_input().get()?);
    if !has_value {
        return bytes.set(expected).map(|()| None);
    }
    ensure!(given == expected || expected == MAX_PATH_BYTES, Error::InvalidValue);
    Ok(Some(given))
}

fn get(own: &CoreDumpSettings, attribute: u32, out: Out<c_void>, room: usize) -> Result<()> {
    let has = |flags: u32| own.flags & flags == flags;
    let path = match attribute {
        CU_COREDUMP_FILE => &own.file,
        CU_COREDUMP_PIPE => &own.pipe,
        CU_COREDUMP_GENERATION_FLAGS => return out.cast().set(own.flags),
        CU_COREDUMP_TRIGGER_HOST => return out.cast().set(!has(CU_COREDUMP_SKIP_ABORT)),
        CU_COREDUMP_LIGHTWEIGHT => return out.cast().set(has(CU_COREDUMP_LIGHTWEIGHT_FLAGS)),
        CU_COREDUMP_ENABLE_ON_EXCEPTION => return out.cast().set(own.is_enabled),
        _ => return out.cast().set(false),
    };
    ensure!(path.len() < room, Error::InvalidValue);
    let mut characters = path.iter().chain(&[0]).enumerate();
    characters.try_for_each(|(index, &character)| out.cast::<c_char>().set_at(index, character))
}

fn set(own: &mut CoreDumpSettings, attribute: u32, value: In<c_void>, bytes: usize) -> Result<()> {
    let is_on = || value.cast::<u8>().get().map(|&byte| byte != 0);
    let with =
        |flags: u32, is_set: bool| if is_set { own.flags | flags } else { own.flags & !flags };
    let path = || -> Result<Vec<c_char>> {
        ensure!(bytes <= MAX_PATH_BYTES, Error::InvalidValue);
        let characters = value.cast::<c_char>();
        let characters = characters.slice(bytes.min(MAX_PATH_BYTES - 1))?;
        Ok(characters.iter().copied().take_while(|&character| character != 0).collect())
    };
    match attribute {
        CU_COREDUMP_FILE => own.file = path()?,
        CU_COREDUMP_PIPE => own.pipe = path()?,
        CU_COREDUMP_GENERATION_FLAGS => own.flags = *value.cast().get()?,
        CU_COREDUMP_TRIGGER_HOST => own.flags = with(CU_COREDUMP_SKIP_ABORT, !is_on()?),
        CU_COREDUMP_LIGHTWEIGHT => own.flags = with(CU_COREDUMP_LIGHTWEIGHT_FLAGS, is_on()?),
        CU_COREDUMP_ENABLE_ON_EXCEPTION => {
            own.is_enabled = is_on()?;
            if own.is_enabled {
                log::warn!("a fault will be reported here, and no GPU core dump will be written");
            }
        }
        _ => ensure!(!is_on()?, Error::NotSupported.report("GPU core dumps are not supported")),
    }
    Ok(())
}

#[entry(before_init)]
fn cuCoredumpGetAttributeGlobal(attribute: u32, out: Out<c_void>, bytes: Out<usize>) -> Result<()> {
    let Some(room) = given_bytes(attribute, true, !out.is_null(), bytes)? else { return Ok(()) };
    get(&GLOBAL.lock(), attribute, out, room)
}

#[entry(before_init)]
fn cuCoredumpSetAttributeGlobal(
    attribute: u32,
    value: In<c_void>,
    bytes: Out<usize>,
) -> Result<()> {
    let Some(bytes) = given_bytes(attribute, true, !value.is_null(), bytes)? else { return Ok(()) };
    set(&mut GLOBAL.lock(), attribute, value, bytes)
}

/// A context has the global settings until it is given one of its own.
#[entry]
fn cuCoredumpGetAttribute(attribute: u32, out: Out<c_void>, bytes: Out<usize>) -> Result<()> {
    let (context, global) = (Context::current()?, GLOBAL.lock().clone());
    let Some(room) = given_bytes(attribute, false, !out.is_null(), bytes)? else { return Ok(()) };
    get(context.core_dumps.lock().as_ref().unwrap_or(&global), attribute, out, room)
}

#[entry]
fn cuCoredumpSetAttribute(attribute: u32, value: In<c_void>, bytes: Out<usize>) -> Result<()> {
    let (context, global) = (Context::current()?, GLOBAL.lock().clone());
    let Some(bytes) = given_bytes(attribute, false, !value.is_null(), bytes)? else {
        return Ok(());
    };
    set(context.core_dumps.lock().get_or_insert(global), attribute, value, bytes)
}

fn register(moment: Moment, callback: CUcoredumpStatusCallback, out: Out<Handle>) -> Result<()> {
    ensure!(callback.is_some(), Error::InvalidValue);
    CALLBACKS.insert(Arc::new(moment)).map(|handle| out.set_optional(handle))
}

fn deregister(moment: Moment, handle: Handle) -> Result<()> {
    let is_there = CALLBACKS.find(handle).is_some_and(|own| *own.as_ref() == moment);
    ensure!(is_there && CALLBACKS.remove(handle).is_some(), Error::InvalidValue);
    Ok(())
}

#[entry(before_init)]
fn cuCoredumpRegisterStartCallback(
    callback: CUcoredumpStatusCallback,
    _data: usize,
    out: Out<Handle>,
) -> Result<()> {
    register(Moment::Start, callback, out)
}

#[entry(before_init)]
fn cuCoredumpRegisterCompleteCallback(
    callback: CUcoredumpStatusCallback,
    _data: usize,
    out: Out<Handle>,
) -> Result<()> {
    register(Moment::Complete, callback, out)
}

#[entry(before_init)]
fn cuCoredumpDeregisterStartCallback(callback: Handle) -> Result<()> {
    deregister(Moment::Start, callback)
}

#[entry(before_init)]
fn cuCoredumpDeregisterCompleteCallback(callback: Handle) -> Result<()> {
    deregister(Moment::Complete, callback)
}
