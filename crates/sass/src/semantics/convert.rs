//! Conversions between number formats. Every float passes through a double, which holds it exactly.

use super::compare::BYTES;
use super::double::{DoubleSrc, settle_nan};
use super::float::{Signs, flushes, rounding, rounding_named};
use super::integer::element;
use super::{Builder, Semantics};
use crate::lanes::{LANES, Lanes, per_lane};
use crate::numeric::{Format, Rounding, SIGN_F32, integer_to_f64, integer_to_odd};
use crate::operations::{Primitives, Vector};
use crate::registers::{Reg, RegisterFile, Registers, Src};

/// The names of the directions of rounding to a whole number.
const WHOLE: &str = "- FLOOR CEIL TRUNC";

/// A float type: a narrow format, or `None` for a double.
type FloatType = Option<Format>;

fn float_type(op: &mut Builder) -> FloatType {
    let single = Some(Format::F32);
    op.select("- F32 F16 BF16 F64", &[single, single, Some(Format::F16), Some(Format::BF16), None])
}

/// Whether an integer type is signed, and its width.
fn integer_type(op: &mut Builder) -> (bool, u32) {
    let types = [
        (true, 32),
        (true, 8),
        (true, 16),
        (true, 32),
        (true, 64),
        (false, 8),
        (false, 16),
        (false, 32),
        (false, 64),
    ];
    op.select("- S8 S16 S32 S64 U8 U16 U32 U64", &types)
}

/// A float operand of any type.
enum AnyFloat {
    Narrow { src: Src, format: Format, shift: u32, signs: Signs, flush: bool },
    Double(DoubleSrc),
}

impl AnyFloat {
    fn take(op: &mut Builder, format: FloatType, flush: bool) -> Self {
        let Some(format) = format else {
            return Self::Double(DoubleSrc::take(op));
        };
        let source = op.source("- H1");
        let (signs, shift) = (Signs::of(&source, format.sign()), source.part * format.bits());
        let src = source.wide.low;
        Self::Narrow { src, format, shift, signs, flush: flush && format == Format::F32 }
    }

    fn is_single(&self) -> bool {
        matches!(self, Self::Narrow { format: Format::F32, shift: 0, .. })
    }

    /// The operand, if it `is_single`.
    #[inline(always)]
    fn singles<R: RegisterFile>(&self, r: &R) -> R::Lanes {
        let Self::Narrow { src, signs, flush, .. } = self else { unreachable!("it is a single") };
        let singles = signs.apply_to_singles(r.read(src));
        if *flush { singles.flush_singles() } else { singles }
    }

    #[inline(always)]
    fn get(&self, r: &Registers) -> [f64; LANES] {
        let (src, format, shift, signs, flush) = match *self {
            Self::Narrow { ref src, format, shift, signs, flush } => {
                (src, format, shift, signs, flush)
            }
            Self::Double(ref src) => return src.get(r),
        };
        let raw = r.get(src);
        let bits = lanes!(|l| signs.apply(raw[l] >> shift));
        let bits = lanes!(|l| if flush { format.flush(bits[l]) } else { bits[l] });
        if format == Format::F32 {
            per_lane(|l| f32::from_bits(bits[l]).into())
        } else {
            per_lane(inlined!(|l: usize| format.decode(bits[l])))
        }
    }
}

/// A float result of any type.
#[derive(Clone, Copy)]
struct FloatDst {
    reg: Reg,
    format: FloatType,
    rounding: Rounding,
    flush: bool,
}

impl FloatDst {
    fn take(op: &mut Builder, format: FloatType, rounding: Rounding, flush: bool) -> Self {
        let reg = op.dst();
        Self { reg, format, rounding, flush: flush && format == Some(Format::F32) }
    }

    #[inline(always)]
    fn set(self, r: &mut Registers, values: &[f64; LANES]) {
        let Some(format) = self.format else {
            return r.set_wide(self.reg, &per_lane(|l| settle_nan(values[l], [values[l]])));
        };
        let bits = if format == Format::F32 && self.rounding == Rounding::Nearest {
            lanes!(|l| crate::numeric::canonical(values[l] as f32))
        } else {
            lanes!(|l| format.encode(values[l], self.rounding))
        };
        r.set(self.reg, lanes!(|l| if self.flush { format.flush(bits[l]) } else { bits[l] }));
    }
}

