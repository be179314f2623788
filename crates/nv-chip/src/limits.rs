//! The limits of launches and textures. Each field is a maximum unless it says otherwise.

#[derive(Debug)]
pub struct Limits {
    pub warp_size: u32,
    pub threads_per_block: u32,
    pub block: [u32; 3],
    pub grid: [u32; 3],
    pub threads_per_sm: u32,
    pub blocks_per_sm: u32,
    pub registers_per_sm: u32,
    /// Before Hopper, occupancy does not count barriers.
    pub barriers_per_sm: u32,
    pub shared_bytes_per_sm: u32,
    /// The sizes that an SM's shared memory can be configured to, in ascending order.
    pub shared_configs_kib: &'static [u32],
    /// A block's shared memory is rounded up to a multiple of this power of two.
    pub shared_unit_bytes: u32,
    /// What a kernel may have by default, and after opting in. Neither counts the reserved bytes.
    pub shared_bytes_per_block: u32,
    pub shared_bytes_per_block_opt_in: u32,
    /// The bytes of every block's shared memory that belong to the system.
    pub reserved_shared_bytes: u32,
    pub constant_bytes: u32,
    pub parameter_bytes: u32,
    pub local_bytes_per_thread: u32,
    /// The bytes at the top of each thread's local memory, above its stack.
    pub reserved_stack_bytes: u32,
    /// The size and alignment of the generic addresses that reach shared and local memory.
    pub shared_window_bytes: u64,
    pub local_window_bytes: u64,
    /// The blocks of a cluster by default, and after opting in. 0 on a chip without clusters.
    pub portable_cluster_blocks: u32,
    pub cluster_blocks: u32,
    /// Takes the place of `blocks_per_sm` in a launch with clusters.
    pub cluster_blocks_per_sm: u32,
    /// The most urgent stream priority. The least urgent is 0.
    pub greatest_priority: i32,
    pub sync_domains: u8,
    pub access_policy_window_bytes: u32,
    /// How many of the L2 cache's ways may be set aside for persisting lines.
    pub persisting_ways: u32,
}

impl Limits {
    pub const L2_WAYS: u32 = 16;
    /// An SM's pool of virtual resources. A block that may allocate tensor memory takes all of it.
    pub const VIRTUAL_RESOURCES: u32 = 128;
    /// An SM has this many schedulers, each with its own share of the registers.
    pub const SM_PARTITIONS: u32 = 4;
    /// A thread's registers are allocated in groups of this many.
    pub const REGISTER_UNIT: u32 = 8;

    pub const fn warps_per_sm(&self) -> u32 {
        self.threads_per_sm / crate::WARP_SIZE
    }

    /// The last of `shared_configs_kib`.
    pub const fn max_shared_kib(&self) -> u32 {
        self.shared_bytes_per_sm >> 10
    }

    pub const fn stack_bytes(&self) -> u32 {
        self.local_bytes_per_thread - self.reserved_stack_bytes
    }
}

/// Width, height and depth in texels, as far as each applies, and then the number of layers.
#[derive(Debug)]
pub struct TextureLimits {
    pub texture_1d: u32,
    pub texture_1d_linear: u32,
    pub texture_1d_mipmapped: u32,
    pub texture_1d_layered: [u32; 2],
    pub texture_2d: [u32; 2],
    /// The third value is the pitch in bytes.
    pub texture_2d_linear: [u32; 3],
    pub texture_2d_mipmapped: [u32; 2],
    pub texture_2d_gather: [u32; 2],
    pub texture_2d_layered: [u32; 3],
    pub texture_3d: [u32; 3],
    pub texture_3d_alternate: [u32; 3],
    pub texture_cubemap: u32,
    pub texture_cubemap_layered: [u32; 2],
    pub surface_1d: u32,
    pub surface_1d_layered: [u32; 2],
    pub surface_2d: [u32; 2],
    pub surface_2d_layered: [u32; 3],
    pub surface_3d: [u32; 3],
    pub surface_cubemap: u32,
    pub surface_cubemap_layered: [u32; 2],
    /// The pitch of a texture in linear memory is a multiple of this many bytes.
    pub pitch_alignment: u32,
}
