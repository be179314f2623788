//! `CUdevice_attribute`. NVIDIA's runtime reads most of these at start-up, and fails if one does.
//! An attribute claims a capability only if the driver has it, whatever the chip could do.

pub use cuda_abi::device_attribute::*;
use nv_chip::Board;

use super::Device;
use crate::error::{Error, Result};
use crate::hw::Properties;

pub const MAX_PITCH_BYTES: u32 = i32::MAX as u32;
/// The alignment of every allocation, and of the rows of a pitched one. It suits textures and surfaces.
pub const ALLOCATION_ALIGNMENT: u32 = 512;
/// -1, as the C `int` that it becomes.
const NONE: u32 = u32::MAX;

/// An unknown clock reads as 0. An error would fail runtimes that read every attribute at start-up.
fn clock_khz(properties: &Properties, clock: fn(&Board) -> u32) -> u32 {
    properties.board.map(clock).unwrap_or_else(|| {
        log::warn!("the clocks of {} are unknown, and are reported as 0", properties.name);
        0
    })
}

macro_rules! attributes {
    (|$device:ident, $gpu:ident, $properties:ident, $chip:ident, $limits:ident, $textures:ident| $($name:ident => $value:expr,)*) => {
        impl Device {
            pub fn attribute(&self, attribute: u32) -> Result<i32> {
                let ($device, $gpu) = (self, self.gpu);
                let ($properties, $chip) = ($gpu.properties()?, $gpu.chip);
                let ($limits, $textures) = (&$chip.limits, $chip.textures);
                let value: u32 = match attribute {
                    $($name => $value,)*
                    _ => return Err(Error::InvalidValue),
                };
                Ok(value.cast_signed())
            }
        }
    };
}

