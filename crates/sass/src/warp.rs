//! One warp, and the loop that runs it.
//!
//! On a card, the warps of a block advance roughly in step, and programs that lack a barrier pass
//! because of it: all threads read a word, and then one clears it. So a warp's turn ends whenever
//! it changes between loads, stores and atomics, and the others catch up before it goes on.

use std::time::Instant;

use crate::barrier::{Arrival, Tally};
use crate::code::Fetcher;
use crate::compile::{Content, Extent, Purpose};
use crate::convergence::{Convergence, Stall};
use crate::fault::{Fault, FaultKind};
use crate::grid::Grid;
use crate::inst::INSTRUCTION_BYTES;
use crate::lanes::{ALL, LANE_NUMBERS, LANES, first};
use crate::machine::{LocalMemory, Machine, Strides};
use crate::memory::Access;
use crate::observer::{self, UndefinedRegisters};
use crate::registers::{Reg, Registers};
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
    pub strides: Strides,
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
    /// These three are kept only for an observer.
    pub undefined: UndefinedRegisters,
    pub stack_top: Option<u32>,
    /// The scoreboards that may be counting groups of copies.
    pub committed: u8,
    /// The kinds of access that differ from its last one: all after a barrier, and none if the warp
    /// does not keep in step.
    new_accesses: AccessSet,
    /// Instructions that its last turn counted, but left for this one.
    counted_ahead: u64,
    /// The block's shape that its rows of `threadIdx` are for.
    block_dim: [u32; 3],
    polls: u32,
    fingerprint: u64,
}

impl Warp {
    pub fn start(&mut self, grid: &Grid, index: u32, in_step: bool) {
        let threads = (grid.block_threads() - index * LANES as u32).min(LANES as u32);
        self.registers.reset(grid.registers);
        if (self.block_dim, self.index) != (grid.block_dim, index) {
            (self.block_dim, self.index) = (grid.block_dim, index);
            self.number_threads(grid);
        }
        self.flow.reset(grid.entry, ALL >> (LANES as u32 - threads));
        (self.status, self.cluster_arrivals, self.counted_ahead) = (Status::Ready, 0, 0);
        (self.arrival, self.products) = (Arrival::default(), 0);
        self.undefined.reset();
        (self.stack_top, self.committed) = (None, 0);
        self.new_accesses = if in_step { AccessSet::ALL } else { AccessSet::NONE };
    }

