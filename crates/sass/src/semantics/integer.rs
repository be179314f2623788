//! Integer arithmetic.
//!
//! A negated operand is its complement plus one, and the one counts towards the carry. In the
//! extended (`.X`) forms, which continue a wider sum, it is the complement alone.

use super::packed::{self, Elements};
use super::{Builder, Semantics, wide};
use crate::inst::Sign;
use crate::lanes::fill;
use crate::operations::{Primitives, Vector};
use crate::registers::{Pred, PredDst, RegisterFile, Src};

const LOW_HALF: u32 = 0xffff;

/// Whether the instruction is extended, and the carry that it then adds.
pub fn carry_in(op: &mut Builder) -> (bool, Pred) {
    (op.has("X"), op.optional_pred().unwrap_or(Pred::FALSE))
}

fn signed(op: &mut Builder) -> bool {
    !op.has("U32")
}

pub fn iadd3(op: &mut Builder) -> Semantics {
    if op.has("64") {
        return wide::iadd3(op);
    }
    let (dst, terms) = (op.dst(), [op.term(), op.term(), op.term()]);
    let (negated, [a, b, c]) = (terms.each_ref().map(|term| term.1), terms.map(|term| term.0));
    let [flip_a, flip_b, flip_c] = negated.map(fill);
    let ((extended, first_in), (_, second_in)) = (carry_in(op), carry_in(op));
    let carries = [op.pred_dst(), op.pred_dst()];
    let ones = if extended { 0 } else { negated.into_iter().map(u32::from).sum() };
    if !extended && carries == [PredDst::DISCARD; 2] {
        return compilable!(op, |r| {
            let (a, b, c) = (r.read(&a) ^ flip_a, r.read(&b) ^ flip_b, r.read(&c) ^ flip_c);
            r.set(dst, a + b + c + ones);
        });
    }
    // The lower and the upper word of a 64-bit sum, which most addresses are.
    if negated == [false; 3] && carries[1] == PredDst::DISCARD {
        if !extended {
            return compilable!(op, |r| {
                let (b, c) = (r.read(&b), r.read(&c));
                let partial = r.read(&a) + b;
                let sum = partial + c;
                r.set(dst, sum);
                r.set_pred(carries[0], (partial.is_below(b) | sum.is_below(c)).mask());
            });
        } else if carries[0] == PredDst::DISCARD && second_in == Pred::FALSE {
            return compilable!(op, |r| r
                .set(dst, r.read(&a) + r.read(&b) + r.read(&c) - r.condition(first_in)));
        }
    }
    compilable!(op, |r| {
        let (a, b, c) = (r.read(&a) ^ flip_a, r.read(&b) ^ flip_b, r.read(&c) ^ flip_c);
        let ones = r.splat(ones) - r.condition(first_in) - r.condition(second_in);
        let count = &mut r.splat(0);
        r.set(dst, a.add_counting(b, count).add_counting(c, count).add_counting(ones, count));
        r.set_pred(carries[0], !count.equals(0).mask());
        if carries[1] != PredDst::DISCARD {
            r.set_pred(carries[1], !count.is_less(2).mask());
        }
    })
}

/// A sum of two has no second carry, so it is that of three with a zero.
pub fn iadd(op: &mut Builder) -> Semantics {
    if op.has("64") { wide::iadd(op) } else { iadd3(op) }
}

pub fn viadd(op: &mut Builder) -> Semantics {
    let types =
        [(32, false), (32, false), (16, false), (32, true), (16, true), (8, false), (8, true)];
    let (width, signed) = op.select("- 32 16x2 S32 S16x2 U8x4 S8x4", &types);
    if width == 8 || op.inst.has("ISAT") || op.inst.operands[1].sign != Sign::Plain {
        return packed::sum(op, Elements { width, signed });
    }
    let (dst, a, (b, negated)) = (op.dst(), op.src(), op.term());
    compilable!(op, |r| r
        .set(dst, add_words_or_halves(r.read(&a), r.read(&b), negated, width == 16)))
}

/// `a + b` or `a - b`, in each word or, if `packed`, in each 16-bit half.
#[inline(always)]
fn add_words_or_halves<V: Vector>(a: V, b: V, subtracts: bool, packed: bool) -> V {
    let sum = inlined!(|a: V, b: V| if subtracts { a - b } else { a + b });
    if packed { sum(a, b) & LOW_HALF | sum(a >> 16, b >> 16) << 16 } else { sum(a, b) }
}

