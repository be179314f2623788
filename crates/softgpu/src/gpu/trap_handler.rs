//! What happens between an SM's exception and the module's report of it.
//!
//! The rules follow the name of the method that sets a handler, and Mesa's handler for Kepler. No
//! card has confirmed them.

use std::sync::Arc;

use nv_abi::{compute, qmd};
use sass::Grid;

use super::grids::Work;
use super::scheduler::{Launch, Subcontext};
use crate::checking::GridCheck;

/// The fewest registers that a driver gives a kernel.
const MIN_REGISTERS: u32 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrapHandler {
    /// The SM kills the warp.
    None,
    /// The SM sends the warp to this address.
    At(u64),
    /// The driver has also set up the SMs through firmware, as NVIDIA's does. The model does not
    /// know that state, so it takes the handler to stop the context, and does not run it.
    Opaque,
}

impl TrapHandler {
    pub fn of(subcontext: &Subcontext) -> Self {
        match subcontext.registers.address(compute::SET_TRAP_HANDLER_A) {
            0 => Self::None,
            _ if subcontext.registers.get(compute::SET_FALCON04) != 0 => Self::Opaque,
            address => Self::At(address),
        }
    }
}

/// One warp that runs the handler at `entry` for `launch`. A handler may interrupt any kernel, so
/// it gets only what every kernel has: some registers, and the driver's part of bank 0.
pub fn work(entry: u64, launch: &Launch, subcontext: &Subcontext) -> Work {
    let mut grid = Grid {
        entry,
        grid_dim: [1; 3],
        block_dim: [nv_chip::WARP_SIZE, 1, 1],
        cluster_dim: [1; 3],
        registers: MIN_REGISTERS.min(qmd::REGISTER_COUNT.get(&launch.qmd) as u32),
        shared_window: subcontext.registers.address(compute::SET_SHADER_SHARED_MEMORY_WINDOW_A),
        local_window: subcontext.registers.address(compute::SET_SHADER_LOCAL_MEMORY_WINDOW_A),
        ..Grid::new(subcontext.profile)
    };
    let mut bank = vec![0; subcontext.profile.chip.bank0.parameters_offset as usize];
    let read = subcontext.space.read_into(qmd::bank(&launch.qmd, 0).0, &mut bank);
    grid.banks[0] = read.ok().map(|()| Arc::from(bank));
    Work::new(launch, grid, subcontext.space.clone(), 1, GridCheck::default())
}
