//! The memory of a pool that this process made. Its free list, its arena and, once it has been exported,
//! the slots of its descriptor always agree on which chunks there are.

use std::ops::Range;
use std::os::fd::RawFd;

use super::arena::Arena;
use super::free_list::{CHUNK_BYTES, FreeList};
use super::sharing::PURPOSE;
use crate::device::Device;
use crate::error::{Error, Result, ensure};
use crate::hw::{BIG_PAGE_BYTES, FdExport, Gpu, Reservation, page_bytes};
use crate::memory::physical::{ExportId, Origin, Residence};
use crate::memory::{Location, Rights};

pub struct PoolMemory {
    pub free_list: FreeList,
    pub arena: Arena,
    /// Owns every chunk.
    gpu: &'static Gpu,
    /// All the memory that its location has.
    capacity: u64,
    export: Option<(FdExport, ExportId)>,
}

/// The slot of the chunk at an offset.
pub fn slot(offset: u64) -> Result<u16> {
    u16::try_from(offset / CHUNK_BYTES).or(Err(Error::InvalidValue))
}

impl PoolMemory {
    pub fn new(origin: Origin, limit: u64) -> Result<Self> {
        // SAFETY: the call only reads a number.
        let host_bytes = page_bytes() * unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as u64;
        let video_bytes = |device: &Device| Ok(device.gpu.properties()?.memory_bytes);
        let capacity = match origin.location {
            _ if origin.is_managed() => {
                host_bytes + Device::all().iter().map(video_bytes).sum::<Result<u64>>()?
            }
            Location::Device(device) => video_bytes(device)?,
            Location::Host { .. } => host_bytes,
        };
        // The pool reserves twice its size in addresses, so fragmentation seldom exhausts them.
        let chunks = 2 * capacity.min(limit).div_ceil(CHUNK_BYTES);
        let addresses =
            Reservation::up_to(chunks.min(u16::MAX.into()), CHUNK_BYTES, BIG_PAGE_BYTES)?;
        let gpu = origin.owner();
        let free_list = FreeList::new(addresses.bytes());
        let arena = Arena::new(gpu, addresses, origin.is_managed())?;
        Ok(Self { free_list, arena, gpu, capacity, export: None })
    }

    /// Gives memory to all of a range, or changes nothing.
    pub fn back(
        &mut self,
        range: &Range<u64>,
        origin: Origin,
        limit: u64,
        rights: Rights,
    ) -> Result<()> {
        let missing = self.arena.missing(range);
        let more = missing.len() as u64 * CHUNK_BYTES;
        let max = limit.min(self.capacity).next_multiple_of(CHUNK_BYTES);
        ensure!(self.arena.backed_bytes() + more <= max, Error::OutOfMemory);
        match origin.residence {
            Residence::Pinned => {
                if let Some(device) = origin.location.device().filter(|_| missing.len() > 1) {
                    ensure!(more <= device.gpu.free_bytes()?, Error::OutOfMemory);
                }
                self.arena
                    .back(&missing, rights, |_| origin.allocate_through(self.gpu, CHUNK_BYTES))
            }
            Residence::Managed => self.arena.back_managed(&missing, Some(origin.location)),
            Residence::ManagedAnywhere => self.arena.back_managed(&missing, None),
        }?;
        if let Err(error) = missing.iter().try_for_each(|&offset| self.update_slot(offset)) {
            missing.into_iter().for_each(|offset| self.remove(offset));
            return Err(error);
        }
        missing.into_iter().for_each(|offset| self.free_list.add_chunk(offset));
        Ok(())
    }

    pub fn shrink(&mut self, chunks_to_keep: u64) {
        self.free_list.sweep();
        let excess = (self.arena.backed_bytes() / CHUNK_BYTES).saturating_sub(chunks_to_keep);
        self.free_list.remove_chunks(excess as usize).into_iter().for_each(|at| self.remove(at));
    }

    fn remove(&mut self, offset: u64) {
        self.arena.remove(offset);
        // A failure has been reported, and the memory then lasts until the slot is used again.
        let _ = self.update_slot(offset);
    }

    fn update_slot(&self, offset: u64) -> Result<()> {
        let Some((export, _)) = &self.export else { return Ok(()) };
        export.set(slot(offset)?, self.arena.physical(offset))
    }

    pub fn export_id(&self) -> Option<ExportId> {
        self.export.as_ref().map(|&(_, id)| id)
    }

    pub fn export(&mut self, origin: Origin) -> Result<RawFd> {
        if let Some((export, _)) = &self.export {
            return export.hand_out();
        }
        let slots = slot(self.arena.span().end - self.arena.address())?;
        let (export, label) = origin.export(self.gpu, PURPOSE, slots, CHUNK_BYTES)?;
        self.arena.offsets().try_for_each(|at| export.set(slot(at)?, self.arena.physical(at)))?;
        self.export.insert((export, label.id)).0.hand_out()
    }
}
