//! A decoder, interpreter and compiler for NVIDIA's machine code.
//!
//! The caller describes a launch as a [`Grid`], supplies its address space as a [`Memory`] with a
//! [`CodeCache`], and runs each [`Cluster`] of the grid in turns, on any threads it likes:
//!
//! ```no_run
//! # use std::sync::Arc;
//! # use sass::{Caches, Cluster, CodeCache, Fault, Grid, Memory, Turn};
//! # fn launch(grid: Arc<Grid>, memory: &dyn Memory, code: &CodeCache) -> Result<(), Box<Fault>> {
//! let (mut cluster, mut caches) = (Cluster::default(), Caches::new(memory, code));
//! for index in 0..grid.cluster_count() {
//!     cluster.start(&grid, index);
//!     while cluster.run(&mut caches, 100_000)? != Turn::Finished {}
//! }
//! # Ok(()) }
//! ```
//!
//! [`decode`] alone gives an instruction as plain data, an [`Inst`].
//!
//! The interpreter is strict: it checks every address, register and barrier, and an encoding that
//! it does not know is a [`Fault`] that names it.

#[macro_use]
mod macros;

mod address;
mod barrier;
mod cluster;
mod code;
mod compile;
mod convergence;
mod decode;
mod fault;
mod grid;
mod host;
pub mod inst;
pub mod lanes;
mod machine;
mod memory;
mod numeric;
mod observer;
mod operations;
mod registers;
#[forbid(unsafe_code, reason = "instructions reach memory only through the port")]
mod semantics;
mod texture;
mod warp;

pub use cluster::{Caches, Cluster, Turn};
pub use code::{CodeCache, Tuning};
pub use decode::{Arch, Unsupported, decode};
pub use fault::{Fault, FaultKind, Space};
pub use grid::{CONSTANT_BANKS, DescriptorPool, Grid};
pub use host::Simd;
pub use inst::{Inst, MemoryOrder, Scope};
pub use machine::SHARED_OFFSET_BITS;
pub use memory::{Access, Memory, MemoryFault, Message, Span};
pub use observer::{
    Cause, Decision, Event, Matrix, Member, Observer, Origin, Series, StoredData, Undefined,
    Update, WarpAccess,
};
pub use semantics::{Operation, can_run, global_timer_ns};
pub use warp::WARPS_IN_GROUP;
