//! Every built-in algorithm stays right, however it is lowered and executed.

use fastrand::Rng;
use unisono_schedule::{Algorithm, Lowering, Schedule};
use unisono_types::{Collective, Hosts};

use crate::fault::Fault;
use crate::job::{Executor, Job, Mode};
use crate::layouts::HIERARCHIES;
use crate::model::check;
use crate::tiling::Tiling;

/// For each schedule, the jobs in which ranks lower differently.
const MIXED_JOBS: usize = 4;

/// With the first, a middle and the last rank as the root, where there is one.
fn schedules(algorithm: Algorithm) -> Vec<Schedule> {
    let mut schedules = Vec::new();
    for &collective in Collective::ALL.iter().filter(|&&it| algorithm.supports(it)) {
        let sizes = (1..=9).chain([16]);
        for ranks in sizes.filter(|&ranks| ranks == 2 || collective != Collective::SendRecv) {
            let mut roots = vec![0, ranks / 2, ranks - 1];
            roots.dedup();
            roots.retain(|&root| root == 0 || collective.has_root());
            let schedule =
                |root| algorithm.schedule(collective, &Hosts::single(ranks), root).unwrap();
            schedules.extend(roots.into_iter().map(schedule));
        }
    }
    schedules
}

fn jobs(schedule: &Schedule, mode: Mode, premultiplied: bool, rng: &mut Rng) -> Vec<Job> {
    let agreed = |lowering| Lowering { premultiplied, ..lowering };
    let alike = |in_place| Job::lower(schedule, |_| agreed(mode.lowering(in_place)));
    let mixed = |_| Job::lower(schedule, |_| agreed(mode.any_lowering(rng)));
    [false, true].into_iter().map(alike).chain((0..MIXED_JOBS).map(mixed)).collect()
}

fn assert_right(algorithm: Algorithm, job: &Job, rng: &mut Rng) {
    let Job { outline, lowerings, .. } = job;
    let last_round = Tiling { depth: 0, tiles: 0, longer: Some(job.any_length(rng)) };
    for executor in Executor::ALL {
        let phases = job.phases(executor);
        for tiling in [Tiling::ONE_ROUND, last_round] {
            if let Err(Fault { kind, detail }) = check(job, &phases, tiling) {
                let case = format!("{algorithm}, {executor:?}, {tiling:?}, {outline:?}");
                panic!("{kind:?}: {detail}\n{case}\n{lowerings:?}");
            }
        }
    }
}

#[test]
fn all_are_right_in_every_mode() {
    let mut rng = Rng::with_seed(1);
    // On one host, the hierarchies are the same as flat algorithms.
    for &algorithm in Algorithm::ALL.iter().filter(|it| !HIERARCHIES.contains(it)) {
        for schedule in schedules(algorithm) {
            let reduces = schedule.outline.collective.reduces();
            for premultiplied in [false].into_iter().chain(reduces.then_some(true)) {
                for mode in Mode::ALL {
                    for job in jobs(&schedule, mode, premultiplied, &mut rng) {
                        assert_right(algorithm, &job, &mut rng);
                    }
                }
            }
        }
    }
}
