//! Deals the clusters of running grids to the workers, a time slice at a time.
//!
//! Grids take turns, so one that spins starves nobody. Within a grid, clusters start in order, and as
//! few as possible are resident: another is admitted only when one waits or has run for long, and never
//! more than the hardware would hold. A cooperative grid so becomes fully resident at its first barrier.
//!
//! A grid that starts before its prerequisites have ended gets a head start on them, so that a kernel
//! which fails to wait reads stale data. It is then set aside from its first wait until they end.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use check::ClusterCheck;
use sass::{Caches, Cluster, Grid, Message, Turn};

use super::scheduler::Launch;
use super::unstarted::Unstarted;
use crate::checking::GridCheck;
use crate::progress::{Meter, Reading};
use crate::space::{AddressSpace, KernelMemory};

/// How long a worker runs a kernel before it steps the front end again.
const SLICE: Duration = Duration::from_micros(500);
/// The most and the fewest warp instructions between looks at the clock.
const BUDGET: u64 = 16_000;
const UNTIMED: u64 = 2_000;
/// A cluster that has had this many slices in a row makes way for the others.
const SLICES_IN_A_ROW: u32 = 32;

/// What the workers of one grid share.
pub struct Work {
    grid: Arc<Grid>,
    space: Arc<AddressSpace>,
    unstarted: Unstarted,
    max_resident: usize,
    /// The clusters whose blocks have all allowed dependent grids to start, exited or been cancelled.
    /// They are counted only if the launch has a use for that, since workers contend for the count.
    triggered: Option<AtomicU64>,
    check: GridCheck,
}

impl Work {
    pub fn new(
        launch: &Launch,
        grid: Grid,
        space: Arc<AddressSpace>,
        max_resident: usize,
        check: GridCheck,
    ) -> Self {
        let unstarted = Unstarted::new(grid.cluster_count());
        Self {
            grid: Arc::new(Grid { next_cluster: Some(unstarted.next.clone()), ..grid }),
            space,
            unstarted,
            max_resident,
            triggered: launch.has_pre_exit().then(AtomicU64::default),
            check,
        }
    }
}

pub enum KernelFault {
    Sm(Box<sass::Fault>),
    Panic,
}

impl KernelFault {
    pub fn is_trap(&self) -> bool {
        use sass::FaultKind::{Breakpoint, Trap};
        matches!(self, Self::Sm(fault) if matches!(fault.kind, Trap | Breakpoint))
    }
}

/// Room on the GPU for one resident cluster. A worker holds it for a time slice.
pub struct Task {
    work: Arc<Work>,
    /// `None` while no cluster is resident here.
    resident: Option<Resident>,
    /// Warp instructions executed in the slice.
    pub instructions: u64,
    /// The messages that the kernel sent to the scheduler in the slice.
    messages: Vec<Message>,
}

struct Resident {
    cluster: Box<Cluster>,
    check: Option<ClusterCheck>,
    slices: u32,
    has_triggered: bool,
}

pub enum Outcome {
    Advanced,
    /// Its cluster waits for something outside itself, and no other finished in this slice.
    Waiting,
    /// Its cluster was the grid's last to allow dependent grids to start.
    Triggered,
    AwaitingPrerequisites,
    Faulted(KernelFault),
}

impl Task {
    /// Runs clusters for one slice. `spare` keeps a finished cluster's buffers for the next.
    pub fn run(&mut self, spare: &mut Option<Box<Cluster>>) -> Outcome {
        let mut claimed = 0..0;
        let outcome = catch_unwind(AssertUnwindSafe(|| self.run_slice(spare, &mut claimed)));
        self.work.unstarted.give_back(claimed);
        outcome.unwrap_or(Outcome::Faulted(KernelFault::Panic))
    }

