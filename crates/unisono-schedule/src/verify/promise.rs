//! What each collective promises: the contents of every output chunk, and which lengths are equal.

use std::fmt::Write;

use unisono_types::Collective::*;
use unisono_types::Rank;

use super::expression::Contribution;
use crate::{Buffer, Chunk, Outline};

/// The contributions that output chunk `index` of `rank` must hold, each once, in ascending order.
pub(super) fn expected(
    outline: &Outline,
    rank: Rank,
    index: usize,
) -> impl Iterator<Item = Contribution> + use<> {
    let (segment, piece) = (index / outline.pieces, index % outline.pieces);
    let chunk = match outline.collective {
        Scatter | ReduceScatter | AllToAll => rank * outline.pieces + piece,
        _ => piece,
    };
    let ranks = match outline.collective {
        Gather | AllGather | AllToAll => segment..segment + 1,
        collective if collective.reduces() => 0..outline.ranks,
        _ => outline.root..outline.root + 1,
    };
    ranks.map(move |rank| Contribution { chunk, rank })
}

/// Chunks are equally long in every call if they agree in this.
#[derive(Clone, Copy)]
pub(super) struct Length {
    pub(super) piece: usize,
    /// Which of the counts applies, if the call has one for each segment.
    pub(super) count: (Rank, Rank),
}

impl Length {
    pub(super) fn of(outline: &Outline, rank: Rank, chunk: Chunk) -> Self {
        let (segment, piece) = (chunk.index / outline.pieces, chunk.index % outline.pieces);
        let count = match (outline.collective, chunk.buffer) {
            (AllToAll, Buffer::Input) => (rank, segment),
            (AllToAll, Buffer::Output) => (segment, rank),
            (Gather | AllGather, Buffer::Input) | (Scatter | ReduceScatter, Buffer::Output) => {
                (rank, rank)
            }
            _ => (segment, segment),
        };
        Self { piece, count }
    }
}

/// Words such as "input chunk 2 of ranks 0-3, 5 (2 times)", for contributions in ascending order.
pub(super) fn describe(contributions: &[(Contribution, usize)]) -> String {
    let mut text = String::new();
    for same_chunk in contributions.chunk_by(|a, b| a.0.chunk == b.0.chunk) {
        let joint = if text.is_empty() { "" } else { " and " };
        let noun = if same_chunk.len() == 1 { "rank" } else { "ranks" };
        _ = write!(text, "{joint}input chunk {} of {noun} ", same_chunk[0].0.chunk);
        let runs = same_chunk.chunk_by(|a, b| a.0.rank + 1 == b.0.rank && a.1 == b.1);
        for (position, run) in runs.enumerate() {
            let (Contribution { rank, .. }, times) = run[0];
            _ = write!(text, "{}{rank}", if position == 0 { "" } else { ", " });
            if run.len() > 1 {
                _ = write!(text, "-{}", rank + run.len() - 1);
            }
            if times > 1 {
                _ = write!(text, " ({times} times)");
            }
        }
    }
    text
}
