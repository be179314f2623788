//! A warp's registers and predicates, and the operands that name them.
//!
//! Uniform registers are stored like ordinary ones, with the same value in every lane. So a uniform
//! operand needs no code of its own, and a uniform instruction is its ordinary twin with all lanes
//! enabled.

use crate::inst::{Operand, Predicate, Register, Sign, UNIFORM_REGISTERS, Value};
use crate::lanes::{ALL, LANES, Lanes, Mask, fill, has, high, join, per_lane};
use crate::operations::{Bits, Pairs, Vector};

/// A row of the register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(u16);

impl Reg {
    /// RZ or URZ as a source.
    pub const ZERO: Self = Self(0);
    /// RZ or URZ as a destination.
    pub const DISCARD: Self = Self(1);
    /// The pair that holds an instruction's constant-bank operand while it runs.
    pub const CONSTANT: Self = Self(2);
    /// The first of the rows that hold values derived from an instruction's operands while it runs.
    pub const SCRATCH: Self = Self(4);
    pub const SCRATCH_ROWS: usize = 3;
    /// The three rows that hold `threadIdx`.
    pub const THREAD_INDEX: Self = Self(Self::SCRATCH.0 + Self::SCRATCH_ROWS as u16);
    /// The row that holds each lane's number.
    pub const LANE: Self = Self(Self::THREAD_INDEX.0 + 3);
    const FIRST_UNIFORM: u16 = Self::LANE.0 + 1;
    const FIRST_GENERAL: u16 = Self::FIRST_UNIFORM + UNIFORM_REGISTERS as u16;

    pub fn general(number: u32) -> Self {
        Self(Self::FIRST_GENERAL + number as u16)
    }

    pub fn uniform(number: u32) -> Self {
        Self(Self::FIRST_UNIFORM + number as u16)
    }

    pub fn destination(register: Register) -> Self {
        if register.is_zero() { Self::DISCARD } else { register.into() }
    }

    pub fn index(self) -> u16 {
        self.0
    }

    /// Whether nothing reads the row once its instruction has ended.
    pub fn is_scratch(self) -> bool {
        (Self::DISCARD..Self::THREAD_INDEX).contains(&self)
    }

    pub fn is_uniform(self) -> bool {
        (Self::FIRST_UNIFORM..Self::FIRST_GENERAL).contains(&self.0)
    }

    /// A later register of a multi-word operand. Every word of RZ is RZ.
    #[inline(always)]
    pub fn plus(self, words: usize) -> Self {
        if self.0 <= Self::DISCARD.0 { self } else { Self(self.0 + words as u16) }
    }
}

impl From<Register> for Reg {
    fn from(register: Register) -> Self {
        register
            .first
            .map_or(Self::ZERO, if register.is_uniform { Self::uniform } else { Self::general })
    }
}

/// A 32-bit source operand.
#[derive(Clone, Debug)]
pub enum Src {
    Reg(Reg),
    Immediate(Box<Lanes>),
}

impl Src {
    pub const ZERO: Self = Self::Reg(Reg::ZERO);

    pub fn immediate(value: u32) -> Self {
        if value == 0 { Self::ZERO } else { Self::Immediate(Box::new(Lanes::splat(value))) }
    }

    /// The operand's value, if the encoding alone gives it.
    pub fn constant(&self) -> Option<u32> {
        match self {
            Self::Reg(reg) => (*reg == Reg::ZERO).then_some(0),
            Self::Immediate(lanes) => Some(lanes[0]),
        }
    }
}

/// A 64-bit source operand.
#[derive(Clone, Debug)]
pub struct WideSrc {
    pub low: Src,
    pub high: Src,
}

/// A predicate as a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pred {
    pub slot: u8,
    pub invert: Mask,
}

/// A predicate as a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PredDst {
    pub slot: u8,
}

/// The number of PT and UPT.
pub const TRUE_PREDICATE: u32 = 7;
const FIRST_UNIFORM_PREDICATE: u8 = 8;
const PREDICATE_SLOTS: usize = 16;

fn predicate_slot(number: u32, uniform: bool) -> u8 {
    number as u8 + if uniform { FIRST_UNIFORM_PREDICATE } else { 0 }
}

