//! Every graph that the program is building, under one lock. Launching an executable does not take it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use super::capture::Captures;
use super::condition::Condition;
use super::memory::Claim;
use super::user_object::Share;
use super::{Action, NodeKind, Task};
use crate::error::{Error, Result};
use crate::handle::{Handle, Kind};

static FOREST: Mutex<Forest> = Mutex::new(Forest {
    graphs: BTreeMap::new(),
    nodes: BTreeMap::new(),
    captures: Captures::new(),
});

pub fn forest() -> MutexGuard<'static, Forest> {
    FOREST.lock()
}

pub struct Forest {
    graphs: BTreeMap<Handle, Graph>,
    nodes: BTreeMap<Handle, Node>,
    pub(super) captures: Captures,
}

#[derive(Default)]
pub struct Graph {
    /// Handles count up, so these are in the order in which they were added.
    pub nodes: BTreeSet<Handle>,
    /// The graph of the child or conditional node that owns this one.
    pub(super) parent: Option<Handle>,
    pub(super) is_captured: bool,
    pub(super) objects: Vec<Share>,
    pub(super) conditions: Vec<Arc<Condition>>,
    /// Free nodes whose addresses no later allocation has taken.
    pub(super) spare: Vec<(Handle, Arc<Claim>)>,
    /// Alive while there is an executable of a graph that can have only one.
    pub(super) instance: Weak<()>,
    /// Addresses are handed out by the order of such nodes, so nothing may be taken away.
    has_memory_nodes: bool,
    /// For a clone: its node for each node of the original.
    twins: BTreeMap<Handle, Handle>,
}

pub struct Node {
    pub graph: Handle,
    pub task: Arc<Task>,
    pub dependencies: Vec<Edge>,
    pub dependents: Vec<Edge>,
}

/// An edge as one of its ends sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub node: Handle,
    pub ports: Ports,
}

/// `CUgraphEdgeData`. Any but the default permits an early start, which nothing here makes use of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Ports {
    from: u8,
    to: u8,
    kind: u8,
    reserved: [u8; 5],
}

impl From<Handle> for Edge {
    fn from(node: Handle) -> Self {
        Self { node, ports: Ports::PLAIN }
    }
}

impl Ports {
    const PLAIN: Self = Self { from: 0, to: 0, kind: 0, reserved: [0; 5] };
    pub const PROGRAMMATIC: Self = Self { from: 1, kind: 1, ..Self::PLAIN };
    pub const LAUNCH_ORDER: Self = Self { from: 2, ..Self::PLAIN };
    const PROGRAMMATIC_LAUNCH_ORDER: Self = Self { kind: 1, ..Self::LAUNCH_ORDER };

    pub(super) fn suit(self, from: NodeKind, to: NodeKind) -> bool {
        match self {
            Self::PLAIN => true,
            Self::LAUNCH_ORDER => from == NodeKind::Kernel,
            Self::PROGRAMMATIC | Self::PROGRAMMATIC_LAUNCH_ORDER => {
                (from, to) == (NodeKind::Kernel, NodeKind::Kernel)
            }
            _ => false,
        }
    }
}

impl Forest {
    pub fn create(&mut self) -> Handle {
        let handle = Handle::unique(Kind::Graph);
        self.graphs.insert(handle, Graph::default());
        handle
    }

    pub fn graph(&self, graph: Handle) -> Result<&Graph> {
        self.graphs.get(&graph).ok_or(Error::InvalidValue)
    }

    pub(super) fn graph_mut(&mut self, graph: Handle) -> Result<&mut Graph> {
        self.graphs.get_mut(&graph).ok_or(Error::InvalidValue)
    }

    pub fn node(&self, node: Handle) -> Result<&Node> {
        self.nodes.get(&node).ok_or(Error::InvalidValue)
    }

    fn node_mut(&mut self, node: Handle) -> &mut Node {
        self.nodes.get_mut(&node).expect("edges and graphs name only nodes that exist")
    }

    pub fn nodes_of(&self, graph: Handle) -> Result<impl Iterator<Item = (Handle, &Node)>> {
        Ok(self.graph(graph)?.nodes.iter().map(|node| (*node, &self.nodes[node])))
    }

    /// A graph, and those that own it.
    pub(super) fn lineage(&self, graph: Handle) -> impl Iterator<Item = Handle> {
        std::iter::successors(Some(graph), |graph| self.graphs.get(graph)?.parent)
    }

