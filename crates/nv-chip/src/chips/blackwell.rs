//! Blackwell: compute capabilities 10.0, 10.3 and 12.0.

use nv_abi::{class, qmd_version};

use super::{AD102, GH100, board, die};
use crate::{Chip, Classes, Family, Limits, bank0};

pub const GB100: Chip = Chip {
    name: "GB100",
    family: Family::Blackwell,
    architecture: 0x1a0,
    implementation: 0,
    sm: 100,
    spa_version: 0xa00,
    runtime_sm: 100,
    classes: Classes {
        channel: class::BLACKWELL_CHANNEL_GPFIFO_A,
        compute: class::BLACKWELL_COMPUTE_A,
        copy: class::BLACKWELL_DMA_COPY_A,
        other_channels: &[class::AMPERE_CHANNEL_GPFIFO, class::HOPPER_CHANNEL_GPFIFO],
        ..GH100.classes
    },
    qmd: &qmd_version::V04_01,
    bank0: &bank0::blackwell::LAYOUT,
    max_gpcs: 8,
    max_tpcs_per_gpc: 10,
    boards: &[board("B200", 0x2901, 1965, 3996)],
    set_aside_register: 0x1c_62ac,
    ..GH100
};

pub const GB102: Chip = die("GB102", 2, [4, 10], GB100, &[]);

pub const GB110: Chip = Chip {
    name: "GB110",
    implementation: 3,
    sm: 103,
    spa_version: 0xa03,
    fp32_to_fp64_ratio: 64,
    boards: &[],
    ..GB100
};

pub const GB112: Chip = die("GB112", 4, [4, 10], GB110, &[]);

pub const GB202: Chip = Chip {
    name: "GB202",
    architecture: 0x1b0,
    implementation: 2,
    sm: 120,
    spa_version: 0xa04,
    runtime_sm: 120,
    classes: Classes {
        compute: class::BLACKWELL_COMPUTE_B,
        copy: class::BLACKWELL_DMA_COPY_B,
        other_usermodes: &[
            class::VOLTA_USERMODE,
            class::TURING_USERMODE,
            class::AMPERE_USERMODE,
            class::BLACKWELL_USERMODE,
        ],
        other_channels: &[
            class::AMPERE_CHANNEL_GPFIFO,
            class::HOPPER_CHANNEL_GPFIFO,
            class::BLACKWELL_CHANNEL_GPFIFO_B,
        ],
        ..GB100.classes
    },
    qmd: &qmd_version::V05_00,
    limits: Limits {
        threads_per_sm: AD102.limits.threads_per_sm,
        blocks_per_sm: AD102.limits.blocks_per_sm,
        barriers_per_sm: 24,
        shared_bytes_per_sm: AD102.limits.shared_bytes_per_sm,
        shared_configs_kib: AD102.limits.shared_configs_kib,
        shared_bytes_per_block_opt_in: AD102.limits.shared_bytes_per_block_opt_in,
        cluster_blocks_per_sm: 2,
        ..GB100.limits
    },
    set_aside_register: GH100.set_aside_register,
    max_gpcs: 12,
    max_tpcs_per_gpc: 8,
    fp32_to_fp64_ratio: 64,
    boards: &[board("RTX 5090", 0x2b85, 2407, 14001)],
    ..GB100
};

pub const GB203: Chip = die("GB203", 3, [7, 6], GB202, &[board("RTX 5080", 0x2c02, 2617, 15001)]);
pub const GB205: Chip = die("GB205", 5, [5, 5], GB202, &[]);
pub const GB206: Chip = die("GB206", 6, [3, 6], GB202, &[]);
pub const GB207: Chip = die("GB207", 7, [2, 5], GB202, &[]);
