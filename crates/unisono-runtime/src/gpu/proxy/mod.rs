//! How a GPU rank reaches other hosts, and ranks that have no GPU.
//!
//! A batch of calls puts one kernel on the stream. When its turn comes, it hands the batch's address
//! to the proxy through pinned memory. The proxy runs the Programs as the host would, and has that
//! kernel perform the moves. So nothing depends on how often a graph is replayed, and the proxy
//! never calls the driver, which could block behind a kernel that waits for it.

mod dispatcher;
mod service;

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use unisono_device::kernel::MoveLauncher;
use unisono_device::{PinnedMemory, PinnedRange, Stream};
use unisono_transport::{Waiter, lock};
use unisono_types::{Fingerprint, Result};

pub(super) use self::dispatcher::Dispatcher;
use self::service::Service;
use super::turns::Turns;
use crate::Choice;
use crate::host::{Batch, Engine, Job};
use crate::membership::Presence;
use crate::pool::Worker;

/// A planned batch.
pub(super) struct Order {
    jobs: Vec<Job>,
    blocks: u32,
    /// The proxy is done with its latest run.
    is_served: AtomicBool,
    _landings: Vec<Arc<PinnedMemory>>,
}

pub(super) struct Proxy {
    launcher: MoveLauncher,
    /// Only the one service locks it.
    engine: Mutex<Engine>,
    /// Kernels and calls on host buffers that are on their way, or running. A service lasts while there are any.
    expected: AtomicUsize,
    /// Calls on host buffers that the service has not picked up.
    on_host: Mutex<Vec<Batch>>,
    /// Those that kernels may point to, apart from the ones that graphs hold.
    enqueued: Mutex<VecDeque<Arc<Order>>>,
    pub(super) turns: Arc<Turns>,
    /// The board, and the outboxes.
    pinned: [PinnedRange; 2],
    presence: Arc<Presence>,
}

impl Order {
    pub(super) fn last_choice(&self) -> Option<Choice> {
        self.jobs.last().map(|job| job.plan.choice)
    }
}

impl Proxy {
    /// # Safety
    /// The kernel must not overlap another of this proxy, and a graph that it is captured in must
    /// hold the proxy and the order.
    pub(super) unsafe fn launch(
        self: &Arc<Self>,
        stream: &Stream,
        order: &Arc<Order>,
    ) -> Result<()> {
        if stream.is_capturing()? {
            // The graph may be another library's, whose replays nothing else would tell of.
            // SAFETY: the graph holds the proxy.
            unsafe {
                stream.call_on_host(Self::expect_replay, Arc::as_ptr(self).expose_provenance())
            }?;
        } else {
            let mut enqueued = lock(&self.enqueued);
            while enqueued.front().is_some_and(|order| order.is_served.load(Acquire)) {
                enqueued.pop_front();
            }
            enqueued.push_back(order.clone());
            self.expect(1)?;
        }
        // SAFETY: the caller's contract. The board stays pinned while any stream has work.
        unsafe {
            self.launcher.launch(
                stream,
                Arc::as_ptr(order).expose_provenance() as u64,
                order.blocks,
            )
        }
    }

    /// Runs calls on host buffers. They wait here for the calls on streams that were made before.
    pub(super) fn take_on(self: &Arc<Self>, batch: Batch) -> Result<()> {
        let (membership, started) = (&self.presence.0, Instant::now());
        while !self.turns.baton.is_at_rest() {
            membership.check()?;
            std::thread::sleep((started.elapsed() / 8).min(Waiter::NAP));
        }
        // Under the lock, since a service that has seen a failure takes nothing more.
        let mut on_host = lock(&self.on_host);
        membership.check()?;
        self.expect(batch.0.len())
            .map_err(|error| membership.break_down(Fingerprint::default(), error))?;
        on_host.push(batch);
        Ok(())
    }

    fn expect(self: &Arc<Self>, count: usize) -> Result<()> {
        if self.expected.fetch_add(count, AcqRel) == 0 {
            Worker::hire()?.assign(Box::new(Service::new(self.clone())));
        }
        Ok(())
    }

    extern "C" fn expect_replay(proxy: *mut c_void) {
        // SAFETY: `launch` passed a pointer from an `Arc`, which outlives the graph's runs.
        let proxy = std::mem::ManuallyDrop::new(unsafe {
            Arc::from_raw(proxy.cast::<Self>().cast_const())
        });
        if let Err(error) = proxy.expect(1) {
            proxy.presence.0.break_down(Fingerprint::default(), error);
        }
    }
}
