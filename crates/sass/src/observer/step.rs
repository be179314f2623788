//! Runs one instruction for an observer.

use super::dataflow::{Dataflow, Holder, Kind, MemoryOperation, Slot};
use super::locate::locate;
use super::{Decision, Event, Origin, StoredData, Undefined, WarpAccess, undefined};
use crate::code::Page;
use crate::fault::Space;
use crate::host::Simd;
use crate::inst::Opcode;
use crate::lanes::{ALL, Mask, each, first};
use crate::machine::{Machine, Place, Via};
use crate::memory::Access;
use crate::registers::{Reg, Registers};
use crate::semantics::{Flow, Instruction, Outcome};
use crate::warp::Warp;

/// Unlike an instruction's own semantics, this is also called when no lane is enabled: an undefined
/// value may have decided that.
#[inline(always)]
pub fn step(warp: &mut Warp, machine: &mut Machine, page: &Page, pc: u64) -> Outcome {
    let instruction = page.instruction(pc);
    match instruction.dataflow(page.arch) {
        Some(dataflow)
            if !dataflow.is_quiet
                || warp.undefined.is_any_of(&dataflow.named)
                || dataflow.awaits & warp.committed != 0 =>
        {
            Step { warp, machine, instruction, dataflow, simd: page.simd }.run(pc)
        }
        _ if warp.registers.enabled == 0 => Ok(Flow::Next),
        _ => (instruction.semantics)(warp, machine),
    }
}

struct Step<'a, 'm> {
    warp: &'a mut Warp,
    machine: &'a mut Machine<'m>,
    instruction: &'a Instruction,
    dataflow: &'a Dataflow,
    simd: Simd,
}

impl Step<'_, '_> {
    #[inline(never)]
    fn run(mut self, pc: u64) -> Outcome {
        let Dataflow { opcode, ref kind, guard, ref writes, .. } = *self.dataflow;
        let (active, enabled) = (self.warp.flow.active, self.warp.registers.enabled);
        let what = (pc, opcode, self.instruction.ordering);
        self.machine.origin = Origin::new(self.warp, self.machine, enabled & active, what);
        if self.dataflow.awaits & self.warp.committed != 0 {
            self.await_copies();
        }
        // Arithmetic under a guard is a selection, which decides nothing until its result is used.
        let is_pure = matches!(kind, Kind::Pure { .. } | Kind::Comparison { .. });
        let selection = self.warp.undefined.find(guard.as_slice(), active).filter(|_| is_pure);
        if !is_pure {
            self.decide(Decision::Branch, guard.as_slice(), active);
        }
        let outcome = if enabled == 0 { Ok(Flow::Next) } else { self.run_enabled() };
        if let Some((lanes, cause)) = selection {
            self.warp.undefined.undefine(writes, lanes, cause);
        }
        outcome
    }

    /// The compiler waits for groups of copies with `DEPBAR`. But any instruction can wait for their
    /// scoreboard, whatever its guard, and the observer hears of that as of a `DEPBAR`.
    #[cold]
    fn await_copies(&mut self) {
        let origin = Origin { lanes: self.warp.flow.active, ..self.machine.origin };
        let observer = self.machine.observer.as_mut().expect("the run is observed");
        observer.observe(
            &Origin { opcode: Opcode::DEPBAR, ..origin },
            Event::WaitForGroups { pending: 0 },
        );
        self.warp.committed = 0;
    }

