//! A cluster of blocks: the unit of scheduling.

use std::sync::Arc;
use std::time::Instant;

use crate::barrier::{Barrier, NAMED_BARRIERS};
use crate::code::Fetcher;
use crate::host::IeeeMode;
use crate::lanes::{LANES, Lanes, each};
use crate::machine::{BlockId, Machine, SharedMemory, TensorMemory, Tlb};
use crate::warp::{Status, WARPS_IN_GROUP, Warp};
use crate::{CodeCache, Event, Fault, FaultKind, Grid, Memory, Observer};

/// How a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Every thread has exited.
    Finished,
    /// The budget ran out.
    Yielded,
    /// The threads wait for something outside the cluster: they sleep or poll memory. Run something
    /// else, then come back.
    Waiting,
    /// Every block has now allowed dependent grids to start. This is returned at most once.
    Triggered,
    /// No thread can go on until the grid's prerequisites have ended.
    AwaitingPrerequisites,
}

/// What a thread remembers from one turn to the next, also of different clusters: the code that it
/// has fetched and the addresses that it has translated. It sees no later change to either.
pub struct Caches<'a> {
    memory: &'a dyn Memory,
    code: Fetcher<'a>,
    tlb: Tlb,
    _ieee: IeeeMode,
}

impl<'a> Caches<'a> {
    /// Until it is dropped, this thread's arithmetic follows IEEE 754.
    pub fn new(memory: &'a dyn Memory, code: &'a CodeCache) -> Self {
        Self {
            memory,
            code: Fetcher::new(code, memory),
            tlb: Tlb::default(),
            _ieee: IeeeMode::enter(),
        }
    }
}

struct Block {
    id: BlockId,
    barriers: [Barrier; NAMED_BARRIERS],
    /// A bit for each barrier that some warp has reached.
    awaited: u32,
    live_warps: u32,
    /// Whether it has allowed dependent grids to start, which exiting also does.
    has_triggered: bool,
}

impl Block {
    /// Acts on the status with which `warps[index]` stopped.
    fn settle(&mut self, warps: &mut [Warp], index: usize, machine: &mut Machine) {
        let warp = &mut warps[index];
        match warp.status {
            Status::AtBarrier => {
                let barrier = warp.arrival.barrier;
                self.barriers[barrier].arrive(&warp.arrival, warp.flow.alive);
                self.awaited |= 1 << barrier;
                warp.arrival.votes = 0;
                if !warp.arrival.waits {
                    warp.flow.pass_block_barrier();
                    warp.status = Status::Ready;
                }
                self.try_open(barrier, warps, machine);
            }
            Status::Exited => {
                self.live_warps -= 1;
                self.has_triggered |= self.live_warps == 0;
                each(self.awaited).for_each(|barrier| self.try_open(barrier, warps, machine));
            }
            Status::Triggering => (self.has_triggered, warp.status) = (true, Status::Ready),
            _ => {}
        }
    }

    fn try_open(&mut self, barrier: usize, warps: &mut [Warp], machine: &mut Machine) {
        let Some(tally) = self.barriers[barrier].try_open(self.live_warps, warps.len() as u32)
        else {
            return;
        };
        self.awaited &= !(1 << barrier);
        let mut passed = 0;
        for warp in warps {
            if warp.status == Status::AtBarrier && warp.arrival.barrier == barrier {
                warp.pass_barrier(tally);
                passed |= 1 << warp.index;
            }
        }
        (machine.origin.block, machine.origin.rank) = (self.id.index, self.id.rank);
        machine.report(|| Event::BarrierOpened { barrier: barrier as u32, warps: passed });
    }
}

/// The state of one running cluster. Reuse it: `start` keeps its buffers.
#[derive(Default)]
pub struct Cluster {
    grid: Option<Arc<Grid>>,
    blocks: Vec<Block>,
    /// The warps of each block in turn, then spare ones from larger launches.
    warps: Vec<Warp>,
    block_warps: usize,
    shared: SharedMemory,
    /// Of each block, then spare ones.
    tensor: Vec<TensorMemory>,
    slots: Vec<Lanes>,
    cancelled: u64,
    next_warp: usize,
    executed: u64,
}

impl Cluster {
    /// Becomes cluster `index` of `grid`, counted along x first, with every thread at the entry.
    pub fn start(&mut self, grid: &Arc<Grid>, index: u64) {
        if !self.grid.as_ref().is_some_and(|old| Arc::ptr_eq(old, grid)) {
            self.grid = Some(Arc::clone(grid));
        }
        let size = grid.cluster_blocks();
        self.block_warps = (grid.block_threads() as usize).div_ceil(LANES);
        self.blocks.clear();
        self.blocks.extend((0..size).map(|rank| {
            let serial = index * u64::from(size) + u64::from(rank);
            let id = BlockId { index: grid.block_at(index, rank), rank, sm: grid.sm_of(serial) };
            let live_warps = self.block_warps as u32;
            Block { id, barriers: Default::default(), awaited: 0, live_warps, has_triggered: false }
        }));
        let count = self.blocks.len() * self.block_warps;
        self.warps.resize_with(count.max(self.warps.len()), Warp::default);
        let in_step = grid.drift_seed.is_none() && count > 1;
        for (index, warp) in self.warps[..count].iter_mut().enumerate() {
            warp.start(grid, (index % self.block_warps) as u32, in_step);
        }
        self.shared.reset(size, grid.shared_bytes);
        self.tensor.resize_with(self.blocks.len().max(self.tensor.len()), TensorMemory::default);
        self.tensor.iter_mut().for_each(|memory| memory.allocated = 0);
        self.cancelled = 0;
        let first_warp = grid.drift_seed.map_or(0, |seed| seed.wrapping_add(index));
        (self.next_warp, self.executed) = ((first_warp % count.max(1) as u64) as usize, 0);
    }

