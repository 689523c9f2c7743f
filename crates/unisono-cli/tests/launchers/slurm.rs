//! Slurm, by the variables that its `srun` sets.

use std::process::Command;

use crate::common::{UNISONO, finish};
use crate::host::Host;
use crate::program::*;

/// The task `rank` of two, which are on so many nodes.
fn task(host: &Host, step: usize, rank: usize, nodes: usize) -> Command {
    let (local, list) = if nodes == 1 { (rank, "10.0.0.1") } else { (0, "10.0.0.[1-2]") };
    let mut command = host.command("env");
    command.variables(&format!(
        "SLURM_CLUSTER_NAME=c SLURM_JOB_ID=4711 SLURM_STEP_ID={step} SLURM_PROCID={rank} \
         SLURM_LOCALID={local} SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES={nodes} \
         SLURM_STEP_NODELIST={list}"
    ));
    command
}

#[test]
fn two_steps_on_a_node_do_not_mix() {
    let Some(host) = Host::alone() else { return };
    assert_jobs_do_not_mix(|step, variables| {
        (0..2).map(|rank| task(&host, step, rank, 1).variables(variables).start()).collect()
    });
}

#[test]
fn steps_on_two_nodes_run_side_by_side() {
    let Some(hosts) = Host::pair() else { return };
    let steps =
        [(0, ""), (1, ""), (2, "SLURM_STEP_RESV_PORTS=12000-12002")].map(|(step, ports)| {
            [0, 1].map(|rank| task(&hosts[rank], step, rank, 2).variables(ports).start())
        });
    for step in steps {
        assert_eq!(assert_job(step, 2), [Some(0); 2]);
    }
}

#[test]
fn a_launcher_inside_a_task_wins() {
    let Some(host) = Host::alone() else { return };
    assert_local_job([task(&host, 0, 1, 2).arg(UNISONO).words("run --ranks 3 --").start()], 3);
}

#[test]
fn bench_starts_its_own_ranks_in_a_batch_script_or_a_lone_task() {
    let Some(host) = Host::alone() else { return };
    for variables in ["SLURM_STEP_ID=", "SLURM_STEP_NUM_TASKS=1"] {
        let bench = task(&host, 0, 0, 1).variables(variables).start_bench("--ranks 3");
        let output = finish(bench).succeeded();
        assert!(output.contains("ranks 3 = processes 3"), "{output}");
    }
}
