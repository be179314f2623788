//! A block's named barriers. They count whole warps.

use crate::lanes::{LANES, Mask};

/// Named barriers that a block can have.
pub const NAMED_BARRIERS: usize = 16;

/// What a BAR.RED computes from its threads' predicates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reduction {
    #[default]
    Count,
    And,
    Or,
}

/// What a warp brings to a barrier.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arrival {
    pub barrier: usize,
    /// The threads that take part, or 0 for all that have not exited.
    pub threads: u32,
    /// False for BAR.ARV.
    pub waits: bool,
    pub reduction: Reduction,
    /// The lanes whose predicate was true.
    pub votes: Mask,
}

/// The threads that came to a barrier, and how many of them voted yes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    threads: u32,
    votes: u32,
}

impl Tally {
    pub fn reduce(self, reduction: Reduction) -> u32 {
        match reduction {
            Reduction::Count => self.votes,
            Reduction::And => u32::from(self.votes == self.threads),
            Reduction::Or => u32::from(self.votes != 0),
        }
    }
}

/// One named barrier.
#[derive(Clone, Copy, Debug, Default)]
pub struct Barrier {
    arrived_warps: u32,
    /// 0 for every warp that has not exited.
    expected_warps: u32,
    tally: Tally,
}

impl Barrier {
    pub fn arrive(&mut self, arrival: &Arrival, lanes: Mask) {
        self.arrived_warps += 1;
        self.expected_warps = arrival.threads.div_ceil(LANES as u32);
        self.tally.threads += lanes.count_ones();
        self.tally.votes += arrival.votes.count_ones();
    }

    /// Opens and resets the barrier, if everyone who still can has come.
    pub fn try_open(&mut self, live_warps: u32, block_warps: u32) -> Option<Tally> {
        let whole_block = self.expected_warps == 0 || self.expected_warps == block_warps;
        let expected = if whole_block { live_warps } else { self.expected_warps };
        (self.arrived_warps >= expected.max(1)).then(|| std::mem::take(self).tally)
    }
}
