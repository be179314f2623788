//! Memory pools, and allocating and freeing in stream order.

use std::ffi::c_void;
use std::os::fd::RawFd;
use std::sync::Arc;

use super::args::allocation_node::allocation_node;
use super::args::ipc::IpcKind;
use super::args::location::{LocationArg, OriginArg, access_flags, check_descriptor, grants};
use super::args::prelude::*;
use crate::graph::capture::NewNode;
use crate::graph::{self, GraphTree, NodeKind, capture};
use crate::memory::pool::{self, Pool};
use crate::memory::{Location, Origin};

#[entry(cuMemAllocAsync_ptsz, clears(out))]
fn cuMemAllocAsync(out: Out<u64>, bytes: u64, stream: StreamArg) -> Result<()> {
    let queue = queue_of(stream)?;
    allocate(
        out,
        bytes,
        &Pool::current_at(Origin::private(Location::Device(queue.context.device)))?,
        &queue,
    )
}

#[entry(cuMemAllocFromPoolAsync_ptsz, clears(out))]
fn cuMemAllocFromPoolAsync(
    out: Out<u64>,
    bytes: u64,
    pool: Handle,
    stream: StreamArg,
) -> Result<()> {
    allocate(out, bytes, &*Pool::get(pool)?, &queue_of(stream)?)
}

/// Allocating and freeing can be captured, but on any other stream they are unsafe during a capture.
#[inline]
fn queue_of(stream: StreamArg) -> Result<Queue> {
    let queue = stream.capturable()?;
    if !queue.is_captured() {
        capture::refuse_unsafe_call()?;
    }
    Ok(queue)
}

fn allocate(out: Out<u64>, bytes: u64, pool: &Arc<Pool>, queue: &Queue) -> Result<()> {
    let out = out.required()?;
    if bytes == 0 {
        return out.set(0);
    }
    let enqueue = || out.set(pool.allocate(bytes, queue.stream())?);
    queue.submit(enqueue, || Ok(allocation_node(pool, bytes, out)))
}

#[entry(cuMemFreeAsync_ptsz)]
fn cuMemFreeAsync(address: u64, stream: StreamArg) -> Result<()> {
    let queue = queue_of(stream)?;
    if address == 0 {
        return Ok(());
    }
    let stream = queue.stream();
    let enqueue = || {
        pool::free_in_order(address, &queue.context, stream).or_else(|error| {
            graph::memory::free(address, || stream.lock_now().snapshot()).ok_or(error)?
        })
    };
    let free = |tree: &mut GraphTree, graph, _: &_| tree.make_free(graph, address);
    queue.submit(enqueue, || Ok(NewNode::in_graph(NodeKind::Free, free)))
}

#[entry(unsafe_in_capture)]
fn cuMemPoolCreate(out: Out<Handle>, properties: In<CUmemPoolProps>) -> Result<()> {
    let (out, properties) = (out.required()?, properties.get()?);
    let limit = if properties.maxSize == 0 { u64::MAX } else { properties.maxSize };
    let origin = OriginArg::from(properties).of_pool()?;
    ensure!(properties.maxSize == 0 || !origin.is_managed(), Error::InvalidValue);
    out.set(Pool::create(origin, limit)?.handle)
}

#[entry(unsafe_in_capture)]
fn cuMemPoolDestroy(pool: Handle) -> Result<()> {
    Pool::get(pool)?.destroy()
}

#[entry(unsafe_in_capture)]
fn cuMemPoolTrimTo(pool: Handle, keep_bytes: u64) -> Result<()> {
    Pool::get(pool).map(|pool| pool.trim(keep_bytes))
}

fn of_device(device: DeviceArg) -> Result<Origin> {
    LocationArg::new(CU_MEM_LOCATION_TYPE_DEVICE, device.0).value().map(Origin::private)
}

fn of_kind(location: In<LocationArg>, kind: u32) -> Result<Origin> {
    OriginArg { kind, location: *location.get()?, handle_types: CU_MEM_HANDLE_TYPE_NONE }.of_pool()
}

#[entry]
fn cuDeviceGetDefaultMemPool(out: Out<Handle>, device: DeviceArg) -> Result<()> {
    out.set(Pool::default_at(Origin::private(Location::Device(device.get()?)))?.handle)
}

#[entry]
fn cuDeviceGetMemPool(out: Out<Handle>, device: DeviceArg) -> Result<()> {
    out.set(Pool::current_at(of_device(device)?)?.handle)
}

#[entry(unsafe_in_capture)]
fn cuDeviceSetMemPool(device: DeviceArg, pool: Handle) -> Result<()> {
    let pool = Pool::get(pool)?;
    pool.make_current_at(Origin { residence: pool.origin.residence, ..of_device(device)? })
}

#[entry]
fn cuMemGetDefaultMemPool(out: Out<Handle>, location: In<LocationArg>, kind: u32) -> Result<()> {
    out.set(Pool::default_at(of_kind(location, kind)?)?.handle)
}

