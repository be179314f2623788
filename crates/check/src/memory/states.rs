//! For each byte of some memory, whether it has been written, and with what.

use std::mem::ManuallyDrop;
use std::ops::{Range, RangeInclusive};

use memmap2::{MmapOptions, MmapRaw};

use super::spare::Spare;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State(pub u8);

impl State {
    /// Nothing has written it, or only by moving such a byte, as happens to the padding of a struct.
    pub const UNWRITTEN: Self = Self(0);
    pub const DEFINED: Self = Self(1);
    /// From here on a byte is tainted: a kernel made it of unwritten ones. The number says which read.
    pub const FIRST_TAINTED: Self = Self(2);

    pub fn is_tainted(self) -> bool {
        self.0 >= Self::FIRST_TAINTED.0
    }
}

/// Threads share this as they share the memory that it describes. Two reach the same state at once only
/// where the program races, and any value is a valid state.
pub struct States(ManuallyDrop<MmapRaw>);

static SPARE: Spare<MmapRaw> = Spare::new();
/// Smaller mappings take few faults, and a program may touch too little of a larger one to clear it all.
const SPARE_SIZES: RangeInclusive<usize> = 64 << 10..=64 << 20;

impl Drop for States {
    fn drop(&mut self) {
        // SAFETY: nothing uses the field after this.
        let pages = unsafe { ManuallyDrop::take(&mut self.0) };
        if SPARE_SIZES.contains(&pages.len()) {
            SPARE.keep(pages.len(), pages);
        }
    }
}

impl States {
    /// All are unwritten. A new mapping takes no memory until it is touched.
    pub fn new(bytes: u64) -> Self {
        let len = bytes.max(1) as usize;
        if let Some(pages) = SPARE_SIZES.contains(&len).then(|| SPARE.take(len)).flatten() {
            let states = Self(ManuallyDrop::new(pages));
            states.fill(0..bytes, State::UNWRITTEN);
            return states;
        }
        let pages = MmapOptions::new().len(len).no_reserve_swap().map_anon();
        Self(ManuallyDrop::new(pages.expect("no addresses are left for the checker").into()))
    }

    /// Leaves out what lies beyond the end.
    #[inline(always)]
    fn locate(&self, Range { start, end }: Range<u64>) -> (*mut u8, usize) {
        let end = (end as usize).min(self.0.len());
        let start = (start as usize).min(end);
        (self.0.as_mut_ptr().wrapping_add(start), end - start)
    }

    /// Finds the `N` states at an offset, if they exist.
    #[inline(always)]
    fn places<const N: usize>(&self) -> impl Fn(u64) -> Option<*mut [u8; N]> {
        let (first, count) = (self.0.as_mut_ptr(), (self.0.len() + 1).saturating_sub(N));
        move |offset| {
            ((offset as usize) < count).then(|| first.wrapping_add(offset as usize).cast())
        }
    }

    /// Whether the `N` bytes at each of `offsets` all exist, and are defined.
    #[inline(always)]
    pub fn are_defined<const N: usize>(&self, offsets: impl Iterator<Item = u64>) -> bool {
        let at = self.places::<N>();
        // SAFETY: `at` has checked the range, and the type's comment covers other threads.
        let is_defined = |states: *mut [u8; N]| unsafe { states.read() } == [State::DEFINED.0; N];
        offsets.map(at).all(|states| states.is_some_and(is_defined))
    }

    #[inline(always)]
    pub fn define<const N: usize>(&self, offsets: impl Iterator<Item = u64>) {
        for states in offsets.filter_map(self.places::<N>()) {
            // SAFETY: as in `are_defined`.
            unsafe { states.write([State::DEFINED.0; N]) }
        }
    }

    pub fn fill(&self, offsets: Range<u64>, state: State) {
        let (first, count) = self.locate(offsets);
        // SAFETY: as in `are_defined`.
        unsafe { first.write_bytes(state.0, count) }
    }

    /// What lies beyond the end counts as defined.
    pub fn get(&self, offset: u64) -> State {
        self.each(offset..offset.saturating_add(1)).next().unwrap_or(State::DEFINED)
    }

    pub fn set(&self, offset: u64, state: State) {
        self.fill(offset..offset.saturating_add(1), state);
    }

    pub fn copy(&self, offsets: Range<u64>, from: &Self, start: u64) {
        let (to, room) = self.locate(offsets);
        let (from, count) = from.locate(start..start + room as u64);
        // SAFETY: both ranges have been checked for `count` bytes, and may overlap.
        unsafe { to.copy_from(from, count) }
    }

    #[inline(always)]
    fn each(&self, offsets: Range<u64>) -> impl Iterator<Item = State> {
        let (first, count) = self.locate(offsets);
        // SAFETY: as in `are_defined`.
        (0..count).map(move |n| State(unsafe { first.add(n).read() }))
    }

    /// These two never stop early, which lets the compiler use vectors.
    pub fn find_tainted(&self, offsets: Range<u64>) -> Option<State> {
        self.each(offsets).map(|state| state.0).max().map(State).filter(|it| it.is_tainted())
    }

    #[inline]
    pub fn is_all(&self, offsets: Range<u64>, wanted: State) -> bool {
        self.each(offsets).fold(0, |differences, state| differences | state.0 ^ wanted.0) == 0
    }
}
