//! Seeded calls of every kind, checked against the oracle.

use std::time::Duration;

use unisono::{DataType, Gpu, Op, Pod};

use crate::harness::{Member, Setup};
use crate::oracle::{Case, Data, Dice, Kind, Operator, mix, pattern, pattern_sum};

/// A count near a power of two or a prime, with at most `bits` binary digits or so.
fn awkward_count(dice: &mut Dice, bits: usize) -> usize {
    let primes = [2, 3, 13, 61, 251, 1021, 4099, 16_381, 65_537];
    match dice.below(3) {
        0 => dice.pick(&primes[..bits / 2 + 1]),
        _ => (1 << dice.below(bits + 1)) + dice.below(3) - 1,
    }
}

pub(crate) fn every_call(setup: Setup) {
    let all = &[1, 2, 3, 4, 5, 6, 7, 8][..];
    let fewest = &[setup.fewest_ranks()];
    for &ranks in
        setup.afford(all, if setup.runners().is_empty() { all } else { &[1, 4, 8] }, fewest)
    {
        setup.run(ranks, |member| {
            let (dice, mut cases) = (&mut Dice::new(ranks), Vec::new());
            for kind in Kind::all() {
                let mut counts = vec![0, 1, ranks - 1];
                counts.extend((0..setup.afford(10, 3, 3)).map(|_| awkward_count(dice, 14)));
                cases
                    .extend(counts.into_iter().map(|count| Case::random(dice, kind, ranks, count)));
            }
            Case::check_all(&member, cases);
        });
    }
}

/// As many ranks as GPUs, so that none shares one unless there is no other.
pub(crate) fn a_rank_on_each_gpu(setup: Setup) {
    setup.run(Gpu::count().unwrap().clamp(2, 8), |member| {
        let dice = &mut Dice::new(50);
        for count in [0, 61, 16_381, 300_007] {
            let case = |kind| Case::random(dice, kind, member.ranks, count);
            Case::check_all(&member, Kind::all().map(case));
        }
    });
}

pub(crate) fn every_type_and_operator(setup: Setup) {
    let ranks = setup.afford(5, 3, 3).max(setup.fewest_ranks());
    setup.run(ranks, |member| {
        let (dice, mut cases) = (&mut Dice::new(100), Vec::new());
        // The shorter travels in packets and the longer in bulk.
        let sizes = [(Data::Wild, 67), (Data::Inexact, 67), (Data::Wild, 20_011)];
        for &data_type in DataType::ALL {
            for &operator in Operator::all_for(data_type) {
                for &(data, count) in &sizes[setup.afford(0, 0, 2)..] {
                    let kind = dice.pick(&Kind::REDUCING);
                    let case = Case::random(dice, kind, ranks, count);
                    cases.push(Case { data_type, operator, data, ..case });
                }
            }
        }
        Case::check_all(&member, cases);
    });
}

/// Several mebibytes, so that staging memory is used many times over.
pub(crate) fn large_counts(setup: Setup) {
    // Several tiles of the network's and of a library's, which is all that islands need.
    let longest = if setup.runners().is_empty() { 600_011 } else { 150_011 };
    let sizes = [(setup.fewest_ranks(), longest), (2, (1 << 20) + 1), (8, 100_003)];
    for &(ranks, count) in
        &sizes[..if setup.runners().is_empty() { setup.afford(3, 3, 1) } else { 1 }]
    {
        setup.run(ranks, |member| {
            let dice = &mut Dice::new(200 + ranks);
            let wide = [DataType::F32, DataType::F64, DataType::I64, DataType::Bf16];
            let case = |kind| Case {
                data_type: dice.pick(&wide),
                operator: dice.pick(&[Operator::Sum, Operator::Avg, Operator::PreMulSum]),
                ..Case::random(dice, kind, ranks, count)
            };
            Case::check_all(&member, Kind::all().map(case));
        });
    }
}

/// Any three numbers of ranks in a row try each algorithm with each protocol.
pub(crate) fn forced_algorithms(setup: Setup) {
    let algorithms = [
        "auto",
        "one-phase",
        "two-phase",
        "ring",
        "tree",
        "halving-doubling",
        "recursive-doubling",
        "hierarchical-doubling",
    ];
    for ranks in setup.afford(2..=8, 3..=5, 3..=3) {
        setup.run(ranks, |member| {
            for (index, algorithm) in algorithms.into_iter().enumerate() {
                let protocol = ["packets", "bulk", "direct"][(index + ranks) % 3];
                member.in_new_job(
                    |builder| builder.set("algorithm", algorithm).set("protocol", protocol),
                    |forced| check_forced(forced, algorithm, Dice::new(300 + 10 * ranks + index)),
                );
            }
        });
    }
}

