//! The soft GPU: a model of NVIDIA's kernel module and of its GPUs, for any user-mode driver.
//!
//! It stands where the kernel stands. [`interpose`] answers the libc calls that reach
//! `/dev/nvidia*`; [`rm`] and [`uvm`] are the two modules; [`gpu`] is the chip, which learns of work
//! from memory writes alone and runs on the threads of [`workers`].
//!
//! Lock order: the model's mutex ([`model::Shared`]), then an address space's mappings. A kernel's
//! turn holds neither, only `Shared::turns` for reading, which is never taken under the mutex.

mod board;
mod caller;
mod checking;
mod config;
mod control;
mod files;
mod gpu;
mod gvisor;
mod heap_file;
mod interpose;
mod machine;
mod memory;
mod model;
mod nvml;
mod pinned;
mod progress;
mod refusal;
mod rm;
mod space;
mod sys;
mod trace;
mod usage;
mod uvm;
mod workers;

pub use control::*;
