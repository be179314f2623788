//! Which allocation an address belongs to. All contexts and devices share one address space.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::RwLock;

use super::{Location, Piece, Rights};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::hw::Access;

/// How many freed allocations a fault report can still name.
const FREED_REMEMBERED: usize = 256;
/// An allocation further from a fault than this is unlikely to have to do with it.
const NEAR_BYTES: u64 = 1 << 36;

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
}

impl Kind {
    /// Whether the CPU can read it at the same address.
    pub fn is_on_host(self) -> bool {
        matches!(self, Self::Pinned { .. } | Self::Registered { .. })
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
}

impl Allocation {
    pub fn new(context: &Context, kind: Kind, base: u64, bytes: u64) -> Self {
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
        }
    }

    /// Whether the CPU or another device may look at it as soon as a synchronous call returns.
    pub fn is_watched(&self) -> bool {
        self.kind.is_on_host() || self.kind == Kind::Managed || self.syncs_memory_operations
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
    Other(Box<dyn Send + Sync>),
}

struct Registry {
    live: BTreeMap<u64, (Allocation, Backing)>,
    freed: VecDeque<Allocation>,
    last_id: u64,
}

static REGISTRY: RwLock<Registry> =
    RwLock::new(Registry { live: BTreeMap::new(), freed: VecDeque::new(), last_id: 0 });

pub fn insert(allocation: Allocation, backing: Backing) {
    let mut registry = REGISTRY.write();
    registry.last_id += 1;
    let id = registry.last_id;
    registry.live.insert(allocation.base, (Allocation { id, ..allocation }, backing));
}

pub fn remove(base: u64) -> Option<Backing> {
    let mut registry = REGISTRY.write();
    let (allocation, backing) = registry.live.remove(&base)?;
    if registry.freed.len() == FREED_REMEMBERED {
        registry.freed.pop_front();
    }
    registry.freed.push_back(allocation);
    Some(backing)
}

/// Changes the allocation that holds `address`, but not its place.
pub fn change(address: u64, change: impl FnOnce(&mut Allocation)) -> Result<()> {
    let mut registry = REGISTRY.write();
    let found =
        registry.live.range_mut(..=address).next_back().map(|(_, (allocation, _))| allocation);
    found.filter(|found| address < found.end()).map(change).ok_or(Error::InvalidValue)
}

pub fn free_all_of(context: Handle) {
    let doomed: Vec<_> =
        REGISTRY.write().live.extract_if(.., |_, (own, _)| own.context == context).collect();
    drop(doomed);
}

/// The last allocation that overlaps `start..end`.
#[inline]
pub(super) fn overlapping(start: u64, end: u64) -> Option<Allocation> {
    let registry = REGISTRY.read();
    let (_, (allocation, _)) = registry.live.range(..end).next_back()?;
    (start < allocation.end()).then_some(*allocation)
}

#[inline]
pub fn find(address: u64) -> Option<Allocation> {
    overlapping(address, address.checked_add(1)?)
}

/// The allocation at `address`, which must hold `bytes` from there on. `None` if there is none.
#[inline]
pub fn covering(address: u64, bytes: u64) -> Result<Option<Allocation>> {
    match find(address) {
        Some(found) if bytes > found.end() - address => Err(Error::InvalidValue.because(format_args!(
            "{bytes} bytes at {address:#x} run past the end of the allocation of {} bytes at {:#x}",
            found.bytes, found.base
        ))),
        found => Ok(found),
    }
}

/// Where an address lies, in terms of the nearest allocation, live or lately freed.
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
        .min_by_key(|(near, _)| distance(near))
        .filter(|(near, _)| distance(near) < NEAR_BYTES)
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
