//! Ordered queues of GPU work.

mod baton;
mod event;
mod foreign_graph;
mod graph;
mod observers;
mod queue;
mod transfer;

use std::ffi::{c_uint, c_void};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use event::Event;
pub use graph::Graph;
pub use observers::Observer;
use observers::Observers;
use queue::Queue;
use unisono_types::{Error, Result};

pub use self::baton::Baton;
use crate::cuda::Driver;
use crate::cuda::abi::{self, Handle};
use crate::release::{self, RELEASER};
use crate::table::Failure;
use crate::{Device, lock};

/// How many stream waits go to the driver in one call, which takes at most 255.
const WAIT_BATCH: usize = 32;

/// A queue of work on one GPU. Clones are the same stream.
#[derive(Clone)]
pub struct Stream(Arc<Shared>);

struct Shared {
    queue: Arc<Queue>,
    tenure: Tenure,
    ledger: Mutex<Ledger>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tenure {
    Owned,
    /// Someone else's, for as long as we like.
    Wrapped,
    /// Someone else's, for one call. Only the batons that have passed it know of its work.
    Borrowed,
}

#[derive(Default)]
struct Ledger {
    observers: Observers,
    /// Present during one of our own captures.
    captured: Option<graph::Captured>,
}

impl Stream {
    pub(crate) fn create(device: &Device) -> Result<Self> {
        let mut handle = Handle::NULL;
        // SAFETY: the pointer is valid.
        unsafe {
            device.enter_relaxed()?.cuStreamCreate(&mut handle, abi::CU_STREAM_NON_BLOCKING)
        }?;
        Ok(Self::new(device, handle, Tenure::Owned))
    }

    /// Wraps a `CUstream` that someone else owns. Observers belong to the wrapper and its clones.
    ///
    /// # Safety
    /// `raw` is a stream of `device`'s primary context (null for the default stream), and stays
    /// valid until the last clone has dropped. Any thread may query it until then.
    pub unsafe fn from_raw(device: &Device, raw: *mut c_void) -> Self {
        Self::new(device, Handle(raw), Tenure::Wrapped)
    }

    /// As [`Self::from_raw`], but cheap enough to do for every call, so that the owner is free to
    /// destroy the stream afterwards. All work on it must go through a [`Baton`].
    ///
    /// # Safety
    /// As for [`Self::from_raw`].
    pub unsafe fn borrow_raw(device: &Device, raw: *mut c_void) -> Self {
        Self::new(device, Handle(raw), Tenure::Borrowed)
    }

    fn new(device: &Device, handle: Handle, tenure: Tenure) -> Self {
        let queue = Arc::new(Queue::new(device, handle));
        if tenure != Tenure::Borrowed {
            RELEASER.watch(queue.clone());
        }
        Self(Arc::new(Shared { queue, tenure, ledger: Mutex::default() }))
    }

    /// The `CUstream`.
    pub fn as_raw(&self) -> *mut c_void {
        self.handle().0
    }

    /// The GPU that it runs on.
    pub fn device(&self) -> &Device {
        &self.0.queue.device
    }

    /// Whether its work is being captured into a graph, by us or by anyone else.
    pub fn is_capturing(&self) -> Result<bool> {
        Ok(self.0.queue.is_capturing()?)
    }

    /// Keeps `observer` alive until the work so far is done, and has `synchronize` ask for its
    /// status. Call this after enqueuing the work.
    pub fn observe(&self, observer: &Arc<dyn Observer>) {
        match &mut *lock(&self.0.ledger) {
            Ledger { captured: Some(captured), .. } => captured.observers.register(observer),
            Ledger { observers, .. } => observers.register(observer),
        }
    }

    /// Waits for the work so far, and returns the first failure among its observers.
    pub fn synchronize(&self) -> Result<()> {
        self.refuse_in_capture("wait for")?;
        let observers = lock(&self.0.ledger).observers.snapshot();
        self.drain()?;
        let status = observers.iter().try_for_each(|observer| observer.status());
        lock(&self.0.ledger).observers.forget(&observers);
        drop(observers);
        RELEASER.collect();
        status
    }

