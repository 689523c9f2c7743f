//! Every code of the small floats and every boundary between two, against the formats' definition.

use unisono_types::{DataType, Operator};

use crate::reference::convert;
use crate::{LEVELS, assert_same, fold};

struct Definition {
    data_type: DataType,
    mantissa_bits: u32,
    bias: i32,
    /// The code above the largest number.
    end: u64,
    has_infinity: bool,
    nan: u64,
}

const DEFINITIONS: [Definition; 4] = [
    Definition::new(DataType::F16, 10, 15, 0x7C00, 0x7E00),
    Definition::new(DataType::Bf16, 7, 127, 0x7F80, 0x7FC0),
    Definition::new(DataType::F8E4M3, 3, 7, 0x7F, 0x7F),
    Definition::new(DataType::F8E5M2, 2, 15, 0x7C, 0x7E),
];

impl Definition {
    const fn new(data_type: DataType, mantissa_bits: u32, bias: i32, end: u64, nan: u64) -> Self {
        Self { data_type, mantissa_bits, bias, end, has_infinity: end != nan, nan }
    }

    fn sign(&self) -> u64 {
        1 << (8 * self.data_type.size() - 1)
    }

    /// The value of a code without a sign, as if the exponent had no end.
    fn magnitude(&self, code: u64) -> f64 {
        let steps = 1 << self.mantissa_bits;
        let fraction = (code % steps) as f64 / steps as f64;
        match (code / steps) as i32 {
            0 => fraction * 2f64.powi(1 - self.bias),
            exponent => (1.0 + fraction) * 2f64.powi(exponent - self.bias),
        }
    }

    /// Checks one direction of conversion, in the reference and at every level.
    fn check(&self, pairs: &[(u64, u64)], widens: bool) {
        let (inputs, expected): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let (narrow, wide) = (self.data_type, DataType::F32);
        let (from, to) = if widens { (narrow, wide) } else { (wide, narrow) };
        let converted: Vec<_> = inputs.iter().map(|&bits| convert(bits, from, to)).collect();
        assert_same(&converted, &expected, ("reference", narrow));
        for &simd in LEVELS.iter() {
            let actual = fold(simd, (narrow, Operator::Sum, 1), &[(&inputs, !widens)], widens);
            assert_same(&actual, &expected, (simd, narrow));
        }
    }
}

const F32_SIGN: u64 = 0x8000_0000;
const F32_INFINITY: u64 = 0x7F80_0000;
const F32_NAN: u64 = 0x7FC0_0000;

fn f32_bits(value: f64) -> u64 {
    (value as f32).to_bits().into()
}

#[test]
fn every_code_widens_exactly() {
    for format in &DEFINITIONS {
        let widened = |bits: u64| {
            let code = bits % format.sign();
            let sign = if bits == code { 0 } else { F32_SIGN };
            match code {
                _ if code < format.end => sign | f32_bits(format.magnitude(code)),
                _ if code == format.end && format.has_infinity => sign | F32_INFINITY,
                _ => F32_NAN,
            }
        };
        let pairs: Vec<_> = (0..2 * format.sign()).map(|bits| (bits, widened(bits))).collect();
        format.check(&pairs, true);
    }
}

#[test]
fn every_boundary_rounds_to_nearest_even() {
    for format in &DEFINITIONS {
        let overflow = if format.has_infinity { format.end } else { format.end - 1 };
        let mut numbers = vec![(F32_INFINITY - 1, overflow), (F32_INFINITY, overflow)];
        for code in 0..format.end {
            let (low, high) = (format.magnitude(code), format.magnitude(code + 1));
            let (exact, middle) = (f32_bits(low), f32_bits((low + high) / 2.0));
            let above = overflow.min(code + 1);
            let even = if code % 2 == 0 { code } else { above };
            numbers.extend([(exact, code), (exact + 1, code), (middle - 1, code), (middle, even)]);
            numbers.extend([(middle + 1, above), (f32_bits(high) - 1, above)]);
        }
        let nans = [F32_INFINITY + 1, F32_NAN, F32_NAN + 0x1_0000, F32_SIGN - 1];
        let mut pairs = numbers.clone();
        pairs.extend(numbers.iter().map(|(bits, code)| (F32_SIGN | bits, format.sign() | code)));
        pairs.extend(nans.iter().flat_map(|&nan| [nan, F32_SIGN | nan]).map(|b| (b, format.nan)));
        format.check(&pairs, false);
    }
}

/// Sums with no wide operand take another way in and out of the accumulators.
#[test]
fn every_code_survives_a_plain_sum() {
    for format in &DEFINITIONS {
        let codes: Vec<_> = (0..2 * format.sign()).collect();
        let wide = |bits| f32::from_bits(convert(bits, format.data_type, DataType::F32) as u32);
        // Neighbours tie, and more distant codes leave every other remainder.
        for distance in [1, 3 << format.mantissa_bits, format.sign() + 5] {
            let others: Vec<_> =
                codes.iter().map(|code| (code + distance) % (2 * format.sign())).collect();
            let sum = |(&a, &b)| {
                convert((wide(a) + wide(b)).to_bits().into(), DataType::F32, format.data_type)
            };
            let expected: Vec<_> = codes.iter().zip(&others).map(sum).collect();
            for &simd in LEVELS.iter() {
                let reduction = (format.data_type, Operator::Sum, 2);
                let actual = fold(simd, reduction, &[(&codes, false), (&others, false)], false);
                assert_same(&actual, &expected, (simd, format.data_type, distance));
            }
        }
    }
}
