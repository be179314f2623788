//! The checker's findings, and the files that users give it and get from it. The soft GPU writes the
//! log and `ferrule check` reads it. `docs/check.md` describes both files.

mod finding;
mod names;
mod suppressions;

use strum::{Display, EnumString, VariantNames};

pub use self::finding::{Detail, Entry, Finding, Frame, Kind};
pub use self::names::{bare_name, brief_name};
pub use self::suppressions::{BadSuppression, Suppressions};

/// A list of [`Check`]s, or `all`. It turns the checker on.
pub const CHECKS_VARIABLE: &str = "SOFTGPU_CHECK";
/// The file that takes an [`Entry`] a line. Without it, findings go to stderr.
pub const LOG_VARIABLE: &str = "SOFTGPU_CHECK_LOG";
pub const SUPPRESSIONS_VARIABLE: &str = "SOFTGPU_CHECK_SUPPRESSIONS";

/// What can be turned on and off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Check {
    Memory,
    #[strum(to_string = "uninitialised", serialize = "uninitialized", serialize = "uninit")]
    Uninitialised,
    Races,
    Streams,
    Barriers,
    Leaks,
}

impl Check {
    /// What `all` stands for.
    pub const USUAL: [Self; 5] =
        [Self::Memory, Self::Uninitialised, Self::Races, Self::Streams, Self::Barriers];

    pub fn names() -> String {
        Self::VARIANTS.join(", ")
    }
}
