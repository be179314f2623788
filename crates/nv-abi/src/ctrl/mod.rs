//! RM controls. The module refuses parameters of any other size than its own. The top half of a
//! command is the class of the object that takes it: 0 the client, 0x80 the device, and so on.

pub mod survey;

use crate::{Handle, Layout, Params};

/// The parameters of one control.
pub trait Control: Params {
    const COMMAND: u32;
}

/// The class, or an ancestor of the class, of the object that takes `command`.
pub const fn class_of(command: u32) -> u32 {
    command >> 16
}

/// Every layout of `command`'s parameters.
pub fn layouts(command: u32) -> impl Iterator<Item = Layout> {
    let requests = REQUESTS.iter().chain(survey::REQUESTS);
    requests.filter(move |request| request.0 == command).map(|request| request.1)
}

numbers! {
    SYSTEM_GET_BUILD_VERSION = 0x101, SYSTEM_GET_P2P_CAPS = 0x127, SYSTEM_GET_P2P_CAPS_V2 = 0x12b,
    SYSTEM_GET_FABRIC_STATUS = 0x136, SYSTEM_GET_P2P_CAPS_MATRIX = 0x13a,
    SYSTEM_GET_BUILD_VERSION_V2 = 0x13e, SYSTEM_GET_FEATURES = 0x1f0, GPU_GET_ATTACHED_IDS = 0x201,
    GPU_GET_ID_INFO = 0x202, GPU_GET_ID_INFO_V2 = 0x205, GPU_GET_PROBED_IDS = 0x214,
    GPU_ATTACH_IDS = 0x215, GPU_DETACH_IDS = 0x216, GPU_GET_PCI_INFO = 0x21b,
    GPU_GET_UUID_FROM_GPU_ID = 0x275, GPU_GET_MEMOP_ENABLE = 0x27b, GPU_GET_ACTIVE_DEVICE_IDS = 0x288,
    GPU_ASYNC_ATTACH_ID = 0x289, GPU_WAIT_ATTACH_ID = 0x290, SYNC_GPU_BOOST_GROUP_INFO = 0xa04,
    CLIENT_GET_ADDR_SPACE_TYPE = 0xd01, CLIENT_SET_INHERITED_SHARE_POLICY = 0xd04,
    OS_UNIX_EXPORT_OBJECT_TO_FD = 0x3d05, OS_UNIX_IMPORT_OBJECT_FROM_FD = 0x3d06,
    OS_UNIX_GET_EXPORT_OBJECT_INFO = 0x3d08, OS_UNIX_CREATE_EXPORT_OBJECT_FD = 0x3d0a,
    OS_UNIX_EXPORT_OBJECTS_TO_FD = 0x3d0b, OS_UNIX_IMPORT_OBJECTS_FROM_FD = 0x3d0c,

    GET_SURFACE_INFO = 0x41_0110,

    GPU_GET_CLASSLIST = 0x80_0201, GPU_GET_NUM_SUBDEVICES = 0x80_0280,
    GPU_GET_VIRTUALIZATION_MODE = 0x80_0289, GPU_GET_CLASSLIST_V2 = 0x80_0292,
    FB_GET_CAPS_V2 = 0x80_1307, HOST_GET_CAPS_V2 = 0x80_1402, FIFO_GET_CHANNELLIST = 0x80_170d,
    PERF_CUDA_LIMIT_SET_CONTROL = 0x80_1909,

    GPU_GET_INFO_V2 = 0x2080_0102, GPU_GET_NAME_STRING = 0x2080_0110,
    GPU_GET_SHORT_NAME_STRING = 0x2080_0111, GPU_GET_SIMULATION_INFO = 0x2080_0119,
    GPU_GET_ENGINES = 0x2080_0123, GPU_QUERY_ECC_STATUS = 0x2080_012f,
    GPU_QUERY_COMPUTE_MODE_RULES = 0x2080_0131, GPU_QUERY_ECC_CONFIGURATION = 0x2080_0133,
    GPU_ACQUIRE_COMPUTE_MODE_RESERVATION = 0x2080_0145,
    GPU_RELEASE_COMPUTE_MODE_RESERVATION = 0x2080_0146,
    GPU_GET_GID_INFO = 0x2080_014a, GPU_GET_ENGINES_V2 = 0x2080_0170,
    GPU_GET_SKYLINE_INFO = 0x2080_019f, GET_GPU_FABRIC_PROBE_INFO = 0x2080_01a3,
    EVENT_SET_NOTIFICATION = 0x2080_0301, TIMER_GET_TIME = 0x2080_0403,
    TIMER_GET_GPU_CPU_TIME_CORRELATION_INFO = 0x2080_0406, FIFO_DISABLE_CHANNELS = 0x2080_110b,
    GR_GET_INFO = 0x2080_1201, GR_SET_CTXSW_PREEMPTION_MODE = 0x2080_1210,
    GR_GET_CTX_BUFFER_SIZE = 0x2080_1218, GR_GET_GLOBAL_SM_ORDER = 0x2080_121b,
    GR_GET_CAPS_V2 = 0x2080_1227, GR_GET_INFO_V2 = 0x2080_1228, GR_GET_GPC_MASK = 0x2080_122a,
    GR_GET_TPC_MASK = 0x2080_122b, GR_GET_SM_ISSUE_RATE_MODIFIER = 0x2080_1230,
    GR_GET_NUM_TPCS_FOR_GPC = 0x2080_1234, FB_GET_INFO = 0x2080_1301, FB_GET_INFO_V2 = 0x2080_1303,
    MC_GET_ARCH_INFO = 0x2080_1701, MC_SERVICE_INTERRUPTS = 0x2080_1702,
    BUS_GET_PCI_INFO = 0x2080_1801, BUS_GET_PCI_BAR_INFO = 0x2080_1803, BUS_GET_INFO_V2 = 0x2080_1823,
    BUS_GET_PCIE_SUPPORTED_GPU_ATOMICS = 0x2080_182a, BUS_GET_C2C_INFO = 0x2080_182b,
    PERF_BOOST = 0x2080_200a, PERF_GET_LEVEL_INFO_V2 = 0x2080_200b, RC_GET_WATCHDOG_INFO = 0x2080_2209,
    RC_RELEASE_WATCHDOG_REQUESTS = 0x2080_220c, RC_SOFT_DISABLE_WATCHDOG = 0x2080_2210,
    CE_GET_CAPS_V2 = 0x2080_2a03, CE_GET_ALL_CAPS = 0x2080_2a0a, NVLINK_GET_NVLINK_STATUS = 0x2080_3002,
    GSP_GET_FEATURES = 0x2080_3601, GRMGR_GET_GR_FS_INFO = 0x2080_3801,

    SM_DEBUG_MODE_ENABLE = 0x83de_0301,
    DEBUG_SET_EXCEPTION_MASK = 0x83de_0309, DEBUG_READ_ALL_SM_ERROR_STATES = 0x83de_030c,
    DEBUG_CLEAR_ALL_SM_ERROR_STATES = 0x83de_0310, DEBUG_READ_MMU_FAULT_INFO = 0x83de_0328,
    GET_CLASS_ENGINEID = 0x906f_0101, RESET_CHANNEL = 0x906f_0102, GET_MMU_FAULT_INFO = 0x906f_0106,
    GPFIFO_SCHEDULE = 0xa06c_0101, SET_TIMESLICE = 0xa06c_0103, PREEMPT = 0xa06c_0105,
    CHANNEL_GPFIFO_SCHEDULE = 0xa06f_0103, GPFIFO_GET_WORK_SUBMIT_TOKEN = 0xc36f_0108,
    CONF_COMPUTE_SYSTEM_GET_CAPABILITIES = 0xcb33_0101,
}

