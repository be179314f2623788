//! Conditional nodes. A condition is a word of pinned memory, whose address is its handle. Kernels
//! store to it, and a thread of the driver reads it and launches the body that it picks.

use std::sync::Arc;

use super::{Action, Forest, Task};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::hw::Word;
use crate::memory::Piece;

/// The most bodies that a switch may have.
const MOST_CASES: u32 = 1 << 16;

pub struct Condition {
    word: Piece,
    context_id: u64,
    /// What each launch starts with.
    default: Option<u32>,
}

/// `CUgraphConditionalNodeType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, zerocopy::TryFromBytes)]
#[repr(u32)]
pub enum Choice {
    If = 0,
    While = 1,
    Switch = 2,
}

pub struct Conditional {
    pub(super) condition: Arc<Condition>,
    pub(super) choice: Choice,
    pub(super) bodies: Box<[Handle]>,
}

impl Condition {
    fn holding(&self, value: u32) -> Word {
        Word { address: self.word.address(), value: value.into(), is_wide: false }
    }

    /// What is written at the start of a launch.
    pub(super) fn reset(&self) -> Option<Word> {
        self.default.map(|value| self.holding(value))
    }

    pub(super) fn decides(self: &Arc<Self>, task: &Task) -> bool {
        matches!(&task.action, Action::Conditional(own) if Arc::ptr_eq(&own.condition, self))
    }
}

impl Conditional {
    /// The body to run now, if any.
    pub(super) fn pick(&self) -> Option<usize> {
        // SAFETY: the word is pinned and aligned, and lives as long as the condition.
        let value = unsafe { self.condition.holding(0).read() };
        let body = if self.choice == Choice::Switch { value as usize } else { (value == 0).into() };
        (body < self.bodies.len()).then_some(body)
    }
}

impl Forest {
    pub fn add_condition(
        &mut self,
        graph: Handle,
        context: &Context,
        default: Option<u32>,
    ) -> Result<u64> {
        let owner = self.graph_mut(graph)?;
        let word = context.pinned_heap.allocate(size_of::<u32>() as u64)?;
        let handle = word.address();
        // SAFETY: the piece is pinned, aligned and not shared yet.
        unsafe { (handle as *mut u32).write(0) };
        owner.conditions.push(Arc::new(Condition { word, context_id: context.id, default }));
        Ok(handle)
    }

    /// The task of a node of `graph`, with empty bodies. Each condition serves one node.
    pub fn make_conditional(
        &mut self,
        graph: Handle,
        context: &Arc<Context>,
        handle: u64,
        choice: Choice,
        bodies: u32,
    ) -> Result<Task> {
        let most = match choice {
            Choice::If => 2,
            Choice::While => 1,
            Choice::Switch => MOST_CASES,
        };
        let in_reach =
            self.lineage(graph).filter_map(|owner| Some((owner, self.graph(owner).ok()?)));
        let (owner, condition) = in_reach
            .flat_map(|(owner, found)| found.conditions.iter().map(move |own| (owner, own.clone())))
            .find(|(_, own)| own.word.address() == handle && own.context_id == context.id)
            .ok_or(Error::InvalidValue)?;
        let is_taken = self.has_task(owner, &|task| condition.decides(task));
        Error::InvalidValue.unless((1..=most).contains(&bodies) && !is_taken)?;
        let bodies = (0..bodies).map(|_| self.create()).collect();
        let action = Action::Conditional(Conditional { condition, choice, bodies });
        Ok(Task::from(action).in_context(context))
    }
}
