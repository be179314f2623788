//! How the memory calls name a place, and a right to use memory from there.

use super::prelude::*;
use crate::hw::Access;
use crate::memory::Location;

/// `CUmemLocation`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(super) struct LocationArg {
    pub kind: i32,
    pub id: i32,
}

impl LocationArg {
    pub const DEVICE: i32 = 1;
    pub const HOST: i32 = 2;
    pub const NUMA_NODE: i32 = 3;
    pub const OWN_NUMA_NODE: i32 = 4;
    /// `CU_DEVICE_CPU` and `CU_DEVICE_INVALID`.
    pub const CPU_ID: i32 = -1;
    pub const NO_ID: i32 = -2;

    /// From the `CUdevice` that calls took before there were locations.
    pub fn from_ordinal(id: i32) -> Self {
        Self { kind: if id == Self::CPU_ID { Self::HOST } else { Self::DEVICE }, id }
    }

    pub fn get(self) -> Result<Location> {
        match self.kind {
            Self::DEVICE => Device::get(self.id).map(Location::Device),
            Self::HOST => Ok(Location::HOST),
            Self::NUMA_NODE => Location::numa_node(self.id),
            Self::OWN_NUMA_NODE => Ok(Location::own_numa_node()),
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
            Some(Location::Host { node: None }) => Self::from_ordinal(Self::CPU_ID),
            Some(Location::Host { node: Some(node) }) => {
                Self { kind: Self::NUMA_NODE, id: node.into() }
            }
            None => Self { kind: 0, id: Self::NO_ID },
        }
    }
}

/// By `CUmemAccess_flags`.
const ACCESSES: [(u32, Option<Access>); 3] =
    [(0, None), (1, Some(Access::ReadOnly)), (3, Some(Access::ReadWrite))];

pub(super) fn access_flags(access: Option<Access>) -> u32 {
    ACCESSES.iter().find(|(_, own)| *own == access).map_or(0, |&(flags, _)| flags)
}
