//! One warp, and the loop that runs it.
//!
//! On a card, the warps of a block advance roughly in step, and programs that lack a barrier pass
//! because of it: all threads read a word, and then one clears it. So a warp's turn ends whenever
//! it changes between loads, stores and atomics, and the others catch up before it goes on.

use std::time::Instant;

use crate::barrier::{Arrival, Tally};
use crate::code::Fetcher;
use crate::convergence::{Convergence, Stall};
use crate::fault::{Fault, FaultKind};
use crate::grid::Grid;
use crate::inst::INSTRUCTION_BYTES;
use crate::lanes::{ALL, LANES, first};
use crate::machine::{LocalMemory, Machine};
use crate::memory::Access;
use crate::observer::{self, UndefinedRegisters};
use crate::registers::Registers;
use crate::semantics::{Flow, LaneFault};

pub const WARPS_IN_GROUP: u32 = 4;
/// Instructions that a warp runs before the next warp has its turn.
const SLICE: u64 = 4096;
/// Yields and strong loads between two looks at whether a loop changes any register.
const POLLS_PER_LOOK: u32 = 16;

/// Some of the kinds of [`Access`]. One test of it is all that an instruction costs the loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AccessSet(u8);

impl AccessSet {
    pub const NONE: Self = Self(0);
    const ALL: Self = Self(u8::MAX);

    pub fn only(access: Access) -> Self {
        Self(1 << access as u8)
    }

    fn complement(self) -> Self {
        Self(!self.0)
    }

    #[inline(always)]
    fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// Whether a warp can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Ready,
    /// Ready, but all that it did lately was to poll.
    Polling,
    Asleep {
        until: Instant,
    },
    /// At the named barrier of its `arrival`.
    AtBarrier,
    /// Waits until the cluster's other warps have arrived as often as it has.
    AtClusterBarrier,
    /// Waits until the other warps of its warpgroup have computed as many products as it has.
    AtWarpgroup,
    /// Ready, and has just allowed dependent grids to start.
    Triggering,
    /// Waits until the grids that this one depends on have ended.
    AwaitingPrerequisites,
    Exited,
}

/// The state of 32 threads.
#[derive(Default)]
pub struct Warp {
    pub registers: Registers,
    pub flow: Convergence,
    pub local: LocalMemory,
    pub status: Status,
    /// The warp's place in its block.
    pub index: u32,
    /// The barrier that it is reaching, or last reached.
    pub arrival: Arrival,
    /// The outcome of its last barrier.
    pub tally: Tally,
    /// How often it has arrived at the cluster's barrier.
    pub cluster_arrivals: u32,
    /// How many products and arrivals of its warpgroup it has taken part in.
    pub products: u32,
    /// These two are kept only for an observer.
    pub undefined: UndefinedRegisters,
    pub stack_top: Option<u32>,
    /// The kinds of access that differ from its last one: all after a barrier, and none if the warp
    /// does not keep in step.
    new_accesses: AccessSet,
    polls: u32,
    fingerprint: u64,
}

impl Warp {
    pub fn start(&mut self, grid: &Grid, index: u32, in_step: bool) {
        let threads = (grid.block_threads() - index * LANES as u32).min(LANES as u32);
        self.registers.reset(grid.registers);
        self.flow.reset(grid.entry, ALL >> (LANES as u32 - threads));
        (self.status, self.index, self.cluster_arrivals) = (Status::Ready, index, 0);
        (self.arrival, self.products) = (Arrival::default(), 0);
        self.undefined.reset();
        self.stack_top = None;
        self.new_accesses = if in_step { AccessSet::ALL } else { AccessSet::NONE };
    }

    /// Leaves a named barrier. The warps are level there, so the next access need not wait.
    pub fn pass_barrier(&mut self, tally: Tally) {
        self.flow.pass_block_barrier();
        (self.status, self.tally) = (Status::Ready, tally);
        if self.new_accesses != AccessSet::NONE {
            self.new_accesses = AccessSet::ALL;
        }
    }

    /// `threadIdx` of a lane.
    pub fn thread(&self, grid: &Grid, lane: usize) -> [u32; 3] {
        grid.thread_at(self.index, lane)
    }

