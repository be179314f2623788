//! Cuts a graph into parts. Nodes that can start each other on the GPU share a part, and any other
//! node is a part of its own. A part depends only on earlier ones.

use std::collections::HashMap;
use std::sync::Arc;

use super::sorted::{Member, SortedGraph};
use super::{Action, ConditionalType, Task};
use crate::core::ContextCore;
use crate::error::Result;
use crate::settings::SETTINGS;
use crate::trace;

/// A node with something to do, or a point where several meet.
pub(super) struct Item<'a> {
    pub member: Option<&'a Member>,
    /// Places of earlier items of the same list.
    pub dependencies: Vec<usize>,
    /// Those of them that it depends on only through programmatic edges.
    pub overlaps: Vec<usize>,
    /// For a conditional node that the GPU decides.
    pub bodies: Option<Bodies<'a>>,
}

pub(super) struct Bodies<'a> {
    pub choice: ConditionalType,
    /// Each could be a chain.
    pub all: Vec<Vec<Item<'a>>>,
}

pub(super) struct Partition<'a> {
    /// More than one only in a chain.
    pub items: Vec<Item<'a>>,
    pub context: Option<Arc<ContextCore>>,
    /// Places of earlier pieces, sorted.
    pub after: Vec<usize>,
    is_chain: bool,
}

pub(super) fn partition<'a>(
    sorted: &'a SortedGraph,
    tasks: &[Arc<Task>],
) -> Result<Vec<Partition<'a>>> {
    cut(sorted, tasks, Task::prefers_kernel)
}

/// The bodies of a conditional node, if each can be part of the chain that the node is in.
fn chained_bodies<'a>(member: &'a Member, tasks: &[Arc<Task>]) -> Result<Option<Bodies<'a>>> {
    let task = &tasks[member.index];
    let Action::Conditional(conditional) = &task.action else { return Ok(None) };
    let Some(context) =
        task.context()?.filter(|own| own.device.gpu.generation().kernels_can_schedule())
    else {
        return Ok(None);
    };
    let fits = |piece: &Partition<'_>| {
        piece.is_chain && piece.context.iter().all(|own| own.id == context.id)
    };
    let mut all = Vec::new();
    for body in &member.inner {
        all.push(match &mut cut(body, tasks, Task::can_chain)?[..] {
            // In an empty loop the decision would start itself while it runs.
            [] if conditional.choice != ConditionalType::While => Vec::new(),
            [piece] if fits(piece) => std::mem::take(&mut piece.items),
            _ => return Ok(None),
        });
    }
    Ok(Some(Bodies { choice: conditional.choice, all }))
}

