//! 256-bit registers, with AVX2 and F16C.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Isa, Portable};
use crate::lane::Lane;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx2(pub(super) __m256i);

impl Isa for Avx2 {
    #[inline(always)]
    unsafe fn load(address: *const u8, bytes: usize) -> Self {
        // SAFETY: the caller vouches for the CPU and the bytes.
        Self(unsafe {
            match bytes {
                32.. => _mm256_loadu_si256(address.cast()),
                _ => _mm256_zextsi128_si256(Portable::load(address, bytes).0),
            }
        })
    }

    #[inline(always)]
    unsafe fn store(self, address: *mut u8, bytes: usize) {
        // SAFETY: `self` vouches for the CPU, and the caller for the bytes.
        unsafe {
            match bytes {
                32.. => _mm256_storeu_si256(address.cast(), self.0),
                _ => Portable(_mm256_castsi256_si128(self.0)).store(address, bytes),
            }
        }
    }

    #[inline(always)]
    unsafe fn stream(self, address: *mut u8, bytes: usize) {
        // SAFETY: as in `store`, and the caller aligns and fences.
        unsafe {
            match bytes {
                32.. => _mm256_stream_si256(address.cast(), self.0),
                _ => Portable(_mm256_castsi256_si128(self.0)).stream(address, bytes),
            }
        }
    }

    repack! {
        whole(all) => pin(all),
        u8_to_u16(all) => _mm256_cvtepu8_epi16(_mm256_castsi256_si128(all)),
        u16_to_u32(all) => _mm256_cvtepu16_epi32(_mm256_castsi256_si128(all)),
        f16_to_f32(all) => _mm256_castps_si256(_mm256_cvtph_ps(_mm256_castsi256_si128(all))),
        u32_to_u8(all) => {
            let words = _mm256_castsi256_si128(Self(all).u32_to_u16().0);
            _mm256_zextsi128_si256(_mm_packus_epi16(words, words))
        },
        u32_to_u16(all) => {
            let (low, high) = (_mm256_castsi256_si128(all), _mm256_extracti128_si256::<1>(all));
            _mm256_zextsi128_si256(_mm_packus_epi32(low, high))
        },
        f32_to_f16(all) => {
            let floats = _mm256_castsi256_ps(f32::canonical(Self(all)).0);
            _mm256_zextsi128_si256(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(floats))
        },
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn pin(mut register: __m256i) -> __m256i {
    // SAFETY: it is only a comment.
    unsafe {
        asm!("/* {} */", inout(ymm_reg) register, options(pure, nomem, nostack, preserves_flags))
    };
    register
}
