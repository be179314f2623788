//! The memory of allocation nodes. A node gets its addresses, in a region, when it is made. A region
//! gets a block of physical memory when its graph is launched. Graphs that free what they allocate
//! share blocks, as far as their launches cannot overlap.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use super::{Action, Task};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::hw::{BIG_PAGE_BYTES, MemoryWindow, Physical, Reservation};
use crate::lock::{Condvar, Mutex, MutexGuard, rank};
use crate::marker::{Marker, WaitPolicy};
use crate::memory::{self, Allocation, Backing, Kind, Location, Mapped, Origin, Rights};
use crate::stream::Stream;

/// Never held while a launch is queued, or while waiting for the GPU.
static STORE: Mutex<Store, rank::GraphMemory> = Mutex::new(Store {
    slots: BTreeMap::new(),
    regions: BTreeMap::new(),
    empty_regions: Vec::new(),
    blocks: BTreeMap::new(),
    last_block: 0,
    highest: BTreeMap::new(),
});
/// Signalled when a launch has been queued, so that its blocks' `last_use` is known.
static QUEUED: Condvar = Condvar::new();
/// Slots that no node refers to any more. No other lock is taken under this one.
static ORPHANS: Mutex<Vec<u64>, rank::Leaf> = Mutex::new(Vec::new());

struct Store {
    /// By address, as the regions are.
    slots: BTreeMap<u64, Slot>,
    regions: BTreeMap<u64, Region>,
    /// Regions that have no slot left, and that the GPU may still use.
    empty_regions: Vec<u64>,
    blocks: BTreeMap<u64, Block>,
    last_block: u64,
    /// By device ordinal.
    highest: BTreeMap<usize, Usage>,
}

/// What allocations must have in common to take each other's addresses.
#[derive(Clone, Copy)]
pub(super) struct Class {
    pub device: &'static Device,
    pub rights: Rights,
    pub capacity: u64,
}

/// An allocation's addresses, which stay reserved while a node holds this.
pub struct GraphAllocation {
    pub address: u64,
    /// The graph that allocates them.
    pub(super) graph: Handle,
    pub(super) class: Class,
    region: u64,
}

/// The addresses of one allocation, and of later ones that take them over.
struct Slot {
    owner: Weak<GraphAllocation>,
    graph: Handle,
    class: Class,
    region: u64,
    /// Whether its graph has a node that frees the latest allocation here.
    has_free_node: bool,
    /// Whether a launch has allocated it and nothing has freed it yet.
    is_live: bool,
}

/// Whole pages of addresses, with one large slot or several small ones.
struct Region {
    device: &'static Device,
    rights: Rights,
    slots: usize,
    live_slots: usize,
    last_use: Marker,
    // Dropped in this order.
    view: Option<(Mapped, u64)>,
    addresses: Reservation,
}

struct Block {
    /// Each region that has the block mapped holds a reference.
    physical: Arc<Physical>,
    device: &'static Device,
    last_use: Marker,
    /// Whether a launch that uses it is being queued, and so is not in `last_use` yet.
    is_in_launch: bool,
    /// Whether its one region may stay allocated after a launch.
    is_exclusive: bool,
}

/// In bytes.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub used: u64,
    pub reserved: u64,
}

impl Block {
    fn is_mapped(&self) -> bool {
        Arc::strong_count(&self.physical) > 1
    }

    /// Whether work that follows `before` could use it without a further wait.
    fn is_free_after(&self, before: &Marker) -> bool {
        let is_past = |&point: &_| before.covers(point) || point.is_reached();
        !self.is_in_launch && self.last_use.points().iter().all(is_past)
    }
}

impl Region {
    fn block(&self) -> Option<u64> {
        self.view.as_ref().map(|&(_, id)| id)
    }
}

pub(super) fn origin(device: &'static Device) -> Origin {
    Origin::private(Location::Device(device))
}

/// Takes the store, without the slots and regions that can never be used again.
fn store() -> MutexGuard<'static, Store, rank::GraphMemory> {
    let mut store = STORE.lock();
    let orphans = std::mem::take(&mut *ORPHANS.lock());
    orphans.into_iter().for_each(|address| store.remove_if_unused(address));
    let Store { regions, empty_regions, .. } = &mut *store;
    empty_regions.retain(|address| {
        !(regions[address].last_use.is_complete() && regions.remove(address).is_some())
    });
    store
}

