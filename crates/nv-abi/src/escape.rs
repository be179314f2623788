//! The ioctls of `/dev/nvidiactl` and `/dev/nvidiaN`. A wrong size or the wrong kind of descriptor
//! fails the ioctl; otherwise it returns 0 and the status is in the struct.

use crate::{Handle, Params, Status};

pub const CONTROL_DEVICE: &core::ffi::CStr = c"/dev/nvidiactl";
/// The GPU's minor number follows this.
pub const GPU_DEVICE_PREFIX: &str = "/dev/nvidia";
/// How many entries `CARD_INFO` is given.
pub const MAX_DEVICES: usize = 32;

word!(
    /// An ioctl request number.
    request_word { NUMBER = 7:0, MAGIC = 15:8 { NVIDIA = 0x46 }, SIZE = 29:16, DIRECTION = 31:30 { READ_WRITE = 3 } }
);

/// The request number of escape `number` with `size` bytes of parameters.
pub const fn request(number: u32, size: usize) -> u64 {
    use request_word::*;
    (DIRECTION.of(READ_WRITE) | SIZE.of(size as u32) | MAGIC.of(NVIDIA) | NUMBER.of(number)) as u64
}

/// The parameters of one escape.
pub trait Escape: Params {
    const NUMBER: u32;
    const REQUEST: u64 = request(Self::NUMBER, size_of::<Self>());

    /// Escapes without a status field fail only through `errno`.
    fn status(&self) -> Status;
}

numbers! {
    RM_ALLOC_MEMORY = 0x27, RM_FREE = 0x29, RM_CONTROL = 0x2a, RM_ALLOC = 0x2b, RM_DUP_OBJECT = 0x34,
    RM_SHARE = 0x35, RM_IDLE_CHANNELS = 0x41, RM_VID_HEAP_CONTROL = 0x4a, RM_MAP_MEMORY = 0x4e,
    RM_UNMAP_MEMORY = 0x4f, RM_GET_EVENT_DATA = 0x52, RM_ALLOC_CONTEXT_DMA2 = 0x54,
    RM_MAP_MEMORY_DMA = 0x57, RM_UNMAP_MEMORY_DMA = 0x58, RM_UPDATE_DEVICE_MAPPING_INFO = 0x5e,
    CARD_INFO = 0xc8, REGISTER_FD = 0xc9, ALLOC_OS_EVENT = 0xce, FREE_OS_EVENT = 0xcf,
    STATUS_CODE = 0xd1, CHECK_VERSION_STR = 0xd2, IOCTL_XFER_CMD = 0xd3, ATTACH_GPUS_TO_FD = 0xd4,
    SYS_PARAMS = 0xd6, NUMA_INFO = 0xd7, EXPORT_TO_DMABUF_FD = 0xd9, WAIT_OPEN_COMPLETE = 0xda,
}

