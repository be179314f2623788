//! A warp's accesses: their bounds, and then what the other parts make of them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use check_abi::MemoryKind;
use check_log::Kind;
use sass::lanes::{LANES, Mask, each, first, has, mask_of};
use sass::{
    Access, Member, MemoryOrder, Origin, Scope, Series, Space, StoredData, Undefined, Update,
    WarpAccess,
};

use super::{Scratch, Watcher, noun, verb};
use crate::checker;
use crate::kernel::releases::Node;
use crate::kernel::shared::SHARED_OFFSETS;
use crate::kernel::undefined::{self, Lanes, Mapped};
use crate::memory::{Block, Found, State, Strength, UndefinedRead, WORD_BYTES};
use crate::report::{Report, Thread};

/// From the first byte that some lanes of an access touch to the last.
fn hull(lanes: Mask, &WarpAccess { ref addresses, bytes, .. }: &WarpAccess) -> Range<u64> {
    let (mut low, mut high) = (u64::MAX, 0);
    for lane in each(lanes) {
        (low, high) = (low.min(addresses[lane]), high.max(addresses[lane]));
    }
    low..high.saturating_add(bytes.into())
}

/// The words that some lanes touch, without those that the lane before has.
fn words(
    &WarpAccess { lanes, ref addresses, bytes, .. }: &WarpAccess,
) -> impl Iterator<Item = u64> + Clone {
    let is_new = move |&lane: &usize| {
        has(lanes, lane)
            && !(lane > 0 && has(lanes, lane - 1) && addresses[lane - 1] == addresses[lane])
    };
    (0..LANES).filter(is_new).flat_map(move |lane| {
        let first = addresses[lane] / WORD_BYTES;
        first..first + u64::from(bytes).div_ceil(WORD_BYTES)
    })
}

pub(super) fn strength(ordering: MemoryOrder) -> Strength {
    match ordering {
        MemoryOrder::Weak | MemoryOrder::ReadOnly | MemoryOrder::Asynchronous => Strength::Weak,
        MemoryOrder::Strong(scope) | MemoryOrder::Mmio(scope) => match scope {
            Scope::Block | Scope::Sm => Strength::Block,
            Scope::Gpu => Strength::Gpu,
            Scope::System => Strength::System,
        },
    }
}

/// Some lanes of an access that lie in one block, or in shared memory.
pub(super) struct Part<'a> {
    pub agent: usize,
    pub origin: &'a Origin,
    pub access: &'a WarpAccess,
    pub lanes: Mask,
    /// Its place among the regions. `None` for shared memory.
    pub region: Option<usize>,
}

impl Part<'_> {
    pub fn is_whole(&self) -> bool {
        self.lanes == self.access.lanes
    }

    /// An access that is partly out of bounds may be anywhere.
    pub fn shared_hull(&self) -> Range<u64> {
        if self.is_whole() { self.access.hull.clone() } else { 0..SHARED_OFFSETS }
    }

    /// Enough of its lanes to reach each byte that it does, and by two lanes if two do.
    pub fn distinct_lanes(&self) -> Mask {
        if self.is_whole() { self.access.distinct } else { self.lanes }
    }

    #[inline(always)]
    fn is_defined(&self, states: Mapped<'_, impl Fn(u64) -> u64>) -> bool {
        match self.is_whole() {
            true => states.are_defined(&Series::alone(self.access, &Member::default())),
            false => self.ranges().all(|it| states.0.is_all(states.offsets(&it), State::DEFINED)),
        }
    }

    #[inline(always)]
    fn define(&self, states: Mapped<'_, impl Fn(u64) -> u64>) {
        match self.is_whole() {
            true => states.define(&Series::alone(self.access, &Member::default())),
            false => {
                self.ranges().for_each(|it| states.0.fill(states.offsets(&it), State::DEFINED))
            }
        }
    }

    fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let WarpAccess { addresses, bytes, .. } = self.access;
        each(self.lanes).map(move |lane| addresses[lane]..addresses[lane] + u64::from(*bytes))
    }

    fn lanes(&self) -> Lanes<'_> {
        Lanes {
            lanes: self.lanes,
            addresses: &self.access.addresses,
            bytes: self.access.bytes.into(),
        }
    }
}

impl Scratch {
    fn block(&self, region: Option<usize>) -> Option<&Arc<Block>> {
        self.regions.all[region?].block.as_ref()
    }

    /// The states of a region, unless it has none or all are known to be defined.
    #[inline(always)]
    pub(super) fn doubtful_states(&self, region: usize) -> Option<Mapped<'_, impl Fn(u64) -> u64>> {
        mapped(self.block(Some(region)).filter(|block| !block.is_all_defined())?)
    }
}

