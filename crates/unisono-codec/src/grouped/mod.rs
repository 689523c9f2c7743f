//! What `sdp4bit` and `taco` share: both send a short code for each value and scales for each group.
//!
//! Their references define every rounding. The vector and GPU versions do the same operations in
//! the same order, so that all three agree to the bit.

pub(crate) mod hadamard;
mod layout;
mod source;
pub(crate) mod vector;

use unisono_types::{DataType, Error, Result};

pub(crate) use self::layout::{Layout, ROW_LEN, Scales};
pub(crate) use self::source::{Constant, gpu_source};
use crate::{Parameters, Values, ValuesMut};

/// The only NaN that is written, as a scale or as a value.
pub(crate) const NAN: f32 = f32::from_bits(0x7FC0_0000);

/// What a decoder does with its values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    Store,
    Add,
}

impl Delivery {
    pub(crate) fn apply(self, target: &mut f32, value: f32) {
        *target = if self == Self::Add { *target + value } else { value };
    }
}

/// The last step of decoding. A group that was not finite has a NaN for its scale, so an infinity
/// here is a finite value that its error has carried out of range.
pub(crate) fn settle(value: f32) -> f32 {
    if value.is_nan() { NAN } else { value.clamp(f32::MIN, f32::MAX) }
}

/// The greatest magnitude, which is not finite if any value is not.
pub(crate) fn peak(values: &[f32]) -> f32 {
    values.iter().map(|value| value.abs()).max_by(f32::total_cmp).unwrap_or(0.0)
}

/// The Euclidean norm.
pub(crate) fn norm(values: &[f32]) -> f64 {
    values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt()
}

pub(crate) fn floats(values: Values<'_>) -> Result<&[f32]> {
    match values {
        Values::F32(values) => Ok(values),
        other => Err(not_f32(other.data_type())),
    }
}

pub(crate) fn floats_mut(values: ValuesMut<'_>) -> Result<&mut [f32]> {
    match values {
        ValuesMut::F32(values) => Ok(values),
        other => Err(not_f32(other.data_type())),
    }
}

fn not_f32(data_type: DataType) -> Error {
    Error::invalid_argument(format!("a lossy codec is given f32, not {data_type}"))
}

/// Says that `key` has no effect, if the user has set it.
pub(crate) fn remark_if_set(parameters: &mut Parameters, key: &str, reason: &str) {
    if parameters.given.iter().any(|(given, _)| given == key) {
        parameters.remark(key, format_args!("has no effect {reason}"));
    }
}
