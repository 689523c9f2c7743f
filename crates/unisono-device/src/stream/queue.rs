//! The driver's stream, which deferred release watches until its last work has finished.

use std::sync::Mutex;

use super::Event;
use crate::cuda::abi::{self, Handle};
use crate::cuda::is_ready;
use crate::release::{Activity, Watched};
use crate::table::Failure;
use crate::{Device, lock};

pub(super) struct Queue {
    pub device: Device,
    pub handle: Handle,
    state: Mutex<State>,
}

enum State {
    /// The handle is valid.
    Open,
    /// The handle may have been destroyed. The event follows the work that was unfinished.
    Closed(Option<Event>),
}

impl Queue {
    pub(super) fn new(device: &Device, handle: Handle) -> Self {
        Self { device: device.clone(), handle, state: Mutex::new(State::Open) }
    }

    pub(super) fn is_capturing(&self) -> Result<bool, Failure> {
        let mut status = abi::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is open, and the pointer is valid.
        unsafe { self.device.enter()?.cuStreamIsCapturing(self.handle, &mut status) }?;
        Ok(status != abi::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// A number that no other stream of the process will get, unlike its handle.
    pub(super) fn id(&self) -> Result<u64, Failure> {
        let mut id = 0;
        // SAFETY: the stream is open, and the pointer is valid.
        unsafe { self.device.enter()?.cuStreamGetId(self.handle, &mut id) }.map(|()| id)
    }

    /// The number and the graph of the capture that it is part of.
    pub(super) fn capture(&self) -> Result<Option<(u64, Handle)>, Failure> {
        use std::ptr::null_mut;
        let (mut status, mut id, mut graph) = (abi::CU_STREAM_CAPTURE_STATUS_NONE, 0, Handle::NULL);
        let cuda = self.device.enter()?;
        // SAFETY: the stream is open, and the outputs that are null are optional.
        unsafe {
            cuda.cuStreamGetCaptureInfo_v2(
                self.handle,
                &mut status,
                &mut id,
                &mut graph,
                null_mut(),
                null_mut(),
            )
        }?;
        Ok((status != abi::CU_STREAM_CAPTURE_STATUS_NONE).then_some((id, graph)))
    }

    /// Ends our use of the handle.
    pub(super) fn close(&self) {
        // An event recorded in a capture would mark nothing, and could not be queried.
        let working = matches!((self.is_capturing(), self.is_idle()), (Ok(false), Ok(false)));
        let last = working.then(|| {
            // SAFETY: the stream is open until the state changes below.
            unsafe { Event::record(&self.device, self.handle, abi::CU_EVENT_DISABLE_TIMING) }.ok()
        });
        *lock(&self.state) = State::Closed(last.flatten());
    }

    fn is_idle(&self) -> Result<bool, Failure> {
        let cuda = self.device.enter_relaxed()?;
        // SAFETY: the stream is open. It is not capturing, which a query would invalidate.
        Ok(!self.is_capturing()? && is_ready(unsafe { cuda.cuStreamQuery(self.handle) })?)
    }
}

impl Watched for Queue {
    fn activity(&self) -> Activity {
        // The lock keeps `close` from returning, and so the handle valid, while we ask.
        match &*lock(&self.state) {
            State::Open => match self.is_idle() {
                Ok(false) => Activity::Busy,
                // The default stream answers so while a stream that it waits for is capturing.
                Err(failure) if failure.code == abi::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT => {
                    Activity::Busy
                }
                // Other errors mean a broken context, which runs nothing any more.
                Ok(true) | Err(_) => Activity::Idle,
            },
            State::Closed(Some(last)) if matches!(last.is_done(), Ok(false)) => Activity::Busy,
            State::Closed(_) => Activity::Gone,
        }
    }
}
