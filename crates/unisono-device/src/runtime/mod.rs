//! Every vendor's device runtime, behind one trait.

mod ascend;
mod callbacks;
mod cuda;
mod cuda_like;
mod foreign;
mod reaper;

use std::any::Any;
use std::ffi::c_void;
use std::path::Path;
use std::sync::Arc;

use unisono_types::{Result, named_enum};

use crate::vendor::Label;

named_enum! {
    /// A family of devices that one runtime drives.
    pub enum Platform: "device runtime" {
        /// NVIDIA's driver.
        Cuda = "cuda",
        /// Another vendor's `libcudart`, such as Iluvatar's or Hygon's.
        Cudart = "cudart",
        /// AMD.
        Hip = "hip",
        /// MetaX.
        Maca = "maca",
        /// Moore Threads.
        Musa = "musa",
        /// Cambricon.
        Cnrt = "cnrt",
        /// Huawei's AscendCL.
        Ascend = "ascend",
        /// Kunlunxin.
        Xpu = "xpu",
    }
}

impl Platform {
    /// Loads the runtime, from `path` or from its usual places, and opens one of its devices.
    pub fn open(self, ordinal: usize, path: Option<&Path>) -> Result<Arc<dyn DeviceRuntime>> {
        let label = |title| Label { title, setting: "UNISONO_RUNTIME_PATH".into() };
        let like = |title, dialect| cuda_like::open(self, label(title), dialect, ordinal, path);
        match self {
            Self::Cuda => cuda::open(label("CUDA driver"), ordinal, path),
            Self::Cudart => like("CUDA-like runtime", &cuda_like::CUDART),
            Self::Hip => like("HIP runtime", &cuda_like::HIP),
            Self::Maca => like("MACA runtime", &cuda_like::MACA),
            Self::Musa => like("MUSA runtime", &cuda_like::MUSA),
            Self::Cnrt => like("CNRT", &cuda_like::CNRT),
            Self::Ascend => ascend::open(label("AscendCL"), ordinal, path),
            Self::Xpu => like("XPU runtime", &cuda_like::XPU),
        }
    }
}

/// A runtime's own handle of a stream, or 0 for its default one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RawStream(pub usize);

/// Where a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the host.
    ToDevice,
    /// From the device.
    ToHost,
    /// From the device to the device.
    Within,
}

/// Memory that is freed after this is dropped, which never waits for a stream.
pub struct Allocation {
    /// Where it starts; for pinned memory, as the host sees it.
    pub address: usize,
    /// Its size.
    pub bytes: usize,
    /// What frees it.
    pub owner: Box<dyn Any + Send + Sync>,
}

/// A point in a stream's work.
pub trait Marker: Send + Sync {
    /// Whether the stream has come past it.
    fn is_reached(&self) -> Result<bool>;

    /// Holds back the later work of `stream` until then.
    ///
    /// # Safety
    /// The stream must be one of the same device.
    unsafe fn precede(&self, stream: RawStream) -> Result<()>;
}

/// One device. Any thread may call any method, whatever its current device, which stays as it was.
///
/// Each unsafe method needs a live stream of this device, and memory that is valid whenever the
/// stream comes to it. None waits for the stream.
#[expect(clippy::missing_safety_doc, reason = "it is the same for all, and stated above")]
pub trait DeviceRuntime: Send + Sync {
    /// Whose it is.
    fn platform(&self) -> Platform;

    /// Its number among the visible devices.
    fn ordinal(&self) -> usize;

    /// Runs `work` with it as the thread's current device, as a vendor's library expects.
    fn as_current(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;

    /// As [`Self::as_current`], for `work` in which a vendor's library adds to `stream`.
    unsafe fn enqueue(
        &self,
        _stream: RawStream,
        work: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        self.as_current(work)
    }

    /// Memory on the device.
    fn allocate(&self, bytes: usize) -> Result<Allocation>;

    /// Zeroed host memory, aligned to 64 bytes, that streams copy from and to without blocking.
    fn allocate_pinned(&self, bytes: usize) -> Result<Allocation>;

    /// Enqueues a copy.
    unsafe fn copy(
        &self,
        stream: RawStream,
        direction: Direction,
        to: usize,
        from: usize,
        bytes: usize,
    ) -> Result<()>;

    /// Enqueues a function, which the stream waits for. It may not call the runtime, and `data` must
    /// be what it expects.
    unsafe fn call_on_host(
        &self,
        stream: RawStream,
        function: extern "C" fn(*mut c_void),
        data: usize,
    ) -> Result<()>;

    /// Enqueues a store to the 64-bit `word` in pinned memory. Whoever sees it sees all that the
    /// stream did before. A graph can replay it.
    unsafe fn post(&self, stream: RawStream, word: usize, value: u64) -> Result<()>;

    /// Holds the stream until the 64-bit `word` in pinned memory is at least `least`. The host keeps
    /// the deadline, and raises the word when it passes. A graph can replay it.
    unsafe fn hold(&self, stream: RawStream, word: usize, least: u64) -> Result<()>;

    /// Marks all that the stream has been given so far.
    unsafe fn mark(&self, stream: RawStream) -> Result<Box<dyn Marker>>;

    /// Whether the stream's work goes into a graph.
    unsafe fn is_capturing(&self, stream: RawStream) -> Result<bool>;
}
