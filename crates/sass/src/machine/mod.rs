//! What a warp sees outside itself: the launch, its block, and the address spaces.

mod batch;
mod coalesce;
mod element;
mod moves;
mod port;
mod strides;
mod tensor_memory;
mod tiles;

use std::sync::atomic::Ordering;

pub use self::batch::{Batch, Cell, Direction, Part};
pub use self::element::{Element, Size};
pub use self::port::{Place, Via};
pub use self::strides::Strides;
pub use self::tensor_memory::{
    QUARTER_LANES, TENSOR_LANES, TENSOR_UNITS, TensorMemory, TensorPlace,
};
pub use self::tiles::Chunk;
use crate::compile::Environment;
use crate::fault::{FaultKind, Space};
use crate::grid::Grid;
use crate::lanes::{LANES, Lanes};
use crate::memory::{Access, Memory, Span};
use crate::observer::{Event, Observer, Origin};

/// A shared address holds a block's rank in its cluster above this many bits of offset.
pub const SHARED_OFFSET_BITS: u32 = 24;
/// The widest access, and so the alignment of every buffer.
pub const MAX_ACCESS_BYTES: u32 = 16;
const TLB_ENTRIES: usize = 16;

/// Which block a warp belongs to.
#[derive(Clone, Copy, Debug, Default)]
pub struct BlockId {
    /// `blockIdx`.
    pub index: [u32; 3],
    /// Its place in its cluster.
    pub rank: u32,
    pub sm: u32,
}

/// The shared memory of a cluster's blocks.
#[derive(Default)]
pub struct SharedMemory {
    /// In rows, to be aligned with the host's cache lines.
    storage: Vec<Lanes>,
    blocks: u32,
    block_bytes: u32,
}

impl SharedMemory {
    pub fn reset(&mut self, blocks: u32, bytes: u32) {
        (self.blocks, self.block_bytes) = (blocks, bytes.next_multiple_of(MAX_ACCESS_BYTES));
        let rows = (blocks as usize * self.block_bytes as usize).div_ceil(size_of::<Lanes>());
        self.storage.resize(rows.max(self.storage.len()), Lanes::default());
    }

    #[inline(always)]
    fn block(&mut self, rank: u32) -> *mut u8 {
        let offset = rank as usize * self.block_bytes as usize;
        self.storage.as_mut_ptr().cast::<u8>().wrapping_add(offset)
    }

    #[inline(always)]
    fn locate(&mut self, address: u32, bytes: u32) -> Option<*mut u8> {
        let (rank, offset) = (Machine::owner(address.into()), Machine::in_block(address, 0));
        let is_inside = rank < self.blocks && offset + bytes <= self.block_bytes;
        is_inside.then(|| self.block(rank).wrapping_add(offset as usize))
    }
}

/// How the 16-byte chunks of a matrix change places in shared memory, to spread over its banks.
#[derive(Clone, Copy)]
pub struct Swizzle {
    /// 32, 64 or 128; or 16, for no change.
    pub row_bytes: u32,
    /// The bytes that stay together: 16, or from Blackwell on also 32 or 64.
    pub atom_bytes: u32,
    /// The 128-byte line at which the pattern begins.
    pub first_line: u32,
}

impl Swizzle {
    #[inline(always)]
    pub fn apply(self, address: u32) -> u32 {
        const LINE_BYTES: u32 = 128;
        let line = (address / LINE_BYTES).wrapping_sub(self.first_line);
        address ^ line.wrapping_mul(self.atom_bytes) & (self.row_bytes - 1)
    }
}

/// The local memory of a warp: each lane's stack and then its low region. Allocated on first use.
#[derive(Default)]
pub struct LocalMemory(Vec<u128>);

impl LocalMemory {
    /// The stack of lane 0, by local address, and the distance from one lane's memory to the next.
    #[inline(always)]
    fn stack(&mut self, grid: &Grid) -> (Span, u32) {
        let window = grid.local_window_bytes();
        let high = grid.local_high_bytes.min(window).next_multiple_of(MAX_ACCESS_BYTES);
        let low = grid.local_low_bytes.min(window).next_multiple_of(MAX_ACCESS_BYTES);
        let quads = ((high + low) / MAX_ACCESS_BYTES) as usize * LANES;
        if self.0.len() < quads {
            self.0 = vec![0; quads];
        }
        let base = u64::from(window - high);
        (Span { base, len: high.into(), host: self.0.as_mut_ptr().cast() }, high + low)
    }

    fn locate(&mut self, grid: &Grid, lane: usize, address: u64) -> Option<*mut u8> {
        let (stack, stride) = self.stack(grid);
        let offset = if stack.contains(address) {
            address - stack.base
        } else {
            Some(stack.len + address).filter(|&offset| offset < stride.into())?
        };
        Some(stack.host.wrapping_add(lane * stride as usize + offset as usize))
    }
}

/// Recent spans for each kind of access, the latest first.
pub struct Tlb([[Span; TLB_ENTRIES]; 3]);

impl Default for Tlb {
    fn default() -> Self {
        Self([[Span { base: 0, len: 0, host: std::ptr::null_mut() }; _]; _])
    }
}

/// The surroundings of the running warp.
pub struct Machine<'a> {
    pub grid: &'a Grid,
    pub block: BlockId,
    pub environment: Environment,
    /// Where compiled code keeps what is in no register. Nothing stays there between fragments.
    pub slots: &'a mut Vec<Lanes>,
    memory: &'a dyn Memory,
    shared: &'a mut SharedMemory,
    /// By rank.
    tensor: &'a mut [TensorMemory],
    /// How many of the grid's other clusters this one has cancelled.
    cancelled: &'a mut u64,
    tlb: &'a mut Tlb,
    pub observer: Option<&'a mut dyn Observer>,
    /// The running instruction. It is kept up to date only for an observer.
    pub origin: Origin,
}

