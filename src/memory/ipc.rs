//! Allocations of `cuMemAlloc` that other processes open by a handle. What is shared is the block
//! that the allocation lies in, of which the importer maps only the pages that it touches.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Allocation, Backing, Kind, Location, Rights, find, prune_when_full, registry};
use crate::check::{self, Note};
use crate::core::{ContextCore, Piece};
use crate::device::{self, Device};
use crate::error::{Error, Result};
use crate::hw::{
    Access, BIG_PAGE_BYTES, IpcExport, IpcHandle, MemoryWindow, Reservation, page_bytes,
};
use crate::lock::{Mutex, rank};

/// By ticket and context id. An entry that no longer matches the registry has been closed.
type Opened = HashMap<(MemoryTicket, u64), Allocation>;

static OPENED: LazyLock<Mutex<Opened, rank::IpcMemory>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct MemoryTicket {
    block: IpcHandle,
    gpu: [u8; 16],
    offset: u64,
    bytes: u64,
}

pub struct Exported {
    /// `None` if only dma-bufs have been made of it.
    ipc: Option<(MemoryTicket, IpcExport)>,
    // Dropped last, so that the handle never opens the pages' next user.
    pub(super) piece: Piece,
}

impl Backing {
    /// Marks memory of `cuMemAlloc` as known outside the process, so that its block is not kept for
    /// another allocation once it is freed.
    pub(super) fn exported(&mut self, kind: Kind) -> Result<&mut Exported> {
        *self = match std::mem::replace(self, Self::Borrowed) {
            Self::Piece(piece) if kind == Kind::Device => {
                Self::Exported(Box::new(Exported { ipc: None, piece }))
            }
            other => other,
        };
        match self {
            Self::Exported(exported) => Ok(exported),
            _ => Err(Error::InvalidValue.because("this is no memory of cuMemAlloc")),
        }
    }
}

pub fn export(address: u64) -> Result<MemoryTicket> {
    check::tell(|| Note::Export { address });
    registry::change_with_backing(address, |allocation, backing| {
        let exported = backing.exported(allocation.kind)?;
        if let Some((ticket, _)) = exported.ipc {
            return Ok(ticket);
        }
        let export = exported.piece.export(allocation.device.gpu)?;
        let ticket = MemoryTicket {
            block: export.handle(),
            gpu: allocation.device.gpu.uuid,
            offset: allocation.base - allocation.block.0,
            bytes: allocation.bytes,
        };
        exported.ipc = Some((ticket, export));
        allocation.syncs_memory_operations = true;
        Ok(ticket)
    })?
}

/// Maps the memory for the device of `context`, whichever device it lies on.
pub fn open(context: &ContextCore, ticket: MemoryTicket) -> Result<u64> {
    let mut opened = OPENED.lock();
    prune_when_full(&mut opened, |own| find(own.base).is_some_and(|found| found.id == own.id));
    if let Some(known) = opened.get(&(ticket, context.id)).filter(|known| registry::reopen(known)) {
        return Ok(known.base);
    }

    // Only an allocation that has its block to itself is larger than half a big page.
    let unit = if ticket.bytes > BIG_PAGE_BYTES / 2 { BIG_PAGE_BYTES } else { page_bytes() };
    let inside = ticket.offset % unit;
    let (offset, bytes) = (ticket.offset - inside, (inside + ticket.bytes).next_multiple_of(unit));
    let physical =
        ticket.block.import(device::gpu_with_uuid(ticket.gpu)?, false, offset + bytes)?;
    let addresses = Reservation::new(bytes, unit)?;
    let (start, base) = (addresses.address(), addresses.address() + inside);
    let window = MemoryWindow::new(Arc::new(physical), offset, start, bytes)?;
    window.allow(context.device.gpu, Some(Access::ReadWrite))?;

    let allocation = Allocation {
        // A hidden GPU has no ordinal for pointer queries to give.
        device: Device::with_uuid(ticket.gpu).unwrap_or(context.device),
        rights: Rights::only(Location::Device(context.device)),
        block: (start, bytes),
        syncs_memory_operations: true,
        ..Allocation::new(context, Kind::Imported, base, ticket.bytes)
    };
    let mapping = Box::new((window, addresses));
    registry::insert(allocation, Backing::Opened { count: 1, mapping });
    opened.extend(find(base).map(|allocation| ((ticket, context.id), allocation)));
    Ok(base)
}

pub fn close(base: u64) -> Result<()> {
    super::free(base, |kind| kind == Kind::Imported)
}
