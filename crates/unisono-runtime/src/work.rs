//! Calls that are planned, and the ways to run them.

use std::sync::Arc;

use unisono_transport::Waiter;
use unisono_types::{Error, Result};

use crate::enqueuing::{OnStream, enqueue_together};
use crate::failure::SharedFate;
use crate::gpu::Batch;
use crate::host::{HostExecutor, Job};
use crate::island::Commission;
use crate::{Communicator, Ticket};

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
        Ok(Ticket::on_gpu(event, self.communicator.membership.clone()))
    }
}