    /// Whether `test` holds for some task of a graph, or of the graphs that it owns.
    pub(super) fn has_task(&self, graph: Handle, test: &impl Fn(&Task) -> bool) -> bool {
        self.nodes_of(graph).into_iter().flatten().any(|(_, Node { task, .. })| {
            test(task) || task.inner_graphs().iter().any(|&inner| self.has_task(inner, test))
        })
    }

    /// `nodes`, and all that they depend on.
    pub(super) fn ancestry(&self, nodes: impl IntoIterator<Item = Handle>) -> HashSet<Handle> {
        let (mut seen, mut todo) = (HashSet::new(), Vec::from_iter(nodes));
        while let Some(node) = todo.pop() {
            if seen.insert(node) {
                todo.extend(self.nodes[&node].dependencies.iter().map(|edge| edge.node));
            }
        }
        seen
    }

    pub fn destroy(&mut self, graph: Handle) -> Result<()> {
        let found = self.graph(graph)?;
        Error::InvalidValue.unless(found.parent.is_none())?;
        Error::IllegalState.unless(!found.is_captured)?;
        self.uproot(graph);
        Ok(())
    }

    pub(super) fn uproot(&mut self, graph: Handle) {
        for node in self.graphs.remove(&graph).into_iter().flat_map(|graph| graph.nodes) {
            self.forget(node);
        }
    }

    fn forget(&mut self, node: Handle) -> Node {
        let node = self.nodes.remove(&node).expect("graphs name only nodes that exist");
        node.task.inner_graphs().iter().for_each(|&inner| self.uproot(inner));
        node
    }

    /// Fails unless these are different nodes of `graph`.
    pub(super) fn check_members(&self, graph: Handle, edges: &[Edge]) -> Result<()> {
        let mut seen = HashSet::new();
        let is_new_member = |edge: &Edge| {
            self.nodes.get(&edge.node).is_some_and(|node| node.graph == graph)
                && (edges.len() == 1 || seen.insert(edge.node))
        };
        self.graph(graph).and(Error::InvalidValue.unless(edges.iter().all(is_new_member)))
    }

    /// `make` gives a task of the kind `kind`. Nothing can fail after it.
    pub fn add_node(
        &mut self,
        graph: Handle,
        dependencies: &[Edge],
        kind: NodeKind,
        make: impl FnOnce(&mut Self) -> Result<Task>,
    ) -> Result<Handle> {
        self.check_members(graph, dependencies)?;
        let suits = |edge: &Edge| edge.ports.suit(self.nodes[&edge.node].task.kind(), kind);
        Error::InvalidValue.unless(dependencies.iter().all(suits))?;
        let task = make(self)?;
        let node = self.plant(graph, Arc::new(task));
        dependencies.iter().for_each(|edge| self.join(edge.node, node, edge.ports));
        Ok(node)
    }

    fn plant(&mut self, graph: Handle, task: Arc<Task>) -> Handle {
        let handle = Handle::unique(Kind::GraphNode);
        self.adopt(graph, &task);
        let owner = self.graphs.get_mut(&graph).expect("the caller has found it");
        owner.nodes.insert(handle);
        owner.has_memory_nodes |= task.is_about_memory();
        if let Action::Free(claim) = &task.action
            && claim.graph == graph
        {
            owner.spare.push((handle, claim.clone()));
        }
        let node = Node { graph, task, dependencies: Vec::new(), dependents: Vec::new() };
        self.nodes.insert(handle, node);
        handle
    }

    fn adopt(&mut self, graph: Handle, task: &Task) {
        for inner in task.inner_graphs() {
            self.graphs.entry(*inner).and_modify(|inner| inner.parent = Some(graph));
        }
    }

    fn join(&mut self, from: Handle, to: Handle, ports: Ports) {
        self.node_mut(from).dependents.push(Edge { node: to, ports });
        self.node_mut(to).dependencies.push(Edge { node: from, ports });
    }

    fn part(&mut self, from: Handle, to: Handle) {
        self.node_mut(from).dependents.retain(|edge| edge.node != to);
        self.node_mut(to).dependencies.retain(|edge| edge.node != from);
    }

