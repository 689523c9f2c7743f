//! Host memory that GPUs can reach.

use std::any::Any;
use std::sync::Arc;

use unisono_types::{Error, Result};

use crate::cuda::abi::{self, Handle};
use crate::{Device, release};

/// A range of host memory, locked in place and mapped for every GPU of the process.
#[derive(Debug)]
pub struct PinnedRange {
    device: Device,
    start: Handle,
    address: u64,
    owner: Option<Arc<dyn Any + Send + Sync>>,
}

impl PinnedRange {
    /// Registers an existing mapping. `owner` is dropped after the range is unregistered, which may
    /// be long after this value drops. A page can be registered only once at a time.
    ///
    /// # Safety
    /// `start` begins `bytes` readable and writable bytes that stay mapped while `owner` lives.
    pub unsafe fn register(
        device: &Device,
        start: *mut u8,
        bytes: usize,
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Result<Self> {
        if start.is_null() || bytes == 0 {
            return Err(Error::invalid_argument(format!("cannot pin {bytes} bytes at {start:p}")));
        }
        let start = Handle(start.cast());
        let flags = abi::CU_MEMHOSTREGISTER_PORTABLE | abi::CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the caller vouches for the range.
        release::allocate(device, |cuda| unsafe {
            cuda.cuMemHostRegister_v2(start.0, bytes, flags)
        })?;
        let mut range = Self { device: device.clone(), start, address: 0, owner: Some(owner) };
        let cuda = device.enter_relaxed()?;
        // SAFETY: the range is registered, and the pointer is valid.
        unsafe { cuda.cuMemHostGetDevicePointer_v2(&mut range.address, start.0, 0) }?;
        Ok(range)
    }

    /// The device address of its first byte.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for PinnedRange {
    fn drop(&mut self) {
        let start = self.start.0.expose_provenance();
        release::defer(
            &self.device,
            // SAFETY: we registered the range, and its owner keeps it mapped until afterwards.
            move |cuda| unsafe {
                cuda.cuMemHostUnregister(std::ptr::with_exposed_provenance_mut(start))
            },
            self.owner.take(),
        );
    }
}