structs! {
    /// On the control descriptor. With `cmd` [`CheckVersion::QUERY`] it only reports the version.
    CheckVersion = "nv_ioctl_rm_api_version_t", 72 {
        cmd @ 0: u32, reply @ 4: u32, version_string @ 8: [u8; 64],
    }
    PciInfo = "nv_pci_info_t", 12 {
        domain @ 0: u32, bus @ 4: u8, slot @ 5: u8, function @ 6: u8, pad0 @ 7: u8,
        vendor_id @ 8: u16, device_id @ 10: u16,
    }
    Card = "nv_ioctl_card_info_t", 72 {
        valid @ 0: u8, pad0 @ 1: [u8; 3], pci_info @ 4: PciInfo, gpu_id @ 16: u32,
        interrupt_line @ 20: u16, pad1 @ 22: u16, reg_address @ 24: u64, reg_size @ 32: u64,
        fb_address @ 40: u64, fb_size @ 48: u64, minor_number @ 56: u32, dev_name @ 60: [u8; 10],
        pad2 @ 70: u16,
    }
    /// On the control descriptor. The module takes a bare array.
    CardInfo = "nv_ioctl_card_info_t[32]", 2304 { cards @ 0: [Card; MAX_DEVICES] }
    /// On a control descriptor, once: keeps the GPU initialised for as long as that is open.
    AttachGpu = "NvU32[1]", 4 { gpu_id @ 0: u32 }
    /// On a GPU descriptor, once: lets it use the clients of `ctl_fd`.
    RegisterFd = "nv_ioctl_register_fd_t", 4 { ctl_fd @ 0: i32 }
    /// The module copies the class's own size from `p_alloc_parms`, whatever `params_size` says.
    Alloc = "NVOS64_PARAMETERS", 48 {
        h_root @ 0: Handle, h_object_parent @ 4: Handle, h_object_new @ 8: Handle, h_class @ 12: u32,
        p_alloc_parms @ 16: u64 as pointer, p_rights_requested @ 24: u64 as pointer, params_size @ 32: u32, flags @ 36: u32,
        status @ 40: Status, pad0 @ 44: u32,
    }
    /// The older form of [`Alloc`].
    AllocShort = "NVOS21_PARAMETERS", 32 {
        h_root @ 0: Handle, h_object_parent @ 4: Handle, h_object_new @ 8: Handle, h_class @ 12: u32,
        p_alloc_parms @ 16: u64 as pointer, params_size @ 24: u32, status @ 28: Status,
    }
    Control = "NVOS54_PARAMETERS", 32 {
        h_client @ 0: Handle, h_object @ 4: Handle, cmd @ 8: u32, flags @ 12: u32, params @ 16: u64 as pointer,
        params_size @ 24: u32, status @ 28: Status,
    }
    Free = "NVOS00_PARAMETERS", 16 {
        h_root @ 0: Handle, h_object_parent @ 4: Handle, h_object_old @ 8: Handle, status @ 12: Status,
    }
    /// On a GPU descriptor. Pins the caller's pages as class 0x71; `flags` is [`alloc_memory_flags`].
    AllocMemory = "nv_ioctl_nvos02_parameters_with_fd", 56 {
        h_root @ 0: Handle, h_object_parent @ 4: Handle, h_object_new @ 8: Handle, h_class @ 12: u32,
        flags @ 16: u32, pad0 @ 20: u32, p_memory @ 24: u64 as pointer, limit @ 32: u64, status @ 40: Status,
        pad1 @ 44: u32, fd @ 48: i32, pad2 @ 52: u32,
    }
    /// Says what the next `mmap` of `fd` shows; `flags` is [`map_flags`].
    MapMemory = "nv_ioctl_nvos33_parameters_with_fd", 56 {
        h_client @ 0: Handle, h_device @ 4: Handle, h_memory @ 8: Handle, pad0 @ 12: u32,
        offset @ 16: u64, length @ 24: u64, p_linear_address @ 32: u64, status @ 40: Status,
        flags @ 44: u32, fd @ 48: i32, pad1 @ 52: u32,
    }
    /// `p_linear_address` is what [`MapMemory`] returned.
    UnmapMemory = "NVOS34_PARAMETERS", 32 {
        h_client @ 0: Handle, h_device @ 4: Handle, h_memory @ 8: Handle, pad0 @ 12: u32,
        p_linear_address @ 16: u64, status @ 24: Status, flags @ 28: u32,
    }
    UpdateDeviceMappingInfo = "NVOS56_PARAMETERS", 40 {
        h_client @ 0: Handle, h_device @ 4: Handle, h_memory @ 8: Handle, pad0 @ 12: u32,
        p_old_cpu_address @ 16: u64, p_new_cpu_address @ 24: u64, status @ 32: Status, pad1 @ 36: u32,
    }
    DupObject = "NVOS55_PARAMETERS", 28 {
        h_client @ 0: Handle, h_parent @ 4: Handle, h_object @ 8: Handle, h_client_src @ 12: Handle,
        h_object_src @ 16: Handle, flags @ 20: u32, status @ 24: Status,
    }
    SharePolicy = "RS_SHARE_POLICY", 12 {
        target @ 0: u32, access_mask @ 4: u32, r#type @ 8: u16, action @ 10: u8, pad0 @ 11: u8,
    }
    /// Lets other clients duplicate one object.
    Share = "NVOS57_PARAMETERS", 24 {
        h_client @ 0: Handle, h_object @ 4: Handle, share_policy @ 8: SharePolicy, status @ 20: Status,
    }
    /// On the descriptor that will be polled; `fd` is its own number.
    AllocOsEvent = "nv_ioctl_alloc_os_event_t", 16 {
        h_client @ 0: Handle, h_device @ 4: Handle, fd @ 8: i32, status @ 12: Status,
    }
    /// On a GPU descriptor. Makes a dma-buf of ranges of video memory if `fd` is -1, and otherwise
    /// adds ranges from `index` on.
    ExportToDmaBuf = "nv_ioctl_export_to_dma_buf_fd_t", 2608 {
        fd @ 0: i32, h_client @ 4: Handle, total_objects @ 8: u32, num_objects @ 12: u32, index @ 16: u32,
        pad0 @ 20: u32, total_size @ 24: u64, mapping_type @ 32: u8, pad1 @ 33: [u8; 3],
        handles @ 36: [Handle; 128], pad2 @ 548: u32, offsets @ 552: [u64; 128], sizes @ 1576: [u64; 128],
        status @ 2600: Status, pad3 @ 2604: u32,
    }
    FreeOsEvent = "nv_ioctl_free_os_event_t", 16 {
        h_client @ 0: Handle, h_device @ 4: Handle, fd @ 8: i32, status @ 12: Status,
    }
}

