//! Making this process's communicators.

use std::panic::resume_unwind;
use std::str::FromStr;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use unisono::{Communicator, CommunicatorBuilder, Gpu, UniqueId};

use super::flags::{Device, Flags};
use super::plan::Plan;
use super::team::Member;
use crate::launch::{ID_VARIABLE, RANK_VARIABLE, RANKS_VARIABLE};

/// This process's place among those that a launcher started.
pub(super) struct Launched {
    id: UniqueId,
    process: usize,
    pub(super) processes: usize,
}

impl Launched {
    pub(super) fn from_env() -> Result<Option<Self>> {
        if env::var_os(ID_VARIABLE).is_none() {
            return Ok(None);
        }
        let (process, processes) = (variable(RANK_VARIABLE)?, variable(RANKS_VARIABLE)?);
        ensure!(
            process < processes,
            "{RANK_VARIABLE} is {process}, but {RANKS_VARIABLE} is {processes}"
        );
        Ok(Some(Self { id: variable(ID_VARIABLE)?, process, processes }))
    }
}

fn variable<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(name: &str) -> Result<T> {
    let text = env::var(name).with_context(|| format!("{ID_VARIABLE} is set, but not {name}"))?;
    text.parse().with_context(|| format!("cannot read {name}"))
}

/// A builder with the settings that the flags ask for.
fn builder(flags: &Flags) -> CommunicatorBuilder {
    [("algorithm", &flags.algorithm), ("protocol", &flags.protocol)]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value.as_ref()?)))
        .fold(Communicator::builder(), |builder, (name, value)| builder.set(name, value))
}

/// This process's ranks in order, and the name of the first one's device.
pub(super) fn connect(plan: &Plan, launched: Option<&Launched>) -> Result<(Vec<Member>, String)> {
    let own = plan.ranks_per_process();
    let first = launched.map_or(0, |launched| launched.process * own);
    let gpus = match plan.flags.device {
        Device::Cpu => Vec::new(),
        Device::Gpu => open_gpus(first, own)?,
    };
    let builder = builder(&plan.flags);
    let communicators = match launched {
        None if gpus.is_empty() => builder.local(own)?,
        None => builder.local_on(&gpus)?,
        // Joining waits for all ranks, so each needs a thread.
        Some(Launched { id, .. }) => thread::scope(|threads| {
            let join = |index| {
                let builder =
                    gpus.get(index).into_iter().fold(builder.clone(), |b, gpu| b.gpu(gpu));
                thread::Builder::new()
                    .spawn_scoped(threads, move || builder.join(id, first + index, plan.ranks))
                    .context("cannot start a thread")
            };
            let joining = (0..own).map(join).collect::<Result<Vec<_>>>()?.into_iter();
            joining
                .map(|thread| Ok(thread.join().unwrap_or_else(|panic| resume_unwind(panic))?))
                .collect::<Result<_>>()
        })?,
    };
    let members = communicators.into_iter().enumerate().map(|(index, communicator)| {
        Ok(Member { communicator, stream: gpus.get(index).map(Gpu::stream).transpose()? })
    });
    let device = gpus.first().map_or("the CPU".into(), |gpu| gpu.name().to_owned());
    Ok((members.collect::<Result<_>>()?, device))
}

/// The GPUs of `count` ranks from `first`: ranks take the visible ones in turn.
fn open_gpus(first: usize, count: usize) -> Result<Vec<Gpu>> {
    // With none, opening the first gives the error that explains it.
    let visible = Gpu::count()?.max(1);
    let distinct = (first..first + count.min(visible)).map(|rank| Gpu::open(rank % visible));
    let distinct = distinct.collect::<unisono::Result<Vec<_>>>()?;
    Ok(distinct.into_iter().cycle().take(count).collect())
}
