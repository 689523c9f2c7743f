//! The pool's side of a proxy: it waits for kernels to start, and serves their orders.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Release};
use std::time::Duration;

use unisono_transport::{Plane, Watchlist, lock};

use super::{Order, Proxy};
use crate::leaving;
use crate::membership::Membership;
use crate::pool::Duty;

/// A kernel wakes nobody when it starts, and may be far back in its stream.
const LONGEST_NAP: Duration = Duration::from_micros(200);

pub(super) struct Service {
    /// Taken only by `drop`.
    proxy: Option<Arc<Proxy>>,
    /// The address of the order that is being served, and how many of its calls are left.
    order: Option<(usize, usize)>,
    served: usize,
}

impl Service {
    pub(super) fn new(proxy: Arc<Proxy>) -> Self {
        Self { proxy: Some(proxy), order: None, served: 0 }
    }

    fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().expect("it is not being dropped")
    }
}

impl Duty for Service {
    fn owner(&self) -> (&Arc<Membership>, Plane) {
        (&self.proxy().presence.0, self.proxy().presence.0.proxy_plane())
    }

    fn turn(&mut self, is_long: bool) -> bool {
        let Self { proxy: Some(proxy), order, served } = self else { return false };
        // SAFETY: a request is the address of an order that the proxy keeps until it is served.
        let order_at = |address| unsafe { &*std::ptr::with_exposed_provenance::<Order>(address) };
        let mut engine = lock(&proxy.engine);
        let gpu = engine.gpu().filter(|_| order.is_none());
        let request = gpu.and_then(|gpu| gpu.queue.take_request()).map(|it| it as usize);
        // These were made before the request's calls, or they would still be waiting for them.
        for (jobs, completion) in lock(&proxy.on_host).drain(..) {
            // SAFETY: the contract of `HostExecutor::start`.
            jobs.into_iter().for_each(|job| unsafe { engine.push(job, Some(completion.clone())) });
        }
        if let Some(address) = request {
            let jobs = &order_at(address).jobs;
            // SAFETY: the kernel keeps the buffers from other use until it is told to finish.
            jobs.iter().for_each(|job| unsafe { engine.push(job.clone(), None) });
            *order = Some((address, jobs.len()));
        }
        let moved = engine.turn(is_long, &mut |tag, outcome| match tag {
            Some(completion) => {
                completion.finish_one(outcome);
                *served += 1;
            }
            // A failure is on the board, where the kernel and the stream's owner find it.
            None => order.iter_mut().for_each(|(_, left)| *left -= 1),
        });
        if let Some((address, _)) = order.take_if(|(_, left)| *left == 0) {
            // First, since a graph may let go of the order as soon as its kernel has ended.
            order_at(address).is_served.store(true, Release);
            engine.gpu().into_iter().for_each(|gpu| gpu.queue.finish());
            *served += 1;
        }
        moved || *served > 0 || proxy.presence.0.board().has_failed()
    }

    fn settle(&mut self) -> bool {
        let (served, proxy) = (std::mem::take(&mut self.served), self.proxy());
        // No kernel needs anything more then. The count stays up, so no other service is started.
        if proxy.presence.0.board().has_failed() {
            let is_awaited = !lock(&proxy.on_host).is_empty();
            return is_awaited || lock(&proxy.engine).is_busy();
        }
        served == 0 || proxy.expected.fetch_sub(served, AcqRel) > served
    }

    fn watch(&self, list: &mut Watchlist) {
        lock(&self.proxy().engine).watch(list);
        if self.order.is_none() || self.proxy().presence.0.proxy_serves_host() {
            list.unwatched(LONGEST_NAP);
        }
    }
}

impl Drop for Service {
    /// Freeing a proxy calls the driver, which a thread that serves other kernels must never do.
    fn drop(&mut self) {
        if let Some(last) = self.proxy.take().and_then(Arc::into_inner) {
            leaving::in_background(move || drop(last));
        }
    }
}
