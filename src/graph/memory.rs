//! The memory of allocation nodes. A node gets its addresses when it is made, and physical memory
//! when its graph is launched. Graphs that free what they allocate share that memory, as far as
//! their launches cannot overlap.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use super::{Action, Edge, Forest, Task};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::hw::{BIG_PAGE_BYTES, MemoryWindow, Physical, Reservation};
use crate::marker::{Marker, WaitPolicy};
use crate::memory::{self, Allocation, Backing, Grant, Kind, Location, Mapped, Origin, Rights};
use crate::stream::Stream;

static STORE: Mutex<Store> = Mutex::new(Store {
    regions: BTreeMap::new(),
    blocks: BTreeMap::new(),
    last_block: 0,
    highest: BTreeMap::new(),
});
/// Regions that no node refers to any more. Its lock is taken last.
static ORPHANS: Mutex<Vec<u64>> = Mutex::new(Vec::new());

struct Store {
    /// By address.
    regions: BTreeMap<u64, Region>,
    blocks: BTreeMap<u64, Block>,
    last_block: u64,
    /// By device ordinal.
    highest: BTreeMap<usize, Usage>,
}

/// Keeps a region's addresses for the nodes that name them.
pub struct Claim {
    pub address: u64,
    /// The graph that allocates them.
    pub(super) graph: Handle,
}

struct Region {
    device: &'static Device,
    rights: Rights,
    claim: Weak<Claim>,
    graph: Handle,
    /// Whether that graph has a node that frees its latest allocation here.
    has_free_node: bool,
    /// Whether a launch has allocated it and nothing has freed it yet.
    is_live: bool,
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
    /// Whether its one region may stay allocated after a launch.
    is_exclusive: bool,
}

/// In bytes.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub used: u64,
    pub reserved: u64,
}

impl Drop for Claim {
    fn drop(&mut self) {
        ORPHANS.lock().push(self.address);
    }
}

impl Block {
    fn is_mapped(&self) -> bool {
        Arc::strong_count(&self.physical) > 1
    }
}

fn origin(device: &'static Device) -> Origin {
    Origin { location: Location::Device(device), is_shareable: false }
}

/// Takes the store, without the regions that can never be used again.
fn store() -> MutexGuard<'static, Store> {
    let mut store = STORE.lock();
    ORPHANS.lock().retain(|address| match store.regions.get(address) {
        Some(region) if region.claim.strong_count() == 0 => {
            let is_needed = region.is_live || !region.last_use.is_complete();
            if !is_needed {
                memory::remove(*address);
                store.regions.remove(address);
            }
            is_needed
        }
        _ => false,
    });
    store
}

impl Forest {
    /// The task of an allocation node of `graph` that will have these dependencies, and its address.
    /// It takes the addresses of a free node among its ancestors, if some will do.
    pub fn make_allocation(
        &mut self,
        graph: Handle,
        dependencies: &[Edge],
        device: &'static Device,
        grants: &[Grant],
        bytes: u64,
    ) -> Result<(Task, u64)> {
        Error::InvalidValue.unless(bytes > 0)?;
        origin(device).check(grants)?;
        let whole = bytes.checked_next_multiple_of(BIG_PAGE_BYTES).ok_or(Error::OutOfMemory)?;
        let rights = Rights::only(Location::Device(device)).after(grants);
        let mut store = store();
        let mut ancestry = None;
        let spare = self.graph(graph)?.spare.iter().position(|(node, claim)| {
            let region = &store.regions[&claim.address];
            let roots = dependencies.iter().map(|edge| edge.node);
            (region.device, region.rights, region.addresses.bytes()) == (device, rights, whole)
                && ancestry.get_or_insert_with(|| self.ancestry(roots)).contains(node)
        });
        let claim = match spare {
            Some(place) => self.graph_mut(graph)?.spare.swap_remove(place).1,
            None => store.add_region(graph, device, rights, whole)?,
        };
        let address = claim.address;
        store.regions.entry(address).and_modify(|region| region.has_free_node = false);
        memory::change(address, |own| own.bytes = own.bytes.max(bytes))?;
        Ok((Action::Allocate(claim).into(), address))
    }

