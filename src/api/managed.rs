//! Managed memory: allocating, advising, prefetching and attaching.

use super::args::batch::spread;
use super::args::location::LocationArg;
use super::args::prelude::*;
use crate::graph::capture;
use crate::memory::managed::{self, Advice, Notes, Pages};
use crate::memory::{self, Kind, Location};

#[entry(clears(out))]
fn cuMemAllocManaged(out: Out<u64>, bytes: u64, flags: u32) -> Result<()> {
    let (context, out) = (Context::current()?, out.required()?);
    ensure!(matches!(flags, CU_MEM_ATTACH_GLOBAL | CU_MEM_ATTACH_HOST), Error::InvalidValue);
    capture::refuse_unsafe_call()?;
    out.set(managed::allocate(&context, bytes)?)
}

/// Attaching matters only where the CPU and the GPU cannot use managed memory at the same time.
#[entry(cuStreamAttachMemAsync_ptsz)]
fn cuStreamAttachMemAsync(stream: StreamArg, address: u64, bytes: u64, flags: u32) -> Result<()> {
    stream.get()?;
    capture::refuse_unsafe_call()?;
    let is_legacy = stream.0 <= StreamArg::LEGACY.0;
    ensure!(
        matches!(flags, CU_MEM_ATTACH_GLOBAL | CU_MEM_ATTACH_HOST)
            || flags == CU_MEM_ATTACH_SINGLE && !is_legacy,
        Error::InvalidValue
    );
    ensure!(
        memory::find(address).is_some_and(|found| {
            found.kind == Kind::Managed
                && found.base == address
                && [0, found.bytes].contains(&bytes)
        }),
        Error::InvalidValue
    );
    Ok(())
}

#[entry(unsafe_in_capture)]
fn cuMemAdvise(address: u64, bytes: u64, advice: u32, device: i32) -> Result<()> {
    let location = LocationArg::from_ordinal(device);
    if matches!(
        advice,
        CU_MEM_ADVISE_SET_PREFERRED_LOCATION
            | CU_MEM_ADVISE_SET_ACCESSED_BY
            | CU_MEM_ADVISE_UNSET_ACCESSED_BY
    ) {
        location.get()?;
    }
    cuMemAdvise_v2(address, bytes, advice, location)
}

