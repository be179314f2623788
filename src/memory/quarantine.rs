//! While a program is checked, what it frees is not used again at once. A stale pointer then still points at
//! freed memory, and not at the next allocation.

use std::collections::VecDeque;

use super::Allocation;
use crate::MIB;
use crate::check::{self, Note};
use crate::lock::{Mutex, rank};
use crate::marker::Marker;

const MAX_BYTES: u64 = 256 * MIB;
const MAX_ALLOCATIONS: usize = 4096;

struct Held {
    base: u64,
    bytes: u64,
    release: Box<dyn FnOnce() + Send>,
}

struct Quarantine {
    held: VecDeque<Held>,
    bytes: u64,
}

static QUARANTINE: Mutex<Quarantine, rank::Leaf> =
    Mutex::new(Quarantine { held: VecDeque::new(), bytes: 0 });

/// Calls `release`, which frees the allocation's memory: now, or later if the program is checked. `order`
/// is its stream's snapshot, for a free in stream order.
#[inline]
pub(super) fn free(
    allocation: &Allocation,
    order: Option<&Marker>,
    release: impl FnOnce() + Send + 'static,
) {
    if check::is_on() { hold(allocation, order, Box::new(release)) } else { release() }
}

#[cold]
fn hold(allocation: &Allocation, order: Option<&Marker>, release: Box<dyn FnOnce() + Send>) {
    let &Allocation { base, bytes, .. } = allocation;
    let point = order.and_then(|marker| marker.points().first()).map(|&point| point.into());
    check::tell(|| Note::Free { base, point });
    let mut quarantine = QUARANTINE.lock();
    quarantine.held.push_back(Held { base, bytes, release });
    quarantine.bytes += bytes;
    drop(quarantine);
    // The latest stays, however large.
    release_while(|all| {
        all.held.len() > 1 && (all.bytes > MAX_BYTES || all.held.len() > MAX_ALLOCATIONS)
    });
}

/// For when memory is short, is counted, or is about to end with its context. Whether any was held.
#[inline]
pub fn release_quarantined() -> bool {
    check::is_on() && release_while(|_| true)
}

#[cold]
fn release_while(is_too_full: impl Fn(&Quarantine) -> bool) -> bool {
    let take_oldest = || {
        let mut quarantine = Some(QUARANTINE.lock()).filter(|all| is_too_full(all))?;
        quarantine.held.pop_front().inspect(|oldest| quarantine.bytes -= oldest.bytes)
    };
    let release = |Held { base, release, .. }| {
        check::tell(|| Note::Forget { base });
        release()
    };
    std::iter::from_fn(take_oldest).map(release).count() > 0
}
