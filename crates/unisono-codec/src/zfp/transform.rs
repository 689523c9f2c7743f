//! Between four values, and the exponent and coefficients that stand for them.
//!
//! Nothing here branches, so that a loop over quads becomes vector code.

/// The exponent of a quad of zeros, or of one that is not finite. It has no coefficients.
pub(super) const EMPTY: u32 = 0;
/// The exponent at which a coefficient counts ones.
pub(super) const UNIT_EXPONENT: u32 = 157;
/// Below it, which is below 2^-98, the factor that makes integers of values is too large for `f32`.
pub(super) const LEAST_SCALABLE: u32 = 30;

const FRACTION_BITS: u32 = 23;
const BIAS: u32 = 127;
/// The digits that weigh negatively in base -2.
const ODD_DIGITS: u32 = 0xaaaa_aaaa;

#[derive(Clone, Copy)]
pub(super) struct Quad {
    /// All values are below 2^(exponent - 127).
    pub(super) exponent: u32,
    /// In base -2, from the lowest frequency to the highest.
    pub(super) coefficients: [u32; 4],
}

impl Quad {
    /// Also says whether all four are finite.
    #[inline(always)]
    pub(super) fn new([a, b, c, d]: [f32; 4]) -> (Self, bool) {
        let magnitude = |value: f32| value.abs().to_bits();
        let largest = magnitude(a).max(magnitude(b)).max(magnitude(c).max(magnitude(d)));
        let is_finite = largest < f32::INFINITY.to_bits();
        let exponent =
            if is_finite & (largest != 0) { (largest >> FRACTION_BITS) + 1 } else { EMPTY };
        let scale = power_of_two(BIAS + UNIT_EXPONENT - exponent.max(LEAST_SCALABLE));
        // The library lets its factor overflow, and x86 then makes the least integer of any value.
        let unscalable = if exponent == EMPTY { 0.0 } else { i32::MIN as f32 };
        let integer = |value: f32| {
            let scaled = if exponent < LEAST_SCALABLE { unscalable } else { value * scale };
            // SAFETY: it is 0, the least integer, or finite and scaled to less than 2^30.
            unsafe { scaled.to_int_unchecked::<i32>() }
        };
        let [x, y, z, w] = decorrelate([integer(a), integer(b), integer(c), integer(d)]);
        let digits = |integer: i32| (integer as u32).wrapping_add(ODD_DIGITS) ^ ODD_DIGITS;
        (Self { exponent, coefficients: [digits(x), digits(y), digits(z), digits(w)] }, is_finite)
    }

    #[inline(always)]
    pub(super) fn values(self) -> [f32; 4] {
        let integer = |digits: u32| (digits ^ ODD_DIGITS).wrapping_sub(ODD_DIGITS) as i32;
        let [x, y, z, w] = self.coefficients;
        let [a, b, c, d] = correlate([integer(x), integer(y), integer(z), integer(w)]);
        // 2^(exponent - 157) may be subnormal or round to 0, so it is the product of two halves.
        let biased = self.exponent + 2 * BIAS - UNIT_EXPONENT;
        let unit = power_of_two(biased / 2) * power_of_two(biased - biased / 2);
        [a as f32 * unit, b as f32 * unit, c as f32 * unit, d as f32 * unit]
    }
}

/// Fills up the last quad of a block as the library does.
pub(super) fn padded(values: &[f32]) -> [f32; 4] {
    match *values {
        [] => [0.0; 4],
        [a] => [a; 4],
        [a, b] => [a, b, b, a],
        [a, b, c] => [a, b, c, a],
        [a, b, c, d, ..] => [a, b, c, d],
    }
}

#[inline(always)]
fn power_of_two(biased: u32) -> f32 {
    f32::from_bits(biased << FRACTION_BITS)
}

#[inline(always)]
fn decorrelate([a, b, c, d]: [i32; 4]) -> [i32; 4] {
    let (outer, outer_slope) = mean_and_offset(a, d);
    let (inner, inner_slope) = mean_and_offset(c, b);
    let (mean, curvature) = mean_and_offset(outer, inner);
    let (wiggle, slope) = mean_and_offset(outer_slope, inner_slope);
    let wiggle = wiggle.wrapping_add(slope >> 1);
    [mean, slope.wrapping_sub(wiggle >> 1), curvature, wiggle]
}

/// Undoes [`decorrelate`], but for the bits that its means have dropped.
#[inline(always)]
fn correlate([mean, slope, curvature, wiggle]: [i32; 4]) -> [i32; 4] {
    let slope = slope.wrapping_add(wiggle >> 1);
    let (outer_slope, inner_slope) = either_side(wiggle.wrapping_sub(slope >> 1), slope);
    let (outer, inner) = either_side(mean, curvature);
    let (c, b) = either_side(inner, inner_slope);
    let (a, d) = either_side(outer, outer_slope);
    [a, b, c, d]
}

#[inline(always)]
fn mean_and_offset(first: i32, second: i32) -> (i32, i32) {
    let mean = first.wrapping_add(second) >> 1;
    (mean, second.wrapping_sub(mean))
}

#[inline(always)]
fn either_side(mean: i32, offset: i32) -> (i32, i32) {
    (mean.wrapping_sub(offset), mean.wrapping_add(offset))
}
