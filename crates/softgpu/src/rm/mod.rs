//! The resource manager: the ioctls of `/dev/nvidiactl` and `/dev/nvidiaN`.
//!
//! It keeps a tree of objects for each client ([`objects`]), makes them ([`alloc`], [`channels`]),
//! answers controls ([`controls`], [`device`]), wakes event descriptors ([`events`]) and shares memory
//! between processes ([`sharing`]) and with other devices ([`dma_buf`]). This file holds the escapes themselves.

mod alloc;
mod channels;
mod controls;
mod device;
pub mod dma_buf;
mod events;
mod objects;
mod shares;
mod sharing;

use nv_abi::escape::{self, alloc_memory_flags as pin_flags, map_flags};
use nv_abi::{Handle, Status, class};
use zerocopy::{FromBytes, IntoBytes};

pub use objects::{Kind, Rm};

use crate::caller::{Caller, put_text, with};
use crate::config::CONFIG;
use crate::files::{FileId, Node, Window};
use crate::machine;
use crate::memory::Place;
use crate::model::{MapRequest, Model};
use crate::refusal::{Answer, OrRefuse, ensure, refuse};
use crate::sys::page_bytes;

impl Model {
    /// `size_fits` says whether `params` has the size of a layout that `nv_abi` gives this escape.
    pub fn escape(
        &mut self,
        file: FileId,
        number: u32,
        size_fits: bool,
        params: &mut [u8],
        caller: Caller,
    ) -> Answer {
        let on_control = self.files[file].node == Node::Control;
        match number {
            escape::CARD_INFO if on_control => return card_info(params),
            escape::NUMA_INFO if !on_control && params.len() >= 4 => {
                params.fill(0);
                params[..4].copy_from_slice((-1i32).as_bytes());
                return Ok(());
            }
            escape::SYS_PARAMS | escape::ATTACH_GPUS_TO_FD if on_control => return Ok(()),
            escape::WAIT_OPEN_COMPLETE => {
                params.fill(0);
                return Ok(());
            }
            _ => ensure(size_fits, libc::EINVAL, "an unknown escape, or the wrong size for it")?,
        }
        let right_file = match number {
            escape::RM_ALLOC_MEMORY | escape::REGISTER_FD | escape::EXPORT_TO_DMABUF_FD => {
                !on_control
            }
            escape::RM_ALLOC | escape::ALLOC_OS_EVENT | escape::FREE_OS_EVENT => true,
            _ => on_control,
        };
        ensure(right_file, libc::EINVAL, "the wrong kind of descriptor for this escape")?;
        match number {
            escape::CHECK_VERSION_STR => with(params, check_version),
            escape::REGISTER_FD => with(params, |p| self.register_fd(file, p)),
            escape::RM_ALLOC if params.len() == size_of::<escape::Alloc>() => {
                with(params, |p: &mut escape::Alloc| {
                    self.alloc(
                        file,
                        p.h_root,
                        p.h_object_parent,
                        &mut p.h_object_new,
                        p.h_class,
                        (caller, p.p_alloc_parms),
                    )
                })
            }
            escape::RM_ALLOC => with(params, |p: &mut escape::AllocShort| {
                self.alloc(
                    file,
                    p.h_root,
                    p.h_object_parent,
                    &mut p.h_object_new,
                    p.h_class,
                    (caller, p.p_alloc_parms),
                )
            }),
            escape::RM_FREE => with(params, |p: &mut escape::Free| {
                self.check_client(file, p.h_root)?;
                self.rm.object(p.h_root, p.h_object_old)?;
                self.free(p.h_root, p.h_object_old);
                Ok(())
            }),
            escape::RM_CONTROL => with(params, |p| self.control(file, p, caller)),
            escape::RM_ALLOC_MEMORY => with(params, |p| self.pin_pages(file, p)),
            escape::RM_MAP_MEMORY => with(params, |p| self.prepare_window(file, p)),
            escape::RM_UNMAP_MEMORY => with(params, |p: &mut escape::UnmapMemory| {
                self.check_client(file, p.h_client)?;
                self.rm.bar1_mappings.remove(&(p.h_client, p.h_memory));
                self.rm.memory(p.h_client, p.h_memory).map(drop)
            }),
            escape::RM_UPDATE_DEVICE_MAPPING_INFO => {
                with(params, |p: &mut escape::UpdateDeviceMappingInfo| {
                    self.check_client(file, p.h_client)?;
                    self.rm.memory(p.h_client, p.h_memory).map(drop)
                })
            }
            escape::RM_DUP_OBJECT => with(params, |p| self.duplicate(file, p)),
            escape::RM_SHARE => with(params, |p| self.share(file, p)),
            escape::EXPORT_TO_DMABUF_FD => with(params, |p| self.export_dma_buf(file, p)),
            escape::ALLOC_OS_EVENT => with(params, |p| self.alloc_os_event(file, p)),
            escape::FREE_OS_EVENT => with(params, |p| self.free_os_event(p)),
            _ => refuse(libc::EINVAL, "the model lacks this escape"),
        }
    }

