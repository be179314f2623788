//! The unified memory module, which owns the GPUs' page tables.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::process::{Command, Stdio};

use nv_abi::uvm::{self, GpuMappingAttributes, UvmCall};
use nv_abi::{Handle, Status, Uuid};
use parking_lot::Mutex;

use super::dump;
use super::memory::Access;
use super::rm::{Client, Failure, Object};
use super::sys::File;
use crate::error::{Error, Result};

pub struct Uvm {
    pub client: &'static Client,
    pub file: File,
    /// Keeps the process's address space alive for the module.
    _memory_file: File,
    published: Mutex<Published>,
}

/// Where memory lies: on a GPU, or else on the host.
type Home = Option<Uuid>;

/// The memory that every viewer of its home has mapped, whichever of the two came first.
#[derive(Default)]
struct Published {
    /// A GPU is here once for each time that it was admitted.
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
        let file = open_node()?;
        let uvm = Self { client, file, _memory_file: open_node()?, published: Mutex::default() };
        uvm.call(&mut uvm::Initialize::default())?;
        call(
            &uvm._memory_file,
            &mut uvm::MmInitialize { uvm_fd: uvm.file.fd(), ..Default::default() },
        )?;
        Ok(uvm)
    }

    pub fn call<C: UvmCall>(&self, request: &mut C) -> Result<(), Failure> {
        call(&self.file, request)
    }

    /// Maps on `gpus`, inside a [`Range`], replacing whatever they had there.
    pub fn map(&self, gpus: &[Uuid], mapping: &Mapping) -> Result<(), Failure> {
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
            *attributes = GpuMappingAttributes { gpu_uuid, gpu_mapping_type, ..Default::default() };
        }
        self.call(&mut *request)
    }

    pub fn unmap(&self, gpu_uuid: Uuid, mapping: &Mapping) -> Result<(), Failure> {
        let (base, length) = (mapping.address, mapping.bytes);
        self.call(&mut uvm::UnmapExternal { base, length, gpu_uuid, ..Default::default() })
    }

    /// Shows a GPU, whose address space has been registered, all that is published at `home`.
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

fn call<C: UvmCall>(file: &File, request: &mut C) -> Result<(), Failure> {
    let name = uvm::name(C::NUMBER).unwrap_or("UVM");
    // The module cannot report a wrong layout, but it would then leave this status in place.
    *request.status_mut() = Status::INVALID_PARAM_STRUCT;
    // SAFETY: the type carries its own number, and the module does not follow its addresses.
    let sent = unsafe { file.ioctl(C::NUMBER.into(), request) };
    dump::uvm_call(C::NUMBER, request.as_bytes());
    sent.map_err(Failure::os(name))?;
    Failure::check(name, *request.status_mut())
}

fn open_node() -> Result<File> {
    const MODPROBE: [&str; 3] = ["nvidia-modprobe", "-u", "-c=0"];
    let mut opened = File::open(uvm::DEVICE);
    if opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        // The node appears when this setuid helper loads the module. If it cannot, opening says so.
        let _ = Command::new(MODPROBE[0]).args(&MODPROBE[1..]).stdout(Stdio::null()).status();
        opened = File::open(uvm::DEVICE);
    }
    opened.map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::NoDevice.report(format_args!(
            "/dev/nvidia-uvm is missing: run `{}` as root, or pass the node to this container",
            MODPROBE.join(" ")
        )),
        _ => super::discovery::refusal(uvm::DEVICE, &error),
    })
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
        let release = self.uvm.client.release;
        release.free_range(self.uvm, self.address, self.bytes).unwrap_or_else(Failure::warn);
    }
}
