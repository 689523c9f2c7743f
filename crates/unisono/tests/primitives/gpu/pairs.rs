//! The first GPU with each of the others, whatever joins the two.

use std::io::{Write, stderr};

use unisono::Gpu;

use super::channels::put_and_get;
use super::executor::all_reduces;
use super::{Actor, Bench};
use crate::run;

/// Among the emulated ones, one loses what it writes to peers, and one has no peer access.
#[test]
fn what_is_mapped_works_and_calls_work_anyway() {
    let Some(bench) = Bench::take() else { return };
    let builder =
        bench.builder().set("protocol", "bulk").set("algorithm", "two-phase").set("gpu_blocks", 2);
    for other in 0..Gpu::count().unwrap() {
        let gpus = [bench.gpu.clone(), Gpu::open(other).unwrap()];
        run(gpus.iter().map(|gpu| builder.clone().gpu(gpu)), |comm| {
            let (rank, gpu) = (comm.rank(), &gpus[comm.rank()]);
            all_reduces(&comm, &gpu.stream().unwrap(), &[30_001], "two-phase/bulk");

            let (actor, mut mapped) = (Actor::new(comm, gpu), [0_u8; 2]);
            let own = u8::from(actor.memory.is_mapped(1 - rank));
            actor.comm.all_gather(&[own], &mut mapped).unwrap();
            if mapped == [1, 1] {
                put_and_get(&actor);
            } else if rank == 0 {
                // Not a skip, which would fail the run on emulated GPUs. `eprintln!` is captured.
                let line = format!("no put_and_get on GPUs 0 and {other}: memory is unmapped\n");
                stderr().write_all(line.as_bytes()).unwrap();
            }
        });
    }
}
