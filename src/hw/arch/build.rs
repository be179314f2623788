//! Builds a launch descriptor in any [`Dialect`]: the QMD, and the words of constant bank 0 that go
//! with it.

use nv_abi::compute::QMD_ADDRESS_SHIFT;
use nv_abi::qmd::{
    self, Qmd, dependent_action, distribution_mode, membar_type, qmd_type, structure_size,
};
use nv_abi::qmd_version::{Place, v02_03, v04_01};
use nv_chip::{Chip, Family};

use super::dialect::{Dialect, field, kept, sent};
use super::launch::{
    Bank, Environment, Footprint, Links, Program, Shape, SharedPreference, TpcMask,
};
use super::pushbuffer::high_low;
use super::{Descriptor, Semaphore, Slot, local_bytes_per_thread, occupancy};
use crate::hw::options::Options;

/// What the workspace of a cooperative launch holds at first: its size, a barrier, and a device count.
pub const FRESH_WORKSPACE: [u32; 4] = [16, 0, 1, 0];

const MIN_REGISTERS: u32 = 16;
/// The register count of a junction, which has no program.
const JUNCTION_REGISTERS: u64 = 3;
const MAX_BARRIERS: u32 = 16;
/// The part of the reserved shared memory that cooperative groups may use as scratch.
const SHARED_SCRATCH_BYTES: u32 = 0x120;
const SHARED_SCRATCH_ALIGNMENT: u32 = 16;
/// The scheduling group for each priority from 0 downwards.
const GROUPS: [u64; 6] = [0x3f, 0x25, 0xb, 0xa, 0x9, 0x8];
/// Bank 0 is bound here too, to be prefetched.
const PREFETCHED_BANK: usize = 5;
const PREFETCH_UNIT_BYTES: u32 = 256;
/// How far the prefetcher reads past the code.
const PREFETCH_EXTRA_UNITS: u32 = 8;
const MAX_PREFETCH_UNITS: u32 = 256;
/// Before Hopper the offset of the parameters varies. A descriptor keeps it after the bank's words.
const PARAMETERS_OFFSET_WORD: usize = Descriptor::BANK_WORDS - 1;

pub(super) type Words = [u32; Descriptor::BANK_WORDS];

/// The TPCs that are each a virtual GPC of their own. Their numbers follow those of the whole die.
fn lone_tpcs(chip: &Chip) -> u128 {
    u128::MAX << (chip.max_gpcs * chip.max_tpcs_per_gpc)
}

#[inline(always)]
pub(super) fn parts(descriptor: &mut Descriptor) -> (&mut Qmd, &mut Words) {
    descriptor.parts_mut()
}

#[inline(always)]
fn set_three(qmd: &mut Qmd, fields: [Place; 3], values: [u32; 3]) {
    fields[0].set(qmd, values[0].into());
    fields[1].set(qmd, values[1].into());
    fields[2].set(qmd, values[2].into());
}

#[inline(always)]
fn set_bank_address<D: Dialect>(qmd: &mut Qmd, number: usize, address: u64) {
    field!(CONSTANT_BUFFER_ADDR_SHIFTED6[number]).set(qmd, address >> 6);
}

fn bind<D: Dialect>(qmd: &mut Qmd, number: usize, bank: Bank) {
    let bytes = bank.bytes.next_multiple_of(D::BANK_UNIT_BYTES);
    // From Hopper on, a kernel invalidates the whole constant cache instead.
    field!(CONSTANT_BUFFER_INVALIDATE[number]).set(qmd, (!D::IS_MODERN).into());
    field!(CONSTANT_BUFFER_VALID[number]).set(qmd, 1);
    field!(CONSTANT_BUFFER_SIZE_SHIFTED4[number]).set(qmd, (bytes >> 4).into());
    set_bank_address::<D>(qmd, number, bank.address);
}

/// Where in bank 0 the prefetched part starts.
const fn prefetched_from<D: Dialect>() -> u32 {
    const BLACKWELL: u32 = 0x300;
    if matches!(D::FAMILY, Family::Blackwell) { BLACKWELL } else { 0 }
}

/// Only the chips with tensor memory count them.
const fn has_virtual_resources<D: Dialect>() -> bool {
    D::QMD.major == v04_01::V04_01.major && D::QMD.minor == v04_01::V04_01.minor
}

