//! `unisono run`, with shell scripts for ranks.

mod common;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use common::{finish, unisono};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};

fn shell(flags: &str, script: &str) -> Command {
    let mut command = unisono(&format!("run {flags} -- sh -c"));
    command.arg(script);
    command
}

/// Starts two ranks, and returns once each has printed a line.
fn started(flags: &str, script: &str) -> Child {
    let mut launcher = shell(&format!("--ranks 2 {flags}"), script).spawn().unwrap();
    let lines = BufReader::new(launcher.stdout.as_mut().unwrap()).lines();
    assert_eq!(lines.take(2).count(), 2);
    launcher
}

#[track_caller]
fn assert_gone(pids: &str, count: usize) {
    assert_eq!(pids.lines().count(), count, "{pids}");
    for pid in pids.lines() {
        let pid = Pid::from_raw(pid.parse().unwrap()).unwrap();
        assert!(test_kill_process(pid).is_err(), "process {pid} is still there");
    }
}

#[test]
fn ranks_get_their_numbers_and_one_id() {
    let script = "echo $UNISONO_RANK/$UNISONO_RANKS $UNISONO_ID";
    let output = finish(shell("--ranks 3", script).spawn()).succeeded();
    let (places, ids): (BTreeSet<_>, BTreeSet<_>) =
        output.lines().map(|line| line.split_once(' ').unwrap()).unzip();
    assert_eq!(places, ["0/3", "1/3", "2/3"].into());
    assert_eq!(ids.len(), 1);
    ids.first().unwrap().parse::<unisono::UniqueId>().unwrap();
}

#[test]
fn only_rank_zero_reads_the_input() {
    let script = "if read line; then echo $UNISONO_RANK $line; fi";
    let mut launcher = shell("--ranks 3", script).stdin(Stdio::piped()).spawn().unwrap();
    launcher.stdin.take().unwrap().write_all(b"first\nsecond\n").unwrap();
    assert_eq!(finish(Ok(launcher)).succeeded(), "0 first\n");
}

#[test]
fn a_failure_ends_the_others_even_if_they_resist() {
    let script = "[ $UNISONO_RANK = 1 ] && exit 7
        trap '' TERM; setsid sleep 600 >/dev/null 2>&1 & echo $!; echo $$; wait";
    let finished = finish(shell("--ranks 3", script).spawn()).failed_saying("rank 1 (process");
    assert_eq!(finished.code, Some(7));
    assert!(finished.stderr.contains("remaining ranks [0, 2]"), "{}", finished.stderr);
    assert_gone(&finished.stdout, 4);
}

#[test]
fn the_others_may_report_after_a_rank_is_killed() {
    let script = "[ $UNISONO_RANK = 0 ] && kill -KILL $$; sleep 0.1; echo my own error >&2; exit 1";
    let finished = finish(shell("--ranks 2", script).spawn());
    assert_eq!(finished.failed_saying("SIGKILL").failed_saying("my own error").code, Some(137));
}

#[test]
fn with_keep_going_the_job_fails_only_if_every_rank_does() {
    // Rank 0 outlasts the time that it would otherwise be given.
    let script = "[ $UNISONO_RANK = 0 ] || kill -KILL $$; sleep 2.5; echo survived";
    let finished = finish(shell("--keep-going --ranks 3", script).spawn());
    assert_eq!(finished.stderr.matches("SIGKILL").count(), 2, "{}", finished.stderr);
    assert_eq!(finished.succeeded(), "survived\n");

    let script = "[ $UNISONO_RANK = 1 ] && exit 7; sleep 1; exit 8";
    assert_eq!(finish(shell("--keep-going --ranks 2", script).spawn()).code, Some(7));
}

#[test]
fn a_successful_job_leaves_nothing_behind() {
    let script = "sleep 600 >/dev/null 2>&1 & echo $!";
    assert_gone(&finish(shell("--ranks 2", script).spawn()).succeeded(), 2);
}

#[test]
fn a_request_to_stop_reaches_the_ranks() {
    for flags in ["", "--keep-going"] {
        let launcher =
            started(flags, "trap 'echo told >&2; exit 0' TERM; sleep 600 & echo ready; wait");
        kill_process(Pid::from_child(&launcher), Signal::TERM).unwrap();
        let finished = finish(Ok(launcher));
        assert_eq!((finished.code, finished.stderr.matches("told").count()), (Some(143), 2));
    }
}

#[test]
fn ranks_die_with_a_killed_launcher() {
    let mut launcher =
        started("", "echo ready; for _ in $(seq 300); do sleep 0.1; done; echo survived");
    launcher.kill().unwrap();
    assert_eq!(finish(Ok(launcher)).stdout, "");
}

#[test]
fn binding_gives_each_rank_its_own_cpu() {
    let cpus = rustix::thread::sched_getaffinity(None).unwrap().count() as usize;
    let script = "grep Cpus_allowed_list /proc/self/status | cut -f 2";
    let ranks = cpus.min(4);
    let output = finish(shell(&format!("--bind --ranks {ranks}"), script).spawn()).succeeded();
    let bound: BTreeSet<usize> = output.lines().map(|cpu| cpu.parse().unwrap()).collect();
    assert_eq!(bound.len(), ranks);

    let crowded = finish(shell(&format!("--bind --ranks {}", cpus + 1), "true").spawn());
    assert!(crowded.stderr.contains("not binding"), "{}", crowded.stderr);
    crowded.succeeded();
}

#[test]
fn bad_requests_are_explained() {
    for (arguments, words) in [
        ("run --ranks 2 -- /no/such/program", "cannot start `/no/such/program`: No such file"),
        ("run --ranks 0 -- true", "--ranks"),
        ("run --ranks 100000 -- /no/such/program", "the limit is"),
        ("run --ranks 2", "PROGRAM"),
    ] {
        finish(unisono(arguments).spawn()).failed_saying(words);
    }
}

#[test]
fn a_rank_with_another_secret_does_not_claim_that_rank_0_is_elsewhere() {
    let script = r#"UNISONO_SECRET=$UNISONO_RANK exec "$0" bench all-reduce"#;
    let mut command = unisono("run --ranks 2 -- sh -c");
    finish(command.args([script, common::UNISONO]).env("UNISONO_TIMEOUT", "1s").spawn())
        .failed_saying("no rank 0 with this id and secret is on this host");
}
