//! Pinned buffers through which pageable memory is copied. They are taken when first needed. A
//! stream never waits for a buffer that another stream holds, since that one may be gated.

use parking_lot::Mutex;

use crate::MIB;
use crate::error::Result;
use crate::hw::Memory;
use crate::marker::{Point, WaitPolicy};
use crate::stream::Stream;

/// A stream with this many buffers in flight waits for its oldest.
const MOST_PER_STREAM: usize = 4;
/// Idle buffers beyond this many are freed.
const MOST_IDLE: usize = 8;

/// Each buffer, oldest first, with the end of the copy that used it last.
#[derive(Default)]
pub struct Staging(Mutex<Vec<(Memory, Point)>>);

impl Staging {
    pub const BUFFER_BYTES: u64 = MIB;

    pub(super) fn take(&self, stream: &Stream) -> Result<Memory> {
        loop {
            let mut buffers = self.0.lock();
            if let Some(idle) = buffers.iter().rposition(|(_, end)| end.is_reached()) {
                return Ok(buffers.remove(idle).0);
            }
            let own =
                buffers.iter().map(|&(_, end)| end).filter(|end| end.is_on(stream.last().timeline));
            let oldest = own.rev().nth(MOST_PER_STREAM - 1);
            drop(buffers);
            match oldest {
                Some(end) => stream.scheduler.wait(end.into(), WaitPolicy::Auto)?,
                None => return Memory::pinned(stream.scheduler.gpu, Self::BUFFER_BYTES),
            }
        }
    }

    /// Takes a buffer back, to be used again after `end`.
    pub(super) fn give(&self, buffer: Memory, end: Point) {
        let mut buffers = self.0.lock();
        buffers.push((buffer, end));
        if buffers.len() > MOST_IDLE && buffers[0].1.is_reached() {
            buffers.remove(0);
        }
    }
}
