//! Host memory that the driver allocates for GPUs to reach.

use std::sync::atomic::AtomicU64;

use unisono_types::{Error, ErrorKind, Result};

use crate::cuda::abi::{self, Handle};
use crate::{Device, release};

/// Zeroed host memory, locked in place and mapped for every GPU of the process.
#[derive(Debug)]
pub struct PinnedMemory {
    device: Device,
    start: Handle,
    address: u64,
    words: usize,
}

impl PinnedMemory {
    /// Allocates `words` words of 8 bytes, at least one.
    pub fn allocate(device: &Device, words: usize) -> Result<Self> {
        let bytes = words.saturating_mul(size_of::<u64>());
        if bytes == 0 {
            return Err(Error::invalid_argument("cannot allocate 0 bytes of pinned memory"));
        }
        let flags = abi::CU_MEMHOSTALLOC_PORTABLE | abi::CU_MEMHOSTALLOC_DEVICEMAP;
        let mut start = Handle::NULL;
        // SAFETY: the pointer is valid.
        release::allocate(device, |cuda| unsafe {
            cuda.cuMemHostAlloc(&mut start.0, bytes, flags)
        })
        .map_err(|failure| {
            let message = format!("cannot allocate {bytes} bytes of pinned memory: {failure}");
            Error::new(ErrorKind::Device, message)
        })?;
        let mut memory = Self { device: device.clone(), start, address: 0, words };
        let cuda = device.enter_relaxed()?;
        // SAFETY: the allocation is new and that large, and the pointer is valid.
        unsafe {
            start.0.cast::<u8>().write_bytes(0, bytes);
            cuda.cuMemHostGetDevicePointer_v2(&mut memory.address, start.0, 0)?;
        }
        Ok(memory)
    }

    /// The device address of its first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Its contents, which kernels may change at any time.
    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the allocation is aligned and initialised, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.0.cast(), self.words) }
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        let start = self.start.0.expose_provenance();
        release::defer(
            &self.device,
            // SAFETY: the allocation is ours, and no stream is using it by then.
            move |cuda| unsafe { cuda.cuMemFreeHost(std::ptr::with_exposed_provenance_mut(start)) },
            (),
        );
    }
}