/// Rounds every lane to a whole number, choosing the direction outside the loop.
#[inline(always)]
fn to_integers(values: &[f64; LANES], rounding: Rounding) -> [f64; LANES] {
    match rounding {
        Rounding::Nearest => per_lane(|l| Rounding::Nearest.to_integer(values[l])),
        Rounding::Down => per_lane(|l| Rounding::Down.to_integer(values[l])),
        Rounding::Up => per_lane(|l| Rounding::Up.to_integer(values[l])),
        Rounding::Zero => per_lane(|l| Rounding::Zero.to_integer(values[l])),
    }
}

pub fn f2f(op: &mut Builder) -> Semantics {
    let [to, from] = [float_type(op), float_type(op)];
    let rounding = rounding(op);
    float_to_float(op, [to, from], rounding, false)
}

pub fn frnd(op: &mut Builder) -> Semantics {
    let format = float_type(op);
    let rounding = rounding_named(op, WHOLE);
    float_to_float(op, [format; 2], rounding, true)
}

fn float_to_float(
    op: &mut Builder,
    [to, from]: [FloatType; 2],
    rounding: Rounding,
    whole: bool,
) -> Semantics {
    let flush = flushes(op);
    let (dst, src) = (FloatDst::take(op, to, rounding, flush), AnyFloat::take(op, from, flush));
    if src.is_single() && whole {
        return compilable!(op, |r| r.set(dst.reg, src.singles(r).round(rounding)));
    } else if src.is_single() && (to, rounding) == (Some(Format::F16), Rounding::Nearest) {
        return compilable!(op, |r| r.set(dst.reg, src.singles(r).half_of_single()));
    }
    compute!(op, |r| {
        let values = src.get(r);
        dst.set(r, &if whole { to_integers(&values, dst.rounding) } else { values });
    })
}

/// The least and greatest values of an integer type of up to 32 bits.
fn integer_range(width: u32, signed: bool) -> (i64, i64) {
    if signed { (-1 << (width - 1), (1 << (width - 1)) - 1) } else { (0, (1 << width) - 1) }
}

/// The nearest 32-bit integers to whole singles.
#[inline(always)]
fn saturated_words<V: Vector>(whole: V, signed: bool) -> V {
    let [zero, half_range, range] =
        [0.0, 1.0, 2.0].map(|it| whole.filled((it * SIGN_F32 as f32).to_bits()));
    let is_large = half_range.singles_at_most(whole);
    if signed {
        return whole.signed_of_single() ^ is_large;
    }
    let rest = whole.subtract_singles(half_range & is_large).signed_of_single();
    (rest | is_large & SIGN_F32 | range.singles_at_most(whole)) & zero.singles_less(whole)
}

/// Integers of up to 32 bits, rounded to singles.
#[inline(always)]
fn singles_of_words<V: Vector>(words: V, signed: bool, rounding: Rounding) -> V {
    if signed && rounding == Rounding::Nearest {
        return words.single_of_signed();
    }
    // Each half is exact as a single, and so is the error of their sum.
    let upper = words.element(u16::BITS, 1, signed).single_of_signed();
    let upper = upper.multiply_singles(((1 << u16::BITS) as f32).to_bits());
    let lower = words.element(u16::BITS, 0, false).single_of_signed();
    let nearest = upper.add_singles(lower);
    let (kept, is_negative) = (nearest.subtract_singles(upper), nearest.is_negative());
    let (is_too_low, is_too_high) = (kept.singles_less(lower), lower.singles_less(kept));
    // What adds a unit in the last place to a single's value, as an integer.
    let unit = is_negative | 1;
    match rounding {
        Rounding::Nearest => nearest,
        Rounding::Up => nearest + (unit & is_too_low),
        Rounding::Down => nearest - (unit & is_too_high),
        Rounding::Zero => nearest + is_negative.select(is_too_low, is_too_high),
    }
}

/// Rounds singles to the nearest bfloats.
#[inline(always)]
fn bfloats<V: Vector>(singles: V) -> V {
    let halfway = (singles >> u16::BITS & 1) + (u32::from(u16::MAX) >> 1);
    singles.is_nan().select(Format::BF16.nan(), (singles + halfway) >> u16::BITS)
}

