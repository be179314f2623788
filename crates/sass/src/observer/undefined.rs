//! Which bits of a warp's registers are undefined.
//!
//! No table says how each instruction spreads them. An instruction with an undefined input runs a few
//! more times, with other values in those bits, and the bits of its results that change are undefined.
//! So a mask, a selection or a matrix product passes on only what it really uses.

use super::dataflow::{Dataflow, Holder, Kind, SLOTS, Slot, SlotSet};
use super::{Cause, Undefined};
use crate::lanes::{ALL, Lanes, Mask, fill, has, mask_of};
use crate::machine::Machine;
use crate::registers::{Pred, PredDst, Registers};
use crate::semantics::{Instruction, Outcome};
use crate::warp::Warp;

/// What is tried in undefined bits: zero, a NaN, and a large number of each sign in every format.
const TRIALS: [u32; 4] = [0, u32::MAX, 0x6b6b_6b6b, 0xf4f4_f4f4];

/// What is undefined in one register. A predicate's lane has all of its bits or none.
#[derive(Clone, Copy, Default)]
struct State {
    bits: Lanes,
    /// As in [`Undefined`].
    significant: Mask,
    cause: Cause,
}

#[derive(Default)]
pub struct UndefinedRegisters {
    /// The slots with an undefined bit. Only their states count.
    slots: SlotSet,
    /// Empty until a value is undefined.
    states: Vec<State>,
}

fn read(registers: &Registers, slot: Slot) -> Lanes {
    match slot.holder() {
        Holder::Register(reg) => *registers.row(reg),
        Holder::Predicate { number, is_uniform } => {
            let mask = registers.test(Pred::new(number, is_uniform, false));
            lanes!(|lane| fill(has(mask, lane)))
        }
    }
}

/// Writes all lanes, enabled or not.
fn write(registers: &mut Registers, slot: Slot, value: Lanes) {
    match slot.holder() {
        Holder::Register(reg) => *registers.row_mut(reg) = value,
        Holder::Predicate { number, is_uniform } => {
            let enabled = std::mem::replace(&mut registers.enabled, ALL);
            registers.set_pred(PredDst::new(number, is_uniform), mask_of(|l| value[l] & 1 != 0));
            registers.enabled = enabled;
        }
    }
}

impl UndefinedRegisters {
    pub fn reset(&mut self) {
        self.slots = SlotSet::default();
    }

    #[inline(always)]
    pub fn is_any_of(&self, slots: &SlotSet) -> bool {
        self.slots.intersects(slots)
    }

    fn get(&self, slot: Slot) -> Option<&State> {
        self.slots.has(slot).then(|| &self.states[slot.index()])
    }

    /// Those of `lanes` in which one of `slots` is undefined, and why.
    #[inline(always)]
    pub(super) fn find(&self, slots: &[Slot], lanes: Mask) -> Option<(Mask, Cause)> {
        slots.iter().any(|&slot| self.slots.has(slot)).then(|| self.find_lanes(slots, lanes))?
    }

    fn find_lanes(&self, slots: &[Slot], lanes: Mask) -> Option<(Mask, Cause)> {
        let states = slots.iter().filter_map(|&slot| self.get(slot));
        let found = states.map(|state| (lanes & mask_of(|l| state.bits[l] != 0), state.cause));
        found.filter(|&(lanes, _)| lanes != 0).reduce(|all, (more, _)| (all.0 | more, all.1))
    }

    /// Gives some lanes of a slot a new state.
    fn set(&mut self, slot: Slot, lanes: Mask, new: &State) {
        let lanes = if slot.is_uniform() { ALL } else { lanes };
        let old = self.get(slot).copied().unwrap_or_default();
        let is_new = lanes & mask_of(|l| new.bits[l] != 0) != 0;
        let bits = lanes!(|l| if has(lanes, l) { new.bits[l] } else { old.bits[l] });
        let undefined = mask_of(|l| bits[l] != 0);
        self.slots.set(slot, undefined != 0);
        if undefined != 0 {
            self.states.resize_with(SLOTS, State::default);
            self.states[slot.index()] = State {
                bits,
                significant: (new.significant & lanes | old.significant & !lanes) & undefined,
                cause: if is_new { new.cause } else { old.cause },
            };
        }
    }

    #[inline(always)]
    pub(super) fn define(&mut self, slots: &[Slot], lanes: Mask) {
        for &slot in slots {
            if self.slots.has(slot) {
                self.set(slot, lanes, &State::default());
            }
        }
    }

    /// Makes whole values undefined.
    pub(super) fn undefine(&mut self, slots: &[Slot], lanes: Mask, cause: Cause) {
        let state = State { bits: Lanes::splat(u32::MAX), significant: ALL, cause };
        slots.iter().for_each(|&slot| self.set(slot, lanes, &state));
    }

