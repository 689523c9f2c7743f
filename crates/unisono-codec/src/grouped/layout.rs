//! Where a block's codes and scales are.
//!
//! Codes stand in *rows* of 32. A *tile* is 32 little-endian words of 32 bits, one for each column,
//! and holds as many rows as fit in a word, the first in the lowest bits. So a CPU packs codes with
//! shifts alone, and a GPU thread that takes four columns moves 16 bytes at a time, of values and of
//! codes. A last tile with fewer rows leaves out the bytes of each word that no row reaches.
//!
//! The scales follow the tiles, group by group, as little-endian `f32`.

use unisono_types::{Error, ErrorKind, Result};

use crate::BLOCK_LEN;

pub(crate) const ROW_LEN: usize = 32;
pub(super) const TILE_BYTES: usize = 4 * ROW_LEN;

/// The scales of one group. Where only one is sent, the other is zero.
pub(crate) type Scales = [f32; 2];

/// The shape of one block's bytes.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// In a code: 4 or 8.
    pub(crate) bits: usize,
    pub(crate) rows: usize,
    pub(crate) groups: usize,
    /// For each group: 1 or 2.
    pub(crate) scales: usize,
}

impl Layout {
    pub(crate) fn bytes(self) -> usize {
        self.code_bytes() + self.groups * self.scales * size_of::<f32>()
    }

    /// The tiles take this much, and the scales the rest.
    pub(crate) fn code_bytes(self) -> usize {
        (self.rows * self.bits).div_ceil(8) * ROW_LEN
    }

    /// Whether `bytes` can be a block of this shape.
    pub(crate) fn check(self, bytes: &[u8]) -> Result<()> {
        let problem = match (bytes.len(), self.bytes()) {
            _ if self.rows > BLOCK_LEN / ROW_LEN => format!("has more than {BLOCK_LEN} values"),
            (found, expected) if found != expected => format!("has {found} bytes, not {expected}"),
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Mismatch, format!("a block {problem}")))
    }

    /// The code of a value, in the highest bits of a byte.
    pub(crate) fn code(self, bytes: &[u8], index: usize) -> u8 {
        let (byte, shift) = self.place(index);
        bytes[byte] >> shift << (8 - self.bits)
    }

    /// Puts the lowest bits of `code` where there are zeros so far.
    pub(crate) fn set_code(self, bytes: &mut [u8], index: usize, code: u8) {
        let (byte, shift) = self.place(index);
        bytes[byte] |= (code & u8::MAX >> (8 - self.bits)) << shift;
    }

    /// `table` is what follows the tiles.
    #[inline]
    pub(crate) fn scales(self, table: &[u8], group: usize) -> Scales {
        let word = |index: usize| f32::from_le_bytes(table.as_chunks().0[index]);
        if self.scales == 1 { [word(group), 0.0] } else { [word(2 * group), word(2 * group + 1)] }
    }

    #[inline]
    pub(crate) fn set_scales(self, table: &mut [u8], group: usize, [first, second]: Scales) {
        let words = table.as_chunks_mut().0;
        words[group * self.scales] = first.to_le_bytes();
        if self.scales == 2 {
            words[2 * group + 1] = second.to_le_bytes();
        }
    }

    /// The byte that holds a code, and the code's lowest bit in it.
    fn place(self, index: usize) -> (usize, usize) {
        let (depth, column) = (index / ROW_LEN * self.bits, index % ROW_LEN);
        let (tile, bit) = (depth / 32 * TILE_BYTES, depth % 32);
        let word_bytes = TILE_BYTES.min(self.code_bytes() - tile) / ROW_LEN;
        (tile + column * word_bytes + bit / 8, bit % 8)
    }
}
