//! Ranks that are all alive, but do not make the same calls.

use std::thread::sleep;

use unisono::ErrorKind::{Mismatch, Timeout};

use crate::lab::{LAYOUTS, Lab, SECOND, Settings};
use crate::rank::{Call, Failure, Kind, Order};

const QUICK_TIMEOUT: Settings = &[("TIMEOUT", "2s")];

#[test]
fn different_calls_on_different_hosts_are_shown_within_a_second() {
    let Some(lab) = Lab::new(4) else { return };
    let usual = Call::all_reduce(100);
    let differences = [
        (usual, Call::all_reduce(101), ["count 100,", "count 101,"]),
        (usual, Call::all_reduce(1_000_000), ["count 100,", "count 1000000,"]),
        (usual, Call::all_reduce(0), ["count 100,", "count 0,"]),
        (usual, Call { kind: Kind::AllReduceSigned, ..usual }, ["u32", "i32"]),
        (usual, Call { kind: Kind::AllMax, ..usual }, ["sum", "max"]),
        (usual, Call { kind: Kind::AllGather, ..usual }, ["all-reduce", "all-gather"]),
        (Call::broadcast(100, 0), Call::broadcast(100, 1), ["root 0", "root 1"]),
    ];
    for layout in &LAYOUTS[1..] {
        let job = lab.spawn(layout, &[]);
        for (usual, odd, phrases) in differences {
            job.all().connect();
            job[3].order(&Order::Call(odd));
            job.except(&[3]).order(Order::Call(usual));
            // Those that needed nothing from rank 3 may have succeeded.
            job.all().outcomes().taking_under(SECOND);
            let errors = job.all().run(Order::Watch);
            errors.expect_error(Mismatch).saying(&phrases).saying(&["rank 3"]).taking_under(SECOND);
            job.all().run(Order::Drop).expect_ok();
        }
    }
}

#[test]
fn the_odd_rank_is_blamed_whoever_notices_and_whoever_is_late() {
    let Some(lab) = Lab::new(4) else { return };
    for layout in LAYOUTS {
        let job = lab.spawn(layout, &[]);
        for (odd, late) in [(0, &[][..]), (2, &[]), (2, &[0, 1]), (3, &[3])] {
            job.all().connect();
            let order = |rank| Order::Call(Call::all_reduce(if rank == odd { 101 } else { 100 }));
            (0..4).filter(|it| !late.contains(it)).for_each(|rank| job[rank].order(&order(rank)));
            sleep(SECOND / 25);
            late.iter().for_each(|&rank| job[rank].order(&order(rank)));
            job.all().outcomes().expect_error(Mismatch).blaming(&[odd]);
            job.all().run(Order::Drop).expect_ok();
        }
    }
}

/// The others need nothing from it for their broadcast, so it meets their next call's messages.
#[test]
fn the_first_call_that_differs_is_the_one_shown() {
    let Some(lab) = Lab::new(4) else { return };
    for layout in LAYOUTS {
        let job = lab.start(layout, &[]);
        let others = job.except(&[3]);
        others.run(Order::Call(Call::broadcast(100, 0))).expect_ok();
        others.order(Order::Call(Call::all_to_all(7)));
        sleep(SECOND / 25);
        job[3].order(&Order::Call(Call::broadcast(100, 2)));
        let calls = [
            "call 1, broadcast(count 100, u32, root 2)",
            "call 1, broadcast(count 100, u32, root 0)",
        ];
        job.all().outcomes().expect_error(Mismatch).blaming(&[3]).saying(&calls);
    }
}

/// Each takes the next for the root, so all wait and nobody sends.
#[test]
fn ranks_that_never_exchange_a_message_find_out_within_a_second() {
    let Some(lab) = Lab::new(3) else { return };
    for layout in [&[0, 0][..], &[0, 1], &[0, 1, 2]] {
        let job = lab.start(layout, &[]);
        for (rank, process) in job.iter().enumerate() {
            process.order(&Order::Call(Call::broadcast(100, (rank + 1) % job.len())));
        }
        job.all().outcomes().expect_error(Mismatch).saying(&["root"]).taking_under(SECOND);
    }
}

