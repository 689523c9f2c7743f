//! Within hosts, and between H of them in about log₂ H hops. It is for many hosts, where the other
//! hierarchies spend their time on a message for each.
//!
//! - All-reduce cuts the buffer into a piece for each turn of a host's gateways. A piece's agents
//!   fold their hosts' input, and exchange sums with the hosts 1, 2, 4, … away. Hosts past the
//!   largest power of two go through a proxy, which adds two hops.
//! - Reduce and broadcast go up or down a binomial tree of hosts in one piece, since all of it has
//!   to pass the root.
//!
//! The busiest link carries ⌈log₂ H⌉ M bytes. Partial results stay wide, and are rounded once.

use std::iter::once;

use unisono_types::Collective::{self, AllReduce, Broadcast, Reduce};
use unisono_types::{Hosts, Rank};

use super::Recipe;
use super::parts::{gateway, host_inputs, most_turns, neighbours};
use crate::operands::{input, output, plain, rounded, scratch, wide};
use crate::rules::Needs;
use crate::{Builder, Operand};

pub(super) const RECIPE: Recipe = Recipe {
    collectives: &[AllReduce, Broadcast, Reduce],
    pieces,
    needs: |collective, hosts| {
        // A rank sends each piece once within its host, and may also keep its sum in scratch.
        let pieces = pieces(collective, hosts);
        Needs {
            slots: if collective == AllReduce { 2 * pieces } else { pieces },
            messages_per_pair: pieces,
            wide: collective.reduces(),
            stages: 1,
        }
    },
    is_ordered: |_, _| false,
    write,
};

fn pieces(collective: Collective, hosts: &Hosts) -> usize {
    if collective == AllReduce { most_turns(hosts) } else { 1 }
}

/// The agents of a call, as one rank sees them. Hosts are counted from the root's.
struct Agents {
    hosts: Hosts,
    rank: Rank,
    root: Option<Rank>,
    /// This rank's host.
    home: usize,
    /// The pieces whose agent this rank is, and the others.
    own: Vec<usize>,
    others: Vec<usize>,
}

impl Agents {
    fn new(b: &Builder, collective: Collective) -> Self {
        let (hosts, rank) = (b.hosts().clone(), b.rank());
        let home = (hosts.host_of(rank) + hosts.count() - hosts.host_of(b.root())) % hosts.count();
        let root = collective.has_root().then_some(b.root());
        let agents = Self { hosts, rank, root, home, own: Vec::new(), others: Vec::new() };
        let (own, others) = (0..b.outline().pieces).partition(|&it| agents.of(home, it) == rank);
        Self { own, others, ..agents }
    }

    fn of(&self, host: usize, piece: usize) -> Rank {
        let first = self.hosts.host_of(self.root.unwrap_or(0));
        let usual = || gateway(&self.hosts, (first + host) % self.hosts.count(), piece);
        self.root.filter(|_| host == 0).unwrap_or_else(usual)
    }

    fn parent(&self, piece: usize) -> Option<Rank> {
        self.home.checked_ilog2().map(|level| self.of(self.home - (1 << level), piece))
    }

    /// The one with the largest subtree comes first.
    fn children(&self, piece: usize) -> impl Iterator<Item = Rank> {
        let levels = self.home.checked_ilog2().map_or(0, |level| level + 1)..;
        let hosts = levels.map(|level| self.home + (1 << level));
        hosts.take_while(|&host| host < self.hosts.count()).map(move |host| self.of(host, piece))
    }

    fn whole_host(&self, piece: usize, message: fn(Rank) -> Operand) -> Vec<Operand> {
        once(output(piece)).chain(neighbours(&self.hosts, self.rank).map(message)).collect()
    }

    fn contribute(&self, b: &mut Builder) {
        for &piece in &self.others {
            b.send(input(piece), self.of(self.home, piece));
        }
    }

    fn collect(&self, b: &mut Builder, message: fn(Rank) -> Operand) {
        for &piece in &self.others {
            b.copy(message(self.of(self.home, piece)), output(piece));
        }
    }
}

fn write(b: &mut Builder, collective: Collective) {
    let agents = Agents::new(b, collective);
    match collective {
        AllReduce => all_reduce(b, &agents),
        Reduce => reduce(b, &agents),
        _ => broadcast(b, &agents),
    }
}

fn all_reduce(b: &mut Builder, agents: &Agents) {
    agents.contribute(b);
    let core = 1 << agents.hosts.count().ilog2();
    match agents.home.checked_sub(core) {
        Some(proxy) => go_through(b, agents, proxy),
        None => exchange(b, agents, core),
    }
    agents.collect(b, rounded);
}

fn go_through(b: &mut Builder, agents: &Agents, proxy: usize) {
    for &piece in &agents.own {
        b.step(host_inputs(b, piece), [wide(agents.of(proxy, piece))]);
    }
    for &piece in &agents.own {
        b.step([rounded(agents.of(proxy, piece))], agents.whole_host(piece, rounded));
    }
}

/// Partners fold the same two values in the same order, so all of the `core` get the same bits.
fn exchange(b: &mut Builder, agents: &Agents, core: usize) {
    let home = agents.home;
    let has_client = home + core < agents.hosts.count();
    let client = |piece| has_client.then(|| agents.of(home + core, piece));
    let partner = |distance: usize, piece| wide(agents.of(home ^ distance, piece));
    for (slot, &piece) in agents.own.iter().enumerate() {
        let sources = host_inputs(b, piece).into_iter().chain(client(piece).map(wide));
        b.step(sources, [scratch(slot), partner(1, piece)]);
    }
    for distance in (0..core.ilog2()).map(|level| 1 << level) {
        for (slot, &piece) in agents.own.iter().enumerate() {
            let (ours, theirs) = (scratch(slot), partner(distance, piece));
            let sources = if home & distance == 0 { [ours, theirs] } else { [theirs, ours] };
            if 2 * distance < core {
                b.step(sources, [ours, partner(2 * distance, piece)]).sized_like(input(piece));
            } else {
                let near = agents.whole_host(piece, rounded);
                b.step(sources, client(piece).map(rounded).into_iter().chain(near)).completes();
            }
        }
    }
}

fn reduce(b: &mut Builder, agents: &Agents) {
    agents.contribute(b);
    for &piece in &agents.own {
        let subtree = host_inputs(b, piece).into_iter().chain(agents.children(piece).map(wide));
        match agents.parent(piece) {
            Some(parent) => b.step(subtree, [wide(parent)]),
            None => b.step(subtree, [output(piece)]).completes(),
        };
    }
}

fn broadcast(b: &mut Builder, agents: &Agents) {
    for &piece in &agents.own {
        let source = agents.parent(piece).map_or(input(piece), plain);
        b.step([source], agents.children(piece).map(plain).chain(agents.whole_host(piece, plain)));
    }
    agents.collect(b, plain);
}
