//! The last value sent to each method of an engine.

/// Methods have 12-bit word addresses.
const WORDS: usize = 1 << 12;

pub struct Registers(Box<[u32]>);

impl Default for Registers {
    fn default() -> Self {
        Self(vec![0; WORDS].into())
    }
}

impl Registers {
    pub fn set(&mut self, method: u32, value: u32) {
        self.0[method as usize / 4] = value;
    }

    pub fn get(&self, method: u32) -> u32 {
        self.0[method as usize / 4]
    }

    /// 64 bits from two methods.
    pub fn pair(&self, high: u32, low: u32) -> u64 {
        u64::from(self.get(high)) << u32::BITS | u64::from(self.get(low))
    }

    /// 64 bits from a method and the next, which has the low word.
    pub fn address(&self, high: u32) -> u64 {
        self.pair(high, high + 4)
    }

    pub fn words(&self, first: u32, count: usize) -> &[u32] {
        &self.0[first as usize / 4..][..count]
    }
}
