//! The exported functions, a file for each noun of the API. Pointers become types here.
//!
//! These files share code only through `args`, and never use each other.
//!
//! `entry_points.tsv` lists every symbol. A function marked `#[entry]` provides some, and each of the
//! others refuses as `lookup/absent.rs` says.

mod args;
mod array;
mod array_copy;
mod capture;
mod context;
mod copy;
mod copy_batch;
mod core_dump;
mod device;
mod driver;
mod error_log;
mod event;
mod export_tables;
mod extensions;
mod external;
mod fill;
mod for_tools;
mod function;
mod graph;
mod graphics;
mod green;
mod ipc;
mod launch;
mod launch_on_devices;
mod library;
mod link;
mod lookup;
mod managed;
mod memory;
mod module;
mod notification;
mod nvtx;
mod occupancy;
mod old_launch;
mod peer;
mod pointer;
mod pool;
mod stream;
mod stream_memory;
mod tensor_map;
mod texture;
mod texture_reference;
mod virtual_memory;
