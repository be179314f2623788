//! The rules of a kernel launch. After the first launch of a kernel, this path makes no ioctl, no
//! heap allocation and takes no lock that another stream needs.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use crate::core::ContextCore;
use crate::error::{Error, Result, ensure};
use crate::hw::{
    CachePolicy, Cluster, Footprint, Gpu, Limits, Program, Shape, SharedPreference, TpcMask,
};
use crate::qmd::Launch;
use crate::settings::SETTINGS;
use crate::stream::{Attributes, Stream, StreamGuard, SyncDomains, Work};
use crate::trace::Interest;
use crate::trace::operation::{self, What};

/// A kernel that has been loaded in a context.
pub struct Kernel {
    pub program: Program,
    /// Prepared from `program`.
    pub template: Launch,
    pub parameters: Box<[Parameter]>,
    /// What a buffer of parameters may hold beyond them.
    pub spare_parameter_bytes: u8,
    /// Whether the handles of texture or surface references have to follow its parameters.
    pub has_references: bool,
    /// The launch bound that the kernel declares, if any.
    pub max_threads: Option<u32>,
    /// The stack that it is known to need. `None` if it uses no local memory at all.
    pub frame_bytes: Option<u32>,
    /// Whether it calls the device runtime, and so must be launched through `device_launch`.
    pub calls_host: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub offset: u32,
    pub bytes: u32,
}

/// The attributes of a kernel that bear on the shape of a launch. A program can change most.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    pub max_dynamic_shared_bytes: u32,
    pub shared_preference: SharedPreference,
    pub required_block: Option<[u32; 3]>,
    pub required_cluster: Option<[u32; 3]>,
    /// Whether a launch's grid is given in clusters, not blocks.
    pub grid_counts_clusters: bool,
    pub needs_cluster: bool,
    /// The most blocks in a cluster, if the kernel declares that.
    pub max_cluster_blocks: Option<u32>,
    /// Whether a cluster may exceed the portable size.
    pub allows_large_clusters: bool,
    pub prefers_load_balancing: bool,
}

/// What one launch asks for. `None` leaves a choice to the kernel or the stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct Config {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub is_cooperative: bool,
    pub is_programmatic: bool,
    pub cluster: Option<[u32; 3]>,
    pub prefers_load_balancing: Option<bool>,
    pub allows_large_clusters: Option<bool>,
    /// Whether a block may have more than the portable amount of shared memory.
    pub allows_large_shared: Option<bool>,
    pub shared_preference: Option<SharedPreference>,
    pub priority: Option<i32>,
    pub sync_domain_map: Option<[u8; 2]>,
    pub is_remote_domain: Option<bool>,
    pub cache_policy: Option<CachePolicy>,
}

/// A launch's parameters, laid out as the kernel reads them. The classic limit fits on the stack.
pub type Packed = SmallVec<[u8; 4096]>;

impl Tuning {
    /// The most blocks that the kernel's settings and a launch's allow in a cluster.
    pub fn cluster_limit(&self, limits: &Limits, config: &Config) -> u32 {
        match config.allows_large_clusters.unwrap_or(self.allows_large_clusters) {
            true => limits.cluster_blocks,
            false => limits.portable_cluster_blocks,
        }
    }

    /// The grid in blocks, and the block in threads, that a launch stands for.
    #[inline]
    pub fn dimensions(&self, config: &Config) -> ([u32; 3], [u32; 3]) {
        let grid = match self.required_cluster.filter(|_| self.grid_counts_clusters) {
            Some(size) => std::array::from_fn(|axis| config.grid[axis].saturating_mul(size[axis])),
            None => config.grid,
        };
        // A launch may leave the block to a kernel that states its own.
        (grid, self.required_block.filter(|_| config.block == [1; 3]).unwrap_or(config.block))
    }
}

impl Kernel {
    pub fn footprint(&self, threads: u32, dynamic_shared_bytes: u32) -> Footprint {
        let Program { registers, barriers, virtual_resources, static_shared_bytes, .. } =
            self.program;
        let shared_bytes = static_shared_bytes.saturating_add(dynamic_shared_bytes);
        Footprint { threads, registers, barriers, virtual_resources, shared_bytes }
    }

    /// A launch of this kernel, for a profiler.
    pub fn describe(&self, context: &ContextCore, shape: &Shape) -> What {
        What::Kernel(operation::Kernel {
            symbol: context.scheduler.kernel_name(self.program.entry),
            grid: shape.grid,
            block: shape.block,
            cluster: shape.cluster.map(|cluster| cluster.blocks),
            is_cooperative: shape.is_cooperative,
            registers: self.program.registers,
            static_shared_bytes: self.program.static_shared_bytes,
            dynamic_shared_bytes: shape.dynamic_shared_bytes,
            local_bytes: self.frame_bytes.unwrap_or(0),
            grid_id: shape.grid_id,
        })
    }

