//! Asynchronous copies, and the shared-memory barriers (mbarriers) that report them. Every copy
//! finishes at once, which is one of the orders that hardware allows.

use super::atomic::{Kind, Operation, Update, lane_value};
use super::load_store::{ORDERING, Size};
use super::{Flow, LaneFault, Semantics, nothing};
use crate::address::{Address, OFFSET, Via, WideFields};
use crate::decode::{DST, Decoder, HAS_UNIFORM, PRED_IN, PRED_OUT, SLOT_A, SLOT_B, SLOT_C};
use crate::fault::FaultKind;
use crate::lanes::{LANES, each, first, high, join, mask_of, per_lane};
use crate::machine::{Located, MAX_ACCESS_BYTES, Machine};
use crate::memory::Access;
use crate::numeric::Format;
use crate::registers::{Reg, Registers};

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
    pub fn completed(transactions: u32) -> Self {
        Self { transactions: (transactions as i32).wrapping_neg(), ..Self::default() }
    }

    /// Applies the signal to the mbarrier at a shared address, and returns its earlier state.
    pub fn send(self, machine: &mut Machine, address: u32) -> Result<u64, FaultKind> {
        let word = machine.shared(address, 8)?.cast::<u64>();
        // SAFETY: the pointer is checked, and only this thread runs the cluster.
        let word = unsafe { &mut *word };
        let mut barrier = Mbarrier(*word);
        barrier.add(Mbarrier::TRANSACTIONS, self.transactions as u32);
        barrier.add(Mbarrier::PENDING, self.arrivals);
        if self.drops_out {
            barrier.add(Mbarrier::EXPECTED, self.arrivals);
        }
        if barrier.get(Mbarrier::PENDING) == 0 && barrier.get(Mbarrier::TRANSACTIONS) == 0 {
            barrier.add(Mbarrier::PENDING, barrier.get(Mbarrier::EXPECTED));
            barrier.add(Mbarrier::PHASE, 1);
        }
        Ok(std::mem::replace(word, barrier.0))
    }
}

pub fn syncs(d: &mut Decoder) -> Semantics {
    const ARRIVE: u32 = 0;
    const CHECK_PHASE: u32 = 1;
    let (address, operand) = (Address::decode_narrow(d, Via::Shared, SLOT_C), d.general(SLOT_B, 1));
    let action = d.field(70..72);
    d.require(action <= CHECK_PHASE);
    if action == ARRIVE { arrive(d, address, operand) } else { check_phase(d, address, operand) }
}

