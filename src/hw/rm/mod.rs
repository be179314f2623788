//! The kernel module's side: the resource manager (RM), UVM, and the releases of both.
//!
//! Each descriptor, mapping and RM object has one owner, which releases it when dropped. Classes that
//! depend on the chip are only numbers here, read from its row.

mod aliases;
mod channel;
mod client;
mod compute_mode;
mod discovery;
mod dma_buf;
mod failure;
mod fault;
mod gpu;
mod interrupts;
mod kept;
mod managed;
mod memory;
mod peer;
mod physical;
mod properties;
mod quota;
mod release;
mod sharing;
mod space;
mod sys;
mod uvm;
mod uvm_file;

pub use channel::{Channel, open_channels};
pub use discovery::{Card, discover};
pub use dma_buf::DmaBufRange;
pub use fault::{Fault, Notifier, TrapFlag};
pub use gpu::{Gpu, PciAddress};
pub use interrupts::Interrupts;
pub use kept::{release_kept, releasing_kept};
pub use managed::{Advice, Managed, ManagedPart, Processor};
pub use memory::{Access, Memory};
pub use peer::{Link, PeerView};
pub use physical::{ImageRange, MemoryWindow, Physical, WindowRange};
pub use properties::Properties;
pub use sharing::{FdExport, IpcExport, IpcHandle};
pub use space::Reservation;
pub use sys::checker;
pub use uvm_file::close_in_forked_child;
