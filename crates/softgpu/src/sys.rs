//! The system calls that the model makes for itself. Those that this library also exports are made
//! raw, so that they never come back to it.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

/// The CPU's page, which is the unit of the kernel module's mappings too.
#[inline]
pub fn page_bytes() -> u64 {
    // SAFETY: `sysconf` only reads, and knows this name on every Linux.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// # Safety
///
/// As `mmap(2)`: with `MAP_FIXED`, nothing may rely on what was there.
pub unsafe fn mmap(
    at: u64,
    len: u64,
    prot: c_int,
    flags: c_int,
    fd: c_int,
    offset: u64,
) -> io::Result<u64> {
    let [prot, flags, fd] = [prot, flags, fd].map(libc::c_long::from);
    // SAFETY: the caller's duty.
    checked(unsafe { libc::syscall(libc::SYS_mmap, at, len, prot, flags, fd, offset) })
}

/// # Safety
///
/// Nothing may use the range afterwards.
pub unsafe fn munmap(at: u64, len: u64) -> io::Result<u64> {
    // SAFETY: the caller's duty.
    checked(unsafe { libc::syscall(libc::SYS_munmap, at, len) })
}

/// A new, empty file in memory.
pub fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: the name is a C string, and the new descriptor has no other owner.
    above_stdio(unsafe {
        File::from_raw_fd(checked(libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC))? as c_int)
    })
}

/// Moves a file out of the place of a closed standard stream, where the program's output would go.
pub fn above_stdio(file: File) -> io::Result<File> {
    // A clone gets a number from 3 on.
    if file.as_raw_fd() > libc::STDERR_FILENO { Ok(file) } else { file.try_clone() }
}

/// Turns the C convention for failure into an error.
pub fn checked(result: impl Into<i64>) -> io::Result<u64> {
    u64::try_from(result.into()).map_err(|_| io::Error::last_os_error())
}

pub fn set_errno(errno: c_int) {
    // SAFETY: the location is this thread's own.
    unsafe { *libc::__errno_location() = errno };
}

/// Defers `pthread_cancel` for as long as it lives. Cancellation unwinds the thread, and the process
/// aborts if that unwinding meets `catch_unwind`.
pub struct Uncancellable(c_int);

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

impl Uncancellable {
    pub fn new() -> Self {
        const PTHREAD_CANCEL_DISABLE: c_int = 1;
        let mut old = 0;
        // SAFETY: `old` is a place for the result.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut old) };
        Self(old)
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        // SAFETY: this restores the thread's earlier state.
        unsafe { pthread_setcancelstate(self.0, &mut 0) };
    }
}

/// glibc's own allocator, bypassing any that the program brings. Such an allocator calls `munmap`
/// with its lock held, and `munmap` takes the model's lock, under which the model allocates. It
/// also keeps the model out of a program's count of the driver's allocations.
///
/// Sanitizers replace `__libc_memalign` and not these three, so larger alignments are made here.
struct Glibc;

#[global_allocator]
static ALLOCATOR: Glibc = Glibc;

/// What `malloc` aligns to.
const MALLOC_ALIGNMENT: usize = 16;

unsafe extern "C" {
    fn __libc_malloc(size: usize) -> *mut c_void;
    fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    fn __libc_free(pointer: *mut c_void);
}

impl Glibc {
    /// `get` allocates as `malloc` does. A block that it cannot align gets room to spare, and the
    /// word before the result then holds the block's start.
    fn aligned(layout: Layout, get: impl FnOnce(usize) -> *mut c_void) -> *mut u8 {
        if layout.align() <= MALLOC_ALIGNMENT {
            return get(layout.size()).cast();
        }
        let block = get(layout.size() + layout.align());
        if block.is_null() {
            return block.cast();
        }
        // SAFETY: the block is aligned as by `malloc`, so this skips at least that many bytes, and at
        // most the spare ones.
        unsafe {
            let start = block.byte_add(layout.align() - block.addr() % layout.align());
            start.cast::<*mut c_void>().sub(1).write(block);
            start.cast()
        }
    }
}

// SAFETY: these are glibc's `malloc`, `calloc` and `free`, and `aligned` keeps the layout's alignment.
unsafe impl GlobalAlloc for Glibc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: any size will do.
        Self::aligned(layout, |bytes| unsafe { __libc_malloc(bytes) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: any size will do.
        Self::aligned(layout, |bytes| unsafe { __libc_calloc(1, bytes) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `aligned`, with this layout.
        unsafe {
            __libc_free(match layout.align() <= MALLOC_ALIGNMENT {
                true => pointer.cast(),
                false => pointer.cast::<*mut c_void>().sub(1).read(),
            })
        }
    }
}
