//! Turns what was seen into findings: names the places, folds repeats, and writes the log.

mod code;
mod stack;

use std::cell::Cell;
use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::sync::Arc;

use check_abi::Role;
use check_log::{Detail, Entry, Finding, Frame, Kind, Suppressions, bare_name, brief_name};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHasher};

pub use self::code::{Code, CodeView};
pub use self::stack::Stack;
use self::stack::is_users;
use crate::checker;
use crate::kernel::Kernel;
use crate::memory::Identity;
use crate::order::{Operation, TimelineId};

/// A thread of a kernel, at one instruction.
#[derive(Clone)]
pub struct Thread {
    pub kernel: Arc<Kernel>,
    pub block: [u32; 3],
    /// `None` for a bulk copy that has ended, which no longer belongs to one.
    pub thread: Option<[u32; 3]>,
    pub pc: u64,
}

/// Someone who has a part in a finding.
#[derive(Clone)]
pub enum Party {
    Thread(Thread),
    Kernel(Arc<Kernel>),
    Operation(Arc<Operation>),
    Call(Stack),
}

impl From<Thread> for Party {
    fn from(thread: Thread) -> Self {
        Self::Thread(thread)
    }
}

/// What parties that repeat each other have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Likeness {
    /// A kernel and its lines. An unrolled loop has many instructions, so offsets do not count.
    Device(String, Vec<Frame>),
    Host(Stack),
}

impl Party {
    fn kernel(&self) -> Option<&Arc<Kernel>> {
        match self {
            Self::Thread(Thread { kernel, .. }) | Self::Kernel(kernel) => Some(kernel),
            Self::Operation(_) | Self::Call(_) => None,
        }
    }

    fn operation(&self) -> Option<&Operation> {
        match self {
            Self::Operation(operation) => Some(operation),
            _ => self.kernel().map(|kernel| &*kernel.operation),
        }
    }

    fn frames(&self) -> Vec<Frame> {
        match self {
            Self::Thread(Thread { kernel, pc, .. }) => kernel.code.frames(*pc),
            Self::Kernel(kernel) => launch_frames(kernel),
            Self::Operation(operation) => operation.stack.frames(),
            Self::Call(stack) => stack.frames(),
        }
    }

    fn likeness(&self) -> Likeness {
        match self {
            Self::Thread(Thread { kernel, .. }) => {
                let lines = self.frames().into_iter().filter(|frame| frame.line.is_some());
                Likeness::Device(kernel.symbol().into(), lines.collect())
            }
            Self::Kernel(kernel) => Likeness::Device(kernel.symbol().into(), Vec::new()),
            Self::Operation(operation) => Likeness::Host(operation.stack.clone()),
            Self::Call(stack) => Likeness::Host(stack.clone()),
        }
    }

    fn describe(&self, verb: &str) -> Detail {
        let tuple = |[x, y, z]: [u32; 3]| format!("({x},{y},{z})");
        let what = match self {
            Self::Thread(Thread { kernel, block, thread, .. }) => {
                let who = thread.map_or("a bulk copy".into(), |it| format!("thread {}", tuple(it)));
                format!(
                    "{verb} by {who} of block {} in {}",
                    tuple(*block),
                    brief_name(&kernel.name())
                )
            }
            Self::Kernel(kernel) => {
                format!(
                    "{verb} by {}, launched{}",
                    brief_name(&kernel.name()),
                    on_stream(&kernel.operation)
                )
            }
            Self::Operation(operation) => format!("{verb}{}", on_stream(operation)),
            Self::Call(_) => verb.into(),
        };
        Detail { what, frames: self.frames() }
    }
}

fn on_stream(operation: &Operation) -> String {
    match operation.stream {
        None => String::new(),
        Some(stream) if stream.role == Role::Legacy => " on the default stream".into(),
        Some(stream) if stream.role == Role::Internal => " by a graph or a kernel".into(),
        Some(stream) => format!(" on stream {}", stream.id),
    }
}

/// Without the function of the kernel's own name that nvcc makes for the host.
fn launch_frames(kernel: &Kernel) -> Vec<Frame> {
    let (mut frames, name) = (kernel.operation.stack.frames(), bare_name(&kernel.name()));
    let is_stub = |frame: &Frame| frame.function.as_deref().is_some_and(|it| bare_name(it) == name);
    frames.drain(..usize::from(frames.first().is_some_and(is_stub)));
    frames
}

/// A finding in the making. Its first party is the one most to blame.
#[must_use]
pub struct Report {
    kind: Kind,
    message: String,
    parties: Vec<(String, Party)>,
    /// How many of the parties tell it from other findings.
    distinguishing: usize,
    history: Vec<(&'static str, Stack)>,
}

impl Report {
    pub fn new(kind: Kind, message: String) -> Self {
        Self { kind, message, parties: Vec::new(), distinguishing: usize::MAX, history: Vec::new() }
    }

    pub fn party(mut self, verb: impl Into<String>, party: impl Into<Party>) -> Self {
        self.parties.push((verb.into(), party.into()));
        self
    }

    pub fn folded_by_first(self) -> Self {
        Self { distinguishing: 1, ..self }
    }

