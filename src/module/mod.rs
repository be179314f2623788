//! Modules, libraries and their functions. `docs/modules.md` says when each step happens.
//!
//! | Belongs to no context | In one context |
//! |---|---|
//! | [`Binary`]: a cubin, ready to load | [`Module`]: its variables and uploaded code |
//! | [`Definition`]: one kernel of it | [`Function`]: that kernel, launchable |
//!
//! A [`Library`] and its [`LibraryKernel`]s are handles for the left column that make the right
//! one on demand. Uploads go to the context's setup stream, so loading waits for no kernel.
//!
//! A module's lock may be held while pushing, and a push may notice a fault. So the map of code, which
//! a fault report needs, has a lock of its own.

mod binary;
mod function;
mod library;
mod loaded;
mod managed;
pub mod occupancy;
mod placement;
mod prologue;
mod runtime;
mod settings;
mod source;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Weak};

pub use device_rt::Service;
use image::cubin::{SectionId, SourceLine};

pub use self::binary::{Binary, Definition};
pub use self::function::{FUNCTIONS, Function, OldLaunch};
pub use self::library::{KERNELS, LIBRARIES, Library, LibraryKernel};
pub use self::loaded::{Launchable, MODULES, Module};
use self::runtime::Runtime;
pub use self::settings::{Setting, View};
pub use self::source::{Failure, JIT, LOADING, Request, Source, read_file};
use crate::core::ContextCore;
use crate::error::{Error, Result};
use crate::handle::{Handle, Kind, Ref};
use crate::launch::{Kernel, Tuning};
use crate::lock::{Mutex, rank};

/// The code and data that one context has loaded.
pub struct ContextModules {
    pub core: Arc<ContextCore>,
    this: Weak<Self>,
    runtime: Runtime,
    /// Each uploaded code section, by address.
    code: Mutex<BTreeMap<u64, (Arc<Binary>, SectionId)>, rank::Code>,
}

/// A function in video memory, for reports.
pub struct Code {
    pub name: String,
    pub entry: u64,
    /// Whether the instruction that was asked about is a trap.
    pub is_trap: bool,
    binary: Arc<Binary>,
    section: SectionId,
}

impl Code {
    /// The line of an instruction, and those that it is inlined into. Only `-lineinfo` and `-G` give any.
    pub fn source_lines(&self, address: u64) -> Vec<SourceLine> {
        self.binary.cubin.source_lines(self.section, address - self.entry)
    }
}

impl Deref for ContextModules {
    type Target = ContextCore;

    #[inline]
    fn deref(&self) -> &ContextCore {
        &self.core
    }
}

impl ContextModules {
    pub fn new(core: &Arc<ContextCore>) -> Arc<Self> {
        let (runtime, code) = Default::default();
        Arc::new_cyclic(|this| Self { core: core.clone(), this: this.clone(), runtime, code })
    }

    /// The context is ending, and its channels have stopped.
    pub fn unload_all(&self) {
        let own = MODULES.all().into_iter().filter(|(_, module)| module.context_id == self.id);
        own.for_each(|(_, module)| module.unload_from(self));
    }

    /// Whether a service has its memory, whose size is then fixed.
    pub fn provides(&self, service: Service) -> bool {
        self.runtime.provides(self, service)
    }

    /// The function whose code holds `address`.
    pub fn code_at(&self, address: u64) -> Option<Code> {
        let code = self.code.lock();
        let (&entry, (binary, section)) = code.range(..=address).next_back()?;
        let is_inside = address - entry < binary.cubin.section(*section).size;
        is_inside.then(|| Code {
            name: binary.name_of_code(*section),
            entry,
            is_trap: binary.cubin.is_trap(*section, (address - entry) as usize),
            binary: binary.clone(),
            section: *section,
        })
    }
}

/// The function that a `CUfunction` or a `CUkernel` stands for in `context`.
#[inline]
pub fn function_in(context: &ContextModules, handle: Handle) -> Result<Ref<Function>> {
    if handle.is(Kind::Kernel) {
        return KERNELS.get(handle)?.function_in(context);
    }
    match FUNCTIONS.get(handle)? {
        function if function.context_id == context.id => Ok(function),
        _ => Err(Error::InvalidHandle.because("the function belongs to another context")),
    }
}

/// Calls `use_it` with a `CUfunction` or `CUkernel`, ready to be launched in `context`.
#[inline]
pub fn with_kernel<T>(
    context: &ContextModules,
    handle: Handle,
    use_it: impl FnOnce(&Kernel, &Tuning) -> Result<T>,
) -> Result<T> {
    let function = function_in(context, handle)?;
    use_it(function.prepare(context)?, &function.view().tuning(context))
}
