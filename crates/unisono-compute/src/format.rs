//! How elements in memory become accumulators in a register, and back.

use crate::isa::Isa;
use crate::lane::Lane;
use crate::minifloat;

/// An element type.
pub(crate) trait Format {
    type Accumulator: Lane;
    /// Bytes in one element.
    const SIZE: usize;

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
        accumulators.map(L::canonical)
    }
}

macro_rules! small_floats {
    ($($name:ident, $size:literal, |$elements:ident| $widen:expr, |$sums:ident| $narrow:expr;)+) => {$(
        pub(crate) struct $name;

        impl Format for $name {
            type Accumulator = f32;
            const SIZE: usize = $size;

            #[inline(always)]
            fn widen<I: Isa>($elements: I) -> I {
                $widen
            }

            #[inline(always)]
            fn narrow<I: Isa>($sums: I) -> I {
                $narrow
            }
        }
    )+};
}

small_floats! {
    F16, 2,
        |elements| elements.f16_to_f32(),
        |sums| sums.f32_to_f16();
    Bf16, 2,
        |elements| elements.u16_to_u32().map(|bits: u32| bits << 16),
        |sums| sums.map(minifloat::round_to_bf16).u32_to_u16();
    F8E4M3, 1,
        |elements| {
            let scaled = elements.u8_to_u16().map(minifloat::e4m3_to_scaled_f16).f16_to_f32();
            scaled.map(|value: f32| value * 256.0)
        },
        |sums| sums.map(minifloat::round_to_e4m3).u32_to_u8();
    F8E5M2, 1,
        |elements| elements.u8_to_u16().map(|bits: u16| bits << 8).f16_to_f32(),
        |sums| sums.map(minifloat::round_to_e5m2).u32_to_u8();
}
