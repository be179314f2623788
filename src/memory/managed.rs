//! Managed memory. UVM cannot be asked what it was told about a page, so that is noted here.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use rangemap::RangeMap;

use super::{Allocation, Backing, Kind, Location, covering, registry};
use crate::core::{ContextCore, Heap, Piece};
use crate::device::Device;
use crate::error::{Error, Result, ensure};
use crate::hw::{self, Gpu, Managed, ManagedPart, Processor, page_bytes};
use crate::lock::{Mutex, rank};
use crate::stream::Stream;

static HEAP: LazyLock<Arc<Heap>> = LazyLock::new(|| Heap::managed(any_gpu()));
/// Only pages with something to note are here. The lock is held while UVM is told.
static NOTES: Mutex<RangeMap<u64, Notes>, rank::Advice> = Mutex::new(RangeMap::new());

/// What the program has asked for some pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    pub is_read_mostly: bool,
    pub preferred: Option<Location>,
    pub last_prefetch: Option<Location>,
    /// The union of [`Location::bit`]s.
    accessed_by: u64,
}

#[derive(Clone, Copy)]
pub enum Advice {
    ReadMostly(bool),
    Prefer(Option<Location>),
    AccessedBy(Location, bool),
}

/// Whole pages of one managed allocation.
#[derive(Clone)]
pub struct Pages(Range<u64>);

/// Managed memory at addresses of a pool.
pub(super) struct PoolChunk {
    _memory: ManagedPart,
    pages: Pages,
}

/// A piece of the heap, whose advice ends with it.
struct Advised {
    piece: Piece,
    bytes: u64,
}

/// A `__managed__` variable: zeroed memory that belongs to no context. The GPU must have finished
/// with it before it is dropped.
pub struct Variable(u64);

fn any_gpu() -> &'static Gpu {
    Device::all()[0].gpu
}

pub fn allocate(context: &ContextCore, bytes: u64) -> Result<u64> {
    ensure!(bytes > 0, Error::InvalidValue);
    publish(bytes, |base| Allocation::new(context, Kind::Managed, base, bytes))
}

fn publish(bytes: u64, describe: impl FnOnce(u64) -> Allocation) -> Result<u64> {
    let piece = HEAP.allocate(super::with_red_zone(bytes))?;
    let allocation = Allocation {
        block: piece.block(),
        syncs_memory_operations: true,
        ..describe(piece.address())
    };
    registry::insert(allocation, Backing::Other(Box::new(Advised { piece, bytes })));
    Ok(allocation.base)
}

impl Variable {
    pub fn new(bytes: u64) -> Result<Self> {
        let (device, bytes) = (&Device::all()[0], bytes.max(1));
        let base =
            publish(bytes, |base| Allocation::ownerless(device, Kind::Managed, base, bytes))?;
        // SAFETY: the memory is ours, and the CPU can write to it.
        unsafe { (base as *mut u8).write_bytes(0, bytes as usize) };
        Ok(Self(base))
    }

    /// For the CPU and every GPU.
    pub fn address(&self) -> u64 {
        self.0
    }
}

impl Drop for Variable {
    fn drop(&mut self) {
        registry::remove(self.0);
    }
}

impl PoolChunk {
    /// # Safety
    /// The pages must be unused, and lie in a reservation that outlives the chunk.
    pub unsafe fn new(pages: Range<u64>, preferred: Option<Location>) -> Result<Self> {
        // SAFETY: the caller vouches for the pages.
        let memory = unsafe { ManagedPart::new(any_gpu(), pages.clone()) }?;
        let chunk = Self { _memory: memory, pages: Pages(pages) };
        if preferred.is_some() {
            chunk.pages.advise(Advice::Prefer(preferred))?;
        }
        Ok(chunk)
    }
}

impl Drop for PoolChunk {
    fn drop(&mut self) {
        NOTES.lock().remove(self.pages.0.clone());
    }
}

impl Drop for Advised {
    fn drop(&mut self) {
        let pages = Pages::around(self.piece.address(), self.bytes);
        let mut all = NOTES.lock();
        for (range, notes) in all.overlapping(&pages.0) {
            for advice in notes.undoing() {
                // A failure has been logged, and only leaves stale advice on the pages.
                let _ = pages.clip(range).tell(advice);
            }
        }
        all.remove(pages.0);
    }
}

impl Notes {
    /// The devices, and then the host.
    pub fn accessed_by(self) -> impl Iterator<Item = Location> {
        let devices = Device::all().iter().map(Location::Device);
        devices.chain([Location::HOST]).filter(move |by| self.accessed_by & by.bit() != 0)
    }

