//! Elements as bits. None of this uses the library's arithmetic, since it is there to check it.

use unisono::DataType;

/// How an element type lays out its bits.
#[derive(Clone, Copy)]
pub(super) enum Format {
    Integer(Integer),
    Float(Float),
}

#[derive(Clone, Copy)]
pub(super) struct Integer {
    width: u32,
    signed: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Float {
    exponent_bits: u32,
    fraction_bits: u32,
}

impl Format {
    pub(super) fn of(data_type: DataType) -> Self {
        let width = 8 * data_type.size() as u32;
        let exponent_bits = match data_type {
            DataType::F8E4M3 => 4,
            DataType::F8E5M2 | DataType::F16 => 5,
            DataType::Bf16 | DataType::F32 => 8,
            DataType::F64 => 11,
            _ => {
                let signed = matches!(data_type, DataType::I8 | DataType::I32 | DataType::I64);
                return Self::Integer(Integer { width, signed });
            }
        };
        Self::Float(Float { exponent_bits, fraction_bits: width - 1 - exponent_bits })
    }

    pub(super) fn display(self, element: &[u8]) -> String {
        match self {
            Self::Integer(integer) => integer.decode(bits_of(element)).to_string(),
            Self::Float(float) => format!("{:?}", float.value(element)),
        }
    }
}

fn bits_of(element: &[u8]) -> u64 {
    element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

impl Integer {
    /// The value of the low bits.
    pub(super) fn decode(self, bits: u64) -> i128 {
        let spare = 64 - self.width;
        let aligned = bits << spare;
        if self.signed { (aligned as i64 >> spare).into() } else { (aligned >> spare).into() }
    }
}

impl Float {
    /// Every whole number up to this one is exact.
    pub(super) fn exact_limit(self) -> u64 {
        2 << self.fraction_bits
    }

    /// A NaN or an infinity gives a number beyond the type's range.
    pub(super) fn value(self, element: &[u8]) -> f64 {
        self.decode(bits_of(element))
    }

    /// Divides in the precision that the library promises: f32, or f64 for f64.
    pub(super) fn divide(self, sum: f64, ranks: usize) -> f64 {
        if self.exponent_bits > 8 { sum / ranks as f64 } else { (sum as f32 / ranks as f32).into() }
    }

    /// The nearest number, ties to even. `value` must be within the type's range.
    pub(super) fn encode(self, value: f64) -> u64 {
        let own_exponent = (value.abs().to_bits() >> 52) as i32 - 1023;
        let exponent = own_exponent.max(self.min_exponent());
        let significand =
            value.abs() / power_of_two(exponent) * (1u64 << self.fraction_bits) as f64;
        // Adding the significand's leading one raises the exponent field, also after a carry.
        let magnitude = (((exponent - self.min_exponent()) as u64) << self.fraction_bits)
            + significand.round_ties_even() as u64;
        u64::from(value.is_sign_negative()) << (self.exponent_bits + self.fraction_bits) | magnitude
    }

    fn decode(self, bits: u64) -> f64 {
        let one = 1 << self.fraction_bits;
        let field = (bits >> self.fraction_bits & ((1 << self.exponent_bits) - 1)) as i32;
        let significand = bits & (one - 1) | if field == 0 { 0 } else { one };
        let scale = power_of_two(field.max(1) - 1 + self.min_exponent());
        let magnitude = significand as f64 / one as f64 * scale;
        if bits >> (self.exponent_bits + self.fraction_bits) == 0 { magnitude } else { -magnitude }
    }

    fn min_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use unisono::{bf16, f16};

    use super::*;

    fn float(data_type: DataType) -> Float {
        let Format::Float(float) = Format::of(data_type) else { panic!("{data_type}") };
        float
    }

    #[test]
    fn floats_round_as_other_implementations_do() {
        for numerator in -3000..3000 {
            for denominator in [1.0, 3.0, 2048.0, 1e9] {
                let single = numerator as f32 / denominator;
                let value = f64::from(single);
                let encode = |data_type| float(data_type).encode(value);
                assert_eq!(encode(DataType::F64), value.to_bits());
                assert_eq!(encode(DataType::F32), u64::from(single.to_bits()));
                assert_eq!(encode(DataType::F16), u64::from(f16::from_f32(single).to_bits()));
                assert_eq!(encode(DataType::Bf16), u64::from(bf16::from_f32(single).to_bits()));
            }
        }
    }

    #[test]
    fn eight_bit_floats_match_their_definition() {
        let (e4m3, e5m2) = (float(DataType::F8E4M3), float(DataType::F8E5M2));
        for (float, value, bits) in [
            (e4m3, 448.0, 0x7e),
            (e4m3, -1.0, 0xb8),
            (e4m3, 1.0 / 512.0, 0x01),
            (e5m2, 57344.0, 0x7b),
            (e5m2, 1.0, 0x3c),
        ] {
            assert_eq!((float.encode(value), float.decode(bits)), (bits, value));
        }
    }
}
