//! Keeps a rank's trace written, also while the rank is idle or stuck.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use unisono_observe::Trace;
use unisono_transport::spawn_quietly;
use unisono_types::{Error, Rank, Result};

/// A rank that is killed loses the events of this last stretch.
const WRITE_EVERY: Duration = Duration::from_millis(250);

/// It has a thread of its own, since a file system may block for longer than the monitor can.
pub(crate) fn open(path: &Path, communicator: &str, rank: Rank) -> Result<Arc<Trace>> {
    let trace = Arc::new(Trace::open(path, communicator, rank)?);
    let watched = Arc::downgrade(&trace);
    let keep_written = move || {
        while watched.upgrade().map(|trace| trace.flush()).is_some() {
            std::thread::sleep(WRITE_EVERY);
        }
    };
    spawn_quietly("unisono-trace", keep_written)
        .map_err(|cause| Error::system("start a thread", cause))?;
    Ok(trace)
}