    fn run_slice(&mut self, spare: &mut Option<Box<Cluster>>, claimed: &mut Range<u64>) -> Outcome {
        let Work { grid, space, unstarted, triggered, .. } = &*self.work;
        let view = KernelMemory::new(space);
        let (mut caches, start) = (Caches::new(&view, &space.code), Instant::now());
        let (mut next_look, mut last_length) = (0, u64::MAX);
        loop {
            let resident = match &mut self.resident {
                Some(resident) => resident,
                empty => {
                    if claimed.is_empty() {
                        *claimed = unstarted.claim(last_length);
                    }
                    let Some(index) = claimed.next() else { return Outcome::Advanced };
                    let mut cluster = spare.take().unwrap_or_default();
                    cluster.start(grid, index);
                    let check = self.work.check.cluster(grid, index);
                    empty.insert(Resident { cluster, check, slices: 0, has_triggered: false })
                }
            };
            let before = resident.cluster.executed();
            let turn = match &mut resident.check {
                None => resident.cluster.run(&mut caches, BUDGET),
                Some(check) => check.run(&mut resident.cluster, &mut caches, BUDGET),
            };
            self.instructions += resident.cluster.executed() - before;
            self.messages.append(&mut view.messages.borrow_mut());
            let triggers = matches!(turn, Ok(Turn::Triggered | Turn::Finished))
                && !std::mem::replace(&mut resident.has_triggered, true);
            let count = u64::from(triggers) + resident.cluster.take_cancelled();
            let is_last_trigger = triggered.as_ref().is_some_and(|triggered| {
                count != 0 && triggered.fetch_add(count, Relaxed) + count == unstarted.total
            });
            match turn {
                Ok(Turn::Finished) => {
                    last_length = resident.cluster.executed();
                    *spare = self.resident.take().map(|resident| resident.cluster)
                }
                Ok(Turn::Yielded | Turn::Triggered) => {}
                Ok(Turn::AwaitingPrerequisites) => return Outcome::AwaitingPrerequisites,
                Ok(Turn::Waiting) => return Outcome::Waiting,
                Err(fault) => return Outcome::Faulted(KernelFault::Sm(fault)),
            }
            if is_last_trigger {
                return Outcome::Triggered;
            }
            if self.instructions >= next_look {
                if start.elapsed() >= SLICE {
                    return Outcome::Advanced;
                }
                next_look = self.instructions + UNTIMED;
            }
        }
    }
}

struct Running {
    meter: Meter,
    launch: Box<Launch>,
    work: Arc<Work>,
    parked: VecDeque<Resident>,
    /// Tasks that workers hold.
    lent: usize,
    admits_another: bool,
    /// The slices that it may still have while its prerequisites get none.
    head_start: u32,
    /// Whether a cluster has reached `griddepcontrol.wait`.
    has_waited: bool,
    fault: Option<KernelFault>,
    messages: Vec<Message>,
}

impl Running {
    fn can_admit(&self) -> bool {
        !self.work.unstarted.is_empty() && self.parked.len() + self.lent < self.work.max_resident
    }

    fn has_task(&self) -> bool {
        self.can_admit() || !self.parked.is_empty()
    }
}

/// What the scheduler must hear of a grid.
pub enum Progress {
    Triggered(Box<Launch>),
    Ended(Ended),
}

/// A grid that has nothing left to run.
pub struct Ended {
    pub launch: Box<Launch>,
    pub fault: Option<KernelFault>,
    /// What it sent to the scheduler. That arrives only now: NVIDIA's driver counts on the sender
    /// ending before the work that it starts, and a worker can be held up for longer than that takes.
    pub messages: Vec<Message>,
}

#[derive(Default)]
pub struct Grids {
    /// The running grids, in round-robin order.
    running: VecDeque<Running>,
}

impl Grids {
    pub fn add(&mut self, launch: Box<Launch>, work: Work) {
        let running = Running {
            meter: Meter::default(),
            head_start: if launch.has_prerequisites() { SLICES_IN_A_ROW } else { 0 },
            has_waited: false,
            launch,
            work: Arc::new(work),
            parked: VecDeque::new(),
            lent: 0,
            admits_another: false,
            fault: None,
            messages: Vec::new(),
        };
        self.running.push_front(running);
    }

