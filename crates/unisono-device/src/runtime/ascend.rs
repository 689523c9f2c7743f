//! Huawei's AscendCL.

use std::ffi::{c_char, c_int};
use std::os::unix::thread::JoinHandleExt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use unisono_types::{Error, Result};

use super::foreign::{Calls, Foreign, HostFunction, Space, Transfer, device_number};
use super::{DeviceRuntime, Direction, Platform};
use crate::vendor::{Label, Places, vendor_table};

const PLACES: Places = Places {
    file: "libascendcl.so",
    versions: &[],
    homes: &["$ASCEND_HOME_PATH", "/usr/local/Ascend/ascend-toolkit/latest"],
    wheel: None,
};

const ALREADY_INITIALISED: c_int = 100_002;
const THREAD_NOT_SUBSCRIBED: c_int = 107_012;
const STREAM_NOT_SUBSCRIBED: c_int = 107_015;
const NOT_ON_THIS_CHIP: c_int = 207_000;
const REPORT_TIMEOUT: c_int = 507_012;
const HUGE_PAGES_FIRST: c_int = 0;
const BLOCKING_CALLBACK: c_int = 1;
const EVENT_FOR_WAITS_AND_QUERIES: u32 = 1 | 2;
const EVENT_COMPLETE: c_int = 1;
const REPORT_WAIT_MILLISECONDS: i32 = 1000;

vendor_table! {
    struct Api;
    required {
        fn Init(configuration: *const c_char);
        fn rtGetDeviceCount(count: *mut u32);
        fn rtGetDevice(device: *mut i32);
        fn rtSetDevice(device: i32);
        fn rtGetCurrentContext(context: *mut usize);
        fn rtSetCurrentContext(context: usize);
        fn rtMalloc(address: *mut usize, bytes: usize, policy: c_int);
        fn rtFree(address: usize);
        fn rtMallocHost(address: *mut usize, bytes: usize);
        fn rtFreeHost(address: usize);
        fn rtMemcpyAsync(to: usize, room: usize, from: usize, bytes: usize, kind: c_int, stream: usize);
        fn rtLaunchCallback(function: HostFunction, data: usize, blocks: c_int, stream: usize);
        fn rtSubscribeReport(thread: u64, stream: usize);
        fn rtProcessReport(milliseconds: i32);
        fn rtCreateEventExWithFlag(event: *mut usize, flags: u32);
        fn rtRecordEvent(event: usize, stream: usize);
        fn rtQueryEventStatus(event: usize, status: *mut c_int);
        fn rtStreamWaitEvent(stream: usize, event: usize);
        fn rtDestroyEvent(event: usize);
    }
    optional {
        // A runtime without these has no graphs.
        fn mdlRICaptureGetInfo(stream: usize, status: *mut c_int, graph: *mut usize);
        fn mdlRICaptureThreadExchangeMode(mode: *mut c_int);
    }
}

#[derive(Clone)]
struct Device {
    api: Arc<Api>,
    number: i32,
    /// Its default context, which we never give up.
    context: usize,
}

pub(super) fn open(
    label: Label,
    ordinal: usize,
    path: Option<&Path>,
) -> Result<Arc<dyn DeviceRuntime>> {
    let (mut count, mut context) = (0, 0);
    // SAFETY: a library with all these names is the vendor's, and the pointers are valid.
    unsafe {
        let symbols = |name: &str| vec![format!("acl{name}")];
        let api = PLACES.find(label, path, |file| Api::bind(file, symbols))?;
        match api.Init(std::ptr::null()) {
            Err(fault) if fault.code != ALREADY_INITIALISED => return Err(fault.into()),
            _ => api.rtGetDeviceCount(&mut count)?,
        }
        let number = device_number(&api.file, ordinal, count)?;
        api.keeping_context(|| {
            api.rtSetDevice(number)?;
            Ok(api.rtGetCurrentContext(&mut context)?)
        })?;
        Foreign::open(Platform::Ascend, ordinal, Device { api: api.into(), number, context })
    }
}

impl Api {
    /// A thread that had no context is left with the new one, since none can be taken away.
    fn keeping_context<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut before = 0;
        // SAFETY: the pointer is valid.
        let had_one = unsafe { self.rtGetCurrentContext(&mut before) }.is_ok() && before != 0;
        let outcome = work();
        // SAFETY: it was this thread's context a moment ago.
        let restored = had_one.then(|| unsafe { self.rtSetCurrentContext(before) }).transpose();
        outcome.and_then(|value| Ok(restored.map(|_| value)?))
    }
}

impl Device {
    /// Gives `stream` a thread for its callbacks. With a shared one, a hold would stop them all.
    ///
    /// # Safety
    /// The stream is live, and the device current.
    unsafe fn subscribe(&self, stream: usize) -> Result<()> {
        let (subscribed, start) = mpsc::channel();
        let device = self.clone();
        let thread = std::thread::Builder::new()
            .name("unisono-reports".into())
            .spawn(move || start.recv().map(|()| device.process_reports()))
            .map_err(|cause| Error::system("start a thread", cause))?;
        // SAFETY: the caller vouches for the stream.
        unsafe { self.api.rtSubscribeReport(thread.as_pthread_t() as _, stream) }?;
        let _ = subscribed.send(());
        Ok(())
    }

