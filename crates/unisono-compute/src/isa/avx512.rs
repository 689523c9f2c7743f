//! 512-bit registers, with AVX-512 F, BW, DQ and VL.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Avx2, Isa};
use crate::lane::Lane;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx512(__m512i);

impl Isa for Avx512 {
    #[inline(always)]
    unsafe fn load(address: *const u8, bytes: usize) -> Self {
        // SAFETY: the caller vouches for the CPU and the bytes.
        Self(unsafe {
            match bytes {
                64.. => _mm512_loadu_si512(address.cast()),
                _ => _mm512_zextsi256_si512(Avx2::load(address, bytes).0),
            }
        })
    }

    #[inline(always)]
    unsafe fn store(self, address: *mut u8, bytes: usize) {
        // SAFETY: `self` vouches for the CPU, and the caller for the bytes.
        unsafe {
            match bytes {
                64.. => _mm512_storeu_si512(address.cast(), self.0),
                _ => Avx2(_mm512_castsi512_si256(self.0)).store(address, bytes),
            }
        }
    }

    #[inline(always)]
    unsafe fn stream(self, address: *mut u8, bytes: usize) {
        // SAFETY: as in `store`, and the caller aligns and fences.
        unsafe {
            match bytes {
                64.. => _mm512_stream_si512(address.cast(), self.0),
                _ => Avx2(_mm512_castsi512_si256(self.0)).stream(address, bytes),
            }
        }
    }

    repack! {
        whole(all) => pin(all),
        u8_to_u16(all) => _mm512_cvtepu8_epi16(_mm512_castsi512_si256(all)),
        u16_to_u32(all) => _mm512_cvtepu16_epi32(_mm512_castsi512_si256(all)),
        f16_to_f32(all) => _mm512_castps_si512(_mm512_cvtph_ps(_mm512_castsi512_si256(all))),
        u32_to_u8(all) => _mm512_zextsi128_si512(_mm512_cvtepi32_epi8(all)),
        u32_to_u16(all) => _mm512_zextsi256_si512(_mm512_cvtepi32_epi16(all)),
        f32_to_f16(all) => {
            let floats = _mm512_castsi512_ps(f32::canonical(Self(all)).0);
            _mm512_zextsi256_si512(_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(floats))
        },
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn pin(mut register: __m512i) -> __m512i {
    // SAFETY: it is only a comment.
    unsafe {
        asm!("/* {} */", inout(zmm_reg) register, options(pure, nomem, nostack, preserves_flags))
    };
    register
}