    /// Whether a worker would find a task, beyond the first cluster of the one just taken.
    pub fn could_use_help(&self) -> bool {
        self.running.iter().filter(|grid| self.may_run(grid)).any(|grid| {
            !grid.parked.is_empty()
                || grid.can_admit() && grid.work.unstarted.total > grid.lent as u64
        })
    }

    fn may_run(&self, grid: &Running) -> bool {
        let gives_head_start = |latch| {
            let mut ahead = self.running.iter().filter(|other| other.head_start > 0);
            ahead.any(|other| other.launch.waits_on.as_ref() == Some(latch))
        };
        let is_set_aside = grid.has_waited && grid.launch.has_prerequisites();
        !is_set_aside && !grid.launch.arrives_at.as_ref().is_some_and(gives_head_start)
    }

    pub fn readings(&self) -> impl Iterator<Item = Reading<'_>> {
        self.running.iter().map(|Running { meter, work, parked, lent, .. }| {
            let Unstarted { total, ref next, .. } = work.unstarted;
            let started = next.load(Relaxed).min(total);
            let ended = started.saturating_sub((parked.len() + lent) as u64);
            let per_cluster = u64::from(work.grid.cluster_dim.iter().product::<u32>());
            let [ended_blocks, blocks] = [ended, total].map(|count| count * per_cluster);
            Reading { meter, entry: work.grid.entry, ended_blocks, blocks }
        })
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// After this many turns in a row that only wait, every cluster that can be resident has waited.
    pub fn round_length(&self) -> usize {
        let turns_by_grid = self
            .running
            .iter()
            .map(|grid| grid.parked.len() + grid.lent + 2 * usize::from(grid.can_admit()));
        turns_by_grid.max().unwrap_or(0) * self.running.len()
    }

    pub fn take(&mut self) -> Option<Task> {
        let index = self.running.iter().position(|grid| grid.has_task() && self.may_run(grid))?;
        self.running.rotate_left(index + 1);
        let grid = self.running.back_mut().expect("just found");
        let admits = std::mem::take(&mut grid.admits_another) && grid.can_admit();
        grid.lent += 1;
        Some(Task {
            work: grid.work.clone(),
            resident: if admits { None } else { grid.parked.pop_front() },
            instructions: 0,
            messages: Vec::new(),
        })
    }

    pub fn give_back(&mut self, task: Task, outcome: Outcome) -> Option<Progress> {
        let index = self.running.iter().position(|grid| Arc::ptr_eq(&grid.work, &task.work))?;
        let grid = &mut self.running[index];
        grid.lent -= 1;
        grid.messages.extend(task.messages);
        let has_triggered = matches!(outcome, Outcome::Triggered);
        grid.has_waited |= matches!(outcome, Outcome::AwaitingPrerequisites);
        grid.head_start = match outcome {
            Outcome::Advanced | Outcome::Triggered => grid.head_start.saturating_sub(1),
            _ => 0,
        };
        match (outcome, task.resident) {
            (Outcome::Faulted(fault), _) => _ = grid.fault.get_or_insert(fault),
            (Outcome::AwaitingPrerequisites, Some(resident)) => grid.parked.push_front(resident),
            (Outcome::Advanced | Outcome::Triggered, Some(resident))
                if resident.slices < SLICES_IN_A_ROW =>
            {
                grid.parked.push_front(Resident { slices: resident.slices + 1, ..resident });
            }
            (_, Some(resident)) => {
                grid.parked.push_back(Resident { slices: 0, ..resident });
                grid.admits_another = true;
            }
            (_, None) => grid.admits_another = true,
        }
        if grid.fault.is_some() {
            grid.work.unstarted.abandon();
            grid.parked.clear();
        }
        if grid.lent != 0 || grid.has_task() {
            return has_triggered.then(|| Progress::Triggered(grid.launch.clone()));
        }
        let Running { launch, fault, messages, .. } = self.running.remove(index)?;
        Some(Progress::Ended(Ended { launch, fault, messages }))
    }

    /// Drops grids without completing them. Workers that hold their tasks stop within a slice.
    pub fn cancel(&mut self, is_doomed: impl Fn(&Launch) -> bool) {
        self.running.retain(|grid| !is_doomed(&grid.launch));
    }
}
