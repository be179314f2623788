//! Single-precision arithmetic.

use super::builder::{Derivation, Source};
use super::{Builder, Flow, Semantics};
use crate::lanes::{LANES, fill, per_lane};
use crate::numeric::{Format, NAN_F32, Rounding, SIGN_F32, add_to_odd};
use crate::operations::{Primitives, Vector};
use crate::registers::{Reg, RegisterFile, Registers, Src};

/// The direction of rounding, under the `names` that an instruction has for the directions.
pub fn rounding_named(op: &mut Builder, names: &str) -> Rounding {
    op.select(names, &[Rounding::Nearest, Rounding::Down, Rounding::Up, Rounding::Zero])
}

pub fn rounding(op: &mut Builder) -> Rounding {
    rounding_named(op, "- RM RP RZ")
}

pub fn flushes(op: &mut Builder) -> bool {
    op.has("FTZ")
}

/// The absolute-value and negation modifiers of an operand, for the word that holds its sign.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Signs {
    keep: u32,
    flip: u32,
}

impl Signs {
    pub const UNCHANGED: Self = Self { keep: !0, flip: 0 };

    pub fn new(sign_bits: u32, absolute: bool, negated: bool) -> Self {
        Self { keep: !(sign_bits & fill(absolute)), flip: sign_bits & fill(negated) }
    }

    pub fn of(source: &Source, sign_bits: u32) -> Self {
        Self::new(sign_bits, source.is_absolute, source.is_negated)
    }

    pub fn then_negate(self, sign_bits: u32) -> Self {
        Self { flip: self.flip ^ sign_bits, ..self }
    }

    #[inline(always)]
    pub fn apply(self, bits: u32) -> u32 {
        bits & self.keep ^ self.flip
    }

    #[inline(always)]
    pub fn apply_to_words<V: Vector>(self, words: V) -> V {
        words & self.keep ^ self.flip
    }

    /// The same for singles. The compiler knows that this leaves a NaN a NaN.
    #[inline(always)]
    pub fn apply_to_singles<V: Vector>(self, singles: V) -> V {
        let kept = if self.keep == !0 { singles } else { singles.absolute_singles() };
        if self.flip == 0 { kept } else { kept.negate_singles() }
    }
}

/// A single-precision operand with its modifiers.
pub struct FloatSrc {
    pub src: Src,
    pub signs: Signs,
    pub flush: bool,
}

impl FloatSrc {
    pub fn take(op: &mut Builder, flush: bool) -> Self {
        let source = op.source("-");
        Self { signs: Signs::of(&source, SIGN_F32), src: source.wide.low, flush }
    }

    pub fn several<const N: usize>(op: &mut Builder, flush: bool) -> [Self; N] {
        [(); N].map(|()| Self::take(op, flush))
    }

    fn constant(value: f32) -> Self {
        Self { src: Src::immediate(value.to_bits()), signs: Signs::UNCHANGED, flush: false }
    }

    #[inline(always)]
    pub fn adjust(&self, bits: u32) -> u32 {
        self.signs.apply(if self.flush { Format::F32.flush(bits) } else { bits })
    }

    #[inline(always)]
    pub fn bits<R: RegisterFile>(&self, r: &R) -> R::Lanes {
        let raw = r.read(&self.src);
        self.signs.apply_to_singles(if self.flush { raw.flush_singles() } else { raw })
    }

    #[inline(always)]
    pub fn get(&self, r: &Registers) -> [f32; LANES] {
        let raw = r.get(&self.src);
        per_lane(|l| f32::from_bits(self.adjust(raw[l])))
    }
}

/// The modifiers that FADD, FMUL and FFMA share.
#[derive(Clone, Copy)]
struct Arithmetic {
    rounding: Rounding,
    flush: bool,
    zero_wins: bool,
    saturate: bool,
    /// A power of two that FMUL applies to its product.
    scale: f64,
}

impl Arithmetic {
    fn take(op: &mut Builder) -> Self {
        let (zero_wins, flush) = (op.has("FMZ"), flushes(op));
        let (rounding, saturate) = (rounding(op), op.has("SAT"));
        let scale = op.select("D8 D4 D2 - M2 M4 M8", &[0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0]);
        Self { rounding, flush: flush | zero_wins, zero_wins, saturate, scale }
    }

