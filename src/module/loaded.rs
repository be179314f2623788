//! `CUmodule`: a binary in one context.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use image::cubin::{REFERENCE_BYTES, SectionKind, SymbolId, SymbolKind};

use super::ContextModules;
use super::placement::{Placement, variable_red_zone_bytes};
use super::prologue::Prologue;
use super::{Binary, Definition, FUNCTIONS, Failure, Function, LOADING};
use crate::check::{self, MemoryKind, Note};
use crate::error::{Error, Result};
use crate::handle::{Handle, Kind, Table};
use crate::hw::Program;
use crate::lock::{Mutex, rank};
use crate::memory::{self, Allocation, Backing};

pub static MODULES: Table<Module> = Table::new(Kind::Module);

pub struct Module {
    pub handle: Handle,
    pub binary: Arc<Binary>,
    /// The library that loaded the module, or null. Such a module ends only with its library.
    pub library: Handle,
    pub(super) context_id: u64,
    context: Weak<ContextModules>,
    /// `None` once it has been unloaded.
    state: Mutex<Option<State>, rank::Module>,
}

struct State {
    placement: Placement,
    /// The functions that have been asked for.
    functions: HashMap<SymbolId, Handle>,
    /// The addresses of the variables, each of which the program sees as an allocation.
    published: Vec<u64>,
    launchable: Option<Arc<Launchable>>,
}

/// The functions of a module that its kernels can launch, by the address of their code.
pub type Launchable = HashMap<u64, Arc<Function>>;

impl Module {
    pub fn load(
        context: &ContextModules,
        binary: Arc<Binary>,
        library: Handle,
    ) -> Result<Arc<Self>> {
        let module = MODULES.insert_with(|handle| {
            let imports = context.runtime.imports_of(context, &binary.cubin)?;
            let placement = Placement::new(context, binary.clone(), imports)?;
            let published = publish_variables(context, &binary, &placement);
            let (functions, launchable) = Default::default();
            let state = Mutex::new(Some(State { placement, functions, published, launchable }));
            Ok(Arc::new(Self {
                handle,
                binary,
                library,
                context_id: context.id,
                context: context.this.clone(),
                state,
            }))
        })?;
        if LOADING.is_eager {
            let load = |kernel| module.function(kernel)?.load(context).map(drop);
            module
                .binary
                .kernels()
                .try_for_each(load)
                .inspect_err(|_| module.unload_from(context))?;
        }
        Ok(module)
    }

    pub fn context(&self) -> Result<Arc<ContextModules>> {
        self.context.upgrade().ok_or(Error::ContextIsDestroyed)
    }

    /// Ends the module's handles at once, and frees its memory when queued work has ended.
    pub fn unload(&self) {
        if let Ok(context) = self.context() {
            self.unload_from(&context);
        }
    }

    pub(super) fn unload_from(&self, context: &ContextModules) {
        MODULES.remove(self.handle);
        let Some(state) = self.state.lock().take() else { return };
        state.functions.into_values().for_each(|function| drop(FUNCTIONS.remove(function)));
        state.published.into_iter().for_each(|address| drop(memory::remove(address)));
        state.placement.retire(context);
    }

    fn with_state<T>(&self, use_it: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        use_it(self.state.lock().as_mut().ok_or(Error::InvalidHandle)?)
    }

    /// The function for a kernel, whose code need not have been uploaded.
    pub fn function(self: &Arc<Self>, kernel: SymbolId) -> Result<Arc<Function>> {
        self.with_state(|state| {
            if let Some(&handle) = state.functions.get(&kernel) {
                return Ok(FUNCTIONS.get(handle)?.clone());
            }
            let (definition, device) = (self.binary.definition(kernel)?, self.context()?.device);
            let function = FUNCTIONS.insert_with(|handle| {
                Ok(Function::new(handle, self.clone(), definition, device))
            })?;
            state.functions.insert(kernel, function.handle);
            Ok(function)
        })
    }

