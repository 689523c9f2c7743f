//! Conversions between f32 and the smaller floats, free of branches.

use crate::isa::Isa;
use crate::lane::Lane;

const SIGN: u32 = 0x8000_0000;
const EXPONENT: u32 = 0x7F80_0000;
const MANTISSA_BITS: u32 = 23;

const fn power_of_two(exponent: i32) -> u32 {
    ((127 + exponent) as u32) << MANTISSA_BITS
}

/// A format with fewer exponent bits than f32.
pub(crate) struct Layout {
    bits: u32,
    mantissa_bits: u32,
    /// The exponent of the smallest normal number.
    min_exponent: i32,
    /// Larger magnitudes are rounded as this one: the largest number, or the power of two that
    /// would have the code of infinity.
    limit: f32,
    nan: u32,
}

pub(crate) const F16: Layout =
    Layout { bits: 16, mantissa_bits: 10, min_exponent: -14, limit: 65536.0, nan: 0x7E00 };
pub(crate) const E4M3: Layout =
    Layout { bits: 8, mantissa_bits: 3, min_exponent: -6, limit: 448.0, nan: 0x7F };
pub(crate) const E5M2: Layout =
    Layout { bits: 8, mantissa_bits: 2, min_exponent: -14, limit: 65536.0, nan: 0x7E };

impl Layout {
    /// Rounds each f32 to a code in the same lane.
    ///
    /// Adding a power of two whose last place is the result's last place makes the adder round, for
    /// subnormal results too, and leaves the significand in the low bits of the sum.
    #[inline(always)]
    pub(crate) fn round<I: Isa>(self, values: I) -> I {
        let dropped = MANTISSA_BITS - self.mantissa_bits;
        let (smallest_normal, limit) = (power_of_two(self.min_exponent), self.limit);
        let magnitudes =
            values.map(|value: f32| if value.abs() < limit { value.abs() } else { limit });
        let binades = magnitudes.map(|bits: u32| (bits & EXPONENT).max(smallest_normal));
        let shifters = binades.map(|binade: u32| binade + (dropped << MANTISSA_BITS));
        let significands = magnitudes.zip(shifters, f32::add).zip(shifters, u32::wrapping_sub);
        let codes = significands
            .zip(binades, |low: u32, binade| low + ((binade - smallest_normal) >> dropped))
            .zip(values, |code: u32, bits| code | (bits & SIGN) >> (32 - self.bits));
        codes.zip(
            values,
            |code: u32, bits| if f32::from_bits(bits).is_nan() { self.nan } else { code },
        )
    }
}

#[inline(always)]
pub(crate) fn round_to_bf16(bits: u32) -> u32 {
    let rounded = bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) >> 16;
    if f32::from_bits(bits).is_nan() { 0x7FC0 } else { rounded }
}

/// Rounds the two halves of an f32 computed from bf16 alone, whose NaNs show in the upper half.
#[inline(always)]
pub(crate) fn round_halves_to_bf16(kept: u16, dropped: u16) -> u16 {
    let rounded = kept.wrapping_add(u16::from(dropped | kept & 1 > 0x8000));
    if kept & 0x7FFF > 0x7F80 { 0x7FC0 } else { rounded }
}

/// No step sees a subnormal f32, which some CPUs take a hundred cycles over.
#[inline(always)]
pub(crate) fn widen_f16(bits: u32) -> u32 {
    let code = bits & 0x7FFF;
    let normal = (code << 13) + power_of_two(-15);
    let subnormal = (code as i32 as f32 * f32::from_bits(power_of_two(-24))).to_bits();
    let finite = if code < 0x0400 { subnormal } else { normal };
    (bits & 0x8000) << 16 | finite | if code >= 0x7C00 { EXPONENT } else { 0 }
}

/// The f16 that is 256 times smaller, which lines up the subnormals of the two formats.
#[inline(always)]
pub(crate) fn e4m3_to_scaled_f16(bits: u16) -> u16 {
    let code = (bits & 0x7F) << 7;
    // Only the code of NaN carries into the top bit of the exponent.
    (bits & 0x80) << 8 | code | (code + 0x80) & 0x4000
}
