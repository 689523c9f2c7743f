//! Within hosts and between them, in one hop across the network. For H hosts:
//!
//! - All-reduce: each host's first gateway folds its host's input, exchanges that with all other
//!   hosts, and hands out the result. Each link carries (H − 1) M bytes each way. It has one stage.
//! - Reduce and broadcast: M bytes pass between the root and one rank of each other host, so the
//!   root's link carries (H − 1) M.
//! - Reduce-scatter and all-gather: each segment passes between its rank and one rank of each other
//!   host. With equal hosts, each link carries (H − 1) M / H bytes each way, which is the least.
//! - The rest are [`direct`] messages.

use std::iter::once;

use unisono_types::Collective::{self, *};
use unisono_types::Hosts;

use super::parts::{
    Part, Parts, busiest_host, complete_across, fold_host, gateway, neighbours, other_hosts,
    partials, receive_broadcast,
};
use super::{Recipe, direct};
use crate::operands::{input, output, rounded};
use crate::rules::Needs;
use crate::{Builder, Form, IslandStep};

pub(super) const RECIPE: Recipe = Recipe {
    collectives: Collective::ALL,
    pieces: |_, _| 1,
    needs,
    // Only then is no partial result rounded.
    is_ordered: |_, hosts| hosts.count() == hosts.ranks(),
    write,
};

fn needs(collective: Collective, hosts: &Hosts) -> Needs {
    let ranks = hosts.ranks();
    let stages = if collective == AllReduce { 1 } else { 2 };
    let chunks = if matches!(collective, AllReduce | Reduce | Broadcast) { 1 } else { ranks };
    busiest_host(hosts, (stages, chunks), |size| match collective {
        AllReduce => (2, 1),
        // A rank sends the segments whose agent it is not, and folds its own in scratch.
        ReduceScatter => (ranks - ranks / size + 1, ranks.div_ceil(size)),
        AllGather => (ranks.div_ceil(size), ranks.div_ceil(size)),
        Scatter | AllToAll => (size - 1, 1),
        _ => (1, 1),
    })
}

fn write(b: &mut Builder, collective: Collective) {
    let whole = Part { chunk: 0, owner: b.root(), turn: 0 };
    match collective {
        AllReduce => all_reduce(b),
        Reduce => Parts::new(b, [whole]).reduce(b, |b, _, partials| b.step(partials, [output(0)])),
        ReduceScatter => segments(b).reduce(b, |b, _, partials| b.step(partials, [output(0)])),
        Broadcast => spread_inputs(b, &Parts::new(b, [whole])),
        AllGather => spread_inputs(b, &segments(b)),
        _ => direct::write(b, collective),
    }
}

/// Each rank's segment. Turns run through the hosts, so each gateway gets its share.
fn segments(b: &Builder) -> Parts {
    let owners = (0..b.hosts().count()).flat_map(|host| b.hosts().members(host));
    Parts::new(b, owners.enumerate().map(|(turn, &owner)| Part { chunk: owner, owner, turn }))
}

fn spread_inputs(b: &mut Builder, parts: &Parts) {
    for part in parts.owned() {
        parts.spread(b, vec![input(0)], (part, Form::Plain), |_| true);
    }
    parts.receive_domestic(b, Form::Plain);
    parts.receive_foreign(b, Form::Plain);
}

/// A leader keeps its partial result in scratch until the others arrive, hence the single stage.
fn all_reduce(b: &mut Builder) {
    let (hosts, rank) = (b.hosts().clone(), b.rank());
    let (home, leader) = (hosts.host_of(rank), |host| gateway(&hosts, host, 0));
    if rank != leader(home) {
        b.send(input(0), leader(home)).by_island(IslandStep::Reduce(leader(home)));
        return receive_broadcast(b, leader(home), 0, Form::Rounded);
    }
    let own = fold_host(b, 0, other_hosts(&hosts, home).map(leader));
    let result = once(output(0)).chain(neighbours(&hosts, rank).map(rounded));
    let step = b.step(partials(b, own, leader), result).by_island(IslandStep::Broadcast(rank));
    complete_across(&hosts, step);
}
