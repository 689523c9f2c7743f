//! Copies and fills.
//!
//! A copy to or from pageable memory can hold driver locks and shared copy queues until its turn
//! comes. Behind a kernel that waits for another thread's launch, that is a deadlock. So the stream
//! is drained first, and the copy starts at once.

use unisono_types::Result;

use super::Stream;

impl Stream {
    /// Waits for the work so far, then copies `source` to the device and waits for that.
    ///
    /// # Safety
    /// `destination` begins `source.len()` bytes that the device can write.
    pub unsafe fn upload(&self, destination: u64, source: &[u8]) -> Result<()> {
        self.refuse_in_capture("upload on")?;
        if source.is_empty() {
            return Ok(());
        }
        self.drain()?;
        // SAFETY: the caller vouches for the destination, and we wait before the borrow ends.
        self.enqueue(|cuda, stream| unsafe {
            cuda.cuMemcpyHtoDAsync_v2(destination, source.as_ptr(), source.len(), stream)
        })?;
        self.drain()
    }

    /// Synchronises, and if that succeeds copies from the device into `destination`.
    ///
    /// # Safety
    /// `source` begins `destination.len()` bytes that the device can read.
    pub unsafe fn download(&self, source: u64, destination: &mut [u8]) -> Result<()> {
        self.refuse_in_capture("download on")?;
        self.synchronize()?;
        if destination.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller vouches for the source, and we wait before the borrow ends.
        self.enqueue(|cuda, stream| unsafe {
            cuda.cuMemcpyDtoHAsync_v2(destination.as_mut_ptr(), source, destination.len(), stream)
        })?;
        self.drain()
    }

    /// Enqueues a copy between device addresses, which may be of another GPU or of pinned memory.
    ///
    /// # Safety
    /// Both ranges are valid whenever the copy runs, and do not overlap.
    pub unsafe fn copy(&self, destination: u64, source: u64, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for both ranges.
        self.enqueue(|cuda, stream| unsafe {
            cuda.cuMemcpyAsync(destination, source, bytes, stream)
        })
    }

    /// Enqueues a fill with zeros.
    ///
    /// # Safety
    /// The range is valid whenever the fill runs.
    pub unsafe fn zero(&self, destination: u64, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for the range.
        self.enqueue(|cuda, stream| unsafe { cuda.cuMemsetD8Async(destination, 0, bytes, stream) })
    }
}
