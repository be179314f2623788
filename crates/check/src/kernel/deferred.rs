//! Reads of shared memory that need not reach their cells.
//!
//! Most kernels write a tile, pass a barrier, read the tile many times, and pass another. A read of what
//! has not been written since the block's last barrier can race only with a write that comes before the
//! next. So it is just listed. The list goes into the cells if such a write comes, and is otherwise dropped.

use std::ops::Range;

use sass::Member;
use sass::lanes::{LANES, Mask};

use crate::memory::Strength;

const LINE_BYTES: u64 = 32;
const WORD_LINES: u64 = u64::BITS as u64;
/// A kernel with no barriers would let the list grow for ever.
const MAX_READS: usize = 4096;

/// A set of lines of a block's shared memory.
struct Lines(Box<[u64]>);

impl Lines {
    fn new(bytes: u64) -> Self {
        Self(vec![0; bytes.div_ceil(LINE_BYTES * WORD_LINES) as usize].into())
    }

    /// Each word that has lines of some bytes, with their bits.
    #[inline(always)]
    fn words(&mut self, offsets: &Range<u64>) -> impl Iterator<Item = (&mut u64, u64)> {
        let (start, end) = (offsets.start / LINE_BYTES, offsets.end.div_ceil(LINE_BYTES));
        let places = start / WORD_LINES..end.div_ceil(WORD_LINES);
        let words = self.0.iter_mut().skip(places.start as usize);
        words.zip(places).map(move |(word, place)| {
            let before = start.saturating_sub(place * WORD_LINES);
            let after = ((place + 1) * WORD_LINES).saturating_sub(end);
            (word, u64::MAX << before & u64::MAX >> after)
        })
    }

    #[inline(always)]
    fn add(&mut self, offsets: &Range<u64>) {
        self.words(offsets).for_each(|(word, bits)| *word |= bits);
    }

    #[inline(always)]
    fn has_any(&mut self, offsets: &Range<u64>) -> bool {
        self.words(offsets).any(|(word, bits)| *word & bits != 0)
    }
}

/// Some loads of a warp that differ only in their offsets.
pub struct Read {
    pub agent: usize,
    pub epoch: u32,
    pub strength: Strength,
    pub bytes: u32,
    pub lanes: Mask,
    pub offsets: [u32; LANES],
}

/// For a cluster of one block that uses no mbarrier. In others, no barrier orders everything.
pub struct Deferred {
    /// Each with the places of its instructions in `loads`.
    reads: Vec<(Read, Range<usize>)>,
    loads: Vec<Member>,
    read: Lines,
    written: Lines,
}

impl Deferred {
    pub fn new(bytes: u64) -> Self {
        let (reads, loads) = Default::default();
        Self { reads, loads, read: Lines::new(bytes), written: Lines::new(bytes) }
    }

    /// All of the block's accesses so far precede all later ones, but for the `pending` writes.
    pub fn pass_barrier<'a>(&mut self, pending: impl Iterator<Item = &'a Range<u64>>) {
        self.forget_reads();
        self.written.0.fill(0);
        pending.for_each(|offsets| self.written.add(offsets));
    }

    /// Lists a read that lies within `hull`, if nothing there has been written.
    #[inline(always)]
    pub fn try_add(
        &mut self,
        hull: &Range<u64>,
        loads: &[Member],
        read: impl FnOnce() -> Read,
    ) -> bool {
        let is_listed = self.reads.len() < MAX_READS && !self.written.has_any(hull);
        if is_listed {
            self.read.add(hull);
            self.reads.push((read(), self.loads.len()..self.loads.len() + loads.len()));
            self.loads.extend_from_slice(loads);
        }
        is_listed
    }

    /// Notes a write within `hull`. Returns whether the list must first go into the cells.
    #[inline(always)]
    pub fn write(&mut self, hull: &Range<u64>) -> bool {
        self.written.add(hull);
        self.read.has_any(hull)
    }

    /// Empties the list, instruction by instruction.
    pub fn take(&mut self, mut visit: impl FnMut(&Read, &Member)) {
        for (read, places) in &self.reads {
            self.loads[places.clone()].iter().for_each(|load| visit(read, load));
        }
        self.forget_reads();
    }

    fn forget_reads(&mut self) {
        self.reads.clear();
        self.loads.clear();
        self.read.0.fill(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_meet_where_they_share_a_line() {
        let edges = [0, 1, 31, 32, 2047, 2048, 2049, 4096, 6000];
        let ranges = || edges.iter().flat_map(|&a| edges.map(|b| a..b)).filter(|it| !it.is_empty());
        let lines = |it: &Range<u64>| it.start / LINE_BYTES..it.end.div_ceil(LINE_BYTES);
        for added in ranges() {
            let mut set = Lines::new(6000);
            set.add(&added);
            for asked in ranges() {
                let meets = lines(&asked).any(|line| lines(&added).contains(&line));
                assert_eq!(set.has_any(&asked), meets, "{added:?} {asked:?}");
            }
        }
    }
}
