//! Within hosts and between them, as a pipeline that loads every host's link alike. For H hosts
//! whose gateways take up to K turns:
//!
//! - All-reduce cuts the buffer into K pieces for each host. In stage 0, each host folds the others'
//!   pieces and sends them there. In stage 1, it finishes its own and sends them back. In stage 2,
//!   it hands out what has arrived. Each link carries 2 (H − 1) M / H bytes each way.
//! - Reduce finishes the pieces on the hosts other than the root's, which pass them to the root in
//!   stage 2. Each link carries M bytes each way. Two hosts need only one hop, and one way.
//! - Broadcast scatters a piece to each other host, and those exchange them. The root's link carries
//!   M bytes, and each other link brings in M and sends on less.
//! - The rest are as in the [small form](super::hierarchical_small), which already sends the least.

use unisono_types::Collective::{self, AllReduce, Broadcast, Reduce};
use unisono_types::Hosts;

use super::Recipe;
use super::hierarchical_small::RECIPE as SMALL;
use super::parts::{
    Part, Parts, busiest_host, most_turns, neighbours, other_hosts, receive_broadcast,
};
use crate::operands::{input, output, plain, rounded};
use crate::rules::Needs;
use crate::{Builder, Form, IslandStep};

pub(super) const RECIPE: Recipe = Recipe { pieces, needs, write, ..SMALL };

fn pieces(collective: Collective, hosts: &Hosts) -> usize {
    match collective {
        AllReduce => hosts.count() * most_turns(hosts),
        Reduce => (hosts.count() - 1) * most_turns(hosts),
        // No rank has more to pass on than the root, so smaller pieces would gain nothing.
        Broadcast => hosts.count() - 1,
        _ => 1,
    }
}

fn needs(collective: Collective, hosts: &Hosts) -> Needs {
    if !matches!(collective, AllReduce | Reduce | Broadcast) {
        return (SMALL.needs)(collective, hosts);
    }
    let (count, turns, pieces) = (hosts.count(), most_turns(hosts), pieces(collective, hosts));
    let stages = if collective == AllReduce || count > 2 { 3 } else { 2 };
    busiest_host(hosts, (stages, pieces), |size| {
        // Of one host's pieces, those whose agent is this host's first rank, and its second.
        let (first, second) = (turns.div_ceil(size), (turns - 1).div_ceil(size));
        // A rank sends each piece at most once: to its agent, or as its agent. Owners add scratch.
        match collective {
            AllReduce => (pieces + 1, count * (first + second)),
            Reduce if count == 2 => (pieces + 1, first + second),
            Reduce => (pieces - (count - 1) * (turns / size) + 1, (count - 1) * first),
            _ => (pieces, pieces),
        }
    })
}

fn write(b: &mut Builder, collective: Collective) {
    match collective {
        AllReduce => all_reduce(b),
        Reduce => reduce(b),
        Broadcast => broadcast(b),
        _ => (SMALL.write)(b, collective),
    }
}

/// Gives each of the `owning` hosts as many pieces as any host has turns.
fn deal(b: &Builder, owning: impl IntoIterator<Item = usize>) -> Parts {
    let (hosts, turns) = (b.hosts(), most_turns(b.hosts()));
    let places = owning.into_iter().flat_map(|host| (0..turns).map(move |turn| (host, turn)));
    Parts::new(
        b,
        places.enumerate().map(|(chunk, (host, turn))| Part::on(hosts, host, chunk, turn)),
    )
}

fn all_reduce(b: &mut Builder) {
    let parts = deal(b, 0..b.hosts().count());
    parts.reduce(b, |b, part, partials| parts.spread(b, partials, (part, Form::Rounded), |_| true));
    parts.receive_domestic(b, Form::Rounded);
    parts.receive_foreign(b, Form::Rounded);
}

fn reduce(b: &mut Builder) {
    let (rank, root) = (b.rank(), b.root());
    let root_host = b.hosts().host_of(root);
    let parts = match b.hosts().count() {
        2 => deal(b, [root_host]),
        _ => deal(b, other_hosts(b.hosts(), root_host)),
    };
    parts.reduce(b, |b, part, partials| {
        b.step(partials, [if rank == root { output(part.chunk) } else { rounded(root) }])
    });
    if rank == root {
        for part in parts.of_neighbours() {
            b.copy(rounded(part.owner), output(part.chunk));
        }
        b.next_stage();
        for part in parts.arrivals() {
            b.copy(rounded(part.owner), output(part.chunk));
        }
    }
}

fn broadcast(b: &mut Builder) {
    let (hosts, rank, root) = (b.hosts().clone(), b.rank(), b.root());
    let root_host = hosts.host_of(root);
    let owning = other_hosts(&hosts, root_host).enumerate();
    let pieces = owning.map(|(chunk, host)| Part::on(&hosts, host, chunk, chunk));
    if rank == root {
        for Part { chunk, owner, .. } in pieces {
            let near = neighbours(&hosts, root).map(plain);
            b.step([input(chunk)], [plain(owner), output(chunk)].into_iter().chain(near))
                .by_island(IslandStep::Broadcast(root));
        }
    } else if hosts.are_together(rank, root) {
        pieces.for_each(|part| receive_broadcast(b, root, part.chunk, Form::Plain));
    } else {
        let parts = Parts::new(b, pieces);
        b.next_stage();
        for part in parts.owned() {
            parts.spread(b, vec![plain(root)], (part, Form::Plain), |host| host != root_host);
        }
        parts.receive_domestic(b, Form::Plain);
        parts.receive_foreign(b, Form::Plain);
    }
}
