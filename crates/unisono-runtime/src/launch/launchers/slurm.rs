//! Slurm's `srun`.

use std::num::NonZeroU16;
use std::ops::Range;

use unisono_types::Result;

use super::{Launcher, Meeting, no_meeting};
use crate::launch::environment::{Environment, malformed};

const JOB: &str = "SLURM_JOB_ID";
const STEP: &str = "SLURM_STEP_ID";
const NODES: &str = "SLURM_STEP_NODELIST";
const RESERVED_PORTS: &str = "SLURM_STEP_RESV_PORTS";

/// Steps from here up are no program's tasks: the shell of `salloc` is one.
const SPECIAL_STEPS: u64 = 0xffff_fff0;
/// Below the ports that Linux gives to outgoing connections, and below PyTorch's usual ones.
const PORTS: Range<u64> = 20_000..29_000;

pub(super) const LAUNCHER: Launcher = Launcher {
    name: "by srun",
    // A batch script's shell has a task's variables, but not a step's.
    is_present: |environment| match environment.number::<u64>(STEP) {
        Ok(step) => step.is_some_and(|step| step < SPECIAL_STEPS),
        Err(_) => true,
    },
    rank: "SLURM_PROCID",
    ranks: "SLURM_STEP_NUM_TASKS",
    local_rank: "SLURM_LOCALID",
    job: &["SLURM_CLUSTER_NAME", JOB, STEP],
    meeting,
};

fn meeting(environment: &Environment, _: usize) -> Result<Meeting> {
    let (job, step) = (environment.required_number(JOB)?, environment.required_number(STEP)?);
    if environment.required_number::<usize>("SLURM_STEP_NUM_NODES")? == 1 {
        return Ok(Meeting::OneHost(String::new()));
    }
    if environment.text("SLURM_DISTRIBUTION").is_some_and(|it| it.starts_with("arbitrary")) {
        return Err(no_meeting(
            "with an arbitrary distribution, srun does not say where task 0 is",
        ));
    }
    let nodes = environment.required_text(NODES)?;
    let host = first_host(&nodes)
        .ok_or_else(|| malformed(NODES, &nodes, "a list of hosts such as `a[01-04,7],b`"))?;
    let port = match environment.text(RESERVED_PORTS) {
        Some(ports) => {
            last_port(&ports).ok_or_else(|| malformed(RESERVED_PORTS, &ports, "a list of ports"))?
        }
        None => port_of(job, step),
    };
    Ok(Meeting::Address(format!("{host}:{port}")))
}

/// The first name that a list such as `rack[2-3]n[01-04,7],b` stands for.
fn first_host(list: &str) -> Option<String> {
    let (mut host, mut rest) = (String::new(), list);
    loop {
        let (literal, tail) = rest.split_at(rest.find(['[', ']', ',']).unwrap_or(rest.len()));
        host.push_str(literal);
        if tail.is_empty() || tail.starts_with(',') {
            return Some(host).filter(|host| !host.is_empty());
        }
        let (ranges, after) = tail.strip_prefix('[')?.split_once(']')?;
        let is_number = |text: &&str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
        host.push_str(ranges.split([',', '-']).next().filter(is_number)?);
        rest = after;
    }
}

/// MPI libraries take reserved ports from the front.
fn last_port(list: &str) -> Option<u64> {
    Some(list.rsplit([',', '-']).next()?.parse::<NonZeroU16>().ok()?.get().into())
}

/// Steps of a job get different ports, and so do the early steps of neighbouring jobs.
fn port_of(job: u32, step: u32) -> u64 {
    const STRIDE: u64 = 101;
    PORTS.start + (u64::from(job) * STRIDE + u64::from(step)) % (PORTS.end - PORTS.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_host_keeps_its_zeros() {
        for (list, host) in [
            ("solo", "solo"),
            ("a[01-04,7],b", "a01"),
            ("b,a[01-04]", "b"),
            ("gpu-[7,9-12]", "gpu-7"),
            ("rack[2-3]n[008-010]-ib,c", "rack2n008-ib"),
        ] {
            assert_eq!(first_host(list).as_deref(), Some(host));
        }
        for list in ["", ",a", "a[", "a[]", "a]", "a[x-y]", "a[-3]"] {
            assert_eq!(first_host(list), None, "{list}");
        }
    }

    #[test]
    fn steps_that_may_share_a_host_get_different_ports() {
        let steps = (u32::MAX - 79..=u32::MAX).flat_map(|job| (0..100).map(move |it| (job, it)));
        let ports: std::collections::BTreeSet<_> = steps.map(|(a, b)| port_of(a, b)).collect();
        assert_eq!(ports.len(), 8000);
        assert!(ports.iter().all(|port| PORTS.contains(port)));
    }
}
