//! The operations on a warp's lanes that arithmetic is written in.
//!
//! Each works on all 32 lanes alike and has no branch, so each is a few vector instructions of the
//! host. Code that is generic over [`Vector`] computes at once on [`Lanes`], and on symbolic values it
//! records what it would compute, for [the compiler](crate::compile).
//!
//! Integers wrap. A condition has all bits set in the lanes where it holds, and none elsewhere. An
//! operand may be one `u32`, which stands for that value in every lane.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Shl, Shr, Sub};

use crate::host::signs;
use crate::lanes::{Lanes, Mask, fill, has, high};
use crate::numeric::{Format, Rounding, SIGN_F32, canonical, dot_halves};

/// A value for each lane.
pub trait Operand<V>: Copy {
    /// As a vector of the same kind as `model`.
    fn like(self, model: V) -> V;
}

impl<V: Vector> Operand<V> for V {
    #[inline(always)]
    fn like(self, _: V) -> V {
        self
    }
}

impl<V: Vector> Operand<V> for u32 {
    #[inline(always)]
    fn like(self, model: V) -> V {
        model.filled(self)
    }
}

/// A vector that stands for a computation.
pub trait Symbolic: Vector {
    fn apply(primitive: Primitive, operands: &[Self]) -> Self;
}

/// Defines the primitives from what each does to one lane.
macro_rules! primitives {
    ($($(#[$doc:meta])* $variant:ident $method:ident |$own:ident $(, $other:ident)*| $value:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Primitive { $($variant),* }

        impl Primitive {
            /// The result for one lane.
            pub fn of(self, operands: &[u32]) -> u32 {
                match (self, operands) {
                    $((Self::$variant, &[$own $(, $other)*]) => $value,)*
                    _ => unreachable!("{self:?} does not take {} operands", operands.len()),
                }
            }
        }

        pub trait Primitives: Copy {
            $($(#[$doc])* fn $method(self $(, $other: impl Operand<Self>)*) -> Self;)*
        }

        impl Primitives for Lanes {$(
            #[inline(always)]
            fn $method(self $(, $other: impl Operand<Self>)*) -> Self {
                $(let $other = $other.like(self);)*
                lanes!(|l| {
                    let $own = self[l];
                    $(let $other = $other[l];)*
                    $value
                })
            }
        )*}

        impl<S: Symbolic> Primitives for S {$(
            fn $method(self $(, $other: impl Operand<Self>)*) -> Self {
                S::apply(Primitive::$variant, &[self $(, $other.like(self))*])
            }
        )*}
    };
}

#[inline(always)]
fn single(bits: u32) -> f32 {
    f32::from_bits(bits)
}

/// Applies `change` to each half of a word.
#[inline(always)]
fn each_half(word: u32, change: impl Fn(u16) -> u16) -> u32 {
    u32::from(change(word as u16)) | u32::from(change((word >> 16) as u16)) << 16
}

/// A selector of [`Primitives::pick_bytes`] that gives a zero byte.
pub const NO_BYTE: u8 = 0x80;

primitives! {
    Add wrapping_add |a, b| a.wrapping_add(b);
    Sub wrapping_sub |a, b| a.wrapping_sub(b);
    Mul wrapping_mul |a, b| a.wrapping_mul(b);
    /// The upper word of the product.
    MulHigh multiply_high |a, b| high(u64::from(a) * u64::from(b));
    MulHighSigned multiply_high_signed |a, b| high((i64::from(a as i32) * i64::from(b as i32)) as u64);
    And and |a, b| a & b;
    Or or |a, b| a | b;
    Xor xor |a, b| a ^ b;
    /// A shift by 32 or more gives zero.
    Shl shift_left |a, amount| a.unbounded_shl(amount);
    Shr shift_right |a, amount| a.unbounded_shr(amount);
    /// Shifts in copies of the sign.
    ShrSigned shr_signed |a, amount| (a as i32 >> amount.min(31)) as u32;
    Min min |a, b| a.min(b);
    Max max |a, b| a.max(b);
    MinSigned min_signed |a, b| (a as i32).min(b as i32) as u32;
    MaxSigned max_signed |a, b| (a as i32).max(b as i32) as u32;

    Equals equals |a, b| fill(a == b);
    /// Less, as unsigned integers.
    Below is_below |a, b| fill(a < b);
    /// Less, as signed integers.
    Less is_less |a, b| fill((a as i32) < b as i32);

    /// Each byte of `selectors` is the number of a byte of this word, or [`NO_BYTE`].
    PickBytes pick_bytes |a, selectors| {
        let byte = |at: u32| a.unbounded_shr((selectors >> at & 0xff) << 3) << 24 >> (24 - at);
        byte(0) | byte(8) | byte(16) | byte(24)
    };
    /// Replaces each half by its upper byte, with the sign extended.
    UpperBytesSigned upper_bytes_signed |a| each_half(a, |half| (half as i16 >> 8) as u16);
    /// The sum of the products of the signed halves.
    DotHalves dot_halves |a, b| dot_halves(a, b);

    /// Singles round to nearest, and give the one NaN that the hardware gives.
    AddSingles add_singles |a, b| canonical(single(a) + single(b));
    SubSingles subtract_singles |a, b| canonical(single(a) - single(b));
    MulSingles multiply_singles |a, b| canonical(single(a) * single(b));
    DivSingles divide_singles |a, b| canonical(single(a) / single(b));
    FuseSingles fuse_singles |a, b, c| canonical(single(a).mul_add(single(b), single(c)));
    Root root |a| canonical(single(a).sqrt());
    RoundNearest round_nearest |a| canonical(single(a).round_ties_even());
    RoundDown round_down |a| canonical(single(a).floor());
    RoundUp round_up |a| canonical(single(a).ceil());
    RoundToZero round_to_zero |a| canonical(single(a).trunc());
    /// Replaces subnormal singles by zeros.
    Flush flush_singles |a| Format::F32.flush(a);
    Negate negate_singles |a| a ^ SIGN_F32;
    Absolute absolute_singles |a| a & !SIGN_F32;
    /// No comparison holds for a NaN.
    SinglesEqual singles_equal |a, b| fill(single(a) == single(b));
    SinglesLess singles_less |a, b| fill(single(a) < single(b));
    SinglesAtMost singles_at_most |a, b| fill(single(a) <= single(b));

    SingleOfSigned single_of_signed |a| (a as i32 as f32).to_bits();
    /// Rounds toward zero. What is out of range, or a NaN, gives the least integer.
    SignedOfSingle signed_of_single |a| {
        if single(a).abs() < SIGN_F32 as f32 { single(a) as i32 as u32 } else { SIGN_F32 }
    };
    /// From the lower half of the word.
    SingleOfHalf single_of_half |a| canonical(Format::F16.decode_single(a));
    HalfOfSingle half_of_single |a| Format::F16.encode_single(single(a));
}

impl Primitive {
    /// Whether its result is a single that may be a NaN, which is then the hardware's.
    pub fn gives_canonical_nan(self) -> bool {
        use Primitive::*;
        matches!(
            self,
            AddSingles
                | SubSingles
                | MulSingles
                | DivSingles
                | FuseSingles
                | Root
                | RoundNearest
                | RoundDown
                | RoundUp
                | RoundToZero
                | SingleOfHalf
        )
    }
}

/// Gives a [`Vector`] its operators.
macro_rules! operators {
    ($vector:ty) => {
        operators!($vector: Add add wrapping_add, Sub sub wrapping_sub, Mul mul wrapping_mul,
            BitAnd bitand and, BitOr bitor or, BitXor bitxor xor, Shl shl shift_left,
            Shr shr shift_right);

        impl std::ops::Not for $vector {
            type Output = Self;

            #[inline(always)]
            fn not(self) -> Self {
                self ^ u32::MAX
            }
        }
    };
    ($vector:ty: $($operator:ident $method:ident $primitive:ident),*) => {$(
        impl<T: $crate::operations::Operand<Self>> std::ops::$operator<T> for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                self.$primitive(other)
            }
        }
    )*};
}
pub(crate) use operators;

operators!(Lanes);

/// A function of three bits.
#[derive(Clone, Copy)]
pub struct TruthTable {
    /// Bit `4a + 2b + c` is the result for those inputs.
    pub rows: u8,
    /// As a sum of products: entry `i` is all ones if the product of the inputs in `i` is a term.
    terms: [u32; 8],
}

impl TruthTable {
    pub fn new(rows: u32) -> Self {
        let term = |inputs: usize| {
            let subsets = (0..8).filter(|subset| subset & !inputs == 0);
            fill(subsets.filter(|&subset| has(rows, subset)).count() % 2 == 1)
        };
        Self { rows: rows as u8, terms: std::array::from_fn(term) }
    }
}

/// The lanes of a register, or of a predicate. With a predicate, a `u32` has all bits set or none.
pub trait Bits:
    Copy
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + BitAnd<u32, Output = Self>
    + BitOr<u32, Output = Self>
    + BitXor<u32, Output = Self>
{
    /// Applies a function to each bit of three values.
    #[inline(always)]
    fn look_up(table: &TruthTable, a: Self, b: Self, c: Self) -> Self {
        let t = &table.terms;
        (c & t[1] ^ t[0] ^ b & (c & t[3] ^ t[2])) ^ a & (c & t[5] ^ t[4] ^ b & (c & t[7] ^ t[6]))
    }
}

impl Bits for Mask {}
impl Bits for Lanes {}

/// A word for each lane. The provided methods are made of the primitives.
pub trait Vector:
    Primitives
    + Bits
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Shl<Output = Self>
    + Shr<Output = Self>
    + Add<u32, Output = Self>
    + Sub<u32, Output = Self>
    + Mul<u32, Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    /// A predicate.
    type Mask: Bits;

    /// Another vector, with `value` in every lane.
    fn filled(self, value: u32) -> Self;

    /// The lanes in which this condition holds.
    fn mask(self) -> Self::Mask;

    /// The condition that holds in the lanes of `mask`.
    fn condition(mask: Self::Mask) -> Self;

    /// Takes each bit from `set` or from `clear`, as this condition says.
    #[inline(always)]
    fn select(self, set: impl Operand<Self>, clear: impl Operand<Self>) -> Self {
        let (set, clear) = (set.like(self), clear.like(self));
        clear ^ (set ^ clear) & self
    }

    #[inline(always)]
    fn is_negative(self) -> Self {
        self.shr_signed(31)
    }

    #[inline(always)]
    fn is_nan(self) -> Self {
        !self.singles_equal(self)
    }

    #[inline(always)]
    fn compare(self, other: Self, signed: bool) -> Self {
        if signed { self.is_less(other) } else { self.is_below(other) }
    }

    #[inline(always)]
    fn multiply_wide(self, other: Self, signed: bool) -> Pairs<Self> {
        let high =
            if signed { self.multiply_high_signed(other) } else { self.multiply_high(other) };
        Pairs { low: self * other, high }
    }

    /// Adds, and counts each overflow in `carries`.
    #[inline(always)]
    fn add_counting(self, other: Self, carries: &mut Self) -> Self {
        let sum = self + other;
        *carries = *carries - sum.is_below(other);
        sum
    }

    /// Element `index` of the `width`-bit elements of each word.
    #[inline(always)]
    fn element(self, width: u32, index: u32, signed: bool) -> Self {
        let top = self << (u32::BITS - width * (index + 1));
        if signed { top.shr_signed(u32::BITS - width) } else { top >> (u32::BITS - width) }
    }

    /// Rounds singles to whole numbers.
    #[inline(always)]
    fn round(self, rounding: Rounding) -> Self {
        match rounding {
            Rounding::Nearest => self.round_nearest(),
            Rounding::Down => self.round_down(),
            Rounding::Up => self.round_up(),
            Rounding::Zero => self.round_to_zero(),
        }
    }

    /// The sum of singles, rounded to odd. That holds enough to round it again, to a half.
    #[inline(always)]
    fn add_singles_to_odd(self, other: Self) -> Self {
        let sum = self.add_singles(other);
        let other_part = sum.subtract_singles(self);
        let own_error = self.subtract_singles(sum.subtract_singles(other_part));
        let error = own_error.add_singles(other.subtract_singles(other_part));
        let inexact = self.filled(0).singles_less(error.absolute_singles());
        let overshot = inexact & (error ^ sum).is_negative();
        (sum + overshot) | inexact & 1
    }
}

impl Vector for Lanes {
    type Mask = Mask;

    #[inline(always)]
    fn filled(self, value: u32) -> Self {
        Self::splat(value)
    }

    #[inline(always)]
    fn mask(self) -> Mask {
        signs(&self)
    }

    #[inline(always)]
    fn condition(mask: Mask) -> Self {
        lanes!(|l| fill(has(mask, l)))
    }
}

/// A 64-bit integer in each lane.
#[derive(Clone, Copy)]
pub struct Pairs<V> {
    pub low: V,
    pub high: V,
}

impl<V: Vector> Pairs<V> {
    /// Applies the same exclusive or to both words.
    #[inline(always)]
    pub fn flipped(self, bits: u32) -> Self {
        Self { low: self.low ^ bits, high: self.high ^ bits }
    }

    /// Adds `other` and a few `ones`, and counts each overflow in `carries`.
    #[inline(always)]
    pub fn add_counting(self, other: Self, ones: V, carries: &mut V) -> Self {
        let mut middle = ones.filled(0);
        let low = self.low.add_counting(other.low, &mut middle).add_counting(ones, &mut middle);
        let high = self.high.add_counting(other.high, carries).add_counting(middle, carries);
        Self { low, high }
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        let low = self.low + other.low;
        Self { low, high: self.high + other.high - low.is_below(other.low) }
    }

    #[inline(always)]
    pub fn equals(self, other: Self) -> V {
        self.low.equals(other.low) & self.high.equals(other.high)
    }

    #[inline(always)]
    pub fn is_less(self, other: Self, signed: bool) -> V {
        let decided = self.high.compare(other.high, signed);
        decided | self.high.equals(other.high) & self.low.is_below(other.low)
    }

    #[inline(always)]
    pub fn select(condition: V, set: Self, clear: Self) -> Self {
        Self {
            low: condition.select(set.low, clear.low),
            high: condition.select(set.high, clear.high),
        }
    }
}
