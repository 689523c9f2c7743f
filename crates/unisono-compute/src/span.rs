//! Moves a run of elements between memory and registers of accumulators.

use crate::format::{Bf16, Format};
use crate::isa::Isa;
use crate::operand::{Source, Target};

/// A run of elements in `N` registers, which are full if there are several.
///
/// With `ANY_ORDER`, accumulators may sit in other lanes than a wide operand would put them in.
#[derive(Clone, Copy)]
pub(crate) struct Span<const N: usize, const ANY_ORDER: bool> {
    pub(crate) start: usize,
    /// Elements in each register, a power of two.
    pub(crate) lanes: usize,
}

impl<const N: usize, const ANY_ORDER: bool> Span<N, ANY_ORDER> {
    /// Whether each register of elements makes two of accumulators, which needs no shuffle.
    const fn splits<F: Format>() -> bool {
        F::IS_BF16 && ANY_ORDER && N.is_multiple_of(2)
    }

    /// # Safety
    /// The CPU has `I`, and the span is within the source.
    #[inline(always)]
    pub(crate) unsafe fn load<I: Isa, F: Format>(self, source: &Source) -> [I; N] {
        let bytes = self.lanes * F::SIZE;
        // SAFETY: the reads add up to the span.
        unsafe {
            let address = source.address.add(self.start * F::SIZE);
            let mut registers = [I::load(address, bytes); N];
            for (index, register) in registers.iter_mut().enumerate() {
                *register = if const { Self::splits::<F>() } {
                    Bf16::split(I::load(address.add(index / 2 * I::BYTES), I::BYTES))[index % 2]
                } else {
                    F::widen(I::load(address.add(index * bytes), bytes))
                };
            }
            registers
        }
    }

    /// Turns accumulators into what [`Self::store`] writes.
    #[inline(always)]
    pub(crate) fn narrow<I: Isa, F: Format>(self, mut registers: [I; N]) -> [I; N] {
        if const { Self::splits::<F>() } {
            for index in 0..N / 2 {
                registers[index] = Bf16::join(registers[2 * index], registers[2 * index + 1]);
            }
        } else {
            for register in &mut registers {
                *register = F::narrow(*register);
            }
        }
        registers
    }

    /// # Safety
    /// The span is within the target, and a fence follows if it `streams`.
    #[inline(always)]
    pub(crate) unsafe fn store<I: Isa, F: Format>(
        self,
        registers: [I; N],
        target: &Target,
        streams: bool,
    ) {
        let joined = if const { Self::splits::<F>() } { 2 } else { 1 };
        let (stores, bytes) = (N / joined, joined * self.lanes * F::SIZE);
        // SAFETY: the writes add up to the span, and only aligned ones are streamed.
        unsafe {
            let address = target.address.add(self.start * F::SIZE);
            if streams && target.streaming && address.addr().is_multiple_of(bytes) {
                for (index, register) in registers[..stores].iter().enumerate() {
                    register.stream(address.add(index * bytes), bytes);
                }
            } else {
                for (index, register) in registers[..stores].iter().enumerate() {
                    register.store(address.add(index * bytes), bytes);
                }
            }
        }
    }
}
