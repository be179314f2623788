//! Ferrule: `libcuda.so.1`, driving NVIDIA GPUs through the open kernel modules.
//!
//! Each layer uses only those listed below it. `docs/architecture.md` explains them and gives the
//! lock order.

// The C boundary.
mod api;

// What profilers call.
mod cupti;

// A context as the program sees it.
pub mod context;

// CUDA's objects and rules.
pub mod device_launch;
pub mod event;
pub mod graph;
pub mod launch;
pub mod memory;
pub mod module;
pub mod texture;

// What those need of a context, and of a device.
pub mod core;
pub mod device;

// The order of work.
pub mod stream;

pub mod qmd;

pub mod marker;

pub mod gpfifo;

// What the soft GPU's checker is told.
pub mod check;

// The kernel module and the GPU generations.
pub mod hw;

// Used by every layer.
pub mod cancellation;
pub mod error;
pub mod handle;
pub mod lock;
pub mod logging;
pub mod settings;
pub mod trace;

/// The CUDA version whose API this driver offers.
pub const CUDA_VERSION: i32 = 13020;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
