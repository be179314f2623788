//! Happens-before between the clusters of a launch: a fence and a strong write, then a strong read.
//!
//! A vector clock over a grid would cost each block as much as the grid has blocks. So each fence is a node
//! of a graph, a warp remembers one node, and the graph is searched only when two accesses meet.

use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

/// A node, and all that it leads to. Later ones have higher numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(u32);

impl Node {
    pub const NONE: Self = Self(0);
}

/// The accesses of a cluster that a node puts before those of whoever acquires it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Covered {
    All {
        cluster: u64,
    },
    /// A flag that is set without a fence can still say that the cluster has read its input.
    Reads {
        cluster: u64,
    },
    /// The write of the flag itself, which comes after the fence. So the block that draws the last ticket
    /// from a counter may reset it.
    Flag {
        cluster: u64,
        word: u64,
    },
}

struct Contents {
    /// For a fence: what it covers, and up to which epoch of each agent.
    fence: Option<(Covered, Box<[u32]>)>,
    parents: [Node; 2],
}

#[derive(Default)]
struct Graph {
    nodes: Vec<Contents>,
    /// What a read of each word acquires.
    flags: FxHashMap<u64, Node>,
}

impl Graph {
    fn add(&mut self, contents: Contents) -> Node {
        self.nodes.push(contents);
        Node(self.nodes.len() as u32)
    }

    fn get(&self, node: Node) -> &Contents {
        &self.nodes[node.0 as usize - 1]
    }

    fn join(&mut self, a: Node, b: Node) -> Node {
        let (earlier, later) = (a.min(b), a.max(b));
        match earlier == Node::NONE
            || earlier == later
            || self.get(later).parents.contains(&earlier)
        {
            true => later,
            false => self.add(Contents { fence: None, parents: [earlier, later] }),
        }
    }
}

#[derive(Default)]
pub struct Releases {
    graph: Mutex<Graph>,
    has_flags: AtomicBool,
}

impl Releases {
    pub fn fence(&self, covered: Covered, epochs: &[u32], acquired: Node) -> Node {
        let contents =
            Contents { fence: Some((covered, epochs.into())), parents: [acquired, Node::NONE] };
        self.graph.lock().add(contents)
    }

    #[inline]
    pub fn join(&self, a: Node, b: Node) -> Node {
        if a == b || a.min(b) == Node::NONE { a.max(b) } else { self.graph.lock().join(a, b) }
    }

    pub fn release(&self, words: impl Iterator<Item = u64>, fenced: Node) {
        let graph = &mut *self.graph.lock();
        for word in words {
            let joined = graph.join(graph.flags.get(&word).copied().unwrap_or_default(), fenced);
            graph.flags.insert(word, joined);
        }
        self.has_flags.store(true, Ordering::Release);
    }

    /// Returns `acquired` and what was released at `words`. `last` spares a loop that polls new nodes.
    pub fn acquire(
        &self,
        words: impl Iterator<Item = u64>,
        mut acquired: Node,
        last: &mut Node,
    ) -> Node {
        if self.has_flags.load(Ordering::Acquire) {
            let graph = &mut *self.graph.lock();
            for word in words {
                if let Some(&node) = graph.flags.get(&word).filter(|&node| node != last) {
                    (acquired, *last) = (graph.join(acquired, node), node);
                }
            }
        }
        acquired
    }
}

/// What a cluster has learned of the graph. It only grows, so a cluster visits no node twice. The price is
/// that a warp which has acquired anything profits from what the others have.
#[derive(Default)]
pub struct Knowledge {
    seen: FxHashSet<Node>,
    unvisited: BinaryHeap<Node>,
    epochs: FxHashMap<Covered, Box<[u32]>>,
}

impl Knowledge {
    pub fn clear(&mut self) {
        if !self.seen.is_empty() {
            *self = Self::default();
        }
    }

    fn add(&mut self, node: Node) {
        if node != Node::NONE && self.seen.insert(node) {
            self.unvisited.push(node);
        }
    }

    /// Whether a warp that has acquired `root` follows an access in an epoch of some cluster's agent.
    /// `narrower` also covers that access.
    pub fn reaches(
        &mut self,
        releases: &Releases,
        root: Node,
        (cluster, agent, epoch): (u64, usize, u32),
        narrower: Option<Covered>,
    ) -> bool {
        let all = Covered::All { cluster };
        let sufficient = [all, narrower.unwrap_or(all)];
        let is_known = |this: &Self| {
            let mut known = sufficient.iter().filter_map(|covered| this.epochs.get(covered));
            known.any(|epochs| epochs.get(agent) >= Some(&epoch))
        };
        if root == Node::NONE || is_known(self) {
            return root != Node::NONE;
        }
        self.add(root);
        let graph = releases.graph.lock();
        while let Some(node) = self.unvisited.pop() {
            let Contents { fence, parents } = graph.get(node);
            parents.iter().for_each(|&parent| self.add(parent));
            let Some((owner, epochs)) = fence else { continue };
            let known = self.epochs.entry(*owner).or_insert_with(|| epochs.clone());
            known.iter_mut().zip(epochs).for_each(|(known, &epoch)| *known = epoch.max(*known));
            if sufficient.contains(owner) && is_known(self) {
                return true;
            }
        }
        false
    }
}
