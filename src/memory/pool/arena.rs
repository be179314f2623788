//! The addresses of a pool, and the chunks of memory that are mapped there.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::free_list::{CHUNK_BYTES, chunks_of};
use crate::error::Result;
use crate::hw::{Gpu, Physical, Reservation, WindowRange};
use crate::memory::managed::PoolChunk;
use crate::memory::physical::Mapped;
use crate::memory::{Location, Rights};

pub struct Arena {
    // Dropped in this order.
    /// By offset.
    chunks: BTreeMap<u64, Chunk>,
    /// `None` for managed memory, of which each chunk is a range to UVM.
    range: Option<WindowRange>,
    addresses: Reservation,
}

enum Chunk {
    Pinned(Mapped),
    Managed { _memory: PoolChunk },
}

impl Chunk {
    fn mapped(&mut self) -> Option<&mut Mapped> {
        match self {
            Self::Pinned(mapped) => Some(mapped),
            Self::Managed { .. } => None,
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if let Some(mapped) = self.mapped() {
            // A failure has been reported, and the memory then lasts until its place is used again.
            let _ = mapped.set_rights(Rights::default());
        }
    }
}

impl Arena {
    /// `addresses` are whole chunks, and aligned to the big page.
    pub fn new(gpu: &'static Gpu, addresses: Reservation, is_managed: bool) -> Result<Self> {
        let range = (!is_managed).then(|| WindowRange::new(gpu, &addresses)).transpose()?;
        Ok(Self { chunks: BTreeMap::new(), range, addresses })
    }

    pub fn address(&self) -> u64 {
        self.addresses.address()
    }

    pub fn span(&self) -> Range<u64> {
        self.address()..self.address() + self.addresses.bytes()
    }

    pub fn backed_bytes(&self) -> u64 {
        self.chunks.len() as u64 * CHUNK_BYTES
    }

    /// The chunks of a range that have no memory.
    pub fn missing(&self, range: &Range<u64>) -> Vec<u64> {
        chunks_of(range).filter(|offset| !self.chunks.contains_key(offset)).collect()
    }

    /// Maps what `get` gives at each of the offsets, or at none.
    pub fn back(
        &mut self,
        offsets: &[u64],
        rights: Rights,
        get: impl Fn(u64) -> Result<Physical>,
    ) -> Result<()> {
        self.fill(offsets, |arena, offset| {
            let range = arena.range.as_ref().expect("an arena of pinned memory");
            let window = range.window(Arc::new(get(offset)?), arena.address() + offset);
            // SAFETY: the window shows a whole chunk, and is dropped before our addresses.
            let mut chunk = Chunk::Pinned(unsafe { Mapped::new(window) });
            chunk.mapped().map_or(Ok(()), |mapped| mapped.set_rights(rights)).map(|()| chunk)
        })
    }

    /// As `back`, with managed memory.
    pub fn back_managed(&mut self, offsets: &[u64], preferred: Option<Location>) -> Result<()> {
        self.fill(offsets, |arena, offset| {
            let start = arena.address() + offset;
            // SAFETY: `fill` passes only vacant places, and a chunk is dropped before our addresses.
            let memory = unsafe { PoolChunk::new(start..start + CHUNK_BYTES, preferred) }?;
            Ok(Chunk::Managed { _memory: memory })
        })
    }

    fn fill(&mut self, offsets: &[u64], make: impl Fn(&Self, u64) -> Result<Chunk>) -> Result<()> {
        let place = |&offset: &u64| {
            assert!(offset < self.addresses.bytes() && !self.chunks.contains_key(&offset));
            Ok((offset, make(self, offset)?))
        };
        let fresh = offsets.iter().map(place).collect::<Result<Vec<_>>>()?;
        self.chunks.extend(fresh);
        Ok(())
    }

    pub fn remove(&mut self, offset: u64) {
        self.chunks.remove(&offset);
    }

    pub fn physical(&self, offset: u64) -> Option<&Physical> {
        let Chunk::Pinned(mapped) = self.chunks.get(&offset)? else { return None };
        Some(mapped.window.physical())
    }

    pub fn offsets(&self) -> impl Iterator<Item = u64> {
        self.chunks.keys().copied()
    }

    pub fn windows(&mut self) -> impl Iterator<Item = &mut Mapped> {
        self.chunks.values_mut().filter_map(Chunk::mapped)
    }
}
