//! What calls accept as their buffers.

use bytemuck::Pod;
use unisono_runtime::Region;
use unisono_types::{Error, Result};

use crate::SharedBuffer;

/// Elements that a call can read: a slice, array, `Vec`, boxed slice or [`SharedBuffer`] on the
/// host, or a [`DeviceBuffer`](crate::DeviceBuffer) or one of its views on a GPU.
///
/// Calls trust a buffer to say where its memory is, so it cannot be implemented outside Unisono:
///
/// ```compile_fail,E0277
/// struct Mine;
/// impl unisono::Buffer<f32> for Mine {}
/// ```
pub trait Buffer<T: Pod>: sealed::Read<T> {}

/// A [`Buffer`] that a call can also write.
///
/// A shared reference is none, even if the reference itself is mutable:
///
/// ```compile_fail,E0277
/// fn overwrite(comm: &unisono::Communicator, mut constants: &[f32]) -> unisono::Result<()> {
///     comm.broadcast(&mut constants, 0)
/// }
/// ```
pub trait BufferMut<T: Pod>: Buffer<T> + sealed::Write<T> {}

pub(crate) mod sealed {
    use unisono_runtime::Region;

    pub trait Read<T> {
        /// The elements, which stay valid for as long as `self` is borrowed.
        fn region(&self) -> Region;
    }

    pub trait Write<T> {
        /// The elements, which may be written for as long as `self` is borrowed.
        fn region_mut(&mut self) -> Region;
    }
}

/// The size of a new buffer of `len` elements.
pub(crate) fn bytes_of<T>(len: usize) -> Result<usize> {
    std::alloc::Layout::array::<T>(len).map(|layout| layout.size()).map_err(|_| {
        let size = size_of::<T>();
        Error::invalid_argument(format!("`len` is {len}: too many elements of {size} bytes"))
    })
}

macro_rules! host_buffers {
    ($($buffer:ty $(where const $length:ident)?),+) => {$(
        impl<T: Pod $(, const $length: usize)?> Buffer<T> for $buffer {}
        impl<T: Pod $(, const $length: usize)?> BufferMut<T> for $buffer {}

        impl<T: Pod $(, const $length: usize)?> sealed::Read<T> for $buffer {
            #[inline]
            fn region(&self) -> Region {
                let elements: &[T] = self;
                Region::host(elements.as_ptr().expose_provenance(), size_of_val(elements))
            }
        }

        impl<T: Pod $(, const $length: usize)?> sealed::Write<T> for $buffer {
            #[inline]
            fn region_mut(&mut self) -> Region {
                let elements: &mut [T] = self;
                let bytes = size_of_val(elements);
                Region::host(elements.as_mut_ptr().expose_provenance(), bytes)
            }
        }
    )+};
}

host_buffers!([T], [T; N] where const N, Vec<T>, Box<[T]>, SharedBuffer<T>);

impl<T: Pod, B: Buffer<T> + ?Sized> Buffer<T> for &B {}
impl<T: Pod, B: Buffer<T> + ?Sized> Buffer<T> for &mut B {}
impl<T: Pod, B: BufferMut<T> + ?Sized> BufferMut<T> for &mut B {}

impl<T: Pod, B: Buffer<T> + ?Sized> sealed::Read<T> for &B {
    #[inline]
    fn region(&self) -> Region {
        B::region(self)
    }
}

impl<T: Pod, B: Buffer<T> + ?Sized> sealed::Read<T> for &mut B {
    #[inline]
    fn region(&self) -> Region {
        B::region(self)
    }
}

impl<T: Pod, B: BufferMut<T> + ?Sized> sealed::Write<T> for &mut B {
    #[inline]
    fn region_mut(&mut self) -> Region {
        B::region_mut(self)
    }
}
