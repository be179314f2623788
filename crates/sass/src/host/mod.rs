//! Everything that depends on the host processor.
//!
//! An instruction's meaning is written once, as loops over 32 lanes, which the compiler vectorises.
//! Every host follows IEEE 754 operation by operation, so all give the same bits.

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod processor;
mod vector;

pub use processor::*;
pub use vector::{HostVector, Portable, QUAD, RUN, is_clear};

use crate::machine::Machine;
use crate::warp::Warp;

pub const CACHE_LINE_BYTES: usize = 64;

/// Something that is done for a warp.
pub trait Body<R>: Fn(&mut Warp, &mut Machine) -> R + Send + Sync + 'static {}

impl<R, F: Fn(&mut Warp, &mut Machine) -> R + Send + Sync + 'static> Body<R> for F {}

/// A [`Body`] that has been compiled for some instructions of the host.
pub type Routine<R> = Box<dyn Fn(&mut Warp, &mut Machine) -> R + Send + Sync>;
