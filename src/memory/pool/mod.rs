//! Pools, whose memory is allocated and freed in stream order. They belong to no context.
//!
//! Neither allocating nor freeing is a step of a stream: memory is mapped at once, and a free only
//! notes the stream's marker (`free_list`). A pool gives memory back when the program has waited for
//! the GPU, when it is trimmed, and when any allocation would otherwise fail.

mod arena;
mod free_list;
mod runs;
mod sharing;
mod supply;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::sharing::Imports;
pub use self::sharing::PointerTicket;
use self::supply::PoolMemory;
use super::physical::{self, Origin};
use super::{Allocation, Backing, Grant, Kind, Location, Rights, quarantine, registry};
use crate::check::{self, Intent, Note};
use crate::core::ContextCore;
use crate::device::attributes::ALLOCATION_ALIGNMENT;
use crate::error::{Error, Result, ensure};
use crate::handle::{self, Handle, Ref, Table};
use crate::hw::Access;
use crate::hw::releasing_kept;
use crate::lock::{Mutex, rank};
use crate::marker::Marker;
use crate::stream::Stream;

static POOLS: Table<Pool> = Table::new(handle::Kind::MemoryPool);
/// By handle. Includes the destroyed pools that still hold memory.
static ALL: Mutex<BTreeMap<u64, Arc<Pool>>, rank::PoolList> = Mutex::new(BTreeMap::new());
static PLACES: Mutex<Vec<Place>, rank::CurrentPools> = Mutex::new(Vec::new());
/// The pools that have something to do once the program has waited, and whether there are any.
static UNTIDY: Mutex<Vec<Handle>, rank::UntidyPools> = Mutex::new(Vec::new());
static IS_TIDYING_DUE: AtomicBool = AtomicBool::new(false);

/// The stream id for frees that name no stream. No stream has it.
const NO_STREAM: u64 = 0;

/// The pools of one location, for pinned or for managed memory.
struct Place {
    default: Arc<Pool>,
    current: Arc<Pool>,
}

pub struct Pool {
    pub handle: Handle,
    pub origin: Origin,
    /// The most that it may hold.
    pub limit: u64,
    state: Mutex<State, rank::Pool>,
}

struct State {
    settings: Settings,
    usage: Usage,
    rights: Rights,
    is_destroyed: bool,
    /// Whether the pool is in [`UNTIDY`].
    is_untidy: bool,
    /// Made by the first allocation or export.
    supply: Option<PoolMemory>,
    /// Only in a pool of another process.
    imports: Option<Imports>,
}

#[derive(Clone, Copy)]
pub struct Settings {
    /// A stream may reuse what was freed by work that it waits for.
    pub follows_events: bool,
    /// Any stream may reuse what was freed by work that has ended.
    pub is_opportunistic: bool,
    /// Rather than fail, a stream may be made to wait for another's free.
    pub may_add_waits: bool,
    /// What the pool keeps when the program has waited.
    pub release_threshold: u64,
}

/// In bytes.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub reserved: Gauge,
    pub used: Gauge,
}

#[derive(Clone, Copy, Default)]
pub struct Gauge {
    pub now: u64,
    pub highest: u64,
}

impl Gauge {
    fn set(&mut self, now: u64) {
        *self = Self { now, highest: self.highest.max(now) };
    }

    pub fn forget_highest(&mut self) {
        self.highest = self.now;
    }
}

fn padded(bytes: u64) -> Result<u64> {
    super::with_red_zone(bytes)
        .checked_next_multiple_of(ALLOCATION_ALIGNMENT.into())
        .ok_or(Error::OutOfMemory)
}

fn with_place<T>(origin: Origin, visit: impl FnOnce(&mut Place) -> T) -> Result<T> {
    let mut places = PLACES.lock();
    if let Some(place) = places.iter_mut().find(|own| own.default.origin == origin) {
        return Ok(visit(place));
    }
    let default = Pool::create(origin, u64::MAX)?;
    let mut place = Place { current: default.clone(), default };
    let outcome = visit(&mut place);
    places.push(place);
    Ok(outcome)
}

impl Pool {
    pub fn create(origin: Origin, limit: u64) -> Result<Arc<Self>> {
        Self::new(origin, limit, None)
    }

