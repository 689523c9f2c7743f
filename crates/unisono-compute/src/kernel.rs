//! The fold, for any instruction set and element type: one pass, with all sums in registers.

use std::ops::{BitAnd, BitOr, BitXor};

use unisono_types::Operator;

use crate::format::Format;
use crate::isa::{Isa, fence_streams};
use crate::lane::Lane;
use crate::operand::{Source, Target};

/// Registers in a block: enough to hide the adder's latency and the walk over the sources.
const BLOCK: usize = 4;

/// With fewer blocks than this, aligning and streaming cost more than they gain.
const LONG_RUN: usize = 16;

/// One call of [`Reducer::fold`](crate::Reducer::fold).
#[derive(Clone, Copy)]
pub(crate) struct Fold<'a> {
    pub(crate) sources: &'a [Source],
    pub(crate) targets: &'a [Target],
    pub(crate) count: usize,
    pub(crate) operator: Operator,
    pub(crate) scalar_bits: u64,
    /// What the result is divided by: 1 unless it completes an average.
    pub(crate) divisor: usize,
}

/// A run of elements in `N` registers.
#[derive(Clone, Copy)]
struct Span<const N: usize> {
    start: usize,
    /// Elements in each register, a power of two.
    lanes: usize,
}

impl Fold<'_> {
    /// Does the fold. `SUM` says that the operator only adds, which takes it out of the loop.
    ///
    /// # Safety
    /// As for [`Reducer::fold`](crate::Reducer::fold), and the CPU has `I`.
    #[inline(always)]
    pub(crate) unsafe fn run<I: Isa, F: Format, const SUM: bool>(self) {
        let lanes = I::BYTES / size_of::<F::Accumulator>();
        let (mut start, mut stop, mut streams) = (0, 0, false);
        if self.count >= LONG_RUN * BLOCK * lanes
            && let Some(leader) = Target::leader(self.targets)
        {
            let size = if leader.wide { size_of::<F::Accumulator>() } else { F::SIZE };
            (stop, streams) = (leader.bytes_to_line() / size, leader.streaming);
        }
        // Two turns share one copy of the code: the pieces before the blocks, and those after.
        loop {
            while start < stop {
                let lanes = lanes.min(1 << (stop - start).ilog2());
                // SAFETY: the piece ends by `stop`, which is within `count`.
                unsafe { self.step::<I, F, SUM, 1>(Span { start, lanes }, false) };
                start += lanes;
            }
            if start == self.count {
                break;
            }
            while self.count - start >= BLOCK * lanes {
                // SAFETY: the block is within `count`, and the fence is below.
                unsafe { self.step::<I, F, SUM, BLOCK>(Span { start, lanes }, streams) };
                start += BLOCK * lanes;
            }
            stop = self.count;
        }
        if streams {
            fence_streams();
        }
    }

    /// Reads a span of every source before it writes any target, so a target may be a source.
    #[inline(always)]
    unsafe fn step<I: Isa, F: Format, const SUM: bool, const N: usize>(
        &self,
        span: Span<N>,
        streams: bool,
    ) {
        let Some((first, others)) = self.sources.split_first() else { return };
        // SAFETY: the caller keeps the span within every source and target.
        unsafe {
            let mut total = self.read::<I, F, SUM, N>(first, span);
            for source in others {
                let operator = if SUM { Operator::Sum } else { self.operator };
                let next = self.read::<I, F, SUM, N>(source, span);
                total = combine::<I, F::Accumulator, N>(operator, total, next);
            }
            if self.divisor != 1 {
                for register in &mut total {
                    *register = F::Accumulator::divide(*register, self.divisor);
                }
            }
            for target in self.targets {
                if target.wide && F::SIZE < size_of::<F::Accumulator>() {
                    span.store::<I, F::Accumulator>(total, target, streams);
                } else {
                    span.store::<I, F>(total, target, streams);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn read<I: Isa, F: Format, const SUM: bool, const N: usize>(
        &self,
        source: &Source,
        span: Span<N>,
    ) -> [I; N] {
        // SAFETY: the caller keeps the span within the source, and no element exceeds 8 bytes.
        unsafe {
            let values = if source.wide && F::SIZE < size_of::<F::Accumulator>() {
                span.load::<I, F::Accumulator>(source)
            } else {
                span.load::<I, F>(source)
            };
            if SUM || !source.scaled || self.operator != Operator::PreMulSum {
                return values;
            }
            let mut scalar = F::widen(I::load(self.scalar_bits.to_le_bytes().as_ptr(), F::SIZE));
            let factor: F::Accumulator = scalar.lanes()[0];
            zip(values, [scalar.map(|_| factor); N], F::Accumulator::multiply)
        }
    }
}

impl<const N: usize> Span<N> {
    #[inline(always)]
    unsafe fn load<I: Isa, F: Format>(self, source: &Source) -> [I; N] {
        let bytes = self.lanes * F::SIZE;
        // SAFETY: the caller keeps the span within the source.
        unsafe {
            let address = source.address.add(self.start * F::SIZE);
            let mut registers = [F::widen(I::load(address, bytes)); N];
            for (index, register) in registers.iter_mut().enumerate().skip(1) {
                *register = F::widen(I::load(address.add(index * bytes), bytes));
            }
            registers
        }
    }

    #[inline(always)]
    unsafe fn store<I: Isa, F: Format>(
        self,
        mut registers: [I; N],
        target: &Target,
        streams: bool,
    ) {
        let bytes = self.lanes * F::SIZE;
        for register in &mut registers {
            *register = F::narrow(*register);
        }
        // SAFETY: the caller keeps the span within the target, and fences if it `streams`.
        unsafe {
            let address = target.address.add(self.start * F::SIZE);
            if streams && target.streaming && address.addr().is_multiple_of(bytes) {
                for (index, register) in registers.iter().enumerate() {
                    register.stream(address.add(index * bytes), bytes);
                }
            } else {
                for (index, register) in registers.iter().enumerate() {
                    register.store(address.add(index * bytes), bytes);
                }
            }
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
        Operator::BitAnd => zip(total, next, <u64 as BitAnd>::bitand),
        Operator::BitOr => zip(total, next, <u64 as BitOr>::bitor),
        Operator::BitXor => zip(total, next, <u64 as BitXor>::bitxor),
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
