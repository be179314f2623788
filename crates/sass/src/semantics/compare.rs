//! Comparisons, and instructions on predicates.

use super::double::DoubleSrc;
use super::float::{FloatSrc, flushes};
use super::{Builder, Semantics, wide};
use crate::inst::Value;
use crate::lanes::{fill, has, mask_of};
use crate::operations::{Bits, Primitives, TruthTable, Vector};
use crate::registers::{Pred, PredDst, RegisterFile, Src, TRUE_PREDICATE};

/// The outcomes for which a comparison is true.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Relation {
    less: bool,
    equal: bool,
    greater: bool,
    unordered: bool,
}

impl Relation {
    const NEVER: Self = Self { less: false, equal: false, greater: false, unordered: false };
    const ALWAYS: Self = Self { less: true, equal: true, greater: true, unordered: true };

    fn from_code(code: u32) -> Self {
        let [less, equal, greater, unordered] = [0, 1, 2, 3].map(|bit| has(code, bit));
        Self { less, equal, greater, unordered }
    }

    /// A double's comparison calls "never" MIN and "always" MAX.
    pub fn take(op: &mut Builder) -> Self {
        let code = op.index("F LT EQ LE GT NE GE NUM NAN LTU EQU LEU GTU NEU GEU T MIN MAX");
        [Self::NEVER, Self::ALWAYS]
            .get(code.wrapping_sub(16))
            .copied()
            .unwrap_or(Self::from_code(code as u32))
    }

    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let (less, equal, greater) = (a < b, a == b, a > b);
        self.less & less
            | self.equal & equal
            | self.greater & greater
            | self.unordered & !(less | equal | greater)
    }

    /// The lanes in which it holds for singles.
    #[inline(always)]
    pub fn holds_for_singles<V: Vector>(self, a: V, b: V) -> V {
        // One that holds for NaNs is the opposite of one that does not.
        let ordered = match [self.less, self.equal, self.greater].map(|it| it != self.unordered) {
            [false, false, false] => a.filled(0),
            [true, false, false] => a.singles_less(b),
            [false, true, false] => a.singles_equal(b),
            [true, true, false] => a.singles_at_most(b),
            [false, false, true] => b.singles_less(a),
            [true, false, true] => a.singles_less(b) | b.singles_less(a),
            [false, true, true] => b.singles_at_most(a),
            [true, true, true] => !(a.is_nan() | b.is_nan()),
        };
        ordered ^ fill(self.unordered)
    }
}

#[derive(Clone, Copy)]
enum Connective {
    And,
    Or,
    Xor,
}

/// The predicate that a comparison's result is combined with.
#[derive(Clone, Copy)]
pub struct Combine {
    connective: Connective,
    other: Pred,
}

impl Combine {
    pub fn take(op: &mut Builder) -> Self {
        let connective =
            op.select("AND OR XOR", &[Connective::And, Connective::Or, Connective::Xor]);
        Self { connective, other: op.pred() }
    }

    #[inline(always)]
    pub fn with<R: RegisterFile>(self, r: &R, result: R::Mask) -> R::Mask {
        let other = r.test(self.other);
        match self.connective {
            Connective::And => result & other,
            Connective::Or => result | other,
            Connective::Xor => result ^ other,
        }
    }
}

/// The two predicates that a comparison writes.
#[derive(Clone, Copy)]
pub struct Verdicts {
    combine: Combine,
    dst: [PredDst; 2],
}

impl Verdicts {
    pub fn take(op: &mut Builder) -> Self {
        let dst = [op.pred_dst(), op.pred_dst()];
        Self { combine: Combine::take(op), dst }
    }

    #[inline(always)]
    pub fn write<R: RegisterFile>(self, r: &mut R, first: R::Mask, second: R::Mask) {
        let (first, second) = (self.combine.with(r, first), self.combine.with(r, second));
        r.set_pred(self.dst[0], first);
        r.set_pred(self.dst[1], second);
    }
}

/// With `.EX`, equal operands leave the decision to the comparison of the lower words.
pub fn isetp(op: &mut Builder) -> Semantics {
    let (a, b, wide_type) = (op.wide_src(), op.wide_src(), wide::signedness(op));
    let (relation, verdicts) = (Relation::take(op), Verdicts::take(op));
    let on_equal = if op.has("EX") {
        op.pred()
    } else if relation.equal {
        Pred::TRUE
    } else {
        Pred::FALSE
    };
    // All four orderings are made of "less": a > b is b < a, a >= b is !(a < b), and so on.
    let (is_swapped, is_inverted) = (relation.greater != relation.equal, relation.equal);
    let (is_ordering, is_extended) = (relation.less != relation.greater, op.inst.has("EX"));
    let signed = wide_type.unwrap_or_else(|| !op.has("U32"));
    compilable!(op, |r| {
        let (a, b) = if is_swapped { (&b, &a) } else { (&a, &b) };
        let (less, equal) = if wide_type.is_some() {
            let (a, b) = (r.read_pairs(a), r.read_pairs(b));
            (a.is_less(b, signed), a.equals(b))
        } else {
            let (a, b) = (r.read(&a.low), r.read(&b.low));
            (a.compare(b, signed), a.equals(b))
        };
        let unequal =
            if is_ordering { less ^ fill(is_inverted) } else { r.splat(fill(relation.less)) };
        let result = match is_ordering && !is_extended {
            true => unequal,
            false => equal.select(r.condition(on_equal), unequal),
        };
        verdicts.write(r, result.mask(), !result.mask());
    })
}

