//! The lock-free part of a timeline: a 32-bit payload that the GPU or any thread advances, and the
//! 64-bit count of steps issued. The two are never 2^31 apart, in either direction.

use super::atomic::{AtomicU32, AtomicU64, Ordering};

/// How many steps have finished.
#[inline]
pub fn reached(payload: &AtomicU32, issued: &AtomicU64) -> u64 {
    let payload = payload.load(Ordering::Acquire);
    let issued = issued.load(Ordering::Acquire);
    issued.wrapping_add_signed(payload.wrapping_sub(issued as u32).cast_signed().into())
}

/// Moves the payload on to `step`, unless it is there or beyond.
pub fn advance(payload: &AtomicU32, step: u64) {
    let target = step as u32;
    let forward = |now: u32| (target.wrapping_sub(now).cast_signed() > 0).then_some(target);
    let _ = payload.fetch_update(Ordering::AcqRel, Ordering::Acquire, forward);
}
