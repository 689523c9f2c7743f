//! The two 8-bit floating-point formats of the Open Compute Project.

use std::cmp::Ordering;
use std::fmt;

use bytemuck::{Pod, Zeroable};

const SIGN: u8 = 0x80;

/// What tells one format from the other. Codes are without the sign.
struct Layout {
    mantissa_bits: i32,
    /// The exponent of the smallest normal number.
    min_exponent: i32,
    largest: u8,
    /// What too large a number becomes: infinity if the format has it, otherwise `largest`.
    overflow: u8,
    nan: u8,
}

impl Layout {
    fn decode(&self, bits: u8) -> f32 {
        let code = bits & !SIGN;
        let magnitude = if code > self.overflow {
            return f32::NAN;
        } else if code > self.largest {
            f32::INFINITY
        } else {
            // Subnormals are spaced like the first binade of normal numbers.
            let binade = (i32::from(code) >> self.mantissa_bits).max(1) - 1;
            (i32::from(code) - (binade << self.mantissa_bits)) as f32 * self.spacing(binade)
        };
        if bits & SIGN == 0 { magnitude } else { -magnitude }
    }

    fn encode(&self, value: f32) -> u8 {
        if value.is_nan() {
            return self.nan;
        }
        let exponent = (value.abs().to_bits() >> 23) as i32 - 127;
        let binade = (exponent - self.min_exponent).max(0);
        let steps = (value.abs() / self.spacing(binade)).round_ties_even() as u8;
        let code = ((binade << self.mantissa_bits) + i32::from(steps)).min(self.overflow.into());
        code as u8 | if value.is_sign_negative() { SIGN } else { 0 }
    }

    /// The distance between neighbours in a binade, counted from the smallest normal number.
    fn spacing(&self, binade: i32) -> f32 {
        f32::from_bits(((127 + self.min_exponent + binade - self.mantissa_bits) as u32) << 23)
    }
}

macro_rules! fp8 {
    ($(#[$meta:meta])* $name:ident, $layout:expr) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            const LAYOUT: Layout = $layout;

            /// The number with these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// Its bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest number, with ties going to the even one.
            pub fn from_f32(value: f32) -> Self {
                Self(Self::LAYOUT.encode(value))
            }

            /// Its exact value.
            pub fn to_f32(self) -> f32 {
                Self::LAYOUT.decode(self.0)
            }
        }

        impl From<$name> for f32 {
            fn from(number: $name) -> Self {
                number.to_f32()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), f)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), f)
            }
        }
    };
}

fp8!(
    /// An 8-bit float with 4 exponent bits. It has no infinity, and saturates at ±448.
    F8E4M3,
    Layout { mantissa_bits: 3, min_exponent: -6, largest: 0x7E, overflow: 0x7E, nan: 0x7F }
);

fp8!(
    /// An 8-bit float with 5 exponent bits. It reaches ±57344, and overflows to infinity.
    F8E5M2,
    Layout { mantissa_bits: 2, min_exponent: -14, largest: 0x7B, overflow: 0x7C, nan: 0x7E }
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn e4m3_has_the_published_landmarks() {
        for (bits, value) in [(0x01, 1.0 / 512.0), (0x08, 1.0 / 64.0), (0x38, 1.0), (0xFE, -448.0)]
        {
            assert_eq!(F8E4M3::from_bits(bits).to_f32(), value);
            assert_eq!(F8E4M3::from_f32(value).to_bits(), bits);
        }
        assert_eq!(F8E4M3::from_f32(f32::INFINITY).to_string(), "448");
        assert_eq!(F8E4M3::from_f32(-f32::NAN).to_bits(), 0x7F);
    }

    #[test]
    fn e5m2_is_the_upper_byte_of_an_f16() {
        for bits in 0..=u8::MAX {
            let expected = half::f16::from_bits(u16::from(bits) << 8);
            assert_eq!(F8E5M2::from_bits(bits).to_string(), expected.to_string());
        }
    }

    #[test]
    fn numbers_compare_by_value() {
        assert_eq!(F8E4M3::from_f32(0.0), F8E4M3::from_f32(-0.0));
        assert_ne!(F8E5M2::from_f32(f32::NAN), F8E5M2::from_f32(f32::NAN));
        assert!(F8E5M2::from_f32(-2.0) < F8E5M2::from_f32(-1.0));
    }
}
