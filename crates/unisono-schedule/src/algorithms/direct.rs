//! Send-recv, gather, scatter and all-to-all across hosts.
//!
//! Each byte has one destination, so it goes straight there and crosses a host's link at most once.
//! This is the one-phase algorithm, but what comes from another host is received a stage later.

use unisono_types::Collective::{self, AllToAll, Gather, Scatter};
use unisono_types::Rank;

use crate::operands::{input, output};
use crate::{Builder, Draft, IslandStep};

pub(super) fn write(b: &mut Builder, collective: Collective) {
    let (hosts, rank, root) = (b.hosts().clone(), b.rank(), b.root());
    let flows = |from: Rank, to: Rank| match collective {
        AllToAll => true,
        Gather => to == root,
        Scatter => from == root,
        _ => (from, to) == (0, 1),
    };
    let chunk_for = |to| input(if matches!(collective, Scatter | AllToAll) { to } else { 0 });
    let chunk_from = |from| output(if matches!(collective, Gather | AllToAll) { from } else { 0 });
    let (near, far): (Vec<_>, Vec<_>) = b.peers().partition(|&peer| hosts.are_together(rank, peer));
    let mark = |step: &mut Draft, peer| {
        if hosts.are_together(rank, peer) {
            step.by_island(IslandStep::Transfer);
        }
    };
    let receive = |b: &mut Builder, peers: &[Rank]| {
        for &from in peers.iter().rev().filter(|&&from| flows(from, rank)) {
            mark(b.recv(from, chunk_from(from)), from);
        }
    };

    for &to in far.iter().chain(&near).filter(|&&to| flows(rank, to)) {
        mark(b.send(chunk_for(to), to), to);
    }
    if flows(rank, rank) {
        b.copy(chunk_for(rank), chunk_from(rank));
    }
    receive(b, &near);
    b.next_stage();
    receive(b, &far);
}
