//! Turns a QMD into a grid for the interpreter, after the scheduler's checks. The checks have the
//! hardware's numbers; their thresholds are the chip's published limits.

use std::collections::BTreeMap;
use std::sync::Arc;

use nv_abi::compute;
use nv_abi::fault::xid;
use nv_abi::qmd::{self, Field, Qmd, qmd_type};
use nv_abi::qmd_version::Version;
use nv_chip::{Limits, Profile, WARP_SIZE};
use sass::{Access, DescriptorPool, Grid};

use super::fault::{Fault, FaultContext};
use super::grids::Work;
use super::latch::Latch;
use super::scheduler::{Launch, Subcontext};
use crate::board;
use crate::checking::GridCheck;
use crate::config::CONFIG;
use crate::space::AddressSpace;

const MAX_REGISTERS: u32 = 255;
const MAX_BARRIERS: u32 = 16;
const LOCAL_UNIT: u32 = 16;
const INSTRUCTION_BYTES: u64 = 16;

/// The contents of constant banks, by address.
pub type BankCache = BTreeMap<u64, Arc<[u8]>>;

fn check(holds: bool, number: u32, message: std::fmt::Arguments) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::scheduler(number, message)) }
}

/// For a rule whose check has no known number.
fn require(holds: bool, message: std::fmt::Arguments) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::new(xid::GR_EXCEPTION, message.to_string())) }
}

/// `None` for a QMD that runs nothing. `stale_banks` is given in the unkind mode.
pub fn prepare(
    launch: &mut Launch,
    subcontext: &Subcontext,
    mut stale_banks: Option<&mut BankCache>,
) -> Result<Option<Work>, Fault> {
    let words = &launch.qmd;
    let Subcontext { profile, space, registers, .. } = subcontext;
    let limits = &profile.chip.limits;
    let version = [qmd::QMD_MAJOR_VERSION, qmd::QMD_MINOR_VERSION].map(|field| field.get(words));
    let &Version { major, minor, .. } = profile.chip.qmd;
    require(
        version == [major, minor],
        format_args!("the QMD's version is {version:?}, not {major}.{minor}"),
    )?;
    if qmd::INVALIDATE_INSTRUCTION_CACHE.is_set(words) {
        space.code.invalidate();
    }
    if let Some(cache) =
        stale_banks.as_mut().filter(|_| qmd::INVALIDATE_SHADER_CONSTANT_CACHE.is_set(words))
    {
        cache.clear();
    }
    let Some(shape) = Shape::of(limits, words)? else { return Ok(None) };
    let number = |field: Field| field.get(words) as u32;
    let pool = |first| DescriptorPool {
        address: registers.address(first),
        max_index: registers.get(first + 8),
    };
    let mut grid = Grid {
        entry: qmd::PROGRAM_ADDRESS.get(words),
        grid_dim: shape.grid,
        block_dim: [
            qmd::CTA_THREAD_DIMENSION0,
            qmd::CTA_THREAD_DIMENSION1,
            qmd::CTA_THREAD_DIMENSION2,
        ]
        .map(number),
        cluster_dim: shape.cluster,
        shared_bytes: number(qmd::SHARED_MEMORY_SIZE),
        local_low_bytes: number(qmd::SHADER_LOCAL_MEMORY_LOW_SIZE),
        local_high_bytes: number(qmd::SHADER_LOCAL_MEMORY_HIGH_SIZE),
        registers: number(qmd::REGISTER_COUNT),
        barriers: number(qmd::BARRIER_COUNT),
        shared_window: registers.address(compute::SET_SHADER_SHARED_MEMORY_WINDOW_A),
        local_window: registers.address(compute::SET_SHADER_LOCAL_MEMORY_WINDOW_A),
        texture_headers: pool(compute::SET_TEX_HEADER_POOL_A),
        samplers: pool(compute::SET_TEX_SAMPLER_POOL_A),
        drift_seed: CONFIG.seed,
        has_prerequisites: launch.waits_on.as_ref().map(Latch::flag),
        ..Grid::new(profile)
    };
    let resumes = [qmd::GRID_WIDTH_RESUME, qmd::GRID_HEIGHT_RESUME, qmd::GRID_DEPTH_RESUME];
    check(
        resumes.map(number) == [0; 3],
        24,
        format_args!("a new grid has a point to resume from"),
    )?;
    check(
        grid.entry.is_multiple_of(INSTRUCTION_BYTES),
        13,
        format_args!("the program is misaligned"),
    )?;
    space.check(grid.entry, INSTRUCTION_BYTES, Access::Read).context("program")?;
    check_windows(limits, &grid)?;
    let sms = enabled_sms(profile, words);
    require(
        !sms.is_empty(),
        format_args!("the TPC mask leaves no SM, so the grid would never run"),
    )?;
    let resident_clusters = resident_clusters(profile, &grid, words, shape.has_clusters, &sms)?;
    require(
        resident_clusters > 0,
        format_args!(
            "no GPC holds a cluster of {:?} blocks, so the grid would never run",
            shape.cluster
        ),
    )?;
    let needed = shape.clusters_at_once;
    require(
        needed <= resident_clusters,
        format_args!(
            "{needed} blocks or clusters must be resident at once, but {resident_clusters} fit"
        ),
    )?;
    for index in (0..qmd::BANKS).filter(|&index| qmd::CONSTANT_BUFFER_VALID[index].is_set(words)) {
        grid.banks[index] =
            Some(read_bank(limits, words, index, space, stale_banks.as_deref_mut())?);
    }
    grid.sms = (sms.len() != profile.sms() as usize).then(|| sms.into());
    launch.local_memory = local_memory(&grid, subcontext)?;
    let check = GridCheck::new(&launch.qmd);
    Ok(Some(Work::new(launch, grid, space.clone(), resident_clusters as usize, check)))
}

