//! What would hang elsewhere ends with an error that names its cause.

use std::time::{Duration, Instant};

use unisono::{DataType, ErrorKind, Op, Result};

use crate::harness::{Member, Setup, TIMEOUT, expect_error};
use crate::oracle::{Case, Data, Kind, Operator, pattern};

pub(crate) const USUAL: Case = Case {
    kind: Kind::AllReduce,
    data_type: DataType::F32,
    operator: Operator::Sum,
    count: 100,
    root: 0,
    ranks: 3,
    data: Data::Inexact,
    seed: 1,
};

/// Runs a case, which may fail but may not give wrong elements.
pub(crate) fn attempt(member: &Member, case: Case) -> Result<()> {
    let verdict = member.alone(|| Case { ranks: member.ranks, ..case }.run(member));
    verdict.map(|verdict| assert_eq!(verdict.wrong, None))
}

/// Checks that the communicator has failed, and that further calls say so at once.
///
/// A rank that needed nothing from the offender may have succeeded, and learns a moment later.
#[track_caller]
pub(crate) fn expect_failure(
    member: &Member,
    outcome: Result<()>,
    kind: ErrorKind,
    phrases: &[&str],
) {
    let deadline = Instant::now() + TIMEOUT;
    while member.comm.check().is_ok() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
    expect_error(outcome.and(member.comm.check()), kind, phrases);
    expect_error(member.comm.check(), kind, phrases);
    expect_error(attempt(member, USUAL), kind, phrases);
    expect_error(member.comm.barrier(), kind, phrases);
}

/// Runs `body` in a new job that it will break. A job on the same streams must work afterwards.
pub(crate) fn in_doomed_job(member: &Member, timeout: Duration, body: impl FnOnce(&Member)) {
    member.in_new_job(
        |builder| builder.timeout(timeout),
        |doomed| {
            attempt(doomed, USUAL).unwrap();
            member.meet();
            doomed.alone(|| body(doomed));
        },
    );
    attempt(member, USUAL).unwrap();
}

pub(crate) fn different_calls_are_shown(setup: Setup) {
    let broadcast = Case { kind: Kind::Broadcast, ..USUAL };
    let long = Case { count: 1_000_000, ..USUAL };
    let differences = [
        (USUAL, Case { count: 101, ..USUAL }, ["count 100,", "count 101,"]),
        (USUAL, long, ["count 100,", "count 1000000,"]),
        (broadcast, Case { root: 1, ..broadcast }, ["root 0", "root 1"]),
        (USUAL, Case { count: 0, ..USUAL }, ["count 100,", "count 0,"]),
        (USUAL, Case { data_type: DataType::I32, ..USUAL }, ["f32", "i32"]),
        (long, Case { operator: Operator::Max, ..long }, ["sum", "max"]),
        (USUAL, Case { kind: Kind::AllGather, ..USUAL }, ["all-reduce", "all-gather"]),
        (broadcast, Case { count: 99, ..broadcast }, ["count 100,", "count 99,"]),
    ];
    setup.run(3, |member| {
        for (usual, odd, phrases) in &differences[..setup.afford(8, 8, 3)] {
            in_doomed_job(&member, TIMEOUT, |doomed| {
                let outcome = attempt(doomed, if doomed.rank == 2 { *odd } else { *usual });
                let gets_data = doomed.rank == 2 && odd.count > 0;
                assert!(outcome.is_err() || !gets_data, "{odd:?} succeeded");
                expect_failure(doomed, outcome, ErrorKind::Mismatch, phrases);
            });
        }
    });
}

/// The late one is the first to see a message that it did not expect.
pub(crate) fn the_odd_one_out_is_blamed(setup: Setup) {
    setup.run(4, |member| {
        for odd in [0, 2] {
            in_doomed_job(&member, TIMEOUT, |doomed| {
                let is_odd = doomed.rank == odd;
                std::thread::sleep(Duration::from_millis(if is_odd { 500 } else { 0 }));
                let outcome =
                    attempt(doomed, if is_odd { Case { count: 101, ..USUAL } } else { USUAL });
                expect_failure(
                    doomed,
                    outcome,
                    ErrorKind::Mismatch,
                    &["count 101, f32, sum) where"],
                );
                assert_eq!(doomed.comm.check().unwrap_err().rank(), Some(odd));
            });
        }
    });
}