fn arrive(d: &mut Decoder, address: Address, operand: Reg) -> Semantics {
    // The arrivals and transactions, from the operand.
    let amounts: [fn(u32) -> (u32, i32); 6] = [
        |n| (1, n as i32),
        |_| (1, 0),
        |_| (0, 1),
        |n| (0, n as i32),
        |n| (0, (n as i32).wrapping_neg()),
        |n| (n, 0),
    ];
    let (dst, amounts, drops_out) = (d.dst_words(2), d.choose(84..87, &amounts), d.flag(75));
    // With `.TMASK`, the lanes that share an mbarrier all get its state before the first of them, with
    // their mask in its low word.
    let with_mask = d.choose(73..75, &[false, true, false]);
    Box::new(move |warp, machine| {
        let r = &mut warp.registers;
        let (mut states, barriers) = ([0; LANES], per_lane(|lane| address.of(r, lane) as u32));
        for lane in each(r.enabled) {
            let (arrivals, transactions) = amounts(r.row(operand)[lane]);
            let sent = Signal { arrivals, transactions, drops_out }.send(machine, barriers[lane]);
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
fn check_phase(d: &mut Decoder, address: Address, operand: Reg) -> Semantics {
    let ended = d.pred_dst(PRED_OUT);
    // `.TRYWAIT` may wait a while, but need not.
    d.ignore(72..73);
    Box::new(move |warp, machine| {
        let mut passed = 0;
        for lane in each(warp.registers.enabled) {
            let word = address.locate((warp, machine), lane, 8, Access::Read)?;
            // SAFETY: `locate` checked the pointer.
            let phase = Mbarrier(unsafe { word.cast::<u64>().read() }).get(Mbarrier::PHASE);
            passed |= u32::from(phase != warp.registers.row(operand)[lane] >> 31) << lane;
        }
        warp.registers.set_pred(ended, passed);
        Ok(if passed == 0 { warp.give_way() } else { Flow::Next })
    })
}

/// Initialises an mbarrier.
pub fn syncs_exchange(d: &mut Decoder) -> Semantics {
    let (dst, value, exchange) = (d.dst_words(2), d.reg(SLOT_B, 2), d.field(72..74));
    d.require(exchange == 1);
    let address = Address::narrow(Via::Shared, d.reg(SLOT_A, 1), Reg::ZERO, d.signed(OFFSET));
    Box::new(move |warp, machine| {
        let lane = first(warp.flow.active);
        let word = address.locate((warp, machine), lane, 8, Access::Write)?;
        // SAFETY: `locate` checked the pointer.
        let old = unsafe { word.cast::<u64>().replace(warp.registers.pair(value, 0)) };
        warp.registers.set_wide(dst, &[old; LANES]);
        Ok(Flow::Next)
    })
}

/// Drops an mbarrier from a cache that we do not have.
pub fn syncs_invalidate(d: &mut Decoder) -> Semantics {
    Address::decode_narrow(d, Via::Shared, SLOT_C);
    d.ignore(72..73);
    nothing()
}

/// Tells an mbarrier when this thread's earlier copies have finished.
pub fn arrives(d: &mut Decoder) -> Semantics {
    let address = Address::decode_narrow(d, Via::Shared, SLOT_C);
    let (size, counter) = (Size::decode(d), d.field(70..72));
    d.require(size == Size::B64 && (counter == 1 || counter == 2));
    let signal = if counter == 1 {
        Signal { arrivals: 1, ..Signal::default() }
    } else {
        Signal::completed(1)
    };
    Box::new(move |warp, machine| {
        for lane in each(warp.registers.enabled) {
            let sent = signal.send(machine, address.of(&warp.registers, lane) as u32);
            sent.map_err(|kind| kind.in_lane(lane))?;
        }
        Ok(Flow::Next)
    })
}

/// Copies from global to shared memory. With `.ZFILL`, the low bits of the source address count the
/// bytes at the end that are zeroed instead; a false predicate zeroes them all.
pub fn ldgsts(d: &mut Decoder) -> Semantics {
    /// The form in which the uniform register belongs to the shared address, and the next one is the
    /// descriptor.
    const UNIFORM_DESTINATION: u32 = 6;
    let (bytes, zero_fill, condition) = (Size::decode(d).bytes(), d.flag(82), d.pred(PRED_IN));
    for hint in [71..73, ORDERING, 81..82, 84..87] {
        d.ignore(hint);
    }
    let offset = d.signed(32..44);
    let (from, uniform) = if d.form() == UNIFORM_DESTINATION {
        d.ignore(HAS_UNIFORM..HAS_UNIFORM + 1);
        d.ignore(76..77);
        let pair = d.flag(70);
        d.require(pair);
        (Address::pair(Via::Global, d.general(SLOT_A, 2), offset), d.uniform_reg(SLOT_C, 1))
    } else {
        let fields = WideFields { uniform: SLOT_C, pair: 70, descriptor: 76 };
        (Address::decode_wide(d, Via::Global, &fields, offset), Reg::ZERO)
    };
    let to = Address::narrow(Via::Shared, d.general(DST, 1), uniform, d.signed(44..64));
    Box::new(move |warp, machine| {
        let copying = warp.registers.test(condition);
        for lane in each(warp.registers.enabled) {
            let target = to.locate((warp, machine), lane, bytes, Access::Write)?;
            let mut data = [0u8; MAX_ACCESS_BYTES as usize];
            if crate::lanes::has(copying, lane) {
                let address = from.of(&warp.registers, lane);
                let zeroed = if zero_fill { address % u64::from(bytes) } else { 0 };
                let source = machine.global(address - zeroed, bytes, Access::Read);
                let source = source.map_err(|kind| kind.in_lane(lane))?;
                // SAFETY: `global` checked `bytes` there, and `data` holds the widest access.
                unsafe { source.copy_to(data.as_mut_ptr(), bytes as usize - zeroed as usize) };
            }
            // SAFETY: `locate` checked the pointer.
            unsafe { target.copy_from(data.as_ptr(), bytes as usize) };
        }
        Ok(Flow::Next)
    })
}

/// The operands of a bulk copy or reduction, all in uniform registers.
#[derive(Clone, Copy)]
struct Bulk {
    /// A global address, or a shared address followed by its mbarrier's.
    to: Reg,
    from: Reg,
    /// The length in 16-byte units and, in the upper half, the blocks of a multicast.
    extent: Reg,
    to_shared: bool,
    from_shared: bool,
    multicast: bool,
}

impl Bulk {
    fn decode(d: &mut Decoder) -> Self {
        let (to_shared, from_shared, multicast) = (d.flag(73), d.flag(74), d.flag(75));
        // A cache-policy descriptor.
        if d.flag(76) {
            d.uniform_reg(40, 2);
        }
        let (to, from) = (d.reg(SLOT_B, 2), d.reg(SLOT_A, if from_shared { 1 } else { 2 }));
        Self { to, from, extent: d.reg(SLOT_C, 1), to_shared, from_shared, multicast }
    }

    /// Calls `transfer` with each 16 bytes' checked destination and source.
    fn run(
        self,
        r: &Registers,
        machine: &mut Machine,
        transfer: impl Fn(*mut u8, *const u8),
    ) -> Result<(), FaultKind> {
        let (to, from, extent) = (r.pair(self.to, 0), r.pair(self.from, 0), r.row(self.extent)[0]);
        let bytes = (extent & 0xffff) * MAX_ACCESS_BYTES;
        let ranks = if self.multicast { extent >> 16 } else { 1 };
        for rank in each(ranks) {
            let place = |a: u32| if self.multicast { Machine::in_block(a, rank as u32) } else { a };
            let to_address = if self.to_shared { place(to as u32).into() } else { to };
            for offset in (0..bytes).step_by(MAX_ACCESS_BYTES as usize) {
                let mut locate = |shared: bool, base: u64, access| -> Located {
                    let address = base.wrapping_add(offset.into());
                    match shared {
                        true => machine.shared(address as u32, MAX_ACCESS_BYTES),
                        false => machine.global(address, MAX_ACCESS_BYTES, access),
                    }
                };
                let source = locate(self.from_shared, from, Access::Read)?;
                transfer(locate(self.to_shared, to_address, Access::Write)?, source);
            }
            if self.to_shared {
                Signal::completed(bytes).send(machine, place(high(to)))?;
            }
        }
        Ok(())
    }

    fn semantics(self, transfer: impl Fn(*mut u8, *const u8) + Send + Sync + 'static) -> Semantics {
        Box::new(move |warp, machine| {
            let done = self.run(&warp.registers, machine, &transfer);
            done.map(|()| Flow::Next).map_err(|kind| kind.in_lane(first(warp.flow.active)))
        })
    }
}

pub fn ublkcp(d: &mut Decoder) -> Semantics {
    // Prefetch sizes and sequencing.
    d.ignore(81..84);
    // SAFETY: `Bulk` passes checked pointers.
    Bulk::decode(d).semantics(|to, from| unsafe { to.copy_from(from, MAX_ACCESS_BYTES as usize) })
}

pub fn ublkred(d: &mut Decoder) -> Semantics {
    let types = [
        (Kind::Unsigned, 4),
        (Kind::Signed, 4),
        (Kind::Unsigned, 8),
        (Kind::Signed, 8),
        (Kind::Floats(Format::F16, false), 4),
        (Kind::Floats(Format::F32, false), 4),
        (Kind::Floats(Format::F32, true), 4),
        (Kind::Double, 8),
        (Kind::Floats(Format::BF16, false), 4),
    ];
    let (kind, bytes) = d.choose(81..85, &types);
    let update =
        Update { operation: d.choose(Operation::FIELD, &Operation::REDUCTIONS), kind, bytes };
    // SAFETY: `Bulk` passes checked pointers to 16 bytes.
    Bulk::decode(d)
        .semantics(move |to, from| unsafe { update.apply_to_each(to, from, MAX_ACCESS_BYTES) })
}

/// Prefetches into a cache that we do not have.
pub fn ublkpf(d: &mut Decoder) -> Semantics {
    d.reg(SLOT_A, 2);
    d.reg(SLOT_C, 1);
    if d.flag(76) {
        d.uniform_reg(40, 2);
    }
    nothing()
}

/// Updates another block's shared memory and tells an mbarrier there. A register pair holds the two
/// addresses.
fn update_remote(d: &mut Decoder, update: Update, pair_bit: u32) -> Semantics {
    let words = update.bytes as usize / 4;
    let (addresses, data, offset) =
        (d.general(SLOT_A, 2), d.general(SLOT_B, words), d.signed(OFFSET));
    let plain = d.flag(pair_bit) && d.flag(HAS_UNIFORM) && d.uniform_reg(SLOT_C, 1) == Reg::ZERO;
    d.require(plain);
    d.ignore(ORDERING);
    Box::new(move |warp, machine| {
        let r = &warp.registers;
        each(r.enabled).try_for_each(|lane| -> Result<(), Box<LaneFault>> {
            let addresses = r.pair(addresses, lane);
            let target =
                machine.shared((addresses as u32).wrapping_add(offset as u32), update.bytes);
            let target = target.map_err(|kind| kind.in_lane(lane))?;
            // SAFETY: `shared` checked the pointer.
            unsafe { update.apply(target, lane_value(r, data, words, lane), 0) };
            let sent = Signal::completed(update.bytes).send(machine, high(addresses));
            sent.map(drop).map_err(|kind| kind.in_lane(lane))
        })?;
        Ok(Flow::Next)
    })
}

pub fn stas(d: &mut Decoder) -> Semantics {
    let bytes = Size::decode(d).bytes();
    d.require(bytes >= 4);
    update_remote(d, Update { operation: Operation::Exchange, kind: Kind::Unsigned, bytes }, 90)
}

pub fn redas(d: &mut Decoder) -> Semantics {
    let operation = d.choose(Operation::FIELD, &Operation::REDUCTIONS);
    let update = Update::decode_integer(d, operation);
    update_remote(d, update, 72)
}
