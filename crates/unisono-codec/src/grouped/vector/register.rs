//! All that differs between instruction sets.

use std::ops::IndexMut;

/// A vector of 32-bit lanes, which each operation reads as `f32` or as integers.
///
/// Its methods are safe because only `kernel!` names a type that has them, once it has checked the CPU.
pub(crate) trait Register: Copy {
    const LANES: usize = size_of::<Self>() / size_of::<f32>();

    /// As many as make a row.
    type Array: Copy + IndexMut<usize, Output = Self>;

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// For products that are exact, so that it does not matter whether the two are fused.
    fn exact_mul_add(self, factor: Self, addend: Self) -> Self;
    /// Gives either one for two zeros, or if one is NaN.
    fn min(self, other: Self) -> Self;
    /// Gives either one for two zeros, or if one is NaN.
    fn max(self, other: Self) -> Self;
    /// Takes the lanes of `other` where `probe` is NaN.
    fn unless_nan(self, probe: Self, other: Self) -> Self;
    /// To the nearest integer, the even one on a tie.
    fn round_to_integer(self) -> Self;
    fn convert_to_float(self) -> Self;

    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn integer_add(self, other: Self) -> Self;
    /// Signed.
    fn integer_max(self, other: Self) -> Self;
    fn shift_left(self, bits: u32) -> Self;
    fn shift_right(self, bits: u32) -> Self;
    fn shift_right_signed(self, bits: u32) -> Self;

    /// Exchanges lanes that are `distance` apart, a power of two below [`Self::LANES`].
    fn exchange(self, distance: usize) -> Self;
}

/// Defines methods of [`Register`] by intrinsics that touch no memory.
macro_rules! intrinsics {
    ($($method:ident($first:ident $(, $register:ident)* $(; $scalar:ident: $type:ty)?) => $body:expr,)+) => {$(
        #[inline(always)]
        fn $method(self $(, $register: Self)* $(, $scalar: $type)?) -> Self {
            let $first = self.0;
            $(let $register = $register.0;)*
            // SAFETY: `kernel!` has checked that the CPU has the instructions.
            Self(unsafe { $body })
        }
    )+};
}

pub(super) use intrinsics;

/// The same bits as another type.
///
/// # Safety
/// Any bits must be valid for `To`.
#[inline(always)]
pub(super) unsafe fn cast<From: Copy, To: Copy>(from: From) -> To {
    const { assert!(size_of::<From>() == size_of::<To>()) };
    // SAFETY: the sizes are equal, and the caller vouches for the bits.
    unsafe { std::mem::transmute_copy(&from) }
}
