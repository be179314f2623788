//! A warp's accesses: their bounds, and then what the other parts make of them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use check_abi::MemoryKind;
use check_log::Kind;
use sass::inst::Opcode;
use sass::lanes::{ALL, LANES, Mask, each, first, has, mask_of};
use sass::{Access, MemoryOrder, Origin, Scope, Space, StoredData, Undefined, Update, WarpAccess};

use super::{Scratch, Watcher, noun, verb};
use crate::checker;
use crate::kernel::Launch;
use crate::kernel::copies::PENDING;
use crate::kernel::races::Comparison;
use crate::kernel::releases::Node;
use crate::kernel::shared::SHARED_OFFSETS;
use crate::kernel::undefined::{self, Lanes, Mapped};
use crate::memory::{Block, Cells, Found, Record, Strength, UndefinedRead};
use crate::report::{Report, Thread};

const WORD_BYTES: u64 = 4;
const INSTRUCTION_BYTES: u64 = sass::inst::INSTRUCTION_BYTES;

/// An instruction's number in its launch's records, and the region that it last reached.
#[derive(Clone, Copy, Default)]
pub struct Site {
    pc: u64,
    number: u16,
    pub region: u32,
}

impl Site {
    const CACHED: usize = 1024;

    pub fn none() -> Box<[Self]> {
        vec![Self::default(); Self::CACHED].into()
    }
}

/// From the first byte that some lanes touch to the last.
#[inline(always)]
fn hull(lanes: Mask, addresses: &[u64; LANES], bytes: u32) -> Range<u64> {
    let (mut low, mut high) = (u64::MAX, 0);
    let mut include = |address: u64| (low, high) = (low.min(address), high.max(address));
    match lanes {
        ALL => addresses.iter().copied().for_each(include),
        _ => each(lanes).for_each(|lane| include(addresses[lane])),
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

/// Calls a function that is generic in the width of an access.
macro_rules! by_width {
    ($bytes:expr, $receiver:ident.$method:ident($($argument:expr),*)) => {
        match $bytes {
            1 => $receiver.$method::<1>($($argument),*),
            2 => $receiver.$method::<2>($($argument),*),
            4 => $receiver.$method::<4>($($argument),*),
            8 => $receiver.$method::<8>($($argument),*),
            _ => $receiver.$method::<16>($($argument),*),
        }
    };
}

/// Some lanes of an access that lie in one block, or in shared memory.
struct Part<'a> {
    agent: usize,
    origin: &'a Origin,
    access: &'a WarpAccess,
    lanes: Mask,
    /// Its place among the regions. `None` for shared memory.
    region: Option<usize>,
}

impl Part<'_> {
    fn lanes(&self, lanes: Mask) -> Lanes<'_> {
        Lanes { lanes, addresses: &self.access.addresses, bytes: self.access.bytes.into() }
    }
}

impl Scratch {
    #[inline]
    pub(super) fn site(&mut self, launch: &Launch, pc: u64) -> &mut Site {
        let site = &mut self.sites[(pc / INSTRUCTION_BYTES) as usize % Site::CACHED];
        if site.pc != pc {
            *site = Site { pc, number: launch.kernel.site(pc), region: 0 };
        }
        site
    }

    fn block(&self, region: Option<usize>) -> Option<&Arc<Block>> {
        self.regions.all[region?].block.as_ref()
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
        let mut all = hull(left, addresses, bytes);
        if access.space == Space::Shared {
            let is_in_one_block = all.start / SHARED_OFFSETS == all.end / SHARED_OFFSETS;
            if !(is_in_one_block && self.launch.holds_shared(all.start, all.end - all.start)) {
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
            (left, self.scratch.site(self.launch, origin.pc).region as usize);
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
                all = hull(lanes, addresses, bytes);
                self.scratch.site(self.launch, origin.pc).region = found as u32;
            }
            self.scratch.regions.all[place].touch(&all, access.access != Access::Read);
            visit(self, &Part { agent, origin, access, lanes, region: Some(place) });
            (left, all) = (left & !lanes, 0..u64::MAX);
        }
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
        let site = self.scratch.site(launch, origin.pc).number;
        let Scratch { clocks, memo, regions, stamper, shared, .. } = &mut *self.scratch;
        let block = region.and_then(|place| regions.all[place].block.as_deref());
        let (cells, base) = if GLOBAL { block?.storage.cells() } else { (&shared.cells, 0) };
        let epoch = if is_pending { PENDING } else { clocks.warps[agent].use_epoch() };
        let stamp = if GLOBAL { stamper.stamp(&launch.kernel, epoch) } else { epoch.into() };
        let comparison = Comparison {
            launch,
            clocks,
            memo,
            cluster,
            block,
            record: Record::new(stamp, agent, site, is_write, strength),
            is_of_whole_warp: false,
            is_recorded: true,
            has_result: strength >= Strength::Gpu
                && !matches!(origin.opcode, Opcode::RED | Opcode::REDG | Opcode::ST | Opcode::STG),
            data: None,
            has_met_flag: false,
        };
        Some((comparison, cells, base))
    }

