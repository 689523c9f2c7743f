//! Makes one rank's call of a [`Case`], and checks all the memory around it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use unisono::{BufferMut, Communicator, Element, Layout, Op, Result};

use super::Kind::*;
use super::{Case, Data, Float, Kind, Operator, from_bits, mix, with_type};
use crate::harness::{Member, difference};

/// Elements before and after each buffer that must not change. It keeps the alignment.
const GUARD: usize = 64;

/// What a call left in memory.
pub(crate) struct Verdict {
    /// Where that is not what the oracle expects.
    pub wrong: Option<String>,
    /// A hash of the output.
    pub digest: u64,
}

/// Where the segments of an input or an output lie.
#[derive(Clone, Debug)]
struct Side {
    counts: Vec<usize>,
    offsets: Vec<usize>,
    len: usize,
    spaced: bool,
}

impl Side {
    /// With `spacing`, the segments come in a rotated order, with gaps.
    fn new(counts: Vec<usize>, spacing: Option<usize>) -> Self {
        let (mut offsets, mut len) = (vec![0; counts.len()], 0);
        for position in 0..counts.len() {
            let segment = (position + spacing.unwrap_or(0) % counts.len()) % counts.len();
            offsets[segment] = len;
            len +=
                counts[segment] + spacing.map_or(0, |seed| mix(seed as u64, segment) as usize % 4);
        }
        Self { counts, offsets, len, spaced: spacing.is_some() }
    }

    fn layout(&self) -> Layout<'_> {
        match self.spaced {
            true => Layout::with_offsets(&self.counts, &self.offsets),
            false => (&self.counts).into(),
        }
    }

    fn ranges(&self, start: usize) -> impl Iterator<Item = Range<usize>> {
        let range = move |(offset, count)| start + offset..start + offset + count;
        self.offsets.iter().zip(&self.counts).map(range)
    }
}

impl Case {
    /// Runs every case, and then fails if any gave wrong elements.
    pub(crate) fn check_all(member: &Member, cases: impl IntoIterator<Item = Self>) {
        let wrong: Vec<_> =
            cases.into_iter().filter_map(|case| case.complete(member).wrong).collect();
        let shown = wrong[..wrong.len().min(6)].join("\n");
        assert!(wrong.is_empty(), "{} calls were wrong, such as\n{shown}", wrong.len());
    }

    /// Runs a case that must not give an error.
    pub(crate) fn complete(&self, member: &Member) -> Verdict {
        self.run(member).unwrap_or_else(|error| panic!("{}: {error:?}", self.describe(member)))
    }

    pub(crate) fn run(&self, member: &Member) -> Result<Verdict> {
        // A library reduces in an order of its own, and has its own rules for NaN.
        let has_library = member.setup.runners().iter().any(|it| it.has_library());
        let is_exact =
            has_library && Kind::REDUCING.contains(&self.kind) && self.data_type.is_float();
        // NCCL also rounds at every hop.
        let data = if member.setup.has_nccl() { Data::Small } else { Data::Exact };
        let case = if is_exact { Self { data, ..*self } } else { *self };
        with_type!(self.data_type, T => case.run_as::<T>(member))
    }

    fn describe(&self, member: &Member) -> String {
        let ranks = |has: &dyn Fn(usize) -> bool| -> Vec<_> {
            (0..self.ranks).filter(|&rank| has(rank)).collect()
        };
        format!(
            "{self:?} by {}, in place on ranks {:?}, unaligned on {:?}",
            member.comm.last_algorithm().unwrap_or_default(),
            ranks(&|rank| self.in_place(rank)),
            ranks(&|rank| self.trait_of("unaligned", rank)),
        )
    }

    /// The input's and the output's segments. In place, both are described in the one buffer.
    fn sides(&self, rank: usize) -> [Side; 2] {
        let spacing = |purpose, has_layout: bool| {
            (has_layout && self.trait_of("spaced", rank)).then(|| self.roll(purpose, rank))
        };
        let [input, output] = self.counts(rank);
        let input =
            Side::new(input, spacing("in", matches!(self.kind, ReduceScatterV | AllToAllV)));
        let output = Side::new(output, spacing("out", matches!(self.kind, AllGatherV | AllToAllV)));
        if !self.in_place(rank) {
            return [input, output];
        }
        let within = |part: Side, whole: &Side| {
            let own = if part.counts.len() == 1 && whole.counts.len() > 1 { rank } else { 0 };
            Side { counts: part.counts, offsets: whole.offsets[own..].to_vec(), ..whole.clone() }
        };
        if self.kind == ReduceScatterV || input.counts.len() > output.counts.len() {
            [input.clone(), within(output, &input)]
        } else {
            [within(input, &output), output]
        }
    }

