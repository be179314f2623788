//! `cuPointer*`: what the driver knows about an address.

use std::ffi::c_void;
use std::ops::Range;

use super::args::location::{access_flags, is_closed_mapping};
use super::args::prelude::*;
use crate::hw::Access;
use crate::memory::{self, Allocation, Kind, Location, virtual_memory};

fn has_host_pointer(allocation: &Allocation) -> bool {
    allocation.rights.of(Location::HOST).is_some()
}

/// A mapping, or another context's memory, has none until the current context is given access.
fn has_device_pointer(allocation: &Allocation) -> bool {
    Context::current().ok().is_none_or(|context| match allocation.context.is_null() {
        true => !is_closed_mapping(allocation, &context),
        false => allocation.owner().admits(&context, Access::ReadOnly),
    })
}

/// A mapping counts as all of its reservation.
fn range_of(allocation: &Allocation) -> Range<u64> {
    let is_mapping = matches!(allocation.kind, Kind::Mapped(_));
    let reservation = is_mapping.then(|| virtual_memory::reservation_at(allocation.base));
    reservation.flatten().unwrap_or(allocation.base..allocation.end())
}

/// Writes one attribute, in its own width. An unknown address gets the values that say so.
fn answer(
    out: Out<c_void>,
    attribute: u32,
    address: u64,
    found: Option<&Allocation>,
) -> Result<()> {
    let narrow = |of: fn(&Allocation) -> u32| out.cast().set(found.map_or(0, of));
    let wide = |of: &dyn Fn(&Allocation) -> u64| out.cast().set(found.map_or(0, of));
    match attribute {
        CU_POINTER_ATTRIBUTE_CONTEXT => wide(&|own| own.context.0),
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE => {
            narrow(
                |own| if own.kind.is_on_host() { CU_MEMORYTYPE_HOST } else { CU_MEMORYTYPE_DEVICE },
            )
        }
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER => {
            wide(&|own| if has_device_pointer(own) { address } else { 0 })
        }
        CU_POINTER_ATTRIBUTE_HOST_POINTER => {
            out.cast().set(if found.is_none_or(has_host_pointer) { address } else { 0 })
        }
        CU_POINTER_ATTRIBUTE_SYNC_MEMOPS => narrow(|own| own.syncs_memory_operations.into()),
        CU_POINTER_ATTRIBUTE_BUFFER_ID => wide(&|own| own.id),
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => {
            out.cast().set(found.map_or(CU_DEVICE_INVALID, |own| own.device.ordinal as i32))
        }
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE => {
            narrow(|own| (own.kind == Kind::Device).into())
        }
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR | CU_POINTER_ATTRIBUTE_RANGE_SIZE
            if found.is_none() =>
        {
            Ok(())
        }
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => wide(&|own| range_of(own).start),
        CU_POINTER_ATTRIBUTE_RANGE_SIZE => wide(&|own| range_of(own).end - range_of(own).start),
        CU_POINTER_ATTRIBUTE_MAPPED => narrow(|_| 1),
        CU_POINTER_ATTRIBUTE_ACCESS_FLAGS => {
            narrow(|own| access_flags(own.rights.of(Location::Device(own.device))))
        }
        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR | CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID => {
            wide(&|own| own.block.0)
        }
        CU_POINTER_ATTRIBUTE_MAPPING_SIZE => wide(&|own| own.block.1),
        CU_POINTER_ATTRIBUTE_IS_MANAGED => narrow(|own| own.kind.is_managed().into()),
        CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE
        | CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE => narrow(|_| 0),
        CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES => wide(&|own| match own.kind.traits() {
            Some(traits) if traits.is_shareable => CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR.into(),
            _ => 0,
        }),
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => wide(&|own| match own.kind {
            Kind::Pooled { pool, .. } => pool.0,
            _ => 0,
        }),
        _ => Err(Error::InvalidValue),
    }
}

#[entry]
fn cuPointerGetAttribute(out: Out<c_void>, attribute: u32, address: u64) -> Result<()> {
    let found = memory::find(address).ok_or(Error::InvalidValue)?;
    answer(out, attribute, address, Some(&found))?;
    ensure!(
        match attribute {
            CU_POINTER_ATTRIBUTE_HOST_POINTER => has_host_pointer(&found),
            CU_POINTER_ATTRIBUTE_DEVICE_POINTER => has_device_pointer(&found),
            _ => true,
        },
        Error::InvalidValue
    );
    Ok(())
}

#[entry]
fn cuPointerGetAttributes(
    count: u32,
    attributes: In<u32>,
    outs: In<Out<c_void>>,
    address: u64,
) -> Result<()> {
    ensure!(count > 0, Error::InvalidValue);
    let found = memory::find(address);
    let mut requests = attributes.slice(count as usize)?.iter().zip(outs.slice(count as usize)?);
    requests.try_for_each(|(&attribute, &out)| answer(out, attribute, address, found.as_ref()))
}

#[entry(unsafe_in_capture)]
fn cuPointerSetAttribute(value: In<u32>, attribute: u32, address: u64) -> Result<()> {
    ensure!(attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, Error::InvalidValue);
    let value = *value.get()? != 0;
    memory::change(address, |allocation| allocation.syncs_memory_operations = value)
}