#[entry]
fn cuMemGetMemPool(out: Out<Handle>, location: In<LocationArg>, kind: u32) -> Result<()> {
    out.set(Pool::current_at(of_kind(location, kind)?)?.handle)
}

#[entry(unsafe_in_capture)]
fn cuMemSetMemPool(location: In<LocationArg>, kind: u32, pool: Handle) -> Result<()> {
    Pool::get(pool)?.make_current_at(of_kind(location, kind)?)
}

#[entry(unsafe_in_capture)]
fn cuMemPoolGetAttribute(pool: Handle, attribute: u32, out: Out<c_void>) -> Result<()> {
    let pool = Pool::get(pool)?;
    let ((settings, usage), origin) = (pool.status(), OriginArg::from(pool.origin));
    let (flag, size) =
        (|is_on| out.cast().set(i32::from(is_on)), |bytes: u64| out.cast().set(bytes));
    match attribute {
        CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES => flag(settings.follows_events),
        CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC => flag(settings.is_opportunistic),
        CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES => flag(settings.may_add_waits),
        CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => size(settings.release_threshold),
        CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT => size(usage.reserved.now),
        CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH => size(usage.reserved.highest),
        CU_MEMPOOL_ATTR_USED_MEM_CURRENT => size(usage.used.now),
        CU_MEMPOOL_ATTR_USED_MEM_HIGH => size(usage.used.highest),
        CU_MEMPOOL_ATTR_ALLOCATION_TYPE => out.cast().set(origin.kind),
        CU_MEMPOOL_ATTR_EXPORT_HANDLE_TYPES => out.cast().set(origin.handle_types),
        CU_MEMPOOL_ATTR_LOCATION_ID => out.cast().set(origin.location.0.id),
        CU_MEMPOOL_ATTR_LOCATION_TYPE => out.cast().set(origin.location.0.r#type),
        CU_MEMPOOL_ATTR_MAX_POOL_SIZE => size(if pool.limit == u64::MAX { 0 } else { pool.limit }),
        CU_MEMPOOL_ATTR_HW_DECOMPRESS_ENABLED => flag(false),
        _ => Err(Error::InvalidValue),
    }
}

#[entry(unsafe_in_capture)]
fn cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: In<c_void>) -> Result<()> {
    let flag = || value.cast::<i32>().get().map(|&value| value != 0);
    let size = || value.cast::<u64>().get().copied();
    Pool::get(pool)?.change(|settings, usage| {
        match attribute {
            CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES => settings.follows_events = flag()?,
            CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC => settings.is_opportunistic = flag()?,
            CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES => settings.may_add_waits = flag()?,
            CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => settings.release_threshold = size()?,
            CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH if size()? == 0 => usage.reserved.forget_highest(),
            CU_MEMPOOL_ATTR_USED_MEM_HIGH if size()? == 0 => usage.used.forget_highest(),
            _ => return Err(Error::InvalidValue),
        }
        Ok(())
    })
}

#[entry(unsafe_in_capture)]
fn cuMemPoolSetAccess(pool: Handle, descriptions: In<CUmemAccessDesc>, count: usize) -> Result<()> {
    Pool::get(pool)?.set_access(&grants(descriptions.slice(count)?)?)
}

#[entry(unsafe_in_capture)]
fn cuMemPoolGetAccess(out: Out<u32>, pool: Handle, location: In<LocationArg>) -> Result<()> {
    out.set(access_flags(Pool::get(pool)?.access_of(location.get()?.value()?)))
}

#[entry(unsafe_in_capture)]
fn cuMemPoolExportToShareableHandle(
    out: Out<RawFd>,
    pool: Handle,
    handle_type: u32,
    flags: u64,
) -> Result<()> {
    check_descriptor(handle_type, flags)?;
    out.required()?.set(Pool::get(pool)?.export()?)
}

#[entry(unsafe_in_capture)]
fn cuMemPoolImportFromShareableHandle(
    out: Out<Handle>,
    fd: usize,
    handle_type: u32,
    flags: u64,
) -> Result<()> {
    out.clear();
    check_descriptor(handle_type, flags)?;
    out.required()?.set(Pool::import(fd as RawFd)?.handle)
}

#[entry(unsafe_in_capture)]
fn cuMemPoolExportPointer(out: Out<CUmemPoolPtrExportData>, address: u64) -> Result<()> {
    out.set(CUmemPoolPtrExportData {
        reserved: IpcKind::PoolPointer.encode(&Pool::export_pointer(address)?),
    })
}

#[entry(unsafe_in_capture)]
fn cuMemPoolImportPointer(
    out: Out<u64>,
    pool: Handle,
    data: In<CUmemPoolPtrExportData>,
) -> Result<()> {
    let ticket = IpcKind::PoolPointer.decode(&data.get()?.reserved).ok_or(Error::InvalidValue)?;
    out.required()?.set(Pool::get(pool)?.import_pointer(ticket)?)
}
