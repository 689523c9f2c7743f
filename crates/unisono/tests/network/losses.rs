//! A rank is killed, stopped or cut off, and the others say which.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use unisono::ErrorKind::{Aborted, PeerLost, System, Timeout};

use crate::lab::{Job, LAYOUTS, Lab, Process, SECOND, Settings};
use crate::rank::{Call, Order};

pub(crate) const QUICK_LIVENESS: Settings = &[("LIVENESS_TIMEOUT", "1s")];
/// [`QUICK_LIVENESS`], and the time that any other loss may take to be named.
pub(crate) const SILENCE_LIMIT: Duration = Duration::from_secs(3);

const LARGE: Call = Call::all_reduce(1 << 20);

/// Returns with all ranks in the midst of all-reduces.
pub(crate) fn keep_busy(job: &Job, call: Call) {
    job.all().run(Order::Call(call)).expect_ok();
    job.all().order(Order::Repeat(call));
    sleep(Duration::from_millis(30));
}

#[test]
fn a_killed_rank_is_named_within_two_seconds() {
    let Some(lab) = Lab::new(4) else { return };
    for layout in LAYOUTS {
        // Rank 0 is the one that the others met at, and rank 2 may be the first of its host.
        for (victim, call) in [(0, LARGE), (2, Call::all_reduce(3)), (3, LARGE)] {
            let job = lab.start(layout, &[]);
            keep_busy(&job, call);
            let killed = job[victim].kill();
            let survivors = job.except(&[victim]);
            let host = format!("host{}", layout[victim]);
            let errors = survivors.outcomes();
            errors.expect_error(PeerLost).blaming(&[victim]).saying(&[&host]);
            errors.within(2 * SECOND, killed);
            survivors.run(Order::Call(call)).blaming(&[victim]).taking_under(SECOND);
            survivors.run(Order::Drop).taking_under(SECOND);
        }
    }
    lab.expect_empty();
}

#[test]
fn a_killed_host_is_named_within_two_seconds() {
    let Some(lab) = Lab::new(3) else { return };
    for victims in [[0, 3], [2, 5]] {
        let job = lab.start(&[0, 1, 2, 0, 1, 2], &[]);
        keep_busy(&job, LARGE);
        let [killed, _] = victims.map(|victim| job[victim].kill());
        let errors = job.except(&victims).outcomes();
        errors.expect_error(PeerLost).blaming(&victims).within(2 * SECOND, killed);
    }
}

#[test]
fn a_death_is_found_by_ranks_that_never_heard_from_the_dead() {
    let Some(lab) = Lab::new(4) else { return };
    for layout in LAYOUTS {
        let job = lab.start(layout, &[]);
        job[1].order(&Order::Recv { from: 3, count: 5 });
        job.only(&[0, 2]).order(Order::Watch);
        let killed = job[3].kill();
        job.except(&[3]).outcomes().expect_error(PeerLost).blaming(&[3]).within(2 * SECOND, killed);
    }
}

#[test]
fn a_silent_cut_is_named_on_both_sides() {
    let Some(lab) = Lab::new(3) else { return };
    for (host, inside) in [(0, [0, 1]), (2, [3, 4])] {
        let job = lab.start(&[0, 0, 1, 2, 2], QUICK_LIVENESS);
        let outside: Vec<_> = (0..5).filter(|rank| !inside.contains(rank)).collect();
        keep_busy(&job, LARGE);
        let cut = lab.isolate(&[host]);
        for (side, other) in [(&inside[..], &outside[..]), (&outside, &inside)] {
            let errors = job.only(side).outcomes();
            errors.expect_error(PeerLost).blaming(other).within(SILENCE_LIMIT, cut);
        }
        job.all().run(Order::Drop).taking_under(SECOND);
        lab.heal();
    }
}

/// Both ends of the link still reach rank 0, which therefore sees nothing wrong.
#[test]
fn a_cut_between_just_two_hosts_is_named() {
    let Some(lab) = Lab::new(3) else { return };
    let job = lab.start(&[0, 1, 2], QUICK_LIVENESS);
    keep_busy(&job, Call::all_to_all(100_000));
    let cut = lab.cut("eth0", &[1], &[2]);
    job.all().outcomes().expect_error(PeerLost).blaming(&[1, 2]).within(SILENCE_LIMIT, cut);
}

/// Heartbeats are short, and so still pass.
#[test]
fn a_switch_that_drops_long_packets_is_named() {
    let Some(lab) = Lab::new(2) else { return };
    let timeout: Settings = &[("TIMEOUT", "1s")];
    let jobs = [QUICK_LIVENESS, QUICK_LIVENESS, timeout].map(|it| lab.start(&[0, 1], it));
    jobs.iter().for_each(|job| _ = job.all().run(Order::Call(Call::all_reduce(1))).expect_ok());
    lab.limit_packets("eth0", 1400);
    let [both_ways, one_way, impatient] = &jobs;
    both_ways.all().order(Order::Call(Call::all_reduce(1000)));
    impatient.all().order(Order::Call(Call::all_reduce(1000)));
    // The sender is done at once, and so has no wait in which to notice.
    one_way.only(&[0]).run(Order::Send { to: 1, count: 1000 }).expect_ok();
    one_way[1].order(&Order::Recv { from: 0, count: 1000 });

    for errors in [both_ways.all().outcomes(), one_way.only(&[1]).outcomes()] {
        errors.expect_error(PeerLost).saying(&["MTU"]).taking_under(SILENCE_LIMIT + 2 * SECOND);
    }
    impatient.all().outcomes().expect_error(Timeout).saying(&["MTU"]);
}

