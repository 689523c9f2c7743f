//! Parts of a buffer on a GPU.

use std::marker::PhantomData;
use std::ops::{Bound, Deref, DerefMut, Range, RangeBounds};

use bytemuck::Pod;
use unisono_runtime::Region;

use super::DeviceBuffer;
use crate::buffer::sealed::{Read, Write};
use crate::{Buffer, BufferMut};

/// A part of a [`DeviceBuffer`] that can be read.
///
/// ```compile_fail,E0277
/// # use unisono::{Communicator, DeviceBuffer, Result};
/// fn overwrite(comm: &Communicator, constants: &DeviceBuffer<f32>) -> Result<()> {
///     comm.broadcast(&mut constants.slice(..), 0)
/// }
/// ```
#[derive(Debug)]
pub struct DeviceSlice<'a, T>(DeviceBuffer<T>, PhantomData<&'a DeviceBuffer<T>>);

/// A part of a [`DeviceBuffer`] that can be read and written.
#[derive(Debug)]
pub struct DeviceSliceMut<'a, T>(DeviceBuffer<T>, PhantomData<&'a mut DeviceBuffer<T>>);

impl<T: Pod> DeviceBuffer<T> {
    /// The elements in `range`.
    ///
    /// # Panics
    ///
    /// If `range` is not within the buffer, as indexing a slice does.
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> DeviceSlice<'_, T> {
        DeviceSlice(self.part(within(range, self.len())), PhantomData)
    }

    /// The elements in `range`, for writing.
    ///
    /// # Panics
    ///
    /// If `range` is not within the buffer, as indexing a slice does.
    #[track_caller]
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> DeviceSliceMut<'_, T> {
        DeviceSliceMut(self.part(within(range, self.len())), PhantomData)
    }

    /// The elements before `middle`, and the rest.
    ///
    /// # Panics
    ///
    /// If `middle` is larger than the length.
    #[track_caller]
    pub fn split_at_mut(
        &mut self,
        middle: usize,
    ) -> (DeviceSliceMut<'_, T>, DeviceSliceMut<'_, T>) {
        let (front, back) = (within(..middle, self.len()), middle..self.len());
        let view = |range| DeviceSliceMut(self.part(range), PhantomData);
        (view(front), view(back))
    }
}

/// Resolves `range` by indexing a slice of `len` empty values, which panics in the usual words.
#[track_caller]
fn within(range: impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let (start, end) = (range.start_bound().cloned(), range.end_bound().cloned());
    let all = &[(); usize::MAX][..len];
    let (length, stop) = (all[(start, end)].len(), all[(Bound::Unbounded, end)].len());
    stop - length..stop
}

impl<T> Deref for DeviceSlice<'_, T> {
    type Target = DeviceBuffer<T>;

    fn deref(&self) -> &DeviceBuffer<T> {
        &self.0
    }
}

impl<T> Deref for DeviceSliceMut<'_, T> {
    type Target = DeviceBuffer<T>;

    fn deref(&self) -> &DeviceBuffer<T> {
        &self.0
    }
}

impl<T> DerefMut for DeviceSliceMut<'_, T> {
    fn deref_mut(&mut self) -> &mut DeviceBuffer<T> {
        &mut self.0
    }
}

macro_rules! readable {
    ($($buffer:ty),+) => {$(
        impl<T: Pod> Buffer<T> for $buffer {}

        impl<T: Pod> Read<T> for $buffer {
            #[inline]
            fn region(&self) -> Region {
                self.as_region()
            }
        }
    )+};
}

macro_rules! writable {
    ($($buffer:ty),+) => {$(
        impl<T: Pod> BufferMut<T> for $buffer {}

        impl<T: Pod> Write<T> for $buffer {
            #[inline]
            fn region_mut(&mut self) -> Region {
                self.as_region()
            }
        }
    )+};
}

readable!(DeviceBuffer<T>, DeviceSlice<'_, T>, DeviceSliceMut<'_, T>);
writable!(DeviceBuffer<T>, DeviceSliceMut<'_, T>);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_range_resolves() {
        let found = [within(.., 9), within(2.., 9), within(..=4, 9), within(9..9, 9)];
        assert_eq!(found, [0..9, 2..9, 0..5, 9..9]);
    }

    #[test]
    #[should_panic(expected = "out of range")]
    fn a_range_past_the_end_is_refused() {
        within(5..10, 9);
    }
}