impl Pred {
    pub const TRUE_SLOT: u8 = TRUE_PREDICATE as u8;
    pub const TRUE: Self = Self { slot: Self::TRUE_SLOT, invert: 0 };
    /// The lanes that run, for generated code. That discards nothing, so it can borrow this slot.
    pub const RUNNING: Self = Self { slot: PredDst::DISCARD.slot, invert: 0 };
    pub const FALSE: Self = Self { invert: ALL, ..Self::TRUE };

    pub fn new(number: u32, uniform: bool, inverted: bool) -> Self {
        let slot = predicate_slot(number, uniform && number != TRUE_PREDICATE);
        Self { slot, invert: fill(inverted) }
    }

    /// `None` if the operand is no predicate.
    pub fn of(operand: &Operand) -> Option<Self> {
        let Value::Predicate(Predicate { is_uniform, number }) = operand.value else { return None };
        Some(Self::new(number.unwrap_or(TRUE_PREDICATE), is_uniform, operand.sign != Sign::Plain))
    }
}

impl PredDst {
    /// PT as a destination. It uses the slot of UPT, which sources never name.
    pub const DISCARD: Self = Self { slot: FIRST_UNIFORM_PREDICATE + TRUE_PREDICATE as u8 };

    pub fn new(number: u32, uniform: bool) -> Self {
        Self { slot: predicate_slot(number, uniform || number == TRUE_PREDICATE) }
    }

    pub fn is_uniform(self) -> bool {
        self.slot >= FIRST_UNIFORM_PREDICATE
    }
}

impl From<Predicate> for PredDst {
    fn from(predicate: Predicate) -> Self {
        Self::new(predicate.number.unwrap_or(TRUE_PREDICATE), predicate.is_uniform)
    }
}

/// The registers of one warp.
#[derive(Default)]
pub struct Registers {
    rows: Vec<Lanes>,
    predicates: [Mask; PREDICATE_SLOTS],
    /// The lanes that execute the current instruction. Writes leave the others alone.
    pub enabled: Mask,
}

impl Registers {
    /// Makes room for `count` registers a thread. As on hardware, they hold what was left in them.
    pub fn reset(&mut self, count: u32) {
        self.resize(count);
        self.predicates = [0; PREDICATE_SLOTS];
        self.predicates[TRUE_PREDICATE as usize] = ALL;
    }

    pub fn resize(&mut self, count: u32) {
        self.rows.resize(usize::from(Reg::general(count).0), Lanes::default());
    }

    /// All rows, and the predicates, by their indices and slots.
    #[inline(always)]
    pub fn storage(&mut self) -> (&mut [Lanes], &mut [Mask; PREDICATE_SLOTS]) {
        (&mut self.rows, &mut self.predicates)
    }

