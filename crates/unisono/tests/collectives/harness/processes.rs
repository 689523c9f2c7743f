//! Ranks as processes: the test binary runs itself once for each.

use std::cell::Cell;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::{env, thread};

use rustix::process::{Signal, getpid, kill_process, set_parent_process_death_signal};
use unisono::UniqueId;

use super::{Member, Setup, TEST, run_threads};

/// Tells a process which of its test's jobs it is a rank of.
const JOB: &str = "UNISONO_TEST_JOB";
const FINISHED: &str = "[this rank has finished]";
const DYING: &str = "[this rank dies on purpose]";

thread_local! {
    static JOBS_STARTED: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn run(setup: Setup, ranks: usize, body: &(impl Fn(Member) + Sync)) {
    let job = JOBS_STARTED.replace(JOBS_STARTED.get() + 1).to_string();
    match env::var(JOB) {
        Ok(own_job) if own_job == job => be_a_rank(setup, body),
        Ok(_) => {}
        Err(_) => start_ranks(&job, ranks),
    }
}

fn be_a_rank(setup: Setup, body: &(impl Fn(Member) + Sync)) -> ! {
    set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
    let rank = env::var("UNISONO_RANK").unwrap().parse().unwrap();
    let comm = setup.builder(rank).from_env().unwrap();
    run_threads(vec![Member::new(setup, comm)], body);
    eprintln!("{FINISHED}");
    std::process::exit(0)
}

/// Ends this rank's process with no chance to clean up.
pub(super) fn die() {
    eprintln!("{DYING}");
    kill_process(getpid(), Signal::KILL).unwrap();
}

fn start_ranks(job: &str, ranks: usize) {
    let id = UniqueId::local().unwrap();
    let start = |rank: usize| {
        Command::new(env::current_exe().unwrap())
            .args([TEST.get(), "--exact", "--nocapture"])
            .env(JOB, job)
            .env("UNISONO_ID", id.to_string())
            .env("UNISONO_RANK", rank.to_string())
            .env("UNISONO_RANKS", ranks.to_string())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let children: Vec<_> = (0..ranks).map(start).collect();
    let failures: Vec<_> = thread::scope(|threads| {
        let watch = |(rank, child)| threads.spawn(move || failure(rank, child));
        let watchers: Vec<_> = children.into_iter().enumerate().map(watch).collect();
        watchers.into_iter().filter_map(|watcher| watcher.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "in a job of {ranks} processes:\n{}", failures.join("\n"));
}

/// Waits for a rank, which ends itself at the test's time limit, and says how it failed.
fn failure(rank: usize, mut child: Child) -> Option<String> {
    let mut output = Vec::new();
    child.stderr.take().unwrap().read_to_end(&mut output).unwrap();
    let (status, output) = (child.wait().unwrap(), String::from_utf8_lossy(&output));
    let finished = status.success() && output.contains(FINISHED);
    let died = status.signal() == Some(Signal::KILL.as_raw()) && output.contains(DYING);
    (!finished && !died).then(|| format!("rank {rank} ended with {status}:\n{output}"))
}
