//! Integer instructions on pairs of registers.

use super::integer::carry_in;
use super::{Builder, Semantics};
use crate::lanes::fill;
use crate::operations::{Pairs, Primitives, Vector};
use crate::registers::{PredDst, RegisterFile};

/// CUDA 12's compiler, which Triton brings, steps matrix descriptors with this sum of three.
pub fn iadd3(op: &mut Builder) -> Semantics {
    let (dst, terms) = (op.dst(), [op.wide_term(), op.wide_term(), op.wide_term()]);
    let ones = terms.iter().map(|&(_, negated)| u32::from(negated)).sum();
    compilable!(op, |r| {
        let mut sum = Pairs { low: r.splat(ones), high: r.splat(0) };
        for (src, negated) in &terms {
            sum = sum.plus(r.read_pairs(src).flipped(fill(*negated)));
        }
        r.set_pairs(dst, sum);
    })
}

/// Negation and carries are as in [`super::integer`].
pub fn iadd(op: &mut Builder) -> Semantics {
    let (dst, carry_out, (a, negates_a), (b, negates_b)) =
        (op.dst(), op.pred_dst(), op.wide_term(), op.wide_term());
    let (extended, carry_in) = carry_in(op);
    if !(extended || negates_a || negates_b) && carry_out == PredDst::DISCARD {
        return compilable!(op, |r| r.set_pairs(dst, r.read_pairs(&a).plus(r.read_pairs(&b))));
    }
    let ones = if extended { 0 } else { u32::from(negates_a) + u32::from(negates_b) };
    compilable!(op, |r| {
        let (a, b) =
            (r.read_pairs(&a).flipped(fill(negates_a)), r.read_pairs(&b).flipped(fill(negates_b)));
        let count = &mut r.splat(0);
        r.set_pairs(dst, a.add_counting(b, r.splat(ones) - r.condition(carry_in), count));
        r.set_pred(carry_out, !count.equals(0).mask());
    })
}

pub fn mov(op: &mut Builder) -> Semantics {
    let (dst, src) = (op.dst(), op.wide_src());
    compilable!(op, |r| r.set_pairs(dst, r.read_pairs(&src)))
}

pub fn sel(op: &mut Builder) -> Semantics {
    let (dst, a, b, condition) = (op.dst(), op.wide_src(), op.wide_src(), op.pred());
    compilable!(op, |r| r
        .set_pairs(dst, Pairs::select(r.condition(condition), r.read_pairs(&a), r.read_pairs(&b))))
}

/// If the instruction names a 64-bit type, whether that is signed.
pub fn signedness(op: &mut Builder) -> Option<bool> {
    op.select("- U64 S64", &[None, Some(false), Some(true)])
}

pub fn imnmx(op: &mut Builder, signed: bool) -> Semantics {
    let (dst, a, b, minimum) = (op.dst(), op.wide_src(), op.wide_src(), op.pred());
    compilable!(op, |r| {
        let (a, b) = (r.read_pairs(&a), r.read_pairs(&b));
        r.set_pairs(dst, Pairs::select(a.is_less(b, signed) ^ r.condition(minimum), b, a));
    })
}
