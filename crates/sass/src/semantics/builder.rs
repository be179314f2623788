//! Hands an [`Inst`]'s modifiers and operands to the function that builds its closure.
//!
//! Each method takes the first operand of its kind that has not been taken, or gives the neutral one
//! (RZ, PT) if the family has none. The builder notes what was taken. An instruction with anything
//! left over that could change its result does not run.

use crate::address::Address;
use crate::compile::Tracer;
use crate::grid::CONSTANT_BANKS;
use crate::host::Simd;
use crate::inst::{self, Constant, INSTRUCTION_BYTES, Inst, Operand, Register, Sign, Value};
use crate::lanes::high;
use crate::machine::Via;
use crate::numeric::Format;
use crate::operations::Vector;
use crate::registers::{Pred, PredDst, Reg, RegisterFile, Src, WideSrc};

pub struct Builder<'a> {
    pub inst: &'a Inst,
    /// The instruction's address.
    pub pc: u64,
    pub simd: Simd,
    /// The constant operand to fetch into [`Reg::CONSTANT`] first.
    pub constant: Option<Constant>,
    /// The values to work out next, into the rows from [`Reg::SCRATCH`] on.
    pub derived: Vec<(Src, Derivation)>,
    /// Set while the instruction is being compiled.
    pub tracer: Option<Tracer<'a>>,
    pub is_compilable: bool,
    /// A bit for each that has been taken.
    taken_modifiers: u32,
    taken_operands: u32,
    is_misread: bool,
}

/// A step that some families take between an operand and the instruction that all share.
#[derive(Clone, Copy)]
pub enum Derivation {
    Times(u32),
    /// A single as a half, rounded toward zero.
    Narrowed,
    /// The lower (0) or upper (1) half of a word, as a single.
    Widened(Format, u32),
}

impl Derivation {
    /// Any but [`Self::Narrowed`].
    #[inline(always)]
    pub fn of<V: Vector>(self, value: V) -> V {
        match self {
            Self::Times(factor) => value * factor,
            Self::Widened(Format::BF16, half) => value >> (u16::BITS * half) << u16::BITS,
            Self::Widened(_, half) => (value >> (u16::BITS * half)).single_of_half(),
            Self::Narrowed => unreachable!("no primitive rounds toward zero"),
        }
    }
}

impl Constant {
    /// Where an operand lies in its bank.
    pub(super) fn start(self) -> u32 {
        self.offset as u16 as u32
    }

    pub(super) fn bytes(self) -> u32 {
        self.words * size_of::<u32>() as u32
    }
}

/// Whether a read of a constant passes every check but that of its bank's length.
pub fn is_in_a_bank(bank: u32, offset: u32, bytes: u32) -> bool {
    (bank as usize) < CONSTANT_BANKS && offset.is_multiple_of(bytes)
}

/// A value that an instruction reads, with all that qualifies it.
pub struct Source {
    /// The upper word of a one-word register is zero.
    pub wide: WideSrc,
    /// Negated or inverted.
    pub is_negated: bool,
    pub is_absolute: bool,
    /// The place of its suffix among those that were asked for.
    pub part: u32,
}

fn position(names: &str, name: &str) -> Option<usize> {
    names.split(' ').position(|it| it == name)
}

impl<'a> Builder<'a> {
    pub fn new(inst: &'a Inst, pc: u64, simd: Simd) -> Self {
        Self {
            inst,
            pc,
            simd,
            constant: None,
            derived: Vec::new(),
            tracer: None,
            is_compilable: false,
            taken_modifiers: 0,
            taken_operands: 0,
            is_misread: false,
        }
    }

    /// Whether the closure accounts for every modifier and operand that could matter.
    pub fn is_complete(&self) -> bool {
        let is_taken = |set: u32, index: usize| set >> index & 1 != 0;
        let mut modifiers = self.inst.modifiers.iter().enumerate();
        let mut operands = self.inst.operands.iter().enumerate();
        !self.is_misread
            && modifiers.all(|(at, it)| is_taken(self.taken_modifiers, at) || it.harmless.is_some())
            && operands.all(|(at, it)| is_taken(self.taken_operands, at) || it.is_trivial())
    }

    /// Takes everything, for an instruction whose details change nothing here.
    pub fn take_all(&mut self) {
        (self.taken_modifiers, self.taken_operands) = (!0, !0);
    }

    pub fn derive(&mut self, src: Src, derivation: Derivation) -> Reg {
        assert!(self.derived.len() < Reg::SCRATCH_ROWS);
        self.derived.push((src, derivation));
        Reg::SCRATCH.plus(self.derived.len() - 1)
    }

