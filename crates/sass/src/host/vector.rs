//! One vector register of the host, for the loops that move data across lanes. The compiler does not
//! vectorise those well by itself.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::lanes::{LANE_NUMBERS, LANES, Mask, fill, has};
use crate::numeric::{Format, dot_halves};

/// Words in 16 bytes, within which the host shuffles cheaply.
pub const QUAD: usize = 4;
/// Neighbouring lanes that tend to reach memory together, even in a narrow block.
pub const RUN: usize = 8;

/// Defines methods from what each does to one pair of words.
macro_rules! lanewise {
    ($($name:ident |$a:ident, $b:ident| $value:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, other: Self) -> Self {
            self.zip(other, inlined!(|$a: u32, $b: u32| $value))
        }
    )*};
}

/// [`Self::WORDS`] words. Code names an implementation only through `with_vectors!`, which has
/// checked that the host has its instructions.
pub trait HostVector: Copy + FromBytes + IntoBytes + Immutable {
    /// A whole number of runs, which divides a warp.
    const WORDS: usize;
    /// How many calls of `look_up` for each vector are still quicker than a load for each lane.
    const LOOK_UPS: usize = 0;

    fn from_runs(run: impl Fn(usize) -> [u32; RUN]) -> Self;
    fn from_quads(quad: impl Fn(usize) -> [u32; QUAD]) -> Self;
    fn splat(word: u32) -> Self;

    /// Transposes the four vectors' first quads, as a 4 x 4 matrix, and likewise each later quad.
    fn transpose(rows: [Self; QUAD]) -> [Self; QUAD];

    lanewise! {
        plus |a, b| a.wrapping_add(b);
        minus |a, b| a.wrapping_sub(b);
        times |a, b| a.wrapping_mul(b);
        and |a, b| a & b;
        or |a, b| a | b;
        max |a, b| a.max(b);
        shift_left |a, amount| a.unbounded_shl(amount);
        shift_right |a, amount| a.unbounded_shr(amount);
        shift_right_signed |a, amount| (a as i32 >> amount.min(31)) as u32;
    }

    #[inline(always)]
    fn is_zero(self) -> bool {
        self.words().iter().all(|&word| word == 0)
    }

    /// Zeroes the words that have no bit in `mask`.
    #[inline(always)]
    fn keep(self, mask: Mask) -> Self {
        let lanes = Self::load(&LANE_NUMBERS.0, 0);
        self.zip(lanes, inlined!(|word, lane| word & fill(has(mask, lane as usize))))
    }

    /// Takes each word from `set` or from `clear`, as this vector's word has `bit`.
    #[inline(always)]
    fn select(self, bit: u32, set: Self, clear: Self) -> Self {
        let has_bit = self.map(inlined!(|word: u32| fill(word & bit != 0)));
        set.minus(clear).and(has_bit).plus(clear)
    }

    /// The word of `table` that each word names, modulo the table's length.
    #[inline(always)]
    fn look_up(self, table: &[u32; LANES]) -> Self {
        self.map(inlined!(|index: u32| table[index as usize % LANES]))
    }

    /// The lower half of each word, as a single. A NaN gives any NaN.
    fn single_of_half(self) -> Self;

    /// `a * b + self` in singles, where the product is exact, so that fusing it changes nothing.
    #[inline(always)]
    fn add_exact_product(self, a: Self, b: Self) -> Self {
        self.add_product(a, b)
    }

    /// `a * b + self` in singles, rounded twice.
    fn add_product(self, a: Self, b: Self) -> Self;

    /// Adds the products of the signed halves of `a` and `b`.
    fn add_dot_halves(self, a: Self, b: Self) -> Self;

    #[inline(always)]
    fn words(&self) -> &[u32] {
        <[u32]>::ref_from_bytes(self.as_bytes()).expect("a vector is aligned words")
    }

    /// Vector `index` of some words.
    #[inline(always)]
    fn load(words: &[u32], index: usize) -> Self {
        Self::read_from_bytes(words[index * Self::WORDS..][..Self::WORDS].as_bytes())
            .expect("the sizes are equal")
    }

    #[inline(always)]
    fn store(self, words: &mut [u32], index: usize) {
        words[index * Self::WORDS..][..Self::WORDS].copy_from_slice(self.words());
    }

    #[inline(always)]
    fn quad(&self, index: usize) -> [u32; QUAD] {
        self.words().as_chunks().0[index]
    }

    #[inline(always)]
    fn zip(self, other: Self, combine: impl Fn(u32, u32) -> u32) -> Self {
        let mut result = Self::new_zeroed();
        let words = <[u32]>::mut_from_bytes(result.as_mut_bytes()).expect("aligned words");
        for (at, word) in words.iter_mut().enumerate() {
            *word = combine(self.words()[at], other.words()[at]);
        }
        result
    }

    #[inline(always)]
    fn map(self, change: impl Fn(u32) -> u32) -> Self {
        self.zip(self, inlined!(|word, _| change(word)))
    }
}

/// Whether `stray` gives only zeros for the `enabled` lanes. It takes the number of a vector.
#[inline(always)]
pub fn is_clear<V: HostVector>(enabled: Mask, stray: impl Fn(usize) -> V) -> bool {
    let mut strays = V::splat(0);
    for index in 0..LANES / V::WORDS {
        strays = strays.or(stray(index).keep(enabled >> (index * V::WORDS)));
    }
    strays.is_zero()
}

/// For any host.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Portable([u32; RUN]);

impl Portable {
    #[inline(always)]
    fn from_fn(word: impl Fn(usize) -> u32) -> Self {
        Self(std::array::from_fn(word))
    }
}

impl HostVector for Portable {
    const WORDS: usize = RUN;

    #[inline(always)]
    fn from_runs(run: impl Fn(usize) -> [u32; RUN]) -> Self {
        Self(run(0))
    }

    #[inline(always)]
    fn from_quads(quad: impl Fn(usize) -> [u32; QUAD]) -> Self {
        zerocopy::transmute!([quad(0), quad(1)])
    }

    #[inline(always)]
    fn splat(word: u32) -> Self {
        Self([word; RUN])
    }

    #[inline(always)]
    fn transpose(rows: [Self; QUAD]) -> [Self; QUAD] {
        std::array::from_fn(|column| Self::from_fn(|at| rows[at % QUAD].0[at - at % QUAD + column]))
    }

    #[inline(always)]
    fn single_of_half(self) -> Self {
        self.map(|word| Format::F16.decode_single(word).to_bits())
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        let single = f32::from_bits;
        Self::from_fn(|at| (single(a.0[at]) * single(b.0[at]) + single(self.0[at])).to_bits())
    }

    #[inline(always)]
    fn add_dot_halves(self, a: Self, b: Self) -> Self {
        Self::from_fn(|at| self.0[at].wrapping_add(dot_halves(a.0[at], b.0[at])))
    }
}
