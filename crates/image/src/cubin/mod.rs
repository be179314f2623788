//! Cubins: ELF files of GPU machine code, in ABI 7 or 8, whole-program or device-linked.
//!
//! [`Cubin::parse`] checks and indexes the section and symbol tables and nothing more, since a
//! library may hold thousands of kernels of which a program uses one. A cubin is loaded section
//! by section; its segments and addresses mean nothing.
//!
//! Ids belong to the cubin that gave them out, and using one on another may panic.

mod attribute;
mod catalogue;
mod header;
mod kernel;
mod lines;
mod notes;
mod reach;
mod relocation;
mod section;
mod symbol;
mod tensor_memory;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::ops::Range;

use object::read::elf::FileHeader;
use object::{LittleEndian as LE, elf};

pub(crate) use self::header::{MAGIC, extent, runs_on};
pub use self::header::{check_target, is_linked};
pub use self::kernel::{Kernel, MAX_PARAMETER_BYTES, Parameter, REFERENCE_BYTES, Usage};
pub use self::lines::SourceLine;
pub use self::reach::Reach;
pub use self::relocation::Referent;
pub use self::section::{Section, SectionId, SectionKind};
pub use self::symbol::{Symbol, SymbolId, SymbolKind};
pub use self::tensor_memory::TensorAllocator;
use crate::linkage::Global;
use crate::{Error, Result};

/// The size of a constant bank's address space.
pub const MAX_BANK_BYTES: u64 = 64 << 10;

/// An indexed cubin, which borrows or owns its bytes.
pub struct Cubin<'a> {
    bytes: Cow<'a, [u8]>,
    sections: Vec<Section>,
    symbols: Vec<Symbol>,
    usage: Vec<Usage>,
    /// The symbols that a program may look up, sorted by name.
    by_name: Vec<SymbolId>,
    module_sections: Vec<SectionId>,
    /// The code that calls through pointers.
    indirect_callers: BTreeSet<SectionId>,
    /// The imports of interposed functions. A kernel's attributes still list them.
    bypassed: BTreeSet<SymbolId>,
    /// A module-wide attribute that the loader cannot honour, in words.
    unsupported: Option<String>,
    sm: u32,
    virtual_sm: u32,
    linked: bool,
}

impl<'a> Cubin<'a> {
    pub fn parse(bytes: impl Into<Cow<'a, [u8]>>) -> Result<Self> {
        let bytes = bytes.into();
        let file = &bytes[..extent(|length| bytes.get(..length))?];
        let header = header::parse(file)?;
        let target = header::target(header)?;
        let linked = is_linked(file)?;
        let table = header.sections(LE, file)?;
        let sections = read_sections(&table, file)?;
        let symbols = read_symbols(&table, file, &sections)?;
        let virtual_sm = target.virtual_sm.or_else(|| notes::virtual_sm(&table, file));

        let mut cubin = Self {
            bytes,
            sections,
            symbols,
            usage: Vec::new(),
            by_name: Vec::new(),
            module_sections: Vec::new(),
            indirect_callers: BTreeSet::new(),
            bypassed: BTreeSet::new(),
            unsupported: None,
            sm: target.sm,
            virtual_sm: virtual_sm.unwrap_or(target.sm),
            linked,
        };
        cubin.usage = Usage::by_symbol(&cubin)?;
        let refusal = cubin.module_attributes().flatten().find_map(|a| catalogue::refusal(a.id));
        cubin.unsupported = refusal;
        cubin.indirect_callers = cubin.find_indirect_callers();
        let shared = |s: &Section| matches!(s.kind, SectionKind::Data | SectionKind::Bank(_));
        cubin.module_sections =
            cubin.sections().filter(|(_, section)| shared(section)).map(|(id, _)| id).collect();
        let named = cubin.symbols().filter(|(_, symbol)| symbol.kind != SymbolKind::Other);
        let mut by_name: Vec<_> = named.map(|(id, _)| id).collect();
        by_name.sort_by_key(|&id| cubin.name_bytes(id));
        cubin.by_name = by_name;
        Ok(cubin)
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The compute capability that the code is for: 90 for 9.0.
    pub fn sm(&self) -> u32 {
        self.sm
    }

    /// The compute capability of the PTX that it was compiled from.
    pub fn virtual_sm(&self) -> u32 {
        self.virtual_sm
    }

    /// Whether its notes say that it was written as machine code, and not compiled from PTX.
    pub fn is_assembled(&self) -> bool {
        let file = self.bytes();
        let table = header::parse(file).ok().and_then(|header| header.sections(LE, file).ok());
        table.is_some_and(|table| notes::is_assembled(&table, file))
    }

    /// Whether it can be loaded as it is. Relocatable code must go through a linker first.
    pub fn is_linked(&self) -> bool {
        self.linked
    }

    pub fn section(&self, id: SectionId) -> &Section {
        &self.sections[id.index()]
    }

    pub fn sections(&self) -> impl Iterator<Item = (SectionId, &Section)> {
        (0..).map(SectionId).zip(&self.sections)
    }

    /// The sections that all kernels share: global variables and module-wide constant banks.
    pub fn module_sections(&self) -> impl Iterator<Item = SectionId> {
        self.module_sections.iter().copied()
    }

    /// A section as the file stores it; empty if it is zero-filled.
    pub fn contents(&self, id: SectionId) -> &[u8] {
        &self.bytes[self.section(id).contents.clone()]
    }

    pub fn symbol(&self, id: SymbolId) -> &Symbol {
        &self.symbols[id.0 as usize]
    }

    pub fn symbols(&self) -> impl Iterator<Item = (SymbolId, &Symbol)> {
        (0..).map(SymbolId).zip(&self.symbols)
    }

    /// The symbols of one kind, in the file's order.
    pub fn symbols_of(&self, kind: SymbolKind) -> impl Iterator<Item = SymbolId> {
        self.symbols().filter(move |(_, symbol)| symbol.kind == kind).map(|(id, _)| id)
    }

    /// The symbol called `name`, unless its kind is [`SymbolKind::Other`].
    pub fn find(&self, name: &[u8]) -> Option<SymbolId> {
        let at = self.by_name.partition_point(|&id| self.name_bytes(id) < name);
        self.by_name.get(at).copied().filter(|&id| self.name_bytes(id) == name)
    }

    pub fn name(&self, id: SymbolId) -> Cow<'_, str> {
        String::from_utf8_lossy(self.name_bytes(id))
    }