impl Watcher<'_> {
    /// Checks the bounds of an access, and calls `visit` with each part that is within them.
    #[inline(always)]
    fn each_part(
        &mut self,
        (agent, origin, access): (usize, &Origin, &WarpAccess),
        mut visit: impl FnMut(&mut Self, &Part),
    ) {
        let &WarpAccess { lanes: mut left, ref addresses, bytes, .. } = access;
        let mut all = access.hull.clone();
        if access.space == Space::Shared {
            if !self.launch.holds_all_shared(&all) {
                let inside =
                    mask_of(|lane| self.launch.holds_shared(addresses[lane], bytes.into()));
                if let Some(lane) = each(left & !inside).next() {
                    let range = addresses[lane]..addresses[lane] + u64::from(bytes);
                    self.report_shared_bounds(origin, access.access, range, lane);
                }
                left &= inside;
            }
            return visit(self, &Part { agent, origin, access, lanes: left, region: None });
        }
        let (mut lanes, mut place) =
            (left, self.scratch.sites.get(self.launch, origin.pc).region as usize);
        while left != 0 {
            if !self.scratch.regions.all.get(place).is_some_and(|region| region.holds(&all)) {
                let lane = first(left);
                let range =
                    |lane: usize| addresses[lane]..addresses[lane].saturating_add(bytes.into());
                let Some(found) = self.region(origin, access.access, range(lane), lane) else {
                    (left, all) = (left & !(1 << lane), 0..u64::MAX);
                    continue;
                };
                let region = &self.scratch.regions.all[found];
                (lanes, place) = (left & mask_of(|lane| region.holds(&range(lane))), found);
                lanes |= 1 << lane;
                all = hull(lanes, access);
                self.scratch.sites.get(self.launch, origin.pc).region = found as u32;
            }
            self.scratch.regions.all[place].touch(&all, access.access != Access::Read);
            visit(self, &Part { agent, origin, access, lanes, region: Some(place) });
            (left, all) = (left & !lanes, 0..u64::MAX);
        }
    }

    /// The region that holds all of `range`, which is most likely the one that the instruction last reached.
    #[inline(always)]
    pub(super) fn region_holding(&mut self, pc: u64, range: &Range<u64>) -> Option<usize> {
        let Scratch { sites, regions, .. } = &mut *self.scratch;
        let site = sites.get(self.launch, pc);
        if !regions.all.get(site.region as usize).is_some_and(|region| region.holds(range)) {
            let found = regions.find(&self.launch.view, range.start);
            site.region = found.filter(|&place| regions.all[place].holds(range))? as u32;
        }
        Some(site.region as usize)
    }

    /// The region that holds one lane's access. If there is none, that is reported.
    pub(super) fn region(
        &mut self,
        origin: &Origin,
        access: Access,
        range: Range<u64>,
        lane: usize,
    ) -> Option<usize> {
        let found = self.scratch.regions.find(&self.launch.view, range.start).filter(|&place| {
            let region = &self.scratch.regions.all[place];
            region.block.is_none() || region.holds(&range)
        });
        if found.is_none() {
            self.report_bounds(origin, access, range, lane);
        }
        found
    }

    #[cold]
    fn report_bounds(&mut self, origin: &Origin, access: Access, range: Range<u64>, lane: usize) {
        let (kind, identity, free) = match self.launch.view.find(range.start) {
            Found::Freed(identity, free) => (Kind::UseAfterFree, identity, Some(free)),
            Found::Live(block) => (Kind::OutOfBounds, &block.identity, None),
            Found::Stray(identity) => (Kind::OutOfBounds, identity, None),
            Found::Foreign(_) => return,
        };
        if self.is_new(kind, origin.pc) {
            let (bytes, place) = (range.end - range.start, identity.locate(range.start));
            let report = Report::new(kind, format!("{} of {bytes} bytes {place}", noun(access)));
            let report = report.party(verb(access), self.thread(origin, lane)).memory(identity);
            free.into_iter().fold(report, Report::freed).send();
        }
    }

    #[cold]
    pub(super) fn report_shared_bounds(
        &mut self,
        origin: &Origin,
        access: Access,
        range: Range<u64>,
        lane: usize,
    ) {
        if self.is_new(Kind::OutOfBounds, origin.pc) {
            let (bytes, offset) = (range.end - range.start, self.launch.shared_offset(range.start));
            let size = self.launch.shared[0].end - self.launch.shared[0].start;
            let message = format!(
                "{} of {bytes} bytes at byte {offset} of shared memory, of which the block has {size}",
                noun(access)
            );
            Report::new(Kind::OutOfBounds, message)
                .party(verb(access), self.thread(origin, lane))
                .send();
        }
    }

    /// What is undefined in the bytes that a part reads.
    #[inline(always)]
    fn find_undefined(&mut self, part: &Part) -> Option<Box<Undefined>> {
        let is_defined = match part.region {
            _ if !self.launch.wanted.states => true,
            None => part.is_defined(self.scratch.shared.states(false)),
            Some(region) => part.is_defined(self.scratch.doubtful_states(region)?),
        };
        if is_defined { None } else { self.load_undefined(part) }
    }

    #[cold]
    fn load_undefined(&mut self, part: &Part) -> Option<Box<Undefined>> {
        let (origin, block) = (part.origin, self.scratch.block(part.region).cloned());
        if block.is_some() && self.launch.may_poll.load(Relaxed) {
            // The kernel may have seen the flag that follows a copy.
            checker().program.lock().catch_up();
        }
        let (launch, thread) = (self.launch, self.thread(origin, 0));
        let describe = |lane| {
            let address = part.access.addresses[lane];
            UndefinedRead::Memory {
                thread: Thread {
                    thread: Some(launch.kernel.grid.thread_at(origin.warp, lane)),
                    ..thread
                },
                bytes: part.access.bytes,
                address: if block.is_some() {
                    address
                } else {
                    launch.shared_offset(address) as u64
                },
                allocation: block.as_ref().map(|block| block.identity.clone()),
            }
        };
        let Scratch { causes, shared, .. } = &mut *self.scratch;
        match &block {
            Some(block) => {
                undefined::load(&mapped(block)?, part.lanes(), (causes, origin.pc), describe)
            }
            None => {
                undefined::load(&shared.states(false), part.lanes(), (causes, origin.pc), describe)
            }
        }
    }

    pub(super) fn load(
        &mut self,
        agent: usize,
        origin: &Origin,
        access: &WarpAccess,
    ) -> Option<Box<Undefined>> {
        if access.space == Space::Local {
            return self.load_local(agent, origin, access);
        }
        let (strength, is_global) = (strength(origin.ordering), access.space == Space::Global);
        let (mut loaded, mut acquires) = (None::<Box<Undefined>>, strength != Strength::Weak);
        self.each_part((agent, origin, access), |this, part| {
            // An atomic was compared before it was made.
            if access.access == Access::Read {
                acquires |= this.check_races(
                    part,
                    if is_global { strength } else { widened(strength) },
                    None,
                );
            }
            let is_open = |block: &Arc<Block>| block.storage.is_open_to_others();
            if strength == Strength::System && this.scratch.block(part.region).is_some_and(is_open)
            {
                this.launch.become_gate();
            }
            if let Some(more) = this.find_undefined(part) {
                loaded = undefined::merged(loaded.take(), more);
            }
        });
        if is_global {
            self.scratch.has_advanced = true;
            if strength >= Strength::Gpu && !self.launch.may_poll.load(Relaxed) {
                self.launch.may_poll.store(true, Relaxed);
            }
        } else {
            self.scratch.divergence.poll(agent, origin);
        }
        if acquires {
            let (clocks, releases) = (&mut self.scratch.clocks, &self.launch.releases);
            clocks.acquire(agent, words(access), is_global, releases);
            let address = access.addresses[first(access.lanes)];
            if !is_global && clocks.is_mbarrier(address) {
                clocks.see_phase(agent, address as u32, releases);
            }
        }
        loaded
    }

    fn load_local(
        &mut self,
        agent: usize,
        origin: &Origin,
        access: &WarpAccess,
    ) -> Option<Box<Undefined>> {
        if self.scratch.local[agent].0.is_empty() {
            return None;
        }
        let (&WarpAccess { lanes, ref addresses, bytes, .. }, thread) =
            (access, self.thread(origin, first(access.lanes)));
        let Scratch { local, causes, .. } = &mut *self.scratch;
        let describe = |_| UndefinedRead::Local(thread);
        let lanes = Lanes { lanes, addresses, bytes: bytes.into() };
        undefined::load(&local[agent], lanes, (causes, origin.pc), describe)
    }

    pub(super) fn store(
        &mut self,
        agent: usize,
        origin: &Origin,
        access: &WarpAccess,
        data: &mut dyn StoredData,
    ) {
        let &WarpAccess { space, lanes, ref addresses, bytes, update, .. } = access;
        if space == Space::Local {
            let Scratch { local, causes, .. } = &mut *self.scratch;
            if data.undefined().is_some() || !local[agent].0.is_empty() {
                let lanes = Lanes { lanes, addresses, bytes: bytes.into() };
                undefined::store(&mut local[agent], lanes, data.undefined(), causes);
            }
            return;
        }
        // A misaligned access faults, and is reported as that.
        if !access.is_aligned {
            return;
        }
        let (warp, is_global) = (&mut self.scratch.clocks.warps[agent], space == Space::Global);
        let is_atomic = access.access == Access::Atomic;
        let is_just_fenced = std::mem::take(&mut warp.is_just_fenced);
        let listed = strength(origin.ordering);
        let strength = match () {
            _ if update == Update::CompareAndSwap => Strength::Flag,
            _ if is_global => listed,
            _ if is_just_fenced || is_atomic && update == Update::Replace => Strength::Flag,
            _ => widened(listed),
        };
        let signals_host =
            listed == Strength::System && (!is_atomic || warp.clock.fenced != Node::NONE);
        if strength != Strength::Weak {
            self.scratch.clocks.release(agent, words(access), is_global, &self.launch.releases);
        }
        if is_global && strength >= Strength::Gpu && lanes.is_power_of_two() {
            let (word, releases) = (addresses[first(lanes)] / WORD_BYTES, &self.launch.releases);
            self.scratch.clocks.release_flag(agent, self.cluster, word, releases);
            if !is_atomic {
                self.scratch.clocks.release_reads(agent, self.cluster, word, releases);
            }
        }
        self.each_part((agent, origin, access), |this, part| {
            let is_open = |block: &Arc<Block>| block.storage.is_open_to_others();
            if signals_host && this.scratch.block(part.region).is_some_and(is_open) {
                this.launch.signal_host();
            }
            this.check_races(part, strength, Some(data));
            this.mark_stored(part, data.undefined());
        });
        self.scratch.has_advanced |= is_global || !is_atomic || update == Update::Combine;
        self.scratch.divergence.store(agent, origin);
        self.report_complaints();
    }

    /// An asynchronous copy writes defined bytes to shared memory.
    pub(super) fn store_copy(&mut self, agent: usize, origin: &Origin, access: &WarpAccess) {
        self.scratch.has_advanced = true;
        self.each_part((agent, origin, access), |this, part| {
            this.check_copy(part);
            this.mark_stored(part, None);
        });
    }

    /// Gives the bytes that a part writes their new states.
    #[inline(always)]
    fn mark_stored(&mut self, part: &Part, stored: Option<&Undefined>) {
        let &Part { access, region, .. } = part;
        let combined;
        let stored = match access.update {
            Update::Replace => stored,
            _ => {
                combined = undefined::combined(self.find_undefined(part), stored);
                let Some(combined) = &combined else { return };
                Some(&**combined)
            }
        };
        match (stored, region) {
            (Some(stored), _) => self.store_undefined(part, stored),
            _ if !self.launch.wanted.states => {}
            (None, None) => part.define(self.scratch.shared.states(true)),
            (None, Some(region)) => {
                if let Some(states) = self.scratch.doubtful_states(region) {
                    part.define(states)
                }
            }
        }
    }

    #[cold]
    fn store_undefined(&mut self, part: &Part, stored: &Undefined) {
        let (block, lanes) = (self.scratch.block(part.region).cloned(), part.lanes());
        let Scratch { causes, shared, .. } = &mut *self.scratch;
        match (&block, part.region) {
            (_, None) => undefined::store(&mut shared.states(true), lanes, Some(stored), causes),
            (Some(block), _)
                if matches!(block.storage.kind, MemoryKind::Host | MemoryKind::Registered) =>
            {
                let significant = undefined::significant_lanes(stored, lanes.bytes) & part.lanes;
                if significant != 0 {
                    let thread = self.thread(part.origin, first(significant));
                    self.report_use(stored.cause, "data that is written to host memory", thread);
                }
            }
            (Some(block), _) => {
                block.will_be_undefined();
                if let Some(mut states) = mapped(block) {
                    undefined::store(&mut states, lanes, Some(stored), causes);
                }
            }
            (None, _) => {}
        }
    }
}

/// Whatever their scope says, strong accesses to shared memory are atomic for the whole cluster.
fn widened(strength: Strength) -> Strength {
    if strength == Strength::Block { Strength::Gpu } else { strength }
}

#[inline(always)]
pub(super) fn mapped(block: &Block) -> Option<Mapped<'_, impl Fn(u64) -> u64>> {
    let base = block.identity.addresses.start;
    Some(Mapped(block.states()?, move |address| address - base))
}
