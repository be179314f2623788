//! Records the usual access, which plainly races with nothing. That takes a few comparisons of numbers.

use sass::lanes::{LANES, Mask};

use super::stamps::SAME_RUN;
use crate::memory::{Cell, Cells, QUAD_BYTES, Record};

/// What tells at a glance that an earlier access precedes the one at hand. That one is to global memory or,
/// without `GLOBAL`, to shared memory.
#[derive(Clone, Copy)]
pub struct Past<'a, const GLOBAL: bool> {
    /// In shared memory: the last epoch of each agent that the warp has heard of.
    pub epochs: &'a [u32],
    /// In global memory: records below this are of launches that this one follows.
    pub floor: Record,
    /// The last stamp of the thread's own that does.
    pub newest: u64,
    /// These two are of the access at hand, and here to stay in registers.
    pub is_plain: bool,
    pub is_recorded: bool,
}

impl<const GLOBAL: bool> Past<'_, GLOBAL> {
    /// Shared memory is one cluster's, so there all stamps are.
    const SAME_CLUSTER: u64 = if GLOBAL { SAME_RUN } else { 0 };

    /// Returns whether the case is a usual one. If not, the cell is left as it was.
    #[inline(always)]
    pub fn settle(self, cell: &Cell, own: Record) -> bool {
        let Self { epochs, floor, newest, is_plain, is_recorded } = self;
        let is_old = |record: Record| match GLOBAL {
            true => record < floor,
            false => epochs.get(record.agent()).is_some_and(|&it| record.stamp() <= it.into()),
        };
        let is_clear = |record: Record| {
            is_old(record)
                || record.is_same_thread(own, Self::SAME_CLUSTER) && record.stamp() <= newest
        };
        let [exclusive, latest, earlier] = cell.records();
        if !is_clear(exclusive) {
            return false;
        }
        if !own.is_write() && !latest.is_write() && !earlier.is_write() {
            if is_recorded && latest != own {
                Self::share(cell, own, is_old(earlier));
            }
        } else if is_plain && own.is_write() && is_clear(latest) && is_clear(earlier) {
            cell.replace(own);
        } else {
            return false;
        }
        true
    }

    /// Likewise, for 16 bytes that may be a quad.
    #[inline(always)]
    pub fn settle_quad(self, cells: &Cells, offset: u64, own: Record) -> bool {
        // With another width, the warp's lanes may be the same for some of the bytes and not for the rest.
        let is_comparable = |record: Record| {
            !record.is_same_warp(own, Self::SAME_CLUSTER) || record.width() == own.width()
        };
        self.is_plain
            && offset.is_multiple_of(QUAD_BYTES)
            && cells.visit_quad(
                offset,
                #[inline(always)]
                |cell| cell.records().into_iter().all(is_comparable) && self.settle(cell, own),
            )
    }

    /// Settles each quad that a group of lanes fills, and returns the other lanes. The cells begin at
    /// `base`, and `record` is lane 0's.
    #[inline(always)]
    pub fn settle_quads<const BYTES: u64>(
        self,
        cells: &Cells,
        (lanes, addresses): (Mask, &[u64; LANES]),
        base: u64,
        record: Record,
    ) -> Mask {
        let (count, mut left) = ((QUAD_BYTES / BYTES) as usize, lanes);
        for (first, addresses) in (0..).step_by(count).zip(addresses.chunks_exact(count)) {
            let (start, group) = (addresses[0], Mask::MAX >> (LANES - count) << first);
            let quad = (start..).step_by(BYTES as usize);
            let is_filled = lanes & group == group
                && quad.zip(addresses).all(|(expected, &address)| address == expected);
            if is_filled && self.settle_quad(cells, start - base, record.in_quad(first, BYTES)) {
                left &= !group;
            }
        }
        left
    }

    /// Records a read or a strong access. The earlier slot is kept for another warp's, while that matters.
    #[inline(always)]
    pub fn share(cell: &Cell, own: Record, is_earlier_old: bool) {
        let (latest, earlier) = (cell.latest.get(), cell.earlier.get());
        let is_of_warp = |record: Record| record.is_same_warp(own, Self::SAME_CLUSTER);
        let is_repeat =
            latest.is_same_thread(own, Self::SAME_CLUSTER) && latest.is_write() == own.is_write();
        if !is_repeat && (is_earlier_old || !is_of_warp(latest) || is_of_warp(earlier)) {
            cell.earlier.set(latest);
        }
        cell.latest.set(own);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use sass::lanes::{ALL, each, per_lane};

    use super::*;
    use crate::kernel::by_width;
    use crate::kernel::stamps::RUN;
    use crate::memory::Strength;

    const BYTES: u64 = 1024;

    /// One warp's, by lanes that follow each other.
    #[derive(Clone, Copy, Debug)]
    struct Access {
        begins_launch: bool,
        agent: usize,
        is_write: bool,
        width: u64,
        start: u64,
        lanes: Mask,
    }

    /// Few are to break up a quad, since that ends them all.
    fn access() -> impl Strategy<Value = Access> {
        let start = prop_oneof![9 => (0..3u64).prop_map(|n| n * QUAD_BYTES), 1 => 0..32u64];
        let lanes = prop_oneof![8 => Just(ALL), 2 => Just(0xffff_0000), 1 => any::<Mask>()];
        (any::<bool>(), 0..2usize, prop::bool::weighted(0.3), 0..5u32, start, lanes).prop_map(
            |(begins_launch, agent, is_write, log_width, start, lanes)| {
                let width = 1 << log_width;
                Access {
                    begins_launch,
                    agent,
                    is_write,
                    width,
                    start: start / width * width,
                    lanes,
                }
            },
        )
    }

    /// The records of each byte in the end, and each byte at which an access was no usual one.
    fn run(accesses: &[Access], uses_quads: bool) -> (Vec<[Record; 3]>, Vec<(u16, u64)>) {
        let (cells, mut stamp, mut unusual) = (Cells::new(BYTES), u64::from(RUN), Vec::new());
        for (site, access) in (0..).zip(accesses) {
            let &Access { begins_launch, agent, is_write, width, start, mut lanes } = access;
            stamp += if begins_launch { RUN.into() } else { 0 };
            let floor = Record::first_at(stamp);
            let past = Past::<true> {
                epochs: &[],
                floor,
                newest: stamp,
                is_plain: true,
                is_recorded: true,
            };
            let record = Record::new(stamp, agent, site, is_write, Strength::Weak);
            let addresses = per_lane(|lane| start + lane as u64 * width);
            if uses_quads {
                lanes = by_width!(width, past.settle_quads(&cells, (lanes, &addresses), 0, record));
            }
            for lane in each(lanes) {
                for byte in addresses[lane]..addresses[lane] + width {
                    cells.visit_aligned::<1>(byte, |cell, _| {
                        let is_usual = past.settle(cell, record.in_lane(lane));
                        unusual.extend((!is_usual).then_some((site, byte)));
                    });
                }
            }
        }
        let mut records = Vec::new();
        for byte in 0..BYTES {
            cells.visit_aligned::<1>(byte, |cell, _| records.push(cell.records()));
        }
        (records, unusual)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn quads_remember_what_bytes_would(accesses in prop::collection::vec(access(), 1..8)) {
            prop_assert!(run(&accesses, true) == run(&accesses, false));
        }
    }
}
