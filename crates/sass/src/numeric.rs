//! Floating-point formats and rounding.
//!
//! Formats narrower than a double are computed in doubles. A result that a double cannot hold is
//! rounded to odd, which keeps enough to round it again, in any direction, as if for the first time.

/// The NaN that single-precision instructions produce.
pub const NAN_F32: u32 = 0x7fff_ffff;
pub const SIGN_F32: u32 = 1 << 31;

const F64_FRACTION_BITS: u32 = 52;
const F64_BIAS: u64 = 1023;

/// A rounding direction, in the order of its encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Down,
    Up,
    Zero,
}

impl Rounding {
    /// Rounds to a whole number.
    #[inline(always)]
    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
            Self::Zero => value.trunc(),
        }
    }

    /// Whether an inexact value of this sign grows in magnitude.
    #[inline(always)]
    fn away_from_zero(self, negative: bool) -> bool {
        (self == Self::Down) & negative | (self == Self::Up) & !negative
    }
}

/// A binary floating-point format narrower than a double.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
    /// The encoding of the largest finite value.
    largest: u32,
}

impl Format {
    pub const F32: Self = Self::ieee(8, 23);
    /// Without the 13 zero bits that pad it in a register.
    pub const TF32: Self = Self::ieee(8, 10);
    pub const F16: Self = Self::ieee(5, 10);
    pub const BF16: Self = Self::ieee(8, 7);
    pub const E5M2: Self = Self::ieee(5, 2);
    /// It has no infinity, and one NaN of each sign.
    pub const E4M3: Self = Self { exponent_bits: 4, fraction_bits: 3, largest: 0x7e };
    /// It has no infinity and no NaN, so it is only ever decoded.
    pub const E2M1: Self = Self { exponent_bits: 2, fraction_bits: 1, largest: 0x7 };

    const fn ieee(exponent_bits: u32, fraction_bits: u32) -> Self {
        let infinity = ((1 << exponent_bits) - 1) << fraction_bits;
        Self { exponent_bits, fraction_bits, largest: infinity - 1 }
    }

    #[inline(always)]
    pub fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    #[inline(always)]
    pub fn sign(self) -> u32 {
        1 << (self.bits() - 1)
    }

    /// The canonical NaN, which is also the mask of everything but the sign.
    #[inline(always)]
    pub fn nan(self) -> u32 {
        self.sign() - 1
    }

    /// The bit that makes a NaN a quiet one.
    pub fn quiet_bit(self) -> u32 {
        1 << (self.fraction_bits - 1)
    }

    #[inline(always)]
    fn bias(self) -> u64 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// Replaces a subnormal by a zero of its sign.
    #[inline(always)]
    pub fn flush(self, bits: u32) -> u32 {
        if (bits & self.nan()) >> self.fraction_bits == 0 { bits & self.sign() } else { bits }
    }

    /// Replaces an infinity by the largest finite value of its sign.
    #[inline(always)]
    pub fn clamp_finite(self, value: f64) -> f64 {
        let largest = self.decode(self.largest);
        if value.abs() > largest { largest.copysign(value) } else { value }
    }

    /// The value in the low bits of `bits`.
    #[inline(always)]
    pub fn decode(self, bits: u32) -> f64 {
        let magnitude = bits & self.nan();
        let unscaled = u64::from(magnitude) << (F64_FRACTION_BITS - self.fraction_bits);
        let finite = f64::from_bits(unscaled) * power_of_two(2 * F64_BIAS - self.bias());
        let infinite = (magnitude == self.largest + 1) & (magnitude != self.nan());
        let special = if infinite { f64::INFINITY } else { f64::NAN };
        let value = if magnitude > self.largest { special } else { finite };
        if bits & self.sign() != 0 { -value } else { value }
    }

    /// The same for a format with fewer exponent bits than a single. It does no arithmetic on
    /// subnormals, which is slow on some hosts.
    #[inline(always)]
    pub fn decode_single(self, bits: u32) -> f32 {
        let (wide, magnitude) = (Self::F32, bits & self.nan());
        let rebias = ((wide.bias() - self.bias()) as u32) << wide.fraction_bits;
        let normal = (magnitude << (wide.fraction_bits - self.fraction_bits)) + rebias;
        let subnormal = (magnitude as i32 as f32 * self.decode(1) as f32).to_bits();
        let finite = if magnitude >> self.fraction_bits == 0 { subnormal } else { normal };
        let infinite = (magnitude == self.largest + 1) & (magnitude != self.nan());
        let special = if infinite { f32::INFINITY.to_bits() } else { NAN_F32 };
        let value = if magnitude > self.largest { special } else { finite };
        f32::from_bits(value | (bits & self.sign()) << (wide.bits() - self.bits()))
    }