/// Out-of-range values saturate. NaN becomes 0 with `.NTZ`, and otherwise only the top bit is set.
pub fn f2i(op: &mut Builder) -> Semantics {
    /// Adding this leaves a whole number's two's complement in the low bits of a double.
    const ALIGN: f64 = (3u64 << 51) as f64;
    let ((signed, width), from) = (integer_type(op), float_type(op));
    let (flush, rounding, nan_to_zero) = (flushes(op), rounding_named(op, WHOLE), op.has("NTZ"));
    let (dst, src) = (op.dst(), AnyFloat::take(op, from, flush));
    let nan = u64::from(!nan_to_zero) << (width - 1);
    if src.is_single() && width == u32::BITS {
        return compilable!(op, |r| {
            let whole = src.singles(r).round(rounding);
            r.set(dst, whole.is_nan().select(nan as u32, saturated_words(whole, signed)));
        });
    }
    let (min, max) = integer_range(width.min(32), signed);
    let (min, max) = (min as f64, max as f64);
    compute!(op, |r| {
        let whole = to_integers(&src.get(r), rounding);
        if width == 64 {
            let convert = |x: f64| if signed { x as i64 as u64 } else { x as u64 };
            r.set_wide(dst, &per_lane(|l| if whole[l].is_nan() { nan } else { convert(whole[l]) }));
        } else {
            let convert = |x: f64| (x.max(min).min(max) + ALIGN).to_bits();
            r.set(
                dst,
                lanes!(|l| (if whole[l].is_nan() { nan } else { convert(whole[l]) }) as u32),
            );
        }
    })
}

pub fn i2f(op: &mut Builder) -> Semantics {
    let (to, (signed, width), rounding) = (float_type(op), integer_type(op), rounding(op));
    let dst = FloatDst::take(op, to, rounding, false);
    if width == 64 {
        let src = op.wide_src();
        return compute!(op, |r| {
            let raw = r.get_wide(&src);
            let values = per_lane(|l| {
                let value = if signed { i128::from(raw[l] as i64) } else { raw[l].into() };
                match dst.format {
                    Some(_) => integer_to_odd(value),
                    None => integer_to_f64(value, dst.rounding),
                }
            });
            dst.set(r, &values);
        });
    }
    let (src, part) = op.src_part(if width == 8 { BYTES } else { "- H1" });
    if to == Some(Format::F32) {
        return compilable!(op, |r| {
            let words = r.read(&src).element(width, part, signed);
            r.set(dst.reg, singles_of_words(words, signed || width < u32::BITS, rounding));
        });
    }
    compute!(op, |r| {
        let raw = r.get(&src);
        let value = |l: usize| element(raw[l], width, part, signed);
        let values = if signed {
            per_lane(|l| value(l).into())
        } else {
            per_lane(|l| (value(l) as u32).into())
        };
        dst.set(r, &values);
    })
}

/// The integer type that a packing instruction saturates to.
#[derive(Clone, Copy)]
struct Packed {
    width: u32,
    min: i32,
    max: i32,
}

impl Packed {
    fn new(width: u32, signed: bool) -> Self {
        let (min, max) = integer_range(width, signed);
        Self { width, min: min as i32, max: max as i32 }
    }

    /// The first type that the instruction names.
    fn take(op: &mut Builder) -> Self {
        let index = op.index("U2 S2 U4 S4 U8 S8 U16 S16");
        Self::new(2 << (index / 2), index % 2 == 1)
    }

    /// With `relu`, negative values become 0.
    fn with_relu(self, relu: bool) -> Self {
        Self { min: if relu { 0 } else { self.min }, ..self }
    }

    #[inline(always)]
    fn clamp(self, value: i32) -> u32 {
        value.max(self.min).min(self.max) as u32
    }

    /// `b` in the lowest place, then `a`, then the low bits of `rest`.
    #[inline(always)]
    fn pack(self, a: i32, b: i32, rest: u32) -> u32 {
        let field = |value| self.clamp(value) & !(u32::MAX << self.width);
        field(b) | field(a) << self.width | rest.unbounded_shl(2 * self.width)
    }
}

pub fn i2i(op: &mut Builder) -> Semantics {
    let (dst, b, to) = (op.dst(), op.src(), Packed::take(op));
    op.given("S32 SAT");
    compute!(op, |r| r.map1(dst, &b, |b| to.clamp(b as i32)))
}

