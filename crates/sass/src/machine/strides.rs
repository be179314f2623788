//! Foresees a warp's next accesses to global memory.
//!
//! The host's own prefetchers see one instruction that jumps about, and stop at the end of a page. But
//! an instruction of a warp tends to move by the same stride each time, also from one block to the next.

use crate::inst::INSTRUCTION_BYTES;

const ENTRIES: usize = 16;

/// For some instructions, the last host address and the stride that led there.
#[derive(Default)]
pub struct Strides([(usize, usize); ENTRIES]);

impl Strides {
    /// Notes an access. Returns the stride to the next one, if the last two strides were equal.
    #[inline(always)]
    pub fn predict(&mut self, pc: u64, address: usize) -> Option<usize> {
        let (last, earlier) = &mut self.0[(pc / INSTRUCTION_BYTES) as usize % ENTRIES];
        let stride = address.wrapping_sub(std::mem::replace(last, address));
        (std::mem::replace(earlier, stride) == stride && stride != 0).then_some(stride)
    }
}
