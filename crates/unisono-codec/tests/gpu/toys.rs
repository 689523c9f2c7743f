//! Two small codecs that between them use all that a codec may.

use std::sync::Arc;

use unisono_codec::{Codec, Configured, Factory, Memory, Values, ValuesMut};
use unisono_types::{DataType, Error, Result};

/// Lossy, and of fixed length: the upper half of each value's difference from the last one, rounded
/// so that it may be larger than any number of the element type.
pub(crate) struct Halves;

impl Codec for Halves {
    fn encoded_len(&self, _: DataType, count: usize) -> usize {
        2 * count
    }

    fn encode(&self, values: Values<'_>, memory: &[f32], bytes: &mut [u8]) -> Result<usize> {
        let Values::F32(values) = values else { unreachable!("it is lossy") };
        for ((value, last), code) in values.iter().zip(memory).zip(bytes.as_chunks_mut().0) {
            let change = value - last;
            let bits = if change.is_finite() { change.to_bits() + 0x8000 } else { 0x7f80_0000 };
            *code = ((bits >> 16) as u16).to_le_bytes();
        }
        Ok(bytes.len())
    }

    fn decode(&self, bytes: &[u8], memory: &mut [f32], values: ValuesMut<'_>) -> Result<()> {
        let ValuesMut::F32(values) = values else { unreachable!("it is lossy") };
        for ((value, last), &code) in values.iter_mut().zip(memory).zip(bytes.as_chunks().0) {
            *value = *last + f32::from_bits(u32::from(u16::from_le_bytes(code)) << 16);
            *last = if value.is_finite() { *value } else { 0.0 };
        }
        Ok(())
    }

    fn error_bound(&self, _: &[f32], _: &[f32]) -> f64 {
        f64::INFINITY
    }

    fn memory(&self) -> Memory {
        Memory::new(1, 1)
    }

    fn gpu_source(&self) -> Option<String> {
        Some(include_str!("halves.cuh").into())
    }
}

/// Lossless, and of varying length: the values' bytes backwards, less the zeros that they end with.
/// It has this GPU source.
pub(crate) struct Trimmed(pub(crate) String);

impl Default for Trimmed {
    fn default() -> Self {
        Self(include_str!("trimmed.cuh").into())
    }
}

impl Codec for Trimmed {
    fn encoded_len(&self, data_type: DataType, count: usize) -> usize {
        count * data_type.size()
    }

    fn encode(&self, values: Values<'_>, _: &[f32], bytes: &mut [u8]) -> Result<usize> {
        let values = values.into_bytes();
        let len = values.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        bytes[..len].copy_from_slice(&values[..len]);
        bytes[..len].reverse();
        Ok(len)
    }

    fn decode(&self, bytes: &[u8], _: &mut [f32], values: ValuesMut<'_>) -> Result<()> {
        if bytes.first() == Some(&0) {
            return Err(Error::invalid_argument("a zero is left"));
        }
        let (kept, zeros) = values.into_bytes().split_at_mut(bytes.len());
        kept.copy_from_slice(bytes);
        kept.reverse();
        zeros.fill(0);
        Ok(())
    }

    fn error_bound(&self, _: &[f32], _: &[f32]) -> f64 {
        0.0
    }

    fn is_lossless(&self) -> bool {
        true
    }

    fn varies_in_length(&self) -> bool {
        true
    }

    fn gpu_source(&self) -> Option<String> {
        Some(self.0.clone())
    }
}

pub(crate) fn halves() -> Configured {
    configure("halves", Arc::new(|_| Ok(Box::new(Halves))))
}

pub(crate) fn trimmed() -> Configured {
    configure("trimmed", Arc::new(|_| Ok(Box::new(Trimmed::default()))))
}

fn configure(name: &str, make: Factory) -> Configured {
    Configured::new(name, &make, Vec::new(), None).unwrap()
}
