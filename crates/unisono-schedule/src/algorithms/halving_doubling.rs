//! Recursive halving (reduce-scatter), recursive doubling (all-gather), or both (all-reduce).
//!
//! Each takes ⌈log₂ n⌉ rounds in which a rank sends (n − 1) M / n bytes in all, for any n. Partners
//! lie around a ring instead of a hypercube, so no rank sits out when n is not a power of two.
//!
//! A rank numbers chunks by their offset from its own. In each round of halving it gives the upper
//! half of those it still holds to the rank for which they are the lower half. Doubling sends
//! finished chunks back along the same paths.

use std::iter::{once, successors};

use unisono_types::Collective::{self, AllGather, AllReduce, ReduceScatter};
use unisono_types::{Hosts, Rank};

use super::Recipe;
use crate::operands::{input, output, plain, rounded, scratch, wide};
use crate::rules::Needs;
use crate::{Builder, Operand};

pub(super) const RECIPE: Recipe = Recipe {
    collectives: &[AllReduce, ReduceScatter, AllGather],
    pieces: |collective, hosts| if collective == AllReduce { hosts.ranks() } else { 1 },
    needs,
    is_ordered: |_, hosts| hosts.ranks() <= 2,
    write,
};

/// Halving keeps the first `kept` offsets, and sends the next `moved` to the rank `kept` ahead.
#[derive(Clone, Copy)]
struct Round {
    kept: usize,
    moved: usize,
}

impl Round {
    fn halving(held: usize) -> Option<Self> {
        (held > 1).then_some(Self { kept: held.div_ceil(2), moved: held / 2 })
    }

    fn next(&self) -> Option<Self> {
        Self::halving(self.kept)
    }
}

fn rounds(ranks: usize) -> impl Iterator<Item = Round> {
    successors(Round::halving(ranks), Round::next)
}

fn needs(collective: Collective, hosts: &Hosts) -> Needs {
    let ranks = hosts.ranks();
    let half = ranks / 2;
    let scratch_chunks = rounds(ranks).nth(1).map_or(0, |second| second.kept);
    let halving_slots = scratch_chunks + ranks - 1;
    let (slots, messages_per_pair) = match collective {
        AllGather => (half, half),
        ReduceScatter => (halving_slots, half),
        _ => {
            // The first round's partner is ⌈n / 2⌉ ahead, which is also ⌊n / 2⌋ behind.
            let backward = rounds(ranks).find(|round| round.kept == half);
            (halving_slots + half, half + backward.map_or(0, |round| round.moved))
        }
    };
    Needs { slots, messages_per_pair, wide: collective.reduces() && ranks > 2, stages: 1 }
}

fn write(b: &mut Builder, collective: Collective) {
    match collective {
        ReduceScatter => halve(b, &[output(0)]),
        AllGather => {
            b.step([input(0)], store_and_spread(b, 0, plain));
            double(b, plain);
        }
        _ => {
            halve(b, &store_and_spread(b, 0, rounded));
            double(b, rounded);
        }
    }
}

/// Leaves the reduction of this rank's own chunk in `result`.
fn halve(b: &mut Builder, result: &[Operand]) {
    let ranks = b.ranks();
    // The first round adds to the offsets below n / 2; the others leave untouched.
    let message = |offset: usize, peer| if offset < ranks / 2 { wide(peer) } else { plain(peer) };
    let first_kept = ranks.div_ceil(2);
    for offset in (first_kept..ranks).rev() {
        b.send(input(b.ahead(offset)), b.ahead(first_kept));
    }
    for round in rounds(ranks) {
        // Downward, so that what the next round sends is ready first.
        for offset in (0..round.kept).rev() {
            let chunk = input(b.ahead(offset));
            let ours = if round.kept == first_kept { chunk } else { scratch(offset) };
            let theirs = message(round.kept + offset, b.behind(round.kept));
            let sources = once(ours).chain((offset < round.moved).then_some(theirs));
            let step = match round.next() {
                Some(next) if offset < next.kept => b.step(sources, [scratch(offset)]),
                Some(next) => b.step(sources, [message(offset, b.ahead(next.kept))]),
                None => b.step(sources, result.iter().copied()).completes(),
            };
            step.sized_like(chunk);
        }
    }
}

/// Receives every other rank's chunk, after this rank's own has been spread.
fn double(b: &mut Builder, message: fn(Rank) -> Operand) {
    let rounds: Vec<_> = rounds(b.ranks()).collect();
    for Round { kept, moved } in rounds.into_iter().rev() {
        for offset in kept..kept + moved {
            b.step([message(b.ahead(kept))], store_and_spread(b, offset, message));
        }
    }
}

/// The output chunk at `offset`, and the partner of each round of doubling that sends it.
fn store_and_spread(b: &Builder, offset: usize, message: fn(Rank) -> Operand) -> Vec<Operand> {
    let sending = rounds(b.ranks()).take_while(|round| offset < round.moved);
    let mut targets: Vec<_> = sending.map(|round| message(b.behind(round.kept))).collect();
    targets.push(output(b.ahead(offset)));
    // The nearest partner has the most forwarding left to do, so it is served first.
    targets.reverse();
    targets
}