/// The operands and relation of FSETP and FSET.
struct FloatComparison([FloatSrc; 2], Relation);

impl FloatComparison {
    fn take(op: &mut Builder) -> Self {
        let flush = flushes(op);
        Self(FloatSrc::several(op, flush), Relation::take(op))
    }

    #[inline(always)]
    fn test<R: RegisterFile>(&self, r: &R) -> R::Mask {
        self.1.holds_for_singles(self.0[0].bits(r), self.0[1].bits(r)).mask()
    }
}

pub fn fsetp(op: &mut Builder) -> Semantics {
    let (comparison, verdicts) = (FloatComparison::take(op), Verdicts::take(op));
    compilable!(op, |r| {
        let result = comparison.test(r);
        verdicts.write(r, result, !result);
    })
}

pub fn fset(op: &mut Builder) -> Semantics {
    op.given("BF");
    let (dst, comparison) = (op.dst(), FloatComparison::take(op));
    let combine = Combine::take(op);
    compilable!(op, |r| {
        let result = r.lanes_of(combine.with(r, comparison.test(r)));
        r.set(dst, result & 1f32.to_bits());
    })
}

/// The codes for "never" and "always" mean MIN and MAX here. Those say whether `a` is the result,
/// and whether both operands are NaN.
pub fn dsetp(op: &mut Builder) -> Semantics {
    let [a, b] = [DoubleSrc::take(op), DoubleSrc::take(op)];
    let (relation, verdicts) = (Relation::take(op), Verdicts::take(op));
    if relation == Relation::NEVER || relation == Relation::ALWAYS {
        let minimum = relation == Relation::NEVER;
        return compute!(op, |r| {
            let (a, b) = (a.get(r), b.get(r));
            let (a_nan, b_nan) = (mask_of(|l| a[l].is_nan()), mask_of(|l| b[l].is_nan()));
            let wins = mask_of(|l| a[l].total_cmp(&b[l]).is_lt() == minimum);
            verdicts.write(r, !a_nan & (b_nan | wins), a_nan & b_nan);
        });
    }
    compute!(op, |r| {
        let (a, b) = (a.get(r), b.get(r));
        let result = mask_of(|l| relation.holds(a[l], b[l]));
        verdicts.write(r, result, !result);
    })
}

/// Each input is a predicate, or the sign of a register.
pub fn plop3(op: &mut Builder) -> Semantics {
    const INPUTS: std::ops::Range<usize> = 2..5;
    op.given("LUT");
    let inst = op.inst;
    let inputs: [_; 3] = std::array::from_fn(|index| match inst.operands[INPUTS][index].value {
        Value::Predicate(_) => (Src::ZERO, op.pred()),
        _ => (op.src_part("SIGN").0, Pred::FALSE),
    });
    let outputs = [(); 2].map(|()| (op.pred_dst(), TruthTable::new(op.number())));
    let has_signs = inputs.iter().any(|(src, _)| src.constant().is_none());
    compilable!(op, |r| {
        let input = inlined!(|index: usize| {
            let (src, pred) = &inputs[index];
            if has_signs { r.read(src).is_negative().mask() | r.test(*pred) } else { r.test(*pred) }
        });
        let (a, b, c) = (input(0), input(1), input(2));
        outputs.iter().for_each(|(dst, table)| r.set_pred(*dst, Bits::look_up(table, a, b, c)));
    })
}

pub const BYTES: &str = "- B1 B2 B3";

/// Which predicates P2R and R2P move, and to or from which bit of the register.
fn predicate_bits(op: &mut Builder, byte: u32) -> Vec<(u32, u32)> {
    op.keyword();
    let chosen = op.number();
    let numbers = (0..TRUE_PREDICATE).filter(|&n| has(chosen, n as usize));
    numbers.map(|number| (number, 1 << (8 * byte + number))).collect()
}

pub fn p2r(op: &mut Builder) -> Semantics {
    let byte = op.index(BYTES) as u32;
    let (dst, a, bits, uniform) =
        (op.dst(), op.src(), predicate_bits(op, byte), op.inst.is_uniform);
    compilable!(op, |r| {
        let mut value = r.read(&a);
        for &(number, bit) in &bits {
            value = r.splat(bit).select(r.condition(Pred::new(number, uniform, false)), value);
        }
        r.set(dst, value);
    })
}

pub fn r2p(op: &mut Builder) -> Semantics {
    let (a, byte) = op.src_part(BYTES);
    let (bits, uniform) = (predicate_bits(op, byte), op.inst.is_uniform);
    compilable!(op, |r| {
        let value = r.read(&a);
        for &(number, bit) in &bits {
            r.set_pred(PredDst::new(number, uniform), (value & bit).equals(bit).mask());
        }
    })
}
