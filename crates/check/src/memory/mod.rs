//! The program's allocations, and what is remembered of each byte.

mod allocations;
mod block;
mod causes;
mod cells;
mod footprint;
mod quads;
mod record;
mod spare;
mod states;
mod uses;

pub use self::allocations::{Allocations, Found, View};
pub use self::block::{Block, Identity, Storage};
pub use self::causes::{Causes, UndefinedRead};
pub use self::cells::{Cells, WORD_BYTES};
pub use self::footprint::Footprint;
pub use self::quads::QUAD_BYTES;
pub use self::record::{Cell, Record, Strength};
pub use self::states::{State, States};
pub use self::uses::{Use, UseKind};
