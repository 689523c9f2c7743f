//! A buffer in whichever memory a setup uses.

use std::ops::{Deref, DerefMut, Range};

use unisono::{AcceleratorSlice, BufferMut, DeviceBuffer, Pod, SharedBuffer};
use unisono_device::{Allocation, RawStream};
use unisono_stand_ins::StandIn;

pub(crate) enum Held<T> {
    Heap(Vec<T>),
    Shared(SharedBuffer<T>),
    Device(DeviceBuffer<T>),
    Foreign(Foreign<T>),
}

/// On a stand-in device.
pub(crate) struct Foreign<T> {
    place: (StandIn, RawStream),
    memory: Allocation,
    len: usize,
    whole: AcceleratorSlice<T>,
}

impl<T: Pod> Foreign<T> {
    pub(super) fn zeros(place: (StandIn, RawStream), len: usize) -> Self {
        let memory = place.0.runtime.allocate(len.max(1) * size_of::<T>()).unwrap();
        place.0.upload(place.1, memory.address, &vec![0; len * size_of::<T>()]);
        Self { whole: slice(memory.address, len, place.1), place, memory, len }
    }

    fn address(&self, index: usize) -> usize {
        self.memory.address + index * size_of::<T>()
    }

    fn read(&self, range: Range<usize>) -> Vec<T> {
        let bytes = range.len() * size_of::<T>();
        let bytes = self.place.0.download(self.place.1, self.address(range.start), bytes);
        bytemuck::pod_collect_to_vec(&bytes)
    }
}

fn slice<T: Pod>(address: usize, len: usize, stream: RawStream) -> AcceleratorSlice<T> {
    let pointer = std::ptr::with_exposed_provenance_mut::<T>;
    // SAFETY: a stand-in's memory is freed only once its streams have done their work.
    unsafe { AcceleratorSlice::from_raw(pointer(stream.0).cast(), pointer(address), len) }
}

impl<T: Pod> Held<T> {
    /// The elements in `range`, as a buffer.
    pub(crate) fn part(&mut self, range: Range<usize>) -> Box<dyn BufferMut<T> + '_> {
        match self {
            Self::Heap(elements) => Box::new(&mut elements[range]),
            Self::Shared(elements) => Box::new(&mut elements[range]),
            Self::Device(elements) => Box::new(elements.slice_mut(range)),
            Self::Foreign(it) => Box::new(slice(it.address(range.start), range.len(), it.place.1)),
        }
    }

    #[track_caller]
    pub(crate) fn write(&mut self, start: usize, source: &[T]) {
        let range = start..start + source.len();
        match self {
            Self::Heap(elements) => elements[range].copy_from_slice(source),
            Self::Shared(elements) => elements[range].copy_from_slice(source),
            Self::Device(elements) => elements.slice_mut(range).copy_from_host(source).unwrap(),
            Self::Foreign(it) => {
                it.place.0.upload(it.place.1, it.address(start), bytemuck::cast_slice(source))
            }
        }
    }

    #[track_caller]
    pub(crate) fn read(&self, range: Range<usize>) -> Vec<T> {
        match self {
            Self::Heap(elements) => elements[range].to_vec(),
            Self::Shared(elements) => elements[range].to_vec(),
            Self::Device(elements) => elements.slice(range).to_vec().unwrap(),
            Self::Foreign(it) => it.read(range),
        }
    }

    #[track_caller]
    pub(crate) fn to_vec(&self) -> Vec<T> {
        match self {
            Self::Heap(elements) => elements.clone(),
            Self::Shared(elements) => elements.to_vec(),
            Self::Device(elements) => elements.to_vec().unwrap(),
            Self::Foreign(it) => it.read(0..it.len),
        }
    }
}

impl<T: Pod> Deref for Held<T> {
    type Target = dyn BufferMut<T>;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Heap(elements) => elements,
            Self::Shared(elements) => elements,
            Self::Device(elements) => elements,
            Self::Foreign(it) => &it.whole,
        }
    }
}

impl<T: Pod> DerefMut for Held<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Heap(elements) => elements,
            Self::Shared(elements) => elements,
            Self::Device(elements) => elements,
            Self::Foreign(it) => &mut it.whole,
        }
    }
}
