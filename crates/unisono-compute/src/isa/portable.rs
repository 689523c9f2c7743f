//! The 128-bit registers that every CPU has, driven by plain Rust.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::uint32x4_t as Register;
use std::arch::asm;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i as Register, _mm_sfence, _mm_stream_si64, _mm_stream_si128};
use std::mem::transmute;

use super::Isa;
use crate::lane::Lane;
use crate::minifloat;

/// It wraps the architecture's vector type only so that the compiler keeps it in one register.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Portable(pub(super) Register);

impl Portable {
    #[inline(always)]
    fn from_low(word: u64) -> Self {
        // SAFETY: any 16 bytes are a register.
        unsafe { transmute([word, 0]) }
    }

    /// Converts as many of the lowest lanes as fit.
    #[inline(always)]
    fn repack<From: Lane, To: Lane>(mut self, convert: impl Fn(From) -> To) -> Self {
        let mut result = Self::from_low(0);
        let (from, to) = (self.lanes(), result.lanes());
        for index in 0..from.len().min(to.len()) {
            to[index] = convert(from[index]);
        }
        result.whole()
    }
}

impl Isa for Portable {
    #[inline(always)]
    unsafe fn load(address: *const u8, bytes: usize) -> Self {
        // SAFETY: each arm reads `bytes`, which the caller vouches for.
        unsafe {
            Self::from_low(match bytes {
                16.. => return address.cast::<Self>().read_unaligned(),
                8.. => address.cast::<u64>().read_unaligned(),
                4.. => address.cast::<u32>().read_unaligned().into(),
                2.. => address.cast::<u16>().read_unaligned().into(),
                _ => address.read().into(),
            })
        }
    }

    #[inline(always)]
    unsafe fn store(mut self, address: *mut u8, bytes: usize) {
        let low: u64 = self.lanes()[0];
        // SAFETY: each arm writes `bytes`, which the caller vouches for.
        unsafe {
            match bytes {
                16.. => address.cast::<Self>().write_unaligned(self),
                8.. => address.cast::<u64>().write_unaligned(low),
                4.. => address.cast::<u32>().write_unaligned(low as u32),
                2.. => address.cast::<u16>().write_unaligned(low as u16),
                _ => address.write(low as u8),
            }
        }
    }

    #[inline(always)]
    unsafe fn stream(self, address: *mut u8, bytes: usize) {
        // SAFETY: each arm writes `bytes`, which the caller vouches for, aligns and fences.
        unsafe {
            match bytes {
                #[cfg(target_arch = "x86_64")]
                16 => _mm_stream_si128(address.cast(), self.0),
                #[cfg(target_arch = "x86_64")]
                8 => _mm_stream_si64(address.cast(), { self }.lanes()[0]),
                // Arm cores notice runs of whole lines and bypass their caches unasked.
                _ => self.store(address, bytes),
            }
        }
    }

    #[inline(always)]
    fn whole(mut self) -> Self {
        // SAFETY: it is only a comment.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("/* {} */", inout(xmm_reg) self.0, options(pure, nomem, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            asm!("/* {:v} */", inout(vreg) self.0, options(pure, nomem, nostack, preserves_flags));
        }
        self
    }

    #[inline(always)]
    fn u8_to_u16(self) -> Self {
        self.repack::<u8, u16>(u16::from)
    }

    #[inline(always)]
    fn u16_to_u32(self) -> Self {
        self.repack::<u16, u32>(u32::from)
    }

    #[inline(always)]
    fn f16_to_f32(self) -> Self {
        self.u16_to_u32().map(minifloat::widen_f16)
    }

    #[inline(always)]
    fn u32_to_u8(self) -> Self {
        self.repack(|lane: u32| lane as u8)
    }

    #[inline(always)]
    fn u32_to_u16(self) -> Self {
        self.repack(|lane: u32| lane as u16)
    }

    #[inline(always)]
    fn f32_to_f16(self) -> Self {
        minifloat::F16.round(self).u32_to_u16()
    }
}

/// Orders earlier non-temporal stores before all later stores, which a release alone does not.
#[inline(always)]
pub(crate) fn fence_streams() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE.
    unsafe {
        _mm_sfence();
    }
}