    fn run_enabled(&mut self) -> Outcome {
        self.warp.committed |= self.dataflow.commits;
        let Dataflow { opcode, kind, addressing, reads, writes, converges, .. } = self.dataflow;
        let (Origin { lanes, alive, .. }, enabled) =
            (self.machine.origin, self.warp.registers.enabled);
        if *converges {
            self.machine.report(|| Event::Converged);
        }
        self.decide(Decision::Address, addressing, lanes);
        let outcome = match kind {
            Kind::Pure { .. } | Kind::Comparison { .. } => self.run_pure(),
            Kind::Memory(operation) => self.access(operation),
            Kind::Copy(sides) => self.copy(sides),
            Kind::Control | Kind::Other => {
                if matches!(kind, Kind::Control) {
                    self.decide(Decision::Branch, reads, lanes);
                }
                self.warp.undefined.define(writes, enabled);
                (self.instruction.semantics)(self.warp, self.machine)
            }
        };
        let exited = alive & !self.warp.flow.alive;
        if *opcode == Opcode::EXIT && exited != 0 {
            self.machine.report(|| Event::Exited { lanes: exited });
        }
        // A kernel's first instruction takes the top of its stack from the launch.
        if self.warp.stack_top.is_none() && writes.contains(&Slot::STACK_POINTER) {
            self.warp.stack_top =
                Some(row(&self.warp.registers, Slot::STACK_POINTER)[first(lanes)]);
        }
        outcome
    }

    /// Tells the observer if one of `slots` is undefined. It then counts as defined.
    #[inline(always)]
    fn decide(&mut self, what: Decision, slots: &[Slot], lanes: Mask) {
        if let Some((lanes, cause)) = self.warp.undefined.find(slots, lanes) {
            self.machine.report(|| Event::UndefinedDecides { what, lane: first(lanes), cause });
            self.warp.undefined.define(slots, lanes);
        }
    }

    fn run_pure(&mut self) -> Outcome {
        let Self { warp, machine, instruction, dataflow, .. } = self;
        let enabled = warp.registers.enabled;
        let absent = match dataflow.opcode == Opcode::SHFL && enabled != ALL {
            true => undefined::absent_sources(warp, machine, instruction, dataflow),
            false => 0,
        };
        let outcome = match warp.undefined.find(&dataflow.reads, enabled) {
            Some((_, cause)) => undefined::run_pure(warp, machine, instruction, dataflow, cause),
            None => {
                warp.undefined.define(&dataflow.writes, enabled);
                (instruction.semantics)(warp, machine)
            }
        };
        let origin = Origin { lanes: absent, ..machine.origin };
        let observer = machine.observer.as_mut().filter(|_| absent != 0);
        if let Some(cause) = observer.and_then(|observer| observer.shuffled_from_absent(&origin)) {
            // The first result is the predicate, unless that is discarded.
            let value = &dataflow.writes[dataflow.writes.len() - 1..];
            warp.undefined.undefine(value, absent, cause);
        }
        outcome
    }

    #[inline(always)]
    fn locate(&self, operation: &MemoryOperation, accesses: &mut [Option<WarpAccess>; 3]) {
        let registers = &self.warp.registers;
        let enabled = registers.enabled;
        self.simd.run(inlined!(|| locate(operation, registers, self.machine, enabled, accesses)));
    }

    fn copy(&mut self, [read, write]: &[MemoryOperation; 2]) -> Outcome {
        let (mut from, mut to) = ([None, None, None], [None, None, None]);
        self.locate(read, &mut from);
        self.locate(write, &mut to);
        let Self { warp, machine, instruction, .. } = self;
        // The low bits of a source address count bytes that are not read. The port tells of those copies.
        let is_whole = from[0].as_ref().is_none_or(|from| from.is_aligned);
        let Some(to) = to[0].as_ref().filter(|_| is_whole) else {
            return (instruction.semantics)(warp, machine);
        };
        let observer = machine.observer.take().expect("the run is observed");
        let outcome = (instruction.semantics)(warp, machine);
        if outcome.is_ok() {
            observer.copied(&machine.origin, from[0].as_ref(), to);
        }
        machine.observer = Some(observer);
        outcome
    }

