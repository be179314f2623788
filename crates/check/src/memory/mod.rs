//! The program's allocations, and what is remembered of each byte.

mod allocations;
mod block;
mod causes;
mod cells;
mod footprint;
mod spare;
mod states;
mod uses;

pub use self::allocations::{Allocations, Found, View};
pub use self::block::{Block, Identity, Storage};
pub use self::causes::{Causes, UndefinedRead};
pub use self::cells::{Cell, Cells, Record, Strength, WORD_BYTES};
pub use self::footprint::Footprint;
pub use self::states::{State, States};
pub use self::uses::{Use, UseKind};
