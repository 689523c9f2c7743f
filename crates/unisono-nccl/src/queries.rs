//! Questions about the library and its communicators. Any thread may ask at any time.

use std::ffi::{c_char, c_int};

use crate::abi::{self, Stamp, VERSION};
use crate::export;
use crate::handle::Handle;
use crate::profile::Profile;
use crate::status::{Code, Failure};

/// A wrong question does not spoil the group that it is asked in.
pub(crate) const NAMES: &[&str] = &[
    "ncclGetVersion",
    "unisonoGetVersion",
    "ncclCommCount",
    "ncclCommUserRank",
    "ncclCommCuDevice",
    "ncclCommGetAsyncError",
    "ncclCommMemStats",
    "ncclCommQueryProperties",
];

/// `ncclCommProperties_t`, as far as any field is not zero.
#[derive(Default)]
#[repr(C)]
struct Properties {
    stamp: Stamp,
    rank: c_int,
    ranks: c_int,
    device: c_int,
    nvml_device: c_int,
    has_device_api: bool,
    has_multimem: bool,
    padding: [u8; 2],
    gin_type: c_int,
    teams: c_int,
    has_one_sided_calls: bool,
    more_padding: [u8; 3],
    railed_gin_type: c_int,
    padding_before_hash: c_int,
    hash: u64,
}

export! {
    fn ncclGetVersion(version: *mut c_int) {
        abi::write("version", version, VERSION)
    }

    #[twin(false)]
    fn unisonoGetVersion(version: *mut *const c_char) {
        abi::write("version", version, concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast())
    }

    fn ncclCommCount(comm: Handle, count: *mut c_int) {
        abi::write("count", count, comm.profile()?.facts()?.caller.ranks as c_int)
    }

    fn ncclCommUserRank(comm: Handle, rank: *mut c_int) {
        abi::write("rank", rank, comm.profile()?.facts()?.caller.rank as c_int)
    }

    fn ncclCommCuDevice(comm: Handle, device: *mut c_int) {
        abi::write("device", device, device_of(&*comm.profile()?))
    }

    fn ncclCommGetAsyncError(comm: Handle, state: *mut Code) {
        let failure = comm.profile()?.state().err();
        if let Some(failure) = failure.as_ref().filter(|it| it.code() != Code::InProgress) {
            failure.record("the communicator has failed");
        }
        abi::write("asyncError", state, failure.map_or(Code::Success, |it| it.code()))
    }

    fn ncclCommMemStats(comm: Handle, statistic: c_int, value: *mut u64) {
        let bytes = comm.profile()?.facts()?.device_bytes as u64;
        // What can be suspended, whether it is, what cannot be, and the total.
        let known = [0, 0, bytes, bytes].get(statistic as usize).copied();
        abi::write("value", value, known.ok_or_else(|| Failure::argument(format_args!("{statistic} is no ncclCommMemStat_t")))?)
    }

    fn ncclCommQueryProperties(comm: Handle, properties: *mut Properties) {
        let profile = comm.profile()?;
        let (facts, stamp) = (profile.facts()?, Stamp::of(properties, "NCCL_COMM_PROPERTIES_INITIALIZER")?);
        let ours = Properties {
            stamp,
            rank: facts.caller.rank as c_int,
            ranks: facts.caller.ranks as c_int,
            device: device_of(&profile),
            nvml_device: -1,
            teams: facts.hosts as c_int,
            has_one_sided_calls: facts.has_one_sided_calls,
            hash: facts.hash,
            ..Properties::default()
        };
        properties.cast::<u8>().write_bytes(0, stamp.size);
        properties.cast::<u8>().copy_from((&raw const ours).cast(), stamp.size.min(size_of::<Properties>()));
        Ok(())
    }
}

fn device_of(profile: &Profile) -> c_int {
    profile.gpu.as_ref().map_or(-1, |gpu| gpu.ordinal() as c_int)
}
