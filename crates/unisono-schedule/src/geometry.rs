//! Where a call's chunks lie in its buffers, for any count.

use crate::{Buffer, Chunk};

/// A run of elements in a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// Its first element.
    pub start: usize,
    /// How many elements it has.
    pub len: usize,
}

/// One rank's part of a buffer.
pub type Segment = Span;

/// The segments of one buffer.
#[derive(Clone, Copy, Debug)]
pub enum Segments<'a> {
    /// Back to back, each with this many elements.
    Uniform(usize),
    /// Anywhere, of any length.
    Variable(&'a [Segment]),
}

/// Maps chunks to elements for one rank's call.
#[derive(Clone, Copy, Debug)]
pub struct Geometry<'a> {
    /// The input's segments.
    pub input: Segments<'a>,
    /// The output's segments.
    pub output: Segments<'a>,
    /// Chunks in each segment.
    pub pieces: usize,
}

impl Geometry<'_> {
    /// Chunks start at multiples of this many elements in their segment, so that they keep the
    /// buffer's alignment for vector loads. The last chunks may be short or empty.
    pub const GRAIN: usize = 16;

    /// The length of the longest chunk of a segment with `len` elements.
    #[inline]
    pub fn piece_len(len: usize, pieces: usize) -> usize {
        if pieces == 1 { len } else { len.div_ceil(pieces).next_multiple_of(Self::GRAIN).min(len) }
    }

    /// The segment that `chunk` is a part of.
    #[inline]
    pub fn segment(&self, chunk: Chunk) -> Segment {
        let index = if self.pieces == 1 { chunk.index } else { chunk.index / self.pieces };
        match if chunk.buffer == Buffer::Input { self.input } else { self.output } {
            Segments::Uniform(len) => Span { start: index * len, len },
            Segments::Variable(segments) => segments[index],
        }
    }

    /// The elements of `chunk`.
    #[inline]
    pub fn span(&self, chunk: Chunk) -> Span {
        let segment = self.segment(chunk);
        if self.pieces == 1 {
            return segment;
        }
        let longest = Self::piece_len(segment.len, self.pieces);
        let offset = (chunk.index % self.pieces * longest).min(segment.len);
        Span { start: segment.start + offset, len: longest.min(segment.len - offset) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_cover_a_buffer_exactly_once() {
        for (len, pieces) in (0..300).flat_map(|len| (1..9).map(move |pieces| (len, pieces))) {
            let segments = Segments::Uniform(len);
            let geometry = Geometry { input: segments, output: segments, pieces };
            let mut next = 0;
            for index in 0..3 * pieces {
                let span = geometry.span(Chunk { buffer: Buffer::Input, index });
                assert_eq!(span.start, next, "{len} elements in {pieces} pieces");
                next += span.len;
            }
            assert_eq!(next, 3 * len);
        }
    }
}
