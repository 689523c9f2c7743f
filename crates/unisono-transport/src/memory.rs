//! Shared memory with no name: it vanishes with its last user, however that one ends.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};

use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags};
use rustix::mm::{MapFlags, ProtFlags};
use unisono_types::{Error, Result};

/// A file in memory. Its pages cost nothing until they are touched or reserved.
pub struct MemoryFile(OwnedFd);

impl MemoryFile {
    /// A new one, full of zeros.
    pub fn create(bytes: usize) -> Result<Self> {
        let create = || {
            let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
            let file = rustix::fs::memfd_create("unisono", flags)?;
            // Shrinking it would turn every peer's next access into a bus error.
            rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK).map(|()| Self(file))
        };
        let file = create().map_err(|cause| Error::system("create shared memory", cause))?;
        file.grow_to(bytes).map(|()| file)
    }

    pub(crate) fn grow_to(&self, bytes: usize) -> Result<()> {
        within_size_limit(bytes as u64)
            .and_then(|()| rustix::fs::ftruncate(&self.0, bytes as u64))
            .map_err(|cause| Error::system(format!("create {bytes} bytes of shared memory"), cause))
    }

    /// Maps a part of it, which starts at a multiple of the page size.
    pub fn map(&self, offset: u64, bytes: usize) -> Result<Mapping> {
        self.map_with(offset, bytes, ProtFlags::READ | ProtFlags::WRITE)
    }

    pub(crate) fn map_read_only(&self, offset: u64, bytes: usize) -> Result<Mapping> {
        self.map_with(offset, bytes, ProtFlags::READ)
    }

    /// Takes real pages, growing the file if needed, so that a shortage is an error now and not a
    /// bus error later.
    pub(crate) fn reserve(&self, offset: u64, bytes: usize) -> Result<()> {
        let flags = FallocateFlags::empty();
        let allocate = || rustix::fs::fallocate(&self.0, flags, offset, bytes as u64);
        within_size_limit(offset + bytes as u64)
            .and_then(|()| rustix::io::retry_on_intr(allocate))
            .map_err(|cause| {
                Error::system(format!("allocate {bytes} bytes of shared memory"), cause)
            })
    }

    pub(crate) fn discard(&self, offset: u64, bytes: usize) {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        // If this fails, the pages go with the file instead.
        let _ = rustix::fs::fallocate(&self.0, flags, offset, bytes as u64);
    }

    fn map_with(&self, offset: u64, bytes: usize, protection: ProtFlags) -> Result<Mapping> {
        // SAFETY: the kernel picks the address, so no existing mapping is replaced.
        let mapped = unsafe {
            rustix::mm::mmap(ptr::null_mut(), bytes, protection, MapFlags::SHARED, &self.0, offset)
        };
        let start = mapped.map_err(|cause| {
            let advice = match cause {
                rustix::io::Errno::NOMEM => "; see `ulimit -v` and the vm.max_map_count setting",
                _ => "",
            };
            Error::system(format!("map {bytes} bytes of shared memory"), format!("{cause}{advice}"))
        })?;
        Ok(Mapping {
            start: NonNull::new(start.cast()).expect("mmap never picks address 0"),
            bytes,
        })
    }
}

/// Past `ulimit -f` the kernel would answer with a signal that kills the process.
fn within_size_limit(bytes: u64) -> rustix::io::Result<()> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if limit.is_some_and(|limit| bytes > limit) { Err(rustix::io::Errno::FBIG) } else { Ok(()) }
}

impl From<OwnedFd> for MemoryFile {
    fn from(file: OwnedFd) -> Self {
        Self(file)
    }
}

impl AsFd for MemoryFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A part of a [`MemoryFile`] in this process's address space.
pub struct Mapping {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: it only hands out raw pointers; whoever uses them orders the access.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Its first byte.
    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `mmap` returned, and its users hold the `Mapping`.
        let _ = unsafe { rustix::mm::munmap(self.start.as_ptr().cast(), self.bytes) };
    }
}
