//! NUMA nodes and their cores.

use std::collections::HashSet;
use std::path::Path;

use super::{entries, read};
use crate::machine::{Machine, Numa};

/// Adds at least one NUMA node, and at least one core.
pub(super) fn scan(root: &Path, machine: &mut Machine) {
    let system = root.join("devices/system");
    let numa = |id, list: Option<String>| {
        let cpus = list.and_then(|list| parse_list(&list)).unwrap_or_default();
        let core = |cpu: &usize| {
            let name = format!("cpu/cpu{cpu}/topology/thread_siblings_list");
            read(&system, &name).unwrap_or_else(|| cpu.to_string())
        };
        let cores = cpus.iter().map(core).collect::<HashSet<_>>().len();
        Numa { host: 0, id, cpus, cores }
    };
    let nodes = entries(&system.join("node")).into_iter().filter_map(|(name, folder)| {
        Some(numa(name.strip_prefix("node")?.parse().ok()?, read(&folder, "cpulist")))
    });
    machine.numa = nodes.collect();
    if machine.numa.iter().any(|numa| numa.cores > 0) {
        return;
    }
    let mut only = numa(0, read(&system, "cpu/online"));
    if only.cores == 0 {
        only.cores = std::thread::available_parallelism().map_or(1, usize::from);
        machine
            .notes
            .push("sysfs lists no CPUs, so those open to this process are counted.".into());
    }
    machine.notes.push("sysfs lists no NUMA nodes, so one is assumed.".into());
    machine.numa = vec![only];
}

/// The numbers in a list such as `0-3,8`.
fn parse_list(list: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for run in list.split(',') {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        cpus.extend((first.parse::<u16>().ok()?..=last.parse().ok()?).map(usize::from));
    }
    Some(cpus)
}
