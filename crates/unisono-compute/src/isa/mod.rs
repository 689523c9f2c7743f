//! What differs between instruction sets: moving and repacking a vector register.
//!
//! Arithmetic is written once, a lane at a time, and becomes vector instructions when it is inlined
//! into a function compiled for the instruction set. That is why all here is `#[inline(always)]`,
//! and why no closure calls an intrinsic: a closure does not get its caller's target features.

/// Defines methods of [`Isa`] by intrinsics that touch no memory.
#[cfg(target_arch = "x86_64")]
macro_rules! repack {
    ($($method:ident($register:ident) => $body:expr,)+) => {$(
        #[inline(always)]
        fn $method(self) -> Self {
            let $register = self.0;
            // SAFETY: `self` proves that the CPU has the instructions.
            Self(unsafe { $body })
        }
    )+};
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;

pub(crate) use portable::{Portable, fence_streams};
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

use crate::lane::Lane;

/// A vector register of one instruction set. Holding one proves that the CPU has that set.
pub(crate) trait Isa: Copy {
    const BYTES: usize = size_of::<Self>();

    /// Reads the low `bytes` of a register, a power of two, and clears the rest.
    ///
    /// # Safety
    /// The CPU has the instruction set, and the bytes are readable.
    unsafe fn load(address: *const u8, bytes: usize) -> Self;

    /// Writes its low `bytes`, a power of two.
    ///
    /// # Safety
    /// The bytes are writable.
    unsafe fn store(self, address: *mut u8, bytes: usize);

    /// Like [`Self::store`], but past the caches where the instruction set can.
    ///
    /// # Safety
    /// The bytes are writable and aligned to their number, and [`fence_streams`] follows.
    unsafe fn stream(self, address: *mut u8, bytes: usize);

    /// Changes nothing and emits no instruction, but makes the compiler build the value in one
    /// register. Without it, chains of lanewise steps are often vectorised in fragments.
    fn whole(self) -> Self;

    /// Zero-extends the lanes of the lower half.
    fn u8_to_u16(self) -> Self;
    /// Zero-extends the lanes of the lower half.
    fn u16_to_u32(self) -> Self;
    /// Converts the lanes of the lower half.
    fn f16_to_f32(self) -> Self;
    /// Packs lanes that fit into the lowest quarter.
    fn u32_to_u8(self) -> Self;
    /// Packs lanes that fit into the lower half.
    fn u32_to_u16(self) -> Self;
    /// Rounds into the lower half. Any NaN becomes the canonical one.
    fn f32_to_f16(self) -> Self;

    #[inline(always)]
    fn lanes<L: Lane>(&mut self) -> &mut [L] {
        let first = std::ptr::from_mut(self).cast();
        // SAFETY: lanes are primitive numbers, for which a register is aligned and any bits valid.
        unsafe { std::slice::from_raw_parts_mut(first, Self::BYTES / size_of::<L>()) }
    }

    #[inline(always)]
    fn map<L: Lane>(self, function: impl Fn(L) -> L) -> Self {
        self.zip(self, |lane, _| function(lane))
    }

    #[inline(always)]
    fn zip<L: Lane>(mut self, mut other: Self, function: impl Fn(L, L) -> L) -> Self {
        let (ours, theirs) = (self.lanes(), other.lanes());
        for index in 0..Self::BYTES / size_of::<L>() {
            ours[index] = function(ours[index], theirs[index]);
        }
        self.whole()
    }
}

/// Starts to fetch a cache line. It never faults.
#[inline(always)]
pub(crate) fn prefetch(_line: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a hint, which every x86-64 processor has.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
    }
}
