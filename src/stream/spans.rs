//! The streams' part of a trace. A traced step is queued between two timestamps, and becomes a span
//! once the second has been written. A wait becomes an arrow from the span that it waited for. For a
//! profiler, the step's times go to the operation that it is part of.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, LazyLock};
use std::{iter, mem};

use serde_json::{Value, json};

use super::{Role, Scheduler, Stream, StreamGuard, Summary, Work};
use crate::error::Result;
use crate::hw::{Transfer, Uuid};
use crate::lock::{Mutex, rank};
use crate::marker::{Lease, Owner, Point, Waitlist};
use crate::qmd::Purpose;
use crate::trace::operation::{self, CALLER, Operation};
use crate::trace::{self, Interest, Moment, Track};

/// An arrow can start at this many of the latest spans of each stream.
const REMEMBERED: usize = 4096;
/// A GPU's clock drifts from the CPU's, so a comparison this old is made again.
const CLOCK_NANOSECONDS: u64 = 1_000_000_000;

/// Something that a stream was told to wait for. Its timeline may have another owner later.
#[derive(Clone, Copy)]
pub(super) struct Cause(Owner, Point);

impl From<Point> for Cause {
    fn from(point: Point) -> Self {
        Self(point.timeline.owner(), point)
    }
}

/// What a span says of its step.
struct Label {
    category: &'static str,
    name: String,
    details: Value,
}

struct Pending {
    /// `None` unless the file is written.
    label: Option<Label>,
    operation: Option<Arc<Operation>>,
    stream: u64,
    causes: Vec<Cause>,
    stamps: [Lease; 2],
    /// What to add to the GPU's time for the CPU's.
    clock_offset: u64,
    done: Point,
    /// Its place in the order queued, in which a cause comes before what waited for it.
    serial: u64,
}

#[derive(Default)]
struct Spans {
    pending: Waitlist<Pending>,
    queued: u64,
    /// By stream or user event, and then by step: where an arrow may start.
    origins: HashMap<Owner, BTreeMap<u64, Moment>>,
    named: HashSet<u64>,
    /// Every step follows the driver's own uploads, so arrows from those would hide the others.
    set_ups: HashSet<Owner>,
    /// For each GPU: a time of the CPU's, and its own then.
    clocks: HashMap<Uuid, (u64, u64)>,
    /// By symbol.
    kernel_names: HashMap<String, String>,
}

static SPANS: LazyLock<Mutex<Spans, rank::Spans>> = LazyLock::new(Mutex::default);

impl Label {
    /// `None` for the steps that a timeline leaves out.
    fn of(work: &Work<'_>, scheduler: &Scheduler) -> Option<Self> {
        let moved = |name: &str, bytes: u64| ("copy", name.into(), json!({"bytes": bytes}));
        let purpose = match work {
            Work::Launch { launch, .. } => Some(launch.purpose),
            _ => None,
        };
        let (category, name, details) = match (work, work.summary()) {
            (_, Summary::Other) => return None,
            (Work::Upload { data, .. }, _) => moved("copy", data.len() as u64),
            (&Work::Copy(_, Transfer { width, height, .. }), _) => {
                moved("copy", u64::from(width) * u64::from(height))
            }
            (&Work::Clear { bytes, .. }, _) => moved("fill", bytes.into()),
            (_, Summary::Copy) if let Some(Purpose::Copy { bytes }) = purpose => {
                moved("copy", bytes)
            }
            (_, Summary::Fill) if let Some(Purpose::Fill { bytes }) = purpose => {
                moved("fill", bytes)
            }
            (_, Summary::Kernel { entry }) => {
                let symbol = scheduler.kernel_name(entry);
                ("kernel", SPANS.lock().demangle(&symbol), json!({"symbol": symbol}))
            }
            (_, other) => ("stream", other.to_string(), json!({})),
        };
        Some(Self { category, name, details })
    }
}

impl Pending {
    /// The time of the step's start (`stamp` 0) or end (1), once the GPU has written it.
    fn moment(&self, stamp: usize) -> Option<Moment> {
        let stamp = Some(&self.stamps[stamp]).filter(|stamp| stamp.last().is_reached())?;
        let time = stamp.time().wrapping_add(self.clock_offset);
        Some(Moment { track: Track::Stream(self.stream), time })
    }
}

