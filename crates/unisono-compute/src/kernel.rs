//! The fold, for any instruction set and element type: one pass, with all sums in registers.

use unisono_types::Operator;

use crate::format::Format;
use crate::isa::{Isa, fence_streams, prefetch};
use crate::lane::Lane;
use crate::operand::{CACHE_LINE, Source, Target};
use crate::span::Span;

/// Registers in a block: enough to hide the adder's latency and the walk over the sources.
const BLOCK: usize = 4;

/// With fewer blocks than this, aligning and streaming cost more than they gain.
const LONG_RUN: usize = 16;

/// How far ahead a sum fetches, shared among its sources. The processor stops at each page.
const AHEAD_BYTES: usize = 8 << 10;

/// One call of [`Reducer::fold`](crate::Reducer::fold).
#[derive(Clone, Copy)]
pub(crate) struct Fold<'a> {
    pub(crate) sources: &'a [Source],
    pub(crate) targets: &'a [Target],
    pub(crate) count: usize,
    pub(crate) operator: Operator,
    pub(crate) scalar_bits: u64,
    /// What the result is divided by: 1 unless it completes an average.
    pub(crate) divisor: u32,
}

impl Fold<'_> {
    /// Does the fold. `PLAIN` says that the operator only adds and that no operand is wider than
    /// its elements, which takes those tests out of the loops.
    ///
    /// # Safety
    /// As for [`Reducer::fold`](crate::Reducer::fold), and the CPU has `I`.
    #[inline(always)]
    pub(crate) unsafe fn run<I: Isa, F: Format, const PLAIN: bool>(self) {
        let lanes = I::BYTES / size_of::<F::Accumulator>();
        let (mut start, mut stop, mut streams) = (0, self.count, false);
        if self.count >= LONG_RUN * BLOCK * lanes
            && let Some(leader) = Target::leader(self.targets)
        {
            let size = if leader.wide { size_of::<F::Accumulator>() } else { F::SIZE };
            (stop, streams) = (leader.bytes_to_line() / size, leader.streaming);
        }
        let ahead = (AHEAD_BYTES / F::SIZE) >> self.sources.len().max(1).ilog2();
        // A long run takes two turns: up to the leader's first cache line, and then the rest.
        loop {
            // SAFETY: every step ends by `stop`, which is within `count`, and the fence is below.
            unsafe {
                while stop - start >= BLOCK * lanes {
                    // Not past the end, where a peer may be writing.
                    if PLAIN && start + ahead + BLOCK * lanes <= stop {
                        self.fetch((start + ahead) * F::SIZE, BLOCK * lanes * F::SIZE);
                    }
                    self.step::<I, F, BLOCK, PLAIN>(Span { start, lanes }, streams);
                    start += BLOCK * lanes;
                }
                while PLAIN && stop - start >= lanes {
                    self.step::<I, F, 1, PLAIN>(Span { start, lanes }, false);
                    start += lanes;
                }
                while start < stop {
                    // One piece for each bit of what is left: no mask, and no byte beyond the end.
                    let piece = lanes.min(1 << (stop - start).trailing_zeros());
                    self.step::<I, F, 1, PLAIN>(Span { start, lanes: piece }, false);
                    start += piece;
                }
            }
            if stop == self.count {
                break;
            }
            stop = self.count;
        }
        if streams {
            fence_streams();
        }
    }

    #[inline(always)]
    fn fetch(&self, offset: usize, bytes: usize) {
        for source in self.sources {
            for line in 0..bytes.div_ceil(CACHE_LINE) {
                prefetch(source.address.wrapping_add(offset + line * CACHE_LINE));
            }
        }
    }

    /// A plain [`Self::run`] with exactly that many operands, whose addresses stay in registers.
    ///
    /// # Safety
    /// As for [`Self::run`].
    #[inline(always)]
    pub(crate) unsafe fn run_unrolled<
        I: Isa,
        F: Format,
        const SOURCES: usize,
        const TARGETS: usize,
    >(
        self,
    ) {
        let sources: [Source; SOURCES] = std::array::from_fn(|index| self.sources[index]);
        let targets: [Target; TARGETS] = std::array::from_fn(|index| self.targets[index]);
        // SAFETY: they are the same operands.
        unsafe { Fold { sources: &sources, targets: &targets, ..self }.run::<I, F, true>() }
    }

    /// Reads a span of every source before it writes any target, so a target may be a source.
    ///
    /// # Safety
    /// As for [`Self::run`]. The span is within `count`, and a fence follows if it `streams`.
    #[inline(always)]
    unsafe fn step<I: Isa, F: Format, const N: usize, const PLAIN: bool>(
        &self,
        span: Span<N, PLAIN>,
        streams: bool,
    ) {
        let Some((first, others)) = self.sources.split_first() else { return };
        // SAFETY: the caller keeps the span within every source and target.
        unsafe {
            let mut total = self.read::<I, F, N, PLAIN>(first, span);
            for source in others {
                let operator = if PLAIN { Operator::Sum } else { self.operator };
                let next = self.read::<I, F, N, PLAIN>(source, span);
                total = combine::<I, F::Accumulator, N>(operator, total, next);
            }
            if self.divisor != 1 {
                for register in &mut total {
                    *register = F::Accumulator::divide(*register, self.divisor);
                }
            }
            let elements = span.narrow::<I, F>(total);
            for target in self.targets {
                if !PLAIN && target.wide && F::SIZE < size_of::<F::Accumulator>() {
                    let accumulators = span.narrow::<I, F::Accumulator>(total);
                    span.store::<I, F::Accumulator>(accumulators, target, streams);
                } else {
                    span.store::<I, F>(elements, target, streams);
                }
            }
        }
    }

    /// # Safety
    /// The CPU has `I`, and the span is within the source.
    #[inline(always)]
    unsafe fn read<I: Isa, F: Format, const N: usize, const PLAIN: bool>(
        &self,
        source: &Source,
        span: Span<N, PLAIN>,
    ) -> [I; N] {
        // SAFETY: the caller keeps the span within the source, and no element exceeds 8 bytes.
        unsafe {
            let values = if !PLAIN && source.wide && F::SIZE < size_of::<F::Accumulator>() {
                span.load::<I, F::Accumulator>(source)
            } else {
                span.load::<I, F>(source)
            };
            if PLAIN || !source.scaled || self.operator != Operator::PreMulSum {
                return values;
            }
            let mut scalar = F::widen(I::load(self.scalar_bits.to_le_bytes().as_ptr(), F::SIZE));
            let factor: F::Accumulator = scalar.lanes()[0];
            zip(values, [scalar.map(|_| factor); N], F::Accumulator::multiply)
        }
    }
}

#[inline(always)]
fn combine<I: Isa, L: Lane, const N: usize>(
    operator: Operator,
    total: [I; N],
    next: [I; N],
) -> [I; N] {
    match operator {
        Operator::Sum | Operator::Avg | Operator::PreMulSum => zip(total, next, L::add),
        Operator::Prod => zip(total, next, L::multiply),
        Operator::Max => zip(total, next, L::larger),
        Operator::Min => zip(total, next, L::smaller),
        Operator::BitAnd => zip(total, next, |a: u64, b| a & b),
        Operator::BitOr => zip(total, next, |a: u64, b| a | b),
        Operator::BitXor => zip(total, next, |a: u64, b| a ^ b),
    }
}

#[inline(always)]
fn zip<I: Isa, L: Lane, const N: usize>(
    mut total: [I; N],
    next: [I; N],
    function: impl Fn(L, L) -> L + Copy,
) -> [I; N] {
    for index in 0..N {
        total[index] = total[index].zip(next[index], function);
    }
    total
}
