//! The unified memory module, which owns the GPUs' page tables.

use std::collections::BTreeMap;

use nv_abi::uvm::{self, GpuMappingAttributes, UvmCall};
use nv_abi::{Handle, Status, Uuid};

use super::aliases::Aliases;
use super::client::{Client, Object};
use super::failure::{Failure, with_retries};
use super::memory::Access;
use super::space::Reservation;
use super::uvm_file::UvmFile;
use crate::error::Result;
use crate::lock::{Mutex, RwLock, rank};

pub struct Uvm {
    pub client: &'static Client,
    pub(super) aliases: Aliases,
    file: RwLock<UvmFile, rank::UvmFile>,
    published: Mutex<Published, rank::UvmMappings>,
}

/// Where memory lies: on a GPU, or else on the host.
type Home = Option<Uuid>;

/// Memory that is mapped on every GPU admitted to its home, including GPUs admitted later.
#[derive(Default)]
struct Published {
    /// The admitted GPUs. Each appears once for each call of `admit`.
    viewers: Vec<(Uuid, Home)>,
    by_address: BTreeMap<u64, (Home, Mapping)>,
}

impl Published {
    fn at(&self, home: Home) -> impl Iterator<Item = &Mapping> {
        self.by_address.values().filter(move |(own, _)| *own == home).map(|(_, mapping)| mapping)
    }
}

/// Part of a memory object, at an address.
#[derive(Clone, Copy)]
pub struct Mapping {
    pub address: u64,
    pub bytes: u64,
    pub memory: Handle,
    pub offset: u64,
    pub access: Access,
}

impl Uvm {
    pub fn open(client: &'static Client) -> Result<Self> {
        Ok(Self {
            client,
            file: RwLock::new(UvmFile::open(client.release)?),
            published: Mutex::default(),
            aliases: Aliases::default(),
        })
    }

    pub fn call<C: UvmCall>(&self, request: &mut C) -> Result<(), Failure> {
        with_retries(|| self.file.read().call(request))
    }

    pub fn register_gpu(&self, gpu_uuid: Uuid) -> Result<()> {
        let mut request = uvm::RegisterGpu { gpu_uuid, rm_ctrl_fd: -1, ..Default::default() };
        let Err(failure) = self.file.read().call(&mut request) else { return Ok(()) };
        match failure.status() {
            // The GPU cannot be made ready for HMM, or another process has it registered without.
            Some(Status::BUSY_RETRY) => self.file.write().try_disabling_hmm()?,
            Some(Status::NVLINK_FABRIC_NOT_READY) => {}
            _ => return Err(failure.into()),
        }
        Ok(self.call(&mut request)?)
    }

    /// Backs the addresses with managed memory.
    ///
    /// # Safety
    /// As for [`Reservation::map_part`].
    pub unsafe fn map_managed(&self, address: u64, bytes: u64) -> Result<(), Failure> {
        let uvm_file = self.file.read();
        uvm_file.mark_in_use();
        // UVM takes only an offset that equals the address.
        let mapping = (&uvm_file.file, address, Access::ReadWrite);
        // SAFETY: the caller vouches for the addresses.
        unsafe { Reservation::map_part(address, bytes, Some(mapping)) }
    }

    /// Maps on `gpus`, inside a [`Range`], replacing whatever they had there.
    pub fn map(&self, gpus: &[Uuid], mapping: &Mapping) -> Result<(), Failure> {
        self.map_only(gpus, mapping)?;
        self.aliases.note_mapped(gpus, mapping)
    }

    /// As `map`, for a mapping that gets no aliases.
    pub(super) fn map_only(&self, gpus: &[Uuid], mapping: &Mapping) -> Result<(), Failure> {
        self.map_like(gpus, mapping, GpuMappingAttributes::default())
    }

    /// As `map_only`, for memory that is to hold images though it was not allocated for them.
    pub(super) fn map_as_image(&self, gpu: Uuid, mapping: &Mapping) -> Result<(), Failure> {
        /// Values of `UvmGpuFormatType` and `UvmGpuFormatElementBits`.
        const BLOCK_LINEAR: u32 = 1;
        const ELEMENTS_OF_32_BITS: u32 = 4;
        let format = GpuMappingAttributes {
            gpu_format_type: BLOCK_LINEAR,
            gpu_element_bits: ELEMENTS_OF_32_BITS,
            ..Default::default()
        };
        self.map_like(&[gpu], mapping, format)
    }

