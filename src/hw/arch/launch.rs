//! A kernel and its launch, in terms that do not depend on the family.

use super::{CachePolicy, Slot};

/// What every launch on a GPU shares.
#[derive(Clone, Copy, Debug, Default)]
pub struct Environment {
    pub shared_window: u64,
    pub local_window: u64,
    pub sms: u32,
    pub tpcs: u32,
}

/// A kernel in video memory.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Aligned to 256 bytes, with 2 KiB mapped after the code for the prefetcher.
    pub entry: u64,
    pub code_bytes: u32,
    /// Where threads start instead, if other code must run first. It is placed like the entry.
    pub prologue: Option<u64>,
    pub registers: u32,
    pub barriers: u32,
    /// What each block takes of the SM's pool, for the right to allocate tensor memory.
    pub virtual_resources: u32,
    /// Not counting the reserved shared memory.
    pub static_shared_bytes: u32,
    /// The bytes that the compiler has taken at the start of the reserved shared memory.
    pub reserved_shared_prefix: u32,
    /// Where in bank 0 the parameters start; 0 stands for the usual place.
    pub parameters_offset: u32,
    pub parameter_bytes: u32,
    /// Whether its code lets a programmatic dependent start before it ends.
    pub has_launch_trigger: bool,
    /// The constant banks by number. Bank 0 is left out, since each launch has its own.
    pub banks: [Option<Bank>; 8],
}

#[derive(Clone, Copy, Debug)]
pub struct Bank {
    /// Aligned to 256 bytes, and mapped up to the next multiple of that.
    pub address: u64,
    pub bytes: u32,
}

/// What one block takes of an SM.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub threads: u32,
    pub registers: u32,
    pub barriers: u32,
    pub virtual_resources: u32,
    /// Static and dynamic, not counting the reserved shared memory.
    pub shared_bytes: u32,
}

/// How an SM's memory is to be split between shared memory and the L1 cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SharedPreference {
    #[default]
    None,
    /// The carve-out: shared memory as a percentage of its maximum.
    Percent(u8),
    /// A carve-out from a cache configuration. The SM may not choose a smaller one.
    Fixed(u8),
}

/// How a kernel is launched this time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    /// In blocks, even with clusters.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub cluster: Option<Cluster>,
    pub is_cooperative: bool,
    /// Whether it may start as soon as the kernel before it in its stream allows.
    pub is_programmatic: bool,
    pub shared_preference: SharedPreference,
    /// The stack of each thread. `None` if the kernel uses no local memory.
    pub stack_bytes: Option<u32>,
    pub priority: i32,
    pub avoided_tpcs: TpcMask,
    pub sync_domain: u8,
    pub cache_policy: CachePolicy,
    pub grid_id: u64,
    /// What `cudaGetCurrentGraphExec` returns.
    pub device_graph: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub blocks: [u32; 3],
    /// Whether its blocks are placed by load rather than spread over SMs.
    pub is_load_balanced: bool,
}

/// A launch's place among launches that start each other.
pub struct Links {
    pub predecessors: u32,
    pub successors: [Option<Successor>; Self::MAX_SUCCESSORS],
    /// Whether its end is the chain's.
    pub is_last: bool,
}

impl Links {
    pub const MAX_SUCCESSORS: usize = 2;
}

#[derive(Clone, Copy)]
pub struct Successor {
    pub slot: Slot,
    /// Whether the successor has other predecessors too.
    pub is_join: bool,
    pub is_kernel: bool,
}

/// Some TPCs, as the words of a QMD's mask. A GPU's `Properties` say which bit stands for which.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TpcMask(pub [u32; 4]);

impl TpcMask {
    #[inline]
    pub fn new(bits: u128) -> Self {
        Self(zerocopy::transmute!(bits))
    }

    #[inline]
    pub fn bits(self) -> u128 {
        zerocopy::transmute!(self.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LocalMemory {
    pub address: u64,
    pub bytes_per_tpc: u64,
    /// Whether running kernels may be using an earlier buffer, and so must end first.
    pub is_replacement: bool,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Caches: u8 {
        const INSTRUCTIONS = 1;
        const CONSTANTS = 2;
    }
}
