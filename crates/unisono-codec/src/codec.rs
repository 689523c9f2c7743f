//! What a codec implements.

use unisono_types::{DataType, Result};

use crate::{Values, ValuesMut};

/// The most values that a [`Codec`] is given at once.
pub const BLOCK_LEN: usize = 8192;

/// Turns a block of 1 to [`BLOCK_LEN`] values into bytes, and back.
///
/// A lossy codec is always given `f32`, whatever the call's element type. A lossless one is given the
/// element type itself. Bytes start at a multiple of 16.
///
/// Every machine must decode the same bytes to the same bits. A NaN or an infinity must decode to
/// one of those. Decoding may be given any bytes at all, and must not panic on them.
pub trait Codec: Send + Sync + 'static {
    /// The most bytes that `count` values of `data_type` are encoded in. It must not fall as `count`
    /// grows.  A job asks once, when the codec is made.
    fn encoded_len(&self, data_type: DataType, count: usize) -> usize;

    /// Writes the start of `bytes`, which is as long as [`Self::encoded_len`] says, and returns how
    /// much of it. `memory` is what [`Self::decode`] left there the last time.
    fn encode(&self, values: Values<'_>, memory: &[f32], bytes: &mut [u8]) -> Result<usize>;

    /// Fills `values` from all of `bytes`.
    fn decode(&self, bytes: &[u8], memory: &mut [f32], values: ValuesMut<'_>) -> Result<()>;

    /// A bound on the Euclidean norm of the error in these finite values. 0 if it is lossless.
    fn error_bound(&self, values: &[f32], memory: &[f32]) -> f64;

    /// Adds to `sums` exactly what [`Self::decode`] would give for `f32`.
    fn decode_and_add(&self, bytes: &[u8], memory: &mut [f32], sums: &mut [f32]) -> Result<()> {
        let values = &mut [0.0; BLOCK_LEN][..sums.len()];
        self.decode(bytes, memory, ValuesMut::F32(values))?;
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += *value);
        Ok(())
    }

    /// Whether it gives back every bit.
    fn is_lossless(&self) -> bool {
        false
    }

    /// Whether [`Self::encode`] may write less than [`Self::encoded_len`].
    fn varies_in_length(&self) -> bool {
        false
    }

    /// Whether it is meant for calls on `f32`, `f16` or `bf16`. Other calls go uncompressed.
    fn supports(&self, _data_type: DataType) -> bool {
        true
    }

    /// What it keeps from one call to the next.
    fn memory(&self) -> Memory {
        Memory::NONE
    }

    /// The same codec for GPUs, in CUDA C++. Without it, a job with GPUs does not use the codec.
    /// It is compiled and run as it is, so it is trusted as a plugin is.
    fn gpu_source(&self) -> Option<String> {
        None
    }
}

/// State that a [`Codec`] keeps between calls of the same shape.
///
/// It starts as zeros, and only decoding changes it. A sender decodes what it has encoded, so its
/// memory is always the same as its receivers'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    words: usize,
    slots: usize,
}

impl Memory {
    /// No state at all.
    pub const NONE: Self = Self::new(0, 1);

    /// So many `words` for each value, in each of `slots` copies that successive calls use in turn.
    pub const fn new(words: usize, slots: usize) -> Self {
        Self { words, slots: if slots == 0 { 1 } else { slots } }
    }

    /// The words for each value.
    pub const fn words(self) -> usize {
        self.words
    }

    /// The copies.
    pub const fn slots(self) -> usize {
        self.slots
    }
}
