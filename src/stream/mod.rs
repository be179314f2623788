//! Streams: first-in, first-out queues of work.
//!
//! Each stream has a timeline, and each piece of work is one step of it: the step waits for the one
//! before, and for whatever else the stream was told to wait for, and then advances the timeline.
//! So a stream's order does not depend on which channel runs a step, or on whether a channel runs
//! it at all. A step that no channel may take is held on the host (`held`), and so is a host
//! function.

mod backpressure;
mod channel;
mod dispatcher;
mod encode;
mod held;
mod history;
mod list;
mod notes;
mod relay;
mod scheduler;
mod spans;
mod work;
mod workers;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use self::channel::Submission;
use self::held::{Call, Held, Probe};
pub use self::history::HistoryEntry;
pub use self::notes::tell_complete;
pub use self::relay::FIRST_FREE_LATCH;
pub use self::scheduler::{Fault, FaultReporter, Scheduler};
use self::spans::Cause;
pub use self::spans::{finish_trace, flush_trace, trace_signal};
pub use self::work::{ChainEnds, Summary, Work};
pub use self::workers::{in_host_function, run as run_on_worker};
use crate::check::{self, Awaited, Note};
use crate::error::Result;
use crate::handle::Handle;
use crate::hw::{Gpu, TpcMask, ValueWait};
use crate::lock::{Mutex, MutexGuard, rank};
use crate::marker::{Lease, Marker, Owner, Point, WaitPolicy};
use crate::trace;

/// A program that gets this far ahead of a running stream waits. It is a little less than a ring holds.
const MAX_QUEUE_DEPTH: u64 = 960;

/// What a stream waits for without being told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The legacy default stream, which waits for every blocking stream.
    Legacy,
    /// Waits for the legacy stream.
    Blocking,
    NonBlocking,
    /// Carries part of another stream's work, and so does not wait for the barrier a second time.
    Branch,
    /// The driver's own uploads and state changes. It waits for nothing, and all others for it.
    Setup,
    /// Holds the waits of `cuCtxWaitEvent`. All the program's streams wait for it.
    Barrier,
}

/// What a stream gives to its launches and waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// 0 is the least urgent, and lower numbers are more urgent.
    pub priority: i32,
    pub avoided_tpcs: TpcMask,
    /// `None` leaves it to the context.
    pub wait_policy: Option<WaitPolicy>,
    pub sync_domains: SyncDomains,
    pub cache_policy: crate::hw::CachePolicy,
    /// The `CUaccessPolicyWindow` that the policy was made from, to be read back.
    pub access_policy: [u64; 4],
}

impl Attributes {
    /// What a stream starts with on `gpu`. A chip with one domain has no other to call remote.
    pub fn new(gpu: &Gpu) -> Self {
        let last = gpu.generation().limits().sync_domains - 1;
        let mut new = Self::default();
        new.sync_domains.map = new.sync_domains.map.map(|domain| domain.min(last));
        new
    }
}

/// The memory synchronisation domain that launches use, as CUDA's two-entry map and an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SyncDomains {
    pub map: [u8; 2],
    pub is_remote: bool,
}

impl Default for SyncDomains {
    fn default() -> Self {
        Self { map: [0, 1], is_remote: false }
    }
}

/// The part of a GPU that a green context's kernels run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    pub green_context: Handle,
    pub excluded_tpcs: TpcMask,
}

impl Partition {
    /// That of work outside any green context.
    pub fn whole(gpu: &Gpu) -> Self {
        Self { green_context: Handle::NULL, excluded_tpcs: TpcMask::new(gpu.excluded_tpcs()) }
    }

    pub fn is_green(&self) -> bool {
        !self.green_context.is_null()
    }
}

// Aligned so that threads with streams of their own share no pair of cache lines.
#[repr(align(128))]
pub struct Stream {
    pub id: u64,
    pub role: Role,
    pub scheduler: Arc<Scheduler>,
    pub partition: Partition,
    /// Kept by stream capture: 1 while this stream is captured. For the legacy stream, how many of
    /// the streams that it waits for are.
    pub captures: AtomicUsize,
    timeline: Lease,
    /// The last gate that the stream was found to be behind.
    gate: Mutex<Option<Point>, rank::Gate>,
    state: Mutex<State, rank::Stream>,
}

