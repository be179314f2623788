//! Puts a trace in order, and decides where each value is kept.
//!
//! Rounds of accesses alternate with segments of arithmetic. Accesses come as early as their operands
//! allow and arithmetic as late as its users allow, so that there are few of either. Only arithmetic
//! changes places with accesses, and it cannot fault.

use super::graph::{Id, Input, Node, Operator};
use super::trace::{Trace, Transfer, Variable};
use crate::machine::Cell;
use crate::operations::Primitive::*;

/// Where a value lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Lanes(Cell),
    /// A condition, as the bits of a predicate.
    Predicate(u8),
    /// A condition, as the bits of the first word of a slot.
    Guard(u16),
}

impl From<Variable> for Home {
    fn from(variable: Variable) -> Self {
        match variable {
            Variable::Row(reg) => Self::Lanes(reg.into()),
            Variable::Predicate(slot) => Self::Predicate(slot),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Statement {
    Compute(Id),
    Store(Id, Home),
}

/// Some accesses, and then the arithmetic that follows them.
#[derive(Default)]
pub struct Phase {
    /// Places in the trace's list.
    pub transfers: Vec<usize>,
    pub statements: Vec<Statement>,
}

pub struct Plan {
    pub phases: Vec<Phase>,
    /// Where each value is, for accesses and for later segments than its own.
    pub homes: Vec<Option<Cell>>,
    /// Where each condition that guards an access is.
    pub guards: Vec<Option<Home>>,
    /// Whether anything could tell one NaN of each value from another.
    pub needs_exact_nan: Vec<bool>,
    pub slots: u16,
}

/// When something happens: in which phase, whether in its segment, and at which node.
type Time = (usize, bool, Id);

impl Transfer {
    fn rows_read(&self) -> impl Iterator<Item = Id> {
        let data = if self.is_store { &self.data[..] } else { &[] };
        self.address.iter().chain(data).copied()
    }

    fn operands(&self) -> impl Iterator<Item = Id> {
        self.rows_read().chain(self.guard.map(|(id, _)| id))
    }
}

/// The phase of each access: the first that its operands and the accesses before it allow.
fn phases_of_transfers(trace: &Trace) -> Vec<usize> {
    // The first phase whose accesses could use each value.
    let (mut ready, mut phases) = (Vec::<usize>::new(), Vec::<usize>::new());
    let mut place = |ready: &[usize], count: usize| {
        for transfer in trace.transfers.iter().take(count).skip(phases.len()) {
            let earliest = transfer.operands().map(|id| ready[id]).chain(phases.last().copied());
            phases.push(earliest.max().unwrap_or(0));
        }
        count.checked_sub(1).map_or(0, |last| phases[last])
    };
    for node in &trace.graph.nodes {
        ready.push(match node {
            Node::Input(_) => 0,
            Node::Computed(_, operands) => operands.iter().fold(1, |at, &id| at.max(ready[id])),
            Node::Loaded { access, .. } => place(&ready, access + 1) + 1,
        });
    }
    place(&ready, trace.transfers.len());
    phases
}

/// Whether an operator's result could differ between two NaNs as operands. If that only changes which
/// NaN the result is, it depends on whether that matters, `further`.
fn tells_nans_apart(operator: Operator, further: bool) -> bool {
    match operator {
        Operator::Primitive(Flush | Negate | Absolute) => further,
        Operator::Primitive(
            AddSingles | SubSingles | MulSingles | DivSingles | FuseSingles | Root | RoundNearest
            | RoundDown | RoundUp | RoundToZero | SinglesEqual | SinglesLess | SinglesAtMost
            | SignedOfSingle | HalfOfSingle,
        ) => false,
        _ => true,
    }
}

/// When each value is first and last needed.
struct Uses {
    /// The phase in which it must be computed. `None` if nothing needs it.
    due: Vec<Option<usize>>,
    last: Vec<Option<Time>>,
    needs_exact_nan: Vec<bool>,
}

impl Uses {
    fn new(trace: &Trace, transfer_phases: &[usize], last_phase: usize) -> Self {
        let count = trace.graph.nodes.len();
        let mut uses = Self {
            due: vec![None; count],
            last: vec![None; count],
            needs_exact_nan: vec![false; count],
        };
        for &id in trace.results.values() {
            uses.note(id, last_phase, None, true);
        }
        for (transfer, &phase) in trace.transfers.iter().zip(transfer_phases) {
            for id in transfer.operands() {
                uses.note(id, phase.saturating_sub(1), Some((phase, false, Id::MAX)), true);
            }
        }
        for (id, node) in trace.graph.nodes.iter().enumerate().rev() {
            if let (Node::Computed(operator, operands), Some(phase)) = (node, uses.due[id]) {
                let is_exact = tells_nans_apart(*operator, uses.needs_exact_nan[id]);
                for &operand in operands {
                    uses.note(operand, phase, Some((phase, true, id)), is_exact);
                }
            }
        }
        uses
    }

    fn note(&mut self, id: Id, due: usize, time: Option<Time>, is_exact: bool) {
        self.due[id] = Some(self.due[id].map_or(due, |earlier| earlier.min(due)));
        self.last[id] = self.last[id].max(time);
        self.needs_exact_nan[id] |= is_exact;
    }
}

impl Plan {
    pub fn new(trace: &Trace) -> Self {
        let (nodes, transfer_phases) = (&trace.graph.nodes, phases_of_transfers(trace));
        let last_phase = transfer_phases.last().copied().unwrap_or(0);
        let mut uses = Uses::new(trace, &transfer_phases, last_phase);
        let times = Vec::from_iter(nodes.iter().enumerate().map(|(id, node)| match node {
            Node::Input(_) => None,
            Node::Computed(..) => uses.due[id].map(|phase| (phase, true, id)),
            Node::Loaded { access, .. } => Some((transfer_phases[*access], false, id)),
        }));
        let mut plan = Self {
            phases: (0..=last_phase).map(|_| Phase::default()).collect(),
            homes: vec![None; nodes.len()],
            guards: vec![None; nodes.len()],
            needs_exact_nan: std::mem::take(&mut uses.needs_exact_nan),
            slots: 0,
        };

        // A result goes straight to its variable, unless the old value there is still needed.
        let (mut stores, mut last_stores) = (vec![Vec::new(); nodes.len()], Vec::new());
        for (&variable, &id) in &trace.results {
            let old = trace.graph.find(variable.initial());
            let is_free = old.is_none_or(|old| uses.last[old] <= times[id]);
            match (&nodes[id], Home::from(variable)) {
                (Node::Loaded { .. }, Home::Lanes(cell)) if is_free && plan.homes[id].is_none() => {
                    plan.homes[id] = Some(cell);
                }
                (Node::Computed(..), home) if is_free => {
                    stores[id].push(home);
                    if let Home::Lanes(cell) = home {
                        plan.homes[id] = Some(cell);
                    }
                }
                (_, home) => last_stores.push((id, home)),
            }
        }

        let mut needs_home = Vec::from_iter((0..nodes.len()).map(|id| match times[id] {
            Some((phase, true, _)) => uses.last[id].is_some_and(|(last, ..)| last > phase),
            time => time.is_some(),
        }));
        for &(id, _) in &last_stores {
            needs_home[id] |= times[id].is_some_and(|(phase, ..)| phase < last_phase);
        }
        for (index, (transfer, &phase)) in trace.transfers.iter().zip(&transfer_phases).enumerate()
        {
            plan.phases[phase].transfers.push(index);
            transfer.rows_read().for_each(|id| needs_home[id] = true);
            if let Some((id, _)) = transfer.guard.filter(|&(id, _)| plan.guards[id].is_none()) {
                let home = match nodes[id] {
                    Node::Input(Input::Predicate(slot)) => Home::Predicate(slot),
                    _ => Home::Guard(plan.new_slot()),
                };
                plan.guards[id] = Some(home);
                stores[id].push(home);
            }
        }

        for (id, node) in nodes.iter().enumerate() {
            if let Node::Input(Input::Row(reg)) = *node {
                plan.homes[id] = Some(reg.into());
            }
            let Some((phase, is_computed, _)) = times[id] else { continue };
            if needs_home[id] && plan.homes[id].is_none() {
                let cell = Cell::slot(plan.new_slot());
                plan.homes[id] = Some(cell);
                stores[id].push(Home::Lanes(cell));
            }
            if is_computed {
                let statements = &mut plan.phases[phase].statements;
                statements.push(Statement::Compute(id));
                statements.extend(stores[id].iter().map(|&home| Statement::Store(id, home)));
            }
        }
        let last_stores = last_stores.into_iter().map(|(id, home)| Statement::Store(id, home));
        plan.phases[last_phase].statements.extend(last_stores);
        plan
    }

    fn new_slot(&mut self) -> u16 {
        self.slots += 1;
        self.slots - 1
    }
}
