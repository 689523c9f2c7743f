//! How elements in memory become accumulators in a register, and back.

use crate::isa::Isa;
use crate::lane::Lane;
use crate::minifloat;

/// An element type.
pub(crate) trait Format {
    type Accumulator: Lane;
    /// Bytes in one element.
    const SIZE: usize;
    const IS_BF16: bool = false;

    /// Makes a register of accumulators from the elements at the low end of `elements`.
    fn widen<I: Isa>(elements: I) -> I;
    /// The reverse: rounds to nearest even, and makes NaN canonical.
    fn narrow<I: Isa>(accumulators: I) -> I;
}

/// A type that is its own accumulator.
impl<L: Lane> Format for L {
    type Accumulator = L;
    const SIZE: usize = size_of::<L>();

    #[inline(always)]
    fn widen<I: Isa>(elements: I) -> I {
        elements
    }

    #[inline(always)]
    fn narrow<I: Isa>(accumulators: I) -> I {
        L::canonical(accumulators)
    }
}

pub(crate) struct F16;

impl Format for F16 {
    type Accumulator = f32;
    const SIZE: usize = 2;

    #[inline(always)]
    fn widen<I: Isa>(elements: I) -> I {
        elements.f16_to_f32()
    }

    #[inline(always)]
    fn narrow<I: Isa>(accumulators: I) -> I {
        accumulators.f32_to_f16()
    }
}

pub(crate) struct F8E4M3;

impl Format for F8E4M3 {
    type Accumulator = f32;
    const SIZE: usize = 1;

    #[inline(always)]
    fn widen<I: Isa>(elements: I) -> I {
        let scaled = elements.u8_to_u16().map(minifloat::e4m3_to_scaled_f16).f16_to_f32();
        scaled.map(|value: f32| value * 256.0)
    }

    #[inline(always)]
    fn narrow<I: Isa>(accumulators: I) -> I {
        minifloat::E4M3.round(accumulators).u32_to_u8()
    }
}

pub(crate) struct F8E5M2;

impl Format for F8E5M2 {
    type Accumulator = f32;
    const SIZE: usize = 1;

    #[inline(always)]
    fn widen<I: Isa>(elements: I) -> I {
        elements.u8_to_u16().map(|bits: u16| bits << 8).f16_to_f32()
    }

    #[inline(always)]
    fn narrow<I: Isa>(accumulators: I) -> I {
        minifloat::E5M2.round(accumulators).u32_to_u8()
    }
}

pub(crate) struct Bf16;

impl Format for Bf16 {
    type Accumulator = f32;
    const SIZE: usize = 2;
    const IS_BF16: bool = true;

    #[inline(always)]
    fn widen<I: Isa>(elements: I) -> I {
        elements.u16_to_u32().map(|bits: u32| bits << 16)
    }

    #[inline(always)]
    fn narrow<I: Isa>(accumulators: I) -> I {
        accumulators.map(minifloat::round_to_bf16).u32_to_u16()
    }
}

impl Bf16 {
    /// Widens a full register into its even and its odd elements.
    #[inline(always)]
    pub(crate) fn split<I: Isa>(elements: I) -> [I; 2] {
        [elements.map(|pair: u32| pair << 16), elements.map(|pair: u32| pair & 0xFFFF_0000)]
    }

    /// The reverse. It rounds in 16-bit lanes, twice as many at a time as [`Format::narrow`].
    #[inline(always)]
    pub(crate) fn join<I: Isa>(even: I, odd: I) -> I {
        let kept = even.zip(odd, |even: u32, odd| even >> 16 | odd & 0xFFFF_0000);
        let dropped = even.zip(odd, |even: u32, odd| even & 0xFFFF | odd << 16);
        kept.zip(dropped, minifloat::round_halves_to_bf16)
    }
}