    /// Validates a launch that must stay off the `excluded` TPCs, and provides the stacks that it needs.
    #[inline(always)]
    pub fn shape(
        &self,
        context: &ContextCore,
        tuning: &Tuning,
        config: &Config,
        excluded: TpcMask,
    ) -> Result<Shape> {
        let generation = context.device.gpu.generation();
        let limits = generation.limits();
        let ((grid, block), dynamic_shared_bytes) =
            (tuning.dimensions(config), config.dynamic_shared_bytes);
        let fits = |size: [u32; 3], max: [u32; 3]| {
            (0..3).all(|axis| (1..=max[axis]).contains(&size[axis]))
        };
        if !fits(grid, limits.grid) || !fits(block, limits.block) {
            return Err(
                Error::InvalidValue.because(format_args!("a grid of {grid:?} blocks of {block:?}"))
            );
        }
        let threads = block.iter().product();
        if threads > self.max_threads.unwrap_or(u32::MAX).min(limits.threads_per_block)
            || tuning.required_block.is_some_and(|required| required != block)
        {
            return Err(
                Error::InvalidValue.because(format_args!("the kernel takes no block of {block:?}"))
            );
        }
        let max_dynamic =
            config.allows_large_shared.map_or(tuning.max_dynamic_shared_bytes, |large| {
                max_dynamic_shared_bytes(limits, self.program.static_shared_bytes, large)
            });
        if dynamic_shared_bytes > max_dynamic {
            return Err(Error::InvalidValue.because(format_args!(
                "{dynamic_shared_bytes} bytes of dynamic shared memory, where the kernel's limit is {max_dynamic}"
            )));
        }

        let shared_preference = config.shared_preference.unwrap_or(tuning.shared_preference);
        let footprint = self.footprint(threads, dynamic_shared_bytes);
        if threads > self.template.max_threads
            || footprint.shared_bytes > limits.shared_bytes_per_block_opt_in
        {
            return Err(
                Error::LaunchOutOfResources.because(format_args!("no SM holds {footprint:?}"))
            );
        }
        let cluster = cluster(limits, tuning, config, grid)?;
        if config.is_cooperative || cluster.is_some() {
            let blocks_per_sm = generation.blocks_per_sm(&footprint, shared_preference);
            let cooperative_grid = config.is_cooperative.then_some(grid);
            check_residency(
                context.device.gpu,
                excluded,
                blocks_per_sm,
                cluster,
                cooperative_grid,
            )?;
        }
        Ok(Shape {
            grid,
            block,
            dynamic_shared_bytes,
            cluster,
            is_cooperative: config.is_cooperative,
            is_programmatic: config.is_programmatic,
            shared_preference,
            stack_bytes: self.frame_bytes.map(|bytes| context.provide_stacks(bytes)).transpose()?,
            avoided_tpcs: excluded,
            grid_id: next_grid_id(),
            ..Shape::default()
        })
    }
}

/// What a block's static shared memory leaves of the portable amount, or of the largest.
pub fn max_dynamic_shared_bytes(limits: &Limits, static_bytes: u32, allows_large: bool) -> u32 {
    let max = match allows_large {
        true => limits.shared_bytes_per_block_opt_in,
        false => limits.shared_bytes_per_block,
    };
    max.saturating_sub(static_bytes)
}

/// The GPU would wait for ever for room to start a cluster or a cooperative grid that cannot fit.
#[cold]
fn check_residency(
    gpu: &Gpu,
    excluded: TpcMask,
    blocks_per_sm: u32,
    cluster: Option<Cluster>,
    cooperative_grid: Option<[u32; 3]>,
) -> Result<()> {
    let resident = match cluster {
        Some(cluster) => {
            resident_clusters(gpu, excluded, cluster, blocks_per_sm)?
                * cluster.blocks.iter().product::<u32>()
        }
        None => blocks_per_sm * gpu.properties()?.sms_by_gpc(excluded.bits()).sum::<u32>(),
    };
    if cluster.is_some() && resident == 0 {
        return Err(Error::InvalidClusterSize.because("no GPC holds such a cluster"));
    }
    let needed = cooperative_grid.map_or(0, |grid| grid.map(u64::from).iter().product());
    ensure!(needed <= u64::from(resident), Error::CooperativeLaunchTooLarge);
    Ok(())
}

/// How many such clusters the GPU can run at once, if an SM holds `blocks_per_sm` ordinary blocks.
/// A cluster lies within one GPC. Unless its blocks are placed by load, each needs an SM there.
pub fn resident_clusters(
    gpu: &Gpu,
    excluded: TpcMask,
    cluster: Cluster,
    blocks_per_sm: u32,
) -> Result<u32> {
    let blocks = cluster.blocks.into_iter().fold(1, u32::saturating_mul);
    let gpcs = gpu.properties()?.sms_by_gpc(excluded.bits());
    let roomy = gpcs.filter(|&sms| cluster.is_load_balanced || sms >= blocks);
    Ok(roomy
        .map(|sms| sms * blocks_per_sm.min(gpu.chip.limits.cluster_blocks_per_sm) / blocks)
        .sum())
}

