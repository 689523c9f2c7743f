//! The registers of AArch64.

use std::arch::aarch64::*;
use std::arch::asm;

use super::register::{Register, cast, intrinsics};

/// NEON.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Portable(float32x4_t);

impl Register for Portable {
    type Array = [Self; 8];

    intrinsics! {
        add(a, b) => vaddq_f32(a, b),
        sub(a, b) => vsubq_f32(a, b),
        mul(a, b) => vmulq_f32(a, b),
        exact_mul_add(a, b, c) => vfmaq_f32(c, a, b),
        min(a, b) => vminq_f32(a, b),
        max(a, b) => vmaxq_f32(a, b),
        unless_nan(a, probe, b) => vbslq_f32(vceqq_f32(probe, probe), a, b),
        round_to_integer(a) => cast(vcvtnq_s32_f32(a)),
        convert_to_float(a) => vcvtq_f32_s32(cast(a)),
        and(a, b) => cast(vandq_u32(cast(a), cast(b))),
        or(a, b) => cast(vorrq_u32(cast(a), cast(b))),
        integer_add(a, b) => cast(vaddq_u32(cast(a), cast(b))),
        integer_max(a, b) => cast(vmaxq_s32(cast(a), cast(b))),
        shift_left(a; bits: u32) => cast(vshlq_u32(cast(a), vdupq_n_s32(bits as i32))),
        shift_right(a; bits: u32) => cast(vshlq_u32(cast(a), vdupq_n_s32(-(bits as i32)))),
        shift_right_signed(a; bits: u32) => cast(vshlq_s32(cast(a), vdupq_n_s32(-(bits as i32)))),
        exchange(a; distance: usize) => match distance {
            1 => vrev64q_f32(a),
            _ => vextq_f32::<2>(a, a),
        },
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(super) fn prefetch_line(address: *const u8) {
    // SAFETY: a prefetch never faults.
    unsafe { asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, preserves_flags)) }
}
