//! Addresses. The CPU and every GPU see memory at one address, so the driver reserves each GPU
//! address in the process too. All contexts on a GPU share one address space, as UVM allows only one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, iter};

use nv_abi::gpfifo::{LOW_ADDRESS_LIMIT, usermode};
use nv_abi::{Uuid, alloc, escape, uvm};

use super::client::{Client, Object};
use super::failure::Failure;
use super::gpu::Gpu;
use super::memory::Access;
use super::sys::{self, File};
use super::uvm::Uvm;
use crate::error::Result;
use crate::hw::options::Options;
use crate::hw::{BIG_PAGE_BYTES, page_bytes};

/// Addresses that nothing else in the process will use. They fault until something is mapped there.
pub struct Reservation {
    address: u64,
    bytes: u64,
}

const UNBACKED: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
/// Where the search for low addresses starts: above all that 32-bit code or a small heap may want.
const FIRST_LOW_ADDRESS: u64 = 0x2_0000_0000;

impl Reservation {
    /// `alignment` is a power of two, and `bytes` a multiple of the page.
    pub fn new(bytes: u64, alignment: u64) -> Result<Self, Failure> {
        let padded = bytes.saturating_add(alignment - page_bytes());
        // SAFETY: without MAP_FIXED nothing is replaced.
        let start = unsafe { sys::mmap(0, padded, libc::PROT_NONE, UNBACKED, None) };
        let start = start.map_err(Failure::os("reserving addresses"))?;
        let address = start.next_multiple_of(alignment);
        // SAFETY: both ends belong to the mapping just made.
        unsafe {
            sys::munmap(start, address - start);
            sys::munmap(address + bytes, start + padded - address - bytes);
        }
        Ok(Self { address, bytes })
    }

    /// As `new`, but settles for half as many `unit`s, and so on, where the process is short of
    /// addresses: under valgrind, or `ulimit -v`.
    pub fn up_to(units: u64, unit: u64, alignment: u64) -> Result<Self, Failure> {
        match Self::new(units * unit, alignment) {
            Err(_) if units > 1 => Self::up_to(units / 2, unit, alignment),
            outcome => outcome,
        }
    }

    /// Exactly these addresses, if they are free.
    pub fn at(address: u64, bytes: u64) -> Option<Self> {
        // SAFETY: without MAP_FIXED nothing is replaced; the address is only a hint.
        let found = unsafe { sys::mmap(address, bytes, libc::PROT_NONE, UNBACKED, None) }.ok()?;
        Some(Self { address: found, bytes }).filter(|_| found == address)
    }

