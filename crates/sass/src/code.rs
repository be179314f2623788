//! Decoded code, by GPU address.

use std::sync::atomic::{AtomicU64, Ordering};

/// The instruction cache of one address space, shared by all threads.
#[derive(Default)]
pub struct CodeCache {
    epoch: AtomicU64,
}

impl CodeCache {
    /// Makes later turns see the code that is in memory now. It is cheap: unchanged pages are
    /// compared, not decoded again.
    pub fn invalidate(&self) {
        self.epoch.fetch_add(1, Ordering::Release);
    }
}
