//! What is remembered of a cluster's shared memory.

use std::ops::Range;

use sass::SHARED_OFFSET_BITS;
use sass::lanes::LANES;

use super::Launch;
use super::clocks::MBARRIER_BYTES;
use super::deferred::Deferred;
use super::undefined::Mapped;
use crate::memory::{Cells, Record, State, States, Strength};

/// Shared addresses of one block. The next block's follow.
pub const SHARED_OFFSETS: u64 = 1 << SHARED_OFFSET_BITS;

/// The cells and states of a cluster's shared memory, block after block.
pub struct Shared {
    pub cells: Cells,
    pub deferred: Option<Deferred>,
    states: Option<States>,
    block_bytes: u64,
    bytes: u64,
    /// Whether a state has been set since the cluster began.
    is_written: bool,
    /// The part for cooperative groups, whose contents the driver answers for.
    reserved: Range<u64>,
}

impl Shared {
    pub fn new(launch: &Launch) -> Self {
        let grid = &launch.kernel.grid;
        let block_bytes = u64::from(grid.shared_bytes).next_multiple_of(LANES as u64);
        let bytes = block_bytes * u64::from(grid.cluster_blocks());
        let reserved = launch.shared[1].start..launch.shared[1].end.min(block_bytes);
        Self {
            cells: Cells::new(bytes),
            deferred: (grid.cluster_blocks() == 1).then(|| Deferred::new(bytes)),
            states: None,
            block_bytes,
            bytes,
            is_written: false,
            reserved,
        }
    }

    pub fn start(&mut self) {
        self.deferred.iter_mut().for_each(|deferred| deferred.pass_barrier(std::iter::empty()));
        if std::mem::take(&mut self.is_written) {
            self.states.iter().for_each(|states| self.reset(states));
        }
    }

    fn reset(&self, states: &States) {
        states.fill(0..self.bytes, State::UNWRITTEN);
        for block in (0..self.bytes).step_by(self.block_bytes.max(1) as usize) {
            states.fill(block + self.reserved.start..block + self.reserved.end, State::DEFINED);
        }
    }

    /// Most kernels have no shared memory, and so never make these.
    #[inline]
    pub fn states(&mut self, will_write: bool) -> Mapped<'_, impl Fn(u64) -> u64> {
        if self.states.is_none() {
            self.states = Some(States::new(self.bytes)).inspect(|states| self.reset(states));
        }
        self.is_written |= will_write;
        Mapped(self.states.as_ref().expect("just made"), self.offset_of())
    }

    #[inline]
    pub fn offset_of(&self) -> impl Fn(u64) -> u64 + Copy + use<> {
        let block_bytes = self.block_bytes;
        move |address| address / SHARED_OFFSETS * block_bytes + address % SHARED_OFFSETS
    }

    /// On Ampere a thread polls an mbarrier with plain loads. A flag's record makes those acquire.
    pub fn mark_mbarrier(&self, mbarrier: u32) {
        let (start, flag) =
            (self.offset_of()(mbarrier.into()), Record::new(0, 0, 0, true, Strength::Flag));
        self.cells.visit(start..start + u64::from(MBARRIER_BYTES), |cell, _| cell.latest.set(flag));
    }
}

impl Launch {
    /// A shared address as an offset from the kernel's own first byte.
    pub(super) fn shared_offset(&self, address: u64) -> i64 {
        (address % SHARED_OFFSETS).cast_signed() - self.shared[0].start.cast_signed()
    }

    /// Whether a hull lies within the shared memory of one block.
    #[inline]
    pub(super) fn holds_all_shared(&self, &Range { start, end }: &Range<u64>) -> bool {
        start / SHARED_OFFSETS == end / SHARED_OFFSETS && self.holds_shared(start, end - start)
    }

    #[inline]
    pub(super) fn holds_shared(&self, address: u64, bytes: u64) -> bool {
        let offset = address % SHARED_OFFSETS;
        self.shared.iter().any(|part| part.start <= offset && offset + bytes <= part.end)
    }
}