impl GraphAllocation {
    /// A new slot. It lies directly after `previous` if the region of that has room.
    pub(super) fn new(graph: Handle, class: Class, previous: Option<&Self>) -> Result<Arc<Self>> {
        let (Class { device, rights, capacity }, mut store) = (class, store());
        let next = previous.map(|own| (own.region, own.address + own.class.capacity));
        let has_room = |&(region, next): &(u64, u64)| next + capacity <= region + BIG_PAGE_BYTES;
        let bytes = capacity.max(BIG_PAGE_BYTES);
        let (region, address) = match next.filter(has_room) {
            Some(place) => place,
            None => store.add_region(class, bytes).map(|region| (region, region))?,
        };
        // Copy nodes are validated against this, long before there is memory.
        let kind = Kind::Mapped(origin(device).traits());
        let allocation = Allocation::ownerless(device, kind, address, 1);
        let allocation = Allocation { rights, block: (region, bytes), ..allocation };
        memory::insert(allocation, Backing::Borrowed);

        let this = Arc::new(Self { address, graph, class, region });
        let owner = Arc::downgrade(&this);
        let slot = Slot { owner, graph, class, region, has_free_node: false, is_live: false };
        store.slots.insert(address, slot);
        store.region(region).slots += 1;
        Ok(this)
    }

    /// Notes that a new node allocates `bytes` of the slot.
    pub(super) fn allocate(&self, bytes: u64) -> Result<()> {
        store().slots.entry(self.address).and_modify(|slot| slot.has_free_node = false);
        memory::change(self.address, |own| {
            own.bytes = own.bytes.max(bytes);
            own.tell(&Backing::Borrowed);
        })
    }

    /// The allocation at `address`, for a new node of `graph` that frees it.
    pub(super) fn free_in(graph: Handle, address: u64) -> Result<Arc<Self>> {
        let mut store = store();
        let slot = store.slots.get_mut(&address).filter(|slot| !slot.has_free_node);
        let slot = slot.ok_or_else(|| {
            Error::InvalidValue.because(format_args!("no graph leaves {address:#x} allocated"))
        })?;
        slot.has_free_node = slot.graph == graph;
        let Slot { graph, class, region, .. } = *slot;
        let owner = slot.owner.upgrade();
        let owner = owner.unwrap_or_else(|| Arc::new(Self { address, graph, class, region }));
        slot.owner = Arc::downgrade(&owner);
        Ok(owner)
    }
}

impl Drop for GraphAllocation {
    fn drop(&mut self) {
        ORPHANS.lock().push(self.address);
    }
}

/// Why a launch cannot be given its memory yet.
enum Obstacle {
    /// A region must move to another block, and an earlier launch still uses it.
    InUse(Marker),
    /// A region must stay on a block that another thread's launch is taking.
    InLaunch,
}

impl Store {
    fn region(&mut self, address: u64) -> &mut Region {
        self.regions.get_mut(&address).expect("a slot keeps its region")
    }

    fn block_of(&mut self, region: u64) -> Option<&mut Block> {
        self.blocks.get_mut(&self.regions[&region].block()?)
    }

    fn add_region(&mut self, Class { device, rights, .. }: Class, bytes: u64) -> Result<u64> {
        let addresses = Reservation::new(bytes, BIG_PAGE_BYTES)?;
        let (address, last_use) = (addresses.address(), Marker::default());
        let region =
            Region { device, rights, slots: 0, live_slots: 0, last_use, view: None, addresses };
        self.regions.insert(address, region);
        Ok(address)
    }

    fn remove_if_unused(&mut self, address: u64) {
        let is_unused = |slot: &&Slot| slot.owner.strong_count() == 0 && !slot.is_live;
        let Some(&Slot { region, .. }) = self.slots.get(&address).filter(is_unused) else { return };
        memory::remove(address);
        self.slots.remove(&address);
        self.region(region).slots -= 1;
        if self.region(region).slots == 0 {
            self.empty_regions.push(region);
        }
    }

    /// Unmaps those of a launch's regions that cannot keep their blocks. The launch follows `before`.
    fn unmap_unsuitable(&mut self, uses: &MemoryUses, before: &Marker) -> Result<(), Obstacle> {
        let mut kept = BTreeSet::new();
        for (address, persists) in uses.allocated_regions() {
            let region = &self.regions[&address];
            let Some(id) = region.block() else { continue };
            // Memory cannot be changed under an earlier launch; this one then waits for the block.
            let (block, is_in_use) = (&self.blocks[&id], !region.last_use.is_complete());
            let suits =
                block.is_exclusive || !persists && (is_in_use || block.is_free_after(before));
            // A graph that was moved into another may bring a region on one of the same blocks.
            match suits && (uses.regions.len() == 1 || kept.insert(id)) {
                true if block.is_in_launch => return Err(Obstacle::InLaunch),
                true => {}
                false if is_in_use => return Err(Obstacle::InUse(region.last_use.clone())),
                false => self.region(address).view = None,
            }
        }
        Ok(())
    }

