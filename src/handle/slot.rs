//! The lock-free part of a table: one slot, which is read while it is emptied and filled again.

use super::sync::{Arc, ArcSwapOption, AtomicU64, Guard, Ordering};

/// No handle is 0.
const VACANT: u64 = 0;

pub struct Slot<T> {
    handle: AtomicU64,
    object: ArcSwapOption<T>,
}

impl<T> Slot<T> {
    pub fn vacant() -> Self {
        Self { handle: AtomicU64::new(VACANT), object: ArcSwapOption::empty() }
    }

    pub fn handle(&self) -> u64 {
        self.handle.load(Ordering::Acquire)
    }

    /// Gives a vacant slot a handle that it has never had.
    pub fn assign(&self, handle: u64) {
        self.handle.store(handle, Ordering::Release);
    }

    pub fn swap(&self, object: Option<Arc<T>>) -> Option<Arc<T>> {
        self.object.swap(object)
    }

    /// The guard holds an object.
    #[inline]
    pub fn find(&self, handle: u64) -> Option<Guard<Option<Arc<T>>>> {
        let object = self.object.load();
        // Checked last: the handle changes before the object does.
        (object.is_some() && self.handle() == handle).then_some(object)
    }

    /// Empties the slot if it has this handle. Of two threads that race, one gets `Some`.
    pub fn vacate(&self, handle: u64) -> Option<Option<Arc<T>>> {
        self.handle.compare_exchange(handle, VACANT, Ordering::AcqRel, Ordering::Relaxed).ok()?;
        Some(self.swap(None))
    }
}
