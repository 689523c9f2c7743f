//! Arithmetic on one accumulator, free of branches so that it vectorises.

use crate::isa::Isa;

/// A type that partial results are kept in.
pub(crate) trait Lane: Copy {
    fn add(self, other: Self) -> Self;
    fn multiply(self, other: Self) -> Self;
    fn larger(self, other: Self) -> Self;
    fn smaller(self, other: Self) -> Self;
    /// Replaces each NaN in `register` by the canonical one.
    fn canonical<I: Isa>(register: I) -> I;
    /// Divides each lane of `register`.
    fn divide<I: Isa>(register: I, ranks: u32) -> I;
}

macro_rules! floats {
    ($($float:ty: $bits:ty, $nan:literal);+) => {$(
        impl Lane for $float {
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                self + other
            }

            #[inline(always)]
            fn multiply(self, other: Self) -> Self {
                self * other
            }

            #[inline(always)]
            fn larger(self, other: Self) -> Self {
                -(-self).smaller(-other)
            }

            /// The two choices differ only for zeros of either sign and for NaN. Joining their
            /// bits then keeps the minus sign, or the NaN.
            #[inline(always)]
            fn smaller(self, other: Self) -> Self {
                let one = if self < other { self } else { other };
                let another = if other < self { other } else { self };
                Self::from_bits(one.to_bits() | another.to_bits())
            }

            /// On the bits, because the compiler takes one NaN to be as good as another.
            #[inline(always)]
            fn canonical<I: Isa>(register: I) -> I {
                register.map(|bits: $bits| if Self::from_bits(bits).is_nan() { $nan } else { bits })
            }

            #[inline(always)]
            fn divide<I: Isa>(register: I, ranks: u32) -> I {
                register.map(|sum: Self| sum / ranks as Self)
            }
        }
    )+};
}

floats!(f32: u32, 0x7FC0_0000; f64: u64, 0x7FF8_0000_0000_0000);

macro_rules! integers {
    ($($integer:ty: $widest:ty),+) => {$(
        impl Lane for $integer {
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn multiply(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }

            #[inline(always)]
            fn larger(self, other: Self) -> Self {
                self.max(other)
            }

            #[inline(always)]
            fn smaller(self, other: Self) -> Self {
                self.min(other)
            }

            #[inline(always)]
            fn canonical<I: Isa>(register: I) -> I {
                register
            }

            #[inline(always)]
            fn divide<I: Isa>(mut register: I, ranks: u32) -> I {
                // No vector instruction divides integers, so all kernels share one loop.
                #[inline(never)]
                fn divide_all(sums: &mut [$integer], ranks: $widest) {
                    for sum in sums {
                        *sum = (<$widest>::from(*sum) / ranks) as $integer;
                    }
                }
                divide_all(register.lanes(), ranks.into());
                register
            }
        }
    )+};
}

integers!(i8: i64, u8: u64, u16: u64, i32: i64, u32: u64, i64: i64, u64: u64);
