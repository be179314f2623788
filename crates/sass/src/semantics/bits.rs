//! Moves, logic, shifts and bit counting.

use super::quad::QUAD;
use super::{Builder, Semantics, wide};

use crate::lanes::{ALL, fill, has, mask_of};
use crate::operations::{Bits, NO_BYTE, Primitives, TruthTable, Vector};
use crate::registers::{PredDst, RegisterFile, Src};

pub fn mov(op: &mut Builder) -> Semantics {
    if op.has("64") {
        return wide::mov(op);
    }
    let (dst, b) = (op.dst(), op.src());
    // A mask picks the lanes of each quad that take part.
    let quad_lanes = op.integer().map_or(ALL, |mask| mask_of(|l| has(mask as u32, l % QUAD)));
    if quad_lanes != ALL {
        return compute!(op, |r| {
            r.enabled &= quad_lanes;
            r.set(dst, r.read(&b))
        });
    }
    compilable!(op, |r| r.set(dst, r.read(&b)))
}

pub fn sel(op: &mut Builder) -> Semantics {
    if op.has("64") {
        return wide::sel(op);
    }
    let (dst, a, b, condition) = (op.dst(), op.src(), op.src(), op.pred());
    compilable!(op, |r| r.set(dst, r.condition(condition).select(r.read(&a), r.read(&b))))
}

pub fn lop3(op: &mut Builder) -> Semantics {
    let (dst, [a, b, c], table) = (op.dst(), op.sources(), TruthTable::new(op.number()));
    op.given("LUT");
    let (nonzero, other, conjunction) = (op.pred_dst(), op.pred(), op.has("PAND"));
    compilable!(op, |r| {
        let result = Bits::look_up(&table, r.read(&a), r.read(&b), r.read(&c));
        r.set(dst, result);
        if nonzero != PredDst::DISCARD {
            let (set, other) = (!result.equals(0).mask(), r.test(other));
            r.set_pred(nonzero, if conjunction { set & other } else { set | other });
        }
    })
}

/// Shifts `c:a` by `b`, and keeps one word of the result.
pub fn shf(op: &mut Builder) -> Semantics {
    let (dst, sources) = (op.dst(), op.sources::<3>());
    let (right, wrap) = (op.select("L R", &[false, true]), op.has("W"));
    let types = [(true, 64), (false, 64), (true, 32), (false, 32)];
    let ((signed, width), upper) = (op.select("S64 U64 S32 U32", &types), op.has("HI"));
    // With a fixed amount, the result lies across two neighbours among the words 0, a, c and sign.
    if let Some(amount) = sources[1].constant() {
        let amount = if wrap { amount % width } else { amount.min(width) };
        let base = if upper { 96 } else { 64 };
        let start = if right { base + amount } else { base - amount };
        let (word, shift) = (start / 32, start % 32);
        let pick = |word: u32| match word {
            0 | 1 => (Src::ZERO, false),
            2 => (sources[0].clone(), false),
            _ => (sources[2].clone(), word > 3),
        };
        let ((low, low_is_sign), (top, top_is_sign)) = (pick(word), pick(word + 1));
        return compilable!(op, |r| {
            let (low, top) = (r.read(&low), r.read(&top));
            let low = if low_is_sign { low.is_negative() & fill(signed) } else { low };
            let top = if top_is_sign { top.is_negative() & fill(signed) } else { top };
            r.set(dst, low >> shift | top << (u32::BITS - shift));
        });
    }
    let [a, b, c] = sources;
    compilable!(op, |r| {
        let (a, b, c) = (r.read(&a), r.read(&b), r.read(&c));
        let amount = if wrap { b & (width - 1) } else { b.min(width) };
        // A shift by a negative amount wraps round to a large one, and so gives zero.
        let (rest, beyond) = (r.splat(u32::BITS) - amount, amount - u32::BITS);
        let sign = c.is_negative() & fill(signed && right);
        let (a, c) = (a ^ sign, c ^ sign);
        let shifted = match (right, upper) {
            (true, false) => a >> amount | c << rest | c >> beyond,
            (true, true) => c >> amount,
            (false, false) => a << amount,
            (false, true) => c << amount | a >> rest | a << beyond,
        };
        r.set(dst, shifted ^ sign);
    })
}

/// The selectors of PRMT's named modes (F4E, B4E, RC8, ECL, ECR, RC16), by the low bits of `b`.
const PERMUTE_MODES: [[u32; 4]; 6] = [
    [0x3210, 0x4321, 0x5432, 0x6543],
    [0x5670, 0x6701, 0x7012, 0x0123],
    [0x0000, 0x1111, 0x2222, 0x3333],
    [0x3210, 0x3211, 0x3222, 0x3333],
    [0x0000, 0x1110, 0x2210, 0x3210],
    [0x1010, 0x3232, 0x1010, 0x3232],
];

