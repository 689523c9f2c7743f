//! What a fold means, one element at a time. It shares no code with the kernels.
//!
//! Floats are held as f64 and rounded to the accumulator type after every operation. That is exact:
//! f64 has more than twice the digits of f32, so rounding twice is the same as rounding once.

use unisono_types::{DataType, F8E4M3, F8E5M2, Operator, bf16, f16};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reduction {
    pub(crate) data_type: DataType,
    pub(crate) operator: Operator,
    pub(crate) ranks: usize,
    pub(crate) scalar_bits: u64,
    pub(crate) completes: bool,
}

/// One element of one source.
pub(crate) struct Term {
    pub(crate) bits: u64,
    pub(crate) wide: bool,
    pub(crate) scaled: bool,
}

impl Reduction {
    /// The bits of the result, as an accumulator.
    pub(crate) fn fold(&self, terms: impl Iterator<Item = Term>) -> u64 {
        let accumulator = self.data_type.accumulator();
        let widen = |bits| convert(bits, self.data_type, accumulator);
        let values = terms.map(|term| {
            let value = if term.wide { term.bits } else { widen(term.bits) };
            if term.scaled && self.operator == Operator::PreMulSum {
                combine(accumulator, Operator::Prod, value, widen(self.scalar_bits))
            } else {
                value
            }
        });
        let total = values.reduce(|a, b| combine(accumulator, self.operator, a, b)).unwrap();
        let divisor = if self.completes && self.operator == Operator::Avg { self.ranks } else { 1 };
        if accumulator.is_float() {
            encode(decode(total, accumulator) / divisor as f64, accumulator)
        } else {
            wrap(integer(total, accumulator) / divisor as i128, accumulator)
        }
    }
}

/// Converts between an element type and its accumulator type, either way.
pub(crate) fn convert(bits: u64, from: DataType, to: DataType) -> u64 {
    if from.is_float() { encode(decode(bits, from), to) } else { bits }
}

fn combine(data_type: DataType, operator: Operator, a: u64, b: u64) -> u64 {
    if data_type.is_float() {
        let (a, b) = (decode(a, data_type), decode(b, data_type));
        let result = match operator {
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Operator::Prod => a * b,
            Operator::Max => std::cmp::max_by(a, b, f64::total_cmp),
            Operator::Min => std::cmp::min_by(a, b, f64::total_cmp),
            _ => a + b,
        };
        return encode(result, data_type);
    }
    let (a, b) = (integer(a, data_type), integer(b, data_type));
    let result = match operator {
        Operator::Sum | Operator::Avg | Operator::PreMulSum => a + b,
        Operator::Prod => a.wrapping_mul(b),
        Operator::Max => a.max(b),
        Operator::Min => a.min(b),
        Operator::BitAnd => a & b,
        Operator::BitOr => a | b,
        Operator::BitXor => a ^ b,
    };
    wrap(result, data_type)
}

fn integer(bits: u64, data_type: DataType) -> i128 {
    match data_type {
        DataType::I8 => (bits as i8).into(),
        DataType::I32 => (bits as i32).into(),
        DataType::I64 => (bits as i64).into(),
        _ => bits.into(),
    }
}

pub(crate) fn wrap(value: i128, data_type: DataType) -> u64 {
    value as u64 & u64::MAX >> (64 - 8 * data_type.size())
}

fn decode(bits: u64, data_type: DataType) -> f64 {
    match data_type {
        DataType::F64 => f64::from_bits(bits),
        DataType::F32 => f32::from_bits(bits as u32).into(),
        DataType::F16 => f16::from_bits(bits as u16).to_f32().into(),
        DataType::Bf16 => bf16::from_bits(bits as u16).to_f32().into(),
        DataType::F8E4M3 => F8E4M3::from_bits(bits as u8).to_f32().into(),
        DataType::F8E5M2 => F8E5M2::from_bits(bits as u8).to_f32().into(),
        _ => panic!("{data_type} is no float"),
    }
}

pub(crate) fn encode(value: f64, data_type: DataType) -> u64 {
    let single = value as f32;
    let (number, nan) = match data_type {
        DataType::F64 => (value.to_bits(), 0x7FF8_0000_0000_0000),
        DataType::F32 => (single.to_bits().into(), 0x7FC0_0000),
        DataType::F16 => (f16::from_f32(single).to_bits().into(), 0x7E00),
        DataType::Bf16 => (bf16::from_f32(single).to_bits().into(), 0x7FC0),
        DataType::F8E4M3 => (F8E4M3::from_f32(single).to_bits().into(), 0x7F),
        DataType::F8E5M2 => (F8E5M2::from_f32(single).to_bits().into(), 0x7E),
        _ => panic!("{data_type} is no float"),
    };
    if value.is_nan() { nan } else { number }
}
