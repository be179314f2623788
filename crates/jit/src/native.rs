//! What NVIDIA's two compiler libraries have in common at the C boundary.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::search::ToolFile;
use crate::{Error, Result};

pub type Handle = *mut c_void;
pub type Status = c_int;
pub const SUCCESS: Status = 0;

/// A library that stays loaded for good, so its functions may be called at any time.
pub struct Library(ManuallyDrop<libloading::Library>);

impl Library {
    pub fn open(path: &Path) -> Option<Self> {
        // SAFETY: the callers name NVIDIA's compiler libraries, which may be loaded at any time.
        let library = unsafe { libloading::Library::new(path) };
        let library = library.inspect_err(|error| log::debug!("{}: {error}", path.display()));
        Some(Self(ManuallyDrop::new(library.ok()?)))
    }

    /// # Safety
    /// `F` is the type of a pointer to the function `name`.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.0.get::<F>(name).ok().map(|symbol| *symbol) }
    }

    /// The functions `{name}Size` and `name`.
    ///
    /// # Safety
    /// They have the signatures in [`Getter`].
    pub unsafe fn getter(&self, name: &str) -> Option<Getter> {
        // SAFETY: the caller vouches for the types.
        unsafe {
            Some(Getter {
                size: self.function(&format!("{name}Size"))?,
                copy: self.function(name)?,
            })
        }
    }

    /// The library's file, with the version that its function `name` reports.
    ///
    /// # Safety
    /// That function takes pointers to a major and a minor version.
    pub unsafe fn file(&self, name: &str) -> Option<ToolFile> {
        let (mut major, mut minor, mut info) = (0, 0, MaybeUninit::<libc::Dl_info>::uninit());
        // SAFETY: the caller vouches for the type. A successful `dladdr` fills `info` with a name
        // that lives as long as the library.
        let path = unsafe {
            let version: unsafe extern "C" fn(*mut u32, *mut u32) -> Status =
                self.function(name)?;
            version(&mut major, &mut minor);
            if libc::dladdr(version as *const c_void, info.as_mut_ptr()) == 0 {
                return None;
            }
            CStr::from_ptr(info.assume_init().dli_fname)
        };
        ToolFile::new(OsStr::from_bytes(path.to_bytes()).as_ref(), &format!("{major}.{minor}"))
    }
}

/// A pair of functions: one gives the size of a result, and the other copies it out.
pub struct Getter {
    size: unsafe extern "C" fn(Handle, *mut usize) -> Status,
    copy: unsafe extern "C" fn(Handle, *mut u8) -> Status,
}

impl Getter {
    /// # Safety
    /// `handle` is a live handle of the same library, which no other thread is using.
    pub unsafe fn bytes(&self, handle: Handle) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the caller vouches for the handle.
        check(unsafe { (self.size)(handle, &mut size) })?;
        // A log's size may leave out its terminator.
        let mut bytes = vec![0; size + 1];
        if size > 0 {
            // SAFETY: as above, and the buffer has room for what the library announced.
            check(unsafe { (self.copy)(handle, bytes.as_mut_ptr()) })?;
        }
        bytes.truncate(size);
        Ok(bytes)
    }

    /// # Safety
    /// As for [`Self::bytes`].
    pub unsafe fn text(&self, handle: Handle) -> String {
        // SAFETY: the caller's promise is the same.
        let bytes = unsafe { self.bytes(handle) }.unwrap_or_default();
        String::from_utf8_lossy(&bytes).trim_end_matches(['\0', '\n']).to_owned()
    }
}

pub fn check(status: Status) -> Result<()> {
    match status {
        SUCCESS => Ok(()),
        _ => Err(Error::Tool(format!("its library returned status {status}"))),
    }
}

/// Calls `call` with `arguments` as a C count and array.
pub fn with_arguments<T>(
    arguments: impl IntoIterator<Item = String>,
    call: impl FnOnce(c_int, *const *const c_char) -> T,
) -> T {
    let strings: Vec<_> =
        arguments.into_iter().filter_map(|text| CString::new(text).ok()).collect();
    let pointers: Vec<_> = strings.iter().map(|text| text.as_ptr()).collect();
    call(pointers.len() as c_int, pointers.as_ptr())
}

/// A copy of `text` with the terminator that the libraries expect, whatever length they are given.
pub fn terminated(text: &[u8]) -> Vec<u8> {
    [text, b"\0"].concat()
}