    /// Takes what a load has brought.
    pub(super) fn load(&mut self, slots: &[Slot], lanes: Mask, loaded: &Undefined) {
        let &Undefined { significant, cause, .. } = loaded;
        for (&slot, bits) in slots.iter().zip(loaded.bits) {
            self.set(slot, lanes, &State { bits: Lanes(bits), significant, cause });
        }
    }

    /// What a store of `slots` takes to memory.
    pub(super) fn stored(&self, slots: &[Slot], lanes: Mask) -> Option<Box<Undefined>> {
        let (_, cause) = self.find(slots, lanes)?;
        let mut stored = Box::new(Undefined { cause, ..Undefined::default() });
        for (&slot, bits) in slots.iter().zip(&mut stored.bits) {
            let Some(state) = self.get(slot) else { continue };
            *bits = state.bits.0;
            stored.significant |= state.significant;
        }
        Some(stored)
    }
}

/// Runs a pure instruction that reads an undefined value.
pub(super) fn run_pure(
    warp: &mut Warp,
    machine: &mut Machine,
    instruction: &Instruction,
    dataflow: &Dataflow,
    cause: Cause,
) -> Outcome {
    let Dataflow { reads, writes, kind, .. } = dataflow;
    let enabled = warp.registers.enabled;
    let inputs: Vec<_> =
        reads.iter().filter_map(|&slot| Some((slot, *warp.undefined.get(slot)?))).collect();
    let saved: Vec<_> = (inputs.iter().map(|(slot, _)| slot).chain(writes))
        .map(|&slot| (slot, read(&warp.registers, slot)))
        .collect();
    let unsettled = match *kind {
        Kind::Comparison { settled_by } => {
            let is_register = |slot: &Slot| matches!(slot.holder(), Holder::Register(_));
            let compared: Vec<_> = reads.iter().copied().filter(is_register).collect();
            let settled = settled_by.map_or(0, |(pred, at)| warp.registers.test(pred) ^ fill(!at));
            warp.undefined.find(&compared, !settled).map_or(0, |(lanes, _)| lanes)
        }
        _ => 0,
    };

    // For each result, the bits that any run has set, and those that any has cleared.
    let mut seen = vec![[Lanes::default(); 2]; writes.len()];
    let mut run = |warp: &mut Warp| {
        let outcome = (instruction.semantics)(warp, machine);
        for (&slot, [ones, zeros]) in writes.iter().zip(&mut seen) {
            let value = read(&warp.registers, slot);
            (*ones, *zeros) = (lanes!(|l| ones[l] | value[l]), lanes!(|l| zeros[l] | !value[l]));
        }
        outcome
    };
    for trial in TRIALS {
        for ((slot, State { bits, .. }), (_, real)) in inputs.iter().zip(&saved) {
            write(&mut warp.registers, *slot, lanes!(|l| real[l] & !bits[l] | trial & bits[l]));
        }
        let outcome = run(warp);
        saved.iter().for_each(|&(slot, real)| write(&mut warp.registers, slot, real));
        outcome?;
    }
    let outcome = run(warp);

    let is_predicate = |slot: &Slot| matches!(slot.holder(), Holder::Predicate { .. });
    let is_significant = !matches!(kind, Kind::Pure { only_moves: true })
        || inputs.iter().any(|(slot, state)| state.significant != 0 || is_predicate(slot));
    for (&slot, [ones, zeros]) in writes.iter().zip(seen) {
        let bits = lanes!(|l| ones[l] & zeros[l] | fill(has(unsettled, l)));
        warp.undefined.set(
            slot,
            enabled,
            &State { bits, significant: fill(is_significant), cause },
        );
    }
    outcome
}

/// The lanes to which a shuffle brings the value of a lane that is not enabled. Those get 0, so
/// they are the ones that do not get the ones that this puts in every lane.
pub(super) fn absent_sources(
    warp: &mut Warp,
    machine: &mut Machine,
    instruction: &Instruction,
    Dataflow { reads, writes, .. }: &Dataflow,
) -> Mask {
    let is_register = |slot: &&Slot| matches!(slot.holder(), Holder::Register(_));
    let (Some(&source), Some(&result)) = (reads.first(), writes.iter().find(is_register)) else {
        return 0;
    };
    // The same register may also say which lane to read.
    if reads[1..].contains(&source) {
        return 0;
    }
    let saved: Vec<_> =
        writes.iter().chain([&source]).map(|&slot| (slot, read(&warp.registers, slot))).collect();
    write(&mut warp.registers, source, Lanes::splat(u32::MAX));
    let has_run = (instruction.semantics)(warp, machine).is_ok();
    let brought = read(&warp.registers, result);
    saved.iter().for_each(|&(slot, real)| write(&mut warp.registers, slot, real));
    warp.registers.enabled & fill(has_run) & mask_of(|lane| brought[lane] == 0)
}
