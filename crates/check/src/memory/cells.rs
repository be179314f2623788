//! For each word of some memory, the latest accesses of kernels to it.
//!
//! A word is split into halves, and those into bytes, when an access first covers only part of it. Threads
//! of the model share cells without locks. Each record is whole, and two that arrive at the same instant
//! may miss each other.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use zerocopy::FromZeros;

use super::spare::Spare;

/// Memory is shadowed in pieces of this size, as they are touched.
const CHUNK_BYTES: u64 = 32 << 10;
pub const WORD_BYTES: u64 = 4;
const HALF_BYTES: u64 = 2;
const CHUNK_WORDS: usize = (CHUNK_BYTES / WORD_BYTES) as usize;

/// With what else an access may overlap in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    Weak,
    /// A weak write of what another lane of the warp had just written. That warp may read it.
    RepeatedInWarp,
    /// A weak write of what another warp had just written. Anyone may read it.
    Repeated,
    /// Volatile or atomic, for threads that far apart.
    Block,
    Gpu,
    System,
    /// A strong write that weak reads may race with: a compare-and-swap, whose loop begins with such a
    /// read, or a flag in shared memory, where a volatile read looks like any other.
    Flag,
}

/// One access. From the top: when (a stamp), by whom (a warp of the cluster and a lane), at which of
/// the kernel's instructions (a site), and of what kind. 0 is no access, and precedes every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record(u64);

impl Record {
    const STRENGTH_BITS: u32 = 3;
    const WRITE: u64 = 1 << Self::STRENGTH_BITS;
    const SITE: u32 = Self::STRENGTH_BITS + 1;
    const LANE: u32 = Self::SITE + 12;
    const AGENT: u32 = Self::LANE + 5;
    const STAMP: u32 = Self::AGENT + 10;

    pub const NONE: Self = Self(0);
    pub const SITES: usize = 1 << (Self::LANE - Self::SITE);
    pub const STAMPS: u64 = 1 << (u64::BITS - Self::STAMP);
    /// Stands in a cell whose parts have cells of their own.
    const SPLIT: Self = Self(u64::MAX);

    /// For lane 0.
    #[inline(always)]
    pub fn new(stamp: u64, agent: usize, site: u16, is_write: bool, strength: Strength) -> Self {
        let kind = if is_write { Self::WRITE } else { 0 } | strength as u64;
        let whose = (agent as u64) << Self::AGENT | u64::from(site) << Self::SITE;
        Self(stamp << Self::STAMP | whose | kind)
    }

    /// Precedes all records with that stamp or a later one.
    pub fn first_at(stamp: u64) -> Self {
        Self(stamp << Self::STAMP)
    }

    #[inline(always)]
    fn field(self, start: u32, end: u32) -> u64 {
        self.0 >> start & ((1 << (end - start)) - 1)
    }

    #[inline(always)]
    pub fn in_lane(self, lane: usize) -> Self {
        Self(self.0 | (lane as u64) << Self::LANE)
    }

    pub fn with_strength(self, strength: Strength) -> Self {
        Self(self.0 >> Self::STRENGTH_BITS << Self::STRENGTH_BITS | strength as u64)
    }

    #[inline(always)]
    pub fn stamp(self) -> u64 {
        self.0 >> Self::STAMP
    }

    #[inline(always)]
    pub fn agent(self) -> usize {
        self.field(Self::AGENT, Self::STAMP) as usize
    }

    #[inline(always)]
    pub fn lane(self) -> usize {
        self.field(Self::LANE, Self::AGENT) as usize
    }

    pub fn site(self) -> u16 {
        self.field(Self::SITE, Self::LANE) as u16
    }

    #[inline(always)]
    pub fn is_write(self) -> bool {
        self.0 & Self::WRITE != 0
    }

    #[inline(always)]
    pub fn strength(self) -> Strength {
        use Strength::*;
        [Weak, RepeatedInWarp, Repeated, Block, Gpu, System, Flag, Flag]
            [self.field(0, Self::STRENGTH_BITS) as usize]
    }

    /// Whether the two are one thread's, given that stamps which agree in the bits of `cluster` are one
    /// cluster's.
    #[inline(always)]
    pub fn is_same_thread(self, other: Self, cluster: u64) -> bool {
        self.agrees(other, cluster, Self::LANE)
    }

