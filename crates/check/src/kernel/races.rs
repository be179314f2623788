//! Compares a warp's accesses with those in the cells, and records them there.

use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use check_log::Kind;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use sass::StoredData;
use sass::lanes::{LANES, Mask, each};

use super::clocks::Clocks;
use super::copies::PENDING;
use super::past::Past;
use super::releases::{Covered, Knowledge};
use super::stamps::Resolver;
use super::{Kernel, Launch};
use crate::memory::{Block, Cell, Cells, QUAD_BYTES, Record, Strength, WORD_BYTES};
use crate::order::Moment;
use crate::report::{Report, Thread};

/// What a thread of the model keeps for the comparisons of one launch.
#[derive(Default)]
pub struct Memo {
    pub knowledge: Knowledge,
    resolver: Resolver,
    /// The other launches that are known to be ordered with this one.
    ordered: FxHashSet<(usize, u64)>,
    /// For each site that has raced, the sites and launches that it has raced with.
    reported: FxHashMap<u16, FxHashSet<(u16, usize, u64)>>,
}

/// One instruction's accesses to a block of global memory or, without `GLOBAL`, to shared memory.
pub struct Comparison<'a, 'd, const GLOBAL: bool> {
    pub launch: &'a Launch,
    pub clocks: &'a Clocks,
    pub memo: &'a mut Memo,
    pub cluster: u64,
    pub block: Option<&'a Block>,
    /// The record for lane 0.
    pub record: Record,
    /// For accesses that belong to a warp, and to none of its lanes.
    pub is_of_whole_warp: bool,
    /// Only a read can go unrecorded.
    pub is_recorded: bool,
    /// Whether the thread can tell what it finds.
    pub has_result: bool,
    pub data: Option<&'a mut (dyn StoredData + 'd)>,
    /// Set when a read finds a flag in shared memory.
    pub has_met_flag: bool,
}

/// What is known of an earlier access that does not precede the one at hand.
struct Rival {
    kernel: Arc<Kernel>,
    cluster: u64,
}

