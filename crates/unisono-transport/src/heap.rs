//! Buffers that live in the shared file, so that peers read them with no staging.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Weak};

use unisono_types::{Error, Result};

use crate::region::PAGE;
use crate::{Creator, Mapping, MemoryFile, SharedRegion};

/// Where a buffer is, in the shared file and in its owner's address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// Its start in the file.
    pub offset: u64,
    /// Its size.
    pub bytes: usize,
    /// Its start for its owner.
    pub address: usize,
}

/// Zeroed, page-aligned memory that the peers of the communicator that made it can read.
pub struct SharedAllocation {
    // First, so that the heap forgets the address before it can be reused.
    _alive: Arc<()>,
    mapping: Mapping,
    file: Arc<MemoryFile>,
    offset: u64,
    creator: Creator,
}

impl SharedAllocation {
    /// Its first byte.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.mapping.start().as_ptr()
    }
}

impl Drop for SharedAllocation {
    fn drop(&mut self) {
        if self.creator.is_current() {
            self.file.discard(self.offset, self.mapping.bytes());
        }
    }
}

/// The buffers that one rank has allocated, by address.
#[derive(Default)]
pub struct Heap(Vec<(Extent, Weak<()>)>);

impl Heap {
    /// Allocates without involving other ranks.
    pub fn allocate(&mut self, region: &SharedRegion, bytes: usize) -> Result<SharedAllocation> {
        // The kernel would go on taking pages until it had to kill a process.
        let memory = rustix::system::sysinfo();
        let installed = (memory.totalram + memory.totalswap) as usize * memory.mem_unit as usize;
        if bytes > installed {
            let cause = format!("this machine has {installed}");
            return Err(Error::system(format!("allocate {bytes} bytes of shared memory"), cause));
        }
        let bytes = bytes.max(1).next_multiple_of(PAGE);
        let offset = region.claim(bytes);
        let (mapping, alive) = (region.file.map(offset, bytes)?, Arc::new(()));
        let extent = Extent { offset, bytes, address: mapping.start().addr().get() };
        let entry = (extent, Arc::downgrade(&alive));
        let allocation = SharedAllocation {
            _alive: alive,
            mapping,
            file: region.file.clone(),
            offset,
            creator: Creator::current(),
        };
        region.file.reserve(offset, bytes)?;
        self.0.retain(|(_, alive)| alive.strong_count() > 0);
        self.0.insert(self.0.partition_point(|(other, _)| other.address < extent.address), entry);
        Ok(allocation)
    }

    /// The live buffer that holds all of this range.
    #[inline]
    pub fn find(&self, address: usize, bytes: usize) -> Option<Extent> {
        let after = self.0.partition_point(|(extent, _)| extent.address <= address);
        let (extent, alive) = &self.0[after.checked_sub(1)?];
        (address + bytes <= extent.address + extent.bytes && alive.strong_count() > 0)
            .then_some(*extent)
    }
}

/// Read-only mappings of other processes' buffers, made on first use.
#[derive(Default)]
pub struct PeerHeaps(HashMap<u64, Mapping>);

impl PeerHeaps {
    /// Where the owner's `address`, inside `extent`, is here. Valid until [`Self::trim`].
    pub fn translate(
        &mut self,
        region: &SharedRegion,
        extent: Extent,
        address: usize,
    ) -> Result<*const u8> {
        let mapping = match self.0.entry(extent.offset) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(region.file.map_read_only(extent.offset, extent.bytes)?)
            }
        };
        Ok(mapping.start().as_ptr().wrapping_add(address - extent.address))
    }

    /// Bounds the address space held for buffers that their owners may have freed long ago.
    #[inline]
    pub fn trim(&mut self) {
        if self.0.len() > 1024 {
            self.0.clear();
        }
    }
}
