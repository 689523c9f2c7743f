//! The builder, the algorithms, the verifier and the simulator, through the crate's interface.

mod algorithms;
mod builder;
mod coding;
mod hierarchies;
mod interpreter;
mod islands;
#[path = "../layouts/mod.rs"]
mod layouts;
mod mutants;
mod simulator;
mod violations;

use unisono_schedule::{Algorithm, Operand, Schedule};
use unisono_types::{Collective, Rank};

/// Every built-in algorithm and collective for `ranks`: with all roots for few ranks, else two.
fn cases(ranks: usize) -> Vec<(Algorithm, Collective, Rank)> {
    let mut cases = Vec::new();
    for &algorithm in Algorithm::ALL {
        for &collective in Collective::ALL {
            let fits = collective != Collective::SendRecv || ranks == 2;
            let roots = match collective.has_root() {
                _ if !(fits && algorithm.supports(collective)) => vec![],
                false => vec![0],
                true if ranks <= 9 => (0..ranks).collect(),
                true => vec![0, ranks * 2 / 3],
            };
            cases.extend(roots.into_iter().map(|root| (algorithm, collective, root)));
        }
    }
    cases
}

/// The same steps in the lanes that `lane` picks, with `after` derived and the outline measured.
fn rebuilt(schedule: &Schedule, mut lane: impl FnMut() -> usize) -> Schedule {
    let outline = schedule.outline;
    Schedule::build(outline.collective, &schedule.hosts, outline.root, outline.pieces, |b| {
        let mut stage = 0;
        for step in &schedule.shares[b.rank()].steps {
            (stage..step.stage).for_each(|_| b.next_stage());
            stage = step.stage;
            let draft = b.step(step.sources.clone(), step.targets.clone());
            draft.sized_like(Operand::Chunk(step.extent)).lane(lane());
            if step.completes {
                draft.completes();
            }
        }
    })
    .unwrap()
}