impl<'a, const GLOBAL: bool> Comparison<'a, '_, GLOBAL> {
    #[inline(always)]
    pub fn new(
        (launch, cluster): (&'a Launch, u64),
        clocks: &'a Clocks,
        memo: &'a mut Memo,
        record: Record,
    ) -> Self {
        Self {
            launch,
            clocks,
            memo,
            cluster,
            block: None,
            record,
            is_of_whole_warp: false,
            is_recorded: true,
            has_result: false,
            data: None,
            has_met_flag: false,
        }
    }

    /// Checks `BYTES` for each lane. `offset_of` turns an address into an offset in the cells.
    #[inline(always)]
    pub fn check_lanes<const BYTES: u64>(
        &mut self,
        cells: &Cells,
        (lanes, addresses): (Mask, &[u64; 32]),
        offset_of: impl Fn(u64) -> u64,
    ) {
        self.check_each::<BYTES>(cells, each(lanes).map(|lane| (lane, addresses[lane])), offset_of);
    }

    /// Likewise, for each group of lanes that fills a quad and meets nothing unusual there. Returns the
    /// other lanes. The cells begin at `base`.
    #[inline(never)]
    pub fn check_quads<const BYTES: u64>(
        &self,
        cells: &Cells,
        (lanes, addresses): (Mask, &[u64; LANES]),
        base: u64,
    ) -> Mask {
        self.past().settle_quads::<BYTES>(cells, (lanes, addresses), base, self.record)
    }

    /// As `check_lanes`, for lanes that follow each other from `address` on, and fill whole `words`.
    #[inline(never)]
    pub fn check_consecutive<const BYTES: u64>(&mut self, words: &[Cell], address: u64) {
        let (past, record) = (self.past(), self.record);
        for (offset, cell) in (0..).map(|word| word * WORD_BYTES).zip(words) {
            self.check(past, cell, record.in_lane((offset / BYTES) as usize), address + offset);
        }
    }

    /// Likewise, for some lanes and addresses.
    #[inline(always)]
    pub fn check_each<const BYTES: u64>(
        &mut self,
        cells: &Cells,
        places: impl Iterator<Item = (usize, u64)>,
        offset_of: impl Fn(u64) -> u64,
    ) {
        let (past, record) = (self.past(), self.record);
        for (lane, address) in places {
            cells.visit_aligned::<BYTES>(
                offset_of(address),
                #[inline(always)]
                |cell, within| self.check(past, cell, record.in_lane(lane), address + within),
            );
        }
    }

    /// Checks any bytes, of which the first has `address`.
    pub fn check_range(
        &mut self,
        cells: &Cells,
        mut offsets: Range<u64>,
        lane: usize,
        address: u64,
    ) {
        let (past, own, start) = (self.past(), self.record.in_lane(lane), offsets.start);
        while GLOBAL
            && offsets.start + QUAD_BYTES <= offsets.end
            && past.settle_quad(cells, offsets.start, self.record.in_quad(lane, QUAD_BYTES))
        {
            offsets.start += QUAD_BYTES;
        }
        cells.visit(
            offsets,
            #[inline(always)]
            |cell, offset| self.check(past, cell, own, address + offset - start),
        );
    }

    #[inline(always)]
    fn past(&self) -> Past<'a, GLOBAL> {
        let stamp = self.record.stamp();
        Past {
            epochs: &self.clocks.warps[self.record.agent()].clock.epochs,
            floor: self.launch.floor,
            // A pending copy precedes nothing, not even its thread's next.
            newest: if GLOBAL { stamp } else { stamp.min(u64::from(PENDING) - 1) },
            is_plain: self.record.strength() == Strength::Weak,
            is_recorded: self.is_recorded,
        }
    }

    #[inline(always)]
    fn check(&mut self, past: Past<GLOBAL>, cell: &Cell, own: Record, address: u64) {
        if !past.settle(cell, own) {
            self.check_cell(cell, own, address);
        }
    }

    /// Whether the access is that of a copy that has not been waited for.
    fn is_pending(record: Record) -> bool {
        !GLOBAL && record.stamp() == u64::from(PENDING)
    }

    #[inline(never)]
    fn check_cell(&mut self, cell: &Cell, mut own: Record, address: u64) {
        let records @ [exclusive, latest, earlier] = cell.records();
        let is_weak_write = own.is_write() && own.strength() == Strength::Weak;
        let is_flag = |record: &Record| record.strength() == Strength::Flag;
        let has_met_flag = !GLOBAL && !own.is_write() && records.iter().any(is_flag);
        self.has_met_flag |= has_met_flag;

        for record in records {
            if record == Record::NONE || !(record.is_write() || own.is_write()) {
                continue;
            }
            let is_polling = GLOBAL && self.has_result && record.is_write();
            // A read may be a poll of a flag, but not a copy's.
            let is_being_copied = Self::is_pending(record) && !record.is_write();
            let may_overlap =
                |is_same_block| !is_being_copied && may_overlap(record, own, is_same_block);
            if may_overlap(false) && !is_polling {
                continue;
            }
            let Some(rival) = self.rival(record, own, address) else { continue };
            let is_same_launch = Arc::ptr_eq(&rival.kernel, &self.launch.kernel);
            let is_same_cluster = is_same_launch && rival.cluster == self.cluster;
            let block_of = |record: Record| record.agent() / self.launch.kernel.block_warps();
            let is_same_warp = is_same_cluster && record.agent() == own.agent();
            if may_overlap(is_same_cluster && block_of(record) == block_of(own)) {
                if !is_same_launch && own.strength() >= Strength::Gpu {
                    self.launch.become_gate();
                }
            } else if !own.is_write()
                && is_same_warp
                && record.strength() == Strength::RepeatedInWarp
            {
                // Whichever lane's write it sees, the value is the same.
            } else if record == exclusive
                && is_weak_write
                && self.repeats(record, (own, address), is_same_cluster)
            {
                let strength =
                    if is_same_warp { Strength::RepeatedInWarp } else { Strength::Repeated };
                own = own.with_strength(strength.max(record.strength()));
                break;
            } else if GLOBAL || !self.clocks.is_mbarrier(address) {
                self.report(own, record, &rival, address);
            }
        }

        if !self.is_recorded || has_met_flag {
            // Polls must not push the flag's record out.
        } else if is_weak_write {
            cell.replace(own);
        } else if !own.is_write() && earlier.is_write() && !latest.is_write() {
            cell.latest.set(own);
        } else {
            let is_earlier_old = GLOBAL && earlier < self.launch.floor || earlier == Record::NONE;
            Past::<GLOBAL>::share(
                cell,
                own,
                is_earlier_old || latest.is_write() && !earlier.is_write(),
            );
        }
    }

    /// `None` if `record` precedes the access at hand.
    fn rival(&mut self, record: Record, own: Record, address: u64) -> Option<Rival> {
        let (launch, warp) = (self.launch, &self.clocks.warps[own.agent()]);
        let (cluster, epoch) = if GLOBAL {
            if record < launch.floor {
                return None;
            }
            let stamp = self.memo.resolver.resolve(record.stamp())?;
            if !Arc::ptr_eq(stamp.kernel, &launch.kernel) {
                let (own, other) =
                    (&launch.kernel.operation.moment, &stamp.kernel.operation.moment);
                let &Moment { timeline, step, .. } = other;
                // Only `griddepcontrol.wait` makes the writes of the kernel before visible.
                let is_too_early = (timeline, Some(step)) == (own.timeline, launch.overlaps)
                    && record.is_write()
                    && !warp.clock.has_prerequisites_ended;
                let is_ordered = !is_too_early
                    && (self.memo.ordered.contains(&(timeline, step))
                        || own.is_ordered_with(other)
                            && self.memo.ordered.insert((timeline, step)));
                let rival = || Rival { kernel: stamp.kernel.clone(), cluster: stamp.cluster };
                return (!is_ordered).then(rival);
            }
            (stamp.cluster, stamp.epoch)
        } else {
            (self.cluster, record.stamp() as u32)
        };
        let (agent, lane) = (record.agent(), record.lane());
        let is_ordered_here = cluster == self.cluster
            && (epoch <= warp.clock.epochs[agent]
                || agent == own.agent()
                    && (lane == own.lane()
                        || self.is_of_whole_warp
                        || launch.are_lanes_ordered
                        || warp.lane_follows(own.lane(), lane, epoch)));
        let (knowledge, acquired) = (&mut self.memo.knowledge, warp.clock.acquired);
        let narrower = match record.is_write() {
            false => Some(Covered::Reads { cluster }),
            true => (record.strength() >= Strength::Gpu)
                .then_some(Covered::Flag { cluster, word: address / WORD_BYTES }),
        };
        let is_ordered = epoch != PENDING
            && (is_ordered_here
                || knowledge.reaches(
                    &launch.releases,
                    acquired,
                    (cluster, agent, epoch),
                    narrower,
                ));
        (!is_ordered).then(|| Rival { kernel: launch.kernel.clone(), cluster })
    }

    /// Whether a store writes what the one of `record` did. No order between the two can then matter.
    fn repeats(
        &mut self,
        record: Record,
        (own, address): (Record, u64),
        is_same_cluster: bool,
    ) -> bool {
        /// Another thread of the model records a store a moment before it makes it.
        const GRACE: [Duration; 3] =
            [Duration::from_micros(20), Duration::from_millis(2), Duration::from_millis(30)];
        /// The instructions whose stores have been found to differ even so.
        static DIFFERING: LazyLock<Mutex<FxHashSet<u64>>> = LazyLock::new(Mutex::default);

        let Some(data) = self.data.as_mut().filter(|_| !Self::is_pending(record)) else {
            return false;
        };
        if data.changes_nothing(own.lane(), address) {
            return true;
        }
        if is_same_cluster || self.memo.reported.contains_key(&own.site()) {
            return false;
        }
        let pc = self.launch.kernel.thread_in(self.cluster, own).pc;
        let mut after = |&wait: &Duration| {
            std::thread::sleep(wait);
            data.changes_nothing(own.lane(), address)
        };
        let is_known = DIFFERING.lock().contains(&pc);
        let repeats = !is_known && GRACE.iter().any(&mut after);
        DIFFERING.lock().extend((!repeats).then_some(pc));
        repeats
    }

    #[cold]
    fn report(&mut self, own: Record, record: Record, rival: &Rival, address: u64) {
        let Moment { timeline, step, .. } = rival.kernel.operation.moment;
        if !self.memo.reported.entry(own.site()).or_default().insert((
            record.site(),
            timeline,
            step,
        )) {
            return;
        }
        let kernel = &self.launch.kernel;
        let (kind, sides) = match Arc::ptr_eq(&rival.kernel, kernel) {
            false if timeline == kernel.operation.moment.timeline => {
                (Kind::StreamRace, "a kernel and its programmatic dependent, which meet")
            }
            false => (Kind::StreamRace, "two kernels, which meet"),
            true if Self::is_pending(record) => {
                (Kind::SharedRace, "an access and a copy that has not been waited for,")
            }
            true => (if GLOBAL { Kind::GlobalRace } else { Kind::SharedRace }, "two accesses"),
        };
        let place = match self.block {
            Some(block) => block.identity.locate(address),
            None => format!("at byte {} of shared memory", self.launch.shared_offset(address)),
        };
        let side = |record: Record, thread: Thread| match (record.is_write(), record.strength()) {
            (false, Strength::Weak) => ("read", thread),
            (false, _) => ("read atomically or as volatile", thread),
            (true, strength) if strength < Strength::Block => ("written", thread),
            (true, Strength::Block) if GLOBAL => {
                ("written, atomically for its block only,", thread)
            }
            (true, _) => ("written atomically or as volatile", thread),
        };
        let mut sides_of_race = [
            side(own, kernel.thread_in(self.cluster, own)),
            side(record, rival.kernel.thread_in(rival.cluster, record)),
        ];
        // Whichever came first this time, the report is the same: a read, or else the later instruction.
        let is_read = |(verb, _): &(&str, Thread)| verb.starts_with("read");
        sides_of_race.sort_by_key(|it| (!is_read(it), std::cmp::Reverse(it.1.pc)));
        let report = Report::new(kind, format!("nothing orders {sides} {place}"));
        let report = sides_of_race.into_iter().fold(report, |all, (verb, it)| all.party(verb, it));
        self.block.iter().fold(report, |all, block| all.memory(&block.identity)).send();
    }
}

/// Whether two accesses, of which one writes, need no order.
#[inline(always)]
fn may_overlap(earlier: Record, later: Record, is_same_block: bool) -> bool {
    let (a, b) = (earlier.strength(), later.strength());
    a.min(b) >= if is_same_block { Strength::Block } else { Strength::Gpu }
        || !later.is_write() && matches!(a, Strength::Flag | Strength::Repeated)
        || !earlier.is_write() && b == Strength::Flag
}
