//! Memory on a GPU.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use unisono_device::Memory;
use unisono_runtime::{DeviceRegion, Queue, Region};
use unisono_types::{Error, Result};

use super::Stream;
use crate::buffer::bytes_of;

/// Elements on a GPU. They belong to one [`Stream`], which orders all that touches them.
///
/// So a call on them can return while it is still pending: reading them waits for it, and memory
/// that is dropped is freed only afterwards.
pub struct DeviceBuffer<T> {
    stream: Stream,
    /// Absent for another library's memory.
    owner: Option<Arc<Memory>>,
    address: usize,
    len: usize,
    elements: PhantomData<fn() -> T>,
}

impl Stream {
    /// Allocates `len` zeroed elements on this stream.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let buffer = self.allocate(len)?;
        // SAFETY: the memory is not freed before the stream has passed this point.
        unsafe { self.0.zero(buffer.address as u64, buffer.bytes()) }?;
        Ok(buffer)
    }

    /// Allocates a copy of `elements` on this stream. It waits for the work so far.
    pub fn upload<T: Pod>(&self, elements: &[T]) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.allocate(elements.len())?;
        buffer.copy_from_host(elements)?;
        Ok(buffer)
    }

    fn allocate<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        // A captured fill would leave the buffer unset now, and wipe it at every launch.
        if self.0.is_capturing()? {
            return Err(Error::invalid_argument(
                "cannot make a buffer on a stream while it is capturing a graph; make it before",
            ));
        }
        let memory = Memory::allocate(self.0.device(), bytes_of::<T>(len)?)?;
        let (stream, address) = (self.clone(), memory.address() as usize);
        Ok(DeviceBuffer { stream, owner: Some(memory), address, len, elements: PhantomData })
    }
}

impl<T: Pod> DeviceBuffer<T> {
    /// Wraps `len` elements of another library's GPU memory, and never frees them.
    ///
    /// # Safety
    ///
    /// `pointer` must be aligned for `T`, and begin `len` elements on `stream`'s GPU that the host
    /// does not access. They must stay allocated until the result and its views are dropped and
    /// all work on them has ended, including launches of graphs.
    pub unsafe fn from_raw(stream: &Stream, pointer: *mut T, len: usize) -> Self {
        let (stream, address) = (stream.clone(), pointer.addr());
        Self { stream, owner: None, address, len, elements: PhantomData }
    }

    /// The address on the GPU, for kernels that are launched on [`stream`](Self::stream).
    pub fn as_ptr(&self) -> *mut T {
        std::ptr::without_provenance_mut(self.address)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The stream that it belongs to.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// [Synchronises](Stream::synchronize) the stream, and copies the elements to the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut elements = vec![T::zeroed(); self.len];
        let bytes = bytemuck::cast_slice_mut(&mut elements);
        // SAFETY: the buffer has this many bytes.
        unsafe { self.stream.0.download(self.address as u64, bytes) }?;
        Ok(elements)
    }

    /// Waits for the stream's work so far, and overwrites the elements with as many from the host.
    pub fn copy_from_host(&mut self, source: &[T]) -> Result<()> {
        self.check_length("copy_from_host", source.len())?;
        // SAFETY: the buffer has this many bytes.
        unsafe { self.stream.0.upload(self.address as u64, bytemuck::cast_slice(source)) }
    }

    /// Enqueues a copy from `source`, which has the same length and stream.
    pub fn copy_from(&mut self, source: &DeviceBuffer<T>) -> Result<()> {
        self.check_length("copy_from", source.len)?;
        if self.stream != source.stream {
            return Err(Error::invalid_argument("copy_from: `source` belongs to another stream"));
        }
        if self.address.abs_diff(source.address) < self.bytes() {
            return Err(Error::invalid_argument("copy_from: `source` overlaps the buffer"));
        }
        let owners = self.owner.iter().chain(&source.owner);
        self.stream.0.keep_alive(owners.map(|owner| owner.clone() as _))?;
        // SAFETY: both have this many bytes, and are not freed before the stream has passed this
        // point, or while a graph holds them.
        unsafe { self.stream.0.copy(self.address as u64, source.address as u64, self.bytes()) }
    }

    /// Another handle on the elements in `range`, which must be within the buffer.
    pub(super) fn part(&self, range: Range<usize>) -> Self {
        Self {
            stream: self.stream.clone(),
            owner: self.owner.clone(),
            address: self.address + range.start * size_of::<T>(),
            len: range.len(),
            elements: PhantomData,
        }
    }

    #[inline]
    pub(super) fn as_region(&self) -> Region {
        let device =
            DeviceRegion { stream: Queue::Gpu(self.stream.0.clone()), owner: self.owner.clone() };
        Region { address: self.address, bytes: self.bytes(), device: Some(device) }
    }

    fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    fn check_length(&self, call: &str, found: usize) -> Result<()> {
        if found != self.len {
            return Err(Error::invalid_argument(format!(
                "{call}: `source` has {found} elements, but the buffer has {}",
                self.len
            )));
        }
        Ok(())
    }
}

impl<T> fmt::Debug for DeviceBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceBuffer")
            .field("address", &format_args!("{:#x}", self.address))
            .field("len", &self.len)
            .field("stream", &self.stream)
            .finish()
    }
}
