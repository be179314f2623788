//! The driver's own threads. The dispatcher polls the streams that hold work on the host, and
//! sleeps when there are none. Workers run host functions; there is one for each function that is
//! running, so one that blocks holds up only its own stream. A program that needs neither has none.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Scheduler, Stream};
use crate::error::{Error, Result};

/// The dispatcher polls without sleeping for this long after anything has moved.
const EAGER_FOR: Duration = Duration::from_micros(100);
/// After that it naps for this share of the time since, up to a limit.
const NAP_SHARE: u32 = 8;
const LONGEST_NAP: Duration = Duration::from_millis(2);
const WORKER_RETIRES_AFTER: Duration = Duration::from_secs(2);

struct Inbox {
    is_started: bool,
    has_news: bool,
    streams: Vec<Arc<Stream>>,
}

static INBOX: Mutex<Inbox> =
    Mutex::new(Inbox { is_started: false, has_news: false, streams: Vec::new() });
static NEWS: Condvar = Condvar::new();

/// Has the dispatcher visit a stream until it holds nothing.
pub(super) fn watch(stream: Arc<Stream>) -> Result<()> {
    let mut inbox = INBOX.lock();
    if !inbox.is_started {
        spawn("ferrule-dispatch", dispatch)?;
        inbox.is_started = true;
    }
    inbox.streams.push(stream);
    wake(inbox);
    Ok(())
}

fn wake(mut inbox: MutexGuard<'_, Inbox>) {
    inbox.has_news = true;
    NEWS.notify_one();
}

fn spawn(name: &str, body: fn()) -> Result<()> {
    let spawned = thread::Builder::new().name(name.into()).stack_size(8 << 20).spawn(body);
    spawned
        .map(drop)
        .map_err(|error| Error::OperatingSystem.report(format_args!("no thread: {error}")))
}

fn dispatch() {
    let mut streams: Vec<Arc<Stream>> = Vec::new();
    let mut last_movement = Instant::now();
    loop {
        let mut inbox = INBOX.lock();
        let quiet_for = last_movement.elapsed();
        if streams.is_empty() {
            NEWS.wait_while(&mut inbox, |inbox| inbox.streams.is_empty());
        } else if !inbox.has_news && quiet_for > EAGER_FOR {
            NEWS.wait_for(&mut inbox, LONGEST_NAP.min(quiet_for / NAP_SHARE));
        }
        let mut has_moved = std::mem::take(&mut inbox.has_news);
        streams.append(&mut inbox.streams);
        drop(inbox);

        streams.retain(|stream| {
            let visit = stream.advance();
            has_moved |= visit.has_moved;
            visit.has_more
        });
        if has_moved {
            last_movement = Instant::now();
        } else {
            Scheduler::check_all();
            thread::yield_now();
        }
    }
}

type Job = Box<dyn FnOnce() + Send>;

struct Workers {
    jobs: VecDeque<Job>,
    idle: usize,
}

static WORKERS: Mutex<Workers> = Mutex::new(Workers { jobs: VecDeque::new(), idle: 0 });
static JOB_ADDED: Condvar = Condvar::new();

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Whether the caller is a host function, which may make only a few calls.
#[inline]
pub fn in_host_function() -> bool {
    IS_WORKER.get()
}

/// Runs a job on a worker, without waiting for any other job.
pub fn run(job: impl FnOnce() + Send + 'static) {
    let mut workers = WORKERS.lock();
    workers.jobs.push_back(Box::new(job));
    if workers.jobs.len() <= workers.idle {
        JOB_ADDED.notify_one();
    } else {
        // A failure has been reported, and the job falls to the next worker that is free.
        let _ = spawn("ferrule-host-fn", work);
    }
}

fn work() {
    IS_WORKER.set(true);
    let mut workers = WORKERS.lock();
    loop {
        while let Some(job) = workers.jobs.pop_front() {
            MutexGuard::unlocked(&mut workers, || {
                job();
                wake(INBOX.lock());
            });
        }
        workers.idle += 1;
        let waited = JOB_ADDED.wait_for(&mut workers, WORKER_RETIRES_AFTER);
        workers.idle -= 1;
        if waited.timed_out() && workers.jobs.is_empty() {
            return;
        }
    }
}
