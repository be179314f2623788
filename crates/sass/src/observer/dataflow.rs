//! What an observed run needs to know of an instruction: its kind, and what it reads and writes.

use super::Update;
use crate::address::Address;
use crate::inst::Opcode::*;
use crate::inst::{
    self, Inst, Opcode, Operand, Predicate, Register, Scoreboards, UNIFORM_REGISTERS, Value,
};
use crate::machine::Via;
use crate::memory::Access;
use crate::registers::{Pred, Reg, TRUE_PREDICATE};

const GENERAL_REGISTERS: u32 = 256;
/// Of each kind, with PT.
const PREDICATES: u32 = TRUE_PREDICATE + 1;
const FIRST_PREDICATE: u32 = GENERAL_REGISTERS + UNIFORM_REGISTERS;
pub const SLOTS: usize = (FIRST_PREDICATE + 2 * PREDICATES) as usize;

/// A register or a predicate: general registers, then uniform ones, then both kinds of predicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u32);

pub enum Holder {
    Register(Reg),
    Predicate { number: u32, is_uniform: bool },
}

impl Slot {
    /// R1, by the compiler's convention.
    pub const STACK_POINTER: Self = Self(1);

    fn of_register(register: Register) -> impl Iterator<Item = Self> {
        let first = if register.is_uniform { GENERAL_REGISTERS } else { 0 };
        register.numbers().map(move |number| Self(first + number))
    }

    fn of_predicate(Predicate { is_uniform, number }: Predicate) -> Option<Self> {
        number.map(|number| Self(FIRST_PREDICATE + u32::from(is_uniform) * PREDICATES + number))
    }

