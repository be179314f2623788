//! Conversions between number formats. Every float passes through a double, which holds it exactly.

use std::ops::Range;

use super::Semantics;
use super::double::{DoubleSrc, settle_nan};
use super::float::{FLUSH, Signs, rounding};
use super::integer::element;
use crate::decode::{Decoder, Slot};
use crate::lanes::{LANES, Lanes, per_lane};
use crate::numeric::{Format, Rounding, integer_to_f64, integer_to_odd};
use crate::registers::{Reg, Registers, Src};

const DST_TYPE: Range<u32> = 75..78;
const SRC_TYPE: Range<u32> = 84..87;
/// Which byte or half of its register a narrow operand is.
const PART: Range<u32> = 60..62;

/// A float type: a narrow format, or `None` for a double.
fn float_type(d: &mut Decoder, bits: Range<u32>) -> Option<Format> {
    match d.field(bits) {
        1 => Some(Format::F16),
        2 => Some(Format::F32),
        4 => Some(Format::BF16),
        code => {
            d.require(code == 3);
            None
        }
    }
}

fn part(d: &mut Decoder, slot: Slot, width: u32) -> u32 {
    let part = if slot == Slot::Immediate || width >= 32 { 0 } else { d.field(PART) };
    d.require(part * width < 32);
    part % 32u32.div_ceil(width)
}

/// A float operand of any type.
enum AnyFloat {
    Narrow { src: Src, format: Format, shift: u32, signs: Signs, flush: bool },
    Double(DoubleSrc),
}