    #[inline(always)]
    pub fn is_same_warp(self, other: Self, cluster: u64) -> bool {
        self.agrees(other, cluster, Self::AGENT)
    }

    #[inline(always)]
    fn agrees(self, other: Self, cluster: u64, from_bit: u32) -> bool {
        let whose = (1 << Self::STAMP) - (1 << from_bit);
        (self.0 ^ other.0) & (cluster << Self::STAMP | whose) == 0
    }
}

#[derive(FromZeros)]
pub struct Slot(AtomicU64);

impl Slot {
    #[inline(always)]
    pub fn get(&self) -> Record {
        Record(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub fn set(&self, record: Record) {
        self.0.store(record.0, Relaxed);
    }
}

#[derive(FromZeros)]
pub struct Cell {
    /// The last weak write.
    pub exclusive: Slot,
    /// Reads and strong accesses since, which may overlap with each other: the latest, and an earlier
    /// one by another thread. So whoever writes next meets at least one that is not its own.
    pub latest: Slot,
    pub earlier: Slot,
}

impl Cell {
    pub fn slots(&self) -> [&Slot; 3] {
        [&self.exclusive, &self.latest, &self.earlier]
    }

    #[inline(always)]
    fn is_split(&self) -> bool {
        self.exclusive.get() == Record::SPLIT
    }

    fn split_into(&self, parts: &[Cell]) {
        let records = self.slots().map(Slot::get);
        if records[0] != Record::SPLIT {
            let slots = parts.iter().flat_map(|part| part.slots().into_iter().zip(records));
            slots.for_each(|(slot, record)| slot.set(record));
            self.exclusive.0.store(Record::SPLIT.0, std::sync::atomic::Ordering::Release);
        }
    }
}

struct Chunk {
    words: Box<[Cell]>,
    halves: OnceLock<Box<[Cell]>>,
    bytes: OnceLock<Box<[Cell]>>,
}

fn zeroed(count: usize) -> Box<[Cell]> {
    <[Cell]>::new_box_zeroed_with_elems(count).expect("no memory is left for the checker")
}

/// The `words` of whole chunks.
static SPARE: Spare<Box<[Cell]>> = Spare::new();

impl Drop for Chunk {
    fn drop(&mut self) {
        if self.words.len() == CHUNK_WORDS {
            SPARE.keep(size_of_val(&*self.words), std::mem::take(&mut self.words));
        }
    }
}

impl Chunk {
    fn new(words: usize) -> Self {
        let is_whole = words == CHUNK_WORDS;
        let mut spare = is_whole.then(|| SPARE.take(words * size_of::<Cell>())).flatten();
        spare.iter_mut().for_each(|cells| cells.zero());
        let (halves, bytes) = Default::default();
        Self { words: spare.unwrap_or_else(|| zeroed(words)), halves, bytes }
    }

    /// Visits the cells of an aligned word, half or byte.
    #[inline(always)]
    fn visit(&self, offset: usize, bytes: u64, mut visit: impl FnMut(&Cell)) {
        let Some(word) = self.words.get(offset / WORD_BYTES as usize) else { return };
        if bytes == WORD_BYTES && !word.is_split() {
            return visit(word);
        }
        let halves = self.halves.get_or_init(|| zeroed(2 * self.words.len()));
        if !word.is_split() {
            word.split_into(&halves[offset / WORD_BYTES as usize * 2..][..2]);
        }
        for place in offset / 2..(offset + bytes as usize).div_ceil(2) {
            let half = &halves[place];
            if bytes >= HALF_BYTES && !half.is_split() {
                visit(half);
                continue;
            }
            let pair = &self.bytes.get_or_init(|| zeroed(2 * halves.len()))[2 * place..][..2];
            if !half.is_split() {
                half.split_into(pair);
            }
            let touched = if bytes >= HALF_BYTES { pair } else { &pair[offset % 2..][..1] };
            for byte in touched {
                visit(byte);
            }
        }
    }
}

pub struct Cells {
    chunks: Box<[OnceLock<Box<Chunk>>]>,
    bytes: u64,
}

impl Cells {
    pub fn new(bytes: u64) -> Self {
        Self { chunks: (0..bytes.div_ceil(CHUNK_BYTES)).map(|_| OnceLock::new()).collect(), bytes }
    }

    #[inline(always)]
    fn chunk(&self, offset: u64) -> Option<&Chunk> {
        let new = || {
            let bytes = (self.bytes - offset / CHUNK_BYTES * CHUNK_BYTES).min(CHUNK_BYTES);
            Box::new(Chunk::new(bytes.div_ceil(WORD_BYTES) as usize))
        };
        Some(self.chunks.get((offset / CHUNK_BYTES) as usize)?.get_or_init(new))
    }

    /// Visits the cells of an access of `BYTES`, a power of two to which `offset` is aligned. It tells
    /// how far into the access the word of each lies.
    #[inline(always)]
    pub fn visit_aligned<const BYTES: u64>(&self, offset: u64, mut visit: impl FnMut(&Cell, u64)) {
        let Some(chunk) = self.chunk(offset) else { return };
        for word in 0..BYTES.div_ceil(WORD_BYTES) {
            let within = offset % CHUNK_BYTES / BYTES * BYTES + word * WORD_BYTES;
            chunk.visit(
                within as usize,
                BYTES.min(WORD_BYTES),
                #[inline(always)]
                |cell| visit(cell, word * WORD_BYTES),
            );
        }
    }

    /// The cells of some whole words, if they lie side by side and none is split.
    #[inline(always)]
    pub fn whole_words(&self, Range { start, end }: Range<u64>) -> Option<&[Cell]> {
        let first = (start % CHUNK_BYTES / WORD_BYTES) as usize;
        let chunk = self.chunk(start).filter(|chunk| chunk.halves.get().is_none())?;
        chunk.words.get(first..first + ((end - start) / WORD_BYTES) as usize)
    }

    /// Visits the cells of any bytes, and tells the offset of each.
    pub fn visit(&self, offsets: Range<u64>, mut visit: impl FnMut(&Cell, u64)) {
        let mut at = offsets.start;
        while at < offsets.end {
            let fits = |bytes: &u64| at.is_multiple_of(*bytes) && at + bytes <= offsets.end;
            let bytes = [WORD_BYTES, HALF_BYTES].into_iter().find(fits).unwrap_or(1);
            let Some(chunk) = self.chunk(at) else { return };
            // Whole words follow each other until the chunk or the range ends.
            let end = offsets.end.min((at + 1).next_multiple_of(CHUNK_BYTES));
            let count = if bytes == WORD_BYTES { (end - at) / WORD_BYTES } else { 1 };
            for _ in 0..count {
                chunk.visit(
                    (at % CHUNK_BYTES) as usize,
                    bytes,
                    #[inline(always)]
                    |cell| visit(cell, at),
                );
                at += bytes;
            }
        }
    }

    /// As `visit`, but passes over the chunks that nothing has touched.
    pub fn visit_touched(&self, offsets: Range<u64>, mut visit: impl FnMut(&Cell, u64)) {
        for index in offsets.start / CHUNK_BYTES..offsets.end.div_ceil(CHUNK_BYTES) {
            if self.chunks.get(index as usize).is_some_and(|chunk| chunk.get().is_some()) {
                let (start, end) = (index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES);
                self.visit(offsets.start.max(start)..offsets.end.min(end), &mut visit);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn each_byte_keeps_its_last_write(writes in prop::collection::vec((0..24u64, 1..9u64), 1..12)) {
            let (start, cells) = (CHUNK_BYTES - 16, Cells::new(CHUNK_BYTES + 16));
            let mut expected = [0; 32];
            for (stamp, (offset, bytes)) in (1..).zip(writes) {
                let offsets = start + offset..start + offset + bytes;
                cells.visit(offsets, |cell, _| cell.exclusive.set(Record::first_at(stamp)));
                expected[offset as usize..][..bytes as usize].fill(stamp);
            }
            for (offset, stamp) in (start..).zip(expected) {
                let mut found = Vec::new();
                cells.visit_aligned::<1>(offset, |cell, _| found.push(cell.exclusive.get().stamp()));
                prop_assert_eq!(found, [stamp]);
            }
        }
    }
}
