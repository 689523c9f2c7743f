//! Points in a stream's work.

use std::ffi::c_uint;
use std::time::Duration;

use unisono_types::Result;

use crate::Device;
use crate::cuda::abi::Handle;
use crate::cuda::is_ready;

/// A point in a stream's work, from [`Stream::record`](super::Stream::record).
#[derive(Debug)]
pub struct Event {
    device: Device,
    pub(super) handle: Handle,
}

impl Event {
    /// # Safety
    /// `stream` is a live stream of `device`.
    pub(super) unsafe fn record(device: &Device, stream: Handle, flags: c_uint) -> Result<Self> {
        let cuda = device.enter()?;
        let mut handle = Handle::NULL;
        // SAFETY: the pointer is valid.
        unsafe { cuda.cuEventCreate(&mut handle, flags) }?;
        let event = Self { device: device.clone(), handle };
        // SAFETY: the event and the stream are live and of one context.
        unsafe { cuda.cuEventRecord(handle, stream) }?;
        Ok(event)
    }

    /// Whether the work before it has finished.
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is live.
        Ok(is_ready(unsafe { self.device.enter_relaxed()?.cuEventQuery(self.handle) })?)
    }

    /// Waits for the work before it.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is live.
        Ok(unsafe { self.device.enter_relaxed()?.cuEventSynchronize(self.handle) }?)
    }

    /// The device time between two finished events that were recorded with timing.
    pub(super) fn since(&self, start: &Event) -> Result<Duration> {
        let mut milliseconds = 0.0;
        let cuda = self.device.enter_relaxed()?;
        // SAFETY: the pointer is valid, and the events are live.
        unsafe { cuda.cuEventElapsedTime(&mut milliseconds, start.handle, self.handle) }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours. Destroying one never waits, even for its own work.
        let _ = self.device.enter().and_then(|cuda| unsafe { cuda.cuEventDestroy_v2(self.handle) });
    }
}
