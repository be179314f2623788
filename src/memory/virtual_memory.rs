//! Memory that the program maps for itself. It belongs to no context. Each mapping is an allocation
//! in the registry, and may lie across neighbouring reservations.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::Arc;

use super::physical::{self, Mapped, Origin, Purpose};
use super::{Allocation, Backing, Grant, Kind, Rights, reclaiming, registry};
use crate::device::Device;
use crate::error::{Error, Result, ensure};
use crate::handle::{self, Handle, Ref, Table};
use crate::hw::{BIG_PAGE_BYTES, DmaBufRange, MemoryWindow, Physical, Reservation};
use crate::lock::{Mutex, rank};

/// Of every size and address here.
pub const GRANULARITY: u64 = BIG_PAGE_BYTES;
const PURPOSE: Purpose = *b"ferrule memory 1";

static CREATED: Table<Created> = Table::new(handle::Kind::PhysicalMemory);
static SPACE: Mutex<Space, rank::VirtualMemory> =
    Mutex::new(Space { mappings: BTreeMap::new(), reservations: BTreeMap::new() });

/// Its handle lasts for as long as it has users, since a mapping can give the handle out again.
struct Created {
    handle: Handle,
    physical: Arc<Physical>,
    origin: Origin,
    /// Whether it is for arrays with deferred mapping, and so cannot have addresses of its own.
    is_tile_pool: bool,
    users: Mutex<Users, rank::MappingUsers>,
}

#[derive(Default, PartialEq, Eq)]
struct Users {
    retains: u64,
    mappings: u64,
}

/// Both by address.
struct Space {
    mappings: BTreeMap<u64, (Mapped, Arc<Created>)>,
    reservations: BTreeMap<u64, Reservation>,
}

fn is_whole(bytes: u64) -> bool {
    bytes.is_multiple_of(GRANULARITY)
}

fn span(address: u64, bytes: u64) -> Result<Range<u64>> {
    Ok(address..address.checked_add(bytes).filter(|_| bytes > 0).ok_or(Error::InvalidValue)?)
}

impl Created {
    fn publish(physical: Physical, origin: Origin, is_tile_pool: bool) -> Result<Handle> {
        let (physical, users) = (Arc::new(physical), Mutex::new(Users { retains: 1, mappings: 0 }));
        let make = |handle| Ok(Arc::new(Self { handle, physical, origin, is_tile_pool, users }));
        Ok(CREATED.insert_with(make)?.handle)
    }

    fn get(handle: Handle) -> Result<Ref<Self>> {
        CREATED.find(handle).ok_or(Error::InvalidValue)
    }

    fn count<T>(&self, change: impl FnOnce(&mut Users) -> T) -> T {
        let mut users = self.users.lock();
        let outcome = change(&mut users);
        if *users == Users::default() {
            CREATED.remove(self.handle);
        }
        outcome
    }
}

impl Space {
    fn reservation_at(&self, address: u64) -> Option<Range<u64>> {
        let (&start, reservation) = self.reservations.range(..=address).next_back()?;
        Some(start..start + reservation.bytes()).filter(|range| range.contains(&address))
    }

    fn is_reserved(&self, span: &Range<u64>) -> bool {
        let next = |range: &Range<u64>| self.reservation_at(range.end);
        std::iter::successors(self.reservation_at(span.start), next).any(|own| own.end >= span.end)
    }

    /// The last mapping that overlaps `span`, and where it lies.
    fn last_in(&self, span: &Range<u64>) -> Option<(Range<u64>, &Arc<Created>)> {
        let (&start, (mapped, created)) = self.mappings.range(..span.end).next_back()?;
        Some((start..start + mapped.window.bytes(), created))
            .filter(|(own, _)| own.end > span.start)
    }

    /// Whether `address` lies in a mapping, other than at its start.
    fn cuts_mapping(&self, address: u64) -> bool {
        self.last_in(&(address..address)).is_some()
    }
}

/// `hint` is where the program would like the addresses, or 0.
pub fn reserve(bytes: u64, alignment: u64, hint: u64) -> Result<u64> {
    let is_aligned = is_whole(bytes) && is_whole(hint) && alignment.count_ones() <= 1;
    ensure!(bytes > 0 && is_aligned, Error::InvalidValue);
    let alignment = alignment.max(GRANULARITY);
    let hinted = Some(hint).filter(|&hint| hint != 0 && hint.is_multiple_of(alignment));
    let reservation = match hinted.and_then(|hint| Reservation::at(hint, bytes)) {
        Some(reservation) => reservation,
        None => Reservation::new(bytes, alignment)?,
    };
    let address = reservation.address();
    SPACE.lock().reservations.insert(address, reservation);
    Ok(address)
}

pub fn unreserve(address: u64, bytes: u64) -> Result<()> {
    let (mut space, span) = (SPACE.lock(), span(address, bytes)?);
    if space.reservation_at(address).as_ref() != Some(&span) || space.last_in(&span).is_some() {
        return Err(Error::InvalidValue
            .because(format_args!("{span:#x?} is not one whole reservation without mappings")));
    }
    space.reservations.remove(&address);
    Ok(())
}

/// The reservation that an address lies in.
pub fn reservation_at(address: u64) -> Option<Range<u64>> {
    SPACE.lock().reservation_at(address)
}

pub fn create(origin: Origin, bytes: u64) -> Result<Handle> {
    ensure!(bytes > 0 && is_whole(bytes), Error::InvalidValue);
    Created::publish(reclaiming(|| origin.allocate(bytes))?, origin, false)
}

