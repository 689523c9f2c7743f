//! Which tile an instruction handles in which round.

use crate::value::Length;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    /// The rounds by which each stage lags behind the one before.
    pub(crate) depth: usize,
    /// How many tiles each chunk has.
    pub(crate) tiles: usize,
    /// Chunks of this length have one more, for which the others' messages order nothing.
    pub(crate) longer: Option<Length>,
}

impl Tiling {
    /// Every instruction is performed once.
    pub(crate) const ONE_ROUND: Self = Self { depth: 0, tiles: 1, longer: None };

    pub(crate) fn tiles_of(self, length: Length) -> usize {
        self.tiles + usize::from(self.longer == Some(length))
    }

    pub(crate) fn rounds(self, stages: usize) -> usize {
        self.tiles + usize::from(self.longer.is_some()) + (stages - 1) * self.depth
    }

    /// `None` if the stage has not started, or the chunk has run out.
    pub(crate) fn tile(self, round: usize, stage: usize, length: Length) -> Option<usize> {
        round.checked_sub(stage * self.depth).filter(|&tile| tile < self.tiles_of(length))
    }
}
