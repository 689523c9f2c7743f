//! What containers take away or make look alike.

use std::env;

use unisono::ErrorKind::PeerLost;

use crate::lab::{Job, Lab, Process, SECOND};
use crate::losses::keep_busy;
use crate::rank::{Call, Order};

/// Large enough that ranks on one host would read each other's memory.
const LARGE: Call = Call::all_to_all(1 << 20);

#[test]
fn dev_shm_is_not_needed() {
    let tiny = "mount -n -t tmpfs -o size=1m tmpfs /dev/shm";
    let read_only = "mount -n -t tmpfs -o ro tmpfs /dev/shm";
    let absent = "mount -n -t tmpfs tmpfs /dev; test ! -e /dev/shm";
    for state in [tiny, read_only, absent] {
        let Some(lab) = Lab::new(2) else { return };
        lab.hosts[0].shell(state);
        for layout in [[0, 0, 0], [0, 0, 1]] {
            lab.start(&layout, &[]).all().run(Order::Call(LARGE)).expect_ok();
        }
    }
}

#[test]
fn a_rank_that_may_not_read_other_processes_quietly_does_without() {
    let Some(lab) = Lab::new(2) else { return };
    for layout in [[0, 0, 0], [0, 1, 1]] {
        let job = lab.spawn(&layout, &[]);
        job.only(&[2]).run(Order::DenyReadingProcesses).expect_ok();
        job.all().connect();
        job.all().run(Order::Call(LARGE)).expect_ok();
        job.all().expect_working();
        if env::var_os("UNISONO_LOG").is_none() {
            job.iter().for_each(|process| assert_eq!(process.stderr(), ""));
        }
    }
}

fn start_contained(lab: &Lab, layout: &[usize]) -> Job {
    let job: Job = layout.iter().map(|&host| Process::spawn_contained(&lab.hosts[host])).collect();
    job.all().connect();
    job
}

#[test]
fn containers_with_the_same_name_and_pid_are_told_apart() {
    let Some(lab) = Lab::new(2) else { return };
    lab.hosts.iter().for_each(|host| host.rename("trainer").unwrap());
    // Containers of one pod share a network, and can then share memory too.
    for layout in [&[0, 1][..], &[0, 0], &[0, 1, 0, 1]] {
        let job = start_contained(&lab, layout);
        job.all().run(Order::Call(LARGE)).expect_ok();
        job.all().expect_working();
    }
}

#[test]
fn a_death_in_another_pid_namespace_is_named_within_two_seconds() {
    let Some(lab) = Lab::new(2) else { return };
    for (layout, victim) in [([0, 0, 0], 0), ([0, 0, 0], 2), ([0, 1, 1], 2)] {
        let job = start_contained(&lab, &layout);
        keep_busy(&job, Call::all_reduce(100_000));
        let killed = job[victim].kill();
        let survivors = job.except(&[victim]);
        survivors.outcomes().expect_error(PeerLost).blaming(&[victim]).within(2 * SECOND, killed);
        survivors.shrink();
    }
}
