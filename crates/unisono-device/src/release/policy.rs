//! When it is safe to give resources back to the driver.
//!
//! Freeing, unmapping and unregistering block while any kernel is resident, and that kernel may be
//! waiting for the very thread that frees. So releases are queued, and run only at a moment when
//! every known stream is idle, behind a gate that keeps new work out. The same rule protects memory
//! that a peer's kernel may still touch after a failed call.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, TryLockError};

use crate::lock;

thread_local! {
    static ABSTAINS: Cell<bool> = const { Cell::new(false) };
}

/// Keeps this thread from ever running releases.
pub(crate) fn abstain() {
    ABSTAINS.set(true);
}

/// What a stream is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    /// It has unfinished work, or is capturing.
    Busy,
    /// It has nothing to do at present.
    Idle,
    /// It was dropped, and its work has finished.
    Gone,
}

/// A stream, as the policy sees it.
pub(crate) trait Watched: Send + Sync {
    /// Must neither block nor call the `Releaser`.
    fn activity(&self) -> Activity;
}

struct Retired {
    release: Box<dyn FnOnce() + Send>,
    dependents: Box<dyn Send>,
}

/// The queue of releases, and the streams that hold it up.
pub(crate) struct Releaser {
    gate: RwLock<()>,
    streams: Mutex<Vec<Arc<dyn Watched>>>,
    queue: Mutex<Vec<Retired>>,
    /// Releases that are queued or running. Only a hint, hence relaxed: the locks order the data.
    unfinished: AtomicUsize,
}

impl Releaser {
    pub(crate) const fn new() -> Self {
        Self {
            gate: RwLock::new(()),
            streams: Mutex::new(Vec::new()),
            queue: Mutex::new(Vec::new()),
            unfinished: AtomicUsize::new(0),
        }
    }

    /// Makes releases wait for `stream`, until it reports that it is gone.
    pub(crate) fn watch(&self, stream: Arc<dyn Watched>) {
        lock(&self.streams).push(stream);
    }

    /// To be held while work is put on a stream. No writer ever waits, so this may be nested.
    pub(crate) fn admit(&self) -> RwLockReadGuard<'_, ()> {
        self.gate.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `release` at the next quiet moment, which may be now, and then drops `dependents`.
    /// They are dropped with the gate open, so they may use streams and retire more.
    pub(crate) fn retire(
        &self,
        release: impl FnOnce() + Send + 'static,
        dependents: impl Send + 'static,
    ) {
        self.unfinished.fetch_add(1, Ordering::Relaxed);
        let retired = Retired { release: Box::new(release), dependents: Box::new(dependents) };
        lock(&self.queue).push(retired);
        self.collect();
    }

    pub(crate) fn has_unfinished(&self) -> bool {
        self.unfinished.load(Ordering::Relaxed) != 0
    }

    /// Runs the queued releases if this is a quiet moment. It never waits for one.
    pub(crate) fn collect(&self) {
        while self.has_unfinished() && !ABSTAINS.get() {
            let dependents = self.release_queued();
            if dependents.is_empty() {
                break;
            }
        }
    }

    fn release_queued(&self) -> Vec<Box<dyn Send>> {
        let _closed = match self.gate.try_write() {
            Ok(closed) => closed,
            Err(TryLockError::Poisoned(closed)) => closed.into_inner(),
            Err(TryLockError::WouldBlock) => return Vec::new(),
        };
        // What is retired after this line may be used by work that the survey does not see.
        let due = lock(&self.queue).len();
        if !self.all_streams_idle() {
            return Vec::new();
        }
        let batch: Vec<_> = lock(&self.queue).drain(..due).collect();
        self.run(batch)
    }

    fn run(&self, batch: Vec<Retired>) -> Vec<Box<dyn Send>> {
        let run = |Retired { release, dependents }| {
            release();
            self.unfinished.fetch_sub(1, Ordering::Relaxed);
            dependents
        };
        batch.into_iter().map(run).collect()
    }

    /// Asks every stream, even after a busy one, so that those that are gone never pile up.
    fn all_streams_idle(&self) -> bool {
        let mut idle = true;
        lock(&self.streams).retain(|stream| {
            let activity = stream.activity();
            idle &= activity != Activity::Busy;
            activity != Activity::Gone
        });
        idle
    }
}

#[cfg(test)]
mod tests;
