//! The parts of a graph, spread over streams so that independent ones overlap. The first stream is
//! the one that the graph is launched on, if that has the right context.

use std::borrow::Cow;
use std::sync::{Arc, Weak};

use super::chain::Chain;
use super::host_conditional::HostConditional;
use super::partition::{Partition, partition};
use super::sorted::SortedGraph;
use super::{Action, Conditional, Task};
use crate::core::ContextCore;
use crate::device_launch::{Launcher, NodeId};
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::marker::Marker;
use crate::module::Service;
use crate::qmd::Launch;
use crate::stream::{Attributes, Role, Scheduler, Stream, Work};
use crate::trace::operation::{self, Description, GraphNode, Scope};
use crate::trace::{self, Interest};

/// The most streams that a plan uses in one context. More could not have channels of their own.
const MAX_BRANCHES: usize = 8;

/// What one launch is to do. Later changes to the executable leave it as it is.
#[derive(Clone)]
pub(super) struct ExecParams {
    pub entries: Arc<Vec<Entry>>,
    /// The attributes of the stream that the graph is launched on.
    pub attributes: Attributes,
    pub has_node_priorities: bool,
    /// What a profiler knows each entry by.
    pub nodes: Arc<[GraphNode]>,
    /// The executable if kernels may launch it, or else null.
    pub device_graph: Handle,
    /// Names this launch to the graphs that its kernels launch, if they can.
    pub run: Option<NodeId>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub task: Arc<Task>,
    pub is_enabled: bool,
}

impl ExecParams {
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.entries, &other.entries) && self.attributes == other.attributes
    }

    pub fn differ_at(&self, other: &Self, task: Option<usize>) -> bool {
        task.map(|task| (&self.entries[task], &other.entries[task])).is_some_and(|(own, new)| {
            !Arc::ptr_eq(&own.task, &new.task)
                || own.is_enabled != new.is_enabled
                || self.attributes != other.attributes
        })
    }

    #[inline]
    pub fn parameters(&self, task: Option<usize>) -> &[u8] {
        let Some(task) = task.map(|task| &self.entries[task].task) else { return &[] };
        match &task.transfer {
            Some(transfer) => transfer.parameters(),
            None => task.kernel().map_or(&[], |call| &call.parameters),
        }
    }

    /// Whether the task is enabled, and a kernel: the program's, or one that copies or fills.
    pub fn is_kernel(&self, task: Option<usize>) -> bool {
        task.map(|task| &self.entries[task]).is_some_and(|Entry { task, is_enabled }| {
            *is_enabled && (task.kernel().is_some() || task.transfer.is_some())
        })
    }

    pub fn conditional(&self, task: usize) -> &Conditional {
        match &self.entries[task].task.action {
            Action::Conditional(conditional) => conditional,
            _ => unreachable!("an update keeps the kind of each node"),
        }
    }

    /// `None` unless `is_kernel`.
    pub fn launch(&self, context: &ContextCore, task: Option<usize>) -> Result<Option<Launch>> {
        let Some(Entry { task, is_enabled: true }) = task.map(|task| &self.entries[task]) else {
            return Ok(None);
        };
        Ok(match &task.transfer {
            Some(transfer) => Some(context.transfer_kernels()?.launch(transfer, &self.attributes)),
            None => task.kernel().map(|call| call.launch(context, self)),
        })
    }
}

pub(super) struct Plan {
    parts: Vec<Part>,
    branches: Vec<Branch>,
    /// Whether it was made while tracing, and so runs each node as a step that can be timed.
    pub is_traced: bool,
}

/// A stream that runs some of the parts, one after another.
struct Branch {
    context: Weak<ContextCore>,
    stream: Arc<Stream>,
}

struct Part {
    body: Body,
    branch: usize,
    is_root: bool,
    /// The parts of other branches that it waits for.
    after: Vec<usize>,
    /// The end of this part in the latest launch, if another branch waits for that.
    end: Option<Marker>,
}

enum Body {
    Nothing,
    Chain(Box<Chain>),
    Task(usize),
    Conditional(Arc<HostConditional>),
}

impl Branch {
    fn new(context: &Arc<ContextCore>) -> Result<Self> {
        let stream = Stream::new(&context.scheduler, Role::Branch, 0)?;
        Ok(Self { context: Arc::downgrade(context), stream })
    }

    #[inline]
    fn context(&self) -> Result<Arc<ContextCore>> {
        self.context.upgrade().ok_or(Error::ContextIsDestroyed)
    }
}

