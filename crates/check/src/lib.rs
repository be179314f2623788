//! Finds bugs in the programs that run on the soft GPU. `docs/check.md` says which, and how.
//!
//! It has two sources. The driver's [`Note`]s say what the program allocated and ordered, as each call is
//! made. Kernels run later, on the model's threads, and a [`ClusterCheck`] observes them.
//!
//! | Module | Job |
//! |---|---|
//! | `program` | takes the notes, and ends each operation once its semaphore shows that it has run |
//! | `order` | happens-before between operations: kernels, copies, frees, and the host's accesses |
//! | `memory` | allocations, and what is remembered of each byte |
//! | `kernel` | all that happens within one launch |
//! | `tripwire` | notices the host's accesses to pinned and managed memory |
//! | `report` | turns what was seen into findings |
//! | `lock` | keeps the program's signal handlers from waiting for their own thread |
//!
//! [`Checker::program`] is the outermost lock. The others are taken one at a time.

mod kernel;
mod lock;
mod memory;
mod order;
mod program;
mod report;
mod transfer;
mod tripwire;

use std::fs::File;
use std::sync::{Arc, OnceLock};

pub use check_abi::Note;
pub use check_log::{Check, Suppressions};
use parking_lot::{Mutex, RwLock};

use self::kernel::Stamps;
pub use self::kernel::{ClusterCheck, Launch};
use self::lock::SignalSafeMutex;
use self::memory::Causes;
use self::order::Gates;
use self::program::Program;
use self::report::Reporter;
pub use self::tripwire::{has_tripwires, system_call_uses};

pub struct Settings {
    pub checks: Vec<Check>,
    pub suppressions: Suppressions,
    /// Open for appending. Without it, findings go to stderr.
    pub log: Option<File>,
}

pub struct Checker {
    /// A forked child has a copy of the checker, but none of its GPU's work.
    pid: u32,
    checks: Vec<Check>,
    program: SignalSafeMutex<Program>,
    gates: RwLock<Gates>,
    stamps: RwLock<Stamps>,
    causes: Mutex<Causes>,
    reporter: Reporter,
}

static CHECKER: OnceLock<Checker> = OnceLock::new();

/// Only for code that runs on behalf of a checker that has been started.
fn checker() -> &'static Checker {
    CHECKER.get().expect("the checker has been started")
}

impl Checker {
    /// Turns checking on for the process. Later calls change nothing.
    pub fn start(settings: impl FnOnce() -> Settings) -> &'static Self {
        CHECKER.get_or_init(|| {
            let Settings { checks, suppressions, log } = settings();
            Self {
                pid: std::process::id(),
                checks,
                program: SignalSafeMutex::default(),
                gates: RwLock::default(),
                stamps: RwLock::default(),
                causes: Mutex::default(),
                reporter: Reporter::new(suppressions, log),
            }
        })
    }

    #[inline]
    pub fn get() -> Option<&'static Self> {
        CHECKER.get()
    }

    fn is_on(&self, check: Check) -> bool {
        self.checks.contains(&check)
    }

    /// They come from unwritten memory, and from shuffles that read an absent lane.
    fn follows_undefined_values(&self) -> bool {
        self.is_on(Check::Uninitialised) || self.is_on(Check::Barriers)
    }

    fn is_forked(&self) -> bool {
        self.pid != std::process::id()
    }

    /// # Safety
    /// A timeline that a note names must be the address of a 32-bit semaphore that is never freed. An
    /// allocation of the kind `Host` must be readable and writable, and share no page with other data.
    pub unsafe fn hear(&self, note: &Note<'_>) {
        program::hear(note);
    }

    /// The launch whose end releases `payload` at `semaphore`, if that is one of the program's.
    pub fn launch(&self, semaphore: u64, payload: u32, grid: &sass::Grid) -> Option<Arc<Launch>> {
        self.program.lock().start_kernel(semaphore, payload, grid)
    }

    /// The process is at its very end.
    pub fn finish(&self) {
        if !self.is_forked() {
            program::wait_for_queued_work();
            self.program.lock().report_leaks();
        }
    }
}
