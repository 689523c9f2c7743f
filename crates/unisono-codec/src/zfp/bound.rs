//! The error bound, from each quad's exponent and the number of planes that it has room for.
//!
//! With `k` digits cut off in base -2, a coefficient is wrong by less than 2/3 · 2^k units. One of
//! the four may be wrong by 5/6 · 2^k, having been given a 1 that was promised but not placed. Errors
//! `e` in the coefficients make an error of √(4 e₀² + 5 e₁² + 4 e₂² + 13/4 e₃² + e₁ e₃) in the values.

use super::transform::{EMPTY, LEAST_SCALABLE, Quad, UNIT_EXPONENT, padded};
use super::{HEAD_BITS, PLANES, reference};

/// The most that this root can be, over 2^k.
const GAIN: f64 = 3.01;
/// Units for all four values: making integers and the shifts of both transforms cost each under 16.
const INTEGER_ERROR: f64 = 32.0;
/// Units for all four values, from rounding 31 bits to the 24 of an `f32`.
const FLOAT_ERROR: f64 = 128.0;
/// With fewer, the error may carry an integer past 2^31, where it wraps.
const LEAST_PLANES: u32 = 4;
/// At this exponent, the error may carry a value to infinity.
const TOP_EXPONENT: u32 = 255;
/// Covers the rounding of a sum of squares, here and in whoever compares.
const MARGIN: f64 = 1.0 + 1e-9;

pub(super) fn of_block(values: &[f32], quad_bits: usize) -> f64 {
    let squares = values.chunks(4).map(|values| of_quad(values, quad_bits).powi(2));
    squares.sum::<f64>().sqrt() * MARGIN
}

fn of_quad(values: &[f32], quad_bits: usize) -> f64 {
    let (Quad { exponent, coefficients }, _) = Quad::new(padded(values));
    if exponent == EMPTY {
        return 0.0;
    }
    let planes = whole_planes(coefficients, quad_bits - HEAD_BITS);
    if planes < LEAST_PLANES || !(LEAST_SCALABLE..TOP_EXPONENT).contains(&exponent) {
        return by_coding(values, quad_bits);
    }
    let error = GAIN * f64::from(1u32 << (PLANES - planes)) + INTEGER_ERROR;
    // The true value is an `f32` too, so rounding to the nearest cannot more than double its error.
    (error + error.min(FLOAT_ERROR)) * 2f64.powi(exponent as i32 - UNIT_EXPONENT as i32)
}

/// How many planes fit in `room` bits.
fn whole_planes(coefficients: [u32; 4], mut room: usize) -> u32 {
    let mut live = 0;
    for done in 0..PLANES {
        let has_one = |&index: &usize| coefficients[index] << done >> (PLANES - 1) != 0;
        let (ones, now_live) =
            (live..4).filter(has_one).fold((0, live), |(ones, _), index| (ones + 1, index + 1));
        let digits = if live == 4 { 4 } else { now_live.min(3) };
        let tests = ones + usize::from(now_live < 4);
        let Some(left) = room.checked_sub(digits + tests) else { return done };
        (room, live) = (left, now_live);
    }
    PLANES
}

/// The very error, for the quads that the formula does not cover.
fn by_coding(values: &[f32], quad_bits: usize) -> f64 {
    let (mut stream, mut marks, mut decoded) = ([0; 32], [0], [0.0; 4]);
    reference::encode(values, quad_bits, &mut stream, &mut marks);
    reference::decode(&stream, &marks, quad_bits, false, &mut decoded);
    let errors = values.iter().zip(decoded).map(|(&was, is)| f64::from(is) - f64::from(was));
    errors.map(|error| error * error).sum::<f64>().sqrt()
}
