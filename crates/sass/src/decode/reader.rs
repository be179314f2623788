//! Reads the fields of one instruction, and notes every bit that it has read.
//!
//! A method that reads an operand adds it to the instruction. Methods such as
//! [`Decoder::negated_by`] then qualify the operand that was added last.

use std::ops::Range;

use super::{Arch, Unsupported};
use crate::inst::{
    Constant, FloatType, Inst, MemoryOrder, Opcode, Operand, Predicate, Register, Scoreboards,
    Sign, UNIFORM_REGISTERS, Value,
};

const OPCODE: Range<u32> = 0..9;
const FORM: Range<u32> = 9..12;
const GUARD: u32 = 12;
/// Stall counts, scoreboards and reuse hints, which do not change results.
const SCHEDULING: Range<u32> = 105..128;
/// Within those: the numbers of the scoreboards for the result and for the sources, and the set that is awaited.
const RAISED_SCOREBOARDS: [Range<u32>; 2] = [110..113, 113..116];
const AWAITED_SCOREBOARDS: Range<u32> = 116..122;
const NO_SCOREBOARD: u128 = 7;
/// The first bits of the four register fields.
pub const DST: u32 = 16;
pub const SLOT_A: u32 = 24;
pub const SLOT_B: u32 = 32;
pub const SLOT_C: u32 = 64;
/// The first bits of the usual predicate fields.
pub const PRED_OUT: u32 = 81;
pub const SECOND_PRED_OUT: u32 = 84;
pub const PRED_IN: u32 = 87;
/// Set when an operand is a uniform register.
pub const HAS_UNIFORM: u32 = 91;
pub const IMMEDIATE: Range<u32> = 32..64;
/// A load's offset is in bytes, and that of an arithmetic operand in words.
const CONSTANT_OFFSET: Range<u32> = 38..54;
const CONSTANT_WORD: Range<u32> = 40..54;
const CONSTANT_BANK: Range<u32> = 54..59;
const PT: u32 = 7;

/// Where an arithmetic operand is encoded, which also says where its modifiers are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    A,
    /// Bits 32 to 63, as a register of the instruction's own file.
    B,
    /// Bits 32 to 63, as a uniform register.
    Uniform,
    /// Bits 32 to 63, as a place in a constant bank.
    Constant,
    /// Bits 32 to 63, as a value. It has no modifiers.
    Immediate,
    C,
}

fn mask(bits: &Range<u32>) -> u128 {
    ((1 << bits.len()) - 1) << bits.start
}

fn extract(word: u128, bits: Range<u32>) -> u128 {
    (word & mask(&bits)) >> bits.start
}

/// The opcode, the form and [`HAS_UNIFORM`], which together select a row of a table.
pub fn operation(word: u128) -> (u32, u32, bool) {
    (extract(word, OPCODE) as u32, extract(word, FORM) as u32, word >> HAS_UNIFORM & 1 != 0)
}

fn scoreboards(word: u128) -> Scoreboards {
    let numbers = RAISED_SCOREBOARDS.into_iter().map(|field| extract(word, field));
    let raised = numbers.filter(|&it| it != NO_SCOREBOARD).fold(0, |all, it| all | 1 << it);
    Scoreboards { raised, awaited: extract(word, AWAITED_SCOREBOARDS) as u8 }
}

/// The state of decoding one instruction.
pub struct Decoder {
    pub arch: Arch,
    pub inst: Inst,
    /// Whether listings show the instruction's integer immediate with a sign.
    pub signs_immediate: bool,
    word: u128,
    known: u128,
    refusal: Option<&'static str>,
    has_unknown_value: bool,
}

