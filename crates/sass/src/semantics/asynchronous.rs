//! Asynchronous copies. Every copy finishes at once, which is one of the orders that hardware allows.

use super::atomic::{Kind, Operation, Update, lane_value};
use super::mbarrier::Signal;
use super::{Builder, Flow, LaneFault, Semantics, reporting};

use crate::address::Address;
use crate::fault::FaultKind;
use crate::host::{Quad, with_vectors};
use crate::lanes::{each, first, has, high};
use crate::machine::{MAX_ACCESS_BYTES, Machine, Place, Size, Via};

use crate::observer::Event;
use crate::registers::{Reg, Registers};

/// Makes a group of the copies that have been issued since the last one.
pub fn commit_group(_: &mut Builder) -> Semantics {
    reporting(Event::CommitGroup)
}

/// Copies from global to shared memory. With `.ZFILL`, the low bits of the source address count the
/// bytes at the end that are zeroed instead; a false predicate zeroes them all.
pub fn ldgsts(op: &mut Builder) -> Semantics {
    let (size, zero_fill, condition) = (Size::take(op), op.has("ZFILL"), op.pred());
    let (to, from) = (op.address(Via::Shared), op.address(Via::Global));
    op.given("E");
    let bytes = size.bytes();
    with_vectors!(op.simd, V, |warp, machine| {
        let reading = warp.registers.test(condition);
        let copied = match size {
            Size::B32 => to.copy_from::<u32, V>((warp, machine), &from, reading),
            Size::B64 => to.copy_from::<u64, V>((warp, machine), &from, reading),
            Size::B128 => to.copy_from::<Quad, V>((warp, machine), &from, reading),
            _ => None,
        };
        let r = &warp.registers;
        for lane in each(if copied.is_some() { 0 } else { r.enabled }) {
            let mut data = 0;
            if has(reading, lane) {
                let mut source = from.place(r, lane);
                let zeroed = if zero_fill { source.address as u32 % bytes } else { 0 };
                source.address -= u64::from(zeroed);
                data = machine
                    .read_part(source, bytes, bytes - zeroed)
                    .map_err(|kind| kind.in_lane(lane))?;
            }
            machine
                .write_part(to.place(r, lane), bytes, bytes, data)
                .map_err(|kind| kind.in_lane(lane))?;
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
    /// The first two modifiers name the spaces of the destination and of the source.
    fn take(op: &mut Builder) -> Self {
        let [to_shared, from_shared] = [(); 2].map(|()| op.select("G S", &[false, true]));
        let (to, from, multicast) = (op.address_reg(), op.address_reg(), op.has("MULTICAST"));
        op.skip_cache_policy();
        Self { to, from, extent: op.reg(), to_shared, from_shared, multicast }
    }

    /// A copy, or with an `update` a reduction.
    fn run(
        self,
        r: &Registers,
        machine: &mut Machine,
        update: Option<Update>,
    ) -> Result<(), FaultKind> {
        let (to, from, extent) = (r.pair(self.to, 0), r.pair(self.from, 0), r.row(self.extent)[0]);
        let bytes = (extent & 0xffff) * MAX_ACCESS_BYTES;
        let ranks = if self.multicast { extent >> 16 } else { 1 };
        for rank in each(ranks) {
            let place = |a: u32| if self.multicast { Machine::in_block(a, rank as u32) } else { a };
            let to_address = if self.to_shared { place(to as u32).into() } else { to };
            let via = |is_shared| if is_shared { Via::Cluster } else { Via::Global };
            for offset in (0..bytes).step_by(MAX_ACCESS_BYTES as usize) {
                let data = machine.read(Place::new(via(self.from_shared), from).plus(offset))?;
                let target = Place::new(via(self.to_shared), to_address).plus(offset);
                match update {
                    None => machine.write(target, data)?,
                    Some(update) => {
                        update.apply_to_chunk(machine, target, data, MAX_ACCESS_BYTES)?
                    }
                }
            }
            if self.to_shared {
                Signal::completed(bytes).send(machine, place(high(to)))?;
            }
        }
        Ok(())
    }

    fn semantics(self, update: Option<Update>) -> Semantics {
        Box::new(move |warp, machine| {
            let done = self.run(&warp.registers, machine, update);
            done.map(|()| Flow::Next).map_err(|kind| kind.in_lane(first(warp.flow.active)))
        })
    }
}

pub fn ublkcp(op: &mut Builder) -> Semantics {
    Bulk::take(op).semantics(None)
}

pub fn ublkred(op: &mut Builder) -> Semantics {
    let update = Update::take(op);
    Bulk::take(op).semantics(Some(update))
}

/// Updates another block's shared memory and tells an mbarrier there. A register pair holds the two
/// addresses.
fn update_remote(op: &mut Builder, update: Update) -> Semantics {
    let words = update.bytes as usize / 4;
    let (Address { low: addresses, offset, .. }, data) = (op.address(Via::Cluster), op.reg());
    Box::new(move |warp, machine| {
        let r = &warp.registers;
        each(r.enabled).try_for_each(|lane| -> Result<(), Box<LaneFault>> {
            let addresses = r.pair(addresses, lane);
            let target = Place::new(Via::Cluster, addresses as u32).plus(offset as u32).by(lane);
            let updated = update.apply(machine, target, lane_value(r, data, words, lane), 0);
            updated.map_err(|kind| kind.in_lane(lane))?;
            let sent = Signal::completed(update.bytes).send(machine, high(addresses));
            sent.map(drop).map_err(|kind| kind.in_lane(lane))
        })?;
        Ok(Flow::Next)
    })
}

pub fn stas(op: &mut Builder) -> Semantics {
    let bytes = Size::take(op).bytes();
    update_remote(op, Update { operation: Operation::Exchange, kind: Kind::Unsigned, bytes })
}

pub fn redas(op: &mut Builder) -> Semantics {
    let update = Update::take(op);
    update_remote(op, update)
}
