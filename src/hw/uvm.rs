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
    host: Mutex<HostMappings>,
}

/// Host memory is mapped on every GPU in use, including those that come into use later.
#[derive(Default)]
struct HostMappings {
    gpus: Vec<Uuid>,
    by_address: BTreeMap<u64, Mapping>,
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
        let uvm = Self { client, file, _memory_file: open_node()?, host: Mutex::default() };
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

    /// Shows a GPU, whose address space has been registered, all host memory from now on.
    pub fn share_host_memory_with(&self, gpu: Uuid) -> Result<(), Failure> {
        let mut host = self.host.lock();
        host.by_address.values().try_for_each(|mapping| self.map(&[gpu], mapping))?;
        host.gpus.push(gpu);
        Ok(())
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

    /// Fills the range with host memory for every GPU. `memory` must outlive the range.
    pub fn map_everywhere(&self, memory: &Object, access: Access) -> Result<(), Failure> {
        let (mut host, mapping) = (self.uvm.host.lock(), self.whole(memory, access));
        self.uvm.map(&host.gpus, &mapping)?;
        host.by_address.insert(self.address, mapping);
        Ok(())
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        self.uvm.host.lock().by_address.remove(&self.address);
        let release = self.uvm.client.release;
        release.free_range(self.uvm, self.address, self.bytes).unwrap_or_else(Failure::warn);
    }
}
