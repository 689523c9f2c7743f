//! A window whose parts have one size, and where each of them is for this rank.

use std::any::Any;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use unisono_device::Memory;
use unisono_device::kernel::primitives::{Handle, Kind, PACKET_BYTES, SemaphoreWords};
use unisono_types::{Error, Rank, Result};

use super::Lookout;
use crate::membership::Membership;
use crate::memory::{Destination, Lasting};
use crate::{Communicator, Window};

/// Clones are the same memory.
#[derive(Clone)]
pub struct RegisteredMemory(Arc<Parts>);

struct Parts {
    membership: Arc<Membership>,
    bytes: usize,
    /// By rank.
    places: Vec<Place>,
    /// With a copy of `places`.
    on_gpu: Option<(Arc<Lookout>, Arc<Memory>)>,
    _window: Window,
    _mappings: Vec<Arc<dyn Any + Send + Sync>>,
    _allocation: Option<Lasting>,
}

/// One of the two is 0.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Place {
    /// Where the part is mapped.
    pub(super) address: usize,
    /// What its owner's courier knows it by.
    pub(super) key: u64,
}

/// What each rank tells the others.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Offer {
    bytes: usize,
    /// Set if threads of its process may use it as it is, provided that they have the same `gpu`.
    address: usize,
    gpu: [u8; 16],
}

impl RegisteredMemory {
    /// Gives every rank `bytes` zeroed bytes, on its GPU if it has one. All ranks call this.
    pub fn new(comm: &Communicator, bytes: usize) -> Result<Self> {
        Self::allocate(comm, bytes, "bytes")
    }

    /// As [`Self::new`]. `unit` words a disagreement about the size.
    pub(super) fn allocate(comm: &Communicator, bytes: usize, unit: &str) -> Result<Self> {
        let allocate = || {
            let lookout = prepare(comm, bytes)?;
            let allocation = Lasting::allocate(comm.device(), bytes)?;
            if let Some(Lookout { stream, .. }) = lookout.as_deref() {
                // SAFETY: the memory is new, and that large.
                unsafe { stream.zero(allocation.address() as u64, bytes)? };
                stream.synchronize()?;
            }
            Ok((lookout, allocation))
        };
        let (lookout, allocation) = comm.agree("allocate its part", allocate())?;
        // SAFETY: the result owns the allocation, and peers reach it by mappings of their own.
        unsafe { Self::share(comm, (allocation.address(), bytes, unit), lookout, Some(allocation)) }
    }

    /// As [`Self::new`], for memory of the caller's.
    ///
    /// # Safety
    /// It must stay valid until all ranks have dropped the result, and peers may write it until then.
    pub unsafe fn register(comm: &Communicator, address: usize, bytes: usize) -> Result<Self> {
        let lookout = prepare(comm, bytes).and_then(|lookout| {
            if address == 0 || !address.is_multiple_of(PACKET_BYTES) || address.checked_add(bytes).is_none() {
                return Err(Error::invalid_argument(format!(
                    "cannot register memory at {address:#x}: it must start at a multiple of {PACKET_BYTES}"
                )));
            }
            Ok(lookout)
        });
        let lookout = comm.agree("register its part", lookout)?;
        // SAFETY: the caller's contract.
        unsafe { Self::share(comm, (address, bytes, "bytes"), lookout, None) }
    }

    /// # Safety
    /// As for [`Self::register`].
    unsafe fn share(
        comm: &Communicator,
        (address, bytes, unit): (usize, usize, &str),
        lookout: Option<Arc<Lookout>>,
        allocation: Option<Lasting>,
    ) -> Result<Self> {
        let membership = comm.membership.clone();
        let gpu = comm.device().map_or([0; 16], |it| it.uuid());
        let open = if allocation.is_none() { address } else { 0 };
        let offers = comm.exchange(Offer { bytes, address: open, gpu })?;
        if let Some(odd) = offers.iter().position(|it| it.bytes != offers[0].bytes) {
            let message = format!("rank {odd} and rank 0 ask for different numbers of {unit}");
            return Err(Error::invalid_argument(message).blaming(odd));
        }
        // SAFETY: the caller's contract.
        let window = unsafe { comm.register_window(address, bytes)? };
        // A rank that is in another call can have sent anything, and safe code must survive that.
        (0..comm.ranks()).try_for_each(|rank| window.check_range(rank, 0, bytes))?;
        let alignment = if open == 0 { align_of::<SemaphoreWords<u32>>() } else { PACKET_BYTES };
        let mut mappings = Vec::new();
        let is_thread = |rank| {
            !membership.is_remote(rank) && membership.is_thread[membership.hosts.seat_of(rank)]
        };
        let locate = |(rank, offer): (Rank, &Offer)| match window.destination(rank, 0) {
            Destination::Mapped(address, mapping) => {
                mappings.push(mapping);
                Place { address: address - address % alignment, key: 0 }
            }
            _ if open != 0 && offer.address != 0 && offer.gpu == gpu && is_thread(rank) => {
                Place { address: offer.address, key: 0 }
            }
            Destination::ByCourier { key, .. } => Place { address: 0, key },
        };
        let places: Vec<_> = offers.iter().enumerate().map(locate).collect();
        let on_gpu = lookout.map(|lookout| {
            Memory::holding(&lookout.stream, bytemuck::cast_slice(&places)).map(|it| (lookout, it))
        });
        // This also keeps any rank from dropping its part before all have found it.
        let on_gpu = comm.agree("set up its GPU", on_gpu.transpose())?;
        let (_window, _mappings, _allocation) = (window, mappings, allocation);
        Ok(Self(Arc::new(Parts {
            membership,
            bytes,
            places,
            on_gpu,
            _window,
            _mappings,
            _allocation,
        })))
    }