attributes! {
    |device, gpu, properties, chip, limits, textures|
    MAX_THREADS_PER_BLOCK => limits.threads_per_block,
    MAX_BLOCK_DIM_X => limits.block[0],
    MAX_BLOCK_DIM_Y => limits.block[1],
    MAX_BLOCK_DIM_Z => limits.block[2],
    MAX_GRID_DIM_X => limits.grid[0],
    MAX_GRID_DIM_Y => limits.grid[1],
    MAX_GRID_DIM_Z => limits.grid[2],
    MAX_SHARED_MEMORY_PER_BLOCK => limits.shared_bytes_per_block,
    TOTAL_CONSTANT_MEMORY => limits.constant_bytes,
    WARP_SIZE => limits.warp_size,
    MAX_PITCH => MAX_PITCH_BYTES,
    MAX_REGISTERS_PER_BLOCK => limits.registers_per_sm,
    CLOCK_RATE => clock_khz(properties, |board| board.sm_clock_khz),
    TEXTURE_ALIGNMENT => ALLOCATION_ALIGNMENT,
    GPU_OVERLAP => 1,
    MULTIPROCESSOR_COUNT => properties.sms_by_gpc(gpu.excluded_tpcs()).sum(),
    KERNEL_EXEC_TIMEOUT => properties.has_watchdog.into(),
    INTEGRATED => 0,
    CAN_MAP_HOST_MEMORY => 1,
    COMPUTE_MODE => properties.compute_mode,
    MAXIMUM_TEXTURE1D_WIDTH => textures.texture_1d,
    MAXIMUM_TEXTURE2D_WIDTH => textures.texture_2d[0],
    MAXIMUM_TEXTURE2D_HEIGHT => textures.texture_2d[1],
    MAXIMUM_TEXTURE3D_WIDTH => textures.texture_3d[0],
    MAXIMUM_TEXTURE3D_HEIGHT => textures.texture_3d[1],
    MAXIMUM_TEXTURE3D_DEPTH => textures.texture_3d[2],
    MAXIMUM_TEXTURE2D_LAYERED_WIDTH => textures.texture_2d_layered[0],
    MAXIMUM_TEXTURE2D_LAYERED_HEIGHT => textures.texture_2d_layered[1],
    MAXIMUM_TEXTURE2D_LAYERED_LAYERS => textures.texture_2d_layered[2],
    SURFACE_ALIGNMENT => ALLOCATION_ALIGNMENT,
    CONCURRENT_KERNELS => 1,
    ECC_ENABLED => properties.has_ecc.into(),
    PCI_BUS_ID => gpu.pci.bus.into(),
    PCI_DEVICE_ID => gpu.pci.device.into(),
    TCC_DRIVER => 0,
    MEMORY_CLOCK_RATE => clock_khz(properties, |board| board.memory_clock_khz),
    GLOBAL_MEMORY_BUS_WIDTH => properties.bus_width_bits,
    L2_CACHE_SIZE => properties.l2_bytes,
    MAX_THREADS_PER_MULTIPROCESSOR => limits.threads_per_sm,
    ASYNC_ENGINE_COUNT => 2,
    UNIFIED_ADDRESSING => 1,
    MAXIMUM_TEXTURE1D_LAYERED_WIDTH => textures.texture_1d_layered[0],
    MAXIMUM_TEXTURE1D_LAYERED_LAYERS => textures.texture_1d_layered[1],
    CAN_TEX2D_GATHER => 1,
    MAXIMUM_TEXTURE2D_GATHER_WIDTH => textures.texture_2d_gather[0],
    MAXIMUM_TEXTURE2D_GATHER_HEIGHT => textures.texture_2d_gather[1],
    MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE => textures.texture_3d_alternate[0],
    MAXIMUM_TEXTURE3D_HEIGHT_ALTERNATE => textures.texture_3d_alternate[1],
    MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE => textures.texture_3d_alternate[2],
    PCI_DOMAIN_ID => gpu.pci.domain,
    TEXTURE_PITCH_ALIGNMENT => textures.pitch_alignment,
    MAXIMUM_TEXTURECUBEMAP_WIDTH => textures.texture_cubemap,
    MAXIMUM_TEXTURECUBEMAP_LAYERED_WIDTH => textures.texture_cubemap_layered[0],
    MAXIMUM_TEXTURECUBEMAP_LAYERED_LAYERS => textures.texture_cubemap_layered[1],
    MAXIMUM_SURFACE1D_WIDTH => textures.surface_1d,
    MAXIMUM_SURFACE2D_WIDTH => textures.surface_2d[0],
    MAXIMUM_SURFACE2D_HEIGHT => textures.surface_2d[1],
    MAXIMUM_SURFACE3D_WIDTH => textures.surface_3d[0],
    MAXIMUM_SURFACE3D_HEIGHT => textures.surface_3d[1],
    MAXIMUM_SURFACE3D_DEPTH => textures.surface_3d[2],
    MAXIMUM_SURFACE1D_LAYERED_WIDTH => textures.surface_1d_layered[0],
    MAXIMUM_SURFACE1D_LAYERED_LAYERS => textures.surface_1d_layered[1],
    MAXIMUM_SURFACE2D_LAYERED_WIDTH => textures.surface_2d_layered[0],
    MAXIMUM_SURFACE2D_LAYERED_HEIGHT => textures.surface_2d_layered[1],
    MAXIMUM_SURFACE2D_LAYERED_LAYERS => textures.surface_2d_layered[2],
    MAXIMUM_SURFACECUBEMAP_WIDTH => textures.surface_cubemap,
    MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH => textures.surface_cubemap_layered[0],
    MAXIMUM_SURFACECUBEMAP_LAYERED_LAYERS => textures.surface_cubemap_layered[1],
    MAXIMUM_TEXTURE1D_LINEAR_WIDTH => textures.texture_1d_linear,
    MAXIMUM_TEXTURE2D_LINEAR_WIDTH => textures.texture_2d_linear[0],
    MAXIMUM_TEXTURE2D_LINEAR_HEIGHT => textures.texture_2d_linear[1],
    MAXIMUM_TEXTURE2D_LINEAR_PITCH => textures.texture_2d_linear[2],
    MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH => textures.texture_2d_mipmapped[0],
    MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT => textures.texture_2d_mipmapped[1],
    COMPUTE_CAPABILITY_MAJOR => chip.compute_capability().0,
    COMPUTE_CAPABILITY_MINOR => chip.compute_capability().1,
    MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH => textures.texture_1d_mipmapped,
    STREAM_PRIORITIES_SUPPORTED => 1,
    GLOBAL_L1_CACHE_SUPPORTED => 1,
    LOCAL_L1_CACHE_SUPPORTED => 1,
    MAX_SHARED_MEMORY_PER_MULTIPROCESSOR => limits.shared_bytes_per_sm,
    MAX_REGISTERS_PER_MULTIPROCESSOR => limits.registers_per_sm,
    MANAGED_MEMORY => 1,
    MULTI_GPU_BOARD => 0,
    MULTI_GPU_BOARD_GROUP_ID => device.ordinal as u32,
    HOST_NATIVE_ATOMIC_SUPPORTED => 0,
    SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO => chip.fp32_to_fp64_ratio,
    PAGEABLE_MEMORY_ACCESS => 0,
    CONCURRENT_MANAGED_ACCESS => 1,
    COMPUTE_PREEMPTION_SUPPORTED => 0,
    CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM => 1,
    CAN_USE_STREAM_MEM_OPS_V1 => 0,
    CAN_USE_64_BIT_STREAM_MEM_OPS_V1 => 0,
    CAN_USE_STREAM_WAIT_VALUE_NOR_V1 => 0,
    COOPERATIVE_LAUNCH => 1,
    COOPERATIVE_MULTI_DEVICE_LAUNCH => 0,
    MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => limits.shared_bytes_per_block_opt_in,
    CAN_FLUSH_REMOTE_WRITES => 0,
    HOST_REGISTER_SUPPORTED => 1,
    PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES => 0,
    DIRECT_MANAGED_MEM_ACCESS_FROM_HOST => 0,
    VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED => 1,
    HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED => 1,
    HANDLE_TYPE_WIN32_HANDLE_SUPPORTED => 0,
    HANDLE_TYPE_WIN32_KMT_HANDLE_SUPPORTED => 0,
    MAX_BLOCKS_PER_MULTIPROCESSOR => limits.blocks_per_sm,
    GENERIC_COMPRESSION_SUPPORTED => 0,
    MAX_PERSISTING_L2_CACHE_SIZE => limits.persisting_ways * properties.l2_way_bytes(),
    MAX_ACCESS_POLICY_WINDOW_SIZE => limits.access_policy_window_bytes,
    GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED => 0,
    RESERVED_SHARED_MEMORY_PER_BLOCK => limits.reserved_shared_bytes,
    SPARSE_CUDA_ARRAY_SUPPORTED => 0,
    READ_ONLY_HOST_REGISTER_SUPPORTED => 1,
    TIMELINE_SEMAPHORE_INTEROP_SUPPORTED => 1,
    MEMORY_POOLS_SUPPORTED => 1,
    GPU_DIRECT_RDMA_SUPPORTED => 0,
    GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS => 0,
    GPU_DIRECT_RDMA_WRITES_ORDERING => 0,
    MEMPOOL_SUPPORTED_HANDLE_TYPES => 1,
    CLUSTER_LAUNCH => (limits.cluster_blocks > 0).into(),
    DEFERRED_MAPPING_CUDA_ARRAY_SUPPORTED => 1,
    CAN_USE_64_BIT_STREAM_MEM_OPS => 1,
    CAN_USE_STREAM_WAIT_VALUE_NOR => 1,
    DMA_BUF_SUPPORTED => gpu.has_dma_bufs().into(),
    IPC_EVENT_SUPPORTED => 1,
    MEM_SYNC_DOMAIN_COUNT => limits.sync_domains.into(),
    TENSOR_MAP_ACCESS_SUPPORTED => chip.has_tma.into(),
    HANDLE_TYPE_FABRIC_SUPPORTED => 0,
    UNIFIED_FUNCTION_POINTERS => 0,
    NUMA_CONFIG => 0,
    NUMA_ID => NONE,
    MULTICAST_SUPPORTED => 0,
    MPS_ENABLED => 0,
    HOST_NUMA_ID => gpu.numa_node().unwrap_or(0).into(),
    D3D12_CIG_SUPPORTED => 0,
    MEM_DECOMPRESS_ALGORITHM_MASK => 0,
    MEM_DECOMPRESS_MAXIMUM_LENGTH => 0,
    VULKAN_CIG_SUPPORTED => 0,
    GPU_PCI_DEVICE_ID => properties.pci_device_id,
    GPU_PCI_SUBSYSTEM_ID => properties.pci_subsystem_id,
    HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED => 1,
    HOST_NUMA_MEMORY_POOLS_SUPPORTED => 1,
    HOST_NUMA_MULTINODE_IPC_SUPPORTED => 0,
    HOST_MEMORY_POOLS_SUPPORTED => 1,
    HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED => 1,
    HOST_ALLOC_DMA_BUF_SUPPORTED => 0,
    ONLY_PARTIAL_HOST_NATIVE_ATOMIC_SUPPORTED => 0,
    ATOMIC_REDUCTION_SUPPORTED => 1,
}
