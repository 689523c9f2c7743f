//! Giving each rank a core of its own.

use std::collections::HashMap;
use std::{fs, io};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The CPUs that this thread may use, with distinct physical cores first.
pub(crate) fn available() -> Vec<usize> {
    let Ok(allowed) = sched_getaffinity(None) else { return Vec::new() };
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    physical_cores_first(cpus.map(|cpu| {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        (cpu, fs::read_to_string(path).unwrap_or_else(|_| cpu.to_string()))
    }))
}

/// Disjoint sets of `each` CPUs for `takers` processes or threads, if there are enough.
pub(crate) fn share_out(takers: usize, each: usize) -> Option<Vec<CpuSet>> {
    let available = available();
    let shares = available.get(..takers.checked_mul(each)?)?.chunks(each).map(|cpus| {
        let mut share = CpuSet::new();
        cpus.iter().for_each(|&cpu| share.set(cpu));
        share
    });
    Some(shares.collect())
}

/// Keeps the calling thread on `cpus`. Safe to call between `fork` and `exec`.
pub(crate) fn bind(cpus: &CpuSet) -> io::Result<()> {
    Ok(sched_setaffinity(None, cpus)?)
}

/// Orders CPUs, each given with the name of its core, so that no core repeats before it must.
fn physical_cores_first(cpus: impl Iterator<Item = (usize, String)>) -> Vec<usize> {
    let mut seen = HashMap::new();
    let mut ordered: Vec<_> = cpus
        .map(|(cpu, core)| (*seen.entry(core).and_modify(|count| *count += 1).or_insert(0), cpu))
        .collect();
    ordered.sort_unstable();
    ordered.into_iter().map(|(_, cpu)| cpu).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hardware_threads_of_one_core_come_last() {
        let cpus = [(0, "0-1"), (1, "0-1"), (3, "2-3"), (4, "4-5"), (5, "4-5")];
        let cpus = cpus.into_iter().map(|(cpu, core)| (cpu, core.to_owned()));
        assert_eq!(physical_cores_first(cpus), [0, 3, 4, 1, 5]);
    }
}
