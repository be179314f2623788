//! What the streams of one context share: channels, waiting, and the sticky error.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;

use super::channel::{EngineChannels, Submission};
use super::encode::Target;
use super::list::StreamList;
use super::{HistoryEntry, Role, Summary, dispatcher};
use crate::check::{self, Awaited};
use crate::error::{Error, Result};
use crate::gpfifo;
use crate::handle::Handle;
use crate::hw::{self, Engine, Environment, Gpu, Notifier, TrapFlag};
use crate::lock::{self, Mutex, rank};
use crate::marker::{Backoff, Marker, Owner, Point, Timeline, WaitPolicy};
use crate::qmd::Pool;
use crate::settings::SETTINGS;

/// A wait that lasts this long may be for another context, whose fault nobody has noticed.
const CHECK_OTHERS_EVERY: Duration = Duration::from_millis(20);

/// How long the module may take to report an exception that the trap handler has seen.
const MAX_REPORT_DELAY: Duration = Duration::from_millis(50);

/// Why a context stopped.
pub struct Fault {
    pub cause: hw::Fault,
    /// The kernels that may be to blame: those running, or else each stream's latest.
    pub suspects: Vec<HistoryEntry>,
    /// The recent steps of every stream.
    pub history: Vec<HistoryEntry>,
}

/// Explains a fault in terms of the program's kernels and allocations, which the scheduler lacks.
pub trait FaultReporter: Send + Sync {
    /// Tells the user about a fault, and returns the error that is to stick.
    fn explain(&self, fault: &Fault) -> Error;
    fn kernel_name(&self, entry: u64) -> Option<String>;
}

pub struct Scheduler {
    pub gpu: &'static Gpu,
    /// The context that this belongs to.
    pub context: Handle,
    /// Never reused.
    pub(super) id: u64,
    pub environment: Environment,
    /// The sticky error's code, or 0.
    error: AtomicU32,
    /// Held while a fault is examined, so that only one thread does it.
    stopping: Mutex<(), rank::Stopping>,
    /// The last steps of the streams that had work when the context stopped.
    abandoned: Mutex<Marker, rank::Leaf>,
    wait_policy: Mutex<WaitPolicy, rank::Leaf>,
    reporter: OnceLock<Weak<dyn FaultReporter>>,
    /// The streams that may have unfinished steps.
    pub(super) busy: StreamList,
    /// The blocking streams with work that the legacy stream has not waited for.
    pub(super) unjoined: StreamList,
    /// The timelines of the setup, barrier and legacy streams, in that order.
    leaders: [OnceLock<&'static Timeline>; 3],
    // Dropped in this order: the channels go before the memory that they use.
    engines: [EngineChannels; 3],
    target: Target,
    notifiers: Vec<Arc<Notifier>>,
    trap_flag: OnceCell<TrapFlag>,
}

static ALL: Mutex<Vec<Weak<Scheduler>>, rank::Leaf> = Mutex::new(Vec::new());

impl Scheduler {
    pub fn new(gpu: &'static Gpu, context: Handle) -> Result<Arc<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let generation = gpu.generation();
        let environment = gpu.environment()?;
        let target = Target { generation, slots: Pool::new(gpu)? };
        let others = Self::all().iter().filter(|other| std::ptr::eq(other.gpu, gpu)).count();
        let mut channels = gpfifo::open_channels(gpu, others)?;

        let mut notifiers = Vec::new();
        for (engine, channels) in Engine::ALL.into_iter().zip(&mut channels) {
            for channel in channels {
                notifiers.push(channel.hw().notifier().clone());
                channel
                    .push(hw::SET_UP_WORDS, |push| generation.set_up(push, engine, &environment));
                channel.flush();
            }
        }

        let mut channels_of = |engine| {
            EngineChannels::new(engine, mem::take(&mut channels[engine as usize]), &target.slots)
        };
        let scheduler = Arc::new(Self {
            gpu,
            context,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            environment,
            error: AtomicU32::new(0),
            stopping: Mutex::new(()),
            abandoned: Mutex::default(),
            wait_policy: Mutex::default(),
            reporter: OnceLock::new(),
            busy: StreamList::new(0),
            unjoined: StreamList::new(1),
            leaders: Default::default(),
            engines: [
                channels_of(Engine::Compute)?,
                channels_of(Engine::Upload)?,
                channels_of(Engine::Download)?,
            ],
            target,
            notifiers,
            trap_flag: OnceCell::new(),
        });
        let mut all = ALL.lock();
        all.retain(|scheduler| scheduler.strong_count() > 0);
        all.push(Arc::downgrade(&scheduler));
        Ok(scheduler)
    }

