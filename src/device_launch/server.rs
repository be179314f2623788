//! The thread that serves one context's device runtime. It polls while a kernel that may call it is
//! queued or running, and sleeps otherwise.

use std::borrow::Cow;
use std::collections::HashMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use super::Gate;
use super::calls::{Grid, Scope};
use super::graphs::{DeviceGraph, Graphs, Version};
use super::job::{Action, Job};
use super::tree::{Change, NodeId, Tree};
use crate::core::ContextCore;
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::marker::{Backoff, Marker, Point, WaitPolicy, Waitlist};
use crate::module::{Launchable, Service};
use crate::stream::{Attributes, Role, Stream, Work};

/// The most launches that are queued on the GPU at once. A GPU holds no more grids than this.
const MAX_STREAMS: usize = 128;
/// After this many answers the server looks at the launches again.
const MAX_CALLS_IN_A_ROW: usize = 256;

/// What a grid passes on to the work that it launches.
#[derive(Clone)]
pub(super) struct Origin {
    pub launchable: Arc<Launchable>,
    pub attributes: Attributes,
    /// The running graph that it is part of, if kernels may launch graphs from that.
    pub graph: Option<NodeId>,
}

pub(super) enum Message {
    /// A kernel is about to be queued.
    OpenGrid {
        node: NodeId,
        grid: u64,
        origin: Origin,
    },
    /// A graph is about to be queued.
    OpenGraph {
        node: NodeId,
        executable: Handle,
    },
    /// That has been done, unless `end` is `None`.
    Close {
        node: NodeId,
        grid: Option<u64>,
        end: Option<Point>,
        gate: Option<Gate>,
    },
    UploadGraph {
        executable: Handle,
        graph: Box<dyn DeviceGraph>,
        after: Marker,
    },
    ForgetGraph(Handle),
    Stop,
}

/// What the queued work of a node holds.
#[derive(Default)]
struct Held {
    grid: Option<u64>,
    stream: Option<Arc<Stream>>,
    /// Only kept alive.
    graph: Option<Version>,
}

pub(super) struct Server {
    context: Arc<ContextCore>,
    inbox: Receiver<Message>,
    is_stopped: bool,
    next_ticket: u64,
    tree: Tree<Job>,
    graphs: Graphs,
    /// The queued and running grids that may call, by id.
    grids: HashMap<u64, Grid>,
    /// How many of their threads have a last error.
    errors: usize,
    queued: Waitlist<(NodeId, Held)>,
    /// Each is opened when its node is complete.
    gates: HashMap<NodeId, Gate>,
    idle_streams: Vec<Arc<Stream>>,
    busy_streams: usize,
}

