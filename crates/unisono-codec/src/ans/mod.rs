//! `dietgpu`: lossless. Exponents are entropy-coded with rANS, and the other bits travel as they are.
//!
//! A block that would not shrink is the values' own bytes, and is known by having just their length.
//! Any other is, with all numbers little-endian:
//!
//! | Bytes | What |
//! |---|---|
//! | 128 | the 32 states that decoding starts from |
//! | 32 | a bit for each symbol that occurs |
//! | 1 or 3 for each value, counted up to a multiple of 8 | the bits that are not coded: see `split` |
//! | 2 for each symbol that occurs | its frequency: see `model` |
//! | the rest | the 16-bit words that the states have shed: see `coder` |

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod coder;
mod histogram;
mod model;
mod portable;
mod slots;
mod split;

use unisono_compute::Simd;
use unisono_types::{DataType, Error, ErrorKind, Result};

use self::coder::{Coder, STATES_BYTES};
use self::model::{Model, PRESENCE_BYTES};
use crate::{BLOCK_LEN, Codec, Parameters, Values, ValuesMut};

const HEAD_BYTES: usize = STATES_BYTES + PRESENCE_BYTES;

struct Ans {
    precision: u32,
    simd: Option<Simd>,
}

pub(crate) fn configure(parameters: &mut Parameters) -> Result<Box<dyn Codec>> {
    let precision = parameters.integer("probBits", 9..=model::MOST_PRECISION.into(), 10)? as u32;
    Ok(Box::new(Ans { precision, simd: parameters.simd }))
}

impl Codec for Ans {
    fn encoded_len(&self, data_type: DataType, count: usize) -> usize {
        count * data_type.size()
    }

    fn encode(&self, values: Values<'_>, _: &[f32], bytes: &mut [u8]) -> Result<usize> {
        let raw = values.into_bytes();
        let bytes = &mut bytes[..raw.len()];
        Ok(self.shrink(values, bytes).unwrap_or_else(|| {
            bytes.copy_from_slice(raw);
            raw.len()
        }))
    }

    fn decode(&self, bytes: &[u8], _: &mut [f32], values: ValuesMut<'_>) -> Result<()> {
        let (data_type, count) = (values.data_type(), values.count());
        if bytes.len() == self.encoded_len(data_type, count) {
            values.into_bytes().copy_from_slice(bytes);
            return Ok(());
        }
        let uncoded_len = split::uncoded_len(data_type, count);
        if !(HEAD_BYTES + uncoded_len..self.encoded_len(data_type, count)).contains(&bytes.len()) {
            return Err(damaged("has a length that does not suit its count"));
        }
        let (states, rest) = bytes.split_at(STATES_BYTES);
        let (presence, rest) = rest.split_at(PRESENCE_BYTES);
        let (uncoded, rest) = rest.split_at(uncoded_len);
        let (model, words) = Model::read(presence, rest, self.precision)
            .ok_or_else(|| damaged("has frequencies that do not add up"))?;

        let symbols = &mut [0; BLOCK_LEN][..count];
        Coder::new(self.simd)
            .decode(states, words, &model, symbols)
            .ok_or_else(|| damaged("has states and words that do not belong together"))?;
        split::join(self.simd.unwrap_or(Simd::Portable), symbols, uncoded, values);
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
}

impl Ans {
    /// The length of the coded block, if that is less than the length of `room`.
    fn shrink(&self, values: Values<'_>, room: &mut [u8]) -> Option<usize> {
        let uncoded_len = split::uncoded_len(values.data_type(), values.count());
        let (head, rest) = room.split_at_mut_checked(HEAD_BYTES)?;
        let (uncoded, rest) = rest.split_at_mut_checked(uncoded_len)?;
        let symbols = &mut [0; BLOCK_LEN][..values.count()];
        split::split(self.simd.unwrap_or(Simd::Portable), values, symbols, uncoded);

        let model = Model::fit(&histogram::count(self.simd, symbols), self.precision);
        let mut coder = Coder::new(self.simd);
        coder.encode(symbols, &model);
        let coded_len = model.frequencies_len() + coder.words_len();
        if coded_len >= rest.len() {
            return None;
        }
        let (states, presence) = head.split_at_mut(STATES_BYTES);
        let (frequencies, words) = rest[..coded_len].split_at_mut(model.frequencies_len());
        model.write(presence, frequencies);
        coder.write(states, words);
        Some(HEAD_BYTES + uncoded_len + coded_len)
    }
}

#[cold]
fn damaged(problem: &str) -> Error {
    Error::new(ErrorKind::Mismatch, format!("a block {problem}"))
}
