//! Puts a binary's variables, constant banks and code in a context's video memory.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use image::Cubin;
use image::cubin::{Referent, SectionId, SectionKind, SymbolId, SymbolKind};

use super::Binary;
use super::ContextModules;
use super::Failure;
use super::prologue::Prologue;
use crate::check;
use crate::core::Piece;
use crate::error::{Error, Result};
use crate::hw::{Bank, Caches};
use crate::stream::Work;
use crate::{KIB, MIB};

/// Of code and banks, for the hardware; and of global variables, as CUDA promises.
const ALIGNMENT: u64 = 256;
/// The instruction prefetcher reads this far past the end of a kernel.
const PREFETCHED_BYTES: u64 = 2 * KIB + ALIGNMENT;

/// A module can have thousands of variables, so each gets less than an allocation does.
pub(super) fn variable_red_zone_bytes() -> u64 {
    check::red_zone_bytes().min(ALIGNMENT)
}

/// Things side by side, each aligned.
pub(super) struct Layout<T> {
    offsets: Vec<(T, u64)>,
    bytes: u64,
    alignment: u64,
}

impl<T: Copy> Layout<T> {
    /// From each thing's size and alignment.
    fn new(things: impl IntoIterator<Item = (T, u64, u64)>) -> Result<Self> {
        let mut layout = Self { offsets: Vec::new(), bytes: 0, alignment: ALIGNMENT };
        for (thing, bytes, alignment) in things {
            let offset = layout.bytes.checked_next_multiple_of(alignment.max(ALIGNMENT));
            let end = offset.and_then(|offset| {
                offset.checked_add(bytes.max(1))?.checked_next_multiple_of(ALIGNMENT)
            });
            layout.offsets.push((thing, offset.unwrap_or_default()));
            layout.bytes = end.ok_or(Error::OutOfMemory)?;
            layout.alignment = layout.alignment.max(alignment);
        }
        Ok(layout)
    }

    /// Enough for memory that has only the least alignment.
    pub fn bytes_to_allocate(&self) -> Result<u64> {
        self.bytes.checked_add(self.alignment - ALIGNMENT).ok_or(Error::OutOfMemory)
    }

    /// The address of each thing in memory that starts at `base`.
    pub fn at(&self, base: u64) -> impl Iterator<Item = (T, u64)> {
        let base = base.next_multiple_of(self.alignment);
        self.offsets.iter().map(move |&(thing, offset)| (thing, base + offset))
    }
}

impl Layout<SymbolId> {
    pub fn of_variables(cubin: &Cubin, variables: impl Iterator<Item = SymbolId>) -> Result<Self> {
        Self::new(variables.map(|id| {
            let symbol = cubin.symbol(id);
            let alignment = symbol.section.map_or(1, |section| cubin.section(section).alignment);
            (id, symbol.size.saturating_add(variable_red_zone_bytes()), alignment)
        }))
    }
}

/// A variable's part of the contents of its section; empty if that is zero-filled.
pub(super) fn first_value<'a>(cubin: &Cubin, variable: SymbolId, section: &'a [u8]) -> &'a [u8] {
    let symbol = cubin.symbol(variable);
    section.get(symbol.offset as usize..(symbol.offset + symbol.size) as usize).unwrap_or_default()
}

/// What of a binary is in video memory, and where. Dropping it frees the memory.
pub(super) struct Placement {
    binary: Arc<Binary>,
    /// The driver's functions that the binary calls, by name.
    imports: HashMap<String, u64>,
    /// Those in global and managed memory. Constants lie in their bank.
    variables: HashMap<SymbolId, u64>,
    sections: HashMap<SectionId, u64>,
    pieces: Vec<Piece>,
}

impl Placement {
    /// Uploads what all kernels share: variables, banks, and the code that those point to.
    pub fn new(
        context: &ContextModules,
        binary: Arc<Binary>,
        imports: HashMap<String, u64>,
    ) -> Result<Self> {
        let (variables, sections) = Default::default();
        let mut placement = Self { binary, imports, variables, sections, pieces: Vec::new() };
        match placement.load_shared(context) {
            Ok(()) => Ok(placement),
            Err(error) => {
                placement.retire(context);
                Err(error)
            }
        }
    }

