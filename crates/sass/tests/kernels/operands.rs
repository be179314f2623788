//! Seeded operands, rich in edge cases.

use fastrand::Rng;

/// What the 64 bits of an operand hold.
#[derive(Clone, Copy)]
pub enum Flavour {
    Integers,
    /// Floats with this many exponent and fraction bits, as many as fit.
    Floats(u32, u32),
}

impl Flavour {
    pub const HALF: Self = Self::Floats(5, 10);
    pub const SINGLE: Self = Self::Floats(8, 23);
    pub const DOUBLE: Self = Self::Floats(11, 52);

    pub fn operand(self, rng: &mut Rng) -> u64 {
        let Self::Floats(exponent, fraction) = self else {
            return if rng.bool() {
                integer(rng, 64)
            } else {
                integer(rng, 32) << 32 | integer(rng, 32)
            };
        };
        let width = 1 + exponent + fraction;
        (0..64)
            .step_by(width as usize)
            .fold(0, |all, at| all | float(rng, exponent, fraction) << at)
    }
}

fn integer(rng: &mut Rng, bits: u32) -> u64 {
    let value = match rng.u32(..6) {
        0 => 0,
        1 => rng.u64(..70),
        2 => (1u64 << rng.u32(..bits)).wrapping_add_signed(rng.i64(-1..=1)),
        3 => 1 << (bits - 1),
        4 => rng.u64(..) >> rng.u32(..64),
        _ => rng.u64(..),
    };
    (if rng.u32(..3) == 0 { !value } else { value }) & u64::MAX >> (64 - bits)
}

fn float(rng: &mut Rng, exponent_bits: u32, fraction_bits: u32) -> u64 {
    let (top, bias) = ((1 << exponent_bits) - 1, (1u64 << (exponent_bits - 1)) - 1);
    let exponent = match rng.u32(..10) {
        0 => rng.u64(..2),
        1 => top - rng.u64(..2),
        2 | 3 => rng.u64(..=top),
        4 | 5 => (bias + rng.u64(..96)).saturating_sub(28).min(top),
        _ => bias + rng.u64(..8) - 4,
    };
    (u64::from(rng.bool()) << exponent_bits | exponent) << fraction_bits
        | integer(rng, fraction_bits)
}
