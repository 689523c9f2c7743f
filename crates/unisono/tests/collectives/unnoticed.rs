//! Faults that no rank is waiting on directly, and so are easy to miss.

use std::time::{Duration, Instant};

use unisono::{ErrorKind, Op};

use crate::failures::{USUAL, attempt, expect_failure, in_doomed_job};
use crate::harness::{Setup, TIMEOUT, expect_error};
use crate::oracle::pattern;

pub(crate) fn two_roots_are_found_out(setup: Setup) {
    setup.run(2, |member| {
        for asks in [true, false] {
            in_doomed_job(&member, TIMEOUT, |doomed| {
                let broadcast = || doomed.comm.broadcast(&mut [doomed.rank], doomed.rank);
                let first = broadcast();
                member.meet();
                let outcome =
                    first.and_then(|()| if asks { doomed.comm.check() } else { broadcast() });
                expect_error(outcome, ErrorKind::Mismatch, &["root 0", "root 1"]);
            });
        }
    });
}

/// Rank 0 waits for rank 1, which is merely late, while rank 2 has left for good.
pub(crate) fn a_lost_rank_is_named_before_a_late_one(setup: Setup) {
    setup.run(3, |member| {
        let comm = member.comm.split(Some(0), 0).unwrap().unwrap();
        let doomed = (member.rank != 2).then(|| member.in_communicator(comm));
        if let Some(doomed) = doomed.as_ref().filter(|doomed| doomed.rank == 0) {
            let error = expect_error(attempt(doomed, USUAL), ErrorKind::PeerLost, &["rank 2"]);
            assert_eq!(error.rank(), Some(2));
        }
        member.meet();
    });
}

pub(crate) fn a_send_to_a_rank_that_has_left_fails(setup: Setup) {
    setup.run(2, |member| {
        let comm = member.comm.split(Some(0), 0).unwrap().filter(|_| member.rank == 0);
        member.meet();
        if let Some(comm) = comm {
            expect_error(comm.send(&[1], 1), ErrorKind::PeerLost, &["rank 1"]);
        }
    });
}

pub(crate) fn waiting_for_oneself_fails_at_once(setup: Setup) {
    setup.run(1, |member| {
        for sends in [true, false] {
            in_doomed_job(&member, TIMEOUT, |doomed| {
                let mut buffer = vec![0u8; 8 << 20];
                let outcome = if sends {
                    doomed.comm.send(&buffer, 0)
                } else {
                    doomed.comm.recv(&mut buffer, 0)
                };
                expect_failure(doomed, outcome, ErrorKind::Mismatch, &["itself", "group"]);
            });
        }
    });
}

/// Rank 1 leaves with a call still on its stream, which nobody ever synchronises.
pub(crate) fn a_rank_that_leaves_mid_call_finishes_it_and_is_then_missed(setup: Setup) {
    setup.run(2, |member| {
        let doomed = member.in_communicator(member.comm.split(Some(0), 0).unwrap().unwrap());
        let mut buffer = doomed.hold(&[member.rank as u32 + 1]);
        if member.rank == 1 {
            doomed.comm.all_reduce(&mut *buffer, Op::Sum).unwrap();
            drop(doomed);
            member.meet();
        } else {
            member.meet();
            doomed.outcome(doomed.comm.all_reduce(&mut *buffer, Op::Sum)).unwrap();
            assert_eq!(buffer.to_vec(), [3]);
            expect_error(attempt(&doomed, USUAL), ErrorKind::PeerLost, &["rank 1"]);
        }
        member.meet();
    });
}

/// Rank 1's kernel is held up until rank 0 has given the call up and reused its buffer.
pub(crate) fn a_late_kernel_leaves_a_failed_calls_buffer_alone(setup: Setup) {
    const SHARD: usize = 1 << 20;
    setup.run(2, |member| {
        let stream = member.stream.as_ref().expect("the setup has a GPU");
        in_doomed_job(&member, TIMEOUT, |doomed| {
            let (shard, mut whole) =
                (doomed.hold(&pattern(doomed.rank, SHARD)), doomed.zeros(2 * SHARD));
            if doomed.rank == 1 {
                member.comm.barrier_on(stream).unwrap();
            }
            doomed.comm.all_gather(&*shard, &mut *whole).unwrap();
            member.meet();
            let reused = pattern(7, 2 * SHARD);
            if doomed.rank == 0 {
                std::thread::sleep(Duration::from_millis(20));
                doomed.comm.abort();
                expect_error(stream.synchronize(), ErrorKind::Aborted, &[]);
                whole.write(0, &reused);
                member.outcome(member.comm.barrier_on(stream)).unwrap();
            } else {
                expect_error(stream.synchronize(), ErrorKind::Aborted, &[]);
            }
            member.meet();
            if doomed.rank == 0 {
                member.expect("the reused buffer", &whole.to_vec(), &reused);
            }
        });
    });
}

/// The background thread never runs out of other calls to finish.
pub(crate) fn steady_traffic_does_not_hide_a_stalled_receive(setup: Setup) {
    setup.run(2, |member| {
        let Some(comm) = member.comm.split(Some(0), 0).unwrap().filter(|_| member.rank == 0) else {
            return;
        };
        let stalled = comm.start([0], |g, buffer| g.recv(buffer, 1)).unwrap();
        let deadline = Instant::now() + TIMEOUT;
        while !stalled.is_done() {
            assert!(Instant::now() < deadline, "nobody looked at the receive");
            let _ = comm.start(([1], [0]), |g, (outgoing, incoming)| {
                g.send(outgoing, 0);
                g.recv(incoming, 0);
            });
        }
        expect_error(stalled.wait().map_err(Into::into), ErrorKind::PeerLost, &["rank 1"]);
    });
}
