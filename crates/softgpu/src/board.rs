//! What the kernel module reports about a board. The figures come from its [`Profile`]; those written
//! here are plausible for any board, not readings from a card.

use nv_abi::class::{self, engine};
use nv_abi::ctrl::survey::bus_info;
use nv_abi::ctrl::{CeGetCapsV2, fb_info, gpu_info, gr_info};
use nv_chip::{Chip, Limits, Profile, WARP_SIZE};

use crate::config::{CONFIG, State};
use crate::machine::{has_mig_enabled, pci_bus, profile};

pub const SUBCONTEXTS: u32 = 64;
pub const CHANNELS: u32 = 2048;
/// The addresses that UVM needs for a compute group's context buffers.
pub const CONTEXT_BUFFER_BYTES: u64 = 0x60_0000;

/// The classes that can be allocated beneath a device, in ascending order.
pub fn classes(chip: &Chip) -> Vec<u32> {
    use class::*;
    let mut classes = vec![
        MEMORY_SYSTEM,
        MEMORY_LOCAL_USER,
        MEMORY_SYSTEM_OS_DESCRIPTOR,
        EVENT_OS_EVENT,
        DEVICE,
        USER_SHARED_DATA,
        SUBDEVICE,
        BINAPI,
        P2P,
        THIRD_PARTY_P2P,
        NV50_MEMORY_VIRTUAL,
        DEBUGGER,
        CONTEXT_SHARE,
        VASPACE,
        CHANNEL_GROUP,
        CONFIDENTIAL_COMPUTE,
    ];
    classes.extend(chip.classes.all());
    classes.sort_unstable();
    classes
}

pub fn engines(profile: &Profile) -> impl Iterator<Item = u32> {
    let copy_engines = (0..profile.copy_engines).map(engine::copy);
    [engine::GRAPHICS].into_iter().chain(copy_engines).chain([engine::SOFTWARE])
}

/// Whether an engine type's channels share the graphics engine's runlist.
pub fn on_graphics_runlist(engine: u32) -> bool {
    engine::copy_index(engine)
        .is_none_or(|index| copy_engine_caps(index)[0] & CeGetCapsV2::GRCE != 0)
}

pub fn copy_engine_caps(index: u32) -> [u8; 2] {
    /// Pipelined and unpipelined copies may be mixed.
    const SECOND_BYTE: u8 = 3;
    let special = match index {
        0 | 1 => CeGetCapsV2::GRCE | CeGetCapsV2::SHARED,
        2 => CeGetCapsV2::SYSMEM_READ,
        3 => CeGetCapsV2::SYSMEM_WRITE,
        _ => 0,
    };
    [
        special | CeGetCapsV2::SYSMEM | CeGetCapsV2::P2P | CeGetCapsV2::BL_SIZE_GT_64K_SUPPORTED,
        SECOND_BYTE,
    ]
}

/// The Xid of an error in the copy engine that serves an engine type's channels.
pub fn copy_engine_xid(engine: u32) -> u32 {
    /// `ROBUST_CHANNEL_CE0_ERROR` to `ROBUST_CHANNEL_CE9_ERROR`.
    const XIDS: [u32; engine::COPY_ENGINES as usize] = [39, 40, 41, 70, 71, 72, 75, 76, 77, 85];
    XIDS[engine::copy_index(engine).unwrap_or(0) as usize]
}

pub struct Tpc {
    pub gpc: u32,
    /// Its place in that GPC.
    pub index: u32,
    /// The group within which a cluster must lie.
    pub virtual_gpc: u32,
    /// The bit that stands for it in a QMD's mask, as NVIDIA's driver sets them for green contexts.
    pub mask_bit: u32,
}

/// The TPCs in the order of their numbers, which go round the GPCs.
pub fn tpcs(profile: &'static Profile) -> impl Iterator<Item = Tpc> {
    const TPCS_IN_SMALL_GPC: u32 = 7;
    let (gpcs, max_tpcs) = (profile.gpcs(), profile.chip.max_tpcs_per_gpc);
    let grouped = if State::SmallGpcs.holds() { TPCS_IN_SMALL_GPC } else { max_tpcs };
    let slots = (0..max_tpcs).flat_map(move |index| (0..gpcs).map(move |gpc| (gpc, index)));
    let present = slots.filter(|&(gpc, index)| index < profile.tpcs_by_gpc[gpc as usize]);
    present.zip(0_u32..).map(move |((gpc, index), number)| {
        // Each TPC that is left over is a virtual GPC of its own.
        let virtual_gpc = number.checked_sub(grouped * gpcs).map_or(gpc, |lone| gpcs + lone);
        let max_gpcs = profile.chip.max_gpcs;
        let mask_bit = if profile.chip.limits.cluster_blocks == 0 {
            profile.tpcs_by_gpc[..gpc as usize].iter().sum::<u32>() + index
        } else if virtual_gpc >= max_gpcs {
            max_gpcs * max_tpcs + (virtual_gpc - max_gpcs)
        } else {
            virtual_gpc * max_tpcs + if virtual_gpc == gpc { index } else { 0 }
        };
        Tpc { gpc, index, virtual_gpc, mask_bit }
    })
}

pub fn tpc_mask(profile: &Profile, gpc: u32) -> u32 {
    profile.tpcs_by_gpc.get(gpc as usize).map_or(0, |tpcs| (1 << tpcs) - 1)
}