#[derive(Default)]
struct State {
    attributes: Attributes,
    /// What the next step must wait for on other timelines.
    waits: Marker,
    /// What earlier steps have waited for, and no later one needs to.
    passed: Marker,
    /// The end of the last step, apart from inline uploads that waited for no other timeline.
    last_obstacle: Option<Point>,
    /// The channel last used on each engine.
    last_channels: [u8; 3],
    held: VecDeque<Held>,
    calls: VecDeque<Call>,
    /// The end of the last host function that has started.
    last_call: Option<Point>,
    /// Set when the context has stopped.
    is_abandoned: bool,
    probe: Option<Probe>,
    /// While tracing: what the program has told the next step to wait for.
    causes: Vec<Cause>,
    /// Whether the stream is on each of the scheduler's stream lists, and on the dispatcher's list.
    listed: [bool; 2],
    is_watched: bool,
}

/// Exclusive use of a stream, for work that depends on its attributes or takes several steps.
pub struct StreamGuard<'a> {
    stream: &'a Arc<Stream>,
    state: MutexGuard<'a, State, rank::Stream>,
}

impl Stream {
    pub fn new(scheduler: &Arc<Scheduler>, role: Role, priority: i32) -> Result<Arc<Self>> {
        Self::in_partition(scheduler, role, priority, Partition::whole(scheduler.gpu))
    }

    pub fn in_partition(
        scheduler: &Arc<Scheduler>,
        role: Role,
        priority: i32,
        partition: Partition,
    ) -> Result<Arc<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let timeline = Lease::new(scheduler.gpu, Owner::Stream(id))?;
        scheduler.introduce(role, timeline.timeline());
        check::tell(|| {
            let (timeline, context) = (timeline.address(), scheduler.id);
            Note::Stream { timeline, id, context, role: role.into() }
        });
        let avoided_tpcs = partition.excluded_tpcs;
        let attributes = Attributes { priority, avoided_tpcs, ..Attributes::new(scheduler.gpu) };
        let state = Mutex::new(State { attributes, ..State::default() });
        let (scheduler, captures) = (scheduler.clone(), AtomicUsize::new(0));
        Ok(Arc::new(Self {
            id,
            role,
            scheduler,
            partition,
            captures,
            timeline,
            gate: Mutex::new(None),
            state,
        }))
    }

    #[inline]
    pub fn is_captured(&self) -> bool {
        self.captures.load(Ordering::Relaxed) > 0
    }

    #[inline]
    pub fn is_in(&self, scheduler: &Arc<Scheduler>) -> bool {
        Arc::ptr_eq(&self.scheduler, scheduler)
    }

    /// Makes later work wait for the work of `leader` so far.
    pub fn follow(self: &Arc<Self>, leader: &Arc<Self>) -> Result<()> {
        if Arc::ptr_eq(self, leader) {
            return Ok(());
        }
        let marker = leader.lock_now().snapshot()?;
        match leader.is_in(&self.scheduler) {
            true => self.lock_now().wait_for(&marker),
            false => self.lock()?.wait_for_outside(&marker),
        }
    }

    /// The end of the last step.
    pub fn last(&self) -> Point {
        self.timeline.last()
    }

    pub fn attributes(&self) -> Attributes {
        self.state.lock().attributes
    }

    pub fn change_attributes<T>(&self, change: impl FnOnce(&mut Attributes) -> T) -> T {
        change(&mut self.state.lock().attributes)
    }

    /// Locks the stream, after waiting if its queue is full and the GPU is working it off.
    #[inline]
    pub fn lock(self: &Arc<Self>) -> Result<StreamGuard<'_>> {
        let last = self.last();
        let oldest_allowed = Point { step: last.step.saturating_sub(MAX_QUEUE_DEPTH), ..last };
        if !oldest_allowed.is_reached() {
            // A traced piece of work takes three steps.
            let slack = if trace::is_on() { 2 * MAX_QUEUE_DEPTH } else { 0 };
            let point = Point { step: oldest_allowed.step.saturating_sub(slack), ..last };
            // The setup stream is pushed to under locks, and the program cannot flood it.
            if self.role != Role::Setup && !point.is_reached() {
                self.wait_unless_gated(point)?;
            }
        }
        Ok(self.lock_now())
    }

    /// Locks the stream however long its queue is.
    #[inline]
    pub fn lock_now(self: &Arc<Self>) -> StreamGuard<'_> {
        StreamGuard { stream: self, state: self.state.lock() }
    }

    /// Queues one step, and returns its end.
    #[inline]
    pub fn push(self: &Arc<Self>, work: &Work<'_>) -> Result<Point> {
        self.lock()?.push(work)
    }

    /// What is complete when everything asked of the stream so far is.
    pub fn pending(self: &Arc<Self>) -> Marker {
        let mut guard = self.lock_now();
        if self.role == Role::Legacy {
            guard.add_implicit_waits();
        }
        guard.state.marker(self.last())
    }

    pub fn is_idle(self: &Arc<Self>) -> Result<bool> {
        let is_idle =
            check::watching(|| self.as_awaited(), || self.pending().is_complete(), |&it| it);
        self.scheduler.check().map(|()| is_idle)
    }

    pub fn synchronize(self: &Arc<Self>) -> Result<()> {
        check::watching(|| self.as_awaited(), || self.wait_until_idle(), Scheduler::has_waited)
    }

    fn wait_until_idle(self: &Arc<Self>) -> Result<()> {
        let policy = self.attributes().wait_policy.unwrap_or(self.scheduler.wait_policy());
        let pending = self.pending();
        if policy == WaitPolicy::Block && !pending.is_complete() {
            self.lock_now().interrupt();
        }
        self.scheduler.wait_or_give_up(&pending, policy, |_| false)
    }
}

