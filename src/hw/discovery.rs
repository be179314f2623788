//! Finds the GPUs. Each way to have none gets one line that says what to do.

use std::ffi::CStr;
use std::io::{self, ErrorKind};

use nv_abi::escape;

use super::gpu::{Gpu, Unusable};
use super::options::Options;
use super::release::Release;
use super::rm::{self, Client, c_text};
use super::sys::{self, File};
use super::uvm::Uvm;
use crate::error::{Error, Result};

const TRY_SOFT: &str = "to run without one, use `ferrule run` or set FERRULE_GPU=soft";

/// The usable GPUs, in the order of their PCI addresses. There is at least one.
pub fn discover() -> Result<Vec<&'static Gpu>> {
    Options::choose()?;
    sys::select()?;
    let control = File::open(escape::CONTROL_DEVICE).map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::NoDevice
            .report(format_args!("no NVIDIA GPU (/dev/nvidiactl is missing); {TRY_SOFT}")),
        _ => refusal(escape::CONTROL_DEVICE, &error),
    })?;

    let mut version =
        escape::CheckVersion { cmd: escape::CheckVersion::QUERY, ..Default::default() };
    rm::escape(&control, "CHECK_VERSION_STR", &mut version).map_err(|failure| {
        Error::NoDevice.report(format_args!(
            "/dev/nvidiactl does not answer as NVIDIA's kernel module does ({failure}); {TRY_SOFT}"
        ))
    })?;
    let version = c_text(&version.version_string);
    let release = Release::of(&version).ok_or_else(|| {
        Error::SystemDriverMismatch.report(format_args!(
            "kernel module {version:?} is not supported: install one of releases {}",
            Release::SUPPORTED
        ))
    })?;

    let mut cards = escape::CardInfo::default();
    rm::escape(&control, "CARD_INFO", &mut cards)?;
    let client = &*Box::leak(Box::new(Client::new(control, release)?));
    let uvm = &*Box::leak(Box::new(Uvm::open(client)?));

    let (mut gpus, mut problems) = (Vec::new(), Vec::new());
    for card in cards.cards.iter().filter(|card| card.valid != 0) {
        match Gpu::open(uvm, card) {
            Ok(gpu) => gpus.push(&*Box::leak(Box::new(gpu))),
            Err(Unusable::Failure(failure)) if failure.is_out_of_memory() => {
                return Err(failure.into());
            }
            Err(problem) => problems.push(explain(problem)),
        }
    }
    if gpus.is_empty() {
        problems.dedup();
        let why = if problems.is_empty() {
            "the kernel module lists none".into()
        } else {
            problems.join("; ")
        };
        return Err(Error::NoDevice.report(format_args!("no usable GPU: {why}; {TRY_SOFT}")));
    }
    // In a container, the other cards of the machine are listed too.
    problems.iter().for_each(|problem| log::info!("skipping a GPU: {problem}"));
    gpus.sort_by_key(|gpu| gpu.pci);
    Ok(gpus)
}

fn explain(problem: Unusable) -> String {
    match problem {
        Unusable::Node(path, error) => advice(&path, &error),
        Unusable::Chip { architecture } => {
            format!("architecture {architecture:#x} is not supported, only Hopper (H100, H200) is")
        }
        Unusable::Partitioned => {
            "MIG is not supported, turn it off with `nvidia-smi -mig 0`".into()
        }
        Unusable::Failure(failure) => format!("{failure}, run `ferrule doctor` for more"),
    }
}

/// Reports a device node that is there but will not open.
pub(super) fn refusal(path: &CStr, error: &io::Error) -> Error {
    Error::NoDevice.report(format_args!("{}; {TRY_SOFT}", advice(path, error)))
}

fn advice(path: &CStr, error: &io::Error) -> String {
    let remedy = match error.kind() {
        ErrorKind::PermissionDenied => {
            "join the group that owns it, or pass the GPU to this container"
        }
        ErrorKind::NotFound => {
            "run `nvidia-modprobe -c=0` as root, or pass the GPU to this container"
        }
        _ => "check with `nvidia-smi` and `dmesg` that the kernel module is loaded and has a GPU",
    };
    format!("cannot open {}: {error}: {remedy}", path.to_string_lossy())
}
