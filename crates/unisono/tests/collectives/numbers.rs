//! Reductions whose results are written out, or must agree across sizes.

use unisono::{DataType, Element, Op, bf16};

use crate::harness::{Member, Setup};
use crate::oracle::{Case, Data, Dice, Float, Kind, Operator, from_bits, with_type};

/// Checks that all-reduce and reduce-scatter turn `own` into `expected`, short and long.
#[track_caller]
fn expect_reduction<T: Element>(member: &Member, op: Op, own: &[T], expected: &[T]) {
    let what = format!("{op:?} of {}", T::DATA_TYPE);
    for repeats in [1, 10_000] {
        let (own, expected) = (own.repeat(repeats), expected.repeat(repeats));
        let mut buffer = member.hold(&own);
        member.complete(member.comm.all_reduce(&mut *buffer, op));
        member.expect(&format!("all-reduce, {what}"), &buffer.to_vec(), &expected);

        let (whole, mut shard) = (member.hold(&own.repeat(member.ranks)), member.hold(&own));
        member.complete(member.comm.reduce_scatter(&*whole, &mut *shard, op));
        member.expect(&format!("reduce-scatter, {what}"), &shard.to_vec(), &expected);
    }
}

/// Rounding after each addition would leave 256.
pub(crate) fn narrow_sums_round_once(setup: Setup) {
    setup.run(5, |member| {
        let own = [0, 1, 2, 3, 4].map(|holder| if holder == member.rank { 256.0 } else { 1.0 });
        expect_reduction(&member, Op::Sum, &own.map(bf16::from_f32), &[bf16::from_f32(260.0); 5]);
    });
}

pub(crate) fn nan_and_zeros_in_min_and_max(setup: Setup) {
    setup.run(3, |member| {
        for &data_type in DataType::ALL {
            if let Some(float) = Float::of(data_type) {
                with_type!(data_type, T => check_extremes::<T>(&member, float));
            }
        }
    });
}

fn check_extremes<T: Element>(member: &Member, float: Float) {
    let negative_zero = float.sign();
    let (odd_nan, number) = (negative_zero | (negative_zero - 1), float.encode(member.rank as f64));
    // Each rank in turn holds the odd one out.
    let pairs = [(odd_nan, number), (negative_zero, 0), (0, negative_zero)];
    let own =
        pairs.map(|(odd, usual)| [0, 1, 2].map(|r| if r == member.rank { odd } else { usual }));
    let elements =
        |bits: [[u64; 3]; 3]| -> Vec<T> { bits.into_iter().flatten().map(from_bits).collect() };
    for (op, zero) in [(Op::Min, negative_zero), (Op::Max, 0)] {
        let expected = elements([[float.nan; 3], [zero; 3], [zero; 3]]);
        expect_reduction(member, op, &elements(own), &expected);
    }
}

pub(crate) fn averages(setup: Setup) {
    let integers = [[-7, 7, -1], [-2, 2, 0], [-1, 1, 0]];
    let integer_means = [[-7, 7, -1], [-4, 4, 0], [-3, 3, 0]];
    let (floats, float_means) = ([1.0f32, 2.0, 7.0], [1.0, 1.5, 10.0 / 3.0]);
    // The sum wraps before it is divided.
    let (bytes, byte_means) = ([100i8, 100, 30], [100, -28, -8]);
    for ranks in 1..=3 {
        setup.run(ranks, |member| {
            let (rank, last) = (member.rank, ranks - 1);
            expect_reduction::<i32>(&member, Op::Avg, &integers[rank], &integer_means[last]);
            expect_reduction(&member, Op::Avg, &[floats[rank]], &[float_means[last]]);
            expect_reduction(&member, Op::Avg, &[bytes[rank]], &[byte_means[last]]);
        });
    }
}

pub(crate) fn bits_do_not_depend_on_size_or_offset(setup: Setup) {
    setup.run(4, |member| {
        for bytes in [1 << 10, 32 << 10, 1 << 20, 64 << 20] {
            check_rows::<f32>(&member, bytes);
            check_rows::<bf16>(&member, bytes);
        }
    });
}

fn check_rows<T: Element>(member: &Member, bytes: usize) {
    const ROW: usize = 37;
    let case = Case {
        data_type: T::DATA_TYPE,
        operator: Operator::Sum,
        data: Data::Inexact,
        ..Case::random(&mut Dice::new(500), Kind::AllReduce, member.ranks, ROW)
    };
    let row: Vec<T> = (0..ROW).map(case.input(member.rank, 0)).map(from_bits).collect();

    let len = bytes / size_of::<T>();
    let offsets = [0, len / 4 - 5, len / 2 + 1, len - ROW];
    let (comm, mut buffer) = (&member.comm, member.zeros(len));
    for in_two_calls in [false, true] {
        offsets.iter().for_each(|&offset| buffer.write(offset, &row));
        member.complete(if in_two_calls {
            comm.reduce_scatter_in_place(&mut *buffer, Op::Sum)
                .and_then(|()| comm.all_gather_in_place(&mut *buffer))
        } else {
            comm.all_reduce(&mut *buffer, Op::Sum)
        });
        let sum: Vec<T> =
            case.output(&member.folds(), member.rank, 0, ROW).into_iter().map(from_bits).collect();
        for offset in offsets {
            let what = format!("{} at {offset} of {len}, two calls: {in_two_calls}", T::DATA_TYPE);
            member.expect(&what, &buffer.read(offset..offset + ROW), &sum);
        }
    }
}
