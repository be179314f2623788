//! `CUlibrary` and `CUkernel`: code that belongs to no context, and is loaded into each on demand.
//!
//! NVIDIA's runtime makes a library of every translation unit that a program uses, so a library does
//! nothing with its image, and reports nothing wrong with it, until something is looked up.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use image::cubin::SymbolId;
use parking_lot::Mutex;

use super::{Binary, Definition, FUNCTIONS, Failure, Function, MODULES, Module, Source, View};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::handle::{Handle, Kind, Ref, Table};

pub static LIBRARIES: Table<Library> = Table::new(Kind::Library);
pub static KERNELS: Table<LibraryKernel> = Table::new(Kind::Kernel);

type Built = Result<Arc<Binary>, Failure>;

pub struct Library {
    pub handle: Handle,
    binary: LazyLock<Built, Box<dyn FnOnce() -> Built + Send>>,
    /// `None` once it has been unloaded.
    handles: Mutex<Option<Handles>>,
}

#[derive(Default)]
struct Handles {
    kernels: HashMap<SymbolId, Handle>,
    /// By the id of the context. A module ends with its context, and its handle then goes stale.
    modules: HashMap<u64, Handle>,
}

pub struct LibraryKernel {
    pub handle: Handle,
    pub library: Arc<Library>,
    pub definition: Arc<Definition>,
    /// By device, the handle of the function that this last stood for.
    last_functions: Box<[AtomicU64]>,
}

impl Library {
    pub fn new(source: Result<Source<'static>, Failure>) -> Result<Arc<Self>> {
        LIBRARIES.insert_with(|handle| {
            let build: Box<dyn FnOnce() -> Built + Send> = Box::new(|| Binary::build(source?));
            Ok(Arc::new(Self {
                handle,
                binary: LazyLock::new(build),
                handles: Mutex::new(Some(Handles::default())),
            }))
        })
    }

    /// Decompresses or compiles the image when first called.
    pub fn binary(&self) -> Result<&Arc<Binary>, Failure> {
        self.binary.as_ref().map_err(Failure::clone)
    }

    pub fn unload(&self) {
        LIBRARIES.remove(self.handle);
        let Handles { kernels, modules } = self.handles.lock().take().unwrap_or_default();
        kernels.into_values().for_each(|kernel| drop(KERNELS.remove(kernel)));
        modules
            .into_values()
            .filter_map(|module| MODULES.find(module))
            .for_each(|module| module.unload());
    }

    fn with_handles<T>(&self, use_them: impl FnOnce(&mut Handles) -> Result<T>) -> Result<T> {
        use_them(self.handles.lock().as_mut().ok_or(Error::InvalidHandle)?)
    }

    pub fn kernel(self: &Arc<Self>, symbol: SymbolId) -> Result<Handle> {
        let definition = self.binary()?.definition(symbol)?;
        self.with_handles(|Handles { kernels, .. }| {
            if let Some(&handle) = kernels.get(&symbol) {
                return Ok(handle);
            }
            let last_functions = Device::all().iter().map(|_| AtomicU64::default()).collect();
            let kernel = KERNELS.insert_with(|handle| {
                Ok(Arc::new(LibraryKernel {
                    handle,
                    library: self.clone(),
                    definition,
                    last_functions,
                }))
            })?;
            kernels.insert(symbol, kernel.handle);
            Ok(kernel.handle)
        })
    }

    pub fn module_in(&self, context: &Context) -> Result<Arc<Module>> {
        let binary = self.binary()?;
        self.with_handles(|Handles { modules, .. }| {
            if let Some(module) = modules.get(&context.id).and_then(|&handle| MODULES.find(handle))
            {
                return Ok(module.clone());
            }
            modules.retain(|_, &mut handle| MODULES.find(handle).is_some());
            let module = Module::load(context, binary.clone(), true)?;
            modules.insert(context.id, module.handle);
            Ok(module)
        })
    }
}

impl LibraryKernel {
    pub fn name(&self) -> Result<&CStr> {
        Ok(self.library.binary()?.cubin.c_name(self.definition.symbol))
    }

    pub fn view(&self, device: &'static Device) -> View<'_> {
        View::new(&self.definition, device, None)
    }

    #[inline]
    pub fn function_in(&self, context: &Context) -> Result<Ref<Function>> {
        let last = &self.last_functions[context.device.ordinal];
        match FUNCTIONS.find(Handle(last.load(Ordering::Relaxed))) {
            Some(function) if function.context_id == context.id => Ok(function),
            _ => {
                let handle =
                    self.library.module_in(context)?.function(self.definition.symbol)?.handle;
                last.store(handle.0, Ordering::Relaxed);
                FUNCTIONS.get(handle)
            }
        }
    }
}
