//! The host's end of the queue in `port_queue.cuh`.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use unisono_types::{Rank, Result};

use crate::{Memory, PinnedMemory, Stream};

pub(super) const SLOTS: u64 = 1024;
pub(super) const SLOT_WORDS: usize = 8;
pub(super) const CLOSED: u64 = u64::MAX;
const BYTES_AT: usize = 2;
const STAMP_AT: usize = 5;

/// A copy that a kernel has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortRequest {
    /// A device address, or else an offset in the memory of `key`.
    pub to: u64,
    /// A device address.
    pub from: u64,
    /// How much.
    pub bytes: usize,
    /// Set if the GPU has not mapped the target: the key by which `peer` knows it.
    pub key: Option<u64>,
    /// Whose memory it goes to.
    pub peer: Rank,
    /// Set if it is a signal, which must follow all earlier copies: the word that is at `from`.
    pub signal: Option<u32>,
}

/// Requests are numbered from 0, and one thread takes them in that order.
pub struct PortQueue {
    ring: PinnedMemory,
    on_device: Arc<Memory>,
}

impl PortQueue {
    /// Allocates one on the GPU of `stream`, and waits for that.
    pub fn new(stream: &Stream) -> Result<Self> {
        let ring = PinnedMemory::allocate(stream.device(), (1 + SLOTS as usize) * SLOT_WORDS)?;
        let on_device = Memory::holding(stream, bytemuck::bytes_of(&[ring.address(), 0, 0, 0]))?;
        Ok(Self { ring, on_device })
    }

    /// What kernels know it by.
    pub fn address(&self) -> u64 {
        self.on_device.address()
    }

    /// The request with this number, if it has come. Those before it must have been taken.
    pub fn take(&self, number: u64) -> Option<PortRequest> {
        let first = (1 + (number % SLOTS) as usize) * SLOT_WORDS;
        let slot = &self.ring.words()[first..][..SLOT_WORDS];
        // Pairs with the fence in `submit_request`.
        if slot[STAMP_AT].load(Acquire) != number + 1 {
            return None;
        }
        let [to, from, bytes, key, peer] = std::array::from_fn(|word| slot[word].load(Relaxed));
        let (key, peer) = ((key != 0).then_some(key), peer as Rank);
        let put = PortRequest { to, from, bytes: bytes as usize, key, peer, signal: None };
        let word = self.ring.address() + ((first + BYTES_AT) * size_of::<u64>()) as u64;
        let signal = Some(bytes as u32);
        Some(if from == 0 { PortRequest { from: word, bytes: 4, signal, ..put } } else { put })
    }

    /// Says that this many requests have been carried out, which frees their slots.
    pub fn finish(&self, count: u64) {
        // Pairs with the load in `await_requests`.
        self.finished().store(count, Release);
    }

    /// Says that no request is under way, and that none will be.
    pub fn close(&self) {
        self.finish(CLOSED);
    }

    /// Whether a request has come that is not finished yet.
    pub fn is_busy(&self) -> bool {
        let finished = self.finished().load(Relaxed);
        finished != CLOSED && self.take(finished).is_some()
    }

    fn finished(&self) -> &AtomicU64 {
        &self.ring.words()[0]
    }
}