    /// Lets the warp's other lanes run, and other warps too if this one is going round in circles.
    pub fn give_way(&mut self) -> Flow {
        self.flow.give_way();
        if self.is_polling() { Flow::Pause } else { Flow::Jump }
    }

    /// Called at each step that may be a poll. If the last few have changed no register, the warp
    /// takes that status, and should pause.
    pub fn is_polling(&mut self) -> bool {
        self.polls = self.polls.wrapping_add(1);
        if self.polls.is_multiple_of(POLLS_PER_LOOK) {
            let now = self.registers.fingerprint();
            if std::mem::replace(&mut self.fingerprint, now) == now {
                self.status = Status::Polling;
            }
        }
        self.status == Status::Polling
    }

    /// Runs until the status changes or the turn ends. Returns the instructions executed.
    pub fn run<const OBSERVED: bool>(
        &mut self,
        machine: &mut Machine,
        code: &mut Fetcher,
    ) -> Result<u64, Box<Fault>> {
        let mut executed = 0;
        self.status = Status::Ready;
        while executed < SLICE {
            if self.flow.active == 0 {
                match self.flow.schedule() {
                    Ok(()) => {}
                    Err(Stall::Exited) => self.status = Status::Exited,
                    Err(Stall::BlockBarrier) => self.status = Status::AtBarrier,
                    Err(Stall::Deadlock) => {
                        return Err(self.fault_at_last(FaultKind::Deadlock, machine, "WARPSYNC"));
                    }
                }
                if self.status != Status::Ready {
                    break;
                }
            }
            let mut pc = self.flow.pc;
            let page = match code.page(pc) {
                Ok(page) if pc.is_multiple_of(INSTRUCTION_BYTES) => page,
                other => {
                    let kind = other.err().unwrap_or(FaultKind::MisalignedPc { target: pc });
                    let fault = LaneFault { kind, lane: first(self.flow.active) };
                    return Err(self.locate(fault, machine, pc, "instruction fetch"));
                }
            };
            let (active, allocated) = (self.flow.active, self.registers.count());
            'group: while page.contains(pc) {
                for instruction in page.block(pc) {
                    let here = pc;
                    // Before the guard, so that a warp that skips a store still waits for those that do not.
                    if instruction.access.intersects(self.new_accesses) {
                        let is_first = self.new_accesses == AccessSet::ALL;
                        self.new_accesses = instruction.access.complement();
                        if !is_first {
                            return Ok(executed);
                        }
                    }
                    pc = pc.wrapping_add(INSTRUCTION_BYTES);
                    self.flow.pc = pc;
                    executed += 1;
                    let enabled =
                        self.registers.test(instruction.guard) & (active | instruction.widen);
                    if enabled == 0 && (!OBSERVED || instruction.registers > allocated) {
                        continue;
                    }
                    self.registers.enabled = enabled;
                    let outcome = if instruction.registers > allocated {
                        let register = instruction.registers - 1;
                        Err(FaultKind::RegisterOutOfRange { register }.in_lane(first(active)))
                    } else if OBSERVED {
                        observer::step(self, machine, instruction, here)
                    } else {
                        (instruction.semantics)(self, machine)
                    };
                    match outcome {
                        Ok(Flow::Next) => {}
                        Ok(Flow::Jump) => break 'group,
                        Ok(Flow::Pause) => return Ok(executed),
                        Err(fault) => {
                            return Err(self.locate(*fault, machine, here, instruction.name));
                        }
                    }
                }
            }
        }
        Ok(executed)
    }

    /// A fault that shows only after the warp has stopped, at the instruction that it last executed.
    pub fn fault_at_last(
        &self,
        kind: FaultKind,
        machine: &Machine,
        instruction: &'static str,
    ) -> Box<Fault> {
        let fault = LaneFault { kind, lane: first(self.flow.alive) };
        self.locate(fault, machine, self.flow.pc - INSTRUCTION_BYTES, instruction)
    }

    #[cold]
    fn locate(
        &self,
        LaneFault { kind, lane }: LaneFault,
        machine: &Machine,
        pc: u64,
        instruction: &'static str,
    ) -> Box<Fault> {
        let thread = self.thread(machine.grid, lane);
        Box::new(Fault { kind, pc, instruction, block: machine.block.index, thread })
    }
}
