//! Codecs whose results can be foreseen, and operands to give them.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use half::{bf16, f16};
use unisono_codec::{Codec, Configured, Factory, Format, Memory, Values, ValuesMut};
use unisono_types::{DataType, Result};

pub(crate) const TYPES: [DataType; 3] = [DataType::F32, DataType::F16, DataType::Bf16];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Toy {
    /// Lossy and of fixed length. Its memory adds up what it has decoded.
    Coarse,
    /// Lossless and of varying length: the values' bytes, less the zeros that they end with.
    Trimmed,
}

/// What [`Toy::Coarse`] makes of a value. It rounds away from 0, beyond the range of narrow types.
pub(crate) fn coarse(value: f32) -> f32 {
    if value.is_normal() { f32::from_bits(value.to_bits() | 0xf_ffff) } else { value }
}

impl Toy {
    pub(crate) const ALL: [Self; 2] = [Self::Coarse, Self::Trimmed];

    pub(crate) fn format(self, data_type: DataType) -> Format {
        format_of(&format!("{self:?}"), self, data_type)
    }
}

pub(crate) fn format_of(name: &str, codec: impl Codec + Clone, data_type: DataType) -> Format {
    let make: Factory = Arc::new(move |_| Ok(Box::new(codec.clone())));
    Format::new(&Configured::new(name, &make, Vec::new(), None).unwrap(), data_type).unwrap()
}

impl Codec for Toy {
    fn encoded_len(&self, data_type: DataType, count: usize) -> usize {
        count * data_type.size()
    }

    fn encode(&self, values: Values<'_>, _: &[f32], bytes: &mut [u8]) -> Result<usize> {
        assert!(bytes.as_ptr().addr().is_multiple_of(16));
        bytes.copy_from_slice(values.into_bytes());
        if *self == Self::Trimmed {
            return Ok(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        }
        cast_slice_mut(bytes).iter_mut().for_each(|value| *value = coarse(*value));
        Ok(bytes.len())
    }

    fn decode(&self, bytes: &[u8], memory: &mut [f32], values: ValuesMut<'_>) -> Result<()> {
        assert!(bytes.as_ptr().addr().is_multiple_of(16));
        let (kept, zeros) = values.into_bytes().split_at_mut(bytes.len());
        kept.copy_from_slice(bytes);
        zeros.fill(0);
        if *self == Self::Coarse {
            memory.iter_mut().zip(cast_slice::<_, f32>(bytes)).for_each(|(sum, it)| *sum += it);
        }
        Ok(())
    }

    fn error_bound(&self, _: &[f32], _: &[f32]) -> f64 {
        f64::INFINITY
    }

    fn is_lossless(&self) -> bool {
        *self == Self::Trimmed
    }

    fn varies_in_length(&self) -> bool {
        *self == Self::Trimmed
    }

    fn memory(&self) -> Memory {
        Memory::new(usize::from(*self == Self::Coarse), 1)
    }
}

pub(crate) fn store(data_type: DataType, values: &[f32]) -> Vec<u8> {
    match data_type {
        DataType::F16 => values.iter().flat_map(|&it| f16::from_f32(it).to_ne_bytes()).collect(),
        DataType::Bf16 => values.iter().flat_map(|&it| bf16::from_f32(it).to_ne_bytes()).collect(),
        _ => cast_slice(values).to_vec(),
    }
}

pub(crate) fn load(data_type: DataType, bytes: &[u8]) -> Vec<f32> {
    match data_type {
        DataType::F16 => {
            bytes.as_chunks().0.iter().map(|&it| f16::from_ne_bytes(it).into()).collect()
        }
        DataType::Bf16 => {
            bytes.as_chunks().0.iter().map(|&it| bf16::from_ne_bytes(it).into()).collect()
        }
        _ => bytes.as_chunks().0.iter().map(|&it| f32::from_ne_bytes(it)).collect(),
    }
}
