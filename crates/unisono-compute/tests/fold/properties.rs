//! Seeded random folds of every type and operator.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use unisono_compute::{Reducer, Simd, Source, Target};
use unisono_types::{DataType, Operator};

use crate::buffer::Buffer;
use crate::reference::{Reduction, Term, convert, encode, wrap};
use crate::{LEVELS, assert_same, width};

/// How one source or target is laid out.
#[derive(Clone, Copy, Debug)]
struct Layout {
    wide: bool,
    /// `scaled` for a source and `streaming` for a target.
    flag: bool,
    offset: usize,
}

#[derive(Debug)]
struct Case {
    reduction: Reduction,
    count: usize,
    sources: Vec<Layout>,
    targets: Vec<Layout>,
    /// The source that is also a target, if there are that many.
    in_place: usize,
    seed: u64,
}

/// SplitMix64. Values come from one seed, so that a failing case prints in a few lines.
fn random(state: &mut u64) -> u64 {
    *state = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let mixed = (*state ^ *state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    mixed ^ mixed >> 31
}

/// A value of the kind that `flavour` picks. Terms of one kind cancel, tie and overflow together.
fn value(data_type: DataType, flavour: usize, state: &mut u64) -> u64 {
    let (bits, top) = (random(state), 1 << (8 * data_type.size() - 1));
    let sign = random(state) & top;
    match flavour % 5 {
        0 => wrap(bits.into(), data_type),
        1 => sign | (bits % 3),
        2 => sign | (bits % (top >> 4)),
        3 if data_type.is_float() => {
            let special = [0.0, 1.0, f64::INFINITY, f64::NAN, f64::MAX, f32::MAX.into(), 65504.0];
            sign | encode(special[bits as usize % special.len()], data_type)
        }
        _ if data_type.is_float() => sign | encode(bits as f64 / 2f64.powi(62), data_type),
        _ => sign | (top - 1 - bits % 3),
    }
}

fn check(simd: Simd, case: &Case) {
    let &Case { reduction, count, mut seed, .. } = case;
    let Reduction { data_type, operator, ranks, scalar_bits, completes } = reduction;
    let stored = |wide| if wide { data_type.accumulator() } else { data_type };
    let column = |layout: &Layout| -> Vec<u64> {
        let first_flavour = case.seed as u8 as usize;
        (0..count).map(|i| value(stored(layout.wide), first_flavour + i, &mut seed)).collect()
    };
    let columns: Vec<_> = case.sources.iter().map(column).collect();
    let totals: Vec<_> = (0..count)
        .map(|index| {
            let terms = case.sources.iter().zip(&columns);
            reduction.fold(terms.map(|(layout, column)| Term {
                bits: column[index],
                wide: layout.wide,
                scaled: layout.flag,
            }))
        })
        .collect();
    let expected = |wide| -> Vec<u64> {
        totals.iter().map(|&total| convert(total, data_type.accumulator(), stored(wide))).collect()
    };

    let store = |layout: &Layout, values: &[u64]| {
        Buffer::new(values, width(data_type, layout.wide), layout.offset)
    };
    let mut inputs: Vec<_> = case.sources.iter().zip(&columns).map(|(l, c)| store(l, c)).collect();
    let mut outputs: Vec<_> = case.targets.iter().map(|l| store(l, &vec![0x55; count])).collect();
    let sources: Vec<_> = (case.sources.iter().zip(&mut inputs))
        .map(|(l, input)| Source { address: input.address(), wide: l.wide, scaled: l.flag })
        .collect();
    let mut targets: Vec<_> = (case.targets.iter().zip(&mut outputs))
        .map(|(l, output)| Target { address: output.address(), wide: l.wide, streaming: l.flag })
        .collect();
    if let Some(&Source { address, wide, scaled }) = sources.get(case.in_place) {
        targets.insert(0, Target { address: address.cast_mut(), wide, streaming: scaled });
    }
    let reducer = Reducer::new(simd, data_type, operator, ranks).unwrap();
    // SAFETY: each buffer has `count` values of its width, and the one alias is exact.
    unsafe { reducer.fold(&sources, &targets, count, scalar_bits, completes) };

    for (layout, output) in case.targets.iter().zip(&outputs) {
        assert_same(&output.values(), &expected(layout.wide), simd);
    }
    for (index, (input, column)) in inputs.iter().zip(columns).enumerate() {
        let wanted = if index == case.in_place { expected(sources[index].wide) } else { column };
        assert_same(&input.values(), &wanted, (simd, "source", index));
    }
}

fn layout(may_be_wide: bool) -> impl Strategy<Value = Layout> {
    let offset = prop_oneof![Just(0), (0..8usize).prop_map(|words| 8 * words), 0..64usize];
    (any::<[bool; 2]>(), offset).prop_map(move |([wide, flag], offset)| Layout {
        wide: wide && may_be_wide,
        flag,
        offset,
    })
}

fn cases(data_type: DataType, operator: Operator) -> impl Strategy<Value = Case> {
    // Pieces alone, blocks and pieces, and runs long enough to be aligned and streamed.
    let long = 4096 / data_type.accumulator().size();
    let count = prop_oneof![0..20usize, 0..long / 4, long..long + long / 4];
    let ranks = prop_oneof![3 => 1..18usize, 1 => 120..5000usize];
    // Sums with no wide operand, and those of two sources, have kernels of their own.
    let operands = any::<bool>().prop_flat_map(|may_be_wide| {
        let sources = prop_oneof![vec(layout(may_be_wide), 2), vec(layout(may_be_wide), 1..10)];
        (sources, vec(layout(may_be_wide), 0..4), 0..12usize)
    });
    (count, ranks, operands, any::<(bool, u64)>()).prop_map(
        move |(count, ranks, (sources, targets, in_place), (completes, mut seed))| {
            let scalar_bits = value(data_type, seed as usize, &mut seed);
            let reduction = Reduction { data_type, operator, ranks, scalar_bits, completes };
            Case { reduction, count, sources, targets, in_place, seed }
        },
    )
}

#[test]
fn every_level_matches_the_reference() {
    for &data_type in DataType::ALL {
        for &operator in Operator::ALL.iter().filter(|operator| operator.accepts(data_type)) {
            let rng_seed = RngSeed::Fixed((data_type as u64) << 8 | operator as u64);
            let config =
                Config { cases: 96, rng_seed, failure_persistence: None, ..Config::default() };
            let outcome = TestRunner::new(config).run(&cases(data_type, operator), |case| {
                LEVELS.iter().for_each(|&simd| check(simd, &case));
                Ok(())
            });
            outcome.unwrap();
        }
    }
}

fn sum(data_type: DataType, any_wide: bool, sources: usize, count: usize) -> Case {
    let operator = Operator::Sum;
    let reduction = Reduction { data_type, operator, ranks: 1, scalar_bits: 0, completes: true };
    let layout =
        |index| Layout { wide: any_wide && index % 3 == 1, flag: false, offset: index % 64 };
    let (sources, targets) = ((0..sources).map(layout).collect(), vec![layout(0)]);
    Case { reduction, count, sources, targets, in_place: 0, seed: count as u64 }
}

#[test]
fn every_length_of_tail_is_right() {
    for &simd in LEVELS.iter() {
        for &data_type in DataType::ALL {
            for count in 0..=320 / data_type.accumulator().size() {
                for (any_wide, sources) in [(false, 2), (false, 3), (true, 2)] {
                    check(simd, &sum(data_type, any_wide, sources, count));
                }
            }
        }
    }
}

#[test]
fn thousands_of_sources_fold_in_order() {
    for &simd in LEVELS.iter() {
        for any_wide in [false, true] {
            check(simd, &sum(DataType::Bf16, any_wide, 4096, 83));
        }
    }
}
