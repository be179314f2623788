//! The driver's lock-free protocols, compiled again over loom's atomics and run in every
//! interleaving that the memory model allows.

use loom::sync::atomic::{self, AtomicU32, AtomicU64, Ordering};
use loom::thread;
use std::sync::Arc;

#[path = "../src/marker/count.rs"]
mod count;
#[path = "../src/handle/slot.rs"]
mod slot;

/// What `slot` builds on. arc-swap promises to behave like a lock around an `Arc`.
mod sync {
    pub use loom::sync::atomic::{AtomicU64, Ordering};
    pub use std::sync::Arc;

    pub type Guard<T> = T;

    pub struct ArcSwapOption<T>(loom::sync::Mutex<Option<Arc<T>>>);

    impl<T> ArcSwapOption<T> {
        pub fn empty() -> Self {
            Self(loom::sync::Mutex::new(None))
        }

        pub fn load(&self) -> Option<Arc<T>> {
            self.0.lock().unwrap().clone()
        }

        pub fn swap(&self, object: Option<Arc<T>>) -> Option<Arc<T>> {
            std::mem::replace(&mut self.0.lock().unwrap(), object)
        }
    }
}

/// One step short of wrapping the payload.
const START: u64 = u32::MAX as u64;

fn timeline(issued: u64) -> Arc<(AtomicU32, AtomicU64)> {
    Arc::new((AtomicU32::new(START as u32), AtomicU64::new(issued)))
}

#[test]
fn a_reader_sees_a_timeline_only_count_up_and_what_was_written_before() {
    loom::model(|| {
        let (line, data) = (timeline(START), Arc::new(AtomicU32::new(0)));
        let (owner, gpu, written) = (line.clone(), line.clone(), data.clone());
        // The GPU may finish a step before its owner has counted it.
        let owner = thread::spawn(move || owner.1.store(START + 1, Ordering::Release));
        let gpu = thread::spawn(move || {
            written.store(7, Ordering::Relaxed);
            count::advance(&gpu.0, START + 1);
        });
        let [first, second] = [(); 2].map(|()| count::reached(&line.0, &line.1));
        assert!(START <= first && first <= second && second <= START + 1);
        assert!(second == START || data.load(Ordering::Relaxed) == 7);
        owner.join().unwrap();
        gpu.join().unwrap();
    });
}

#[test]
fn a_late_signal_never_undoes_a_later_one() {
    loom::model(|| {
        let line = timeline(START + 2);
        let late = line.clone();
        let late = thread::spawn(move || count::advance(&late.0, START + 1));
        count::advance(&line.0, START + 2);
        late.join().unwrap();
        assert_eq!(count::reached(&line.0, &line.1), START + 2);
    });
}

#[test]
fn a_stale_handle_never_finds_the_next_object_and_is_destroyed_once() {
    loom::model(|| {
        let slot = Arc::new(slot::Slot::vacant());
        slot.assign(1);
        slot.swap(Some(Arc::new("old")));
        let destroy_and_reuse = || {
            let slot = slot.clone();
            thread::spawn(move || {
                let won = slot.vacate(1).is_some();
                if won {
                    slot.assign(2);
                    slot.swap(Some(Arc::new("new")));
                }
                won
            })
        };
        let rivals = [destroy_and_reuse(), destroy_and_reuse()];
        assert!(slot.find(1).is_none_or(|found| found == Some(Arc::new("old"))));
        assert_eq!(rivals.map(|rival| rival.join().unwrap()).iter().filter(|&&won| won).count(), 1);
        assert_eq!(slot.find(2), Some(Some(Arc::new("new"))));
    });
}