impl Decoder {
    pub fn new(arch: Arch, word: u128, opcode: Opcode, is_uniform: bool) -> Self {
        let inst = Inst {
            opcode,
            is_uniform,
            guard: Value::Integer(0).into(),
            modifiers: Vec::new(),
            operands: Vec::with_capacity(8),
            ordering: MemoryOrder::Weak,
            scoreboards: scoreboards(word),
        };
        let mut d = Self {
            arch,
            inst,
            signs_immediate: false,
            word,
            known: mask(&OPCODE) | mask(&FORM) | 1 << HAS_UNIFORM | mask(&SCHEDULING),
            refusal: None,
            has_unknown_value: false,
        };
        d.pred(GUARD);
        d.inst.guard = d.inst.operands.remove(0);
        d
    }

    pub fn finish(self) -> Result<Inst, Unsupported> {
        let unknown_bits = self.word & !self.known;
        let is_unknown = self.has_unknown_value || unknown_bits != 0;
        let Some(reason) = self.refusal.or(is_unknown.then_some("unknown modifier")) else {
            return Ok(self.inst);
        };
        Err(Unsupported {
            opcode: Some(self.inst.opcode),
            reason,
            unknown_bits: Some(unknown_bits),
        })
    }

    /// Marks the instruction as unsupported. Decoding goes on, and its result is dropped.
    pub fn refuse(&mut self, reason: &'static str) {
        self.refusal.get_or_insert(reason);
    }

    /// Refuses the instruction unless a modifier has a value that we know.
    pub fn require(&mut self, known: bool) {
        self.has_unknown_value |= !known;
    }

    /// Accepts any value in a field that this variant does not have, and that no listing shows.
    pub fn ignore(&mut self, bits: Range<u32>) {
        self.known |= mask(&bits);
    }

    /// A field of up to 64 bits, sign-extended.
    pub fn signed(&mut self, bits: Range<u32>) -> i64 {
        self.ignore(bits.clone());
        let spare = i64::BITS as usize - bits.len();
        (extract(self.word, bits) as i64) << spare >> spare
    }

    /// A field of up to 32 bits.
    pub fn field(&mut self, bits: Range<u32>) -> u32 {
        self.ignore(bits.clone());
        extract(self.word, bits) as u32
    }

    pub fn flag(&mut self, bit: u32) -> bool {
        self.field(bit..bit + 1) != 0
    }

    pub fn code(&self) -> u32 {
        operation(self.word).0
    }

    /// Which of an opcode's operand layouts is used.
    pub fn form(&self) -> u32 {
        operation(self.word).1
    }

    pub fn has_uniform(&self) -> bool {
        operation(self.word).2
    }

    pub fn push(&mut self, value: Value) -> &mut Self {
        self.inst.operands.push(value.into());
        self
    }

    pub fn last(&mut self) -> &mut Operand {
        self.inst.operands.last_mut().expect("an operand has been read")
    }

    /// Makes the last operand a destination.
    pub fn written(&mut self) -> &mut Self {
        self.last().is_written = true;
        self
    }

    pub fn listed_if(&mut self, is_listed: bool) -> &mut Self {
        self.last().is_listed = is_listed;
        self
    }

    /// Listings leave the last operand out if it is RZ, PT or 0.
    pub fn optional(&mut self) -> &mut Self {
        let is_trivial = self.is_trivial();
        self.listed_if(!is_trivial)
    }

    pub fn is_trivial(&mut self) -> bool {
        self.last().is_trivial()
    }

    /// Requires the last operand to be RZ, PT or 0.
    pub fn trivial(&mut self) -> &mut Self {
        let is_trivial = self.is_trivial();
        self.require(is_trivial);
        self
    }

    /// Requires the last operand not to be RZ.
    pub fn nonzero(&mut self) -> &mut Self {
        let is_trivial = self.is_trivial();
        self.require(!is_trivial);
        self
    }

    /// `words` registers of either file, without adding an operand.
    pub fn register(&mut self, at: u32, words: u32, is_uniform: bool) -> Register {
        let (uniform_width, uniform_count) =
            if self.arch >= Arch::Sm100 { (8, UNIFORM_REGISTERS) } else { (6, 63) };
        let width = if is_uniform { uniform_width } else { 8 };
        // The last number of each file is its zero.
        let first = Some(self.field(at..at + width)).filter(|&number| number != (1 << width) - 1);
        let register = Register { is_uniform, first, words };
        self.require(!is_uniform || register.numbers().end <= uniform_count);
        register
    }

