//! Calls a codec as frames do, but with every buffer fenced.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytemuck::{cast_slice, cast_slice_mut};

use super::fenced::Fenced;
use super::samples::{Shape, stored};
use super::{Outcome, ensure};
use crate::{BLOCK_LEN, Codec, Format, Values, ValuesMut};

/// 32 times a block's own size, beyond which a length can only be a slip.
const MAX_ENCODED_LEN: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub(super) format: &'a Format,
    pub(super) codec: &'a dyn Codec,
    /// What outputs and margins hold before a call.
    pub(super) junk: u8,
    /// Whether a stray write fails a call. Only some checks ask, so that the others tell more.
    pub(super) minds_bounds: bool,
}

/// What decoding leaves, as bytes so that it compares bit by bit.
#[derive(PartialEq)]
pub(super) struct Decoded {
    pub(super) values: Vec<u8>,
    pub(super) memory: Vec<u8>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(format: &'a Format) -> Self {
        Self { format, codec: &*format.configured.codec, junk: 0xa5, minds_bounds: false }
    }

    /// Tries every shape at a few counts, each with a fresh memory.
    pub(super) fn for_samples(self, mut check: impl FnMut(&[f32], &[u8]) -> Outcome) -> Outcome {
        for &shape in Shape::ALL {
            for count in [BLOCK_LEN, 1001, 1] {
                let (values, memory) =
                    (shape.values(self.format.data_type, count), self.memory(count));
                case(format_args!("{count} {shape} values"), || check(&values, &memory))?;
            }
        }
        Ok(())
    }

    /// The memory before the first call.
    pub(super) fn memory(self, count: usize) -> Vec<u8> {
        vec![0; count * self.format.memory_words * size_of::<f32>()]
    }

    /// The bytes of `values`, as the codec is given them.
    pub(super) fn stored(self, values: &[f32]) -> Vec<u8> {
        stored(self.format.coded_type, values.iter().copied())
    }

    pub(super) fn round_trip(self, values: &[u8], memory: &[u8]) -> Outcome<Decoded> {
        self.decode(&self.encode(values, memory)?, memory, self.count(values))
    }

    pub(super) fn encode(self, values: &[u8], memory: &[u8]) -> Outcome<Vec<u8>> {
        let count = self.count(values);
        let most = self.format.encoded_len(count);
        ensure(most <= MAX_ENCODED_LEN, || format!("it asks for {most} bytes"))?;
        let [given, remembered] = [values, memory].map(|it| Fenced::holding(it, self.junk));
        let mut bytes = Fenced::new(most, self.junk);
        // SAFETY: it is aligned, holds so many, and outlives the call.
        let block = unsafe { Values::at(given.bytes().as_ptr(), self.format.coded_type, count) };
        let len = self.codec.encode(block, cast_slice(remembered.bytes()), bytes.bytes_mut());
        self.inspect(
            "encoding",
            [
                ("values", &given, Some(values)),
                ("memory", &remembered, Some(memory)),
                ("bytes", &bytes, None),
            ],
        )?;
        let len = len.map_err(|error| format!("encoding failed: {error}"))?;
        let written = bytes.bytes().get(..len).map(Vec::from);
        written.ok_or_else(|| format!("it wrote {len} bytes, having promised at most {most}"))
    }

    pub(super) fn decode(self, bytes: &[u8], memory: &[u8], count: usize) -> Outcome<Decoded> {
        self.try_decode(bytes, memory, count)?.map_err(|error| format!("decoding failed: {error}"))
    }

    /// The inner error is the codec's refusal, which it is entitled to.
    pub(super) fn try_decode(self, bytes: &[u8], memory: &[u8], count: usize) -> Refusable {
        let coded_type = self.format.coded_type;
        let values = Fenced::new(count * coded_type.size(), self.junk);
        self.decode_into(values, bytes, memory, |bytes, memory, values| {
            // SAFETY: it is aligned, holds so many, and outlives the call.
            let values = unsafe { ValuesMut::at(values.as_mut_ptr(), coded_type, count) };
            self.codec.decode(bytes, memory, values)
        })
    }

    pub(super) fn try_decode_and_add(self, bytes: &[u8], memory: &[u8], sums: &[f32]) -> Refusable {
        let sums = Fenced::holding(cast_slice(sums), self.junk);
        self.decode_into(sums, bytes, memory, |bytes, memory, sums| {
            self.codec.decode_and_add(bytes, memory, cast_slice_mut(sums))
        })
    }

    fn decode_into(
        self,
        mut values: Fenced,
        bytes: &[u8],
        memory: &[u8],
        decode: impl FnOnce(&[u8], &mut [f32], &mut [u8]) -> unisono_types::Result<()>,
    ) -> Refusable {
        let [given, mut memory] = [bytes, memory].map(|it| Fenced::holding(it, self.junk));
        let outcome = decode(given.bytes(), cast_slice_mut(memory.bytes_mut()), values.bytes_mut());
        self.inspect(
            "decoding",
            [("bytes", &given, Some(bytes)), ("memory", &memory, None), ("values", &values, None)],
        )?;
        Ok(outcome
            .map(|()| Decoded { values: values.bytes().into(), memory: memory.bytes().into() }))
    }

    /// Each buffer comes with its name, and an input with what it held.
    fn inspect(self, action: &str, buffers: [(&str, &Fenced, Option<&[u8]>); 3]) -> Outcome {
        for (name, buffer, input) in buffers.into_iter().filter(|_| self.minds_bounds) {
            ensure(buffer.is_intact(), || format!("{action} wrote outside the {name}"))?;
            let is_kept = input.is_none_or(|input| input == buffer.bytes());
            ensure(is_kept, || format!("{action} changed the {name}"))?;
        }
        Ok(())
    }

    fn count(self, values: &[u8]) -> usize {
        values.len() / self.format.coded_type.size()
    }
}

type Refusable = Outcome<unisono_types::Result<Decoded>>;

/// Puts `name` before whatever goes wrong in `check`.
pub(super) fn case<T>(name: impl Display, check: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    caught(check).map_err(|fault| format!("{name}: {fault}"))
}

pub(super) fn caught<T>(check: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(check)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str);
        let message = message.or(payload.downcast_ref::<&str>().copied());
        Err(format!("it panicked: {}", message.unwrap_or("without a message")))
    })
}