/// The third operand of a packing instruction, and how far right it is shifted: `.H1` takes its upper
/// half. With narrow types, its suffix repeats how many of its bits there is room for.
fn rest(op: &mut Builder) -> (Src, u32) {
    let (src, part) = op.src_part("- H1 24 28");
    (src, if part == 1 { 16 } else { 0 })
}

pub fn i2ip(op: &mut Builder) -> Semantics {
    let (dst, [a, b], (c, shift)) = (op.dst(), op.sources(), rest(op));
    let (sources, to) =
        ([a, b, c], Packed::take(op).with_relu(op.select("SAT SATRELU", &[false, true])));
    op.given("S32");
    compute!(op, |r| r.map3(dst, &sources, |a, b, c| to.pack(a as i32, b as i32, c >> shift)))
}

pub fn f2ip(op: &mut Builder) -> Semantics {
    let (dst, [a, b], (c, shift)) = (op.dst(), op.sources(), rest(op));
    let (sources, to) = ([a, b, c], Packed::take(op).with_relu(op.has("RELU")));
    op.given("F32 NTZ");
    let rounding = rounding_named(op, WHOLE);
    let whole = move |bits| rounding.to_integer(f32::from_bits(bits).into()) as i32;
    compute!(op, |r| r.map3(dst, &sources, |a, b, c| to.pack(whole(a), whole(b), c >> shift)))
}

/// Converts one or two floats and packs them, with part of the third operand where room is left.
pub fn f2fp(op: &mut Builder) -> Semantics {
    const TF32_PADDING: u32 = 13;
    // Before Ada, listings name neither halves as the result nor singles as the source.
    let to = op.select(
        "- F16 BF16 TF32 E5M2 E4M3",
        &[Format::F16, Format::F16, Format::BF16, Format::TF32, Format::E5M2, Format::E4M3],
    );
    let from = op.select(
        "- F32 F16 E5M2 E4M3",
        &[Format::F32, Format::F32, Format::F16, Format::E5M2, Format::E4M3],
    );
    let (relu, finite, rounding) = (op.has("RELU"), op.has("SATFINITE"), rounding(op));
    // Whether `a` is converted too, whether `b` holds two values, and whether `c` fills the top.
    let (with_a, unpack, merge) = op.select(
        "PACK_AB MERGE_C UNPACK_B PACK_B UNPACK_B_MERGE_C PACK_AB_MERGE_C",
        &[
            (true, false, false),
            (false, false, true),
            (false, true, false),
            (false, false, false),
            (false, true, true),
            (true, false, true),
        ],
    );
    let (dst, a) = (op.dst(), if with_a { op.src() } else { Src::ZERO });
    let ((b, b_shift), (c, c_shift)) = (rest(op), rest(op));
    let is_plain = !(relu || finite || merge) && rounding == Rounding::Nearest && b_shift == 0;
    if is_plain && with_a && (from, to) == (Format::F32, Format::F16) {
        return compilable!(op, |r| r
            .set(dst, r.read(&a).half_of_single() << u16::BITS | r.read(&b).half_of_single()));
    } else if is_plain && with_a && (from, to) == (Format::F32, Format::BF16) {
        return compilable!(op, |r| r
            .set(dst, bfloats(r.read(&a)) << u16::BITS | bfloats(r.read(&b))));
    }
    // Each converted value: its operand, where it starts there, and where it goes in the result.
    let mut values = vec![(b.clone(), b_shift, if to == Format::TF32 { TF32_PADDING } else { 0 })];
    values.extend(with_a.then_some((a, 0, to.bits())));
    values.extend(unpack.then_some((b, b_shift + from.bits(), to.bits())));
    compute!(op, |r| {
        let rest = r.get(&c);
        let mut packed: Lanes = lanes!(|l| rest[l] >> c_shift << 16);
        for (src, start, place) in &values {
            let raw = r.get(src);
            packed = lanes!(|l| {
                let value = from.decode(raw[l] >> start);
                let value = if relu & (value <= 0.0) { 0.0 } else { value };
                let value = if finite { to.clamp_finite(value) } else { value };
                packed[l] | to.encode(value, rounding) << place
            });
        }
        r.set(dst, packed);
    })
}
