//! The libc functions that this library exports. Preloaded, they hide libc's own for the whole
//! process; loaded privately, a driver calls them in place of libc's. Either way, whatever does not
//! concern `/dev/nvidia*` passes through without taking the model's lock.
//!
//! libc's variadic functions are defined here with their optional argument spelt out, which the
//! x86-64 and AArch64 Linux calling conventions make the same thing. All may unwind, because some
//! are cancellation points; a panic of the model stops in `Shared::call`.
//! Every function's safety contract is that of its libc namesake.
#![allow(clippy::missing_safety_doc)]

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

/// The definition of a function that this library hides, as the given function pointer type.
macro_rules! next {
    ($name:literal as fn($($argument:ty),*) -> $result:ty) => {
        next!($name as unsafe extern "C-unwind" fn($($argument),*) -> $result)
    };
    ($name:literal as $type:ty) => {{
        static FOUND: std::sync::atomic::AtomicPtr<std::ffi::c_void> =
            std::sync::atomic::AtomicPtr::new(std::ptr::null_mut());
        std::mem::transmute::<*mut std::ffi::c_void, $type>($crate::interpose::find_next(&FOUND, $name))
    }};
}

/// Exports each function under further names. On 64-bit Linux the `*64` functions are the same.
macro_rules! aliases {
    ($($alias:ident = $function:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C-unwind" fn $alias($($argument: $type),*) -> $result {
            // SAFETY: the same function under another name.
            unsafe { $function($($argument),*) }
        }
    )*};
}

mod buffers;
mod descriptors;
mod next_mapper;
mod paths;
mod pci;

fn find_next(found: &AtomicPtr<c_void>, name: &CStr) -> *mut c_void {
    let mut function = found.load(Ordering::Relaxed);
    if function.is_null() {
        // SAFETY: `name` is a C string.
        function = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
        if function.is_null() {
            crate::config::fatal(&format!("libc lacks {name:?}"));
        }
        found.store(function, Ordering::Relaxed);
    }
    function
}

fn fail(errno: c_int) -> c_int {
    crate::sys::set_errno(errno);
    -1
}