    pub fn set_reporter(&self, reporter: Weak<dyn FaultReporter>) {
        self.reporter.get_or_init(|| reporter);
    }

    fn reporter(&self) -> Option<Arc<dyn FaultReporter>> {
        self.reporter.get()?.upgrade()
    }

    pub fn find_kernel_name(&self, entry: u64) -> Option<String> {
        self.reporter()?.kernel_name(entry)
    }

    pub fn kernel_name(&self, entry: u64) -> String {
        self.find_kernel_name(entry).unwrap_or_else(|| format!("{entry:#x}"))
    }

    /// A step in words, for a report.
    pub fn describe(&self, what: Summary) -> String {
        match what {
            Summary::Kernel { entry } => {
                format!("kernel {:?}", image::demangle(&self.kernel_name(entry)))
            }
            _ => what.to_string(),
        }
    }

    pub fn wait_policy(&self) -> WaitPolicy {
        *self.wait_policy.lock()
    }

    pub fn set_wait_policy(&self, policy: WaitPolicy) {
        *self.wait_policy.lock() = policy;
    }

    /// Registers a new stream's timeline if other streams wait for it implicitly.
    pub(super) fn introduce(&self, role: Role, timeline: &'static Timeline) {
        let place = [Role::Setup, Role::Barrier, Role::Legacy].iter().position(|&own| own == role);
        if let Some(place) = place {
            self.leaders[place].get_or_init(|| timeline);
        }
    }

    /// The timelines whose last step every step of such a stream waits for.
    #[inline]
    pub(super) fn leaders_of(&self, role: Role) -> impl Iterator<Item = &'static Timeline> {
        let count = match role {
            Role::Setup | Role::Barrier => 0,
            Role::Branch => 1,
            Role::Legacy | Role::NonBlocking => 2,
            Role::Blocking => 3,
        };
        self.leaders[..count].iter().filter_map(|leader| leader.get().copied())
    }

    /// `last_channels` are the ones that the step's stream used last.
    #[inline(always)]
    pub(super) fn submit(&self, last_channels: &mut [u8; 3], step: &Submission<'_>) -> bool {
        let engine = step.work.engine() as usize;
        self.engines[engine].submit(&self.target, &mut last_channels[engine], step)
    }

    /// What is complete when all the work queued in the context so far is.
    pub fn pending(&self) -> Marker {
        self.busy.last_steps()
    }

    /// As `pending`, for the streams of one green context.
    pub fn pending_in(&self, green_context: Handle) -> Marker {
        let streams = self.busy.streams();
        let own = streams.iter().filter(|own| own.partition.green_context == green_context);
        own.map(|stream| stream.last()).filter(|last| !last.is_reached()).collect()
    }

    /// All the work of the context, for the checker.
    pub fn as_awaited(&self) -> Awaited {
        Awaited::Context(self.id)
    }

    /// Whether the work that a wait was for is over. After a fault it is.
    pub fn has_waited(outcome: &Result<()>) -> bool {
        *outcome != Err(Error::Timeout)
    }

    pub fn synchronize(&self) -> Result<()> {
        check::watching(|| self.as_awaited(), || self.wait_until_idle(), Self::has_waited)
    }