structs! {
    /// One question and its answer in a `GET_INFO` list.
    Info = "NVXXXX_CTRL_XXX_INFO", 8 { index @ 0: u32, data @ 4: u32 }
    /// Zero unless the GPU is partitioned.
    GrRouteInfo = "NV0080_CTRL_GR_ROUTE_INFO", 16 { flags @ 0: u32, pad0 @ 4: u32, route @ 8: u64 }

    GetIdInfoV2 = "NV0000_CTRL_GPU_GET_ID_INFO_V2_PARAMS", 32 {
        gpu_id @ 0: u32, gpu_flags @ 4: u32, device_instance @ 8: u32, sub_device_instance @ 12: u32,
        sli_status @ 16: u32, board_id @ 20: u32, gpu_instance @ 24: u32, numa_id @ 28: i32,
    }
    /// `p2p_caps[a][b]` is [`p2p_caps`] from GPU `a` of group A to GPU `b` of group B.
    GetP2pCapsMatrix = "NV0000_CTRL_SYSTEM_GET_P2P_CAPS_MATRIX_PARAMS", 1352 {
        grp_a_count @ 0: u32, grp_b_count @ 4: u32, gpu_id_grp_a @ 8: [u32; 8],
        gpu_id_grp_b @ 40: [u32; 8], p2p_caps @ 72: [[u32; 8]; 8],
        a2b_optimal_read_ces @ 328: [[u32; 8]; 8], a2b_optimal_write_ces @ 584: [[u32; 8]; 8],
        b2a_optimal_read_ces @ 840: [[u32; 8]; 8], b2a_optimal_write_ces @ 1096: [[u32; 8]; 8],
    }
    ExportObject = "NV0000_CTRL_OS_UNIX_EXPORT_OBJECT", 16 {
        r#type @ 0: u32, h_device @ 4: Handle, h_parent @ 8: Handle, h_object @ 12: Handle,
    }
    /// `fd` is a fresh control descriptor, which then stands for the object.
    ExportObjectToFd = "NV0000_CTRL_OS_UNIX_EXPORT_OBJECT_TO_FD_PARAMS", 24 {
        object @ 0: ExportObject, fd @ 16: i32, flags @ 20: u32,
    }
    ImportObjectFromFd = "NV0000_CTRL_OS_UNIX_IMPORT_OBJECT_FROM_FD_PARAMS", 20 {
        fd @ 0: i32, object @ 4: ExportObject,
    }
    GetExportObjectInfo = "NV0000_CTRL_OS_UNIX_GET_EXPORT_OBJECT_INFO_PARAMS", 80 {
        fd @ 0: i32, device_instance @ 4: u32, gpu_instance_id @ 8: u32, max_objects @ 12: u16,
        metadata @ 14: [u8; 64], pad0 @ 78: u16,
    }
    CreateExportObjectFd = "NV0000_CTRL_OS_UNIX_CREATE_EXPORT_OBJECT_FD_PARAMS", 76 {
        h_device @ 0: Handle, max_objects @ 4: u16, metadata @ 6: [u8; 64], pad0 @ 70: u16, fd @ 72: i32,
    }
    ExportObjectsToFd = "NV0000_CTRL_OS_UNIX_EXPORT_OBJECTS_TO_FD_PARAMS", 2128 {
        fd @ 0: i32, h_device @ 4: Handle, max_objects @ 8: u16, metadata @ 10: [u8; 64], pad0 @ 74: u16,
        objects @ 76: [Handle; 512], num_objects @ 2124: u16, index @ 2126: u16,
    }
    ImportObjectsFromFd = "NV0000_CTRL_OS_UNIX_IMPORT_OBJECTS_FROM_FD_PARAMS", 652 {
        fd @ 0: i32, h_parent @ 4: Handle, objects @ 8: [Handle; 128], object_types @ 520: [u8; 128],
        num_objects @ 648: u16, index @ 650: u16,
    }

    /// With a null list it only counts.
    GetClassList = "NV0080_CTRL_GPU_GET_CLASSLIST_PARAMS", 16 {
        num_classes @ 0: u32, pad0 @ 4: u32, class_list @ 8: u64 as pointer,
    }

    GpuGetInfoV2 = "NV2080_CTRL_GPU_GET_INFO_V2_PARAMS", 564 {
        gpu_info_list_size @ 0: u32, gpu_info_list @ 4: [Info; 70],
    }
    GetNameString = "NV2080_CTRL_GPU_GET_NAME_STRING_PARAMS" in 595, 68 {
        gpu_name_string_flags @ 0: u32, gpu_name_string @ 4: [u8; 64],
    }
    /// Before release 595 the name had room for UTF-16.
    GetNameString580 = "NV2080_CTRL_GPU_GET_NAME_STRING_PARAMS" in 535 | 550 | 570 | 575 | 580 | 590, 132 {
        gpu_name_string_flags @ 0: u32, gpu_name_string @ 4: [u8; 128],
    }
    QueryComputeModeRules = "NV2080_CTRL_GPU_QUERY_COMPUTE_MODE_RULES_PARAMS", 4 { rules @ 0: u32 }
    ConfComputeCapabilities = "NV_CONF_COMPUTE_CTRL_CMD_SYSTEM_GET_CAPABILITIES_PARAMS", 6 {
        cpu_capability @ 0: u8, gpus_capability @ 1: u8, environment @ 2: u8, cc_feature @ 3: u8,
        dev_tools_mode @ 4: u8, multi_gpu_mode @ 5: u8,
    }
    QueryEccConfiguration = "NV2080_CTRL_GPU_QUERY_ECC_CONFIGURATION_PARAMS", 8 {
        current_configuration @ 0: u32, default_configuration @ 4: u32,
    }
    /// The UUID.
    GetGidInfo = "NV2080_CTRL_GPU_GET_GID_INFO_PARAMS", 268 {
        index @ 0: u32, flags @ 4: u32, length @ 8: u32, data @ 12: [u8; 256],
    }
    GetEnginesV2 = "NV2080_CTRL_GPU_GET_ENGINES_V2_PARAMS", 340 {
        engine_count @ 0: u32, engine_list @ 4: [u32; 84],
    }
    /// Arms a subdevice event other than a non-stall interrupt.
    EventSetNotification = "NV2080_CTRL_EVENT_SET_NOTIFICATION_PARAMS", 20 {
        event @ 0: u32, action @ 4: u32, b_notify_state @ 8: u8, pad0 @ 9: [u8; 3], info32 @ 12: u32,
        info16 @ 16: u16, pad1 @ 18: u16,
    }
    TimerGetTime = "NV2080_CTRL_TIMER_GET_TIME_PARAMS", 8 { time_nsec @ 0: u64 }
    /// `gr_info_list` points to [`Info`]s whose indices are [`gr_info`].
    GrGetInfo = "NV2080_CTRL_GR_GET_INFO_PARAMS", 32 {
        gr_info_list_size @ 0: u32, pad0 @ 4: u32, gr_info_list @ 8: u64 as pointer, gr_route_info @ 16: GrRouteInfo,
    }
    GrGetCtxBufferSize = "NV2080_CTRL_GR_GET_CTX_BUFFER_SIZE_PARAMS", 16 {
        h_channel @ 0: Handle, pad0 @ 4: u32, total_buffer_size @ 8: u64,
    }
    GrSetCtxswPreemptionMode = "NV2080_CTRL_GR_SET_CTXSW_PREEMPTION_MODE_PARAMS", 32 {
        flags @ 0: u32, h_channel @ 4: Handle, gfxp_preempt_mode @ 8: u32, cilp_preempt_mode @ 12: u32,
        gr_route_info @ 16: GrRouteInfo,
    }
    /// An element of [`GrGetGlobalSmOrder`], which has no type name of its own.
    GlobalSmId = "NV2080_CTRL_GR_GET_GLOBAL_SM_ORDER_PARAMS.globalSmId[0]", 18 {
        gpc_id @ 0: u16, local_tpc_id @ 2: u16, local_sm_id @ 4: u16, global_tpc_id @ 6: u16,
        virtual_gpc_id @ 8: u16, migratable_tpc_id @ 10: u16, pad0 @ 12: [u16; 3],
    }
    GrGetGlobalSmOrder = "NV2080_CTRL_GR_GET_GLOBAL_SM_ORDER_PARAMS", 9240 {
        global_sm_id @ 0: [GlobalSmId; 512], num_sm @ 9216: u16, num_tpc @ 9218: u16, pad0 @ 9220: u32,
        gr_route_info @ 9224: GrRouteInfo,
    }
    /// Indices are [`fb_info`].
    FbGetInfoV2 = "NV2080_CTRL_FB_GET_INFO_V2_PARAMS", 1028 {
        fb_info_list_size @ 0: u32, fb_info_list @ 4: [Info; 128],
    }
    GetArchInfo = "NV2080_CTRL_MC_GET_ARCH_INFO_PARAMS", 16 {
        architecture @ 0: u32, implementation @ 4: u32, revision @ 8: u32, sub_revision @ 12: u8,
        pad0 @ 13: [u8; 3],
    }
    /// `pci_device_id` has the vendor in its low half.
    BusGetPciInfo = "NV2080_CTRL_BUS_GET_PCI_INFO_PARAMS", 16 {
        pci_device_id @ 0: u32, pci_sub_system_id @ 4: u32, pci_revision_id @ 8: u32,
        pci_ext_device_id @ 12: u32,
    }
    /// Changes the clocks for every user of the GPU.
    PerfBoost = "NV2080_CTRL_PERF_BOOST_PARAMS", 8 { flags @ 0: u32, duration @ 4: u32 }
    GetWatchdogInfo = "NV2080_CTRL_RC_GET_WATCHDOG_INFO_PARAMS", 4 { watchdog_status_flags @ 0: u32 }
    CeGetCapsV2 = "NV2080_CTRL_CE_GET_CAPS_V2_PARAMS", 8 {
        ce_engine_type @ 0: u32, caps_tbl @ 4: [u8; 2], pad0 @ 6: u16,
    }
    /// `caps_tbl[n]` is as [`CeGetCapsV2::caps_tbl`], for each bit n of `present`.
    CeGetAllCaps = "NV2080_CTRL_CE_GET_ALL_CAPS_PARAMS", 136 {
        caps_tbl @ 0: [[u8; 2]; 64], present @ 128: u64,
    }

    /// On a channel group.
    GpfifoSchedule = "NVA06C_CTRL_GPFIFO_SCHEDULE_PARAMS", 3 {
        b_enable @ 0: u8, b_skip_submit @ 1: u8, b_skip_enable @ 2: u8,
    }
    /// On a channel group.
    Preempt = "NVA06C_CTRL_PREEMPT_PARAMS", 8 {
        b_wait @ 0: u8, b_manual_timeout @ 1: u8, pad0 @ 2: u16, timeout_us @ 4: u32,
    }
    /// On a channel. The token also goes to record 1 of its notifier memory.
    GetWorkSubmitToken = "NVC36F_CTRL_CMD_GPFIFO_GET_WORK_SUBMIT_TOKEN_PARAMS", 4 {
        work_submit_token @ 0: u32,
    }

    SetExceptionMask = "NV83DE_CTRL_DEBUG_SET_EXCEPTION_MASK_PARAMS", 4 { exception_mask @ 0: u32 }
    /// `hww_warp_esr` is [`crate::fault::warp_esr`].
    SmErrorState = "NV83DE_SM_ERROR_STATE_REGISTERS", 48 {
        hww_global_esr @ 0: u32, hww_warp_esr @ 4: u32, hww_warp_esr_pc @ 8: u32,
        hww_global_esr_report_mask @ 12: u32, hww_warp_esr_report_mask @ 16: u32, pad0 @ 20: u32,
        hww_esr_addr @ 24: u64, hww_warp_esr_pc64 @ 32: u64, hww_cga_esr @ 40: u32,
        hww_cga_esr_report_mask @ 44: u32,
    }
    MmuFault = "NV83DE_MMU_FAULT_INFO", 8 { valid @ 0: u8, pad0 @ 1: [u8; 3], fault_info @ 4: u32 }
    ReadAllSmErrorStates = "NV83DE_CTRL_DEBUG_READ_ALL_SM_ERROR_STATES_PARAMS", 4824 {
        h_target_channel @ 0: Handle, num_sms_to_read @ 4: u32,
        sm_error_state_array @ 8: [SmErrorState; 100], mmu_fault_info @ 4808: u32,
        mmu_fault @ 4812: MmuFault, starting_sm @ 4820: u32,
    }
    ClearAllSmErrorStates = "NV83DE_CTRL_DEBUG_CLEAR_ALL_SM_ERROR_STATES_PARAMS", 8 {
        h_target_channel @ 0: Handle, num_sms_to_clear @ 4: u32,
    }
    /// The types are [`crate::fault::mmu`].
    MmuFaultEntry = "NV83DE_CTRL_DEBUG_READ_MMU_FAULT_INFO_ENTRY", 16 {
        fault_address @ 0: u64, fault_type @ 8: u32, access_type @ 12: u32,
    }
    /// gVisor refuses this one.
    ReadMmuFaultInfo = "NV83DE_CTRL_DEBUG_READ_MMU_FAULT_INFO_PARAMS", 72 {
        mmu_fault_info_list @ 0: [MmuFaultEntry; 4], count @ 64: u32, pad0 @ 68: u32,
    }
}

