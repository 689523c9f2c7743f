//! Users' schedules: written with the builder, or read from the public files.

#[path = "../../../examples/08_cluster_to_cluster.rs"]
mod cluster_to_cluster;
#[path = "../../../examples/07_custom_all_reduce.rs"]
mod custom_all_reduce;
mod folders;
#[path = "../../../../unisono-schedule/tests/improvised/mod.rs"]
mod improvised;
mod library;
mod refusals;
mod synthesized;

use std::path::{Path, PathBuf};

use unisono::schedule::Channel::{Bulk, Packets, Port};
use unisono::schedule::Schedule;
use unisono::tuning::Query;
use unisono::{Collective, CommunicatorBuilder, DataType, Element, F8E4M3, F8E5M2, Op, bf16, f16};

pub(crate) use self::synthesized::{
    a_synthesized_schedule_compresses_its_slow_links, synthesized_schedules_take_any_call,
};
use crate::harness::{Member, Setup, TIMEOUT, file_with, policy};
use crate::oracle::{Case, Data, Dice, Kind, Operator, pattern};

/// Partial sums of these are exact wherever a schedule rounds them.
const ROOMY: &[DataType] =
    &[DataType::F32, DataType::F64, DataType::I8, DataType::U32, DataType::I64];

impl Member {
    fn with_schedules(&self, schedules: &[Schedule], body: impl FnOnce(&Member)) {
        self.in_new_job(|job| schedules.iter().fold(job, CommunicatorBuilder::schedule), body);
    }

    /// Calls of any operator, in which each rank is in place or not, must be right and use `name`.
    #[track_caller]
    fn check_by(&self, name: &str, kind: Kind, types: &[DataType], counts: &[usize]) {
        let dice = &mut Dice::new(800 + name.len());
        for &count in counts.iter().cycle().take(counts.len() * self.setup.afford(3, 2, 1)) {
            let data_type = dice.pick(types);
            let operator = dice.pick(Operator::all_for(data_type));
            let case = Case::random(dice, kind, self.ranks, count);
            Case::check_all(
                self,
                [Case { data_type, operator, data: Data::Exact, root: 1, ..case }],
            );
            self.expect_by(name);
        }
    }

    /// All ranks give `value`, and must get it back. Returns what ran.
    #[track_caller]
    fn check_average<T: Element>(&self, value: T) -> String {
        let mut values = self.hold(&[value; 100]);
        self.complete(self.comm.all_reduce(&mut *values, Op::Avg));
        self.expect("the average", &values.to_vec(), &[value; 100]);
        self.comm.last_algorithm().unwrap()
    }

    #[track_caller]
    fn expect_by(&self, name: &str) {
        let used = self.comm.last_algorithm().unwrap();
        assert!(used.starts_with(&format!("{name}/")), "{used} ran, not {name}");
    }
}

pub(crate) fn written_schedules_take_any_call(setup: Setup) {
    const COUNTS: &[usize] = &[0, 1, 37, 4099, 150_001];
    let ranks = setup.fewest_ranks();
    let mixed = library::two_phase(library::summing("mixed", ranks), [Packets, Bulk]).unwrap();
    let schedules = [
        mixed.for_sizes(20_000..=21_000).unwrap(),
        library::ring(ranks),
        library::ring_all_gather(ranks),
        library::ring_reduce_scatter(ranks),
        library::chain(ranks),
    ];
    setup.run(ranks, |member| {
        member.with_schedules(&schedules, |member| {
            member.check_by(
                "mixed",
                Kind::AllReduce,
                &[DataType::F32, DataType::U32],
                &[5000, 5250],
            );
            for (name, kind) in [
                ("my-ring", Kind::AllReduce),
                ("two-rings", Kind::AllGather),
                ("two-rings", Kind::AllGatherV),
                ("resting-ring", Kind::ReduceScatter),
                ("resting-ring", Kind::ReduceScatterV),
                ("chain", Kind::Broadcast),
            ] {
                member.check_by(name, kind, DataType::ALL, COUNTS);
            }
            member.check_by("resting-ring", Kind::ReduceScatter, &[DataType::Bf16], &[4099]);
            let other_root = Case::random(&mut Dice::new(0), Kind::Broadcast, ranks, 99);
            Case::check_all(member, [Case { root: 0, ..other_root }]);
            assert!(!member.comm.last_algorithm().unwrap().contains("chain"));
        });
    });
}

/// On GPUs, those with the most pieces are too large for the kernels, and go through the proxy.
pub(crate) fn schedules_for_one_placement_serve_both(setup: Setup) {
    let ranks = setup.fewest_ranks().max(4);
    setup.run(ranks, |member| {
        for (pieces, channels) in
            [(3, &[None][..]), (2, &[Some(Packets), Some(Bulk)]), (60, &[None])]
        {
            let improvise = |collective| library::improvised(collective, (ranks, pieces), channels);
            member.with_schedules(
                &[Collective::AllReduce, Collective::AllToAll].map(improvise),
                |member| {
                    let counts = [5, 1001, 70_001];
                    member.check_by("any-all-reduce", Kind::AllReduce, ROOMY, &counts);
                    member.check_by("any-all-to-all", Kind::AllToAll, DataType::ALL, &counts[..2]);
                },
            );
        }
    });
}