#[test]
fn a_skipped_call_is_explained_at_the_timeout() {
    let Some(lab) = Lab::new(4) else { return };
    let jobs = LAYOUTS.map(|layout| lab.start(layout, QUICK_TIMEOUT));
    let skippers = [2, 0, 3];
    for (job, skipper) in jobs.iter().zip(skippers) {
        job.all().run(Order::Call(Call::broadcast(77, 1))).expect_ok();
        job.except(&[skipper]).order(Order::Call(Call::all_reduce(88)));
    }
    for (job, skipper) in jobs.iter().zip(skippers) {
        let errors = job.except(&[skipper]).outcomes();
        errors.expect_error(Timeout).blaming(&[skipper]).taking_under(4 * SECOND);
        errors.saying(&["all-reduce(count 88", "broadcast(count 77"]);
        for rank in 0..job.len() {
            let call = if rank == skipper { "count 77" } else { "count 88" };
            errors.expect_failure(&format!("a line with {call} for rank {rank}"), |failure| {
                line_of(failure, rank).is_some_and(|line| line.contains(call))
            });
        }
        job.only(&[skipper]).run(Order::Watch).expect_error(Timeout).blaming(&[skipper]);
    }
}

fn line_of(failure: &Failure, rank: usize) -> Option<&str> {
    let number =
        |line: &str| line.split([' ', ':']).find(|it| !["", "rank"].contains(it))?.parse().ok();
    failure.message.lines().skip(1).find(|line| number(line) == Some(rank))
}

#[test]
fn small_sends_complete_before_their_receives() {
    let Some(lab) = Lab::new(2) else { return };
    for layout in [[0, 0], [0, 1]] {
        let job = lab.start(&layout, &[]);
        for count in [2, 16 << 10] {
            for rank in 0..2 {
                job.only(&[rank]).run(Order::Send { to: 1 - rank, count }).expect_ok();
            }
            for rank in 0..2 {
                job.only(&[rank]).run(Order::Recv { from: 1 - rank, count }).expect_ok();
            }
        }
    }
}

#[test]
fn ranks_that_wait_for_each_other_are_shown_the_cycle() {
    let Some(lab) = Lab::new(4) else { return };
    let send: fn(usize) -> Order = |to| Order::Send { to, count: 16 << 20 };
    let recv: fn(usize) -> Order = |from| Order::Recv { from, count: 2 };
    let cases = [(LAYOUTS[0], send), (LAYOUTS[1], send), (LAYOUTS[2], recv)];
    let jobs = cases.map(|(layout, _)| lab.start(layout, QUICK_TIMEOUT));
    for (job, (_, wait_for)) in jobs.iter().zip(cases) {
        job[1].order(&wait_for(3));
        job[3].order(&wait_for(1));
    }
    for job in &jobs {
        let errors = job.only(&[1, 3]).outcomes();
        errors.expect_error(Timeout).blaming(&[1, 3]).saying(&["cycle", "rank 1", "rank 3"]);
    }
}

#[test]
fn a_rank_that_never_joins_is_named_at_the_timeout() {
    let Some(lab) = Lab::new(4) else { return };
    let jobs = LAYOUTS.map(|layout| lab.spawn(layout, QUICK_TIMEOUT));
    for job in &jobs {
        let meeting = job.all().new_id();
        for rank in [0, 1, 3] {
            job[rank].order(&Order::Join { meeting: meeting.clone(), rank, ranks: 4 });
        }
    }
    for job in &jobs {
        job.except(&[2]).outcomes().expect_error(Timeout).blaming(&[2]).taking_under(4 * SECOND);
    }
}