    fn wait_until_idle(&self) -> Result<()> {
        let mut pending = self.pending();
        if self.status().is_err() {
            pending.merge(&self.abandoned.lock());
        }
        if pending.is_empty() {
            return self.finish_wait();
        }
        let policy = self.wait_policy();
        if policy == WaitPolicy::Block {
            for stream in self.busy.streams().iter().filter(|stream| !stream.last().is_reached()) {
                stream.lock_now().interrupt();
            }
        }
        self.wait_or_give_up(&pending, policy, |_| false)
    }

    /// Waits until `marker` is complete or the time limit passes. If the context fails, its streams
    /// skip to their ends, so this then waits only for their host functions.
    pub fn wait(&self, marker: Marker, policy: WaitPolicy) -> Result<()> {
        let outcome = self.wait_or_give_up(&marker, policy, |_| false);
        super::tell_complete(&marker);
        outcome
    }

    /// As `wait`, but also returns once `gives_up` says so of the time waited, and tells the checker nothing.
    pub fn wait_or_give_up(
        &self,
        marker: &Marker,
        policy: WaitPolicy,
        mut gives_up: impl FnMut(Duration) -> bool,
    ) -> Result<()> {
        lock::assert_may_wait();
        let mut backoff = None;
        let mut others_checked_at = Duration::ZERO;
        for &point in marker.points() {
            while !point.is_reached() {
                let Some(backoff) = &mut backoff else {
                    backoff = Some(Backoff::new(policy, self.gpu)?);
                    continue;
                };
                let waited = backoff.pause(|| point.is_reached());
                if self.check().is_err() && !matches!(point.timeline.owner(), Owner::Stream(_)) {
                    break;
                }
                if gives_up(waited) {
                    return self.status();
                }
                if waited > others_checked_at + CHECK_OTHERS_EVERY {
                    others_checked_at = waited;
                    Self::check_all();
                }
                if SETTINGS.wait_limit.is_some_and(|limit| waited > limit) && !point.is_reached() {
                    return Err(self.time_out(point, waited));
                }
            }
        }
        self.finish_wait()
    }

    fn finish_wait(&self) -> Result<()> {
        if SETTINGS.check_faults && self.status().is_ok() {
            self.examine(None);
        }
        self.check()
    }

    /// The sticky error, as far as it is known.
    #[inline]
    pub fn status(&self) -> Result<()> {
        match self.error.load(Ordering::Acquire) {
            0 => Ok(()),
            code => Err(Error::from_code(code).unwrap_or(Error::Unknown)),
        }
    }

    /// The sticky error, after a look at the channels' error notifiers and the trap handler's flag.
    pub fn check(&self) -> Result<()> {
        self.status()?;
        let xid = self.xid();
        if xid.is_some() || self.has_trapped() {
            self.examine(xid);
        }
        self.status()
    }

    fn xid(&self) -> Option<u32> {
        self.notifiers.iter().find_map(|notifier| notifier.error())
    }

    /// The word that the context's trap handler is to set.
    pub fn trap_flag(&self) -> Result<&TrapFlag> {
        self.trap_flag.get_or_try_init(|| TrapFlag::new(self.gpu))
    }

    fn has_trapped(&self) -> bool {
        self.trap_flag.get().is_some_and(TrapFlag::is_set)
    }

    fn read_fault(&self, xid: Option<u32>) -> Option<hw::Fault> {
        let mut cause = None;
        self.engines[Engine::Compute as usize].with_first(|channel| {
            cause = channel.hw().read_fault(xid);
        });
        cause
    }

