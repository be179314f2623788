//! Runs instructions on symbolic registers, to learn what they compute.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::graph::{Graph, Id, Input, Node, OPERAND_TABLES, Operands};
use crate::address::Address;
use crate::grid::CONSTANT_BANKS;
use crate::machine::{Size, Via};
use crate::operations::{
    Bits, Operand, Primitive, Primitives, Symbolic, TruthTable, Vector, operators,
};
use crate::registers::{Pred, PredDst, Reg, RegisterFile, Src};

/// A register or a predicate's slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variable {
    Row(Reg),
    Predicate(u8),
}

impl Variable {
    pub fn initial(self) -> Input {
        match self {
            Self::Row(Reg::ZERO) => Input::Constant(0),
            Self::Row(reg) => Input::Row(reg),
            Self::Predicate(Pred::TRUE_SLOT) => Input::Constant(u32::MAX),
            Self::Predicate(slot) => Input::Predicate(slot),
        }
    }
}

/// A load or a store.
pub struct Transfer {
    /// The address of the instruction that follows it.
    pub next_pc: u64,
    pub via: Via,
    pub size: Size,
    /// The lower and upper words of each lane's address, and those of the uniform term.
    pub address: [Id; 4],
    pub offset: i64,
    /// A condition, and whether the lanes where it does *not* hold take part. `None` for all that run.
    pub guard: Option<(Id, bool)>,
    pub is_store: bool,
    /// The words that are stored, or loaded.
    pub data: Vec<Id>,
}

/// What some instructions in a row do.
#[derive(Default)]
pub struct Trace {
    pub graph: Graph,
    pub transfers: Vec<Transfer>,
    /// What the variables hold at the end, in all lanes.
    pub results: BTreeMap<Variable, Id>,
    /// How long each constant bank must be.
    pub bank_bytes: [u32; CONSTANT_BANKS],
    /// What the variables hold now, in the lanes that run.
    current: BTreeMap<Variable, Id>,
    /// Whether some lanes do not run, so that their registers must be left alone.
    is_partial: bool,
    /// What follows the current instruction, and the condition under which that acts.
    next_pc: u64,
    enabled: Id,
}

impl Trace {
    pub fn new(is_partial: bool) -> Self {
        Self { is_partial, ..Self::default() }
    }
}

/// A value of a trace.
#[derive(Clone, Copy)]
pub struct Term<'t> {
    trace: &'t RefCell<Trace>,
    id: Id,
}

impl Symbolic for Term<'_> {
    fn apply(primitive: Primitive, operands: &[Self]) -> Self {
        let ids: Operands = operands.iter().map(|term| term.id).collect();
        Tracer(operands[0].trace).term(|graph| graph.apply(primitive, &ids))
    }
}

operators!(Term<'_>);

impl Bits for Term<'_> {
    fn look_up(table: &TruthTable, a: Self, b: Self, c: Self) -> Self {
        Tracer(a.trace).term(|graph| graph.logic(table.rows, [a.id, b.id, c.id]))
    }
}

/// A predicate is a condition like any other.
impl Vector for Term<'_> {
    type Mask = Self;

    fn filled(self, value: u32) -> Self {
        Tracer(self.trace).splat(value)
    }

    fn mask(self) -> Self {
        self
    }

    fn condition(mask: Self) -> Self {
        mask
    }

    fn select(self, set: impl Operand<Self>, clear: impl Operand<Self>) -> Self {
        let [condition, first, second] = OPERAND_TABLES;
        let (table, ids) =
            (condition & first | !condition & second, [self, set.like(self), clear.like(self)]);
        Tracer(self.trace).term(|graph| graph.logic(table, ids.map(|term| term.id)))
    }
}

/// The symbolic registers.
#[derive(Clone, Copy)]
pub struct Tracer<'t>(pub &'t RefCell<Trace>);

