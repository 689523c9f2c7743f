//! What is the same for every device that does not run our kernels.

use std::ffi::c_void;
use std::sync::Arc;

use unisono_types::{Error, ErrorKind, Result};

use super::callbacks::Gate;
use super::reaper::Reaper;
use super::{Allocation, DeviceRuntime, Direction, Marker, Platform, RawStream};
use crate::vendor::File;

const PINNED_ALIGNMENT: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Space {
    Device,
    Pinned,
}

pub(super) struct Transfer {
    pub direction: Direction,
    pub to: usize,
    pub from: usize,
    pub bytes: usize,
}

/// One device's calls, as its vendor spells them. The unsafe ones need that device to be current,
/// and their handles and memory to be valid.
pub(super) trait Calls: Send + Sync + 'static {
    fn as_current<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T>;

    /// Swaps the thread's capture mode, if the runtime has such a thing.
    fn exchange_capture_mode(&self, mode: &mut i32) -> bool;

    unsafe fn allocate(&self, space: Space, bytes: usize) -> Result<usize>;
    unsafe fn free(&self, space: Space, address: usize) -> Result<()>;
    unsafe fn copy(&self, stream: usize, copy: Transfer) -> Result<()>;
    unsafe fn call_on_host(&self, stream: usize, function: HostFunction, data: usize)
    -> Result<()>;
    unsafe fn is_capturing(&self, stream: usize) -> Result<bool>;

    unsafe fn create_event(&self) -> Result<usize>;
    unsafe fn record(&self, event: usize, stream: usize) -> Result<()>;
    unsafe fn is_reached(&self, event: usize) -> Result<bool>;
    unsafe fn precede(&self, event: usize, stream: usize) -> Result<()>;
    unsafe fn destroy_event(&self, event: usize) -> Result<()>;
}

pub(super) type HostFunction = extern "C" fn(*mut c_void);

/// The runtime's own number for the device `ordinal`, of `count`.
pub(super) fn device_number(file: &File, ordinal: usize, count: u32) -> Result<i32> {
    if count == 0 {
        return Err(file.error(ErrorKind::Unsupported, "it sees no device"));
    }
    i32::try_from(ordinal).ok().filter(|_| ordinal < count as usize).ok_or_else(|| {
        let title = file.label.title;
        Error::invalid_argument(format!(
            "there is no device {ordinal}: the {title} sees {count}, numbered from 0"
        ))
    })
}

/// For allocating and querying, which would otherwise break any capture that is under way.
fn relaxed<T>(calls: &impl Calls, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // The same in every runtime that is asked.
    let mut mode = crate::cuda::abi::CU_STREAM_CAPTURE_MODE_RELAXED;
    calls.as_current(|| {
        let exchanged = calls.exchange_capture_mode(&mut mode);
        let outcome = work();
        if exchanged {
            calls.exchange_capture_mode(&mut mode);
        }
        outcome
    })
}

pub(super) struct Foreign<C> {
    platform: Platform,
    ordinal: usize,
    calls: Arc<C>,
    reaper: Reaper,
}

impl<C: Calls> Foreign<C> {
    pub(super) fn open(
        platform: Platform,
        ordinal: usize,
        calls: C,
    ) -> Result<Arc<dyn DeviceRuntime>> {
        Ok(Arc::new(Self { platform, ordinal, calls: calls.into(), reaper: Reaper::start()? }))
    }

    fn allocate_in(&self, space: Space, bytes: usize, alignment: usize) -> Result<Allocation> {
        // Some runtimes refuse 0 bytes.
        let padded = bytes.max(1).saturating_add(alignment - 1);
        let calls = self.calls.clone();
        // SAFETY: the device is current.
        let attempt = || relaxed(&*calls, || unsafe { calls.allocate(space, padded) });
        let start = self.reaper.allocate(attempt).map_err(|error| {
            Error::new(error.kind(), format!("cannot allocate {bytes} bytes: {error}"))
        })?;
        // SAFETY: the allocation is ours. Nobody is left to hear of a failure.
        let free = move || _ = relaxed(&*calls, || unsafe { calls.free(space, start) });
        let owner = Box::new(self.reaper.owner(free));
        Ok(Allocation { address: start.next_multiple_of(alignment), bytes, owner })
    }
}

impl<C: Calls> DeviceRuntime for Foreign<C> {
    fn platform(&self) -> Platform {
        self.platform
    }

    fn ordinal(&self) -> usize {
        self.ordinal
    }

    fn as_current(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.calls.as_current(work)
    }

    fn allocate(&self, bytes: usize) -> Result<Allocation> {
        self.allocate_in(Space::Device, bytes, 1)
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Allocation> {
        let allocation = self.allocate_in(Space::Pinned, bytes, PINNED_ALIGNMENT)?;
        // SAFETY: it is new host memory of that size.
        unsafe { (allocation.address as *mut u8).write_bytes(0, bytes) };
        Ok(allocation)
    }

    unsafe fn copy(
        &self,
        stream: RawStream,
        direction: Direction,
        to: usize,
        from: usize,
        bytes: usize,
    ) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let copy = Transfer { direction, to, from, bytes };
        // SAFETY: the caller's contract.
        self.calls.as_current(|| unsafe { self.calls.copy(stream.0, copy) })
    }

    unsafe fn call_on_host(
        &self,
        stream: RawStream,
        function: HostFunction,
        data: usize,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        self.calls.as_current(|| unsafe { self.calls.call_on_host(stream.0, function, data) })
    }

    unsafe fn post(&self, stream: RawStream, word: usize, value: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { Gate::post(word, value).enqueue(self, stream) }
    }

    unsafe fn hold(&self, stream: RawStream, word: usize, least: u64) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { Gate::hold(word, least).enqueue(self, stream) }
    }

    unsafe fn mark(&self, stream: RawStream) -> Result<Box<dyn Marker>> {
        // SAFETY: the caller's contract, and the event is new.
        self.calls.as_current(|| unsafe {
            let event = Event { handle: self.calls.create_event()?, calls: self.calls.clone() };
            self.calls.record(event.handle, stream.0)?;
            Ok(Box::new(event) as _)
        })
    }

    unsafe fn is_capturing(&self, stream: RawStream) -> Result<bool> {
        // SAFETY: the caller's contract.
        self.calls.as_current(|| unsafe { self.calls.is_capturing(stream.0) })
    }
}

struct Event<C: Calls> {
    calls: Arc<C>,
    handle: usize,
}

impl<C: Calls> Marker for Event<C> {
    fn is_reached(&self) -> Result<bool> {
        // SAFETY: the event is live.
        relaxed(&*self.calls, || unsafe { self.calls.is_reached(self.handle) })
    }

    unsafe fn precede(&self, stream: RawStream) -> Result<()> {
        // SAFETY: the event is live, and the caller vouches for the stream.
        self.calls.as_current(|| unsafe { self.calls.precede(self.handle, stream.0) })
    }
}

impl<C: Calls> Drop for Event<C> {
    fn drop(&mut self) {
        // SAFETY: the event is ours. A runtime keeps what unfinished work needs of it.
        let _ = self.calls.as_current(|| unsafe { self.calls.destroy_event(self.handle) });
    }
}
