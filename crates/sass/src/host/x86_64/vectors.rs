//! The vectors of AVX2 and of AVX-512.
//!
//! Their methods are sound because only `with_vectors!` names these types, on a host that has the
//! instructions.

use std::arch::x86_64::*;
use std::mem::transmute;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::host::{HostVector, QUAD, RUN};
use crate::lanes::{LANES, Mask};

/// Words, aligned as a vector, which they pass for in intrinsics.
macro_rules! vector {
    ($name:ident($words:literal, $bytes:literal): $singles:ty, $doubles:ty;
     $splat:ident $fuse:ident $multiply:ident $add:ident $dot:ident
     $low_words:ident $high_words:ident $low_pairs:ident $high_pairs:ident;
     [$($method:ident $intrinsic:ident),*] $($own:tt)*) => {
        #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
        #[repr(C, align($bytes))]
        pub struct $name([u32; $words]);

        #[expect(clippy::missing_transmute_annotations, reason = "all are vectors of one size")]
        impl HostVector for $name {
            const WORDS: usize = $words;

            #[inline(always)]
            fn splat(word: u32) -> Self {
                // SAFETY: see the module.
                unsafe { transmute($splat(word as i32)) }
            }

            #[inline(always)]
            fn transpose(rows: [Self; QUAD]) -> [Self; QUAD] {
                // SAFETY: see the module.
                unsafe {
                    let [a, b, c, d]: [$singles; QUAD] = transmute(rows);
                    let pairs = [$low_words(a, b), $low_words(c, d), $high_words(a, b), $high_words(c, d)];
                    let [a, b, c, d]: [$doubles; QUAD] = transmute(pairs);
                    transmute([$low_pairs(a, b), $high_pairs(a, b), $low_pairs(c, d), $high_pairs(c, d)])
                }
            }

            #[inline(always)]
            fn add_exact_product(self, a: Self, b: Self) -> Self {
                // SAFETY: see the module.
                unsafe { transmute($fuse(transmute(a), transmute(b), transmute(self))) }
            }

            #[inline(always)]
            fn add_product(self, a: Self, b: Self) -> Self {
                // SAFETY: see the module.
                unsafe { transmute($add($multiply(transmute(a), transmute(b)), transmute(self))) }
            }

            #[inline(always)]
            fn add_dot_halves(self, a: Self, b: Self) -> Self {
                // SAFETY: see the module.
                self.plus(unsafe { transmute($dot(transmute(a), transmute(b))) })
            }

            $(
                #[inline(always)]
                fn $method(self, other: Self) -> Self {
                    // SAFETY: see the module.
                    unsafe { transmute($intrinsic(transmute(self), transmute(other))) }
                }
            )*

            $($own)*
        }
    };
}

vector! {
    Avx2(8, 32): __m256, __m256d;
    _mm256_set1_epi32 _mm256_fmadd_ps _mm256_mul_ps _mm256_add_ps _mm256_madd_epi16
    _mm256_unpacklo_ps _mm256_unpackhi_ps _mm256_unpacklo_pd _mm256_unpackhi_pd;
    [plus _mm256_add_epi32, minus _mm256_sub_epi32, times _mm256_mullo_epi32, and _mm256_and_si256,
     or _mm256_or_si256, max _mm256_max_epu32, shift_left _mm256_sllv_epi32,
     shift_right _mm256_srlv_epi32, shift_right_signed _mm256_srav_epi32]

    const LOOK_UPS: usize = 1;

    #[inline(always)]
    fn is_zero(self) -> bool {
        // SAFETY: see the module.
        unsafe { _mm256_testz_si256(transmute(self), transmute(self)) != 0 }
    }

    #[inline(always)]
    fn keep(self, mask: Mask) -> Self {
        let bits = Self([1, 2, 4, 8, 16, 32, 64, 128]);
        // SAFETY: see the module.
        self.and(unsafe { transmute(_mm256_cmpeq_epi32(transmute(bits.and(Self::splat(mask))), transmute(bits))) })
    }

    #[inline(always)]
    fn from_runs(run: impl Fn(usize) -> [u32; RUN]) -> Self {
        Self(run(0))
    }

    #[inline(always)]
    fn from_quads(quad: impl Fn(usize) -> [u32; QUAD]) -> Self {
        // SAFETY: see the module.
        unsafe { transmute(_mm256_setr_m128i(transmute(quad(0)), transmute(quad(1)))) }
    }

    #[inline(always)]
    fn look_up(self, table: &[u32; LANES]) -> Self {
        // SAFETY: see the module.
        unsafe {
            let (indices, runs): (__m256i, [__m256; 4]) = (transmute(self), transmute(*table));
            let within = inlined!(|run: usize| _mm256_permutevar8x32_ps(runs[run], indices));
            // A blend looks at the top bit. The two bits above an index's lowest three pick its run.
            let is_odd = transmute(_mm256_slli_epi32::<28>(indices));
            let is_upper = transmute(_mm256_slli_epi32::<27>(indices));
            let lower = _mm256_blendv_ps(within(0), within(1), is_odd);
            transmute(_mm256_blendv_ps(lower, _mm256_blendv_ps(within(2), within(3), is_odd), is_upper))
        }
    }

    #[inline(always)]
    fn single_of_half(self) -> Self {
        // SAFETY: see the module.
        unsafe {
            let halves = _mm256_and_si256(transmute(self), _mm256_set1_epi32(u16::MAX.into()));
            let [first, second]: [__m128i; 2] = transmute(halves);
            transmute(_mm256_cvtph_ps(_mm_packus_epi32(first, second)))
        }
    }
}

