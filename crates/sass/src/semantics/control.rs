//! Branches, calls and reconvergence. [`crate::convergence`] holds the rules.

use super::{Builder, Flow, Semantics};
use crate::convergence::{CONVERGENCE_BARRIERS, SyncMode};
use crate::host::with_vectors;
use crate::inst::{Sign, Value};
use crate::lanes::{ALL, LANES, each, fill, partition, per_lane};
use crate::observer::Event;
use crate::registers::{Pred, Reg, Src};

/// The place that an instruction names, or what it adds to its register.
fn target(op: &mut Builder) -> u64 {
    op.relative().unwrap_or_else(|| op.integer().unwrap_or_default() as u64)
}

fn jump(target: u64, condition: Pred) -> Semantics {
    Box::new(move |warp, _| {
        warp.flow.branch(warp.registers.enabled & warp.registers.test(condition), target);
        Ok(Flow::Jump)
    })
}

pub fn branch(op: &mut Builder) -> Semantics {
    #[derive(Clone, Copy, PartialEq)]
    enum When {
        EachLane,
        /// All lanes go or none: if all want to, or with `.ANY` if one does.
        Together,
        /// If lanes of the mask are running elsewhere.
        Diverged,
        Converged,
    }
    if op.inst.operands.iter().any(|it| matches!(it.value, Value::Constant(_))) {
        return jump_anywhere(op);
    }
    let choices = [When::EachLane, When::Together, When::Diverged, When::Converged];
    let (when, condition) = (op.select("- U DIV CONV", &choices), op.pred());
    let any = when == When::Together && op.has("ANY");
    let (uniform_condition, target) = (op.pred(), target(op));
    let (members, invert) = op.register().map_or((Reg::ZERO, ALL), |(mask, operand)| {
        (mask.into(), fill(operand.sign == Sign::Inverted))
    });
    if when == When::EachLane {
        return jump(target, condition);
    }
    Box::new(move |warp, _| {
        let (r, flow) = (&warp.registers, &mut warp.flow);
        let willing = r.enabled & r.test(condition) & r.test(uniform_condition);
        let missing = (r.row(members)[0] ^ invert) & flow.alive & !willing;
        let taken = match when {
            When::Diverged => missing != 0,
            When::Converged => missing == 0,
            _ => any || willing == flow.active,
        };
        if taken && willing != 0 {
            flow.pc = target;
        }
        Ok(Flow::Jump)
    })
}

/// Jumps to `base` plus a pair of registers or a constant.
fn jump_indirect(op: &mut Builder, base: u64) -> Semantics {
    let (distance, condition) = (op.wide_src(), op.pred());
    Box::new(move |warp, _| {
        let r = &warp.registers;
        let distances = r.get_wide(&distance);
        let targets = per_lane(|lane| base.wrapping_add(distances[lane]));
        warp.flow.scatter(r.enabled & r.test(condition), &targets);
        Ok(Flow::Jump)
    })
}

pub fn brx(op: &mut Builder) -> Semantics {
    let base = op.next_pc().wrapping_add(target(op));
    jump_indirect(op, base)
}

/// There is no hardware stack: a call is a jump, after the caller has put the way back in registers.
pub fn jump_anywhere(op: &mut Builder) -> Semantics {
    op.given("ABS REL");
    let target = target(op);
    let mut values = op.inst.operands.iter().map(|it| it.value);
    if values.any(|it| matches!(it, Value::Register(_) | Value::Constant(_))) {
        jump_indirect(op, target)
    } else {
        jump(target, op.pred())
    }
}

pub fn lepc(op: &mut Builder) -> Semantics {
    let (dst, address) = (op.dst(), op.relative().unwrap_or(op.pc));
    compute!(op, |r| r.set_wide(dst, &[address; LANES]))
}

pub fn exit(op: &mut Builder) -> Semantics {
    let condition = op.pred();
    Box::new(move |warp, _| {
        warp.flow.exit(warp.registers.enabled & warp.registers.test(condition));
        Ok(Flow::Jump)
    })
}

fn convergence_barrier(op: &mut Builder) -> (usize, Pred) {
    (op.convergence_barrier().unwrap_or_default() % CONVERGENCE_BARRIERS, op.pred())
}

pub fn bssy(op: &mut Builder) -> Semantics {
    let (barrier, condition) = convergence_barrier(op);
    // Lanes meet at whichever BSYNC they reach, so the place that BSSY names is not needed.
    op.relative();
    with_vectors!(op.simd, V, |warp, _| {
        warp.flow
            .open_barrier::<V>(barrier, warp.registers.enabled & warp.registers.test(condition));
        Ok(Flow::Next)
    })
}

pub fn bsync(op: &mut Builder) -> Semantics {
    let (barrier, condition) = convergence_barrier(op);
    with_vectors!(op.simd, V, |warp, _| {
        warp.flow.reconverge::<V>(barrier, warp.registers.enabled & warp.registers.test(condition));
        Ok(Flow::Jump)
    })
}

pub fn break_(op: &mut Builder) -> Semantics {
    let (barrier, condition) = convergence_barrier(op);
    Box::new(move |warp, _| {
        warp.flow.leave_barrier(barrier, warp.registers.enabled & warp.registers.test(condition));
        Ok(Flow::Next)
    })
}

pub fn yield_(_: &mut Builder) -> Semantics {
    Box::new(|warp, _| Ok(warp.give_way()))
}

pub fn warpsync(op: &mut Builder) -> Semantics {
    let modes = [SyncMode::Plain, SyncMode::Exclusive, SyncMode::Collective];
    let mode = op.select("- EXCLUSIVE COLLECTIVE", &modes);
    let masks = if op.has("ALL") { Src::immediate(ALL) } else { op.src() };
    let (condition, resume) = (op.pred(), op.relative());
    Box::new(move |warp, machine| {
        let lanes = warp.registers.enabled & warp.registers.test(condition);
        if machine.is_observed() {
            let masks = warp.registers.get(&masks);
            for (members, lanes) in partition(lanes, |lane| masks[lane]) {
                machine.report(|| Event::WarpBarrier { lanes, members });
            }
        }
        if let Some(resume) = resume {
            each(lanes).for_each(|lane| warp.flow.resume[lane] = resume);
        }
        warp.flow.synchronise(lanes, warp.registers.get(&masks), mode);
        Ok(Flow::Jump)
    })
}

pub fn endcollective(_: &mut Builder) -> Semantics {
    Box::new(|warp, _| {
        let targets = warp.flow.resume;
        warp.flow.scatter(warp.registers.enabled, &targets);
        Ok(Flow::Jump)
    })
}