    /// Says that the instruction can be compiled, once all its operands have been taken. If that is
    /// under way, gives the registers to run it on.
    pub fn trace(&mut self) -> Option<Tracer<'a>> {
        self.is_compilable =
            self.constant.is_none_or(|it| is_in_a_bank(it.bank, it.start(), it.bytes()))
                && self
                    .derived
                    .iter()
                    .all(|(_, derivation)| !matches!(derivation, Derivation::Narrowed));
        let tracer = self.tracer?;
        if let Some(place) = self.constant {
            for (word, offset) in
                (0..place.words as usize).zip((place.start()..).step_by(size_of::<u32>()))
            {
                tracer.set_scratch(Reg::CONSTANT.plus(word), tracer.constant(place.bank, offset));
            }
        }
        for (index, (src, derivation)) in self.derived.iter().enumerate() {
            tracer.set_scratch(Reg::SCRATCH.plus(index), derivation.of(tracer.read(src)));
        }
        Some(tracer)
    }

    pub fn next_pc(&self) -> u64 {
        self.pc.wrapping_add(INSTRUCTION_BYTES)
    }

    /// Takes the first of the remaining modifiers that `read` makes something of.
    pub fn modifier<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let remaining = self.inst.modifiers.iter().enumerate();
        let (index, value) = remaining
            .filter(|(index, _)| self.taken_modifiers >> index & 1 == 0)
            .find_map(|(index, it)| Some((index, read(&it.name)?)))?;
        self.taken_modifiers |= 1 << index;
        Some(value)
    }

    pub fn has(&mut self, name: &str) -> bool {
        self.modifier(|it| (it == name).then_some(()));
        self.inst.has(name)
    }

    /// Takes modifiers that only say what the function does anyway.
    pub fn given(&mut self, names: &str) {
        names.split(' ').for_each(|name| _ = self.has(name));
    }

    /// The place among `names` of the first remaining modifier that is one of them, or else of `-`.
    pub fn index(&mut self, names: &str) -> usize {
        let index = self.modifier(|it| position(names, it)).or_else(|| position(names, "-"));
        self.is_misread |= index.is_none();
        index.unwrap_or_default()
    }

    /// There is one of `choices` for each of `names`.
    pub fn select<T: Copy>(&mut self, names: &str, choices: &[T]) -> T {
        choices[self.index(names)]
    }

    /// Takes the first of the remaining operands that `read` makes something of.
    pub fn operand<T>(&mut self, read: impl Fn(&'a Operand) -> Option<T>) -> Option<T> {
        let remaining = self.inst.operands.iter().enumerate();
        let (index, value) = remaining
            .filter(|(index, _)| self.taken_operands >> index & 1 == 0)
            .find_map(|(index, it)| Some((index, read(it)?)))?;
        self.taken_operands |= 1 << index;
        Some(value)
    }

    /// The same, for an operand that must be there.
    pub fn required<T: Default>(&mut self, read: impl Fn(Value) -> Option<T>) -> T {
        let value = self.operand(|it| read(it.value));
        self.is_misread |= value.is_none();
        value.unwrap_or_default()
    }

    /// A destination, and how many registers it has.
    pub fn dst_words(&mut self) -> (Reg, usize) {
        let register = self.operand(|it| match it.value {
            Value::Register(register) if it.is_written => Some(register),
            _ => None,
        });
        register.map_or((Reg::DISCARD, 1), |it| (Reg::destination(it), it.words as usize))
    }

    pub fn dst(&mut self) -> Reg {
        self.dst_words().0
    }

    /// A source register with its operand, which may have signs and suffixes.
    pub fn register(&mut self) -> Option<(Register, &'a Operand)> {
        self.operand(|it| match it.value {
            Value::Register(register) if !it.is_written => Some((register, it)),
            _ => None,
        })
    }

    /// Each register of a vector of operands.
    pub fn vector(&mut self) -> Vec<Reg> {
        let Some((register, _)) = self.register() else { return Vec::new() };
        (0..register.words as usize).map(|word| Reg::from(register).plus(word)).collect()
    }

    /// A plain source register.
    pub fn reg(&mut self) -> Reg {
        let Some((register, operand)) = self.register() else { return Reg::ZERO };
        self.is_misread |= operand.sign != Sign::Plain || !operand.suffixes.is_empty();
        register.into()
    }

    /// A register, immediate or constant, which may have one of `suffixes`.
    pub fn source(&mut self, suffixes: &str) -> Source {
        let operand = self.operand(|it| {
            use Value::*;
            let is_value = matches!(
                it.value,
                Register(_) | Integer(_) | Unsigned(_) | Float(..) | Constant(_) | Handle(_)
            );
            (is_value && !it.is_written).then_some(it)
        });
        let absent = Value::Integer(0).into();
        let operand = operand.unwrap_or(&absent);
        let in_rows = |reg: Reg, words| WideSrc {
            low: Src::Reg(reg),
            high: Src::Reg(if words > 1 { reg.plus(1) } else { Reg::ZERO }),
        };
        let immediate = |bits: u64| WideSrc {
            low: Src::immediate(bits as u32),
            high: Src::immediate(high(bits)),
        };
        let wide = match operand.value {
            Value::Register(register) => in_rows(register.into(), register.words),
            Value::Constant(place) | Value::Handle(place) => {
                self.constant = Some(place);
                in_rows(Reg::CONSTANT, place.words)
            }
            Value::Integer(value) => immediate(value as u64),
            Value::Unsigned(bits) | Value::Float(bits, _) => immediate(bits),
            _ => unreachable!("only values are taken"),
        };
        let part = position(suffixes, operand.suffixes.last().unwrap_or(&"-"));
        self.is_misread |= part.is_none();
        let (is_negated, is_absolute) = (operand.sign != Sign::Plain, operand.is_absolute);
        Source { wide, is_negated, is_absolute, part: part.unwrap_or_default() as u32 }
    }

    /// A source of one or two words, and whether it is negated or inverted.
    pub fn wide_term(&mut self) -> (WideSrc, bool) {
        let source = self.source("-");
        self.is_misread |= source.is_absolute;
        (source.wide, source.is_negated)
    }

    pub fn term(&mut self) -> (Src, bool) {
        let (wide, is_negated) = self.wide_term();
        (wide.low, is_negated)
    }

    pub fn wide_src(&mut self) -> WideSrc {
        let (wide, is_negated) = self.wide_term();
        self.is_misread |= is_negated;
        wide
    }

    pub fn src(&mut self) -> Src {
        self.wide_src().low
    }

    pub fn sources<const N: usize>(&mut self) -> [Src; N] {
        [(); N].map(|()| self.src())
    }

    /// A source without signs, and the place of its suffix among `suffixes`.
    pub fn src_part(&mut self, suffixes: &str) -> (Src, u32) {
        let source = self.source(suffixes);
        self.is_misread |= source.is_absolute || source.is_negated;
        (source.wide.low, source.part)
    }

    /// An immediate that is a field of the instruction, such as a shift or a truth table.
    pub fn number(&mut self) -> u32 {
        self.integer().unwrap_or_default() as u32
    }

    pub fn integer(&mut self) -> Option<i64> {
        self.operand(|it| if let Value::Integer(value) = it.value { Some(value) } else { None })
    }

    pub fn keyword(&mut self) -> Option<&'static str> {
        self.operand(|it| if let Value::Keyword(name) = it.value { Some(name) } else { None })
    }

    /// A place in the code that is given by its distance.
    pub fn relative(&mut self) -> Option<u64> {
        let next = self.next_pc();
        self.operand(|it| match it.value {
            Value::Relative(distance) => Some(next.wrapping_add_signed(distance)),
            _ => None,
        })
    }

    pub fn convergence_barrier(&mut self) -> Option<usize> {
        self.operand(|it| match it.value {
            Value::ConvergenceBarrier(number) => Some(number as usize),
            _ => None,
        })
    }

    pub fn optional_pred(&mut self) -> Option<Pred> {
        self.operand(|it| Pred::of(it).filter(|_| !it.is_written))
    }

    pub fn pred(&mut self) -> Pred {
        self.optional_pred().unwrap_or(Pred::TRUE)
    }

    pub fn pred_dst(&mut self) -> PredDst {
        let dst = self.operand(|it| match it.value {
            Value::Predicate(predicate) if it.is_written => Some(predicate.into()),
            _ => None,
        });
        dst.unwrap_or(PredDst::DISCARD)
    }

    fn listed_address(&mut self) -> inst::Address {
        let address =
            self.operand(|it| if let Value::Address(it) = it.value { Some(it) } else { None });
        self.is_misread |= address.is_none();
        address
            .unwrap_or(inst::Address::new(Register { is_uniform: false, first: None, words: 1 }, 0))
    }

    /// The registers of an address that has no other terms.
    pub fn address_reg(&mut self) -> Reg {
        let address = self.listed_address();
        self.is_misread |= address.offset != 0 || address.uniform.is_some();
        address.base.into()
    }

    pub fn address(&mut self, via: Via) -> Address {
        let listed @ inst::Address { base, scale, .. } = self.listed_address();
        let mut low = Reg::from(base);
        if scale != 1 && !base.is_zero() {
            low = self.derive(Src::Reg(low), Derivation::Times(scale));
        }
        Address::new(via, low, &listed)
    }

    /// The register and the offset of an address in tensor memory.
    pub fn tensor_address(&mut self) -> (Reg, u32) {
        let address =
            self.required(|it| if let Value::Tensor(it) = it { Some(Some(it)) } else { None });
        address.map_or((Reg::ZERO, 0), |it| (it.base.into(), it.offset as u32))
    }

    /// The descriptor of one matrix. Its suffixes only let the tensor core keep it for the next product.
    pub fn matrix(&mut self) -> Reg {
        let pair =
            self.required(|it| if let Value::Matrices(it) = it { Some(Some(it)) } else { None });
        pair.map_or(Reg::ZERO, Reg::from)
    }

    pub fn instruction_descriptor(&mut self) -> Reg {
        let register = self.required(|it| {
            if let Value::InstructionDescriptor(it) = it { Some(Some(it)) } else { None }
        });
        register.map_or(Reg::ZERO, Reg::from)
    }

    /// Takes the cache policy of a bulk copy, which changes no result.
    pub fn skip_cache_policy(&mut self) {
        self.operand(|it| matches!(it.value, Value::CachePolicy(_)).then_some(()));
    }
}
