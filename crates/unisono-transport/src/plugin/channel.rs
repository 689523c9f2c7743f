//! One direction of a plugin's connection: messages that go through registered slots in turn.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::Plugin;
use super::abi::Object;
use crate::port::transfer;
use crate::{Creator, Mapping, MemoryFile};

/// The requests that every version must allow at a time.
const SLOTS: usize = 8;
const SLOT: usize = 128 << 10;

pub(super) struct Channel {
    plugin: Arc<Plugin>,
    comm: Object,
    sends: bool,
    /// With the plugin's handle on it.
    memory: Option<(Mapping, Object)>,
    /// The number of the oldest slot in use.
    first: usize,
    /// The slots after it that hold a message, by what is unread of each.
    finished: VecDeque<std::ops::Range<usize>>,
    /// The slots after those, with their lengths.
    requests: VecDeque<(Object, usize)>,
    creator: Creator,
}

// SAFETY: a plugin's objects belong to no thread.
unsafe impl Send for Channel {}

impl Channel {
    /// # Safety
    /// `comm` must be the plugin's, for that direction, and is this one's from now on.
    pub(super) unsafe fn new(plugin: &Arc<Plugin>, comm: Object, sends: bool) -> io::Result<Self> {
        let mut this = Self {
            plugin: plugin.clone(),
            comm,
            sends,
            memory: None,
            first: 0,
            finished: VecDeque::new(),
            requests: VecDeque::new(),
            creator: Creator::current(),
        };
        let memory = MemoryFile::create(SLOTS * SLOT).and_then(|file| file.map(0, SLOTS * SLOT));
        let memory = memory.map_err(io::Error::other)?;
        // SAFETY: the caller's contract, and the memory outlives the registration.
        let region = unsafe { plugin.abi.register(comm, memory.start().as_ptr(), memory.bytes())? };
        this.memory = Some((memory, region));
        Ok(this)
    }

    /// Sends what the plugin takes now.
    pub(super) fn send(&mut self, mut parts: [&[u8]; 2]) -> io::Result<usize> {
        let mut sent = 0;
        while let Some((slot, region)) = self.free_slot() {
            // SAFETY: the plugin has no request on that slot, which stays mapped while it has one.
            let (request, len) = unsafe {
                match transfer(&mut parts, &mut [std::slice::from_raw_parts_mut(slot, SLOT)]) {
                    0 => break,
                    len => (self.plugin.abi.send(self.comm, slot, len, region)?, len),
                }
            };
            if request.is_null() {
                break;
            }
            self.requests.push_back((request, len));
            sent += len;
        }
        Ok(sent)
    }

    /// Finishes what requests it can, and offers all free slots if it receives.
    pub(super) fn advance(&mut self) -> io::Result<()> {
        while let Some(&(request, _)) = self.requests.front() {
            // SAFETY: it is live.
            let Some(len) = unsafe { self.plugin.abi.test(request) }? else { break };
            self.requests.pop_front();
            if self.sends { self.first += 1 } else { self.finished.push_back(0..len.min(SLOT)) }
        }
        while let Some((slot, region)) = self.free_slot().filter(|_| !self.sends) {
            // SAFETY: as for a send.
            let request = unsafe { self.plugin.abi.receive(self.comm, slot, SLOT, region)? };
            if request.is_null() {
                break;
            }
            self.requests.push_back((request, SLOT));
        }
        Ok(())
    }

    /// Offers what has arrived to `take`, which says how much of it it has used.
    pub(super) fn consume(&mut self, mut take: impl FnMut(&[u8]) -> usize) {
        while let (Some((slot, _)), Some(unread)) = (self.slot(0), self.finished.front_mut()) {
            // SAFETY: the plugin has finished with that slot.
            let message = unsafe { std::slice::from_raw_parts(slot, unread.end) };
            unread.start += take(&message[unread.start..]);
            if unread.start < unread.end {
                return;
            }
            self.finished.pop_front();
            self.first += 1;
        }
    }

    pub(super) fn has_data(&self) -> bool {
        !self.finished.is_empty()
    }

    pub(super) fn in_flight(&self) -> usize {
        self.requests.iter().map(|&(_, len)| len).sum()
    }

    fn free_slot(&self) -> Option<(*mut u8, Object)> {
        self.slot(self.finished.len() + self.requests.len())
    }

    fn slot(&self, place: usize) -> Option<(*mut u8, Object)> {
        let (memory, region) = self.memory.as_ref().filter(|_| place < SLOTS)?;
        Some((memory.start().as_ptr().wrapping_add((self.first + place) % SLOTS * SLOT), *region))
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // A forked child would close its parent's.
        if !self.creator.is_current() {
            return;
        }
        let abi = &self.plugin.abi;
        // SAFETY: both are live and ours. Requests cannot be cancelled, so the memory goes last.
        let closed = unsafe {
            let _ = self.memory.as_ref().map(|&(_, region)| abi.deregister(self.comm, region));
            abi.close(self.comm, self.sends)
        };
        if closed.is_err() {
            std::mem::forget(self.memory.take());
        }
    }
}