fn disable_prefetch<D: Dialect>(qmd: &mut Qmd) {
    field!(PROGRAM_PREFETCH_ADDR_SHIFTED).set(qmd, 0);
    field!(PROGRAM_PREFETCH_SIZE).set(qmd, 0);
    field!(CONSTANT_BUFFER_PREFETCH[PREFETCHED_BANK]).set(qmd, 0);
}

/// The fields that kernels and junctions have in common.
fn blank<D: Dialect>(chip: &Chip) -> Descriptor {
    let mut descriptor = Descriptor::ZEROED;
    for (field, value) in [
        (field!(QMD_MAJOR_VERSION), D::QMD.major),
        (field!(QMD_MINOR_VERSION), D::QMD.minor),
        (field!(SASS_VERSION), chip.sass_version().into()),
        (field!(API_VISIBLE_CALL_LIMIT), qmd::CALL_LIMIT_NO_CHECK),
        (field!(SAMPLER_INDEX), qmd::SAMPLER_VIA_HEADER_INDEX),
        (field!(INVALIDATE_TEXTURE_HEADER_CACHE), 1),
        (field!(INVALIDATE_TEXTURE_SAMPLER_CACHE), 1),
        (field!(INVALIDATE_TEXTURE_DATA_CACHE), 1),
        (field!(INVALIDATE_SHADER_DATA_CACHE), 1),
        (field!(RELEASE_ENABLE[0]), 1),
        (field!(RELEASE_STRUCTURE_SIZE[0]), structure_size::ONE_WORD),
    ] {
        field.set(parts(&mut descriptor).0, value);
    }
    if !D::IS_MODERN {
        v02_03::SM_GLOBAL_CACHING_ENABLE.set(parts(&mut descriptor).0, 1);
    }
    descriptor
}

pub(super) fn junction<D: Dialect>(chip: &Chip) -> Descriptor {
    let mut descriptor = blank::<D>(chip);
    let (min_kib, max_kib) = (chip.limits.shared_configs_kib[0], chip.limits.max_shared_kib());
    for (field, value) in [
        (field!(QMD_TYPE), qmd_type::GRID_CTA),
        (field!(QMD_GROUP_ID), Options::QMD_GROUP_ZERO.pick(0, GROUPS[0])),
        (field!(CTA_THREAD_DIMENSION0), 1),
        (field!(CTA_THREAD_DIMENSION1), 1),
        (field!(CTA_THREAD_DIMENSION2), 1),
        (field!(REGISTER_COUNT), JUNCTION_REGISTERS),
        (field!(BARRIER_COUNT), 1),
        (field!(MIN_SM_CONFIG_SHARED_MEM_SIZE), qmd::sm_config(min_kib)),
        (field!(TARGET_SM_CONFIG_SHARED_MEM_SIZE), qmd::sm_config(min_kib)),
        (field!(MAX_SM_CONFIG_SHARED_MEM_SIZE), qmd::sm_config(max_kib)),
    ] {
        field.set(parts(&mut descriptor).0, value);
    }
    descriptor
}

pub(super) fn link<D: Dialect>(
    descriptor: &mut Descriptor,
    &Links { predecessors, successors, is_last }: &Links,
) {
    let (qmd, _) = parts(descriptor);
    if predecessors > 0 {
        // No QMD that waits for another has been seen to prefetch for itself.
        disable_prefetch::<D>(qmd);
    }
    field!(REQUIRE_SCHEDULING_PCAS).set(qmd, (predecessors > 0).into());
    field!(SELF_COPY_ON_COMPLETION).set(qmd, (predecessors > 0).into());
    field!(DEPENDENCE_COUNTER).set(qmd, if predecessors > 1 { predecessors.into() } else { 0 });
    if !is_last {
        field!(RELEASE_ENABLE[0]).set(qmd, 0);
        field!(RELEASE_STRUCTURE_SIZE[0]).set(qmd, 0);
    }
    // A GPU-wide barrier is enough if a later kernel of the chain ends with a system-wide one.
    let is_followed = successors.iter().flatten().any(|next| next.is_kernel);
    if is_followed && field!(CWD_MEMBAR_TYPE).is_set(qmd) {
        field!(CWD_MEMBAR_TYPE).set(qmd, membar_type::MEMBAR);
        field!(CWD_MEMBAR_TASK_CHASING_ENABLE).set(qmd, 1);
    }
    for (n, next) in successors.into_iter().flatten().enumerate() {
        let action = match next.is_join {
            true => dependent_action::DECREMENT_DEPENDENCE,
            false => dependent_action::SCHEDULE,
        };
        field!(DEPENDENT_QMD_ENABLE[n]).set(qmd, 1);
        field!(DEPENDENT_QMD_PREFETCH[n]).set(qmd, (!Options::NO_PREFETCH.is_on()).into());
        field!(DEPENDENT_QMD_ACTION[n]).set(qmd, action);
        field!(DEPENDENT_QMD_POINTER[n]).set(qmd, next.slot.qmd() >> QMD_ADDRESS_SHIFT);
    }
}

