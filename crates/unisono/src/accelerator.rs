//! Memory of the device that the `accelerator` setting names.

use std::ffi::c_void;
use std::marker::PhantomData;

use bytemuck::Pod;
use unisono_device::RawStream;
use unisono_runtime::{DeviceRegion, Queue, Region};

use crate::buffer::sealed::{Read, Write};
use crate::{Buffer, BufferMut};

/// Elements on the device that the `accelerator` setting names, such as `hip:0`.
///
/// A call on it is ordered on its stream, and returns once it is enqueued. After waiting for the
/// stream through the vendor's runtime, ask [`Communicator::check`](crate::Communicator::check)
/// how it went.
///
/// ```no_run
/// # use unisono::{AcceleratorSlice, Communicator, Op};
/// # let (gradients, stream) = (std::ptr::null_mut::<f32>(), std::ptr::null_mut());
/// let comm = Communicator::builder().set("accelerator", "hip:0").from_env()?;
/// // SAFETY: both come from HIP, and last until the stream has been synchronised.
/// let mut gradients = unsafe { AcceleratorSlice::from_raw(stream, gradients, 1024) };
/// comm.all_reduce(&mut gradients, Op::Avg)?;
/// # Ok::<(), unisono::Error>(())
/// ```
#[derive(Debug)]
pub struct AcceleratorSlice<T> {
    address: usize,
    len: usize,
    stream: RawStream,
    element: PhantomData<T>,
}

impl<T: Pod> AcceleratorSlice<T> {
    /// The `len` elements from `start`. A null `stream` is the default one.
    ///
    /// # Safety
    ///
    /// The memory and the stream must be of the device of each communicator that is given this. The
    /// stream must be valid during each call, and the memory until the stream has done that call.
    pub unsafe fn from_raw(stream: *mut c_void, start: *mut T, len: usize) -> Self {
        let (address, stream) = (start.expose_provenance(), RawStream(stream.expose_provenance()));
        Self { address, len, stream, element: PhantomData }
    }
}

impl<T: Pod> Buffer<T> for AcceleratorSlice<T> {}
impl<T: Pod> BufferMut<T> for AcceleratorSlice<T> {}

impl<T: Pod> Read<T> for AcceleratorSlice<T> {
    fn region(&self) -> Region {
        let device = Some(DeviceRegion { stream: Queue::Accelerator(self.stream), owner: None });
        Region { address: self.address, bytes: self.len.saturating_mul(size_of::<T>()), device }
    }
}

impl<T: Pod> Write<T> for AcceleratorSlice<T> {
    fn region_mut(&mut self) -> Region {
        self.region()
    }
}
