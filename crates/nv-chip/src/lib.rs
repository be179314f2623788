//! What is known of each chip and board, as data. The driver, the soft GPU and the interpreter all
//! read it, and hold no such values of their own.
//!
//! A [`Chip`] is a die, and a row of [`CHIPS`]. A [`Board`] is a product made from one; the driver
//! asks the kernel module about the board, so it also runs on boards that are not listed. A
//! [`Profile`] holds the module's answers for one board, so that the soft GPU can pose as it.
#![no_std]
#![forbid(unsafe_code)]

pub mod bank0;
mod chips;
mod classes;
mod limits;
pub mod profile;

use nv_abi::qmd_version::Version;

pub use chips::*;
pub use classes::{ClassKind, Classes};
pub use limits::{Limits, TextureLimits};
pub use profile::Profile;

/// The threads of a warp, on every chip.
pub const WARP_SIZE: u32 = 32;

/// Chips that share a layout of bank 0, and are sent launches in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Turing,
    /// Ada too.
    Ampere,
    Hopper,
    Blackwell,
}

impl Family {
    /// Whether texture headers are TEXHEAD_V2.
    pub const fn has_v2_texture_headers(self) -> bool {
        matches!(self, Self::Hopper | Self::Blackwell)
    }

    /// Whether a block's reserved shared memory precedes its variables, and a cubin counts it among
    /// them. Otherwise it follows the dynamic shared memory.
    pub const fn reserves_start_of_shared_memory(self) -> bool {
        matches!(self, Self::Hopper | Self::Blackwell)
    }

    /// Whether a semaphore may lie at 2^40 or above. A copy engine's always may.
    pub const fn has_high_semaphores(self) -> bool {
        matches!(self, Self::Hopper | Self::Blackwell)
    }

    /// Whether the doorbell can be mapped through BAR1, where it cannot overtake a write to USERD.
    pub const fn has_bar1_doorbell(self) -> bool {
        matches!(self, Self::Hopper | Self::Blackwell)
    }
}

#[derive(Debug)]
pub struct Chip {
    /// The name of the die, such as `GH100`.
    pub name: &'static str,
    pub family: Family,
    /// With `implementation`, how `MC_GET_ARCH_INFO` identifies the chip.
    pub architecture: u32,
    pub implementation: u32,
    /// The compute capability as compilers write it: 90 for 9.0.
    pub sm: u32,
    /// The SM's version as the hardware writes it, with the major number in the second byte. It
    /// need not equal the compute capability.
    pub spa_version: u32,
    /// The compute capability of the `device-rt` cubins that run on this chip.
    pub runtime_sm: u32,
    pub classes: Classes,
    pub qmd: &'static Version,
    pub bank0: &'static bank0::Layout,
    pub limits: Limits,
    /// The register with the number of ways that are set aside in the L2 cache.
    pub set_aside_register: u32,
    pub textures: &'static TextureLimits,
    /// The GPCs on the die, and the TPCs in each, whether or not a board has them enabled.
    pub max_gpcs: u32,
    pub max_tpcs_per_gpc: u32,
    pub sms_per_tpc: u32,
    /// How many times faster single precision is than double precision.
    pub fp32_to_fp64_ratio: u32,
    /// Whether the SMs have a tensor memory accelerator, which reads tensor maps.
    pub has_tma: bool,
    pub boards: &'static [Board],
}

impl Chip {
    pub fn find(architecture: u32, implementation: u32) -> Option<&'static Self> {
        let id = (architecture, implementation);
        CHIPS.iter().copied().find(|chip| (chip.architecture, chip.implementation) == id)
    }

    /// A chip with compute capability `sm`, which is 90 for 9.0.
    pub fn with_sm(sm: u32) -> Option<&'static Self> {
        CHIPS.iter().copied().find(|chip| chip.sm == sm)
    }

    /// The major and minor numbers.
    pub const fn compute_capability(&self) -> (u32, u32) {
        (self.sm / 10, self.sm % 10)
    }

    /// The QMD's `SASS_VERSION`: the SPA version with four bits for each number.
    pub const fn sass_version(&self) -> u32 {
        let [minor, major, ..] = self.spa_version.to_le_bytes();
        (major << 4 | minor) as u32
    }

    /// The threads that a TPC can hold. Each has local memory of its own.
    pub const fn threads_per_tpc(&self) -> u32 {
        self.sms_per_tpc * self.limits.threads_per_sm
    }

    pub fn board(&self, pci_device: u16) -> Option<&'static Board> {
        self.boards.iter().find(|board| board.pci_device == pci_device)
    }
}

/// What the kernel module has no public control for.
#[derive(Debug)]
pub struct Board {
    pub name: &'static str,
    pub pci_device: u16,
    /// The peak clocks, from NVIDIA's product briefs.
    pub sm_clock_khz: u32,
    pub memory_clock_khz: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_found_and_consistent() {
        for &chip in CHIPS {
            let (name, limits) = (chip.name, &chip.limits);
            assert_eq!(Chip::find(chip.architecture, chip.implementation).unwrap().name, name);
            assert!(limits.shared_unit_bytes.is_power_of_two(), "{name}");
            assert!(limits.shared_configs_kib.is_sorted(), "{name}");
            assert_eq!(limits.shared_configs_kib.last(), Some(&limits.max_shared_kib()), "{name}");
            let largest_block = limits.shared_bytes_per_block_opt_in + limits.reserved_shared_bytes;
            assert!(largest_block <= limits.shared_bytes_per_sm, "{name}");
            // A cubin runs on later chips of its own major version.
            assert!(chip.runtime_sm <= chip.sm && chip.runtime_sm / 10 == chip.sm / 10, "{name}");
            for class in chip.classes.all() {
                assert_eq!(ClassKind::of(class), chip.classes.kind_of(class), "{name}");
            }
            for board in chip.boards {
                assert_eq!(chip.board(board.pci_device).unwrap().name, board.name);
            }
        }
    }

    #[test]
    fn every_profile_fits_its_chip() {
        for Profile { chip, board, tpcs_by_gpc, .. } in profile::ALL {
            assert_eq!(chip.board(board.pci_device).unwrap().name, board.name);
            assert!(tpcs_by_gpc.len() <= chip.max_gpcs as usize);
            assert!(tpcs_by_gpc.iter().all(|&tpcs| tpcs <= chip.max_tpcs_per_gpc));
        }
    }
}