/// `is_grid` picks the kernels, copies and fills that go in chains.
fn cut<'a>(
    sorted: &'a SortedGraph,
    tasks: &[Arc<Task>],
    is_grid: fn(&Task) -> bool,
) -> Result<Vec<Partition<'a>>> {
    let mut items = Vec::new();
    expand(sorted, tasks, None, &mut items);
    let task_of = |item: &Item<'_>| item.member.map(|member| &tasks[member.index]);
    // A trace and the checker need each kernel as a step, and blocking launches want a fault to name one.
    let is_watched = trace::is_on() || crate::check::is_on() || SETTINGS.launch_blocking;
    for item in items.iter_mut().filter(|_| !is_watched) {
        item.bodies = item.member.map_or(Ok(None), |member| chained_bodies(member, tasks))?;
    }
    let can_chain = |item: &Item<'_>| {
        item.bodies.is_some() || task_of(item).is_none_or(|task| is_grid(task) && !is_watched)
    };
    // Whatever waits for part of a chain waits for all of it, so a chain ends where such a node waits.
    let mut ends_chain = vec![false; items.len()];
    for item in items.iter().filter(|item| !can_chain(item)) {
        item.dependencies.iter().for_each(|&from| ends_chain[from] = true);
    }

    let mut pieces: Vec<Partition<'a>> = Vec::new();
    let mut places: Vec<(usize, usize)> = Vec::new();
    let mut chain_after: HashMap<(u64, Vec<usize>), usize> = HashMap::new();
    for item in items {
        let context = task_of(&item).map(|task| task.context()).transpose()?.flatten();
        let after = sorted_set(item.dependencies.iter().map(|&from| places[from].0));
        let key = context.as_ref().filter(|_| can_chain(&item)).map(|own| (own.id, after.clone()));
        let has_room = |&piece: &usize| {
            let Partition { items, context, .. } = &pieces[piece];
            context
                .as_ref()
                .is_some_and(|own| items.len() < own.device.gpu.generation().max_chain())
        };
        let continued = after.split_last().filter(|&(&last, others)| {
            let piece = &pieces[last];
            piece.is_chain
                && can_chain(&item)
                && context.iter().zip(&piece.context).all(|(own, other)| own.id == other.id)
                && others.iter().all(|other| piece.after.binary_search(other).is_ok())
                && item.dependencies.iter().all(|&from| !ends_chain[from])
        });
        let sibling = key.as_ref().and_then(|key| chain_after.get(key));
        let joined =
            continued.map(|(last, _)| last).into_iter().chain(sibling).copied().find(has_room);
        let piece = joined.unwrap_or_else(|| {
            pieces.push(Partition { items: Vec::new(), context, after, is_chain: key.is_some() });
            chain_after.extend(key.map(|key| (key, pieces.len() - 1)));
            pieces.len() - 1
        });
        let inside = |items: &[usize]| {
            let own = items.iter().map(|&from| places[from]).filter(|own| own.0 == piece);
            own.map(|(_, place)| place).collect()
        };
        let (dependencies, overlaps) = (inside(&item.dependencies), inside(&item.overlaps));
        places.push((piece, pieces[piece].items.len()));
        pieces[piece].items.push(Item { dependencies, overlaps, ..item });
    }
    Ok(pieces)
}

fn sorted_set(places: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut places = Vec::from_iter(places);
    places.sort_unstable();
    places.dedup();
    places
}

/// Lists the nodes of a graph and of its children, after `entry`. Returns the items that end it.
fn expand<'a>(
    sorted: &'a SortedGraph,
    tasks: &[Arc<Task>],
    entry: Option<usize>,
    items: &mut Vec<Item<'a>>,
) -> Vec<usize> {
    // For each member: the item after which it is over, and whether it is one of the last.
    let mut ends: Vec<(Option<usize>, bool)> = Vec::new();
    for member in &sorted.0 {
        member.dependencies.iter().for_each(|&(from, _)| ends[from].1 = false);
        let dependencies = match member.dependencies.is_empty() {
            true => sorted_set(entry),
            false => sorted_set(member.dependencies.iter().filter_map(|&(from, _)| ends[from].0)),
        };
        let end = match tasks[member.index].action {
            Action::Child(_) => {
                let entry = meet(dependencies, items);
                meet(expand(&member.inner[0], tasks, entry, items), items).or(entry)
            }
            // Memory is mapped for the whole of a launch.
            Action::Empty | Action::Allocate(_) | Action::Free(_) => meet(dependencies, items),
            _ => {
                let [ordinary, mut overlaps] = [false, true].map(|is_programmatic| {
                    let edges = member.dependencies.iter();
                    let edges = edges.filter(|(_, data)| data.is_programmatic() == is_programmatic);
                    sorted_set(edges.filter_map(|&(from, _)| ends[from].0))
                });
                overlaps.retain(|item| ordinary.binary_search(item).is_err());
                items.push(Item { member: Some(member), dependencies, overlaps, bodies: None });
                Some(items.len() - 1)
            }
        };
        ends.push((end, true));
    }
    sorted_set(ends.into_iter().filter_map(|(end, is_last)| end.filter(|_| is_last)))
}

/// An item that is over when all of `dependencies` are.
fn meet(dependencies: Vec<usize>, items: &mut Vec<Item<'_>>) -> Option<usize> {
    if dependencies.len() < 2 {
        return dependencies.first().copied();
    }
    items.push(Item { member: None, dependencies, overlaps: Vec::new(), bodies: None });
    Some(items.len() - 1)
}
