//! The links between two hosts that TCP can use side by side.

use std::net::{IpAddr, Ipv6Addr, SocketAddr, SocketAddrV6};

use serde::{Deserialize, Serialize};

/// An interface, together with its aliases and VLANs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Nic {
    #[serde(skip)]
    pub(super) name: String,
    pub(super) megabits: u64,
    /// With the lengths of their prefixes.
    pub(super) addresses: Vec<(IpAddr, u8)>,
    /// With the index of the interface.
    pub(super) link_local: Option<(Ipv6Addr, u32)>,
}

/// From a NIC of this host to one of a peer's.
pub(crate) struct Path {
    /// Sources and destinations, with no ports, to try in turn.
    pub(crate) ends: Vec<[SocketAddr; 2]>,
    pub(crate) megabits: u64,
    /// Destinations that the kernel reaches this way of its own accord.
    implied: Vec<IpAddr>,
}

impl Path {
    pub(crate) fn is_implied_by(&self, destination: Option<IpAddr>) -> bool {
        destination.is_some_and(|address| self.implied.contains(&address))
    }
}

impl Nic {
    /// Higher if they share a subnet than if it takes a router. `None` if one cannot lead to the
    /// other, as with a bridge that has the same address on every host.
    pub(crate) fn affinity(&self, other: &Self) -> Option<u32> {
        if self.pairs_with(other).any(|(own, theirs)| own.0 == theirs.0) {
            return None;
        }
        self.pairs_with(other).map(|(own, theirs)| u32::from(are_near(own, theirs))).max()
    }

    /// Addresses of the same family.
    fn pairs_with<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (Subnet, Subnet)> + 'a {
        let all = self.addresses.iter().flat_map(|&a| other.addresses.iter().map(move |&b| (a, b)));
        all.filter(|(own, theirs)| own.0.is_ipv4() == theirs.0.is_ipv4())
    }
}

type Subnet = (IpAddr, u8);

/// The paths between the `pairs` of this host's and the peer's NICs. None, unless there are several.
pub(crate) fn tcp_paths(hosts: [&[Nic]; 2], pairs: Vec<[usize; 2]>) -> Vec<Path> {
    let path = |&[own, theirs]: &[usize; 2]| {
        let (own, theirs) = (&hosts[0][own], &hosts[1][theirs]);
        let best = own.pairs_with(theirs).min_by_key(|&(a, b)| !are_near(a, b))?;
        let neighbours = |nic: &&Nic| nic.addresses.iter().any(|&it| are_near(it, best.0));
        let is_shared = hosts.iter().any(|nics| nics.iter().filter(neighbours).count() > 1);
        let mut ends = vec![[best.0.0, best.1.0].map(|address| SocketAddr::new(address, 0))];
        // Linux sends all of a subnet's traffic out of one NIC, and answers ARP on any. A link-local
        // address ties a connection to its NICs at both ends, and needs no privilege. Where those do
        // not pass, the source address lets routing rules do the same.
        if let (true, Some((from, scope)), Some((to, _))) =
            (is_shared, own.link_local, theirs.link_local)
        {
            ends.insert(0, [from, to].map(|it| SocketAddrV6::new(it, 0, 0, scope).into()));
        }
        let implied = theirs.addresses.iter().map(|it| it.0).filter(|_| !is_shared).collect();
        Some(Path { ends, megabits: own.megabits.min(theirs.megabits), implied })
    };
    if pairs.len() > 1 { pairs.iter().filter_map(path).collect() } else { Vec::new() }
}

fn are_near(a: Subnet, b: Subnet) -> bool {
    let common = match (a.0, b.0) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    common >= a.1.max(b.1).into()
}
