//! A record in global memory has one number, its stamp, for its launch, its cluster and its epoch.
//!
//! Stamps only count up. A cluster takes a *run* of them for a run of its epochs, when it first makes an
//! access in one. Runs come from *batches*, which belong to a launch and say whose each run is.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::Kernel;
use crate::checker;
use crate::memory::Record;
use crate::order::{Clock, Moment, TimelineId};

pub const RUN: u32 = 8;
/// The bits in which the stamps of one run agree.
pub const SAME_RUN: u64 = (Record::STAMPS - 1) & !(RUN as u64 - 1);
/// Batches grow between these numbers of runs, so that a small launch takes few.
const MIN_BATCH: usize = 4;
const MAX_BATCH: usize = 4096;

struct Batch {
    kernel: Arc<Kernel>,
    first: u64,
    /// The cluster and the first epoch of each run that has been taken.
    runs: Box<[OnceLock<(u64, u32)>]>,
}

impl Batch {
    fn holds(&self, stamp: u64) -> bool {
        stamp.wrapping_sub(self.first) < self.runs.len() as u64 * u64::from(RUN)
    }
}

pub struct Stamps {
    next: u64,
    /// By first stamp. One that is missing is of a launch that all to come will follow.
    batches: BTreeMap<u64, Arc<Batch>>,
    /// The steps of the launches on each timeline, each with the first stamp that it can have.
    launches: FxHashMap<TimelineId, VecDeque<(u64, u64)>>,
    /// Batches and launches, now and after the last were forgotten.
    count: usize,
    count_after_pruning: usize,
}

impl Default for Stamps {
    fn default() -> Self {
        let (batches, launches) = Default::default();
        Self { next: RUN.into(), batches, launches, count: 0, count_after_pruning: 0 }
    }
}

impl Stamps {
    /// Notes that a launch begins. All stamps below the one returned are of launches that it follows.
    pub(super) fn begin(&mut self, moment: &Moment, overlaps: Option<u64>) -> u64 {
        self.launches.entry(moment.timeline).or_default().push_back((moment.step, self.next));
        self.count += 1;
        let first_unknown = self.launches.iter().filter_map(|(&timeline, launches)| {
            let known = match timeline == moment.timeline {
                true => overlaps.unwrap_or(moment.step).saturating_sub(1),
                false => moment.knows(timeline),
            };
            launches.get(launches.partition_point(|&(step, _)| step <= known))
        });
        first_unknown.map(|&(_, stamp)| stamp).min().unwrap_or(self.next)
    }

    fn new_batch(&mut self, kernel: &Arc<Kernel>, runs: usize) -> Arc<Batch> {
        let (first, runs) = (self.next, (0..runs).map(|_| OnceLock::new()).collect::<Box<_>>());
        self.next += runs.len() as u64 * u64::from(RUN);
        assert!(self.next < Record::STAMPS - 1, "the checker cannot tell any more blocks apart");
        let batch = Arc::new(Batch { kernel: kernel.clone(), first, runs });
        self.batches.insert(first, batch.clone());
        self.count += 1;
        batch
    }

    /// Waiting until the count has doubled keeps the cost constant for each launch.
    pub(crate) fn wants_pruning(&self) -> bool {
        self.count > 2 * self.count_after_pruning + MIN_BATCH
    }

    /// Forgets the launches that every operation to come will follow.
    pub(crate) fn forget(&mut self, settled: &Clock) {
        self.batches.retain(|_, batch| !settled.covers(&batch.kernel.operation.moment));
        self.launches.retain(|&timeline, launches| {
            launches.retain(|&(step, _)| step > settled.get(timeline));
            !launches.is_empty()
        });
        self.count = self.batches.len() + self.launches.values().map(VecDeque::len).sum::<usize>();
        self.count_after_pruning = self.count;
    }
}

/// Gives out the stamps of one cluster after another.
#[derive(Default)]
pub struct Stamper {
    batch: Option<Arc<Batch>>,
    taken: usize,
    cluster: u64,
    /// A multiple of [`RUN`].
    first_epoch: u32,
    /// The first stamp of each of the cluster's runs of epochs, or 0.
    runs: Vec<u64>,
}

impl Stamper {
    pub fn start(&mut self, cluster: u64, first_epoch: u32) {
        (self.cluster, self.first_epoch) = (cluster, first_epoch - first_epoch % RUN);
        self.runs.clear();
    }

    #[inline]
    pub fn stamp(&mut self, kernel: &Arc<Kernel>, epoch: u32) -> u64 {
        let run = ((epoch - self.first_epoch) / RUN) as usize;
        let known = self.runs.get(run).copied().filter(|&first| first != 0);
        known.unwrap_or_else(|| self.take_run(kernel, run)) + u64::from(epoch % RUN)
    }

    #[cold]
    fn take_run(&mut self, kernel: &Arc<Kernel>, run: usize) -> u64 {
        let batch = match self.batch.take() {
            Some(batch) if self.taken < batch.runs.len() => batch,
            full => {
                self.taken = 0;
                let runs = full.map_or(MIN_BATCH, |full| MAX_BATCH.min(2 * full.runs.len()));
                checker().stamps.write().new_batch(kernel, runs)
            }
        };
        batch.runs[self.taken].get_or_init(|| (self.cluster, self.first_epoch + run as u32 * RUN));
        self.runs.resize(self.runs.len().max(run + 1), 0);
        self.runs[run] = batch.first + self.taken as u64 * u64::from(RUN);
        (self.batch, self.taken) = (Some(batch), self.taken + 1);
        self.runs[run]
    }
}

pub struct Stamp<'a> {
    pub kernel: &'a Arc<Kernel>,
    pub cluster: u64,
    pub epoch: u32,
}

/// Looks stamps up, and keeps the batches that it found last.
#[derive(Default)]
pub struct Resolver([Option<Arc<Batch>>; 4]);

impl Resolver {
    /// `None` for a launch that has been forgotten.
    #[inline]
    pub fn resolve(&mut self, stamp: u64) -> Option<Stamp<'_>> {
        let holds = |batch: &Option<Arc<Batch>>| batch.as_ref().is_some_and(|it| it.holds(stamp));
        let place = self.0.iter().position(holds).or_else(|| self.fetch(stamp))?;
        let batch = self.0[place].as_ref()?;
        let offset = (stamp - batch.first) as u32;
        let &(cluster, first_epoch) = batch.runs[(offset / RUN) as usize].get()?;
        Some(Stamp { kernel: &batch.kernel, cluster, epoch: first_epoch + offset % RUN })
    }

    #[cold]
    fn fetch(&mut self, stamp: u64) -> Option<usize> {
        let stamps = checker().stamps.read();
        let (_, batch) =
            stamps.batches.range(..=stamp).next_back().filter(|it| it.1.holds(stamp))?;
        self.0.rotate_right(1);
        self.0[0] = Some(batch.clone());
        Some(0)
    }
}
