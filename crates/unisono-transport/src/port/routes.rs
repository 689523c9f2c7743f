//! The ways between two ranks. Both work them out alike from their contacts, so they agree on the
//! number of lanes without asking.

use serde::{Deserialize, Serialize};

use super::Conduit;
use super::balance::SHORTEST_STRIPE;
use crate::net::{Contact, Path, Speeds, tcp_paths};
use crate::{plugin, rdma};

/// How a lane is to be made. The numbers count pairs of NICs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Route {
    /// The first pair of the fabric that works, or else TCP.
    Best,
    Fabric(u8),
    /// TCP, at whichever address answers.
    Any,
    Tcp(u8),
}

#[derive(Default)]
pub(crate) struct Routes {
    pub(crate) tcp: Vec<Path>,
    /// Of a plugin if both ranks have the same, and otherwise of RDMA.
    pub(crate) fabric: Vec<Pair>,
    pub(crate) is_plugin: bool,
    /// One of the two has asked for that fabric, so TCP must not take its place.
    pub(crate) insists: bool,
    streams: usize,
    lanes: usize,
    striped_from: usize,
}

/// A NIC of this rank and one of its peer, by their places in the contacts.
#[derive(Clone, Copy)]
pub(crate) struct Pair {
    pub(crate) own: usize,
    pub(crate) theirs: usize,
    megabits: u64,
}

impl Routes {
    pub(crate) fn between(own: &Contact, theirs: &Contact, is_lower: bool) -> Self {
        let ends = [&own.nics, &theirs.nics];
        let tcp = pair_up(ends.map(|it| &it.tcp), is_lower, |a, b| a.affinity(b));
        let mut routes =
            Self { tcp: tcp_paths(ends.map(|it| &it.tcp[..]), tcp), ..Self::default() };
        if let [Some(ours), Some(theirs)] = ends.map(|it| it.plugin.as_ref())
            && ours.name == theirs.name
        {
            let speeds = [&ours.megabits, &theirs.megabits];
            routes.fabric = rate(pair_up(speeds, is_lower, |_, _| Some(0)), speeds, |&it| it);
            (routes.is_plugin, routes.insists) = (true, true);
        } else {
            let ports = ends.map(|it| &it.rdma);
            let pairs = pair_up(ports, is_lower, rdma::Address::affinity);
            routes.fabric = rate(pairs, ports, |it| it.megabits);
            let both_have_some = ports.iter().all(|it| !it.is_empty());
            routes.insists = both_have_some && ends.iter().any(|it| it.insists_on_rdma);
        }
        routes
    }

    pub(super) fn with_streams(self, streams: u8) -> Self {
        let streams = usize::from(streams);
        let fabric = if self.fabric.len() > 1 { self.fabric.len() } else { 0 };
        let lanes = (streams * (1 + self.tcp.len())).max(1 + fabric);
        // Several links gain even from messages that go whole, by taking turns.
        let striped_from = match lanes {
            1 => usize::MAX,
            _ if self.tcp.is_empty() && fabric == 0 => 4 * SHORTEST_STRIPE,
            _ => SHORTEST_STRIPE,
        };
        Self { streams, lanes, striped_from, ..self }
    }

    pub(super) fn lanes(&self) -> usize {
        self.lanes
    }

    #[inline]
    pub(super) fn stripes(&self, len: usize) -> bool {
        len >= self.striped_from
    }

    /// The route and speed of each lane. None goes again where the `first` has gone.
    pub(super) fn plan(&self, first: &Conduit) -> Vec<(Option<Route>, u64)> {
        let mut plan = Vec::new();
        match first {
            Conduit::Tcp(socket) => {
                let address = socket.peer_address();
                let taken = self.tcp.iter().position(|path| path.is_implied_by(address));
                let megabits = self.tcp.get(taken.unwrap_or(0)).map(|path| path.megabits);
                plan.resize(self.streams, (Some(Route::Any), megabits.unwrap_or(Speeds::UNKNOWN)));
                for (index, path) in self.tcp.iter().enumerate() {
                    let route = (taken != Some(index)).then_some(Route::Tcp(index as u8));
                    plan.extend(std::iter::repeat_n((route, path.megabits), self.streams));
                }
            }
            &Conduit::Rdma(_, taken) | &Conduit::Plugin(_, taken) => {
                plan.push((Some(Route::Best), self.fabric[usize::from(taken)].megabits));
                // Those before it have been tried.
                let route = |index| (index > taken).then_some(Route::Fabric(index));
                plan.extend((0..).zip(&self.fabric).map(|(index, it)| (route(index), it.megabits)));
            }
        }
        plan.resize(self.lanes, (None, 0));
        plan
    }
}

/// What [`Routes::between`] needs to know of a rank.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Nics {
    /// Empty unless there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) tcp: Vec<crate::net::Nic>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) rdma: Vec<rdma::Address>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) insists_on_rdma: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) plugin: Option<plugin::Summary>,
}

impl Nics {
    /// Of each kind. With 16 streams, lanes can still be counted in a byte.
    pub(crate) const MOST: usize = 14;
}

/// Gives each NIC at most one partner, those with the most affinity first, and otherwise in order.
fn pair_up<T>(
    mut ends: [&Vec<T>; 2],
    is_lower: bool,
    affinity: impl Fn(&T, &T) -> Option<u32>,
) -> Vec<[usize; 2]> {
    ends.rotate_left(usize::from(!is_lower));
    let [lower, higher] = ends.map(|nics| nics.iter().enumerate().take(Nics::MOST));
    let mut candidates = Vec::new();
    for (i, a) in lower {
        let score = |(j, b)| Some((std::cmp::Reverse(affinity(a, b)?), i.abs_diff(j), [i, j]));
        candidates.extend(higher.clone().filter_map(score));
    }
    candidates.sort_unstable();
    let mut pairs = Vec::<[usize; 2]>::new();
    for (.., [i, j]) in candidates {
        if pairs.iter().all(|pair| pair[0] != i && pair[1] != j) {
            pairs.push([i, j]);
        }
    }
    pairs.sort_unstable();
    pairs.iter_mut().for_each(|pair| pair.rotate_left(usize::from(!is_lower)));
    pairs
}

fn rate<T>(pairs: Vec<[usize; 2]>, ends: [&Vec<T>; 2], speed: impl Fn(&T) -> u64) -> Vec<Pair> {
    let pair = |[own, theirs]: [usize; 2]| Pair {
        own,
        theirs,
        megabits: speed(&ends[0][own]).min(speed(&ends[1][theirs])),
    };
    pairs.into_iter().map(pair).collect()
}

#[cfg(all(test, not(unisono_loom)))]
mod tests {
    use super::*;

    #[test]
    fn both_ends_pair_their_nics_alike() {
        let (lower, higher) = (vec![10, 20, 30, 99], vec![31, 11, 12]);
        let affinity = |a: &u32, b: &u32| (a.abs_diff(*b) < 9).then(|| 9 - a.abs_diff(*b));
        assert_eq!(pair_up([&lower, &higher], true, affinity), [[0, 1], [1, 2], [2, 0]]);
        assert_eq!(pair_up([&higher, &lower], false, affinity), [[1, 0], [2, 1], [0, 2]]);
    }
}
