//! MSCCL++'s execution plans: thread blocks that reach into other GPUs' memory, and signal.

mod block;
mod boundaries;
mod operands;
mod operations;
mod parse;
mod plan;
mod semaphores;
mod synchronisation;

use unisono_schedule::Protocol;
use unisono_types::Result;

use crate::kernel::Order;
use crate::text::Text;
use crate::{Placements, ScheduleFile};
use synchronisation::Wiring;

pub(crate) fn read(text: &Text) -> Result<ScheduleFile> {
    let plan = parse::plan(text)?;
    let mut wiring = Wiring::new(plan.shape);
    for (rank, gpu) in plan.gpus.iter().enumerate() {
        for index in 0..gpu.threadblocks.len() {
            block::add(&mut wiring, &plan, rank, index)?;
        }
    }
    boundaries::check_scratch(&wiring.kernel)?;
    let kernel = wiring.finish()?;
    let placements = Placements { in_place: plan.in_place, out_of_place: !plan.in_place };
    let (schedule, verdict, mut remarks) = kernel.import(placements)?;
    remarks.extend(boundaries::check(&kernel, &Order::of(&kernel)?)?);
    if plan.shape.slices > 1 {
        let slices = plan.shape.slices;
        remarks
            .push(format!("groups of thread blocks share its chunks, so each is cut in {slices}"));
    }
    let protocol = Some(if plan.has_packets { Protocol::Packets } else { Protocol::Bulk });
    Ok(ScheduleFile {
        name: plan.name,
        schedule,
        verdict,
        bytes: plan.bytes,
        placements,
        protocol,
        remarks,
    })
}