    pub fn general(&mut self, at: u32, words: u32) -> &mut Self {
        let register = self.register(at, words, false);
        self.push(Value::Register(register))
    }

    pub fn uniform_reg(&mut self, at: u32, words: u32) -> &mut Self {
        let register = self.register(at, words, true);
        self.push(Value::Register(register))
    }

    /// Registers of the instruction's own file.
    pub fn reg(&mut self, at: u32, words: u32) -> &mut Self {
        if self.inst.is_uniform { self.uniform_reg(at, words) } else { self.general(at, words) }
    }

    pub fn dst_words(&mut self, words: u32) -> &mut Self {
        self.reg(DST, words).written()
    }

    pub fn dst(&mut self) -> &mut Self {
        self.dst_words(1)
    }

    /// The uniform destination of an instruction that is not uniform itself.
    pub fn uniform_dst(&mut self) -> &mut Self {
        self.uniform_reg(DST, 1).written()
    }

    fn predicate(&mut self, number: u32, is_uniform: bool) -> &mut Self {
        self.push(Value::Predicate(Predicate {
            is_uniform,
            number: (number != PT).then_some(number),
        }))
    }

    /// A source predicate of either file: three bits and an inversion.
    pub fn pred_of(&mut self, at: u32, is_uniform: bool) -> &mut Self {
        let number = self.field(at..at + 3);
        self.predicate(number, is_uniform).sign_by(at + 3, Sign::Inverted)
    }

    pub fn pred(&mut self, at: u32) -> &mut Self {
        self.pred_of(at, self.inst.is_uniform)
    }

    pub fn pred_dst_of(&mut self, at: u32, is_uniform: bool) -> &mut Self {
        let number = self.field(at..at + 3);
        self.predicate(number, is_uniform).written()
    }

    pub fn pred_dst(&mut self, at: u32) -> &mut Self {
        self.pred_dst_of(at, self.inst.is_uniform)
    }

    /// An optional source predicate whose number is stored inverted, so that zeros mean "true".
    pub fn inverted_pred(&mut self, at: u32, is_uniform: bool) -> &mut Self {
        let number = self.field(at..at + 3) ^ PT;
        self.predicate(number, is_uniform).sign_by(at + 3, Sign::Inverted).optional()
    }

    /// The usual source predicate, which listings leave out if it is PT.
    pub fn condition(&mut self) -> &mut Self {
        self.pred(PRED_IN).optional()
    }

    /// The usual destination predicate, which listings leave out if it is PT.
    pub fn optional_pred_out(&mut self) -> &mut Self {
        self.pred_dst(PRED_OUT).optional()
    }

    /// An operand that is a whole number.
    pub fn number(&mut self, bits: Range<u32>) -> &mut Self {
        let number = self.field(bits);
        self.push(Value::Integer(number.into()))
    }

    /// The place that a constant load names.
    pub fn constant_at(&mut self, index: Option<Register>, words: u32) -> &mut Self {
        let (bank, offset) = (self.field(CONSTANT_BANK), self.signed(CONSTANT_OFFSET) as i32);
        self.push(Value::Constant(Constant { bank, index, offset, words }))
    }

    /// What bits 32 to 63 hold, and whether that is the third operand rather than the second.
    fn variable_slot(&self) -> (Slot, bool) {
        match self.form() {
            2 => (Slot::Immediate, true),
            3 => (Slot::Constant, true),
            4 => (Slot::Immediate, false),
            5 => (Slot::Constant, false),
            6 => (Slot::Uniform, false),
            7 => (Slot::Uniform, true),
            _ => (Slot::B, false),
        }
    }

    /// Where the last operand of a one- or two-operand instruction is.
    pub fn slot_b(&self) -> Slot {
        self.variable_slot().0
    }

    /// Where the operands of a three-operand instruction are.
    pub fn slots(&self) -> [Slot; 3] {
        match self.variable_slot() {
            (slot, false) => [Slot::A, slot, Slot::C],
            (slot, true) => [Slot::A, Slot::C, slot],
        }
    }

