//! Compressed calls: their results, their bits, and what they do with values that are not finite.

use unisono::{Element, ErrorKind, Op, bf16, f16};

use crate::harness::{Member, Setup, expect_error, policy};

const OFF: &str = "enabled = false";
const INT8: &str = "compressor = \"sdp4bit\"\nconfig = { groupCount = 128 }";
const INT4: &str =
    "compressor = \"sdp4bit\"\nconfig = { groupCount = 128, quantBits = 4, hadamard = true }";
const TACO: &str = "compressor = \"taco\"";
const ZFP: &str = "compressor = \"zfp\"\nconfig = { rate = 12 }";
const LOSSLESS: &str = "compressor = \"dietgpu\"";

trait Float: Element {
    /// How far rounding to it can move a value, relative to that.
    const EPSILON: f64;
    fn of(value: f32) -> Self;
    fn value(self) -> f64;
}

macro_rules! floats {
    ($($type:ty: $bits:literal, $from:expr;)+) => {$(
        impl Float for $type {
            const EPSILON: f64 = 1.0 / (1 << $bits) as f64;
            fn of(value: f32) -> Self {
                $from(value)
            }
            fn value(self) -> f64 {
                self.into()
            }
        }
    )+};
}

floats! {
    f32: 24, f32::from;
    f16: 11, f16::from_f32;
    bf16: 8, bf16::from_f32;
}

/// Roughly normal, and different on each rank.
fn data<T: Float>(rank: usize, len: usize) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(rank as u64);
    (0..len).map(|_| T::of((0..3).map(|_| random.f32() - 0.5).sum())).collect()
}

/// The norm of the error, over that of the values.
fn error<T: Float>(found: &[T], exact: &[f64]) -> f64 {
    let squares = |values: &mut dyn Iterator<Item = f64>| values.map(|it| it * it).sum::<f64>();
    let errors = squares(&mut found.iter().zip(exact).map(|(found, exact)| found.value() - exact));
    (errors / squares(&mut exact.iter().copied())).sqrt()
}

impl Member {
    #[track_caller]
    fn expect_compressed(&self) {
        let algorithm = self.comm.last_algorithm().unwrap();
        assert!(algorithm.contains("shot/"), "{algorithm}");
    }

    #[track_caller]
    fn expect_same_everywhere<T: Float>(&self, values: &[T]) {
        let own: &[u8] = bytemuck::cast_slice(values);
        let mut first = self.hold(own);
        self.complete(self.comm.broadcast(&mut *first, 0));
        self.expect("beside rank 0's", own, &first.to_vec());
    }
}

/// Each of the five, on segments of `count`. `most` bounds the relative error of one encoding.
fn check_all<T: Float>(member: &Member, count: usize, op: Op, in_place: bool, most: f64) {
    let (comm, rank, ranks) = (&member.comm, member.rank, member.ranks);
    let (whole, own) = (ranks * count, rank * count..(rank + 1) * count);
    let inputs: Vec<Vec<T>> = (0..ranks).map(|rank| data(rank, whole)).collect();
    let factor = match op {
        Op::Avg => 1.0 / ranks as f64,
        Op::PreMulSum(_) => 0.5,
        _ => 1.0,
    };
    let sums: Vec<_> =
        (0..whole).map(|at| inputs.iter().map(|it| it[at].value()).sum::<f64>() * factor).collect();
    let segment =
        |from: usize, of: usize| inputs[from][of * count..][..count].iter().map(|it| it.value());
    let judge = |what: &str, found: &[T], exact: &[f64], shots: f64| {
        // A send may stay within an island that a library runs.
        if what != "send" || member.setup.runners().is_empty() {
            member.expect_compressed();
        }
        // A few values may all but cancel, so that no relative bound holds for their sum.
        let (error, limit) = (error(found, exact), (most + T::EPSILON) * shots.sqrt());
        assert!(
            error <= limit || (count < 100 && shots > 1.0),
            "{what} of {count}: {error} > {limit} by {:?}",
            comm.last_algorithm()
        );
    };
    let fresh = || (member.hold(&inputs[rank]), member.zeros::<T>(whole));

    let (mut input, mut output) = fresh();
    member.complete(if in_place {
        comm.all_reduce(&mut *input, op)
    } else {
        comm.all_reduce_into(&*input, &mut *output, op)
    });
    let result = if in_place { input } else { output }.to_vec();
    judge("all-reduce", &result, &sums, 3.0);
    member.expect_same_everywhere(&result);

    let (mut input, mut output) = fresh();
    member.complete(match in_place {
        true => comm.reduce_scatter_in_place(&mut *input, op),
        false => comm.reduce_scatter(&*input, &mut *output.part(own.clone()), op),
    });
    judge(
        "reduce-scatter",
        &if in_place { input } else { output }.read(own.clone()),
        &sums[own.clone()],
        2.0,
    );

    let (mut input, mut output) = fresh();
    member.complete(match in_place {
        true => comm.all_gather_in_place(&mut *input),
        false => comm.all_gather(&*input.part(own.clone()), &mut *output),
    });
    let result = if in_place { input } else { output }.to_vec();
    judge(
        "all-gather",
        &result,
        &(0..ranks).flat_map(|it| segment(it, it)).collect::<Vec<_>>(),
        1.0,
    );
    member.expect_same_everywhere(&result);

    let (mut input, mut output) = fresh();
    member.complete(if in_place {
        comm.all_to_all_in_place(&mut *input)
    } else {
        comm.all_to_all(&*input, &mut *output)
    });
    let exact: Vec<_> = (0..ranks).flat_map(|from| segment(from, rank)).collect();
    judge("all-to-all", &if in_place { input } else { output }.to_vec(), &exact, 1.0);

    let ((input, mut output), (next, previous)) = (fresh(), member.neighbours());
    member.complete(comm.group(|g| {
        g.send(&*input, next);
        g.recv(&mut *output, previous);
    }));
    judge(
        "send",
        &output.to_vec(),
        &(0..ranks).flat_map(|of| segment(previous, of)).collect::<Vec<_>>(),
        1.0,
    );
}

