//! Shrinking to the survivors, and growing again.

use std::thread::sleep;
use std::time::Duration;

use unisono::ErrorKind::{Aborted, Excluded, PeerLost};

use crate::lab::{Job, LAYOUTS, Lab, Process, SECOND, Team};
use crate::losses::{QUICK_LIVENESS, SILENCE_LIMIT, keep_busy};
use crate::rank::{Call, Order};

const CALL: Call = Call::all_reduce(10_000);

/// Kills `victims` in mid-call, and returns the others once they have noticed.
fn lose<'a>(job: &'a Job, victims: &[usize]) -> Team<'a> {
    keep_busy(job, CALL);
    victims.iter().for_each(|&victim| _ = job[victim].kill());
    let survivors = job.except(victims);
    survivors.outcomes().expect_error(PeerLost).blaming(victims);
    survivors
}

#[test]
fn four_ranks_shrink_to_three_and_grow_back() {
    let Some(lab) = Lab::new(4) else { return };
    for layout in LAYOUTS {
        for (victim, new_host) in [(0, 0), (2, 3)] {
            let job = lab.start(layout, &[]);
            let survivors = lose(&job, &[victim]);
            let shrunk = survivors.run(Order::Shrink);
            survivors.expect_whole(shrunk.taking_under(2 * SECOND));
            survivors.expect_working();

            let (meeting, newcomer) =
                (survivors.new_id(), Process::spawn(&lab.hosts[new_host], &[]));
            survivors.order(Order::Grow { meeting: meeting.clone(), ranks: 4 });
            newcomer.order(&Order::Join { meeting, rank: 3, ranks: 4 });
            let old = job.iter().filter(|process| process.pid != job[victim].pid);
            let grown: Team = old.chain([&newcomer]).collect();
            grown.expect_whole(&grown.outcomes());
            grown.expect_working();
        }
    }
    lab.expect_empty();
}

#[test]
fn a_job_loses_its_first_rank_again_and_again() {
    let Some(lab) = Lab::new(3) else { return };
    let job = lab.start(&[0, 1, 0, 2, 1, 2], &[]);
    for victim in 0..4 {
        job[victim].kill();
        let survivors: Team = job[victim + 1..].iter().collect();
        survivors.run(Order::Call(CALL)).expect_error(PeerLost).blaming(&[0]);
        survivors.shrink();
    }
}

#[test]
fn a_second_death_during_the_shrink_is_survived() {
    let Some(lab) = Lab::new(3) else { return };
    for layout in [[0; 5], [0, 1, 1, 2, 2]] {
        // The second is the one to lead the others, or one whom they wait for.
        for (first, second) in [(0, 1), (2, 4)] {
            let job = lab.start(&layout, &[]);
            lose(&job, &[first]);
            let survivors = job.except(&[first, second]);
            survivors.order(Order::Shrink);
            sleep(Duration::from_millis(100));
            let killed = job[second].kill();
            survivors.expect_whole(survivors.outcomes().within(2 * SECOND, killed));
            survivors.expect_working();
        }
    }
}

#[test]
fn a_survivor_that_is_late_for_the_shrink_is_waited_for() {
    let Some(lab) = Lab::new(3) else { return };
    let job = lab.start(&[0, 1, 1, 2, 2], QUICK_LIVENESS);
    let survivors = lose(&job, &[1]);
    job.only(&[0, 2, 3]).order(Order::Shrink);
    sleep(3 * SECOND / 2);
    job[4].order(&Order::Shrink);
    survivors.expect_whole(&survivors.outcomes());
}

#[test]
fn half_goes_on_only_with_rank_0_and_a_minority_never() {
    let Some(lab) = Lab::new(4) else { return };
    for layout in LAYOUTS {
        lose(&lab.start(layout, &[]), &[1, 2]).shrink();
        for victims in [&[0, 3][..], &[1, 2, 3]] {
            let job = lab.start(layout, &[]);
            let refusals = lose(&job, victims).run(Order::Shrink);
            refusals.expect_error(PeerLost).saying(&["majority"]).taking_under(2 * SECOND);
        }
    }
}

#[test]
fn only_the_side_of_rank_0_goes_on_after_an_even_split() {
    let Some(lab) = Lab::new(2) else { return };
    let job = lab.start(&[0, 1, 1, 0], QUICK_LIVENESS);
    keep_busy(&job, CALL);
    lab.isolate(&[1]);
    job.all().outcomes().expect_error(PeerLost);
    let (winners, losers) = (job.only(&[0, 3]), job.only(&[1, 2]));
    losers.order(Order::Shrink);
    winners.shrink();
    losers.outcomes().expect_error(PeerLost).saying(&["majority"]).taking_under(SILENCE_LIMIT);
}

#[test]
fn a_stopped_rank_that_returns_is_told_that_it_was_excluded() {
    let Some(lab) = Lab::new(4) else { return };
    for (layout, absent) in LAYOUTS.into_iter().zip([2, 3, 0]) {
        let job = lab.start(layout, QUICK_LIVENESS);
        keep_busy(&job, CALL);
        job[absent].stop();
        go_on_without(&job, absent, || _ = job[absent].resume());
    }
}

#[test]
fn a_cut_off_rank_that_returns_is_told_that_it_was_excluded() {
    let Some(lab) = Lab::new(3) else { return };
    for absent in [0, 3] {
        let layout = [0, 1, 1, 2];
        let job = lab.start(&layout, QUICK_LIVENESS);
        keep_busy(&job, CALL);
        lab.isolate(&[layout[absent]]);
        go_on_without(&job, absent, || lab.heal());
    }
}

/// Rank 0, which leads the shrink, reaches both.
#[test]
fn one_of_two_ranks_that_cannot_reach_each_other_is_left_out() {
    let Some(lab) = Lab::new(4) else { return };
    let job = lab.start(&[0, 1, 2, 3], QUICK_LIVENESS);
    keep_busy(&job, Call::all_to_all(10_000));
    lab.cut("eth0", &[1], &[2]);
    job.all().outcomes().expect_error(PeerLost);
    let outcomes = job.all().run(Order::Shrink);
    let out: Vec<_> = (0..4).filter(|&rank| outcomes[rank].failure.is_some()).collect();
    assert!(out == [1] || out == [2], "ranks {out:?} are out: {}", outcomes[0]);
    assert!(outcomes[out[0]].failure.as_ref().is_some_and(|it| it.is(Excluded)));
    job.except(&out).expect_working();
}

fn go_on_without(job: &Job, absent: usize, bring_back: impl FnOnce()) {
    let (others, returned) = (job.except(&[absent]), job.only(&[absent]));
    others.outcomes().expect_error(PeerLost).blaming(&[absent]);
    others.shrink();
    bring_back();
    returned.outcomes().expect_failure("an error", |_| true);
    returned.run(Order::Shrink).expect_error(Excluded);
    others.expect_working();
}

#[test]
fn abort_ends_the_wait_for_a_newcomer() {
    let Some(lab) = Lab::new(2) else { return };
    let job = lab.start(&[0, 1, 1], &[]);
    let meeting = job.all().new_id();
    job.only(&[1]).run(Order::AbortAfter(SECOND / 5));
    let errors = job.all().run(Order::Grow { meeting, ranks: 4 });
    errors.expect_error(Aborted).blaming(&[1]).taking_under(2 * SECOND);
}
