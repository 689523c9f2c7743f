//! The faults, and whom each takes away.

use fastrand::Rng;

use crate::lab::{Lab, Process};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Kill,
    Stop,
    Cut,
    Mismatch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Moment {
    Joining,
    Calls,
    Shrinking,
}

/// A rank of the job's current communicator.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) process: &'a Process,
    pub(super) rank: usize,
}

/// A fault that has parted the members.
pub(super) struct Loss<'a> {
    pub(super) kind: Kind,
    /// Those who can still reach each other; after a cut, the side with the better claim.
    pub(super) survivors: Vec<Member<'a>>,
    pub(super) lost: Vec<Member<'a>>,
}

impl<'a> Loss<'a> {
    /// Kills or stops one of `members`, or cuts off a host.
    pub(super) fn inflict(lab: &Lab, members: &[Member<'a>], dice: &mut Rng) -> Self {
        let victim = members[dice.usize(..members.len())];
        let host = victim.process.host;
        let kind = match dice.u8(..if spans_hosts(members) { 3 } else { 2 }) {
            0 => Kind::Kill,
            1 => Kind::Stop,
            _ => Kind::Cut,
        };
        match kind {
            Kind::Kill => victim.process.kill(),
            Kind::Stop => victim.process.stop(),
            _ => lab.isolate(&[host]),
        };
        let is_hit = |it: &Member| match kind {
            Kind::Cut => it.process.host == host,
            _ => it.rank == victim.rank,
        };
        let (mut lost, mut survivors): (Vec<_>, Vec<_>) = members.iter().copied().partition(is_hit);
        if kind == Kind::Cut && weight(&lost) > weight(&survivors) {
            (lost, survivors) = (survivors, lost);
        }
        Self { kind, survivors, lost }
    }
}

pub(super) fn spans_hosts(members: &[Member]) -> bool {
    members.iter().any(|member| member.process.host != members[0].process.host)
}

/// Whether `members` may go on as what is left of `ranks`.
pub(super) fn are_enough(members: &[Member], ranks: usize) -> bool {
    weight(members) > ranks
}

/// Two for each rank, and one more for rank 0, which breaks ties.
fn weight(members: &[Member]) -> usize {
    members.iter().map(|member| if member.rank == 0 { 3 } else { 2 }).sum()
}
