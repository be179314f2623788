//! Memory without an address, and the windows through which processors see it.

use std::sync::Arc;

use nv_abi::alloc;

use super::client::Object;
use super::failure::Failure;
use super::gpu::Gpu;
use super::memory::{Access, mappable_video_object, system_object, tile_pool_object};
use super::space::{Aperture, MappingRecord, Reservation};
use super::uvm::{Mapping, Range};
use crate::error::Result;

pub struct Physical {
    pub(super) object: Object,
    /// The GPU that holds the memory, or under which it was allocated on the host.
    pub gpu: &'static Gpu,
    pub is_on_host: bool,
    pub bytes: u64,
}

impl Physical {
    /// The page of a tile pool.
    pub const TILE_BYTES: u64 = 64 * crate::KIB;

    /// Video memory for an [`ImageRange`]. `bytes` is a multiple of the big page.
    pub fn tile_pool(gpu: &'static Gpu, bytes: u64) -> Result<Self> {
        Ok(Self { object: tile_pool_object(gpu, bytes)?, gpu, is_on_host: false, bytes })
    }

    /// `bytes` is a multiple of the big page.
    pub fn video(gpu: &'static Gpu, bytes: u64) -> Result<Self> {
        Ok(Self { object: mappable_video_object(gpu, bytes)?, gpu, is_on_host: false, bytes })
    }

    /// `bytes` is a multiple of the page.
    pub fn host(gpu: &'static Gpu, bytes: u64) -> Result<Self> {
        Ok(Self::host_on(gpu, bytes, None)?)
    }

    /// The module gives a node's memory only through a GPU of that node. If there is none among
    /// `gpus`, which is not empty, the memory comes from any node.
    pub fn on_node(gpus: &[&'static Gpu], bytes: u64, node: u16) -> Result<Self> {
        let near = gpus.iter().find_map(|gpu| Self::host_on(gpu, bytes, Some(node)).ok());
        near.map_or_else(|| Self::host(gpus[0], bytes), Ok)
    }

    fn host_on(gpu: &'static Gpu, bytes: u64, node: Option<u16>) -> Result<Self, Failure> {
        let object = system_object(gpu, alloc::Memory::TYPE_IMAGE, bytes, node)?;
        Ok(Self { object, gpu, is_on_host: true, bytes })
    }
}

/// Part of some physical memory at an address. No processor sees it until it is allowed to, and all
/// must have finished with it before it is dropped.
pub struct MemoryWindow {
    mapping: Mapping,
    // Dropped in this order.
    host_view: Option<HostView>,
    _range: Option<Range>,
    physical: Arc<Physical>,
}

/// Addresses that UVM knows as one range, so that windows come and go there with fewer ioctls.
pub struct WindowRange {
    _range: Range,
}

impl WindowRange {
    /// It must be dropped before `addresses`.
    pub fn new(gpu: &'static Gpu, addresses: &Reservation) -> Result<Self> {
        Ok(Self { _range: Range::new(gpu.uvm, addresses.address(), addresses.bytes())? })
    }

    /// A window on all of `physical`, inside the range. Dropping it unmaps it from no GPU.
    pub fn window(&self, physical: Arc<Physical>, address: u64) -> MemoryWindow {
        MemoryWindow::in_range(None, physical.bytes, physical, 0, address)
    }
}

/// Addresses for images, at which a part of some memory may be mapped. UVM keeps that memory alive.
pub struct ImageRange {
    gpu: &'static Gpu,
    // Dropped in this order.
    _range: Range,
    addresses: Reservation,
}

impl ImageRange {
    /// `bytes` is a multiple of the page.
    pub fn new(gpu: &'static Gpu, bytes: u64) -> Result<Self> {
        let addresses = Reservation::new(bytes, crate::hw::BIG_PAGE_BYTES)?;
        Ok(Self { gpu, _range: Range::new(gpu.uvm, addresses.address(), bytes)?, addresses })
    }

    pub fn address(&self) -> u64 {
        self.addresses.address()
    }

    pub fn bytes(&self) -> u64 {
        self.addresses.bytes()
    }

    /// Replaces whatever was mapped. `offset` is a multiple of the tile.
    pub fn map(&self, pool: &Physical, offset: u64) -> Result<()> {
        let mapping = Mapping { memory: pool.object.handle, offset, ..self.mapping() };
        Ok(self.gpu.uvm.map_as_image(self.gpu.uuid, &mapping)?)
    }

    pub fn unmap(&self) -> Result<()> {
        Ok(self.gpu.uvm.unmap(self.gpu.uuid, &self.mapping())?)
    }

    fn mapping(&self) -> Mapping {
        let (address, bytes) = (self.address(), self.bytes());
        Mapping { address, bytes, memory: 0, offset: 0, access: Access::ReadWrite }
    }
}

struct HostView {
    address: u64,
    bytes: u64,
    _record: MappingRecord,
}

impl MemoryWindow {
    /// Everything is a multiple of the page, and the addresses lie in [`Reservation`]s.
    pub fn new(physical: Arc<Physical>, offset: u64, address: u64, bytes: u64) -> Result<Self> {
        let range = Range::new(physical.gpu.uvm, address, bytes)?;
        Ok(Self::in_range(Some(range), bytes, physical, offset, address))
    }

    fn in_range(
        range: Option<Range>,
        bytes: u64,
        physical: Arc<Physical>,
        offset: u64,
        address: u64,
    ) -> Self {
        let memory = physical.object.handle;
        let mapping = Mapping { address, bytes, memory, offset, access: Access::ReadWrite };
        Self { mapping, host_view: None, _range: range, physical }
    }

    pub fn physical(&self) -> &Arc<Physical> {
        &self.physical
    }

    pub fn bytes(&self) -> u64 {
        self.mapping.bytes
    }

    /// Sets what a GPU may do. `None` unmaps, and so needs an earlier mapping.
    pub fn allow(&self, gpu: &'static Gpu, access: Option<Access>) -> Result<()> {
        let Some(access) = access else {
            return Ok(gpu.uvm.unmap(gpu.uuid, &self.mapping)?);
        };
        gpu.space()?;
        // UVM maps memory, even the host's, only if the GPU that owns it is registered too.
        self.physical.gpu.register()?;
        if !self.physical.is_on_host && gpu.uuid != self.physical.gpu.uuid {
            gpu.connect(self.physical.gpu)?;
        }
        Ok(gpu.uvm.map(&[gpu.uuid], &Mapping { access, ..self.mapping })?)
    }

    /// Sets what the CPU may do with host memory.
    ///
    /// # Safety
    /// The window must start where its memory does, and its reservations must outlive it.
    pub unsafe fn allow_host(&mut self, access: Option<Access>) -> Result<()> {
        let (Mapping { address, bytes, .. }, physical) = (self.mapping, &self.physical);
        self.host_view = None;
        if let Some(access) = access {
            let (file, record) =
                MappingRecord::new(physical.gpu, &physical.object, Aperture::Host, bytes)?;
            // SAFETY: the caller vouches for the addresses.
            unsafe { Reservation::map_part(address, bytes, Some((&file, 0, access))) }?;
            self.host_view = Some(HostView { address, bytes, _record: record });
        }
        Ok(())
    }
}

impl Drop for HostView {
    fn drop(&mut self) {
        // SAFETY: the caller of `allow_host` vouched that the addresses are still reserved.
        unsafe { Reservation::map_part(self.address, self.bytes, None) }
            .unwrap_or_else(Failure::warn);
    }
}
