//! How survivors agree on who is gone: one round of Paxos for each *epoch*. No I/O and no clock.
//!
//! An epoch's voters are those that the one before has kept. There is a further epoch only if one of
//! them is lost before the smaller communicator stands.

use serde::{Deserialize, Serialize};
use unisono_types::Rank;

/// All ranks that are out, in rising order.
pub(super) type Verdict = Vec<Rank>;

/// A round, and who leads it. Later ones are greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Ballot(u32, Rank);

/// Asks for a promise to heed no earlier ballot, and with a verdict also for its acceptance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Proposal {
    epoch: usize,
    ballot: Ballot,
    verdict: Option<Verdict>,
}

/// Whether a rank wants to be in the smaller communicator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Wish {
    #[default]
    NotYet,
    InEpoch(usize),
    /// It has given up.
    NoLonger,
    /// It is in the communicator of this epoch, which all of that one's ranks have so set up.
    Settled(usize),
}

/// A rank's part in the agreement. It only ever moves forward, so an old copy is still true.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Voter {
    pub(super) wish: Wish,
    /// For each epoch that is known to be over.
    pub(super) decided: Vec<Verdict>,
    promised: Ballot,
    accepted: Option<(Ballot, Verdict)>,
}

impl Voter {
    pub(super) fn epoch(&self) -> usize {
        self.decided.len()
    }

    pub(super) fn learn(&mut self, decided: &[Verdict]) {
        if decided.len() > self.epoch() {
            *self = Self { wish: self.wish, decided: decided.to_vec(), ..Self::default() };
        }
    }

    pub(super) fn consider(&mut self, Proposal { epoch, ballot, verdict }: Proposal) {
        if epoch == self.epoch() && ballot >= self.promised {
            self.promised = ballot;
            self.accepted = verdict.map(|verdict| (ballot, verdict)).or(self.accepted.take());
        }
    }

    pub(super) fn is_valid(&self, ranks: usize) -> bool {
        let accepted = self.accepted.iter().map(|(_, verdict)| verdict);
        self.decided.iter().chain(accepted).all(|it| is_valid(it, ranks))
    }
}

impl Proposal {
    pub(super) fn is_valid(&self, ranks: usize) -> bool {
        self.verdict.as_ref().is_none_or(|verdict| is_valid(verdict, ranks))
    }
}

fn is_valid(verdict: &[Rank], ranks: usize) -> bool {
    verdict.len() < ranks
        && verdict.is_sorted_by(|a, b| a < b)
        && verdict.last().is_none_or(|&last| last < ranks)
}

/// The ranks that are not among `some`, which are in rising order.
pub(super) fn all_but(some: &[Rank], ranks: usize) -> Vec<Rank> {
    (0..ranks).filter(|rank| some.binary_search(rank).is_err()).collect()
}

/// More than half, or half with the lowest. Any two such sets have a rank in common.
pub(super) fn is_majority(electorate: &[Rank], is_in: impl Fn(Rank) -> bool) -> bool {
    let twice = 2 * electorate.iter().filter(|&&rank| is_in(rank)).count();
    twice > electorate.len() || (twice == electorate.len() && is_in(electorate[0]))
}

/// A leader's attempt to get a verdict decided.
pub(super) struct Campaign {
    /// What every voter is to be sent, again and again.
    pub(super) proposal: Proposal,
    wanted: Verdict,
}

pub(super) enum Outcome {
    Open,
    /// The proposal has changed.
    Advanced,
    /// Another has begun a later ballot.
    Overtaken,
    Decided(Verdict),
}

