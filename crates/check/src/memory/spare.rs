//! Shadow memory that is kept for the next allocation. Programs free and allocate all the time, and
//! clearing old pages costs a fraction of what new ones do.

use std::collections::VecDeque;
use std::ops::Deref;

use parking_lot::Mutex;
use zerocopy::FromZeros;

const MAX_BYTES: usize = 256 << 20;

struct Pieces<T> {
    /// Each with its size, the oldest first.
    all: VecDeque<(usize, T)>,
    bytes: usize,
}

pub struct Spare<T>(Mutex<Pieces<T>>);

impl<T> Spare<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Pieces { all: VecDeque::new(), bytes: 0 }))
    }

    /// The latest piece of just this size.
    pub fn take(&self, bytes: usize) -> Option<T> {
        let pieces = &mut *self.0.lock();
        let place = pieces.all.iter().rposition(|&(size, _)| size == bytes)?;
        pieces.bytes -= bytes;
        pieces.all.remove(place).map(|(_, piece)| piece)
    }

    /// The oldest make room.
    pub fn keep(&self, bytes: usize, piece: T) {
        let pieces = &mut *self.0.lock();
        pieces.all.push_back((bytes, piece));
        pieces.bytes += bytes;
        while pieces.bytes > MAX_BYTES
            && let Some((size, _)) = pieces.all.pop_front()
        {
            pieces.bytes -= size;
        }
    }
}

/// Items that start as zeros. If they come with a [`Spare`], they are taken from there and go back there.
pub struct Recycled<T: 'static> {
    items: Box<[T]>,
    spare: Option<&'static Spare<Box<[T]>>>,
}

impl<T: FromZeros> Recycled<T> {
    pub fn zeroed(count: usize, spare: Option<&'static Spare<Box<[T]>>>) -> Self {
        let mut used = spare.and_then(|spare| spare.take(count * size_of::<T>()));
        used.iter_mut().for_each(|items| items.zero());
        let items = used.or_else(|| <[T]>::new_box_zeroed_with_elems(count).ok());
        Self { items: items.expect("no memory is left for the checker"), spare }
    }
}

impl<T> Default for Recycled<T> {
    fn default() -> Self {
        Self { items: Box::default(), spare: None }
    }
}

impl<T> Deref for Recycled<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> Drop for Recycled<T> {
    fn drop(&mut self) {
        if let Some(spare) = self.spare {
            spare.keep(size_of_val(&*self.items), std::mem::take(&mut self.items));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_pieces_go_at_the_limit() {
        let (spare, half) = (Spare::new(), MAX_BYTES / 2);
        for name in ["first", "second", "third"] {
            spare.keep(half, name);
        }
        assert_eq!(spare.take(half - 1), None);
        assert_eq!([(); 3].map(|()| spare.take(half)), [Some("third"), Some("second"), None]);
    }
}
