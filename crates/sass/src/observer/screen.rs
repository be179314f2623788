//! Decides whether an observed warp may run a compiled fragment.
//!
//! Compiled code does not follow undefined values. So none may be in a register that the fragment names,
//! and the observer must vouch for each of its loads beforehand. That needs their addresses, so a fragment
//! ends before a load that depends on one of its own results.

use std::ops::Range;

use super::dataflow::{Dataflow, Kind, MemoryOperation, Slot, SlotSet};
use super::locate::locate;
use super::{Origin, WarpAccess};
use crate::fault::Space;
use crate::host::Simd;
use crate::inst::{MemoryOrder, Opcode};
use crate::lanes::per_lane;
use crate::machine::{Batch, Machine, Via};
use crate::memory::Access;
use crate::registers::Pred;
use crate::semantics::Instruction;
use crate::warp::Warp;

/// One instruction of some [`Loads`].
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub pc: u64,
    /// How far its addresses lie beyond the lowest load's. It is a multiple of their size.
    pub distance: u64,
}

/// Aligned, weak loads of a warp from global or shared memory, which differ only in their offsets.
pub struct Loads<'a> {
    /// What the one with the least offset reaches.
    pub lowest: &'a WarpAccess,
    /// In the program's order.
    pub each: &'a [Load],
    /// From the first byte that one of them touches to the last.
    pub hull: Range<u64>,
}

impl Loads<'_> {
    /// What one of them reaches.
    #[inline(always)]
    pub fn access(&self, &Load { distance, .. }: &Load) -> WarpAccess {
        let WarpAccess { addresses, hull, .. } = self.lowest;
        WarpAccess {
            addresses: per_lane(|lane| addresses[lane] + distance),
            hull: hull.start + distance..hull.end + distance,
            ..*self.lowest
        }
    }
}

/// What becomes a [`Loads`] once a warp's registers are known.
struct Group {
    /// That of the load with the least offset.
    operation: MemoryOperation,
    opcode: Opcode,
    ordering: MemoryOrder,
    guard: Pred,
    loads: Vec<Load>,
    greatest_distance: u64,
}

impl Group {
    fn admits(&self, guard: Pred, other: &MemoryOperation) -> bool {
        let kind = |&MemoryOperation { address: it, bytes, scale, condition, .. }| {
            (it.via, it.low, it.high, it.uniform, bytes, scale, condition)
        };
        let distance = self.operation.address.offset.abs_diff(other.address.offset);
        (self.guard, kind(&self.operation)) == (guard, kind(other))
            && distance <= Batch::MAX_SPREAD
            && distance.is_multiple_of(other.bytes.into())
    }

    fn add(&mut self, pc: u64, offset: i64) {
        let least = &mut self.operation.address.offset;
        if offset < *least {
            let shift = std::mem::replace(least, offset).abs_diff(offset);
            self.loads.iter_mut().for_each(|load| load.distance += shift);
        }
        self.loads.push(Load { pc, distance: offset.abs_diff(*least) });
        self.greatest_distance = self.loads.iter().fold(0, |all, load| all.max(load.distance));
    }

    #[inline(always)]
    fn passes(&self, warp: &Warp, machine: &mut Machine) -> bool {
        let Self { operation, opcode, ordering, guard, loads, greatest_distance } = self;
        let enabled = warp.flow.active & warp.registers.test(*guard);
        let mut accesses = [None, None, None];
        locate(operation, &warp.registers, machine, enabled, &mut accesses);
        let origin = Origin::new(warp, machine, enabled, (loads[0].pc, *opcode, *ordering));
        let observer = machine.observer.as_mut().expect("the run is observed");
        accesses.iter().flatten().all(inlined!(|lowest: &WarpAccess| {
            let hull = lowest.hull.start..lowest.hull.end.saturating_add(*greatest_distance);
            lowest.space != Space::Local
                && lowest.is_aligned()
                && hull.end < u64::MAX
                && observer.vouches_for(&origin, &Loads { lowest, each: loads, hull })
        }))
    }
}

/// What must hold for one fragment to run.
#[derive(Default)]
pub struct Screen {
    named: SlotSet,
    written: SlotSet,
    groups: Vec<Group>,
}

impl Screen {
    /// Takes in the fragment's next instruction, unless the observer must see that one run.
    pub fn try_add(
        &mut self,
        (pc, instruction): (u64, &Instruction),
        dataflow: &Dataflow,
        takes_loads: bool,
    ) -> bool {
        match &dataflow.kind {
            _ if dataflow.is_quiet => {}
            Kind::Memory(load) if takes_loads && self.can_foresee(load, dataflow) => {
                let &Instruction { guard, ordering, .. } = instruction;
                let found = self.groups.iter().position(|group| group.admits(guard, load));
                let place = found.unwrap_or_else(|| {
                    self.groups.push(Group {
                        operation: load.clone(),
                        opcode: dataflow.opcode,
                        ordering,
                        guard,
                        loads: Vec::new(),
                        greatest_distance: 0,
                    });
                    self.groups.len() - 1
                });
                self.groups[place].add(pc, load.address.offset);
            }
            _ => return false,
        }
        self.named.add_all(&dataflow.named);
        dataflow.writes.iter().for_each(|&slot| self.written.set(slot, true));
        true
    }

    /// Only weak loads can be compiled, so the ordering needs no look.
    fn can_foresee(&self, operation: &MemoryOperation, dataflow: &Dataflow) -> bool {
        let Dataflow { guard, addressing, reads, writes, .. } = dataflow;
        operation.access == Access::Read
            && operation.address.via != Via::Local
            && !writes.contains(&Slot::STACK_POINTER)
            && !guard.iter().chain(addressing).chain(reads).any(|&slot| self.written.has(slot))
    }

    pub fn has_loads(&self) -> bool {
        !self.groups.is_empty()
    }

    /// About how much memory it takes beside itself.
    pub fn bytes(&self) -> usize {
        self.groups.iter().map(|group| size_of::<Group>() + size_of_val(&group.loads[..])).sum()
    }

    #[inline(always)]
    pub fn passes(&self, warp: &Warp, machine: &mut Machine, simd: Simd) -> bool {
        let mut passes = !warp.undefined.is_any_of(&self.named);
        for group in &self.groups {
            if passes {
                simd.run(inlined!(|| passes = group.passes(warp, machine)));
            }
        }
        passes
    }
}
