//! Making this process's communicators.

use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::thread;

use anyhow::{Context, Result, ensure};
use unisono::{Communicator, CommunicatorBuilder, Gpu, Launch, UniqueId};

use super::flags::{Device, Flags};
use super::plan::Plan;
use super::team::Member;
use crate::overrides::Overrides;

/// The settings that the flags ask for.
pub(super) fn overrides(flags: &Flags) -> Overrides<'_> {
    let is_forced = flags.algorithm.as_ref().is_some_and(|it| !it.eq_ignore_ascii_case("auto"));
    Overrides::new([
        ("schedules", is_forced.then_some("none")),
        ("algorithm", flags.algorithm.as_deref()),
        ("protocol", flags.protocol.as_deref()),
        ("config", flags.config.as_deref()),
    ])
}

/// This process's ranks in order, and the name of the first one's device.
pub(super) fn connect(plan: &Plan, launch: Option<&Launch>) -> Result<(Vec<Member>, String)> {
    let own = plan.ranks_per_process();
    let process_on_host = launch.map_or(0, |it| it.local_rank().unwrap_or(it.rank()));
    let gpus = match plan.flags.device {
        Device::Cpu => Vec::new(),
        Device::Gpu => open_gpus(process_on_host * own, own)?,
    };
    let builder = overrides(&plan.flags).builder();
    let builder = plan.schedule.iter().fold(builder, CommunicatorBuilder::schedule);
    let builder_of = |index| gpus.get(index).into_iter().fold(builder.clone(), |b, gpu| b.gpu(gpu));
    let communicators = match launch {
        None if gpus.is_empty() => builder.local(own)?,
        None => builder.local_on(&gpus)?,
        Some(_) if own == 1 => vec![builder_of(0).from_env()?],
        Some(_) => join_several(plan, builder_of)?,
    };
    let members = communicators.into_iter().enumerate().map(|(index, communicator)| {
        Ok(Member { communicator, stream: gpus.get(index).map(Gpu::stream).transpose()? })
    });
    let device = gpus.first().map_or("the CPU".into(), |gpu| gpu.name().to_owned());
    Ok((members.collect::<Result<_>>()?, device))
}

/// Joins a job whose processes have several ranks each. A launcher counts only processes, so
/// those meet first, and pass round an id for the ranks.
fn join_several(
    plan: &Plan,
    builder_of: impl Fn(usize) -> CommunicatorBuilder,
) -> Result<Vec<Communicator>> {
    let plain =
        [("config", "none"), ("tuning", "off"), ("schedules", "none"), ("protocol", "auto")];
    let processes = plain
        .into_iter()
        .fold(Communicator::builder(), |it, (name, value)| it.set(name, value))
        .from_env()?;
    let mut id = [0; 128];
    if processes.rank() == 0 {
        let made = if processes.hosts() == 1 { UniqueId::local() } else { UniqueId::new() };
        id = made?.to_bytes();
    }
    processes.broadcast(&mut id, 0)?;
    let (id, own) = (&UniqueId::from_bytes(&id)?, plan.ranks_per_process());
    // Joining waits for all ranks, so none begins before each has a thread.
    let all_started = &OnceLock::<bool>::new();
    thread::scope(|threads| {
        let join = |index| {
            let (builder, rank) = (builder_of(index), processes.rank() * own + index);
            thread::Builder::new()
                .spawn_scoped(threads, move || {
                    ensure!(*all_started.wait(), "another rank has no thread");
                    Ok(builder.join(id, rank, plan.ranks)?)
                })
                .context("cannot start a thread")
        };
        let joining = (0..own).map(join).collect::<Result<Vec<_>>>();
        all_started.get_or_init(|| joining.is_ok());
        joining?
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

/// The GPUs of `count` of a host's ranks from `first`: they take the visible ones in turn.
fn open_gpus(first: usize, count: usize) -> Result<Vec<Gpu>> {
    // With none, opening the first gives the error that explains it.
    let visible = Gpu::count()?.max(1);
    let distinct = (first..first + count.min(visible)).map(|rank| Gpu::open(rank % visible));
    let distinct = distinct.collect::<unisono::Result<Vec<_>>>()?;
    Ok(distinct.into_iter().cycle().take(count).collect())
}