    pub fn memory(mut self, identity: &Arc<Identity>) -> Self {
        self.history.push(("allocated", identity.stack.clone()));
        self
    }

    pub fn freed(mut self, stack: &Stack) -> Self {
        self.history.push(("freed", stack.clone()));
        self
    }

    pub fn send(self) {
        if checker().is_on(self.kind.check()) {
            IS_REPORTING.set(true);
            checker().reporter.take(&self);
            IS_REPORTING.set(false);
        }
    }

    fn finding(&self) -> Finding {
        let mut details = Vec::from_iter(self.parties.iter().map(|(verb, it)| it.describe(verb)));
        let is_line = |frame: &&Frame| frame.line.is_some();
        let lines = || details.iter().flat_map(|detail| &detail.frames).filter(is_line);
        let blamed = lines().find(|it| it.file.as_deref().is_some_and(is_users));
        let Frame { file, line, .. } = blamed.or(lines().next()).cloned().unwrap_or_default();

        // The order of two sides depends on timing, and a sum does not.
        let sides = self.parties.iter().zip(&details).take(self.distinguishing);
        let fingerprint = sides.fold(hash(self.kind.to_string()), |sum, ((_, party), detail)| {
            sum.wrapping_add(match party.likeness() {
                Likeness::Host(_) => hash(&detail.frames),
                on_device => hash(on_device),
            })
        });

        let mut launched: Vec<&Arc<Kernel>> = Vec::new();
        for (_, party) in &self.parties {
            if let Party::Thread(Thread { kernel, .. }) = party
                && launched.iter().all(|known| !Arc::ptr_eq(known, kernel))
            {
                launched.push(kernel);
            }
        }
        details.extend(launched.iter().map(|kernel| {
            let which =
                if launched.len() > 1 { brief_name(&kernel.name()) + " " } else { String::new() };
            let what = format!("{which}launched{}", on_stream(&kernel.operation));
            Detail { what, frames: launch_frames(kernel) }
        }));
        let history = self.history.iter();
        details
            .extend(history.map(|(what, at)| Detail { what: (*what).into(), frames: at.frames() }));
        Finding {
            kind: self.kind,
            message: self.message.clone(),
            kernel: self.parties.iter().find_map(|(_, party)| Some(party.kernel()?.name())),
            file,
            line,
            details,
            fingerprint: format!("{fingerprint:016x}"),
        }
    }

    fn is_suppressed(&self, finding: &Finding, suppressions: &Suppressions) -> bool {
        let kernels = self.parties.iter().filter_map(|(_, party)| party.kernel());
        let kernels = kernels.flat_map(|kernel| [kernel.name(), kernel.symbol().into()]);
        let frames = finding.details.iter().flat_map(|detail| &detail.frames);
        let mut names = kernels.chain(frames.filter_map(|frame| frame.function.clone()));
        names.any(|name| suppressions.covers(self.kind, &name))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = FxHasher::default();
    value.hash(&mut hasher);
    hasher.finish()
}

thread_local! {
    static IS_REPORTING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the thread's system calls are the checker's own.
pub fn is_reporting() -> bool {
    IS_REPORTING.get()
}

struct Known {
    /// `None` if it is suppressed.
    id: Option<u64>,
    /// The operation in which it last came up.
    last: Option<(TimelineId, u64)>,
}

pub struct Reporter {
    suppressions: Suppressions,
    log: Option<File>,
    known: Mutex<FxHashMap<(Kind, u64), Known>>,
}

impl Reporter {
    pub fn new(suppressions: Suppressions, log: Option<File>) -> Self {
        Self { suppressions, log, known: Mutex::default() }
    }

    fn take(&self, report: &Report) {
        let parties = report.parties.iter().map(|(_, party)| party);
        let likenesses = parties.clone().take(report.distinguishing).map(|it| hash(it.likeness()));
        let key = (report.kind, likenesses.fold(0, u64::wrapping_add));
        let moments = parties.filter_map(|party| Some(&party.operation()?.moment));
        let now = moments.map(|moment| (moment.timeline, moment.step)).max();
        let (pid, mut known) = (std::process::id(), self.known.lock());
        let entry = match known.get_mut(&key) {
            Some(Known { id: None, .. }) => return,
            Some(Known { id: Some(id), last }) => {
                if now.is_some() && std::mem::replace(last, now) == now {
                    return;
                }
                Entry::Repeat { pid, id: *id, repeats: 1 }
            }
            None => {
                let finding = report.finding();
                let is_wanted = !report.is_suppressed(&finding, &self.suppressions);
                let id = is_wanted.then_some(known.len() as u64);
                known.insert(key, Known { id, last: now });
                let Some(id) = id else { return };
                Entry::First { pid, id, text: finding.to_string(), finding }
            }
        };
        self.write(&entry);
    }

    /// In one write, so that processes can share a log.
    fn write(&self, entry: &Entry) {
        let is_logged = self
            .log
            .as_ref()
            .is_some_and(|mut log| log.write_all(entry.to_line().as_bytes()).is_ok());
        if let (false, Entry::First { text, .. }) = (is_logged, entry) {
            // With stderr gone too, nobody is left to tell.
            let _ = std::io::stderr().write_all(format!("softgpu: {text}\n").as_bytes());
        }
    }
}
