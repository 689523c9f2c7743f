//! Buffers that live in the shared file, so that peers read them with no staging.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Weak};

use unisono_types::{Error, Result};

use crate::rdma::Lasting;
use crate::region::PAGE;
use crate::{Creator, Mapping, MemoryFile, SharedRegion, lock};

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

impl Extent {
    /// Marks an offset that is not in the file, but names registered memory.
    const GUEST: u64 = 1 << 63;

    /// What stands for the offset of the memory that `seat` has registered as `key`.
    pub fn guest_offset(seat: usize, key: u64) -> u64 {
        Self::GUEST | (seat as u64) << 48 | key
    }

    /// Whether it is registered memory, and not in the shared file.
    #[inline]
    pub fn is_registered(&self) -> bool {
        self.offset & Self::GUEST != 0
    }

    fn place_in(&self, mapping: &Mapping, address: usize) -> *mut u8 {
        mapping.start().as_ptr().wrapping_add(address - self.address)
    }
}

/// The kernel would go on taking pages until it had to kill a process.
pub(crate) fn check_installed(bytes: usize) -> Result<()> {
    let memory = rustix::system::sysinfo();
    let installed = (memory.totalram + memory.totalswap) as usize * memory.mem_unit as usize;
    if bytes > installed {
        let cause = format!("this machine has {installed}");
        return Err(Error::system(format!("allocate {bytes} bytes of shared memory"), cause));
    }
    Ok(())
}

/// Zeroed, page-aligned memory that the peers of the communicator that made it can read.
pub struct SharedAllocation {
    // First, so that the heap and the NICs forget the address before it can be reused.
    _alive: Arc<()>,
    _lasting: Lasting,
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
        check_installed(bytes)?;
        let bytes = bytes.max(1).next_multiple_of(PAGE);
        let offset = region.claim(bytes);
        let (mapping, alive) = (region.file.map(offset, bytes)?, Arc::new(()));
        let extent = Extent { offset, bytes, address: mapping.start().addr().get() };
        self.adopt(extent, &alive);
        let allocation = SharedAllocation {
            _alive: alive,
            _lasting: Lasting::new(&mapping),
            mapping,
            file: region.file.clone(),
            offset,
            creator: Creator::current(),
        };
        region.file.reserve(offset, bytes).map(|()| allocation)
    }

    /// Counts `extent`, which all peers can map, among its buffers for as long as `alive` is held.
    pub fn adopt(&mut self, extent: Extent, alive: &Arc<()>) {
        self.0.retain(|(_, alive)| alive.strong_count() > 0);
        let place = self.0.partition_point(|(other, _)| other.address < extent.address);
        self.0.insert(place, (extent, Arc::downgrade(alive)));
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

impl SharedRegion {
    /// Lets [`PeerHeaps`] find a peer's registered memory, for as long as `mapping` is held.
    pub fn admit_guest(&self, offset: u64, mapping: &Arc<Mapping>) {
        let mut guests = lock(&self.guests);
        guests.retain(|_, guest| guest.strong_count() > 0);
        guests.insert(offset, Arc::downgrade(mapping));
    }
}

/// Mappings of other processes' buffers, made on first use.
pub struct PeerHeaps {
    most: usize,
    readable: HashMap<u64, Arc<Mapping>>,
    writable: HashMap<u64, Mapping>,
}

impl PeerHeaps {
    /// [`Self::trim`] keeps no more than `most`.
    pub fn new(most: usize) -> Self {
        Self { most, readable: HashMap::new(), writable: HashMap::new() }
    }

    /// Where the owner's `address`, inside `extent`, is here. Valid until [`Self::trim`].
    pub fn translate(
        &mut self,
        region: &SharedRegion,
        extent: Extent,
        address: usize,
    ) -> Result<*const u8> {
        if let Some(mapping) = self.writable.get(&extent.offset) {
            return Ok(extent.place_in(mapping, address));
        }
        let mapping = match self.readable.entry(extent.offset) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) if extent.is_registered() => {
                let guest = lock(&region.guests).get(&extent.offset).and_then(Weak::upgrade);
                let cause = "it was deregistered during the call";
                new.insert(guest.ok_or_else(|| Error::system("read a peer's buffer", cause))?)
            }
            Entry::Vacant(new) => {
                new.insert(Arc::new(region.file.map_read_only(extent.offset, extent.bytes)?))
            }
        };
        Ok(extent.place_in(mapping, address))
    }

    /// As [`Self::translate`], for an allocated buffer that its owner has offered for writing.
    pub fn translate_mut(
        &mut self,
        region: &SharedRegion,
        extent: Extent,
        address: usize,
    ) -> Result<*mut u8> {
        let mapping = match self.writable.entry(extent.offset) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(region.file.map(extent.offset, extent.bytes)?),
        };
        Ok(extent.place_in(mapping, address))
    }

    /// Bounds the address space held for buffers that their owners may have freed long ago.
    #[inline]
    pub fn trim(&mut self) {
        if self.readable.len() + self.writable.len() > self.most {
            self.clear();
        }
    }

    /// Unmaps all.
    #[cold]
    pub fn clear(&mut self) {
        *self = Self::new(self.most);
    }
}