pub fn gpu_info(index: u32, gpu: usize) -> u32 {
    /// The bits above say which instance of a unit is meant.
    const INDEX_BITS: u32 = 0xff_ffff;
    match index & INDEX_BITS {
        gpu_info::GPU_SM_VERSION => profile(gpu).chip.spa_version,
        gpu_info::GPU_SMC_MODE if has_mig_enabled(gpu) => gpu_info::SMC_MODE_ENABLED,
        gpu_info::SYSMEM_ACCESS
        | gpu_info::GPU_PROFILING_CAPABILITY
        | gpu_info::GPU_DEBUGGING_CAPABILITY
        | gpu_info::DMABUF_CAPABILITY => 1,
        _ => 0,
    }
}

pub fn memory_info(index: u32, gpu: usize, used_bytes: u64) -> u32 {
    use fb_info::*;
    let (profile, video_bytes) = (profile(gpu), CONFIG.video_bytes(gpu));
    let kib = |bytes: u64| (bytes / 1024) as u32;
    match index {
        RAM_SIZE | TOTAL_RAM_SIZE | HEAP_SIZE | MAPPABLE_HEAP_SIZE | USABLE_RAM_SIZE => {
            kib(video_bytes)
        }
        HEAP_FREE => kib(video_bytes.saturating_sub(used_bytes)),
        BAR1_SIZE | BAR1_AVAIL_SIZE => kib(profile.bar1_bytes),
        PARTITION_COUNT | LTC_COUNT => 2 * profile.fbps,
        BUS_WIDTH => profile.bus_width_bits,
        RAM_TYPE => profile.ram_type,
        FBP_COUNT => profile.fbps,
        FBP_MASK => (1 << profile.fbps) - 1,
        L2CACHE_SIZE => profile.l2_bytes,
        LTS_COUNT => 8 * profile.fbps,
        NUMA_NODE_ID => u32::MAX,
        _ => 0,
    }
}

/// PCI Express 5, with 16 lanes.
pub fn bus_info(index: u32, gpu: usize) -> u32 {
    use bus_info::*;
    match index {
        TYPE => 3,
        PCIE_GPU_LINK_CAPS | PCIE_ROOT_LINK_CAPS => 0x0045_4d05,
        PCIE_GPU_LINK_CTRL_STATUS => 0x1105_0000,
        COHERENT_DMA_FLAGS | NONCOHERENT_DMA_FLAGS => 5,
        BUS_NUMBER => pci_bus(gpu).into(),
        PCIE_GEN_INFO => 0x40_1000,
        _ => 0,
    }
}

pub fn graphics_info(index: u32, profile: &Profile) -> u32 {
    use gr_info::*;
    let (chip, limits, sms) = (profile.chip, &profile.chip.limits, profile.sms());
    match index {
        SM_VERSION => chip.spa_version,
        SHADER_PIPE_COUNT => profile.gpcs(),
        LITTER_NUM_GPCS | LITTER_NUM_GPCS_PER_DIELET | MAX_MIG_ENGINES => chip.max_gpcs,
        MAX_PARTITIONABLE_GPCS => chip.max_gpcs - 1,
        SHADER_PIPE_SUB_COUNT => profile.tpcs(),
        LITTER_NUM_TPC_PER_GPC | FAMILY_MAX_TPC_PER_GPC => chip.max_tpcs_per_gpc,
        LITTER_NUM_SM_PER_TPC => chip.sms_per_tpc,
        LITTER_NUM_PES_PER_GPC | LITTER_NUM_TPCS_PER_PES | LITTER_NUM_CPC_PER_GPC => 3,
        LITTER_NUM_FBPS => profile.max_fbps,
        MAX_WARPS_PER_SM => limits.warps_per_sm(),
        MAX_THREADS_PER_WARP => WARP_SIZE,
        THREAD_STACK_SCALING_FACTOR => sms * limits.warps_per_sm(),
        SM_REG_BANK_COUNT | MAX_SP_PER_SM => Limits::SM_PARTITIONS,
        SM_REG_BANK_REG_COUNT => limits.registers_per_sm / Limits::SM_PARTITIONS / WARP_SIZE,
        GPU_CORE_COUNT => sms * Limits::SM_PARTITIONS * WARP_SIZE,
        TENSOR_CORE_COUNT => sms * Limits::SM_PARTITIONS,
        MAX_SUBCONTEXT_COUNT | MAX_PER_ENGINE_SUBCONTEXT_COUNT => SUBCONTEXTS,
        MAX_LEGACY_SUBCONTEXT_COUNT => 2,
        BUFFER_ALIGNMENT | FB_MEMORY_REQUEST_GRANULARITY | HOST_MEMORY_REQUEST_GRANULARITY => 32,
        SWIZZLE_ALIGNMENT => 128,
        _ => 0,
    }
}

/// The first words of the replies to controls that have no public name, which NVIDIA's driver needs
/// before it asks for the clocks. They are a real card's, as reindertpelsma/kayfabe reports them.
pub fn clock_reply(command: u32) -> Option<&'static [u32]> {
    match command {
        0x2080_9001 => Some(&[0x03fc_007f]),
        0x2080_9009 => Some(&[0, 0xd]),
        0x2080_9064 => Some(&[0, 2, 1, 1, 1, 0x64, 4, 0x10, 1, 0x64]),
        0x2080_a001 => Some(&[1, 5, 2, 0x11]),
        _ => None,
    }
}
