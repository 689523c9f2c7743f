//! For Unisono's tests: stand-ins, in C, for the vendors' device runtimes and collective libraries.
//!
//! Streams are threads, device memory cannot be dereferenced, and a free waits for the device. The
//! libraries connect up to 16 processes and threads of one machine, which must see each other in
//! `/proc`. HCCL has no abort, so a test of failures sets `HCCL_EXEC_TIMEOUT`.
//!
//! The stand-in for [`Platform::Cuda`] replaces the process's driver, so it must be opened before
//! anything asks for a GPU, or be on `LD_LIBRARY_PATH`.
//! It runs none of the collective kernels, and its last device has no fp8.
//!
//! `STAND_IN_FAULT`, or [`StandIn::inject`] for one device, is one of these:
//!
//! | Fault | Effect |
//! |---|---|
//! | `hipMalloc=2`, `ncclAllReduce=3@5` | that function returns that code, always or from its fifth call |
//! | `ncclSend=hang` | a call of a collective library does not return until an abort |
//! | `async=3` | the library reports a failure in the background |
//! | `version=2708` | the library says that it is this version |
//! | `old-chip=1` | Cambricon's or Huawei's device has no bf16 |
//! | `timeout=1` | as `HCCL_EXEC_TIMEOUT` |
//! | `linger=500` | an abort takes so many milliseconds, and an exit before its end crashes |

mod device;
mod files;
mod plugins;
mod skip;

use std::path::{Path, PathBuf};

pub use device::{Graph, StandIn};
pub use plugins::{build_plugin, plugin_path};
pub use skip::{skip, skip_without_gpu};
use unisono_device::{Library, Platform};

fn built(file: &str) -> PathBuf {
    Path::new(env!("OUT_DIR")).join(file)
}

/// The file of a platform's runtime, for `UNISONO_RUNTIME_PATH`.
pub fn runtime_path(platform: Platform) -> PathBuf {
    built(files::runtime_file(platform.name()))
}

/// Each library that has a stand-in, with the platform that it runs on.
pub fn libraries() -> impl Iterator<Item = (Library, Platform)> {
    let parse =
        |(name, platform, _): &(&str, &str, &str)| name.parse().ok().zip(platform.parse().ok());
    files::LIBRARIES.iter().filter_map(parse)
}

/// The file of one of the [`libraries`], for its `UNISONO_*_PATH`. For XCCL it is our plugin.
pub fn library_path(library: Library) -> PathBuf {
    if library == Library::Xccl {
        return built(files::XCCL_PLUGIN);
    }
    let found = files::LIBRARIES.iter().find(|(name, ..)| *name == library.name());
    built(found.unwrap_or_else(|| panic!("{library} has no stand-in")).2)
}

/// A `libnccl.so.2` that passes for Unisono's own C library, and whose functions all fail.
pub fn interposer_path() -> PathBuf {
    built(files::INTERPOSER)
}
