//! An observer that calls some bytes undefined, and keeps all that it hears.

use std::cell::Cell;
use std::collections::BTreeSet;

use crate::lanes::{each, fill, per_lane};
use crate::{Access, Event, Observer, Origin, Series, StoredData, Undefined, WarpAccess};

pub struct Auditor<'a> {
    /// With the instruction of each. Loads change places, and may be told of twice.
    pub heard: BTreeSet<(u64, String)>,
    /// How often it has declined accesses, and how often vouched for them.
    answers: &'a Cell<[usize; 2]>,
    takes_stores: bool,
}

fn is_undefined(access: &WarpAccess, lane: usize) -> bool {
    access.addresses[lane] % 1024 == 160
}

impl<'a> Auditor<'a> {
    pub fn new(answers: &'a Cell<[usize; 2]>, takes_stores: bool) -> Self {
        Self { heard: BTreeSet::new(), answers, takes_stores }
    }

    fn hear(&mut self, pc: u64, access: &WarpAccess) {
        let WarpAccess { space, access, bytes, lanes, addresses, hull, .. } = access;
        self.heard.insert((pc, format!("{:?}", (space, access, bytes, lanes, addresses, hull))));
    }
}

impl Observer for Auditor<'_> {
    fn observe(&mut self, origin: &Origin, event: Event) {
        self.heard.insert((origin.pc, format!("{event:?}")));
    }

    fn loaded(&mut self, origin: &Origin, access: &WarpAccess) -> Option<Box<Undefined>> {
        self.hear(origin.pc, access);
        let bits = [per_lane(|lane| fill(is_undefined(access, lane))); _];
        Some(Box::new(Undefined { bits, ..Undefined::default() }))
    }

    fn vouches_for(&mut self, _: &Origin, series: &Series) -> bool {
        assert!(self.takes_stores || series.lowest.access == Access::Read);
        let accesses = Vec::from_iter(series.members.iter().map(|it| (it.pc, series.access(it))));
        let hulls = || accesses.iter().map(|(_, access)| &access.hull);
        assert_eq!(hulls().map(|it| it.start).min(), Some(series.hull.start));
        assert_eq!(hulls().map(|it| it.end).max(), Some(series.hull.end));
        let is_defined = |it: &WarpAccess| !each(it.lanes).any(|lane| is_undefined(it, lane));
        let vouches = accesses.iter().all(|(_, access)| is_defined(access));
        if vouches {
            accesses.iter().for_each(|(pc, access)| self.hear(*pc, access));
        }
        self.answers.as_array_of_cells()[usize::from(vouches)].update(|count| count + 1);
        vouches
    }

    fn may_vouch_for_stores(&self) -> bool {
        self.takes_stores
    }

    fn storing(&mut self, origin: &Origin, access: &WarpAccess, data: &mut dyn StoredData) {
        self.hear(origin.pc, access);
        self.heard.extend(data.undefined().map(|it| (origin.pc, format!("{it:?}"))));
    }
}
