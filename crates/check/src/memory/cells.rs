//! For each word of some memory, the latest accesses of kernels to it.
//!
//! A chunk of memory starts with a cell for each quad, and gets one for each word when an access needs
//! that. A word is split into halves, and those into bytes, when an access covers only part of it. They
//! merge again when a wider access leaves them alike. Threads of the model share cells without locks. Each
//! record is whole, and two that arrive at the same instant may miss each other.

use std::ops::Range;
use std::sync::OnceLock;

use super::quads::{QUAD_BYTES, Quads};
use super::record::Cell;
use super::spare::{Recycled, Spare};

/// Memory is shadowed in pieces of this size, as they are touched.
const CHUNK_BYTES: u64 = 32 << 10;
pub const WORD_BYTES: u64 = 4;
const HALF_BYTES: u64 = 2;

static SPARE_WORDS: Spare<Box<[Cell]>> = Spare::new();
static SPARE_QUADS: Spare<Box<[Cell]>> = Spare::new();

struct Chunk {
    words: Recycled<Cell>,
    halves: OnceLock<Recycled<Cell>>,
    bytes: OnceLock<Recycled<Cell>>,
}

impl Chunk {
    /// Takes over the records of `quads`.
    fn new(words: Recycled<Cell>, quads: &Quads) -> Self {
        let chunk = Self { words, halves: OnceLock::new(), bytes: OnceLock::new() };
        quads.split(|offset, bytes, records| {
            chunk.visit(offset as usize, bytes, |cell| cell.set(records))
        });
        chunk
    }

    /// Visits the cells of an aligned word, half or byte.
    #[inline(always)]
    fn visit(&self, offset: usize, bytes: u64, mut visit: impl FnMut(&Cell)) {
        let Some(word) = self.words.get(offset / WORD_BYTES as usize) else { return };
        if bytes == WORD_BYTES && !word.is_split() {
            return visit(word);
        }
        let halves = self.halves.get_or_init(|| Recycled::zeroed(2 * self.words.len(), None));
        let own_halves = &halves.as_chunks().0[offset / WORD_BYTES as usize];
        if !word.is_split() {
            word.split_into(own_halves);
        }
        for place in offset / 2..(offset + bytes as usize).div_ceil(2) {
            let half = &halves[place];
            if bytes >= HALF_BYTES && !half.is_split() {
                visit(half);
                continue;
            }
            let all = self.bytes.get_or_init(|| Recycled::zeroed(2 * halves.len(), None));
            let pair = &all.as_chunks().0[place];
            if !half.is_split() {
                half.split_into(pair);
            }
            if bytes >= HALF_BYTES {
                for byte in pair {
                    visit(byte);
                }
                half.merge(pair);
            } else {
                visit(&pair[offset % 2]);
            }
        }
        if bytes == WORD_BYTES {
            word.merge(own_halves);
        }
    }
}

pub struct Cells {
    /// For each chunk that has been touched.
    quads: Box<[OnceLock<Box<Quads>>]>,
    /// For each whose quads have been split.
    chunks: Box<[OnceLock<Box<Chunk>>]>,
    bytes: u64,
}

impl Cells {
    pub fn new(bytes: u64) -> Self {
        let chunks = 0..bytes.div_ceil(CHUNK_BYTES);
        let quads = chunks.clone().map(|_| OnceLock::new()).collect();
        Self { quads, chunks: chunks.map(|_| OnceLock::new()).collect(), bytes }
    }

    /// A cell for each `unit` of a chunk's bytes. Only those of a whole chunk are worth keeping.
    fn zeroed(
        &self,
        index: usize,
        unit: u64,
        spare: &'static Spare<Box<[Cell]>>,
    ) -> Recycled<Cell> {
        let bytes = (self.bytes - index as u64 * CHUNK_BYTES).min(CHUNK_BYTES);
        Recycled::zeroed(bytes.div_ceil(unit) as usize, (bytes == CHUNK_BYTES).then_some(spare))
    }

    #[inline(always)]
    fn chunk(&self, offset: u64) -> Option<&Chunk> {
        let index = (offset / CHUNK_BYTES) as usize;
        Some(self.chunks.get(index)?.get_or_init(|| {
            let quads = self.quads[index].get_or_init(Box::default);
            Box::new(Chunk::new(self.zeroed(index, WORD_BYTES, &SPARE_WORDS), quads))
        }))
    }

    /// Whether the quad at `offset` no longer has a cell.
    #[inline(always)]
    pub fn is_split(&self, offset: u64) -> bool {
        self.chunks.get((offset / CHUNK_BYTES) as usize).is_none_or(|chunk| chunk.get().is_some())
    }

    /// Visits the cell of the quad at `offset`. Unless it has one and `visit` returns true, the access
    /// must go to the words.
    #[inline(always)]
    pub fn visit_quad(&self, offset: u64, visit: impl FnOnce(&Cell) -> bool) -> bool {
        let index = (offset / CHUNK_BYTES) as usize;
        let new = || Box::new(Quads::new(self.zeroed(index, QUAD_BYTES, &SPARE_QUADS)));
        let Some(quads) = self.quads.get(index) else { return false };
        quads.get_or_init(new).visit(offset % CHUNK_BYTES, visit)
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
        let chunk = self.chunk(start)?;
        let words = chunk.words.get(first..first + ((end - start) / WORD_BYTES) as usize)?;
        (chunk.halves.get().is_none() || !words.iter().any(Cell::is_split)).then_some(words)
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
            if self.quads.get(index as usize).is_some_and(|chunk| chunk.get().is_some()) {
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
    use crate::memory::Record;

    #[test]
    fn a_word_is_whole_again_once_its_bytes_agree() {
        let (cells, word) = (Cells::new(WORD_BYTES), 0..WORD_BYTES);
        cells.visit_aligned::<1>(2, |cell, _| cell.replace(Record::first_at(1)));
        cells.visit(word.clone(), |cell, _| cell.latest.set(Record::first_at(2)));
        assert!(cells.whole_words(word.clone()).is_none());
        cells.visit(word.clone(), |cell, _| cell.replace(Record::first_at(3)));
        let records = cells.whole_words(word).unwrap()[0].records();
        assert_eq!(records, [Record::first_at(3), Record::NONE, Record::NONE]);
    }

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
