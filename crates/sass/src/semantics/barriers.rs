//! The barriers of a block and of a cluster.

use super::{Builder, Flow, Semantics};
use crate::barrier::{Arrival, NAMED_BARRIERS, Reduction};
use crate::fault::FaultKind;
use crate::inst::Value;
use crate::lanes::{LANES, Lanes, fill, first};
use crate::observer::Event;
use crate::registers::Pred;
use crate::warp::Status;

pub fn bar(op: &mut Builder) -> Semantics {
    const THREAD_COUNT_MASK: u32 = 0xfff;
    let modes = [(true, false), (false, false), (true, true)];
    let (waits, reduces) = op.select("SYNC ARV RED", &modes);
    let (mut reduction, mut vote) = (Reduction::Count, Pred::FALSE);
    if reduces {
        reduction = op.select("POPC AND OR", &[Reduction::Count, Reduction::And, Reduction::Or]);
        vote = op.pred();
    }
    let in_register = |index: usize| matches!(op.inst.operands[index].value, Value::Register(_));
    // One register holds both, if neither is an immediate.
    let count_shift = if in_register(0) && in_register(1) { 16 } else { 0 };
    let [barrier, count] = op.sources();
    Box::new(move |warp, machine| {
        let r = &warp.registers;
        let barrier = r.get(&barrier)[first(r.enabled)] % NAMED_BARRIERS as u32;
        let threads = r.get(&count)[first(r.enabled)] >> count_shift & THREAD_COUNT_MASK;
        let refuse = |reason| Err(FaultKind::IllegalParameter(reason).in_lane(first(r.enabled)));
        if barrier >= machine.grid.barriers {
            return refuse("the barrier is beyond the launch's barrier count");
        }
        if !threads.is_multiple_of(LANES as u32) {
            return refuse("a barrier's thread count must be a multiple of 32");
        }
        machine.report(|| Event::BlockBarrier { barrier, threads, waits });
        let votes = warp.arrival.votes | r.enabled & r.test(vote);
        warp.arrival = Arrival { barrier: barrier as usize, threads, waits, reduction, votes };
        if !warp.flow.wait_for_block(r.enabled) {
            return Ok(Flow::Jump);
        }
        warp.status = Status::AtBarrier;
        Ok(Flow::Pause)
    })
}

/// Reads the result of the last BAR.RED.
pub fn b2r(op: &mut Builder) -> Semantics {
    let (dst, truth) = (op.dst(), op.pred_dst());
    op.given("RESULT");
    Box::new(move |warp, _| {
        let result = warp.tally.reduce(warp.arrival.reduction);
        warp.registers.set(dst, Lanes::splat(result));
        warp.registers.set_pred(truth, fill(result != 0));
        Ok(Flow::Next)
    })
}

pub fn cluster_arrive(_: &mut Builder) -> Semantics {
    Box::new(|warp, machine| {
        machine.report(|| Event::ClusterArrive);
        warp.cluster_arrivals += 1;
        Ok(Flow::Next)
    })
}

pub fn cluster_wait(_: &mut Builder) -> Semantics {
    Box::new(|warp, machine| {
        machine.report(|| Event::ClusterWait);
        warp.status = Status::AtClusterBarrier;
        Ok(Flow::Pause)
    })
}