    /// Loads all that the module's kernels can launch. The program may unload the module while they
    /// run, so this cannot wait until one asks.
    pub fn launchable(self: &Arc<Self>) -> Result<Arc<Launchable>> {
        if let Some(known) = self.with_state(|state| Ok(state.launchable.clone()))? {
            return Ok(known);
        }
        let context = self.context()?;
        let load = |kernel| {
            let function = self.function(kernel)?;
            Ok((function.load(&context)?.program.entry, function))
        };
        let kernels = self.binary.cubin.kernels_with_handles().map_err(Failure::from)?;
        let all = Arc::new(kernels.into_iter().map(load).collect::<Result<Launchable>>()?);
        self.with_state(|state| Ok(state.launchable.insert(all).clone()))
    }

    /// The address and size of a variable.
    pub fn variable(&self, id: SymbolId) -> Result<(u64, u64)> {
        self.with_state(|state| {
            Ok((state.placement.address(id)?, self.binary.cubin.symbol(id).size))
        })
    }

    /// Uploads a kernel and what it calls.
    pub(super) fn upload(
        &self,
        context: &ContextModules,
        definition: &Definition,
    ) -> Result<Program> {
        let (cubin, kernel) = (&self.binary.cubin, &definition.attributes);
        self.with_state(|State { placement, .. }| {
            placement.load(context, kernel.reach.sections.iter().copied())?;
            let mut program = Program {
                entry: placement.address(definition.symbol)?,
                code_bytes: (cubin.section(kernel.code).size - kernel.entry_offset) as u32,
                parameters_offset: kernel.parameters_offset,
                registers: kernel.usage.registers,
                barriers: kernel.barriers,
                virtual_resources: kernel.virtual_resources,
                static_shared_bytes: kernel.static_shared_bytes,
                reserved_shared_prefix: kernel.reserved_shared_prefix,
                parameter_bytes: (kernel.references.iter())
                    .map(|&(_, place)| {
                        place as u32 + REFERENCE_BYTES as u32 - kernel.parameters_offset
                    })
                    .fold(kernel.parameter_bytes, u32::max),
                has_launch_trigger: cubin.has_launch_trigger(kernel.code),
                ..Program::default()
            };
            if let Some(prologue) = kernel.tensor_allocator.map(Prologue::new) {
                program.prologue =
                    Some(placement.load_prologue(context, &prologue, program.entry)?);
                program.registers = program.registers.max(prologue.registers());
            }
            let shared = cubin.module_sections().filter_map(|id| match cubin.section(id).kind {
                SectionKind::Bank(number) if number > 0 => Some((number, id)),
                _ => None,
            });
            for (number, id) in shared.chain(kernel.banks.iter().copied()) {
                program.banks[usize::from(number)] = placement.bank(id);
            }
            Ok(program)
        })
    }
}

fn publish_variables(context: &ContextModules, binary: &Binary, placement: &Placement) -> Vec<u64> {
    let publish = |id| {
        let (address, bytes) = (placement.address(id).ok()?, binary.cubin.symbol(id).size);
        let block = placement.block_around(address).filter(|_| bytes > 0)?;
        let allocation = Allocation::new(context, memory::Kind::Variable, address, bytes);
        memory::insert(Allocation { block, ..allocation }, Backing::Borrowed);
        // Constants lie side by side in their bank, where no access is checked.
        if binary.cubin.section(binary.cubin.symbol(id).section?).kind == SectionKind::Data {
            let surroundings = address..address + bytes + variable_red_zone_bytes();
            let (addresses, kind) = (address..address + bytes, MemoryKind::Variable);
            check::tell(|| Note::Allocate(check::Allocation { addresses, kind, surroundings }));
        }
        Some(address)
    };
    binary.cubin.symbols_of(SymbolKind::Variable).filter_map(publish).collect()
}
