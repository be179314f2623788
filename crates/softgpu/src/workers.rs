//! The threads that play the GPU, one for each core. They are all alike: each steps the front end
//! under the model's lock, then moves pieces of copies and runs a slice of a kernel outside it.
//!
//! Nothing tells them of a doorbell, so while there is no work one of them keeps watch, at intervals
//! that grow with the time since the last activity. The others sleep until it finds work for them.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering;
use std::sync::{MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use crate::config::{CONFIG, fatal};
use crate::gpu::{Outcome, Piece};
use crate::model::{INSIDE, Model, Shared};

/// For this long after any activity, the watcher does not sleep at all.
const SPIN: Duration = Duration::from_micros(60);
/// After that it sleeps for this fraction of the time it has been idle,
const NAP_DIVISOR: u32 = 8;
/// within these bounds,
const MIN_NAP: Duration = Duration::from_micros(20);
const MAX_NAP: Duration = Duration::from_millis(3);
/// or this one, while kernels wait for each other or for the program.
const MAX_BUSY_NAP: Duration = Duration::from_micros(200);
const STACK_BYTES: usize = 8 << 20;

pub struct WorkerPool {
    pub paused: bool,
    started: bool,
    last_activity: Instant,
    /// The worker that keeps watch.
    watcher: Option<usize>,
    /// Workers that sleep until they are woken.
    sleepers: usize,
    /// Workers in the middle of a slice.
    busy: usize,
    /// Turns in a row in which a kernel only waited.
    waits_in_a_row: usize,
    /// Callers of `drain`, and how often the GPU has been seen to settle for them.
    drainers: usize,
    times_settled: u64,
}

impl Default for WorkerPool {
    fn default() -> Self {
        Self {
            paused: false,
            started: false,
            last_activity: Instant::now(),
            watcher: None,
            sleepers: 0,
            busy: 0,
            waits_in_a_row: 0,
            drainers: 0,
            times_settled: 0,
        }
    }
}

impl WorkerPool {
    /// A system call was made while there are channels: work is likely to follow.
    pub fn expect_work(&mut self, shared: &'static Shared) {
        if !std::mem::replace(&mut self.started, true) {
            start(shared);
        }
        let now = Instant::now();
        if now - self.last_activity > MIN_NAP * NAP_DIVISOR * 4 && !self.paused {
            shared.work.notify_all();
        }
        self.last_activity = self.last_activity.max(now - SPIN);
    }
}

/// The program's signals are not for these threads.
fn start(shared: &'static Shared) {
    let (starting, all_started) = mpsc::channel::<()>();
    // SAFETY: the sets are initialised before use, and the caller's mask is put back.
    unsafe {
        let [mut all, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        for index in 0..CONFIG.threads {
            let builder =
                std::thread::Builder::new().name("softgpu".into()).stack_size(STACK_BYTES);
            let starting = starting.clone();
            let work = move || {
                drop(starting);
                run_worker(shared, index)
            };
            if let (Err(error), 0) = (builder.spawn(work), index) {
                fatal(&format!("cannot start a thread: {error}"));
            }
        }
        crate::progress::start(shared, starting);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
    // Until a thread runs, only the model's heap points to its record. LeakSanitizer does not look
    // there, and would report the record if the program ended.
    let _ = all_started.recv();
}

/// A panic stops every channel, so that the program gets errors and does not wait for ever. If that
/// does not end the panics, nothing can serve the program any more.
fn run_worker(shared: &'static Shared, index: usize) {
    const MAX_PANICS: u32 = 8;
    for _ in 0..MAX_PANICS {
        let _ = catch_unwind(AssertUnwindSafe(|| Worker::new(shared, index).run()));
        shared.lock_for_worker().fail_after_panic();
    }
    fatal("the model keeps panicking");
}

/// Returns once nothing can advance without the program's help.
pub fn drain(shared: &'static Shared) {
    let mut model = shared.lock();
    if model.workers.started {
        model.workers.drainers += 1;
        model.workers.waits_in_a_row = 0;
        let before = model.workers.times_settled;
        shared.work.notify_all();
        model = shared
            .settled
            .wait_while(model, |model| model.workers.times_settled == before)
            .unwrap_or_else(PoisonError::into_inner);
        model.workers.drainers -= 1;
    }
}

type Guard = MutexGuard<'static, Model>;

struct Worker {
    shared: &'static Shared,
    index: usize,
    spare: Option<Box<sass::Cluster>>,
}

impl Worker {
    fn new(shared: &'static Shared, index: usize) -> Self {
        unsafe extern "C" {
            fn fesetenv(environment: *const libc::c_void) -> libc::c_int;
        }
        /// glibc's `FE_DFL_ENV`.
        const DEFAULT_ENVIRONMENT: isize = -1;
        INSIDE.set(true);
        // SAFETY: both change only this thread: it drops the program's rounding and flush-to-zero
        // modes, and asks that its short naps be short.
        unsafe {
            fesetenv(DEFAULT_ENVIRONMENT as _);
            libc::prctl(libc::PR_SET_TIMERSLACK, 1000 as libc::c_ulong);
        }
        Self { shared, index, spare: None }
    }

    fn run(&mut self) -> ! {
        let mut model = self.shared.lock_for_worker();
        loop {
            model = if model.workers.paused && model.workers.drainers == 0 {
                self.sleep(model)
            } else {
                self.work(model)
            };
        }
    }

    fn work(&mut self, mut model: Guard) -> Guard {
        let advanced = model.hardware.step();
        model.deliver_signals();
        if advanced {
            model.workers.last_activity = Instant::now();
            model.workers.waits_in_a_row = 0;
        }
        if !model.hardware.common.pieces.is_empty() {
            model = self.copy(model);
        }
        let all_wait = model.workers.waits_in_a_row >= model.hardware.common.grids.round_length();
        let task = if all_wait && !advanced { None } else { model.hardware.common.grids.take() };
        let Some(mut task) = task else {
            return if advanced { self.give_way(model) } else { self.rest(model, all_wait) };
        };
        let mut spare = self.spare.take();
        let (mut model, outcome) = self.unlocked(model, || task.run(&mut spare));
        self.spare = spare;
        if matches!(outcome, Outcome::Waiting) {
            model.workers.waits_in_a_row += 1;
        } else {
            model.workers.waits_in_a_row = 0;
            model.workers.last_activity = Instant::now();
        }
        model.hardware.end_turn(task, outcome);
        model.deliver_signals();
        model
    }

    fn copy(&self, mut model: Guard) -> Guard {
        let pieces = std::mem::take(&mut model.hardware.common.pieces);
        // A panic must not leave the worker counted as busy.
        let run = || catch_unwind(AssertUnwindSafe(|| pieces.into_iter().for_each(Piece::run)));
        let (model, outcome) = self.unlocked(model, run);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
        model
    }

    /// Does `work`, which does not panic, without the model's lock.
    fn unlocked<T>(&self, mut model: Guard, work: impl FnOnce() -> T) -> (Guard, T) {
        model.workers.watcher = None;
        if model.workers.sleepers != 0 && model.hardware.common.grids.could_use_help() {
            self.shared.work.notify_one();
        }
        model.workers.busy += 1;
        drop(model);
        let turn = self.shared.turns.read();
        let outcome = work();
        drop(turn);
        let mut model = self.lock_after_callers();
        model.workers.busy -= 1;
        (model, outcome)
    }

    fn lock_after_callers(&self) -> Guard {
        while self.shared.callers.load(Ordering::Relaxed) != 0 {
            std::thread::yield_now();
        }
        self.shared.lock_for_worker()
    }

    fn give_way(&self, model: Guard) -> Guard {
        drop(model);
        self.lock_after_callers()
    }

    /// There is nothing for this worker to do now. With `all_wait`, no kernel is getting anywhere.
    fn rest(&self, mut model: Guard, all_wait: bool) -> Guard {
        let is_delaying = model.hardware.common.unkind.is_delaying();
        let has_grids = !model.hardware.common.grids.is_empty();
        let workers = &mut model.workers;
        if workers.drainers != 0 && all_wait && workers.busy == 0 && !is_delaying {
            workers.times_settled += 1;
            self.shared.settled.notify_all();
        }
        // A busy worker looks at the front end after each slice.
        if workers.busy != 0 || *workers.watcher.get_or_insert(self.index) != self.index {
            return self.sleep(model);
        }
        workers.waits_in_a_row = 0;
        let idle = workers.last_activity.elapsed();
        if idle < SPIN {
            drop(model);
            (0..32).for_each(|_| std::hint::spin_loop());
            return self.lock_after_callers();
        }
        let max_nap = if has_grids || is_delaying { MAX_BUSY_NAP } else { MAX_NAP };
        let nap = (idle / NAP_DIVISOR).clamp(MIN_NAP, max_nap);
        self.shared.work.wait_timeout(model, nap).unwrap_or_else(PoisonError::into_inner).0
    }

    fn sleep(&self, mut model: Guard) -> Guard {
        model.workers.watcher.take_if(|watcher| *watcher == self.index);
        model.workers.sleepers += 1;
        let mut model = self.shared.work.wait(model).unwrap_or_else(PoisonError::into_inner);
        model.workers.sleepers -= 1;
        model
    }
}
