//! Tells the soft GPU's checker what the program allocates and orders. `docs/check.md` says what it makes
//! of that. Unless it listens, each place that could tell it something tests one flag.

use std::ops::Range;

pub use check_abi::{Allocation, Awaited, Intent, MemoryKind, Note, Point, Role, Side, Work};

use crate::hw;
use crate::trace::{self, Interest};

#[inline(always)]
pub fn is_on() -> bool {
    trace::wants(Interest::CHECKER)
}

/// Comes after the GPU has been chosen, and before anything is made on it.
pub fn start() {
    if hw::checker().is_some() {
        trace::set_interest(Interest::CHECKER, Interest::CHECKER);
    }
}

#[inline(always)]
pub fn tell<'a>(note: impl FnOnce() -> Note<'a>) {
    #[cold]
    #[inline(never)]
    fn send(note: &Note<'_>) {
        hw::checker().inspect(|listen| listen(note));
    }
    if is_on() {
        send(&note());
    }
}

/// Waits for some work, or asks about it, by `look`. If that finds it has ended, so does the checker.
#[inline(always)]
pub fn watching<T>(
    awaited: impl FnOnce() -> Awaited,
    look: impl FnOnce() -> T,
    has_ended: impl FnOnce(&T) -> bool,
) -> T {
    tell(|| Note::Watch(awaited()));
    let found = look();
    if is_on() && has_ended(&found) {
        tell(|| Note::HasEnded);
    }
    found
}

/// A call is about to use addresses that may be no allocation's.
#[inline(always)]
pub fn intend(intent: Intent, address: u64, bytes: u64) {
    tell(|| Note::Intend(intent, Range { start: address, end: address.saturating_add(bytes) }));
}

/// What follows each of the program's allocations, so that an overrun does not land in the next. No two then
/// share a page, which lets the checker protect one alone.
#[inline(always)]
pub fn red_zone_bytes() -> u64 {
    if is_on() { hw::page_bytes() } else { 0 }
}
