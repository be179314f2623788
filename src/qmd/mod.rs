//! Launch descriptors, and the slots of video memory that they are uploaded to.
//!
//! A kernel keeps a [`Launch`] that was prepared when it was loaded. A launch copies it and fills in
//! the shape; the channel that takes it adds a [`Slot`] and the semaphore.

mod pool;
mod rotation;

pub use pool::Pool;
pub use rotation::{RelayedSlot, Rotation};

use crate::hw::{Descriptor, Environment, Footprint, Generation, Program, Shape, SharedPreference};

/// A QMD and the driver's part of constant bank 0, complete but for where they will lie.
#[derive(Clone)]
pub struct Launch {
    pub descriptor: Descriptor,
    /// The kernel's address, by which reports name it.
    pub entry: u64,
    /// The largest block whose registers an SM can hold.
    pub max_threads: u32,
    pub has_launch_trigger: bool,
    pub is_programmatic: bool,
    pub purpose: Purpose,
    static_shared_bytes: u32,
    dynamic_shared_bytes: u32,
}

/// What the program asked for, which is how reports and traces show a launch.
#[derive(Clone, Copy)]
pub enum Purpose {
    Kernel,
    Copy { bytes: u64 },
    Fill { bytes: u64 },
}

impl Launch {
    /// Fills in all that is the same for every launch of a kernel.
    pub fn prepare(generation: Generation, environment: &Environment, program: &Program) -> Self {
        let (limits, &Program { registers, barriers, virtual_resources, .. }) =
            (generation.limits(), program);
        let fits = |&threads: &u32| {
            let block =
                Footprint { threads, registers, barriers, virtual_resources, shared_bytes: 0 };
            generation.blocks_per_sm(&block, SharedPreference::None) > 0
        };
        let mut sizes = (0..=limits.threads_per_block).rev().step_by(limits.warp_size as usize);
        let max_threads = sizes.find(fits).unwrap_or(0);
        Self {
            descriptor: generation.describe(environment, program),
            entry: program.entry,
            max_threads,
            has_launch_trigger: program.has_launch_trigger,
            is_programmatic: false,
            purpose: Purpose::Kernel,
            static_shared_bytes: program.static_shared_bytes,
            dynamic_shared_bytes: 0,
        }
    }

    pub fn junction(generation: Generation) -> Self {
        Self {
            descriptor: generation.describe_junction(),
            entry: 0,
            max_threads: 0,
            has_launch_trigger: false,
            is_programmatic: false,
            purpose: Purpose::Kernel,
            static_shared_bytes: 0,
            dynamic_shared_bytes: 0,
        }
    }

    /// Fills in the rest. `shape` has been validated.
    #[inline]
    pub fn set_shape(&mut self, generation: Generation, shape: &Shape) {
        generation.set_shape(&mut self.descriptor, shape);
        self.is_programmatic = shape.is_programmatic;
        self.dynamic_shared_bytes = shape.dynamic_shared_bytes;
    }

    /// What a block may use, to the byte. The descriptor's figure is rounded up.
    pub fn shared_bytes(&self) -> u32 {
        const DYNAMIC_ALIGNMENT: u32 = 16;
        match self.dynamic_shared_bytes {
            0 => self.static_shared_bytes,
            dynamic => self.static_shared_bytes.next_multiple_of(DYNAMIC_ALIGNMENT) + dynamic,
        }
    }
}