    fn of_operand(operand: &Operand) -> Vec<Self> {
        match operand.value {
            Value::Predicate(predicate) => Vec::from_iter(Self::of_predicate(predicate)),
            Value::Keyword(all @ ("PR" | "UPR")) => (0..TRUE_PREDICATE)
                .map(|number| Predicate { is_uniform: all == "UPR", number: Some(number) })
                .filter_map(Self::of_predicate)
                .collect(),
            _ => operand.registers().flat_map(Self::of_register).collect(),
        }
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn holder(self) -> Holder {
        match self.0 {
            ..GENERAL_REGISTERS => Holder::Register(Reg::general(self.0)),
            GENERAL_REGISTERS..FIRST_PREDICATE => {
                Holder::Register(Reg::uniform(self.0 - GENERAL_REGISTERS))
            }
            _ => {
                let place = self.0 - FIRST_PREDICATE;
                Holder::Predicate { number: place % PREDICATES, is_uniform: place >= PREDICATES }
            }
        }
    }

    /// Whether all lanes share it.
    pub fn is_uniform(self) -> bool {
        (GENERAL_REGISTERS..FIRST_PREDICATE).contains(&self.0)
            || self.0 >= FIRST_PREDICATE + PREDICATES
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SlotSet([u64; SLOTS.div_ceil(u64::BITS as usize)]);

impl SlotSet {
    #[inline(always)]
    fn place(slot: Slot) -> (usize, u64) {
        ((slot.0 / u64::BITS) as usize, 1 << (slot.0 % u64::BITS))
    }

    #[inline(always)]
    pub fn has(&self, slot: Slot) -> bool {
        let (word, bit) = Self::place(slot);
        self.0[word] & bit != 0
    }

    pub fn set(&mut self, slot: Slot, is_member: bool) {
        let (word, bit) = Self::place(slot);
        self.0[word] = if is_member { self.0[word] | bit } else { self.0[word] & !bit };
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own |= other);
    }

    #[inline(always)]
    pub fn intersects(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).fold(0, |common, (own, other)| common | own & other) != 0
    }
}

pub enum Kind {
    /// It only turns registers into registers, so it can be run again on other inputs.
    Pure {
        /// Whether it moves bits about, as code that copies a struct with its padding does.
        only_moves: bool,
    },
    /// A comparison, which is pure. An undefined input might equal anything.
    Comparison {
        /// A predicate, and the value of it that settles the result whatever is compared.
        settled_by: Option<(Pred, bool)>,
    },
    Memory(MemoryOperation),
    /// Each lane copies from global to shared memory: the read, and the write.
    Copy(Box<[MemoryOperation; 2]>),
    /// Its operands decide where lanes go.
    Control,
    Other,
}

/// A load, a store or an atomic.
#[derive(Clone)]
pub struct MemoryOperation {
    pub access: Access,
    pub update: Update,
    pub bytes: u32,
    pub is_signed: bool,
    pub address: Address,
    /// What the address's base register is multiplied by.
    pub scale: u32,
    /// A load's lanes for which this is false get zeros.
    pub condition: Pred,
    /// The registers that are stored, and those that are loaded.
    pub data: Vec<Slot>,
    pub result: Vec<Slot>,
}

pub struct Dataflow {
    pub opcode: Opcode,
    pub kind: Kind,
    pub guard: Option<Slot>,
    /// The registers within addresses.
    pub addressing: Vec<Slot>,
    /// The other sources.
    pub reads: Vec<Slot>,
    pub writes: Vec<Slot>,
    /// All of those.
    pub named: SlotSet,
    /// Whether it matters to an observed run only if it names an undefined value.
    pub is_quiet: bool,
    /// Whether its lanes execute it together.
    pub converges: bool,
    /// The scoreboards that it waits for, and those that count the group of copies that it commits.
    pub awaits: u8,
    pub commits: u8,
}

impl Dataflow {
    pub fn of(inst: &Inst) -> Self {
        let (mut addressing, mut reads, mut writes) = (Vec::new(), Vec::new(), Vec::new());
        for operand in &inst.operands {
            let slots = Slot::of_operand(operand);
            match operand.value {
                Value::Address(inst::Address { base, uniform, .. }) => {
                    addressing.extend(uniform.into_iter().chain([base]).flat_map(Slot::of_register))
                }
                Value::Constant(_) | Value::Tensor(_) | Value::Matrices(_) => {
                    addressing.extend(slots)
                }
                // R2P keeps the predicates that it is not told to set.
                Value::Keyword(_) if operand.is_written => {
                    reads.extend(&slots);
                    writes.extend(slots);
                }
                _ if operand.is_written => writes.extend(slots),
                _ => reads.extend(slots),
            }
        }
        let (guard, kind, mut named) =
            (Slot::of_operand(&inst.guard).pop(), Kind::of(inst), SlotSet::default());
        let all = addressing.iter().chain(&reads).chain(&writes).chain(&guard);
        all.for_each(|&slot| named.set(slot, true));
        let converges = matches!(
            inst.opcode,
            NOP | SHFL | VOTE | MATCH | REDUX | CREDUX | LDSM | STSM | WARPGROUP
        );
        let is_quiet = match kind {
            Kind::Pure { .. } | Kind::Comparison { .. } => !converges,
            Kind::Control => !matches!(inst.opcode, EXIT | BAR | WARPSYNC),
            Kind::Other => matches!(inst.opcode, S2R | S2UR | CS2R | LDC | ULDC | LDCU),
            Kind::Memory(_) | Kind::Copy(_) => false,
        } && !writes.contains(&Slot::STACK_POINTER);
        let (opcode, Scoreboards { raised, awaited: awaits }) = (inst.opcode, inst.scoreboards);
        let commits = if matches!(opcode, LDGDEPBAR | UTMACMDFLUSH) { raised } else { 0 };
        Self {
            opcode,
            kind,
            guard,
            addressing,
            reads,
            writes,
            named,
            is_quiet,
            converges,
            awaits,
            commits,
        }
    }
}

impl Kind {
    fn of(inst: &Inst) -> Self {
        match inst.opcode {
            MOV | UMOV | SEL | USEL | FSEL | UFSEL | PRMT | UPRMT | LOP3 | ULOP3 | SHF | USHF
            | SHFL | R2UR | MOVM => Self::Pure { only_moves: true },
            // The compiler also moves and shifts with these, since they run on another unit.
            IMAD | UIMAD => {
                Self::Pure { only_moves: ["MOV", "SHL", "U32"].iter().any(|it| inst.has(it)) }
            }
            IADD3 | UIADD3 | VIADD | UVIADD | IADD | LEA | ULEA | IABS | UIABS | IDP | VABSDIFF
            | VABSDIFF4 | IMNMX | VIMNMX | UIMNMX | UVIMNMX | VIMNMX3 | VIADDMNMX | SGXT
            | USGXT | BMSK | UBMSK | FLO | UFLO | POPC | UPOPC | BREV | UBREV | FADD | UFADD
            | FADD2 | FMUL | UFMUL | FMUL2 | FFMA | UFFMA | FFMA2 | FHADD | FHFMA | FMNMX
            | UFMNMX | FMNMX3 | FSWZADD | FCHK | MUFU | DADD | DMUL | DFMA | HADD2 | HMUL2
            | HFMA2 | HMNMX2 | VHMNMX | HSET2 | HSETP2 | FSET | UFSET | PLOP3 | UPLOP3 | P2R
            | UP2UR | R2P | UR2UP | F2F | UF2F | FRND | UFRND | F2I | UF2I | I2F | I2FP | UI2F
            | UI2FP | I2I | UI2I | I2IP | UI2IP | F2IP | UF2IP | F2FP | VOTE | VOTEU | MATCH
            | REDUX | CREDUX | HMMA | QMMA | IMMA | BMMA | DMMA => Self::Pure { only_moves: false },
            ISETP | UISETP | FSETP | UFSETP | DSETP => {
                let chained = sources(inst).find_map(Pred::of).filter(|_| !inst.has("XOR"));
                Self::Comparison { settled_by: chained.map(|pred| (pred, inst.has("OR"))) }
            }
            BRA | BRX | BRXU | JMP | JMX | JMXU | CALL | RET | EXIT | BREAK | BSSY | BSYNC
            | BAR | WARPSYNC => Self::Control,
            LDGSTS => MemoryOperation::of_copy(inst).map_or(Self::Other, Self::Copy),
            _ => MemoryOperation::of(inst).map_or(Self::Other, Self::Memory),
        }
    }
}

fn sources(inst: &Inst) -> impl Iterator<Item = &Operand> {
    inst.operands.iter().filter(|operand| !operand.is_written)
}

fn addresses(inst: &Inst) -> impl Iterator<Item = inst::Address> {
    inst.operands.iter().filter_map(|operand| match operand.value {
        Value::Address(address) => Some(address),
        _ => None,
    })
}

impl MemoryOperation {
    fn of_copy(inst: &Inst) -> Option<Box<[Self; 2]>> {
        let wide = [("64", 8), ("128", 16)].into_iter().find(|(name, _)| inst.has(name));
        let side = |via, listed: inst::Address, (access, update), condition| Self {
            access,
            update,
            bytes: wide.map_or(size_of::<u32>() as u32, |(_, bytes)| bytes),
            is_signed: false,
            address: Address::new(via, listed.base.into(), &listed),
            scale: listed.scale,
            condition,
            data: Vec::new(),
            result: Vec::new(),
        };
        let (to, from) = (addresses(inst).next()?, addresses(inst).nth(1)?);
        let condition = sources(inst).find_map(Pred::of).unwrap_or(Pred::TRUE);
        Some(Box::new([
            side(Via::Global, from, (Access::Read, Update::None), condition),
            side(Via::Shared, to, (Access::Write, Update::Replace), Pred::TRUE),
        ]))
    }

