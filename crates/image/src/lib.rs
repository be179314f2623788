//! Reads the images that programs hand to a CUDA driver: fat binaries, cubins and PTX text.
//!
//! Work is done in steps, so that a caller pays only for what it uses:
//!
//! 1. [`Image`] finds out what a pointer or a file holds and where it ends.
//! 2. [`Image::select`] picks the [`Payload`] for a GPU, reading entry headers only.
//! 3. [`Payload::unpack`] decompresses it. Plain bytes stay borrowed.
//! 4. [`Cubin::parse`] indexes sections and symbols.
//! 5. [`Cubin::kernel`] reads one kernel's attributes and finds the sections that it needs, and
//!    [`Cubin::relocated`] gives a section's bytes for the addresses that the caller chose.
//!
//! Input is untrusted: no bytes make this crate panic or exceed its [`limits`]. It knows nothing
//! of devices or memory.

#![forbid(unsafe_code)]

pub mod cubin;
mod demangle;
mod error;
mod fatbin;
pub mod linkage;
mod payload;
pub mod ptx;
mod recognise;

pub use cubin::Cubin;
pub use demangle::demangle;
pub use error::{Error, Result, try_buffer, try_to_owned};
pub use fatbin::{Fatbin, Preference};
pub use payload::{Kind, Payload};
pub use recognise::{Image, Memory};

/// Sizes beyond which an image is refused with [`Error::TooLarge`].
pub mod limits {
    /// Bytes of a fat binary, cubin or PTX text as given.
    pub const IMAGE_BYTES: u64 = 4 << 30;
    /// Bytes of one fat binary entry once decompressed.
    pub const UNPACKED_BYTES: u64 = 2 << 30;
    /// Sections in a cubin.
    pub const SECTIONS: u64 = 1 << 20;
    /// Translation units of a device-linked program.
    pub const UNITS: u64 = 1 << 16;
}
