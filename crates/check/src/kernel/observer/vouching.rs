//! Checks the accesses of compiled code, many at once and before they are made.
//!
//! Only the plain case is taken: all within bounds, and all defined. Any other is declined, and then
//! comes to `accesses` an instruction at a time, which finds what is wrong.

use sass::{Origin, Series, Space};

use super::Watcher;
use super::accesses::Part;
use crate::memory::Strength;

impl Watcher<'_> {
    /// A read that cannot be put off may meet a flag, and the reads after it must then wait for that.
    pub(super) fn vouch_for_shared_loads(
        &mut self,
        agent: usize,
        origin: &Origin,
        series: &Series,
    ) -> bool {
        let wanted = self.launch.wanted;
        self.scratch.divergence.poll(agent, origin);
        self.launch.holds_all_shared(&series.hull)
            && (!wanted.states || self.scratch.shared.states(false).are_defined(series))
            && (!wanted.shared_cells || self.defer(agent, series, Strength::Weak))
    }

    pub(super) fn vouch_for_global_loads(
        &mut self,
        agent: usize,
        origin: &Origin,
        series: &Series,
    ) -> bool {
        let Some(place) = self.region_holding(origin.pc, &series.hull) else { return false };
        if self.scratch.doubtful_states(place).is_some_and(|it| !it.are_defined(series)) {
            return false;
        }
        self.scratch.regions.all[place].touch(&series.hull, false);
        self.scratch.has_advanced = true;
        for load in series.members.iter().filter(|_| self.launch.wanted.cells) {
            let (origin, access) = (&Origin { pc: load.pc, ..*origin }, &series.access(load));
            let part = Part { agent, origin, access, lanes: access.lanes, region: Some(place) };
            self.check_races(&part, Strength::Weak, None);
        }
        true
    }

    /// Only for a launch that keeps no cells.
    pub(super) fn vouch_for_stores(
        &mut self,
        agent: usize,
        origin: &Origin,
        series: &Series,
    ) -> bool {
        if series.lowest.space == Space::Global {
            let Some(place) = self.region_holding(origin.pc, &series.hull) else { return false };
            self.scratch.regions.all[place].touch(&series.hull, true);
            self.scratch.doubtful_states(place).inspect(|states| states.define(series));
        } else if !self.launch.holds_all_shared(&series.hull) {
            return false;
        } else if self.launch.wanted.states {
            self.scratch.shared.states(true).define(series);
        }
        self.scratch.has_advanced = true;
        for member in series.members {
            self.scratch.divergence.store(agent, &Origin { pc: member.pc, ..*origin });
        }
        self.report_complaints();
        true
    }
}
