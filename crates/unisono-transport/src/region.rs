//! The layout of the one file that a communicator's ranks share: the board, a mailbox for each
//! ordered pair, each rank's staging memory and, growing at the end, the buffers they allocate.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use unisono_types::{Rank, Result};

use crate::mailbox::{Credit, Line, Ring};
use crate::{Board, Mapping, MemoryFile, Receiver, Sender, Station};

/// The largest page size of the supported machines.
pub(crate) const PAGE: usize = 64 << 10;

/// Collectives and sends have separate channels, so that neither holds up the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Traffic {
    /// Calls of all ranks.
    Collective,
    /// Send and receive.
    Pair,
}

#[repr(C, align(128))]
struct Header {
    failed: crate::sync::AtomicU32,
    heap_used: AtomicU64,
}

/// Staging memory that one rank writes and its peers read: [`Outbox::DEPTH`] areas, used in turn.
#[derive(Clone, Copy, Debug)]
pub struct Outbox {
    /// Where it starts in the region.
    pub offset: usize,
    /// The size of each area.
    pub area_bytes: usize,
}

impl Outbox {
    /// How many rounds a sender can be ahead.
    pub const DEPTH: usize = 4;
}

/// Where each part starts.
#[derive(Clone, Copy)]
struct Layout {
    ranks: usize,
    mailbox_lines: usize,
    pair_area: usize,
    arrivals: usize,
    mailboxes: usize,
    outboxes: usize,
    end: usize,
}

impl Layout {
    const COLLECTIVE_AREA: usize = 2 << 20;

    fn new(ranks: usize, messages: usize) -> Self {
        let arrivals = size_of::<Header>() + ranks * size_of::<Station>();
        let mut layout = Self {
            ranks,
            // A round may take half, and a message of packets needs three lines to be of any use.
            mailbox_lines: (6 * messages).next_power_of_two().max(256),
            pair_area: ((1 << 20) / ranks.next_power_of_two()).clamp(16 << 10, 256 << 10),
            arrivals,
            mailboxes: (arrivals + 2 * ranks * ranks * size_of::<u32>()).next_multiple_of(PAGE),
            outboxes: 0,
            end: 0,
        };
        let mailboxes_end = layout.mailboxes + 2 * ranks * ranks * layout.mailbox_bytes();
        layout.outboxes = mailboxes_end.next_multiple_of(PAGE);
        layout.end = layout.outboxes + ranks * layout.outbox_bytes();
        layout
    }

    fn mailbox_bytes(&self) -> usize {
        size_of::<Credit>() + self.mailbox_lines * size_of::<Line>()
    }

    fn outbox_bytes(&self) -> usize {
        Outbox::DEPTH * (Self::COLLECTIVE_AREA + self.ranks * self.pair_area)
    }

    fn pair_index(&self, traffic: Traffic, from: Rank, to: Rank) -> usize {
        assert!(from < self.ranks && to < self.ranks);
        (traffic as usize * self.ranks + to) * self.ranks + from
    }
}

/// One rank's mapping of the shared file.
pub struct SharedRegion {
    pub(crate) file: Arc<MemoryFile>,
    mapping: Mapping,
    layout: Layout,
}

impl SharedRegion {
    /// The size that the file starts with. Only the pages that are used take memory.
    /// `messages` is the most that a rank will send to another in one round.
    pub fn bytes_for(ranks: usize, messages: usize) -> usize {
        Layout::new(ranks, messages).end
    }

    /// Maps a file of [`Self::bytes_for`] the same numbers.
    pub fn map(file: MemoryFile, ranks: usize, messages: usize) -> Result<Self> {
        let layout = Layout::new(ranks, messages);
        Ok(Self { mapping: file.map(0, layout.end)?, file: Arc::new(file), layout })
    }