    /// The task of a node of `graph` that frees what some graph allocates.
    pub fn make_free(&mut self, graph: Handle, address: u64) -> Result<Task> {
        let mut store = store();
        let region = store.regions.get_mut(&address).filter(|region| !region.has_free_node);
        let region = region.ok_or_else(|| {
            Error::InvalidValue.because(format_args!("no graph leaves {address:#x} allocated"))
        })?;
        let frees_it =
            |task: &Task| matches!(&task.action, Action::Free(own) if own.address == address);
        region.has_free_node = region.graph == graph;
        Error::InvalidValue.unless(region.has_free_node || !self.has_task(graph, &frees_it))?;
        let claim = region.claim.upgrade();
        let claim = claim.unwrap_or_else(|| Arc::new(Claim { address, graph: region.graph }));
        region.claim = Arc::downgrade(&claim);
        Ok(Action::Free(claim).into())
    }
}

impl Store {
    fn add_region(
        &mut self,
        graph: Handle,
        device: &'static Device,
        rights: Rights,
        bytes: u64,
    ) -> Result<Arc<Claim>> {
        let addresses = Reservation::new(bytes, BIG_PAGE_BYTES)?;
        let address = addresses.address();
        let claim = Arc::new(Claim { address, graph });
        // Copy nodes are validated against this, long before there is memory.
        let allocation =
            Allocation::ownerless(device, Kind::Mapped(origin(device).traits()), address, 1);
        memory::insert(
            Allocation { rights, block: (address, bytes), ..allocation },
            Backing::Borrowed,
        );
        let region = Region {
            device,
            rights,
            claim: Arc::downgrade(&claim),
            graph,
            has_free_node: false,
            is_live: false,
            last_use: Marker::default(),
            view: None,
            addresses,
        };
        self.regions.insert(address, region);
        Ok(claim)
    }

    /// Gives a region memory for a launch on `stream`, none of it in `taken`, and returns the block.
    fn bind(
        &mut self,
        address: u64,
        lasts: bool,
        stream: &Arc<Stream>,
        taken: &[u64],
    ) -> Result<u64> {
        let before = stream.turn_now().predecessors();
        let is_free = |block: &Block| {
            block.last_use.points().iter().all(|&point| point.is_reached() || before.covers(point))
        };
        let region = self.regions.get_mut(&address).expect("a claim keeps its region");
        if let Some((_, id)) = region.view {
            // Memory cannot be changed under an earlier launch; this one then waits for the block.
            let (block, is_in_use) = (&self.blocks[&id], !region.last_use.is_complete());
            if block.is_exclusive || !lasts && (is_in_use || is_free(block)) {
                return Ok(id);
            }
            stream.scheduler.wait(region.last_use.clone(), WaitPolicy::Auto)?;
            region.view = None;
        }
        let (device, rights, bytes) = (region.device, region.rights, region.addresses.bytes());
        let suitable = self.blocks.iter().filter(|(id, block)| {
            block.device == device
                && block.physical.bytes >= bytes
                && !(block.is_mapped() && (lasts || block.is_exclusive))
                && !taken.contains(id)
                && is_free(block)
        });
        let id = match suitable.min_by_key(|(_, block)| block.physical.bytes) {
            Some((&id, _)) => id,
            None => self.add_block(device, bytes)?,
        };
        let block = self.blocks.get_mut(&id).expect("it has just been found");
        let window = MemoryWindow::new(block.physical.clone(), 0, address, bytes)?;
        // SAFETY: the window starts where its memory does, and a region drops it before its addresses.
        let mut mapped = unsafe { Mapped::new(window) };
        mapped.set_rights(rights)?;
        block.is_exclusive = lasts;
        self.regions.entry(address).and_modify(|region| region.view = Some((mapped, id)));
        self.usage(device);
        Ok(id)
    }