#[entry(unsafe_in_capture)]
fn cuMemAdvise_v2(address: u64, bytes: u64, advice: u32, location: LocationArg) -> Result<()> {
    Context::current()?;
    let kinds = match advice {
        CU_MEM_ADVISE_SET_ACCESSED_BY | CU_MEM_ADVISE_UNSET_ACCESSED_BY => {
            CU_MEM_LOCATION_TYPE_DEVICE..=CU_MEM_LOCATION_TYPE_HOST
        }
        _ => CU_MEM_LOCATION_TYPE_DEVICE..=CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT,
    };
    ensure!(kinds.contains(&location.0.r#type), Error::InvalidValue);
    let advice = match advice {
        CU_MEM_ADVISE_SET_READ_MOSTLY | CU_MEM_ADVISE_UNSET_READ_MOSTLY => {
            Advice::ReadMostly(advice == CU_MEM_ADVISE_SET_READ_MOSTLY)
        }
        CU_MEM_ADVISE_SET_PREFERRED_LOCATION => Advice::Prefer(Some(location.value()?)),
        CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION => Advice::Prefer(None),
        CU_MEM_ADVISE_SET_ACCESSED_BY | CU_MEM_ADVISE_UNSET_ACCESSED_BY => {
            Advice::AccessedBy(location.value()?, advice == CU_MEM_ADVISE_SET_ACCESSED_BY)
        }
        _ => return Err(Error::InvalidValue),
    };
    let pages = Pages::of(address, bytes)?;
    ensure!(
        memory::find(address).is_some_and(|found| found.kind == Kind::Managed),
        Error::NotSupported.because("a pool's memory takes no advice")
    );
    pages.advise(advice)
}

/// The `CUdevice` that stands for a location.
fn ordinal(location: Option<Location>) -> i32 {
    LocationArg::from(location.map(|own| own.device().map_or(Location::HOST, Location::Device)))
        .0
        .id
}

fn answer(out: Out<i32>, room: usize, attribute: u32, notes: Notes) -> Result<()> {
    const WIDTH: usize = size_of::<i32>();
    if attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY {
        ensure!(room > 0 && room.is_multiple_of(WIDTH), Error::InvalidValue);
        let mut processors = notes.accessed_by().fuse();
        return (0..room / WIDTH).try_for_each(|n| out.set_at(n, ordinal(processors.next())));
    }
    ensure!(room == WIDTH, Error::InvalidValue);
    out.set(match attribute {
        CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY => notes.is_read_mostly.into(),
        CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION => ordinal(notes.preferred),
        CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE => {
            LocationArg::from(notes.preferred).0.r#type.cast_signed()
        }
        CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID => LocationArg::from(notes.preferred).0.id,
        CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION => ordinal(notes.last_prefetch),
        CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE => {
            LocationArg::from(notes.last_prefetch).0.r#type.cast_signed()
        }
        CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID => {
            LocationArg::from(notes.last_prefetch).0.id
        }
        _ => return Err(Error::InvalidValue),
    })
}

#[entry]
fn cuMemRangeGetAttribute(
    out: Out<i32>,
    room: usize,
    attribute: u32,
    address: u64,
    bytes: u64,
) -> Result<()> {
    Context::current()?;
    answer(out, room, attribute, Pages::of(address, bytes)?.notes())
}

#[entry]
fn cuMemRangeGetAttributes(
    outs: In<Out<i32>>,
    rooms: In<usize>,
    attributes: In<u32>,
    count: usize,
    address: u64,
    bytes: u64,
) -> Result<()> {
    Context::current()?;
    ensure!(count > 0, Error::InvalidValue);
    let notes = Pages::of(address, bytes)?.notes();
    let (outs, rooms, attributes) =
        (outs.slice(count)?, rooms.slice(count)?, attributes.slice(count)?);
    let is_known = |attribute| {
        (CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY..=CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID)
            .contains(attribute)
    };
    ensure!(attributes.iter().all(is_known), Error::InvalidValue);
    (0..count).try_for_each(|n| answer(outs[n], rooms[n], attributes[n], notes))
}

#[entry(cuMemPrefetchAsync_ptsz)]
fn cuMemPrefetchAsync(address: u64, bytes: u64, device: i32, stream: StreamArg) -> Result<()> {
    cuMemPrefetchAsync_v2(address, bytes, LocationArg::from_ordinal(device), 0, stream)
}

#[entry(cuMemPrefetchAsync_v2_ptsz)]
fn cuMemPrefetchAsync_v2(
    address: u64,
    bytes: u64,
    location: LocationArg,
    flags: u32,
    stream: StreamArg,
) -> Result<()> {
    ensure!(flags == 0, Error::InvalidValue);
    let (queue, location) = (stream.get()?, location.get()?);
    managed::prefetch(queue.stream(), vec![(Pages::of(address, bytes)?, location)])
}

/// Checks what all batches have in common.
fn batch(
    addresses: In<u64>,
    sizes: In<u64>,
    count: usize,
    flags: u64,
    stream: StreamArg,
) -> Result<(Queue, Vec<Pages>)> {
    ensure!(count > 0 && flags == 0 && stream.0 > StreamArg::LEGACY.0, Error::InvalidValue);
    let ranges = addresses.slice(count)?.iter().zip(sizes.slice(count)?);
    let pages = ranges.map(|(&address, &bytes)| Pages::of(address, bytes));
    Ok((stream.get()?, pages.collect::<Result<_>>()?))
}

/// A discard only allows the contents to be lost, and here they are kept.
#[entry(cuMemDiscardBatchAsync_ptsz)]
fn cuMemDiscardBatchAsync(
    addresses: In<u64>,
    sizes: In<u64>,
    count: usize,
    flags: u64,
    stream: StreamArg,
) -> Result<()> {
    batch(addresses, sizes, count, flags, stream).map(drop)
}

/// Each location is for the ranges from its entry in `firsts` on.
#[entry(
    cuMemPrefetchBatchAsync_ptsz,
    cuMemDiscardAndPrefetchBatchAsync,
    cuMemDiscardAndPrefetchBatchAsync_ptsz
)]
fn cuMemPrefetchBatchAsync(
    addresses: In<u64>,
    sizes: In<u64>,
    count: usize,
    locations: In<LocationArg>,
    firsts: In<usize>,
    location_count: usize,
    flags: u64,
    stream: StreamArg,
) -> Result<()> {
    let (queue, pages) = batch(addresses, sizes, count, flags, stream)?;
    let (locations, firsts) = (locations.slice(location_count)?, firsts.slice(location_count)?);
    let moves = pages.into_iter().zip(spread(locations, firsts, count)?);
    let moves = moves.map(|(pages, location)| Ok((pages, location.get()?)));
    managed::prefetch(queue.stream(), moves.collect::<Result<_>>()?)
}
