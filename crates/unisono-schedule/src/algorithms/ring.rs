//! Every rank sends only to the next one.
//!
//! Reduce-scatter and all-gather take n − 1 rounds of M / n bytes, and all-reduce is one after the
//! other. Broadcast and reduce pass all M bytes along a chain of n − 1 hops, which tiles pipeline.

use std::iter::once;

use unisono_types::Collective::{self, AllGather, AllReduce, Broadcast, Reduce, ReduceScatter};
use unisono_types::Rank;

use super::Recipe;
use crate::operands::{input, output, plain, rounded, wide};
use crate::rules::Needs;
use crate::{Builder, Operand};

pub(super) const RECIPE: Recipe = Recipe {
    collectives: &[AllReduce, ReduceScatter, AllGather, Broadcast, Reduce],
    pieces: |collective, hosts| if collective == AllReduce { hosts.ranks() } else { 1 },
    needs: |collective, hosts| {
        let ranks = hosts.ranks();
        let sends = match collective {
            AllReduce => 2 * (ranks - 1),
            ReduceScatter | AllGather => ranks - 1,
            _ => 1,
        };
        Needs {
            slots: sends,
            messages_per_pair: sends,
            wide: collective.reduces() && ranks > 2,
            stages: 1,
        }
    },
    is_ordered: |_, hosts| hosts.ranks() <= 2,
    write,
};

fn write(b: &mut Builder, collective: Collective) {
    let (rank, next) = (b.rank(), b.ahead(1));
    match collective {
        AllReduce => {
            reduce_scatter(b, &[output(rank), rounded(next)]);
            pass_around(b, rounded);
        }
        ReduceScatter => reduce_scatter(b, &[output(0)]),
        AllGather => {
            b.step([input(0)], [output(rank), plain(next)]);
            pass_around(b, plain);
        }
        Broadcast => {
            let source = if rank == b.root() { input(0) } else { plain(b.behind(1)) };
            let onward = (next != b.root()).then_some(plain(next));
            b.step([source], once(output(0)).chain(onward));
        }
        _ => accumulate(b, input(0), b.behind(b.root() + 1), &[output(0)]),
    }
}

/// Chunk c sets out from rank c + 1 and ends in the `result` of rank c.
fn reduce_scatter(b: &mut Builder, result: &[Operand]) {
    for hops in 0..b.ranks() {
        accumulate(b, input(b.behind(hops + 1)), hops, result);
    }
}

/// Adds `own` to a partial result that has made `hops` hops, and passes it on unless it is whole.
fn accumulate(b: &mut Builder, own: Operand, hops: usize, result: &[Operand]) {
    let (previous, next) = (b.behind(1), b.ahead(1));
    let partial = if hops == 1 { plain(previous) } else { wide(previous) };
    if hops == 0 {
        b.send(own, next);
    } else if hops + 1 < b.ranks() {
        b.step([partial, own], [wide(next)]);
    } else {
        b.step([partial, own], result.iter().copied()).completes();
    }
}

/// Stores each other rank's chunk, and passes it on unless the next rank is where it came from.
fn pass_around(b: &mut Builder, message: fn(Rank) -> Operand) {
    let (previous, next) = (b.behind(1), b.ahead(1));
    for origin in b.peers().rev() {
        let onward = (origin != next).then_some(message(next));
        b.step([message(previous)], once(output(origin)).chain(onward));
    }
}