vector! {
    Avx512(16, 64): __m512, __m512d;
    _mm512_set1_epi32 _mm512_fmadd_ps _mm512_mul_ps _mm512_add_ps _mm512_madd_epi16
    _mm512_unpacklo_ps _mm512_unpackhi_ps _mm512_unpacklo_pd _mm512_unpackhi_pd;
    [plus _mm512_add_epi32, minus _mm512_sub_epi32, times _mm512_mullo_epi32, and _mm512_and_si512,
     or _mm512_or_si512, max _mm512_max_epu32, shift_left _mm512_sllv_epi32,
     shift_right _mm512_srlv_epi32, shift_right_signed _mm512_srav_epi32]

    const LOOK_UPS: usize = 8;

    #[inline(always)]
    fn is_zero(self) -> bool {
        // SAFETY: see the module.
        unsafe { _mm512_test_epi32_mask(transmute(self), transmute(self)) == 0 }
    }

    #[inline(always)]
    fn keep(self, mask: Mask) -> Self {
        // SAFETY: see the module.
        unsafe { transmute(_mm512_maskz_mov_epi32(mask as u16, transmute(self))) }
    }

    #[inline(always)]
    fn select(self, bit: u32, set: Self, clear: Self) -> Self {
        // SAFETY: see the module.
        unsafe {
            let has_bit = _mm512_test_epi32_mask(transmute(self), transmute(Self::splat(bit)));
            transmute(_mm512_mask_blend_epi32(has_bit, transmute(clear), transmute(set)))
        }
    }

    #[inline(always)]
    fn from_runs(run: impl Fn(usize) -> [u32; RUN]) -> Self {
        // SAFETY: see the module.
        unsafe {
            let first = _mm512_castsi256_si512(transmute(run(0)));
            transmute(_mm512_inserti64x4::<1>(first, transmute(run(1))))
        }
    }

    #[inline(always)]
    fn from_quads(quad: impl Fn(usize) -> [u32; QUAD]) -> Self {
        // SAFETY: see the module.
        unsafe {
            let all = _mm512_castsi128_si512(transmute(quad(0)));
            let all = _mm512_inserti32x4::<1>(all, transmute(quad(1)));
            let all = _mm512_inserti32x4::<2>(all, transmute(quad(2)));
            transmute(_mm512_inserti32x4::<3>(all, transmute(quad(3))))
        }
    }

    #[inline(always)]
    fn look_up(self, table: &[u32; LANES]) -> Self {
        // SAFETY: see the module.
        unsafe {
            let [lower, upper]: [__m512i; 2] = transmute(*table);
            transmute(_mm512_permutex2var_epi32(lower, transmute(self), upper))
        }
    }

    #[inline(always)]
    fn single_of_half(self) -> Self {
        // SAFETY: see the module.
        unsafe { transmute(_mm512_cvtph_ps(_mm512_cvtepi32_epi16(transmute(self)))) }
    }
}
