//! Instructions that exchange values between the enabled lanes of a warp.

use super::{Builder, Flow, Semantics};

use crate::host::{HostVector, with_vectors};
use crate::lanes::{ALL, LANES, Lanes, Mask, each, fill, first, has, mask_of, partition};
use crate::numeric::{Format, SIGN_F32, min_max};
use crate::operations::Vector;
use crate::registers::{Pred, Registers};

/// The question that a vote asks.
#[derive(Clone, Copy)]
enum Quorum {
    All,
    Any,
    Unanimous,
}

/// A vote's question and each lane's answer.
#[derive(Clone, Copy)]
struct Poll(Quorum, Pred);

impl Poll {
    fn take(op: &mut Builder) -> Self {
        Self(op.select("ALL ANY EQ", &[Quorum::All, Quorum::Any, Quorum::Unanimous]), op.pred())
    }

    /// The lanes that said yes, and whether the vote passed.
    #[inline(always)]
    fn count(self, r: &Registers) -> (Mask, bool) {
        let ballot = r.test(self.1) & r.enabled;
        let passed = match self.0 {
            Quorum::All => ballot == r.enabled,
            Quorum::Any => ballot != 0,
            Quorum::Unanimous => ballot == r.enabled || ballot == 0,
        };
        (ballot, passed)
    }
}

pub fn vote(op: &mut Builder) -> Semantics {
    let (dst, verdict, poll) = (op.dst(), op.pred_dst(), Poll::take(op));
    compute!(op, |r| {
        let (ballot, passed) = poll.count(r);
        r.set(dst, Lanes::splat(ballot));
        r.set_pred(verdict, fill(passed));
    })
}

pub fn voteu(op: &mut Builder) -> Semantics {
    let (dst, verdict, poll) = (op.dst(), op.pred_dst(), Poll::take(op));
    compute!(op, |r| {
        let (ballot, passed) = poll.count(r);
        r.set_uniform(dst, ballot);
        r.set_uniform_pred(verdict, passed);
    })
}

pub fn shfl(op: &mut Builder) -> Semantics {
    #[derive(Clone, Copy, PartialEq)]
    enum Mode {
        Index,
        Up,
        Down,
        Butterfly,
    }
    const LANE_BITS: u32 = LANES as u32 - 1;
    let mode = op.select("IDX UP DOWN BFLY", &[Mode::Index, Mode::Up, Mode::Down, Mode::Butterfly]);
    // The low bits of `limits` bound the source lane; the next byte masks the lane bits that number the segment.
    let (dst, in_range, [values, operand, limits]) = (op.dst(), op.pred_dst(), op.sources());
    // Each lane's source, and the lanes whose source is in range.
    let route = inlined!(move |operand: &Lanes, limits: &Lanes| {
        let segment = lanes!(|l| limits[l] >> 8 & LANE_BITS);
        let bound = lanes!(|l| l as u32 & segment[l] | limits[l] & LANE_BITS & !segment[l]);
        let b = lanes!(|l| operand[l] & LANE_BITS);
        let source = match mode {
            Mode::Index => lanes!(|l| l as u32 & segment[l] | b[l] & !segment[l]),
            Mode::Up => lanes!(|l| (l as u32).wrapping_sub(b[l])),
            Mode::Down => lanes!(|l| l as u32 + b[l]),
            Mode::Butterfly => lanes!(|l| l as u32 ^ b[l]),
        };
        let valid = match mode {
            Mode::Up => mask_of(|l| source[l] as i32 >= bound[l] as i32),
            _ => mask_of(|l| source[l] <= bound[l]),
        };
        (lanes!(|l| if has(valid, l) { source[l] } else { l as u32 }), valid)
    });
    let fixed = operand.constant().zip(limits.constant());
    let fixed = fixed.map(|(operand, limits)| route(&Lanes::splat(operand), &Lanes::splat(limits)));
    with_vectors!(op.simd, V, |warp, _| {
        let r = &mut warp.registers;
        let (mut lanes, valid) = match fixed {
            Some(route) => route,
            None => route(r.get(&operand), r.get(&limits)),
        };
        // PTX leaves open what a lane that takes no part gives. NVIDIA's reduction sample needs 0.
        let values = *r.get(&values) & Lanes::condition(r.enabled);
        for index in 0..LANES / V::WORDS {
            V::load(&lanes.0, index).look_up(&values).store(&mut lanes.0, index);
        }
        r.set(dst, lanes);
        r.set_pred(in_range, valid);
        Ok(Flow::Next)
    })
}