fn check_forced(member: &Member, algorithm: &str, mut dice: Dice) {
    let (dice, ranks) = (&mut dice, member.ranks);
    let ordered = matches!(algorithm, "auto" | "one-phase" | "two-phase");
    let mut cases = Vec::new();
    for kind in Kind::all().chain(Kind::REDUCING) {
        let count = awkward_count(dice, 14);
        let case = Case::random(dice, kind, ranks, count);
        let any_order = !ordered && Kind::REDUCING.contains(&kind);
        cases.push(if any_order { Case { data: Data::Exact, ..case } } else { case });
    }
    let large = Case {
        data_type: dice.pick(&[DataType::Bf16, DataType::F16]),
        operator: Operator::Avg,
        data: Data::Exact,
        ..Case::random(dice, Kind::AllReduce, ranks, (1 << 20) / ranks / ranks + 1)
    };
    Case::check_all(member, cases.into_iter().chain([large]));

    let inexact = Case { data_type: DataType::F32, data: Data::Inexact, count: 5003, ..large };
    let own = inexact.complete(member).digest;
    let used = member.comm.last_algorithm().unwrap();
    assert!(algorithm == "auto" || used.starts_with(algorithm), "{used} ran, not {algorithm}");
    assert_eq!(inexact.complete(member).digest, own, "{used} gave other bits the second time");
    let mut digests = vec![0; ranks];
    member.comm.all_gather(&[own], &mut digests).unwrap();
    assert_eq!(digests, vec![own; ranks], "{used} gave the ranks different bits");
}

/// No rank waits between the calls of a batch, so the fast ones run as far ahead as they can.
pub(crate) fn ten_thousand_calls_with_a_slow_rank(setup: Setup) {
    const LONGEST: usize = 1 << 15;
    const BATCH: usize = 100;
    setup.run(4, |member| {
        let (comm, dice) = (&member.comm, &mut Dice::new(400));
        let patterns: Vec<_> = (0..4).map(|rank| pattern(rank, 2 * LONGEST)).collect();
        let sums = pattern_sum(0..4, 2 * LONGEST);
        let (mut input, mut output) =
            (member.hold(&patterns[member.rank]), member.zeros(BATCH * LONGEST));
        let (next, previous) = member.neighbours();

        // A stand-in's streams are threads, which take turns on few cores.
        let calls = if setup.runners().is_empty() { 10_000 } else { 1_000 };
        for batch in 0..calls / BATCH {
            let mut expected = Vec::new();
            for _ in 0..BATCH {
                let longest = LONGEST >> dice.below(16);
                let (start, len, root) = (dice.below(LONGEST), dice.below(longest), dice.below(4));
                let from = input.part(start..start + len);
                let mut to = output.part(expected.len()..expected.len() + len);
                if dice.below(200) == 0 && member.rank == 2 {
                    std::thread::sleep(Duration::from_millis(2));
                }
                let (returned, result) = match dice.below(3) {
                    0 => (comm.all_reduce_into(&*from, &mut *to, Op::Sum), &sums),
                    1 => (comm.broadcast_into(&*from, &mut *to, root), &patterns[root]),
                    _ => {
                        let shift = comm.group(|g| {
                            g.send(&*from, next);
                            g.recv(&mut *to, previous);
                        });
                        (shift, &patterns[previous])
                    }
                };
                returned.unwrap();
                expected.extend_from_slice(&result[start..start + len]);
            }
            let found = member.together(|| output.read(0..expected.len()));
            member.expect(&format!("batch {batch}"), &found, &expected);
        }
    });
}

pub(crate) fn other_plain_data_is_moved(setup: Setup) {
    setup.run(3, |member| {
        move_items::<[u8; 3]>(&member);
        move_items::<u16>(&member);
        move_items::<[f32; 5]>(&member);
    });
}

fn move_items<T: Pod>(member: &Member) {
    let items = |rank: usize, len: usize| -> Vec<T> {
        let bytes = (0..len * size_of::<T>()).map(|at| mix(rank as u64, at) as u8);
        bytes.collect::<Vec<_>>().chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
    };
    let (comm, rank, name) = (&member.comm, member.rank, std::any::type_name::<T>());
    for len in [1, 7, 30_011] {
        let (shard, mut whole) = (member.hold(&items(rank, len)), member.zeros(3 * len));
        member.complete(comm.all_gather(&*shard, &mut *whole));
        member.expect(name, &whole.to_vec(), &[0, 1, 2].map(|rank| items(rank, len)).concat());

        let counts = [len, 0, 2 * len];
        let shard = member.hold(&items(rank, counts[rank]));
        member.complete(comm.all_gather_v(&*shard, &mut *whole, &counts));
        member.expect(name, &whole.to_vec(), &[items(0, len), items(2, 2 * len)].concat());
    }
}
