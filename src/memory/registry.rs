//! Which allocation an address belongs to. All contexts and devices share one address space.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::ipc::Exported;
use super::pool::Pool;
use super::{Location, MemoryOwner, Rights};
use crate::check::{self, Note};
use crate::core::{ContextCore, Piece};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::hw::Access;
use crate::lock::{RwLock, rank};

/// How many freed allocations a fault report can still name.
const FREED_REMEMBERED: usize = 256;
/// An address has to do with an allocation if it lies within its size of it, or within this.
const NEAR_BYTES: u64 = 4 * crate::MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device,
    /// A variable of a module.
    Variable,
    Pinned {
        flags: u32,
    },
    Registered {
        flags: u32,
        access: Access,
    },
    Managed,
    /// Opened from another process's handle.
    Imported,
    /// Part of another API's memory.
    External,
    /// Mapped by the program itself.
    Mapped(Traits),
    Pooled {
        pool: Handle,
        traits: Traits,
    },
}

/// What the program chose for the physical memory of a mapping or a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits {
    pub is_on_host: bool,
    pub is_managed: bool,
    pub is_shareable: bool,
}

impl Kind {
    pub fn traits(self) -> Option<Traits> {
        match self {
            Self::Mapped(traits) | Self::Pooled { traits, .. } => Some(traits),
            _ => None,
        }
    }

    #[inline]
    pub fn is_managed(self) -> bool {
        self == Self::Managed || self.traits().is_some_and(|traits| traits.is_managed)
    }

    /// Whether it is system memory.
    pub fn is_on_host(self) -> bool {
        matches!(self, Self::Pinned { .. } | Self::Registered { .. })
            || self.traits().is_some_and(|traits| traits.is_on_host)
    }
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub base: u64,
    /// As the program asked for it.
    pub bytes: u64,
    pub kind: Kind,
    /// Null if it outlives every context.
    pub context: Handle,
    pub device: &'static Device,
    /// Who has it mapped, peer access between contexts aside.
    pub rights: Rights,
    /// Never reused. `insert` sets it.
    pub id: u64,
    /// The address and size of the mapping that it lies in.
    pub block: (u64, u64),
    /// `CU_POINTER_ATTRIBUTE_SYNC_MEMOPS`.
    pub syncs_memory_operations: bool,
    /// The devices on which another context has named it in a copy, a fill or a value operation,
    /// as a union of [`Location::bit`]s.
    pub borrowers: u64,
}

impl Allocation {
    pub fn new(context: &ContextCore, kind: Kind, base: u64, bytes: u64) -> Self {
        Self { context: context.handle, ..Self::ownerless(context.device, kind, base, bytes) }
    }

    pub fn ownerless(device: &'static Device, kind: Kind, base: u64, bytes: u64) -> Self {
        let rights = match kind {
            Kind::Registered { access, .. } => Rights::everyone(access),
            Kind::Pinned { .. } | Kind::Managed => Rights::everyone(Access::ReadWrite),
            _ => Rights::only(Location::Device(device)),
        };
        Self {
            base,
            bytes,
            kind,
            context: Handle::NULL,
            device,
            rights,
            id: 0,
            block: (base, bytes),
            syncs_memory_operations: false,
            borrowers: 0,
        }
    }

    /// Whether the CPU or another device may look at it as soon as a synchronous call returns.
    pub fn is_watched(&self) -> bool {
        self.kind.is_on_host() || self.kind.is_managed() || self.syncs_memory_operations
    }

    /// Whether it is system memory that the CPU may use at the same address.
    pub fn is_open_to_cpu(&self, access: Access) -> bool {
        self.kind.is_on_host() && self.rights.allow(Location::HOST, access)
    }

    #[inline]
    pub fn owner(&self) -> MemoryOwner {
        let Self { device, context, rights, kind, base, .. } = *self;
        let is_seen_by_peers = matches!(kind, Kind::Device | Kind::Variable);
        MemoryOwner { device, context, rights, is_seen_by_peers, base }
    }

    pub(super) fn is_borrowed_by(&self, device: &'static Device) -> bool {
        self.borrowers & Location::Device(device).bit() != 0
    }

    pub fn end(&self) -> u64 {
        self.base + self.bytes
    }
}

/// What is freed along with an allocation.
pub enum Backing {
    /// Nothing: the memory belongs to whoever inserted the allocation.
    Borrowed,
    Piece(Piece),
    Exported(Box<Exported>),
    /// Whoever removes the allocation gives it back to the pool.
    Pooled(Arc<Pool>),
    /// Another process's memory, which stays until it has been removed as often as it was opened.
    Opened {
        count: u64,
        mapping: Box<dyn Send + Sync>,
    },
    Other(Box<dyn Send + Sync>),
}