requests!(Control::COMMAND {
    GetIdInfoV2 = GPU_GET_ID_INFO_V2,
    GetP2pCapsMatrix = SYSTEM_GET_P2P_CAPS_MATRIX,
    ExportObjectToFd = OS_UNIX_EXPORT_OBJECT_TO_FD,
    ImportObjectFromFd = OS_UNIX_IMPORT_OBJECT_FROM_FD,
    GetExportObjectInfo = OS_UNIX_GET_EXPORT_OBJECT_INFO,
    CreateExportObjectFd = OS_UNIX_CREATE_EXPORT_OBJECT_FD,
    ExportObjectsToFd = OS_UNIX_EXPORT_OBJECTS_TO_FD,
    ImportObjectsFromFd = OS_UNIX_IMPORT_OBJECTS_FROM_FD,
    GetClassList = GPU_GET_CLASSLIST,
    GpuGetInfoV2 = GPU_GET_INFO_V2,
    GetNameString = GPU_GET_NAME_STRING,
    GetNameString580 = GPU_GET_NAME_STRING,
    QueryComputeModeRules = GPU_QUERY_COMPUTE_MODE_RULES,
    ConfComputeCapabilities = CONF_COMPUTE_SYSTEM_GET_CAPABILITIES,
    QueryEccConfiguration = GPU_QUERY_ECC_CONFIGURATION,
    GetGidInfo = GPU_GET_GID_INFO,
    GetEnginesV2 = GPU_GET_ENGINES_V2,
    EventSetNotification = EVENT_SET_NOTIFICATION,
    TimerGetTime = TIMER_GET_TIME,
    GrGetInfo = GR_GET_INFO,
    GrGetCtxBufferSize = GR_GET_CTX_BUFFER_SIZE,
    GrSetCtxswPreemptionMode = GR_SET_CTXSW_PREEMPTION_MODE,
    GrGetGlobalSmOrder = GR_GET_GLOBAL_SM_ORDER,
    FbGetInfoV2 = FB_GET_INFO_V2,
    GetArchInfo = MC_GET_ARCH_INFO,
    BusGetPciInfo = BUS_GET_PCI_INFO,
    PerfBoost = PERF_BOOST,
    GetWatchdogInfo = RC_GET_WATCHDOG_INFO,
    CeGetCapsV2 = CE_GET_CAPS_V2,
    CeGetAllCaps = CE_GET_ALL_CAPS,
    GpfifoSchedule = GPFIFO_SCHEDULE,
    Preempt = PREEMPT,
    GetWorkSubmitToken = GPFIFO_GET_WORK_SUBMIT_TOKEN,
    SetExceptionMask = DEBUG_SET_EXCEPTION_MASK,
    ReadAllSmErrorStates = DEBUG_READ_ALL_SM_ERROR_STATES,
    ClearAllSmErrorStates = DEBUG_CLEAR_ALL_SM_ERROR_STATES,
    ReadMmuFaultInfo = DEBUG_READ_MMU_FAULT_INFO,
});

