//! How the memory calls name a place, and a right to use memory from there.

use super::prelude::*;
use crate::hw::Access;
use crate::memory::{Allocation, Grant, Kind, Location, Origin, Residence};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct LocationArg(pub CUmemLocation);

impl CType for LocationArg {
    const LAYOUT: layout::Layout = CUmemLocation::LAYOUT;
}

impl LocationArg {
    pub fn new(kind: CUmemLocationType, id: i32) -> Self {
        Self(CUmemLocation { r#type: kind, id })
    }

    /// From the `CUdevice` that calls took before there were locations.
    pub fn from_ordinal(id: i32) -> Self {
        match id {
            CU_DEVICE_CPU => Self::new(CU_MEM_LOCATION_TYPE_HOST, id),
            _ => Self::new(CU_MEM_LOCATION_TYPE_DEVICE, id),
        }
    }

    pub fn get(self) -> Result<Location> {
        match self.0.r#type {
            CU_MEM_LOCATION_TYPE_DEVICE => Device::get(self.0.id).map(Location::Device),
            CU_MEM_LOCATION_TYPE_HOST => Ok(Location::HOST),
            CU_MEM_LOCATION_TYPE_HOST_NUMA => Location::numa_node(self.0.id),
            CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT => Ok(Location::own_numa_node()),
            _ => Err(Error::InvalidValue),
        }
    }

    /// For the calls that have no separate code for a wrong device.
    pub fn value(self) -> Result<Location> {
        self.get().or(Err(Error::InvalidValue))
    }
}

impl From<Option<Location>> for LocationArg {
    fn from(location: Option<Location>) -> Self {
        match location {
            Some(Location::Device(device)) => Self::from_ordinal(device.ordinal as i32),
            Some(Location::Host { node: None }) => Self::from_ordinal(CU_DEVICE_CPU),
            Some(Location::Host { node: Some(node) }) => {
                Self::new(CU_MEM_LOCATION_TYPE_HOST_NUMA, node.into())
            }
            None => Self::new(CU_MEM_LOCATION_TYPE_INVALID, CU_DEVICE_INVALID),
        }
    }
}

const ACCESSES: [(CUmemAccess_flags, Option<Access>); 3] = [
    (CU_MEM_ACCESS_FLAGS_PROT_NONE, None),
    (CU_MEM_ACCESS_FLAGS_PROT_READ, Some(Access::ReadOnly)),
    (CU_MEM_ACCESS_FLAGS_PROT_READWRITE, Some(Access::ReadWrite)),
];

pub fn access_flags(access: Option<Access>) -> u32 {
    ACCESSES.iter().find(|(_, own)| *own == access).map_or(0, |&(flags, _)| flags)
}

pub fn grants(descriptions: &[CUmemAccessDesc]) -> Result<Vec<Grant>> {
    let grant = |own: &CUmemAccessDesc| {
        let access = ACCESSES.iter().find(|(flags, _)| *flags == own.flags);
        Ok((LocationArg(own.location).get()?, access.ok_or(Error::InvalidValue)?.1))
    };
    descriptions.iter().map(grant).collect()
}

/// Checks the arguments of an export or an import.
pub fn check_descriptor(handle_type: u32, flags: u64) -> Result<()> {
    ensure!(
        handle_type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0,
        Error::InvalidValue
    );
    Ok(())
}

/// What `CUmemAllocationProp` and `CUmemPoolProps` have in common.
#[derive(Clone, Copy)]
pub struct OriginArg {
    pub kind: CUmemAllocationType,
    pub handle_types: CUmemAllocationHandleType,
    pub location: LocationArg,
}

impl From<&CUmemPoolProps> for OriginArg {
    fn from(pool: &CUmemPoolProps) -> Self {
        Self {
            kind: pool.allocType,
            handle_types: pool.handleTypes,
            location: LocationArg(pool.location),
        }
    }
}

impl From<&CUmemAllocationProp> for OriginArg {
    fn from(memory: &CUmemAllocationProp) -> Self {
        Self {
            kind: memory.r#type,
            handle_types: memory.requestedHandleTypes,
            location: LocationArg(memory.location),
        }
    }
}

impl OriginArg {
    pub fn get(self) -> Result<Origin> {
        let (location, is_shareable) =
            (self.location.get()?, self.handle_types == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
        ensure!(
            self.kind == CU_MEM_ALLOCATION_TYPE_PINNED
                && self.location.0.r#type != CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT
                && (self.handle_types == 0 || is_shareable && location != Location::HOST),
            Error::InvalidValue
        );
        Ok(Origin { is_shareable, ..Origin::private(location) })
    }

    /// Like `get`, for the calls about pools. These have other codes, and take managed memory.
    pub fn of_pool(self) -> Result<Origin> {
        if self.kind != CU_MEM_ALLOCATION_TYPE_MANAGED {
            return self.get().or(Err(Error::InvalidValue));
        }
        ensure!(self.handle_types == CU_MEM_HANDLE_TYPE_NONE, Error::InvalidValue);
        let (location, residence) = match self.location.0.r#type {
            CU_MEM_LOCATION_TYPE_INVALID => (Location::HOST, Residence::ManagedAnywhere),
            _ => (self.location.value()?, Residence::Managed),
        };
        Ok(Origin { location, is_shareable: false, residence })
    }
}

impl From<Origin> for OriginArg {
    fn from(Origin { location, is_shareable, residence }: Origin) -> Self {
        let location = (residence != Residence::ManagedAnywhere).then_some(location);
        let location = LocationArg::from(location).0;
        Self {
            kind: match residence {
                Residence::Pinned => CU_MEM_ALLOCATION_TYPE_PINNED,
                _ => CU_MEM_ALLOCATION_TYPE_MANAGED,
            },
            handle_types: if is_shareable { CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR } else { 0 },
            location: LocationArg::new(location.r#type, location.id.max(0)),
        }
    }
}

/// Whether it is a mapping of `cuMemMap` to which the context's device has not been given access.
pub fn is_closed_mapping(allocation: &Allocation, context: &Context) -> bool {
    matches!(allocation.kind, Kind::Mapped(_))
        && allocation.rights.of(Location::Device(context.device)).is_none()
}