pub(super) fn kernel<D: Dialect>(
    chip: &Chip,
    environment: &Environment,
    program: &Program,
) -> Descriptor {
    let mut descriptor = blank::<D>(chip);
    let ((qmd, bank), limits) = (parts(&mut descriptor), &chip.limits);
    let code_units = match D::FAMILY {
        Family::Turing => program.code_bytes / PREFETCH_UNIT_BYTES,
        _ => program.code_bytes.div_ceil(PREFETCH_UNIT_BYTES),
    };
    let prefetch_units = code_units + PREFETCH_EXTRA_UNITS;
    for (field, value) in [
        (field!(CWD_MEMBAR_TYPE), membar_type::SYSMEMBAR),
        (field!(INVALIDATE_SHADER_CONSTANT_CACHE), D::IS_MODERN.into()),
        (field!(REGISTER_COUNT), program.registers.max(MIN_REGISTERS).into()),
        (
            field!(BARRIER_COUNT),
            Options::ALL_BARRIERS.pick(MAX_BARRIERS, program.barriers.max(1)).into(),
        ),
        (field!(PROGRAM_ADDRESS), program.prologue.unwrap_or(program.entry)),
        (field!(PROGRAM_PREFETCH_ADDR_SHIFTED), program.entry / u64::from(PREFETCH_UNIT_BYTES)),
        (field!(PROGRAM_PREFETCH_SIZE), prefetch_units.min(MAX_PREFETCH_UNITS).into()),
        (field!(CONSTANT_BUFFER_PREFETCH[PREFETCHED_BANK]), qmd::PREFETCH_PRE),
    ] {
        field.set(qmd, value);
    }
    if has_virtual_resources::<D>() {
        v04_01::VIRTUAL_RESOURCE_COUNT.set(qmd, program.virtual_resources.into());
    }

    if Options::NO_PREFETCH.is_on() {
        disable_prefetch::<D>(qmd);
    }

    let parameters_offset = program.parameters_offset.max(D::BANK0.parameters_offset);
    let own = Bank { address: 0, bytes: parameters_offset + program.parameter_bytes };
    bind::<D>(qmd, 0, own);
    if D::IS_MODERN {
        bind::<D>(qmd, PREFETCHED_BANK, Bank { bytes: own.bytes - prefetched_from::<D>(), ..own });
    }
    for (number, bank) in program.banks.iter().enumerate().skip(1) {
        bank.iter().for_each(|&bank| bind::<D>(qmd, number, bank));
    }

    let address_of = |number: usize| program.banks[number].map_or(0, |bank| bank.address);
    kept!(SHARED_WINDOW).put_wide(bank, environment.shared_window);
    kept!(SHARED_WINDOW_AGAIN).put_wide(bank, environment.shared_window);
    kept!(LOCAL_WINDOW).put_wide(bank, environment.local_window);
    kept!(BANK3_ADDRESS).put_wide(bank, address_of(3));
    kept!(BANK4_ADDRESS).put_wide(bank, address_of(4));
    kept!(ENTRY_ADDRESS).put_wide(bank, program.entry);
    kept!(LOCAL_WINDOW_BYTES).put(bank, [limits.local_window_bytes as u32]);
    kept!(STACK_POINTER)
        .put(bank, [limits.local_window_bytes as u32 - limits.reserved_stack_bytes]);
    kept!(SM_COUNT).put(bank, [environment.sms]);
    kept!(PARAMS_END_OFFSET).put(bank, [own.bytes]);
    if !D::IS_MODERN {
        bank[PARAMETERS_OFFSET_WORD] = parameters_offset;
    }
    place_scratch::<D>(
        bank,
        program.reserved_shared_prefix.next_multiple_of(SHARED_SCRATCH_ALIGNMENT),
    );
    kept!(RESERVED_SHARED_BYTES).put(bank, [limits.reserved_shared_bytes]);
    kept!(TOTAL_SHARED_BYTES)
        .put(bank, [limits.reserved_shared_bytes + program.static_shared_bytes]);
    kept!(CLUSTER_DIM).put(bank, [1; 3]);
    kept!(CLUSTER_DIM_RECIPROCAL).put(bank, [1f32.to_bits(); 3]);
    kept!(BLOCKS_PER_CLUSTER).put(bank, [1]);
    descriptor
}