    /// A client works only through the control file that made it, or a file tied to that one.
    pub fn check_client(&self, file: FileId, client: Handle) -> Answer {
        let control = self.files[file].control.unwrap_or(file);
        ensure(
            self.rm.file_of(client) == Some(control),
            Status::INVALID_CLIENT,
            "not a client of this descriptor",
        )
    }

    fn register_fd(&mut self, file: FileId, params: &mut escape::RegisterFd) -> Answer {
        let control =
            self.files.id(params.ctl_fd).filter(|&id| self.files[id].node == Node::Control);
        let control = control.or_refuse(libc::EINVAL, "not a control descriptor")?;
        ensure(self.files[file].control.is_none(), libc::EINVAL, "already registered")?;
        self.files[file].control = Some(control);
        Ok(())
    }

    fn pin_pages(&mut self, file: FileId, p: &mut escape::AllocMemory) -> Answer {
        self.check_client(file, p.h_root)?;
        let is_pages = p.h_class == class::MEMORY_SYSTEM_OS_DESCRIPTOR;
        ensure(is_pages, Status::NOT_SUPPORTED, "the model takes only class 0x71 here")?;
        let parent = self.rm.object(p.h_root, p.h_object_parent)?.class;
        ensure(
            matches!(parent, class::DEVICE | class::SUBDEVICE),
            Status::INVALID_OBJECT_PARENT,
            "not a device",
        )?;
        let flags_fit = pin_flags::MAPPING.get(p.flags) == pin_flags::NO_MAP
            && pin_flags::LOCATION.get(p.flags) == pin_flags::PCI
            && pin_flags::COHERENCY.get(p.flags) != pin_flags::WRITE_COMBINE;
        ensure(
            flags_fit,
            Status::INVALID_FLAGS,
            "user pages are system memory, NO_MAP and not write-combined",
        )?;
        ensure(
            p.p_memory.is_multiple_of(page_bytes()),
            Status::NOT_SUPPORTED,
            "the address is not on a page boundary",
        )?;
        let fits = p.p_memory.checked_add(p.limit).is_some_and(|last| last < i64::MAX as u64);
        ensure(fits, Status::INVALID_LIMIT, "the pages wrap around")?;
        let handle = self.rm.vacant_handle(p.h_root, p.h_object_new)?;
        ensure(self.allocations.admit(), Status::NO_MEMORY, "chosen to fail")?;
        let gpu = self.rm.gpu_of(p.h_root, p.h_object_parent)?;
        let writable = !pin_flags::USER_READ_ONLY.is_set(p.flags);
        let memory = self.heap.pin(gpu, p.p_memory, p.limit + 1, writable).ok();
        let memory = memory
            .or_refuse(Status::INVALID_ADDRESS, "the pages are not mapped with that access")?;
        self.rm.insert(p.h_root, p.h_object_parent, handle, p.h_class, Kind::Memory(memory));
        p.h_object_new = handle;
        Ok(())
    }

