//! The file of `FERRULE_TRACE`: a timeline in Chrome's JSON format, which Perfetto opens.
//!
//! Each call's events are written before it returns, under a file lock, and put the closing brackets
//! back. So several processes can share a file, and it is valid and whole however they end.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, io, process};

use nv_trace::EMPTY_TIMELINE;
use serde_json::{Value, json};

use super::{Interest, set_interest};
use crate::lock::{Mutex, rank};

const TRAILER: &str = "\n]}\n";

static SINK: Mutex<Option<Sink>, rank::Leaf> = Mutex::new(None);

struct Sink {
    file: File,
    /// Each event is preceded by a comma and a newline.
    batch: String,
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
        Self::Thread(super::thread_id())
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

/// Nanoseconds on the clock of [`super::now`], on a track.
#[derive(Clone, Copy)]
pub struct Moment {
    pub track: Track,
    pub time: u64,
}

/// What a [`mark`] stands for.
#[derive(Clone, Copy)]
pub enum Phase {
    Instant,
    /// A range on the thread's own track, where ranges nest with its API calls.
    Push,
    Pop,
    /// A range on a track for this id. Ranges of one id nest.
    Start(u64),
    End(u64),
}

/// Starts tracing if the variable asks for it, unless this process has already. A forked child would
/// share its parent's lock on the file, so it opens its own.
pub fn start() {
    static STARTED_IN: AtomicU32 = AtomicU32::new(0);
    if STARTED_IN.swap(process::id(), Ordering::Relaxed) == process::id() {
        return;
    }
    let Some(path) =
        env::var_os("FERRULE_TRACE").filter(|path| !path.is_empty()).map(PathBuf::from)
    else {
        return;
    };
    let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).open(&path);
    // A clone never has the number of a closed standard stream.
    match file.and_then(|file| file.try_clone()) {
        Ok(file) => {
            *SINK.lock() = Some(Sink { file, batch: String::new(), arrows: 0 });
            let program = env::args_os().next().unwrap_or_default();
            let name = json!({"name": "process_name", "args": {"name": program.to_string_lossy()}});
            add("M", Moment { track: Track::this_thread(), time: 0 }, name);
            set_interest(Interest::FILE, Interest::FILE);
        }
        Err(error) => log::error!("cannot write the trace to {path:?}: {error}"),
    }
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

/// Adds one end of a range, or a single moment, that the program has marked on this thread.
pub fn mark(category: &str, name: &str, phase: Phase, details: Value) {
    let mut event = json!({"cat": category, "name": name, "args": details});
    if let Phase::Start(id) | Phase::End(id) = phase {
        event["id2"] = json!({"local": format!("{id:#x}")});
    }
    let letter = match phase {
        Phase::Instant => "i",
        Phase::Push => "B",
        Phase::Pop => "E",
        Phase::Start(_) => "b",
        Phase::End(_) => "e",
    };
    add(letter, Moment { track: Track::this_thread(), time: super::now() }, event);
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

pub fn flush() {
    let mut sink = SINK.lock();
    if let Some(Err(error)) = sink.as_mut().map(Sink::write) {
        log::error!("the trace ends here: {error}");
        set_interest(Interest::FILE, Interest::empty());
        *sink = None;
    }
}

impl Sink {
    fn write(&mut self) -> io::Result<()> {
        let batch = std::mem::take(&mut self.batch);
        let Some(events) = batch.strip_prefix(",\n") else { return Ok(()) };
        while let Err(error) = self.file.lock() {
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        let written = self.append(events);
        self.file.unlock().and(written)
    }

    fn append(&self, events: &str) -> io::Result<()> {
        let mut length = self.file.metadata()?.len();
        if length == 0 {
            self.file.write_all_at(EMPTY_TIMELINE.as_bytes(), 0)?;
            length = EMPTY_TIMELINE.len() as u64;
        }
        // The byte before the trailer tells whether the list has events yet.
        let (mut ending, end) =
            ([0; 1 + TRAILER.len()], length.saturating_sub(TRAILER.len() as u64));
        let is_read = self.file.read_exact_at(&mut ending, end.saturating_sub(1)).is_ok();
        if !is_read || !ending.ends_with(TRAILER.as_bytes()) {
            return Err(io::Error::other("FERRULE_TRACE names a file that holds something else"));
        }
        let comma = if ending[0] == b'[' { "" } else { "," };
        let text = format!("{comma}\n{events}{TRAILER}");
        self.file.write_all_at(text.as_bytes(), end).or_else(|error| {
            // On a full disk, the part that was written must go again.
            self.file.set_len(length)?;
            self.file.write_all_at(TRAILER.as_bytes(), end).and(Err(error))
        })
    }
}
