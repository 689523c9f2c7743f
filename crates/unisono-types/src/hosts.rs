use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use crate::Rank;

/// Which ranks share a host, or an island that a schedule treats like one. Hosts are numbered in the order of their lowest ranks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hosts(Arc<Placement>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Placement {
    /// Each rank's host, and its seat there.
    places: Vec<(usize, usize)>,
    members: Vec<Vec<Rank>>,
    /// Empty where all members are alike.
    rotas: Vec<Vec<Rank>>,
    has_libraries: bool,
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
        let rotas = vec![Vec::new(); members.len()];
        Self(Arc::new(Placement { places, members, rotas, has_libraries: false }))
    }

    /// The same, where each rank reaches other hosts at this speed, in any unit.
    #[must_use]
    pub fn with_link_speeds(mut self, speed_of: impl Fn(Rank) -> u64) -> Self {
        let placement = Arc::make_mut(&mut self.0);
        placement.rotas = placement.members.iter().map(|it| rota(it, &speed_of)).collect();
        self
    }

    /// The same, where some are islands that a library runs.
    #[must_use]
    pub fn with_libraries(mut self) -> Self {
        Arc::make_mut(&mut self.0).has_libraries = true;
        self
    }

    /// Whether a library runs any of them.
    #[inline]
    pub fn has_libraries(&self) -> bool {
        self.0.has_libraries
    }

    /// The ranks that take turns at carrying the traffic of `host`, each as often as its speed
    /// warrants, and the fastest first.
    pub fn gateways(&self, host: usize) -> &[Rank] {
        match &self.0.rotas[host][..] {
            [] => self.members(host),
            rota => rota,
        }
    }

    /// Whether every rank is a gateway, with as many turns as the others of its host.
    pub fn has_equal_gateways(&self) -> bool {
        self.0.rotas.iter().all(Vec::is_empty)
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

/// Each turn goes to whoever would be done with it first, so that every prefix is fair too.
fn rota(members: &[Rank], speed_of: impl Fn(Rank) -> u64) -> Vec<Rank> {
    /// More would make the pieces of a buffer needlessly small.
    const MOST_TURNS: usize = 16;
    let speeds: Vec<_> = members.iter().map(|&rank| speed_of(rank) as f64).collect();
    if speeds.iter().all(|&speed| speed == speeds[0]) {
        return Vec::new();
    }
    let (mut turns, mut rota) = (vec![0.0; members.len()], Vec::new());
    let (mut best_len, mut best_rate) = (0, 0.0);
    while rota.len() < MOST_TURNS.max(2 * members.len()) {
        let end = |seat: usize| (turns[seat] + 1.0) / speeds[seat];
        let seat = (0..members.len()).min_by(|&a, &b| end(a).total_cmp(&end(b))).unwrap_or(0);
        let rate = (rota.len() + 1) as f64 / end(seat);
        turns[seat] += 1.0;
        rota.push(members[seat]);
        if rate > best_rate * 1.02 {
            (best_len, best_rate) = (rota.len(), rate);
        }
    }
    rota.truncate(best_len);
    if rota == members { Vec::new() } else { rota }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gateways_take_turns_by_the_speed_of_their_links() {
        let rota = |speeds: &[u64]| {
            let hosts = Hosts::single(speeds.len()).with_link_speeds(|rank| speeds[rank]);
            (hosts.gateways(0).to_vec(), hosts.has_equal_gateways())
        };
        assert_eq!(rota(&[500, 1000]), (vec![1, 0, 1], false));
        assert_eq!(rota(&[0, 100, 0, 100]), (vec![1, 3], false));
        assert_eq!(rota(&[1, 400_000]), (vec![1], false));
        for alike in [[7, 7, 7], [0, 0, 0], [1000, 1000, 999]] {
            assert_eq!(rota(&alike), (vec![0, 1, 2], true));
        }
    }

    #[test]
    fn interleaved_hosts_are_numbered_by_their_lowest_rank() {
        let hosts = Hosts::new(["b", "a", "b", "c", "a"]);
        assert_eq!((hosts.count(), hosts.ranks()), (3, 5));
        assert_eq!([0, 1, 2].map(|host| hosts.members(host)), [&[0, 2][..], &[1, 4], &[3]]);
        assert_eq!((hosts.host_of(4), hosts.seat_of(4)), (1, 1));
    }
}