macro_rules! escapes {
    (@status $self:ident) => { Status::OK };
    (@status $self:ident $field:ident) => { $self.$field };
    ($($type:ty = $number:ident $(with $status:ident)?,)*) => {
        $(impl Escape for $type {
            const NUMBER: u32 = $number;

            fn status(&self) -> Status {
                escapes!(@status self $($status)?)
            }
        })*

        /// Each escape number with its layouts.
        pub const REQUESTS: &[(u32, crate::Layout)] = &[$(($number, <$type>::LAYOUT)),*];
    };
}

escapes! {
    CheckVersion = CHECK_VERSION_STR,
    CardInfo = CARD_INFO,
    AttachGpu = ATTACH_GPUS_TO_FD,
    RegisterFd = REGISTER_FD,
    Alloc = RM_ALLOC with status,
    AllocShort = RM_ALLOC with status,
    Control = RM_CONTROL with status,
    Free = RM_FREE with status,
    AllocMemory = RM_ALLOC_MEMORY with status,
    MapMemory = RM_MAP_MEMORY with status,
    UnmapMemory = RM_UNMAP_MEMORY with status,
    UpdateDeviceMappingInfo = RM_UPDATE_DEVICE_MAPPING_INFO with status,
    DupObject = RM_DUP_OBJECT with status,
    Share = RM_SHARE with status,
    AllocOsEvent = ALLOC_OS_EVENT with status,
    FreeOsEvent = FREE_OS_EVENT with status,
    ExportToDmaBuf = EXPORT_TO_DMABUF_FD with status,
}

impl CheckVersion {
    pub const QUERY: u32 = b'2' as u32;
    pub const REPLY_RECOGNIZED: u32 = 1;
}

impl ExportToDmaBuf {
    pub const NEW: i32 = -1;
    pub const MAPPING_DEFAULT: u8 = 0;
    /// Through BAR1, on a machine whose CPU reaches video memory by another link.
    pub const MAPPING_FORCE_PCIE: u8 = 1;
}

impl SharePolicy {
    pub const ACCESS_DUP_OBJECT: u32 = 1;
    pub const TYPE_ALL: u16 = 1;
    /// Clients of the same user.
    pub const TYPE_OS_SECURITY_TOKEN: u16 = 2;
    pub const TYPE_CLIENT: u16 = 3;
    pub const TYPE_PID: u16 = 4;
    pub const ACTION_REVOKE: u8 = 1;
    pub const ACTION_REQUIRE: u8 = 2;
    pub const ACTION_COMPOSE: u8 = 4;
}

impl AllocMemory {
    /// The flags for pinning ordinary pages of the process.
    pub const PINNED_PAGES: u32 = {
        use alloc_memory_flags::*;
        PHYSICALITY.of(NONCONTIGUOUS) | COHERENCY.of(CACHED) | MAPPING.of(NO_MAP)
    };
}

word!(
    /// `NVOS02_FLAGS`.
    alloc_memory_flags {
        PHYSICALITY = 7:4 { CONTIGUOUS = 0, NONCONTIGUOUS = 1 },
        LOCATION = 11:8 { PCI = 0, VIDMEM = 2 },
        COHERENCY = 15:12 { UNCACHED = 0, CACHED = 1, WRITE_COMBINE = 2, WRITE_BACK = 5 },
        GPU_CACHEABLE = 18:18,
        USER_READ_ONLY = 21:21,
        DEVICE_READ_ONLY = 22:22,
        MAPPING = 31:30 { DEFAULT = 0, NO_MAP = 1, NEVER_MAP = 2 },
    }
);

word!(
    /// `NVOS33_FLAGS`.
    map_flags {
        ACCESS = 1:0 { READ_WRITE = 0, READ_ONLY = 1, WRITE_ONLY = 2 },
        MAPPING = 16:15 { DEFAULT = 0, DIRECT = 1, REFLECTED = 2 },
        MAP_FIXED = 18:18,
        RESERVE_ON_UNMAP = 19:19,
    }
);
