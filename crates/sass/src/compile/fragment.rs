//! A compiled run of instructions, and how it runs.

use std::io;

use smallvec::SmallVec;

use super::executable::Code;
use super::graph::Id;
use super::plan::{Home, Plan};
use super::trace::{Trace, Transfer};
use super::{Compiler, Extent, Segment};
use crate::grid::{CONSTANT_BANKS, Grid};
use crate::lanes::{Lanes, Mask, fill};
use crate::machine::{Batch, Direction, Machine, Part};
use crate::observer::Screen;
use crate::registers::Pred;
use crate::semantics::{LaneFault, Semantics};
use crate::warp::Warp;

/// What generated code knows of the launch.
#[repr(C)]
pub struct Environment {
    pub banks: [*const u8; CONSTANT_BANKS],
    /// `blockIdx`, and the block's rank.
    pub block: [u32; 4],
    bank_bytes: [u32; CONSTANT_BANKS],
}

impl Environment {
    /// The place of the rank in `block`.
    pub const RANK: usize = 3;

    pub fn new(grid: &Grid) -> Self {
        let banks = grid.banks.each_ref().map(|bank| bank.as_deref().unwrap_or_default());
        let bank_bytes = banks.map(|bank| bank.len() as u32);
        Self { banks: banks.map(<[u8]>::as_ptr), block: [0; _], bank_bytes }
    }
}

/// A segment's function. It takes the warp's rows, the slots, the predicates and the environment.
type Entry = unsafe extern "C" fn(*mut Lanes, *mut Lanes, *mut Mask, *const Environment);

enum Step {
    Compute(Code),
    Access(Accesses),
}

struct Accesses {
    routine: Semantics,
    /// Where the condition is, and the bits that invert it.
    guard: Option<(Home, Mask)>,
    is_store: bool,
}

/// The fields are in the order of their use.
#[repr(C)]
pub struct Fragment {
    pub extent: Extent,
    slots: usize,
    /// Each constant bank that it reads, and how long that must be.
    banks: SmallVec<[(u32, u32); 2]>,
    steps: SmallVec<[Step; 3]>,
    /// For an observed run.
    pub screen: Screen,
    /// About how much memory it takes.
    pub bytes: usize,
}

/// Makes batches of the accesses of one phase. Loads may change places with loads, and nothing else may.
fn batches<'a>(transfers: impl Iterator<Item = &'a Transfer>) -> Vec<Vec<&'a Transfer>> {
    let mut batches: Vec<Vec<&Transfer>> = Vec::new();
    for transfer in transfers {
        let reachable = match transfer.is_store {
            true => 1,
            false => batches.iter().rev().take_while(|batch| !batch[0].is_store).count(),
        };
        let kind = |it: &Transfer| (it.via, it.size, it.is_store, it.address, it.guard);
        let fellows = batches.iter_mut().rev().take(reachable).find(|batch| {
            let distance = batch[0].offset.abs_diff(transfer.offset);
            kind(batch[0]) == kind(transfer)
                && distance <= Batch::MAX_SPREAD
                && distance.is_multiple_of(transfer.size.bytes().into())
        });
        match fellows {
            Some(batch) => batch.push(transfer),
            None => batches.push(vec![transfer]),
        }
    }
    batches
}

impl Accesses {
    fn new(compiler: &Compiler, plan: &Plan, transfers: &[&Transfer]) -> Self {
        let &Transfer { via, size, is_store, address, guard, .. } = transfers[0];
        let home = |id: Id| plan.homes[id].expect("what an access uses has a home");
        let parts = transfers.iter().map(|&&Transfer { offset, next_pc, ref data, .. }| Part {
            offset,
            data: std::array::from_fn(|word| home(data[word % data.len()])),
            next_pc,
        });
        let direction = if is_store { Direction::Store } else { Direction::Load };
        let batch =
            Batch { via, size, direction, address: address.map(home), parts: parts.collect() };
        let guard = guard.and_then(|(id, is_inverted)| Some((plan.guards[id]?, fill(is_inverted))));
        Self { routine: batch.routine(compiler.simd), guard, is_store }
    }

