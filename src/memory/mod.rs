//! Memory as the program sees it: allocations, and copies between them.

mod copy;
mod copy_across;
mod copy_later;
mod copy_row;
mod copy_staged;
mod describe;
pub mod dma_buf;
pub mod external;
mod fill;
pub mod ipc;
mod location;
pub mod managed;
mod physical;
pub mod pool;
mod reclaim;
mod registered;
mod registry;
pub mod stream_operation;
mod transfer;
pub mod virtual_memory;

use std::collections::HashMap;
use std::hash::Hash;

pub use self::copy::{Copy, Extent, Side};
pub use self::copy_across::in_order_with;
pub use self::copy_row::Row;
pub use self::fill::Fill;
pub use self::location::{Grant, Location, MemoryOwner, Rights};
pub use self::physical::{Mapped, Origin, Residence};
pub use self::reclaim::reclaiming;
pub use self::registered::{register, unregister};
pub use self::registry::{
    Allocation, Backing, Kind, Traits, change, covering, describe_surroundings, find, free_all_of,
    insert, remove,
};
use crate::core::{ContextCore, Piece};
use crate::error::{Error, Result, ensure};

pub fn allocate(context: &ContextCore, bytes: u64) -> Result<u64> {
    ensure!(bytes > 0, Error::InvalidValue);
    let piece = reclaiming(|| context.video_heap.allocate(bytes))?;
    Ok(publish(context, Kind::Device, piece, bytes))
}

/// `flags` are those of `cuMemHostAlloc`.
pub fn allocate_pinned(context: &ContextCore, bytes: u64, flags: u32) -> Result<u64> {
    let piece = reclaiming(|| context.pinned_heap.allocate(bytes))?;
    Ok(publish(context, Kind::Pinned { flags }, piece, bytes))
}

fn publish(context: &ContextCore, kind: Kind, piece: Piece, bytes: u64) -> u64 {
    let allocation = Allocation {
        block: piece.block(),
        ..Allocation::new(context, kind, piece.address(), bytes)
    };
    insert(allocation, Backing::Piece(piece));
    allocation.base
}

/// Frees the allocation that starts at `base`, if `may_free` accepts its kind. As in CUDA, this
/// first waits for all the work of the allocation's context, and of those known to use it.
pub fn free(base: u64, may_free: impl Fn(Kind) -> bool) -> Result<()> {
    free_found(base, find(base).as_ref(), may_free)
}

/// As `free`, for a caller that has already looked `base` up.
#[inline]
pub fn free_found(
    base: u64,
    found: Option<&Allocation>,
    may_free: impl Fn(Kind) -> bool,
) -> Result<()> {
    let allocation = found
        .filter(|found| found.base == base && may_free(found.kind) && !found.context.is_null());
    let allocation = allocation
        .ok_or_else(|| Error::InvalidValue.because(format_args!("cannot free {base:#x}")))?;
    if !crate::device::is_exiting() {
        let context = ContextCore::get(allocation.context)?;
        context.synchronize()?;
        pool::after_wait();
        // Registered pages go back to the program at once, so nobody may still be using them.
        let is_registered = matches!(allocation.kind, Kind::Registered { .. });
        if is_registered || allocation.borrowers != 0 || context.has_peer_users() {
            context.wait_for_others(|other| {
                is_registered
                    || other.has_peer_access_to(context.handle)
                    || allocation.is_borrowed_by(other.device)
            });
        }
        let backing = remove(base).ok_or(Error::InvalidValue)?;
        match (allocation.kind, backing) {
            // Any kernel on any GPU may have been given pinned or managed memory. It may also be
            // waiting for this thread, so the memory outlasts the call instead.
            (Kind::Pinned { .. } | Kind::Managed, backing) => {
                context.retire_after(context.pending_in_others(), backing)
            }
            // Memory that was exported has another backing, since its importers may still use it.
            (Kind::Device, Backing::Piece(piece)) => piece.keep(context.device.gpu),
            _ => {}
        }
        return Ok(());
    }
    // At exit the work may wait for something that will never come.
    let backing = remove(base).ok_or(Error::InvalidValue)?;
    ContextCore::get(allocation.context).map(|context| context.retire(backing))
}

/// Drops a map's stale entries just before it would grow, which costs a constant for each insertion.
pub fn prune_when_full<K: Eq + Hash, V>(map: &mut HashMap<K, V>, is_live: impl Fn(&V) -> bool) {
    if map.len() == map.capacity() {
        map.retain(|_, value| is_live(value));
        map.reserve(map.len());
    }
}