    /// How many registers a thread has.
    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.rows.len() as u32 - u32::from(Reg::FIRST_GENERAL)
    }

    #[inline(always)]
    pub fn row(&self, reg: Reg) -> &Lanes {
        &self.rows[usize::from(reg.0)]
    }

    /// A row to write lane by lane, whether or not the lanes are enabled.
    #[inline(always)]
    pub fn row_mut(&mut self, reg: Reg) -> &mut Lanes {
        &mut self.rows[usize::from(reg.0)]
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, src: &'a Src) -> &'a Lanes {
        match src {
            Src::Reg(reg) => self.row(*reg),
            Src::Immediate(lanes) => lanes,
        }
    }

    #[inline(always)]
    pub fn get_wide(&self, src: &WideSrc) -> [u64; LANES] {
        let (low, high) = (self.get(&src.low), self.get(&src.high));
        per_lane(|lane| join(low[lane], high[lane]))
    }

    /// One lane of a register pair.
    #[inline(always)]
    pub fn pair(&self, reg: Reg, lane: usize) -> u64 {
        join(self.row(reg)[lane], self.row(reg.plus(1))[lane])
    }

    #[inline(always)]
    pub fn set(&mut self, dst: Reg, value: Lanes) {
        let enabled = self.enabled;
        let row = self.row_mut(dst);
        if enabled == ALL {
            *row = value;
        } else {
            for lane in 0..LANES {
                row[lane] ^= (row[lane] ^ value[lane]) & fill(has(enabled, lane));
            }
        }
    }

    #[inline(always)]
    pub fn set_wide(&mut self, dst: Reg, value: &[u64; LANES]) {
        self.set(dst, Lanes::from_fn(|lane| value[lane] as u32));
        self.set(dst.plus(1), Lanes::from_fn(|lane| high(value[lane])));
    }

    /// Writes a uniform register from an instruction that only some lanes execute.
    #[inline(always)]
    pub fn set_uniform(&mut self, dst: Reg, value: u32) {
        *self.row_mut(dst) = Lanes::splat(value);
    }

    #[inline(always)]
    pub fn test(&self, pred: Pred) -> Mask {
        self.predicates[usize::from(pred.slot) % PREDICATE_SLOTS] ^ pred.invert
    }

    #[inline(always)]
    pub fn set_pred(&mut self, dst: PredDst, value: Mask) {
        let slot = &mut self.predicates[usize::from(dst.slot) % PREDICATE_SLOTS];
        *slot ^= (*slot ^ value) & self.enabled;
    }

    /// Writes a uniform predicate from an instruction that only some lanes execute.
    pub fn set_uniform_pred(&mut self, dst: PredDst, value: bool) {
        self.predicates[usize::from(dst.slot)] = fill(value);
    }

    /// Sets `dst` to `op(a)` in each enabled lane.
    #[inline(always)]
    pub fn map1(&mut self, dst: Reg, a: &Src, op: impl Fn(u32) -> u32) {
        let a = self.get(a);
        self.set(dst, lanes!(|lane| op(a[lane])));
    }

    /// Sets `dst` to `op(a, b)` in each enabled lane.
    #[inline(always)]
    pub fn map2(&mut self, dst: Reg, a: &Src, b: &Src, op: impl Fn(u32, u32) -> u32) {
        let (a, b) = (self.get(a), self.get(b));
        self.set(dst, lanes!(|lane| op(a[lane], b[lane])));
    }

    /// Sets `dst` to `op(a, b, c)` in each enabled lane.
    #[inline(always)]
    pub fn map3(&mut self, dst: Reg, [a, b, c]: &[Src; 3], op: impl Fn(u32, u32, u32) -> u32) {
        let (a, b, c) = (self.get(a), self.get(b), self.get(c));
        self.set(dst, lanes!(|lane| op(a[lane], b[lane], c[lane])));
    }

    /// A digest of the general registers, to tell a loop that works from one that only waits.
    pub fn fingerprint(&self) -> u64 {
        let general = &self.rows[usize::from(Reg::FIRST_GENERAL)..];
        general.iter().fold(0, |digest: u64, row| {
            digest.rotate_left(7) ^ row.iter().map(|&word| u64::from(word)).sum::<u64>()
        })
    }
}

/// Registers as arithmetic sees them: a warp's own, or symbolic ones.
pub trait RegisterFile {
    type Lanes: Vector<Mask = Self::Mask>;
    type Mask: Bits;

    fn splat(&self, value: u32) -> Self::Lanes;
    fn read(&self, src: &Src) -> Self::Lanes;
    fn test(&self, pred: Pred) -> Self::Mask;

    /// Writes change only the lanes that execute the instruction.
    fn set(&mut self, dst: Reg, value: Self::Lanes);
    fn set_pred(&mut self, dst: PredDst, value: Self::Mask);

    #[inline(always)]
    fn read_pairs(&self, src: &WideSrc) -> Pairs<Self::Lanes> {
        Pairs { low: self.read(&src.low), high: self.read(&src.high) }
    }

    /// A predicate as a condition of each lane.
    #[inline(always)]
    fn condition(&self, pred: Pred) -> Self::Lanes {
        self.lanes_of(self.test(pred))
    }

    #[inline(always)]
    fn lanes_of(&self, mask: Self::Mask) -> Self::Lanes {
        Vector::condition(mask)
    }

    #[inline(always)]
    fn set_pairs(&mut self, dst: Reg, value: Pairs<Self::Lanes>) {
        self.set(dst, value.low);
        self.set(dst.plus(1), value.high);
    }
}

impl RegisterFile for Registers {
    type Lanes = Lanes;
    type Mask = Mask;

    #[inline(always)]
    fn splat(&self, value: u32) -> Lanes {
        Lanes::splat(value)
    }

    #[inline(always)]
    fn read(&self, src: &Src) -> Lanes {
        *self.get(src)
    }

    #[inline(always)]
    fn test(&self, pred: Pred) -> Mask {
        Registers::test(self, pred)
    }

    #[inline(always)]
    fn set(&mut self, dst: Reg, value: Lanes) {
        Registers::set(self, dst, value);
    }

    #[inline(always)]
    fn set_pred(&mut self, dst: PredDst, value: Mask) {
        Registers::set_pred(self, dst, value);
    }
}
