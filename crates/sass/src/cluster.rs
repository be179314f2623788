//! A cluster of blocks: the unit of scheduling.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::{CodeCache, Fault, FaultKind, Grid, Memory};

/// How a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Every thread has exited.
    Finished,
    /// The budget ran out.
    Yielded,
    /// The threads seem to wait for something outside the cluster: they sleep, poll memory or a
    /// clock, or wait for the preceding grid. Run something else, then come back.
    Waiting,
}

/// The time that kernels read from `%globaltimer`: nanoseconds since 1970.
pub fn global_timer_ns() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64)
}

/// The state of one running cluster. Reuse it: `start` keeps its buffers.
#[derive(Default)]
pub struct Cluster {
    entry: u64,
}

impl Cluster {
    /// Becomes cluster `index` of `grid`, counted along x first, with every thread at the entry.
    pub fn start(&mut self, grid: &Arc<Grid>, _index: u64) {
        self.entry = grid.entry;
    }

    /// Runs about `budget` warp instructions, sharing them fairly among the warps.
    pub fn run(
        &mut self,
        _memory: &dyn Memory,
        _code: &CodeCache,
        _budget: u64,
    ) -> Result<Turn, Box<Fault>> {
        let kind = FaultKind::Unsupported { encoding: 0, reason: "no instruction is built yet" };
        Err(Box::new(Fault {
            kind,
            pc: self.entry,
            instruction: "?",
            block: [0; 3],
            thread: [0; 3],
        }))
    }
}
