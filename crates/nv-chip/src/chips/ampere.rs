//! Ampere and Ada: compute capabilities 8.0, 8.6 and 8.9.

use nv_abi::{class, qmd_version};

use super::{GH100, KIB, board, die};
use crate::{Chip, Classes, Family, Limits, bank0};

pub const GA100: Chip = Chip {
    name: "GA100",
    family: Family::Ampere,
    architecture: 0x170,
    implementation: 0,
    sm: 80,
    spa_version: 0x802,
    runtime_sm: 80,
    classes: Classes {
        usermode: class::TURING_USERMODE,
        channel: class::AMPERE_CHANNEL_GPFIFO,
        compute: class::AMPERE_COMPUTE_A,
        copy: class::AMPERE_DMA_COPY_A,
        other_usermodes: &[class::VOLTA_USERMODE, class::AMPERE_USERMODE],
        other_channels: &[class::VOLTA_CHANNEL_GPFIFO, class::TURING_CHANNEL_GPFIFO],
    },
    qmd: &qmd_version::V02_04,
    bank0: &bank0::ampere::LAYOUT,
    limits: Limits {
        barriers_per_sm: u32::MAX,
        shared_bytes_per_sm: 164 * KIB,
        shared_configs_kib: &[0, 8, 16, 32, 64, 100, 132, 164],
        shared_bytes_per_block_opt_in: 163 * KIB,
        shared_window_bytes: 1 << 24,
        portable_cluster_blocks: 0,
        cluster_blocks: 0,
        cluster_blocks_per_sm: 0,
        sync_domains: 1,
        access_policy_window_bytes: 128 * KIB * KIB - 4 * KIB,
        ..GH100.limits
    },
    max_gpcs: 8,
    max_tpcs_per_gpc: 8,
    has_tma: false,
    boards: &[
        board("A100 SXM 80 GB", 0x20b2, 1410, 1593),
        board("A100 SXM 40 GB", 0x20b0, 1410, 1215),
        board("A100 PCIe 80 GB", 0x20b5, 1410, 1512),
        board("A100 PCIe 40 GB", 0x20f1, 1410, 1215),
        board("A30", 0x20b7, 1440, 1215),
    ],
    ..GH100
};

pub const GA102: Chip = Chip {
    name: "GA102",
    implementation: 2,
    sm: 86,
    spa_version: 0x806,
    classes: Classes {
        compute: class::AMPERE_COMPUTE_B,
        copy: class::AMPERE_DMA_COPY_B,
        ..GA100.classes
    },
    qmd: &qmd_version::V03_00,
    limits: Limits {
        threads_per_sm: 1536,
        blocks_per_sm: 16,
        shared_bytes_per_sm: 100 * KIB,
        shared_configs_kib: &[0, 8, 16, 32, 64, 100],
        shared_bytes_per_block_opt_in: 99 * KIB,
        persisting_ways: 11,
        ..GA100.limits
    },
    max_gpcs: 7,
    max_tpcs_per_gpc: 6,
    fp32_to_fp64_ratio: 64,
    boards: &[
        board("RTX 3090", 0x2204, 1695, 9751),
        board("RTX 3080", 0x2206, 1710, 9501),
        board("A40", 0x2235, 1740, 7251),
        board("A10", 0x2236, 1695, 6251),
        board("A10G", 0x2237, 1710, 6251),
    ],
    ..GA100
};

pub const GA103: Chip = die("GA103", 3, [6, 5], GA102, &[]);
pub const GA104: Chip = die("GA104", 4, [6, 4], GA102, &[board("RTX 3070", 0x2484, 1725, 7001)]);
pub const GA106: Chip = die("GA106", 6, [3, 5], GA102, &[board("RTX 3060", 0x2504, 1777, 7501)]);
pub const GA107: Chip = die("GA107", 7, [2, 5], GA102, &[]);

pub const AD102: Chip = Chip {
    name: "AD102",
    architecture: 0x190,
    implementation: 2,
    sm: 89,
    spa_version: 0x809,
    classes: Classes { compute: class::ADA_COMPUTE, ..GA102.classes },
    limits: Limits { blocks_per_sm: 24, ..GA102.limits },
    max_gpcs: 12,
    max_tpcs_per_gpc: 6,
    boards: &[
        board("RTX 4090", 0x2684, 2520, 10501),
        board("L40", 0x26b5, 2490, 9001),
        board("L40S", 0x26b9, 2520, 9001),
    ],
    ..GA102
};

pub const AD103: Chip = die("AD103", 3, [7, 6], AD102, &[board("RTX 4080", 0x2704, 2505, 11201)]);
pub const AD104: Chip = die("AD104", 4, [5, 6], AD102, &[board("L4", 0x27b8, 2040, 6251)]);
pub const AD106: Chip = die("AD106", 6, [3, 6], AD102, &[]);
pub const AD107: Chip = die("AD107", 7, [3, 4], AD102, &[board("RTX 4060", 0x2882, 2460, 8501)]);
