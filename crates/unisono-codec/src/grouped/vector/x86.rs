//! The registers of x86-64.

use std::arch::x86_64::*;

use super::register::{Register, cast, intrinsics};

/// Orders of the four parts of a vector, as shuffles take them.
const SWAP_NEIGHBOURS: i32 = 0b10_11_00_01;
const SWAP_HALVES: i32 = 0b01_00_11_10;

/// SSE2.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Portable(__m128);

impl Register for Portable {
    type Array = [Self; 8];

    intrinsics! {
        add(a, b) => _mm_add_ps(a, b),
        sub(a, b) => _mm_sub_ps(a, b),
        mul(a, b) => _mm_mul_ps(a, b),
        exact_mul_add(a, b, c) => _mm_add_ps(_mm_mul_ps(a, b), c),
        min(a, b) => _mm_min_ps(a, b),
        max(a, b) => _mm_max_ps(a, b),
        unless_nan(a, probe, b) => select(_mm_cmpunord_ps(probe, probe), b, a),
        round_to_integer(a) => cast(_mm_cvtps_epi32(a)),
        convert_to_float(a) => _mm_cvtepi32_ps(cast(a)),
        and(a, b) => _mm_and_ps(a, b),
        or(a, b) => _mm_or_ps(a, b),
        integer_add(a, b) => cast(_mm_add_epi32(cast(a), cast(b))),
        integer_max(a, b) => select(cast(_mm_cmpgt_epi32(cast(a), cast(b))), a, b),
        shift_left(a; bits: u32) => cast(_mm_sll_epi32(cast(a), _mm_cvtsi32_si128(bits as i32))),
        shift_right(a; bits: u32) => cast(_mm_srl_epi32(cast(a), _mm_cvtsi32_si128(bits as i32))),
        shift_right_signed(a; bits: u32) => cast(_mm_sra_epi32(cast(a), _mm_cvtsi32_si128(bits as i32))),
        exchange(a; distance: usize) => match distance {
            1 => _mm_shuffle_ps::<SWAP_NEIGHBOURS>(a, a),
            _ => _mm_shuffle_ps::<SWAP_HALVES>(a, a),
        },
    }
}

#[inline]
#[target_feature(enable = "sse2")]
fn select(mask: __m128, set: __m128, clear: __m128) -> __m128 {
    _mm_or_ps(_mm_and_ps(mask, set), _mm_andnot_ps(mask, clear))
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx2(__m256);

impl Register for Avx2 {
    type Array = [Self; 4];

    intrinsics! {
        add(a, b) => _mm256_add_ps(a, b),
        sub(a, b) => _mm256_sub_ps(a, b),
        mul(a, b) => _mm256_mul_ps(a, b),
        exact_mul_add(a, b, c) => _mm256_add_ps(_mm256_mul_ps(a, b), c),
        min(a, b) => _mm256_min_ps(a, b),
        max(a, b) => _mm256_max_ps(a, b),
        unless_nan(a, probe, b) => _mm256_blendv_ps(a, b, _mm256_cmp_ps::<_CMP_UNORD_Q>(probe, probe)),
        round_to_integer(a) => cast(_mm256_cvtps_epi32(a)),
        convert_to_float(a) => _mm256_cvtepi32_ps(cast(a)),
        and(a, b) => _mm256_and_ps(a, b),
        or(a, b) => _mm256_or_ps(a, b),
        integer_add(a, b) => cast(_mm256_add_epi32(cast(a), cast(b))),
        integer_max(a, b) => cast(_mm256_max_epi32(cast(a), cast(b))),
        shift_left(a; bits: u32) => cast(_mm256_sllv_epi32(cast(a), _mm256_set1_epi32(bits as i32))),
        shift_right(a; bits: u32) => cast(_mm256_srlv_epi32(cast(a), _mm256_set1_epi32(bits as i32))),
        shift_right_signed(a; bits: u32) => cast(_mm256_srav_epi32(cast(a), _mm256_set1_epi32(bits as i32))),
        exchange(a; distance: usize) => match distance {
            1 => _mm256_permute_ps::<SWAP_NEIGHBOURS>(a),
            2 => _mm256_permute_ps::<SWAP_HALVES>(a),
            _ => _mm256_permute2f128_ps::<1>(a, a),
        },
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx512(__m512);

impl Register for Avx512 {
    type Array = [Self; 2];

    intrinsics! {
        add(a, b) => _mm512_add_ps(a, b),
        sub(a, b) => _mm512_sub_ps(a, b),
        mul(a, b) => _mm512_mul_ps(a, b),
        exact_mul_add(a, b, c) => _mm512_fmadd_ps(a, b, c),
        min(a, b) => _mm512_min_ps(a, b),
        max(a, b) => _mm512_max_ps(a, b),
        unless_nan(a, probe, b) => _mm512_mask_mov_ps(a, _mm512_cmpunord_ps_mask(probe, probe), b),
        round_to_integer(a) => cast(_mm512_cvtps_epi32(a)),
        convert_to_float(a) => _mm512_cvtepi32_ps(cast(a)),
        and(a, b) => _mm512_and_ps(a, b),
        or(a, b) => _mm512_or_ps(a, b),
        integer_add(a, b) => cast(_mm512_add_epi32(cast(a), cast(b))),
        integer_max(a, b) => cast(_mm512_max_epi32(cast(a), cast(b))),
        shift_left(a; bits: u32) => cast(_mm512_sllv_epi32(cast(a), _mm512_set1_epi32(bits as i32))),
        shift_right(a; bits: u32) => cast(_mm512_srlv_epi32(cast(a), _mm512_set1_epi32(bits as i32))),
        shift_right_signed(a; bits: u32) => cast(_mm512_srav_epi32(cast(a), _mm512_set1_epi32(bits as i32))),
        exchange(a; distance: usize) => match distance {
            1 => _mm512_permute_ps::<SWAP_NEIGHBOURS>(a),
            2 => _mm512_permute_ps::<SWAP_HALVES>(a),
            4 => _mm512_shuffle_f32x4::<SWAP_NEIGHBOURS>(a, a),
            _ => _mm512_shuffle_f32x4::<SWAP_HALVES>(a, a),
        },
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(super) fn prefetch_line(address: *const u8) {
    // SAFETY: every x86-64 CPU has SSE, and a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
}
