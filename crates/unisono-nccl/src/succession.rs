//! Making communicators out of a communicator.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use unisono_runtime::{Alarm, Communicator, Settings, UniqueId};

use crate::abi::{self, RawId};
use crate::chore::Chore;
use crate::config::CommConfig;
use crate::handle::Handle;
use crate::joining::{DEFAULT_DEVICE, join};
use crate::rank::{Phase, Rank};
use crate::status::{Failure, Outcome};
use crate::{ending, export};

const NO_COLOR: c_int = -1;
const SHRINK_ABORT: c_int = 1;
/// In an exchange, it stands for no id: one of ours starts with its magic.
const NO_ID: [u8; 128] = [0; 128];

export! {
    fn ncclCommSplit(comm: Handle, color: c_int, key: c_int, child: *mut Handle, config: *const CommConfig) {
        abi::write("newcomm", child, Handle::NULL)?;
        let color = (color != NO_COLOR).then(|| abi::natural("color", color)).transpose()?;
        beget(comm, color.map(|_| child), config, move |parent, settings, alarm| {
            let split = |it: &Communicator| it.split(color.map(|color| color as u32), key.into(), settings);
            // The ranks must compare their colors over something that still works.
            let is_revoked = parent.phase == Phase::Revoked;
            Ok(if is_revoked { split(&parent.comm.without(&[], settings, alarm)?) } else { split(&parent.comm) }?)
        })
    }

    fn ncclCommShrink(comm: Handle, excluded: *const c_int, count: c_int, child: *mut Handle, config: *const CommConfig, flags: c_int) {
        abi::write("newcomm", child, Handle::NULL)?;
        let excluded = abi::slice("excludeRanksList", excluded, abi::natural("excludeRanksCount", count)?)?;
        let excluded: Vec<_> = excluded.iter().map(|&rank| abi::natural("excludeRanksList", rank)).collect::<Outcome<_>>()?;
        let profile = comm.profile()?;
        let caller = if flags == SHRINK_ABORT { profile.facts_even_in_progress()? } else { profile.facts()? }.caller;
        if excluded.is_empty() || excluded.iter().any(|&rank| rank == caller.rank || rank >= caller.ranks) {
            return Err(Failure::argument(format_args!(
                "rank {} of {} cannot exclude {excluded:?}: those must be one or more other ranks", caller.rank, caller.ranks
            )));
        }
        match flags {
            0 => {}
            SHRINK_ABORT => profile.revoke()?,
            _ => return Err(Failure::argument(format_args!("{flags} is no flag of ncclCommShrink"))),
        }
        beget(comm, Some(child), config, move |parent, settings, alarm| {
            if flags == SHRINK_ABORT {
                parent.phase = Phase::Revoked;
                ending::await_rest(&parent.comm);
            }
            Ok(Some(parent.comm.without(&excluded, settings, alarm)?))
        })
    }

    fn ncclCommGetUniqueId(comm: Handle, id: *mut RawId) {
        abi::present("uniqueId", id)?;
        abi::write("uniqueId", id, RawId(UniqueId::with_settings(&comm.profile()?.options.settings)?.to_bytes()))
    }

    fn ncclCommGrow(comm: Handle, ranks: c_int, id: *const RawId, rank: c_int, child: *mut Handle, config: *const CommConfig) {
        abi::write("newcomm", child, Handle::NULL)?;
        if comm == Handle::NULL {
            return join(child, ranks, &abi::read("uniqueId", id)?, rank, DEFAULT_DEVICE, config);
        }
        let (ranks, before) = (abi::natural("nRanks", ranks)?, comm.profile()?.facts()?.caller.ranks);
        if rank != -1 || ranks <= before {
            return Err(Failure::argument(format_args!(
                "`rank` is {rank} and `nRanks` {ranks}, but a member of {before} ranks gives -1 and more than {before}"
            )));
        }
        let own = id.as_ref().map(|id| id.parse().map(|_| id.0)).transpose()?.unwrap_or(NO_ID);
        beget(comm, Some(child), config, move |parent, settings, _| {
            parent.check_open()?;
            let id = parent.comm.exchange(own)?.into_iter().find(|id| *id != NO_ID);
            let id = id.ok_or_else(|| Failure::argument("no rank has given the id from ncclCommGetUniqueId"))?;
            Ok(Some(parent.comm.grow(&RawId(id).parse()?, ranks, settings)?))
        })
    }
}

/// Has `make` run on the parent. If it is to give a communicator, `child` gets its handle at once.
///
/// # Safety
/// The pointers are null or valid, `child` until the end of the thread's group.
unsafe fn beget(
    parent: Handle,
    child: Option<*mut Handle>,
    config: *const CommConfig,
    make: impl FnOnce(&mut Rank, &Settings, Alarm) -> Outcome<Option<Communicator>> + Send + 'static,
) -> Outcome {
    let profile = parent.profile()?;
    if !profile.is_revoked.load(Relaxed) {
        profile.facts()?;
    }
    // SAFETY: the caller's pointers are valid, `child` until the end of its group.
    unsafe {
        let options = profile.options.or_read(config)?;
        let handle =
            child.map(|_| Handle::open(options.clone(), profile.gpu.clone())).transpose()?;
        let alarms = [
            Some(profile.alarm()),
            handle.map(|it| it.profile()).transpose()?.map(|it| it.alarm()),
        ];
        let alarm = Arc::new(move || alarms.iter().flatten().find_map(|alarm| alarm()));
        let chore = Chore::new(profile, move || {
            let made = make(&mut *parent.await_turn()?, &options.settings, alarm)?;
            handle.zip(made).map_or(Ok(()), |(handle, comm)| handle.fill(comm))
        });
        match handle.zip(child) {
            Some((handle, child)) => chore.bearing(handle, child)?.submit(),
            None => chore.submit(),
        }
    }
}