    fn load_shared(&mut self, context: &ContextModules) -> Result<()> {
        let binary = self.binary.clone();
        let cubin = &binary.cubin;
        let is_data = |section: SectionId| cubin.section(section).kind == SectionKind::Data;
        for id in cubin.symbols_of(SymbolKind::Managed) {
            self.variables.insert(id, binary.managed_address(id)?);
        }
        let mut globals: Vec<_> = (cubin.symbols_of(SymbolKind::Variable))
            .filter_map(|id| {
                Some((id, cubin.symbol(id).section.filter(|&section| is_data(section))?))
            })
            .collect();
        globals.sort_by_key(|&(_, section)| section);
        let layout = Layout::of_variables(cubin, globals.iter().map(|&(id, _)| id))?;
        let places = self.allocate(context, &layout, 0)?;
        self.variables.extend(places);

        // Code and data may hold each other's addresses, so both are placed before either is sent.
        let reach = cubin.reach(cubin.module_sections()).map_err(Failure::from)?;
        self.load(context, reach.sections.into_iter().filter(|&section| !is_data(section)))?;

        for variables in globals.chunk_by(|a, b| a.1 == b.1) {
            let ((first, section), (last, _)) = (variables[0], variables[variables.len() - 1]);
            let start = self.variables[&first];
            let bytes = self.variables[&last] + cubin.symbol(last).size - start;
            if cubin.section(section).is_zero_filled() {
                zero(context, start, bytes)?;
                continue;
            }
            let (contents, mut spread) = (
                self.relocated(section)?,
                image::try_buffer(bytes as usize).map_err(Failure::from)?,
            );
            spread.resize(bytes as usize, 0);
            for &(id, _) in variables {
                let value = first_value(cubin, id, &contents);
                spread[(self.variables[&id] - start) as usize..][..value.len()]
                    .copy_from_slice(value);
            }
            upload(context, start, &spread)?;
        }
        binary.managed.relocated().get_or_try_init(|| self.relocate_managed()).map(drop)
    }

    /// A managed variable that starts as a pointer points into the first context to load it.
    fn relocate_managed(&self) -> Result<()> {
        let cubin = &self.binary.cubin;
        for id in cubin.symbols_of(SymbolKind::Managed).filter(|&id| cubin.holds_address(id)) {
            let section = cubin.symbol(id).section.ok_or(Error::InvalidImage)?;
            self.binary.managed.initialize(cubin, id, &self.relocated(section)?)?;
        }
        Ok(())
    }

    /// Uploads those of the sections, which are code and banks, that are not there yet.
    pub fn load(
        &mut self,
        context: &ContextModules,
        sections: impl Iterator<Item = SectionId>,
    ) -> Result<()> {
        let binary = self.binary.clone();
        let missing = sections.filter(|id| !self.sections.contains_key(id));
        let layout = Layout::new(missing.map(|id| {
            let section = binary.cubin.section(id);
            (id, section.size, section.alignment)
        }))?;
        let places = self.allocate(context, &layout, PREFETCHED_BYTES)?;
        if places.is_empty() {
            return Ok(());
        }
        self.sections.extend(&places);
        let sent = places.iter().try_for_each(|(&id, &address)| match self.relocated(id)? {
            contents if contents.is_empty() => {
                zero(context, address, binary.cubin.section(id).size)
            }
            contents => upload(context, address, &contents),
        });
        // The memory may have held other code or constants.
        let invalidate = Work::Invalidate(Caches::INSTRUCTIONS | Caches::CONSTANTS);
        if let Err(error) = sent.and_then(|()| context.setup.push(&invalidate)) {
            self.sections.retain(|id, _| !places.contains_key(id));
            return Err(error);
        }
        let code = places
            .into_iter()
            .filter(|&(id, _)| binary.cubin.section(id).kind == SectionKind::Code);
        for (id, address) in code {
            context.code.lock().insert(address, (binary.clone(), id));
            binary.tell_loaded(id, address);
        }
        Ok(())
    }

