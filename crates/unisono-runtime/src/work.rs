//! Calls that are planned, and calls that are under way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use unisono_device::Event;
use unisono_transport::Waiter;
use unisono_types::{Error, Result};

use crate::Communicator;
use crate::failure::SharedFate;
use crate::gpu::Batch;
use crate::host::{Completion, HostExecutor, Job};
use crate::membership::Membership;

#[expect(clippy::large_enum_variant, reason = "a box would cost every GPU call an allocation")]
pub(crate) enum Work {
    Host(Vec<Job>),
    Gpu(Batch),
}

/// Calls that have been checked and planned. Nothing has been sent.
pub struct Prepared<'a> {
    pub(crate) communicator: &'a Communicator,
    pub(crate) work: Work,
}

impl Prepared<'_> {
    /// Runs them if they are on host buffers, or enqueues them.
    ///
    /// # Safety
    /// Their buffers must be valid, and free of other use, until they have ended.
    pub unsafe fn run(self) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match self.work {
                Work::Host(jobs) => self.communicator.host.run_all(jobs),
                Work::Gpu(batch) => batch.enqueue(),
            }
        }
    }

    /// As [`Self::run`], for the calls of several communicators that depend on each other. One
    /// failure does not hold back the rest, since those already issued wait for them, but see
    /// [`SharedFate`].
    ///
    /// # Safety
    /// As for [`Self::run`], and no two may be of the same communicator.
    pub unsafe fn run_together(all: Vec<Self>) -> Result<()> {
        let (mut outcome, mut on_host, mut on_gpus) = (Ok(()), Vec::new(), Vec::new());
        for Self { communicator, work } in all {
            match work {
                Work::Host(jobs) => on_host.push((&communicator.host, jobs)),
                Work::Gpu(batch) => on_gpus.push(batch),
            }
        }
        // In turns, since the driver blocks once a stream is far ahead of the ranks that it awaits.
        for step in 0..on_gpus.iter().map(Batch::steps).max().unwrap_or(0) {
            for batch in on_gpus.iter().filter(|batch| step < batch.steps()) {
                // SAFETY: the caller's contract.
                outcome = outcome.and(unsafe { batch.enqueue_steps(step..step + 1) });
            }
        }
        if on_host
            .iter()
            .all(|(executor, jobs)| executor.is_idle() && jobs.iter().all(Job::is_brief))
        {
            // SAFETY: the caller's contract.
            return outcome.and(unsafe { HostExecutor::run_together(on_host) });
        }
        let memberships: Vec<_> =
            on_host.iter().map(|(executor, _)| executor.membership()).collect();
        // SAFETY: all that start are waited for below.
        let started: Vec<_> =
            on_host.into_iter().map(|(executor, jobs)| unsafe { executor.start(jobs) }).collect();
        let mut fate = SharedFate::default();
        let is_running = |index: &usize| started[*index].as_ref().is_ok_and(|it| !it.is_done());
        while let Some(Ok(running)) = (0..started.len()).find(is_running).map(|it| &started[it]) {
            running.wait_for(Waiter::NAP);
            let failure = memberships.iter().find_map(|it| it.check().err());
            fate.share(
                failure.as_ref(),
                (0..started.len()).filter(is_running).map(|it| memberships[it]),
            );
        }
        // The cause first, and not what has followed from it.
        let outcome = fate.cause().map_or(outcome, Err);
        started.into_iter().map(|completion| completion?.wait()).fold(outcome, Result::and)
    }

    /// Starts them in the background.
    ///
    /// # Safety
    /// Their buffers must be valid, and free of other use, until the ticket is done.
    pub unsafe fn start(self) -> Result<Ticket> {
        let batch = match self.work {
            Work::Host(jobs) => {
                // SAFETY: the caller's contract.
                let completion = unsafe { self.communicator.host.start(jobs)? };
                return Ok(Ticket::of(completion));
            }
            Work::Gpu(batch) => batch,
        };
        if batch.stream().is_capturing()? {
            return Err(Error::invalid_argument(
                "a call cannot be waited for while its stream is captured; use the plain call",
            ));
        }
        // SAFETY: the caller's contract.
        unsafe { batch.enqueue()? };
        let event = Arc::new(batch.stream().record()?);
        Ok(Ticket(State::Gpu(event, self.communicator.membership.clone())))
    }
}

/// Calls that are under way.
#[derive(Clone)]
pub struct Ticket(State);

#[derive(Clone)]
enum State {
    Host(Arc<Completion>),
    Gpu(Arc<Event>, Arc<Membership>),
}

impl Ticket {
    pub(crate) fn of(completion: Arc<Completion>) -> Self {
        Self(State::Host(completion))
    }

    /// Returns whether it is done, as soon as it is or after about `limit`.
    pub fn wait_for(&self, limit: Duration) -> bool {
        if let State::Host(completion) = &self.0 {
            return completion.wait_for(limit);
        }
        let started = Instant::now();
        while !self.is_done() && started.elapsed() < limit {
            match started.elapsed() {
                brief if brief < Duration::from_millis(1) => std::thread::yield_now(),
                waited => std::thread::sleep(waited / 16),
            }
        }
        self.is_done()
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn is_done(&self) -> bool {
        match &self.0 {
            State::Host(completion) => completion.is_done(),
            State::Gpu(event, _) => event.is_done().unwrap_or(true),
        }
    }

    /// Waits for all the calls to end.
    pub fn wait(&self) -> Result<()> {
        match &self.0 {
            State::Host(completion) => completion.wait(),
            State::Gpu(event, membership) => event.wait().and_then(|()| membership.check()),
        }
    }
}
