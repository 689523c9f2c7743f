//! The registration cache.
//!
//! A registration pins pages, not addresses. If the program freed a buffer and got the same address
//! again, a cached one would send the old pages' contents, and there is no sound way for a library to
//! hear of every `munmap`. So only memory that we unmap ourselves is ever registered, and it leaves
//! the cache first. All other memory is copied.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use unisono_observe::log;

use super::GpuTile;
use super::device::{Device, Region};
use crate::{Creator, Mapping, PerProcess, lock};

/// By the address at which each starts.
static ENTRIES: PerProcess<Mutex<BTreeMap<usize, Entry>>> = PerProcess::new();

struct Entry {
    bytes: usize,
    /// Made on first use. `None` where the device has refused.
    regions: Vec<(&'static Device, Option<Arc<Region>>)>,
}

/// A promise that a mapping stays as it is. It must be dropped before the mapping.
pub(crate) struct Lasting {
    start: usize,
    creator: Creator,
}

impl Lasting {
    pub(crate) fn new(mapping: &Mapping) -> Self {
        let start = mapping.start().as_ptr().expose_provenance();
        lock(ENTRIES.get()).insert(start, Entry { bytes: mapping.bytes(), regions: Vec::new() });
        Self { start, creator: Creator::current() }
    }

    /// Ends the promise early, for the mapping that holds `address`. It is copied from then on.
    pub(crate) fn withdraw(address: usize) {
        let mut entries = lock(ENTRIES.get());
        let holder = entries.range(..=address).next_back();
        let start = holder.filter(|(start, it)| address < *start + it.bytes).map(|it| *it.0);
        let _entry = start.map(|start| entries.remove(&start));
        drop(entries);
    }
}

impl Drop for Lasting {
    fn drop(&mut self) {
        if self.creator.is_current() {
            // Deregistering is slow, and so comes after the lock.
            let _entry = lock(ENTRIES.get()).remove(&self.start);
        }
    }
}

/// Bytes that a NIC can read where they are. The processor never touches them through this.
#[derive(Clone)]
pub(crate) struct Loan {
    pub(super) region: Arc<Region>,
    pub(super) address: usize,
    pub(super) len: usize,
    /// What holds them, if they are in GPU memory.
    pub(super) tile: Option<GpuTile>,
}

impl Loan {
    pub(super) fn of(bytes: &[u8], device: &'static Device) -> Option<Self> {
        let (address, len) = (bytes.as_ptr().addr(), bytes.len());
        let mut entries = lock(ENTRIES.get());
        let (&start, entry) = entries.range_mut(..=address).next_back()?;
        if address + len > start + entry.bytes {
            return None;
        }
        let known = entry.regions.iter().position(|it| std::ptr::eq(it.0, device));
        let place = known.unwrap_or_else(|| {
            let (name, bytes) = (&device.name, entry.bytes);
            let start = std::ptr::with_exposed_provenance_mut(start);
            // SAFETY: with no access granted, only this host's NIC reads it.
            let region = unsafe { Region::new(device, start, bytes, 0) };
            match &region {
                Ok(_) => log!(Net, Debug, "registered {bytes} bytes with {name}"),
                Err(cause) => log!(Net, Info, "{bytes} bytes will be copied for {name}: {cause}"),
            }
            entry.regions.push((device, region.ok().map(Arc::new)));
            entry.regions.len() - 1
        });
        Some(Self { region: entry.regions[place].1.clone()?, address, len, tile: None })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }
}
