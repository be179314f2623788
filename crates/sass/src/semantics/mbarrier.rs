//! Barriers in shared memory, which count threads' arrivals and copies' bytes.

use super::{Builder, Flow, Semantics, nothing};
use crate::address::Address;
use crate::fault::FaultKind;
use crate::lanes::{LANES, each, fill, first, high, join, mask_of, per_lane};
use crate::machine::{Machine, Place, Via};
use crate::observer::Event;
use crate::registers::Reg;

const MBARRIER_BYTES: u32 = 8;

/// An mbarrier's 64 bits. The compiler builds the first value itself, which fixes the layout.
#[derive(Clone, Copy)]
struct Mbarrier(u64);

/// A counter within an mbarrier: its first bit and its width.
#[derive(Clone, Copy)]
struct Counter(u32, u32);

impl Mbarrier {
    /// Minus the arrivals that each phase expects.
    const EXPECTED: Counter = Counter(1, 20);
    /// The bytes or copies still under way.
    const TRANSACTIONS: Counter = Counter(21, 21);
    /// Minus the arrivals still missing.
    const PENDING: Counter = Counter(43, 20);
    const PHASE: Counter = Counter(63, 1);

    fn get(self, Counter(start, width): Counter) -> u32 {
        (self.0 >> start) as u32 & ((1 << width) - 1)
    }

    fn add(&mut self, counter @ Counter(start, width): Counter, amount: u32) {
        let (old, mask) = (self.get(counter), (1 << width) - 1);
        self.0 ^= u64::from((old ^ old.wrapping_add(amount)) & mask) << start;
    }
}

/// What one thread or copy does to an mbarrier.
#[derive(Clone, Copy, Default)]
pub struct Signal {
    arrivals: u32,
    /// Positive for transactions that start, negative for those that finish.
    transactions: i32,
    /// Whether later phases stop expecting these arrivals.
    drops_out: bool,
}

impl Signal {
    pub const ARRIVAL: Self = Self { arrivals: 1, transactions: 0, drops_out: false };

    pub fn completed(transactions: u32) -> Self {
        Self { transactions: (transactions as i32).wrapping_neg(), ..Self::default() }
    }

    /// Applies the signal to the mbarrier at a shared address, and returns its earlier state.
    pub fn send(self, machine: &mut Machine, address: u32) -> Result<u64, FaultKind> {
        self.send_to(machine, Place::new(Via::Cluster, address))
    }

    fn send_to(self, machine: &mut Machine, place: Place) -> Result<u64, FaultKind> {
        advance(machine, place, |state| self.applied_to(Mbarrier(state)).0)
    }

    fn applied_to(self, mut barrier: Mbarrier) -> Mbarrier {
        barrier.add(Mbarrier::TRANSACTIONS, self.transactions as u32);
        barrier.add(Mbarrier::PENDING, self.arrivals);
        if self.drops_out {
            barrier.add(Mbarrier::EXPECTED, self.arrivals);
        }
        if barrier.get(Mbarrier::PENDING) == 0 && barrier.get(Mbarrier::TRANSACTIONS) == 0 {
            barrier.add(Mbarrier::PENDING, barrier.get(Mbarrier::EXPECTED));
            barrier.add(Mbarrier::PHASE, 1);
        }
        barrier
    }
}

/// Gives an mbarrier the state `after` its present one, which it returns.
fn advance(
    machine: &mut Machine,
    place: Place,
    after: impl Fn(u64) -> u64,
) -> Result<u64, FaultKind> {
    let update = |state| after(state as u64).into();
    let old = machine.unobserved(|machine| machine.modify(place, MBARRIER_BYTES, update))? as u64;
    let mbarrier = full_address(machine, place);
    machine.report(|| Event::MbarrierSignalled { mbarrier });
    if Mbarrier(after(old)).get(Mbarrier::PHASE) != Mbarrier(old).get(Mbarrier::PHASE) {
        machine.report(|| Event::PhaseCompleted { mbarrier });
    }
    Ok(old)
}

/// A shared address with its block's rank.
fn full_address(machine: &Machine, Place { via, address, .. }: Place) -> u32 {
    match via {
        Via::Shared => Machine::in_block(address as u32, machine.block.rank),
        _ => address as u32,
    }
}

pub fn syncs(op: &mut Builder) -> Semantics {
    if op.has("CCTL") {
        // This drops an mbarrier from a cache that we do not have.
        op.take_all();
        return nothing();
    }
    let (address, operand) = (op.address(Via::Shared), op.reg());
    op.given("TRANS64 64");
    op.select("ARRIVE PHASECHK EXCH", &[arrive, check_phase, exchange])(op, address, operand)
}