pub fn match_(op: &mut Builder) -> Semantics {
    let (wide, any) = (op.has("U64"), op.select("ALL ANY", &[false, true]));
    let (dst, src) = (op.dst(), op.reg());
    let agreed = op.pred_dst();
    Box::new(move |warp, _| {
        let r = &mut warp.registers;
        let key = |lane| if wide { r.pair(src, lane) } else { r.row(src)[lane].into() };
        let mut peers = Lanes::default();
        for (_, lanes) in partition(r.enabled, key) {
            each(lanes).for_each(|lane| peers[lane] = lanes);
        }
        let all_agree = fill(peers[first(r.enabled)] == r.enabled);
        r.set(dst, if any { peers } else { Lanes::splat(r.enabled & all_agree) });
        r.set_pred(agreed, all_agree);
        Ok(Flow::Next)
    })
}

pub fn redux(op: &mut Builder) -> Semantics {
    type Fold = fn(u32, u32) -> u32;
    if op.has("F32") {
        return redux_floats(op);
    }
    let signed = op.has("S32");
    let (min, max): (Fold, Fold) = match signed {
        true => (|a, b| (a as i32).min(b as i32) as u32, |a, b| (a as i32).max(b as i32) as u32),
        false => (u32::min, u32::max),
    };
    let folds: [Fold; 6] = [|a, b| a & b, |a, b| a | b, |a, b| a ^ b, u32::wrapping_add, min, max];
    let (dst, src, fold) = (op.dst(), op.src(), op.select("- OR XOR SUM MIN MAX", &folds));
    Box::new(move |warp, _| {
        let r = &mut warp.registers;
        let values = r.get(&src);
        let result = each(r.enabled).map(|lane| values[lane]).reduce(fold);
        r.set_uniform(dst, result.unwrap_or_default());
        Ok(Flow::Next)
    })
}

fn redux_floats(op: &mut Builder) -> Semantics {
    let modes = [(false, ALL), (true, ALL), (false, !SIGN_F32), (true, !SIGN_F32)];
    let (minimum, kept_bits) = op.select("MAX MIN MAXABS MINABS", &modes);
    let (dst, src, keep_nan) = (op.dst(), op.src(), op.has("NAN"));
    Box::new(move |warp, _| {
        let r = &mut warp.registers;
        let value = |lane: usize| r.get(&src)[lane] & kept_bits;
        let pick = |best, lane| min_max(Format::F32, best, value(lane), minimum, keep_nan);
        let result = each(r.enabled).fold(value(first(r.enabled)), pick);
        r.set_uniform(dst, result);
        Ok(Flow::Next)
    })
}

/// Copies the first lane's value to a uniform register, and says which lanes had another.
pub fn r2ur(op: &mut Builder) -> Semantics {
    let (dst, src, differs) = (op.dst(), op.src(), op.pred_dst());
    let accumulated = op.inst.operands.first().and_then(Pred::of);
    let earlier = accumulated.filter(|_| op.has("OR")).unwrap_or(Pred::FALSE);
    compute!(op, |r| {
        let values = r.get(&src);
        let value = values[first(r.enabled)];
        r.set_pred(differs, mask_of(|l| values[l] != value) | r.test(earlier));
        r.set_uniform(dst, value);
    })
}

/// Picks one lane.
pub fn elect(op: &mut Builder) -> Semantics {
    let (dst, chosen) = (op.dst(), op.pred_dst());
    compute!(op, |r| {
        let leader = first(r.enabled);
        r.set_uniform(dst, leader as u32);
        r.set_pred(chosen, 1 << leader);
    })
}