pub fn create_tile_pool(origin: Origin, bytes: u64) -> Result<Handle> {
    let device = origin.location.device().filter(|_| bytes > 0 && is_whole(bytes));
    let gpu = device.ok_or(Error::InvalidValue)?.gpu;
    ensure!(!origin.is_shareable, Error::InvalidValue.because("a tile pool cannot be shared"));
    Created::publish(reclaiming(|| Physical::tile_pool(gpu, bytes))?, origin, true)
}

pub fn tile_pool(handle: Handle) -> Result<Arc<Physical>> {
    let created = Created::get(handle)?;
    ensure!(created.is_tile_pool, Error::InvalidValue.because("the memory is no tile pool"));
    Ok(created.physical.clone())
}

pub fn origin_of(handle: Handle) -> Result<Origin> {
    Ok(Created::get(handle)?.origin)
}

/// The handle of what is mapped at an address. It has to be released.
pub fn retain(address: u64) -> Result<Handle> {
    let space = SPACE.lock();
    let (_, created) = space.last_in(&span(address, 1)?).ok_or(Error::InvalidValue)?;
    created.count(|users| users.retains += 1);
    Ok(created.handle)
}

pub fn release(handle: Handle) -> Result<()> {
    Created::get(handle)?.count(|users| {
        users.retains = users.retains.checked_sub(1).ok_or(Error::InvalidValue)?;
        Ok(())
    })
}

/// No processor has a right to the mapping yet.
pub fn map(address: u64, bytes: u64, offset: u64, handle: Handle) -> Result<()> {
    let (created, span) = (Created::get(handle)?, span(address, bytes)?);
    ensure!(is_whole(address) && !created.is_tile_pool, Error::InvalidValue);
    if (offset, bytes) != (0, created.physical.bytes) {
        return Err(Error::NotSupported.because("physical memory is mapped only as a whole"));
    }
    let mut space = SPACE.lock();
    if !space.is_reserved(&span) || space.last_in(&span).is_some() {
        return Err(Error::InvalidValue
            .because(format_args!("{span:#x?} is not reserved, or is already mapped")));
    }
    // SAFETY: the offset is 0, and `unreserve` refuses addresses that are mapped.
    let mapped =
        unsafe { Mapped::new(MemoryWindow::new(created.physical.clone(), 0, address, bytes)?) };
    created.count(|users| users.mappings += 1);
    space.mappings.insert(address, (mapped, created.clone()));
    let (device, kind) = (created.origin.device(), Kind::Mapped(created.origin.traits()));
    let allocation = Allocation::ownerless(device, kind, address, bytes);
    registry::insert(Allocation { rights: Rights::default(), ..allocation }, Backing::Borrowed);
    Ok(())
}

/// Ends the mappings in some addresses, which may have gaps. As in CUDA, it waits for no work.
pub fn unmap(address: u64, bytes: u64) -> Result<()> {
    let (mut space, span) = (SPACE.lock(), span(address, bytes)?);
    let cuts = space.cuts_mapping(span.start) || space.cuts_mapping(span.end);
    ensure!(space.reservation_at(address).is_some() && !cuts, Error::InvalidValue);
    for (base, (_, created)) in space.mappings.extract_if(span, |_, _| true) {
        registry::remove(base);
        created.count(|users| users.mappings -= 1);
    }
    Ok(())
}

/// The addresses start and end with whole mappings.
pub fn set_access(address: u64, bytes: u64, grants: &[Grant]) -> Result<()> {
    let (mut space, span) = (SPACE.lock(), span(address, bytes)?);
    let ends_well = space.last_in(&span).is_some_and(|(last, _)| last.end == span.end);
    ensure!(
        space.mappings.contains_key(&address) && ends_well && !grants.is_empty(),
        Error::InvalidValue
    );
    let mut origins: Vec<_> =
        space.mappings.range(span.clone()).map(|(_, (_, created))| created.origin).collect();
    origins.dedup();
    origins.iter().try_for_each(|origin| origin.check(grants))?;
    let mut windows: Vec<_> =
        space.mappings.range_mut(span.clone()).map(|(_, (mapped, _))| mapped).collect();
    physical::grant(&mut windows, grants)?;
    space.mappings.range(span).try_for_each(|(&base, (mapped, _))| {
        registry::change(base, |allocation| allocation.rights = mapped.rights())
    })
}

/// What lies at some addresses, all of which must be mapped to memory of `device`.
pub(super) fn dma_buf_ranges(
    address: u64,
    bytes: u64,
    device: &'static Device,
) -> Result<Vec<DmaBufRange>> {
    let (space, mut left, mut ranges) = (SPACE.lock(), span(address, bytes)?, Vec::new());
    while !left.is_empty() {
        let (mapping, created) = (space.last_in(&(left.start..left.start + 1)))
            .filter(|(_, created)| created.origin.location.device() == Some(device))
            .ok_or_else(|| Error::InvalidValue.because("not all of it is one device's memory"))?;
        let (offset, end) = (left.start - mapping.start, left.end.min(mapping.end));
        ranges.push(DmaBufRange::of(&created.physical, offset, end - left.start));
        left.start = end;
    }
    Ok(ranges)
}

pub fn export(handle: Handle) -> Result<RawFd> {
    let created = Created::get(handle)?;
    let Physical { gpu, bytes, .. } = *created.physical;
    let (export, _) = created.origin.export(gpu, PURPOSE, 1, bytes)?;
    export.set(0, Some(&created.physical))?;
    export.hand_out()
}

pub fn import(fd: RawFd) -> Result<Handle> {
    let (origin, export, label) = Origin::import(PURPOSE, fd)?;
    Created::publish(export.get(0, label.slot_bytes)?, origin, false)
}