impl Body {
    fn new(piece: &Partition<'_>, tasks: &[Arc<Task>], context: &Arc<ContextCore>) -> Result<Self> {
        if piece.items.len() > 1 || piece.items[0].bodies.is_some() {
            return Ok(Self::Chain(Box::new(Chain::new(&piece.items))));
        }
        let Some(member) = piece.items[0].member else { return Ok(Self::Nothing) };
        Ok(match member.inner.is_empty() {
            true => Self::Task(member.index),
            false => Self::Conditional(Arc::new(HostConditional::new(member, tasks, context)?)),
        })
    }
}

impl Plan {
    /// `fallback` serves a graph whose nodes name no context.
    pub fn new(
        sorted: &SortedGraph,
        tasks: &[Arc<Task>],
        fallback: Arc<ContextCore>,
    ) -> Result<Self> {
        let is_traced = trace::is_on();
        let pieces = partition(sorted, tasks)?;
        let home = pieces.iter().find_map(|piece| piece.context.clone()).unwrap_or(fallback);
        let mut plan = Self { parts: Vec::new(), branches: vec![Branch::new(&home)?], is_traced };
        // The latest part of each branch.
        let mut latest: Vec<Option<usize>> = vec![None];
        for piece in &pieces {
            let context = piece.context.as_ref().unwrap_or(&home);
            let is_own = |&branch: &usize| plan.branches[branch].stream.is_in(&context.scheduler);
            let own: Vec<_> = (0..latest.len()).filter(is_own).collect();
            let follows = |last: usize| piece.after.binary_search(&last).is_ok();
            let branch = match own.iter().find(|&&branch| latest[branch].is_none_or(follows)) {
                Some(&branch) => branch,
                None if own.len() < MAX_BRANCHES => {
                    plan.branches.push(Branch::new(context)?);
                    latest.push(None);
                    latest.len() - 1
                }
                None => {
                    own.into_iter().min_by_key(|&branch| latest[branch]).expect("there are some")
                }
            };
            latest[branch] = Some(plan.parts.len());
            let mut after = piece.after.clone();
            after.retain(|&part| plan.parts[part].branch != branch);
            after.iter().for_each(|&part| plan.parts[part].end = Some(Marker::default()));
            let (body, is_root) = (Body::new(piece, tasks, context)?, piece.after.is_empty());
            plan.parts.push(Part { body, branch, is_root, after, end: None });
        }
        Ok(plan)
    }

    /// The context of its first stream.
    pub fn home(&self) -> Result<Arc<ContextCore>> {
        self.branches[0].context()
    }

    /// The ids of the contexts that it has streams in.
    pub fn contexts(&self) -> impl Iterator<Item = u64> {
        self.branches.iter().filter_map(|branch| branch.context.upgrade()).map(|context| context.id)
    }

    /// The scheduler of one of its contexts, unless all have stopped.
    pub fn live_scheduler(&self) -> Option<Arc<Scheduler>> {
        let mut schedulers = self.branches.iter().map(|branch| &branch.stream.scheduler);
        schedulers.find(|scheduler| scheduler.status().is_ok()).cloned()
    }

    /// Does the part of a launch that takes memory, so that running fails only with its context.
    #[inline]
    pub fn prepare(&mut self, params: &ExecParams) -> Result<()> {
        self.parts.iter_mut().try_for_each(|part| match &mut part.body {
            Body::Chain(chain) => chain.prepare(&*self.branches[part.branch].context()?, params),
            _ => Ok(()),
        })
    }

    /// Fails if a stream memory operation names memory that cannot be used now.
    #[inline]
    pub fn check_operations(&self, params: &ExecParams) -> Result<()> {
        for Part { body, branch, .. } in &self.parts {
            if let Body::Task(task) = body
                && let Action::Batch { steps, .. } = &params.entries[*task].task.action
            {
                let context = self.branches[*branch].context()?;
                steps.iter().try_for_each(|step| step.work(&context).map(drop))?;
            }
        }
        Ok(())
    }

    /// Queues the uploads that the next launch would begin with.
    pub fn upload(&mut self, stream: &Arc<Stream>) -> Result<()> {
        for part in &mut self.parts {
            let (Body::Chain(chain), branch) = (&mut part.body, &self.branches[part.branch]) else {
                continue;
            };
            branch.stream.follow(stream)?;
            chain.upload(&*branch.context()?, &mut branch.stream.lock_now())?;
            stream.follow(&branch.stream)?;
        }
        Ok(())
    }

