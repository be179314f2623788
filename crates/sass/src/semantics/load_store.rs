//! Loads and stores.

use super::builder::is_in_a_bank;
use super::{Builder, Flow, Semantics};
use crate::address::Address;
use crate::fault::{FaultKind, Space};
use crate::lanes::{Lanes, each, first, has, high, mask_of, union};
use crate::machine::{Batch, Direction, Machine, Size, Via};

use crate::inst::{MemoryOrder, Value};
use crate::operations::Vector;
use crate::registers::{Pred, Reg, RegisterFile};

impl Size {
    pub fn take(op: &mut Builder) -> Self {
        use Size::*;
        op.select("U8 S8 U16 S16 - 64 128", &[U8, S8, U16, S16, B32, B64, B128])
    }
}

fn is_strong(op: &Builder) -> bool {
    matches!(op.inst.ordering, MemoryOrder::Strong(_) | MemoryOrder::Mmio(_))
}

fn plain_load(op: &mut Builder, via: Via) -> Semantics {
    let (size, dst, address, condition) = (Size::take(op), op.dst(), op.address(via), op.pred());
    // A lane's word is read whole by any load, and other blocks reach only global memory.
    let is_shared_with_blocks = is_strong(op) && matches!(address.via, Via::Global | Via::Generic);
    let direction = match is_shared_with_blocks && size.words() > 1 {
        true => Direction::StrongLoad,
        false => Direction::LoadEnabled,
    };
    if !is_strong(op)
        && let Some(tracer) = op.trace()
    {
        tracer.load(address, size, dst, condition);
    }
    let load = Batch::single(address, size, direction, dst, op.next_pc()).routine(op.simd);
    if condition == Pred::TRUE {
        return load;
    }
    // Lanes whose condition is false get zeros.
    Box::new(move |warp, machine| {
        let (enabled, loading) = (warp.registers.enabled, warp.registers.test(condition));
        warp.registers.enabled = enabled & loading;
        if warp.registers.enabled != 0 {
            load(warp, machine)?;
        }
        warp.registers.enabled = enabled & !loading;
        (0..size.words()).for_each(|word| warp.registers.set(dst.plus(word), Lanes::default()));
        Ok(Flow::Next)
    })
}

const WORDS_IN_256: usize = 8;

/// The register of each word that an access of 256 bits moves. Those of each half are packed.
fn word_registers(op: &mut Builder, [first, later]: [Reg; 2]) -> [Option<Reg>; WORDS_IN_256] {
    let (mask, mut next) = (op.number(), [first, later]);
    std::array::from_fn(|word| {
        let half = &mut next[word / (WORDS_IN_256 / 2)];
        has(mask, word).then(|| std::mem::replace(half, half.plus(1)))
    })
}

fn load_256(op: &mut Builder, via: Via) -> Semantics {
    let (later, first, address) = (op.dst(), op.dst(), op.address(via));
    let registers = word_registers(op, [first, later]);
    Box::new(move |warp, machine| {
        let r = &mut warp.registers;
        for lane in each(r.enabled) {
            let words = machine.read::<[u32; WORDS_IN_256]>(address.place(r, lane));
            for (word, reg) in words.map_err(|kind| kind.in_lane(lane))?.into_iter().zip(registers)
            {
                r.row_mut(reg.unwrap_or(Reg::DISCARD))[lane] = word;
            }
        }
        Ok(Flow::Next)
    })
}

fn store_256(op: &mut Builder, address: Address) -> Semantics {
    let halves = [op.reg(), op.reg()];
    let registers = word_registers(op, halves);
    Box::new(move |warp, machine| {
        let r = &warp.registers;
        for lane in each(r.enabled) {
            let place = address.place(r, lane);
            if !place.address.is_multiple_of(size_of::<[u32; WORDS_IN_256]>() as u64) {
                return Err(FaultKind::Misaligned { space: Space::Global, address: place.address }
                    .in_lane(lane));
            }
            for (offset, reg) in (0..).step_by(size_of::<u32>()).zip(registers) {
                let Some(reg) = reg else { continue };
                machine
                    .write(place.plus(offset), r.row(reg)[lane])
                    .map_err(|kind| kind.in_lane(lane))?;
            }
        }
        Ok(Flow::Next)
    })
}

