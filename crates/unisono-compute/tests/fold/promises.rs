//! Single promises, with the answers written out.

use std::ptr::{null, null_mut};

use unisono_compute::{Reducer, Simd, Source, Target, copy};
use unisono_types::{DataType, ErrorKind, Operator};

use crate::{LEVELS, assert_same, fold};

/// Checks the result of `terms` in blocks and in pieces, at every level.
#[track_caller]
fn expect(reduction: (DataType, Operator, usize), terms: &[u64], result: u64) {
    const COUNT: usize = 511;
    let columns: Vec<_> = terms.iter().map(|&term| [term; COUNT]).collect();
    let columns: Vec<_> = columns.iter().map(|column| (&column[..], false)).collect();
    for &simd in LEVELS.iter() {
        assert_same(&fold(simd, reduction, &columns, false), &[result; COUNT], (simd, reduction));
    }
}

#[test]
fn small_floats_round_once() {
    // 256 + 1 + 1 is 258, though each step in bf16 would fall back to 256.
    expect((DataType::Bf16, Operator::Sum, 3), &[0x4380, 0x3F80, 0x3F80], 0x4381);
}

#[test]
fn zeros_keep_their_sign_and_order() {
    expect((DataType::F32, Operator::Sum, 1), &[0x8000_0000], 0x8000_0000);
    for zeros in [[0, 0x8000], [0x8000, 0]] {
        expect((DataType::F16, Operator::Min, 2), &zeros, 0x8000);
        expect((DataType::F16, Operator::Max, 2), &zeros, 0);
    }
}

#[test]
fn nan_wins_from_any_place_and_is_canonical() {
    for operator in [Operator::Min, Operator::Max, Operator::Sum] {
        for place in 0..3 {
            let mut terms = [0x3F80_0000, 0xFF80_0000, 0x4000_0000];
            terms[place] = 0xFF80_0001;
            expect((DataType::F32, operator, 3), &terms, 0x7FC0_0000);
        }
    }
}

#[test]
fn integer_averages_wrap_and_then_go_toward_zero() {
    expect((DataType::I8, Operator::Avg, 3), &[100, 100, 0], u64::from(-18i8 as u8));
    expect((DataType::I8, Operator::Avg, 128), &[0x80], 0xFF);
    expect((DataType::I8, Operator::Avg, 255), &[0x80], 0);
    expect((DataType::U8, Operator::Avg, 256), &[255], 0);
}

#[test]
fn nothing_is_touched_for_no_elements() {
    let sources = [Source { address: null(), wide: false, scaled: true }; 2];
    let targets = [Target { address: null_mut(), wide: false, streaming: true }; 2];
    for &simd in LEVELS.iter() {
        let reducer = Reducer::new(simd, DataType::F32, Operator::PreMulSum, 2).unwrap();
        let mut untouched = [7u8; 4];
        let target = Target { address: untouched.as_mut_ptr(), ..targets[0] };
        // SAFETY: any pointer is valid for no elements, and `untouched` has room for one.
        unsafe {
            reducer.fold(&sources, &targets, 0, 0, true);
            copy(simd, null(), &targets, 0);
            reducer.fold(&sources, &[target], 0, 0, true);
            reducer.fold(&[], &[target], 1, 0, true);
        }
        assert_eq!(untouched, [7; 4]);
    }
}

#[test]
fn what_cannot_run_is_refused_by_name() {
    let error = Reducer::new(Simd::Portable, DataType::Bf16, Operator::BitXor, 2).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert!(error.to_string().contains("xor") && error.to_string().contains("bf16"), "{error}");

    let error = Reducer::new(Simd::Portable, DataType::I32, Operator::Avg, 0).unwrap_err();
    assert!(error.to_string().contains("ranks, not 0"), "{error}");

    for &simd in Simd::ALL {
        let refusal = Reducer::new(simd, DataType::F32, Operator::Sum, 2).err().map(|e| e.kind());
        assert_eq!(refusal, (!LEVELS.contains(&simd)).then_some(ErrorKind::Unsupported));
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_thread_that_flushes_subnormals_gets_the_same_bits_and_keeps_its_mode() {
    /// Flush-to-zero, denormals-are-zero and rounding toward zero.
    const CARELESS: u32 = 0xFFC0;

    fn swap_mode(new: u32) -> u32 {
        let mut old = 0u32;
        // SAFETY: this test does no floating-point arithmetic of its own while the mode is changed.
        unsafe {
            std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new);
        }
        old
    }

    let standard = swap_mode(CARELESS);
    expect((DataType::F32, Operator::Sum, 2), &[1, 2], 3);
    expect((DataType::F32, Operator::Avg, 3), &[0x3F80_0000], 0x3EAA_AAAB);
    assert_eq!(swap_mode(standard), CARELESS);
}
