//! x86-64. Each instruction's meaning is compiled twice, for the baseline and for AVX2 with FMA, and
//! [`Simd`] picks one when the instruction is decoded. Accesses and matrix products have a third
//! version, for AVX-512. Code is generated for AVX2 and for AVX-512.

mod assembler;
mod generate;
mod lower;
mod vectors;

use std::arch::asm;
use std::arch::x86_64::*;

pub use self::generate::Generator;
pub use self::vectors::{Avx2, Avx512};
use super::{Body, Routine};

/// Sixteen bytes that the host loads or stores in one access.
pub type Quad = __m128i;

/// The host's instructions that may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Baseline,
    Avx2,
    Avx512,
}

impl Simd {
    /// What every x86-64 processor has.
    pub const BASELINE: Self = Self(Level::Baseline);

    /// The sets that this processor has, from the least to the best.
    pub fn available() -> Vec<Self> {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        let has_next = [
            true,
            has!("avx2" "fma" "f16c" "bmi2"),
            has!("avx512f" "avx512bw" "avx512dq" "avx512vl"),
        ];
        let levels = [Level::Baseline, Level::Avx2, Level::Avx512].into_iter().zip(has_next);
        levels.map_while(|(level, is_there)| is_there.then_some(Self(level))).collect()
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Level::Baseline => "baseline",
            Level::Avx2 => "avx2",
            Level::Avx512 => "avx512",
        }
    }

    pub(crate) fn level(self) -> Level {
        self.0
    }

    /// Compiles `body`, which must be `#[inline(always)]`, for these instructions, up to AVX2.
    pub(crate) fn specialise<R>(self, body: impl Body<R>) -> Routine<R> {
        if self.0 == Level::Baseline { Box::new(body) } else { self.for_avx2(body) }
    }

    /// Runs `body`, which must be `#[inline(always)]`, as compiled for these instructions.
    #[inline(always)]
    pub(crate) fn run(self, mut body: impl FnMut()) {
        #[target_feature(enable = "avx2")]
        fn with_avx2(mut body: impl FnMut()) {
            body()
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        fn with_avx512(mut body: impl FnMut()) {
            body()
        }
        // SAFETY: as in `for_avx2`.
        unsafe {
            match self.0 {
                Level::Baseline => body(),
                Level::Avx2 => with_avx2(body),
                Level::Avx512 => with_avx512(body),
            }
        }
    }

    pub(crate) fn for_baseline<R>(body: impl Body<R>) -> Routine<R> {
        Box::new(body)
    }

    pub(crate) fn for_avx2<R>(self, body: impl Body<R>) -> Routine<R> {
        #[target_feature(enable = "avx2,fma,f16c,bmi2")]
        fn enabled<R>(body: impl Body<R>) -> Routine<R> {
            // The new closure inherits the target features.
            Box::new(move |warp, machine| body(warp, machine))
        }
        assert_ne!(self.0, Level::Baseline);
        // SAFETY: only `available` gives a higher level, having found these features.
        unsafe { enabled(body) }
    }

    pub(crate) fn for_avx512<R>(self, body: impl Body<R>) -> Routine<R> {
        #[target_feature(enable = "avx2,fma,f16c,bmi2,avx512f,avx512bw,avx512dq,avx512vl")]
        fn enabled<R>(body: impl Body<R>) -> Routine<R> {
            Box::new(move |warp, machine| body(warp, machine))
        }
        assert_eq!(self.0, Level::Avx512);
        // SAFETY: as in `for_avx2`.
        unsafe { enabled(body) }
    }
}

/// Like [`Simd::specialise`], for the widest vectors, which `$body` knows as the type `$vector`.
macro_rules! with_vectors {
    ($simd:expr, $vector:ident, |$warp:pat_param, $machine:pat_param| $body:expr) => {{
        use $crate::host::{Avx2, Avx512, Level, Portable, Simd};
        let simd: Simd = $simd;
        match simd.level() {
            Level::Baseline => {
                type $vector = Portable;
                Simd::for_baseline(move |$warp, $machine| $body)
            }
            Level::Avx2 => {
                type $vector = Avx2;
                simd.for_avx2(
                    #[inline(always)]
                    move |$warp, $machine| $body,
                )
            }
            Level::Avx512 => {
                type $vector = Avx512;
                simd.for_avx512(
                    #[inline(always)]
                    move |$warp, $machine| $body,
                )
            }
        }
    }};
}
pub(crate) use with_vectors;

/// The top bit of each word.
#[inline(always)]
pub fn signs(words: &[u32; 32]) -> u32 {
    let [a, b, c, d, e, f, g, h]: [__m128i; 8] = zerocopy::transmute!(*words);
    // SAFETY: every x86-64 processor has SSE2.
    let half = inlined!(|a, b, c, d| unsafe {
        _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(a, b), _mm_packs_epi32(c, d))) as u32
    });
    half(a, b, c, d) | half(e, f, g, h) << u16::BITS
}

/// Hints that `address`, which need not be valid, will soon be read.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
}

/// Gives this thread IEEE arithmetic until dropped. Threads inherit flush-to-zero and the rounding
/// mode from their creator, and the program around us may have changed either.
pub struct IeeeMode {
    saved: u32,
}

impl IeeeMode {
    const DEFAULT_MXCSR: u32 = 0x1f80;

    pub fn enter() -> Self {
        let mut saved = 0;
        // SAFETY: both operands are valid words, and the new state is the one that Rust assumes.
        unsafe {
            asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut saved, in(reg) &Self::DEFAULT_MXCSR)
        };
        Self { saved }
    }
}

impl Drop for IeeeMode {
    fn drop(&mut self) {
        // SAFETY: this restores the state that the caller had.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &self.saved) };
    }
}