    fn prepare_window(&mut self, file: FileId, p: &mut escape::MapMemory) -> Answer {
        self.check_client(file, p.h_client)?;
        self.rm.gpu_of(p.h_client, p.h_device)?;
        let memory = self.rm.memory(p.h_client, p.h_memory)?.clone();
        let (_, start) = memory
            .in_file()
            .or_refuse(Status::NOT_SUPPORTED, "user pages cannot be mapped again")?;
        ensure(
            p.length != 0 && memory.holds(p.offset, p.length),
            Status::INVALID_LIMIT,
            "outside the object",
        )?;
        let target =
            self.files.id(p.fd).or_refuse(Status::INVALID_ARGUMENT, "not an NVIDIA descriptor")?;
        let target = &mut self.files[target];
        let right_file = match memory.place {
            Place::Video(gpu) => target.node == Node::Gpu(gpu),
            Place::Registers => matches!(target.node, Node::Gpu(_)),
            _ => target.node == Node::Control,
        };
        let is_shared_data =
            self.rm.object(p.h_client, p.h_memory)?.class == class::USER_SHARED_DATA;
        ensure(
            right_file || is_shared_data,
            Status::INVALID_ARGUMENT,
            "system memory maps through a control descriptor, the rest through its GPU's",
        )?;
        if CONFIG.gvisor {
            ensure(target.window.is_none(), libc::EINVAL, "one mapping for each descriptor")?;
        }
        ensure(target.window.is_none(), Status::STATE_IN_USE, "one mapping for each descriptor")?;
        let offset = p.offset / page_bytes() * page_bytes();
        let length = (p.offset + p.length).next_multiple_of(page_bytes()) - offset;
        if let Place::Video(gpu) = memory.place {
            self.rm.take_bar1((p.h_client, p.h_memory), gpu, length)?;
        }
        let writable = map_flags::ACCESS.get(p.flags) != map_flags::READ_ONLY;
        target.window = Some(Window { memory, offset, length, writable });
        p.p_linear_address = start + p.offset;
        Ok(())
    }

    pub fn map_window(&mut self, file: FileId, request: MapRequest) -> Answer<u64> {
        let file = &self.files[file];
        let window = file
            .window
            .as_ref()
            .or_refuse(libc::EINVAL, "RM_MAP_MEMORY has not named this descriptor")?;
        ensure(request.offset == 0, libc::EINVAL, "the offset must be 0")?;
        ensure(request.flags & libc::MAP_SHARED != 0, libc::EINVAL, "the mapping must be shared")?;
        ensure(
            window.writable || request.prot & libc::PROT_WRITE == 0,
            libc::EACCES,
            "a read-only mapping",
        )?;
        let length = request
            .length
            .checked_next_multiple_of(page_bytes())
            .or_refuse(libc::EINVAL, "too long")?;
        match file.node {
            Node::Control => {
                ensure(length <= window.length, libc::ERANGE, "longer than RM_MAP_MEMORY said")?
            }
            _ => ensure(
                length == window.length,
                libc::ENXIO,
                "not the length that RM_MAP_MEMORY said",
            )?,
        }
        let address = request.map(&window.memory, window.offset)?;
        if window.offset == 0 {
            self.hardware.note_mapping(&window.memory, address);
        }
        Ok(address)
    }
}

fn card_info(params: &mut [u8]) -> Answer {
    let size = size_of::<escape::Card>();
    let fits = params.len().is_multiple_of(size) && params.len() / size >= CONFIG.gpus;
    ensure(fits, libc::EINVAL, "too few entries for the GPUs")?;
    params.fill(0);
    let cards =
        <[escape::Card]>::mut_from_bytes(params).expect("the allocator aligns, and the size fits");
    for (gpu, card) in cards.iter_mut().enumerate().take(CONFIG.gpus) {
        card.valid = 1;
        card.pci_info.bus = machine::pci_bus(gpu);
        card.pci_info.vendor_id = machine::PCI_VENDOR;
        card.pci_info.device_id = machine::pci_device(gpu);
        card.gpu_id = machine::gpu_id(gpu);
        card.reg_size = 16 << 20;
        card.reg_address = 0xa000_0000 + gpu as u64 * card.reg_size;
        card.fb_size = 128 << 30;
        card.fb_address = (8 + gpu as u64) * card.fb_size;
        card.minor_number = CONFIG.first_minor + gpu as u32;
    }
    Ok(())
}

fn check_version(params: &mut escape::CheckVersion) -> Answer {
    let theirs = params.version_string.split(|&byte| byte == 0).next();
    let agrees = params.cmd != 0 || theirs == Some(CONFIG.version.as_bytes());
    params.reply = escape::CheckVersion::REPLY_RECOGNIZED;
    put_text(&mut params.version_string, &CONFIG.version);
    ensure(agrees, libc::EINVAL, "the driver is for another version")
}
