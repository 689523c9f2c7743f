//! Calls that are planned, and calls that are under way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use unisono_device::{Event, Marker};
use unisono_transport::Waiter;
use unisono_types::{Error, Result};

use crate::Communicator;
use crate::enqueuing::{OnStream, enqueue_together};
use crate::failure::SharedFate;
use crate::gpu::Batch;
use crate::host::{Completion, HostExecutor, Job};
use crate::island::Commission;
use crate::membership::Membership;

pub(crate) const CAPTURED: &str =
    "a call cannot be waited for while its stream is captured; use the plain call";

pub(crate) enum Work<'a> {
    Host(Vec<Job>),
    Gpu(Batch),
    Island(Commission<'a>),
}

/// Calls that have been checked and planned. Nothing has been sent.
pub struct Prepared<'a> {
    pub(crate) communicator: &'a Communicator,
    pub(crate) work: Work<'a>,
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
                Work::Island(commission) => commission.run(),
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
        let (mut on_host, mut on_streams, mut started) = (Vec::new(), Vec::new(), Vec::new());
        for Self { communicator, work } in all {
            match work {
                Work::Host(jobs) => on_host.push((&communicator.host, jobs)),
                Work::Gpu(batch) => on_streams.push(OnStream::Kernels(batch)),
                Work::Island(it) if it.is_on_device() => {
                    on_streams.push(OnStream::Island(Some(it)))
                }
                Work::Island(commission) => {
                    // SAFETY: all that start are waited for below.
                    started.push((&*communicator.membership, unsafe { commission.start() }))
                }
            }
        }
        // SAFETY: the caller's contract.
        let outcome = unsafe { enqueue_together(on_streams) };
        if started.is_empty()
            && on_host
                .iter()
                .all(|(executor, jobs)| executor.is_idle() && jobs.iter().all(Job::is_brief))
        {
            // SAFETY: the caller's contract.
            return outcome.and(unsafe { HostExecutor::run_together(on_host) });
        }
        for (executor, jobs) in on_host {
            // SAFETY: all that start are waited for below.
            started.push((executor.membership(), unsafe { executor.start(jobs) }.map(Ticket::of)));
        }
        let mut fate = SharedFate::default();
        let running = || started.iter().filter(|it| it.1.as_ref().is_ok_and(|it| !it.is_done()));
        while let Some((_, Ok(ticket))) = running().next() {
            ticket.wait_for(Waiter::NAP);
            let failure = started.iter().find_map(|it| it.0.check().err());
            fate.share(failure.as_ref(), running().map(|it| it.0));
        }
        // The cause first, and not what has followed from it.
        let outcome = fate.cause().map_or(outcome, Err);
        started.into_iter().map(|(_, ticket)| ticket?.wait()).fold(outcome, Result::and)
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
            // SAFETY: the caller's contract.
            Work::Island(commission) => return unsafe { commission.start() },
        };
        if batch.stream().is_capturing()? {
            return Err(Error::invalid_argument(CAPTURED));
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
    Accelerator(Arc<dyn Marker>, Arc<Membership>),
}

impl Ticket {
    pub(crate) fn of(completion: Arc<Completion>) -> Self {
        Self(State::Host(completion))
    }

    pub(crate) fn at(marker: Arc<dyn Marker>, membership: Arc<Membership>) -> Self {
        Self(State::Accelerator(marker, membership))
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
            State::Accelerator(marker, _) => marker.is_reached().unwrap_or(true),
        }
    }

    /// Waits for all the calls to end.
    pub fn wait(&self) -> Result<()> {
        match &self.0 {
            State::Host(completion) => completion.wait(),
            State::Gpu(event, membership) => event.wait().and_then(|()| membership.check()),
            State::Accelerator(marker, membership) => {
                while !self.wait_for(Waiter::NAP) {
                    crate::interruption::allow();
                }
                marker.is_reached().and_then(|_| membership.check())
            }
        }
    }
}
