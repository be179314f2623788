//! Prints what kernels have passed to `printf` and `assert`.

use std::sync::Once;
use std::sync::atomic::AtomicU64;

use device_rt::{Ring, State};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::hw::Memory;

unsafe extern "C" {
    // Text goes through C's streams so that it keeps its place among the program's own.
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
}

/// The pinned memory of a ring.
pub(super) struct Buffer {
    memory: Memory,
    words: usize,
}

impl Buffer {
    pub fn new(context: &Context, bytes: usize) -> Result<Self> {
        let words = Ring::words_for(bytes);
        Ok(Self {
            memory: Memory::pinned(context.device.gpu, (words * size_of::<u64>()) as u64)?,
            words,
        })
    }

    pub fn state(&self) -> State {
        self.ring().state(self.memory.address())
    }

    fn ring(&self) -> Ring<'_> {
        // SAFETY: pinned memory is zeroed, page-aligned and mapped for the CPU at this address for
        // as long as `self` lives, and the CPU reaches it only through these atomics.
        Ring::new(unsafe {
            std::slice::from_raw_parts(self.memory.address() as *const AtomicU64, self.words)
        })
    }
}

pub(super) struct Output {
    pub printf: OnceCell<Buffer>,
    pub assert: OnceCell<Buffer>,
    /// Held from reading records until they are written, so that a synchronise that finds the rings
    /// empty knows that their text is out.
    printing: Mutex<()>,
    salvaged: Once,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            printf: OnceCell::new(),
            assert: OnceCell::new(),
            printing: Mutex::new(()),
            salvaged: Once::new(),
        }
    }
}

impl Output {
    #[inline]
    pub fn drain(&self) -> Result<()> {
        if self.has_asserted() {
            return self.salvage();
        }
        if self
            .printf
            .get()
            .is_some_and(|buffer| !buffer.ring().is_idle() || self.printing.is_locked())
        {
            self.print(false);
        }
        Ok(())
    }

    /// Prints all that can be read, as the kernels will write no more.
    #[cold]
    pub fn salvage(&self) -> Result<()> {
        self.salvaged.call_once(|| self.print(true));
        Error::Assert.unless(!self.has_asserted())
    }

    #[inline]
    fn has_asserted(&self) -> bool {
        self.assert.get().is_some_and(|buffer| buffer.ring().asserted())
    }

    #[cold]
    fn print(&self, stopped: bool) {
        let _printing = self.printing.lock();
        // SAFETY: the C library sets these before any other code runs.
        let (out, err) = unsafe { (stdout, stderr) };
        if self
            .printf
            .get()
            .is_some_and(|buffer| print(buffer.ring(), stopped, device_rt::format_printf, out))
        {
            log::warn!(
                "some device printf output was lost: synchronise more often, or raise the printf FIFO limit"
            );
        }
        if self
            .assert
            .get()
            .is_some_and(|buffer| print(buffer.ring(), stopped, device_rt::format_assertion, err))
        {
            log::warn!("more threads failed assertions than are shown");
        }
    }
}

/// Returns whether any records were dropped.
fn print(
    ring: Ring,
    stopped: bool,
    format: fn(&[u8], &mut Vec<u8>),
    file: *mut libc::FILE,
) -> bool {
    let mut text = Vec::new();
    ring.drain(stopped, |record| {
        text.clear();
        format(record, &mut text);
        // SAFETY: the file is one of C's standard streams, and the text is that long.
        unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), file) };
    });
    // SAFETY: as above.
    unsafe { libc::fflush(file) };
    ring.take_overflow()
}
