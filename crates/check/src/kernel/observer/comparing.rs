//! Brings a warp's accesses to the cells, at once or later.

use std::ops::Range;

use sass::inst::Opcode;
use sass::lanes::{each, per_lane};
use sass::{Access, Member, Origin, Series, StoredData, WarpAccess};

use super::accesses::Part;
use super::{Scratch, Watcher};
use crate::kernel::by_width;
use crate::kernel::copies::{PENDING, Piece};
use crate::kernel::deferred::Read;
use crate::kernel::races::Comparison;
use crate::kernel::shared::Shared;
use crate::memory::{Cells, Record, Strength, WORD_BYTES};

impl Watcher<'_> {
    /// Prepares to compare an access with the cells.
    #[inline(always)]
    pub(super) fn comparison<'a, 'd, const GLOBAL: bool>(
        &'a mut self,
        (agent, origin, region): (usize, &Origin, Option<usize>),
        (is_write, strength): (bool, Strength),
        is_pending: bool,
    ) -> Option<(Comparison<'a, 'd, GLOBAL>, &'a Cells, u64)> {
        let (launch, cluster) = (self.launch, self.cluster);
        let is_wanted = if GLOBAL { launch.wanted.cells } else { launch.wanted.shared_cells };
        if !is_wanted {
            return None;
        }
        let site = self.scratch.sites.get(launch, origin.pc).number;
        let Scratch { clocks, memo, regions, stamper, shared, .. } = &mut *self.scratch;
        let block = region.and_then(|place| regions.all[place].block.as_deref());
        let (cells, base) = if GLOBAL { block?.storage.cells() } else { (&shared.cells, 0) };
        let epoch = if is_pending { PENDING } else { clocks.warps[agent].use_epoch() };
        let stamp = if GLOBAL { stamper.stamp(&launch.kernel, epoch) } else { epoch.into() };
        let record = Record::new(stamp, agent, site, is_write, strength);
        let comparison = Comparison {
            block,
            has_result: strength >= Strength::Gpu
                && !matches!(origin.opcode, Opcode::RED | Opcode::REDG | Opcode::ST | Opcode::STG),
            ..Comparison::new((launch, cluster), clocks, memo, record)
        };
        Some((comparison, cells, base))
    }

    /// Whether it has read a flag in shared memory.
    #[inline(always)]
    pub(super) fn check_races(
        &mut self,
        part: &Part,
        strength: Strength,
        data: Option<&mut dyn StoredData>,
    ) -> bool {
        let &Part { agent, origin, access, lanes, region } = part;
        let (whose, what) = ((agent, origin, region), (access.access != Access::Read, strength));
        let lanes = (if what.0 { lanes } else { part.distinct_lanes() }, &access.addresses);
        if region.is_some() {
            if let Some((mut global, cells, base)) = self.comparison::<true>(whose, what, false) {
                global.data = data;
                let Range { start, end } = access.hull;
                let mut lanes = lanes;
                if part.is_whole()
                    && !(cells.is_split(start - base) && cells.is_split(end - 1 - base))
                {
                    lanes.0 = by_width!(access.bytes, global.check_quads(cells, lanes, base));
                }
                let is_dense = access.is_consecutive
                    && lanes.0 == access.lanes
                    && u64::from(access.bytes) >= WORD_BYTES;
                match is_dense.then(|| cells.whole_words(start - base..end - base)).flatten() {
                    Some(words) => by_width!(access.bytes, global.check_consecutive(words, start)),
                    None => {
                        by_width!(access.bytes, global.check_lanes(cells, lanes, |it| it - base))
                    }
                }
            }
            return false;
        }
        if !self.launch.wanted.shared_cells {
            return false;
        }
        let load = Member { pc: origin.pc, distance: 0 };
        if what.0 {
            self.prepare_shared_write(&part.shared_hull());
        } else if part.is_whole() && self.defer(agent, &Series::alone(access, &load), strength) {
            return false;
        }
        let offset_of = self.scratch.shared.offset_of();
        self.comparison::<false>(whose, what, false).is_some_and(|(mut shared, cells, _)| {
            shared.data = data;
            by_width!(access.bytes, shared.check_lanes(cells, lanes, offset_of));
            shared.has_met_flag
        })
    }

    /// Its write stays pending until its group has been waited for.
    pub(super) fn check_copy(&mut self, part: &Part) {
        let &Part {
            agent, origin, access: &WarpAccess { bytes, ref addresses, .. }, lanes, ..
        } = part;
        self.prepare_shared_write(&part.shared_hull());
        let (whose, offset_of) = ((agent, origin, None), self.scratch.shared.offset_of());
        if let Some((mut shared, cells, _)) =
            self.comparison::<false>(whose, (true, Strength::Weak), true)
        {
            by_width!(bytes, shared.check_lanes(cells, (lanes, addresses), offset_of));
            let record = shared.record;
            self.scratch.copies.open_group(agent).extend(each(lanes).map(|lane| {
                let start = offset_of(addresses[lane]);
                let (offsets, record) = (start..start + u64::from(bytes), record.in_lane(lane));
                Piece { offsets, record, block: origin.rank, is_of_whole_warp: false }
            }));
        }
    }

    /// Whether some reads of shared memory, all within bounds, have been put off.
    #[inline(always)]
    pub(super) fn defer(&mut self, agent: usize, series: &Series, strength: Strength) -> bool {
        let Scratch { clocks, shared: Shared { deferred: Some(deferred), .. }, .. } = self.scratch
        else {
            return false;
        };
        deferred.try_add(&series.hull, series.members, || Read {
            agent,
            epoch: clocks.warps[agent].use_epoch(),
            strength,
            bytes: series.lowest.bytes,
            lanes: series.lowest.distinct,
            offsets: per_lane(|lane| series.lowest.addresses[lane] as u32),
        })
    }

    #[inline(always)]
    pub(super) fn prepare_shared_write(&mut self, hull: &Range<u64>) {
        if self.scratch.shared.deferred.as_mut().is_some_and(|deferred| deferred.write(hull)) {
            self.record_deferred();
        }
    }

    pub(super) fn record_deferred(&mut self) {
        let Scratch { clocks, memo, sites, shared: Shared { cells, deferred, .. }, .. } =
            self.scratch;
        let Some(deferred) = deferred else { return };
        deferred.take(|&Read { agent, epoch, strength, bytes, lanes, offsets }, load| {
            let site = sites.get(self.launch, load.pc).number;
            let record = Record::new(epoch.into(), agent, site, false, strength);
            let mut shared =
                Comparison::<false>::new((self.launch, self.cluster), clocks, memo, record);
            let addresses = offsets.map(|offset| u64::from(offset) + load.distance);
            by_width!(bytes, shared.check_lanes(cells, (lanes, &addresses), |it| it));
        });
    }
}
