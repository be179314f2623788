//! Graphs. `docs/graphs.md` says how one runs.
//!
//! | Step | In |
//! |---|---|
//! | The program builds a graph of [`Task`]s, or captures one | `forest`, `capture` |
//! | Instantiating puts the nodes in order | `outline` |
//! | and cuts them into parts, which go on streams | `plan` |
//! | of which connected kernels are one, with QMDs that start each other | `chain` |
//!
//! Locks are taken in this order: the forest, an executable, a conditional's body, graph memory.

pub mod capture;
mod chain;
mod condition;
mod dot;
mod executable;
mod forest;
pub mod memory;
mod outline;
mod partition;
mod plan;
mod task;
mod user_object;

pub use self::condition::{Choice, Conditional};
pub use self::dot::dot;
pub use self::executable::{Executable, Flags};
pub use self::forest::{Edge, Forest, Ports, forest};
pub use self::outline::{Flaw, Mismatch, Refusal};
pub use self::task::{Action, KernelCall, NodeKind, Task};
pub use self::user_object::UserObject;
