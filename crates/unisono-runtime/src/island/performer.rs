//! Carries out the acts of orders: on a device's streams, or on a thread that stands in for them.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use unisono_compute::{Simd, Target};
use unisono_device::{DeviceRuntime, ExitDelay, Marker, RawStream};
use unisono_transport::{Waiter, lock, spawn_quietly};
use unisono_types::{Error, Result};

use super::order::Order;
use super::post::Post;
use super::script::Act;
use super::workspace::Workspaces;
use crate::leaving;

pub(super) enum Performer {
    Device(Streams),
    /// `None` once it has retired.
    Host(Option<Sender<(Arc<Post>, Arc<Order>)>>),
}

pub(super) struct Streams {
    device: Arc<dyn DeviceRuntime>,
    /// The end of the latest order that is in no graph, and its stream.
    latest: Mutex<Option<(RawStream, Arc<dyn Marker>)>>,
    is_in_graphs: AtomicBool,
}

/// What a graph points to. Nothing tells when that is gone, so it is never freed.
struct Captured {
    post: Weak<Post>,
    order: Arc<Order>,
}

impl Performer {
    pub(super) fn new(device: Option<Arc<dyn DeviceRuntime>>) -> Result<Self> {
        if let Some(device) = device {
            let (latest, is_in_graphs) = Default::default();
            return Ok(Self::Device(Streams { device, latest, is_in_graphs }));
        }
        let (orders, arrivals) = mpsc::channel();
        let work =
            move || arrivals.into_iter().for_each(|(post, order)| perform_on_host(post, order));
        spawn_quietly("unisono-island", work)
            .map_err(|cause| Error::system("start a thread", cause))?;
        Ok(Self::Host(Some(orders)))
    }

    pub(super) fn device(&self) -> Option<&Arc<dyn DeviceRuntime>> {
        if let Self::Device(streams) = self { Some(&streams.device) } else { None }
    }

    fn latest(&self) -> Option<Arc<dyn Marker>> {
        let Self::Device(streams) = self else { return None };
        lock(&streams.latest).as_ref().map(|(_, marker)| marker.clone())
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.latest().is_none_or(|marker| is_passed(&*marker))
    }

    pub(super) fn is_in_graphs(&self) -> bool {
        matches!(self, Self::Device(streams) if streams.is_in_graphs.load(Acquire))
    }

    /// Returns the end of the order, if that is on a stream that is not being captured.
    ///
    /// # Safety
    /// The order's buffers must be valid until it has ended, and the stream until this returns.
    pub(super) unsafe fn issue(
        &self,
        post: &Arc<Post>,
        order: Order,
        stream: Option<RawStream>,
    ) -> Result<Option<Arc<dyn Marker>>> {
        let order = Arc::new(order);
        match (self, stream) {
            (Self::Device(streams), Some(stream)) => {
                // SAFETY: the caller's contract.
                let outcome = unsafe { streams.enqueue(post, order, stream) };
                outcome.map_err(|error| post.break_down(&error))
            }
            (Self::Host(Some(orders)), _) if order.workspace.is_some() => {
                let gone = |_| Error::system("go on with a call", "its thread has ended");
                orders.send((post.clone(), order)).map(|()| None).map_err(gone)
            }
            // SAFETY: the caller's contract.
            _ => unsafe { post.begin(order) }.map(|()| None),
        }
    }

    /// Ends the library and frees the memory once no order needs them: here if none does now, and
    /// never on a thread that others wait for, since both may wait for the device.
    pub(super) fn retire(&mut self, post: Arc<Post>, workspaces: Workspaces) {
        let (latest, performer) = (self.latest(), std::mem::replace(self, Self::Host(None)));
        if post.membership().check_process().is_err() {
            return std::mem::forget((latest, performer, post, workspaces));
        }
        // The escort may have yet to notice that all is over.
        let started = Instant::now();
        while !post.is_idle() && performer.is_at_rest() && started.elapsed() < 2 * Waiter::NAP {
            nap(started);
        }
        let is_idle = post.is_idle() && performer.is_at_rest() && post.membership().check().is_ok();
        // A library on the host may be stuck in a call for good, and MPI has its own way to end.
        let delay = performer.device().map(|_| ExitDelay::begin());
        let dispose = move || {
            let started = Instant::now();
            while Arc::strong_count(&post) > 1 || latest.as_deref().is_some_and(|it| !is_passed(it))
            {
                nap(started);
            }
            if post.membership().check().is_err() {
                post.library().into_iter().for_each(|it| it.island.abort());
            }
            drop((post, workspaces, delay));
        };
        drop(performer);
        if is_idle {
            dispose();
        } else {
            leaving::in_background(dispose);
        }
    }
}

