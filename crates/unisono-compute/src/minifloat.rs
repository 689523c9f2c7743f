//! Conversions between f32 and the smaller floats, on bits in 32-bit lanes and free of branches.

const MAGNITUDE: u32 = 0x7FFF_FFFF;
const EXPONENT: u32 = 0x7F80_0000;
const MANTISSA_BITS: u32 = 23;

const fn power_of_two(exponent: i32) -> u32 {
    ((127 + exponent) as u32) << MANTISSA_BITS
}

/// A format with fewer exponent bits than f32.
struct Layout {
    bits: u32,
    mantissa_bits: u32,
    /// The exponent of the smallest normal number.
    min_exponent: i32,
    /// Larger magnitudes are rounded as this one: the largest number, or the power of two that
    /// would have the code of infinity.
    limit: f32,
    nan: u32,
}

impl Layout {
    /// Adding a power of two whose last place is the result's last place makes the adder round,
    /// for subnormal results too, and leaves the significand in the low bits of the sum.
    #[inline(always)]
    fn round(self, bits: u32) -> u32 {
        let dropped = MANTISSA_BITS - self.mantissa_bits;
        let smallest_normal = power_of_two(self.min_exponent);
        // Signed comparisons, which every instruction set has.
        let magnitude = ((bits & MAGNITUDE) as i32).min(self.limit.to_bits() as i32) as u32;
        let binade = ((magnitude & EXPONENT) as i32).max(smallest_normal as i32) as u32;
        let shifter = binade + (dropped << MANTISSA_BITS);
        let sum = f32::from_bits(magnitude) + f32::from_bits(shifter);
        let code = sum.to_bits() - shifter + ((binade - smallest_normal) >> dropped);
        let sign = (bits & !MAGNITUDE) >> (32 - self.bits);
        if f32::from_bits(bits).is_nan() { self.nan } else { sign | code }
    }
}

#[inline(always)]
pub(crate) fn round_to_f16(bits: u32) -> u32 {
    Layout { bits: 16, mantissa_bits: 10, min_exponent: -14, limit: 65536.0, nan: 0x7E00 }
        .round(bits)
}

#[inline(always)]
pub(crate) fn round_to_e4m3(bits: u32) -> u32 {
    Layout { bits: 8, mantissa_bits: 3, min_exponent: -6, limit: 448.0, nan: 0x7F }.round(bits)
}

#[inline(always)]
pub(crate) fn round_to_e5m2(bits: u32) -> u32 {
    Layout { bits: 8, mantissa_bits: 2, min_exponent: -14, limit: 65536.0, nan: 0x7E }.round(bits)
}

#[inline(always)]
pub(crate) fn round_to_bf16(bits: u32) -> u32 {
    let rounded = bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) >> 16;
    if f32::from_bits(bits).is_nan() { 0x7FC0 } else { rounded }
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
