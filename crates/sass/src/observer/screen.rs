//! Decides whether an observed warp may run a compiled fragment.
//!
//! Compiled code does not follow undefined values. So none may be in a register that the fragment names,
//! and the observer must vouch for each of its accesses beforehand. That needs their addresses, so a fragment
//! ends before an access that depends on one of its own results.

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

/// One instruction of a [`Series`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Member {
    pub pc: u64,
    /// How far its addresses lie beyond the lowest member's. It is a multiple of their size.
    pub distance: u64,
}

/// Loads, or stores, of a warp that differ only in their offsets.
pub struct Series<'a> {
    /// What the one with the least offset reaches.
    pub lowest: &'a WarpAccess,
    /// In the program's order.
    pub members: &'a [Member],
    /// From the first byte that one of them touches to the last.
    pub hull: Range<u64>,
}

impl<'a> Series<'a> {
    /// For a `member` whose distance is 0.
    #[inline(always)]
    pub fn alone(access: &'a WarpAccess, member: &'a Member) -> Self {
        Self { lowest: access, members: std::slice::from_ref(member), hull: access.hull.clone() }
    }

    /// What one of them reaches.
    #[inline(always)]
    pub fn access(&self, &Member { distance, .. }: &Member) -> WarpAccess {
        let WarpAccess { addresses, hull, .. } = self.lowest;
        WarpAccess {
            addresses: per_lane(|lane| addresses[lane] + distance),
            hull: hull.start + distance..hull.end + distance,
            ..*self.lowest
        }
    }
}

/// What becomes a [`Series`] once a warp's registers are known.
struct Group {
    /// That of the member with the least offset.
    operation: MemoryOperation,
    opcode: Opcode,
    ordering: MemoryOrder,
    guard: Pred,
    members: Vec<Member>,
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
            self.members.iter_mut().for_each(|it| it.distance += shift);
        }
        self.members.push(Member { pc, distance: offset.abs_diff(*least) });
        self.greatest_distance = self.members.iter().fold(0, |all, it| all.max(it.distance));
    }

    #[inline(always)]
    fn passes(&self, warp: &Warp, machine: &mut Machine) -> bool {
        let Self { operation, opcode, ordering, guard, members, greatest_distance } = self;
        let enabled = warp.flow.active & warp.registers.test(*guard);
        let mut accesses = [None, None, None];
        locate(operation, &warp.registers, machine, enabled, &mut accesses);
        let origin = Origin::new(warp, machine, enabled, (members[0].pc, *opcode, *ordering));
        let observer = machine.observer.as_mut().expect("the run is observed");
        accesses.iter().flatten().all(inlined!(|lowest: &WarpAccess| {
            let hull = lowest.hull.start..lowest.hull.end.saturating_add(*greatest_distance);
            lowest.space != Space::Local
                && lowest.is_aligned
                && hull.end < u64::MAX
                && observer.vouches_for(&origin, &Series { lowest, members, hull })
        }))
    }
}

/// What must hold for one fragment to run.
#[derive(Default)]
pub struct Screen {
    named: SlotSet,
    written: SlotSet,
    /// The scoreboards that it waits for. That may end copies, which the observer must hear of.
    awaited: u8,
    groups: Vec<Group>,
}

impl Screen {
    /// Takes in the fragment's next instruction, unless the observer must see that one run.
    pub fn try_add(
        &mut self,
        (pc, instruction): (u64, &Instruction),
        dataflow: &Dataflow,
        admits: impl Fn(Access) -> bool,
    ) -> bool {
        let is_weak = matches!(instruction.ordering, MemoryOrder::Weak | MemoryOrder::ReadOnly);
        match &dataflow.kind {
            _ if dataflow.is_quiet => {}
            Kind::Memory(it) if admits(it.access) && is_weak && self.can_foresee(it, dataflow) => {
                self.group_for(instruction, dataflow.opcode, it).add(pc, it.address.offset)
            }
            _ => return false,
        }
        self.named.add_all(&dataflow.named);
        self.awaited |= dataflow.awaits;
        dataflow.writes.iter().for_each(|&slot| self.written.set(slot, true));
        true
    }

    fn group_for(
        &mut self,
        &Instruction { guard, ordering, .. }: &Instruction,
        opcode: Opcode,
        operation: &MemoryOperation,
    ) -> &mut Group {
        // Loads may change places, and stores may not.
        let reachable = if operation.access == Access::Read { self.groups.len() } else { 1 };
        let mut places = (0..self.groups.len()).rev().take(reachable);
        if let Some(place) = places.find(|&place| self.groups[place].admits(guard, operation)) {
            return &mut self.groups[place];
        }
        let (operation, members) = (operation.clone(), Vec::new());
        self.groups.push_mut(Group {
            operation,
            opcode,
            ordering,
            guard,
            members,
            greatest_distance: 0,
        })
    }

    fn can_foresee(&self, operation: &MemoryOperation, dataflow: &Dataflow) -> bool {
        let Dataflow { guard, addressing, reads, writes, .. } = dataflow;
        // A load's other source is its condition. A store's are its data, which are defined.
        let conditions = if operation.access == Access::Read { &reads[..] } else { &[] };
        operation.access != Access::Atomic
            && operation.address.via != Via::Local
            && !writes.contains(&Slot::STACK_POINTER)
            && !guard.iter().chain(addressing).chain(conditions).any(|&slot| self.written.has(slot))
    }

    pub fn has_accesses(&self) -> bool {
        !self.groups.is_empty()
    }

    /// About how much memory it takes beside itself.
    pub fn bytes(&self) -> usize {
        self.groups.iter().map(|group| size_of::<Group>() + size_of_val(&group.members[..])).sum()
    }

    #[inline(always)]
    pub fn passes(&self, warp: &Warp, machine: &mut Machine, simd: Simd) -> bool {
        let mut passes =
            !warp.undefined.is_any_of(&self.named) && self.awaited & warp.committed == 0;
        for group in &self.groups {
            if passes {
                simd.run(inlined!(|| passes = group.passes(warp, machine)));
            }
        }
        passes
    }
}