#[test]
fn a_rank_that_a_firewall_makes_seem_dead_is_told_so() {
    let Some(lab) = Lab::new(2) else { return };
    let job = lab.start(&[0, 1], &[("LIVENESS_TIMEOUT", "4s")]);
    keep_busy(&job, LARGE);
    lab.hosts[1].shell(
        "nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; }
              add rule inet wall in tcp flags != rst reject with tcp reset'",
    );
    job.only(&[0]).outcomes().expect_error(PeerLost).blaming(&[1]).saying(&["exited"]);
    lab.hosts[1].shell("nft flush ruleset");
    job.only(&[1]).outcomes().expect_error(PeerLost).saying(&["is alive", "firewall"]);
}

#[test]
fn a_rank_is_also_named_by_the_number_that_its_launcher_gave_it() {
    let Some(lab) = Lab::new(1) else { return };
    let launched = |rank| Process::spawn(&lab.hosts[0], &[("RANK", rank), ("RANKS", "8")]);
    let job: Job = ["6", "7"].into_iter().map(launched).collect();
    job.all().connect();
    job[1].kill();
    job.only(&[0]).run(Order::Call(LARGE)).saying(&["rank 1 (launched as number 7, host host0"]);
}

#[test]
fn a_stopped_rank_is_named() {
    let Some(lab) = Lab::new(4) else { return };
    for (layout, victim) in LAYOUTS.into_iter().zip([1, 0, 2]) {
        let job = lab.start(layout, QUICK_LIVENESS);
        keep_busy(&job, LARGE);
        let stopped = job[victim].stop();
        let errors = job.except(&[victim]).outcomes();
        errors.expect_error(PeerLost).blaming(&[victim]).within(SILENCE_LIMIT, stopped);
    }
}

#[test]
fn abort_and_drop_do_not_wait_for_a_stopped_rank() {
    let Some(lab) = Lab::new(4) else { return };
    let delay = Duration::from_millis(200);
    for (layout, stopped) in LAYOUTS.into_iter().zip([3, 0, 2]) {
        let job = lab.start(layout, &[]);
        job.all().expect_working();
        job[stopped].stop();
        let ordered = job.only(&[1]).run(Order::AbortAfter(delay))[0].ended;
        // More than the sockets to the stopped rank can hold.
        let others = job.except(&[stopped]);
        let errors = others.run(Order::Call(Call::all_to_all(2 << 20)));
        errors.expect_error(Aborted).blaming(&[1]).within(SECOND, ordered + delay);
        others.run(Order::Drop).taking_under(SECOND);

        job[stopped].resume();
        job.only(&[stopped]).run(Order::Watch).expect_error(Aborted).blaming(&[1]);
    }
}

#[test]
fn a_rank_that_cannot_allocate_fails_all_with_its_cause() {
    let Some(lab) = Lab::new(2) else { return };
    for (layout, victim) in [([0, 0, 0, 0], 0), ([0, 0, 0, 0], 2), ([0, 1, 1, 1], 1)] {
        let job = lab.spawn(&layout, &[]);
        let id = job.all().new_id();
        // Enough for the library's threads, but not for the memory that three ranks share.
        job.only(&[victim]).run(Order::LimitMemory(16 << 20)).expect_ok();
        job.all().order_join(&id);
        job.only(&[victim]).outcomes().expect_error(System).saying(&["allocate memory"]);
        let errors = job.except(&[victim]).outcomes();
        errors.blaming(&[victim]).saying(&["allocate memory"]).taking_under(2 * SECOND);
    }
}

#[test]
fn a_forked_child_neither_harms_its_parent_nor_hides_its_death() {
    let Some(lab) = Lab::new(4) else { return };
    for (layout, parent) in LAYOUTS.into_iter().zip([2, 0, 3]) {
        let job = lab.start(layout, &[]);
        job.all().expect_working();
        job.only(&[parent]).run(Order::ForkBriefly).expect_ok();
        job.all().expect_working();

        let child = job.only(&[parent]).run(Order::ForkForGood)[0].text.clone();
        keep_busy(&job, LARGE);
        let killed = job[parent].kill();
        let errors = job.except(&[parent]).outcomes();
        errors.expect_error(PeerLost).blaming(&[parent]).within(2 * SECOND, killed);
        let status = fs::read_to_string(format!("/proc/{child}/status")).unwrap();
        assert!(!status.contains("zombie"), "the child did not outlive its parent");
    }
    lab.expect_empty();
}
