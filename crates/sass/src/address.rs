//! A memory operand.

use crate::inst;
use crate::lanes::join;
use crate::machine::{Place, Via};
use crate::registers::{Reg, Registers};

/// The width of the immediate part of a shared or local address.
const OFFSET_BITS: u32 = 24;

/// A register, plus a uniform register, plus an immediate.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub via: Via,
    pub low: Reg,
    pub high: Reg,
    pub uniform: Reg,
    pub offset: i64,
}

impl Address {
    /// A `listed` address whose base register, already scaled, is `low`.
    pub fn new(via: Via, low: Reg, listed: &inst::Address) -> Self {
        let (uniform, offset) = (listed.uniform.map_or(Reg::ZERO, Reg::from), listed.offset);
        if matches!(via, Via::Shared | Via::Local) {
            return Self::narrow(via, low, uniform, offset);
        }
        let high = if listed.base.words == 2 { low.plus(1) } else { Reg::ZERO };
        Self { via, low, high, uniform, offset }
    }

    /// A shared or local address. Without a register, the 24-bit offset is unsigned.
    pub fn narrow(via: Via, low: Reg, uniform: Reg, offset: i64) -> Self {
        let absolute = low == Reg::ZERO && uniform == Reg::ZERO;
        let offset = if absolute { offset.rem_euclid(1 << OFFSET_BITS) } else { offset };
        Self { via, low, high: Reg::ZERO, uniform, offset }
    }

    /// The address that one lane names.
    #[inline(always)]
    pub fn of(&self, r: &Registers, lane: usize) -> u64 {
        let sum = join(r.row(self.low)[lane], r.row(self.high)[lane])
            .wrapping_add(r.pair(self.uniform, 0))
            .wrapping_add_signed(self.offset);
        self.via.wrap(sum)
    }

    #[inline(always)]
    pub fn place(&self, r: &Registers, lane: usize) -> Place {
        Place::new(self.via, self.of(r, lane)).by(lane)
    }
}
