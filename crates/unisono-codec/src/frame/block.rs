//! Finds, checks and writes the blocks of a frame.

use std::panic::{AssertUnwindSafe, catch_unwind};

use unisono_compute::Simd;
use unisono_types::{Error, Result};

use super::{CHECK_BYTES, ENTRY_BYTES, Format, HEAD_BYTES, padded, pair, words};
use crate::{BLOCK_LEN, Codec, Values};

const PER_INDEX: u32 = 0x9e37_79b1;
const PER_BYTE: u32 = 0x85eb_ca6b;

/// One block of a frame of `count` values.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) index: usize,
    pub(super) count: usize,
    /// Is added to the seed.
    pub(super) salt: u32,
    pub(super) simd: Simd,
}

impl Block {
    /// The number of its first value.
    pub(super) fn first(self) -> usize {
        self.index * BLOCK_LEN
    }

    pub(super) fn len(self) -> usize {
        BLOCK_LEN.min(self.count - self.first())
    }

    /// The codec's bytes in it, once they are checked.
    pub(super) fn read<'a>(self, format: &Format, frame: &'a [u8]) -> Result<&'a [u8]> {
        let (index, most) = (self.index, format.encoded_len(self.len()));
        let [offset, len] = match frame.get(self.entry()..).and_then(<[u8]>::first_chunk) {
            Some(&entry) if format.varies => words(entry),
            _ => [index * format.stride, most],
        };
        let is_possible = len <= most && offset.is_multiple_of(super::ALIGNMENT);
        let whole = frame.get(offset..offset + padded(len)).filter(|_| is_possible);
        let Some((body, check)) = whole.and_then(<[u8]>::split_last_chunk) else {
            return Err(format.damaged(format_args!("block {index} lies outside it")));
        };
        if u32::from_le_bytes(*check) != self.check(format, body, len) {
            return Err(format.damaged(format_args!("block {index} fails its check")));
        }
        Ok(&body[..len])
    }

    /// Encodes it at `end`, which is moved past it. Returns the codec's bytes.
    pub(super) fn write<'a>(
        self,
        format: &Format,
        (values, memory): (Values<'_>, &[f32]),
        frame: &'a mut [u8],
        end: &mut usize,
    ) -> Result<&'a [u8]> {
        let (offset, most) = (*end, format.encoded_len(self.len()));
        let room = &mut frame[offset..][..most];
        let len = guarded(format, |codec| codec.encode(values, memory, room))?;
        if len > most || (len < most && !format.varies) {
            let name = &format.configured.name;
            let message = format!("the codec {name} wrote {len} bytes, having promised {most}");
            return Err(Error::invalid_argument(message));
        }
        *end += padded(len);
        let (body, check) = frame[offset..*end].split_at_mut(padded(len) - CHECK_BYTES);
        body[len..].fill(0);
        check.copy_from_slice(&self.check(format, body, len).to_le_bytes());
        if format.varies {
            frame[self.entry()..][..ENTRY_BYTES].copy_from_slice(&pair([offset, len]));
        }
        Ok(&frame[offset..][..len])
    }

    fn entry(self) -> usize {
        HEAD_BYTES + self.index * ENTRY_BYTES
    }

    fn check(self, format: &Format, body: &[u8], len: usize) -> u32 {
        let place = (self.index as u32).wrapping_mul(PER_INDEX);
        let parts = [format.seed, self.salt, place, (len as u32).wrapping_mul(PER_BYTE)];
        parts.into_iter().fold(weighted_sum(self.simd, body), u32::wrapping_add)
    }
}

/// Calls a codec, which may be a user's, on a thread that must survive it.
pub(super) fn guarded<T>(format: &Format, call: impl FnOnce(&dyn Codec) -> Result<T>) -> Result<T> {
    let (name, codec) = (&format.configured.name, &*format.configured.codec);
    match catch_unwind(AssertUnwindSafe(|| call(codec))) {
        Ok(Ok(outcome)) => Ok(outcome),
        Ok(Err(cause)) => {
            Err(Error::new(cause.kind(), format!("the codec {name} failed: {cause}")))
        }
        Err(_) => Err(Error::invalid_argument(format!("the codec {name} panicked"))),
    }
}

unisono_compute::vectorised! {
    fn weighted_sum(body: &[u8]) -> u32 {
        let (mut sum, mut weight) = (0u32, 1u32);
        for &word in body.as_chunks().0 {
            sum = sum.wrapping_add(u32::from_le_bytes(word).wrapping_mul(weight));
            weight = weight.wrapping_add(2);
        }
        sum
    }
}