    fn undoing(self) -> impl Iterator<Item = Advice> {
        let duplication = self.is_read_mostly.then_some(Advice::ReadMostly(false));
        let preference = self.preferred.map(|_| Advice::Prefer(None));
        let mappings = self.accessed_by().map(|by| Advice::AccessedBy(by, false));
        duplication.into_iter().chain(preference).chain(mappings)
    }

    fn in_common(self, other: Self) -> Self {
        let same = |own: Option<Location>, theirs| own.filter(|_| own == theirs);
        Self {
            is_read_mostly: self.is_read_mostly && other.is_read_mostly,
            preferred: same(self.preferred, other.preferred),
            last_prefetch: same(self.last_prefetch, other.last_prefetch),
            accessed_by: self.accessed_by & other.accessed_by,
        }
    }
}

impl From<Location> for Processor {
    fn from(location: Location) -> Self {
        match location {
            Location::Device(device) => Self::Gpu(device.gpu),
            Location::Host { node } => Self::Host { node },
        }
    }
}

impl Pages {
    /// The pages that some bytes of a managed allocation touch.
    pub fn of(address: u64, bytes: u64) -> Result<Self> {
        match covering(address, bytes)? {
            Some(found) if found.kind.is_managed() && bytes > 0 => Ok(Self::around(address, bytes)),
            _ => Err(Error::InvalidValue
                .because(format_args!("{bytes} bytes at {address:#x} are no managed memory"))),
        }
    }

    fn around(address: u64, bytes: u64) -> Self {
        Self(address - address % page_bytes()..(address + bytes).next_multiple_of(page_bytes()))
    }

    fn clip(&self, range: &Range<u64>) -> Self {
        Self(self.0.start.max(range.start)..self.0.end.min(range.end))
    }

    /// Every run of these pages, with its notes.
    fn runs(&self, all: &RangeMap<u64, Notes>) -> Vec<(Range<u64>, Notes)> {
        let noted = all.overlapping(&self.0).map(|(range, &notes)| (self.clip(range).0, notes));
        noted.chain(all.gaps(&self.0).map(|gap| (gap, Notes::default()))).collect()
    }

    fn note(&self, all: &mut RangeMap<u64, Notes>, change: impl Fn(&mut Notes)) {
        for (range, mut notes) in self.runs(all) {
            change(&mut notes);
            all.insert(range, notes);
        }
    }

    /// What holds for every one of the pages.
    pub fn notes(&self) -> Notes {
        let runs = self.runs(&NOTES.lock());
        runs.into_iter().map(|(_, notes)| notes).reduce(Notes::in_common).unwrap_or_default()
    }

    fn tell(&self, advice: Advice) -> Result<()> {
        let advice = match advice {
            Advice::ReadMostly(is_on) => hw::Advice::DuplicateOnRead(is_on),
            Advice::Prefer(location) => hw::Advice::Prefer(location.map(Into::into)),
            Advice::AccessedBy(location, is_on) => hw::Advice::KeepMapped(location.into(), is_on),
        };
        Managed::advise(any_gpu(), self.0.clone(), advice)
    }

    pub fn advise(&self, advice: Advice) -> Result<()> {
        let mut all = NOTES.lock();
        self.tell(advice)?;
        self.note(&mut all, |notes| match advice {
            Advice::ReadMostly(is_on) => notes.is_read_mostly = is_on,
            Advice::Prefer(location) => notes.preferred = location,
            Advice::AccessedBy(location, true) => notes.accessed_by |= location.bit(),
            Advice::AccessedBy(location, false) => notes.accessed_by &= !location.bit(),
        });
        Ok(())
    }
}

/// Moves pages as one step of a stream. Only an ioctl can start a migration, so a thread of the
/// driver makes it once the work before has ended.
pub fn prefetch(stream: &Arc<Stream>, moves: Vec<(Pages, Location)>) -> Result<()> {
    let (gpu, queued) = (stream.scheduler.gpu, moves.clone());
    stream.lock()?.call(move |status| {
        for (Pages(pages), to) in queued.into_iter().filter(|_| status.is_ok()) {
            // A failure has been reported, and the pages still move when they are touched.
            let _ = Managed::migrate(gpu, pages, to.into());
        }
    })?;
    let mut all = NOTES.lock();
    for (pages, to) in moves {
        pages.note(&mut all, |notes| notes.last_prefetch = Some(to));
    }
    Ok(())
}
