//! Compiles hot stretches of a kernel to the host's code.
//!
//! A fragment is a straight run of arithmetic, loads and stores. Its instructions are run on symbolic
//! registers ([`trace`]), by the very functions that give the interpreter their meaning. That leaves
//! a [`graph`] of primitives, which [`plan`] cuts into batches of accesses and segments of arithmetic.
//! The host's generator makes a function of each segment, and batches go through the port as the
//! interpreter's accesses do. Everything else, such as branches, barriers, atomics and matrix
//! products, is left to the interpreter, between fragments.

mod executable;
mod fragment;
mod graph;
mod plan;
#[cfg(test)]
mod tests;
mod trace;

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use self::executable::CodeHeap;
pub use self::fragment::{Environment, Fragment};
pub use self::graph::{Id, Input, Node, OPERAND_TABLES, Operator};
pub use self::plan::{Home, Statement};
use self::trace::Trace;
pub use self::trace::Tracer;
use crate::decode::Arch;
use crate::host::{Generator, Simd};
use crate::inst::INSTRUCTION_BYTES;
use crate::machine::Cell;
use crate::memory::Access;
use crate::observer::Screen;
use crate::semantics::Instruction;
use crate::warp::AccessSet;

/// Arithmetic for the generator to turn into one function.
pub struct Segment<'a> {
    pub statements: &'a [Statement],
    pub nodes: &'a [Node],
    /// These two are as in the plan.
    pub homes: &'a [Option<Cell>],
    pub needs_exact_nan: &'a [bool],
    /// The slots that are taken. The function may use those beyond.
    pub slots: usize,
}

impl Segment<'_> {
    pub fn computation(&self, id: Id) -> (Operator, &[Id]) {
        match &self.nodes[id] {
            Node::Computed(operator, operands) => (*operator, operands),
            other => unreachable!("{other:?} is not computed"),
        }
    }
}

/// The instructions that a fragment stands for.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub instructions: u64,
    /// How they reach memory that other warps can see: in no more than one way.
    pub access: AccessSet,
    /// How many come before the first that does.
    pub before_access: u64,
    /// How many registers a thread needs for them.
    pub registers: u32,
}

/// What a fragment is compiled for.
#[derive(Clone, Copy)]
pub struct Purpose {
    /// Whether it suits any lanes, or else only all.
    pub is_partial: bool,
    pub content: Content,
}

/// Which instructions a fragment may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// For a run that has no observer.
    Any,
    /// Those that an observer need not see, and accesses that it can be asked about beforehand.
    Screened,
    /// Likewise, but no stores, for an observer that must see each being made.
    ScreenedLoads,
    /// No accesses either, for when it has declined them.
    Quiet,
}

impl Content {
    fn admits(self, access: Access) -> bool {
        match self {
            Self::Any | Self::Screened => true,
            Self::ScreenedLoads => access == Access::Read,
            Self::Quiet => false,
        }
    }
}

pub struct Compiler {
    simd: Simd,
    generator: Generator,
    heap: Mutex<CodeHeap>,
    /// Set once the host has refused executable memory.
    is_refused: AtomicBool,
}

impl Compiler {
    /// `None` if no code can be generated for these instructions.
    pub fn new(simd: Simd) -> Option<Self> {
        let (heap, is_refused) = Default::default();
        Some(Self { simd, generator: Generator::new(simd)?, heap, is_refused })
    }

    /// Compiles the first of some instructions from `pc` on, and as many more as can be.
    pub fn compile<'a>(
        &self,
        (arch, pc): (Arch, u64),
        instructions: impl Iterator<Item = &'a Instruction>,
        Purpose { is_partial, content }: Purpose,
    ) -> Option<Fragment> {
        if self.is_refused.load(Relaxed) {
            return None;
        }
        let (trace, mut extent) = (RefCell::new(Trace::new(is_partial)), Extent::default());
        let mut screen = Screen::default();
        for instruction in instructions.take_while(|it| it.is_compilable) {
            let is_first_access = extent.access == AccessSet::NONE;
            if !is_first_access && ![AccessSet::NONE, extent.access].contains(&instruction.access) {
                // The warp's turn ends here.
                break;
            }
            let here = pc + extent.instructions * INSTRUCTION_BYTES;
            let try_add =
                |it| screen.try_add((here, instruction), it, |access| content.admits(access));
            if content != Content::Any && !instruction.dataflow(arch).is_some_and(try_add) {
                break;
            }
            if is_first_access {
                (extent.access, extent.before_access) = (instruction.access, extent.instructions);
            }
            Tracer(&trace).begin(here + INSTRUCTION_BYTES, instruction.guard);
            instruction.trace(arch, here, Tracer(&trace));
            extent.instructions += 1;
            extent.registers = extent.registers.max(instruction.registers);
        }
        if extent.instructions == 0 {
            return None;
        }
        let fragment = Fragment::new(self, &trace.into_inner(), extent, screen);
        fragment.inspect_err(|_| self.is_refused.store(true, Relaxed)).ok()
    }
}
