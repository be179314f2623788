//! Shows a long launch's progress on a terminal, in the line beneath the cursor. The program's own
//! output stays as it is, even in the middle of a line.

use std::ffi::{CStr, c_char};
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::model::{INSIDE, Shared};

const SHOWN_AFTER: Duration = Duration::from_secs(3);
const INTERVAL: Duration = Duration::from_millis(500);

/// Makes sure of a line beneath the cursor, saves the cursor, and goes there with wrapping off.
const GO_BELOW: &str = "\x1bD\x1bM\x1b7\x1bE\x1b[?7l";
const COME_BACK: &str = "\x1b[K\x1b[?7h\x1b8";
const ERASE_BELOW: &str = "\x1b[J";

/// A running grid's claim to the line. Dropping it erases the line, before the program can learn that
/// the grid has ended.
pub struct Meter {
    started: Instant,
    is_shown: AtomicBool,
}

/// How far a grid has come.
pub struct Reading<'a> {
    pub meter: &'a Meter,
    pub entry: u64,
    pub ended_blocks: u64,
    pub blocks: u64,
}

impl Default for Meter {
    fn default() -> Self {
        Self { started: Instant::now(), is_shown: false.into() }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if *self.is_shown.get_mut() {
            draw(ERASE_BELOW);
        }
    }
}

/// Starts the thread that draws, if there is a terminal to draw on. It drops `starting` first.
pub fn start(shared: &'static Shared, starting: Sender<()>) {
    if io::stderr().is_terminal() && env::var_os("TERM").is_some_and(|name| name != "dumb") {
        // Without the thread there is only no progress to see.
        let _ = thread::Builder::new().name("softgpu-progress".into()).spawn(move || {
            drop(starting);
            INSIDE.set(true);
            loop {
                thread::sleep(INTERVAL);
                show_longest(shared);
            }
        });
    }
}

fn show_longest(shared: &'static Shared) {
    let is_long = |reading: &Reading<'_>| reading.meter.started.elapsed() >= SHOWN_AFTER;
    let model = shared.lock();
    let readings = model.hardware.common.grids.readings().filter(is_long);
    let longest = readings.min_by_key(|reading| reading.meter.started);
    let Some(entry) = longest.map(|reading| reading.entry) else { return };
    // The driver may hold the locks that naming takes while it makes an ioctl.
    drop(model);
    let name = kernel_name(entry).unwrap_or_else(|| format!("the kernel at {entry:#x}"));

    let model = shared.lock();
    let mut readings = model.hardware.common.grids.readings().filter(is_long);
    if let Some(Reading { meter, ended_blocks, blocks, .. }) =
        readings.find(|reading| reading.entry == entry)
    {
        let (seconds, percent) = (meter.started.elapsed().as_secs(), 100 * ended_blocks / blocks);
        let text = format!("softgpu: {seconds} s, {percent}% of {blocks} blocks: {name}");
        meter.is_shown.store(true, Ordering::Relaxed);
        draw(&format!("{GO_BELOW}{}{COME_BACK}", text.replace(char::is_control, "?")));
    }
}

/// Only Ferrule's driver tells.
fn kernel_name(entry: u64) -> Option<String> {
    // SAFETY: the driver is never unloaded. Its function has this type, and gives null or a C string.
    unsafe {
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let symbol = libc::dlsym(driver, c"ferrule_kernel_name".as_ptr());
        let function: Option<extern "C" fn(u64) -> *const c_char> = std::mem::transmute(symbol);
        let name = function?(entry);
        (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
    }
}

/// The program may since have redirected stderr, or been put in the background.
fn draw(text: &str) {
    // SAFETY: both calls only read.
    if unsafe { libc::tcgetpgrp(libc::STDERR_FILENO) == libc::getpgrp() } {
        let _ = io::stderr().write_all(text.as_bytes());
    }
}
