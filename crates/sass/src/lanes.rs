//! Values that exist once for each of a warp's 32 threads.
//!
//! Everything here is a fixed-length loop without branches, which the compiler vectorises.

use std::ops::{Deref, DerefMut};

/// Threads in a warp.
pub const LANES: usize = 32;

/// One bit for each lane.
pub type Mask = u32;

/// Every lane.
pub const ALL: Mask = !0;

/// One register of a whole warp.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub struct Lanes(pub [u32; LANES]);

/// Each lane's own number.
pub static LANE_NUMBERS: Lanes = {
    let (mut numbers, mut lane) = ([0; _], 0);
    while lane < LANES {
        numbers[lane] = lane as u32;
        lane += 1;
    }
    Lanes(numbers)
};

impl Deref for Lanes {
    type Target = [u32; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Lanes {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Lanes {
    #[inline(always)]
    pub fn splat(value: u32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn from_fn(value: impl Fn(usize) -> u32) -> Self {
        Self(per_lane(value))
    }

    #[inline(always)]
    pub fn map_lanes(self, change: impl Fn(u32) -> u32) -> Self {
        lanes!(|lane| change(self[lane]))
    }
}

/// Like `array::from_fn`, but certain to be inlined into code compiled for wider vectors.
#[inline(always)]
pub fn per_lane<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; LANES] {
    let mut values = [T::default(); LANES];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

/// The bitwise or of a value over all lanes.
#[inline(always)]
pub fn union(value: impl Fn(usize) -> u32) -> u32 {
    let mut bits = 0;
    for lane in 0..LANES {
        bits |= value(lane);
    }
    bits
}

/// The lanes for which `test` holds.
#[inline(always)]
pub fn mask_of(test: impl Fn(usize) -> bool) -> Mask {
    crate::host::signs(&lanes!(|lane| fill(test(lane))))
}

/// Whether `lane` is in `mask`.
#[inline(always)]
pub fn has(mask: Mask, lane: usize) -> bool {
    mask & (1 << lane) != 0
}

/// All ones or all zeros.
#[inline(always)]
pub fn fill(set: bool) -> u32 {
    u32::from(set).wrapping_neg()
}

/// The lowest lane of a mask that is not empty.
#[inline(always)]
pub fn first(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % LANES
}

/// The lanes of a mask, lowest first.
#[inline(always)]
pub fn each(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        (mask != 0).then(|| {
            let lane = first(mask);
            mask &= mask - 1;
            lane
        })
    })
}

/// Splits `mask` into the sets of lanes that agree on `key`.
pub fn partition<K: PartialEq>(
    mut mask: Mask,
    key: impl Fn(usize) -> K,
) -> impl Iterator<Item = (K, Mask)> {
    std::iter::from_fn(move || {
        (mask != 0).then(|| {
            let value = key(first(mask));
            let lanes = mask & mask_of(|lane| key(lane) == value);
            mask &= !lanes;
            (value, lanes)
        })
    })
}

/// Joins the two halves of a 64-bit value.
#[inline(always)]
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The upper half of a 64-bit value.
#[inline(always)]
pub fn high(value: u64) -> u32 {
    (value >> 32) as u32
}
