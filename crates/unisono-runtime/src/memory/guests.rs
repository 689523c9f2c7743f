//! A rank's side of its peers' errands: it maps their memory, and takes their puts and signals.

use std::any::Any;
use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Mutex};

use unisono_device::kernel::abi::LOAN_SLOTS;
use unisono_device::{Device, Memory, SharedMemory, Stream};
use unisono_transport::{Errand, Extent, MemoryFile, Recipient, lock};
use unisono_types::{Error, Rank, Result};

use super::Registry;
use crate::gpu::GpuExecutor;

/// Where a peer's allocation is here, its size, and what keeps it there.
pub(super) type Guest = (usize, usize, Arc<dyn Any + Send + Sync>);

pub(super) struct Guests {
    gpu: Option<Device>,
    trusts_mappings: bool,
    loans: Option<Arc<Memory>>,
    /// The courier's own, made on first use.
    stream: Mutex<Option<Stream>>,
    mapped: Mutex<HashMap<(Rank, u64), Guest>>,
    /// What a peer has handed over for a set-up that is under way.
    handed: Mutex<Option<OwnedFd>>,
}

impl Guests {
    pub(super) fn new(gpu: Option<&GpuExecutor>) -> Self {
        Self {
            gpu: gpu.map(|it| it.device().clone()),
            trusts_mappings: gpu.is_none_or(GpuExecutor::trusts_mappings),
            loans: gpu.and_then(GpuExecutor::loans),
            stream: Mutex::default(),
            mapped: Mutex::default(),
            handed: Mutex::default(),
        }
    }

    pub(super) fn find(&self, owner: Rank, key: u64) -> Option<Guest> {
        lock(&self.mapped).get(&(owner, key)).cloned()
    }

    /// # Safety
    /// The rank's GPU, or else its host, must be able to write that many bytes at `address`.
    unsafe fn write(&self, address: usize, bytes: &[u8]) -> Result<()> {
        let Some(gpu) = &self.gpu else {
            let target = std::ptr::with_exposed_provenance_mut::<u8>(address);
            // SAFETY: the caller's contract.
            unsafe { target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
            return Ok(());
        };
        let mut stream = lock(&self.stream);
        let own = stream.take().map_or_else(|| gpu.stream(), Ok)?;
        // SAFETY: the caller's contract.
        unsafe { stream.insert(own).upload(address as u64, bytes) }
    }

    /// # Safety
    /// As for [`Self::write`].
    unsafe fn raise(&self, address: usize, count: u32) -> Result<()> {
        if !address.is_multiple_of(align_of::<AtomicU32>()) {
            return Err(Error::invalid_argument("that counter is not aligned"));
        }
        // SAFETY: the caller's contract.
        unsafe {
            if self.gpu.is_some() {
                return self.write(address, &count.to_ne_bytes());
            }
            // Pairs with the load in `Semaphore::wait`.
            AtomicU32::from_ptr(std::ptr::with_exposed_provenance_mut(address))
                .store(count, Release);
        }
        Ok(())
    }
}

impl Recipient for Registry {
    fn serve(
        &self,
        from: Rank,
        errand: Errand,
        file: Option<OwnedFd>,
        payload: &[u8],
    ) -> Result<(), String> {
        Device::leave_releases_to_other_threads();
        let outcome = match errand {
            Errand::Map { key, bytes, slot } => {
                let file = file.ok_or("no file came with the request")?;
                let guest = self.map(from, key, file, bytes, slot);
                guest.map(|guest| _ = lock(&self.guests.mapped).insert((from, key), guest))
            }
            Errand::Unmap { key } => {
                let guest = lock(&self.guests.mapped).remove(&(from, key));
                drop(guest);
                Ok(())
            }
            Errand::Hand => {
                *lock(&self.guests.handed) = file;
                Ok(())
            }
            Errand::Put { key, offset, .. } => {
                // SAFETY: whoever registered the window vouches for it.
                self.in_window(key, offset, payload.len(), |at| unsafe {
                    self.guests.write(at, payload)
                })
            }
            Errand::Raise { key, offset, count } => {
                // SAFETY: as above.
                self.in_window(key, offset, size_of_val(&count), |at| unsafe {
                    self.guests.raise(at, count)
                })
            }
            Errand::Flush => Ok(()),
            Errand::Signal => {
                let signals = self.membership.region.signals(self.membership.seat);
                // Pairs with the load of whoever waits, which so sees the puts before it.
                signals.raised[from].fetch_add(1, Release);
                Ok(())
            }
        };
        outcome.map_err(|error| error.to_string())
    }
}

impl Registry {
    /// The file of the latest [`Errand::Hand`].
    pub(crate) fn take_handed(&self) -> Option<OwnedFd> {
        lock(&self.guests.handed).take()
    }

    fn map(
        &self,
        owner: Rank,
        key: u64,
        file: OwnedFd,
        bytes: usize,
        slot: Option<usize>,
    ) -> Result<Guest> {
        let (membership, guests) = (&self.membership, &self.guests);
        match (&guests.gpu, slot) {
            (None, None) => {
                let mapping = Arc::new(MemoryFile::from(file).map(0, bytes)?);
                let offset = Extent::guest_offset(membership.hosts.seat_of(owner), key);
                membership.region.admit_guest(offset, &mapping);
                Ok((mapping.start().expose_provenance().get(), bytes, mapping))
            }
            (Some(_), Some(_)) if !guests.trusts_mappings => {
                Err(Error::unsupported("the GPUs reach each other only through the host"))
            }
            (Some(gpu), Some(slot)) => {
                let memory = SharedMemory::import(gpu, file.as_fd(), bytes)?;
                if let Some(loans) = guests.loans.as_ref().filter(|_| slot < LOAN_SLOTS) {
                    let entry = loans.address() as usize
                        + size_of::<u64>() * (slot * membership.ranks() + owner);
                    // SAFETY: the table has an entry for each slot and rank.
                    unsafe { guests.write(entry, &memory.address().to_ne_bytes())? };
                }
                Ok((memory.address() as usize, bytes, Arc::new(memory)))
            }
            _ => Err(Error::unsupported("only one of the two has a GPU")),
        }
    }

    /// Has `write` write `bytes` at the address that `offset` has in a window, if they fit.
    fn in_window(
        &self,
        key: u64,
        offset: usize,
        bytes: usize,
        write: impl FnOnce(usize) -> Result<()>,
    ) -> Result<()> {
        // Held until the end, so that nothing is written once the window is deregistered.
        let own = lock(&self.own);
        self.membership.check()?;
        let has_room = |window: &&std::ops::Range<usize>| {
            offset.checked_add(bytes).is_some_and(|end| end <= window.len())
        };
        let window = own.windows.get(&key).filter(has_room);
        let window =
            window.ok_or_else(|| Error::invalid_argument("it has deregistered that window"))?;
        write(window.start + offset)
    }
}
