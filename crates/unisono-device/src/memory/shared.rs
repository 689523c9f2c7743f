//! GPU memory that other devices and processes can map.

use std::ffi::c_int;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use unisono_types::{Error, Result};

use super::cannot_allocate;
use crate::cuda::abi;
use crate::{Device, release};

pub(super) const DESCRIPTOR: c_int = abi::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
/// A GPU's largest pages.
const LARGEST_ALIGNMENT: usize = 512 << 20;

/// One device's readable and writable mapping of GPU memory. The memory lives as long as any
/// mapping or exported descriptor, in any process.
#[derive(Debug)]
pub struct SharedMemory(Mapping);

#[derive(Debug)]
struct Mapping {
    device: Device,
    allocation: Allocation,
    address: u64,
    mapped: bool,
}

/// Physical memory, which has no address of its own.
#[derive(Debug)]
pub(super) struct Allocation {
    pub(super) device: Device,
    pub(super) handle: u64,
    pub(super) bytes: usize,
}

impl SharedMemory {
    /// Allocates at least `bytes` bytes on `device`. Not every device supports this.
    pub fn create(device: &Device, bytes: usize) -> Result<Self> {
        let bytes = round_up(device, bytes)?;
        let (mut handle, properties) = (0, properties(device));
        // SAFETY: the pointers are valid.
        release::allocate(device, |cuda| unsafe {
            cuda.cuMemCreate(&mut handle, bytes, &properties, 0)
        })
        .map_err(|failure| cannot_allocate(device, bytes, failure))?;
        Self::map(device, Allocation { device: device.clone(), handle, bytes })
    }

