//! Waiting for calls that are under way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use unisono_device::{Event, Marker};
use unisono_transport::Waiter;
use unisono_types::Result;

use crate::host::Completion;
use crate::membership::Membership;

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

    pub(crate) fn on_gpu(event: Arc<Event>, membership: Arc<Membership>) -> Self {
        Self(State::Gpu(event, membership))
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