    /// Whether it has read a flag in shared memory.
    #[inline(always)]
    fn check_races(
        &mut self,
        part: &Part,
        strength: Strength,
        data: Option<&mut dyn StoredData>,
    ) -> bool {
        let &Part { agent, origin, access, lanes, region } = part;
        let (whose, what) = ((agent, origin, region), (access.access != Access::Read, strength));
        let lanes = (lanes, &access.addresses);
        if region.is_some() {
            if let Some((mut global, cells, base)) = self.comparison::<true>(whose, what, false) {
                global.data = data;
                by_width!(access.bytes, global.check_lanes(cells, lanes, |address| address - base));
            }
            return false;
        }
        let offset_of = self.scratch.shared.offset_of();
        self.comparison::<false>(whose, what, false).is_some_and(|(mut shared, cells, _)| {
            shared.data = data;
            by_width!(access.bytes, shared.check_lanes(cells, lanes, offset_of));
            shared.has_met_flag
        })
    }

    /// What is undefined in the bytes that a part reads.
    #[inline(always)]
    fn find_undefined(&mut self, part: &Part) -> Option<Box<Undefined>> {
        let (&Part { access, lanes, region, .. }, scratch) = (part, &mut *self.scratch);
        let doubtful = match region {
            _ if !self.launch.wanted.states => 0,
            None => {
                let states = scratch.shared.states(false);
                by_width!(access.bytes, states.doubtful(lanes, &access.addresses))
            }
            Some(_) => {
                let block = scratch.block(region).filter(|block| !block.is_all_defined())?;
                let states = mapped(block)?;
                by_width!(access.bytes, states.doubtful(lanes, &access.addresses))
            }
        };
        if doubtful == 0 { None } else { self.load_undefined(part, doubtful) }
    }

    #[cold]
    fn load_undefined(&mut self, part: &Part, lanes: Mask) -> Option<Box<Undefined>> {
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
                undefined::load(&mapped(block)?, part.lanes(lanes), (causes, origin.pc), describe)
            }
            None => undefined::load(
                &shared.states(false),
                part.lanes(lanes),
                (causes, origin.pc),
                describe,
            ),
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
        if each(lanes).fold(0, |all, lane| all | addresses[lane]) & u64::from(bytes - 1) != 0 {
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
        if is_global && !is_atomic && strength >= Strength::Gpu && lanes.is_power_of_two() {
            let word = addresses[first(lanes)] / WORD_BYTES;
            self.scratch.clocks.release_reads(agent, self.cluster, word, &self.launch.releases);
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

    /// Gives the bytes that a part writes their new states.
    #[inline(always)]
    fn mark_stored(&mut self, part: &Part, stored: Option<&Undefined>) {
        let &Part { access, lanes, region, .. } = part;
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
            (None, None) => {
                let states = self.scratch.shared.states(true);
                by_width!(access.bytes, states.define(lanes, &access.addresses))
            }
            (None, Some(_)) => {
                let block = self.scratch.block(region).filter(|block| !block.is_all_defined());
                if let Some(states) = block.and_then(|block| mapped(block)) {
                    by_width!(access.bytes, states.define(lanes, &access.addresses))
                }
            }
        }
    }

    #[cold]
    fn store_undefined(&mut self, part: &Part, stored: &Undefined) {
        let (block, lanes) = (self.scratch.block(part.region).cloned(), part.lanes(part.lanes));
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

pub(super) fn mapped(block: &Block) -> Option<Mapped<'_, impl Fn(u64) -> u64>> {
    let base = block.identity.addresses.start;
    Some(Mapped(block.states()?, move |address| address - base))
}