impl StreamGuard<'_> {
    #[cold]
    pub(super) fn push_traced(&mut self, work: &Work<'_>) -> Result<Point> {
        let (stream, scheduler) = (self.stream, &self.stream.scheduler);
        let label = trace::wants(Interest::FILE).then(|| Label::of(work, scheduler)).flatten();
        // An operation may need the driver's own code loaded first, which is no part of it.
        let is_part = stream.role != Role::Setup && !matches!(work.summary(), Summary::Other);
        let operation = operation::current().filter(|_| is_part);
        if label.is_none() && operation.is_none() {
            return self.push_as_is(work);
        }
        let causes = self.take_causes();
        let new_stamp = || Lease::new(scheduler.gpu, Owner::Driver);
        let stamps = [new_stamp()?, new_stamp()?];
        let clock_offset = SPANS.lock().introduce(stream)?;

        self.stamp(&stamps[0])?;
        let done = self.push_as_is(work)?;
        let end = self.stamp(&stamps[1])?;
        let mut spans = SPANS.lock();
        spans.queued += 1;
        let (stream, serial) = (stream.id, spans.queued);
        let step = Pending { label, operation, stream, causes, stamps, clock_offset, done, serial };
        spans.pending.add(end, step);
        Ok(end)
    }

    fn stamp(&mut self, stamp: &Lease) -> Result<Point> {
        let point = stamp.last().next();
        self.push_as_is(&Work::Timestamp(point)).inspect(|_| point.issue())
    }

    /// What the next step waits for: all that the program asked for, and what else is unfinished.
    fn take_causes(&mut self) -> Vec<Cause> {
        let mut causes = mem::take(&mut self.state.causes);
        for &point in self.state.waits.points() {
            if causes.iter().all(|cause| cause.1 != point) {
                causes.push(point.into());
            }
        }
        causes
    }

    /// Wraps the host function that will end at `done`, so that it leaves a span.
    pub(super) fn trace_call(
        &mut self,
        function: impl FnOnce(Result<()>) + Send + 'static,
        done: Point,
    ) -> Result<Box<dyn FnOnce(Result<()>) + Send>> {
        // The driver's own host functions make copies, and launch the bodies of conditional nodes.
        let (caller, operation) = (CALLER.get(), operation::current());
        let function = move |status| {
            let (outer, start) = (CALLER.replace(caller), trace::now());
            function(status);
            operation.inspect(|operation| operation.include(start..trace::now()));
            CALLER.set(outer);
        };
        if !trace::wants(Interest::FILE) {
            return Ok(Box::new(function));
        }
        SPANS.lock().introduce(self.stream)?;
        let (causes, id) = (self.take_causes(), self.stream.id);
        Ok(Box::new(move |status| {
            let start = Moment { track: Track::Stream(id), time: trace::now() };
            function(status);
            trace::span("stream", "host function", start, Some(trace::now()), json!({}));
            let mut spans = SPANS.lock();
            spans.collect();
            spans.join(&causes, start, Owner::Stream(id), done);
        }))
    }
}

impl Spans {
    /// Names a stream's track if that is new, and returns the offset of its GPU's clock.
    fn introduce(&mut self, stream: &Stream) -> Result<u64> {
        let gpu = stream.scheduler.gpu;
        if trace::wants(Interest::FILE) && self.named.insert(stream.id) {
            if stream.role == Role::Setup {
                self.set_ups.insert(Owner::Stream(stream.id));
            }
            let role = match stream.role {
                Role::Legacy => " (default)",
                Role::Setup | Role::Barrier => " (driver)",
                Role::Branch => " (graph)",
                Role::Blocking | Role::NonBlocking => "",
            };
            trace::name_track(
                Track::Stream(stream.id),
                &format!("stream {}{role} on GPU {}", stream.id, gpu.pci),
            );
        }
        // Steps that are in flight together keep one offset, so that they stay in order.
        let is_valid = |&(then, _): &(u64, u64)| {
            !self.pending.is_empty() || trace::now() - then < CLOCK_NANOSECONDS
        };
        let known = self.clocks.get(&gpu.uuid).copied().filter(is_valid);
        let (on_cpu, on_gpu) = known.map_or_else(|| trace::compare_clock(|| gpu.time()), Ok)?;
        self.clocks.insert(gpu.uuid, (on_cpu, on_gpu));
        Ok(on_cpu.wrapping_sub(on_gpu))
    }

    fn demangle(&mut self, symbol: &str) -> String {
        self.kernel_names.entry(symbol.into()).or_insert_with(|| image::demangle(symbol)).clone()
    }

    /// Turns the steps that have ended into spans.
    fn collect(&mut self) {
        // A step may end after its cause's timeline was polled, so this polls until nothing is new.
        let polls = iter::repeat_with(|| self.pending.take_reached());
        let ended = polls.take_while(|steps| !steps.is_empty()).flatten().collect();
        self.show_in_order(ended);
    }

    fn show_in_order(&mut self, mut steps: Vec<Pending>) {
        steps.sort_unstable_by_key(|step| step.serial);
        steps.into_iter().for_each(|step| self.show(step));
    }

    /// Adds the span of a step, unless it never began. It stays open if the step never ended.
    fn show(&mut self, step: Pending) {
        let end = step.moment(1).map(|end| end.time);
        let Some(start) = step.moment(0) else { return };
        if let Some((operation, end)) = step.operation.as_ref().zip(end) {
            operation.include(start.time..end);
        }
        let Some(Label { category, name, details }) = step.label else { return };
        trace::span(category, &name, start, end, details);
        self.join(&step.causes, start, Owner::Stream(step.stream), step.done);
    }

    /// Draws the arrows into the span that starts at `start`, and lets later ones start from it.
    fn join(&mut self, causes: &[Cause], start: Moment, owner: Owner, done: Point) {
        for Cause(owner, point) in causes.iter().filter(|cause| !self.set_ups.contains(&cause.0)) {
            let origin =
                self.origins.get(owner).and_then(|steps| steps.range(..=point.step).next_back());
            origin.into_iter().for_each(|(_, &origin)| trace::arrow(origin, start));
        }
        let steps = self.origins.entry(owner).or_default();
        steps.insert(done.step, start);
        if steps.len() > REMEMBERED {
            steps.pop_first();
        }
    }
}

/// Lets arrows start at the call that is about to reach `point` from the CPU.
pub fn trace_signal(point: Point) {
    let now = Moment { track: Track::this_thread(), time: trace::now() };
    SPANS.lock().join(&[], now, point.timeline.owner(), point);
}

/// Writes out all that has ended, and finishes its operations.
pub fn flush_trace() {
    SPANS.lock().collect();
    trace::flush();
}

/// Writes out what is still running too, which is how a kernel that faulted or hangs shows.
pub fn finish_trace() {
    let mut spans = SPANS.lock();
    let steps = spans.pending.take_all().collect();
    spans.show_in_order(steps);
    trace::flush();
}
