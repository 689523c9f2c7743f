//! All communicators of a process share a few threads. One test, so that it can count them.

use std::fs;
use std::time::Duration;

use unisono::{Communicator, Op};

/// For each of the library's threads, how often it has gone to sleep.
fn sleeps() -> Vec<u64> {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    let statuses =
        tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
    let count = |status: String| {
        status.split_once("\nvoluntary_ctxt_switches:")?.1.lines().next()?.trim().parse().ok()
    };
    statuses
        .filter(|status| status.starts_with("Name:\tunisono-"))
        .map(|it| count(it).unwrap())
        .collect()
}

#[test]
fn forty_ranks_share_a_few_threads_that_sleep_when_idle() {
    let jobs: Vec<_> = (0..20).map(|_| Communicator::local(2).unwrap()).collect();
    // No first rank can finish until every one has a thread, or a share of one.
    let start = |rank: usize| -> Vec<_> {
        let start = |job: &Vec<Communicator>| {
            job[rank].start(vec![1u32; 100_000], |g, it| g.all_reduce(it, Op::Sum)).unwrap()
        };
        jobs.iter().map(start).collect()
    };
    for pending in [start(0), start(1)].into_iter().flatten() {
        assert!(pending.wait().map_err(unisono::Error::from).unwrap().iter().all(|&sum| sum == 2));
    }
    std::thread::sleep(Duration::from_millis(200));
    let before = sleeps();
    assert!((2..=9).contains(&before.len()), "{} threads", before.len());
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(sleeps(), before, "an idle thread has woken");
}