    /// Warp instructions executed since `start`.
    pub fn executed(&self) -> u64 {
        self.executed
    }

    /// How many other clusters it has cancelled since the last call. Those never start.
    pub fn take_cancelled(&mut self) -> u64 {
        std::mem::take(&mut self.cancelled)
    }

    /// Runs about `budget` warp instructions, sharing them fairly among the warps.
    pub fn run(&mut self, caches: &mut Caches, budget: u64) -> Result<Turn, Box<Fault>> {
        self.run_with(caches, budget, None)
    }

    /// Like [`Self::run`], but slower, and `observer` sees all that happens.
    pub fn run_observed(
        &mut self,
        caches: &mut Caches,
        budget: u64,
        observer: &mut dyn Observer,
    ) -> Result<Turn, Box<Fault>> {
        self.run_with(caches, budget, Some(observer))
    }

    fn run_with<'a>(
        &'a mut self,
        caches: &'a mut Caches,
        budget: u64,
        observer: Option<&'a mut dyn Observer>,
    ) -> Result<Turn, Box<Fault>> {
        let Some(grid) = &self.grid else { return Ok(Turn::Finished) };
        let Caches { memory, code, tlb, .. } = caches;
        let (shared, tensor) = (&mut self.shared, &mut self.tensor[..self.blocks.len()]);
        let mut machine = Machine::new(
            grid,
            (*memory, tlb),
            &mut self.slots,
            shared,
            tensor,
            &mut self.cancelled,
            observer,
        );
        let warps = &mut self.warps[..self.blocks.len() * self.block_warps];
        let limit = self.executed.saturating_add(budget);
        // Warps visited since one last did anything but wait.
        let mut idle = 0;
        while idle < warps.len() {
            if self.executed >= limit && idle == 0 {
                return Ok(Turn::Yielded);
            }
            let index = self.next_warp;
            self.next_warp = if index + 1 == warps.len() { 0 } else { index + 1 };
            idle += 1;
            if !can_run(grid, warps, index) {
                continue;
            }
            let rank = index / self.block_warps;
            let block = &mut self.blocks[rank];
            machine.enter(block.id);
            self.executed += match machine.is_observed() {
                true => warps[index].run::<true>(&mut machine, code)?,
                false => warps[index].run::<false>(&mut machine, code)?,
            };
            if !matches!(warps[index].status, Status::Polling | Status::Asleep { .. }) {
                idle = 0;
            }
            let fellows = &mut warps[rank * self.block_warps..][..self.block_warps];
            let index = index % self.block_warps;
            let triggers = fellows[index].status == Status::Triggering && !block.has_triggered;
            block.settle(fellows, index, &mut machine);
            if block.live_warps == 0 && *machine.tensor_allocation(block.id.rank) != 0 {
                return Err(fellows[index].fault_at_last(
                    FaultKind::TensorMemoryLeak,
                    &machine,
                    "EXIT",
                ));
            }
            if block.live_warps == 0 && self.blocks.iter().all(|block| block.live_warps == 0) {
                return Ok(Turn::Finished);
            }
            if triggers && self.blocks.iter().all(|block| block.has_triggered) {
                return Ok(Turn::Triggered);
            }
        }
        let waits = |warp: &Warp| matches!(warp.status, Status::Polling | Status::Asleep { .. });
        if warps.iter().any(waits) || (0..warps.len()).any(|index| can_run(grid, warps, index)) {
            return Ok(Turn::Waiting);
        }
        if warps.iter().any(|warp| warp.status == Status::AwaitingPrerequisites) {
            return Ok(Turn::AwaitingPrerequisites);
        }
        let Some(index) = warps.iter().position(|warp| warp.status != Status::Exited) else {
            return Ok(Turn::Finished);
        };
        machine.block = self.blocks[index / self.block_warps].id;
        Err(warps[index].fault_at_last(FaultKind::Deadlock, &machine, "BAR"))
    }
}

#[inline(always)]
fn can_run(grid: &Grid, warps: &[Warp], index: usize) -> bool {
    let warp = &warps[index];
    match warp.status {
        Status::Ready | Status::Polling | Status::Triggering => true,
        Status::AwaitingPrerequisites => !grid.awaits_prerequisites(),
        Status::Asleep { until } => Instant::now() >= until,
        Status::AtClusterBarrier => warps.iter().all(|other| {
            other.status == Status::Exited || other.cluster_arrivals >= warp.cluster_arrivals
        }),
        Status::AtWarpgroup => {
            let first = index - (warp.index % WARPS_IN_GROUP) as usize;
            let mut group = warps[first..].iter().take(WARPS_IN_GROUP as usize);
            group.all(|other| other.products >= warp.products)
        }
        Status::AtBarrier | Status::Exited => false,
    }
}
