//! Modules, libraries and their functions.

use crate::context::Context;
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::launch::{Kernel, Tuning};

/// The code and data that one context has loaded.
#[derive(Default)]
pub struct Resident {}

/// A function in video memory, for reports.
pub struct Code {
    pub name: String,
    pub entry: u64,
}

impl Resident {
    /// The context is ending, and its channels have stopped.
    pub fn unload_all(&self, _context: &Context) {}

    /// Prints what kernels have printed. Fails with `Assert` once an assertion has.
    pub fn drain_output(&self) -> Result<()> {
        Ok(())
    }

    /// The function whose code holds `address`.
    pub fn code_at(&self, _address: u64) -> Option<Code> {
        None
    }
}

/// Calls `use_it` with a `CUfunction` or `CUkernel`, loaded in `context`.
pub fn with_kernel<T>(
    _context: &Context,
    _handle: Handle,
    _use_it: impl FnOnce(&Kernel, &Tuning) -> Result<T>,
) -> Result<T> {
    Err(Error::InvalidHandle)
}
