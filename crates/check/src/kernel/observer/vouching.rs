//! Checks the loads of compiled code, many at once and before they are made.
//!
//! Only the plain case is taken: all within bounds, and all defined. Any other is declined, and then
//! comes to `accesses` an instruction at a time, which finds what is wrong.

use sass::{Loads, Origin, WarpAccess};

use super::Watcher;
use super::accesses::{Part, by_width, mapped};
use crate::kernel::undefined::Mapped;
use crate::memory::{State, Strength};

/// A look at one lane's states takes about as long as a scan of this many.
const BYTES_PER_LOOK: u64 = 64;

#[inline(always)]
fn are_defined(loads: &Loads, states: Mapped<'_, impl Fn(u64) -> u64>) -> bool {
    let &WarpAccess { bytes, distinct, ref addresses, .. } = loads.lowest;
    let looks = u64::from(distinct.count_ones()) * loads.each.len() as u64;
    let is_dense = loads.hull.end - loads.hull.start <= looks * BYTES_PER_LOOK;
    is_dense && states.0.is_all(states.offsets(&loads.hull), State::DEFINED)
        || loads.each.iter().all(|load| {
            let states = Mapped(states.0, |address| states.1(address) + load.distance);
            by_width!(bytes, states.are_defined(distinct, addresses))
        })
}

impl Watcher<'_> {
    /// A read that cannot be put off may meet a flag, and the reads after it must then wait for that.
    pub(super) fn vouch_for_shared(
        &mut self,
        agent: usize,
        origin: &Origin,
        loads: &Loads,
    ) -> bool {
        let wanted = self.launch.wanted;
        self.scratch.divergence.poll(agent, origin);
        self.launch.holds_all_shared(&loads.hull)
            && (!wanted.states || are_defined(loads, self.scratch.shared.states(false)))
            && (!wanted.shared_cells || self.defer(agent, loads, Strength::Weak))
    }

    pub(super) fn vouch_for_global(
        &mut self,
        agent: usize,
        origin: &Origin,
        loads: &Loads,
    ) -> bool {
        let Some(place) = self.region_holding(origin.pc, &loads.hull) else { return false };
        let block = self.scratch.block(Some(place)).filter(|block| !block.is_all_defined());
        if block.and_then(|block| mapped(block)).is_some_and(|it| !are_defined(loads, it)) {
            return false;
        }
        self.scratch.regions.all[place].touch(&loads.hull, false);
        self.scratch.has_advanced = true;
        for load in loads.each.iter().filter(|_| self.launch.wanted.cells) {
            let (origin, access) = (&Origin { pc: load.pc, ..*origin }, &loads.access(load));
            let part = Part { agent, origin, access, lanes: access.lanes, region: Some(place) };
            self.check_races(&part, Strength::Weak, None);
        }
        true
    }
}