impl Server {
    /// Returns when the context has stopped. That opens every gate.
    pub fn run(context: Arc<ContextCore>, inbox: Receiver<Message>) {
        let mut server = Self {
            context,
            inbox,
            is_stopped: false,
            next_ticket: 0,
            tree: Tree::default(),
            graphs: Graphs::default(),
            grids: HashMap::new(),
            errors: 0,
            queued: Waitlist::default(),
            gates: HashMap::new(),
            idle_streams: Vec::new(),
            busy_streams: 0,
        };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| server.serve()));
        if let Err(error) = outcome.unwrap_or(Err(Error::Unknown)) {
            // No call can return this failure, so it becomes the context's sticky error. That comes
            // before the gates open, so that no wait takes the work for done.
            server.context.scheduler.stop(error);
        }
    }

    fn serve(&mut self) -> Result<()> {
        let context = self.context.clone();
        let new_backoff = || Backoff::new(WaitPolicy::Auto, context.device.gpu);
        let mut backoff = new_backoff()?;
        while !self.is_stopped && context.scheduler.status().is_ok() {
            if self.tree.len() == 0 {
                self.receive(self.inbox.recv().unwrap_or(Message::Stop));
                backoff = new_backoff()?;
            } else if self.read_inbox()
                | self.end_reached()
                | self.answer_calls()?
                | self.start_ready()?
            {
                backoff = new_backoff()?;
            } else {
                backoff.pause(|| self.has_call());
            }
        }
        Ok(())
    }

    fn read_inbox(&mut self) -> bool {
        let messages: Vec<_> = self.inbox.try_iter().collect();
        let has_news = !messages.is_empty();
        messages.into_iter().for_each(|message| self.receive(message));
        has_news
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::OpenGrid { node, grid, origin } => {
                self.tree.add_started(node, None);
                self.grids.insert(grid, Grid::new(node, origin));
            }
            Message::OpenGraph { node, executable } => {
                // The graph's siblings are children of this node, which stands for its stream.
                let stream = NodeId::new();
                self.tree.add_started(stream, None);
                self.tree.add_started(node, Some(stream));
                self.tree.end(stream);
                self.graphs.begin(node, executable, false);
            }
            Message::Close { node, grid, end, gate } => {
                let root = self.tree.parent(node).unwrap_or(node);
                self.gates.extend(gate.map(|gate| (root, gate)));
                let held = Held { grid, ..Held::default() };
                match end {
                    Some(end) => self.queued.add(end, (node, held)),
                    None => self.end(node, held),
                }
            }
            Message::UploadGraph { executable, graph, after } => {
                self.graphs.upload(executable, graph, after)
            }
            Message::ForgetGraph(executable) => self.graphs.forget(executable),
            Message::Stop => self.is_stopped = true,
        }
    }

    fn end_reached(&mut self) -> bool {
        let ended = self.queued.take_reached();
        let has_ended = !ended.is_empty();
        ended.into_iter().for_each(|(node, held)| self.end(node, held));
        has_ended
    }

    fn end(&mut self, node: NodeId, held: Held) {
        if let Some(grid) = held.grid.and_then(|grid| self.grids.remove(&grid)) {
            self.errors -= grid.errors();
            self.context.mailbox.get().inspect(|mailbox| mailbox.set_error_count(self.errors));
        }
        self.busy_streams -= usize::from(held.stream.is_some());
        self.idle_streams.extend(held.stream);
        for change in self.tree.end(node) {
            match change {
                Change::Settled(node) => self.graphs.settle(node),
                Change::Completed(node) => drop(self.gates.remove(&node)),
            }
        }
    }

    fn has_call(&self) -> bool {
        self.context.mailbox.get().is_some_and(|mailbox| mailbox.is_posted(self.next_ticket))
    }

    fn answer_calls(&mut self) -> Result<bool> {
        let context = self.context.clone();
        let Some(mailbox) = context.mailbox.get() else { return Ok(false) };
        let first = self.next_ticket;
        for ticket in (first..).take(MAX_CALLS_IN_A_ROW).take_while(|&own| mailbox.is_posted(own)) {
            let (caller, call) = mailbox.read(ticket);
            // What the program did before the call may still be in the inbox.
            self.read_inbox();
            let Some((grid, call)) = self.grids.get_mut(&caller.grid).zip(call) else {
                // A kernel that faults may seem to end with a call unanswered.
                context.scheduler.check()?;
                return Err(Error::LaunchFailed
                    .report("a kernel has overwritten the memory of the device runtime"));
            };
            let others = self.errors - grid.errors();
            let scope = Scope { context: &context, tree: &mut self.tree, graphs: &mut self.graphs };
            let answer = grid.answer(scope, caller, call);
            self.errors = others + grid.errors();
            mailbox.set_error_count(self.errors);
            mailbox.answer(ticket, answer);
            self.next_ticket += 1;
        }
        Ok(self.next_ticket > first)
    }

    fn start_ready(&mut self) -> Result<bool> {
        let mut has_started = false;
        while self.busy_streams < MAX_STREAMS
            && let Some((node, job)) = self.tree.take_ready()
        {
            self.start(node, job)?;
            has_started = true;
        }
        Ok(has_started)
    }

    fn start(&mut self, node: NodeId, Job { action, origin }: Job) -> Result<()> {
        let mut held = Held::default();
        let end = match action {
            Action::Nothing => {
                self.end(node, held);
                return Ok(());
            }
            Action::Kernel(kernel) => {
                if kernel.function.definition.uses(Service::Mailbox) {
                    self.grids
                        .insert(*held.grid.insert(kernel.shape.grid_id), Grid::new(node, origin));
                }
                let stream = held.stream.insert(self.take_stream()?);
                kernel.push(&mut stream.lock_now(), stream)?
            }
            Action::Transfer(transfer) => {
                let launch = self.context.transfer_kernels()?.launch(&transfer, &origin.attributes);
                let (launch, parameters) = (Cow::Borrowed(&launch), transfer.parameters().into());
                let stream = held.stream.insert(self.take_stream()?);
                stream.lock_now().push(&Work::Launch { launch, parameters, chain: None })?
            }
            Action::Graph(executable, version) => {
                self.graphs.begin(node, executable, true);
                held.graph.insert(version).borrow_mut().launch(node, &origin.attributes)?
            }
        };
        self.queued.add(end, (node, held));
        Ok(())
    }

    fn take_stream(&mut self) -> Result<Arc<Stream>> {
        self.busy_streams += 1;
        let new = || Stream::new(&self.context.scheduler, Role::Branch, 0);
        // The order of children is kept here, by when they are started.
        self.idle_streams.pop().map_or_else(new, Ok).inspect(|stream| stream.tell_gate())
    }
}
