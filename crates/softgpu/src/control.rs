//! The functions of `include/softgpu.h`, which documents them.

use std::ffi::{CStr, c_char, c_int};

use crate::config::CONFIG;
use crate::model::Shared;
use crate::{space, trace, workers};

#[unsafe(no_mangle)]
pub extern "C" fn softgpu_pause(paused: c_int) {
    let shared = Shared::get();
    shared.lock().workers.paused = paused != 0;
    if paused == 0 {
        shared.work.notify_all();
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn softgpu_drain() {
    workers::drain(Shared::get());
}

/// # Safety
///
/// `text` must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn softgpu_note(text: *const c_char) {
    // SAFETY: the caller's duty.
    let text = unsafe { CStr::from_ptr(text) };
    trace::line(|| format!("### {}", text.to_string_lossy().escape_debug()));
}

/// # Safety
///
/// `name` must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn softgpu_counter(name: *const c_char) -> u64 {
    let model = Shared::get().lock();
    let counts = &model.hardware.common.counts;
    // SAFETY: the caller's duty.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"ioctls" => model.ioctls.count,
        b"allocations" => model.allocations.count,
        b"entries" => counts.entries,
        b"words" => counts.words,
        b"doorbells" => counts.doorbells,
        b"grids" => counts.grids,
        b"copies" => counts.copies,
        b"acquires" => counts.acquires,
        b"switches" => counts.switches,
        b"flushes" => counts.flushes,
        b"instructions" => counts.instructions,
        b"faults" => counts.faults,
        b"objects" => (model.rm.object_count() + model.uvm.range_count()) as u64,
        b"video_bytes" => (0..CONFIG.gpus).map(|gpu| model.heap.video_bytes(gpu)).sum(),
        b"system_bytes" => model.heap.system_bytes(),
        _ => u64::MAX,
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn softgpu_fail_ioctl(nth: u64) {
    Shared::get().lock().ioctls.fail_nth_from_now(nth);
}

#[unsafe(no_mangle)]
pub extern "C" fn softgpu_fail_alloc(nth: u64) {
    Shared::get().lock().allocations.fail_nth_from_now(nth);
}

#[unsafe(no_mangle)]
pub extern "C" fn softgpu_poison(address: u64, bytes: u64, poisoned: c_int) {
    let range = address..address.saturating_add(bytes);
    if !range.is_empty() {
        space::poison(range, poisoned != 0);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn softgpu_raise_error(xid: u32, warp_error: u32) {
    Shared::get().notify(|model| {
        model.hardware.raise_error(xid, warp_error, "raised by the program");
        model.deliver_signals();
    });
}

/// # Safety
///
/// `into` must point to `bytes` writable bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn softgpu_read_dma_buf(fd: c_int, into: *mut u8, bytes: usize) -> isize {
    // SAFETY: the caller's duty.
    let into = unsafe { std::slice::from_raw_parts_mut(into, bytes) };
    crate::rm::dma_buf::read(fd, into).map_or(-1, usize::cast_signed)
}

/// For a process that could not set `LD_LIBRARY_PATH` in time, and has loaded this library through a
/// link called `libnvidia-ml.so.1`. Asking for that name from here finds the link, and the loader then
/// knows this library by it. Returns whether that worked.
#[unsafe(no_mangle)]
pub extern "C" fn softgpu_claim_nvml() -> bool {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
    // SAFETY: the name is a C string, and nothing is loaded.
    !unsafe { libc::dlopen(c"libnvidia-ml.so.1".as_ptr(), flags) }.is_null()
}
