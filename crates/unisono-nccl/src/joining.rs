//! Making communicators from nothing.

use std::ffi::c_int;
use std::sync::Arc;

use unisono_device::Device;
use unisono_runtime::{Communicator, UniqueId};
use unisono_types::{Error, Fingerprint};

use crate::abi::{self, RawId};
use crate::chore::Chore;
use crate::config::{CommConfig, Options};
use crate::handle::Handle;
use crate::profile::Profile;
use crate::status::{Failure, Outcome};
use crate::{environment, export};

/// `UNISONO_CPU` and `UNISONO_DEFAULT_DEVICE`
const CPU: c_int = -1;
pub(crate) const DEFAULT_DEVICE: c_int = -2;

export! {
    fn ncclGetUniqueId(id: *mut RawId) {
        abi::present("uniqueId", id)?;
        abi::write("uniqueId", id, RawId(environment::unique_id()?.to_bytes()))
    }

    fn ncclCommInitRank(comm: *mut Handle, ranks: c_int, id: RawId, rank: c_int) {
        join(comm, ranks, &id, rank, DEFAULT_DEVICE, std::ptr::null())
    }

    fn ncclCommInitRankConfig(comm: *mut Handle, ranks: c_int, id: RawId, rank: c_int, config: *const CommConfig) {
        join(comm, ranks, &id, rank, DEFAULT_DEVICE, config)
    }

    fn ncclCommInitRankScalable(comm: *mut Handle, ranks: c_int, rank: c_int, count: c_int, ids: *const RawId, config: *const CommConfig) {
        abi::write("newcomm", comm, Handle::NULL)?;
        if !(1..=ranks).contains(&count) {
            return Err(Failure::argument(format_args!("`nId` is {count}, but it takes 1 to {ranks} ids")));
        }
        // All ranks have the same list, and one id serves any number of them.
        join(comm, ranks, &abi::read("commIds", ids)?, rank, DEFAULT_DEVICE, config)
    }

    #[twin(false)]
    fn unisonoCommInitRank(comm: *mut Handle, ranks: c_int, id: RawId, rank: c_int, device: c_int, config: *const CommConfig) {
        join(comm, ranks, &id, rank, device, config)
    }

    #[twin(false)]
    fn unisonoCommInitFromEnv(comm: *mut Handle, device: c_int, config: *const CommConfig) {
        abi::write("comm", comm, Handle::NULL)?;
        bear(comm, options_on(device, config)?, gpu(device)?, |it| Communicator::from_env(it.options.settings.clone(), it.gpu.clone()))
    }

    fn ncclCommInitAll(comms: *mut Handle, count: c_int, devices: *const c_int) {
        abi::present("comms", comms)?;
        let (count, prefers_gpus) = (abi::natural("ndev", count)?, environment::prefers_gpus()?);
        if count > Fingerprint::MAX_RANKS {
            return Err(Failure::argument(format_args!("`ndev` is {count}, but a communicator has at most {} ranks", Fingerprint::MAX_RANKS)));
        }
        let listed = abi::slice("devlist", devices, count).ok();
        let options = options_on(DEFAULT_DEVICE, std::ptr::null())?;
        let open = |rank: usize| {
            let number = listed.map_or(Ok(rank), |list| abi::natural("devlist", list[rank]))?;
            let gpu = prefers_gpus.then(|| Device::open(number)).transpose()?;
            Ok((options.settings.clone().on_accelerator(number), gpu))
        };
        let ranks = (0..count).map(open).collect::<Outcome<_>>()?;
        for (rank, comm) in Communicator::local_with(ranks)?.into_iter().enumerate() {
            let handle = Handle::open(Options { settings: comm.settings().clone(), ..options }, comm.device().cloned())?;
            handle.fill(comm)?;
            comms.add(rank).write(handle);
        }
        Ok(())
    }
}

/// The GPU that a `device` argument stands for, if any.
pub(crate) fn gpu(device: c_int) -> Outcome<Option<Device>> {
    match device {
        CPU => Ok(None),
        DEFAULT_DEVICE => Ok(environment::prefers_gpus()?.then(Device::current).transpose()?),
        _ => Ok(Some(Device::open(abi::natural("device", device)?)?)),
    }
}

/// A rank that is asked to be on the CPU has no other vendor's device either.
///
/// # Safety
/// `config` is null, or starts with its true size.
unsafe fn options_on(device: c_int, config: *const CommConfig) -> Outcome<Options> {
    // SAFETY: the caller's pointer is valid.
    let mut options = unsafe { Options::read(config)? };
    if device == CPU || (device == DEFAULT_DEVICE && environment::demands_cpu()) {
        options.settings.set("accelerator", "none")?;
    }
    Ok(options)
}

/// # Safety
/// The pointers are null or valid, `comm` until the end of the thread's group.
pub(crate) unsafe fn join(
    comm: *mut Handle,
    ranks: c_int,
    id: &RawId,
    rank: c_int,
    device: c_int,
    config: *const CommConfig,
) -> Outcome {
    // SAFETY: the caller's pointers are valid.
    unsafe {
        abi::write("comm", comm, Handle::NULL)?;
        if !(0..ranks).contains(&rank) {
            return Err(Failure::argument(format_args!(
                "there is no rank {rank} among {ranks} ranks"
            )));
        }
        let (id, place): (UniqueId, _) = (id.parse()?, (rank as usize, ranks as usize));
        bear(comm, options_on(device, config)?, gpu(device)?, move |profile| {
            Communicator::join_unless(
                profile.alarm(),
                &mut || Ok(Some(id.clone())),
                place,
                profile.options.settings.clone(),
                profile.gpu.clone(),
            )
        })
    }
}

/// Hands out a handle at once, and has `make` fill it.
///
/// # Safety
/// `comm` is valid until the end of the thread's group.
unsafe fn bear(
    comm: *mut Handle,
    options: Options,
    gpu: Option<Device>,
    make: impl FnOnce(&Arc<Profile>) -> Result<Communicator, Error> + Send + 'static,
) -> Outcome {
    let handle = Handle::open(options, gpu)?;
    let profile = handle.profile()?;
    let chore = Chore::new(profile.clone(), move || handle.fill(make(&profile)?));
    // SAFETY: the caller's pointer is valid until the end of its group.
    unsafe { chore.bearing(handle, comm) }?.submit()
}