    #[inline(always)]
    fn run(&self, warp: &mut Warp, machine: &mut Machine) -> Result<(), Box<LaneFault>> {
        warp.registers.enabled = warp.flow.active
            & match self.guard {
                Some((Home::Predicate(slot), invert)) => warp.registers.test(Pred { slot, invert }),
                Some((Home::Guard(slot), invert)) => machine.slots[usize::from(slot)][0] ^ invert,
                _ => Mask::MAX,
            };
        if warp.registers.enabled != 0 {
            (self.routine)(warp, machine)?;
        }
        Ok(())
    }
}

impl Fragment {
    /// Fails if there is no executable memory.
    pub(super) fn new(
        compiler: &Compiler,
        trace: &Trace,
        extent: Extent,
        screen: Screen,
    ) -> io::Result<Self> {
        let plan = Plan::new(trace);
        let (mut steps, mut slots) = (Vec::new(), plan.slots.into());
        let mut bytes = size_of::<Self>()
            + screen.bytes()
            + trace.transfers.len() * size_of::<(Batch, Part, Step)>();
        for phase in &plan.phases {
            let batches = batches(phase.transfers.iter().map(|&index| &trace.transfers[index]));
            steps.extend(batches.iter().map(|it| Step::Access(Accesses::new(compiler, &plan, it))));
            if !phase.statements.is_empty() {
                let (code, needed) = compiler.generator.generate(&Segment {
                    statements: &phase.statements,
                    nodes: &trace.graph.nodes,
                    homes: &plan.homes,
                    needs_exact_nan: &plan.needs_exact_nan,
                    slots: plan.slots.into(),
                });
                (slots, bytes) = (needed.max(slots), bytes + code.len());
                steps.push(Step::Compute(compiler.heap.lock().add(&code)?));
            }
        }
        let banks = (0..).zip(trace.bank_bytes).filter(|&(_, bytes)| bytes != 0).collect();
        Ok(Self { extent, steps: steps.into(), slots, banks, screen, bytes })
    }

    /// Whether the launch has every register and constant that the fragment names. If not, the
    /// interpreter finds out whether that is a fault.
    #[inline(always)]
    pub fn suits(&self, warp: &Warp, machine: &Machine) -> bool {
        let has_bank =
            |&(bank, bytes): &(u32, u32)| bytes <= machine.environment.bank_bytes[bank as usize];
        self.extent.registers <= warp.registers.count() && self.banks.iter().all(has_bank)
    }

    /// After a fault, the warp's program counter is at the instruction that follows the culprit.
    ///
    /// # Safety
    ///
    /// The fragment [`suits`](Self::suits) the warp and the machine.
    #[inline(always)]
    pub unsafe fn run(&self, warp: &mut Warp, machine: &mut Machine) -> Result<(), Box<LaneFault>> {
        if machine.slots.len() < self.slots {
            machine.slots.resize(self.slots, Lanes::default());
        }
        warp.registers.storage().1[usize::from(Pred::RUNNING.slot)] = warp.flow.active;
        for (index, step) in self.steps.iter().enumerate() {
            match step {
                Step::Compute(code) => {
                    let ((rows, predicates), slots) =
                        (warp.registers.storage(), machine.slots.as_mut_ptr());
                    // SAFETY: the generator made the function for this host. It touches only rows
                    // and constants that `suits` has checked, the predicates, and `self.slots` slots.
                    unsafe {
                        let entry = std::mem::transmute::<*const u8, Entry>(code.start);
                        entry(
                            rows.as_mut_ptr(),
                            slots,
                            predicates.as_mut_ptr(),
                            &machine.environment,
                        );
                    }
                }
                Step::Access(accesses) => {
                    if let Err(fault) = accesses.run(warp, machine) {
                        return Err(first_fault(&self.steps[index..], fault, warp, machine));
                    }
                }
            }
        }
        Ok(())
    }
}

/// The first of `steps` has faulted. If it loads, a later batch may hold an earlier load that faults too.
#[cold]
fn first_fault(
    steps: &[Step],
    fault: Box<LaneFault>,
    warp: &mut Warp,
    machine: &mut Machine,
) -> Box<LaneFault> {
    let loads = steps.iter().map_while(|step| match step {
        Step::Access(accesses) if !accesses.is_store => Some(accesses),
        _ => None,
    });
    let mut first = (warp.flow.pc, fault);
    for accesses in loads.skip(1) {
        if let Err(fault) = accesses.run(warp, machine)
            && warp.flow.pc < first.0
        {
            first = (warp.flow.pc, fault);
        }
    }
    warp.flow.pc = first.0;
    first.1
}