    pub fn c_name(&self, id: SymbolId) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes[self.symbol(id).name.start..]).unwrap_or_default()
    }

    /// The symbols that a linker would match with those of other units.
    pub fn globals(&self) -> Vec<Global> {
        let global = |(id, symbol): (SymbolId, &Symbol)| {
            let (is_defined, is_variable) = match symbol.kind {
                SymbolKind::Kernel | SymbolKind::Function => (true, false),
                SymbolKind::Variable | SymbolKind::Managed => (true, true),
                SymbolKind::Other if symbol.section.is_none() => (false, true),
                _ => return None,
            };
            let bytes = Some(symbol.size).filter(|&bytes| is_variable && bytes > 0);
            Some(Global { name: self.name(id).into_owned(), is_defined, bytes })
        };
        self.symbols().filter(|(_, symbol)| symbol.global).filter_map(global).collect()
    }

    /// Treats the global functions whose names `is_supplied` as undefined, so that what refers to
    /// them is bound to the driver's, and their own code is never loaded.
    pub fn interpose(&mut self, is_supplied: impl Fn(&str) -> bool) -> Result<()> {
        let supplied: Vec<_> = (self.symbols_of(SymbolKind::Function))
            .filter(|&id| self.symbol(id).global && is_supplied(&self.name(id)))
            .collect();
        let code = supplied.iter().filter_map(|&id| self.symbol(id).section);
        self.bypassed = self.reach(code)?.imports;
        for id in supplied {
            let symbol = &mut self.symbols[id.0 as usize];
            (symbol.kind, symbol.section) = (SymbolKind::Import, None);
        }
        Ok(())
    }

    /// The registers and stack of a kernel or device function.
    pub fn usage(&self, id: SymbolId) -> Usage {
        self.usage[id.0 as usize]
    }

    fn name_bytes(&self, id: SymbolId) -> &[u8] {
        &self.bytes[self.symbol(id).name.clone()]
    }

    /// The symbol for an id that came from the file.
    fn checked_symbol(&self, id: SymbolId) -> Result<&Symbol> {
        let symbol = self.symbols.get(id.0 as usize);
        symbol.ok_or_else(|| Error::Malformed(format!("there is no symbol {}", id.0)))
    }

    fn attached(&self, owner: SectionId) -> impl Iterator<Item = (SectionId, &Section)> {
        self.section(owner).attached.iter().map(|&id| (id, self.section(id)))
    }

    fn module_attributes(&self) -> impl Iterator<Item = Result<attribute::Attribute<'_>>> {
        let tables =
            self.sections().filter(|(_, s)| s.kind == SectionKind::Info && s.owner.is_none());
        tables.flat_map(|(id, _)| attribute::records(self.contents(id)))
    }

    fn attributes(
        &self,
        code: SectionId,
    ) -> impl Iterator<Item = Result<attribute::Attribute<'_>>> {
        let tables = self.attached(code).filter(|(_, section)| section.kind == SectionKind::Info);
        tables.flat_map(|(id, _)| attribute::records(self.contents(id)))
    }
}

type SectionTable<'a> = object::read::elf::SectionTable<'a, header::Header>;

fn read_sections(table: &SectionTable, file: &[u8]) -> Result<Vec<Section>> {
    let mut sections = (table.iter())
        .map(|header| Section::parse(header, table.section_name(LE, header)?, file.len()))
        .collect::<Result<Vec<_>>>()?;
    for id in (0..sections.len() as u32).map(SectionId) {
        let Section { kind, size, owner, .. } = sections[id.index()];
        if matches!(kind, SectionKind::Bank(_) | SectionKind::KernelBank(_))
            && size > MAX_BANK_BYTES
        {
            let what = "bytes in a constant bank";
            return Err(Error::TooLarge { what, found: size, limit: MAX_BANK_BYTES });
        }
        if let Some(owner) = owner {
            let owner = sections.get_mut(owner.index());
            owner.ok_or_else(|| Error::malformed("a section has no owner"))?.attached.push(id);
        }
    }
    Ok(sections)
}

fn read_symbols(table: &SectionTable, file: &[u8], sections: &[Section]) -> Result<Vec<Symbol>> {
    let symbols = table.symbols(LE, file, elf::SHT_SYMTAB)?;
    let range_of = |part: &[u8]| -> Range<usize> {
        let start = part.as_ptr().addr() - file.as_ptr().addr();
        start..start + part.len()
    };
    (symbols.enumerate())
        .map(|(index, entry)| {
            let name = range_of(symbols.symbol_name(LE, entry)?);
            let section = symbols.symbol_section(LE, entry, index)?;
            Symbol::parse(entry, name, section.map(|index| SectionId(index.0 as u32)), sections)
        })
        .collect()
}
