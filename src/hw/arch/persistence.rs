//! Persisting lines in the L2 cache: the ways that are set aside for them, and the window of addresses
//! whose accesses ask for them. No public header has these fields. They are those that NVIDIA's
//! driver fills in, under names of our own.

use nv_abi::gpfifo::subchannel::COMPUTE;
use nv_abi::{Bits, compute};

use super::Generation;
use super::pushbuffer::{Pushbuffer, high_low};

const SET_ASIDE_WAYS: Bits = Bits::new(20, 16);

const WINDOW_PAGE_BYTES: u64 = 4096;
// The fields of a policy's second word. The first has the low bits of the window's first page.
const FIRST_PAGE_HIGH: Bits = Bits::new(4, 0);
const PAGES: Bits = Bits::new(19, 5);
const HIT_SIXTEENTHS: Bits = Bits::new(23, 20);
const MISSES_STREAM: Bits = Bits::new(24, 24);
const ON_HIT: Bits = Bits::new(26, 25);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Eviction {
    Streaming = 1,
    Persisting = 2,
    Normal = 3,
}

/// What a kernel's accesses to global memory tell the L2 cache. The default tells it nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CachePolicy(pub(super) [u32; 2]);

impl CachePolicy {
    /// `ratio` of the window's lines are treated as `hit` says, and the rest as `miss` does.
    pub fn new(address: u64, bytes: u64, ratio: f32, hit: Eviction, miss: Eviction) -> Self {
        if bytes == 0 {
            return Self::default();
        }
        let saturated = |field: Bits, value: u32| field.of(value.min(field.get(u32::MAX)));
        let [high, low] = high_low(address / WINDOW_PAGE_BYTES);
        let rest = FIRST_PAGE_HIGH.of(high)
            | saturated(PAGES, bytes.div_ceil(WINDOW_PAGE_BYTES) as u32)
            | saturated(HIT_SIXTEENTHS, (ratio * 16.0) as u32)
            | MISSES_STREAM.of((miss == Eviction::Streaming).into())
            | ON_HIT.of(hit as u32);
        Self([low, rest])
    }
}

impl Generation {
    /// Asks the firmware to write the register, from a value and a mask in the scratch words.
    pub fn set_aside(self, push: &mut Pushbuffer<'_>, ways: u32) {
        let arguments = [0, SET_ASIDE_WAYS.of(ways), SET_ASIDE_WAYS.mask()];
        push.methods(COMPUTE, compute::SET_MME_SHADOW_SCRATCH, arguments);
        push.methods(COMPUTE, compute::SET_FALCON04, [self.chip.set_aside_register]);
    }
}

#[cfg(test)]
mod tests {
    use super::Eviction::*;
    use super::*;

    /// The answers are those of NVIDIA's driver 595.45.04.
    #[test]
    fn windows_are_encoded_as_by_nvidias_driver() {
        for (address, bytes, ratio, hit, miss, words) in [
            (0x1234_5678_9000, 1 << 20, 1.0, Persisting, Streaming, [0x2345_6789, 0x5f0_2001]),
            (0x7f00_0000_0000, 1 << 20, 0.3, Persisting, Streaming, [0xf000_0000, 0x540_2007]),
            (0x7f00_0000_0000, 1 << 20, 1.0, Normal, Normal, [0xf000_0000, 0x6f0_2007]),
            (0x7f00_0000_0000, 1 << 20, 1.0, Streaming, Streaming, [0xf000_0000, 0x3f0_2007]),
            (0x7f00_0000_0fff, 2, 1.0, Persisting, Streaming, [0xf000_0000, 0x5f0_0027]),
            (0x7f00_0000_0000, 4097, 1.0, Persisting, Streaming, [0xf000_0000, 0x5f0_0047]),
            (0x7f00_0000_0000, 0, 1.0, Persisting, Streaming, [0, 0]),
        ] {
            assert_eq!(CachePolicy::new(address, bytes, ratio, hit, miss).0, words);
        }
    }
}
