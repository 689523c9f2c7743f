//! The three places a buffer can be: the heap, the library's shared memory, and a GPU.

use std::borrow::Cow;
use std::ops::{DerefMut, Range};

use anyhow::{Context, Result};
use unisono::{
    Buffer, BufferMut, Communicator, DeviceBuffer, DeviceSlice, DeviceSliceMut, Element,
};

use super::pattern::PERIOD;

/// Heap buffers start on a page, so that a time does not depend on the allocator's luck.
const HEAP_ALIGNMENT: usize = 4096;

pub(super) trait Memory<T: Element> {
    /// How many elements to write or read at a time. A multiple of [`PERIOD`].
    const CHUNK: usize;
    type Part<'a>: Buffer<T>
    where
        Self: 'a;
    type PartMut<'a>: BufferMut<T>
    where
        Self: 'a;

    fn part(&self, place: Range<usize>) -> Self::Part<'_>;
    fn part_mut(&mut self, place: Range<usize>) -> Self::PartMut<'_>;
    fn read(&self, place: Range<usize>) -> unisono::Result<Cow<'_, [T]>>;
    fn write(&mut self, start: usize, elements: &[T]) -> unisono::Result<()>;
}

pub(super) struct HostMemory<T> {
    storage: Box<dyn DerefMut<Target = [T]>>,
    start: usize,
}

impl<T: Element> HostMemory<T> {
    pub(super) fn heap(len: usize) -> Result<Self> {
        let (mut storage, padded) = (Vec::new(), len + HEAP_ALIGNMENT / size_of::<T>());
        storage
            .try_reserve_exact(padded)
            .with_context(|| format!("cannot allocate {} bytes", len * size_of::<T>()))?;
        storage.resize(padded, T::zeroed());
        Ok(Self {
            start: storage.as_ptr().align_offset(HEAP_ALIGNMENT),
            storage: Box::new(storage),
        })
    }

    pub(super) fn shared(communicator: &Communicator, len: usize) -> Result<Self> {
        Ok(Self { storage: Box::new(communicator.allocate::<T>(len)?), start: 0 })
    }
}

impl<T: Element> Memory<T> for HostMemory<T> {
    const CHUNK: usize = PERIOD;
    type Part<'a> = &'a [T];
    type PartMut<'a> = &'a mut [T];

    fn part(&self, place: Range<usize>) -> &[T] {
        &self.storage[self.start..][place]
    }

    fn part_mut(&mut self, place: Range<usize>) -> &mut [T] {
        &mut self.storage[self.start..][place]
    }

    fn read(&self, place: Range<usize>) -> unisono::Result<Cow<'_, [T]>> {
        Ok(Cow::Borrowed(self.part(place)))
    }

    fn write(&mut self, start: usize, elements: &[T]) -> unisono::Result<()> {
        self.part_mut(start..start + elements.len()).copy_from_slice(elements);
        Ok(())
    }
}

impl<T: Element> Memory<T> for DeviceBuffer<T> {
    const CHUNK: usize = 256 * PERIOD;
    type Part<'a> = DeviceSlice<'a, T>;
    type PartMut<'a> = DeviceSliceMut<'a, T>;

    fn part(&self, place: Range<usize>) -> DeviceSlice<'_, T> {
        self.slice(place)
    }

    fn part_mut(&mut self, place: Range<usize>) -> DeviceSliceMut<'_, T> {
        self.slice_mut(place)
    }

    fn read(&self, place: Range<usize>) -> unisono::Result<Cow<'_, [T]>> {
        self.part(place).to_vec().map(Cow::Owned)
    }

    fn write(&mut self, start: usize, elements: &[T]) -> unisono::Result<()> {
        self.part_mut(start..start + elements.len()).copy_from_host(elements)
    }
}
