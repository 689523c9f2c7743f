//! Frames: how a message of any length is made of a codec's blocks.
//!
//! A frame has a block for every [`BLOCK_LEN`] values, and one for the rest. A *block* is the codec's
//! bytes, then zeros, then a 32-bit check, in the least multiple of 16 bytes that holds them. The
//! check is `seed + Σ (2 i + 1) · word[i]` over the words before it, wrapping, so no change of one
//! word goes unnoticed. The seed is [`Format::seed`] plus odd multiples of the block's index and of
//! the codec's length.
//!
//! If the codec's length is fixed, the blocks follow each other, and no values make no bytes. If it
//! varies, the frame starts with its own length and its number of blocks, then each block's offset
//! and the codec's length in it, then zeros up to a multiple of 16. The blocks may be in any order,
//! but leave no gaps. All words have 32 bits and are little-endian.

mod block;
mod directory;
mod operands;
mod transcode;

use unisono_types::{DataType, Error, ErrorKind, Result};

pub use self::operands::{Input, Output, Scratch};
pub use self::transcode::Transcoding;
use crate::{BLOCK_LEN, Configured};

/// The start of a frame of varying length, which tells that length.
pub const HEAD_BYTES: usize = 8;
const ENTRY_BYTES: usize = 8;
const CHECK_BYTES: usize = 4;
const ALIGNMENT: usize = 16;

/// The frames of one codec for one element type.
#[derive(Clone, Debug)]
pub struct Format {
    /// Its codec.
    pub configured: Configured,
    /// The type whose values it holds.
    pub data_type: DataType,
    /// The type that the codec is given.
    pub coded_type: DataType,
    /// Tells it from frames of any other format.
    pub seed: u32,
    /// Whether a frame says its own length.
    pub varies: bool,
    /// Words of the codec's memory for each value.
    pub memory_words: usize,
    /// The most bytes in a whole block.
    stride: usize,
}

impl Format {
    /// The element types that a codec can be for.
    pub const TYPES: [DataType; 3] = [DataType::F32, DataType::F16, DataType::Bf16];

    /// One for each element type that the codec is for.
    pub fn all_of(configured: &Configured) -> Vec<Self> {
        Self::TYPES.into_iter().filter_map(|it| Self::new(configured, it)).collect()
    }

    /// `None` if the codec is not for that type.
    pub fn new(configured: &Configured, data_type: DataType) -> Option<Self> {
        let codec = &configured.codec;
        (Self::TYPES.contains(&data_type) && codec.supports(data_type)).then(|| {
            let coded_type = if codec.is_lossless() { data_type } else { DataType::F32 };
            // FNV-1a.
            let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
            let identity = configured.description.bytes().chain([data_type as u8]);
            Self {
                configured: configured.clone(),
                data_type,
                coded_type,
                seed: identity.fold(0x811c_9dc5, mix),
                varies: codec.varies_in_length(),
                memory_words: codec.memory().words(),
                stride: padded(codec.encoded_len(coded_type, BLOCK_LEN)),
            }
        })
    }

    /// The length of a frame of `count` values; the greatest, if it varies.
    pub fn bytes(&self, count: usize) -> usize {
        let last = match count % BLOCK_LEN {
            0 => 0,
            rest => padded(self.encoded_len(rest)),
        };
        self.directory_bytes(count) + count / BLOCK_LEN * self.stride + last
    }

    /// The length that `head` gives its frame of `count` values.
    pub fn stated_bytes(&self, head: [u8; HEAD_BYTES], count: usize) -> Result<usize> {
        let [bytes, blocks] = words(head);
        let possible = self.directory_bytes(count)..=self.bytes(count);
        if blocks != count.div_ceil(BLOCK_LEN) || !possible.contains(&bytes) {
            let problem = format!("it claims {blocks} blocks in {bytes} bytes for {count} values");
            return Err(self.damaged(problem));
        }
        Ok(bytes)
    }

    /// The codec's own length for a block of `count` values; the greatest, if it varies.
    pub fn encoded_len(&self, count: usize) -> usize {
        self.configured.codec.encoded_len(self.coded_type, count)
    }

    fn directory_bytes(&self, count: usize) -> usize {
        let listed = HEAD_BYTES + count.div_ceil(BLOCK_LEN) * ENTRY_BYTES;
        if self.varies { listed.next_multiple_of(ALIGNMENT) } else { 0 }
    }

    /// The error for a frame that no encoder of this format has written.
    #[cold]
    pub fn damaged(&self, problem: impl std::fmt::Display) -> Error {
        let name = &self.configured.name;
        Error::new(ErrorKind::Mismatch, format!("a frame of {name} is damaged: {problem}"))
    }
}

/// The length of the block that holds so many of a codec's bytes.
fn padded(encoded_len: usize) -> usize {
    (encoded_len + CHECK_BYTES).next_multiple_of(ALIGNMENT)
}

fn words(pair: [u8; 8]) -> [usize; 2] {
    let both = u64::from_le_bytes(pair);
    [both as u32 as usize, (both >> 32) as usize]
}

fn pair([low, high]: [usize; 2]) -> [u8; 8] {
    ((high as u64) << 32 | low as u64).to_le_bytes()
}