struct Registry {
    live: BTreeMap<u64, (Allocation, Backing)>,
    freed: VecDeque<Allocation>,
    last_id: u64,
}

static REGISTRY: RwLock<Registry, rank::Registry> =
    RwLock::new(Registry { live: BTreeMap::new(), freed: VecDeque::new(), last_id: 0 });

/// Each counts the changes to the allocations whose bases hash to it. So a free spoils few of the
/// entries in the threads' caches.
static REVISIONS: [Revision; 256] = [const { Revision(AtomicU64::new(0)) }; _];

#[repr(align(64))]
struct Revision(AtomicU64);

#[inline(always)]
fn revision_of(base: u64) -> &'static AtomicU64 {
    /// 2^64 divided by the golden ratio, which spreads bases of any alignment.
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    &REVISIONS[(base.wrapping_mul(MULTIPLIER) >> (u64::BITS - REVISIONS.len().ilog2())) as usize].0
}

/// Makes the cached copies of an allocation stale. The caller has the registry locked for writing.
fn revise(base: u64) {
    let revision = revision_of(base);
    revision.store(revision.load(Ordering::Relaxed) + 1, Ordering::Release);
}

/// A thread's latest finds, which spare a copy the lock and the search.
struct Recent {
    /// Each with its revision when it was found.
    found: [Option<(Allocation, u64)>; 4],
    newest: usize,
}

thread_local! {
    static RECENT: RefCell<Recent> =
        const { RefCell::new(Recent { found: [None; _], newest: 0 }) };
}

pub fn insert(allocation: Allocation, backing: Backing) {
    allocation.tell(&backing);
    let mut registry = REGISTRY.write();
    registry.last_id += 1;
    let id = registry.last_id;
    registry.live.insert(allocation.base, (Allocation { id, ..allocation }, backing));
}

pub fn remove(base: u64) -> Option<Backing> {
    check::tell(|| Note::Forget { base });
    remove_if(base, |_| true).ok().map(|(_, backing)| backing)
}

/// Of two threads that race to remove the allocation that starts at `base`, one gets it. That one tells
/// the checker.
pub fn remove_if(
    base: u64,
    may_remove: impl Fn(&Allocation) -> bool,
) -> Result<(Allocation, Backing)> {
    let mut registry = REGISTRY.write();
    revise(base);
    let removed = match registry.live.get_mut(&base).filter(|(found, _)| may_remove(found)) {
        Some((found, Backing::Opened { count: count @ 2.., .. })) => {
            *count -= 1;
            return Ok((*found, Backing::Borrowed));
        }
        Some(_) => registry.live.remove(&base),
        None => None,
    };
    let (allocation, backing) = removed
        .ok_or_else(|| Error::InvalidValue.because(format_args!("cannot free {base:#x}")))?;
    if registry.freed.len() == FREED_REMEMBERED {
        registry.freed.pop_front();
    }
    registry.freed.push_back(allocation);
    Ok((allocation, backing))
}

/// Changes the allocation that holds `address`, but not its place.
pub fn change(address: u64, change: impl FnOnce(&mut Allocation)) -> Result<()> {
    change_with_backing(address, |allocation, _| change(allocation))
}

pub(super) fn change_with_backing<T>(
    address: u64,
    change: impl FnOnce(&mut Allocation, &mut Backing) -> T,
) -> Result<T> {
    let mut registry = REGISTRY.write();
    match registry.live.range_mut(..=address).next_back() {
        Some((_, (found, backing))) if address < found.end() => {
            revise(found.base);
            Ok(change(found, backing))
        }
        _ => Err(Error::InvalidValue),
    }
}

pub(super) fn note_borrower(base: u64, device: &'static Device) {
    if find(base).is_some_and(|found| !found.is_borrowed_by(device)) {
        // If the allocation has just been freed, there is nothing to note.
        let _ = change(base, |found| found.borrowers |= Location::Device(device).bit());
    }
}

/// Counts one more opening of an allocation, if it is still there.
pub(super) fn reopen(known: &Allocation) -> bool {
    let count = |found: &mut Allocation, backing: &mut Backing| match backing {
        Backing::Opened { count, .. } if found.id == known.id => {
            *count += 1;
            true
        }
        _ => false,
    };
    change_with_backing(known.base, count).unwrap_or(false)
}