    /// The port sees no observer meanwhile, so it takes its fast paths and reports nothing itself.
    fn access(&mut self, operation: &MemoryOperation) -> Outcome {
        let mut accesses = [None, None, None];
        self.locate(operation, &mut accesses);
        let Self { warp, machine, instruction, dataflow, .. } = self;
        let (origin, enabled) = (machine.origin, warp.registers.enabled);
        let accesses = accesses.iter().flatten();
        for access in accesses.clone().filter(|access| access.space == Space::Local) {
            check_stack(warp, machine, access);
        }
        let observer = machine.observer.take().expect("the run is observed");
        if operation.access != Access::Read {
            let undefined = warp.undefined.stored(&operation.data, enabled);
            for access in accesses.clone() {
                let (registers, undefined) = (&warp.registers, undefined.as_deref());
                let mut data = Data { operation, access, registers, machine, undefined };
                observer.storing(&origin, access, &mut data);
            }
        }
        let outcome = (instruction.semantics)(warp, machine);
        warp.undefined.define(&dataflow.writes, enabled);
        if outcome.is_ok() && (operation.access == Access::Read || !dataflow.writes.is_empty()) {
            for access in accesses {
                let Some(mut loaded) = observer.loaded(&origin, access) else { continue };
                if operation.is_signed {
                    extend_sign(&mut loaded, operation.bytes);
                }
                warp.undefined.load(&operation.result, access.lanes, &loaded);
            }
        }
        machine.observer = Some(observer);
        outcome
    }
}

fn row(registers: &Registers, slot: Slot) -> &[u32] {
    let reg = if let Holder::Register(reg) = slot.holder() { reg } else { Reg::ZERO };
    &registers.row(reg)[..]
}

/// A thread has more local memory than its frames take, so the port lets a stray index pass.
fn check_stack(warp: &Warp, machine: &mut Machine, access: &WarpAccess) {
    let (Some(top), pointers) = (warp.stack_top, row(&warp.registers, Slot::STACK_POINTER)) else {
        return;
    };
    let &WarpAccess { bytes, ref addresses, .. } = access;
    let is_outside = |&lane: &usize| {
        addresses[lane] < pointers[lane].into() || addresses[lane] + u64::from(bytes) > top.into()
    };
    if let Some(lane) = each(access.lanes).find(is_outside) {
        let (access, address) = (access.access, addresses[lane]);
        machine.report(|| Event::OutsideStack { access, address, bytes, lane });
    }
}

fn extend_sign(loaded: &mut Undefined, bytes: u32) {
    let spare = u32::BITS - bytes * u8::BITS;
    loaded.bits[0] = loaded.bits[0].map(|bits| ((bits << spare).cast_signed() >> spare) as u32);
}

struct Data<'a, 'm> {
    operation: &'a MemoryOperation,
    access: &'a WarpAccess,
    registers: &'a Registers,
    machine: &'a mut Machine<'m>,
    undefined: Option<&'a Undefined>,
}

impl Data<'_, '_> {
    fn value(&self, lane: usize) -> u128 {
        let words = self.operation.data.iter().map(|&slot| row(self.registers, slot)[lane]);
        let value = words.rfold(0, |value, word| value << u32::BITS | u128::from(word));
        value & u128::MAX >> (u128::BITS - self.operation.bytes * u8::BITS)
    }
}

impl StoredData for Data<'_, '_> {
    fn undefined(&self) -> Option<&Undefined> {
        self.undefined
    }

    fn changes_nothing(&mut self, lane: usize, address: u64) -> bool {
        let &WarpAccess { space, bytes, lanes, ref addresses, .. } = self.access;
        let earlier = each(lanes).take_while(|&other| other < lane);
        let held = match earlier.filter(|&other| addresses[other] == addresses[lane]).last() {
            Some(other) => Some(self.value(other)),
            None => {
                let via = if space == Space::Shared { Via::Cluster } else { Via::Global };
                self.machine.read_part(Place::new(via, addresses[lane]), bytes, bytes).ok()
            }
        };
        let word = |value: u128| (value >> ((address - addresses[lane]) as u32 * u8::BITS)) as u32;
        held.map(word) == Some(word(self.value(lane)))
    }
}