impl<'a> Machine<'a> {
    pub fn new(
        grid: &'a Grid,
        (memory, tlb): (&'a dyn Memory, &'a mut Tlb),
        slots: &'a mut Vec<Lanes>,
        shared: &'a mut SharedMemory,
        tensor: &'a mut [TensorMemory],
        cancelled: &'a mut u64,
        observer: Option<&'a mut dyn Observer>,
    ) -> Self {
        let (block, origin) = Default::default();
        let environment = Environment::new(grid);
        Self {
            grid,
            block,
            environment,
            slots,
            memory,
            shared,
            tensor,
            cancelled,
            tlb,
            observer,
            origin,
        }
    }

    /// Comes before a warp of `block` runs.
    #[inline(always)]
    pub fn enter(&mut self, block: BlockId) {
        let [x, y, z] = block.index;
        (self.block, self.environment.block) = (block, [x, y, z, block.rank]);
    }

    /// Keeps the next cluster from starting, if there is one, and gives its first block's index.
    pub fn cancel_cluster(&mut self) -> Option<[u32; 3]> {
        let index = self.grid.next_cluster.as_ref()?.fetch_add(1, Ordering::Relaxed);
        (index < self.grid.cluster_count()).then(|| {
            *self.cancelled += 1;
            self.grid.first_block(index)
        })
    }

    pub fn is_observed(&self) -> bool {
        self.observer.is_some()
    }

    /// Tells the observer, if there is one.
    #[inline(always)]
    pub fn report(&mut self, event: impl FnOnce() -> Event) {
        if let Some(observer) = &mut self.observer {
            observer.observe(&self.origin, event());
        }
    }

    /// Makes accesses that the observer hears of in another way.
    #[inline(always)]
    pub fn unobserved<T>(&mut self, access: impl FnOnce(&mut Self) -> T) -> T {
        let observer = self.observer.take();
        let outcome = access(self);
        self.observer = observer;
        outcome
    }

    /// The span of global memory around `address`.
    #[inline(always)]
    fn global_span(&mut self, address: u64, access: Access) -> Result<Span, FaultKind> {
        match self.tlb.0[access as usize].iter().find(|span| span.contains(address)) {
            Some(span) => Ok(*span),
            None => self.translate(address, access),
        }
    }

    #[cold]
    fn translate(&mut self, address: u64, access: Access) -> Result<Span, FaultKind> {
        if self.classify(address).0 != Space::Global {
            return Err(FaultKind::InvalidAddressSpace { address });
        }
        let span = self.memory.translate(address, access);
        let span = span.map_err(|cause| FaultKind::Mmu { address, access, cause })?;
        let entries = &mut self.tlb.0[access as usize];
        entries.rotate_right(1);
        entries[0] = span;
        Ok(span)
    }

    /// This block's shared memory, by shared address.
    #[inline(always)]
    fn shared_span(&mut self) -> Span {
        Span {
            base: u64::from(self.block.rank) << SHARED_OFFSET_BITS,
            len: self.shared.block_bytes.into(),
            host: self.shared.block(self.block.rank),
        }
    }

    /// The space that a generic address lies in, and the address within that space.
    #[inline(always)]
    pub fn classify(&self, address: u64) -> (Space, u64) {
        let shared = address.wrapping_sub(self.grid.shared_window);
        let local = address.wrapping_sub(self.grid.local_window);
        if shared < self.grid.limits().shared_window_bytes && self.grid.shared_window != 0 {
            (Space::Shared, shared)
        } else if local < self.grid.limits().local_window_bytes && self.grid.local_window != 0 {
            (Space::Local, local)
        } else {
            (Space::Global, address)
        }
    }

    /// The rank of the block that a shared address belongs to.
    pub fn owner(shared_address: u64) -> u32 {
        (shared_address >> SHARED_OFFSET_BITS) as u32
    }

    /// The same place as `shared_address` in the block with another rank.
    pub fn in_block(shared_address: u32, rank: u32) -> u32 {
        (rank << SHARED_OFFSET_BITS) | (shared_address % (1 << SHARED_OFFSET_BITS))
    }

    /// The full address of a place in this block's shared memory, which may leave out the rank.
    #[inline(always)]
    fn own_shared(&self, address: u32) -> Result<u32, FaultKind> {
        if ![0, self.block.rank].contains(&Self::owner(address.into())) {
            return Err(FaultKind::OutOfRange { space: Space::Shared, address: address.into() });
        }
        Ok(Self::in_block(address, self.block.rank))
    }

    /// Reads `bytes` (a power of two, up to 8) from a constant bank.
    #[inline(always)]
    pub fn constant(&self, bank: u32, offset: u32, bytes: usize) -> Result<u64, FaultKind> {
        let data = self.grid.banks.get(bank as usize).and_then(Option::as_deref);
        let data = data.and_then(|data| data.get(offset as usize..)?.get(..bytes));
        match data.filter(|_| offset as usize & (bytes - 1) == 0) {
            Some(&[a, b, c, d]) => Ok(u32::from_le_bytes([a, b, c, d]).into()),
            Some(&[a, b, c, d, e, f, g, h]) => Ok(u64::from_le_bytes([a, b, c, d, e, f, g, h])),
            Some(data) => Ok(data.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))),
            None => Err(FaultKind::InvalidConstant { bank, offset }),
        }
    }
}
