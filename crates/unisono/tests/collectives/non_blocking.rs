//! Calls that proceed while their caller does something else.

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use unisono::{ErrorKind, Op, Result};

use crate::harness::{Member, Setup, expect_error};
use crate::oracle::{pattern, pattern_sum};

/// More than staging memory holds, so that no call can finish without its peer.
const LONG: usize = 5_000_011;

pub(crate) fn calls_proceed_in_the_background(setup: Setup) {
    setup.run(2, |member| {
        for len in [3, LONG] {
            finishes_unattended(&member, len);
            sends_and_receives_in_any_order(&member, len);
            keeps_its_place_among_blocking_calls(&member, len);
        }
    });
}

/// Rank 0 does not touch its call until rank 1, which needs its part, has said that it is done.
fn finishes_unattended(outer: &Member, len: usize) {
    let body = |member: &Member| {
        let buffer = member.hold(&pattern(member.rank, len));
        let pending = member.comm.start(buffer, |g, buffer| g.all_reduce(&mut **buffer, Op::Sum));
        let pending = pending.unwrap();
        if member.rank == 0 {
            outer.meet();
        }
        while !pending.is_done() {
            std::thread::sleep(Duration::from_millis(1));
        }
        if member.rank == 1 {
            outer.meet();
        }
        member.expect("all-reduce", &pending.wait().unwrap().to_vec(), &pattern_sum(0..2, len));
    };
    outer.in_new_job(|builder| builder, body);
}

/// On the host both ranks may start with the send, or both with the receive. A stream runs
/// its calls in order, so there one rank sends first and the other receives first.
fn sends_and_receives_in_any_order(member: &Member, len: usize) {
    let peer = 1 - member.rank;
    let orders = [[true, false], [false, true], [true, true], [false, false]];
    for sends_first in &orders[..member.setup.afford(4, 2, 2)] {
        let (outgoing, mut incoming) = (member.hold(&pattern(member.rank, len)), member.zeros(len));
        member.complete(member.comm.scope(|s| {
            if sends_first[member.rank] {
                s.start(|g| g.send(&*outgoing, peer))?;
                s.start(|g| g.recv(&mut *incoming, peer))?.wait()
            } else {
                s.start(|g| g.recv(&mut *incoming, peer))?;
                s.start(|g| g.send(&*outgoing, peer))?.wait()
            }
        }));
        let what = format!("sends first: {sends_first:?}");
        member.expect(&what, &incoming.to_vec(), &pattern(peer, len));
    }
}

fn keeps_its_place_among_blocking_calls(member: &Member, len: usize) {
    let [first, mut second, third] = [(); 3].map(|()| member.hold(&pattern(member.rank, len)));
    let comm = &member.comm;
    let first = comm.start(first, |g, buffer| g.all_reduce(&mut **buffer, Op::Sum)).unwrap();
    comm.broadcast(&mut *second, 1).unwrap();
    let third = comm.start(third, |g, buffer| g.broadcast(&mut **buffer, 0)).unwrap();
    member.expect("third", &third.wait().unwrap().to_vec(), &pattern(0, len));
    member.expect("second", &second.to_vec(), &pattern(1, len));
    member.expect("first", &first.wait().unwrap().to_vec(), &pattern_sum(0..2, len));
}

pub(crate) fn unfinished_calls_keep_their_buffers(setup: Setup) {
    const LEN: usize = 100_003;
    setup.run(2, |member| {
        let (comm, own, sum) = (&member.comm, pattern(member.rank, LEN), pattern_sum(0..2, LEN));
        // Rank 1 comes late, so that rank 0's call is still pending when it is abandoned.
        let lag = || std::thread::sleep(Duration::from_millis(20 * member.rank as u64));

        for abandon in [drop, std::mem::forget] {
            lag();
            let buffer = member.hold(&own);
            abandon(comm.start(buffer, |g, buffer| g.all_reduce(&mut **buffer, Op::Sum)).unwrap());
        }

        lag();
        let mut buffer = member.hold(&own);
        let unwound = catch_unwind(AssertUnwindSafe(|| {
            comm.scope(|s| -> Result<()> {
                let _never_dropped =
                    ManuallyDrop::new(s.start(|g| g.all_reduce(&mut *buffer, Op::Sum))?);
                resume_unwind(Box::new(()))
            })
        }));
        assert!(unwound.is_err());
        member.expect("after a panic in a scope", &buffer.to_vec(), &sum);

        let short_lived = comm.split(Some(0), 0).unwrap().unwrap();
        member.meet();
        lag();
        let pending =
            short_lived.start(member.hold(&own), |g, buffer| g.all_reduce(&mut **buffer, Op::Sum));
        drop(short_lived);
        member.expect("after its communicator", &pending.unwrap().wait().unwrap().to_vec(), &sum);

        let abort_a_call = |doomed: &Member| {
            if doomed.rank == 0 {
                let buffers = (doomed.hold(&own), doomed.zeros(LEN));
                let pending = doomed.comm.start(buffers, |g, (input, output)| {
                    g.all_reduce_into(&**input, &mut **output, Op::Sum);
                });
                let pending = pending.unwrap();
                assert!(!pending.is_done(), "rank 1 has not taken part");
                doomed.comm.abort();
                let failure = pending.wait().err().expect("the call was aborted");
                expect_error::<()>(Err(failure.error().clone()), ErrorKind::Aborted, &[]);
                // A stream reports its failure once more, and is then clear.
                let _ = doomed.outcome(Ok(()));
                doomed.expect("the input", &failure.into_buffers().0.to_vec(), &own);
            }
        };
        member.in_new_job(
            |builder| builder,
            |doomed| {
                member.meet();
                doomed.alone(|| abort_a_call(doomed));
            },
        );
    });
}