    /// Fills the rows of `threadIdx`, counting up from the first lane to spare the divisions.
    fn number_threads(&mut self, grid: &Grid) {
        *self.registers.row_mut(Reg::LANE) = LANE_NUMBERS;
        let (mut thread, [width, height, _]) = (self.thread(grid, 0), grid.block_dim);
        for lane in 0..LANES {
            for (axis, index) in thread.into_iter().enumerate() {
                self.registers.row_mut(Reg::THREAD_INDEX.plus(axis))[lane] = index;
            }
            thread = match thread {
                [x, y, z] if x + 1 < width => [x + 1, y, z],
                [_, y, z] if y + 1 < height => [0, y + 1, z],
                [_, _, z] => [0, 0, z + 1],
            };
        }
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

    /// Notes an `access` that is about to be made. Whether the other warps must catch up first.
    #[inline(always)]
    fn must_wait(&mut self, access: AccessSet) -> bool {
        access.intersects(self.new_accesses)
            && std::mem::replace(&mut self.new_accesses, access.complement()) != AccessSet::ALL
    }

    /// Runs until the status changes or the turn ends. Returns the instructions executed.
    #[inline(always)]
    pub fn run<const OBSERVED: bool>(
        &mut self,
        machine: &mut Machine,
        code: &mut Fetcher,
    ) -> Result<u64, Box<Fault>> {
        let counted = std::mem::take(&mut self.counted_ahead);
        let executed = self.run_for::<OBSERVED>(SLICE + counted, machine, code)?;
        Ok(executed.saturating_sub(counted))
    }

    #[inline(always)]
    fn run_for<const OBSERVED: bool>(
        &mut self,
        slice: u64,
        machine: &mut Machine,
        code: &mut Fetcher,
    ) -> Result<u64, Box<Fault>> {
        let (mut executed, cache) = (0, code.cache);
        let content = match machine.observer.as_ref().filter(|_| OBSERVED) {
            None => Content::Any,
            Some(observer) if observer.may_vouch_for_stores() => Content::Screened,
            Some(_) => Content::ScreenedLoads,
        };
        self.status = Status::Ready;
        while executed < slice {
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
            let page = match code.page(machine.grid, pc) {
                Ok(page) if pc.is_multiple_of(INSTRUCTION_BYTES) => page,
                other => {
                    let kind = other.err().unwrap_or(FaultKind::MisalignedPc { target: pc });
                    let fault = LaneFault { kind, lane: first(self.flow.active) };
                    return Err(self.locate(fault, machine, pc, "instruction fetch"));
                }
            };
            let (active, allocated) = (self.flow.active, self.registers.count());
            // Where the last fragment ends whose accesses the observer has declined.
            let (is_partial, mut declined_end) = (active != ALL, 0);
            while page.contains(pc) {
                let content = if OBSERVED && pc < declined_end { Content::Quiet } else { content };
                if let Some(fragment) = page.fragment(cache, pc, Purpose { is_partial, content })
                    && fragment.suits(self, machine)
                {
                    let Extent { instructions, access, before_access, .. } = fragment.extent;
                    // Only registers change before the access, so waiting now is as good as waiting
                    // there. Counting as the interpreter does keeps the warps in the same order.
                    if self.must_wait(access) {
                        self.counted_ahead = before_access;
                        return Ok(executed + before_access);
                    }
                    let end = pc + instructions * INSTRUCTION_BYTES;
                    if !OBSERVED || fragment.screen.passes(self, machine, page.simd) {
                        // SAFETY: the fragment suits them.
                        let mut run =
                            inlined!(|it: &mut Machine| unsafe { fragment.run(self, it) });
                        let outcome = if OBSERVED { machine.unobserved(run) } else { run(machine) };
                        if let Err(fault) = outcome {
                            let here = self.flow.pc - INSTRUCTION_BYTES;
                            let name = page.instruction(here).name;
                            return Err(self.locate(*fault, machine, here, name));
                        }
                        (pc, self.flow.pc, executed) = (end, end, executed + instructions);
                        continue;
                    }
                    if fragment.screen.has_accesses() {
                        declined_end = end;
                        continue;
                    }
                }
                let (here, instruction) = (pc, page.instruction(pc));
                // Before the guard, so that a warp that skips a store still waits for those that do not.
                if self.must_wait(instruction.access) {
                    return Ok(executed);
                }
                pc = pc.wrapping_add(INSTRUCTION_BYTES);
                self.flow.pc = pc;
                executed += 1;
                let enabled = self.registers.test(instruction.guard) & (active | instruction.widen);
                if enabled == 0 && (!OBSERVED || instruction.registers > allocated) {
                    continue;
                }
                self.registers.enabled = enabled;
                let outcome = if instruction.registers > allocated {
                    let register = instruction.registers - 1;
                    Err(FaultKind::RegisterOutOfRange { register }.in_lane(first(active)))
                } else if OBSERVED {
                    observer::step(self, machine, page, here)
                } else {
                    (instruction.semantics)(self, machine)
                };
                match outcome {
                    Ok(Flow::Next) => {}
                    // Mostly the same lanes go on nearby.
                    Ok(Flow::Jump)
                        if self.flow.active == active
                            && self.registers.count() == allocated
                            && executed < slice
                            && self.flow.pc.is_multiple_of(INSTRUCTION_BYTES) =>
                    {
                        (pc, declined_end) = (self.flow.pc, 0)
                    }
                    Ok(Flow::Jump) => break,
                    Ok(Flow::Pause) => return Ok(executed),
                    Err(fault) => {
                        return Err(self.locate(*fault, machine, here, instruction.name));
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