    /// The size of each rank's part.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }

    /// Where this rank's part starts.
    #[inline]
    pub fn address(&self) -> usize {
        self.0.places[self.0.membership.rank].address
    }

    /// Whether this rank has mapped `peer`'s part.
    pub fn is_mapped(&self, peer: Rank) -> bool {
        self.0.places.get(peer).is_some_and(|it| it.address != 0)
    }

    /// Copies from this rank's part. On a GPU it waits for no stream but its own.
    pub fn read(&self, offset: usize, target: &mut [u8]) -> Result<()> {
        let source = self.address() + self.check_range("read", offset, target.len())?;
        // SAFETY: the part has that many bytes there.
        unsafe {
            match &self.0.on_gpu {
                Some((lookout, _)) => lookout.stream.download(source as u64, target)?,
                None => copy(target.as_mut_ptr().expose_provenance(), source, target.len()),
            }
        }
        Ok(())
    }

    /// Copies to this rank's part, likewise.
    pub fn write(&self, offset: usize, source: &[u8]) -> Result<()> {
        let target = self.address() + self.check_range("write", offset, source.len())?;
        // SAFETY: the part has that many bytes there.
        unsafe {
            match &self.0.on_gpu {
                Some((lookout, _)) => lookout.stream.upload(target as u64, source)?,
                None => copy(target, source.as_ptr().expose_provenance(), source.len()),
            }
        }
        Ok(())
    }

    /// What stands for it in a kernel's parameters.
    pub fn handle(&self) -> Result<Handle> {
        self.handle_as(Kind::Memory, self.bytes())
    }

    pub(super) fn handle_as(&self, kind: Kind, size: usize) -> Result<Handle> {
        let (lookout, places) = self.0.on_gpu.as_ref().ok_or_else(Lookout::no_gpu)?;
        let handle = lookout.handle(kind, self.address() as u64, size);
        Ok(Handle { places: places.address(), ..handle })
    }

    #[inline]
    pub(super) fn membership(&self) -> &Arc<Membership> {
        &self.0.membership
    }

    #[inline]
    pub(super) fn place(&self, rank: Rank) -> Place {
        self.0.places[rank]
    }

    pub(super) fn is_on_gpu(&self) -> bool {
        self.0.on_gpu.is_some()
    }

    /// Returns `offset` if that many bytes are there.
    #[inline]
    pub(super) fn check_range(&self, action: &str, offset: usize, bytes: usize) -> Result<usize> {
        let size = self.bytes();
        if offset.checked_add(bytes).is_none_or(|end| end > size) {
            return Err(Error::invalid_argument(format!(
                "cannot {action} {bytes} bytes at offset {offset}: the memory has {size}"
            )));
        }
        Ok(offset)
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        // A kernel that has ended may have left requests about this memory.
        self.on_gpu.iter().for_each(|(lookout, _)| lookout.await_proxy());
    }
}

fn prepare(comm: &Communicator, bytes: usize) -> Result<Option<Arc<Lookout>>> {
    comm.check_reaches_devices()?;
    if bytes == 0 || bytes > isize::MAX as usize {
        return Err(Error::invalid_argument(format!(
            "registered memory cannot have {bytes} bytes"
        )));
    }
    comm.device().map(|_| Lookout::of(comm)).transpose()
}

/// Copies bytes that a peer may be writing. The compiler cannot see into it, and so assumes
/// nothing about them: a race gives stale or mixed bytes, as between processes.
///
/// # Safety
/// Both ranges must be mapped.
#[inline]
pub(super) unsafe fn copy(target: usize, source: usize, bytes: usize) {
    type Copier =
        unsafe extern "C" fn(*mut libc::c_void, *const libc::c_void, usize) -> *mut libc::c_void;
    static COPIER: Copier = libc::memmove;
    let (target, source) =
        (std::ptr::with_exposed_provenance_mut(target), std::ptr::with_exposed_provenance(source));
    // SAFETY: the caller's contract.
    unsafe { std::ptr::read_volatile(&COPIER)(target, source, bytes) };
}
