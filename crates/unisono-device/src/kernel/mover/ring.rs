//! The proxy's end of the protocol, on any words of memory.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bytemuck::cast;
use unisono_codec::gpu::{Coders, Damage};

use super::MoveJob;
use super::abi::{
    COMPLETED_AT, DAMAGE_AT, HEADER_WORDS, Header, KIND_FINISH, LAP_BIT, REQUEST_AT, RING_AT,
    RING_WORDS,
};

/// How many words the memory must have.
pub(super) const PINNED_WORDS: usize = RING_AT + RING_WORDS;

/// What the proxy remembers. Positions count words from the start, and never wrap.
#[derive(Debug, Default)]
pub(super) struct Ring {
    /// The position after the last command.
    end: u64,
    /// The position after the last move.
    end_of_moves: u64,
    /// A request has been taken and not finished.
    is_serving: bool,
    /// What the kernel is compiled for, if it has codecs.
    coders: Option<Arc<Coders>>,
}

impl Ring {
    pub(super) fn new(coders: Option<Arc<Coders>>) -> Self {
        Self { coders, ..Self::default() }
    }

    pub(super) fn take_request(&mut self, pinned: &[AtomicU64]) -> Option<u64> {
        let request = pinned[REQUEST_AT].load(Acquire);
        if request == 0 {
            return None;
        }
        // No swap is needed: the next kernel starts only after this one has read its finish.
        pinned[REQUEST_AT].store(0, Relaxed);
        self.is_serving = true;
        Some(request)
    }

    pub(super) fn post(&mut self, pinned: &[AtomicU64], job: &MoveJob<'_>) -> bool {
        let Some(header) = job.header() else { return true };
        let words = HEADER_WORDS + usize::from(header.sources) + usize::from(header.targets);
        let with_finish = (words + HEADER_WORDS) as u64;
        if self.end + with_finish > completed(pinned) + RING_WORDS as u64 {
            return false;
        }
        let mut position = self.end + HEADER_WORDS as u64;
        job.for_each_operand(self.coders.as_deref(), |operand| {
            write(pinned, position, operand);
            position += 1;
        });
        self.publish(pinned, header, words);
        self.end_of_moves = self.end;
        true
    }

    pub(super) fn is_idle(&self, pinned: &[AtomicU64]) -> bool {
        completed(pinned) >= self.end_of_moves
    }

    /// A report is written before its move completes, so `is_idle` has ordered it.
    pub(super) fn damage(&self, pinned: &[AtomicU64]) -> Option<Damage> {
        Damage::from_report(pinned[DAMAGE_AT].load(Relaxed), self.coders.as_deref()?)
    }

    /// Every move leaves room for one finish. A second follows another request, and so either the
    /// first was read or the communicator has failed, after which no kernel obeys the ring.
    pub(super) fn finish(&mut self, pinned: &[AtomicU64]) {
        if std::mem::take(&mut self.is_serving) {
            self.publish(pinned, Header { kind: KIND_FINISH, ..Header::default() }, HEADER_WORDS);
        }
    }

    /// The first word goes last: having seen it, the kernel trusts a long command's tail.
    fn publish(&mut self, pinned: &[AtomicU64], header: Header, words: usize) {
        for (index, word) in cast::<_, [u64; HEADER_WORDS]>(header).into_iter().enumerate().rev() {
            write(pinned, self.end + index as u64, word);
        }
        self.end += words as u64;
    }
}

/// Pairs with the fence in the kernel's `complete`.
fn completed(pinned: &[AtomicU64]) -> u64 {
    pinned[COMPLETED_AT].load(Acquire)
}

/// Pairs with the load in the kernel's `await_command`.
fn write(pinned: &[AtomicU64], position: u64, word: u64) {
    let (lap, index) = (position / RING_WORDS as u64, position % RING_WORDS as u64);
    pinned[RING_AT + index as usize].store(word | (!lap & 1) << LAP_BIT, Release);
}

#[cfg(test)]
mod tests;