    /// Whether the host's own single-precision operation gives the result.
    fn is_native(self) -> bool {
        self.rounding == Rounding::Nearest && !self.zero_wins && self.scale == 1.0
    }

    #[inline(always)]
    fn finish<V: Vector>(self, result: V) -> V {
        let result = if self.saturate { saturate_singles(result) } else { result };
        if self.flush { result.flush_singles() } else { result }
    }

    /// `a * b + c` under any modifiers.
    fn fused(self, op: &mut Builder, dst: Reg, [a, b, c]: [FloatSrc; 3]) -> Semantics {
        compute!(op, |r| {
            let (a, b, c) = (a.get(r), b.get(r), c.get(r));
            let result = lanes!(|l| {
                let zero = self.zero_wins & ((a[l] == 0.0) | (b[l] == 0.0));
                let product =
                    if zero { 0.0 } else { f64::from(a[l]) * f64::from(b[l]) * self.scale };
                let sum = add_to_odd(product, c[l].into(), self.rounding);
                Format::F32.encode(sum, self.rounding)
            });
            r.set(dst, self.finish(result));
        })
    }
}

/// Clamps to the range from +0 to 1. NaN becomes 0.
#[inline(always)]
fn saturate_singles<V: Vector>(singles: V) -> V {
    (singles & singles.filled(0).singles_less(singles)).min(1f32.to_bits())
}

fn add(op: &mut Builder, mode: Arithmetic, dst: Reg, [a, b]: [FloatSrc; 2]) -> Semantics {
    if !mode.is_native() {
        return mode.fused(op, dst, [a, FloatSrc::constant(1.0), b]);
    }
    compilable!(op, |r| r.set(dst, mode.finish(a.bits(r).add_singles(b.bits(r)))))
}

fn multiply(op: &mut Builder, mode: Arithmetic, dst: Reg, [a, b]: [FloatSrc; 2]) -> Semantics {
    if !mode.is_native() {
        let neutral = if mode.rounding == Rounding::Down { 0.0 } else { -0.0 };
        return mode.fused(op, dst, [a, b, FloatSrc::constant(neutral)]);
    }
    compilable!(op, |r| r.set(dst, mode.finish(a.bits(r).multiply_singles(b.bits(r)))))
}

fn multiply_add(op: &mut Builder, mode: Arithmetic, dst: Reg, sources: [FloatSrc; 3]) -> Semantics {
    if !mode.is_native() {
        return mode.fused(op, dst, sources);
    }
    if !mode.flush
        && !mode.saturate
        && sources.iter().all(|source| source.signs == Signs::UNCHANGED)
    {
        let [a, b, c] = sources.map(|source| source.src);
        return compilable!(op, |r| r.set(dst, r.read(&a).fuse_singles(r.read(&b), r.read(&c))));
    }
    let [a, b, c] = sources;
    compilable!(op, |r| r.set(dst, mode.finish(a.bits(r).fuse_singles(b.bits(r), c.bits(r)))))
}

type Operation<const N: usize> = fn(&mut Builder, Arithmetic, Reg, [FloatSrc; N]) -> Semantics;

/// Applies `operation` to singles or, if the destination is a pair, to each half of pairs.
fn arithmetic<const N: usize>(op: &mut Builder, operation: Operation<N>) -> Semantics {
    let ((dst, words), mode) = (op.dst_words(), Arithmetic::take(op));
    if words == 1 {
        let sources = FloatSrc::several(op, mode.flush);
        return operation(op, mode, dst, sources);
    }
    let sources = [(); N].map(|()| op.source("- F32 HI_LO LO_HI"));
    let half = |is_upper: bool| {
        sources.each_ref().map(|source| {
            let takes_upper = [false, false, is_upper, !is_upper][source.part as usize];
            let src = if takes_upper { &source.wide.high } else { &source.wide.low };
            FloatSrc { src: src.clone(), signs: Signs::of(source, SIGN_F32), flush: mode.flush }
        })
    };
    // The lower result waits in a spare row, since the upper one may read its register.
    let (lower, upper) = (
        operation(op, mode, Reg::SCRATCH, half(false)),
        operation(op, mode, dst.plus(1), half(true)),
    );
    if let Some(mut tracer) = op.tracer {
        tracer.set(dst, tracer.read(&Src::Reg(Reg::SCRATCH)));
    }
    vectorised!(op, |warp, machine| {
        lower(warp, machine)?;
        upper(warp, machine)?;
        warp.registers.set(dst, *warp.registers.row(Reg::SCRATCH));
        Ok(Flow::Next)
    })
}

