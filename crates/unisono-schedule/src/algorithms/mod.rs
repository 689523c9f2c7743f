//! The built-in algorithms. Their costs are stated for n ranks and a larger buffer of M bytes.
//!
//! In all of them partial results travel and rest wide, and are rounded once, at the end.

mod halving_doubling;
mod one_phase;
mod recursive_doubling;
mod ring;
mod tree;
mod two_phase;

use unisono_types::{Collective, Error, Rank, Result, named_enum};

use crate::operands::{input, output};
use crate::rules::{Needs, check_call};
use crate::{Builder, Outline, Schedule, Share};

named_enum! {
    /// A built-in way to perform collectives.
    pub enum Algorithm: "algorithm" {
        /// Every rank sends straight to every rank that needs its data.
        OnePhase = "one-phase",
        /// Each rank finishes one chunk, and then hands it out.
        TwoPhase = "two-phase",
        /// Every rank sends only to the next.
        Ring = "ring",
        /// Up or down a binary tree.
        Tree = "tree",
        /// A ring's volume in a logarithmic number of rounds.
        HalvingDoubling = "halving-doubling",
        /// Whole buffers, exchanged in a logarithmic number of rounds.
        RecursiveDoubling = "recursive-doubling",
    }
}

/// What an algorithm's file provides. Its functions get its collectives, and two ranks or more.
struct Recipe {
    collectives: &'static [Collective],
    pieces: fn(Collective, usize) -> usize,
    needs: fn(Collective, usize) -> Needs,
    /// The most ranks with which this reduction is ordered for every root.
    ordered_up_to: fn(Collective) -> usize,
    write: fn(&mut Builder, Collective),
}

impl Algorithm {
    const fn recipe(self) -> &'static Recipe {
        match self {
            Self::OnePhase => &one_phase::RECIPE,
            Self::TwoPhase => &two_phase::RECIPE,
            Self::Ring => &ring::RECIPE,
            Self::Tree => &tree::RECIPE,
            Self::HalvingDoubling => &halving_doubling::RECIPE,
            Self::RecursiveDoubling => &recursive_doubling::RECIPE,
        }
    }

    /// Whether it can perform `collective`.
    pub fn supports(self, collective: Collective) -> bool {
        self.recipe().collectives.contains(&collective)
    }

    /// Whether its result is the left fold in rank order, for any root. True if nothing is reduced.
    pub fn is_ordered(self, collective: Collective, ranks: usize) -> bool {
        !collective.reduces() || ranks <= (self.recipe().ordered_up_to)(collective)
    }

    /// Its outline, with exact bounds, found without building any share.
    pub fn outline(self, collective: Collective, ranks: usize, root: Rank) -> Result<Outline> {
        if !self.supports(collective) {
            let able = Self::ALL.iter().filter(|other| other.supports(collective));
            let able = able.map(|other| other.name()).collect::<Vec<_>>().join(", ");
            let message = format!("the {self} algorithm has no {collective}; choose from {able}");
            return Err(Error::unsupported(message));
        }
        check_call(collective, ranks, root).map_err(Error::invalid_argument)?;
        let Recipe { pieces, needs, .. } = self.recipe();
        Ok(match ranks {
            1 => Needs::default().outline(collective, ranks, root, 1),
            _ => {
                needs(collective, ranks).outline(collective, ranks, root, pieces(collective, ranks))
            }
        })
    }

    /// The steps of `rank`, built without those of the others.
    ///
    /// # Panics
    /// If `outline` is not from this algorithm's [`outline`](Self::outline), or lacks `rank`.
    pub fn share(self, outline: &Outline, rank: Rank) -> Share {
        let share = Builder::new(outline, rank).and_then(|mut b| {
            if outline.ranks > 1 {
                (self.recipe().write)(&mut b, outline.collective);
            } else if outline.collective.reduces() {
                b.copy(input(0), output(0)).completes();
            } else {
                b.copy(input(0), output(0));
            }
            b.finish()
        });
        share.expect("an algorithm has a share for each rank of its own outline")
    }

    /// Every rank's steps.
    pub fn schedule(self, collective: Collective, ranks: usize, root: Rank) -> Result<Schedule> {
        let outline = self.outline(collective, ranks, root)?;
        Ok(Schedule {
            outline,
            shares: (0..ranks).map(|rank| self.share(&outline, rank)).collect(),
        })
    }
}