pub(crate) fn each_codec_stays_within_its_error(setup: Setup) {
    setup.run(setup.fewest_ranks().max(5), |outer| {
        for (codec, most) in
            [(INT8, 0.01), (INT4, 0.16), (TACO, 0.04), (ZFP, 0.01), (LOSSLESS, 1e-7)]
        {
            outer.with_policy(&policy(OFF, &[("default", codec)]), |member| {
                check_all::<f32>(member, 50_001, Op::Sum, false, most);
                check_all::<bf16>(member, 8_193, Op::pre_mul_sum(bf16::of(0.5)), true, most);
                check_all::<f16>(member, 1_000, Op::Avg, false, most);
                check_all::<f32>(member, 1, Op::Avg, true, most);
            });
        }
    });
}

pub(crate) fn every_algorithm_scope_and_depth(setup: Setup) {
    let scopes: [&[_]; 3] = [
        &[("intra", INT8), ("inter", TACO)],
        &[("intra", LOSSLESS), ("inter", INT8)],
        &[("default", LOSSLESS), ("inter", ZFP)],
    ];
    for ranks in [2, setup.fewest_ranks() + 1].into_iter().skip(setup.runners().len().min(1)) {
        setup.run(ranks, |outer| {
            for (turn, shots) in ["oneshot", "twoshot", "tripleshot"].into_iter().enumerate() {
                let fewer = ["oneshot", "twoshot"][turn % 2];
                let named = format!(
                    "{OFF}\nall_reduce_algorithm = \"{shots}\"\nreduce_scatter_algorithm = \"{fewer}\"\n\
                     all_gather_algorithm = \"{fewer}\"\n[pipeline]\ndepth = {}",
                    [16, 1, 4][turn]
                );
                outer.with_policy(&policy(&named, scopes[(turn + ranks) % 3]), |member| {
                    check_all::<f32>(member, 70_003, Op::Avg, turn == 1, 0.04);
                    check_all::<f16>(member, 17_000, Op::Avg, turn != 1, 0.04);
                });
            }
        });
    }
}

pub(crate) fn one_scope_alone(setup: Setup) {
    setup.run(6, |outer| {
        outer.with_policy(&policy(OFF, &[("inter", INT8)]), |member| {
            let mut values = member.hold(&data::<f32>(member.rank, 100_000));
            member.complete(member.comm.all_reduce(&mut *values, Op::Sum));
            assert_eq!(member.comm.last_algorithm().unwrap(), "tripleshot/inter:sdp4bit");
            member.expect_same_everywhere(&values.to_vec());
        });
        outer.with_policy(&policy(OFF, &[("intra", INT8)]), |member| {
            let own = data::<f32>(member.rank, 1000);
            let (shard, mut whole) = (member.hold(&own), member.zeros(6000));
            member.complete(member.comm.all_gather(&*shard, &mut *whole));
            member.expect(
                "what crosses hosts",
                &whole.read(member.rank * 1000..member.rank * 1000 + 1000),
                &own,
            );
        });
    });
}

pub(crate) fn lossless_gives_the_uncompressed_bits(setup: Setup) {
    setup.run(setup.fewest_ranks() + 1, |outer| {
        let reduce = |member: &Member| {
            let mut values = member.hold(&data::<bf16>(member.rank, 300_007));
            member.complete(member.comm.all_reduce(&mut *values, Op::Avg));
            values.to_vec()
        };
        let exact = reduce(&outer);
        outer.with_policy(&policy(OFF, &[("default", LOSSLESS)]), |member| {
            member.expect("all-reduce", &reduce(member), &exact);
            member.expect_compressed();
            // Every pattern of bits, NaNs with their payloads among them, in segments of any length.
            let bits: Vec<_> = (0..=u16::MAX).map(f16::from_bits).collect();
            let counts: Vec<_> =
                (0..member.ranks).map(|rank| rank * bits.len() / (member.ranks - 1)).collect();
            let (shard, mut whole) =
                (member.hold(&bits[..counts[member.rank]]), member.zeros(counts.iter().sum()));
            member.complete(member.comm.all_gather_v(&*shard, &mut *whole, &counts));
            member.expect_compressed();
            let expected: Vec<_> =
                counts.iter().flat_map(|&count| &bits[..count]).copied().collect();
            member.expect("all-gather-v", &whole.to_vec(), &expected);
        });
    });
}

