//! All pairs, in two rounds: rank p finishes chunk p, and then hands it to those who need it.
//!
//! A rank sends 2 (n − 1) M / n bytes in all-reduce, as does the root of a broadcast, and up to M
//! otherwise. Reductions are ordered, and no partial result ever travels.
//!
//! In all-reduce, what crosses hosts is received a stage later.

use std::iter::once;

use unisono_types::Collective::{self, AllReduce, Broadcast, Reduce};

use super::Recipe;
use super::one_phase::{
    collect_in_stages, deal_in_stages, fold_in_rank_order, receive_from_each, send_each_its_chunk,
};
use crate::Builder;
use crate::operands::{input, output, plain, rounded};
use crate::rules::Needs;

pub(super) const RECIPE: Recipe = Recipe {
    collectives: &[AllReduce, Reduce, Broadcast],
    pieces: |_, hosts| hosts.ranks(),
    needs: |collective, hosts| Needs {
        slots: hosts.ranks(),
        messages_per_pair: 2,
        wide: false,
        stages: if collective == AllReduce && hosts.count() > 1 { 3 } else { 1 },
    },
    is_ordered: |_, _| true,
    write,
};

fn write(b: &mut Builder, collective: Collective) {
    match collective {
        AllReduce => all_reduce(b),
        Reduce => reduce(b),
        _ => broadcast(b),
    }
}

fn all_reduce(b: &mut Builder) {
    let rank = b.rank();
    deal_in_stages(b);
    fold_in_rank_order(b, input(rank), once(output(rank)).chain(b.peers().map(rounded)));
    collect_in_stages(b, rounded);
}

fn reduce(b: &mut Builder) {
    let (rank, root) = (b.rank(), b.root());
    send_each_its_chunk(b);
    if rank == root {
        fold_in_rank_order(b, input(rank), [output(rank)]);
        receive_from_each(b, rounded);
    } else {
        fold_in_rank_order(b, input(rank), [rounded(root)]);
    }
}

fn broadcast(b: &mut Builder) {
    let (rank, root) = (b.rank(), b.root());
    let lacking = b.peers().filter(|&peer| peer != root).map(plain);
    let hand_out = once(output(rank)).chain(lacking);
    if rank == root {
        for peer in b.peers() {
            b.step([input(peer)], [output(peer), plain(peer)]);
        }
        b.step([input(rank)], hand_out);
    } else {
        b.step([plain(root)], hand_out);
        receive_from_each(b, plain);
    }
}
