//! A cubin that is ready to be loaded, and its kernels. Neither belongs to a context.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use device_rt::Service;
use image::Cubin;
use image::cubin::{self, SectionId, SectionKind, SymbolId, SymbolKind};

use super::managed::ManagedVariables;
use super::settings::Settings;
use super::{Failure, Source};
use crate::check::{self, Note};
use crate::device::Device;
use crate::error::{Error, Result, ensure};
use crate::lock::{Mutex, rank};

/// The constant bank that holds `__constant__` variables.
const VARIABLE_BANK: u8 = 3;

pub struct Binary {
    /// Never reused.
    id: u64,
    pub cubin: Cubin<'static>,
    /// What the compiler had to say, if one was needed.
    pub log: String,
    pub(super) managed: ManagedVariables,
    /// The kernels that have been asked for.
    definitions: Mutex<HashMap<SymbolId, Arc<Definition>>, rank::Definitions>,
}

/// One kernel of a binary.
pub struct Definition {
    pub symbol: SymbolId,
    pub attributes: cubin::Kernel,
    /// Of the whole binary.
    pub(super) constant_bytes: u32,
    /// The compute capabilities of the PTX and of the machine code.
    pub(super) versions: (u32, u32),
    /// What the kernel may ask of the driver.
    pub(super) services: Vec<Service>,
    /// What `cuKernelSetAttribute` has set, by device.
    pub(super) settings: Box<[Settings]>,
}

impl Definition {
    pub fn uses(&self, service: Service) -> bool {
        self.services.contains(&service)
    }
}

fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Binary {
    pub fn build(source: &mut Source<'static>) -> Result<Arc<Self>, Failure> {
        Self::build_beside(None, source)
    }

    /// Builds a binary that shares the managed variables of `other`, the same program for another GPU.
    pub(super) fn build_beside(
        other: Option<&Arc<Self>>,
        source: &mut Source<'static>,
    ) -> Result<Arc<Self>, Failure> {
        let ((mut cubin, log), managed) =
            (source.build()?, ManagedVariables::shared_with(other.cloned()));
        cubin.interpose(device_rt::is_device_runtime)?;
        Ok(Arc::new(Self { id: next_id(), cubin, log, managed, definitions: Mutex::default() }))
    }

    pub(super) fn new(cubin: Cubin<'static>, log: String) -> Arc<Self> {
        Arc::new(Self {
            id: next_id(),
            cubin,
            log,
            managed: ManagedVariables::default(),
            definitions: Mutex::default(),
        })
    }

    pub fn kernels(&self) -> impl Iterator<Item = SymbolId> {
        self.cubin.symbols_of(SymbolKind::Kernel)
    }

    /// The symbol called `name`, which must be of that kind.
    pub fn find(&self, name: &CStr, kind: SymbolKind) -> Result<SymbolId> {
        ensure!(!name.is_empty(), Error::InvalidValue);
        let found =
            self.cubin.find(name.to_bytes()).filter(|&id| self.cubin.symbol(id).kind == kind);
        found.ok_or_else(|| {
            Error::NotFound.because(format_args!("the module has no {kind:?} {name:?}"))
        })
    }

    /// A variable of any kind.
    pub fn find_variable(&self, name: &CStr) -> Result<SymbolId> {
        match self.cubin.find(name.to_bytes()).map(|id| (id, self.cubin.symbol(id).kind)) {
            Some((id, SymbolKind::Managed)) => Ok(id),
            Some((_, SymbolKind::Kernel)) => {
                Err(Error::InvalidValue.because(format_args!("{name:?} is a kernel")))
            }
            _ => self.find(name, SymbolKind::Variable),
        }
    }

    /// The address of a `__managed__` variable, which is the same in every context.
    pub fn managed_address(&self, variable: SymbolId) -> Result<u64> {
        self.managed.address(&self.cubin, variable)
    }

    pub fn definition(&self, kernel: SymbolId) -> Result<Arc<Definition>> {
        let mut definitions = self.definitions.lock();
        if let Some(definition) = definitions.get(&kernel) {
            return Ok(definition.clone());
        }
        let (cubin, mut attributes) =
            (&self.cubin, self.cubin.kernel(kernel).map_err(Failure::from)?);
        let imports = match attributes.calls_indirectly {
            true => cubin.symbols_of(SymbolKind::Import).collect(),
            false => attributes.reach.imports.clone(),
        };
        let barriers = imports.iter().map(|&id| device_rt::barriers(&cubin.name(id)));
        attributes.barriers = barriers.fold(attributes.barriers, u32::max);
        let variables = cubin
            .module_sections()
            .map(|id| cubin.section(id))
            .find(|section| section.kind == SectionKind::Bank(VARIABLE_BANK));
        let definition = Arc::new(Definition {
            symbol: kernel,
            attributes,
            constant_bytes: variables.map_or(0, |section| section.size as u32),
            versions: (cubin.virtual_sm(), cubin.sm()),
            services: imports
                .into_iter()
                .flat_map(|id| Service::of(&cubin.name(id)))
                .copied()
                .collect(),
            settings: Device::all().iter().map(|_| Settings::default()).collect(),
        });
        definitions.insert(kernel, definition.clone());
        Ok(definition)
    }

    pub(super) fn tell_loaded(&self, code: SectionId, address: u64) {
        if check::is_on() {
            let symbol = self.name_of_code(code);
            check::tell(|| Note::Code {
                addresses: address..address + self.cubin.section(code).size,
                symbol: &symbol,
                binary: self.id,
                cubin: self.cubin.bytes(),
                section: code.index() as u32,
            });
        }
    }

    /// The kernel or device function that starts a code section.
    pub(super) fn name_of_code(&self, code: SectionId) -> String {
        let starts_it = |symbol: &cubin::Symbol| {
            let is_code = matches!(symbol.kind, SymbolKind::Kernel | SymbolKind::Function);
            is_code && symbol.section == Some(code) && symbol.offset == 0
        };
        let found = self.cubin.symbols().find(|(_, symbol)| starts_it(symbol));
        found.map(|(id, _)| self.cubin.name(id).into_owned()).unwrap_or_default()
    }
}