    /// Uploads a prologue for the kernel at `kernel_entry`, and returns its address.
    pub fn load_prologue(
        &mut self,
        context: &ContextModules,
        prologue: &Prologue,
        kernel_entry: u64,
    ) -> Result<u64> {
        let layout = Layout::new([((), prologue.code_bytes(), ALIGNMENT)])?;
        let address = self.allocate(context, &layout, PREFETCHED_BYTES)?[&()];
        upload(context, address, &prologue.code(address, kernel_entry))?;
        context.setup.push(&Work::Invalidate(Caches::INSTRUCTIONS))?;
        Ok(address)
    }

    fn allocate<T: Copy + Eq + Hash>(
        &mut self,
        context: &ContextModules,
        layout: &Layout<T>,
        spare_bytes: u64,
    ) -> Result<HashMap<T, u64>> {
        if layout.offsets.is_empty() {
            return Ok(HashMap::new());
        }
        let piece =
            context.video_heap.allocate(layout.bytes_to_allocate()?.saturating_add(spare_bytes))?;
        let places = layout.at(piece.address()).collect();
        self.pieces.push(piece);
        Ok(places)
    }

    fn relocated(&self, section: SectionId) -> Result<Cow<'_, [u8]>> {
        Ok(self
            .binary
            .cubin
            .relocated(section, |referent| match referent {
                Referent::Section(id) => self.sections.get(&id).copied(),
                Referent::Variable(id) => self.variables.get(&id).copied(),
                // A function that the driver lacks stops only the kernels that call it.
                Referent::Import(name) => Some(self.imports.get(name).copied().unwrap_or(0)),
            })
            .map_err(Failure::from)?)
    }

    /// The address of a variable, or of a function that has been loaded.
    pub fn address(&self, id: SymbolId) -> Result<u64> {
        let symbol = self.binary.cubin.symbol(id);
        let in_section = || Some(self.sections.get(&symbol.section?)? + symbol.offset);
        self.variables.get(&id).copied().or_else(in_section).ok_or(Error::NotFound)
    }

    pub fn bank(&self, id: SectionId) -> Option<Bank> {
        let bytes = self.binary.cubin.section(id).size as u32;
        self.sections.get(&id).filter(|_| bytes > 0).map(|&address| Bank { address, bytes })
    }

    /// The address and size of the mapping that holds `address`.
    pub fn block_around(&self, address: u64) -> Option<(u64, u64)> {
        self.pieces
            .iter()
            .map(Piece::block)
            .find(|&(start, bytes)| (start..start + bytes).contains(&address))
    }

    /// Frees the memory once the work queued so far has ended.
    pub fn retire(self, context: &ContextModules) {
        let mut code = context.code.lock();
        self.sections.values().for_each(|address| drop(code.remove(address)));
        drop(code);
        context.retire(self);
    }
}

pub(super) fn upload(context: &ContextModules, address: u64, bytes: &[u8]) -> Result<()> {
    for (address, data) in (address..).step_by(Work::MAX_UPLOAD).zip(bytes.chunks(Work::MAX_UPLOAD))
    {
        context.setup.push(&Work::Upload { address, data: data.into() })?;
    }
    Ok(())
}

pub(super) fn zero(context: &ContextModules, address: u64, bytes: u64) -> Result<()> {
    /// An upload of this much is cheaper than a visit to a copy engine.
    static ZEROS: [u8; 8 * KIB as usize] = [0; _];
    const MAX_FILL: u64 = 256 * MIB;
    if let Some(zeros) = ZEROS.get(..bytes as usize) {
        return upload(context, address, zeros);
    }
    for offset in (0..bytes).step_by(MAX_FILL as usize) {
        let (address, bytes) = (address + offset, MAX_FILL.min(bytes - offset) as u32);
        context.setup.push(&Work::Clear { address, bytes })?;
    }
    Ok(())
}
