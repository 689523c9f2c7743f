//! Ranks as processes: the test binary runs itself once for each.

use std::cell::Cell;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::{env, thread};

use rustix::process::{Signal, getpid, kill_process, set_parent_process_death_signal};
use unisono::UniqueId;
use unisono_stand_ins::plugin_path;

use super::islands::MPICC;
use super::{Member, Runner, Setup, Spread, TEST, run_threads};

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
        Err(_) if setup.runners().contains(&Runner::Plugin("mpi")) => start_by_mpirun(&job, ranks),
        Err(_) => start_ranks(setup, &job, ranks),
    }
}

pub(super) fn is_a_rank() -> bool {
    env::var_os(JOB).is_some()
}

fn be_a_rank(setup: Setup, body: &(impl Fn(Member) + Sync)) -> ! {
    set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
    let rank = env::var("UNISONO_RANK").unwrap().parse().unwrap();
    let comm = setup.builder(rank).from_env().unwrap();
    run_threads(vec![Member::new(setup, comm)], body);
    // In one piece, since ranks may share the stream.
    super::say(FINISHED);
    std::process::exit(0)
}

/// Ends this rank's process with no chance to clean up.
pub(super) fn die() {
    eprintln!("{DYING}");
    kill_process(getpid(), Signal::KILL).unwrap();
}

/// Adds the test's own command line, and all that its ranks have in common.
fn as_ranks<'a>(
    command: &'a mut Command,
    job: &str,
    id: &UniqueId,
    ranks: usize,
) -> &'a mut Command {
    command
        .args([TEST.get(), "--exact", "--nocapture"])
        .env(JOB, job)
        .env("UNISONO_ID", id.to_string())
        .env("UNISONO_RANKS", ranks.to_string())
        .envs([("GLOO_SOCKET_IFNAME", "lo"), ("NCCL_SOCKET_IFNAME", "lo")])
        .env("NCCL_MULTI_RANK_GPU_ENABLE", "1")
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
}

fn start_by_mpirun(job: &str, ranks: usize) {
    let mut mpirun = Command::new("mpirun.openmpi");
    mpirun.args([
        "--allow-run-as-root",
        "--oversubscribe",
        "--bind-to",
        "none",
        "-n",
        &ranks.to_string(),
    ]);
    mpirun.args(["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]);
    mpirun.args(["sh", "-c", r#"UNISONO_RANK=$OMPI_COMM_WORLD_RANK exec "$0" "$@""#]);
    mpirun.arg(env::current_exe().unwrap()).env("UNISONO_MPI_PATH", plugin_path("mpi", MPICC));
    let output = as_ranks(&mut mpirun, job, &UniqueId::local().unwrap(), ranks).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && printed.matches(FINISHED).count() == ranks, "{printed}");
}

fn start_ranks(setup: Setup, job: &str, ranks: usize) {
    let id = UniqueId::local().unwrap();
    let start = |rank: usize| {
        let mut command = Command::new(env::current_exe().unwrap());
        if setup.spread == Spread::Hidden {
            let visible = env::var("CUDA_VISIBLE_DEVICES").expect("the script lists the GPUs");
            command.env("CUDA_VISIBLE_DEVICES", visible.split(',').cycle().nth(rank).unwrap());
        }
        as_ranks(&mut command, job, &id, ranks)
            .env("UNISONO_RANK", rank.to_string())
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