#[inline(always)]
fn place_scratch<D: Dialect>(bank: &mut Words, offset: u32) {
    kept!(RESERVED_SHARED_OFFSET_1).put(bank, [offset]);
    kept!(RESERVED_SHARED_OFFSET_END).put(bank, [offset + SHARED_SCRATCH_BYTES]);
}

#[inline]
pub(super) fn set_shape<D: Dialect>(chip: &Chip, descriptor: &mut Descriptor, shape: &Shape) {
    let ((qmd, bank), limits) = (parts(descriptor), &chip.limits);
    let total_shared_bytes = kept!(TOTAL_SHARED_BYTES).get(bank) + shape.dynamic_shared_bytes;
    let footprint = Footprint {
        threads: shape.block.iter().product(),
        registers: field!(REGISTER_COUNT).get(qmd) as u32,
        barriers: field!(BARRIER_COUNT).get(qmd) as u32,
        virtual_resources: match has_virtual_resources::<D>() {
            true => v04_01::VIRTUAL_RESOURCE_COUNT.get(qmd) as u32,
            false => 0,
        },
        shared_bytes: total_shared_bytes - limits.reserved_shared_bytes,
    };
    let plan = occupancy::plan(limits, &footprint, shape.shared_preference);
    let min_kib = Options::MOST_SHARED_MEMORY.pick(plan.max_kib, plan.min_kib);
    let has_preference = shape.shared_preference != SharedPreference::None;
    let target_kib = if has_preference { plan.max_kib } else { min_kib };
    if D::FAMILY == Family::Blackwell {
        let max = shape.cluster.map_or(limits.blocks_per_sm, |_| limits.cluster_blocks_per_sm);
        field!(FREE_CTA_SLOTS_EMPTY_SM).set(qmd, plan.blocks.min(max).into());
    }
    field!(SHARED_MEMORY_SIZE).set(qmd, plan.block_shared_bytes.into());
    field!(MIN_SM_CONFIG_SHARED_MEM_SIZE).set(qmd, qmd::sm_config(min_kib));
    field!(MAX_SM_CONFIG_SHARED_MEM_SIZE).set(qmd, qmd::sm_config(plan.max_kib));
    field!(TARGET_SM_CONFIG_SHARED_MEM_SIZE).set(qmd, qmd::sm_config(target_kib));
    kept!(DYNAMIC_SHARED_BYTES).put(bank, [shape.dynamic_shared_bytes]);
    kept!(TOTAL_SHARED_BYTES).put(bank, [total_shared_bytes]);
    if !D::FAMILY.reserves_start_of_shared_memory() {
        let reserved_from = plan.block_shared_bytes - limits.reserved_shared_bytes;
        place_scratch::<D>(bank, reserved_from + kept!(RESERVED_SHARED_OFFSET_1).get(bank));
    }

    let block = [
        field!(CTA_THREAD_DIMENSION0),
        field!(CTA_THREAD_DIMENSION1),
        field!(CTA_THREAD_DIMENSION2),
    ];
    set_three(qmd, block, shape.block);
    if has_virtual_resources::<D>() {
        // The block's depth has just overwritten it.
        v04_01::VIRTUAL_RESOURCE_COUNT.set(qmd, footprint.virtual_resources.into());
    }
    kept!(BLOCK_DIM).put(bank, shape.block);
    kept!(GRID_DIM).put(bank, shape.grid);
    kept!(GRID_ID).put_wide(bank, shape.grid_id);
    kept!(GLOBAL_MEMORY_DESCRIPTOR).put(bank, shape.cache_policy.0);
    kept!(CURRENT_GRAPH_EXEC).put_wide(bank, shape.device_graph);

    // Each level of grouping changes the unit in which the QMD's grid is counted.
    let (mut grid, mut avoided_tpcs) = (shape.grid, shape.avoided_tpcs);
    if let Some(cluster) = shape.cluster.filter(|_| D::IS_MODERN) {
        grid = std::array::from_fn(|axis| grid[axis] / cluster.blocks[axis]);
        set_three(
            qmd,
            [field!(GPC_CGA_WIDTH), field!(GPC_CGA_HEIGHT), field!(GPC_CGA_DEPTH)],
            cluster.blocks,
        );
        // Blocks that fill an SM are spread in either mode.
        let (mode, blocks_per_sm) = match cluster.is_load_balanced || plan.blocks == 1 {
            true => (distribution_mode::LOAD_BALANCING, plan.blocks),
            false => (distribution_mode::MULTI_CAST, 1),
        };
        field!(CGA_CTA_DISTRIBUTION_MODE).set(qmd, mode);
        if cluster.blocks.iter().product::<u32>() > blocks_per_sm * chip.sms_per_tpc {
            avoided_tpcs = TpcMask::new(avoided_tpcs.bits() | lone_tpcs(chip));
            let upper_mask =
                D::QMD.own_fields.iter().filter(|own| own.0.starts_with("TPC_DISABLE_MASK"));
            upper_mask.for_each(|(_, field)| field.set(qmd, u64::MAX));
        }
        kept!(IS_EXPLICIT_CLUSTER).put(bank, [1]);
        kept!(CLUSTER_DIM).put(bank, cluster.blocks);
        kept!(CLUSTER_DIM_RECIPROCAL)
            .put(bank, cluster.blocks.map(|n| (n as f32).recip().to_bits()));
        kept!(BLOCKS_PER_CLUSTER).put(bank, [cluster.blocks.iter().product()]);
    }
    kept!(GRID_DIM_IN_CLUSTERS).put(bank, grid);
    let mut priority = shape.priority;
    if shape.is_cooperative {
        set_three(
            qmd,
            [field!(GPU_CGA_WIDTH), field!(GPU_CGA_HEIGHT), field!(GPU_CGA_DEPTH)],
            grid,
        );
        kept!(IS_COOPERATIVE).put(bank, [1]);
        priority = limits.greatest_priority;
        if D::IS_MODERN {
            grid = [1; 3];
        }
    }
    set_three(qmd, [field!(GRID_WIDTH), field!(GRID_HEIGHT), field!(GRID_DEPTH)], grid);
    let kind = match (shape.is_cooperative, shape.cluster.is_some()) {
        (false, false) => qmd_type::GRID_CTA,
        (false, true) => qmd_type::GRID_GPC_CGA,
        (true, false) => qmd_type::GRID_GPU_CGA,
        (true, true) => qmd_type::GRID_GPU_GPC_CGA,
    };
    field!(QMD_TYPE).set(qmd, kind);
    let group = GROUPS[priority.unsigned_abs() as usize];
    field!(QMD_GROUP_ID).set(qmd, Options::QMD_GROUP_ZERO.pick(0, group));
    field!(SYNC_DOMAIN_ID).set(qmd, shape.sync_domain.into());

    if let Some(stack_bytes) = shape.stack_bytes {
        field!(SHADER_LOCAL_MEMORY_HIGH_SIZE)
            .set(qmd, local_bytes_per_thread(limits, stack_bytes).into());
    }
    if avoided_tpcs != TpcMask::default() {
        field!(TPC_DISABLE_MASK_VALID).set(qmd, 1);
        for (field, word) in
            const { D::QMD.places(qmd::TPC_DISABLE_MASK) }.into_iter().zip(avoided_tpcs.0)
        {
            field.set(qmd, word.into());
        }
    }
}

