//! Where the chunks of a call are, worked out once so that the hot path never divides.

use unisono_schedule::{Buffer, Chunk, Program};

use crate::Call;

/// Where a chunk is, in elements.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Placed {
    pub(super) start: usize,
    pub(super) len: usize,
    /// The length of its segment: the count in the fingerprint of every message about it.
    pub(super) count: u64,
}

/// The chunks of one rank's call.
pub(super) struct Placement([Vec<Placed>; 2]);

impl Placement {
    pub(super) fn new(call: &Call, program: &Program) -> Self {
        let pieces = program.outline.pieces;
        let geometry = call.geometry(pieces);
        Self([Buffer::Input, Buffer::Output].map(|buffer| {
            let chunks = program.outline.segments(program.rank, buffer) * pieces;
            let place = |chunk| {
                let span = geometry.span(chunk);
                Placed {
                    start: span.start,
                    len: span.len,
                    count: geometry.segment(chunk).len as u64,
                }
            };
            (0..chunks).map(|index| place(Chunk { buffer, index })).collect()
        }))
    }

    #[inline]
    pub(super) fn of(&self, chunk: Chunk) -> &Placed {
        &self.0[chunk.buffer as usize][chunk.index]
    }

    /// The length of the longest chunk.
    pub(super) fn longest(&self) -> usize {
        self.0.iter().flatten().map(|chunk| chunk.len).max().unwrap_or(0)
    }
}
