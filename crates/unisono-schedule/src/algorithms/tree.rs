//! A binary tree, laid out as a heap that starts at the root.
//!
//! Reduce goes up and broadcast goes down, each in ⌊log₂ n⌋ rounds; all-reduce does both. A rank
//! sends M bytes to its parent on the way up, and M to each of its two children on the way down.

use std::iter::once;

use unisono_types::Collective::{self, AllReduce, Broadcast, Reduce};

use super::Recipe;
use crate::Builder;
use crate::operands::{input, output, plain, rounded, wide};
use crate::rules::Needs;

pub(super) const RECIPE: Recipe = Recipe {
    collectives: &[AllReduce, Broadcast, Reduce],
    pieces: |_, _| 1,
    needs: |collective, hosts| {
        let has_inner_rank = hosts.ranks() > 3;
        Needs {
            slots: if collective == AllReduce && has_inner_rank { 2 } else { 1 },
            messages_per_pair: 1,
            wide: collective.reduces() && has_inner_rank,
            stages: 1,
        }
    },
    is_ordered: |collective, hosts| hosts.ranks() <= if collective == AllReduce { 3 } else { 2 },
    write,
};

fn write(b: &mut Builder, collective: Collective) {
    let (ranks, root) = (b.ranks(), b.root());
    let node = b.behind(root);
    let rank_at = |node: usize| (root + node) % ranks;
    let parent = node.checked_sub(1).map(|before| rank_at(before / 2));
    let children = 2 * node + 1..ranks.min(2 * node + 3);
    let below = children.clone().map(rank_at);

    if collective == Broadcast {
        b.step([parent.map_or(input(0), plain)], once(output(0)).chain(below.map(plain)));
        return;
    }

    let upward_from = |node: usize| if 2 * node + 1 < ranks { wide } else { plain };
    let subtree = once(input(0)).chain(children.map(|child| upward_from(child)(rank_at(child))));
    let result = once(output(0)).chain(below.map(rounded).filter(|_| collective == AllReduce));
    let Some(parent) = parent else {
        b.step(subtree, result).completes();
        return;
    };
    b.step(subtree, [upward_from(node)(parent)]);
    if collective == AllReduce {
        b.step([rounded(parent)], result);
    }
}