    fn map_like(
        &self,
        gpus: &[Uuid],
        mapping: &Mapping,
        format: GpuMappingAttributes,
    ) -> Result<(), Failure> {
        let mut request = Box::new(uvm::MapExternalAllocation {
            base: mapping.address,
            length: mapping.bytes,
            offset: mapping.offset,
            gpu_attributes_count: gpus.len() as u64,
            rm_ctrl_fd: self.client.file.fd(),
            h_client: self.client.handle,
            h_memory: mapping.memory,
            ..Default::default()
        });
        for (attributes, &gpu_uuid) in request.per_gpu_attributes.iter_mut().zip(gpus) {
            let gpu_mapping_type = match mapping.access {
                Access::ReadWrite => GpuMappingAttributes::READ_WRITE_ATOMIC,
                Access::ReadOnly => GpuMappingAttributes::READ_ONLY,
            };
            *attributes = GpuMappingAttributes { gpu_uuid, gpu_mapping_type, ..format };
        }
        self.call(&mut *request)
    }

    pub fn unmap(&self, gpu_uuid: Uuid, mapping: &Mapping) -> Result<(), Failure> {
        let (base, length) = (mapping.address, mapping.bytes);
        self.aliases.note_unmapped(Some(gpu_uuid), base);
        self.call(&mut uvm::UnmapExternal { base, length, gpu_uuid, ..Default::default() })
    }

    /// Maps all that is published at `home` on a GPU whose address space has been registered.
    pub fn admit(&self, viewer: Uuid, home: Home) -> Result<(), Failure> {
        let mut published = self.published.lock();
        if !published.viewers.contains(&(viewer, home)) {
            published.at(home).try_for_each(|mapping| self.map(&[viewer], mapping))?;
        }
        published.viewers.push((viewer, home));
        Ok(())
    }

    /// Undoes one `admit`.
    pub fn dismiss(&self, viewer: Uuid, home: Home) {
        let mut published = self.published.lock();
        if let Some(place) = published.viewers.iter().position(|own| *own == (viewer, home)) {
            published.viewers.swap_remove(place);
        }
        if !published.viewers.contains(&(viewer, home)) {
            for mapping in published.at(home) {
                self.unmap(viewer, mapping).unwrap_or_else(Failure::warn);
            }
        }
    }
}

/// Addresses at which memory objects may be mapped. Dropping it unmaps them all.
pub struct Range {
    uvm: &'static Uvm,
    address: u64,
    bytes: u64,
}

impl Range {
    pub fn new(uvm: &'static Uvm, address: u64, bytes: u64) -> Result<Self, Failure> {
        uvm.call(&mut uvm::CreateExternalRange {
            base: address,
            length: bytes,
            ..Default::default()
        })?;
        Ok(Self { uvm, address, bytes })
    }

    fn whole(&self, memory: &Object, access: Access) -> Mapping {
        Mapping {
            address: self.address,
            bytes: self.bytes,
            memory: memory.handle,
            offset: 0,
            access,
        }
    }

    /// Fills the range with `memory` for one GPU.
    pub fn map(&self, gpu: Uuid, memory: &Object, access: Access) -> Result<(), Failure> {
        self.uvm.map(&[gpu], &self.whole(memory, access))
    }

    /// Fills the range for every viewer of `home`, now or later. `memory` must outlive the range.
    pub fn publish(&self, home: Home, memory: &Object, access: Access) -> Result<(), Failure> {
        let (mut published, mapping) = (self.uvm.published.lock(), self.whole(memory, access));
        let viewers = published.viewers.iter().filter(|(_, own)| *own == home);
        let mut gpus: Vec<_> = viewers.map(|&(gpu, _)| gpu).collect();
        gpus.sort_unstable();
        gpus.dedup();
        if !gpus.is_empty() {
            self.uvm.map(&gpus, &mapping)?;
        }
        published.by_address.insert(self.address, (home, mapping));
        Ok(())
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        self.uvm.published.lock().by_address.remove(&self.address);
        self.uvm.aliases.note_unmapped(None, self.address);
        let release = self.uvm.client.release;
        release.free_range(self.uvm, self.address, self.bytes).unwrap_or_else(Failure::warn);
    }
}