/// The values of `rules`, which are also those of `CUcomputemode`.
impl QueryComputeModeRules {
    pub const NONE: u32 = 0;
    pub const PROHIBITED: u32 = 2;
    pub const EXCLUSIVE_PROCESS: u32 = 3;
}

impl ConfComputeCapabilities {
    /// In `cc_feature`.
    pub const FEATURE_DISABLED: u8 = 0;
    pub const FEATURE_HCC_ENABLED: u8 = 2;
    /// In `multi_gpu_mode`.
    pub const MULTI_GPU_MODE_NONE: u8 = 0;
}

impl ImportObjectsFromFd {
    /// In `object_types`: the slot is empty.
    pub const TYPE_NONE: u8 = 0;
    pub const TYPE_SYSMEM: u8 = 2;
}

impl ExportObject {
    pub const TYPE_RM: u32 = 1;
}

impl GetGidInfo {
    pub const FORMAT_BINARY: u32 = 2;
}

impl EventSetNotification {
    pub const ACTION_DISABLE: u32 = 0;
    pub const ACTION_SINGLE: u32 = 1;
    pub const ACTION_REPEAT: u32 = 2;
}

impl GrSetCtxswPreemptionMode {
    /// In `flags`: `cilp_preempt_mode` is given.
    pub const SET_COMPUTE: u32 = 1;
    /// The context is switched out when its running blocks have ended, not its whole grids.
    pub const COMPUTE_CTA: u32 = 1;
    /// The context is switched out between instructions.
    pub const COMPUTE_CILP: u32 = 2;
}

