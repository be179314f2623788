//! Arithmetic on pairs of 16-bit floats, half or bfloat.

use super::Semantics;
use super::compare::{Combine, Relation, Verdicts};
use super::float::{FLUSH, SATURATE, Signs, ZERO_WINS};
use crate::decode::{Decoder, PRED_IN, Slot};
use crate::lanes::{LANES, Lanes, Mask, fill, has, mask_of, per_lane};
use crate::numeric::{
    Format, Rounding, add_singles_to_odd, add_to_odd, canonical, min_max, saturate,
};
use crate::registers::{Pred, Registers, Src};

const SIGN_BITS: u32 = 0x8000_8000;
const HALF_MASK: u32 = 0xffff;

fn format(d: &mut Decoder, bfloat_bit: u32) -> Format {
    if d.flag(bfloat_bit) { Format::BF16 } else { Format::F16 }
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
    /// `third_swizzle` is where an operand in the last register field keeps its swizzle.
    fn decode(d: &mut Decoder, slot: Slot, format: Format, third_swizzle: u32) -> Self {
        let (signs, swizzle) = match slot {
            Slot::A => (Signs::decode(d, slot, SIGN_BITS), d.field(74..76)),
            Slot::C => {
                let signs = Signs::new(SIGN_BITS, d.flag(83), d.flag(84));
                (signs, d.field(third_swizzle..third_swizzle + 2))
            }
            Slot::Immediate => (Signs::UNCHANGED, 0),
            _ => (Signs::decode(d, slot, SIGN_BITS), d.field(60..62)),
        };
        d.require(swizzle != 1);
        let shifts = [[0, 16], [0, 16], [0, 0], [16, 16]][swizzle as usize];
        Self { src: d.src(slot), signs, shifts, format, flush: d.flag(FLUSH) }
    }

    fn two(d: &mut Decoder, format: Format) -> [Self; 2] {
        [Slot::A, d.slot_b()].map(|slot| Self::decode(d, slot, format, 0))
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
    saturate: bool,
    relu: bool,
}

impl Fused {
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

fn fused(d: &mut Decoder, mut sources: [PairSrc; 3], relu: bool) -> Semantics {
    let (dst, single, zero_wins) = (d.dst(), d.flag(78), d.flag(ZERO_WINS));
    let output = if single { Format::F32 } else { sources[0].format };
    let flush = d.flag(FLUSH) | zero_wins;
    let mode = Fused { output, flush, zero_wins, saturate: d.flag(SATURATE), relu };
    sources.iter_mut().for_each(|source| source.flush = flush);
    // The compiler loads constants with this instruction.
    if let [Some(a), Some(b), Some(c)] = sources.each_ref().map(|source| source.src.constant())
        && !single
    {
        let half = |half| {
            let value = |source: &PairSrc, word| output.decode(source.extract(word, half));
            mode.of(value(&sources[0], a), value(&sources[1], b), value(&sources[2], c))
        };
        let value = half(0) | half(1) << 16;
        return compute!(d, |r| r.set(dst, Lanes::splat(value)));
    }
    let [a, b, c] = sources;
    if a.format == Format::F16 && !(flush || mode.saturate || relu) {
        return compute!(d, |r| {
            let (x, y, z) = (r.get(&a.src), r.get(&b.src), r.get(&c.src));
            // A product of halves is exact in a single.
            let terms = inlined!(|l: usize, half: usize| {
                let value = inlined!(|source: &PairSrc, word: u32| {
                    Format::F16.decode_single(source.signs.apply(word) >> source.shifts[half])
                });
                (value(&a, x[l]) * value(&b, y[l]), value(&c, z[l]))
            });
            let result = match single {
                true => lanes!(|l| canonical(terms(l, 0).0 + terms(l, 0).1)),
                false => pack(inlined!(|half: usize| lanes!(|l| {
                    let (product, addend) = terms(l, half);
                    Format::F16.encode_single(add_singles_to_odd(product, addend))
                }))),
            };
            r.set(dst, result);
        });
    }
    compute!(d, |r| {
        let mut packed = Lanes::default();
        for half in 0..if single { 1 } else { 2 } {
            let (a, b, c) = (a.get(r, half), b.get(r, half), c.get(r, half));
            packed = lanes!(|l| packed[l] | mode.of(a[l], b[l], c[l]) << (16 * half));
        }
        r.set(dst, packed);
    })
}

const BFLOAT: u32 = 85;

pub fn hadd2(d: &mut Decoder) -> Semantics {
    let format = format(d, BFLOAT);
    let [a, b] = PairSrc::two(d, format);
    fused(d, [a, PairSrc::constant(1.0, format), b], false)
}

pub fn hmul2(d: &mut Decoder) -> Semantics {
    let format = format(d, BFLOAT);
    let [a, b] = PairSrc::two(d, format);
    fused(d, [a, b, PairSrc::constant(-0.0, format)], false)
}

pub fn hfma2(d: &mut Decoder) -> Semantics {
    let (format, relu) = (format(d, BFLOAT), d.flag(79));
    if relu {
        d.unconditional();
    }
    let sources = d.slots().map(|slot| PairSrc::decode(d, slot, format, 81));
    fused(d, sources, relu)
}

/// The minimum or maximum of two or three pairs.
fn extremum(d: &mut Decoder, sources: Vec<PairSrc>, minimum: Pred) -> Semantics {
    let (dst, keep_nan, xor_sign) = (d.dst(), d.flag(81), d.flag(82));
    let format = sources[0].format;
    compute!(d, |r| {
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

pub fn hmnmx2(d: &mut Decoder) -> Semantics {
    let format = format(d, BFLOAT);
    let (sources, minimum) = (PairSrc::two(d, format), d.pred(PRED_IN));
    extremum(d, sources.into(), minimum)
}

pub fn vhmnmx(d: &mut Decoder) -> Semantics {
    let (format, minimum) = (format(d, BFLOAT), d.pred(PRED_IN));
    let sources = d.slots().map(|slot| PairSrc::decode(d, slot, format, 76));
    extremum(d, sources.into(), minimum)
}

/// The operands and relation of HSET2 and HSETP2.
struct PairComparison([PairSrc; 2], Relation);

impl PairComparison {
    const CONNECTIVE: std::ops::Range<u32> = 69..71;

    fn decode(d: &mut Decoder) -> Self {
        let format = format(d, 65);
        Self(PairSrc::two(d, format), Relation::decode(d))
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

pub fn hset2(d: &mut Decoder) -> Semantics {
    let (dst, comparison) = (d.dst(), PairComparison::decode(d));
    let combine = Combine::decode(d, PairComparison::CONNECTIVE);
    let one = comparison.0[0].format.encode(1.0, Rounding::Nearest);
    let truth = if d.flag(71) { one } else { HALF_MASK };
    compute!(d, |r| {
        let results = comparison.test(r).map(|result| combine.with(r, result));
        r.set(dst, pack(|half| lanes!(|l| truth & fill(has(results[half], l)))));
    })
}

pub fn hsetp2(d: &mut Decoder) -> Semantics {
    let (comparison, both) = (PairComparison::decode(d), d.flag(71));
    let verdicts = Verdicts::decode(d, PairComparison::CONNECTIVE);
    compute!(d, |r| match comparison.test(r) {
        [low, high] if both => verdicts.write(r, low & high, !(low & high)),
        [low, high] => verdicts.write(r, low, high),
    })
}
