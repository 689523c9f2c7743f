//! Kernels compiled for one Program behave as the interpreter does, and work together with it.

use std::time::Duration;

use unisono::{DataType, ErrorKind};

use crate::failures::{USUAL, attempt, expect_failure};
use crate::harness::{Member, Setup};
use crate::oracle::{Case, Data, Dice, Kind, Operator};

fn ran_specialised(member: &Member) -> bool {
    member.comm.last_algorithm().unwrap().ends_with("/specialised")
}

/// Repeats a call until its kernel is compiled, and leaves the GPU idle so that it is loaded.
fn heat(member: &Member, case: Case) {
    Case::check_all(member, [case; 3]);
    member.meet();
    member.complete(Ok(()));
    member.meet();
}

pub(crate) fn heat_until_specialised(member: &Member, case: Case) {
    heat(member, case);
    Case::check_all(member, [case]);
    assert!(ran_specialised(member), "{:?}", member.comm.last_algorithm());
}

pub(crate) fn hot_programs_give_the_same_results(setup: Setup) {
    use {DataType::*, Kind::*, Operator::*};
    let jobs = [
        (2, "one-phase", "packets", [(AllReduce, F32, Sum), (AllToAll, I64, Sum)]),
        (8, "one-phase", "packets", [(AllReduce, Bf16, Avg), (Broadcast, U8, Sum)]),
        (3, "one-phase", "direct", [(AllGather, F16, Sum), (ReduceScatter, F64, Max)]),
        (5, "one-phase", "direct", [(Broadcast, F32, Sum), (Scatter, U8, Sum)]),
        (8, "two-phase", "direct", [(AllReduce, F32, Sum), (Reduce, F8E4M3, PreMulSum)]),
        (5, "two-phase", "packets", [(AllReduce, F16, PreMulSum), (Broadcast, I32, Sum)]),
        (4, "ring", "direct", [(AllReduce, Bf16, Sum), (AllGather, U32, Sum)]),
    ];
    for (ranks, algorithm, protocol, calls) in jobs {
        setup.run(ranks, |member| {
            // The last of an odd number keeps to the interpreter.
            let specialises = member.rank < ranks / 2 * 2;
            let setting = if specialises { "auto" } else { "off" };
            let dice = &mut Dice::new(500 + ranks);
            member.in_new_job(
                |job| {
                    job.set("algorithm", algorithm)
                        .set("protocol", protocol)
                        .set("gpu_specialise", setting)
                },
                |member| {
                    for (kind, data_type, operator) in calls {
                        let random = Case::random(dice, kind, ranks, 1000);
                        let data = if algorithm == "ring" && kind == AllReduce {
                            Data::Exact
                        } else {
                            random.data
                        };
                        let case = Case { data_type, operator, data, ..random };
                        heat(member, case);
                        for count in [1, 67, 4096, 20_011, 1_000_003 / ranks] {
                            Case::check_all(member, [Case { count, ..case }]);
                            assert_eq!(ran_specialised(member), specialises, "{case:?}");
                        }
                    }
                },
            );
        });
    }
}

pub(crate) fn hot_programs_fail_alike(setup: Setup) {
    let faults = [
        (Some(Case { count: 101, ..USUAL }), ErrorKind::Mismatch, "count 101,"),
        (None, ErrorKind::Timeout, "rank 2"),
    ];
    setup.run(3, |member| {
        // Compiling must not count against the short deadline below.
        member.in_new_job(|job| job.set("gpu_specialise", "auto"), |patient| heat(patient, USUAL));
        for (odd_call, kind, phrase) in faults {
            member.in_new_job(
                |job| job.set("gpu_specialise", "auto").timeout(Duration::from_secs(1)),
                |doomed| {
                    heat(doomed, USUAL);
                    attempt(doomed, USUAL).unwrap();
                    assert!(ran_specialised(doomed));
                    member.meet();
                    let call = if doomed.rank == 2 { odd_call } else { Some(USUAL) };
                    let outcome = call.map_or(Ok(()), |call| attempt(doomed, call));
                    assert!(call.is_none() || outcome.is_err());
                    expect_failure(doomed, outcome, kind, &[phrase]);
                },
            );
        }
    });
}