    fn add_block(&mut self, device: &'static Device, bytes: u64) -> Result<u64> {
        let allocate = || memory::pool::making_room(|| origin(device).allocate(bytes));
        let physical = Arc::new(allocate()?);
        self.last_block += 1;
        let block = Block { physical, device, last_use: Marker::default(), is_exclusive: false };
        self.blocks.insert(self.last_block, block);
        Ok(self.last_block)
    }

    /// Notes that a region is in use until `end`, and whether it stays allocated after that.
    fn note_use(&mut self, address: u64, end: &Marker, is_live: bool) {
        let region = self.regions.get_mut(&address).expect("the caller has found it");
        region.is_live = is_live;
        let block = region.view.as_ref().and_then(|(_, id)| self.blocks.get_mut(id));
        for last_use in block.map(|own| &mut own.last_use).into_iter().chain([&mut region.last_use])
        {
            last_use.prune();
            last_use.merge(end);
        }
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

/// For each region that a graph names: its allocations less its frees, and whether it allocates.
pub(super) struct Needs(BTreeMap<u64, (i64, bool)>);

impl Needs {
    pub fn of(tasks: &[Arc<Task>]) -> Self {
        let mut needs = BTreeMap::<u64, (i64, bool)>::new();
        for task in tasks {
            let (claim, allocates) = match &task.action {
                Action::Allocate(claim) => (claim, true),
                Action::Free(claim) => (claim, false),
                _ => continue,
            };
            let (balance, is_own) = needs.entry(claim.address).or_default();
            (*balance, *is_own) = (*balance + if allocates { 1 } else { -1 }, *is_own || allocates);
        }
        Self(needs)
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
        if self.0.is_empty() {
            return launch();
        }
        let mut store = store();
        for (address, &(_, is_own)) in &self.0 {
            match (is_own, store.regions[address].is_live) {
                (true, true) if !may_free => Err("is still allocated"),
                (false, false) => Err("is not allocated"),
                _ => Ok(()),
            }
            .map_err(|why| Error::InvalidValue.because(format_args!("{address:#x} {why}")))?;
        }
        let own = || self.0.iter().filter(|(_, (_, is_own))| *is_own);
        let block_of = |address| store.regions[address].view.as_ref().map(|&(_, id)| id);
        let mut taken: Vec<_> = own().filter_map(|(address, _)| block_of(address)).collect();
        for (&address, &(balance, _)) in own() {
            let id = store.bind(address, balance > 0, stream, &taken)?;
            taken.push(id);
            stream.turn_now().wait_for(&store.blocks[&id].last_use)?;
        }
        let outcome = launch();
        let end = stream.turn_now().snapshot()?;
        self.0
            .iter()
            .for_each(|(&address, &(balance, _))| store.note_use(address, &end, balance > 0));
        outcome
    }
}

/// Frees what a launch has left allocated, once `end` gives a marker that is complete. `None` if
/// there is no such allocation.
pub fn free(address: u64, end: impl FnOnce() -> Result<Marker>) -> Option<Result<()>> {
    let mut store = store();
    store.regions.get(&address).filter(|region| region.is_live)?;
    Some(end().map(|end| store.note_use(address, &end, false)))
}

/// Gives back the memory that is neither allocated nor used by a launch.
pub fn trim(device: &Device) {
    let mut store = store();
    let own = store.regions.values_mut().filter(|region| region.device == device);
    own.filter(|own| !own.is_live && own.last_use.is_complete()).for_each(|own| own.view = None);
    store.blocks.retain(|_, block| block.device != device || block.is_mapped());
}

/// Calls `use_it` with the present figures, and the highest, which it may lower to those.
pub fn with_usage<T>(device: &Device, use_it: impl FnOnce(Usage, &mut Usage) -> T) -> T {
    let mut store = store();
    let (now, highest) = store.usage(device);
    use_it(now, highest)
}
