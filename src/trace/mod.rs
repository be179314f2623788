//! What a traced program does, and who listens: the file of `FERRULE_TRACE`, or a profiler through
//! CUPTI. While nobody does, each place that could report tests one flag.

mod file;
pub mod operation;
pub mod resource;
pub mod sanitizer;

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicU8, Ordering};

pub use self::file::{Moment, Phase, Track, arrow, flush, mark, name_track, span, start};
use crate::lock::{Mutex, rank};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Interest: u8 {
        /// The file takes everything.
        const FILE = 1;
        const KERNELS = 1 << 1;
        const COPIES = 1 << 2;
        const FILLS = 1 << 3;
        /// A profiler wants to hear of API calls, if only to number them.
        const CALLS = 1 << 4;
        /// ThreadSanitizer needs to hear of API calls.
        const SANITIZER = 1 << 5;
        /// The soft GPU's checker, which `check` speaks to.
        const CHECKER = 1 << 6;

        const OPERATIONS = Self::KERNELS.bits() | Self::COPIES.bits() | Self::FILLS.bits();
        const PROFILER = Self::OPERATIONS.bits() | Self::CALLS.bits();
    }
}

static INTEREST: AtomicU8 = AtomicU8::new(0);

/// Whether anyone listens to any of `these`.
#[inline]
pub fn wants(these: Interest) -> bool {
    INTEREST.load(Ordering::Relaxed) & these.bits() != 0
}

/// Whether the GPU's work is being timed.
#[inline]
pub fn is_on() -> bool {
    wants(Interest::FILE.union(Interest::OPERATIONS))
}

/// Replaces the flags of `among` with `wanted`. It takes no lock, so a forked child may call it.
pub fn set_interest(among: Interest, wanted: Interest) {
    let replace = |old: u8| Some(old & !among.bits() | wanted.bits());
    let _ = INTEREST.fetch_update(Ordering::Relaxed, Ordering::Relaxed, replace);
}

/// Nanoseconds on a clock that all processes share.
pub fn now() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC)
}

pub fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a timespec.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A time of [`now`], and what another clock showed then. A thread can be preempted between two
/// readings, so this takes the quickest of several tries.
pub fn compare_clock<E>(mut read: impl FnMut() -> Result<u64, E>) -> Result<(u64, u64), E> {
    const TRIES: usize = 5;
    let mut best = (u64::MAX, (0, 0));
    for _ in 0..TRIES {
        let (before, other, after) = (now(), read()?, now());
        best = best.min((after - before, (before.midpoint(after), other)));
    }
    Ok(best.1)
}

/// A copy of a name that lasts, for a profiler or a program to keep as long as it likes.
pub fn intern(name: &[u8]) -> &'static CStr {
    static NAMES: Mutex<BTreeSet<&'static CStr>, rank::Leaf> = Mutex::new(BTreeSet::new());
    let (name, mut names) = (CString::new(name).unwrap_or_default(), NAMES.lock());
    names.get(&*name).copied().unwrap_or_else(|| {
        let kept = &*Box::leak(name.into_boxed_c_str());
        names.insert(kept);
        kept
    })
}

/// The thread's id for Linux. glibc has a function for it only from 2.30 on.
pub fn thread_id() -> i32 {
    // SAFETY: this call has no requirements.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}