impl State {
    fn marker(&self, last: Point) -> Marker {
        let mut marker = self.waits.clone();
        marker.add(last);
        marker
    }
}

impl StreamGuard<'_> {
    pub fn attributes(&self) -> &Attributes {
        &self.state.attributes
    }

    /// Queues one step, and returns its end.
    #[inline]
    pub fn push(&mut self, work: &Work<'_>) -> Result<Point> {
        if let Work::Wait { condition: ValueWait { word, alias: None, .. }, .. }
        | Work::Write(word)
        | Work::Reduce(word, _) = work
            && let Some(alias) = self.stream.scheduler.gpu.semaphore_alias(word.address)?
        {
            return self.push_at(work, alias);
        }
        self.add_implicit_waits();
        if trace::is_on() { self.push_traced(work) } else { self.push_as_is(work) }
    }

    /// Queues a wait or a write that reaches its word through `alias`.
    #[inline(never)]
    fn push_at(&mut self, work: &Work<'_>, alias: u64) -> Result<Point> {
        let mut work = work.to_static();
        match &mut work {
            Work::Wait { condition, .. } => condition.alias = Some(alias),
            Work::Write(word) | Work::Reduce(word, _) => word.address = alias,
            _ => {}
        }
        self.push(&work)
    }

    /// Wakes sleeping threads once the stream's work so far has ended. If that cannot be queued,
    /// they wake at their next look for a fault.
    fn interrupt(&mut self) {
        let _ = self.push_as_is(&Work::Interrupt);
    }

    #[inline]
    fn push_as_is(&mut self, work: &Work<'_>) -> Result<Point> {
        let stream = self.stream;
        let done = self.begin_step()?;
        if check::is_on() {
            notes::tell_step(done, work);
        }
        let State { waits, last_channels, held, .. } = &mut *self.state;
        let step = Submission { stream: stream.id, work, waits, done };
        if !(held.is_empty() && stream.scheduler.submit(last_channels, &step)) {
            self.watch()?;
            let waits = self.state.waits.clone();
            self.state.held.push_back(Held { work: work.to_static(), waits, done });
        }
        self.end_step(done, matches!(work, Work::Upload { .. }));
        Ok(done)
    }

    /// Queues a call on a thread of the driver. It is told of the context's fault, if there is one.
    pub fn call(&mut self, function: impl FnOnce(Result<()>) + Send + 'static) -> Result<Point> {
        workers::start()?;
        self.add_implicit_waits();
        let done = self.begin_step()?;
        self.watch()?;
        check::tell(|| Note::Step(done.into(), check::Work::HostFunction));
        let waits = self.state.marker(self.stream.last());
        let function =
            if trace::is_on() { self.trace_call(function, done)? } else { Box::new(function) };
        done.timeline.set_channel_group(0);
        self.state.calls.push_back(Call { function, waits, done });
        self.end_step(done, false);
        Ok(done)
    }

    /// Makes later work wait for work of the same context. It costs nothing until the next step.
    pub fn wait_for(&mut self, marker: &Marker) -> Result<()> {
        // Other streams wait implicitly for these two streams' timelines, so the wait must be a step.
        if matches!(self.stream.role, Role::Legacy | Role::Barrier) {
            return self.wait_for_outside(marker);
        }
        self.add_asked_waits(marker);
        if self.stream.role == Role::Blocking && !self.state.waits.is_empty() {
            self.stream.scheduler.unjoined.enlist(self.stream, &mut self.state);
        }
        Ok(())
    }

    /// Makes later work wait for anything. The wait is a step, so context-wide waits include it.
    pub fn wait_for_outside(&mut self, marker: &Marker) -> Result<()> {
        self.add_asked_waits(marker);
        self.settle().map(drop)
    }

    /// What a step queued now would wait for. This is what an event records.
    pub fn snapshot(&mut self) -> Result<Marker> {
        if self.stream.role == Role::Legacy || check::is_on() {
            // A record is work: on the legacy stream it orders the blocking streams around it.
            return self.settle().map(Marker::from);
        }
        let mut marker = self.state.marker(self.stream.last());
        let leaders = self.stream.scheduler.leaders_of(self.stream.role);
        leaders.for_each(|timeline| marker.add_pending(timeline.last()));
        Ok(marker)
    }

    /// Some of what a step queued now would follow. Unlike `snapshot`, this queues nothing.
    pub fn predecessors(&self) -> Marker {
        let mut marker = self.state.marker(self.stream.last());
        marker.merge(&self.state.passed);
        let leaders = self.stream.scheduler.leaders_of(self.stream.role);
        leaders.for_each(|timeline| marker.add(timeline.last()));
        marker
    }

    /// Whether a step queued now would wait for nothing but inline uploads, which change no host
    /// memory and need nothing of the program. Its source may then be read at once.
    pub fn is_clear(&mut self) -> bool {
        // To the checker, the driver's read would be the program's.
        !check::is_on() && self.state.last_obstacle.is_none_or(Point::is_reached) && {
            self.add_implicit_waits();
            self.state.waits.is_complete()
        }
    }

    /// Turns the waits into a step, if there are any, and returns the end of the last step.
    fn settle(&mut self) -> Result<Point> {
        self.add_implicit_waits();
        self.state.waits.prune();
        if self.state.waits.is_empty() && !check::is_on() {
            Ok(self.stream.last())
        } else {
            self.push_as_is(&Work::Nothing)
        }
    }

    fn add_asked_waits(&mut self, marker: &Marker) {
        if trace::wants(trace::Interest::FILE) {
            self.state.causes.extend(marker.points().iter().copied().map(Cause::from));
        }
        if check::is_on() {
            marker.points().iter().for_each(|&it| self.stream.tell_wait(Awaited::Point(it.into())));
        }
        self.add_waits(marker);
    }

    fn add_waits(&mut self, marker: &Marker) {
        let foreign = marker.points().iter().filter(|point| !point.is_on(&self.stream.timeline));
        foreign.for_each(|&point| self.state.waits.add_pending(point));
    }

    #[inline(always)]
    fn add_implicit_waits(&mut self) {
        let scheduler = &self.stream.scheduler;
        for timeline in scheduler.leaders_of(self.stream.role) {
            self.state.waits.add_pending(timeline.last());
        }
        if self.stream.role == Role::Legacy && !scheduler.unjoined.is_empty() {
            let joined = scheduler.unjoined.drain();
            self.add_waits(&joined);
        }
    }

    /// Readies the waits of a new step, and returns where it will end.
    #[inline]
    fn begin_step(&mut self) -> Result<Point> {
        let (stream, state) = (self.stream, &mut *self.state);
        // The stream is listed before the check, so a scheduler that stops afterwards finds it.
        stream.scheduler.busy.enlist(stream, state);
        stream.scheduler.status()?;
        if stream.role == Role::Blocking {
            stream.scheduler.unjoined.enlist(stream, state);
        }
        if !state.waits.is_empty() {
            state.waits.prune();
            state.waits.subtract(&state.passed);
        }
        Ok(stream.last().next())
    }

    #[inline]
    fn end_step(&mut self, done: Point, is_upload: bool) {
        done.issue();
        if !is_upload || !self.state.waits.is_empty() {
            self.state.last_obstacle = Some(done);
        }
        if !self.state.waits.is_empty() {
            let waits = mem::take(&mut self.state.waits);
            // `passed` is kept short enough to need no heap allocation.
            if self.state.passed.points().len() + waits.points().len() > 3 {
                self.state.passed = waits;
            } else {
                self.state.passed.merge(&waits);
            }
        }
    }

    /// Has the dispatcher look after what the stream holds.
    fn watch(&mut self) -> Result<()> {
        if !self.state.is_watched {
            dispatcher::watch(self.stream.clone())?;
            self.state.is_watched = true;
        }
        Ok(())
    }
}