    fn new(origin: Origin, limit: u64, imports: Option<Imports>) -> Result<Arc<Self>> {
        let state = Mutex::new(State {
            settings: Settings {
                follows_events: true,
                is_opportunistic: true,
                may_add_waits: true,
                release_threshold: 0,
            },
            usage: Usage::default(),
            rights: match origin.is_managed() {
                true => Rights::everyone(Access::ReadWrite),
                false => Rights::only(origin.location),
            },
            is_destroyed: false,
            is_untidy: false,
            supply: None,
            imports,
        });
        let pool =
            POOLS.insert_with(|handle| Ok(Arc::new(Self { handle, origin, limit, state })))?;
        ALL.lock().insert(pool.handle.0, pool.clone());
        Ok(pool)
    }

    pub fn get(handle: Handle) -> Result<Ref<Self>> {
        POOLS.find(handle).ok_or(Error::InvalidValue)
    }

    pub fn default_at(place: Origin) -> Result<Arc<Self>> {
        with_place(place, |place| place.default.clone())
    }

    pub fn current_at(place: Origin) -> Result<Arc<Self>> {
        with_place(place, |place| place.current.clone())
    }

    pub fn make_current_at(self: &Arc<Self>, place: Origin) -> Result<()> {
        let is_own = self.state.lock().imports.is_none();
        ensure!(
            is_own && Origin { is_shareable: false, ..self.origin } == place,
            Error::InvalidValue
        );
        with_place(place, |place| place.current = self.clone())
    }

    /// The pool's allocations stay valid, and its memory is released after the last is freed.
    pub fn destroy(self: &Arc<Self>) -> Result<()> {
        for Place { default, current } in PLACES.lock().iter_mut() {
            ensure!(!Arc::ptr_eq(default, self), Error::InvalidValue);
            if Arc::ptr_eq(current, self) {
                *current = default.clone();
            }
        }
        POOLS.remove(self.handle).ok_or(Error::InvalidValue)?;
        let mut state = self.state.lock();
        (state.is_destroyed, state.settings.release_threshold) = (true, 0);
        drop(state);
        self.tidy();
        Ok(())
    }

