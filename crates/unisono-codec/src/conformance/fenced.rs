//! Buffers between margins, which show a stray write and keep it from doing harm.

use bytemuck::{cast_slice, cast_slice_mut};

/// Enough for a loop that takes any count for a whole block of `f32`.
const MARGIN: usize = 4 * crate::BLOCK_LEN;

/// Starts at a multiple of 16.
pub(super) struct Fenced {
    room: Vec<u128>,
    len: usize,
    junk: u8,
}

impl Fenced {
    /// It and its margins hold `junk`.
    pub(super) fn new(len: usize, junk: u8) -> Self {
        let room = vec![u128::from_ne_bytes([junk; _]); (len + 2 * MARGIN).div_ceil(16)];
        Self { room, len, junk }
    }

    pub(super) fn holding(contents: &[u8], junk: u8) -> Self {
        let mut fenced = Self::new(contents.len(), junk);
        fenced.bytes_mut().copy_from_slice(contents);
        fenced
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &cast_slice(&self.room)[MARGIN..][..self.len]
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut cast_slice_mut(&mut self.room)[MARGIN..][..self.len]
    }

    /// Whether the margins are as they were.
    pub(super) fn is_intact(&self) -> bool {
        let (before, rest) = cast_slice::<_, u8>(&self.room).split_at(MARGIN);
        let changes = |margin: &[u8]| margin.iter().fold(0, |all, byte| all | byte ^ self.junk);
        changes(before) | changes(&rest[self.len..]) == 0
    }
}
