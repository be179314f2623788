//! An instruction as plain data.
//!
//! An [`Inst`] holds what `nvdisasm` lists, in the same order and spelling, and adds what a listing
//! leaves out: which operands are written, how many registers each takes, and the memory ordering.
//! It says nothing of bit positions, so code that reads it serves every family.

mod opcode;
mod operand;
mod print;

use std::borrow::Cow;

pub use opcode::Opcode;
pub use operand::{
    Address, AddressListing, Constant, FloatType, Operand, Predicate, Register, Sign, Value,
};

/// Bytes in an instruction.
pub const INSTRUCTION_BYTES: u64 = 16;

/// The most uniform registers that any family has.
pub const UNIFORM_REGISTERS: u32 = 80;

#[derive(Clone, Debug, PartialEq)]
pub struct Inst {
    pub opcode: Opcode,
    /// Whether it runs once a warp, on uniform registers and under a uniform guard.
    pub is_uniform: bool,
    /// The predicate that enables each lane.
    pub guard: Operand,
    pub modifiers: Vec<Modifier>,
    pub operands: Vec<Operand>,
    pub ordering: MemoryOrder,
    pub scoreboards: Scoreboards,
}

/// A warp has six counters of unfinished instructions. Each field has a bit for each. Listings do not show them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scoreboards {
    /// Those that count the instruction, until it has read its sources or written its result.
    pub raised: u8,
    /// Those that must be at zero before it begins.
    pub awaited: u8,
}

/// A word that follows the mnemonic, without its dot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Modifier {
    pub name: Cow<'static, str>,
    /// Why it changes no result in the interpreter. `None` for one that does.
    pub harmless: Option<&'static str>,
}

/// The threads for which a strong access or a fence is ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Block,
    Sm,
    Gpu,
    System,
}

/// What an instruction promises about its accesses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MemoryOrder {
    #[default]
    Weak,
    /// The program promises that nothing writes the data while the kernel runs.
    ReadOnly,
    /// Relaxed, as `volatile` and atomics are. Fences add acquire and release.
    Strong(Scope),
    Mmio(Scope),
    /// On hardware the access happens at some time until a wait or an mbarrier reports it. Here it
    /// happens when it is issued.
    Asynchronous,
}

impl Inst {
    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|it| it.name == modifier)
    }

    /// The registers that its operands name as sources, those within addresses included.
    pub fn reads(&self) -> impl Iterator<Item = Register> {
        self.operands.iter().filter(|it| !it.is_written).flat_map(Operand::registers)
    }

    /// The registers that its operands name as destinations.
    pub fn writes(&self) -> impl Iterator<Item = Register> {
        self.operands.iter().filter(|it| it.is_written).flat_map(Operand::registers)
    }

    /// How many registers a thread needs for it.
    pub fn register_count(&self) -> u32 {
        let general = self.reads().chain(self.writes()).filter(|it| !it.is_uniform);
        general.map(|it| it.numbers().end).max().unwrap_or(0)
    }
}