impl AnyFloat {
    fn decode(d: &mut Decoder) -> Self {
        let (slot, flush) = (d.slot_b(), d.flag(FLUSH));
        let Some(format) = float_type(d, SRC_TYPE) else {
            return Self::Double(DoubleSrc::decode(d, slot));
        };
        let (src, shift) = (d.src(slot), part(d, slot, format.bits()) * format.bits());
        let signs = Signs::decode(d, slot, format.sign());
        Self::Narrow { src, format, shift, signs, flush: flush && format == Format::F32 }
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
    format: Option<Format>,
    rounding: Rounding,
    flush: bool,
}

impl FloatDst {
    fn decode(d: &mut Decoder) -> Self {
        let format = float_type(d, DST_TYPE);
        let reg = d.dst_words(if format.is_some() { 1 } else { 2 });
        Self {
            reg,
            format,
            rounding: rounding(d),
            flush: d.flag(FLUSH) && format == Some(Format::F32),
        }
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

pub fn f2f(d: &mut Decoder) -> Semantics {
    float_to_float(d, false)
}

pub fn frnd(d: &mut Decoder) -> Semantics {
    float_to_float(d, true)
}

fn float_to_float(d: &mut Decoder, whole: bool) -> Semantics {
    let (dst, src) = (FloatDst::decode(d), AnyFloat::decode(d));
    compute!(d, |r| {
        let values = src.get(r);
        dst.set(r, &if whole { to_integers(&values, dst.rounding) } else { values });
    })
}

/// The least and greatest values of an integer type of up to 32 bits.
fn integer_range(width: u32, signed: bool) -> (i64, i64) {
    if signed { (-1 << (width - 1), (1 << (width - 1)) - 1) } else { (0, (1 << width) - 1) }
}

/// Out-of-range values saturate. NaN becomes 0 with `.NTZ`, and otherwise only the top bit is set.
pub fn f2i(d: &mut Decoder) -> Semantics {
    /// Adding this leaves a whole number's two's complement in the low bits of a double.
    const ALIGN: f64 = (3u64 << 51) as f64;
    let (signed, width, nan_to_zero) = (d.flag(72), 8 << d.field(75..77), d.flag(77));
    let (dst, src, rounding) =
        (d.dst_words(if width == 64 { 2 } else { 1 }), AnyFloat::decode(d), rounding(d));
    let nan = u64::from(!nan_to_zero) << (width - 1);
    let (least, greatest) = integer_range(width.min(32), signed);
    let (least, greatest) = (least as f64, greatest as f64);
    compute!(d, |r| {
        let whole = to_integers(&src.get(r), rounding);
        if width == 64 {
            let convert = |x: f64| if signed { x as i64 as u64 } else { x as u64 };
            r.set_wide(dst, &per_lane(|l| if whole[l].is_nan() { nan } else { convert(whole[l]) }));
        } else {
            let convert = |x: f64| (x.max(least).min(greatest) + ALIGN).to_bits();
            r.set(
                dst,
                lanes!(|l| (if whole[l].is_nan() { nan } else { convert(whole[l]) }) as u32),
            );
        }
    })
}

pub fn i2f(d: &mut Decoder) -> Semantics {
    let (dst, slot, signed, width) =
        (FloatDst::decode(d), d.slot_b(), d.flag(74), 8 << d.field(84..86));
    if width == 64 {
        d.require(slot != Slot::Immediate);
        let src = d.wide_src(slot);
        return compute!(d, |r| {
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
    let (src, part) = (d.src(slot), part(d, slot, width));
    compute!(d, |r| {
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
    least: i32,
    greatest: i32,
}

impl Packed {
    fn new(width: u32, signed: bool) -> Self {
        let (least, greatest) = integer_range(width, signed);
        Self { width, least: least as i32, greatest: greatest as i32 }
    }

    #[inline(always)]
    fn clamp(self, value: i32) -> u32 {
        value.max(self.least).min(self.greatest) as u32
    }

    /// `b` in the lowest place, then `a`, then the low bits of `rest`.
    #[inline(always)]
    fn pack(self, a: i32, b: i32, rest: u32) -> u32 {
        let field = |value| self.clamp(value) & !(u32::MAX << self.width);
        field(b) | field(a) << self.width | rest.unbounded_shl(2 * self.width)
    }
}

pub fn i2i(d: &mut Decoder) -> Semantics {
    let (dst, b, to) = (d.dst(), d.b(), Packed::new(if d.flag(77) { 16 } else { 8 }, d.flag(76)));
    compute!(d, |r| r.map1(dst, &b, |b| to.clamp(b as i32)))
}

/// How far right the third operand of a packing instruction is shifted: `.H1` takes its upper half.
fn rest_shift(d: &mut Decoder) -> u32 {
    if d.flag(72) { 16 } else { 0 }
}

pub fn i2ip(d: &mut Decoder) -> Semantics {
    let to = Packed::new(d.choose(77..79, &[8, 16, 2, 4]), d.flag(76));
    let (dst, sources, saturating) = (d.dst(), d.abc(), d.flag(74));
    // For narrower types, this field says that the low 24 or 28 bits of the third operand are used.
    let shift = if to.width < 8 { d.choose(72..74, &[0; 4]) } else { rest_shift(d) };
    d.require(saturating);
    compute!(d, |r| r.map3(dst, &sources, |a, b, c| to.pack(a as i32, b as i32, c >> shift)))
}

pub fn f2ip(d: &mut Decoder) -> Semantics {
    let (dst, sources, shift, rounding) = (d.dst(), d.abc(), rest_shift(d), rounding(d));
    let (nan_to_zero, relu, mut to) = (d.flag(74), d.flag(75), Packed::new(8, d.flag(76)));
    d.require(nan_to_zero);
    if relu {
        to.least = 0;
    }
    let whole = move |bits| rounding.to_integer(f32::from_bits(bits).into()) as i32;
    compute!(d, |r| r.map3(dst, &sources, |a, b, c| to.pack(whole(a), whole(b), c >> shift)))
}

/// Converts one or two floats and packs them, with part of the third operand where room is left.
pub fn f2fp(d: &mut Decoder) -> Semantics {
    const TF32_PADDING: u32 = 13;
    let from = d.choose(73..75, &[Format::F32, Format::F16, Format::E5M2, Format::E4M3]);
    let to = match (d.field(86..88), d.flag(76)) {
        (0, false) => Format::F16,
        (0, true) => Format::BF16,
        (1, true) => Format::TF32,
        (2, false) => Format::E5M2,
        (code, four) => {
            d.require(code == 2 && four);
            Format::E4M3
        }
    };
    let (relu, finite, rounding) = (d.flag(75), d.flag(77), d.field(79..82));
    d.require(rounding == 0 || rounding == 3);
    let rounding = if rounding == 0 { Rounding::Nearest } else { Rounding::Zero };
    // Whether `a` is converted as well as `b`, whether `b` holds two values, and whether `c` fills the top.
    let (with_a, unpack, merge) = match (d.field(89..91), d.flag(78)) {
        (0, false) => (true, false, false),
        (0, true) => (false, false, true),
        (1, false) => (false, true, false),
        (1, true) => (false, false, false),
        (2, false) => (false, true, true),
        (code, both) => {
            d.require(code == 2 && both);
            (true, false, true)
        }
    };
    let [_, slot_b, slot_c] = d.slots();
    let a = if with_a { d.a() } else { d.unused(Slot::A) };
    let (dst, b, c) =
        (d.dst(), d.src(slot_b), if merge { d.src(slot_c) } else { d.unused(slot_c) });
    let (b_shift, c_shift) = (if d.flag(88) { 16 } else { 0 }, rest_shift(d));
    let is_plain = !(relu || finite || merge) && rounding == Rounding::Nearest && b_shift == 0;
    if is_plain && with_a && (from, to) == (Format::F32, Format::F16) {
        let half = inlined!(|word| Format::F16.encode_single(f32::from_bits(word)));
        return compute!(d, |r| r.map2(dst, &a, &b, inlined!(|a, b| half(a) << 16 | half(b))));
    }
    // Each converted value: its operand, where it starts there, and where it goes in the result.
    let mut values = vec![(b.clone(), b_shift, if to == Format::TF32 { TF32_PADDING } else { 0 })];
    values.extend(with_a.then_some((a, 0, to.bits())));
    values.extend(unpack.then_some((b, b_shift + from.bits(), to.bits())));
    d.require(values.iter().all(|(_, start, _)| start + from.bits() <= 32));
    compute!(d, |r| {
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
