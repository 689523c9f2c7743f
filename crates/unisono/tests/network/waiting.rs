//! A long wait costs nothing, and is not taken for a failure.

use std::thread::sleep;

use crate::lab::{LAYOUTS, Lab, Process, SECOND, eventually};
use crate::losses::QUICK_LIVENESS;
use crate::rank::{Call, Order};

const CALL: Order = Order::Call(Call::all_reduce(100_000));

/// The late rank is also away for longer than the liveness timeout, and is not given up.
#[test]
fn waiters_use_under_five_percent_of_a_core() {
    let Some(lab) = Lab::new(4) else { return };
    let layouts = [[0; 8], [0, 0, 0, 1, 1, 2, 3, 3]];
    let jobs = layouts.map(|layout| lab.start(&layout, &[("LIVENESS_TIMEOUT", "2s")]));
    for job in &jobs {
        job.all().expect_working();
        job.except(&[7]).order(CALL);
    }
    let waiters: Vec<_> = jobs.iter().flat_map(|job| &job[..7]).collect();
    let before: Vec<_> = waiters.iter().copied().map(Process::cpu_time).collect();
    let lateness = 3 * SECOND;
    sleep(lateness);
    for (waiter, before) in waiters.iter().zip(before) {
        let used = waiter.cpu_time() - before;
        assert!(used < lateness / 20, "process {} used {used:?} in {lateness:?}", waiter.pid);
    }
    for job in &jobs {
        job[7].order(&CALL);
        job.all().outcomes().expect_ok();
    }
}

#[test]
fn a_short_cut_or_stop_is_only_a_delay() {
    let Some(lab) = Lab::new(2) else { return };
    let job = lab.start(&[0, 0, 1, 1], &[]);
    // The first time, the connections for data have yet to be made.
    for _ in 0..2 {
        lab.isolate(&[1]);
        job[1].stop();
        job.all().order(CALL);
        sleep(SECOND / 2);
        lab.heal();
        job[1].resume();
        job.all().outcomes().expect_ok();
    }
}

/// As a batch system or Ctrl-Z does it.
#[test]
fn a_job_that_was_suspended_as_a_whole_goes_on() {
    let Some(lab) = Lab::new(4) else { return };
    let jobs = LAYOUTS.map(|layout| lab.start(layout, QUICK_LIVENESS));
    jobs.iter().for_each(|job| job.except(&[3]).order(CALL));
    sleep(SECOND / 10);
    let processes = || jobs.iter().flat_map(|job| job.iter());
    processes().for_each(|process| _ = process.stop());
    sleep(2 * SECOND);
    processes().for_each(|process| _ = process.resume());
    sleep(SECOND / 10);
    for job in &jobs {
        job[3].order(&CALL);
        job.all().outcomes().expect_ok();
    }
}

/// The rank that comes last is rank 0, whom the others look for, or one that rank 0 waits for.
#[test]
fn a_job_that_was_suspended_while_it_joined_goes_on() {
    let Some(lab) = Lab::new(2) else { return };
    for last in [0, 2] {
        let job = lab.spawn(&[0, 0, 1], &[("TIMEOUT", "2s")]);
        let meeting = job.all().new_id();
        let join = |rank: usize| {
            job[rank].order(&Order::Join { meeting: meeting.clone(), rank, ranks: 3 })
        };
        (0..3).filter(|&rank| rank != last).for_each(join);
        sleep(SECOND / 10);
        job.iter().for_each(|process| _ = process.stop());
        sleep(3 * SECOND);
        job.iter().for_each(|process| _ = process.resume());
        sleep(SECOND / 4);
        join(last);
        job.all().outcomes().expect_ok();
        job.all().expect_working();
    }
}

/// Signs of life must not queue behind the data, which here takes twice the liveness timeout.
#[test]
fn a_full_link_is_not_taken_for_a_dead_one() {
    let Some(lab) = Lab::new(2) else { return };
    lab.hosts.iter().for_each(|host| host.throttle("40mbit"));
    let job = lab.start(&[0, 1], QUICK_LIVENESS);
    job.all().run(Order::Call(Call::all_reduce(2_500_000))).expect_ok();
}

/// A heartbeat that is lost just after the cut is sent again some 3 s later, and then after 6 s.
#[test]
fn an_outage_of_half_the_liveness_timeout_is_survived() {
    let Some(lab) = Lab::new(2) else { return };
    let job = lab.start(&[0, 1], &[("LIVENESS_TIMEOUT", "8s")]);
    sleep(SECOND * 3 / 2);
    lab.isolate(&[1]);
    sleep(4 * SECOND);
    lab.heal();
    sleep(4 * SECOND);
    job.all().expect_working();
}

#[test]
fn the_timeline_shows_what_idle_and_stuck_ranks_did_last() {
    let Some(lab) = Lab::new(1) else { return };
    let job = lab.start(&[0, 0], &[("TRACE", "/tmp/%r.json")]);
    job.all().run(Order::Call(Call::all_reduce(77))).expect_ok();
    job[0].order(&Order::Call(Call::all_reduce(88)));
    let shows = |rank, text| lab.hosts[0].shell(&format!("cat /tmp/{rank}.json")).contains(text);
    eventually("the idle rank's call is written", || shows(1, "count 77"));
    eventually("the wait is written", || shows(0, "still waiting for rank 1 in call 2"));
}

/// Its sender's data is not acknowledged either, but for want of room.
#[test]
fn a_receiver_may_be_later_than_lost_data_would_take_to_be_named() {
    let Some(lab) = Lab::new(2) else { return };
    let job = lab.start(&[0, 1], QUICK_LIVENESS);
    job[0].order(&Order::Send { to: 1, count: 16 << 20 });
    sleep(3 * SECOND);
    job[1].order(&Order::Recv { from: 0, count: 16 << 20 });
    job.all().outcomes().expect_ok();
}