/// Sizes in blocks.
struct Shape {
    grid: [u32; 3],
    cluster: [u32; 3],
    has_clusters: bool,
    clusters_at_once: u64,
}

impl Shape {
    /// The grid counts cooperative groups, which count clusters, which count blocks.
    fn of(limits: &Limits, words: &Qmd) -> Result<Option<Self>, Fault> {
        let (has_clusters, is_cooperative) = match qmd::QMD_TYPE.get(words) {
            qmd_type::GRID_NULL => return Ok(None),
            qmd_type::GRID_CTA => (false, false),
            qmd_type::GRID_GPC_CGA => (true, false),
            qmd_type::GRID_GPU_CGA => (false, true),
            qmd_type::GRID_GPU_GPC_CGA => (true, true),
            other => {
                return Err(Fault::new(
                    xid::GR_EXCEPTION,
                    format!("QMD type {other} is not a grid"),
                ));
            }
        };
        let size = |applies, fields: [Field; 3]| {
            if applies { fields.map(|field| field.get(words)) } else { [1; 3] }
        };
        let grid = size(true, [qmd::GRID_WIDTH, qmd::GRID_HEIGHT, qmd::GRID_DEPTH]);
        let group =
            size(is_cooperative, [qmd::GPU_CGA_WIDTH, qmd::GPU_CGA_HEIGHT, qmd::GPU_CGA_DEPTH]);
        let cluster =
            size(has_clusters, [qmd::GPC_CGA_WIDTH, qmd::GPC_CGA_HEIGHT, qmd::GPC_CGA_DEPTH]);
        if grid.contains(&0) {
            return Ok(None);
        }
        let blocks = [0, 1, 2].map(|axis| grid[axis] * group[axis] * cluster[axis]);
        let cluster_fits =
            (1..=limits.cluster_blocks.max(1).into()).contains(&cluster.iter().product::<u64>());
        require(cluster_fits, format_args!("a cluster of {cluster:?} blocks"))?;
        let grid_fits =
            blocks.iter().zip(limits.grid.map(u64::from)).all(|(&n, max)| (1..=max).contains(&n));
        require(grid_fits, format_args!("a grid of {blocks:?} blocks"))?;
        let narrow = |size: [u64; 3]| size.map(|n| n as u32);
        Ok(Some(Self {
            grid: narrow(blocks),
            cluster: narrow(cluster),
            has_clusters,
            clusters_at_once: group.iter().product(),
        }))
    }
}

