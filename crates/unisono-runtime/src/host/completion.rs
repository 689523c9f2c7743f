//! Tells waiting threads that a batch of calls has ended.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Condvar, Mutex, OnceLock};
use std::time::Duration;

use unisono_transport::{Creator, Waiter, lock};
use unisono_types::{Error, Result};

use crate::failure::check_process;

/// A short call ends sooner than a thread could fall asleep and wake.
const YIELDS: usize = 50;

pub(crate) struct Completion {
    creator: Creator,
    remaining: AtomicUsize,
    error: OnceLock<Error>,
    sleepers: Mutex<()>,
    ended: Condvar,
}

impl Completion {
    pub(crate) fn new(calls: usize) -> Self {
        Self {
            creator: Creator::current(),
            remaining: calls.into(),
            error: OnceLock::new(),
            sleepers: Mutex::new(()),
            ended: Condvar::new(),
        }
    }

    pub(crate) fn finish_one(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            let _ = self.error.set(error);
        }
        // Pairs with the load in `is_done`.
        if self.remaining.fetch_sub(1, AcqRel) == 1 {
            drop(self.sleepers.lock());
            self.ended.notify_all();
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.remaining.load(Acquire) == 0 || !self.creator.is_current()
    }

    /// Returns whether it is done, as soon as it is or after `limit`.
    pub(crate) fn wait_for(&self, limit: Duration) -> bool {
        (0..YIELDS).take_while(|_| !self.is_done()).for_each(|_| std::thread::yield_now());
        if !self.is_done() {
            drop(self.ended.wait_timeout_while(lock(&self.sleepers), limit, |()| !self.is_done()));
        }
        self.is_done()
    }

    /// It needs no deadline of its own: each of the calls has one.
    pub(crate) fn wait(&self) -> Result<()> {
        // A forked child has no thread that would end the calls.
        check_process(self.creator)?;
        while !self.wait_for(Waiter::NAP) {
            crate::interruption::allow();
        }
        self.error.get().cloned().map_or(Ok(()), Err)
    }
}