fn arrive(op: &mut Builder, address: Address, operand: Reg) -> Semantics {
    // The arrivals and transactions, from the operand.
    let amounts: [fn(u32) -> (u32, i32); 6] = [
        |n| (1, n as i32),
        |_| (1, 0),
        |_| (0, 1),
        |n| (0, n as i32),
        |n| (0, (n as i32).wrapping_neg()),
        |n| (n, 0),
    ];
    let (dst, amounts, drops_out) =
        (op.dst(), op.select("- A1T0 A0T1 A0TR A0TX ART0", &amounts), op.has("OPTOUT"));
    // With `.TMASK`, the lanes that share an mbarrier all get its state before the first of them, with
    // their mask in its low word.
    let with_mask = op.select("- TMASK RED", &[false, true, false]);
    Box::new(move |warp, machine| {
        let r = &mut warp.registers;
        let (mut states, barriers) = ([0; LANES], per_lane(|lane| address.of(r, lane) as u32));
        for lane in each(r.enabled) {
            let (arrivals, transactions) = amounts(r.row(operand)[lane]);
            let sent = Signal { arrivals, transactions, drops_out }
                .send_to(machine, Place::new(Via::Cluster, barriers[lane]).by(lane));
            states[lane] = sent.map_err(|kind| kind.in_lane(lane))?;
        }
        if with_mask {
            for lane in each(r.enabled) {
                let sharers = r.enabled & mask_of(|other| barriers[other] == barriers[lane]);
                states[lane] = join(sharers, high(states[first(sharers)]));
            }
        }
        r.set_wide(dst, &states);
        Ok(Flow::Next)
    })
}

/// Whether the phase whose parity is the operand's top bit has ended.
fn check_phase(op: &mut Builder, address: Address, operand: Reg) -> Semantics {
    let ended = op.pred_dst();

    vectorised!(op, |warp, machine| {
        let (r, mut passed) = (&warp.registers, 0);
        // Mostly all lanes ask the same, and then one can ask for all.
        let leader = first(r.enabled);
        let differs = inlined!(|reg: Reg| mask_of(|lane| r.row(reg)[lane] != r.row(reg)[leader]));
        let is_unanimous =
            (differs(address.low) | differs(operand)) & r.enabled == 0 && !machine.is_observed();
        for lane in each(if is_unanimous { 1 << leader } else { r.enabled }) {
            let place = address.place(&warp.registers, lane);
            let state = machine.unobserved(|machine| machine.read(place));
            let barrier = Mbarrier(state.map_err(|kind| kind.in_lane(lane))?);
            let is_complete =
                barrier.get(Mbarrier::PHASE) != warp.registers.row(operand)[lane] >> 31;
            let mbarrier = full_address(machine, place);
            machine.report(|| Event::PhaseChecked { mbarrier, lane, is_complete });
            passed |= fill(is_complete) & if is_unanimous { r.enabled } else { 1 << lane };
        }
        warp.registers.set_pred(ended, passed);
        Ok(if passed == 0 { warp.give_way() } else { Flow::Next })
    })
}

/// Initialises an mbarrier.
fn exchange(op: &mut Builder, address: Address, value: Reg) -> Semantics {
    let dst = op.dst();
    Box::new(move |warp, machine| {
        let lane = first(warp.flow.active);
        let r = &mut warp.registers;
        let (place, new) = (address.place(r, lane), r.pair(value, 0).into());
        let old = machine.unobserved(|machine| machine.modify(place, MBARRIER_BYTES, |_| new));
        r.set_wide(dst, &[old.map_err(|kind| kind.in_lane(lane))? as u64; LANES]);
        Ok(Flow::Next)
    })
}

/// Tells an mbarrier when this thread's earlier copies have finished.
pub fn arrives(op: &mut Builder) -> Semantics {
    op.given("LDGSTSBAR 64");
    if !(op.inst.has("ARVCNT") || op.inst.has("TRANSCNT")) {
        return arrive_on_ampere(op);
    }
    let address = op.address(Via::Shared);
    let signals = [Signal::ARRIVAL, Signal::completed(1)];
    let signal = op.select("ARVCNT TRANSCNT", &signals);
    Box::new(move |warp, machine| {
        for lane in each(warp.registers.enabled) {
            let sent = signal.send_to(
                machine,
                Place { via: Via::Cluster, ..address.place(&warp.registers, lane) },
            );
            sent.map_err(|kind| kind.in_lane(lane))?;
        }
        Ok(Flow::Next)
    })
}

/// Ampere's mbarrier after one arrival. Its lower word counts the arrivals that each phase expects
/// down from 2^30. Its upper word counts up to 2^31, so the last arrival flips the phase in the top bit.
fn after_arrival_on_ampere(state: u64) -> u64 {
    const NONE_EXPECTED: u32 = 1 << 30;
    const COUNT: u32 = u32::MAX >> 1;
    let (expected, mut pending) =
        (NONE_EXPECTED.wrapping_sub(state as u32), high(state).wrapping_add(1));
    if pending & COUNT == 0 {
        pending |= expected.wrapping_neg() & COUNT;
    }
    join(state as u32, pending)
}

/// The only operation on an mbarrier that Ampere has an instruction for. The compiler does the rest
/// with ordinary accesses.
pub fn arrive_on_ampere(op: &mut Builder) -> Semantics {
    let (dst, address) = (op.dst(), op.address(Via::Shared));
    op.given("64");
    Box::new(move |warp, machine| {
        let (r, mut states) = (&mut warp.registers, [0; LANES]);
        for lane in each(r.enabled) {
            let old = advance(machine, address.place(r, lane), after_arrival_on_ampere);
            states[lane] = old.map_err(|kind| kind.in_lane(lane))?;
        }
        r.set_wide(dst, &states);
        Ok(Flow::Next)
    })
}