pub(crate) fn loss_scaling_still_sees_overflow(setup: Setup) {
    setup.run(setup.fewest_ranks(), |outer| {
        for codec in [INT4, TACO, ZFP, LOSSLESS] {
            outer.with_policy(&policy(OFF, &[("default", codec)]), |member| {
                let mut own = data::<f16>(member.rank, 60_000);
                own[10_000] = f16::of(40_000.0);
                match member.rank {
                    0 => own[20_000] = f16::NAN,
                    1 => own[59_999] = f16::NEG_INFINITY,
                    _ => {}
                }
                let mut values = member.hold(&own);
                member.complete(member.comm.all_reduce(&mut *values, Op::Sum));
                let sums = values.to_vec();
                assert_eq!(
                    [10_000, 20_000, 59_999, 40_000].map(|at| sums[at].is_finite()),
                    [false, false, false, true],
                    "{codec}"
                );
                member.expect_same_everywhere(&sums);

                let (shard, mut whole) =
                    (member.hold(&[f16::MAX, f16::MIN, f16::ONE]), member.zeros(3 * member.ranks));
                member.complete(member.comm.all_gather(&*shard, &mut *whole));
                assert!(whole.to_vec().iter().all(|it| it.is_finite()), "{codec}");
            });
        }
    });
}

pub(crate) fn differences_keep_weights_close(setup: Setup) {
    const COUNT: usize = 40_000;
    let codec =
        "compressor = \"sdp4bit\"\nconfig = { quantBits = 4, subAdd = true, pipelineSize = 2 }";
    setup.run(setup.fewest_ranks(), |outer| {
        outer.with_policy(&policy(OFF, &[("default", codec)]), |member| {
            let errors = [0, 1, 0, 1, 0, 1].map(|layer| {
                let weights = data::<f32>(layer, member.ranks * COUNT);
                let (mut whole, exact) = (
                    member.hold(&weights),
                    weights.iter().map(|it| it.value()).collect::<Vec<_>>(),
                );
                member.complete(member.comm.all_gather_in_place(&mut *whole));
                member.expect_same_everywhere(&whole.to_vec());
                error(&whole.to_vec(), &exact)
            });
            assert!(errors[1] > 0.05 && errors[4].max(errors[5]) < 0.002, "{errors:?}");
        });
        let limited =
            policy(&format!("{OFF}\n[buffer]\npool_limit_bytes = 4096"), &[("default", codec)]);
        outer.with_policy(&limited, |member| {
            let refusal =
                member.comm.all_gather_in_place(&mut *member.zeros::<f32>(member.ranks * COUNT));
            expect_error(refusal, ErrorKind::InvalidArgument, &["pool_limit_bytes is 4096"]);
        });
    });
}

pub(crate) fn compressed_graphs_replay(setup: Setup) {
    setup.run(3, |outer| {
        outer.with_policy(&policy(OFF, &[("default", INT8)]), |member| {
            let (mut values, mut flags) = (member.zeros::<f32>(300_000), member.zeros::<i32>(100));
            let calls = || {
                member.comm.all_reduce(&mut *flags, Op::Sum)?;
                member.comm.all_reduce(&mut *values, Op::Sum)
            };
            let graph = member.together(|| member.stream.as_ref().unwrap().capture(calls)).unwrap();
            for replay in 0..5 {
                let inputs: Vec<_> =
                    (0..3).map(|rank| data::<f32>(3 * replay + rank, 300_000)).collect();
                let sums: Vec<_> =
                    (0..300_000).map(|at| inputs.iter().map(|it| it[at].value()).sum()).collect();
                values.write(0, &inputs[member.rank]);
                flags.write(0, &[1; 100]);
                member.complete(graph.launch());
                assert!((1e-4..0.02).contains(&error(&values.to_vec(), &sums)));
                member.expect("beside it", &flags.to_vec(), &[3; 100]);
            }
        });
    });
}

/// Calls on host buffers neither match nor wait for those that a proxy runs beside kernels.
pub(crate) fn host_calls_pass_compressed_ones(setup: Setup) {
    setup.run(2, |outer| {
        outer.with_policy(&policy(OFF, &[("default", INT8)]), |member| {
            let (comm, rank) = (&member.comm, member.rank);
            let (mut on_gpu, mut on_host) = (member.hold(&[1 + rank as i32; 64]), [3 + rank; 32]);
            if rank == 0 {
                comm.recv(&mut *on_gpu, 1).unwrap();
                comm.barrier().unwrap();
                member.complete(comm.recv(&mut on_host, 1));
            } else {
                comm.barrier().unwrap();
                comm.send(&on_host, 0).unwrap();
                member.complete(comm.send(&*on_gpu, 0));
            }
            assert_eq!((on_gpu.to_vec(), on_host), (vec![2; 64], [4; 32]));
        });
    });
}
