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
mod notes;
mod physical;
pub mod pool;
mod quarantine;
mod reclaim;
mod registered;
mod registry;
pub mod stream_operation;
mod transfer;
pub mod virtual_memory;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

pub use self::copy::{Copy, Extent, Side};
pub use self::copy_across::in_order_with;
pub use self::copy_row::Row;
pub use self::fill::Fill;
pub use self::location::{Grant, Location, MemoryOwner, Rights};
pub use self::physical::{Mapped, Origin, Residence};
pub use self::quarantine::release_quarantined;
pub use self::reclaim::reclaiming;
pub use self::registered::{register, unregister};
pub use self::registry::{
    Allocation, Backing, Kind, Traits, change, covering, describe_surroundings, find, free_all_of,
    insert, remove,
};
use crate::check::{self, Intent, Note};
use crate::core::{ContextCore, Piece};
use crate::error::{Error, Result, ensure};

pub fn allocate(context: &ContextCore, bytes: u64) -> Result<u64> {
    ensure!(bytes > 0, Error::InvalidValue);
    let piece = reclaiming(|| context.program_video_heap.allocate(with_red_zone(bytes)))?;
    Ok(publish(context, Kind::Device, piece, bytes))
}

/// `flags` are those of `cuMemHostAlloc`.
pub fn allocate_pinned(context: &ContextCore, bytes: u64, flags: u32) -> Result<u64> {
    let piece = reclaiming(|| context.program_pinned_heap.allocate(with_red_zone(bytes)))?;
    Ok(publish(context, Kind::Pinned { flags }, piece, bytes))
}

#[inline]
fn with_red_zone(bytes: u64) -> u64 {
    bytes.saturating_add(check::red_zone_bytes())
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
    check::intend(Intent::Free, base, 1);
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
        let (_, backing) = registry::remove_if(base, |_| true)?;
        let kind = allocation.kind;
        // Any kernel on any GPU may have been given pinned or managed memory. It may also be
        // waiting for this thread, so the memory outlasts the call instead.
        if let Kind::Pinned { .. } | Kind::Managed = kind {
            let (context, users) = (Arc::clone(&context), context.pending_in_others());
            quarantine::free(allocation, None, move || context.retire_after(users, backing));
        } else if kind == Kind::Device {
            let gpu = context.device.gpu;
            // Memory that was exported has another backing, since its importers may still use it.
            quarantine::free(allocation, None, move || {
                if let Backing::Piece(piece) = backing {
                    piece.keep(gpu);
                }
            });
        } else {
            check::tell(|| Note::Forget { base });
        }
        return Ok(());
    }
    // At exit the work may wait for something that will never come.
    check::tell(|| Note::Ending);
    check::tell(|| Note::Free { base, point: None });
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
