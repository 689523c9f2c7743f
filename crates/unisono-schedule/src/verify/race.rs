//! Checks that conflicting steps are ordered by lanes, `after` or messages.

use std::collections::VecDeque;

use unisono_types::Rank;

use super::{StepId, Violation};
use crate::Chunk;
use crate::conflicts::{Conflict, conflicts};
use crate::graph::{Graph, PerStep};

pub(super) struct Detector<'a> {
    graph: &'a Graph<'a>,
    /// Each step's position in the graph's order: none can wait for one with a larger position.
    position: PerStep<usize>,
    /// The last search that reached each step.
    reached_by: PerStep<usize>,
    searches: usize,
}

impl<'a> Detector<'a> {
    pub(super) fn new(graph: &'a Graph<'a>) -> Self {
        let mut position = graph.per_step(0);
        graph.order.iter().enumerate().for_each(|(index, &step)| position[step] = index);
        Self { graph, position, reached_by: graph.per_step(0), searches: 0 }
    }

    /// Finds a race, given that a rank's chunks with the same `name` are the same memory.
    pub(super) fn check(&mut self, name: impl Fn(Rank, Chunk) -> Chunk) -> Result<(), Violation> {
        for (rank, share) in self.graph.schedule.shares.iter().enumerate() {
            for Conflict { earlier, later, place } in conflicts(&share.steps, |c| name(rank, c)) {
                let [first, second] = [earlier, later].map(|index| StepId { rank, index });
                // Nearly all conflicts are ordered on their own rank, where a search is short.
                if !self.precedes(first, second, false) && !self.precedes(first, second, true) {
                    return Err(Violation::Race { first, second, place });
                }
            }
        }
        Ok(())
    }

    /// Searches backward from `second` for `first`, or for a later step of its lane.
    fn precedes(&mut self, first: StepId, second: StepId, across_ranks: bool) -> bool {
        let graph = self.graph;
        self.searches += 1;
        let mut frontier = VecDeque::from([second]);
        while let Some(step) = frontier.pop_front() {
            let messages = if across_ranks { graph.incoming(step) } else { &[] };
            let sends = messages.iter().map(|message| message.send);
            for awaited in graph.local_predecessors(step).chain(sends) {
                if self.position[awaited] < self.position[first]
                    || self.reached_by[awaited] == self.searches
                {
                    continue;
                }
                if awaited.rank == first.rank && graph.step(awaited).lane == graph.step(first).lane
                {
                    return true;
                }
                self.reached_by[awaited] = self.searches;
                frontier.push_back(awaited);
            }
        }
        false
    }
}
