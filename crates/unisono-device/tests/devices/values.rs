//! Inputs whose reductions tell all types and operators apart, and those reductions.

use unisono_types::{DataType, F8E4M3, F8E5M2, Operator, bf16, f16};

/// For an unsigned type the negative one is large.
const VALUES: [i8; 5] = [-1, 2, 1, 3, -2];

fn value(member: usize, index: usize) -> i8 {
    VALUES[(index / (member + 1) + index / 7 + member) % VALUES.len()]
}

fn float_bits(data_type: DataType, value: f64) -> u64 {
    match data_type {
        DataType::F64 => value.to_bits(),
        DataType::F32 => (value as f32).to_bits().into(),
        DataType::F16 => f16::from_f64(value).to_bits().into(),
        DataType::Bf16 => bf16::from_f64(value).to_bits().into(),
        DataType::F8E4M3 => F8E4M3::from_f32(value as f32).to_bits().into(),
        DataType::F8E5M2 => F8E5M2::from_f32(value as f32).to_bits().into(),
        other => panic!("{other} is not a float"),
    }
}

/// `value`, wrapped around to fit the type.
fn wrap(data_type: DataType, value: i128) -> i128 {
    let unused = 128 - 8 * data_type.size();
    match data_type {
        DataType::U8 | DataType::U32 | DataType::U64 => {
            ((value as u128) << unused >> unused) as i128
        }
        _ => value << unused >> unused,
    }
}

/// The first `count` elements of the reduction of these members' inputs. One member's is its input.
pub(super) fn reduction(
    data_type: DataType,
    operator: Operator,
    members: std::ops::Range<usize>,
    count: usize,
) -> Vec<u8> {
    let divisor = if operator == Operator::Avg { members.len() } else { 1 };
    let element = |index| {
        let values = members.clone().map(|member| wrap(data_type, value(member, index).into()));
        let folded = values.reduce(|left, right| match operator {
            Operator::Sum | Operator::Avg => wrap(data_type, left + right),
            Operator::Prod => wrap(data_type, left.wrapping_mul(right)),
            Operator::Max => left.max(right),
            Operator::Min => left.min(right),
            other => panic!("no library has {other}"),
        });
        let bits = match (folded.unwrap(), data_type.is_float()) {
            (folded, true) => float_bits(data_type, folded as f64 / divisor as f64),
            (folded, false) => (folded / divisor as i128) as u64,
        };
        bits.to_le_bytes().into_iter().take(data_type.size())
    };
    (0..count).flat_map(element).collect()
}