    /// Gives each of a launch's regions that has no block the smallest one that will do.
    fn map_missing(&mut self, uses: &MemoryUses, before: &Marker) -> Result<()> {
        let block_of = |(address, _): (u64, bool)| self.regions[&address].block();
        if uses.allocated_regions().all(|region| block_of(region).is_some()) {
            return Ok(());
        }
        let taken: BTreeSet<_> = uses.allocated_regions().filter_map(block_of).collect();
        // Ordered so that the unmapped blocks of a device, and its shared ones, each lie together.
        let mut free: BTreeSet<_> = (self.blocks.iter())
            .filter(|(id, block)| !taken.contains(id) && block.is_free_after(before))
            .filter(|(_, block)| !(block.is_mapped() && block.is_exclusive))
            .map(|(&id, own)| (own.device.ordinal, own.is_mapped(), own.physical.bytes, id))
            .collect();
        let outcome = uses.allocated_regions().try_for_each(|(address, persists)| {
            let Region { device, addresses, view: None, .. } = &self.regions[&address] else {
                return Ok(());
            };
            let (device, ordinal, bytes) = (*device, device.ordinal, addresses.bytes());
            let smallest = |is_mapped| {
                let fit = (ordinal, is_mapped, bytes, 0)..=(ordinal, is_mapped, u64::MAX, u64::MAX);
                free.range(fit).next().copied()
            };
            let choices = smallest(false).into_iter().chain(smallest(true).filter(|_| !persists));
            let choice = choices.min_by_key(|&(_, _, bytes, _)| bytes);
            let id = match choice.and_then(|choice| free.take(&choice)) {
                Some((.., id)) => id,
                None => self.add_block(device, bytes)?,
            };
            self.map(address, id, persists)
        });
        Device::all().iter().for_each(|device| _ = self.usage(device));
        outcome
    }

    fn map(&mut self, address: u64, id: u64, persists: bool) -> Result<()> {
        let block = self.blocks.get_mut(&id).expect("the caller has found it");
        let region = self.regions.get_mut(&address).expect("a slot keeps its region");
        let bytes = region.addresses.bytes();
        let window = MemoryWindow::new(block.physical.clone(), 0, address, bytes)?;
        // SAFETY: the window starts where its memory does, and a region drops it before its addresses.
        let mut mapped = unsafe { Mapped::new(window) };
        mapped.set_rights(region.rights)?;
        block.is_exclusive = persists;
        region.view = Some((mapped, id));
        Ok(())
    }

    fn add_block(&mut self, device: &'static Device, bytes: u64) -> Result<u64> {
        let physical = Arc::new(memory::pool::making_room(|| origin(device).allocate(bytes))?);
        let last_use = Marker::default();
        let block = Block { physical, device, last_use, is_in_launch: false, is_exclusive: false };
        self.last_block += 1;
        self.blocks.insert(self.last_block, block);
        Ok(self.last_block)
    }

    fn set_live(&mut self, address: u64, is_live: bool) {
        let slot = self.slots.get_mut(&address).expect("the caller has found it");
        let (region, was_live) = (slot.region, std::mem::replace(&mut slot.is_live, is_live));
        let count = &mut self.region(region).live_slots;
        *count = *count + usize::from(is_live) - usize::from(was_live);
    }

    /// Notes that a region is in use until `end`.
    fn note_use(&mut self, region: u64, end: &Marker) {
        let extend = |last_use: &mut Marker| {
            last_use.prune();
            last_use.merge(end);
        };
        extend(&mut self.region(region).last_use);
        self.block_of(region).into_iter().for_each(|block| extend(&mut block.last_use));
    }

    /// The present and the highest figures.
    fn usage(&mut self, device: &Device) -> (Usage, &mut Usage) {
        let own = || self.blocks.values().filter(|block| block.device == device);
        let used = own().filter(|block| block.is_mapped()).map(|block| block.physical.bytes).sum();
        let reserved = own().map(|block| block.physical.bytes).sum();
        let highest = self.highest.entry(device.ordinal).or_default();
        *highest = Usage { used: highest.used.max(used), reserved: highest.reserved.max(reserved) };
        (Usage { used, reserved }, highest)
    }
}

/// What a graph does with a slot or a region.
#[derive(Clone, Copy, Default)]
struct MemoryUse {
    /// Whether the graph allocates there, and does not only free another graph's allocation.
    allocates: bool,
    /// Whether something stays allocated after a launch.
    persists: bool,
}

/// The slots and regions that a graph names, by address.
pub(super) struct MemoryUses {
    slots: Vec<(u64, MemoryUse)>,
    regions: BTreeMap<u64, MemoryUse>,
}

