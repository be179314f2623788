//! The system calls that reach a GPU. This table is the only seam between the driver and the soft
//! GPU: with `FERRULE_GPU=soft` it is filled from `libsoftgpu.so`, and otherwise from libc.

use std::ffi::{CStr, OsStr, c_char, c_int, c_ulong, c_void};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs, io, mem};

use check_abi::{FIND_LISTENER, FindListener, Listener};
use libloading::Library;

use crate::error::{Error, Result};

struct Calls {
    open: unsafe extern "C" fn(*const c_char, c_int, ...) -> c_int,
    close: unsafe extern "C" fn(c_int) -> c_int,
    ioctl: unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int,
    mmap: unsafe extern "C" fn(*mut c_void, usize, c_int, c_int, c_int, i64) -> *mut c_void,
    munmap: unsafe extern "C" fn(*mut c_void, usize) -> c_int,
    poll: unsafe extern "C" fn(*mut libc::pollfd, libc::nfds_t, c_int) -> c_int,
    /// No system call, but a note for a GPU that checks accesses.
    poison: extern "C" fn(u64, u64, c_int),
    /// Takes further notes, if the program is being checked.
    checker: Option<Listener>,
}

static LIBC: Calls = Calls {
    open: libc::open,
    close: libc::close,
    ioctl: libc::ioctl,
    mmap: libc::mmap,
    munmap: libc::munmap,
    poll: libc::poll,
    poison: ignore_poison,
    checker: None,
};
static SOFT_GPU: OnceLock<Calls> = OnceLock::new();

fn calls() -> &'static Calls {
    SOFT_GPU.get().unwrap_or(&LIBC)
}

extern "C" fn ignore_poison(_address: u64, _bytes: u64, _is_poisoned: c_int) {}

/// Says that a block is freed though still mapped, or no longer so. The soft GPU then faults on it,
/// as a sanitizer does for an allocator's free list.
pub fn poison(address: u64, bytes: u64, is_poisoned: bool) {
    (calls().poison)(address, bytes, is_poisoned.into());
}

pub fn checker() -> Option<Listener> {
    calls().checker
}

/// Chooses the GPU by `FERRULE_GPU`. This comes before any other call.
pub fn select() -> Result<()> {
    match env::var_os("FERRULE_GPU").unwrap_or_default().as_bytes() {
        b"" | b"hardware" => Ok(()),
        b"soft" => {
            let path = own_folder().join("libsoftgpu.so");
            let calls = load(&path).map_err(|error| {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                Error::NoDevice.report(format_args!(
                    "FERRULE_GPU=soft needs libsoftgpu.so beside Ferrule's libcuda.so: {cause}"
                ))
            })?;
            SOFT_GPU.get_or_init(|| calls);
            Ok(())
        }
        other => Err(Error::NoDevice.report(format_args!(
            "FERRULE_GPU is {:?}: set it to `hardware` or `soft`, or start with `ferrule run`",
            OsStr::from_bytes(other)
        ))),
    }
}

fn load(path: &Path) -> Result<Calls, libloading::Error> {
    // SAFETY: the library is ours, and exports these functions with libc's signatures. It is never
    // unloaded, so the pointers stay valid.
    unsafe {
        let library = Box::leak(Box::new(Library::new(path)?));
        Ok(Calls {
            open: *library.get("open")?,
            close: *library.get("close")?,
            ioctl: *library.get("ioctl")?,
            mmap: *library.get("mmap")?,
            munmap: *library.get("munmap")?,
            poll: *library.get("poll")?,
            poison: *library.get("softgpu_poison")?,
            checker: library.get::<FindListener>(FIND_LISTENER)?(),
        })
    }
}

/// The folder of the file that holds this code, links followed.
fn own_folder() -> PathBuf {
    // SAFETY: the struct is made of pointers, and dladdr either leaves the name null or points it
    // at a string that lives as long as this library.
    let name = unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        libc::dladdr(own_folder as *const c_void, &mut info);
        if info.dli_fname.is_null() { c"" } else { CStr::from_ptr(info.dli_fname) }
    };
    let path = Path::new(OsStr::from_bytes(name.to_bytes()));
    let mut path = path.canonicalize().unwrap_or_else(|_| path.into());
    path.pop();
    path
}

/// Makes a system call, which fails with -1, again for as long as a signal interrupts it.
fn restarting(mut call: impl FnMut() -> i64) -> io::Result<i64> {
    loop {
        match call() {
            -1 => match io::Error::last_os_error() {
                error if error.kind() == io::ErrorKind::Interrupted => {}
                error => return Err(error),
            },
            result => return Ok(result),
        }
    }
}

