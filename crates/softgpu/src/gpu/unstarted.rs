//! The clusters of a grid that have not started.
//!
//! Workers claim short clusters a run at a time, so that each streams through memory of its own. They
//! give back what they have not started, and the lowest is always claimed first. So a block that waits
//! for an earlier one, as in a scan, never keeps that one from starting.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};

/// About how many warp instructions a run has.
const RUN_INSTRUCTIONS: u64 = 4_000;
/// A grid has at least this many runs, so that all workers get some.
const MIN_RUNS: u64 = 256;

pub struct Unstarted {
    pub total: u64,
    /// The first that has never been claimed. A kernel that cancels a cluster takes it from here.
    pub next: Arc<AtomicU64>,
    /// The lowest is last.
    returned: Mutex<Vec<Range<u64>>>,
    has_returned: AtomicBool,
}

impl Unstarted {
    pub fn new(total: u64) -> Self {
        let (next, returned, has_returned) = Default::default();
        Self { total, next, returned, has_returned }
    }

    fn returned(&self) -> MutexGuard<'_, Vec<Range<u64>>> {
        self.returned.lock().expect("no panic under this lock")
    }

    pub fn is_empty(&self) -> bool {
        self.next.load(Relaxed) >= self.total && !self.has_returned.load(Relaxed)
    }

    /// Claims some, given how many `instructions` a cluster has lately had. The range is empty if none are left.
    pub fn claim(&self, instructions: u64) -> Range<u64> {
        if self.has_returned.load(Relaxed) {
            let mut returned = self.returned();
            if let Some(lowest) = returned.pop() {
                self.has_returned.store(!returned.is_empty(), Relaxed);
                return lowest;
            }
        }
        let count = (RUN_INSTRUCTIONS / instructions.max(1)).min(self.total / MIN_RUNS).max(1);
        let first = self.next.fetch_add(count, Relaxed);
        first..(first + count).min(self.total)
    }

    pub fn give_back(&self, run: Range<u64>) {
        if !run.is_empty() {
            let mut returned = self.returned();
            let place = returned.partition_point(|other| other.start > run.start);
            returned.insert(place, run);
            self.has_returned.store(true, Relaxed);
        }
    }

    pub fn abandon(&self) {
        self.next.store(self.total, Relaxed);
        let mut returned = self.returned();
        returned.clear();
        self.has_returned.store(false, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_given_back_comes_first_and_each_cluster_comes_once() {
        let clusters = Unstarted::new(MIN_RUNS * 10 + 1);
        let [first, second] = [clusters.claim(1), clusters.claim(1)];
        assert_eq!([first, second], [0..10, 10..20]);
        clusters.give_back(3..10);
        clusters.give_back(11..20);
        let rest = std::iter::from_fn(|| (!clusters.is_empty()).then(|| clusters.claim(1)));
        assert!(rest.flatten().eq((3..10).chain(11..clusters.total)));
        assert!(clusters.claim(1).is_empty());
    }

    #[test]
    fn long_clusters_and_small_grids_go_one_at_a_time() {
        assert_eq!(Unstarted::new(1 << 20).claim(RUN_INSTRUCTIONS), 0..1);
        assert_eq!(Unstarted::new(MIN_RUNS).claim(1), 0..1);
    }
}
