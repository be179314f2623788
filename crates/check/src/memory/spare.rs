//! Shadow memory that is kept for the next allocation. Programs free and allocate all the time, and
//! clearing old pages costs a fraction of what new ones do.

use std::collections::VecDeque;

use parking_lot::Mutex;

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
