//! What a launch gives to each of its blocks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use nv_chip::{Limits, Profile};

use crate::decode::Arch;
use crate::lanes::LANES;

/// Constant banks that a launch can bind.
pub const CONSTANT_BANKS: usize = 8;

/// A table of 32-byte texture headers or samplers in global memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct DescriptorPool {
    /// GPU address of entry 0, or 0 when no pool is bound.
    pub address: u64,
    /// The last valid index.
    pub max_index: u32,
}

/// One launch. The scheduler checks the shape and sizes against the hardware's limits; the
/// interpreter holds the code to them.
#[derive(Clone, Debug)]
pub struct Grid {
    /// The board that runs it. Blocks are dealt to its SMs in turn, which `%smid` shows.
    pub profile: &'static Profile,
    /// GPU address of the first instruction.
    pub entry: u64,
    /// Blocks in the grid; a multiple of `cluster_dim` in each direction.
    pub grid_dim: [u32; 3],
    /// Threads in a block.
    pub block_dim: [u32; 3],
    /// Blocks in a cluster; `[1, 1, 1]` for an ordinary launch.
    pub cluster_dim: [u32; 3],
    /// The bound constant banks, as they were when the launch began.
    pub banks: [Option<Arc<[u8]>>; CONSTANT_BANKS],
    /// Shared memory of each block, with the reserved first KiB.
    pub shared_bytes: u32,
    /// Local memory of each thread at the bottom of the local window.
    pub local_low_bytes: u32,
    /// Local memory of each thread at the top of the local window: the stack.
    pub local_high_bytes: u32,
    /// Registers of each thread.
    pub registers: u32,
    /// Named barriers of each block.
    pub barriers: u32,
    /// Generic address of the shared window.
    pub shared_window: u64,
    /// Generic address of the local window.
    pub local_window: u64,
    /// The texture and surface headers that handles index.
    pub texture_headers: DescriptorPool,
    /// The samplers that handles index.
    pub samplers: DescriptorPool,
    /// The only SMs that blocks may be dealt to, if the launch is restricted.
    pub sms: Option<Arc<[u32]>>,
    /// Without a seed, a block's warps keep in step. With one, each runs as far ahead as it can,
    /// and the seed picks the one that goes first.
    pub drift_seed: Option<u64>,
    /// For a programmatic dependent launch: set for as long as a grid that it depends on runs.
    pub has_prerequisites: Option<Arc<AtomicBool>>,
    /// The index of the cluster that the scheduler starts next. A kernel that cancels a cluster, to do
    /// its work, takes an index too. Without it, every cluster counts as started.
    pub next_cluster: Option<Arc<AtomicU64>>,
}

impl Grid {
    /// An empty launch, for the caller to fill in.
    pub fn new(profile: &'static Profile) -> Self {
        Self {
            profile,
            entry: 0,
            grid_dim: [0; 3],
            block_dim: [0; 3],
            cluster_dim: [0; 3],
            banks: Default::default(),
            shared_bytes: 0,
            local_low_bytes: 0,
            local_high_bytes: 0,
            registers: 0,
            barriers: 0,
            shared_window: 0,
            local_window: 0,
            texture_headers: DescriptorPool::default(),
            samplers: DescriptorPool::default(),
            sms: None,
            drift_seed: None,
            has_prerequisites: None,
            next_cluster: None,
        }
    }

    /// Whether `griddepcontrol.wait` would block.
    pub fn awaits_prerequisites(&self) -> bool {
        self.has_prerequisites.as_ref().is_some_and(|flag| flag.load(Ordering::Acquire))
    }

    #[inline(always)]
    pub(crate) fn limits(&self) -> &'static Limits {
        &self.profile.chip.limits
    }

    pub(crate) fn arch(&self) -> Arch {
        Arch::with_sm(self.profile.chip.sm)
            .expect("every chip with a profile has a table of opcodes")
    }

    /// A thread's stack lies at the top of the local window.
    #[inline(always)]
    pub(crate) fn local_window_bytes(&self) -> u32 {
        self.limits().local_window_bytes as u32
    }

    /// Clusters in the grid in each direction.
    pub fn clusters(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid_dim[axis] / self.cluster_dim[axis].max(1))
    }

    /// Clusters in the whole grid: the indices that [`Cluster::start`](crate::Cluster::start) takes.
    pub fn cluster_count(&self) -> u64 {
        self.clusters().iter().map(|&n| u64::from(n)).product()
    }

    /// Blocks in a cluster.
    pub fn cluster_blocks(&self) -> u32 {
        self.cluster_dim.iter().map(|&n| n.max(1)).product()
    }

    /// `blockIdx` of the first block of cluster `index`.
    pub(crate) fn first_block(&self, index: u64) -> [u32; 3] {
        let position = unflatten(index, self.clusters());
        [0, 1, 2].map(|axis| position[axis] * self.cluster_dim[axis].max(1))
    }

    /// `blockIdx` of the block that has `rank` in cluster `index`.
    pub fn block_at(&self, index: u64, rank: u32) -> [u32; 3] {
        let (first, within) = (self.first_block(index), unflatten(rank.into(), self.cluster_dim));
        [0, 1, 2].map(|axis| first[axis] + within[axis])
    }

    /// `threadIdx` of a lane of one of a block's warps.
    pub fn thread_at(&self, warp: u32, lane: usize) -> [u32; 3] {
        unflatten(u64::from(warp) * LANES as u64 + lane as u64, self.block_dim)
    }

    /// The SM that the `serial`th block runs on.
    pub(crate) fn sm_of(&self, serial: u64) -> u32 {
        match self.sms.as_deref() {
            Some(sms) if !sms.is_empty() => sms[(serial % sms.len() as u64) as usize],
            _ => (serial % u64::from(self.profile.sms())) as u32,
        }
    }

    /// Threads in a block.
    pub fn block_threads(&self) -> u32 {
        self.block_dim.iter().product()
    }
}

/// The coordinates of element `index` of a box, counted along x first.
pub(crate) fn unflatten(index: u64, dim: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = dim.map(|n| u64::from(n.max(1)));
    [index % x, index / x % y, index / (x * y)].map(|n| n as u32)
}
