//! Chooses the links that a message crosses.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use unisono_types::Rank;

use super::Micros;
use crate::Topology;
use crate::topology::Edge;

/// A path is better with fewer ranks on it, then with less link time a byte, then less latency.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    ranks: usize,
    per_byte: Micros,
    latency: Micros,
}

/// The best paths from one rank to all others.
pub(super) struct Routes {
    /// For each vertex but the first, the edge by which its path ends.
    last_edge: Vec<Option<Edge>>,
}

impl Routes {
    pub(super) fn from_rank(topology: &Topology, source: Rank) -> Self {
        let edges = topology.edges();
        let mut last_edge = vec![None; edges.len()];
        let mut best = vec![None; edges.len()];
        best[source] = Some(Cost::default());
        let mut frontier = BinaryHeap::from([Reverse((Cost::default(), source))]);
        while let Some(Reverse((cost, vertex))) = frontier.pop() {
            if best[vertex] != Some(cost) {
                continue;
            }
            for &edge in &edges[vertex] {
                let link = &topology.links()[edge.link];
                let longer = Cost {
                    ranks: cost.ranks + usize::from(vertex < topology.ranks()),
                    per_byte: Micros(cost.per_byte.0 + link.occupancy_us(1)),
                    latency: Micros(cost.latency.0 + link.latency_us),
                };
                if best[edge.to].is_none_or(|known| longer < known) {
                    (best[edge.to], last_edge[edge.to]) = (Some(longer), Some(edge));
                    frontier.push(Reverse((longer, edge.to)));
                }
            }
        }
        Self { last_edge }
    }

    /// The edges to `destination`, last first.
    pub(super) fn backward_from(&self, destination: Rank) -> Vec<Edge> {
        std::iter::successors(self.last_edge[destination], |edge| self.last_edge[edge.from])
            .collect()
    }
}
