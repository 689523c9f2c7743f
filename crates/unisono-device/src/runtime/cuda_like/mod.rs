//! The one binding for all runtimes that are shaped like `libcudart`.

mod dialects;

use std::ffi::{c_int, c_uint};
use std::path::Path;
use std::sync::Arc;

use dialects::Dialect;
pub(super) use dialects::{CNRT, CUDART, HIP, MACA, MUSA, XPU};
use unisono_types::Result;

use super::foreign::{Calls, Foreign, HostFunction, Space, Transfer, device_number};
use super::{DeviceRuntime, Platform};
use crate::cuda::abi::CU_EVENT_DISABLE_TIMING;
use crate::vendor::{File, Label, vendor_table};

// All arguments travel in registers, so a function that has no flags ignores them, and an
// enumeration can be declared as wide as the handle that it changes places with.
vendor_table! {
    struct Api;
    required {
        fn GetDeviceCount(count: *mut c_uint);
        fn GetDevice(device: *mut c_int);
        fn SetDevice(device: c_int);
        fn Malloc(address: *mut usize, bytes: usize);
        fn Free(address: usize);
        fn HostAlloc(address: *mut usize, bytes: usize, flags: c_uint);
        fn FreeHost(address: usize);
        fn MemcpyAsync(to: usize, from: usize, bytes: usize, kind: usize, stream: usize);
        fn LaunchHostFunc(stream: usize, function: HostFunction, data: usize);
        fn StreamWaitEvent(stream: usize, event: usize, flags: c_uint);
        fn EventCreateWithFlags(event: *mut usize, flags: c_uint);
        fn EventRecord(event: usize, stream: usize);
        fn EventQuery(event: usize);
        fn EventDestroy(event: usize);
    }
    optional {
        fn GetLastError();
        // A runtime without these has no graphs.
        fn StreamIsCapturing(stream: usize, status: *mut c_int);
        fn ThreadExchangeStreamCaptureMode(mode: *mut c_int);
    }
}

struct Device {
    api: Api,
    dialect: &'static Dialect,
    number: c_int,
    not_capturing: c_int,
}

pub(super) fn open(
    platform: Platform,
    label: Label,
    dialect: &'static Dialect,
    ordinal: usize,
    path: Option<&Path>,
) -> Result<Arc<dyn DeviceRuntime>> {
    let mut count = 0;
    // SAFETY: a library with all these names is the vendor's, and the pointer is valid.
    let api = unsafe {
        let api = dialect.places.find(label, path, |file: File| {
            let file = file.explained_by(&dialect.symbols("GetErrorString")[0]);
            Api::bind(file, |name| dialect.symbols(name))
        })?;
        api.GetDeviceCount(&mut count)?;
        api
    };
    let number = device_number(&api.file, ordinal, count)?;
    let mut device = Device { api, dialect, number, not_capturing: 0 };
    // Not every vendor publishes that status, but it is the default stream's, which cannot capture.
    // SAFETY: the device is current.
    let status = device.as_current(|| Ok(unsafe { device.capture_status(0) }))?;
    device.not_capturing = status.unwrap_or(0);
    Foreign::open(platform, ordinal, device)
}

impl Device {
    /// # Safety
    /// The stream is live, and the device current.
    unsafe fn capture_status(&self, stream: usize) -> Result<c_int> {
        let mut status = self.not_capturing;
        // SAFETY: the caller vouches for the stream.
        unsafe { self.api.StreamIsCapturing(stream, &mut status) }.transpose()?;
        Ok(status)
    }

    fn in_order(&self, first: usize, second: usize) -> (usize, usize) {
        if self.dialect.swaps_arguments { (second, first) } else { (first, second) }
    }
}

impl Calls for Device {
    fn as_current<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut before = 0;
        // SAFETY: the pointer is valid, and both devices exist.
        unsafe {
            self.api.GetDevice(&mut before)?;
            if before == self.number {
                return work();
            }
            self.api.SetDevice(self.number)?;
            let outcome = work();
            let restored = self.api.SetDevice(before);
            outcome.and_then(|value| Ok(restored.map(|()| value)?))
        }
    }

    fn exchange_capture_mode(&self, mode: &mut i32) -> bool {
        // SAFETY: the pointer is valid.
        matches!(unsafe { self.api.ThreadExchangeStreamCaptureMode(mode) }, Some(Ok(())))
    }

    unsafe fn allocate(&self, space: Space, bytes: usize) -> Result<usize> {
        let mut address = 0;
        // SAFETY: the pointer is valid.
        unsafe {
            match space {
                Space::Device => self.api.Malloc(&mut address, bytes),
                Space::Pinned => self.api.HostAlloc(&mut address, bytes, 0),
            }
        }?;
        Ok(address)
    }

    unsafe fn free(&self, space: Space, address: usize) -> Result<()> {
        let free = if space == Space::Device { Api::Free } else { Api::FreeHost };
        // SAFETY: the caller's contract.
        Ok(unsafe { free(&self.api, address) }?)
    }

    unsafe fn copy(&self, stream: usize, copy: Transfer) -> Result<()> {
        let Transfer { direction, to, from, bytes } = copy;
        let (first, second) = self.in_order(self.dialect.directions[direction as usize], stream);
        // SAFETY: the caller's contract.
        Ok(unsafe { self.api.MemcpyAsync(to, from, bytes, first, second) }?)
    }

    unsafe fn call_on_host(
        &self,
        stream: usize,
        function: HostFunction,
        data: usize,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        Ok(unsafe { self.api.LaunchHostFunc(stream, function, data) }?)
    }

    unsafe fn is_capturing(&self, stream: usize) -> Result<bool> {
        // SAFETY: the caller's contract.
        Ok(unsafe { self.capture_status(stream) }? != self.not_capturing)
    }

    unsafe fn create_event(&self) -> Result<usize> {
        let mut event = 0;
        // SAFETY: the pointer is valid. HIP's flag has the same value as CUDA's.
        unsafe { self.api.EventCreateWithFlags(&mut event, CU_EVENT_DISABLE_TIMING) }?;
        Ok(event)
    }

    unsafe fn record(&self, event: usize, stream: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        Ok(unsafe { self.api.EventRecord(event, stream) }?)
    }

    unsafe fn is_reached(&self, event: usize) -> Result<bool> {
        // SAFETY: the caller's contract.
        match unsafe { self.api.EventQuery(event) } {
            Err(fault) if self.dialect.not_ready.contains(&fault.code) => {
                // SAFETY: it has no arguments. The caller's next check would find our answer.
                let _ = unsafe { self.api.GetLastError() };
                Ok(false)
            }
            answer => Ok(answer.map(|()| true)?),
        }
    }

    unsafe fn precede(&self, event: usize, stream: usize) -> Result<()> {
        let (first, second) = self.in_order(stream, event);
        // SAFETY: the caller's contract.
        Ok(unsafe { self.api.StreamWaitEvent(first, second, 0) }?)
    }

    unsafe fn destroy_event(&self, event: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        Ok(unsafe { self.api.EventDestroy(event) }?)
    }
}