    /// Opens it to the GPUs of this process that can reach it, as peer access does for [`Memory`].
    ///
    /// [`Memory`]: crate::Memory
    pub fn open_to_peers(&self) -> Result<()> {
        let device = &self.0.device;
        let (cuda, own) = (device.enter_relaxed()?, device.location().id);
        for id in (0..Device::count()? as c_int).filter(|&id| id != own) {
            let (location, mut can) = (abi::Location { id, ..device.location() }, 0);
            let access = abi::Access { location, flags: abi::CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
            // SAFETY: the pointers are valid, and the range is mapped.
            unsafe {
                cuda.cuDeviceCanAccessPeer(&mut can, id, own)?;
                if can != 0 {
                    // Without a switch, a GPU has at most eight peers. The memory is of use anyway.
                    let _ = cuda.cuMemSetAccess(self.address(), self.bytes(), &access, 1);
                }
            }
        }
        Ok(())
    }

    /// Maps exported memory for `device`. `bytes` is the size that its creator asked for or got.
    pub fn import(device: &Device, descriptor: BorrowedFd<'_>, bytes: usize) -> Result<Self> {
        Self::map(device, Allocation::import(device, descriptor, round_up(device, bytes)?)?)
    }

    /// A descriptor for another process to import.
    pub fn export(&self) -> Result<OwnedFd> {
        export(&self.0.device, self.0.allocation.handle)
    }

    /// Exports the allocation that `address` is in, whoever made it, and says where it lies. Only
    /// memory from the virtual memory API that was made to be shared can be.
    pub fn export_around(device: &Device, address: u64) -> Result<(OwnedFd, Range<u64>)> {
        let (mut handle, mut start, mut bytes) = (0, 0, 0);
        let cuda = device.enter_relaxed()?;
        // SAFETY: the pointers are valid, and the driver checks the address.
        unsafe {
            cuda.cuMemGetAddressRange_v2(&mut start, &mut bytes, address)?;
            let address = std::ptr::without_provenance_mut(address as usize);
            cuda.cuMemRetainAllocationHandle(&mut handle, address)?;
        }
        let file = export(device, handle);
        // SAFETY: it gives up only the reference just taken, so nothing is freed.
        unsafe { cuda.cuMemRelease(handle) }?;
        Ok((file?, start..start + bytes as u64))
    }

    /// The device address of its first byte.
    pub fn address(&self) -> u64 {
        self.0.address
    }

    /// Its size, after rounding up to the device's granularity.
    pub fn bytes(&self) -> usize {
        self.0.allocation.bytes
    }

    pub(super) fn map(device: &Device, allocation: Allocation) -> Result<Self> {
        let Allocation { handle, bytes, .. } = allocation;
        let cuda = device.enter_relaxed()?;
        let mut address = 0;
        // A multicast object, and memory that is bound to one, must start at a multiple of its
        // granularity. That is a power of two which divides the size.
        let alignment = 1 << (bytes | LARGEST_ALIGNMENT).trailing_zeros();
        // SAFETY: the pointer is valid.
        unsafe { cuda.cuMemAddressReserve(&mut address, bytes, alignment, 0, 0) }?;
        let mut mapping = Mapping { device: device.clone(), allocation, address, mapped: false };
        // SAFETY: the range is ours and is empty.
        unsafe { cuda.cuMemMap(address, bytes, 0, handle, 0) }?;
        mapping.mapped = true;
        let flags = abi::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = abi::Access { location: device.location(), flags };
        // SAFETY: the range is mapped, and `access` is one entry.
        unsafe { cuda.cuMemSetAccess(address, bytes, &access, 1) }?;
        Ok(Self(mapping))
    }
}

impl Allocation {
    pub(super) fn import(
        device: &Device,
        descriptor: BorrowedFd<'_>,
        bytes: usize,
    ) -> Result<Self> {
        let mut handle = 0;
        // The driver takes the descriptor's number in place of a pointer.
        let number = std::ptr::without_provenance_mut(descriptor.as_raw_fd() as usize);
        // SAFETY: the descriptor is open, and the driver does not take it over.
        unsafe {
            device.enter_relaxed()?.cuMemImportFromShareableHandle(&mut handle, number, DESCRIPTOR)
        }?;
        Ok(Self { device: device.clone(), handle, bytes })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let (address, bytes, mapped) = (self.address, self.allocation.bytes, self.mapped);
        release::defer(
            &self.device,
            // SAFETY: the range is ours, and no stream is using it by then.
            move |cuda| unsafe {
                if mapped {
                    cuda.cuMemUnmap(address, bytes)?;
                }
                cuda.cuMemAddressFree(address, bytes)
            },
            (),
        );
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let handle = self.handle;
        // SAFETY: the handle is ours, and the driver keeps the memory for any mapping that is left.
        release::defer(&self.device, move |cuda| unsafe { cuda.cuMemRelease(handle) }, ());
    }
}

pub(super) fn export(device: &Device, handle: u64) -> Result<OwnedFd> {
    let mut number = -1;
    // SAFETY: the pointer is valid, and on success it holds a new descriptor that we own.
    unsafe {
        device.enter_relaxed()?.cuMemExportToShareableHandle(&mut number, handle, DESCRIPTOR, 0)?;
        // A child process that inherited it would keep the memory allocated.
        libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC);
        Ok(OwnedFd::from_raw_fd(number))
    }
}

fn properties(device: &Device) -> abi::AllocationProperties {
    abi::AllocationProperties {
        kind: abi::CU_MEM_ALLOCATION_TYPE_PINNED,
        handle_types: DESCRIPTOR,
        location: device.location(),
        windows_metadata: 0,
        flags: [0; 8],
    }
}

/// The size that `device` gives a request for `bytes`, if it can share memory at all.
fn round_up(device: &Device, bytes: usize) -> Result<usize> {
    if device.attribute(abi::CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)? == 0
        || device.attribute(abi::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)?
            == 0
    {
        return Err(Error::unsupported(format!(
            "{device:?} cannot share memory through file descriptors"
        )));
    }
    let (mut granularity, option) = (0, abi::CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    let cuda = device.enter_relaxed()?;
    // SAFETY: the pointers are valid.
    unsafe { cuda.cuMemGetAllocationGranularity(&mut granularity, &properties(device), option) }?;
    bytes.max(1).checked_next_multiple_of(granularity).ok_or_else(|| {
        Error::invalid_argument(format!("{bytes} bytes is more than a GPU can address"))
    })
}
