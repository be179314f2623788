//! The bytes that an operation touches.

use std::ops::Range;

use check_abi::Side;

#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub side: Side,
    /// In bytes, rows and slices. None is 0.
    pub extent: [u64; 3],
}

impl From<Range<u64>> for Footprint {
    fn from(Range { start, end }: Range<u64>) -> Self {
        Self { side: Side { address: start, ..Side::default() }, extent: [end - start, 1, 1] }
    }
}

impl Footprint {
    fn row(&self, y: u64, z: u64) -> Range<u64> {
        let start = self.side.address + y * self.side.pitch + z * self.side.slice_pitch;
        start..start + self.extent[0]
    }

    /// In the order of their addresses.
    pub fn rows(&self) -> impl Iterator<Item = Range<u64>> {
        let [_, height, depth] = self.extent;
        (0..depth).flat_map(move |z| (0..height).map(move |y| self.row(y, z)))
    }

    /// From its first byte to its last.
    pub fn hull(&self) -> Range<u64> {
        self.side.address..self.row(self.extent[1] - 1, self.extent[2] - 1).end
    }

    /// The runs of bytes that the two share.
    pub fn common(&self, other: &Self) -> impl Iterator<Item = Range<u64>> {
        let (own_hull, other_hull) = (self.hull(), other.hull());
        let may_meet = own_hull.start < other_hull.end && other_hull.start < own_hull.end;
        let (mut own, mut others) = (self.rows().peekable(), other.rows().peekable());
        let next_pair = move || {
            let (a, b) = (own.peek().filter(|_| may_meet)?.clone(), others.peek()?.clone());
            let _passed = if a.end <= b.end { own.next() } else { others.next() };
            Some(a.start.max(b.start)..a.end.min(b.end))
        };
        std::iter::from_fn(next_pair).filter(|run| !run.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn footprint() -> impl Strategy<Value = Footprint> {
        (0..40u64, [1..6u64, 1..4, 1..3], 0..5u64, 0..9u64).prop_map(
            |(address, extent, gap, more)| {
                let pitch = extent[0] + gap;
                Footprint {
                    side: Side { address, pitch, slice_pitch: pitch * extent[1] + more },
                    extent,
                }
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn common_runs_are_the_intersection(a in footprint(), b in footprint()) {
            let bytes = |footprint: &Footprint| BTreeSet::from_iter(footprint.rows().flatten());
            prop_assert_eq!(BTreeSet::from_iter(a.common(&b).flatten()), &bytes(&a) & &bytes(&b));
        }
    }
}
