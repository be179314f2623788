//! Turing: compute capability 7.5.

use nv_abi::{class, qmd_version};

use super::{GA100, KIB, board, die};
use crate::{Chip, Classes, Family, Limits, bank0};

pub const TU102: Chip = Chip {
    name: "TU102",
    family: Family::Turing,
    architecture: 0x160,
    implementation: 2,
    sm: 75,
    spa_version: 0x705,
    runtime_sm: 75,
    classes: Classes {
        usermode: class::TURING_USERMODE,
        channel: class::TURING_CHANNEL_GPFIFO,
        compute: class::TURING_COMPUTE,
        copy: class::TURING_DMA_COPY,
        other_usermodes: &[class::VOLTA_USERMODE],
        other_channels: &[class::VOLTA_CHANNEL_GPFIFO],
    },
    qmd: &qmd_version::V02_03,
    bank0: &bank0::turing::LAYOUT,
    limits: Limits {
        threads_per_sm: 1024,
        blocks_per_sm: 16,
        shared_bytes_per_sm: 64 * KIB,
        shared_configs_kib: &[32, 64],
        shared_unit_bytes: 256,
        shared_bytes_per_block_opt_in: 64 * KIB,
        reserved_shared_bytes: 0,
        access_policy_window_bytes: 0,
        persisting_ways: 0,
        ..GA100.limits
    },
    max_gpcs: 6,
    max_tpcs_per_gpc: 6,
    fp32_to_fp64_ratio: 32,
    boards: &[board("RTX 2080 Ti", 0x1e04, 1545, 7000), board("RTX 2080 Ti", 0x1e07, 1545, 7000)],
    ..GA100
};

pub const TU104: Chip = die("TU104", 4, [6, 4], TU102, &[board("T4", 0x1eb8, 1590, 5001)]);
pub const TU106: Chip = die("TU106", 6, [3, 6], TU102, &[]);
pub const TU116: Chip = die("TU116", 8, [3, 4], TU102, &[]);
pub const TU117: Chip = die("TU117", 7, [2, 4], TU102, &[]);
