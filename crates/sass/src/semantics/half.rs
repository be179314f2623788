//! Arithmetic on pairs of 16-bit floats, half or bfloat.

use super::compare::{Combine, Relation, Verdicts};
use super::float::{Signs, flushes};
use super::{Builder, Derivation, Semantics};
use crate::lanes::{ALL, LANES, Lanes, Mask, fill, has, mask_of, per_lane};
use crate::numeric::{Format, Rounding, add_to_odd, min_max, saturate};
use crate::operations::{Primitives, Vector};
use crate::registers::{RegisterFile, Registers, Src};

const SIGN_BITS: u32 = 0x8000_8000;
const HALF_MASK: u32 = 0xffff;
/// The NaN that tensor copies can put in place of elements that are out of bounds.
pub const OUT_OF_BOUNDS_NAN: u32 = 0x7ff7;

fn format(op: &mut Builder) -> Format {
    if op.has("BF16_V2") { Format::BF16 } else { Format::F16 }
}

/// A pair of 16-bit operands with their modifiers.
struct PairSrc {
    src: Src,
    signs: Signs,
    /// Where in the register each of the two values starts.
    shifts: [u32; 2],
    format: Format,
    flush: bool,
}

impl PairSrc {
    /// `.H0_NH1` takes the pair as a complex number, times i. `.F32` takes a single for both values.
    fn take(op: &mut Builder, format: Format) -> Self {
        let source = op.source("- H0_H0 H1_H1 H0_NH1 F32");
        let is_single = source.part == 4;
        let (shifts, negated) =
            [([0, 16], 0), ([0, 0], 0), ([16, 16], 0), ([16, 0], format.sign() << 16), ([0, 0], 0)]
                [source.part as usize];
        let signs = Signs::of(&source, SIGN_BITS).then_negate(negated);
        let src = source.wide.low;
        let src = if is_single { Src::Reg(op.derive(src, Derivation::Narrowed)) } else { src };
        Self { src, signs, shifts, format, flush: false }
    }

    fn several<const N: usize>(op: &mut Builder, format: Format) -> [Self; N] {
        let flush = flushes(op);
        [(); N].map(|()| Self { flush, ..Self::take(op, format) })
    }

    fn constant(value: f64, format: Format) -> Self {
        let src = Src::immediate(format.encode(value, Rounding::Nearest));
        Self { src, signs: Signs::UNCHANGED, shifts: [0, 0], format, flush: false }
    }

    #[inline(always)]
    fn extract(&self, word: u32, half: usize) -> u32 {
        let bits = self.signs.apply(word) >> self.shifts[half] & HALF_MASK;
        if self.flush { self.format.flush(bits) } else { bits }
    }

    #[inline(always)]
    fn bits(&self, r: &Registers, half: usize) -> Lanes {
        let raw = r.get(&self.src);
        lanes!(|l| self.extract(raw[l], half))
    }

    /// One of a pair of halves that are not flushed, as singles.
    #[inline(always)]
    fn singles<R: RegisterFile>(&self, r: &R, half: usize) -> R::Lanes {
        (self.signs.apply_to_words(r.read(&self.src)) >> self.shifts[half]).single_of_half()
    }

    #[inline(always)]
    fn out_of_bounds(&self, r: &Registers, half: usize) -> Mask {
        let bits = self.bits(r, half);
        mask_of(|l| bits[l] & !self.format.sign() == OUT_OF_BOUNDS_NAN)
    }

    #[inline(always)]
    fn get(&self, r: &Registers, half: usize) -> [f64; LANES] {
        let raw = r.get(&self.src);
        per_lane(inlined!(|l: usize| self.format.decode(self.extract(raw[l], half))))
    }
}

/// Builds both halves of a register, one after the other.
#[inline(always)]
fn pack(half: impl Fn(usize) -> Lanes) -> Lanes {
    let mut packed = Lanes::default();
    for index in 0..2 {
        let values = half(index);
        packed = lanes!(|l| packed[l] | values[l] << (16 * index));
    }
    packed
}

/// What becomes of a multiply-add's result.
#[derive(Clone, Copy)]
struct Fused {
    /// Single precision takes only the first of each pair.
    output: Format,
    flush: bool,
    zero_wins: bool,
    /// `.OOB`: a factor that is [`OUT_OF_BOUNDS_NAN`] makes the result zero.
    clears_out_of_bounds: bool,
    saturate: bool,
    relu: bool,
}

impl Fused {
    /// With `.F32`, halves give a single.
    fn take(op: &mut Builder, format: Format) -> Self {
        let zero_wins = op.has("FMZ");
        Self {
            output: if op.has("F32") { Format::F32 } else { format },
            flush: flushes(op) || zero_wins,
            zero_wins,
            clears_out_of_bounds: op.has("OOB"),
            saturate: op.has("SAT"),
            relu: op.has("RELU"),
        }
    }

    #[inline(always)]
    fn of(self, a: f64, b: f64, c: f64) -> u32 {
        let product = if self.zero_wins & ((a == 0.0) | (b == 0.0)) { 0.0 } else { a * b };
        let sum = add_to_odd(product, c, Rounding::Nearest);
        let sum = if self.saturate { saturate(sum) } else { sum };
        let sum = if self.relu & (sum <= 0.0) { 0.0 } else { sum };
        let bits = self.output.encode(sum, Rounding::Nearest);
        if self.flush { self.output.flush(bits) } else { bits }
    }
}

