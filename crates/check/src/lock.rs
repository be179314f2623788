//! A lock that the program's signal handlers may need.
//!
//! A handler that touches pinned memory, or only calls `write`, enters the checker. Had it interrupted the
//! holder of the lock, it would wait for itself. So a thread takes no such signal while it holds this one.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

/// Blocks signals until it is dropped. It has the thread's mask from before.
struct Postponement(libc::sigset_t);

impl Postponement {
    fn new() -> Self {
        /// A thread that causes one of these while it is blocked is killed.
        const SYNCHRONOUS: [libc::c_int; 5] =
            [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];
        // SAFETY: zeros are a valid set, and only this thread's mask changes.
        unsafe {
            let [mut blocked, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
            libc::sigfillset(&mut blocked);
            SYNCHRONOUS.into_iter().for_each(|signal| _ = libc::sigdelset(&mut blocked, signal));
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
            Self(before)
        }
    }
}

impl Drop for Postponement {
    fn drop(&mut self) {
        // SAFETY: the set is valid, and is this thread's, since a guard cannot be sent to another.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

#[derive(Default)]
pub struct SignalSafeMutex<T>(Mutex<T>);

/// Its fields are dropped in their order, so the lock is free when a postponed signal arrives.
pub struct Guard<'a, T> {
    held: MutexGuard<'a, T>,
    _signals: Postponement,
}

impl<T> SignalSafeMutex<T> {
    pub fn lock(&self) -> Guard<'_, T> {
        let _signals = Postponement::new();
        Guard { held: self.0.lock(), _signals }
    }

    pub fn try_lock_for(&self, limit: Duration) -> Option<Guard<'_, T>> {
        let _signals = Postponement::new();
        Some(Guard { held: self.0.try_lock_for(limit)?, _signals })
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.held
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.held
    }
}
