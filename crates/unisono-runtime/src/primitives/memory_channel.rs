//! The channel whose bytes the caller's thread moves, through a mapping of the peer's memory.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use unisono_device::kernel::primitives::PACKET_BYTES;
use unisono_types::{Error, Result};

use super::memory::copy;
use super::{RegisteredMemory, Semaphore};

const PAYLOAD: usize = PACKET_BYTES / 2;
/// A word of a packet holds this much payload, below its flag.
const HALF: usize = PAYLOAD / 2;
/// Packets are read and written in runs of this much payload, which fits the stack and the cache.
const RUN: usize = 1024;

/// Joins this rank's part of `local` to the peer's part of `remote`.
#[derive(Clone)]
pub struct MemoryChannel {
    semaphore: Semaphore,
    local: RegisteredMemory,
    remote: RegisteredMemory,
    /// Where the peer's part is mapped.
    theirs: usize,
}

impl MemoryChannel {
    /// Only this rank takes part.
    pub fn new(
        semaphore: Semaphore,
        local: &RegisteredMemory,
        remote: &RegisteredMemory,
    ) -> Result<Self> {
        semaphore.check_joins([local, remote])?;
        let peer = semaphore.peer();
        if !remote.is_mapped(peer) {
            return Err(unmapped(peer));
        }
        let theirs = remote.place(peer).address;
        Ok(Self { semaphore, local: local.clone(), remote: remote.clone(), theirs })
    }

    /// What it signals and waits by.
    #[inline]
    pub fn semaphore(&self) -> &Semaphore {
        &self.semaphore
    }

    /// Copies to the peer.
    #[inline]
    pub fn put(&self, to: usize, from: usize, bytes: usize) -> Result<()> {
        let target = self.theirs + self.remote.check_range("put", to, bytes)?;
        let source = self.own("take", from, bytes)?;
        // SAFETY: both ranges are in parts that `self` keeps mapped.
        unsafe { copy(target, source, bytes) };
        Ok(())
    }

    /// Copies from the peer.
    #[inline]
    pub fn get(&self, to: usize, from: usize, bytes: usize) -> Result<()> {
        let source = self.theirs + self.remote.check_range("get", from, bytes)?;
        let target = self.own("store", to, bytes)?;
        // SAFETY: as in `put`.
        unsafe { copy(target, source, bytes) };
        Ok(())
    }

    /// Copies to the peer as packets, which take twice the room.
    pub fn put_packets(&self, to: usize, from: usize, bytes: usize, flag: u32) -> Result<()> {
        let source = self.own("take", from, bytes)?;
        let words = self.packets(self.theirs, (to, from, bytes), flag)?;
        let mut run = [0_u32; RUN / HALF];
        for (start, words) in (0..).step_by(RUN).zip(words.chunks(run.len())) {
            // SAFETY: the source has a half for each word, and so has the run.
            unsafe {
                copy(run.as_mut_ptr().expose_provenance(), source + start, words.len() * HALF)
            };
            for (word, &half) in words.iter().zip(&run) {
                // It orders nothing: each word vouches for itself.
                word.store(u64::from(flag) << 32 | u64::from(half), Relaxed);
            }
        }
        Ok(())
    }

    /// Waits for the packets at `from` in this rank's part of `remote`, and copies their payload.
    pub fn take_packets(&self, to: usize, from: usize, bytes: usize, flag: u32) -> Result<()> {
        let target = self.own("store", to, bytes)?;
        let words = self.packets(self.remote.address(), (from, to, bytes), flag)?;
        let (membership, peer) = (self.semaphore.membership(), self.semaphore.peer());
        let mut run = [0_u32; RUN / HALF];
        for (start, words) in (0..).step_by(RUN).zip(words.chunks(run.len())) {
            for (word, half) in words.iter().zip(&mut run) {
                let fresh = || Some(word.load(Relaxed)).filter(|word| (word >> 32) as u32 == flag);
                *half = fresh().map_or_else(|| membership.await_peer(peer, fresh), Ok)? as u32;
            }
            // SAFETY: the target has room for a half of each word.
            unsafe { copy(target + start, run.as_ptr().expose_provenance(), words.len() * HALF) };
        }
        Ok(())
    }

    /// The address of these bytes of `local`, unless the communicator has failed.
    #[inline]
    fn own(&self, action: &str, offset: usize, bytes: usize) -> Result<usize> {
        self.semaphore.membership().check()?;
        Ok(self.local.address() + self.local.check_range(action, offset, bytes)?)
    }

    /// The words of the packets at `offset` in the part of `remote` that is mapped at `part`.
    fn packets(
        &self,
        part: usize,
        (offset, payload, bytes): (usize, usize, usize),
        flag: u32,
    ) -> Result<&[AtomicU64]> {
        if flag == 0 {
            return Err(Error::invalid_argument(ZERO_FLAG));
        }
        if !offset.is_multiple_of(PACKET_BYTES) || !(payload | bytes).is_multiple_of(PAYLOAD) {
            return Err(Error::invalid_argument(format!(
                "packets are at offset {offset}, which must be a multiple of {PACKET_BYTES}, and their \
                 payload is {bytes} bytes at offset {payload}, which must be multiples of {PAYLOAD}"
            )));
        }
        let start = part + self.remote.check_range("fit packets of", offset, 2 * bytes)?;
        // SAFETY: they are aligned, and in a part that `self` keeps mapped.
        Ok(unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(start), bytes / HALF)
        })
    }
}

pub(super) const ZERO_FLAG: &str = "a packet's flag cannot be 0, which new memory is full of";

pub(super) fn unmapped(peer: usize) -> Error {
    Error::unsupported(format!(
        "rank {peer}'s memory is not mapped here: it is on another host, on another kind of device \
         or on a GPU without peer access, or Unisono did not allocate it; use a port channel"
    ))
    .blaming(peer)
}
