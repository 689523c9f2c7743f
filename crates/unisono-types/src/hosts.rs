use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use crate::Rank;

/// Which ranks share a host. Hosts are numbered in the order of their lowest ranks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hosts(Arc<Placement>);

#[derive(Debug, PartialEq, Eq)]
struct Placement {
    /// Each rank's host, and its seat there.
    places: Vec<(usize, usize)>,
    members: Vec<Vec<Rank>>,
}

impl Hosts {
    /// Takes a name for each rank's host, in rank order.
    pub fn new<Name: Hash + Eq>(names: impl IntoIterator<Item = Name>) -> Self {
        let (mut numbers, mut members) = (HashMap::new(), Vec::<Vec<Rank>>::new());
        let place = |(rank, name)| {
            let host = *numbers.entry(name).or_insert(members.len());
            members.resize(numbers.len(), Vec::new());
            members[host].push(rank);
            (host, members[host].len() - 1)
        };
        let places = names.into_iter().enumerate().map(place).collect();
        Self(Arc::new(Placement { places, members }))
    }

    /// All ranks on one host.
    pub fn single(ranks: usize) -> Self {
        Self::new(std::iter::repeat_n((), ranks))
    }

    /// How many ranks there are.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.0.places.len()
    }

    /// How many hosts there are.
    #[inline]
    pub fn count(&self) -> usize {
        self.0.members.len()
    }

    /// The number of `rank`'s host.
    #[inline]
    pub fn host_of(&self, rank: Rank) -> usize {
        self.0.places[rank].0
    }

    /// `rank`'s place among the members of its host.
    #[inline]
    pub fn seat_of(&self, rank: Rank) -> usize {
        self.0.places[rank].1
    }

    /// The ranks of `host`, in rising order.
    #[inline]
    pub fn members(&self, host: usize) -> &[Rank] {
        &self.0.members[host]
    }

    /// Whether both ranks are on one host.
    #[inline]
    pub fn are_together(&self, first: Rank, second: Rank) -> bool {
        self.host_of(first) == self.host_of(second)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_hosts_are_numbered_by_their_lowest_rank() {
        let hosts = Hosts::new(["b", "a", "b", "c", "a"]);
        assert_eq!((hosts.count(), hosts.ranks()), (3, 5));
        assert_eq!([0, 1, 2].map(|host| hosts.members(host)), [&[0, 2][..], &[1, 4], &[3]]);
        assert_eq!((hosts.host_of(4), hosts.seat_of(4)), (1, 1));
    }
}
