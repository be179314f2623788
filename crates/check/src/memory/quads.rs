//! One cell for a *quad* of four words, for as long as weak accesses fill it.
//!
//! Most of global memory is only ever reached so: by one lane's vector, or by neighbouring lanes together.
//! A cell for each word would take four times the room and the time. Nothing is lost, since a quad's
//! record says which lane had which byte.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::cells::WORD_BYTES;
use super::record::{Cell, Record};
use super::spare::Recycled;

pub const QUAD_BYTES: u64 = 16;

/// Those of one chunk. By default there are none.
#[derive(Default)]
pub struct Quads {
    cells: Recycled<Cell>,
    is_split: AtomicBool,
}

impl Quads {
    pub fn new(cells: Recycled<Cell>) -> Self {
        Self { cells, is_split: AtomicBool::new(false) }
    }

    /// Whether `visit` returns true, and what it has recorded will reach the words. Another thread may
    /// be splitting the quads meanwhile.
    #[inline(always)]
    pub fn visit(&self, offset: u64, visit: impl FnOnce(&Cell) -> bool) -> bool {
        let is_whole = || !self.is_split.load(Relaxed);
        let Some(cell) = self.cells.get((offset / QUAD_BYTES) as usize) else { return false };
        is_whole() && visit(cell) && is_whole()
    }

    /// Ends their use. Gives the offset, the size and the records of each word, half or byte that has any.
    #[inline(always)]
    pub fn split(&self, mut take: impl FnMut(u64, u64, [Record; 3])) {
        self.is_split.store(true, SeqCst);
        for (start, cell) in (0..).step_by(QUAD_BYTES as usize).zip(self.cells.iter()) {
            let records = cell.records();
            let made = records.into_iter().filter(|&record| record != Record::NONE);
            let Some(narrowest) = made.map(Record::width).min() else { continue };
            let bytes = narrowest.min(WORD_BYTES);
            for offset in (0..QUAD_BYTES).step_by(bytes as usize) {
                take(start + offset, bytes, records.map(|record| record.at_byte(offset)));
            }
        }
    }
}