impl Streams {
    /// # Safety
    /// As for [`Performer::issue`].
    unsafe fn enqueue(
        &self,
        post: &Arc<Post>,
        order: Arc<Order>,
        stream: RawStream,
    ) -> Result<Option<Arc<dyn Marker>>> {
        let (device, mut latest) = (&*self.device, lock(&self.latest));
        // SAFETY: the caller's contract. The callbacks' data lasts until they have run.
        unsafe {
            let is_capturing = device.is_capturing(stream)?;
            if is_capturing {
                let (post, order) = (Arc::downgrade(post), order.clone());
                let captured = Box::into_raw(Box::new(Captured { post, order }));
                self.is_in_graphs.store(true, Release);
                device.call_on_host(stream, begin_replay, captured.expose_provenance())?;
            } else {
                if let Some((_, marker)) = latest.as_ref().filter(|it| it.0 != stream) {
                    marker.precede(stream)?;
                }
                let data = Box::into_raw(Box::new((post.clone(), order.clone())));
                let outcome = device.call_on_host(stream, begin_once, data.expose_provenance());
                outcome.inspect_err(|_| drop(Box::from_raw(data)))?;
            }
            let outcome = order.acts.iter().try_for_each(|act| match *act {
                Act::Library(ref calls) => library(post).perform(calls, stream),
                Act::Copy { direction, to, from, bytes } => {
                    device.copy(stream, direction, to, from, bytes)
                }
                Act::Post { word, value } => device.post(stream, word, value),
                Act::Hold { word, least } => device.hold(stream, word, least),
            });
            if is_capturing {
                return outcome.map(|()| None);
            }
            // Also after an error, since the acts before it need their memory.
            let marker: Arc<dyn Marker> = device.mark(stream)?.into();
            *latest = Some((stream, marker.clone()));
            outcome.map(|()| Some(marker))
        }
    }
}

extern "C" fn begin_once(data: *mut c_void) {
    // SAFETY: `enqueue` gave up this box, and the stream keeps the buffers from other use.
    unsafe {
        let (post, order) = *Box::from_raw(data.cast::<(Arc<Post>, Arc<Order>)>());
        // A failure is on the board, where the stream's owner finds it.
        let _ = post.begin(order);
    }
}

extern "C" fn begin_replay(data: *mut c_void) {
    // SAFETY: `enqueue` leaked it, and the stream keeps the buffers from other use.
    unsafe {
        let Captured { post, order } = &*data.cast::<Captured>();
        match post.upgrade() {
            Some(post) => _ = post.begin(order.clone()),
            None => order.release(),
        }
    }
}

fn perform_on_host(post: Arc<Post>, order: Arc<Order>) {
    post.performer.get_or_init(std::thread::current);
    // SAFETY: the contract of `Performer::issue`. Words are in the order's workspace.
    unsafe {
        if let Err(error) = post.begin(order.clone()) {
            return order.completion.iter().for_each(|it| it.finish_one(Err(error.clone())));
        }
        let word = |address| AtomicU64::from_ptr(std::ptr::with_exposed_provenance_mut(address));
        let mut is_well = true;
        for (index, act) in order.acts.iter().enumerate() {
            // The last two end the order.
            is_well &= !post.membership().board().has_failed();
            match *act {
                _ if !is_well && index + 2 < order.acts.len() => {}
                Act::Library(ref calls) => {
                    let outcome = library(&post).perform(calls, RawStream::default());
                    is_well = outcome.map_err(|error| post.complain(error)).is_ok();
                }
                Act::Copy { to, from, bytes, .. } => {
                    let [to, from] = [to, from].map(std::ptr::with_exposed_provenance_mut::<u8>);
                    let to = Target { address: to, wide: false, streaming: false };
                    let simd = post.membership().settings.simd.unwrap_or_else(Simd::best);
                    unisono_compute::copy(simd, from, &[to], bytes);
                }
                Act::Post { word: address, value } => {
                    word(address).store(value, Release);
                    post.wake();
                }
                Act::Hold { word: address, least } => {
                    while word(address).load(Acquire) < least {
                        std::thread::park_timeout(Waiter::NAP);
                    }
                }
            }
        }
    }
}

fn library(post: &Post) -> &dyn unisono_device::Island {
    &*post.library().expect("only a rank with a library has acts for one").island
}

/// A device that cannot say will do no more work either.
fn is_passed(marker: &dyn Marker) -> bool {
    marker.is_reached().unwrap_or(true)
}

pub(super) fn nap(started: Instant) {
    crate::interruption::allow();
    std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_micros(10), Waiter::NAP));
}
