//! The sizes that a lane can load or store.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::host::Quad;
use crate::lanes::{Lanes, join};
use crate::registers::{Reg, Registers};

/// What each lane moves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    U8,
    S8,
    U16,
    S16,
    B32,
    B64,
    B128,
}

impl Size {
    pub fn bytes(self) -> u32 {
        match self {
            Self::U8 | Self::S8 => 1,
            Self::U16 | Self::S16 => 2,
            Self::B32 => 4,
            Self::B64 => 8,
            Self::B128 => 16,
        }
    }

    pub fn words(self) -> usize {
        self.bytes().div_ceil(4) as usize
    }

    #[inline(always)]
    pub fn extend(self, value: u64) -> u64 {
        match self {
            Self::S8 => value as i8 as u64,
            Self::S16 => value as i16 as u64,
            _ => value,
        }
    }
}

/// What one lane loads or stores. Other threads may race with it, so it moves in one host access.
pub trait Element: Copy + FromBytes + IntoBytes + Immutable + 'static {
    const BYTES: u32 = size_of::<Self>() as u32;
    /// Registers that it fills.
    const WORDS: usize = size_of::<Self>().div_ceil(4);

    const IS_SIGNED: bool = false;

    /// The value as registers hold it, extended or padded.
    fn words(self) -> [u32; 4];

    /// The inverse of `words`.
    #[inline(always)]
    fn from_words(words: [u32; 4]) -> Self {
        Self::read_from_prefix(words.as_bytes()).expect("no element is larger").0
    }

    /// One lane's value from the registers that hold it.
    fn gather(rows: [&Lanes; 4], lane: usize) -> Self;

    #[inline(always)]
    fn rows(r: &Registers, data: Reg) -> [&Lanes; 4] {
        let row = |index: usize| r.row(data.plus(index % Self::WORDS));
        [row(0), row(1), row(2), row(3)]
    }
}

macro_rules! one_word_elements {
    ($($element:ty),*) => {$(
        impl Element for $element {
            const IS_SIGNED: bool = <$element>::MIN != 0;

            #[inline(always)]
            fn words(self) -> [u32; 4] {
                [self as u32, 0, 0, 0]
            }

            #[inline(always)]
            fn gather(rows: [&Lanes; 4], lane: usize) -> Self {
                rows[0][lane] as Self
            }
        }
    )*};
}

one_word_elements!(u8, i8, u16, i16, u32);

impl Element for u64 {
    #[inline(always)]
    fn words(self) -> [u32; 4] {
        [self as u32, crate::lanes::high(self), 0, 0]
    }

    #[inline(always)]
    fn gather(rows: [&Lanes; 4], lane: usize) -> Self {
        join(rows[0][lane], rows[1][lane])
    }
}

impl Element for Quad {
    #[inline(always)]
    fn words(self) -> [u32; 4] {
        zerocopy::transmute!(self)
    }

    #[inline(always)]
    fn gather([a, b, c, d]: [&Lanes; 4], lane: usize) -> Self {
        zerocopy::transmute!([a[lane], b[lane], c[lane], d[lane]])
    }
}
