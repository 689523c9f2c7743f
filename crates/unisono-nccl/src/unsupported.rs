//! What Unisono does not have. Each name is exported all the same, or a program that has both
//! libraries loaded would hand our handles to NCCL.
//!
//! They ignore their arguments, which C's calling conventions allow.

use std::ffi::c_int;

use unisono_observe::log;

use crate::abi::Stamp;
use crate::export;
use crate::status::{Failure, contain};

const DEVICE_API: &str =
    "Unisono does not have NCCL's in-kernel device API; ncclCommQueryProperties says so";
const PARAMETERS: &str =
    "Unisono does not have NCCL's parameters; its settings are the UNISONO_* variables";
const SUSPENDING: &str =
    "Unisono cannot suspend a communicator's memory; destroy it, and make another";

/// `ncclTeam_t`
#[repr(C)]
struct Team {
    ranks: c_int,
    rank: c_int,
    stride: c_int,
}

const NO_TEAM: Team = Team { ranks: 0, rank: -1, stride: 0 };

/// The start of `ncclEncryptionConfig_t`.
#[repr(C)]
struct Encryption {
    stamp: Stamp,
    mode: c_int,
}

macro_rules! refuse {
    ($reason:ident: $($name:ident)*) => {
        export! {$(fn $name() { Err(Failure::usage($reason)) })*}
    };
}

/// For functions that have no result code, and so can only give a `blank` and a warning.
macro_rules! warn {
    ($reason:ident, $blank:expr => $type:ty: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> $type {
            let _ = contain(|| {
                Failure::usage($reason).record(stringify!($name));
                if !crate::logging::logs_errors() {
                    log!(Failure, Warn, "{}: {}", stringify!($name), $reason);
                }
                Ok(())
            });
            $blank
        }
        crate::twin!($name() -> $type);
    )*};
}

refuse! { DEVICE_API:
    ncclDevCommCreate ncclDevCommDestroy
    ncclGetLsaDevicePointer ncclGetLsaMultimemDevicePointer ncclGetMultimemDevicePointer
    ncclGetPeerDevicePointer ncclGetCftDeviceLeInfo ncclGetMultimemDeviceLeInfo ncclGetPeerDeviceLeInfo
    ncclGinBarrierCreateRequirement ncclGinInboxA2ACreateRequirement ncclGinOutboxCreateRequirement
    ncclLLA2ACreateRequirement ncclLsaBarrierCreateRequirement
}
warn! { DEVICE_API, NO_TEAM => Team: ncclTeamWorld ncclTeamLsa ncclTeamRail ncclTeamCft ncclTeamCftMultimem }
warn! { DEVICE_API, -1 => c_int: ncclTeamRankToWorld ncclTeamRankToLsa ncclLLA2ACalcSlots }

refuse! { PARAMETERS:
    ncclParamBind ncclParamGet ncclParamGetStr ncclParamGetParameter ncclParamGetAllParameterKeys
    ncclParamGetI8 ncclParamGetI16 ncclParamGetI32 ncclParamGetI64
    ncclParamGetU8 ncclParamGetU16 ncclParamGetU32 ncclParamGetU64
}
warn! { PARAMETERS, () => (): ncclParamDumpAll }

refuse! { SUSPENDING: ncclCommSuspend ncclCommResume }

export! {
    fn ncclSetEncryption(config: *const Encryption) {
        let stamp = Stamp::of(config, "NCCL_ENCRYPTION_CONFIG_INITIALIZER")?;
        match stamp.read_known(config, Encryption { stamp, mode: 0 }).mode {
            0 => Ok(()),
            1 => Err(Failure::usage("Unisono authenticates its connections, but cannot encrypt them")),
            mode => Err(Failure::argument(format_args!("{mode} is no ncclEncryptionMode_t"))),
        }
    }
}