    fn run_as<T: Element>(&self, member: &Member) -> Result<Verdict> {
        let (rank, sides) = (member.rank, self.sides(member.rank));
        let start = GUARD + usize::from(self.trait_of("unaligned", rank));
        let [input, output] = &sides;

        // The input is in the first image and the output in the last, which may be the same.
        let filled = |side: &Side| -> Vec<T> {
            (0..start + side.len + GUARD).map(|at| from_bits(mix(rank as u64, at))).collect()
        };
        let buffers = if self.in_place(rank) { 1 } else { 2 };
        let mut images: Vec<_> = sides[..buffers].iter().map(filled).collect();
        for (segment, range) in input.ranges(start).enumerate() {
            store(&mut images[0][range], (0..).map(self.input(rank, segment)));
        }
        let mut held: Vec<_> =
            member.together(|| images.iter().map(|image| member.hold(image)).collect());

        let mut parts: Vec<_> = held
            .iter_mut()
            .zip(&sides)
            .map(|(held, side)| held.part(start..start + side.len))
            .collect();
        let returned = match &mut parts[..] {
            [first, second] => self.call(&member.comm, &mut **first, &mut **second, &sides),
            only => self.call_in_place(&member.comm, &mut *only[0], &sides),
        };
        drop(parts);
        member.together(|| member.outcome(returned))?;

        let found: Vec<_> = held.iter().map(|held| held.to_vec()).collect();
        let mut hasher = DefaultHasher::new();
        for (segment, range) in output.ranges(start).enumerate() {
            let mut expected = self.output(&member.folds(), rank, segment, range.len());
            if self.is_averaged_by_nccl(member) {
                self.accept_near(&found[buffers - 1][range.clone()], &mut expected);
            }
            store(&mut images[buffers - 1][range.clone()], expected.into_iter());
            bytemuck::cast_slice::<T, u8>(&found[buffers - 1][range]).hash(&mut hasher);
        }
        let wrong = (0..buffers).find_map(|buffer| {
            let difference = difference(&found[buffer], &images[buffer])?;
            let (name, side) = (["input", "output"][buffer + 2 - buffers], &sides[buffer]);
            let call = self.describe(member);
            Some(format!("{call}: in the {name}, {side:?} from index {start}, {difference}"))
        });
        Ok(Verdict { wrong, digest: hasher.finish() })
    }

    fn is_averaged_by_nccl(&self, member: &Member) -> bool {
        (self.data, self.operator) == (Data::Small, Operator::Avg)
            && member.comm.last_algorithm().is_some_and(|it| it == "nccl")
    }

    fn accept_near<T: Element>(&self, found: &[T], expected: &mut [u64]) {
        let float = Float::of(self.data_type).expect("only floats are made small");
        for (found, expected) in found.iter().zip(expected) {
            let mut bytes = [0; 8];
            bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(found));
            if float.are_near([u64::from_le_bytes(bytes), *expected], self.ranks) {
                *expected = u64::from_le_bytes(bytes);
            }
        }
    }

    fn op<T: Element>(&self, rank: usize) -> Op {
        match self.operator {
            Operator::Sum => Op::Sum,
            Operator::Prod => Op::Prod,
            Operator::Max => Op::Max,
            Operator::Min => Op::Min,
            Operator::Avg => Op::Avg,
            Operator::PreMulSum => Op::pre_mul_sum(from_bits::<T>(self.scalar(rank))),
            Operator::And => Op::BitAnd,
            Operator::Or => Op::BitOr,
            Operator::Xor => Op::BitXor,
        }
    }

    fn call<T: Element>(
        &self,
        comm: &Communicator,
        input: &mut dyn BufferMut<T>,
        output: &mut dyn BufferMut<T>,
        [from, to]: &[Side; 2],
    ) -> Result<()> {
        let (rank, op, root) = (comm.rank(), self.op::<T>(comm.rank()), self.root);
        match self.kind {
            AllReduce => comm.all_reduce_into(input, output, op),
            Reduce => comm.reduce_into(input, output, op, root),
            ReduceScatter => comm.reduce_scatter(input, output, op),
            ReduceScatterV => comm.reduce_scatter_v(input, output, from.layout(), op),
            Shift => comm.group(|g| {
                g.send(input, (rank + 1) % self.ranks);
                g.recv(output, (rank + self.ranks - 1) % self.ranks);
            }),
            Broadcast => comm.broadcast_into(input, output, root),
            Gather => comm.gather(input, output, root),
            Scatter => comm.scatter(input, output, root),
            AllGather => comm.all_gather(input, output),
            AllGatherV => comm.all_gather_v(input, output, to.layout()),
            AllToAll => comm.all_to_all(input, output),
            AllToAllV => comm.all_to_all_v(input, from.layout(), output, to.layout()),
        }
    }

    fn call_in_place<T: Element>(
        &self,
        comm: &Communicator,
        buffer: &mut dyn BufferMut<T>,
        [from, to]: &[Side; 2],
    ) -> Result<()> {
        let (op, root) = (self.op::<T>(comm.rank()), self.root);
        match self.kind {
            AllReduce => comm.all_reduce(buffer, op),
            Reduce => comm.reduce(buffer, op, root),
            ReduceScatter => comm.reduce_scatter_in_place(buffer, op),
            ReduceScatterV => comm.reduce_scatter_v_in_place(buffer, from.layout(), op),
            Shift => unreachable!("a send and a receive cannot share a buffer"),
            Broadcast => comm.broadcast(buffer, root),
            Gather => comm.gather_in_place(buffer, root),
            Scatter => comm.scatter_in_place(buffer, root),
            AllGather => comm.all_gather_in_place(buffer),
            AllGatherV => comm.all_gather_v_in_place(buffer, to.layout()),
            AllToAll => comm.all_to_all_in_place(buffer),
            AllToAllV => comm.all_to_all_v_in_place(buffer, to.layout()),
        }
    }
}

fn store<T: Element>(elements: &mut [T], bits: impl Iterator<Item = u64>) {
    elements.iter_mut().zip(bits).for_each(|(element, bits)| *element = from_bits(bits));
}
