//! Calls that hand the kernel a buffer. The checker may have protected its pages, which would make the call
//! fail with `EFAULT`, so it hears of the buffer first.

use std::ffi::{c_int, c_void};

use libc::{FILE, off_t};

use crate::model::INSIDE;

/// Each function takes a `$buffer` of `$bytes`, and with `writes` fills it.
macro_rules! passing_buffers {
    ($($symbol:literal $name:ident($($argument:ident: $type:ty),*) -> $result:ty:
        $buffer:ident, $bytes:expr, writes: $is_write:literal;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            if check::has_tripwires() && !INSIDE.get() {
                check::system_call_uses($buffer as u64, $bytes as u64, $is_write);
            }
            // SAFETY: the caller's own call.
            unsafe { next!($symbol as fn($($type),*) -> $result)($($argument),*) }
        }
    )*};
}

passing_buffers! {
    c"read" read(fd: c_int, to: *mut c_void, bytes: usize) -> isize: to, bytes, writes: true;
    c"pread" pread(fd: c_int, to: *mut c_void, bytes: usize, at: off_t) -> isize:
        to, bytes, writes: true;
    c"recv" recv(fd: c_int, to: *mut c_void, bytes: usize, flags: c_int) -> isize:
        to, bytes, writes: true;
    c"fread" fread(to: *mut c_void, size: usize, count: usize, file: *mut FILE) -> usize:
        to, size.saturating_mul(count), writes: true;
    c"write" write(fd: c_int, from: *const c_void, bytes: usize) -> isize: from, bytes, writes: false;
    c"pwrite" pwrite(fd: c_int, from: *const c_void, bytes: usize, at: off_t) -> isize:
        from, bytes, writes: false;
    c"send" send(fd: c_int, from: *const c_void, bytes: usize, flags: c_int) -> isize:
        from, bytes, writes: false;
    c"fwrite" fwrite(from: *const c_void, size: usize, count: usize, file: *mut FILE) -> usize:
        from, size.saturating_mul(count), writes: false;
}

aliases! {
    pread64 = pread(fd: c_int, to: *mut c_void, bytes: usize, at: off_t) -> isize;
    pwrite64 = pwrite(fd: c_int, from: *const c_void, bytes: usize, at: off_t) -> isize;
}
