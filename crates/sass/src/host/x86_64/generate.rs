//! Turns a segment of arithmetic into a function that loops over a warp, a host vector at a time.
//!
//! The function calls nothing and leaves the stack alone. Values stay in vector registers. When those
//! run out, the value that is next needed last makes room.

use std::mem::offset_of;

use iced_x86::Code::*;
use iced_x86::{Instruction, MemoryOperand, Register};

use super::assembler::{Assembler, Source, Vreg, at};
use super::lower::PATTERNS;
use super::{Level, Simd};
use crate::compile::{Environment, Home, Id, Input, Node, Segment, Statement};
use crate::lanes::{Lanes, Mask};

// The arguments of an `Entry`, in the order of the System V convention.
const ROWS: Register = Register::RDI;
const SLOTS: Register = Register::RSI;
const PREDICATES: Register = Register::RDX;
const ENVIRONMENT: Register = Register::RCX;
/// Holds the address of [`PATTERNS`].
pub const PATTERN_TABLE: Register = Register::R8;
/// How far the loop has come: in bytes of a row, and in bytes of a predicate.
const ROW_OFFSET: Register = Register::R9;
const MASK_OFFSET: Register = Register::R10;

/// Generates code for a host that has the instructions.
#[derive(Clone, Copy)]
pub struct Generator {
    is_avx512: bool,
}

impl Generator {
    pub fn new(simd: Simd) -> Option<Self> {
        (simd.0 != Level::Baseline).then_some(Self { is_avx512: simd.0 == Level::Avx512 })
    }

    /// The code, which runs at any address, and how many slots it needs.
    pub fn generate(self, segment: &Segment) -> (Vec<u8>, usize) {
        let mut asm = Assembler::new(self.is_avx512);
        asm.emit(Instruction::with2(
            Mov_r64_imm64,
            PATTERN_TABLE,
            (&raw const PATTERNS).addr() as u64,
        ));
        for offset in [ROW_OFFSET, MASK_OFFSET] {
            asm.emit(Instruction::with2(Xor_r64_rm64, offset, offset));
        }
        let top = asm.position;
        let mut body = Body::new(asm, segment);
        segment.statements.iter().for_each(|&statement| body.statement(statement));
        let Body { mut asm, spills, .. } = body;

        let bytes = asm.vector_bytes();
        let mask_bytes = bytes * size_of::<Mask>() / size_of::<Lanes>();
        asm.emit(Instruction::with2(Add_rm64_imm8, ROW_OFFSET, bytes as i32));
        asm.emit(Instruction::with2(Add_rm64_imm8, MASK_OFFSET, mask_bytes as i32));
        asm.emit(Instruction::with2(Cmp_rm64_imm8, MASK_OFFSET, size_of::<Mask>() as i32));
        asm.emit(Instruction::with_branch(Jne_rel32_64, top));
        for statement in segment.statements {
            if let Statement::Store(_, home @ (Home::Predicate(_) | Home::Guard(_))) = *statement {
                rejoin(&mut asm, home, mask_bytes);
            }
        }
        asm.emit(Ok(Instruction::with(VEX_Vzeroupper)));
        asm.emit(Ok(Instruction::with(Retnq)));
        (asm.finish(), segment.slots + (spills * bytes).div_ceil(size_of::<Lanes>()))
    }
}

/// What is known of a value, at some point of the loop's body.
#[derive(Clone, Default)]
struct Value {
    /// The statements that have yet to use it, the next one last.
    uses: Vec<usize>,
    register: Option<Vreg>,
    spill: Option<usize>,
}

/// The body of the loop, and its allocation of registers.
pub struct Body<'a> {
    pub asm: Assembler,
    pub segment: &'a Segment<'a>,
    values: Vec<Value>,
    holders: Vec<Option<Id>>,
    /// A bit for each register that the current statement uses.
    pinned: u32,
    position: usize,
    spills: usize,
    free_spills: Vec<usize>,
}

fn operands<'a>(segment: &'a Segment, statement: &'a Statement) -> &'a [Id] {
    match statement {
        Statement::Store(id, _) => std::slice::from_ref(id),
        Statement::Compute(id) => segment.computation(*id).1,
    }
}

/// The base register of a home, and its offset from there.
fn locate(home: Home) -> (Register, usize) {
    match home {
        Home::Lanes(cell) => {
            (if cell.is_slot() { SLOTS } else { ROWS }, cell.index() * size_of::<Lanes>())
        }
        Home::Predicate(slot) => (PREDICATES, usize::from(slot) * size_of::<Mask>()),
        Home::Guard(slot) => (SLOTS, usize::from(slot) * size_of::<Lanes>()),
    }
}

/// The part of a home that the loop has come to.
fn current(home: Home) -> MemoryOperand {
    let (base, offset) = locate(home);
    at(base, if matches!(home, Home::Lanes(_)) { ROW_OFFSET } else { MASK_OFFSET }, offset)
}

/// Stores again, in one piece, a mask that the loop has stored in several. A load of the whole would
/// otherwise have to wait until those had reached the cache.
fn rejoin(asm: &mut Assembler, home: Home, piece_bytes: usize) {
    let ((base, offset), [whole, piece]) = (locate(home), [Register::EAX, Register::R11D]);
    let load = if piece_bytes == 1 { Movzx_r32_rm8 } else { Movzx_r32_rm16 };
    asm.emit(Instruction::with2(load, whole, at(base, Register::None, offset)));
    for start in (piece_bytes..size_of::<Mask>()).step_by(piece_bytes) {
        asm.emit(Instruction::with2(load, piece, at(base, Register::None, offset + start)));
        asm.emit(Instruction::with2(Shl_rm32_imm8, piece, start as u32 * u8::BITS));
        asm.emit(Instruction::with2(Or_r32_rm32, whole, piece));
    }
    asm.emit(Instruction::with2(Mov_rm32_r32, at(base, Register::None, offset), whole));
}