    /// Addresses below 2^40, as rings, pushbuffers and QMDs need.
    pub fn low(bytes: u64) -> Result<Self, Failure> {
        /// The end of the latest find, after which there is usually room.
        static NEXT: AtomicU64 = AtomicU64::new(FIRST_LOW_ADDRESS);
        let size = bytes.next_multiple_of(BIG_PAGE_BYTES);
        // Growing strides get past whatever is in the way quickly. Steps of a big page miss no gap.
        let next = NEXT.load(Ordering::Relaxed);
        let strides = iter::successors(Some((next, size)), |&(address, stride)| {
            Some((address + stride, (stride + stride / 4).next_multiple_of(BIG_PAGE_BYTES)))
        });
        let fits = |address: &u64| address.saturating_add(bytes) <= LOW_ADDRESS_LIMIT;
        let steps = (FIRST_LOW_ADDRESS..).step_by(BIG_PAGE_BYTES as usize).take_while(fits);
        let mut candidates = strides.map(|(address, _)| address).take_while(fits).chain(steps);
        let found = candidates.find_map(|address| Self::at(address, bytes));
        found.inspect(|found| NEXT.store(found.address + size, Ordering::Relaxed)).ok_or_else(
            || Failure::os("reserving low addresses")(io::ErrorKind::OutOfMemory.into()),
        )
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    fn replace(
        &self,
        protection: i32,
        flags: i32,
        file: Option<(&File, u64)>,
    ) -> Result<(), Failure> {
        // SAFETY: the addresses are ours, and whoever hands out references into them does so only
        // for as long as it keeps what it mapped.
        let mapped = unsafe {
            sys::mmap(self.address, self.bytes, protection, flags | libc::MAP_FIXED, file)
        };
        mapped.map(drop).map_err(Failure::os("mmap"))
    }

    /// Backs the addresses with zeroed pages. They are shared, since after a `fork` a write to a
    /// private page may move this process to a copy that the GPU does not see.
    pub fn populate(&self) -> Result<(), Failure> {
        self.replace(READ_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS, None)
    }

    /// Backs the addresses with a device node.
    pub fn map_file(&self, file: &File, offset: u64) -> Result<(), Failure> {
        self.replace(READ_WRITE, libc::MAP_SHARED, Some((file, offset)))
    }

    /// Backs some addresses with a device node from an offset on, or with nothing again.
    ///
    /// # Safety
    /// The addresses must lie in reservations, and the driver must hold no reference into them.
    pub(super) unsafe fn map_part(
        address: u64,
        bytes: u64,
        mapping: Option<(&File, u64, Access)>,
    ) -> Result<(), Failure> {
        let (protection, flags) = match mapping {
            Some((.., Access::ReadWrite)) => (READ_WRITE, libc::MAP_SHARED),
            Some((.., Access::ReadOnly)) => (libc::PROT_READ, libc::MAP_SHARED),
            None => (libc::PROT_NONE, UNBACKED),
        };
        let file = mapping.map(|(file, offset, _)| (file, offset));
        // SAFETY: the caller vouches for the addresses.
        let mapped =
            unsafe { sys::mmap(address, bytes, protection, flags | libc::MAP_FIXED, file) };
        mapped.map(drop).map_err(Failure::os("mmap"))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the addresses are ours, and references into them do not outlive their owner.
        unsafe { sys::munmap(self.address, self.bytes) };
    }
}

/// Where a memory object lies, which decides how the CPU maps it.
#[derive(Clone, Copy)]
pub enum Aperture {
    Host,
    /// Video memory or registers.
    Gpu,
}

/// An RM object that the CPU can read and write.
pub struct View {
    // Dropped in this order.
    pub addresses: Reservation,
    _record: MappingRecord,
    pub object: Object,
}

/// RM's record of a CPU mapping, which holds a part of BAR1.
pub struct MappingRecord {
    client: &'static Client,
    request: escape::UnmapMemory,
}

impl View {
    pub fn new(
        gpu: &Gpu,
        object: Object,
        place: Aperture,
        addresses: Reservation,
    ) -> Result<Self, Failure> {
        let (file, record) = MappingRecord::new(gpu, &object, place, addresses.bytes())?;
        addresses.map_file(&file, 0)?;
        Ok(Self { addresses, _record: record, object })
    }
}

impl MappingRecord {
    /// Also returns the file to map, which shows the first `bytes` of the object.
    pub fn new(
        gpu: &Gpu,
        object: &Object,
        place: Aperture,
        bytes: u64,
    ) -> Result<(File, Self), Failure> {
        let client = gpu.client();
        let (file, h_device) = match place {
            Aperture::Gpu => (gpu.open_file()?, gpu.subdevice.handle),
            Aperture::Host => {
                let file = File::open(escape::CONTROL_DEVICE);
                (file.map_err(Failure::os("opening the control node"))?, gpu.device.handle)
            }
        };
        let (h_client, h_memory) = (client.handle, object.handle);
        let mut map = escape::MapMemory {
            h_client,
            h_device,
            h_memory,
            length: bytes,
            fd: file.fd(),
            ..Default::default()
        };
        client.file.escape("RM_MAP_MEMORY", &mut map)?;
        let p_linear_address = map.p_linear_address;
        let request = escape::UnmapMemory {
            h_client,
            h_device,
            h_memory,
            p_linear_address,
            ..Default::default()
        };
        Ok((file, Self { client, request }))
    }
}

impl Drop for MappingRecord {
    fn drop(&mut self) {
        self.client.file.escape("RM_UNMAP_MEMORY", &mut self.request).unwrap_or_else(Failure::warn);
    }
}

/// What makes a GPU ready for work: its address space, known to UVM, and its doorbell.
pub struct Space {
    _registration: Registration,
    pub object: Object,
    pub usermode: View,
    /// Generic addresses in these windows reach shared and local memory.
    pub shared_window: Reservation,
    pub local_window: Reservation,
}

impl Space {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let (client, uvm, chip) = (gpu.client(), gpu.uvm, gpu.chip);
        let window = |bytes| Reservation::new(bytes, bytes);
        let (shared_window, local_window) =
            (window(chip.limits.shared_window_bytes)?, window(chip.limits.local_window_bytes)?);

        let usermode = if chip.family.has_bar1_doorbell() {
            // Through BAR1, the doorbell cannot overtake a write to USERD.
            let b_bar1_mapping = Options::BAR0_DOORBELL.pick(0, 1);
            let parameters = alloc::Usermode { b_bar1_mapping, b_priv: 0 };
            // SAFETY: these chips' usermode classes take this struct.
            unsafe { gpu.subdevice.alloc_class(chip.classes.usermode, parameters) }?
        } else {
            client.alloc_bare(gpu.subdevice.handle, chip.classes.usermode)?
        };
        let addresses = Reservation::new(usermode::SIZE as u64, page_bytes())?;
        let usermode = View::new(gpu, usermode, Aperture::Gpu, addresses)?;

        let object = gpu.device.alloc(alloc::VaSpace {
            flags: alloc::VaSpace::IS_EXTERNALLY_OWNED
                | Options::NO_PAGE_FAULTS.pick(0, alloc::VaSpace::ENABLE_PAGE_FAULTING),
            va_base: page_bytes(),
            ..Default::default()
        })?;
        let gpu_uuid = gpu.uuid;
        gpu.register()?;
        uvm.call(&mut uvm::RegisterGpuVaSpace {
            gpu_uuid,
            rm_ctrl_fd: client.file.fd(),
            h_client: client.handle,
            h_va_space: object.handle,
            ..Default::default()
        })?;
        let registration = Registration { uvm, gpu_uuid };
        if !chip.family.has_high_semaphores() {
            uvm.aliases.watch(gpu_uuid);
        }
        uvm.admit(gpu_uuid, None)?;
        Ok(Self { _registration: registration, object, usermode, shared_window, local_window })
    }
}

/// The registration of a GPU's address space with UVM.
struct Registration {
    uvm: &'static Uvm,
    gpu_uuid: Uuid,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let gpu_uuid = self.gpu_uuid;
        let mut request = uvm::UnregisterGpuVaSpace { gpu_uuid, ..Default::default() };
        self.uvm.call(&mut request).unwrap_or_else(Failure::warn);
    }
}