    /// Runs callbacks until the subscription ends with its stream.
    fn process_reports(&self) {
        // SAFETY: the context is live. Without it the runtime falls back on the device's own.
        let _ = unsafe { self.api.rtSetCurrentContext(self.context) };
        loop {
            // SAFETY: it takes no pointer.
            match unsafe { self.api.rtProcessReport(REPORT_WAIT_MILLISECONDS) }.map_err(|f| f.code)
            {
                Err(THREAD_NOT_SUBSCRIBED) => return,
                Ok(()) | Err(REPORT_TIMEOUT) => {}
                Err(_) => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }
}

impl Calls for Device {
    fn as_current<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut current = -1;
        // SAFETY: the pointer is valid. It fails on a thread that has no device.
        if unsafe { self.api.rtGetDevice(&mut current) }.is_ok() && current == self.number {
            return work();
        }
        self.api.keeping_context(|| {
            // SAFETY: the context is live.
            unsafe { self.api.rtSetCurrentContext(self.context) }?;
            work()
        })
    }

    fn exchange_capture_mode(&self, mode: &mut i32) -> bool {
        // SAFETY: the pointer is valid.
        matches!(unsafe { self.api.mdlRICaptureThreadExchangeMode(mode) }, Some(Ok(())))
    }

    unsafe fn allocate(&self, space: Space, bytes: usize) -> Result<usize> {
        let mut address = 0;
        // SAFETY: the pointer is valid.
        unsafe {
            match space {
                Space::Device => self.api.rtMalloc(&mut address, bytes, HUGE_PAGES_FIRST),
                Space::Pinned => self.api.rtMallocHost(&mut address, bytes),
            }
        }?;
        Ok(address)
    }

    unsafe fn free(&self, space: Space, address: usize) -> Result<()> {
        let free = if space == Space::Device { Api::rtFree } else { Api::rtFreeHost };
        // SAFETY: the caller's contract.
        Ok(unsafe { free(&self.api, address) }?)
    }

    unsafe fn copy(&self, stream: usize, copy: Transfer) -> Result<()> {
        let Transfer { direction, to, from, bytes } = copy;
        let kind = match direction {
            Direction::ToDevice => 1,
            Direction::ToHost => 2,
            Direction::Within => 3,
        };
        // SAFETY: the caller's contract.
        Ok(unsafe { self.api.rtMemcpyAsync(to, bytes, from, bytes, kind, stream) }?)
    }

    unsafe fn call_on_host(
        &self,
        stream: usize,
        function: HostFunction,
        data: usize,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        let launch =
            || unsafe { self.api.rtLaunchCallback(function, data, BLOCKING_CALLBACK, stream) };
        // Only the runtime knows whether this is a new stream with an old one's handle.
        match launch() {
            Err(fault) if fault.code == STREAM_NOT_SUBSCRIBED => {
                // SAFETY: the caller's contract. Losing a race to subscribe does no harm.
                let subscribed = unsafe { self.subscribe(stream) };
                launch().map_err(|fault| subscribed.err().unwrap_or_else(|| fault.into()))
            }
            outcome => Ok(outcome?),
        }
    }

    unsafe fn is_capturing(&self, stream: usize) -> Result<bool> {
        let (mut status, mut graph) = (0, 0);
        // SAFETY: the caller's contract.
        match unsafe { self.api.mdlRICaptureGetInfo(stream, &mut status, &mut graph) } {
            Some(Err(fault)) if fault.code != NOT_ON_THIS_CHIP => Err(fault.into()),
            _ => Ok(status != 0),
        }
    }

    unsafe fn create_event(&self) -> Result<usize> {
        let mut event = 0;
        // SAFETY: the pointer is valid.
        unsafe { self.api.rtCreateEventExWithFlag(&mut event, EVENT_FOR_WAITS_AND_QUERIES) }?;
        Ok(event)
    }

    unsafe fn record(&self, event: usize, stream: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        Ok(unsafe { self.api.rtRecordEvent(event, stream) }?)
    }

    unsafe fn is_reached(&self, event: usize) -> Result<bool> {
        let mut status = 0;
        // SAFETY: the caller's contract.
        unsafe { self.api.rtQueryEventStatus(event, &mut status) }?;
        Ok(status == EVENT_COMPLETE)
    }

    unsafe fn precede(&self, event: usize, stream: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        Ok(unsafe { self.api.rtStreamWaitEvent(stream, event) }?)
    }

    unsafe fn destroy_event(&self, event: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        Ok(unsafe { self.api.rtDestroyEvent(event) }?)
    }
}
