//! The `mmap` and `munmap` that this library hides. They may be a sanitizer's, which must hear of every
//! mapping. Looking them up may allocate, and an allocator may be the caller, so that is done when the
//! library is loaded. Until then the calls go straight to the kernel.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::OnceLock;

use crate::model::MapRequest;
use crate::sys::{self, checked};

type Map = unsafe extern "C-unwind" fn(u64, u64, c_int, c_int, c_int, u64) -> *mut c_void;
type Unmap = unsafe extern "C-unwind" fn(u64, u64) -> c_int;

static NEXT: OnceLock<(Map, Unmap)> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static WHEN_LOADED: extern "C" fn() = look_up;

extern "C" fn look_up() {
    // SAFETY: these are the functions' types on 64-bit Linux.
    NEXT.get_or_init(|| unsafe { (next!(c"mmap" as Map), next!(c"munmap" as Unmap)) });
}

/// # Safety
///
/// As `mmap(2)`.
pub unsafe fn map(request: MapRequest, fd: c_int) -> io::Result<u64> {
    let MapRequest { at, length, prot, flags, offset } = request;
    // SAFETY: the caller's duty.
    unsafe {
        match NEXT.get() {
            Some((map, _)) => checked(map(at, length, prot, flags, fd, offset) as i64),
            None => sys::mmap(at, length, prot, flags, fd, offset),
        }
    }
}

/// # Safety
///
/// As `munmap(2)`.
pub unsafe fn unmap(at: u64, length: u64) -> io::Result<u64> {
    // SAFETY: the caller's duty.
    unsafe {
        match NEXT.get() {
            Some((_, unmap)) => checked(unmap(at, length)),
            None => sys::munmap(at, length),
        }
    }
}
