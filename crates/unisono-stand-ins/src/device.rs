//! What a test's program would ask of the vendor's runtime itself.

use std::ffi::{CString, c_char, c_int};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use unisono_device::{DeviceRuntime, Platform, RawStream};
use unisono_types::Result;

/// One device of a stand-in runtime, which has 1,024. Its methods panic if they are misused.
#[derive(Clone)]
pub struct StandIn {
    /// The device, as Unisono sees it.
    pub runtime: Arc<dyn DeviceRuntime>,
    library: Arc<libloading::Library>,
}

/// A stream's captured work.
#[derive(Clone, Copy, Debug)]
pub struct Graph(usize);

/// Calls a function of `c/core`, with the device current.
macro_rules! call {
    ($device:expr, $name:ident($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {
        // SAFETY: the type is the function's, and the core checks its handles and addresses.
        $device.as_current(|| unsafe {
            let name = concat!("standin_", stringify!($name)).as_bytes();
            let function = $device.library.get::<extern "C" fn($($type),*) $(-> $result)?>(name);
            function.unwrap()($($argument),*)
        })
    };
}

impl StandIn {
    /// The device with this number.
    pub fn open(platform: Platform, ordinal: usize) -> Result<Self> {
        let path = crate::runtime_path(platform);
        let runtime = platform.open(ordinal, Some(&path))?;
        // SAFETY: it is loaded already.
        let library = unsafe { libloading::Library::new(path) }.expect("it is loaded").into();
        Ok(Self { runtime, library })
    }

    /// A device that no other call of this has given, so that tests do not disturb each other.
    pub fn unused(platform: Platform) -> Result<Self> {
        static NEXT: [AtomicUsize; Platform::ALL.len()] = [const { AtomicUsize::new(1) }; _];
        Self::open(platform, NEXT[platform as usize].fetch_add(1, Ordering::Relaxed))
    }

    /// Runs `work` with this as the thread's current device.
    pub fn as_current<T>(&self, work: impl FnOnce() -> T) -> T {
        let (mut work, mut value) = (Some(work), None);
        let outcome = self.runtime.as_current(&mut || {
            value = work.take().map(|work| work());
            Ok(())
        });
        outcome.map(|()| value).unwrap().expect("the work has run")
    }

    /// The number of the thread's current device of this platform, if it has one.
    pub fn current_ordinal(&self) -> Option<usize> {
        // SAFETY: that is its type.
        let current = unsafe { self.library.get::<extern "C" fn() -> c_int>(b"standin_current") };
        current.unwrap()().try_into().ok()
    }

    /// A new stream.
    pub fn stream(&self) -> RawStream {
        RawStream(call!(self, stream_create() -> usize))
    }

    /// Ends a stream once its work is done.
    pub fn destroy(&self, stream: RawStream) {
        call!(self, stream_destroy(self.own(stream) => usize));
    }

    /// Waits for the stream's work.
    pub fn synchronize(&self, stream: RawStream) {
        assert_eq!(call!(self, synchronize(stream.0 => usize) -> c_int), 0, "{stream:?}");
    }

    /// Waits for the stream, and then writes device memory.
    pub fn upload(&self, stream: RawStream, address: usize, data: &[u8]) {
        let contents = self.contents(stream, address, data.len());
        // SAFETY: the range is within one allocation.
        unsafe { contents.copy_from_nonoverlapping(data.as_ptr(), data.len()) };
    }

    /// Waits for the stream, and then reads device memory.
    pub fn download(&self, stream: RawStream, address: usize, bytes: usize) -> Vec<u8> {
        // SAFETY: the range is within one allocation.
        unsafe { std::slice::from_raw_parts(self.contents(stream, address, bytes), bytes) }.to_vec()
    }

    /// Captures what `enqueue` puts on the stream, which must not involve another.
    pub fn capture(
        &self,
        stream: RawStream,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<Graph> {
        let toggle = || call!(self, toggle_capture(self.own(stream) => usize) -> usize);
        assert_eq!(toggle(), 0, "it is capturing already");
        let outcome = enqueue();
        outcome.and(Ok(Graph(toggle())))
    }

    /// Enqueues a graph.
    pub fn replay(&self, stream: RawStream, graph: Graph) {
        assert_eq!(call!(self, replay(stream.0 => usize, graph.0 => usize) -> c_int), 0);
    }

    /// Replaces this device's fault. An empty one is none.
    pub fn inject(&self, fault: &str) {
        let fault = CString::new(fault).unwrap();
        call!(self, inject(self.number() => c_int, fault.as_ptr() => *const c_char));
    }

    /// How often a function that can have a fault has been called on this device.
    pub fn calls(&self, function: &str) -> usize {
        let name = CString::new(function).unwrap();
        call!(self, calls(self.number() => c_int, name.as_ptr() => *const c_char) -> c_int) as usize
    }

    fn number(&self) -> c_int {
        self.runtime.ordinal() as c_int
    }

    fn own(&self, stream: RawStream) -> usize {
        let handle = call!(self, stream(stream.0 => usize) -> usize);
        assert_ne!(handle, 0, "{stream:?} is not of this device");
        handle
    }

    fn contents(&self, stream: RawStream, address: usize, bytes: usize) -> *mut u8 {
        self.synchronize(stream);
        if bytes == 0 {
            return std::ptr::dangling_mut();
        }
        let contents =
            call!(self, resolve(0 => c_int, address => usize, bytes => usize) -> *mut u8);
        assert!(!contents.is_null(), "{bytes} bytes at {address:#x} are not device memory");
        contents
    }
}
