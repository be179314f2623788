//! Symbols that other libraries look up. They are no part of CUDA, or of `ferrule.h`.

use std::ffi::c_char;

use crate::core::ContextCore;
use crate::trace;

/// ThreadSanitizer asks for these, unless it was linked statically.
#[unsafe(no_mangle)]
extern "C" fn __tsan_default_suppressions() -> *const c_char {
    concat!(include_str!("../../ld-preload/suppressions/tsan.txt"), "\0").as_ptr().cast()
}

/// The name of the kernel that starts at `entry`, or null. The soft GPU shows it with a launch's
/// progress. It lasts as long as the process.
#[unsafe(no_mangle)]
extern "C" fn ferrule_kernel_name(entry: u64) -> *const c_char {
    let contexts = ContextCore::all();
    let symbol = contexts.iter().find_map(|context| context.scheduler.find_kernel_name(entry));
    symbol.map_or(std::ptr::null(), |symbol| trace::intern(symbol.as_bytes()).as_ptr())
}