fn open(path: &CStr, mode: c_int) -> io::Result<RawFd> {
    // SAFETY: the path is a C string.
    let open = || unsafe { (calls().open)(path.as_ptr(), mode | libc::O_CLOEXEC) }.into();
    restarting(open).map(|fd| fd as RawFd)
}

/// The value in a file of sysfs that describes a GPU or a kernel module.
pub fn read_attribute(path: &CStr) -> Option<String> {
    // SAFETY: the descriptor is new, and is no device node, so libc may read and close it.
    let file = unsafe { fs::File::from_raw_fd(open(path, libc::O_RDONLY).ok()?) };
    Some(io::read_to_string(file).ok()?.trim().to_owned())
}

/// NVIDIA's setuid helper, which loads a kernel module and makes its device nodes.
pub const MODPROBE: &str = "nvidia-modprobe";
/// Lower descriptors are the standard streams, even in a program that has closed them.
const FIRST_OWN_FD: RawFd = libc::STDERR_FILENO + 1;

/// An open device node.
pub struct File(RawFd);

impl File {
    pub fn open(path: &CStr) -> io::Result<Self> {
        let file = Self(open(path, libc::O_RDWR)?);
        // While `file` stands in for a closed standard stream, the next gets a higher number.
        if file.0 < FIRST_OWN_FD { Self::open(path) } else { Ok(file) }
    }

    /// Like `open`. If the node or its module is missing, [`MODPROBE`] is run with `arguments`.
    pub fn open_or_make(path: &CStr, arguments: &[&str]) -> io::Result<Self> {
        Self::open(path).or_else(|error| match error.raw_os_error() {
            Some(libc::ENOENT | libc::ENXIO) => {
                // If the helper is absent or fails, opening again says what is wrong.
                let _ = Command::new(MODPROBE).args(arguments).stdout(Stdio::null()).status();
                Self::open(path)
            }
            _ => Err(error),
        })
    }

    /// Another descriptor of what `fd` has open.
    pub fn duplicate(fd: RawFd) -> io::Result<Self> {
        // SAFETY: the call takes no pointers, and only fails if `fd` is not open.
        let duplicate = || unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, FIRST_OWN_FD) }.into();
        restarting(duplicate).map(|fd| Self(fd as RawFd))
    }

    /// # Safety
    /// Nothing else may use or close `fd` afterwards.
    pub unsafe fn from_fd(fd: RawFd) -> Self {
        Self(fd)
    }

    pub fn fd(&self) -> RawFd {
        self.0
    }

    /// Leaves the descriptor open.
    pub fn into_fd(self) -> RawFd {
        mem::ManuallyDrop::new(self).0
    }

    /// # Safety
    /// `T` must be what `request` takes, and any pointer in it must be valid for the request.
    pub unsafe fn ioctl<T: ?Sized>(&self, request: u64, parameters: &mut T) -> io::Result<()> {
        let mut call = || {
            // SAFETY: the caller vouches for the parameters.
            unsafe { (calls().ioctl)(self.0, request, (&raw mut *parameters).cast::<u8>()) }.into()
        };
        loop {
            match restarting(&mut call) {
                // UVM answers so while the machine is being suspended.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::thread::yield_now(),
                outcome => return outcome.map(drop),
            }
        }
    }

    /// Sleeps until the node has an event or the time is up.
    pub fn poll(&self, timeout: Duration) {
        let mut request = libc::pollfd { fd: self.0, events: libc::POLLIN, revents: 0 };
        // SAFETY: one valid request. A failure only ends the sleep early.
        unsafe { (calls().poll)(&mut request, 1, timeout.as_millis() as c_int) };
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { (calls().close)(self.0) };
    }
}

/// # Safety
/// With `MAP_FIXED`, the caller must own the addresses.
pub unsafe fn mmap(
    address: u64,
    bytes: u64,
    protection: c_int,
    flags: c_int,
    file: Option<(&File, u64)>,
) -> io::Result<u64> {
    let (fd, offset) = file.map_or((-1, 0), |(file, offset)| (file.0, offset as i64));
    // SAFETY: the caller vouches for what is replaced.
    let map = || unsafe {
        (calls().mmap)(address as *mut c_void, bytes as usize, protection, flags, fd, offset) as i64
    };
    restarting(map).map(i64::cast_unsigned)
}

/// # Safety
/// The caller must own the addresses, and nothing may use them afterwards.
pub unsafe fn munmap(address: u64, bytes: u64) {
    if bytes > 0 {
        // SAFETY: the caller vouches for the addresses.
        unsafe { (calls().munmap)(address as *mut c_void, bytes as usize) };
    }
}
