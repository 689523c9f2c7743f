//! The configuration structs, in any of their versions.

use std::ffi::{CStr, c_char, c_int, c_void};

use unisono_runtime::Settings;

use crate::abi::Stamp;
use crate::environment;
use crate::status::{Failure, Outcome};

const UNSET: c_int = c_int::MIN;

/// The start of `ncclConfig_t`. The rest tunes what only NCCL has.
#[repr(C)]
pub(crate) struct CommConfig {
    stamp: Stamp,
    blocking: c_int,
    cluster_size: c_int,
    min_blocks: c_int,
    max_blocks: c_int,
}

/// `ncclCollConfig_t`
#[repr(C)]
pub(crate) struct CallConfig {
    stamp: Stamp,
    extensions: usize,
    block_hints: [c_int; 4],
    algorithms: *const c_char,
    forces_algorithms: c_int,
    block_policy: c_int,
    profiler_tag: u64,
    launch_event: *mut c_void,
}

/// What a communicator is made with.
#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) is_blocking: bool,
    pub(crate) settings: Settings,
}

impl Options {
    /// Those of the environment, and below that of `config` unless it is null.
    ///
    /// # Safety
    /// `config` is null, or as large as its stamp says.
    pub(crate) unsafe fn read(config: *const CommConfig) -> Outcome<Self> {
        let [blocking, max_blocks] = if config.is_null() {
            [None; 2]
        } else {
            // SAFETY: the caller's struct is as large as its stamp says.
            unsafe { CommConfig::read(config)? }
        };
        let is_blocking = environment::is_blocking()?.unwrap_or(blocking != Some(0));
        Ok(Self { is_blocking, settings: environment::settings(max_blocks)? })
    }

    /// As [`Self::read`], but these if `config` is null.
    ///
    /// # Safety
    /// `config` is null, or as large as its stamp says.
    pub(crate) unsafe fn or_read(&self, config: *const CommConfig) -> Outcome<Self> {
        if config.is_null() {
            return Ok(self.clone());
        }
        // SAFETY: as in `read`.
        let mut options = unsafe { Self::read(config)? };
        // A rank's device is that of its parent.
        if self.settings.accelerator().is_none() {
            options.settings.set("accelerator", "none")?;
        }
        Ok(options)
    }
}

impl CommConfig {
    /// Its `blocking` and `maxCTAs`.
    ///
    /// # Safety
    /// `config` is null, or as large as its stamp says.
    unsafe fn read(config: *const Self) -> Outcome<[Option<c_int>; 2]> {
        /// Before this version, the struct had padding where the numbers of blocks are now.
        const WITH_BLOCKS: u32 = 21700;
        // SAFETY: the caller's struct is as large as its stamp says.
        let it = unsafe {
            let stamp = Stamp::of(config, "NCCL_CONFIG_INITIALIZER")?;
            let unset = Self {
                stamp,
                blocking: UNSET,
                cluster_size: UNSET,
                min_blocks: UNSET,
                max_blocks: UNSET,
            };
            stamp.read_known(config, unset)
        };
        let set = |value| (value != UNSET).then_some(value);
        let newer = |value| set(value).filter(|_| it.stamp.version >= WITH_BLOCKS);
        let (blocking, least, most) =
            (set(it.blocking), newer(it.min_blocks), newer(it.max_blocks));
        for (name, value, allowed) in [
            ("blocking", blocking, 0..=1),
            ("cgaClusterSize", newer(it.cluster_size), 0..=c_int::MAX),
            ("maxCTAs", most, 1..=c_int::MAX),
            ("minCTAs", least, 1..=most.unwrap_or(c_int::MAX)),
        ] {
            if let Some(value) = value.filter(|value| !allowed.contains(value)) {
                return Err(Failure::argument(format_args!(
                    "`config.{name}` is {value}, which is not in {allowed:?}"
                )));
            }
        }
        Ok([blocking, most])
    }
}

impl CallConfig {
    /// Checks it, and returns the event that it wants recorded at the launch, or null.
    ///
    /// # Safety
    /// `config` is null or as large as its stamp says, and its `algSelection` is null or a string.
    pub(crate) unsafe fn launch_event(config: *const Self) -> Outcome<*mut c_void> {
        // SAFETY: the caller's struct is as large as its stamp says, and zeros are valid in ours.
        unsafe {
            let it = Stamp::of(config, "NCCL_COLLCONFIG_INITIALIZER")?
                .read_known(config, std::mem::zeroed());
            if it.forces_algorithms != 0 && !it.algorithms.is_null() && *it.algorithms != 0 {
                return Err(Failure::usage(format_args!(
                    "`algSelection` demands {:?}, but Unisono has other algorithms than NCCL; clear \
                     `forceAlgSelection`, or set UNISONO_ALGORITHM",
                    CStr::from_ptr(it.algorithms)
                )));
            }
            Ok(it.launch_event)
        }
    }
}