    /// The trap handler has run, but the SMs show no error. Either the module has yet to record
    /// one, or the kernel executed a trap and no report will come.
    fn await_report(&self) -> hw::Fault {
        let started = Instant::now();
        while self.xid().is_none() && started.elapsed() < MAX_REPORT_DELAY {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.read_fault(self.xid()).unwrap_or_default()
    }

    pub(super) fn all() -> Vec<Arc<Self>> {
        ALL.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Lets every context notice its fault, which frees whoever waits for its work.
    pub(super) fn check_all() {
        for scheduler in Self::all() {
            let _ = scheduler.check();
        }
    }

    /// Asks the GPU what went wrong, and stops the context if anything did.
    #[cold]
    fn examine(&self, xid: Option<u32>) {
        let _stopping = self.stopping.lock();
        if self.status().is_err() {
            return;
        }
        let cause =
            self.read_fault(xid).or_else(|| self.has_trapped().then(|| self.await_report()));
        let Some(cause) = cause else { return };

        let history = self.entries(|_| true);
        let is_kernel =
            |entry: &HistoryEntry| matches!(entry.what, Summary::Kernel { .. } | Summary::Chain);
        let mut suspects: Vec<_> = history.iter().copied().filter(is_running).collect();
        if suspects.is_empty() {
            // The error has come after the kernel seemed to end.
            let mut ended: Vec<_> = history
                .iter()
                .filter(|entry| is_kernel(entry) && entry.done.is_reached())
                .collect();
            ended.sort_by_key(|entry| entry.done.step);
            let latest: BTreeMap<_, _> =
                ended.into_iter().map(|entry| (entry.stream, *entry)).collect();
            suspects.extend(latest.into_values());
        }
        let fault = Fault { cause, suspects, history };
        let error =
            self.reporter().map_or(fault.cause.error(), |reporter| reporter.explain(&fault));
        self.stop(error);
    }

    /// Makes `error` stick unless another already does, and ends all work without running it, so
    /// that nobody waits for it for ever.
    pub fn stop(&self, error: Error) {
        let _ = self.error.compare_exchange(0, error as u32, Ordering::AcqRel, Ordering::Acquire);
        // The GPU must be done with the timelines before the CPU moves them on.
        self.engines.iter().for_each(EngineChannels::close);
        for stream in self.busy.streams() {
            stream.abandon();
            self.abandoned.lock().add_pending(stream.last());
        }
        dispatcher::unpark_all();
        self.busy.drain();
        self.unjoined.drain();
    }

    fn entries(&self, is_wanted: impl Fn(&HistoryEntry) -> bool) -> Vec<HistoryEntry> {
        let streams = self.busy.streams();
        // A step that the dispatcher submits meanwhile is then seen twice, and not missed.
        let mut entries: Vec<_> =
            streams.iter().flat_map(|stream| stream.held_entries()).filter(&is_wanted).collect();
        self.engines.iter().for_each(|channels| channels.add_entries(&mut entries, &is_wanted));
        entries
    }

    /// The step of each stream that is next to end.
    pub(super) fn current_steps(&self) -> Vec<HistoryEntry> {
        self.entries(|entry| entry.done.is_current())
    }

    /// Reports who waits for what, in every context.
    #[cold]
    fn time_out(&self, awaited: Point, waited: Duration) -> Error {
        let mut lines = vec![format!("gave up after {waited:.1?} of waiting for {awaited:?}")];
        for scheduler in Self::all() {
            let current: BTreeMap<_, _> =
                scheduler.current_steps().into_iter().map(|entry| (entry.stream, entry)).collect();
            for stream in
                scheduler.busy.streams().iter().filter(|stream| !stream.last().is_reached())
            {
                // A host function that has been started is the only step that leaves no entry.
                let entry = current.get(&stream.id);
                let what = entry.map_or(Summary::HostFunction, |entry| entry.what);
                let what = scheduler.describe(what);
                lines.push(match entry.and_then(HistoryEntry::obstacle) {
                    Some(point) => format!("stream {}: {what} waits for {point:?}", stream.id),
                    None => format!("stream {}: is in {what}", stream.id),
                });
            }
            for channels in &scheduler.engines {
                channels.for_each(|channel| lines.extend(channel.hw().describe_if_busy()));
            }
        }
        Error::Timeout.report(lines.join("\n  "))
    }
}

fn is_running(entry: &HistoryEntry) -> bool {
    entry.done.is_current()
        && entry.obstacle().is_none()
        && !matches!(entry.what, Summary::Wait(_) | Summary::HostFunction)
}