    pub fn status(&self) -> (Settings, Usage) {
        let state = self.state.lock();
        (state.settings, state.usage)
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Settings, &mut Usage) -> T) -> T {
        let state = &mut *self.state.lock();
        let outcome = change(&mut state.settings, &mut state.usage);
        self.ask_for_tidying(state);
        outcome
    }

    pub fn access_of(&self, user: Location) -> Option<Access> {
        self.state.lock().rights.of(user)
    }

    /// For the allocations that it has made and will make. Managed memory stays open to all.
    pub fn set_access(&self, grants: &[Grant]) -> Result<()> {
        if self.origin.is_managed() {
            return Ok(());
        }
        ensure!(grants.iter().all(|own| own.1 != Some(Access::ReadOnly)), Error::NotSupported);
        self.origin.check(grants)?;
        let state = &mut *self.state.lock();
        let rights = state.rights.after(grants);
        ensure!(rights.of(self.origin.location).is_some(), Error::InvalidDevice);
        if rights == state.rights {
            return Ok(());
        }
        let imported = state.imports.as_ref().map(Imports::arenas).unwrap_or_default();
        let mut imported: Vec<_> = imported.iter().map(|arena| arena.lock()).collect();
        let own = state.supply.as_mut().map(|supply| &mut supply.arena);
        let arenas = imported.iter_mut().map(|arena| &mut **arena).chain(own);
        let (mut windows, mut spans) = (Vec::new(), Vec::new());
        for arena in arenas {
            spans.push(arena.span());
            windows.extend(arena.windows());
        }
        physical::grant(&mut windows, grants)?;
        state.rights = rights;
        spans.into_iter().for_each(|span| registry::set_rights(span, rights));
        Ok(())
    }

    /// The memory may be used by what `stream` does from now on.
    pub fn allocate(self: &Arc<Self>, bytes: u64, stream: &Arc<Stream>) -> Result<u64> {
        ensure!(bytes > 0, Error::InvalidValue);
        let before = stream.lock_now().predecessors();
        let take = |may_add_waits| {
            let state = &mut *self.state.lock();
            let (offset, wait) =
                self.take(state, padded(bytes)?, stream.id, &before, may_add_waits)?;
            state.usage.used.set(state.usage.used.now + bytes);
            let base = self.supply(state)?.arena.address() + offset;
            self.publish(state.rights, base, bytes, Backing::Pooled(self.clone()));
            Ok((base, wait))
        };
        let (base, wait) = match making_room(|| take(false)) {
            Err(Error::OutOfMemory) if self.status().0.may_add_waits => take(true)?,
            outcome => outcome?,
        };
        if !wait.is_empty() {
            stream.lock()?.wait_for_outside(&wait)?;
        }
        if check::is_on() {
            let point = stream.lock()?.snapshot()?.points()[0].into();
            check::tell(|| Note::AllocatedAt { base, point });
        }
        Ok(base)
    }

    /// Returns an offset, and what the stream has yet to wait for.
    fn take(
        &self,
        state: &mut State,
        bytes: u64,
        stream: u64,
        before: &Marker,
        may_add_waits: bool,
    ) -> Result<(u64, Marker)> {
        let (settings, rights) = (state.settings, state.rights);
        let supply = self.supply(state)?;
        let free_list = &mut supply.free_list;
        let at_hand = free_list.take_own(stream, bytes).or_else(|| {
            if settings.is_opportunistic {
                free_list.sweep();
            }
            free_list.take_idle(bytes)
        });
        if let Some(offset) = at_hand {
            return Ok((offset, Marker::default()));
        }
        let is_followed = |freed: &Marker| freed.points().iter().all(|&point| before.covers(point));
        let may_use = |freer, freed: &Marker| {
            may_add_waits || freer == stream || settings.follows_events && is_followed(freed)
        };
        let range =
            [false, true].into_iter().find_map(|grows| free_list.find(bytes, grows, may_use));
        let range = range.ok_or(Error::OutOfMemory)?;
        supply.back(&range, self.origin, self.limit, rights)?;
        let marker = supply.free_list.take_found(&range);
        state.note_reserved();
        if state.has_more_to_tidy() {
            self.ask_for_tidying(state);
        }
        Ok((range.start, if may_add_waits { marker } else { Marker::default() }))
    }

    fn supply<'a>(&self, state: &'a mut State) -> Result<&'a mut PoolMemory> {
        if state.imports.is_some() {
            return Err(Error::InvalidValue.because("the pool is another process's"));
        }
        match &mut state.supply {
            Some(supply) => Ok(supply),
            none => Ok(none.insert(PoolMemory::new(self.origin, self.limit)?)),
        }
    }

    fn publish(&self, rights: Rights, base: u64, bytes: u64, backing: Backing) {
        let kind = Kind::Pooled { pool: self.handle, traits: self.origin.traits() };
        let allocation = Allocation::ownerless(self.origin.device(), kind, base, bytes);
        registry::insert(
            Allocation { rights, syncs_memory_operations: kind.is_managed(), ..allocation },
            backing,
        );
    }

    /// `marker` is the snapshot of `stream`, unless that is [`NO_STREAM`].
    fn take_back(
        self: Arc<Self>,
        allocation: &Allocation,
        stream: u64,
        marker: Marker,
    ) -> Result<()> {
        let (base, bytes) = (allocation.base, padded(allocation.bytes)?);
        self.state.lock().usage.used.now -= allocation.bytes;
        let order = (check::is_on() && stream != NO_STREAM).then(|| marker.clone());
        quarantine::free(allocation, order.as_ref(), move || {
            let state = &mut *self.state.lock();
            let supply = state.supply.as_mut().expect("it has supplied the allocation");
            let offset = base - supply.arena.address();
            supply.free_list.give(offset..offset + bytes, stream, &marker);
            if state.has_more_to_tidy() {
                self.ask_for_tidying(state);
            }
        });
        Ok(())
    }

    fn ask_for_tidying(&self, state: &mut State) {
        if !std::mem::replace(&mut state.is_untidy, true) {
            UNTIDY.lock().push(self.handle);
            IS_TIDYING_DUE.store(true, Ordering::SeqCst);
        }
    }

    fn tidy(&self) {
        let mut state = self.state.lock();
        let chunks_to_keep = state.settings.release_threshold / free_list::CHUNK_BYTES;
        state.shrink(chunks_to_keep);
        if state.has_more_to_tidy() {
            self.ask_for_tidying(&mut state);
        }
        let has_ended = state.is_destroyed && state.usage.reserved.now == 0;
        drop(state);
        if has_ended {
            ALL.lock().remove(&self.handle.0);
        }
    }

    /// Gives idle memory back, as long as at least `keep` bytes are left.
    pub fn trim(&self, keep: u64) {
        quarantine::release_quarantined();
        self.state.lock().shrink(keep.div_ceil(free_list::CHUNK_BYTES));
    }
}