    /// `None` for any other instruction, and for those that the port reports piece by piece.
    fn of(inst: &Inst) -> Option<Self> {
        let via = match inst.opcode {
            _ if inst.has("256") || inst.has("ARRIVE") => return None,
            LD | ST | ATOM | RED => Via::Generic,
            LDG | STG | ATOMG | REDG => Via::Global,
            LDS | STS | ATOMS => Via::Shared,
            LDL | STL => Via::Local,
            _ => return None,
        };
        let (access, update) = match inst.opcode {
            LD | LDG | LDS | LDL => (Access::Read, Update::None),
            ST | STG | STS | STL => (Access::Write, Update::Replace),
            _ if inst.has("EXCH") => (Access::Atomic, Update::Replace),
            _ if inst.has("CAS") || inst.has("CAST") => (Access::Atomic, Update::CompareAndSwap),
            _ => (Access::Atomic, Update::Combine),
        };
        let listed = addresses(inst).next()?;
        let register = |is_written| {
            inst.operands.iter().find_map(|operand| match operand.value {
                Value::Register(register) if operand.is_written == is_written => Some(register),
                _ => None,
            })
        };
        let (data, result) = (register(false), register(true));
        let bytes = match () {
            _ if inst.has("U8") || inst.has("S8") => 1,
            _ if inst.has("U16") || inst.has("S16") => 2,
            _ => data.or(result).map_or(1, |register| register.words) * size_of::<u32>() as u32,
        };
        let slots =
            |register: Option<Register>| register.into_iter().flat_map(Slot::of_register).collect();
        Some(Self {
            access,
            update,
            bytes,
            is_signed: inst.has("S8") || inst.has("S16"),
            address: Address::new(via, listed.base.into(), &listed),
            scale: listed.scale,
            condition: sources(inst).find_map(Pred::of).unwrap_or(Pred::TRUE),
            data: slots(data),
            result: slots(result),
        })
    }
}
