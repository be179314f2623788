//! What each instruction does, for every family.
//!
//! Each instruction is one function. It takes an [`Inst`]'s modifiers and operands from a [`Builder`]
//! and returns its meaning as a closure, so whatever the instruction alone settles is settled once.
//! [`dispatch`] lists them.

mod asynchronous;
mod atomic;
mod barriers;
mod bits;
mod builder;
mod collective;
mod compare;
mod control;
mod convert;
mod dense;
mod dispatch;
mod double;
mod float;
mod half;
mod integer;
mod launch_control;
mod load_store;
mod matrix;
mod mbarrier;
mod packed;
mod quad;
mod resources;
mod sparsity;
mod special;
mod surface;
mod system;
mod tensor_copy;
mod tensor_map;
mod tensor_memory;
mod tensor_product;
mod texture;
mod warp_state;
mod warpgroup;
mod wide;

use std::sync::OnceLock;

pub use atomic::Operation;
pub use system::global_timer_ns;

use self::builder::{Builder, Derivation};
use crate::compile::Tracer;
use crate::decode::{Arch, decode, guard};
use crate::fault::FaultKind;
use crate::host::{Routine, Simd};
use crate::inst::{Constant, Inst, MemoryOrder, Opcode};
use crate::lanes::{ALL, Lanes, Mask, first, high};
use crate::machine::Machine;
use crate::numeric::{Format, Rounding};
use crate::observer::{Dataflow, Event};
use crate::registers::{Pred, Reg, Src};

use crate::warp::{AccessSet, Warp};

/// What the warp does after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// As wide as a pointer, so that an `Outcome` comes back in registers.
#[repr(usize)]
pub enum Flow {
    /// The same lanes run the following instruction.
    Next,
    /// The program counter or the running group may have changed.
    Jump,
    /// The warp has set its status, and other warps run.
    Pause,
}

/// A fault, and the lane that caused it.
#[derive(Debug)]
pub struct LaneFault {
    pub kind: FaultKind,
    pub lane: usize,
}

impl FaultKind {
    #[cold]
    pub(crate) fn in_lane(self, lane: usize) -> Box<LaneFault> {
        Box::new(LaneFault { kind: self, lane })
    }
}

pub type Outcome = Result<Flow, Box<LaneFault>>;

/// What an instruction does. It is called only when some lane is enabled, and with the program
/// counter already at the following instruction.
pub type Semantics = Routine<Outcome>;

/// An instruction that is ready to run.
pub struct Instruction {
    pub semantics: Semantics,
    pub guard: Pred,
    /// Lanes enabled besides the running ones: all of them, for a uniform instruction.
    pub widen: Mask,
    /// How many registers a thread needs for it.
    pub registers: u32,
    /// How it reaches memory that other warps can see.
    pub access: AccessSet,
    pub ordering: MemoryOrder,
    pub name: &'static str,
    pub is_compilable: bool,
    encoding: u128,
    /// Worked out when it first runs for an observer.
    dataflow: OnceLock<Option<Box<Dataflow>>>,
}

impl Instruction {
    /// An unsupported `encoding` becomes an instruction that faults when it runs. It keeps its
    /// guard: NCCL, for one, has multicast loads under a predicate that is false without NVSwitch.
    pub fn build(arch: Arch, encoding: u128, pc: u64, simd: Simd) -> Self {
        let (opcode, reason) = match decode(arch, encoding) {
            Err(refusal) => (refusal.opcode, refusal.reason),
            Ok(inst) => match Self::from_inst(&inst, pc, simd) {
                Some(instruction) => return Self { encoding, ..instruction },
                None => (Some(inst.opcode), "a modifier or operand is not modelled"),
            },
        };
        Self {
            semantics: faulting(FaultKind::Unsupported { encoding, reason }),
            guard: guard(arch, encoding).and_then(|it| Pred::of(&it)).unwrap_or(Pred::TRUE),
            widen: 0,
            registers: 0,
            access: AccessSet::NONE,
            ordering: MemoryOrder::Weak,
            name: opcode.map_or("instruction", Opcode::name),
            is_compilable: false,
            encoding,
            dataflow: OnceLock::from(None),
        }
    }

