//! Logs and timelines. Internal: use the `unisono` crate.
//!
//! The library is loaded into other people's processes, so nothing here installs a logger, starts
//! a thread, or waits for a lock that a fork or a stopped process could leave held.
#![forbid(unsafe_code)]

mod log;
mod trace;
mod variables;

pub use log::{Level, Subsystem, enabled, set_log_filter, write_line};
pub use trace::{Timestamp, Trace};
pub use variables::warn_of_unknown_variables;

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
