//! GPUs, their streams and their memory.

mod buffer;
mod stream;
mod view;

use std::fmt;

use unisono_device::Device;
use unisono_types::Result;

pub use buffer::DeviceBuffer;
pub use stream::{Graph, Stream};
pub use view::{DeviceSlice, DeviceSliceMut};

/// One GPU. Its driver is loaded at run time, so a program that uses this also runs without one.
///
/// A communicator built with [`gpu`](crate::CommunicatorBuilder::gpu) takes [`DeviceBuffer`]s in
/// the same calls as host memory. Such a call is enqueued on the buffers' [`Stream`].
///
/// ```
/// use unisono::{Communicator, Gpu, Op};
///
/// let Ok(gpu) = Gpu::open(0) else { return Ok(()) };
/// let ranks = Communicator::builder().gpu(&gpu).local(2)?;
/// // Each rank needs a stream of its own, since their calls run at the same time.
/// let mut buffers = [gpu.stream()?.upload(&[1.0f32])?, gpu.stream()?.upload(&[2.0f32])?];
/// unisono::group(|g| {
///     for (comm, buffer) in ranks.iter().zip(&mut buffers) {
///         g.on(comm).all_reduce(buffer, Op::Sum);
///     }
/// })?;
/// assert_eq!(buffers[0].to_vec()?, [3.0]);
/// # Ok::<(), unisono::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Gpu(Device);

impl Gpu {
    /// How many GPUs this process can see. Without a driver, the error says what was looked for.
    pub fn count() -> Result<usize> {
        Device::count()
    }

    /// The GPU with this number, from 0. It uses the context that other CUDA libraries share.
    pub fn open(ordinal: usize) -> Result<Self> {
        Device::open(ordinal).map(Self)
    }

    /// Its product name.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// Its number in this process.
    pub fn ordinal(&self) -> usize {
        self.0.ordinal()
    }

    /// Makes a new stream, which does not synchronise with CUDA's default stream.
    pub fn stream(&self) -> Result<Stream> {
        self.0.stream().map(Stream)
    }

    pub(crate) fn device(&self) -> &Device {
        &self.0
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