pub(crate) fn narrow_averages_avoid_schedules_that_round_early(setup: Setup) {
    let ranks = setup.fewest_ranks();
    let wide = library::two_phase(library::summing("wide", ranks), [Bulk; 2]).unwrap();
    let schedules = [library::imported(&library::ring(ranks)), wide];
    setup.run(ranks, |member| {
        member.with_schedules(&schedules, |member| {
            for used in [
                member.check_average(f16::MAX),
                member.check_average(F8E4M3::from_f32(448.0)),
                member.check_average(F8E5M2::from_f32(57_344.0)),
            ] {
                assert!(used.starts_with("wide/"), "{used}");
            }
            assert!(member.check_average(bf16::from_f32(65_536.0)).starts_with("my-ring/"));

            let explain = |op| {
                let why = member
                    .comm
                    .explain(Query::new(Collective::AllReduce, DataType::F16, 200).op(op));
                why.unwrap().to_string()
            };
            assert!(explain(Op::Sum).contains("`my-ring` serves it"));
            assert!(explain(Op::Avg).contains("not used, since it rounds partial sums to f16"));
        });
    });
}

fn public_folder() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/msccl");
    if !folder.is_dir() {
        unisono_stand_ins::skip("the public MSCCL files are not in ../shared/data/msccl");
    }
    folder.is_dir().then_some(folder)
}

pub(crate) fn the_public_files_serve_their_sizes(setup: Setup) {
    let Some(folder) = public_folder() else { return };
    let four_bytes = &[DataType::F32, DataType::I32];
    for ranks in [4, 8] {
        setup.run(ranks, |member| {
            member.in_new_job(
                |job| job.set("schedules", folder.display()),
                |member| {
                    if ranks == 8 {
                        return member.check_by(
                            "alltoall_allpairs",
                            Kind::AllToAll,
                            four_bytes,
                            &[1, 333, 1279],
                        );
                    }
                    member.check_by(
                        "allreduce_ncv4",
                        Kind::AllReduce,
                        four_bytes,
                        &[24, 25, 9_001, 154_368],
                    );
                    member.check_by(
                        "allgather_hierarchical",
                        Kind::AllGather,
                        four_bytes,
                        &[49_536, 200_003],
                    );

                    let beyond = Case::random(&mut Dice::new(0), Kind::AllReduce, ranks, 154_369);
                    Case::check_all(
                        member,
                        [Case { data_type: DataType::I32, operator: Operator::Sum, ..beyond }],
                    );
                    assert!(!member.comm.last_algorithm().unwrap().contains("ncv4"));
                    let why = member
                        .comm
                        .explain(Query::new(Collective::AllReduce, DataType::I32, 4 * 154_369))
                        .unwrap();
                    assert!(
                        why.to_string().contains(
                            "`allreduce_ncv4` is not used, since it is for 96 to 617472 bytes"
                        ),
                        "{why}"
                    );
                },
            );
        });
    }
}

pub(crate) fn custom_collectives_keep_their_promise(setup: Setup) {
    let ranks = setup.fewest_ranks();
    setup.run(ranks, |member| {
        member.with_schedules(&[library::halo(ranks), library::shift(ranks)], |member| {
            let (comm, rank) = (&member.comm, member.rank);
            for len in [0, 1, 50, 200_003] {
                let (input, mut output) = (member.hold(&pattern(rank, 2 * len)), member.zeros(len));
                member.complete(comm.custom_reduce("halo", &*input, &mut *output, Op::Sum));
                member.expect_by("halo");
                let side = |from: usize, half: usize| match from < ranks {
                    true => pattern(from, 2 * len)[half * len..][..len].to_vec(),
                    false => vec![0; len],
                };
                let sums = side(rank.wrapping_sub(1), 1).into_iter().zip(side(rank + 1, 0));
                member.expect(
                    "halo",
                    &output.to_vec(),
                    &sums.map(|(a, b)| a + b).collect::<Vec<_>>(),
                );

                let mut output = member.hold(&pattern(99, 2 * len));
                member.complete(comm.group(|g| g.custom("shift", &*input, &mut *output)));
                member.expect(
                    "shift",
                    &output.to_vec(),
                    &pattern(rank.checked_sub(1).unwrap_or(99), 2 * len),
                );
            }
        });
    });
}