    /// The board.
    #[inline]
    pub fn board(&self) -> Board<'_> {
        let stations = self.at(size_of::<Header>()).cast::<Station>().as_ptr();
        // SAFETY: the layout puts them there, and they are atomics, valid when zeroed.
        let stations = unsafe { std::slice::from_raw_parts(stations, self.layout.ranks) };
        Board { failed: &self.header().failed, stations }
    }

    /// A mapping of the board and the arrival counters alone, for a GPU to pin. Its first word is
    /// not 0 once the communicator has failed.
    pub fn map_board(&self) -> Result<Mapping> {
        self.file.map(0, self.layout.mailboxes)
    }

    /// Where `part` of the board lies in [`Self::map_board`].
    pub fn offset_of<T>(&self, part: &T) -> usize {
        std::ptr::from_ref(part).addr() - self.mapping.start().addr().get()
    }

    /// For each sender, how many messages `to`'s GPU has been told of and not yet taken.
    pub fn arrivals(&self, traffic: Traffic, to: Rank) -> &[AtomicU32] {
        let offset =
            self.layout.arrivals + self.layout.pair_index(traffic, 0, to) * size_of::<u32>();
        // SAFETY: the layout puts a row of them there, and they are valid when zeroed.
        unsafe { std::slice::from_raw_parts(self.at(offset).cast().as_ptr(), self.layout.ranks) }
    }

    /// Lines in each mailbox.
    pub fn mailbox_lines(&self) -> usize {
        self.layout.mailbox_lines
    }

    /// The ends that `rank` holds of the two mailboxes between it and `peer`.
    ///
    /// # Safety
    /// The region must outlive them, and each end may be used by one holder only.
    pub unsafe fn mailboxes(&self, traffic: Traffic, rank: Rank, peer: Rank) -> (Sender, Receiver) {
        let layout = &self.layout;
        let ring = |from, to| {
            let offset =
                layout.mailboxes + layout.pair_index(traffic, from, to) * layout.mailbox_bytes();
            let lines = self.at(offset + size_of::<Credit>()).cast();
            // SAFETY: the layout reserves this memory for the ring; the caller keeps it mapped.
            unsafe { Ring::new(self.at(offset).cast(), lines, layout.mailbox_lines) }
        };
        (Sender::new(ring(rank, peer)), Receiver::new(ring(peer, rank)))
    }

    /// The size of an outbox's areas.
    pub fn area_bytes(&self, traffic: Traffic) -> usize {
        match traffic {
            Traffic::Collective => Layout::COLLECTIVE_AREA,
            Traffic::Pair => self.layout.pair_area,
        }
    }

    /// Where `rank` stages its collectives, or else its sends `to` one peer.
    pub fn outbox(&self, rank: Rank, to: Option<Rank>) -> Outbox {
        let start = self.layout.outboxes + rank * self.layout.outbox_bytes();
        let Some(peer) = to else {
            return Outbox { offset: start, area_bytes: Layout::COLLECTIVE_AREA };
        };
        let before = Layout::COLLECTIVE_AREA + peer * self.layout.pair_area;
        Outbox { offset: start + Outbox::DEPTH * before, area_bytes: self.layout.pair_area }
    }

    /// The address of an offset in the region.
    #[inline]
    pub fn at(&self, offset: usize) -> NonNull<u8> {
        assert!(offset < self.layout.end);
        // SAFETY: inside the mapping, as just checked.
        unsafe { self.mapping.start().add(offset) }
    }

    /// Claims a range at the end of the file. Ranges are never used twice, so a peer's old
    /// mapping can never show a newer buffer; a freed range keeps no pages.
    pub(crate) fn claim(&self, bytes: usize) -> u64 {
        let used =
            self.header().heap_used.fetch_add(bytes as u64, std::sync::atomic::Ordering::Relaxed);
        self.layout.end as u64 + used
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the file starts with it, and it is atomics, valid when zeroed.
        unsafe { self.mapping.start().cast().as_ref() }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn eight_ranks_share_under_13_mib_each() {
        // The executor's private workspace, under 1 MiB, comes on top.
        assert!(SharedRegion::bytes_for(8, 14) / 8 < 13 << 20);
    }
}
