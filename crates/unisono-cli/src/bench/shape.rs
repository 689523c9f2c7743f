//! How long one rank's buffers are, and what each part of its output must hold.

use std::ops::Range;

use super::operation::Operation;
use super::pattern::Origin;

pub(super) struct Shape {
    pub(super) operation: Operation,
    pub(super) in_place: bool,
    pub(super) root: usize,
    /// The neighbours in the ring of send-recv.
    pub(super) next: usize,
    pub(super) previous: usize,
    /// Where the input is: in a buffer of its own, or in place in the output buffer.
    pub(super) input: Range<usize>,
    /// How much of the output buffer the call is given.
    pub(super) output_len: usize,
    pub(super) expected: Vec<Span>,
    /// For all-to-all-v, by peer.
    pub(super) send_counts: Vec<usize>,
    pub(super) receive_counts: Vec<usize>,
}

impl Shape {
    /// How much of the input buffer the call is given: none of it, in place.
    pub(super) fn separate_input(&self) -> Range<usize> {
        if self.in_place { 0..0 } else { self.input.clone() }
    }

    /// Where the result is in the output buffer.
    pub(super) fn result(&self) -> Range<usize> {
        let ends = self.expected.first().zip(self.expected.last());
        ends.map_or(0..0, |(first, last)| first.place.start..last.place.end)
    }
}

/// A part of the output, which must equal its origin's data from `start` on.
pub(super) struct Span {
    pub(super) place: Range<usize>,
    pub(super) origin: Origin,
    pub(super) start: usize,
}

/// What all ranks' shapes have in common.
#[derive(Clone, Copy)]
pub(super) struct Outline {
    pub(super) operation: Operation,
    pub(super) in_place: bool,
    pub(super) root: usize,
    pub(super) ranks: usize,
    /// Elements in the larger buffer.
    pub(super) len: usize,
}

impl Outline {
    pub(super) fn shape(self, rank: usize) -> Shape {
        use Operation::*;
        let Self { operation, in_place, root, ranks, len } = self;
        let segment = len / ranks;
        let (next, previous) = ((rank + 1) % ranks, (rank + ranks - 1) % ranks);
        let input_len = match operation {
            AllGather | Gather => segment,
            Broadcast | Scatter if rank != root => 0,
            _ => len,
        };
        let from_each = |part: &dyn Fn(usize) -> Range<usize>| {
            (0..ranks).map(|peer| (Origin::Rank(peer), part(peer))).collect()
        };
        let own_segment = rank * segment..(rank + 1) * segment;
        let sources: Vec<(Origin, Range<usize>)> = match operation {
            Reduce | Gather if rank != root => Vec::new(),
            AllReduce | Reduce => vec![(Origin::AllRanks, 0..len)],
            ReduceScatter => vec![(Origin::AllRanks, own_segment.clone())],
            Broadcast => vec![(Origin::Rank(root), 0..len)],
            Scatter => vec![(Origin::Rank(root), own_segment.clone())],
            SendRecv => vec![(Origin::Rank(previous), 0..len)],
            AllGather | Gather => from_each(&|_| 0..segment),
            AllToAll => from_each(&|_| own_segment.clone()),
            AllToAllV => from_each(&|peer| {
                let start = (0..rank).map(|earlier| self.uneven_count(peer, earlier)).sum();
                start..start + self.uneven_count(peer, rank)
            }),
        };

        // In place, a shard sits at its rank's position within the whole.
        let result_len: usize = sources.iter().map(|(_, part)| part.len()).sum();
        let offset = |own: usize, other: usize| {
            if in_place && own > 0 && own < other { own_segment.start } else { 0 }
        };
        let input_start = offset(input_len, result_len);
        let mut end = offset(result_len, input_len);
        let expected = sources.into_iter().map(|(origin, part)| {
            end += part.len();
            Span { place: end - part.len()..end, origin, start: part.start }
        });
        let peers = if operation == AllToAllV { 0..ranks } else { 0..0 };
        Shape {
            operation,
            in_place,
            root,
            next,
            previous,
            input: input_start..input_start + input_len,
            output_len: if in_place { input_len.max(result_len) } else { result_len },
            expected: expected.collect(),
            send_counts: peers.clone().map(|peer| self.uneven_count(rank, peer)).collect(),
            receive_counts: peers.map(|peer| self.uneven_count(peer, rank)).collect(),
        }
    }

    /// Splits each rank's `len` elements in the proportions 1 : 2 : ... : ranks, rotated so that
    /// every rank also receives `len`. In place, a pair must send each other the same amount.
    fn uneven_count(self, from: usize, to: usize) -> usize {
        let share = if self.in_place { to + from } else { to + self.ranks - from } % self.ranks;
        let triangle = |side: usize| (side * (side + 1) / 2) as u128;
        let boundary = |share| (self.len as u128 * triangle(share) / triangle(self.ranks)) as usize;
        boundary(share + 1) - boundary(share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_to_all_v_is_uneven_and_fills_both_buffers() {
        let operation = Operation::AllToAllV;
        let shape = Outline { operation, in_place: false, root: 0, ranks: 3, len: 60 }.shape(1);
        assert_eq!(shape.send_counts, [30, 10, 20]);
        assert_eq!(shape.receive_counts, [20, 10, 30]);
        assert_eq!((shape.input.len(), shape.output_len), (60, 60));
    }
}