fn check_windows(limits: &Limits, grid: &Grid) -> Result<(), Fault> {
    let (shared, local) = (grid.shared_window, grid.local_window);
    let is_placed = |base: u64, size| base != 0 && base.is_multiple_of(size);
    check(
        is_placed(shared, limits.shared_window_bytes),
        17,
        format_args!("the shared window is at {shared:#x}"),
    )?;
    let needs_local = grid.local_low_bytes + grid.local_high_bytes != 0;
    check(
        is_placed(local, limits.local_window_bytes) || local == 0 && !needs_local,
        17,
        format_args!("the local window is at {local:#x}"),
    )?;
    check(
        local.wrapping_sub(shared) >= limits.shared_window_bytes,
        17,
        format_args!("the shared and local windows overlap"),
    )
}

fn enabled_sms(profile: &'static Profile, words: &Qmd) -> Vec<u32> {
    // Before Hopper the mask always applies.
    let has_flag = profile.chip.qmd.place(qmd::TPC_DISABLE_MASK_VALID).exists();
    if has_flag && !qmd::TPC_DISABLE_MASK_VALID.is_set(words) {
        return (0..profile.sms()).collect();
    }
    let is_disabled = |bit: u32| {
        qmd::TPC_DISABLE_MASK[(bit / u32::BITS) as usize].get(words) >> (bit % u32::BITS) & 1 != 0
    };
    let enabled = (0..).zip(board::tpcs(profile)).filter(|(_, tpc)| !is_disabled(tpc.mask_bit));
    let per_tpc = profile.chip.sms_per_tpc;
    enabled.flat_map(|(number, _)| number * per_tpc..(number + 1) * per_tpc).collect()
}

/// A cluster lies within one GPC. Unless its blocks are placed by load, each needs an SM there.
fn resident_clusters(
    profile: &'static Profile,
    grid: &Grid,
    words: &Qmd,
    has_clusters: bool,
    sms: &[u32],
) -> Result<u64, Fault> {
    let limits = &profile.chip.limits;
    let per_sm = blocks_per_sm(limits, grid, words)?;
    if !has_clusters {
        return Ok(u64::from(per_sm) * sms.len() as u64);
    }
    let (blocks, per_sm) =
        (grid.cluster_dim.iter().product::<u32>(), per_sm.min(limits.cluster_blocks_per_sm));
    let by_load =
        qmd::CGA_CTA_DISTRIBUTION_MODE.get(words) == qmd::distribution_mode::LOAD_BALANCING;
    let (tpcs, mut sms_by_gpc) =
        (Vec::from_iter(board::tpcs(profile)), BTreeMap::<u32, u32>::new());
    for sm in sms {
        *sms_by_gpc
            .entry(tpcs[(sm / profile.chip.sms_per_tpc) as usize].virtual_gpc)
            .or_default() += 1;
    }
    let roomy = sms_by_gpc.into_values().filter(|&sms| by_load || sms >= blocks);
    Ok(roomy.map(|sms| u64::from(sms * per_sm / blocks)).sum())
}

