//! The program that the launchers start, which is this very test binary.

use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use serde::{Deserialize, Serialize};
use unisono::{Communicator, Launch};

use crate::common::{UNISONO, finish};

/// `early` or `late`: when this job's rank 0 comes. Its rank 1 does the opposite.
const CROSSING: &str = "TEST_CROSSING";
/// If this is set, the last rank fails once, while rank 0 is waiting for it.
pub(crate) const FAIL_ONCE: &str = "TEST_FAIL_ONCE";
/// Where ranks leave marks for each other.
pub(crate) const MARKS: &str = "TEST_MARKS";

#[derive(Debug, Deserialize, Serialize)]
struct Report {
    rank: usize,
    ranks: usize,
    local_rank: Option<usize>,
    hosts: usize,
    uses_tcp: bool,
}

#[test]
#[ignore = "it is a rank of the other tests' jobs"]
fn rank() {
    let launch = Launch::detect().unwrap_or_else(give_up).expect("a launcher started this");
    let (rank, ranks) = (launch.rank(), launch.ranks());
    let crossing = env::var(CROSSING).unwrap_or_default();
    if !crossing.is_empty() && (crossing == "early") == (rank == 0) {
        mark(&crossing);
    } else if !crossing.is_empty() {
        wait_for(&["early", "late"]);
    }
    if env::var_os(FAIL_ONCE).is_some() && mark(&format!("rank {rank}")) && rank == ranks - 1 {
        wait_for(&["rank 0"]);
        std::process::exit(3);
    }

    let communicators = [(); 3].map(|()| Communicator::from_env().unwrap_or_else(give_up));
    for (nth, comm) in communicators.iter().enumerate() {
        let (own, mut all) = (|rank| [rank, nth, crossing.len()], vec![[0; 3]; ranks]);
        comm.all_gather(&[own(rank)], &mut all).unwrap();
        assert_eq!(all, (0..ranks).map(own).collect::<Vec<_>>());
    }
    let (local_rank, hosts) = (launch.local_rank(), communicators[0].hosts());
    let report = Report { rank, ranks, local_rank, hosts, uses_tcp: uses_tcp() };
    say(&format!("report {}", serde_json::to_string(&report).unwrap()));
}

/// Prints a line in one piece, whatever the test harness and the other ranks print.
pub(crate) fn say(line: &str) {
    io::Write::write_all(&mut io::stdout(), format!("\n{line}\n").as_bytes()).unwrap();
}

fn give_up<T>(error: unisono::Error) -> T {
    io::Write::write_all(&mut io::stderr(), format!("{error:?}\n").as_bytes()).unwrap();
    std::process::exit(1)
}

/// Whether the mark is new.
fn mark(name: &str) -> bool {
    fs::File::create_new(Path::new(&env::var(MARKS).unwrap()).join(name)).is_ok()
}

/// Waits for these marks, and then long enough for their makers to have begun joining.
fn wait_for(names: &[&str]) {
    let (directory, started) = (env::var(MARKS).unwrap(), Instant::now());
    while !names.iter().all(|name| Path::new(&directory).join(name).exists()) {
        assert!(started.elapsed() < Duration::from_secs(120), "{names:?} did not come");
        thread::sleep(Duration::from_millis(20));
    }
    thread::sleep(Duration::from_millis(500));
}

/// Whether this process has a TCP socket that it did not inherit.
fn uses_tcp() -> bool {
    let sockets = |pid: u32| -> Vec<String> {
        let files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        files.filter_map(|file| Some(fs::read_link(file.path()).ok()?.to_str()?.into())).collect()
    };
    let (own, parents) =
        (sockets(std::process::id()), sockets(std::os::unix::process::parent_id()));
    let tables = ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/net/{it}")));
    let lines = tables.iter().flatten().flat_map(|table| table.lines());
    let mut tcp =
        lines.filter_map(|it| Some(format!("socket:[{}]", it.split_whitespace().nth(9)?)));
    tcp.any(|socket| own.contains(&socket) && !parents.contains(&socket))
}

