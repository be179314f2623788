//! Loads and stores.

use std::ops::Range;

use super::{Flow, Semantics};
use crate::address::{Address, Element, OFFSET, Via, WideFields};
use crate::decode::{Decoder, HAS_UNIFORM, PRED_OUT, SLOT_A, SLOT_B, SLOT_C};
use crate::fault::Space;
use crate::host::Quad;
use crate::lanes::{Lanes, each, first, high, mask_of, union};
use crate::machine::Machine;
use crate::registers::{Pred, Reg};

/// `.E`: addresses have 64 bits.
pub const WIDE_ADDRESS: u32 = 72;
pub const EVICTION: Range<u32> = 84..87;
/// The scope and strength of an access. The host's ordering is as strong as any.
pub const ORDERING: Range<u32> = 77..81;
/// Orderings from this one on see other threads' stores, as `volatile` does.
const FIRST_STRONG: u32 = 5;

/// What each lane moves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    U8,
    S8,
    U16,
    S16,
    B32,
    B64,
    B128,
}

impl Size {
    pub fn decode(d: &mut Decoder) -> Self {
        use Size::*;
        d.choose(73..76, &[U8, S8, U16, S16, B32, B64, B128])
    }

    pub fn bytes(self) -> u32 {
        match self {
            Self::U8 | Self::S8 => 1,
            Self::U16 | Self::S16 => 2,
            Self::B32 => 4,
            Self::B64 => 8,
            Self::B128 => 16,
        }
    }

    pub fn words(self) -> usize {
        self.bytes().div_ceil(4) as usize
    }

    #[inline(always)]
    fn extend(self, value: u64) -> u64 {
        match self {
            Self::S8 => value as i8 as u64,
            Self::S16 => value as i16 as u64,
            _ => value,
        }
    }
}

/// Accepts the cache and ordering hints of a global or generic access, and requires `.E`.
pub fn global_hints(d: &mut Decoder) {
    let wide = d.flag(WIDE_ADDRESS);
    d.require(wide);
    d.ignore(ORDERING);
    d.ignore(EVICTION);
}