    pub fn src_words(&mut self, slot: Slot, words: u32) -> &mut Self {
        let value = match slot {
            Slot::A => return self.reg(SLOT_A, words),
            Slot::B => return self.reg(SLOT_B, words),
            Slot::C => return self.reg(SLOT_C, words),
            Slot::Uniform => return self.uniform_reg(SLOT_B, words),

            Slot::Constant if self.arch >= Arch::Sm100 => {
                self.refuse("from sm_100 on, only loads read constants");
                Value::Integer(0)
            }
            Slot::Constant => Value::Constant(Constant {
                bank: self.field(CONSTANT_BANK),
                index: None,
                offset: self.signed(CONSTANT_WORD) as i32 * size_of::<u32>() as i32,
                words,
            }),
            Slot::Immediate if self.signs_immediate => Value::Integer(self.signed(IMMEDIATE)),
            Slot::Immediate => Value::Integer(self.field(IMMEDIATE).into()),
        };
        self.push(value)
    }

    pub fn src(&mut self, slot: Slot) -> &mut Self {
        self.src_words(slot, 1)
    }

    /// An operand that holds floats. A double's immediate is its upper half.
    pub fn float_src(&mut self, slot: Slot, kind: FloatType) -> &mut Self {
        let is_double = kind == FloatType::F64;
        if slot != Slot::Immediate {
            return self.src_words(slot, 1 + u32::from(is_double));
        }
        let bits = u64::from(self.field(IMMEDIATE));
        self.push(Value::Float(if is_double { bits << u32::BITS } else { bits }, kind))
    }

    /// Accepts anything in place of an operand that this variant of the instruction does not have.
    pub fn unused(&mut self, slot: Slot) -> &mut Self {
        self.ignore(match slot {
            Slot::A => SLOT_A..SLOT_A + 8,
            Slot::C => SLOT_C..SLOT_C + 8,
            _ => IMMEDIATE,
        });
        self
    }

    pub fn a(&mut self) -> &mut Self {
        self.src(Slot::A)
    }

    pub fn b(&mut self) -> &mut Self {
        self.src(self.slot_b())
    }

    pub fn abc(&mut self) -> &mut Self {
        let [a, b, c] = self.slots();
        self.src(a).src(b).src(c)
    }

    pub fn sign_by(&mut self, bit: u32, sign: Sign) -> &mut Self {
        if self.flag(bit) {
            self.last().sign = sign;
        }
        self
    }

    pub fn negated_by(&mut self, bit: u32) -> &mut Self {
        self.sign_by(bit, Sign::Negated)
    }

    pub fn absolute_by(&mut self, bit: u32) -> &mut Self {
        self.last().is_absolute = self.flag(bit);
        self
    }

    /// Gives the last operand `sign`, if the usual bit for its `slot` says so.
    pub fn sign(&mut self, slot: Slot, sign: Sign) -> &mut Self {
        match slot {
            Slot::A => self.sign_by(72, sign),
            Slot::B | Slot::Uniform | Slot::Constant => self.sign_by(63, sign),
            Slot::C => self.sign_by(75, sign),
            Slot::Immediate => self,
        }
    }

    pub fn negated(&mut self, slot: Slot) -> &mut Self {
        self.sign(slot, Sign::Negated)
    }

    /// The negation and absolute value of the last operand, from the usual bits for its `slot`.
    pub fn float_signs(&mut self, slot: Slot) -> &mut Self {
        match slot {
            Slot::A => self.absolute_by(73),
            Slot::B | Slot::Uniform | Slot::Constant => self.absolute_by(62),
            Slot::C => self.absolute_by(74),
            Slot::Immediate => self,
        }
        .negated(slot)
    }

    /// A float operand with its signs.
    pub fn float(&mut self, slot: Slot, kind: FloatType) -> &mut Self {
        self.float_src(slot, kind).float_signs(slot)
    }
}