/// Checks a block against an SM, and tells how many such blocks one holds.
fn blocks_per_sm(limits: &Limits, grid: &Grid, words: &Qmd) -> Result<u32, Fault> {
    let Grid { block_dim, registers, barriers, shared_bytes, .. } = *grid;
    check(!block_dim.contains(&0), 16, format_args!("a block of {block_dim:?} threads"))?;
    let threads: u64 = block_dim.iter().map(|&n| u64::from(n)).product();
    check(
        threads <= limits.threads_per_block.into() && block_dim[2] <= limits.block[2],
        11,
        format_args!("a block of {block_dim:?} threads"),
    )?;
    check(
        (1..=MAX_REGISTERS).contains(&registers),
        6,
        format_args!("{registers} registers for each thread"),
    )?;
    require(barriers <= MAX_BARRIERS, format_args!("{barriers} barriers"))?;
    let warps = (threads as u32).div_ceil(WARP_SIZE);
    let warp_registers = registers.next_multiple_of(Limits::REGISTER_UNIT) * WARP_SIZE;
    let warps_that_fit = (limits.registers_per_sm / Limits::SM_PARTITIONS / warp_registers
        * Limits::SM_PARTITIONS)
        .min(limits.warps_per_sm());
    check(
        warps <= warps_that_fit,
        19,
        format_args!("{threads} threads of {registers} registers do not fit an SM"),
    )?;

    check(
        shared_bytes <= limits.shared_bytes_per_sm,
        14,
        format_args!("{shared_bytes} bytes of shared memory"),
    )?;
    let mut max_shared = 0;
    for field in [
        qmd::MIN_SM_CONFIG_SHARED_MEM_SIZE,
        qmd::TARGET_SM_CONFIG_SHARED_MEM_SIZE,
        qmd::MAX_SM_CONFIG_SHARED_MEM_SIZE,
    ] {
        let config = field.get(words);
        let kib = limits
            .shared_configs_kib
            .iter()
            .copied()
            .find(|&kib| qmd::sm_config(kib) == config.max(1));
        max_shared = kib.map_or(0, |kib| kib * 1024);
        check(
            kib.is_some() && shared_bytes <= max_shared,
            18,
            format_args!(
                "SM configuration {config:#x} cannot hold {shared_bytes} bytes of shared memory"
            ),
        )?;
    }
    Ok((warps_that_fit / warps)
        .min(limits.blocks_per_sm)
        .min(max_shared.checked_div(shared_bytes).unwrap_or(u32::MAX)))
}

/// The interpreter keeps local memory to itself, but the driver must still have provided it.
fn local_memory(grid: &Grid, subcontext: &Subcontext) -> Result<Option<[u64; 2]>, Fault> {
    let (low, high) = (grid.local_low_bytes, grid.local_high_bytes);
    check(low.is_multiple_of(LOCAL_UNIT), 2, format_args!("{low} bytes of low local memory"))?;
    check(high.is_multiple_of(LOCAL_UNIT), 3, format_args!("{high} bytes of high local memory"))?;
    let per_thread = u64::from(low + high);
    if per_thread == 0 {
        return Ok(None);
    }
    let per_tpc = subcontext.registers.address(compute::SET_SHADER_LOCAL_MEMORY_NON_THROTTLED_A);
    let chip = subcontext.profile.chip;
    let provided = per_tpc / u64::from(chip.threads_per_tpc());
    let fits = per_thread <= provided.min(chip.limits.local_window_bytes);
    check(
        fits,
        5,
        format_args!("each thread needs {per_thread} bytes of local memory, but has {provided}"),
    )?;
    let [first, last] = provided_local_memory(subcontext);
    subcontext.space.check(first, last - first + 1, Access::Write).context("local memory")?;
    Ok(Some([first, last]))
}

/// The first and last address of the subcontext's local memory.
pub fn provided_local_memory(Subcontext { profile, registers, .. }: &Subcontext) -> [u64; 2] {
    let base = registers.address(compute::SET_SHADER_LOCAL_MEMORY_A);
    let per_tpc = registers.address(compute::SET_SHADER_LOCAL_MEMORY_NON_THROTTLED_A);
    [base, base.saturating_add(per_tpc.saturating_mul(profile.tpcs().into()).saturating_sub(1))]
}

fn read_bank(
    limits: &Limits,
    words: &Qmd,
    index: usize,
    space: &AddressSpace,
    cache: Option<&mut BankCache>,
) -> Result<Arc<[u8]>, Fault> {
    let (address, size) = qmd::bank(words, index);
    check(
        size <= limits.constant_bytes.into(),
        23,
        format_args!("constant bank {index} has {size} bytes"),
    )?;
    let mut bytes = vec![0; size as usize];
    space
        .read_into(address, &mut bytes)
        .map_err(|fault| Fault::from(fault).within(format_args!("constant bank {index}")))?;
    let Some(cache) = cache else { return Ok(bytes.into()) };
    if let Some(old) =
        cache.get(&address).filter(|_| !qmd::CONSTANT_BUFFER_INVALIDATE[index].is_set(words))
    {
        bytes.iter_mut().zip(old.iter()).for_each(|(byte, old)| *byte = *old);
    }
    let bytes = Arc::<[u8]>::from(bytes);
    cache.insert(address, bytes.clone());
    Ok(bytes)
}
