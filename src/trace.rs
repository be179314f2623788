//! The file of `FERRULE_TRACE`: a timeline in Chrome's JSON format, which Perfetto opens.
//!
//! Events are added in batches under a file lock, and each batch puts the closing brackets back.
//! So several processes can share a file, and it is valid even if one of them is killed.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, io, process};

use parking_lot::Mutex;
use serde_json::{Value, json};

const HEADER: &str = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n";
const TRAILER: &str = "\n]}\n";
const BATCH_BYTES: usize = 256 << 10;
const BATCH_NANOSECONDS: u64 = 200_000_000;

static IS_ON: AtomicBool = AtomicBool::new(false);
static SINK: Mutex<Option<Sink>> = Mutex::new(None);

struct Sink {
    file: File,
    /// Each event is preceded by a comma and a newline.
    batch: String,
    written_at: u64,
    arrows: u64,
}

/// A row of the timeline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Track {
    Thread(i32),
    Stream(u64),
}

impl Track {
    pub fn this_thread() -> Self {
        // SAFETY: this call has no requirements.
        Self::Thread(unsafe { libc::gettid() })
    }

    /// Streams are shown as threads, with ids that Linux never gives out.
    fn thread_id(self) -> u64 {
        const FIRST_STREAM: u64 = 10_000_000;
        match self {
            Self::Thread(id) => id as u64,
            Self::Stream(id) => FIRST_STREAM + id,
        }
    }
}

/// Nanoseconds on the clock of [`now`], on a track.
#[derive(Clone, Copy)]
pub struct Moment {
    pub track: Track,
    pub time: u64,
}

#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// Nanoseconds on a clock that all processes share.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Starts tracing if the variable asks for it.
pub fn start() {
    let Some(path) =
        env::var_os("FERRULE_TRACE").filter(|path| !path.is_empty()).map(PathBuf::from)
    else {
        return;
    };
    match OpenOptions::new().read(true).write(true).create(true).truncate(false).open(&path) {
        Ok(file) => {
            *SINK.lock() = Some(Sink { file, batch: String::new(), written_at: now(), arrows: 0 });
            let program = env::args_os().next().unwrap_or_default();
            let name = json!({"name": "process_name", "args": {"name": program.to_string_lossy()}});
            add("M", Moment { track: Track::this_thread(), time: 0 }, name);
            IS_ON.store(true, Ordering::Relaxed);
        }
        Err(error) => log::error!("cannot write the trace to {path:?}: {error}"),
    }
}

/// Takes no lock, so a forked child may call it.
pub fn stop() {
    IS_ON.store(false, Ordering::Relaxed);
}

fn add(phase: &str, at: Moment, mut event: Value) {
    event["ph"] = phase.into();
    event["pid"] = process::id().into();
    event["tid"] = at.track.thread_id().into();
    event["ts"] = microseconds(at.time).into();
    if let Some(sink) = SINK.lock().as_mut() {
        sink.batch += &format!(",\n{event}");
    }
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

pub fn name_track(track: Track, name: &str) {
    add("M", Moment { track, time: 0 }, json!({"name": "thread_name", "args": {"name": name}}));
}

/// Without an `end`, the span stays open.
pub fn span(category: &str, name: &str, start: Moment, end: Option<u64>, details: Value) {
    let mut event = json!({"cat": category, "name": name, "args": details});
    let Some(end) = end else { return add("B", start, event) };
    event["dur"] = microseconds(end.saturating_sub(start.time)).into();
    add("X", start, event);
}

/// Joins the spans that enclose two moments.
pub fn arrow(from: Moment, to: Moment) {
    let Some(count) = SINK.lock().as_mut().map(|sink| {
        sink.arrows += 1;
        sink.arrows
    }) else {
        return;
    };
    // Unique across processes, and still exact as a JavaScript number.
    let id = u64::from(process::id()) << 30 | count;
    add("s", from, json!({"cat": "wait", "name": "wait", "id": id}));
    add("f", to, json!({"cat": "wait", "name": "wait", "id": id, "bp": "e"}));
}

/// Whether enough has gathered, or enough time has passed, for a `flush`.
pub fn is_flush_due() -> bool {
    let is_due =
        |sink: &Sink| sink.batch.len() > BATCH_BYTES || now() > sink.written_at + BATCH_NANOSECONDS;
    SINK.lock().as_ref().is_some_and(is_due)
}

pub fn flush() {
    let mut sink = SINK.lock();
    if let Some(Err(error)) = sink.as_mut().map(Sink::write) {
        log::error!("the trace ends here: {error}");
        stop();
        *sink = None;
    }
}

impl Sink {
    fn write(&mut self) -> io::Result<()> {
        self.written_at = now();
        let batch = std::mem::take(&mut self.batch);
        let Some(events) = batch.strip_prefix(",\n") else { return Ok(()) };
        self.file.lock()?;
        let written = self.append(events);
        self.file.unlock().and(written)
    }

    fn append(&self, events: &str) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        if length == 0 {
            return self.file.write_all_at(format!("{HEADER}{events}{TRAILER}").as_bytes(), 0);
        }
        let (mut ending, end) = ([0; TRAILER.len()], length.saturating_sub(TRAILER.len() as u64));
        if self.file.read_exact_at(&mut ending, end).is_err() || ending != TRAILER.as_bytes() {
            return Err(io::Error::other("FERRULE_TRACE names a file that holds something else"));
        }
        self.file.write_all_at(format!(",\n{events}{TRAILER}").as_bytes(), end)
    }
}
