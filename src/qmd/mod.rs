//! Launch descriptors, and the slots of video memory that they are uploaded to.
//!
//! A kernel keeps a [`Launch`] that was prepared when it was loaded. A launch copies it and fills in
//! the shape; the channel that takes it adds a [`Slot`] and the semaphore.

mod pool;

pub use pool::{Pool, Rotation};

use crate::hw::{Descriptor, Environment, Generation, Program, Shape};

/// A QMD and the driver's part of constant bank 0, complete but for where they will lie.
#[derive(Clone)]
pub struct Launch {
    pub descriptor: Descriptor,
    /// The kernel's address, by which reports name it.
    pub entry: u64,
}

impl Launch {
    /// Fills in all that is the same for every launch of a kernel.
    pub fn prepare(
        generation: &dyn Generation,
        environment: &Environment,
        program: &Program,
    ) -> Self {
        Self { descriptor: generation.describe(environment, program), entry: program.entry }
    }

    /// Fills in the rest. `shape` has been validated.
    #[inline]
    pub fn set_shape(&mut self, generation: &dyn Generation, shape: &Shape) {
        generation.set_shape(&mut self.descriptor, shape);
    }
}