impl<'t> Tracer<'t> {
    fn term(self, make: impl FnOnce(&mut Graph) -> Id) -> Term<'t> {
        Term { trace: self.0, id: make(&mut self.0.borrow_mut().graph) }
    }

    /// Comes before each instruction.
    pub fn begin(self, next_pc: u64, guard: Pred) {
        let enabled = self.test(guard).id;
        let mut trace = self.0.borrow_mut();
        (trace.next_pc, trace.enabled) = (next_pc, enabled);
    }

    fn enabled(self) -> Term<'t> {
        Term { trace: self.0, id: self.0.borrow().enabled }
    }

    fn get(self, variable: Variable) -> Term<'t> {
        let known = self.0.borrow().current.get(&variable).copied();
        self.term(|graph| known.unwrap_or_else(|| graph.input(variable.initial())))
    }

    fn assign(self, variable: Variable, value: Term<'t>, is_uniform: bool) {
        let value = self.enabled().select(value, self.get(variable));
        let initial = self.term(|graph| graph.input(variable.initial()));
        let is_partial = self.0.borrow().is_partial && !is_uniform;
        let result =
            if is_partial { self.test(Pred::RUNNING).select(value, initial) } else { value };
        let mut trace = self.0.borrow_mut();
        trace.current.insert(variable, value.id);
        if result.id == initial.id {
            trace.results.remove(&variable);
        } else {
            let result = trace.graph.storable(result.id);
            trace.results.insert(variable, result);
        }
    }

    /// Sets a row that only holds an operand while its instruction runs.
    pub fn set_scratch(self, reg: Reg, value: Term<'t>) {
        self.0.borrow_mut().current.insert(Variable::Row(reg), value.id);
    }

    /// An aligned word of one of the [`CONSTANT_BANKS`].
    pub fn constant(self, bank: u32, offset: u32) -> Term<'t> {
        let mut trace = self.0.borrow_mut();
        let needed = &mut trace.bank_bytes[bank as usize];
        *needed = (*needed).max(offset + size_of::<u32>() as u32);
        Term { trace: self.0, id: trace.graph.input(Input::Bank { bank, offset }) }
    }

    pub fn block_word(self, word: usize) -> Term<'t> {
        self.term(|graph| graph.input(Input::BlockWord(word)))
    }

    /// The same value, as one that lies in a row or can be put in one.
    fn in_row(self, reg: Reg) -> Id {
        let id = self.get(Variable::Row(reg)).id;
        let graph = &mut self.0.borrow_mut().graph;
        match graph.nodes[id] {
            Node::Input(Input::Row(_)) => id,
            Node::Input(Input::Constant(0)) => graph.input(Input::Row(Reg::ZERO)),
            Node::Input(_) => graph.shared_copy(id),
            _ => id,
        }
    }

    fn transfer(
        self,
        address: Address,
        size: Size,
        enabled: Term<'t>,
        is_store: bool,
        data: Vec<Id>,
    ) {
        let Address { via, low, high, uniform, offset } = address;
        let address = [low, high, uniform, uniform.plus(1)].map(|reg| self.in_row(reg));
        let inverse = (!enabled).id;
        let trace = &mut *self.0.borrow_mut();
        let guard = match (&trace.graph.nodes[enabled.id], &trace.graph.nodes[inverse]) {
            (Node::Input(Input::Constant(u32::MAX)), _) => None,
            (Node::Input(Input::Predicate(_)), _) => Some((enabled.id, false)),
            (_, Node::Input(Input::Predicate(_))) => Some((inverse, true)),
            (Node::Computed(..), _) => Some((enabled.id, false)),
            _ => Some((trace.graph.shared_copy(enabled.id), false)),
        };
        let next_pc = trace.next_pc;
        trace.transfers.push(Transfer {
            next_pc,
            via,
            size,
            address,
            offset,
            guard,
            is_store,
            data,
        });
    }

    /// Lanes whose `condition` is false get zeros.
    pub fn load(mut self, address: Address, size: Size, dst: Reg, condition: Pred) {
        let access = self.0.borrow().transfers.len();
        let condition = self.test(condition);
        let enabled = self.enabled() & condition;
        let loaded = |word| self.term(|graph| graph.add(Node::Loaded { access, word }));
        self.transfer(address, size, enabled, false, Vec::new());
        let words = Vec::from_iter((0..size.words()).map(loaded));
        self.0.borrow_mut().transfers[access].data = words.iter().map(|term| term.id).collect();
        for (word, value) in words.into_iter().enumerate() {
            self.set(dst.plus(word), value & condition);
        }
    }

    pub fn store(self, address: Address, size: Size, data: Reg) {
        let data = (0..size.words()).map(|word| self.in_row(data.plus(word))).collect();
        self.transfer(address, size, self.enabled(), true, data);
    }
}

impl<'t> RegisterFile for Tracer<'t> {
    type Lanes = Term<'t>;
    type Mask = Term<'t>;

    fn splat(&self, value: u32) -> Term<'t> {
        self.term(|graph| graph.constant(value))
    }

    fn read(&self, src: &Src) -> Term<'t> {
        match src {
            Src::Reg(reg) => self.get(Variable::Row(*reg)),
            Src::Immediate(lanes) => self.splat(lanes[0]),
        }
    }

    fn set(&mut self, dst: Reg, value: Term<'t>) {
        if dst.is_scratch() {
            self.set_scratch(dst, value);
        } else {
            self.assign(Variable::Row(dst), value, dst.is_uniform());
        }
    }

    fn test(&self, pred: Pred) -> Term<'t> {
        self.get(Variable::Predicate(pred.slot)) ^ pred.invert
    }

    fn set_pred(&mut self, dst: PredDst, value: Term<'t>) {
        if dst != PredDst::DISCARD {
            self.assign(Variable::Predicate(dst.slot), value, dst.is_uniform());
        }
    }
}