/// Shifts `c:a` left and adds `b` to its low word, or with `.HI` to its high word.
pub fn lea(op: &mut Builder) -> Semantics {
    let (upper, sign_extend) = (op.has("HI"), op.has("SX32"));
    let (dst, (a, negates_a), (b, negates_b)) = (op.dst(), op.term(), op.term());
    let c = if upper && !sign_extend { op.src() } else { Src::ZERO };
    let (shift, negated) = (op.number(), [negates_a, negates_b]);
    let [flip_a, flip_b] = negated.map(fill);
    let ((extended, carry_in), carry_out) = (carry_in(op), op.pred_dst());
    let ones = if extended { 0 } else { negated.into_iter().map(u32::from).sum() };
    compilable!(op, |r| {
        let (a, b) = (r.read(&a), r.read(&b) ^ flip_b);
        let shifted = match (upper, sign_extend) {
            (false, _) => a << shift,
            (true, false) => r.read(&c) << shift | a >> (u32::BITS - shift),
            (true, true) => a.shr_signed(u32::BITS - shift),
        } ^ flip_a;
        let ones = if extended { r.condition(carry_in) & 1 } else { r.splat(ones) };
        if carry_out == PredDst::DISCARD {
            r.set(dst, shifted + b + ones);
        } else {
            let count = &mut r.splat(0);
            r.set(dst, shifted.add_counting(b, count).add_counting(ones, count));
            r.set_pred(carry_out, !count.equals(0).mask());
        }
    })
}

pub fn imad(op: &mut Builder) -> Semantics {
    let high_only = op.has("HI");
    if high_only || op.has("WIDE") {
        return multiply_wide(op, high_only);
    }
    let (dst, [a, b], (c, negated)) = (op.dst(), op.sources(), op.term());
    let (extended, carry_in) = carry_in(op);
    let (flip, one) = (fill(negated), u32::from(negated));
    if extended {
        return compilable!(op, |r| r
            .set(dst, r.read(&a) * r.read(&b) + (r.read(&c) ^ flip) - r.condition(carry_in)));
    }
    compilable!(op, |r| r.set(dst, r.read(&a) * r.read(&b) + (r.read(&c) ^ flip) + one))
}

/// A 64-bit product plus a 64-bit addend, or only the high word of that.
fn multiply_wide(op: &mut Builder, high_only: bool) -> Semantics {
    let (dst, [a, b], (c, negated), signed) = (op.dst(), op.sources(), op.wide_term(), signed(op));
    let ((extended, carry_in), carry_out) = (carry_in(op), op.pred_dst());
    let plain = !negated && !extended && carry_out == PredDst::DISCARD;
    compilable!(op, |r| {
        let (product, c) = (r.read(&a).multiply_wide(r.read(&b), signed), r.read_pairs(&c));
        let sum = if plain {
            product.plus(c)
        } else {
            let ones = if extended { r.condition(carry_in) & 1 } else { r.splat(negated.into()) };
            let count = &mut r.splat(0);
            let sum = product.add_counting(c.flipped(fill(negated)), ones, count);
            r.set_pred(carry_out, !count.equals(0).mask());
            sum
        };
        if high_only { r.set(dst, sum.high) } else { r.set_pairs(dst, sum) }
    })
}

#[inline(always)]
fn magnitude<V: Vector>(value: V) -> V {
    (value ^ value.is_negative()) - value.is_negative()
}

pub fn iabs(op: &mut Builder) -> Semantics {
    let (dst, b) = (op.dst(), op.src());
    compilable!(op, |r| r.set(dst, magnitude(r.read(&b))))
}

/// Element `index` of the `width`-bit elements of `word`.
#[inline(always)]
pub fn element(word: u32, width: u32, index: u32, signed: bool) -> i32 {
    let top = word << (32 - width * (index + 1));
    if signed { top as i32 >> (32 - width) } else { (top >> (32 - width)) as i32 }
}

/// The dot product of four bytes with four bytes, or of two halves with two bytes.
pub fn idp(op: &mut Builder) -> Semantics {
    let (dst, [a, b, c], halves) = (op.dst(), op.sources(), op.select("4A 2A", &[false, true]));
    let upper = halves && op.select("LO HI", &[false, true]);
    let [a_signed, b_signed] =
        [(); 2].map(|()| op.select("U8 S8 U16 S16", &[false, true, false, true]));
    if halves {
        let start = 2 * u32::from(upper);
        return compilable!(op, |r| {
            let (a, b) = (r.read(&a), r.read(&b));
            let first = a.element(16, 0, a_signed) * b.element(8, start, b_signed);
            let second = a.element(16, 1, a_signed) * b.element(8, start + 1, b_signed);
            r.set(dst, r.read(&c) + first + second);
        });
    }
    compilable!(op, |r| {
        let ([a_even, a_odd], [b_even, b_odd]) =
            (bytes_as_halves(r.read(&a), a_signed), bytes_as_halves(r.read(&b), b_signed));
        r.set(dst, r.read(&c) + (a_even.dot_halves(b_even) + a_odd.dot_halves(b_odd)));
    })
}

/// The even bytes of each word, and the odd ones, extended to 16 bits.
#[inline(always)]
pub fn bytes_as_halves<V: Vector>(words: V, signed: bool) -> [V; 2] {
    const EVEN_BYTES: u32 = 0x00ff_00ff;
    match signed {
        true => [(words << 8).upper_bytes_signed(), words.upper_bytes_signed()],
        false => [words & EVEN_BYTES, words >> 8 & EVEN_BYTES],
    }
}