pub(crate) fn different_pairs_are_shown(setup: Setup) {
    setup.run(3, |member| {
        for (sent, expected) in [(4, 5), (0, 5), (300_000, 5)] {
            let phrases = [format!("count {sent}"), format!("count {expected}")];
            // An empty segment's call shows no count.
            let phrases: Vec<_> = phrases[usize::from(sent == 0)..].iter().map(|p| &**p).collect();
            let differ = |call: &dyn Fn(&Member) -> Result<()>| {
                in_doomed_job(&member, TIMEOUT, |doomed| {
                    let outcome = call(doomed);
                    assert!(outcome.is_err() || doomed.rank != 2, "{sent} passed for {expected}");
                    expect_failure(doomed, outcome, ErrorKind::Mismatch, &phrases);
                });
            };
            differ(&|doomed| {
                doomed.outcome(match doomed.rank {
                    0 => doomed.comm.send(&*doomed.hold(&pattern(0, sent)), 2),
                    2 => doomed.comm.recv(&mut *doomed.zeros::<u32>(expected), 0),
                    _ => Ok(()),
                })
            });
            differ(&|doomed| {
                let to = [4, 4, if doomed.rank == 0 { sent } else { 4 }];
                let from = [if doomed.rank == 2 { expected } else { 4 }, 4, 4];
                let input = doomed.hold(&pattern(doomed.rank, to.iter().sum()));
                let mut output = doomed.zeros(from.iter().sum());
                doomed.outcome(doomed.comm.all_to_all_v(&*input, &to, &mut *output, &from))
            });
        }
    });
}

pub(crate) fn an_absent_rank_is_named(setup: Setup) {
    setup.run(3, |member| {
        in_doomed_job(&member, Duration::from_secs(setup.afford(2, 1, 2)), |doomed| {
            let outcome = if doomed.rank == 1 { Ok(()) } else { attempt(doomed, USUAL) };
            assert_eq!(outcome.is_ok(), doomed.rank == 1);
            expect_failure(doomed, outcome, ErrorKind::Timeout, &["rank 1", "all-reduce"]);
            assert_eq!(doomed.comm.check().unwrap_err().rank(), Some(1));
        });
    });
}

/// A process is killed in the middle of its calls, and a thread drops its communicator.
pub(crate) fn a_lost_rank_is_named(setup: Setup) {
    // Rank 0 is the one that the others met at.
    for &(lost, len) in &[(0, 1 << 20), (2, 10)][..setup.afford(2, 2, 1)] {
        setup.run(3, |member| {
            let mut buffer = member.hold(&pattern(member.rank, len));
            let first = member.comm.all_reduce(&mut *buffer, Op::Max);
            // A survivor may learn of the loss while it is still in this call.
            let first = member.together(|| member.outcome(first));
            assert!(first.is_ok() || member.rank != lost, "{first:?}");
            let mut call =
                |member: &Member| member.outcome(member.comm.all_reduce(&mut *buffer, Op::Max));
            if member.rank == lost {
                return member.vanish(|member| call(member).unwrap());
            }
            let outcome = first.and_then(|()| std::iter::repeat_with(|| call(&member)).collect());
            assert_eq!(outcome.as_ref().unwrap_err().rank(), Some(lost), "{outcome:?}");
            expect_failure(&member, outcome, ErrorKind::PeerLost, &[&format!("rank {lost}")]);
        });
    }
}

pub(crate) fn abort_frees_a_blocked_call(setup: Setup) {
    setup.run(3, |member| {
        in_doomed_job(&member, TIMEOUT, |doomed| {
            let (rank, handle) = (doomed.rank, doomed.comm.abort_handle());
            let outcome = std::thread::scope(|threads| {
                if rank == 0 {
                    threads.spawn(|| {
                        std::thread::sleep(Duration::from_millis(50));
                        handle.abort();
                        handle.abort();
                    });
                }
                if rank == 2 { Ok(()) } else { attempt(doomed, USUAL) }
            });
            assert_eq!(outcome.is_ok(), rank == 2);
            expect_failure(doomed, outcome, ErrorKind::Aborted, &["rank 0"]);
            expect_error(handle.check(), ErrorKind::Aborted, &["rank 0"]);
        });
    });
}
