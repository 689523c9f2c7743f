//! Packs rows of codes into tiles, and unpacks them. A code is in the highest bits of its lane.

use super::{Register, Row, prefetch};
use crate::grouped::layout::TILE_BYTES;
use crate::grouped::{Layout, ROW_LEN};

type Words = [f32; ROW_LEN];

/// Writes the tiles of a block, from first to last.
pub(crate) struct Packer<'a, V: Register> {
    tiles: &'a mut [u8],
    bits: u32,
    /// Rows enter at the top, and push the earlier ones down.
    words: Row<V>,
    filled_bits: u32,
}

impl<'a, V: Register> Packer<'a, V> {
    #[inline(always)]
    pub(crate) fn new(layout: Layout, tiles: &'a mut [u8]) -> Self {
        Self { tiles, bits: layout.bits as u32, words: Row::splat(0.0), filled_bits: 0 }
    }

    /// The bits below each code are zero.
    #[inline(always)]
    pub(crate) fn push(&mut self, codes: Row<V>) {
        self.words = self.words.shift_right(self.bits) | codes;
        self.filled_bits += self.bits;
        if self.filled_bits == u32::BITS {
            let (tile, rest) = std::mem::take(&mut self.tiles).split_at_mut(TILE_BYTES);
            tile.copy_from_slice(bytemuck::bytes_of(&self.words.lanes()));
            (self.tiles, self.filled_bits) = (rest, 0);
        }
    }

    #[inline(always)]
    pub(crate) fn finish(self) {
        if self.filled_bits > 0 {
            narrow(self.words.shift_right(u32::BITS - self.filled_bits).lanes(), self.tiles);
        }
    }
}

/// Reads the rows of a block, from first to last.
pub(crate) struct Unpacker<'a, V: Register> {
    tiles: &'a [u8],
    bits: u32,
    /// The next row is at the bottom.
    words: Row<V>,
    unread_bits: u32,
    block_bytes: usize,
}

impl<'a, V: Register> Unpacker<'a, V> {
    #[inline(always)]
    pub(crate) fn new(layout: Layout, tiles: &'a [u8]) -> Self {
        Self {
            tiles,
            bits: layout.bits as u32,
            words: Row::splat(0.0),
            unread_bits: 0,
            block_bytes: layout.bytes(),
        }
    }

    #[inline(always)]
    pub(crate) fn next_row(&mut self) -> Row<V> {
        if self.unread_bits == 0 {
            prefetch(self.tiles, self.block_bytes);
            (self.words, self.tiles) = match self.tiles.split_first_chunk::<TILE_BYTES>() {
                Some((&tile, rest)) => (Row::new(bytemuck::cast(tile)), rest),
                None => (Row::new(widen(self.tiles)), &[][..]),
            };
            self.unread_bits = u32::BITS;
        }
        let codes = self.words.shift_left(u32::BITS - self.bits);
        self.words = self.words.shift_right(self.bits);
        self.unread_bits -= self.bits;
        codes
    }
}

/// Writes a last tile, whose words have lost their upper bytes.
#[cold]
#[inline(never)]
fn narrow(words: Words, tile: &mut [u8]) {
    let word_bytes = tile.len() / ROW_LEN;
    for (index, byte) in tile.iter_mut().enumerate() {
        *byte = words[index / word_bytes].to_le_bytes()[index % word_bytes];
    }
}

#[cold]
#[inline(never)]
fn widen(tile: &[u8]) -> Words {
    let (mut words, word_bytes) = ([[0; 4]; ROW_LEN], tile.len() / ROW_LEN);
    for (index, &byte) in tile.iter().enumerate() {
        words[index / word_bytes][index % word_bytes] = byte;
    }
    bytemuck::cast(words)
}