/// For the allocations that start in `span`.
pub(super) fn set_rights(span: Range<u64>, rights: Rights) {
    for (&base, (own, _)) in REGISTRY.write().live.range_mut(span) {
        revise(base);
        own.rights = rights;
    }
}

pub fn free_all_of(context: Handle) {
    let mut registry = REGISTRY.write();
    let doomed: Vec<_> =
        registry.live.extract_if(.., |_, (own, _)| own.context == context).collect();
    doomed.iter().for_each(|&(base, _)| revise(base));
    drop(registry);
    doomed.iter().for_each(|&(base, _)| check::tell(|| Note::Forget { base }));
    drop(doomed);
}

/// The last allocation that overlaps `start..end`.
#[inline]
pub(super) fn overlapping(start: u64, end: u64) -> Option<Allocation> {
    let registry = REGISTRY.read();
    let (_, (allocation, _)) = registry.live.range(..end).next_back()?;
    (start < allocation.end()).then_some(*allocation)
}

pub fn find(address: u64) -> Option<Allocation> {
    inspect(address, |found| found.copied())
}

/// Shows `look` the allocation that holds `address`. It may not look up another.
#[inline(always)]
pub(super) fn inspect<T>(address: u64, look: impl FnOnce(Option<&Allocation>) -> T) -> T {
    RECENT.with_borrow_mut(|recent| look(recent.find(address)))
}

impl Recent {
    #[inline(always)]
    fn find(&mut self, address: u64) -> Option<&Allocation> {
        let holds = |entry: &Option<(Allocation, u64)>| {
            entry.as_ref().is_some_and(|(own, revision)| {
                address.wrapping_sub(own.base) < own.bytes
                    && *revision == revision_of(own.base).load(Ordering::Acquire)
            })
        };
        let place = self.found.iter().position(holds).or_else(|| self.search(address))?;
        self.found[place].as_ref().map(|(allocation, _)| allocation)
    }

    /// Caches the allocation that holds `address`, and returns its place.
    #[inline(never)]
    fn search(&mut self, address: u64) -> Option<usize> {
        let registry = REGISTRY.read();
        let (&base, (found, _)) = registry.live.range(..=address).next_back()?;
        (address < found.end()).then(|| {
            self.newest = (self.newest + 1) % self.found.len();
            self.found[self.newest] = Some((*found, revision_of(base).load(Ordering::Relaxed)));
            self.newest
        })
    }
}

/// The allocation at `address`, which must hold `bytes` from there on. `None` if there is none.
/// Mappings that touch count as one, with the rights that they have in common.
#[inline]
pub fn covering(address: u64, bytes: u64) -> Result<Option<Allocation>> {
    match find(address) {
        Some(found) if bytes > found.end() - address => extend(found, address, bytes).map(Some),
        found => Ok(found),
    }
}

#[cold]
fn extend(mut found: Allocation, address: u64, bytes: u64) -> Result<Allocation> {
    let is_mapping = |own: &Allocation| matches!(own.kind, Kind::Mapped(_));
    while bytes > found.end() - address {
        let Some(next) = find(found.end()).filter(|next| is_mapping(&found) && is_mapping(next))
        else {
            return Err(Error::InvalidValue.because(format_args!(
                "{bytes} bytes at {address:#x} run past the end of the allocation of {} bytes at {:#x}",
                found.bytes, found.base
            )));
        };
        (found.bytes, found.rights) =
            (found.bytes + next.bytes, found.rights.in_common(next.rights));
    }
    Ok(found)
}

/// Where an address lies, in terms of an allocation that is near it, live or lately freed.
pub fn describe_surroundings(address: u64) -> String {
    let registry = REGISTRY.read();
    let neighbours =
        [registry.live.range(..=address).next_back(), registry.live.range(address..).next()];
    let live = neighbours.into_iter().flatten().map(|(_, (allocation, _))| (allocation, "an"));
    let freed = registry.freed.iter().rev().map(|allocation| (allocation, "a freed"));
    let distance = |near: &Allocation| {
        near.base.saturating_sub(address).max(address.saturating_sub(near.end() - 1))
    };
    let Some((near, article)) = live
        .chain(freed)
        .filter(|(near, _)| distance(near) < NEAR_BYTES.max(near.bytes))
        .min_by_key(|(near, _)| distance(near))
    else {
        return "near no allocation".into();
    };
    let (offset, relation) = match address {
        _ if address < near.base => (near.base - address, "before"),
        _ if address < near.end() => (address - near.base, "inside"),
        _ => (address - near.end(), "past the end of"),
    };
    format!(
        "{offset} bytes {relation} {article} allocation of {} bytes at {:#x}",
        near.bytes, near.base
    )
}