impl MemoryUses {
    pub fn of(tasks: &[Arc<Task>]) -> Self {
        // For each slot and its region: how many nodes allocate it, and how many free it.
        let mut counts = BTreeMap::<(u64, u64), (usize, usize)>::new();
        for task in tasks {
            if let Action::Allocate(owner) | Action::Free(owner) = &task.action {
                let (allocations, frees) = counts.entry((owner.address, owner.region)).or_default();
                *if matches!(task.action, Action::Free(_)) { frees } else { allocations } += 1;
            }
        }
        let mut uses = Self { slots: Vec::new(), regions: BTreeMap::new() };
        for ((address, region), (allocations, frees)) in counts {
            let (allocates, persists) = (allocations > 0, allocations > frees);
            uses.slots.push((address, MemoryUse { allocates, persists }));
            let region = uses.regions.entry(region).or_default();
            region.allocates |= allocates;
            region.persists |= persists;
        }
        uses
    }

    /// The regions that need memory, and whether it persists beyond the launch.
    fn allocated_regions(&self) -> impl Iterator<Item = (u64, bool)> {
        let allocated = self.regions.iter().filter(|(_, usage)| usage.allocates);
        allocated.map(|(&address, usage)| (address, usage.persists))
    }

    /// Maps the memory, and calls `launch`, which queues the graph on `stream`. With `may_free`,
    /// what an earlier launch has left allocated is freed first.
    #[inline]
    pub fn provide(
        &self,
        stream: &Arc<Stream>,
        may_free: bool,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if self.slots.is_empty() {
            return launch();
        }
        let earlier_uses = self.take_blocks(stream, may_free)?;
        let waited = stream.lock_now().wait_for(&earlier_uses);
        let outcome = waited.and_then(|()| launch());
        let end = stream.lock_now().snapshot();

        let mut store = store();
        for (region, _) in self.allocated_regions() {
            store.block_of(region).into_iter().for_each(|block| block.is_in_launch = false);
        }
        QUEUED.notify_all();
        let end = end?;
        self.slots.iter().for_each(|&(address, usage)| store.set_live(address, usage.persists));
        self.regions.keys().for_each(|&region| store.note_use(region, &end));
        outcome
    }

    /// Maps the regions and marks their blocks as in a launch. Returns what that has to wait for.
    fn take_blocks(&self, stream: &Arc<Stream>, may_free: bool) -> Result<Marker> {
        let before = stream.lock_now().predecessors();
        let mut store = store();
        for (address, usage) in &self.slots {
            match (usage.allocates, store.slots[address].is_live) {
                (true, true) if !may_free => Err("is still allocated"),
                (false, false) => Err("is not allocated"),
                _ => Ok(()),
            }
            .map_err(|why| Error::InvalidValue.because(format_args!("{address:#x} {why}")))?;
        }
        while let Err(obstacle) = store.unmap_unsuitable(self, &before) {
            match obstacle {
                Obstacle::InLaunch => QUEUED.wait(&mut store),
                Obstacle::InUse(marker) => MutexGuard::unlocked(&mut store, || {
                    stream.scheduler.wait(marker, WaitPolicy::Auto)
                })?,
            }
        }
        store.map_missing(self, &before)?;
        let mut earlier_uses = Marker::default();
        for (region, _) in self.allocated_regions() {
            let block = store.block_of(region).expect("it has just been mapped");
            block.is_in_launch = true;
            earlier_uses.merge(&block.last_use);
        }
        Ok(earlier_uses)
    }
}

/// Frees what a launch has left allocated, once `end` gives a marker that is complete. `None` if
/// there is no such allocation.
pub fn free(address: u64, end: impl FnOnce() -> Result<Marker>) -> Option<Result<()>> {
    let mut store = store();
    let region = store.slots.get(&address).filter(|slot| slot.is_live)?.region;
    Some(end().map(|end| {
        store.set_live(address, false);
        store.note_use(region, &end);
        store.remove_if_unused(address);
    }))
}

/// Gives back the memory that is neither allocated nor used by a launch.
pub fn trim(device: &Device) {
    let Store { regions, blocks, .. } = &mut *store();
    for region in regions.values_mut().filter(|region| region.device == device) {
        let is_in_launch = region.block().is_some_and(|id| blocks[&id].is_in_launch);
        if region.live_slots == 0 && region.last_use.is_complete() && !is_in_launch {
            region.view = None;
        }
    }
    blocks.retain(|_, block| block.device != device || block.is_mapped());
}

/// Calls `use_it` with the present figures, and the highest, which it may lower to those.
pub fn with_usage<T>(device: &Device, use_it: impl FnOnce(Usage, &mut Usage) -> T) -> T {
    let mut store = store();
    let (now, highest) = store.usage(device);
    use_it(now, highest)
}