    /// Holds later work until each 32-bit word has reached its value. The comparison is cyclic,
    /// `(word - value) as i32 >= 0`, and the wait has no deadline.
    ///
    /// # Safety
    /// Each address is a word that the device can read whenever the wait runs.
    pub unsafe fn wait_until_at_least(&self, conditions: &[(u64, u32)]) -> Result<()> {
        for conditions in conditions.chunks(WAIT_BATCH) {
            let mut waits = [abi::WaitValue::default(); WAIT_BATCH];
            for (wait, &(address, value)) in waits.iter_mut().zip(conditions) {
                wait.operation = abi::CU_STREAM_MEM_OP_WAIT_VALUE_32;
                wait.flags = abi::CU_STREAM_WAIT_VALUE_GEQ;
                (wait.address, wait.value) = (address, value);
            }
            // SAFETY: the driver copies the entries, and the caller vouches for their addresses.
            self.enqueue(|cuda, stream| unsafe {
                cuda.cuStreamBatchMemOp_v2(
                    stream,
                    conditions.len() as c_uint,
                    waits.as_mut_ptr(),
                    0,
                )
            })?;
        }
        Ok(())
    }

    /// Has a thread of the driver call `callback` with `data` after the work so far, and holds
    /// later work until it returns. A graph calls it in every replay. It must not call CUDA.
    ///
    /// # Safety
    /// `data` is what `callback` expects, each time that it runs.
    pub unsafe fn call_on_host(
        &self,
        callback: extern "C" fn(*mut c_void),
        data: usize,
    ) -> Result<()> {
        let data = std::ptr::with_exposed_provenance_mut(data);
        // SAFETY: the driver only hands `data` to the callback, and the caller vouches for that.
        self.enqueue(|cuda, stream| unsafe { cuda.cuLaunchHostFunc(stream, callback, data) })
    }

    /// Holds later work until that of `other` so far is done.
    pub fn follow(&self, other: &Self) -> Result<()> {
        self.wait_for(&other.mark(abi::CU_EVENT_DISABLE_TIMING)?)
    }

    /// Records someone else's `CUevent`.
    ///
    /// # Safety
    /// `event` is a live event of the stream's context.
    pub unsafe fn record_raw(&self, event: *mut c_void) -> Result<()> {
        // SAFETY: the caller's contract.
        self.enqueue(|cuda, stream| unsafe { cuda.cuEventRecord(Handle(event), stream) })
    }

    /// Marks the end of the work so far. It is an error during a capture.
    pub fn record(&self) -> Result<Event> {
        self.refuse_in_capture("record an event on")?;
        self.mark(abi::CU_EVENT_DISABLE_TIMING)
    }

    /// The device time of the work that `enqueue` puts on the stream. It synchronises.
    pub fn time(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<Duration> {
        self.refuse_in_capture("time")?;
        let start = self.mark(abi::CU_EVENT_DEFAULT)?;
        enqueue()?;
        let end = self.mark(abi::CU_EVENT_DEFAULT)?;
        self.synchronize()?;
        end.since(&start)
    }

    /// Runs a driver call that adds work, which must not happen while resources are released.
    #[inline]
    pub(crate) fn enqueue(
        &self,
        call: impl FnOnce(&Driver, Handle) -> Result<(), Failure>,
    ) -> Result<()> {
        let cuda = self.device().enter()?;
        let _admitted = RELEASER.admit();
        Ok(call(&cuda, self.handle())?)
    }

    pub(crate) fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: the stream and the event are live.
        self.enqueue(|cuda, stream| unsafe { cuda.cuStreamWaitEvent(stream, event.handle, 0) })
    }

    fn handle(&self) -> Handle {
        self.0.queue.handle
    }

    pub(crate) fn mark(&self, flags: c_uint) -> Result<Event> {
        // SAFETY: the stream is live.
        unsafe { Event::record(self.device(), self.handle(), flags) }
    }

    fn drain(&self) -> Result<()> {
        // SAFETY: the stream is live.
        Ok(unsafe { self.device().enter_relaxed()?.cuStreamSynchronize(self.handle()) }?)
    }

    /// Asking first leaves the capture usable, which the driver's own refusal would not.
    fn refuse_in_capture(&self, action: &str) -> Result<()> {
        if self.is_capturing()? {
            return Err(Error::invalid_argument(format!(
                "cannot {action} a stream while it is capturing a graph"
            )));
        }
        Ok(())
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        self.handle() == other.handle() && self.device() == other.device()
    }
}

impl Eq for Stream {}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "stream {:p} of {:?}", self.as_raw(), self.device())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.tenure == Tenure::Borrowed {
            return;
        }
        self.queue.close();
        let owned = (self.tenure == Tenure::Owned).then_some(self.queue.handle);
        let ledger = std::mem::take(&mut *lock(&self.ledger));
        release::defer(
            &self.queue.device,
            // SAFETY: the stream is ours, and a closed queue does not use its handle.
            move |cuda| owned.map_or(Ok(()), |stream| unsafe { cuda.cuStreamDestroy_v2(stream) }),
            ledger,
        );
    }
}