/// Ways to finish a launcher's command line.
pub(crate) trait Launching {
    /// Adds the space-separated arguments.
    fn words(&mut self, words: &str) -> &mut Self;
    /// Sets the space-separated `NAME=value` pairs.
    fn variables(&mut self, pairs: &str) -> &mut Self;
    /// Starts the ignored test of this name.
    fn start_test(&mut self, name: &str) -> io::Result<Child>;
    /// Starts [`rank`].
    fn start(&mut self) -> io::Result<Child> {
        self.start_test("program::rank")
    }
    /// Starts a short `unisono bench` with these flags.
    fn start_bench(&mut self, flags: &str) -> io::Result<Child>;
}

impl Launching for Command {
    fn words(&mut self, words: &str) -> &mut Self {
        self.args(words.split_whitespace())
    }

    fn variables(&mut self, pairs: &str) -> &mut Self {
        self.envs(pairs.split_whitespace().map(|pair| pair.split_once('=').unwrap()))
    }

    fn start_test(&mut self, name: &str) -> io::Result<Child> {
        self.arg(env::current_exe()?).arg(name).words("--exact --ignored --nocapture").spawn()
    }

    fn start_bench(&mut self, flags: &str) -> io::Result<Child> {
        self.arg(UNISONO).words("bench all-reduce --sizes 100K --iterations 2").words(flags).spawn()
    }
}

/// What all the processes printed, once all have succeeded.
#[track_caller]
pub(crate) fn output_of(children: impl IntoIterator<Item = io::Result<Child>>) -> String {
    let children: Vec<_> = children.into_iter().collect();
    let finished: Vec<_> = children.into_iter().map(finish).collect();
    let errors: String = finished.iter().map(|it| format!("{}{}", it.stdout, it.stderr)).collect();
    assert!(finished.iter().all(|it| it.code == Some(0)), "{errors}");
    finished.into_iter().map(|it| it.stdout).collect()
}

/// Checks that these processes make one job on so many hosts, and returns each rank's local rank.
#[track_caller]
pub(crate) fn assert_job(
    children: impl IntoIterator<Item = io::Result<Child>>,
    hosts: usize,
) -> Vec<Option<usize>> {
    check(&output_of(children), hosts).iter().map(|report| report.local_rank).collect()
}

/// Checks that these processes make one job of `ranks` ranks that has no use for a network.
#[track_caller]
pub(crate) fn assert_local_job(
    children: impl IntoIterator<Item = io::Result<Child>>,
    ranks: usize,
) {
    let reports = check(&output_of(children), 1);
    assert_eq!(reports.len(), ranks);
    assert!(reports.iter().all(|it| !it.uses_tcp && it.local_rank == Some(it.rank)), "{reports:?}");
}

#[track_caller]
fn check(output: &str, hosts: usize) -> Vec<Report> {
    let lines = output.lines().filter_map(|line| line.strip_prefix("report "));
    let mut reports: Vec<Report> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    reports.sort_by_key(|report| report.rank);
    assert!(!reports.is_empty(), "{output}");
    for (rank, report) in reports.iter().enumerate() {
        assert_eq!((report.rank, report.ranks, report.hosts), (rank, reports.len(), hosts));
        assert!(hosts == 1 || report.uses_tcp, "{report:?}");
    }
    reports
}

/// Runs two jobs of two ranks, so that one's rank 0 and the other's rank 1 come before the rest.
/// `launch` gets the job's number and the variables to pass on.
#[track_caller]
pub(crate) fn assert_jobs_do_not_mix(launch: impl Fn(usize, &str) -> Vec<io::Result<Child>>) {
    let marks = tempfile::tempdir().unwrap();
    let jobs = [(0, "early"), (1, "late")].map(|(job, order)| {
        launch(job, &format!("{CROSSING}={order} {MARKS}={}", marks.path().display()))
    });
    for job in jobs {
        assert_local_job(job, 2);
    }
}