pub(crate) fn islands_do_their_part_of_a_schedule(setup: Setup) {
    setup.run(setup.fewest_ranks().max(5), |member| {
        let islands = member.comm.islands();
        let schedules = [
            cluster_to_cluster::schedule_for(&islands).unwrap(),
            library::island_all_to_all(&islands),
        ];
        let fitted = member.in_communicator(member.comm.with_schedules(&schedules).unwrap());
        fitted.check_by("between-clusters", Kind::AllReduce, ROOMY, &[0, 3, 10_007, 700_001]);
        fitted.check_by("transfers", Kind::AllToAll, ROOMY, &[3, 40_001]);
        if islands.contains(&1) {
            assert!(!fitted.check_average(f16::MAX).starts_with("between-clusters/"));
        }

        let has_partner = islands.iter().filter(|&&it| it == islands[member.rank]).count() > 1;
        let library = setup.runner(member.rank).and_then(|it| it.library()).filter(|_| has_partner);
        fitted.check_by("between-clusters", Kind::AllReduce, &[DataType::I32], &[1000]);
        let mut sums = fitted.hold(&[1_i32; 1000]);
        fitted.complete(fitted.comm.all_reduce(&mut *sums, Op::Sum));
        let used = fitted.comm.last_algorithm().unwrap();
        assert!(library.is_none_or(|it| used == format!("between-clusters/{it}")), "{used}");
        member.meet();
    });
}

pub(crate) fn schedules_take_the_policys_codecs(setup: Setup) {
    const LEN: usize = 100_003;
    let (ranks, codec) =
        (setup.fewest_ranks(), "compressor = \"sdp4bit\"\nconfig = { groupCount = 128 }");
    let config = file_with(&policy("enabled = false", &[("intra", codec), ("inter", codec)]));
    let value = |rank: usize, index: usize| ((index * (rank + 3)) % 101) as f32 / 50.0 - 1.0;
    setup.run(ranks, |member| {
        let islands = member.comm.islands();
        for schedule in [library::ring(ranks), cluster_to_cluster::schedule_for(&islands).unwrap()]
        {
            // A GPU compiles the policy's codecs while it joins.
            let configure = |job: CommunicatorBuilder| {
                job.schedule(&schedule).set("config", config.path().display()).timeout(6 * TIMEOUT)
            };
            member.in_new_job(configure, |member| {
                let own: Vec<_> = (0..LEN).map(|index| value(member.rank, index)).collect();
                let mut sums = member.hold(&own);
                member.complete(member.comm.all_reduce(&mut *sums, Op::Sum));
                let (sums, used) = (sums.to_vec(), member.comm.last_algorithm().unwrap());
                assert!(used.starts_with(schedule.name()) && used.ends_with("sdp4bit"), "{used}");

                let error = |(index, sum): (usize, &f32)| {
                    (sum - (0..ranks).map(|it| value(it, index)).sum::<f32>()).abs()
                };
                let worst = sums.iter().enumerate().map(error).fold(0.0, f32::max);
                assert!(worst > 1e-4 && worst < 0.02 * ranks as f32, "{used} is off by {worst}");
                let mut first = member.hold(&sums);
                member.complete(member.comm.broadcast(&mut *first, 0));
                member.expect("beside rank 0's", &sums, &first.to_vec());
            });
        }
    });
}

pub(crate) fn hot_schedules_get_kernels_of_their_own(setup: Setup) {
    let mixed = library::two_phase(library::summing("mixed", 4), [Packets, Bulk]).unwrap();
    let schedules = [library::ring(4), mixed];
    setup.run(4, |member| {
        for schedule in &schedules {
            // The compiler may keep a rank away for a while.
            member.in_new_job(
                |job| job.schedule(schedule).timeout(6 * TIMEOUT),
                |member| {
                    let case = Case::random(&mut Dice::new(1), Kind::AllReduce, 4, 20_011);
                    let case = Case {
                        data_type: DataType::F32,
                        operator: Operator::Sum,
                        data: Data::Exact,
                        ..case
                    };
                    crate::specialised::heat_until_specialised(member, case);
                    member.expect_by(schedule.name());
                },
            );
        }
    });
}

pub(crate) fn steps_of_a_schedule_use_copy_engines(setup: Setup) {
    let fetching = library::two_phase(library::summing("fetching", 3), [Port, Bulk]).unwrap();
    let any =
        library::improvised(Collective::AllToAll, (3, 2), &[Some(Packets), Some(Bulk), Some(Port)]);
    setup.run(3, |member| {
        member.with_schedules(&[fetching.clone(), any.clone()], |member| {
            member.check_by("any-all-to-all", Kind::AllToAll, DataType::ALL, &[5, 20_001]);
            member.check_by("fetching", Kind::AllReduce, DataType::ALL, &[0, 37, 300_001]);
            assert_eq!(member.comm.last_algorithm().unwrap(), "fetching/bulk+port");
        });
    });
}

/// Ranks that have no copy engine to drive reach each other as hosts do.
pub(crate) fn the_two_phase_sum_runs_over_ports(setup: Setup) {
    setup.run(3, |member| {
        let over_ports = |job: CommunicatorBuilder| {
            job.set("algorithm", "two-phase").set("protocol", "port").set("interface", "lo")
        };
        member.in_new_job(over_ports, |member| {
            member.check_by("two-phase", Kind::AllReduce, DataType::ALL, &[1, 100_003]);
            assert_eq!(member.comm.last_algorithm().unwrap(), "two-phase/port");
            assert_eq!(member.comm.hosts(), 3);
        });
    });
}

#[test]
fn the_tutorials_run() {
    custom_all_reduce::main().unwrap();
    cluster_to_cluster::main().unwrap();
}