    /// Rounds to nearest, in a format with infinities and fewer exponent bits than a single.
    #[inline(always)]
    pub fn encode_single(self, value: f32) -> u32 {
        let (wide, magnitude) = (Self::F32, value.abs().to_bits());
        let dropped = wide.fraction_bits - self.fraction_bits;
        let rebias = ((wide.bias() - self.bias()) as u32) << wide.fraction_bits;
        let halfway = (1 << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
        let normal = (magnitude + halfway).wrapping_sub(rebias) >> dropped;
        // Adding a number whose last place is a subnormal's makes the host round there.
        let magnet = self.decode(1) as f32 * (1 << wide.fraction_bits) as f32;
        let subnormal = (value.abs() + magnet).to_bits().wrapping_sub(magnet.to_bits());
        let is_normal = magnitude >= rebias + (1 << wide.fraction_bits);
        let rounded = if is_normal { normal.min(self.largest + 1) } else { subnormal };
        let sign = value.to_bits() >> (wide.bits() - self.bits()) & self.sign();
        if value.is_nan() { self.nan() } else { sign | rounded }
    }

    /// A single as the tensor cores read it, without its last bits.
    #[inline(always)]
    pub fn tf32_of(bits: u32) -> f32 {
        f32::from_bits(bits & !0 << (Self::F32.bits() - Self::TF32.bits()))
    }

    /// Rounds `value` to this format.
    #[inline(always)]
    pub fn encode(self, value: f64, rounding: Rounding) -> u32 {
        let (negative, magnitude) = (value.is_sign_negative(), value.abs());
        let (lowest, too_high) = (F64_BIAS + 1 - self.bias(), F64_BIAS + 2 + self.bias());
        let bounded =
            if magnitude < power_of_two(too_high) { magnitude } else { power_of_two(too_high) };
        // Adding a number whose last place is the result's makes the host round there.
        let exponent = (bounded.to_bits() >> F64_FRACTION_BITS).max(lowest);
        let magnet = power_of_two(exponent + u64::from(F64_FRACTION_BITS - self.fraction_bits));
        let sum = bounded + magnet;
        let units = (sum.to_bits() - magnet.to_bits()) as u32;
        let nearest = (((exponent - lowest) as u32) << self.fraction_bits) + units;

        let away = rounding.away_from_zero(negative);
        let toward = !away & (rounding != Rounding::Nearest);
        let rounded = nearest + u32::from(away & (sum - magnet < bounded))
            - u32::from(toward & (sum - magnet > bounded));
        let limit = self.largest + u32::from(!toward | (magnitude == f64::INFINITY));
        let sign = if negative { self.sign() } else { 0 };
        if value.is_nan() { self.nan() } else { sign | rounded.min(limit) }
    }
}

#[inline(always)]
fn power_of_two(biased_exponent: u64) -> f64 {
    f64::from_bits(biased_exponent << F64_FRACTION_BITS)
}

/// `a + b` rounded to odd. An exact zero has the sign that `rounding` gives it.
#[inline(always)]
pub fn add_to_odd(a: f64, b: f64, rounding: Rounding) -> f64 {
    let sum = if rounding == Rounding::Down { -(-a - b) } else { a + b };
    let b_part = sum - a;
    let error = (a - (sum - b_part)) + (b - b_part);
    let inexact = error.abs() > 0.0;
    let overshot = inexact & (error.is_sign_negative() != sum.is_sign_negative());
    f64::from_bits((sum.to_bits() - u64::from(overshot)) | u64::from(inexact))
}

/// The sum of the products of two words' signed halves.
#[inline(always)]
pub fn dot_halves(a: u32, b: u32) -> u32 {
    let product = |at: u32| i32::from((a >> at) as i16) * i32::from((b >> at) as i16);
    product(0).wrapping_add(product(u16::BITS)) as u32
}

/// An integer of up to 64 bits, rounded to odd.
pub fn integer_to_odd(value: i128) -> f64 {
    let (high, low) = ((value >> 32) as i64, value as u32);
    add_to_odd(high as f64 * 2f64.powi(32), low.into(), Rounding::Nearest)
}

/// An integer of up to 64 bits as a double.
pub fn integer_to_f64(value: i128, rounding: Rounding) -> f64 {
    let nearest = (value >> 32) as i64 as f64 * 2f64.powi(32) + f64::from(value as u32);
    if rounding == Rounding::Nearest {
        return nearest;
    }
    let up = rounding == Rounding::Up || rounding == Rounding::Zero && value < 0;
    match (nearest as i128).cmp(&value) {
        std::cmp::Ordering::Less if up => nearest.next_up(),
        std::cmp::Ordering::Greater if !up => nearest.next_down(),
        _ => nearest,
    }
}

/// The bits of a single-precision result.
#[inline(always)]
pub fn canonical(value: f32) -> u32 {
    if value.is_nan() { NAN_F32 } else { value.to_bits() }
}

/// Clamps to the range from +0 to 1. NaN becomes 0.
#[inline(always)]
pub fn saturate(value: f64) -> f64 {
    let positive = if value > 0.0 { value } else { 0.0 };
    if positive < 1.0 { positive } else { 1.0 }
}

/// The smaller or larger of two values in `format`. -0 is less than +0, and a NaN loses to a number
/// unless `keep_nan` is set.
#[inline(always)]
pub fn min_max(format: Format, a: u32, b: u32, minimum: bool, keep_nan: bool) -> u32 {
    let is_nan = |x: u32| x & format.nan() > format.largest + 1;
    let rank = |x: u32| if x & format.sign() != 0 { !(x & format.nan()) as i32 } else { x as i32 };
    let pick_a = is_nan(b) | !is_nan(a) & ((rank(a) < rank(b)) == minimum);
    let nan = is_nan(a) & is_nan(b) | keep_nan & (is_nan(a) | is_nan(b));
    let picked = if pick_a { a } else { b };
    if nan { format.nan() } else { picked }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn singles_give_what_doubles_give() {
        for format in [Format::F16, Format::E5M2, Format::E4M3] {
            for bits in 0..1 << format.bits() {
                let expected = canonical(format.decode(bits) as f32);
                assert_eq!(canonical(format.decode_single(bits)), expected, "{bits:#x}");
            }
        }
        // Every halfway point, and its neighbours.
        for bits in (0..=u32::MAX).step_by(1 << 12).flat_map(|n| [n.wrapping_sub(1), n, n + 1]) {
            let value = f32::from_bits(bits);
            let expected = Format::F16.encode(value.into(), Rounding::Nearest);
            assert_eq!(Format::F16.encode_single(value), expected, "{bits:#x}");
        }
    }
}
