//! All pairs, in one round: every rank sends straight to every rank that needs its data.
//!
//! A rank sends up to (n − 1) M bytes in all-reduce and broadcast, M in reduce and send-recv, M / n
//! in gather, and (n − 1) M / n in the rest. Reductions are ordered.
//!
//! In all-reduce, reduce-scatter and all-gather, what crosses hosts is received a stage later.

use std::iter::once;

use unisono_types::Collective::{self, *};
use unisono_types::Rank;

use super::Recipe;
use crate::operands::{input, output, plain};
use crate::rules::Needs;
use crate::{Builder, Operand};

pub(super) const RECIPE: Recipe = Recipe {
    collectives: Collective::ALL,
    pieces: |_, _| 1,
    needs: |collective, hosts| Needs {
        slots: if matches!(collective, Scatter | ReduceScatter | AllToAll) {
            hosts.ranks() - 1
        } else {
            1
        },
        messages_per_pair: 1,
        wide: false,
        stages: 1 + usize::from(
            hosts.count() > 1 && matches!(collective, AllReduce | ReduceScatter | AllGather),
        ),
    },
    is_ordered: |_, _| true,
    write,
};

fn write(b: &mut Builder, collective: Collective) {
    let (rank, root, [near, far]) = (b.rank(), b.root(), near_and_far(b));
    match collective {
        SendRecv if rank == 0 => _ = b.send(input(0), 1),
        SendRecv | Broadcast | Scatter if rank != root => _ = b.recv(root, output(0)),
        Gather | Reduce if rank != root => _ = b.send(input(0), root),
        Broadcast => _ = b.step([input(0)], once(output(0)).chain(b.peers().map(plain))),
        Scatter => {
            send_each_its_chunk(b);
            b.copy(input(rank), output(0));
        }
        Gather => {
            b.copy(input(0), output(rank));
            receive_from_each(b, plain);
        }
        Reduce => fold_in_rank_order(b, input(0), [output(0)]),
        AllReduce => {
            if !far.is_empty() {
                b.step([input(0)], far.into_iter().map(plain));
                b.next_stage();
            }
            if !near.is_empty() {
                b.step([input(0)], near.into_iter().map(plain));
            }
            fold_in_rank_order(b, input(0), [output(0)]);
        }
        AllGather => {
            b.step([input(0)], once(output(rank)).chain(b.peers().map(plain)));
            collect_in_stages(b, plain);
        }
        ReduceScatter => {
            deal_in_stages(b);
            fold_in_rank_order(b, input(rank), [output(0)]);
        }
        AllToAll => {
            send_each_its_chunk(b);
            b.copy(input(rank), output(rank));
            receive_from_each(b, plain);
        }
        _ => unreachable!("one-phase has steps for every collective"),
    }
}

/// Sends input chunk p to each peer p.
pub(super) fn send_each_its_chunk(b: &mut Builder) {
    for peer in b.peers() {
        b.send(input(peer), peer);
    }
}

/// Receives output chunk p from each peer p.
pub(super) fn receive_from_each(b: &mut Builder, message: fn(usize) -> Operand) {
    for peer in b.peers().rev() {
        b.copy(message(peer), output(peer));
    }
}

/// As [`send_each_its_chunk`], but to other hosts first, and then a stage begins.
pub(super) fn deal_in_stages(b: &mut Builder) {
    let [near, far] = near_and_far(b);
    far.iter().for_each(|&peer| _ = b.send(input(peer), peer));
    if !far.is_empty() {
        b.next_stage();
    }
    near.iter().for_each(|&peer| _ = b.send(input(peer), peer));
}

/// As [`receive_from_each`], but from other hosts in the next stage.
pub(super) fn collect_in_stages(b: &mut Builder, message: fn(usize) -> Operand) {
    for peers in near_and_far(b) {
        peers.into_iter().rev().for_each(|peer| _ = b.copy(message(peer), output(peer)));
        b.next_stage();
    }
}

/// The peers on this host, and the others.
fn near_and_far(b: &Builder) -> [Vec<Rank>; 2] {
    b.peers().partition(|&peer| b.hosts().are_together(b.rank(), peer)).into()
}

/// Reduces `own` with one message from each peer.
pub(super) fn fold_in_rank_order(
    b: &mut Builder,
    own: Operand,
    targets: impl IntoIterator<Item = Operand>,
) {
    let rank = b.rank();
    let sources = (0..b.ranks()).map(|from| if from == rank { own } else { plain(from) });
    b.step(sources, targets).completes();
}