#[inline]
fn cluster(
    limits: &Limits,
    tuning: &Tuning,
    config: &Config,
    grid: [u32; 3],
) -> Result<Option<Cluster>> {
    let refuse = |why: &str| Err(Error::InvalidClusterSize.because(why));
    let Some(blocks) = config.cluster.or(tuning.required_cluster) else {
        return if tuning.needs_cluster {
            refuse("the kernel needs a cluster size")
        } else {
            Ok(None)
        };
    };
    let max =
        tuning.cluster_limit(limits, config).min(tuning.max_cluster_blocks.unwrap_or(u32::MAX));
    if tuning.required_cluster.is_some_and(|required| required != blocks) {
        refuse("the kernel requires another cluster size")
    } else if blocks.iter().any(|&n| n > max) || !(1..=max).contains(&blocks.iter().product()) {
        refuse("the cluster is empty or too large")
    } else if (0..3).any(|axis| !grid[axis].is_multiple_of(blocks[axis])) {
        refuse("the grid is not made of whole clusters")
    } else {
        let is_load_balanced =
            config.prefers_load_balancing.unwrap_or(tuning.prefers_load_balancing);
        Ok(Some(Cluster { blocks, is_load_balanced }))
    }
}

/// Unique in the process. Threads take ids in runs, so as not to share a counter.
pub fn next_grid_id() -> u64 {
    const RUN: u64 = 1 << 16;
    static NEXT_RUN: AtomicU64 = AtomicU64::new(0);
    thread_local! {
        static LAST: Cell<u64> = const { Cell::new(0) };
    }
    LAST.with(|last| {
        let is_spent = last.get().is_multiple_of(RUN);
        last.set(
            1 + if is_spent { NEXT_RUN.fetch_add(RUN, Ordering::Relaxed) } else { last.get() },
        );
        last.get()
    })
}

impl Config {
    /// Fills in what the launch leaves to its stream.
    #[inline]
    pub fn inherit(&self, limits: &Limits, stream: &Attributes, shape: &mut Shape) {
        let SyncDomains { map, is_remote } = stream.sync_domains;
        let is_remote = self.is_remote_domain.unwrap_or(is_remote);
        shape.sync_domain = self.sync_domain_map.unwrap_or(map)[usize::from(is_remote)];
        shape.cache_policy = self.cache_policy.unwrap_or(stream.cache_policy);
        shape.priority =
            self.priority.unwrap_or(stream.priority).clamp(limits.greatest_priority, 0);
        // Cluster and cooperative launches need whole groups of SMs, so they ignore the stream's mask.
        // A green context's mask is in the shape already, and a second might leave no SM at all.
        if !shape.is_cooperative && shape.cluster.is_none() && shape.avoided_tpcs.bits() == 0 {
            shape.avoided_tpcs = stream.avoided_tpcs;
        }
    }
}

/// A function of the program's, and its argument.
#[derive(Clone, Copy, Debug)]
pub struct HostFunction {
    pub function: Option<extern "C" fn(usize)>,
    pub data: usize,
}

impl HostFunction {
    /// Queues the function. It is skipped if the context has failed by then.
    pub fn queue(self, context: &ContextCore, guard: &mut StreamGuard<'_>) -> Result<()> {
        call_on_host(context, guard, move |status| {
            if let (Ok(()), Some(function)) = (status, self.function) {
                function(self.data);
            }
        })
    }
}

/// Queues a call into the program. What kernels have printed comes before what that prints.
pub fn call_on_host(
    context: &ContextCore,
    guard: &mut StreamGuard<'_>,
    call: impl FnOnce(Result<()>) + Send + 'static,
) -> Result<()> {
    let output = Arc::downgrade(&context.output);
    let print_and_call = move |status| {
        // A failed assertion is reported by the next wait.
        let _ = output.upgrade().map(|output| output.drain());
        call(status)
    };
    guard.call(print_and_call).map(drop)
}

/// `parameters` are no longer than the kernel's.
#[inline(always)]
pub fn launch(
    context: &ContextCore,
    stream: &Arc<Stream>,
    kernel: &Kernel,
    tuning: &Tuning,
    config: &Config,
    parameters: &[u8],
) -> Result<()> {
    let generation = context.device.gpu.generation();
    let mut shape = kernel.shape(context, tuning, config, stream.partition.excluded_tpcs)?;
    let describe = || context.describe(stream, kernel.describe(context, &shape));
    let _operation = operation::begin(Interest::KERNELS, describe);
    let mut launch = kernel.template.clone();
    let mut guard = stream.lock()?;
    config.inherit(generation.limits(), guard.attributes(), &mut shape);
    launch.set_shape(generation, &shape);
    guard.push(&Work::Launch {
        launch: Cow::Borrowed(&launch),
        parameters: Cow::Borrowed(parameters),
        chain: None,
    })?;
    drop(guard);
    if SETTINGS.launch_blocking { context.after_wait(stream.synchronize()) } else { Ok(()) }
}