#[inline(always)]
pub(super) fn is_cooperative<D: Dialect>(descriptor: &Descriptor) -> bool {
    let (_, bank): (&Qmd, &Words) = descriptor.parts();
    kept!(IS_COOPERATIVE).get(bank) != 0
}

/// Where in bank 0 the kernel's parameters go.
#[inline(always)]
pub(super) fn parameters_offset<D: Dialect>(bank: &Words) -> u32 {
    if D::IS_MODERN { D::BANK0.parameters_offset } else { bank[PARAMETERS_OFFSET_WORD] }
}

/// Writes the driver's words of bank 0 to the pushbuffer, with the slot's addresses.
#[inline(always)]
pub(super) fn write_bank<D: Dialect>(
    to: &mut [u32],
    descriptor: &Descriptor,
    slot: Slot,
    parameter_bytes: usize,
) {
    let (_, bank): (&Qmd, &Words) = descriptor.parts();
    let (mut rest, mut end) = (&bank[..], 0);
    for range in D::KEPT {
        let range = range.start as usize / 4..range.end as usize / 4;
        to[end..range.start].fill(0);
        to[range.clone()].copy_from_slice(&rest[..range.len()]);
        (rest, end) = (&rest[range.len()..], range.end);
    }
    let parameters = slot.bank() + u64::from(D::BANK0.parameters_offset);
    sent!(QMD_ADDRESS).put_wide(to, slot.qmd());
    sent!(BANK0_ADDRESS).put_wide(to, slot.bank());
    sent!(PARAMS_ADDRESS).put_wide(to, parameters);
    sent!(PARAMS_END_ADDRESS).put_wide(to, parameters + parameter_bytes as u64);
    if is_cooperative::<D>(descriptor) {
        sent!(COOPERATIVE_WORKSPACE_HIGH).put(to, high_low(slot.workspace()));
    }
}