impl SetExceptionMask {
    /// While a debugger listens for these, as a new one does, the module puts off stopping the
    /// channels after an SM's exception, and no notifier tells of it.
    pub const FATAL: u32 = 0x01;
    pub const TRAP: u32 = 0x02;
    pub const INT: u32 = 0x08;
    pub const CILP: u32 = 0x10;
    pub const PREEMPTION_STARTED: u32 = 0x20;
}

impl GetWatchdogInfo {
    pub const INITIALIZED: u32 = 1;
    pub const RUNNING: u32 = 2;
    pub const DISABLED: u32 = 4;
}

/// Bits of `caps_tbl[0]`.
impl CeGetCapsV2 {
    /// Shares the graphics engine's runlist, so a copy-only group cannot use it.
    pub const GRCE: u8 = 0x01;
    pub const SHARED: u8 = 0x02;
    pub const SYSMEM_READ: u8 = 0x04;
    pub const SYSMEM_WRITE: u8 = 0x08;
    pub const NVLINK_P2P: u8 = 0x10;
    pub const SYSMEM: u8 = 0x20;
    pub const P2P: u8 = 0x40;
    pub const BL_SIZE_GT_64K_SUPPORTED: u8 = 0x80;
}

word!(
    /// What one GPU may do with another's memory.
    p2p_caps { WRITES = 0:0, READS = 1:1, PROP = 2:2, NVLINK = 3:3, ATOMICS = 4:4, LOOPBACK = 5:5, PCI = 6:6 }
);

