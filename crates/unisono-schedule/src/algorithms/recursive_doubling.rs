//! All-reduce by exchanging whole buffers with partners 1, 2, 4, … ranks away.
//!
//! It takes ⌊log₂ n⌋ rounds of M bytes. Ranks past the largest power of two hand their input to a
//! proxy first and get the result from it last, which adds two rounds. Partners fold the same two
//! values in the same order, so all ranks get the same bits.

use std::iter::once;

use unisono_types::Collective::{self, AllReduce};

use super::Recipe;
use crate::Builder;
use crate::operands::{input, output, plain, rounded, scratch, wide};
use crate::rules::Needs;

pub(super) const RECIPE: Recipe = Recipe {
    collectives: &[AllReduce],
    pieces: |_, _| 1,
    needs: |_, hosts| {
        let ranks = hosts.ranks();
        let sends = ranks.ilog2() as usize + usize::from(!ranks.is_power_of_two());
        Needs {
            slots: sends + usize::from(ranks > 2),
            messages_per_pair: 1,
            wide: ranks > 2,
            stages: 1,
        }
    },
    is_ordered: |_, hosts| hosts.ranks() <= 2,
    write,
};

fn write(b: &mut Builder, _: Collective) {
    let (rank, ranks) = (b.rank(), b.ranks());
    let core = 1 << ranks.ilog2();
    if let Some(proxy) = rank.checked_sub(core) {
        b.send(input(0), proxy);
        b.copy(rounded(proxy), output(0));
        return;
    }

    let client_of = |proxy| Some(proxy + core).filter(|&client| client < ranks);
    let mut ours = input(0);
    if let Some(client) = client_of(rank) {
        b.step([ours, plain(client)], [scratch(0), wide(rank ^ 1)]);
        ours = scratch(0);
    } else {
        b.send(ours, rank ^ 1);
    }

    for distance in (0..ranks.ilog2()).map(|round| 1 << round) {
        let partner = rank ^ distance;
        let untouched = distance == 1 && client_of(partner).is_none();
        let theirs = if untouched { plain(partner) } else { wide(partner) };
        let sources = if rank < partner { [ours, theirs] } else { [theirs, ours] };
        if 2 * distance < core {
            b.step(sources, [scratch(0), wide(rank ^ (2 * distance))]).sized_like(input(0));
            ours = scratch(0);
        } else {
            b.step(sources, once(output(0)).chain(client_of(rank).map(rounded))).completes();
        }
    }
}
