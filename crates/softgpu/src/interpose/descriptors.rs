//! Calls on descriptors and mappings.

use std::ffi::{c_int, c_long, c_ulong, c_void};

use libc::{nfds_t, off_t, pollfd, sigset_t, timespec};

use super::{fail, next_mapper};
use crate::caller::Caller;
use crate::files::{FileId, may_be_ours};
use crate::model::{INSIDE, MapRequest, Model, Shared};
use crate::{sys, uvm};

/// The model, if `fd` may be one of its files.
fn owner(fd: c_int) -> Option<&'static Shared> {
    (may_be_ours(fd) && !INSIDE.get()).then(Shared::existing).flatten()
}

/// Runs a call on a device file. `None` if `fd` is not one after all.
fn serve<T>(
    shared: &'static Shared,
    fd: c_int,
    call: impl FnOnce(&mut Model, FileId) -> Result<T, c_int>,
) -> Option<Result<T, c_int>> {
    shared.call(|model| model.files.id(fd).map(|file| call(model, file)).transpose()).transpose()
}

/// As [`owner`], for calls that change the descriptor table.
fn table_owner(fd: c_int) -> Option<&'static Shared> {
    owner(fd).filter(|shared| shared.pid == std::process::id())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn close(fd: c_int) -> c_int {
    if let Some(shared) = table_owner(fd) {
        shared.notify(|model| model.close(fd));
    }
    // SAFETY: the caller's own call.
    unsafe { next!(c"close" as fn(c_int) -> c_int)(fd) }
}

/// Notes that `new`, unless it reports a failure, is now a duplicate of `old`.
fn duplicated(old: c_int, new: c_int) -> c_int {
    if new >= 0
        && new != old
        && let Some(shared) = table_owner(old).or_else(|| table_owner(new))
    {
        shared.notify(|model| {
            model.close(new);
            if let Some(file) = model.files.id(old) {
                model.files.add_descriptor(file, new);
            }
        });
    }
    new
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn dup(fd: c_int) -> c_int {
    // SAFETY: the caller's own call.
    duplicated(fd, unsafe { next!(c"dup" as fn(c_int) -> c_int)(fd) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn dup2(fd: c_int, to: c_int) -> c_int {
    // SAFETY: the caller's own call.
    duplicated(fd, unsafe { next!(c"dup2" as fn(c_int, c_int) -> c_int)(fd, to) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn dup3(fd: c_int, to: c_int, flags: c_int) -> c_int {
    // SAFETY: the caller's own call.
    duplicated(fd, unsafe { next!(c"dup3" as fn(c_int, c_int, c_int) -> c_int)(fd, to, flags) })
}

unsafe fn control(fd: c_int, command: c_int, argument: c_long) -> c_int {
    // SAFETY: the caller's own call.
    let result = unsafe {
        next!(c"fcntl" as unsafe extern "C-unwind" fn(c_int, c_int, ...) -> c_int)(
            fd, command, argument,
        )
    };
    match command {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => duplicated(fd, result),
        _ => result,
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let served = owner(fd).and_then(|shared| {
        // SAFETY: the request's pointers are the caller's duty, as with the real module.
        let caller = unsafe { Caller::new() };
        serve(shared, fd, |model, file| model.ioctl(file, request as u32, argument as u64, caller))
    });
    match served {
        Some(result) => result.map_or_else(fail, |()| 0),
        // SAFETY: the caller's own call.
        None => unsafe {
            libc::syscall(libc::SYS_ioctl, c_long::from(fd), request, argument) as c_int
        },
    }
}

/// Managed memory ends with its mapping.
fn unmapping(at: u64, length: u64) {
    if uvm::has_managed_memory()
        && !INSIDE.get()
        && at.is_multiple_of(sys::page_bytes())
        && let Some(shared) = Shared::existing()
    {
        shared.notify(|model| model.unmap_managed(at..at.saturating_add(length)));
    }
}

unsafe fn map(
    at: *mut c_void,
    length: usize,
    prot: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> *mut c_void {
    let request =
        MapRequest { at: at as u64, length: length as u64, prot, flags, offset: offset as u64 };
    if flags & libc::MAP_FIXED != 0 {
        unmapping(request.at, request.length);
    }
    let shared = owner(fd).filter(|_| flags & libc::MAP_ANONYMOUS == 0);
    let served =
        shared.and_then(|shared| serve(shared, fd, |model, file| model.mmap(file, request)));
    let mapped = served.unwrap_or_else(|| {
        // SAFETY: the caller's own call.
        let mapped = unsafe { next_mapper::map(request, fd) };
        mapped.map_err(|error| crate::model::errno(&error))
    });
    mapped
        .map_or_else(|errno| fail(errno) as isize as *mut c_void, |address| address as *mut c_void)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn munmap(at: *mut c_void, length: usize) -> c_int {
    unmapping(at as u64, length as u64);
    // SAFETY: the caller's own call.
    unsafe { next_mapper::unmap(at as u64, length as u64) }.map_or(-1, |_| 0)
}

/// The module reports an event once: polling it clears it.
unsafe fn consume_events(ready: c_int, fds: *mut pollfd, count: nfds_t) -> c_int {
    if ready > 0 {
        // SAFETY: the kernel has just written this array.
        for polled in unsafe { std::slice::from_raw_parts(fds, count as usize) } {
            if polled.revents & libc::POLLIN != 0
                && owner(polled.fd)
                    .is_some_and(|shared| shared.lock().files.id(polled.fd).is_some())
            {
                // SAFETY: a non-blocking eventfd of ours, and a place for its value.
                unsafe { libc::eventfd_read(polled.fd, &mut 0) };
            }
        }
    }
    ready
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn poll(fds: *mut pollfd, count: nfds_t, timeout: c_int) -> c_int {
    // SAFETY: the caller's own call.
    unsafe {
        let ready = next!(c"poll" as fn(*mut pollfd, nfds_t, c_int) -> c_int)(fds, count, timeout);
        consume_events(ready, fds, count)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn ppoll(
    fds: *mut pollfd,
    count: nfds_t,
    timeout: *const timespec,
    mask: *const sigset_t,
) -> c_int {
    // SAFETY: the caller's own call.
    unsafe {
        let ppoll =
            next!(c"ppoll" as fn(*mut pollfd, nfds_t, *const timespec, *const sigset_t) -> c_int);
        consume_events(ppoll(fds, count, timeout, mask), fds, count)
    }
}

aliases! {
    fcntl = control(fd: c_int, command: c_int, argument: c_long) -> c_int;
    fcntl64 = control(fd: c_int, command: c_int, argument: c_long) -> c_int;
    mmap = map(at: *mut c_void, length: usize, prot: c_int, flags: c_int, fd: c_int, offset: off_t) -> *mut c_void;
    mmap64 = map(at: *mut c_void, length: usize, prot: c_int, flags: c_int, fd: c_int, offset: off_t) -> *mut c_void;
}
