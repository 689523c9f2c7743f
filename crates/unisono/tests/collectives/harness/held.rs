//! A buffer in whichever memory a setup uses.

use std::ops::{Deref, DerefMut, Range};

use unisono::{BufferMut, DeviceBuffer, Pod, SharedBuffer};

pub(crate) enum Held<T> {
    Heap(Vec<T>),
    Shared(SharedBuffer<T>),
    Device(DeviceBuffer<T>),
}

impl<T: Pod> Held<T> {
    /// The elements in `range`, as a buffer.
    pub(crate) fn part(&mut self, range: Range<usize>) -> Box<dyn BufferMut<T> + '_> {
        match self {
            Self::Heap(elements) => Box::new(&mut elements[range]),
            Self::Shared(elements) => Box::new(&mut elements[range]),
            Self::Device(elements) => Box::new(elements.slice_mut(range)),
        }
    }

    #[track_caller]
    pub(crate) fn write(&mut self, start: usize, source: &[T]) {
        let range = start..start + source.len();
        match self {
            Self::Heap(elements) => elements[range].copy_from_slice(source),
            Self::Shared(elements) => elements[range].copy_from_slice(source),
            Self::Device(elements) => elements.slice_mut(range).copy_from_host(source).unwrap(),
        }
    }

    #[track_caller]
    pub(crate) fn read(&self, range: Range<usize>) -> Vec<T> {
        match self {
            Self::Heap(elements) => elements[range].to_vec(),
            Self::Shared(elements) => elements[range].to_vec(),
            Self::Device(elements) => elements.slice(range).to_vec().unwrap(),
        }
    }

    #[track_caller]
    pub(crate) fn to_vec(&self) -> Vec<T> {
        match self {
            Self::Heap(elements) => elements.clone(),
            Self::Shared(elements) => elements.to_vec(),
            Self::Device(elements) => elements.to_vec().unwrap(),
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
        }
    }
}

impl<T: Pod> DerefMut for Held<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Heap(elements) => elements,
            Self::Shared(elements) => elements,
            Self::Device(elements) => elements,
        }
    }
}
