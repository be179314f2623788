//! The special functions of MUFU.

use std::f64::consts::{LN_2, LOG2_E, TAU};

use super::float::{FloatSrc, Signs};
use super::{Builder, Flow, Semantics};
use crate::host::with_vectors;
use crate::inst::{FloatType, Value};
use crate::lanes::{each, high, join, mask_of, per_lane};
use crate::numeric::{Format, NAN_F32, Rounding, SIGN_F32, canonical};
use crate::operations::Primitives;
use crate::registers::{Reg, RegisterFile, Src};

/// The functions of MUFU, in the order of their encoding.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Function {
    Cos,
    Sin,
    Exp2,
    Log2,
    Reciprocal,
    ReciprocalRoot,
    /// On the high word of a double.
    Reciprocal64,
    /// On the high word of a double.
    ReciprocalRoot64,
    Root,
    Tanh,
}

impl Function {
    /// Angles are in whole turns.
    fn of(self, x: f64) -> f64 {
        match self {
            Self::Cos => (x.fract() * TAU).cos(),
            Self::Sin => (x.fract().copysign(x) * TAU).sin(),
            Self::Exp2 => x.exp2(),
            Self::Log2 => x.log2(),
            Self::Reciprocal | Self::Reciprocal64 => x.recip(),
            Self::ReciprocalRoot | Self::ReciprocalRoot64 => x.sqrt().recip(),
            Self::Root => x.sqrt(),
            Self::Tanh => x.tanh(),
        }
    }
}

/// Hardware approximates these functions to a unit or two in the last place. We round the true value.
pub fn mufu(op: &mut Builder) -> Semantics {
    use Function::*;
    let function = op.select(
        "COS SIN EX2 LG2 RCP RSQ RCP64H RSQ64H SQRT TANH",
        &[
            Cos,
            Sin,
            Exp2,
            Log2,
            Reciprocal,
            ReciprocalRoot,
            Reciprocal64,
            ReciprocalRoot64,
            Root,
            Tanh,
        ],
    );
    let dst = op.dst();
    let format = op.select("- F16 BF16", &[Format::F32, Format::F16, Format::BF16]);
    let double = matches!(function, Reciprocal64 | ReciprocalRoot64);
    if format != Format::F32 {
        let source = op.source("- H1");
        let (signs, shift) = (Signs::of(&source, format.sign()), source.part * format.bits());
        let b = source.wide.low;
        let flush =
            move |x| if format == Format::BF16 && function != Tanh { format.flush(x) } else { x };
        return each_lane(dst, b, move |b| {
            let x = format.decode(flush(signs.apply(b >> shift)));
            flush(format.encode(function.of(x), Rounding::Nearest))
        });
    }
    let is_whole_double =
        op.inst.operands.iter().any(|it| matches!(it.value, Value::Float(_, FloatType::F64)));
    let source = op.source("-");
    let (signs, flush) = (Signs::of(&source, SIGN_F32), !double && function != Tanh);
    let b = FloatSrc {
        src: if is_whole_double { source.wide.high } else { source.wide.low },
        signs,
        flush,
    };
    let finish = move |x: f32| match function {
        Tanh => canonical(x),
        _ => Format::F32.flush(canonical(x)),
    };
    match function {
        Reciprocal => compilable!(op, |r| r
            .set(dst, r.splat(1f32.to_bits()).divide_singles(b.bits(r)).flush_singles())),
        Root => compilable!(op, |r| r.set(dst, b.bits(r).root())),
        ReciprocalRoot => compute!(op, |r| {
            let b = b.get(r);
            r.set(dst, lanes!(|l| finish(f64::from(b[l]).sqrt().recip() as f32)));
        }),
        Exp2 | Log2 => with_vectors!(op.simd, _V, |warp, _| {
            let r = &mut warp.registers;
            let x = b.get(r);
            let estimates = match function {
                Exp2 => per_lane(inlined!(|l: usize| estimate_exp2(x[l]))),
                _ => per_lane(inlined!(|l: usize| estimate_log2(x[l]))),
            };
            let mut result = lanes!(|l| finish(estimates[l] as f32));
            for lane in each(r.enabled & !mask_of(inlined!(|l: usize| is_decisive(estimates[l])))) {
                result[lane] = finish(function.of(x[lane].into()) as f32);
            }
            r.set(dst, result);
            Ok(Flow::Next)
        }),
        Reciprocal64 | ReciprocalRoot64 => each_lane(dst, b.src.clone(), move |bits| {
            let flush = |x: f64| if x.is_subnormal() { 0f64.copysign(x) } else { x };
            let result = flush(function.of(flush(f64::from_bits(join(0, b.adjust(bits))))));
            if result.is_nan() { NAN_F32 } else { high(result.to_bits()) }
        }),
        _ => each_lane(dst, b.src.clone(), move |bits| {
            finish(function.of(f32::from_bits(b.adjust(bits)).into()) as f32)
        }),
    }
}