/// Indices of [`GpuGetInfoV2`].
pub mod gpu_info {
    numbers! {
        SYSMEM_ACCESS = 0x1f, GPU_SMC_MODE = 0x2a, GPU_SM_VERSION = 0x2c,
        GPU_PROFILING_CAPABILITY = 0x36, GPU_DEBUGGING_CAPABILITY = 0x37, DMABUF_CAPABILITY = 0x3d,
    }

    /// The answer to [`GPU_SMC_MODE`] when MIG is on.
    pub const SMC_MODE_ENABLED: u32 = 1;
}

/// Indices of [`GrGetInfo`]. The `LITTER` figures are the chip's maxima, not what is enabled.
pub mod gr_info {
    numbers! {
        SHADER_PIPE_COUNT = 0x07, SHADER_PIPE_SUB_COUNT = 0x09, SM_VERSION = 0x0c,
        MAX_WARPS_PER_SM = 0x0d, MAX_THREADS_PER_WARP = 0x0e, LITTER_NUM_GPCS = 0x14,
        LITTER_NUM_TPC_PER_GPC = 0x17, LITTER_NUM_SM_PER_TPC = 0x20, BUFFER_ALIGNMENT = 0x03,
        SWIZZLE_ALIGNMENT = 0x04, THREAD_STACK_SCALING_FACTOR = 0x08, SM_REG_BANK_COUNT = 0x0a,
        SM_REG_BANK_REG_COUNT = 0x0b, FB_MEMORY_REQUEST_GRANULARITY = 0x11,
        HOST_MEMORY_REQUEST_GRANULARITY = 0x12, MAX_SP_PER_SM = 0x13, LITTER_NUM_FBPS = 0x15,
        LITTER_NUM_PES_PER_GPC = 0x1c, GPU_CORE_COUNT = 0x1d, LITTER_NUM_TPCS_PER_PES = 0x1e,
        TENSOR_CORE_COUNT = 0x23, FAMILY_MAX_TPC_PER_GPC = 0x2a, MAX_SUBCONTEXT_COUNT = 0x2c,
        MAX_LEGACY_SUBCONTEXT_COUNT = 0x2d, MAX_PER_ENGINE_SUBCONTEXT_COUNT = 0x2e,
        MAX_MIG_ENGINES = 0x35, MAX_PARTITIONABLE_GPCS = 0x36, LITTER_NUM_GPCS_PER_DIELET = 0x38,
        LITTER_NUM_CPC_PER_GPC = 0x3a,
    }
}

/// Indices of [`FbGetInfoV2`]. Sizes are in KiB, except that of the L2 cache.
pub mod fb_info {
    numbers! {
        BAR1_SIZE = 0x05, RAM_SIZE = 0x07, TOTAL_RAM_SIZE = 0x08, HEAP_SIZE = 0x09, BUS_WIDTH = 0x0b,
        HEAP_FREE = 0x16, L2CACHE_SIZE = 0x1b, USABLE_RAM_SIZE = 0x20, PARTITION_COUNT = 0x04,
        MAPPABLE_HEAP_SIZE = 0x0a, RAM_TYPE = 0x0d, FBP_COUNT = 0x19, FBP_MASK = 0x1a,
        BAR1_AVAIL_SIZE = 0x1d, LTC_COUNT = 0x22, LTS_COUNT = 0x23, NUMA_NODE_ID = 0x3b,
    }
}
