//! Calls that the peer does not match: puts into its window, signals, and waits for signals.

mod delivery;
mod waiting;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use unisono_transport::Errand;
use unisono_types::{Error, Rank, Result};

use crate::membership::Membership;
use crate::memory::Destination;
use crate::{Communicator, Queue, Region, Window};

/// What a rank does to, or expects of, one peer.
pub enum OneSided {
    /// Writes in the peer's window, and then signals.
    Put {
        /// Where the bytes come from, on the rank's GPU if it has one.
        source: Region,
        /// Whose part of the peer's they go to.
        window: Arc<Window>,
        /// Where in that.
        offset: usize,
    },
    /// Counts one more for the peer, after all earlier puts to it have arrived.
    Signal,
    /// Waits for this many more of the peer's signals.
    Wait(u32),
}

impl Communicator {
    /// Checks the arguments of a one-sided call.
    pub fn check_one_sided(&self, call: &OneSided, peer: Rank) -> Result<()> {
        self.check_reaches_devices()?;
        let (caller, nothing) = (self.caller(), &Region::default());
        match call {
            OneSided::Put { source, window, offset } => {
                caller.one_sided("put", peer, source)?;
                window.check_range(peer, *offset, source.bytes)
            }
            OneSided::Signal => caller.one_sided("signal", peer, nothing),
            OneSided::Wait(1..=0x7fff_ffff) => caller.one_sided("wait", peer, nothing),
            OneSided::Wait(count) => {
                Err(Error::invalid_argument(format!("cannot wait for {count} signals")))
            }
        }
    }

    pub(crate) fn check_reaches_devices(&self) -> Result<()> {
        if !self.membership.has_relays {
            return Ok(());
        }
        Err(Error::unsupported(
            "windows, puts and signals need Unisono's own kernels on every device; set \
             UNISONO_ISLAND_LIBRARY=none, and no UNISONO_ACCELERATOR",
        ))
    }

    /// Makes a one-sided call: on `stream` if the rank has a GPU, and otherwise before it returns.
    ///
    /// # Safety
    /// A put's source must be valid until the call has ended, and its window be this communicator's.
    pub unsafe fn run_one_sided(
        &self,
        call: &OneSided,
        peer: Rank,
        stream: Option<&Queue>,
    ) -> Result<()> {
        self.check_one_sided(call, peer)?;
        self.membership.check()?;
        let gpu = match (&self.gpu, stream.map(Queue::on_gpu)) {
            (Some(gpu), Some(Some(stream))) => Some((gpu, stream)),
            (None, None) => None,
            _ => {
                return Err(Error::invalid_argument(
                    "only a rank with a GPU has a stream, and it needs one",
                ));
            }
        };
        if let OneSided::Put { source, window, offset } = call {
            let (destination, &Region { address, bytes, .. }) =
                (window.destination(peer, *offset), source);
            // SAFETY: the caller's contract.
            unsafe {
                match gpu {
                    Some((gpu, stream)) => {
                        gpu.put(stream, (address as u64, bytes), peer, destination)?
                    }
                    None => self.membership.put(address, bytes, peer, destination)?,
                }
            }
        }
        match (call, gpu) {
            (&OneSided::Wait(count), Some((gpu, stream))) => {
                gpu.wait_for_signals(stream, peer, count)
            }
            (&OneSided::Wait(count), None) => self.membership.wait_for_signals(peer, count),
            (_, Some((gpu, stream))) => gpu.signal(stream, peer),
            (_, None) => self.membership.signal(peer),
        }
    }
}

impl Membership {
    /// # Safety
    /// `source` begins `bytes` readable bytes, and the destination has room for them.
    unsafe fn put(
        &self,
        source: usize,
        bytes: usize,
        peer: Rank,
        destination: Destination,
    ) -> Result<()> {
        let source = std::ptr::with_exposed_provenance::<u8>(source);
        match destination {
            _ if bytes == 0 => Ok(()),
            Destination::Mapped(address, _owner) => {
                // SAFETY: the caller's contract, and the window has that many bytes there.
                unsafe { source.copy_to(std::ptr::with_exposed_provenance_mut(address), bytes) };
                Ok(())
            }
            Destination::ByCourier { key, offset } => {
                // SAFETY: the caller's contract.
                let payload = unsafe { std::slice::from_raw_parts(source, bytes) };
                self.put_by_courier(peer, (key, offset), payload, false)
            }
        }
    }

    fn signal(&self, peer: Rank) -> Result<()> {
        if self.is_remote(peer) {
            return self.deliver(peer, Errand::Signal, &[], false);
        }
        // Pairs with the load in `wait_for_signals`, or in the kernel.
        self.region.signals(self.hosts.seat_of(peer)).raised[self.rank].fetch_add(1, Release);
        Ok(())
    }

    fn wait_for_signals(&self, peer: Rank, count: u32) -> Result<()> {
        let signals = self.region.signals(self.seat);
        let wanted = signals.taken[peer].load(Relaxed).wrapping_add(count);
        let has_come = || signals.raised[peer].load(Acquire).wrapping_sub(wanted) as i32 >= 0;
        self.await_peer(peer, || has_come().then(|| signals.taken[peer].store(wanted, Relaxed)))
    }
}
