//! Kernels of a stream that start each other through relays, with no acquire between them.
//!
//! A programmatic dependent launch starts that way, but only if the kernel before it was given a
//! relay. Kernels get one if they have a launch trigger, and for a while after a programmatic
//! launch. With the option `chain-kernels` all do, and ordinary launches follow them too.

use crate::hw::{Latch, Options, Overlap, RelayLinks, Slot};
use crate::marker::Point;
use crate::qmd::{Launch, Purpose, RelayedSlot, Rotation};

/// How many launches after a programmatic one are given relays, in case another follows.
const RELAYS_AFTER_PROGRAMMATIC: u32 = 16;
/// An upper bound on the pushbuffer words that a relay adds to a launch.
pub(super) const RELAY_WORDS: usize = 128;

/// The latches below this number belong to channels, a ring's worth to each.
pub const FIRST_FREE_LATCH: u32 = (u8::MAX as u32 + 1) * Rotation::RING as u32;

/// The relays of one compute channel, which only one stream at a time uses.
pub(super) struct RelayState {
    first_latch: u32,
    /// How many more launches get a relay without asking for one.
    credit: u32,
    last: Option<Relayed>,
}

/// A launch that signals a relay.
#[derive(Clone, Copy)]
struct Relayed {
    end: Point,
    relay: Slot,
    /// Given if it signals before its end, which only a programmatic launch may follow.
    latch: Option<Latch>,
    is_transfer: bool,
}

impl RelayState {
    pub fn new(channel: usize) -> Self {
        Self { first_latch: (channel * Rotation::RING) as u32, credit: 0, last: None }
    }

    /// Whether a launch is to have a relay. This counts it.
    #[inline]
    pub fn admits(&mut self, launch: &Launch) -> bool {
        if (launch.is_programmatic || launch.has_launch_trigger) && may_overlap() {
            self.credit = 1 + RELAYS_AFTER_PROGRAMMATIC;
        }
        let has_credit = self.credit > 0;
        self.credit -= u32::from(has_credit);
        has_credit || Options::CHAIN_KERNELS.is_on()
    }

    /// Links the launch that ends at `done`. Also returns the relay that starts it, if one does.
    pub fn link(
        &mut self,
        launch: &Launch,
        slot: &RelayedSlot,
        done: Point,
    ) -> (RelayLinks, Option<Slot>) {
        // The driver's copies and fills always wait first, but a program's kernel need not wait
        // for one of them.
        let is_transfer = !matches!(launch.purpose, Purpose::Kernel);
        let may_start_early =
            |last: &Relayed| launch.is_programmatic && (is_transfer || !last.is_transfer);
        let leader = self.last.filter(|last| {
            last.end == done.previous()
                && (last.latch.is_none() || may_start_early(last))
                && !last.end.is_reached()
        });
        // In a chain, a kernel that signals early costs an ordinary successor an acquire.
        let signals_early =
            may_overlap() && (launch.has_launch_trigger || !Options::CHAIN_KERNELS.is_on());
        let latch = signals_early.then_some(Latch(self.first_latch + slot.index as u32));
        self.last = Some(Relayed { end: done, relay: slot.relay, latch, is_transfer });
        let overlap = Overlap { arrives_at: latch, waits_on: leader.and_then(|last| last.latch) };
        let links = RelayLinks { relay: slot.relay, is_follower: leader.is_some(), overlap };
        (links, leader.map(|last| last.relay))
    }
}

/// The checker finds a missing wait without an overlap, and needs each stream's steps to end in order.
#[inline]
fn may_overlap() -> bool {
    !Options::NO_PROGRAMMATIC_LAUNCH.is_on() && !crate::check::is_on()
}