    /// Gives a node another task of its kind, which `make` gets from the old one.
    pub fn change_node(
        &mut self,
        node: Handle,
        kind: NodeKind,
        make: impl FnOnce(&mut Self, &Task) -> Result<Task>,
    ) -> Result<()> {
        let Node { graph, task, .. } = self.node(node)?;
        let (graph, old) = (*graph, task.clone());
        Error::InvalidValue.unless(old.kind() == kind)?;
        Error::NotSupported.unless(!old.is_unique())?;
        let task = make(self, &old)?;
        old.inner_graphs().iter().for_each(|&inner| self.uproot(inner));
        self.adopt(graph, &task);
        self.node_mut(node).task = Arc::new(task);
        Ok(())
    }

    fn check_removal(&self, graph: Handle) -> Result<()> {
        let graph = self.graph(graph)?;
        Error::IllegalState.unless(!graph.is_captured)?;
        Error::NotSupported.unless(!graph.has_memory_nodes)
    }

    pub fn destroy_node(&mut self, node: Handle) -> Result<()> {
        self.check_removal(self.node(node)?.graph)?;
        let Node { graph, dependencies, dependents, .. } = self.forget(node);
        for from in dependencies {
            self.node_mut(from.node).dependents.retain(|edge| edge.node != node);
        }
        for to in dependents {
            self.node_mut(to.node).dependencies.retain(|edge| edge.node != node);
        }
        self.graph_mut(graph)?.nodes.remove(&node);
        Ok(())
    }

    /// Fails unless these are different edges between nodes of `graph`, and all exist or none does.
    fn check_edges(&self, graph: Handle, edges: &[(Handle, Edge)], exist: bool) -> Result<()> {
        let mut seen = HashSet::new();
        self.graph(graph)?;
        edges.iter().try_for_each(|&(from, to)| {
            self.check_members(graph, &[Edge { node: from, ..to }, to])?;
            let (source, target) = (&self.nodes[&from], &self.nodes[&to.node]);
            Error::InvalidValue.unless(
                seen.insert((from, to.node))
                    && to.ports.suit(source.task.kind(), target.task.kind())
                    && target.dependencies.iter().any(|edge| edge.node == from) == exist,
            )
        })
    }

    /// A cycle is only refused when the graph is instantiated.
    pub fn add_edges(&mut self, graph: Handle, edges: &[(Handle, Edge)]) -> Result<()> {
        self.check_edges(graph, edges, false)?;
        edges.iter().for_each(|&(from, to)| self.join(from, to.node, to.ports));
        Ok(())
    }

    pub fn remove_edges(&mut self, graph: Handle, edges: &[(Handle, Edge)]) -> Result<()> {
        self.check_edges(graph, edges, true)?;
        Error::NotSupported.unless(!self.graph(graph)?.has_memory_nodes)?;
        edges.iter().for_each(|&(from, to)| self.part(from, to.node));
        Ok(())
    }

    pub fn clone_graph(&mut self, graph: Handle) -> Result<Handle> {
        self.graph(graph)?;
        if self.has_task(graph, &Task::is_unique) {
            return Err(Error::NotSupported
                .because("a graph with memory or conditional nodes cannot be copied"));
        }
        Ok(self.copy(graph))
    }

    fn copy(&mut self, graph: Handle) -> Handle {
        let (clone, mut twins) = (self.create(), BTreeMap::new());
        for node in self.graphs[&graph].nodes.clone() {
            let mut task = self.nodes[&node].task.clone();
            if let Action::Child(inner) = task.action {
                task = Arc::new(Action::Child(self.copy(inner)).into());
            }
            twins.insert(node, self.plant(clone, task));
        }
        for (node, &twin) in &twins {
            for edge in self.nodes[node].dependencies.clone() {
                self.join(twins[&edge.node], twin, edge.ports);
            }
        }
        let objects = self.graphs[&graph].objects.clone();
        self.graphs.entry(clone).and_modify(|own| (own.objects, own.twins) = (objects, twins));
        clone
    }

    pub fn find_in_clone(&self, node: Handle, clone: Handle) -> Result<Handle> {
        let twin = *self.graph(clone)?.twins.get(&node).ok_or(Error::InvalidValue)?;
        self.node(node).and(self.node(twin)).map(|_| twin)
    }

    /// The task of a node of `parent` that is to own `child` itself, and not a copy.
    pub fn move_into(&self, parent: Handle, child: Handle) -> Result<Task> {
        let found = self.graph(child)?;
        Error::InvalidValue.unless(self.lineage(parent).all(|owner| owner != child))?;
        Error::IllegalState.unless(!found.is_captured)?;
        Error::NotSupported.unless(found.parent.is_none() && found.instance.strong_count() == 0)?;
        Ok(Action::Child(child).into())
    }
}