pub fn store(op: &mut Builder, via: Via) -> Semantics {
    let address = op.address(via);
    op.given("E");
    if op.has("256") {
        return store_256(op, address);
    }
    let (size, data) = (Size::take(op), op.reg());
    if let Some(tracer) = op.trace() {
        tracer.store(address, size, data);
    }
    Batch::single(address, size, Direction::Store, data, op.next_pc()).routine(op.simd)
}

pub fn load(op: &mut Builder, via: Via) -> Semantics {
    op.given("E");
    let load = if op.has("256") { load_256(op, via) } else { plain_load(op, via) };
    if !is_strong(op) {
        return load;
    }
    // A loop that the whole warp runs together may poll without any YIELD.
    Box::new(move |warp, machine| {
        load(warp, machine)?;
        Ok(if warp.is_polling() { Flow::Pause } else { Flow::Next })
    })
}

pub fn load_constant(op: &mut Builder) -> Semantics {
    let (size, dst) = (Size::take(op), op.dst());
    let (bank, start, index) = op.required(|value| match value {
        Value::Constant(place) => Some((place.bank, place.offset, place.index)),
        _ => None,
    });
    let index = index.map_or(Reg::ZERO, Reg::from);
    if let Ok(start) = u32::try_from(start)
        && index == Reg::ZERO
        && is_in_a_bank(bank, start, size.bytes())
        && let Some(mut tracer) = op.trace()
    {
        const WORD_BYTES: u32 = size_of::<u32>() as u32;
        let (bytes, signed) = (size.bytes().min(WORD_BYTES), matches!(size, Size::S8 | Size::S16));
        for word in 0..size.words() {
            let value = tracer.constant(bank, (start / WORD_BYTES + word as u32) * WORD_BYTES);
            tracer.set(
                dst.plus(word),
                value.element(bytes * u8::BITS, start % WORD_BYTES / bytes, signed),
            );
        }
    }
    // Only uniform loads are this wide.
    if size == Size::B128 {
        return Box::new(move |warp, machine| {
            let (r, lane) = (&mut warp.registers, first(warp.flow.active));
            let offset = r.row(index)[0].wrapping_add_signed(start);
            if !offset.is_multiple_of(size.bytes()) {
                return Err(FaultKind::InvalidConstant { bank, offset }.in_lane(lane));
            }
            for word in 0..size.words() {
                let value = machine.constant(bank, offset + 4 * word as u32, size_of::<u32>());
                r.set_uniform(dst.plus(word), value.map_err(|kind| kind.in_lane(lane))? as u32);
            }
            Ok(Flow::Next)
        });
    }
    // Offsets wrap at 64 KiB, the size of the largest bank.
    let read = move |machine: &Machine, index: u32, lane| {
        let offset = index.wrapping_add_signed(start);
        let offset = if (offset as i32) < 0 { offset & 0xffff } else { offset };
        let value = machine.constant(bank, offset, size.bytes() as usize);
        value.map(|value| size.extend(value)).map_err(|kind| kind.in_lane(lane))
    };
    vectorised!(op, |warp, machine| {
        let r = &mut warp.registers;
        let (indices, lane) = (r.row(index), first(r.enabled));
        if index == Reg::ZERO || union(|other| indices[other] ^ indices[lane]) == 0 {
            let value = read(machine, indices[lane], lane)?;
            r.set(dst, Lanes::splat(value as u32));
            if size == Size::B64 {
                r.set(dst.plus(1), Lanes::splat(high(value)));
            }
            return Ok(Flow::Next);
        }
        for lane in each(r.enabled) {
            let value = read(machine, r.row(index)[lane], lane)?;
            r.row_mut(dst)[lane] = value as u32;
            if size == Size::B64 {
                r.row_mut(dst.plus(1))[lane] = high(value);
            }
        }
        Ok(Flow::Next)
    })
}

/// Says whether generic addresses lie in a given space.
pub fn qspc(op: &mut Builder) -> Semantics {
    // The flag: only this block's shared memory counts, not the whole cluster's.
    let spaces = [
        (Space::Global, false),
        (Space::Local, false),
        (Space::Shared, true),
        (Space::Shared, false),
    ];
    let ((space, own_only), verdict) = (op.select("G L S D", &spaces), op.pred_dst());
    let address = op.address(Via::Generic);
    op.given("E");
    Box::new(move |warp, machine| {
        let r = &mut warp.registers;
        let inside = mask_of(|lane| {
            let (found, within) = machine.classify(address.of(r, lane));
            found == space && (!own_only || Machine::owner(within) == machine.block.rank)
        });
        r.set_pred(verdict, inside);
        Ok(Flow::Next)
    })
}
