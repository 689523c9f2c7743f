//! The process's one queue of deferred releases.

mod policy;

use std::time::{Duration, Instant};

pub(crate) use policy::{Activity, Watched, abstain};

use crate::Device;
use crate::cuda::{Driver, abi};
use crate::table::Failure;

pub(crate) static RELEASER: policy::Releaser = policy::Releaser::new();

/// How long an allocation waits for queued releases to make room.
const ALLOCATION_PATIENCE: Duration = Duration::from_secs(3);

/// Calls `release` in `device`'s context once no stream is busy, and then drops `dependents`.
pub(crate) fn defer(
    device: &Device,
    release: impl FnOnce(&Driver) -> Result<(), Failure> + Send + 'static,
    dependents: impl Send + 'static,
) {
    let device = device.clone();
    // Nobody is left to hear of a failure, and a broken context fails its next call too.
    RELEASER.retire(move || _ = device.enter_relaxed().and_then(|cuda| release(&cuda)), dependents);
}

/// Calls `attempt` in `device`'s context, and again while memory is short and releases are queued.
pub(crate) fn allocate(
    device: &Device,
    mut attempt: impl FnMut(&Driver) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let deadline = Instant::now() + ALLOCATION_PATIENCE;
    loop {
        RELEASER.collect();
        let may_improve = RELEASER.has_unfinished() && Instant::now() < deadline;
        match attempt(&*device.enter_relaxed()?) {
            Err(failure) if failure.code == abi::CUDA_ERROR_OUT_OF_MEMORY && may_improve => {
                std::thread::sleep(Duration::from_millis(2));
            }
            outcome => return outcome,
        }
    }
}