impl State {
    fn note_reserved(&mut self) {
        self.usage.reserved.set(self.supply.as_ref().map_or(0, |own| own.arena.backed_bytes()));
    }

    fn shrink(&mut self, chunks_to_keep: u64) {
        if let Some(supply) = &mut self.supply {
            supply.shrink(chunks_to_keep);
            self.note_reserved();
        }
    }

    fn has_more_to_tidy(&self) -> bool {
        let Settings { release_threshold, is_opportunistic, .. } = self.settings;
        let has_lots = self.supply.as_ref().is_some_and(|supply| supply.free_list.has_lots());
        has_lots && (self.usage.reserved.now > release_threshold || !is_opportunistic)
    }
}

/// Releases the pools' memory beyond their thresholds. Called after each wait for the GPU.
#[inline]
pub fn after_wait() {
    if IS_TIDYING_DUE.load(Ordering::Relaxed) {
        tidy();
    }
}

fn tidy() {
    IS_TIDYING_DUE.store(false, Ordering::SeqCst);
    let untidy = std::mem::take(&mut *UNTIDY.lock());
    for pool in untidy.iter().filter_map(|handle| ALL.lock().get(&handle.0).cloned()) {
        pool.state.lock().is_untidy = false;
        pool.tidy();
    }
}

/// Runs `allocate`, and if memory is short, again without the blocks that are kept, and once more
/// after the pools have given up what is idle.
#[inline]
pub fn making_room<T>(mut allocate: impl FnMut() -> Result<T>) -> Result<T> {
    let mut allocate = || releasing_kept(&mut allocate, |error| *error == Error::OutOfMemory);
    match allocate() {
        Err(Error::OutOfMemory) if release_idle() => allocate(),
        outcome => outcome,
    }
}

/// Whether any pool had memory, of which it may have released or opened up some.
#[cold]
fn release_idle() -> bool {
    let had_quarantined = quarantine::release_quarantined();
    let mut pools: Vec<_> = ALL.lock().values().cloned().collect();
    pools.retain(|pool| pool.status().1.reserved.now > 0);
    pools.iter().for_each(|pool| pool.trim(0));
    had_quarantined || !pools.is_empty()
}

/// Frees an allocation of any kind that can be freed, after the work of `stream` so far.
pub fn free_in_order(base: u64, context: &ContextCore, stream: &Arc<Stream>) -> Result<()> {
    check::intend(Intent::Free, base, 1);
    let marker = stream.lock_now().snapshot()?;
    let may_free = |found: &Allocation| match found.kind {
        Kind::Device | Kind::Managed | Kind::Pinned { .. } => !found.context.is_null(),
        kind => matches!(kind, Kind::Pooled { .. }),
    };
    match registry::remove_if(base, may_free)? {
        (allocation, Backing::Pooled(pool)) => pool.take_back(&allocation, stream.id, marker),
        (allocation, backing) => {
            let (context, order) = (ContextCore::get(context.handle)?.clone(), marker.clone());
            quarantine::free(&allocation, Some(&order), move || {
                context.retire_after(marker, backing)
            });
            Ok(())
        }
    }
}

/// Frees an allocation of a pool after the work that all contexts have queued, without waiting.
pub fn free(base: u64) -> Result<()> {
    let marker = ContextCore::all_pending();
    match registry::remove_if(base, |found| matches!(found.kind, Kind::Pooled { .. }))? {
        (allocation, Backing::Pooled(pool)) => pool.take_back(&allocation, NO_STREAM, marker)?,
        (_, backing) => {
            check::tell(|| Note::Forget { base });
            if let Some(context) = ContextCore::all().first() {
                context.retire_after(marker, backing);
            }
        }
    }
    after_wait();
    Ok(())
}