fn fused(op: &mut Builder, mut sources: [PairSrc; 3], mode: Fused) -> Semantics {
    let Fused { output, flush, relu, clears_out_of_bounds, .. } = mode;
    let (dst, single) = (op.dst(), output == Format::F32);
    sources.iter_mut().for_each(|source| source.flush = flush);
    // The compiler loads constants with this instruction.
    if let [Some(a), Some(b), Some(c)] = sources.each_ref().map(|source| source.src.constant())
        && !(single || clears_out_of_bounds)
    {
        let half = |half| {
            let value = |source: &PairSrc, word| output.decode(source.extract(word, half));
            mode.of(value(&sources[0], a), value(&sources[1], b), value(&sources[2], c))
        };
        let value = half(0) | half(1) << 16;
        return compilable!(op, |r| r.set(dst, r.splat(value)));
    }
    let [a, b, c] = sources;
    if a.format == Format::F16 && !(flush || mode.saturate || relu || clears_out_of_bounds) {
        return compilable!(op, |r| {
            // A product of halves is exact in a single.
            let product =
                inlined!(|half: usize| a.singles(r, half).multiply_singles(b.singles(r, half)));
            let sum = inlined!(|half: usize| product(half)
                .add_singles_to_odd(c.singles(r, half))
                .half_of_single());
            let result = match single {
                true => product(0).add_singles(c.singles(r, 0)),
                false => sum(0) | sum(1) << u16::BITS,
            };
            r.set(dst, result);
        });
    }
    compute!(op, |r| {
        let mut packed = Lanes::default();
        for half in 0..if single { 1 } else { 2 } {
            let kept = match clears_out_of_bounds {
                true => !(a.out_of_bounds(r, half) | b.out_of_bounds(r, half)),
                false => ALL,
            };
            let (a, b, c) = (a.get(r, half), b.get(r, half), c.get(r, half));
            let results = lanes!(|l| mode.of(a[l], b[l], c[l]) & fill(has(kept, l)));
            packed = lanes!(|l| packed[l] | results[l] << (16 * half));
        }
        r.set(dst, packed);
    })
}

pub fn hadd2(op: &mut Builder) -> Semantics {
    let format = format(op);
    let ([a, b], mode) = (PairSrc::several(op, format), Fused::take(op, format));
    fused(op, [a, PairSrc::constant(1.0, format), b], mode)
}

pub fn hmul2(op: &mut Builder) -> Semantics {
    let format = format(op);
    let ([a, b], mode) = (PairSrc::several(op, format), Fused::take(op, format));
    fused(op, [a, b, PairSrc::constant(-0.0, format)], mode)
}

pub fn hfma2(op: &mut Builder) -> Semantics {
    let format = format(op);
    let (sources, mode) = (PairSrc::several(op, format), Fused::take(op, format));
    fused(op, sources, mode)
}

/// The minimum or maximum of two or three pairs.
pub fn extremum<const N: usize>(op: &mut Builder) -> Semantics {
    let (dst, keep_nan, xor_sign) = (op.dst(), op.has("NAN"), op.has("XORSIGN"));
    let format = format(op);
    let (sources, minimum) = (PairSrc::several::<N>(op, format), op.pred());
    compute!(op, |r| {
        let minimum = r.test(minimum);
        let result = pack(inlined!(|half: usize| {
            let (mut best, mut signs) = (sources[0].bits(r, half), Lanes::default());
            for source in &sources {
                let (next, raw) = (source.bits(r, half), r.get(&source.src));
                best = lanes!(|l| min_max(format, best[l], next[l], has(minimum, l), keep_nan));
                signs = lanes!(|l| signs[l] ^ raw[l] >> source.shifts[half]);
            }
            lanes!(|l| {
                let replaced = format.sign() & fill(xor_sign & (best[l] != format.nan()));
                best[l] & !replaced | signs[l] & replaced
            })
        }));
        r.set(dst, result);
    })
}

/// The operands and relation of HSET2 and HSETP2.
struct PairComparison([PairSrc; 2], Relation);

impl PairComparison {
    fn take(op: &mut Builder) -> Self {
        let format = format(op);
        Self(PairSrc::several(op, format), Relation::take(op))
    }

    #[inline(always)]
    fn test(&self, r: &Registers) -> [Mask; 2] {
        let mut results = [0; 2];
        for (half, result) in results.iter_mut().enumerate() {
            let (a, b) = (self.0[0].get(r, half), self.0[1].get(r, half));
            *result = mask_of(|l| self.1.holds(a[l], b[l]));
        }
        results
    }
}

pub fn hset2(op: &mut Builder) -> Semantics {
    let (dst, comparison) = (op.dst(), PairComparison::take(op));
    let combine = Combine::take(op);
    let one = comparison.0[0].format.encode(1.0, Rounding::Nearest);
    let truth = if op.has("BF") { one } else { HALF_MASK };
    compute!(op, |r| {
        let results = comparison.test(r).map(|result| combine.with(r, result));
        r.set(dst, pack(|half| lanes!(|l| truth & fill(has(results[half], l)))));
    })
}

pub fn hsetp2(op: &mut Builder) -> Semantics {
    let (comparison, both) = (PairComparison::take(op), op.has("H_AND"));
    let verdicts = Verdicts::take(op);
    compute!(op, |r| match comparison.test(r) {
        [low, high] if both => verdicts.write(r, low & high, !(low & high)),
        [low, high] => verdicts.write(r, low, high),
    })
}
