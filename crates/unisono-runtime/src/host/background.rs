//! Lends a rank's engine to the pool for as long as non-blocking calls are unfinished.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, Mutex};

use unisono_transport::{Plane, Watchlist, lock};
use unisono_types::Result;

use super::Batch;
use super::engine::{Engine, Tag};
use crate::membership::{Membership, Presence};
use crate::pool::Duty;

/// It outlives the communicator until its calls have ended.
pub(super) struct Shared {
    /// A worker's while `unfinished` is not 0, and the caller's otherwise.
    pub(super) engine: UnsafeCell<Engine>,
    pub(super) unfinished: AtomicUsize,
    /// Batches that the worker has not picked up.
    pub(super) waiting: Mutex<Vec<Batch>>,
    pub(super) membership: Arc<Membership>,
}

// SAFETY: `unfinished` hands the engine from one thread to the other.
unsafe impl Sync for Shared {}

/// It lasts from when `unfinished` leaves 0 until it is 0 again.
pub(super) struct Background {
    shared: Arc<Shared>,
    presence: Option<Arc<Presence>>,
    /// Calls that have been picked up and not yet handed back.
    held: usize,
    finished: Vec<(Tag, Result<()>)>,
}

impl Background {
    pub(super) fn new(shared: Arc<Shared>, presence: Arc<Presence>) -> Self {
        Self { shared, presence: Some(presence), held: 0, finished: Vec::new() }
    }
}

impl Duty for Background {
    fn owner(&self) -> (&Arc<Membership>, Plane) {
        (&self.shared.membership, self.shared.membership.host_plane())
    }

    fn turn(&mut self, is_long: bool) -> bool {
        // SAFETY: the engine is this duty's own for as long as it lasts.
        let engine = unsafe { &mut *self.shared.engine.get() };
        if self.shared.unfinished.load(Acquire) > self.held {
            for (jobs, completion) in lock(&self.shared.waiting).drain(..) {
                self.held += jobs.len();
                // SAFETY: the contract of `HostExecutor::start`.
                jobs.into_iter()
                    .for_each(|job| unsafe { engine.push(job, Some(completion.clone())) });
            }
        }
        engine.turn(is_long, &mut |tag, outcome| self.finished.push((tag, outcome)))
    }

    fn settle(&mut self) -> bool {
        let count = self.finished.len();
        self.held -= count;
        // Before anyone is told, so that their next blocking call finds the engine free.
        let goes_on = count == 0 || self.shared.unfinished.fetch_sub(count, AcqRel) > count;
        // So that a rank that waits, drops its communicator and exits has said farewell by then.
        self.presence.take_if(|_| !goes_on);
        for (completion, outcome) in self.finished.drain(..) {
            completion.expect("background calls have completions").finish_one(outcome);
        }
        goes_on
    }

    fn watch(&self, list: &mut Watchlist) {
        // SAFETY: as in `turn`.
        unsafe { &*self.shared.engine.get() }.watch(list);
    }
}