/// Writes the QMD to the pushbuffer, with the address of bank 0 and the semaphore.
#[inline(always)]
pub(super) fn write_qmd<D: Dialect>(
    to: &mut [u32],
    descriptor: &Descriptor,
    slot: Slot,
    done: Semaphore,
) {
    let (own, _): (&Qmd, &Words) = descriptor.parts();
    let place = |qmd: &mut Qmd| {
        *qmd = *own;
        set_bank_address::<D>(qmd, 0, slot.bank());
        if D::IS_MODERN {
            set_bank_address::<D>(
                qmd,
                PREFETCHED_BANK,
                slot.bank() + u64::from(prefetched_from::<D>()),
            );
        }
        field!(RELEASE_SEMAPHORE_ADDR[0]).set(qmd, done.address);
        field!(RELEASE_SEMAPHORE_PAYLOAD[0]).set(qmd, done.payload.into());
    };
    if let Ok(whole) = to.try_into() {
        return place(whole);
    }
    let mut padded = [0; qmd::WORDS];
    place(&mut padded);
    to.copy_from_slice(&padded[..D::QMD.words]);
}

#[cfg(test)]
mod tests {
    use nv_chip::GH100;

    use super::*;
    use crate::hw::Cluster;
    use crate::hw::arch::dialect::Hopper;

    /// The answers are those of NVIDIA's driver 595.45.04.
    #[test]
    fn clusters_are_placed_as_by_nvidias_driver() {
        use distribution_mode::{LOAD_BALANCING, MULTI_CAST};
        // Shared bytes and whether to balance; the mode and the most blocks that a lone TPC gets.
        for (dynamic_shared_bytes, is_load_balanced, mode, max_on_lone_tpc) in [
            (200_000, false, LOAD_BALANCING, 2),
            (200_000, true, LOAD_BALANCING, 2),
            (100_000, false, MULTI_CAST, 2),
            (100_000, true, LOAD_BALANCING, 4),
            (40_000, true, LOAD_BALANCING, 10),
            (0, false, MULTI_CAST, 2),
            (0, true, LOAD_BALANCING, 16),
        ] {
            for blocks in 1..=16 {
                let mut launch =
                    kernel::<Hopper>(&GH100, &Environment::default(), &Program::default());
                set_shape::<Hopper>(
                    &GH100,
                    &mut launch,
                    &Shape {
                        grid: [blocks, 1, 1],
                        block: [32, 1, 1],
                        dynamic_shared_bytes,
                        cluster: Some(Cluster { blocks: [blocks, 1, 1], is_load_balanced }),
                        ..Shape::default()
                    },
                );
                assert_eq!(qmd::CGA_CTA_DISTRIBUTION_MODE.get(parts(&mut launch).0), mode);
                let is_masked = qmd::TPC_DISABLE_MASK_VALID.is_set(parts(&mut launch).0);
                assert_eq!(is_masked, blocks > max_on_lone_tpc);
            }
        }
    }
}
