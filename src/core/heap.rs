//! Cuts blocks of memory into allocations, so that small ones need no ioctl. A heap takes nothing
//! until it is used, and gives a block back once it is empty, except for one spare.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::Extents;
use crate::device::attributes::ALLOCATION_ALIGNMENT;
use crate::error::{Error, Result};
use crate::hw::{BIG_PAGE_BYTES, Gpu, IpcExport, Managed, Memory};
use crate::lock::{Mutex, rank};

/// Blocks are also aligned to this.
const BLOCK_BYTES: u64 = BIG_PAGE_BYTES;
/// A larger allocation gets memory of its own.
const MAX_SHARED: u64 = BLOCK_BYTES / 2;

pub struct Heap {
    gpu: &'static Gpu,
    get_block: fn(&'static Gpu, u64) -> Result<Block>,
    state: Mutex<State, rank::Heap>,
}

enum Block {
    Mapped(Memory),
    Managed(Managed),
}

impl Block {
    /// Its address and size.
    fn span(&self) -> (u64, u64) {
        match self {
            Self::Mapped(memory) => (memory.address(), memory.bytes()),
            Self::Managed(memory) => (memory.address(), memory.bytes()),
        }
    }
}

#[derive(Default)]
struct State {
    free: Extents,
    blocks: HashMap<u64, Block>,
    /// The block that was last left empty. It may have been used again since.
    spare: Option<Range<u64>>,
}

/// Part of a heap, aligned to 512 bytes. The GPU must have finished with it before it is dropped.
pub struct Piece(Inner);

enum Inner {
    Shared(Part),
    Own(Box<Block>),
}

struct Part {
    heap: Arc<Heap>,
    address: u64,
    bytes: u64,
}

fn block_around(address: u64) -> Range<u64> {
    let start = address - address % BLOCK_BYTES;
    start..start + BLOCK_BYTES
}

impl Heap {
    pub fn video(gpu: &'static Gpu) -> Arc<Self> {
        Self::new(gpu, |gpu, bytes| Memory::video_for_peers(gpu, bytes).map(Block::Mapped))
    }

    /// Video memory for arrays.
    pub fn images(gpu: &'static Gpu) -> Arc<Self> {
        Self::new(gpu, |gpu, bytes| Memory::images(gpu, bytes).map(Block::Mapped))
    }

    pub fn pinned(gpu: &'static Gpu) -> Arc<Self> {
        Self::new(gpu, |gpu, bytes| Memory::pinned(gpu, bytes).map(Block::Mapped))
    }

    pub fn slots(gpu: &'static Gpu) -> Arc<Self> {
        Self::new(gpu, |gpu, bytes| Memory::low_video(gpu, bytes).map(Block::Mapped))
    }

    pub fn methods(gpu: &'static Gpu) -> Arc<Self> {
        Self::new(gpu, |gpu, bytes| Memory::pushbuffers(gpu, bytes).map(Block::Mapped))
    }

    pub fn managed(gpu: &'static Gpu) -> Arc<Self> {
        Self::new(gpu, |gpu, bytes| Managed::new(gpu, bytes).map(Block::Managed))
    }

    fn new(gpu: &'static Gpu, get_block: fn(&'static Gpu, u64) -> Result<Block>) -> Arc<Self> {
        Arc::new(Self { gpu, get_block, state: Mutex::default() })
    }

    pub fn allocate(self: &Arc<Self>, bytes: u64) -> Result<Piece> {
        if bytes > MAX_SHARED {
            return Ok(Piece(Inner::Own(Box::new((self.get_block)(self.gpu, bytes)?))));
        }
        let bytes = bytes.max(1).next_multiple_of(ALLOCATION_ALIGNMENT.into());
        let mut state = self.state.lock();
        loop {
            if let Some(address) = state.free.take(bytes) {
                return Ok(Piece(Inner::Shared(Part { heap: self.clone(), address, bytes })));
            }
            let memory = (self.get_block)(self.gpu, BLOCK_BYTES)?;
            let block = block_around(memory.span().0);
            state.free.give(block.clone(), &block);
            state.blocks.insert(block.start, memory);
        }
    }

    fn free(&self, range: Range<u64>) {
        let block = block_around(range.start);
        let mut state = self.state.lock();
        if state.free.give(range, &block) == block
            && let Some(old) = state.spare.replace(block.clone())
            && old != block
            && state.free.has(&old)
        {
            state.blocks.remove(&old.start);
            state.free.remove(old);
        }
    }
}

impl Piece {
    pub fn address(&self) -> u64 {
        match &self.0 {
            Inner::Shared(part) => part.address,
            Inner::Own(block) => block.span().0,
        }
    }

    /// The address and size of the mapping that it lies in.
    pub fn block(&self) -> (u64, u64) {
        match &self.0 {
            Inner::Shared(part) => (block_around(part.address).start, BLOCK_BYTES),
            Inner::Own(block) => block.span(),
        }
    }

    /// Frees a piece of the video heap. If it has a block to itself, that is kept for a short while.
    pub fn keep(self, gpu: &'static Gpu) {
        if let Inner::Own(block) = self.0
            && let Block::Mapped(memory) = *block
        {
            memory.keep(gpu);
        }
    }

    /// Lets other processes open the block that it lies in.
    pub fn export(&self, gpu: &Gpu) -> Result<IpcExport> {
        self.with_memory(|memory| IpcExport::of_block(gpu, memory))
    }

    /// Shows `look` the block that it lies in. Fails for managed memory.
    pub fn with_memory<T>(&self, look: impl FnOnce(&Memory) -> Result<T>) -> Result<T> {
        let show = |block: &Block| match block {
            Block::Mapped(memory) => look(memory),
            Block::Managed(_) => Err(Error::InvalidValue),
        };
        match &self.0 {
            Inner::Shared(part) => show(&part.heap.state.lock().blocks[&self.block().0]),
            Inner::Own(block) => show(block),
        }
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.heap.free(self.address..self.address + self.bytes);
    }
}
