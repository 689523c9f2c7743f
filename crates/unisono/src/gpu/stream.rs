//! Ordered queues of GPU work, and graphs of it.

use std::ffi::c_void;
use std::fmt;
use std::time::Duration;

use unisono_types::Result;

use super::Gpu;

/// A queue of work on one GPU, which runs in order. Clones are the same stream.
///
/// It orders all that touches the [`DeviceBuffer`](super::DeviceBuffer)s that it makes.
#[derive(Clone, PartialEq, Eq)]
pub struct Stream(pub(super) unisono_device::Stream);

impl Stream {
    /// Wraps a `CUstream` or `cudaStream_t` of another library, and never destroys it.
    ///
    /// # Safety
    ///
    /// `raw` must be a stream of `gpu`'s primary context, and stay valid until every clone of the
    /// result, and every buffer, graph and communicator that has used it, is dropped. While it is
    /// captured by other means than [`capture`](Self::capture), the buffers and communicators of
    /// the captured calls must outlive the graph.
    pub unsafe fn from_raw(gpu: &Gpu, raw: *mut c_void) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { unisono_device::Stream::from_raw(gpu.device(), raw) })
    }

    /// The `CUstream`, for ordering other work with Unisono's.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.as_raw()
    }

    /// Waits for the work so far. If a call among it failed, this returns its error.
    ///
    /// A call whose peers do not come ends at its communicator's timeout, and so does this wait.
    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }

    /// Records the work that `enqueue` puts on this stream as a graph, without running it.
    ///
    /// `enqueue` may not wait for the stream, or make buffers on it.
    ///
    /// ```
    /// use unisono::{Communicator, Gpu, Op};
    ///
    /// let Ok(gpu) = Gpu::open(0) else { return Ok(()) };
    /// let (comm, stream) = (Communicator::builder().gpu(&gpu).local(1)?.remove(0), gpu.stream()?);
    /// let (mut input, mut output) = (stream.zeros::<i32>(1)?, stream.zeros::<i32>(1)?);
    /// let graph = stream.capture(|| comm.all_reduce_into(&input, &mut output, Op::Sum))?;
    /// for step in 0..3 {
    ///     input.copy_from_host(&[step])?;
    ///     graph.launch()?;
    ///     assert_eq!(output.to_vec()?, [step]);
    /// }
    /// # Ok::<(), unisono::Error>(())
    /// ```
    pub fn capture(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        self.0.capture(enqueue).map(Graph)
    }

    /// Waits for the work that `enqueue` puts on this stream, and returns its time on the GPU.
    pub fn time(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<Duration> {
        self.0.time(enqueue)
    }

    pub(crate) fn inner(&self) -> &unisono_device::Stream {
        &self.0
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Work from [`Stream::capture`], to be launched any number of times.
///
/// It keeps its buffers and communicators alive. Each launch counts as making its calls again,
/// so all ranks must launch in the same order.
pub struct Graph(unisono_device::Graph);

impl Graph {
    /// Enqueues the work on the stream that it was captured from.
    pub fn launch(&self) -> Result<()> {
        self.0.launch()
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