    /// `None` for an instruction that is not supported.
    #[inline(always)]
    pub fn dataflow(&self, arch: Arch) -> Option<&Dataflow> {
        let of_inst = |inst| Box::new(Dataflow::of(&inst));
        self.dataflow.get_or_init(|| decode(arch, self.encoding).ok().map(of_inst)).as_deref()
    }

    fn from_inst(inst: &Inst, pc: u64, simd: Simd) -> Option<Self> {
        let mut builder = Builder::new(inst, pc, simd);
        let mut semantics = dispatch::builder_of(inst.opcode)(&mut builder);
        for (index, (src, derivation)) in
            std::mem::take(&mut builder.derived).into_iter().enumerate()
        {
            semantics =
                after_deriving(&builder, Reg::SCRATCH.plus(index), src, derivation, semantics);
        }
        if let Some(place) = builder.constant {
            semantics = after_fetching(&builder, place, semantics);
        }
        builder.is_complete().then_some(Self {
            semantics,
            guard: Pred::of(&inst.guard)?,
            widen: if inst.is_uniform { ALL } else { 0 },
            registers: inst.register_count(),
            access: inst.opcode.access().map_or(AccessSet::NONE, AccessSet::only),
            ordering: inst.ordering,
            name: inst.opcode.name(),
            is_compilable: builder.is_compilable,
            encoding: 0,
            dataflow: OnceLock::new(),
        })
    }

    /// Runs it on symbolic registers, if it `is_compilable`.
    pub fn trace(&self, arch: Arch, pc: u64, tracer: Tracer) {
        let inst = decode(arch, self.encoding).expect("it has been decoded before");
        let mut builder = Builder::new(&inst, pc, Simd::BASELINE);
        builder.tracer = Some(tracer);
        drop(dispatch::builder_of(inst.opcode)(&mut builder));
    }
}

/// Fetches a constant operand into [`Reg::CONSTANT`], and then does the `rest`.
fn after_fetching(builder: &Builder, place: Constant, rest: Semantics) -> Semantics {
    vectorised!(builder, |warp, machine| {
        let r = &mut warp.registers;
        let value = machine.constant(place.bank, place.start(), place.bytes() as usize);
        let value = value.map_err(|kind| kind.in_lane(first(r.enabled)))?;
        *r.row_mut(Reg::CONSTANT) = Lanes::splat(value as u32);
        if place.words == 2 {
            *r.row_mut(Reg::CONSTANT.plus(1)) = Lanes::splat(high(value));
        }
        rest(warp, machine)
    })
}

/// Works out a value from `src` into the row `scratch`, and then does the `rest`.
fn after_deriving(
    builder: &Builder,
    scratch: Reg,
    src: Src,
    derivation: Derivation,
    rest: Semantics,
) -> Semantics {
    vectorised!(builder, |warp, machine| {
        let values = warp.registers.get(&src);
        *warp.registers.row_mut(scratch) = match derivation {
            Derivation::Narrowed => {
                lanes!(|l| Format::F16.encode(f32::from_bits(values[l]).into(), Rounding::Zero))
            }
            _ => derivation.of(*values),
        };
        rest(warp, machine)
    })
}

/// An instruction that does nothing that a kernel could observe here.
fn nothing() -> Semantics {
    Box::new(|_, _| Ok(Flow::Next))
}

/// An instruction that matters only to an observer.
fn reporting(event: Event) -> Semantics {
    Box::new(move |_, machine| {
        machine.report(|| event);
        Ok(Flow::Next)
    })
}

/// An instruction that acts once for its warp. A fault is put down to the first running lane.
fn for_warp(
    run: impl Fn(&mut Warp, &mut Machine) -> Result<(), FaultKind> + Send + Sync + 'static,
) -> Semantics {
    Box::new(move |warp, machine| {
        run(warp, machine)
            .map(|()| Flow::Next)
            .map_err(|kind| kind.in_lane(first(warp.flow.active)))
    })
}

fn faulting(kind: FaultKind) -> Semantics {
    Box::new(move |warp, _| Err(kind.clone().in_lane(first(warp.flow.active))))
}

/// Whether the interpreter acts on every modifier and operand of `inst`. If not, it faults there.
pub fn can_run(inst: &Inst) -> bool {
    Instruction::from_inst(inst, 0, Simd::BASELINE).is_some()
}