/// An operation too dear to spend on disabled lanes.
fn each_lane(dst: Reg, src: Src, op: impl Fn(u32) -> u32 + Send + Sync + 'static) -> Semantics {
    Box::new(move |warp, _| {
        let r = &mut warp.registers;
        let (values, enabled) = (*r.get(&src), r.enabled);
        let row = r.row_mut(dst);
        each(enabled).for_each(|lane| row[lane] = op(values[lane]));
        Ok(Flow::Next)
    })
}

/// More than the relative error of any estimate.
const MARGIN: f64 = 1.0 / (1u64 << 44) as f64;

/// Whether an estimate rounds to the same single as the true value. A NaN stands for no estimate.
#[inline(always)]
fn is_decisive(estimate: f64) -> bool {
    (estimate * (1.0 - MARGIN)) as f32 == (estimate * (1.0 + MARGIN)) as f32
}

/// By Taylor's series, without a branch.
#[inline(always)]
fn estimate_exp2(x: f32) -> f64 {
    /// Beyond this the result is zero or infinite as a single.
    const LIMIT: f64 = 200.0;
    /// Adding this rounds to a whole number, and leaves that as a double's exponent in the low bits.
    const ALIGN: f64 = (3u64 << 51) as f64 + (f64::MAX_EXP - 1) as f64;
    let x = f64::from(x).clamp(-LIMIT, LIMIT);
    let aligned = x + ALIGN;
    let (rest, mut sum) = ((x - (aligned - ALIGN)) * LN_2, 1.0);
    for term in [12.0f64, 11.0, 10.0, 9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0] {
        sum = sum * (rest * term.recip()) + 1.0;
    }
    sum * f64::from_bits(aligned.to_bits() << (f64::MANTISSA_DIGITS - 1))
}

/// By the series of the inverse hyperbolic tangent, without a branch.
#[inline(always)]
fn estimate_log2(x: f32) -> f64 {
    const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;
    // What is left after this power of two lies within a factor of the root of 2 from 1.
    let exponent =
        x.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()) as i32 >> FRACTION_BITS;
    let rest =
        f64::from(f32::from_bits(x.to_bits().wrapping_sub((exponent << FRACTION_BITS) as u32)));
    let (ratio, mut sum) = ((rest - 1.0) / (rest + 1.0), 0.0);
    for term in [19.0f64, 17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        sum = sum * (ratio * ratio) + term.recip();
    }
    let is_normal = (f32::MIN_POSITIVE..=f32::MAX).contains(&x);
    if is_normal { f64::from(exponent) + 2.0 * LOG2_E * ratio * sum } else { f64::NAN }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_are_within_their_margin() {
        for x in (0..=u32::MAX).step_by(4099).map(f32::from_bits) {
            let is_close =
                |estimate: f64, exact: f64| (estimate - exact).abs() <= exact.abs() * MARGIN / 8.0;
            let (power, logarithm) = (f64::from(x).exp2(), f64::from(x).log2());
            assert!(
                is_close(estimate_exp2(x), power)
                    || canonical(estimate_exp2(x) as f32) == canonical(power as f32)
                        && !(0.0..200.0).contains(&x.abs()),
                "{x}"
            );
            assert!(
                is_close(estimate_log2(x), logarithm)
                    || !(x.is_normal() && x > 0.0) && estimate_log2(x).is_nan(),
                "{x}"
            );
        }
    }
}
