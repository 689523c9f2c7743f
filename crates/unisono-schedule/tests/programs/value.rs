//! Data as symbols: whose input it holds, and what has been done to it.

use unisono_schedule::{Buffer, Chunk, Outline};
use unisono_types::Collective::*;
use unisono_types::Rank;

use crate::fault::{Checked, require};

/// Chunks that agree in this are equally long in every call. Others need not be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Length {
    piece: usize,
    count: usize,
}

impl Length {
    pub(crate) fn of(outline: &Outline, rank: Rank, chunk: Chunk) -> Self {
        let segment = chunk.index / outline.pieces;
        let count = match outline.collective {
            AllToAll if chunk.buffer == Buffer::Input => rank * outline.ranks + segment,
            AllToAll => segment * outline.ranks + rank,
            _ if outline.segments(rank, chunk.buffer) > 1 => segment,
            Gather | AllGather | Scatter | ReduceScatter => rank,
            _ => 0,
        };
        Self { piece: chunk.index % outline.pieces, count }
    }
}

pub(crate) fn chunks(outline: &Outline, rank: Rank, buffer: Buffer) -> impl Iterator<Item = Chunk> {
    let count = outline.segments(rank, buffer) * outline.pieces;
    (0..count).map(move |index| Chunk { buffer, index })
}

/// One rank's input chunk, multiplied by a rank's scalar or by none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    rank: Rank,
    index: usize,
    scalar: Option<Rank>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Value {
    /// In ascending order.
    terms: Vec<Term>,
    completed: bool,
}

impl Value {
    pub(crate) fn input(rank: Rank, index: usize) -> Self {
        Self { terms: vec![Term { rank, index, scalar: None }], completed: false }
    }

    /// What the collective promises for output chunk `index` of `rank`.
    pub(crate) fn promised(outline: &Outline, rank: Rank, index: usize, scaled: bool) -> Self {
        let (segment, piece) = (index / outline.pieces, index % outline.pieces);
        let own_segment = rank * outline.pieces + piece;
        let (root, everyone) = (outline.root..=outline.root, 0..=outline.ranks - 1);
        let (owners, index) = match outline.collective {
            SendRecv | Broadcast => (root, piece),
            Scatter => (root, own_segment),
            Gather | AllGather => (segment..=segment, piece),
            AllToAll => (segment..=segment, own_segment),
            ReduceScatter => (everyone, own_segment),
            _ => (everyone, piece),
        };
        let terms = owners.map(|rank| Term { rank, index, scalar: scaled.then_some(rank) });
        Self { terms: terms.collect(), completed: outline.collective.reduces() }
    }

    pub(crate) fn scale(&mut self, rank: Rank) -> Checked {
        require!(self.is_untouched(), Data, "rank {rank} scales {self:?}");
        self.terms[0].scalar = Some(rank);
        Ok(())
    }

    pub(crate) fn fold(mut values: Vec<Self>, completes: bool) -> Checked<Self> {
        if values.len() == 1 && !completes {
            return Ok(values.remove(0));
        }
        require!(!values.iter().any(|it| it.completed), Data, "a result is reduced again");
        let mut terms: Vec<_> = values.into_iter().flat_map(|value| value.terms).collect();
        terms.sort_unstable();
        Ok(Self { terms, completed: completes })
    }

    /// Whether keeping it in the element type would round before the end.
    pub(crate) fn is_partial(&self) -> bool {
        !self.completed && !self.is_untouched()
    }

    /// Whether it holds one term of each of these ranks.
    pub(crate) fn is_sum_of(&self, ranks: &[Rank]) -> bool {
        self.terms.iter().map(|term| &term.rank).eq(ranks)
    }

    fn is_untouched(&self) -> bool {
        !self.completed && matches!(self.terms[..], [Term { scalar: None, .. }])
    }
}