/// The bit of each nibble of a selector that asks for its byte's sign.
const SIGN_SELECTORS: u32 = 0x8888;

/// Picks four of the bytes of `c:a`, or their signs, by the nibbles of `selector`.
#[inline(always)]
fn permute<V: Vector>(a: V, selector: V, c: V) -> V {
    let byte = inlined!(|position: u32| {
        let nibble = selector >> (4 * position);
        let byte = (nibble & 4).equals(0).select(a, c) >> ((nibble & 3) << 3);
        let byte = (nibble & 8).equals(0).select(byte, (byte << 24).is_negative());
        (byte & 0xff) << (8 * position)
    });
    byte(0) | byte(1) | byte(2) | byte(3)
}

pub fn prmt(op: &mut Builder) -> Semantics {
    let (dst, [a, b, c]) = (op.dst(), op.sources());
    let mode = PERMUTE_MODES.get(op.index("F4E B4E RC8 ECL ECR RC16 -")).copied();
    if let Some(selector) = b.constant().filter(|it| mode.is_none() && it & SIGN_SELECTORS == 0) {
        let [from_a, from_c] = [0, 4].map(|first| {
            u32::from_le_bytes([0, 1, 2, 3].map(|byte| {
                let place = ((selector >> (4 * byte)) as u8 % 8).wrapping_sub(first);
                if place < 4 { place } else { NO_BYTE }
            }))
        });
        return compilable!(op, |r| r
            .set(dst, r.read(&a).pick_bytes(from_a) | r.read(&c).pick_bytes(from_c)));
    }
    compilable!(op, |r| {
        let b = r.read(&b);
        let selector = match mode {
            None => b,
            Some([first, second, third, fourth]) => {
                let is_even = (b & 1).equals(0);
                (b & 2)
                    .equals(0)
                    .select(is_even.select(first, second), is_even.select(third, fourth))
            }
        };
        r.set(dst, permute(r.read(&a), selector, r.read(&c)));
    })
}

/// A bit count as SGXT and BMSK take it: modulo 32, or clamped to 32.
#[inline(always)]
fn bit_count<V: Vector>(count: V, wrap: bool) -> V {
    if wrap { count & (u32::BITS - 1) } else { count.min(u32::BITS) }
}

#[inline(always)]
fn low_bits<V: Vector>(count: V) -> V {
    !(count.filled(u32::MAX) << count)
}

/// Extends the low `b` bits of `a`.
pub fn sgxt(op: &mut Builder) -> Semantics {
    let (dst, [a, b], signed, wrap) = (op.dst(), op.sources(), !op.has("U32"), op.has("W"));
    compilable!(op, |r| {
        let (a, kept) = (r.read(&a), low_bits(bit_count(r.read(&b), wrap)));
        let is_negative = !(a & (kept ^ kept >> 1)).equals(0) & fill(signed);
        r.set(dst, kept.select(a, is_negative));
    })
}

/// A mask of `b` bits from bit `a` on.
pub fn bmsk(op: &mut Builder) -> Semantics {
    let (dst, [a, b], wrap) = (op.dst(), op.sources(), op.has("W"));
    compilable!(op, |r| r
        .set(dst, low_bits(bit_count(r.read(&b), wrap)) << bit_count(r.read(&a), wrap)))
}

/// Finds the highest bit that differs from the sign, or with `.SH` its distance from the top.
pub fn flo(op: &mut Builder) -> Semantics {
    let (dst, (b, is_inverted), signed, distance) =
        (op.dst(), op.term(), !op.has("U32"), op.has("SH"));
    compute!(op, |r| {
        let b = r.read(&b) ^ fill(is_inverted);
        let zeros = (b ^ b.is_negative() & fill(signed)).map_lanes(u32::leading_zeros);
        let place = if distance { zeros } else { r.splat(u32::BITS - 1) - zeros };
        r.set(dst, place | zeros.equals(u32::BITS));
    })
}

pub fn popc(op: &mut Builder) -> Semantics {
    let (dst, (b, is_inverted)) = (op.dst(), op.term());
    compute!(op, |r| r.set(dst, (r.read(&b) ^ fill(is_inverted)).map_lanes(u32::count_ones)))
}

pub fn brev(op: &mut Builder) -> Semantics {
    let (dst, b) = (op.dst(), op.src());
    compute!(op, |r| r.set(dst, r.read(&b).map_lanes(u32::reverse_bits)))
}