pub fn fadd(op: &mut Builder) -> Semantics {
    arithmetic(op, add)
}

pub fn fmul(op: &mut Builder) -> Semantics {
    arithmetic(op, multiply)
}

pub fn ffma(op: &mut Builder) -> Semantics {
    arithmetic(op, multiply_add)
}

/// Applies `operation` to 16-bit floats and, as its last operand, a single.
fn mixed<const N: usize>(op: &mut Builder, operation: Operation<N>) -> Semantics {
    let format = op.select("- BF16", &[Format::F16, Format::BF16]);
    let (dst, mode) = (op.dst(), Arithmetic::take(op));
    let sources = std::array::from_fn(|index| {
        if index + 1 == N {
            return FloatSrc::take(op, false);
        }
        let source = op.source("- H1");
        let signs = Signs::of(&source, SIGN_F32);
        let widened = op.derive(source.wide.low, Derivation::Widened(format, source.part));
        FloatSrc { src: Src::Reg(widened), signs, flush: false }
    });
    operation(op, mode, dst, sources)
}

pub fn fhadd(op: &mut Builder) -> Semantics {
    mixed(op, add)
}

pub fn fhfma(op: &mut Builder) -> Semantics {
    mixed(op, multiply_add)
}

pub fn fsel(op: &mut Builder) -> Semantics {
    let (dst, flush, condition) = (op.dst(), flushes(op), op.pred());
    let [a, b] = FloatSrc::several(op, flush);
    compilable!(op, |r| r.set(dst, r.condition(condition).select(a.bits(r), b.bits(r))))
}

/// [`min_max`](crate::numeric::min_max) of singles. The condition picks the minimum.
#[inline(always)]
fn extremum<V: Vector>(a: V, b: V, minimum: V, keep_nan: bool) -> V {
    // As integers, these are in the order of the singles.
    let rank = inlined!(|x: V| x ^ x.is_negative() >> 1);
    let picks_a = b.is_nan() | !a.is_nan() & !(rank(a).is_less(rank(b)) ^ minimum);
    let is_nan = if keep_nan { a.is_nan() | b.is_nan() } else { a.is_nan() & b.is_nan() };
    is_nan.select(NAN_F32, picks_a.select(a, b))
}

/// With `.XORSIGN`, the result takes the product of the signs that the registers had.
pub fn fmnmx(op: &mut Builder) -> Semantics {
    let (dst, flush, minimum) = (op.dst(), flushes(op), op.pred());
    let (keep_nan, xor_sign) = (op.has("NAN"), op.has("XORSIGN"));
    let [a, b] = FloatSrc::several(op, flush);
    compilable!(op, |r| {
        let mut result = extremum(a.bits(r), b.bits(r), r.condition(minimum), keep_nan);
        if xor_sign {
            let replaced = !result.equals(NAN_F32) & SIGN_F32;
            result = replaced.select(r.read(&a.src) ^ r.read(&b.src), result);
        }
        r.set(dst, result);
    })
}

pub fn fmnmx3(op: &mut Builder) -> Semantics {
    let (dst, flush, minimum, keep_nan) = (op.dst(), flushes(op), op.pred(), op.has("NAN"));
    let [a, b, c] = FloatSrc::several(op, flush);
    compilable!(op, |r| {
        let minimum = r.condition(minimum);
        let first = extremum(a.bits(r), b.bits(r), minimum, keep_nan);
        r.set(dst, extremum(first, c.bits(r), minimum, keep_nan));
    })
}

/// Whether `a / b` needs the compiler's careful routine. That routine is right for every input, so
/// this errs on its side.
pub fn fchk(op: &mut Builder) -> Semantics {
    #[inline(always)]
    fn is_moderate<V: Vector>(singles: V) -> V {
        const LIMIT: f32 = (1u64 << 60) as f32;
        let (size, least) = (singles.absolute_singles(), singles.filled(LIMIT.recip().to_bits()));
        least.singles_less(size) & size.singles_less(LIMIT.to_bits())
    }
    let [a, b] = FloatSrc::several(op, false);
    let dst = op.pred_dst();
    compilable!(op, |r| r.set_pred(dst, !(is_moderate(a.bits(r)) & is_moderate(b.bits(r))).mask()))
}
