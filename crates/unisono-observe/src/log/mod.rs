//! Lines on standard error, chosen by `UNISONO_LOG`.

mod filter;

use std::fmt::{Arguments, Write};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use rustix::io::Errno;
use unisono_types::Result;

use filter::Filter;
pub use filter::{Level, Subsystem};

/// The bits of the [`Filter`] in force, or `UNREAD`.
static FILTER: AtomicU32 = AtomicU32::new(UNREAD);
const UNREAD: u32 = u32::MAX;

/// Writes a line if its subsystem and level are enabled; the arguments are evaluated only then.
///
/// ```
/// let peer = 3;
/// unisono_observe::log!(Net, Info, "connected to rank {peer}");
/// ```
#[macro_export]
macro_rules! log {
    ($subsystem:ident, $level:ident, $($message:tt)+) => {
        if $crate::enabled($crate::Subsystem::$subsystem, $crate::Level::$level) {
            $crate::write_line(
                $crate::Subsystem::$subsystem,
                $crate::Level::$level,
                ::std::format_args!($($message)+),
            );
        }
    };
}

/// Whether [`log!`] would write such a line.
#[inline]
pub fn enabled(subsystem: Subsystem, level: Level) -> bool {
    let bits = match FILTER.load(Relaxed) {
        UNREAD => read_environment(),
        bits => bits,
    };
    Filter(bits).allows(subsystem, level)
}

/// Replaces the filter with one written like `UNISONO_LOG`. The parts that are right apply even
/// when the error names others.
pub fn set_log_filter(text: &str) -> Result<()> {
    let (filter, outcome) = Filter::parse(text);
    FILTER.store(filter.0, Relaxed);
    outcome
}

/// Threads race here instead of using `Once`, which a fork can leave running for ever.
#[cold]
fn read_environment() -> u32 {
    let text = std::env::var_os("UNISONO_LOG").unwrap_or_default();
    let (filter, outcome) = Filter::parse(&text.to_string_lossy());
    if let Err(current) = FILTER.compare_exchange(UNREAD, filter.0, Relaxed, Relaxed) {
        return current;
    }
    if let Err(error) = outcome {
        // Not filtered: the mistake may be why nothing else is shown.
        write_line(Subsystem::Settings, Level::Warn, format_args!("UNISONO_LOG: {error}"));
    }
    filter.0
}

#[doc(hidden)]
#[cold]
pub fn write_line(subsystem: Subsystem, level: Level, message: Arguments<'_>) {
    let time = humantime::format_rfc3339_micros(SystemTime::now());
    let (host, pid) = (crate::host_name(), std::process::id());
    let mut line = String::with_capacity(256);
    _ = write!(line, "{time} {host}:{pid} unisono {level} {subsystem}: {message}");
    line.push('\n');

    // One write keeps the lines of many ranks apart, and avoids the lock in `Stderr`.
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        match rustix::io::write(std::io::stderr(), rest) {
            Err(Errno::INTR) => {}
            Ok(0) | Err(_) => break,
            Ok(written) => rest = &rest[written..],
        }
    }
}