impl<'a> Body<'a> {
    fn new(asm: Assembler, segment: &'a Segment) -> Self {
        let mut values = vec![Value::default(); segment.nodes.len()];
        for (position, statement) in segment.statements.iter().enumerate().rev() {
            operands(segment, statement).iter().for_each(|&id| values[id].uses.push(position));
        }
        let holders = vec![None; asm.vector_registers().into()];
        let free_spills = Vec::new();
        Self { asm, segment, values, holders, pinned: 0, position: 0, spills: 0, free_spills }
    }

    fn statement(&mut self, statement: Statement) {
        let operands = operands(self.segment, &statement);
        for &id in operands {
            self.pinned |= self.values[id].register.map_or(0, |number| 1 << number);
        }
        let result = match statement {
            Statement::Compute(id) => Some((id, self.compute(id))),
            Statement::Store(id, home) => {
                self.store(id, home);
                None
            }
        };
        for &id in operands {
            let value = &mut self.values[id];
            value.uses.pop();
            if value.uses.is_empty() {
                self.free_spills.extend(value.spill.take());
                value.register.take().inspect(|&number| self.holders[usize::from(number)] = None);
            }
        }
        if let Some((id, register)) = result {
            self.hold(id, self.asm.number(register));
        }
        (self.pinned, self.position) = (0, self.position + 1);
    }

    fn store(&mut self, id: Id, home: Home) {
        let register = self.register(id);
        match home {
            Home::Lanes(_) => self.asm.store(current(home), register),
            Home::Predicate(_) | Home::Guard(_) => self.store_mask(current(home), register),
        }
    }

    fn hold(&mut self, id: Id, number: Vreg) {
        (self.values[id].register, self.holders[usize::from(number)]) = (Some(number), Some(id));
    }

    fn spill_place(&self, spill: usize) -> MemoryOperand {
        let start = self.segment.slots * size_of::<Lanes>();
        at(SLOTS, Register::None, start + spill * self.asm.vector_bytes())
    }

    /// Where the value lies as a whole vector, if it does.
    fn in_memory(&self, id: Id) -> Option<MemoryOperand> {
        let spilled = self.values[id].spill.map(|spill| self.spill_place(spill));
        spilled.or(self.segment.homes[id].map(|cell| current(Home::Lanes(cell))))
    }

    /// A register that is the current statement's to overwrite.
    pub fn fresh(&mut self) -> Register {
        let next_use = |number: &Vreg| match self.holders[usize::from(*number)] {
            Some(id) => self.values[id].uses.last().copied().unwrap_or(usize::MAX - 1),
            None => usize::MAX,
        };
        let unpinned = (0..self.asm.vector_registers()).rev().filter(|n| self.pinned >> n & 1 == 0);
        let number = unpinned.max_by_key(next_use).expect("no statement needs every register");
        let register = self.asm.full(number);
        if let Some(id) = self.holders[usize::from(number)].take() {
            self.values[id].register = None;
            if matches!(self.segment.nodes[id], Node::Computed(..)) && self.in_memory(id).is_none()
            {
                let spill = self.free_spills.pop().unwrap_or(self.spills);
                (self.values[id].spill, self.spills) = (Some(spill), self.spills.max(spill + 1));
                self.asm.store(self.spill_place(spill), register);
            }
        }
        self.pinned |= 1 << number;
        register
    }

    /// The register that holds a value, which the statement must leave as it is.
    pub fn register(&mut self, id: Id) -> Register {
        if let Some(number) = self.values[id].register {
            return self.asm.full(number);
        }
        let register = self.fresh();
        self.fetch(id, register);
        self.hold(id, self.asm.number(register));
        register
    }

    fn is_last_use(&self, id: Id) -> bool {
        self.values[id].uses.first() == Some(&self.position)
    }

    /// Like `register`, but a value that is not needed again may stay in memory.
    pub fn source(&mut self, id: Id) -> Source {
        match self.in_memory(id) {
            Some(place) if self.values[id].register.is_none() && self.is_last_use(id) => {
                place.into()
            }
            _ => self.register(id).into(),
        }
    }

    /// A register with the value, for one instruction that reads all its operands and overwrites this.
    pub fn consumable(&mut self, id: Id) -> Register {
        let held = self.values[id].register.map(|number| self.asm.full(number));
        if let Some(register) = held.filter(|_| self.is_last_use(id)) {
            return register;
        }
        let copy = self.fresh();
        match held {
            Some(register) => self.asm.copy(copy, register),
            None => self.fetch(id, copy),
        }
        copy
    }

    fn fetch(&mut self, id: Id, register: Register) {
        if let Some(place) = self.in_memory(id) {
            return self.asm.copy(register, place);
        }
        let field = |offset| at(ENVIRONMENT, Register::None, offset);
        match self.segment.nodes[id] {
            Node::Input(Input::Constant(value)) => self.load_constant(register, value),
            Node::Input(Input::Predicate(slot)) => {
                self.load_mask(register, current(Home::Predicate(slot)))
            }
            Node::Input(Input::BlockWord(word)) => {
                let offset = offset_of!(Environment, block) + word * size_of::<u32>();
                self.broadcast(register, field(offset).into());
            }
            Node::Input(Input::Bank { bank, offset }) => {
                let pointer = offset_of!(Environment, banks) + bank as usize * size_of::<usize>();
                self.asm.emit(Instruction::with2(Mov_r64_rm64, Register::RAX, field(pointer)));
                self.broadcast(register, at(Register::RAX, Register::None, offset as usize).into());
            }
            _ => unreachable!("the plan gives every other value a home"),
        }
    }
}