    /// Queues the graph on `stream`. It has been prepared for `params`.
    #[inline]
    pub fn run(&mut self, stream: &Arc<Stream>, params: &ExecParams) -> Result<()> {
        let is_at_home = stream.is_in(&self.branches[0].stream.scheduler);
        let sides = &self.branches[usize::from(is_at_home)..];
        let start =
            if sides.is_empty() { Marker::default() } else { stream.lock_now().snapshot()? };
        for place in 0..self.parts.len() {
            let (earlier, rest) = self.parts.split_at_mut(place);
            let part = &mut rest[0];
            let branch = &self.branches[part.branch];
            let on = if part.branch == 0 && is_at_home { stream } else { &branch.stream };
            if part.is_root && !Arc::ptr_eq(on, stream) {
                on.lock_now().wait_for(&start)?;
            }
            for end in part.after.iter().filter_map(|&other| earlier[other].end.as_ref()) {
                on.lock_now().wait_for(end)?;
            }
            part.body.run(&*branch.context()?, on, params)?;
            if let Some(end) = &mut part.end {
                *end = on.lock_now().snapshot()?;
            }
        }
        sides.iter().try_for_each(|branch| stream.follow(&branch.stream))
    }
}

impl Body {
    #[inline]
    fn run(
        &mut self,
        context: &ContextCore,
        stream: &Arc<Stream>,
        params: &ExecParams,
    ) -> Result<()> {
        match self {
            Self::Nothing => Ok(()),
            Self::Chain(chain) => chain.launch(context, &mut stream.lock_now()),
            Self::Task(task) => run_task(context, stream, params, *task),
            Self::Conditional(conditional) => conditional.queue(stream, params),
        }
    }
}

fn run_task(
    context: &ContextCore,
    stream: &Arc<Stream>,
    params: &ExecParams,
    place: usize,
) -> Result<()> {
    let Entry { task, is_enabled: true } = &params.entries[place] else { return Ok(()) };
    let _operation =
        trace::is_on().then(|| begin_operation(context, stream, task, params.nodes[place]));
    if let Some(call) = task.kernel().filter(|_| task.uses(Service::Mailbox)) {
        let (function, shape) = (&call.function, call.shape(context, params));
        let launcher = Launcher::of(&function.module.context()?.core)?;
        return launcher.queue_kernel(
            stream,
            function,
            shape,
            &call.parameters,
            params.attributes,
            params.run,
        );
    }
    let push = |work: &Work<'_>| stream.lock_now().push(work).map(drop);
    match &task.action {
        Action::Fill(fill) => fill.tell(stream)?,
        Action::Copy(copy) if task.prefers_kernel() => copy.tell(stream)?,
        _ => {}
    }
    let is_for_engine = task.transfer.is_some() && !task.prefers_kernel();
    if !is_for_engine && let Some(launch) = params.launch(context, Some(place))? {
        let parameters = Cow::Borrowed(params.parameters(Some(place)));
        return push(&Work::Launch { launch: Cow::Borrowed(&launch), parameters, chain: None });
    }
    match &task.action {
        Action::Copy(copy) => copy.run_later(context, stream),
        Action::Batch { steps, .. } => steps.iter().try_for_each(|step| push(&step.work(context)?)),
        Action::Host(function) => function.queue(context, &mut stream.lock_now()),
        Action::WaitEvent(event) => event.hold(stream),
        Action::WaitUserEvent(event) => event
            .upgrade()
            .map_or(Ok(()), |event| stream.lock_now().wait_for_outside(&event.point().into())),
        Action::RecordEvent(event) => event.record(stream),
        _ => unreachable!("no other kind of node is a part of its own"),
    }
}

#[cold]
fn begin_operation(
    context: &ContextCore,
    stream: &Stream,
    task: &Task,
    node: GraphNode,
) -> Option<Scope> {
    let describe = |what| Description { node: Some(node), ..context.describe(stream, what) };
    match &task.action {
        Action::Kernel(call) => {
            let kernel = call.function.kernel()?;
            operation::begin(Interest::KERNELS, || describe(kernel.describe(context, &call.shape)))
        }
        Action::Copy(copy) => operation::begin(Interest::COPIES, || describe(copy.describe())),
        Action::Fill(fill) => operation::begin(Interest::FILLS, || describe(fill.describe())),
        _ => None,
    }
}
