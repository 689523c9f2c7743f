//! What `UNISONO_TEST_LOCKSTEP` changes, so that ranks in one process can run under a memory checker.
//!
//! There a kernel knows only the memory that existed at its launch, and a rank that waits for its
//! stream also waits for kernels on other streams. So ranks allocate together, and wait together.

use std::cell::{Cell, OnceCell};

use unisono::Communicator;

use super::{Member, TIMEOUT};

pub(super) fn is_asked_for() -> bool {
    std::env::var_os("UNISONO_TEST_LOCKSTEP").is_some()
}

#[derive(Default)]
pub(super) struct Lockstep {
    pub is_on: Cell<bool>,
    /// One of its own, so that the latest algorithm stays that of the call under test.
    pacemaker: OnceCell<Communicator>,
}

impl Member {
    /// Runs `body` once all ranks have issued their calls, and before any issues another.
    pub(crate) fn together<T>(&self, body: impl FnOnce() -> T) -> T {
        self.keep_step();
        let result = self.alone(body);
        self.keep_step();
        result
    }

    /// Runs `body`, in which the ranks need not make the same buffers and calls.
    pub(crate) fn alone<T>(&self, body: impl FnOnce() -> T) -> T {
        let was_on = self.lockstep.is_on.replace(false);
        let result = body();
        self.lockstep.is_on.set(was_on);
        result
    }

    fn keep_step(&self) {
        if self.lockstep.is_on.get() {
            let builder = || Communicator::builder().timeout(6 * TIMEOUT);
            let join = || builder().join(&self.new_id(), self.rank, self.ranks).unwrap();
            self.lockstep.pacemaker.get_or_init(join).barrier().unwrap();
        }
    }
}
