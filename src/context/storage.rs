//! Values that clients keep in a context. Each copy of NVIDIA's runtime keeps its state here, looks
//! it up on nearly every call, and learns from the destructor that the context has ended.

use arc_swap::ArcSwap;

use crate::handle::Handle;

pub type Destructor = extern "C" fn(context: Handle, key: usize, value: usize);

#[derive(Clone, Copy)]
struct Entry {
    key: usize,
    value: usize,
    destructor: Option<Destructor>,
}

#[derive(Default)]
pub struct Storage(ArcSwap<Vec<Entry>>);

impl Storage {
    #[inline]
    pub fn get(&self, key: usize) -> Option<usize> {
        self.0.load().iter().find(|entry| entry.key == key).map(|entry| entry.value)
    }

    pub fn insert(&self, key: usize, value: usize, destructor: Option<Destructor>) {
        self.replace(key, Some(Entry { key, value, destructor }));
    }

    /// Forgets a value without calling its destructor.
    pub fn remove(&self, key: usize) {
        self.replace(key, None);
    }

    fn replace(&self, key: usize, new: Option<Entry>) {
        self.0.rcu(|old| {
            old.iter().copied().filter(|entry| entry.key != key).chain(new).collect::<Vec<_>>()
        });
    }

    pub(super) fn clear(&self, context: Handle) {
        for entry in self.0.swap(Default::default()).iter() {
            if let Some(destructor) = entry.destructor {
                destructor(context, entry.key, entry.value);
            }
        }
    }
}
