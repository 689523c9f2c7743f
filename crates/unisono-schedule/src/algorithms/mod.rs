//! The built-in algorithms. Their costs are stated for n ranks and a larger buffer of M bytes.
//!
//! The flat ones send the same messages whatever the hosts. Their partial results travel and rest
//! wide, and are rounded once, at the end. `Hierarchical` and its small form also round each host's
//! partial result.

mod direct;
mod halving_doubling;
mod hierarchical;
mod hierarchical_doubling;
mod hierarchical_small;
mod one_phase;
mod parts;
mod recursive_doubling;
mod ring;
mod tree;
mod two_phase;

use unisono_types::{Collective, Error, Hosts, Rank, Result, named_enum};

use crate::operands::{input, output};
use crate::rules::{Needs, check_call};
use crate::{Builder, Outline, Schedule, Share};

named_enum! {
    /// A built-in way to perform collectives.
    ///
    /// The name of a new one starts with `unisono-`, since a user's schedule may have any other.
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
        /// Within hosts and then between them, pipelined, with the fewest bytes on each host's link.
        Hierarchical = "hierarchical",
        /// Within hosts and then between them, in one hop across the network.
        HierarchicalSmall = "hierarchical-small",
        /// Within hosts and then between them, in a logarithmic number of hops.
        HierarchicalDoubling = "hierarchical-doubling",
    }
}

/// What an algorithm's file provides. Its functions get its collectives, and two ranks or more.
struct Recipe {
    collectives: &'static [Collective],
    pieces: fn(Collective, &Hosts) -> usize,
    needs: fn(Collective, &Hosts) -> Needs,
    /// Whether this reduction is ordered for every root.
    is_ordered: fn(Collective, &Hosts) -> bool,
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
            Self::Hierarchical => &hierarchical::RECIPE,
            Self::HierarchicalSmall => &hierarchical_small::RECIPE,
            Self::HierarchicalDoubling => &hierarchical_doubling::RECIPE,
        }
    }

    /// On one host, a hierarchy has one level, which is a flat algorithm unless a library is to run it.
    fn recipe_for(self, collective: Collective, hosts: &Hosts) -> &'static Recipe {
        match self {
            _ if hosts.count() > 1 => self,
            Self::HierarchicalDoubling => Self::OnePhase,
            // The others cut the buffer by the number of other hosts.
            Self::Hierarchical if hosts.has_libraries() && collective != Collective::AllReduce => {
                Self::HierarchicalSmall
            }
            _ if hosts.has_libraries() => self,
            Self::Hierarchical if Self::TwoPhase.supports(collective) => Self::TwoPhase,
            Self::Hierarchical | Self::HierarchicalSmall => Self::OnePhase,
            _ => self,
        }
        .recipe()
    }

    /// Whether its messages depend on which ranks share a host.
    pub fn is_hierarchical(self) -> bool {
        matches!(self, Self::Hierarchical | Self::HierarchicalSmall | Self::HierarchicalDoubling)
    }

    /// Whether it can perform `collective`.
    pub fn supports(self, collective: Collective) -> bool {
        self.recipe().collectives.contains(&collective)
    }

    /// Whether its result is the left fold in rank order, for any root. True if nothing is reduced.
    pub fn is_ordered(self, collective: Collective, hosts: &Hosts) -> bool {
        !collective.reduces() || (self.recipe_for(collective, hosts).is_ordered)(collective, hosts)
    }

    /// Its outline, found without building any share. The bounds are the same for every root.
    pub fn outline(self, collective: Collective, hosts: &Hosts, root: Rank) -> Result<Outline> {
        if !self.supports(collective) {
            let able = Self::ALL.iter().filter(|other| other.supports(collective));
            let able = able.map(|other| other.name()).collect::<Vec<_>>().join(", ");
            let message = format!("the {self} algorithm has no {collective}; choose from {able}");
            return Err(Error::unsupported(message));
        }
        let ranks = hosts.ranks();
        check_call(collective, ranks, root).map_err(Error::invalid_argument)?;
        let Recipe { pieces, needs, .. } = self.recipe_for(collective, hosts);
        Ok(match ranks {
            1 => Needs::default().outline(collective, ranks, root, 1),
            _ => {
                needs(collective, hosts).outline(collective, ranks, root, pieces(collective, hosts))
            }
        })
    }

    /// The largest [`Outline::messages_per_pair`] of its collectives, for any root.
    pub fn most_messages(self, hosts: &Hosts) -> usize {
        let outlines = Collective::ALL.iter().flat_map(|&it| self.outline(it, hosts, 0));
        outlines.map(|outline| outline.messages_per_pair).max().unwrap_or(0)
    }

    /// The steps of `rank`, built without those of the others.
    ///
    /// # Panics
    /// If `outline` is not from this algorithm's [`outline`](Self::outline) for `hosts`, or lacks
    /// `rank`.
    pub fn share(self, outline: &Outline, hosts: &Hosts, rank: Rank) -> Share {
        let share = Builder::new(outline, hosts, rank).and_then(|mut b| {
            if outline.ranks > 1 {
                (self.recipe_for(outline.collective, hosts).write)(&mut b, outline.collective);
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
    pub fn schedule(self, collective: Collective, hosts: &Hosts, root: Rank) -> Result<Schedule> {
        let outline = self.outline(collective, hosts, root)?;
        Ok(Schedule {
            outline,
            hosts: hosts.clone(),
            shares: (0..outline.ranks).map(|rank| self.share(&outline, hosts, rank)).collect(),
            promise: None,
        })
    }
}
