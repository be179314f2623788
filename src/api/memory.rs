//! Allocating, registering and freeing device and pinned memory.

use super::args::location::is_closed_mapping;
use super::args::prelude::*;
use crate::device::attributes::ALLOCATION_ALIGNMENT;
use crate::graph::{self, capture};
use crate::hw::Access;
use crate::memory::{self, Allocation, Kind};

// All pinned memory is portable, mapped and cached, whatever these flags ask for.
const HOST_ALLOC_FLAGS: u32 =
    CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
const HOST_REGISTER_FLAGS: u32 = CU_MEMHOSTREGISTER_PORTABLE
    | CU_MEMHOSTREGISTER_DEVICEMAP
    | CU_MEMHOSTREGISTER_IOMEMORY
    | CU_MEMHOSTREGISTER_READ_ONLY;

#[entry(clears(free, total))]
fn cuMemGetInfo_v2(free: Out<u64>, total: Out<u64>) -> Result<()> {
    let gpu = Context::current()?.device.gpu;
    memory::release_quarantined();
    free.set_optional(gpu.free_bytes()?);
    total.set_optional(gpu.properties()?.memory_bytes);
    Ok(())
}

#[entry(unsafe_in_capture, clears(out))]
fn cuMemAlloc_v2(out: Out<u64>, bytes: u64) -> Result<()> {
    let (context, out) = (Context::current()?, out.required()?);
    context.scheduler.check()?;
    out.set(memory::allocate(&context, bytes)?)
}

#[entry(clears(out, pitch_out))]
fn cuMemAllocPitch_v2(
    out: Out<u64>,
    pitch_out: Out<u64>,
    width: u64,
    height: u64,
    element_bytes: u32,
) -> Result<()> {
    Context::current()?;
    ensure!(matches!(element_bytes, 4 | 8 | 16) && !pitch_out.is_null(), Error::InvalidValue);
    let pitch =
        width.checked_next_multiple_of(ALLOCATION_ALIGNMENT.into()).ok_or(Error::OutOfMemory)?;
    pitch_out.set(pitch)?;
    capture::refuse_unsafe_call()?;
    cuMemAlloc_v2(out, pitch.checked_mul(height).ok_or(Error::OutOfMemory)?)
}

#[entry(unsafe_in_capture)]
fn cuMemFree_v2(address: u64) -> Result<()> {
    if address == 0 {
        return Ok(());
    }
    let found = memory::find(address);
    match found.as_ref().map(|found| found.kind) {
        Some(Kind::Pooled { .. }) => memory::pool::free(address),
        Some(Kind::Mapped(_)) => graph::memory::free(address, || Ok(ContextCore::all_pending()))
            .ok_or(Error::InvalidValue)?,
        _ => memory::free_found(address, found.as_ref(), |kind| {
            matches!(kind, Kind::Device | Kind::Managed | Kind::External)
        }),
    }
}

#[entry(clears(base, bytes))]
fn cuMemGetAddressRange_v2(base: Out<u64>, bytes: Out<u64>, address: u64) -> Result<()> {
    let context = Context::current()?;
    let allocation = memory::find(address).filter(|found| !is_closed_mapping(found, &context));
    let allocation = allocation.ok_or(Error::NotFound)?;
    base.set_optional(allocation.base);
    bytes.set_optional(allocation.bytes);
    Ok(())
}

#[entry(unsafe_in_capture, clears(out))]
fn cuMemAllocHost_v2(out: Out<u64>, bytes: u64) -> Result<()> {
    cuMemHostAlloc(out, bytes, 0)
}

#[entry(unsafe_in_capture, clears(out))]
fn cuMemHostAlloc(out: Out<u64>, bytes: u64, flags: u32) -> Result<()> {
    let (context, out) = (Context::current()?, out.required()?);
    ensure!(flags & !HOST_ALLOC_FLAGS == 0, Error::InvalidValue);
    out.set(if bytes == 0 { 0 } else { memory::allocate_pinned(&context, bytes, flags)? })
}

#[entry(unsafe_in_capture)]
fn cuMemFreeHost(address: u64) -> Result<()> {
    if address == 0 {
        return Ok(());
    }
    memory::free(address, |kind| matches!(kind, Kind::Pinned { .. }))
}

#[entry(cuMemHostRegister_v2, unsafe_in_capture)]
fn cuMemHostRegister(address: u64, bytes: u64, flags: u32) -> Result<()> {
    let context = Context::current()?;
    ensure!(flags & !HOST_REGISTER_FLAGS == 0, Error::InvalidValue);
    if flags & CU_MEMHOSTREGISTER_IOMEMORY != 0 {
        return Err(
            Error::NotSupported.report("registering the memory of another device is not supported")
        );
    }
    let access = if flags & CU_MEMHOSTREGISTER_READ_ONLY != 0 {
        Access::ReadOnly
    } else {
        Access::ReadWrite
    };
    memory::register(&context, address, bytes, flags, access)
}

#[entry(unsafe_in_capture)]
fn cuMemHostUnregister(address: u64) -> Result<()> {
    Context::current()?;
    memory::unregister(address)
}

fn host_flags(address: u64) -> Result<u32> {
    Context::current()?;
    match memory::find(address) {
        Some(Allocation {
            kind: Kind::Pinned { flags } | Kind::Registered { flags, .. }, ..
        }) => Ok(flags | CU_MEMHOSTALLOC_DEVICEMAP),
        _ => Err(Error::InvalidValue),
    }
}

#[entry]
fn cuMemHostGetFlags(out: Out<u32>, address: u64) -> Result<()> {
    out.set(host_flags(address)?)
}

#[entry(clears(out))]
fn cuMemHostGetDevicePointer_v2(out: Out<u64>, address: u64, flags: u32) -> Result<()> {
    host_flags(address)?;
    ensure!(flags == 0, Error::InvalidValue);
    out.set(address)
}