fn load(d: &mut Decoder, address: Address, condition: Pred) -> Semantics {
    fn sized<T: Element>(d: &mut Decoder, address: Address) -> Semantics {
        let dst = d.dst_words(T::WORDS);
        vectorised!(d, |warp, machine| address.load::<T>((warp, machine), dst).map(|()| Flow::Next))
    }
    let size = Size::decode(d);
    let load = match size {
        Size::U8 => sized::<u8>(d, address),
        Size::S8 => sized::<i8>(d, address),
        Size::U16 => sized::<u16>(d, address),
        Size::S16 => sized::<i16>(d, address),
        Size::B32 => sized::<u32>(d, address),
        Size::B64 => sized::<u64>(d, address),
        Size::B128 => sized::<Quad>(d, address),
    };
    if condition == Pred::TRUE {
        return load;
    }
    // Lanes whose condition is false get zeros.
    let dst = d.dst_words(size.words());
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

fn store(d: &mut Decoder, address: Address, data_at: u32) -> Semantics {
    fn sized<T: Element>(d: &mut Decoder, address: Address, data_at: u32) -> Semantics {
        let data = d.general(data_at, T::WORDS);
        vectorised!(d, |warp, machine| address
            .store::<T>((warp, machine), data)
            .map(|()| Flow::Next))
    }
    match Size::decode(d) {
        Size::U8 | Size::S8 => sized::<u8>(d, address, data_at),
        Size::U16 | Size::S16 => sized::<u16>(d, address, data_at),
        Size::B32 => sized::<u32>(d, address, data_at),
        Size::B64 => sized::<u64>(d, address, data_at),
        Size::B128 => sized::<Quad>(d, address, data_at),
    }
}

/// The address of LD, LDG, ST or STG. A generic one without a uniform register has a longer offset.
fn wide_address(d: &mut Decoder, via: Via, uniform: u32) -> Address {
    global_hints(d);
    let long = via == Via::Generic && !d.flag(HAS_UNIFORM);
    let offset = d.signed(if long { 32..64 } else { OFFSET });
    Address::decode_wide(d, via, &WideFields { uniform, pair: 90, descriptor: 76 }, offset)
}

fn wide_load(d: &mut Decoder, via: Via) -> Semantics {
    let address = wide_address(d, via, SLOT_B);
    // The predicate's number is stored inverted. After it comes the prefetch size.
    let (number, inverted) = (d.field(64..67) ^ 0b111, d.flag(67));
    let condition = d.named_pred(number, false, inverted);
    d.ignore(68..70);
    let load = load(d, address, condition);
    if d.field(ORDERING) < FIRST_STRONG {
        return load;
    }
    // A loop that the whole warp runs together may poll without any YIELD.
    Box::new(move |warp, machine| {
        load(warp, machine)?;
        Ok(if warp.is_polling() { Flow::Pause } else { Flow::Next })
    })
}

pub fn ld(d: &mut Decoder) -> Semantics {
    wide_load(d, Via::Generic)
}

pub fn ldg(d: &mut Decoder) -> Semantics {
    d.no_pred_out();
    wide_load(d, Via::Global)
}

pub fn lds(d: &mut Decoder) -> Semantics {
    let address = Address::decode_narrow(d, Via::Shared, SLOT_B);
    load(d, address, Pred::TRUE)
}

/// A local address. Its uniform register may be a cache-policy descriptor instead.
fn local_address(d: &mut Decoder, uniform_at: u32) -> Address {
    d.ignore(EVICTION);
    if d.flag(76) {
        d.uniform_reg(uniform_at, 2);
        d.ignore(HAS_UNIFORM..HAS_UNIFORM + 1);
        return Address::narrow(Via::Local, d.general(SLOT_A, 1), Reg::ZERO, d.signed(OFFSET));
    }
    Address::decode_narrow(d, Via::Local, uniform_at)
}

pub fn ldl(d: &mut Decoder) -> Semantics {
    let address = local_address(d, SLOT_B);
    load(d, address, Pred::TRUE)
}

pub fn st(d: &mut Decoder) -> Semantics {
    let address = wide_address(d, Via::Generic, SLOT_C);
    let data_at = if d.flag(HAS_UNIFORM) { SLOT_B } else { SLOT_C };
    store(d, address, data_at)
}

pub fn stg(d: &mut Decoder) -> Semantics {
    let address = wide_address(d, Via::Global, SLOT_C);
    store(d, address, SLOT_B)
}

pub fn sts(d: &mut Decoder) -> Semantics {
    let address = Address::decode_narrow(d, Via::Shared, SLOT_C);
    store(d, address, SLOT_B)
}

pub fn stl(d: &mut Decoder) -> Semantics {
    let address = local_address(d, SLOT_C);
    store(d, address, SLOT_B)
}

pub fn ldc(d: &mut Decoder) -> Semantics {
    let index = d.general(SLOT_A, 1);
    load_constant(d, index)
}

pub fn uldc(d: &mut Decoder) -> Semantics {
    load_constant(d, Reg::ZERO)
}

pub fn uldc_indexed(d: &mut Decoder) -> Semantics {
    let index = d.uniform_reg(SLOT_A, 1);
    load_constant(d, index)
}

fn load_constant(d: &mut Decoder, index: Reg) -> Semantics {
    let (size, place) = (Size::decode(d), d.constant_ref());
    d.require(size != Size::B128);
    let dst = d.dst_words(size.words());
    // Offsets wrap at 64 KiB, the size of the largest bank.
    let read = move |machine: &Machine, index: u32, lane| {
        let offset = index.wrapping_add_signed(place.offset);
        let offset = if (offset as i32) < 0 { offset & 0xffff } else { offset };
        let value = machine.constant(place.bank, offset, size.bytes() as usize);
        value.map(|value| size.extend(value)).map_err(|kind| kind.in_lane(lane))
    };
    vectorised!(d, |warp, machine| {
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
pub fn qspc(d: &mut Decoder) -> Semantics {
    // The flag: only this block's shared memory counts, not the whole cluster's.
    let spaces = [
        (Space::Global, false),
        (Space::Local, false),
        (Space::Shared, true),
        (Space::Shared, false),
    ];
    let ((space, own_only), verdict) = (d.choose(73..75, &spaces), d.pred_dst(PRED_OUT));
    let (dst, wide, offset) = (d.dst(), d.flag(WIDE_ADDRESS), d.signed(OFFSET));
    d.require(dst == Reg::DISCARD && wide);
    let fields = WideFields { uniform: SLOT_B, pair: 90, descriptor: 76 };
    let address = Address::decode_wide(d, Via::Generic, &fields, offset);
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
