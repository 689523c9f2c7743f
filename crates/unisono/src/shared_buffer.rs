//! Host memory that the other ranks of a host can reach directly.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Pod;
use unisono_runtime::SharedAllocation;
use unisono_types::{Error, Result};

use crate::Communicator;
use crate::buffer::bytes_of;

/// A slice from [`Communicator::allocate`], which peers read with no copy through staging memory.
/// During an all-reduce they also write their sums into it, but never after the call has returned.
///
/// It may outlive its communicator. With any other communicator it is an ordinary buffer.
pub struct SharedBuffer<T> {
    allocation: SharedAllocation,
    len: usize,
    elements: PhantomData<[T]>,
}

impl Communicator {
    /// Allocates `len` zeroed elements that make large calls faster.
    ///
    /// Only this rank takes part. Ranks may mix such buffers, or parts of them, with any other.
    ///
    #[doc = on_three_ranks!("
let mut values = comm.allocate::<f32>(1 << 16)?;
values.fill(rank as f32);
comm.all_reduce(&mut values, Op::Sum)?;
assert!(values.iter().all(|&sum| sum == 3.0));
")]
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<SharedBuffer<T>> {
        const SMALLEST_PAGE: usize = 4096;
        if align_of::<T>() > SMALLEST_PAGE {
            return Err(Error::invalid_argument(format!(
                "allocate: the elements are aligned to {} bytes, and the most is {SMALLEST_PAGE}",
                align_of::<T>()
            )));
        }
        let allocation = self.inner.allocate(bytes_of::<T>(len)?)?;
        Ok(SharedBuffer { allocation, len, elements: PhantomData })
    }
}

impl<T> SharedBuffer<T> {
    #[inline]
    fn start(&self) -> *mut T {
        NonNull::new(self.allocation.as_ptr().cast()).unwrap_or(NonNull::dangling()).as_ptr()
    }
}

impl<T: Pod> Deref for SharedBuffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the allocation is ours, page-aligned and holds `len` elements, for which any
        // bits are valid. A call writes it only while it is mutably borrowed.
        unsafe { std::slice::from_raw_parts(self.start(), self.len) }
    }
}

impl<T: Pod> DerefMut for SharedBuffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and no call uses the memory unless it borrows `self`.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.len) }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for SharedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        <[T]>::fmt(self, f)
    }
}
