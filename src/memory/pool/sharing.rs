//! Pools across processes. The descriptor of a pool has a slot for each chunk, so a pointer is
//! just an offset. The importer maps the chunks of each pointer for as long as it has that pointer.

use std::collections::HashMap;
use std::os::fd::RawFd;
use std::sync::{Arc, Weak};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Pool;
use super::arena::Arena;
use super::free_list::CHUNK_BYTES;
use super::supply::slot;
use crate::check::{self, Note};
use crate::error::{Error, Result, ensure};
use crate::hw::{BIG_PAGE_BYTES, FdExport, Reservation};
use crate::lock::{Mutex, rank};
use crate::memory::physical::{ExportId, Origin, Purpose};
use crate::memory::{Allocation, Backing, Kind, find, prune_when_full, registry};

pub(super) const PURPOSE: Purpose = *b"ferrule pool 1  ";

/// Names an allocation of an exported pool.
#[derive(Clone, Copy, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PointerTicket {
    pool: ExportId,
    allocation: u64,
    offset: u64,
    bytes: u64,
}

pub(super) struct Imports {
    export: FdExport,
    /// The pool's identity in the handles of its exported pointers.
    pool: ExportId,
    pointers: HashMap<PointerTicket, (Allocation, Weak<Mutex<Arena, rank::PoolArena>>)>,
}

impl Imports {
    pub fn arenas(&self) -> Vec<Arc<Mutex<Arena, rank::PoolArena>>> {
        self.pointers.values().filter_map(|(_, arena)| arena.upgrade()).collect()
    }
}

impl Pool {
    pub fn export(&self) -> Result<RawFd> {
        ensure!(self.origin.is_shareable, Error::InvalidValue);
        self.supply(&mut self.state.lock())?.export(self.origin)
    }

    pub fn import(fd: RawFd) -> Result<Arc<Self>> {
        let (origin, export, label) = Origin::import(PURPOSE, fd)?;
        Self::new(origin, 0, Some(Imports { export, pool: label.id, pointers: HashMap::new() }))
    }

    pub fn export_pointer(address: u64) -> Result<PointerTicket> {
        check::tell(|| Note::Export { address });
        let found = find(address).ok_or(Error::InvalidValue)?;
        let Kind::Pooled { pool, .. } = found.kind else { return Err(Error::InvalidValue) };
        let pool = Self::get(pool)?;
        let state = &mut *pool.state.lock();
        let supply = pool.supply(state)?;
        let pool = supply.export_id().ok_or_else(|| {
            Error::InvalidValue.because("a pointer can be exported only after its pool")
        })?;
        let offset = found.base - supply.arena.address();
        Ok(PointerTicket { pool, allocation: found.id, offset, bytes: found.bytes })
    }

    pub fn import_pointer(&self, ticket: PointerTicket) -> Result<u64> {
        let state = &mut *self.state.lock();
        let imports = state.imports.as_mut().filter(|imports| imports.pool == ticket.pool);
        let imports =
            imports.ok_or_else(|| Error::InvalidValue.because("the pointer is another pool's"))?;
        prune_when_full(&mut imports.pointers, |(_, arena)| arena.strong_count() > 0);
        let known = imports.pointers.get(&ticket);
        if let Some((known, _)) = known.filter(|(known, _)| registry::reopen(known)) {
            return Ok(known.base);
        }

        let inside = ticket.offset % CHUNK_BYTES;
        let bytes = (inside + ticket.bytes).next_multiple_of(CHUNK_BYTES);
        let mut arena =
            Arena::new(self.origin.owner(), Reservation::new(bytes, BIG_PAGE_BYTES)?, false)?;
        arena.back(&arena.missing(&(0..bytes)), state.rights, |offset| {
            imports.export.get(slot(ticket.offset + offset)?, CHUNK_BYTES)
        })?;
        let (base, arena) = (arena.address() + inside, Arc::new(Mutex::new(arena)));
        let (user, mapping) = (Arc::downgrade(&arena), Box::new(arena));
        self.publish(state.rights, base, ticket.bytes, Backing::Opened { count: 1, mapping });
        imports.pointers.extend(find(base).map(|allocation| (ticket, (allocation, user))));
        Ok(base)
    }
}