pub fn vabsdiff(op: &mut Builder) -> Semantics {
    let (dst, [a, b, c], bias) = (op.dst(), op.sources(), u32::from(signed(op)) << 31);
    compilable!(op, |r| {
        let (a, b) = (r.read(&a) ^ bias, r.read(&b) ^ bias);
        r.set(dst, a.max(b) - a.min(b) + r.read(&c));
    })
}

pub fn vabsdiff4(op: &mut Builder) -> Semantics {
    let (dst, [a, b, c], signed, accumulate) =
        (op.dst(), op.sources(), !op.has("U8"), op.has("ACC"));
    compilable!(op, |r| {
        let (a, b) = (r.read(&a), r.read(&b));
        let mut result = if accumulate { r.read(&c) } else { r.splat(0) };
        for index in 0..4 {
            let difference = magnitude(a.element(8, index, signed) - b.element(8, index, signed));
            result = result + (difference << if accumulate { 0 } else { 8 * index });
        }
        r.set(dst, result);
    })
}

/// The modifiers of the minimum and maximum instructions. Their predicate picks the minimum.
#[derive(Clone, Copy)]
struct Extremum {
    signed: bool,
    /// Two 16-bit values in each word.
    packed: bool,
    /// Negative results become 0.
    relu: bool,
}

impl Extremum {
    fn take(op: &mut Builder) -> Self {
        let types = [(false, false), (true, false), (true, false), (false, true), (true, true)];
        let (signed, packed) = op.select("U32 - S32 U16x2 S16x2", &types);
        Self { signed, packed, relu: op.has("RELU") }
    }

    /// The bits of the result that come from `a`: the whole word, or either half.
    #[inline(always)]
    fn picks_a<V: Vector>(self, a: V, b: V, minimum: V) -> V {
        let wins = inlined!(|a: V, b: V| a.equals(b) | !(a.compare(b, self.signed) ^ minimum));
        if self.packed {
            wins(a << 16, b << 16) & LOW_HALF | wins(a & !LOW_HALF, b & !LOW_HALF) & !LOW_HALF
        } else {
            wins(a, b)
        }
    }

    #[inline(always)]
    fn of<V: Vector>(self, a: V, b: V, minimum: V) -> V {
        let result = match (self.packed, self.signed) {
            (true, _) => self.picks_a(a, b, minimum).select(a, b),
            (false, true) => minimum.select(a.min_signed(b), a.max_signed(b)),
            (false, false) => minimum.select(a.min(b), a.max(b)),
        };
        match (self.relu, self.packed) {
            (false, _) => result,
            (true, false) => result & !result.is_negative(),
            (true, true) => {
                result
                    & !((result << 16).is_negative() & LOW_HALF | result.is_negative() & !LOW_HALF)
            }
        }
    }
}

pub fn imnmx(op: &mut Builder) -> Semantics {
    // sm_120 has a last predicate, which is always false.
    let mut conditions =
        op.inst.operands.iter().filter(|it| !it.is_written && Pred::of(it).is_some());
    if let Some(spare) = conditions.nth(1).filter(|it| Pred::of(it) == Some(Pred::FALSE)) {
        op.operand(|it| std::ptr::eq(it, spare).then_some(()));
    }
    if let Some(signed) = wide::signedness(op) {
        return wide::imnmx(op, signed);
    }
    if let Some(signed) = op.select("- U8x4 S8x4", &[None, Some(false), Some(true)]) {
        return packed::extremum(op, Elements { width: 8, signed });
    }
    let (extremum, picked) = (Extremum::take(op), [op.pred_dst(), op.pred_dst()]);
    let (dst, a, b, minimum) = (op.dst(), op.src(), op.src(), op.pred());
    compilable!(op, |r| {
        let (a, b, minimum) = (r.read(&a), r.read(&b), r.condition(minimum));
        r.set(dst, extremum.of(a, b, minimum));
        if picked != [PredDst::DISCARD; 2] {
            let picks_a = extremum.picks_a(a, b, minimum);
            r.set_pred(picked[0], (picks_a << 16).is_negative().mask());
            r.set_pred(picked[1], picks_a.is_negative().mask());
        }
    })
}

pub fn vimnmx3(op: &mut Builder) -> Semantics {
    let (dst, [a, b, c], extremum, minimum) =
        (op.dst(), op.sources(), Extremum::take(op), op.pred());
    compilable!(op, |r| {
        let minimum = r.condition(minimum);
        r.set(dst, extremum.of(extremum.of(r.read(&a), r.read(&b), minimum), r.read(&c), minimum));
    })
}

pub fn viaddmnmx(op: &mut Builder) -> Semantics {
    let (dst, a, (b, negated), c) = (op.dst(), op.src(), op.term(), op.src());
    let (extremum, minimum) = (Extremum::take(op), op.pred());
    compilable!(op, |r| {
        let sum = add_words_or_halves(r.read(&a), r.read(&b), negated, extremum.packed);
        r.set(dst, extremum.of(sum, r.read(&c), r.condition(minimum)));
    })
}
