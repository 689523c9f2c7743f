//! The pool's side of a proxy: it waits for kernels to start, and serves their orders.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Release};
use std::time::Duration;

use unisono_transport::{Plane, Watchlist, lock, spawn_quietly};

use super::{Order, Proxy};
use crate::membership::Membership;
use crate::pool::Duty;

/// A kernel wakes nobody when it starts, and may be far back in its stream.
const LONGEST_NAP: Duration = Duration::from_micros(200);

pub(super) struct Service {
    /// Taken only by `drop`.
    proxy: Option<Arc<Proxy>>,
    /// The address of the order that is being served.
    order: Option<usize>,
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
        (&self.proxy().presence.0, Plane::Device)
    }

    fn turn(&mut self, is_long: bool) -> bool {
        let Self { proxy: Some(proxy), order, served } = self else { return false };
        // SAFETY: a request is the address of an order that the proxy keeps until it is served.
        let order_at = |address| unsafe { &*std::ptr::with_exposed_provenance::<Order>(address) };
        let mut engine = lock(&proxy.engine);
        if order.is_none() {
            *order = engine.gpu().and_then(|gpu| gpu.queue.take_request()).map(|it| it as usize);
            let Some(address) = *order else { return proxy.presence.0.board().has_failed() };
            // SAFETY: the kernel keeps the buffers from other use until it is told to finish.
            order_at(address).jobs.iter().for_each(|job| unsafe { engine.push(job.clone(), None) });
        }
        // A failure is on the board, where the kernel and the stream's owner find it.
        let moved = engine.turn(is_long, &mut |_, _| {});
        if let Some(address) = order.take_if(|_| !engine.is_busy()) {
            engine.gpu().into_iter().for_each(|gpu| gpu.queue.finish());
            order_at(address).is_served.store(true, Release);
            *served += 1;
            return true;
        }
        moved
    }

    fn settle(&mut self) -> bool {
        // No kernel needs anything more then. The count stays up, so no other service is started.
        if self.order.is_none() && self.proxy().presence.0.board().has_failed() {
            return false;
        }
        let served = std::mem::take(&mut self.served);
        served == 0 || self.proxy().expected.fetch_sub(served, AcqRel) > served
    }

    fn watch(&self, list: &mut Watchlist) {
        match self.order {
            Some(_) => lock(&self.proxy().engine).watch(list),
            None => list.unwatched(LONGEST_NAP),
        }
    }
}

impl Drop for Service {
    /// Freeing a proxy calls the driver, which a thread that serves other kernels must never do.
    fn drop(&mut self) {
        if let Some(last) = self.proxy.take().and_then(Arc::into_inner) {
            let last = std::mem::ManuallyDrop::new(last);
            // Without a thread the rank never leaves, which costs peers a timeout but no data.
            let _ = spawn_quietly("unisono-leave", move || {
                drop(std::mem::ManuallyDrop::into_inner(last))
            });
        }
    }
}
