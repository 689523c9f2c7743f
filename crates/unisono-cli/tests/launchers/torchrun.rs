//! The real torchrun.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::UNISONO;
use crate::find;
use crate::host::{FIRST, Host};
use crate::program::*;

fn torchrun() -> Option<PathBuf> {
    find("torchrun", "PyTorch")
}

fn agent(torchrun: &Path, host: &Host, flags: &str) -> Command {
    let mut command = host.command(torchrun);
    command.words("--no-python --monitor-interval 0.1").words(flags);
    command
}

fn fixed(node: usize) -> String {
    format!("--nnodes 2 --node-rank {node} --master-addr {FIRST} --master-port 29500")
}

fn elastic() -> String {
    format!("--nnodes 2 --rdzv-backend c10d --rdzv-endpoint {FIRST}:29400 --rdzv-id job")
}

fn failing_once(host: &Host) -> String {
    format!("{FAIL_ONCE}=1 {MARKS}={}", host.directory().display())
}

#[test]
fn a_standalone_job_starts_again_after_a_failure() {
    let Some((torchrun, host)) = torchrun().zip(Host::alone()) else { return };
    let mut agent = agent(&torchrun, &host, "--standalone --nproc-per-node 3 --max-restarts 1");
    assert_local_job([agent.variables(&failing_once(&host)).start()], 3);
}

#[test]
fn two_jobs_on_a_host_do_not_mix() {
    let Some((torchrun, host)) = torchrun().zip(Host::alone()) else { return };
    assert_jobs_do_not_mix(|job, variables| {
        let flags = format!("--nproc-per-node 2 --master-port {}", 29500 + job);
        vec![agent(&torchrun, &host, &flags).variables(variables).start()]
    });
}

#[test]
fn uneven_hosts_meet_through_the_store() {
    let Some((torchrun, hosts)) = torchrun().zip(Host::pair()) else { return };
    let agents = [(0, 1), (1, 2)].map(|(node, ranks)| {
        let flags = format!("{} --nproc-per-node {ranks}", fixed(node));
        agent(&torchrun, &hosts[node], &flags).env("UNISONO_SECRET", "word").start()
    });
    assert_eq!(assert_job(agents, 2), [0, 0, 1].map(Some));
}

/// The store still holds the first attempt's id, and only one agent counts the restart.
#[test]
fn hosts_meet_again_after_a_failure_on_one() {
    let Some((torchrun, hosts)) = torchrun().zip(Host::pair()) else { return };
    let flags = format!("{} --max-restarts 1", elastic());
    let variables = failing_once(&hosts[0]);
    let agents = hosts.iter().map(|it| agent(&torchrun, it, &flags).variables(&variables).start());
    assert_eq!(assert_job(agents, 2).len(), 2);
}

#[test]
fn hosts_meet_without_the_store() {
    let Some((torchrun, hosts)) = torchrun().zip(Host::pair()) else { return };
    let no_store = "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1";
    let agents =
        hosts.iter().map(|it| agent(&torchrun, it, &elastic()).variables(no_store).start());
    assert_eq!(assert_job(agents, 2).len(), 2);
}

#[test]
fn bench_joins_with_several_threads_in_each_process() {
    let Some((torchrun, hosts)) = torchrun().zip(Host::pair()) else { return };
    let agents =
        [0, 1].map(|node| agent(&torchrun, &hosts[node], &fixed(node)).start_bench("-t 2"));
    let output = output_of(agents);
    let heading = "ranks 4 = processes 2 x threads 2 x ranks per thread 1; hosts 2";
    assert_eq!([heading, " 102400 "].map(|it| output.matches(it).count()), [1, 1], "{output}");
}

#[test]
fn it_wins_inside_a_launcher_that_would_otherwise_come_first() {
    let Some((torchrun, host)) = torchrun().zip(Host::alone()) else { return };
    let mut outer = host.command(UNISONO);
    outer.words("run --ranks 1 --").arg(torchrun);
    assert_local_job([outer.words("--no-python --standalone --nproc-per-node 2").start()], 2);
}