impl Campaign {
    /// `own` is the leader's voter, which must consider each proposal before any other does.
    pub(super) fn new<'a>(
        leader: Rank,
        own: &Voter,
        others: impl Iterator<Item = &'a Voter>,
        wanted: Verdict,
    ) -> Self {
        let latest = others
            .filter(|it| it.epoch() == own.epoch())
            .map(|it| it.promised)
            .fold(own.promised, Ord::max);
        let ballot = Ballot(latest.0.saturating_add(1), leader);
        Self { proposal: Proposal { epoch: own.epoch(), ballot, verdict: None }, wanted }
    }

    /// Counts the votes in what was last heard of each voter.
    pub(super) fn count<'a>(
        &mut self,
        electorate: &[Rank],
        heard: impl Fn(Rank) -> Option<&'a Voter>,
    ) -> Outcome {
        let Proposal { epoch, ballot, .. } = self.proposal;
        let voter = |rank| heard(rank).filter(|voter| voter.epoch() == epoch);
        let has_promised = |rank| voter(rank).is_some_and(|it| it.promised == ballot);
        let accepted = |rank| voter(rank)?.accepted.as_ref();
        match &self.proposal.verdict {
            Some(verdict)
                if is_majority(electorate, |rank| {
                    accepted(rank).is_some_and(|it| it.0 == ballot)
                }) =>
            {
                Outcome::Decided(verdict.clone())
            }
            None if is_majority(electorate, has_promised) => {
                // What a majority may have accepted before must stand.
                let earlier = electorate
                    .iter()
                    .copied()
                    .filter(|&rank| has_promised(rank))
                    .filter_map(accepted)
                    .max();
                self.proposal.verdict =
                    Some(earlier.map_or(&self.wanted, |(_, verdict)| verdict).clone());
                Outcome::Advanced
            }
            _ if electorate
                .iter()
                .filter_map(|&rank| voter(rank))
                .any(|it| it.promised > ballot) =>
            {
                Outcome::Overtaken
            }
            _ => Outcome::Open,
        }
    }
}

#[cfg(all(test, not(unisono_loom)))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_tie_goes_to_the_side_with_the_lowest_rank() {
        let side =
            |ranks: &'static [Rank]| is_majority(&[1, 2, 5, 7], |rank| ranks.contains(&rank));
        assert_eq!([&[1, 7][..], &[2, 5], &[2, 5, 7], &[1]].map(side), [true, false, true, false]);
    }

    /// Rival leaders, whose messages are lost, repeated and reordered at will.
    fn decisions(ranks: usize, events: &[(u8, usize, usize)]) -> Vec<Verdict> {
        let electorate: Vec<_> = (0..ranks).collect();
        let mut voters = vec![Voter::default(); ranks];
        let mut heard = vec![vec![None::<Voter>; ranks]; ranks];
        let mut campaigns: Vec<Option<Campaign>> = (0..ranks).map(|_| None).collect();
        let (mut proposals, mut answers, mut decisions) = (Vec::new(), Vec::new(), Vec::new());
        for &(kind, rank, age) in events {
            let rank = rank % ranks;
            let recent = |len: usize| len.saturating_sub(1 + age);
            match kind {
                0 => {
                    campaigns[rank] = Some(Campaign::new(
                        rank,
                        &voters[rank],
                        heard[rank].iter().flatten(),
                        vec![rank],
                    ))
                }
                1..=6 => {
                    proposals
                        .get(recent(proposals.len()))
                        .cloned()
                        .into_iter()
                        .for_each(|it| voters[rank].consider(it));
                    answers.push((rank, voters[rank].clone()));
                }
                _ => {
                    for (from, voter) in &answers[recent(answers.len()).saturating_sub(2)..] {
                        heard[rank][*from] = Some(voter.clone());
                    }
                }
            }
            let Some(campaign) = &mut campaigns[rank] else { continue };
            if let Outcome::Decided(verdict) =
                campaign.count(&electorate, |from| heard[rank][from].as_ref())
            {
                decisions.push(verdict);
            }
            voters[rank].consider(campaign.proposal.clone());
            heard[rank][rank] = Some(voters[rank].clone());
            proposals.push(campaign.proposal.clone());
        }
        decisions
    }

    #[test]
    fn rivals_never_decide_differently() {
        let events = proptest::collection::vec((0..14u8, 0..60usize, 0..4usize), 400);
        let decided = std::cell::Cell::new(0);
        let outcome = proptest::test_runner::TestRunner::default().run(
            &(2..6usize, events),
            |(ranks, events)| {
                let decisions = decisions(ranks, &events);
                decided.set(decided.get() + usize::from(decisions.len() > 1));
                prop_assert!(decisions.windows(2).all(|pair| pair[0] == pair[1]), "{decisions:?}");
                Ok(())
            },
        );
        outcome.unwrap();
        assert!(decided.get() > 50, "only {} runs decided anything", decided.get());
    }
}
