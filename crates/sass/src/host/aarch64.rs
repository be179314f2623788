//! AArch64. Its baseline has vectors and fused multiply-add, so there is one version of everything.
//! No code is generated for it. `x86_64/` documents each item.

use std::arch::asm;

use super::{Body, Routine};
use crate::compile::Segment;

pub type Quad = std::arch::aarch64::uint32x4_t;

/// The host's instructions that may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd;

impl Simd {
    /// What every AArch64 processor has.
    pub const BASELINE: Self = Self;

    /// The sets that this processor has, from the least to the best.
    pub fn available() -> Vec<Self> {
        vec![Self]
    }

    pub fn name(self) -> &'static str {
        "baseline"
    }

    pub(crate) fn specialise<R>(self, body: impl Body<R>) -> Routine<R> {
        Box::new(body)
    }

    pub(crate) fn run(self, mut body: impl FnMut()) {
        body()
    }
}

macro_rules! with_vectors {
    ($simd:expr, $vector:ident, |$warp:pat_param, $machine:pat_param| $body:expr) => {{
        type $vector = $crate::host::Portable;
        $simd.specialise(move |$warp, $machine| $body)
    }};
}
pub(crate) use with_vectors;

#[derive(Clone, Copy)]
pub enum Generator {}

impl Generator {
    pub fn new(_: Simd) -> Option<Self> {
        None
    }

    pub fn generate(self, _: &Segment) -> (Vec<u8>, usize) {
        match self {}
    }
}

#[inline(always)]
pub fn signs(words: &[u32; 32]) -> u32 {
    crate::lanes::union(|lane| words[lane] >> 31 << lane)
}

#[inline(always)]
pub fn prefetch(_: *const u8) {}

pub struct IeeeMode {
    saved: u64,
}

impl IeeeMode {
    pub fn enter() -> Self {
        let saved;
        // SAFETY: a control register of zeros is the state that Rust assumes.
        unsafe { asm!("mrs {}, fpcr", "msr fpcr, xzr", out(reg) saved, options(nostack)) };
        Self { saved }
    }
}

impl Drop for IeeeMode {
    fn drop(&mut self) {
        // SAFETY: this restores the state that the caller had.
        unsafe { asm!("msr fpcr, {}", in(reg) self.saved, options(nostack)) };
    }
}
