//! Sections, sorted by what a loader does with them.

use std::ops::Range;

use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, elf};

use crate::{Error, Result};

const TYPE_RELA: u32 = 4;
const TYPE_NOBITS: u32 = 8;
const TYPE_REL: u32 = 9;
const TYPE_INFO: u32 = 0x7000_0000;
const TYPE_CALL_GRAPH: u32 = 0x7000_0001;
/// In cubins not yet linked: zeroed globals, local, shared and reserved shared memory.
const TYPES_UNLINKED_NOBITS: [u32; 4] = [0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];

/// The constant bank that holds launch parameters. The driver fills it, not the cubin.
pub(super) const PARAMETER_BANK: u8 = 0;

/// The position of a section in its cubin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SectionId(pub(super) u32);

impl SectionId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a section holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionKind {
    /// One kernel or device function, perhaps followed by its callees.
    Code,
    /// Global variables.
    Data,
    /// The constant bank of that number, for the whole module.
    Bank(u8),
    /// The constant bank of that number, for one kernel.
    KernelBank(u8),
    /// Stands for a kernel's static shared memory.
    Shared,
    /// Attribute records.
    Info,
    CallGraph,
    Relocations {
        with_addends: bool,
    },
    Other,
}

/// One section of a cubin.
#[derive(Clone, Debug)]
pub struct Section {
    pub kind: SectionKind,
    pub size: u64,
    /// A power of two.
    pub alignment: u64,
    /// Where the contents lie in the file; empty if they are all zero.
    pub(super) contents: Range<usize>,
    /// The section that this one describes or belongs to.
    pub(super) owner: Option<SectionId>,
    /// The sections whose owner this one is.
    pub(super) attached: Vec<SectionId>,
    /// Named barriers in use, where ABI 7 keeps their number.
    pub(super) barriers: u8,
    /// The registers of the function in a code section, where cubins before sm_90 keep their number.
    pub(super) registers: u8,
}

pub(super) fn is_zero_filled(header: &elf::SectionHeader64<LE>) -> bool {
    let kind = header.sh_type(LE).0;
    kind == TYPE_NOBITS || TYPES_UNLINKED_NOBITS.contains(&kind)
}

impl Section {
    pub(super) fn parse(
        header: &elf::SectionHeader64<LE>,
        name: &[u8],
        file_bytes: usize,
    ) -> Result<Self> {
        const BARRIERS_SHIFT: u32 = 20;
        const BARRIERS_MASK: u64 = 0x1f;
        const MAX_ALIGNMENT: u64 = 1 << 30;

        let kind = classify(header.sh_type(LE).0, name);
        let (start, size) = (header.sh_offset(LE), header.sh_size(LE));
        let contents = match start.checked_add(size) {
            _ if is_zero_filled(header) || kind == SectionKind::Shared => 0..0,
            Some(end) if end <= file_bytes as u64 => start as usize..end as usize,
            _ => return Err(Error::Truncated("a section")),
        };
        let alignment = header.sh_addralign(LE).max(1);
        if !alignment.is_power_of_two() || alignment > MAX_ALIGNMENT {
            return Err(Error::Malformed(format!("a section is aligned to {alignment}")));
        }
        if kind == SectionKind::Code && contents.len() as u64 != size {
            return Err(Error::malformed("a code section has no contents"));
        }
        let owned = matches!(
            kind,
            SectionKind::KernelBank(_)
                | SectionKind::Shared
                | SectionKind::Info
                | SectionKind::Relocations { .. }
        );
        let owner = Some(SectionId(header.sh_info(LE))).filter(|owner| owned && owner.0 != 0);
        let barriers = (header.sh_flags(LE).0 >> BARRIERS_SHIFT & BARRIERS_MASK) as u8;
        let [.., registers] = header.sh_info(LE).to_le_bytes();
        Ok(Self {
            kind,
            size,
            alignment,
            contents,
            owner,
            attached: Vec::new(),
            barriers,
            registers,
        })
    }

    /// Whether the section is all zeros, which the file does not store.
    pub fn is_zero_filled(&self) -> bool {
        self.contents.is_empty()
    }
}

fn classify(section_type: u32, name: &[u8]) -> SectionKind {
    match section_type {
        TYPE_REL => SectionKind::Relocations { with_addends: false },
        TYPE_RELA => SectionKind::Relocations { with_addends: true },
        TYPE_INFO => SectionKind::Info,
        TYPE_CALL_GRAPH => SectionKind::CallGraph,
        _ if name.starts_with(b".text.") => SectionKind::Code,
        _ if name.starts_with(b".nv.shared.") => SectionKind::Shared,
        _ if name == b".nv.global" || name == b".nv.global.init" => SectionKind::Data,
        _ => match name.strip_prefix(b".nv.constant") {
            Some([bank @ b'0'..=b'7']) => SectionKind::Bank(bank - b'0'),
            Some([bank @ b'0'..=b'7', b'.', ..]) => SectionKind::KernelBank(bank - b'0'),
            _ => SectionKind::Other,
        },
    }
}
