//! The layout of the one file that a host's ranks share: the board, a mailbox for each ordered
//! pair, each rank's staging memory and, growing at the end, the buffers they allocate.
//!
//! Ranks are known here by their seats.

use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, Weak};

use unisono_types::Result;

use crate::board::Detail;
use crate::mailbox::{Credit, Line, Ring};
use crate::{Board, Mapping, MemoryFile, Plane, Receiver, Sender, Station};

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

/// What the file is laid out for. Only the pages that are used take memory.
#[derive(Clone, Copy)]
pub struct Capacity {
    /// The ranks of the host.
    pub seats: usize,
    /// Those of all hosts.
    pub ranks: usize,
    /// The most messages that a rank will send to another in one round.
    pub messages: usize,
    /// The size of each staging area for collectives.
    pub area_bytes: usize,
    /// Calls on a GPU go through it too.
    pub has_device_plane: bool,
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

/// The signals for one rank. They count cyclically.
#[derive(Clone, Copy)]
pub struct Signals<'a> {
    /// How many each rank has raised.
    pub raised: &'a [AtomicU32],
    /// How many of those have been waited for.
    pub taken: &'a [AtomicU32],
    /// While its GPU waits, one more than the rank that it waits for.
    pub awaited: &'a AtomicU32,
}

/// Where each part starts.
#[derive(Clone, Copy)]
struct Layout {
    seats: usize,
    ranks: usize,
    planes: usize,
    mailbox_lines: usize,
    collective_area: usize,
    pair_area: usize,
    arrivals: usize,
    signals: usize,
    details: usize,
    mailboxes: usize,
    outboxes: usize,
    end: usize,
}

impl Layout {
    fn new(Capacity { seats, ranks, messages, area_bytes, has_device_plane }: Capacity) -> Self {
        let arrivals = size_of::<Header>() + seats * size_of::<Station>();
        let signals = arrivals + 2 * seats * seats * size_of::<u32>();
        let details = (signals + seats * (2 * ranks + 1) * size_of::<u32>()).next_multiple_of(PAGE);
        let mut layout = Self {
            seats,
            ranks,
            signals,
            planes: 1 + usize::from(has_device_plane),
            // A round may take half, and a message of packets needs three lines to be of any use.
            mailbox_lines: (6 * messages).next_power_of_two().max(256),
            collective_area: area_bytes.next_multiple_of(PAGE),
            pair_area: ((1 << 20) / seats.next_power_of_two()).clamp(16 << 10, 256 << 10),
            arrivals,
            details,
            mailboxes: details + seats * size_of::<Detail>(),
            outboxes: 0,
            end: 0,
        };
        let mailboxes = layout.planes * 2 * seats * seats;
        layout.outboxes =
            (layout.mailboxes + mailboxes * layout.mailbox_bytes()).next_multiple_of(PAGE);
        layout.end = layout.outboxes + layout.planes * seats * layout.outbox_bytes();
        layout
    }

    fn mailbox_bytes(&self) -> usize {
        size_of::<Credit>() + self.mailbox_lines * size_of::<Line>()
    }

    fn outbox_bytes(&self) -> usize {
        Outbox::DEPTH * (self.collective_area + self.seats * self.pair_area)
    }

    fn pair_index(&self, plane: Plane, traffic: Traffic, from: usize, to: usize) -> usize {
        assert!(from < self.seats && to < self.seats && plane.channels() < self.planes);
        ((2 * plane.channels() + traffic as usize) * self.seats + to) * self.seats + from
    }
}

/// One rank's mapping of the shared file.
pub struct SharedRegion {
    pub(crate) file: Arc<MemoryFile>,
    /// Memory that peers have registered, by the offset in its extent.
    pub(crate) guests: Mutex<HashMap<u64, Weak<Mapping>>>,
    mapping: Mapping,
    layout: Layout,
}

impl SharedRegion {
    /// Gives the file its size and maps it. All ranks of the host must do so, with the same
    /// `capacity`, before any allocates a buffer.
    pub fn map(file: Arc<MemoryFile>, capacity: Capacity) -> Result<Self> {
        let layout = Layout::new(capacity);
        file.grow_to(layout.end)?;
        Ok(Self { mapping: file.map(0, layout.end)?, file, layout, guests: Mutex::default() })
    }

    /// The board.
    #[inline]
    pub fn board(&self) -> Board<'_> {
        let (start, Layout { seats, details, .. }) = (self.mapping.start().as_ptr(), self.layout);
        // SAFETY: the layout puts them there, and they are atomics, valid when zeroed.
        unsafe {
            Board {
                failed: &self.header().failed,
                stations: std::slice::from_raw_parts(start.add(size_of::<Header>()).cast(), seats),
                details: std::slice::from_raw_parts(start.add(details).cast(), seats),
            }
        }
    }

    /// A mapping of the stations and the counters alone, for a GPU to pin. Its first word
    /// is not 0 once the communicator has failed.
    pub fn map_board(&self) -> Result<Mapping> {
        self.file.map(0, self.layout.details)
    }

    /// A mapping of all outboxes of a plane, for a GPU to pin, and where they lie here.
    pub fn map_outboxes(&self, plane: Plane) -> Result<(Mapping, NonNull<u8>)> {
        let (start, layout) = (self.outbox(plane, 0, None).offset, &self.layout);
        Ok((self.file.map(start as u64, layout.seats * layout.outbox_bytes())?, self.at(start)))
    }

    /// Where `part` of the board lies in [`Self::map_board`].
    pub fn offset_of<T>(&self, part: &T) -> usize {
        std::ptr::from_ref(part).addr() - self.mapping.start().addr().get()
    }

    /// For each sender, how many messages `to`'s GPU has been told of and not yet taken.
    pub fn arrivals(&self, traffic: Traffic, to: usize) -> &[AtomicU32] {
        let index = self.layout.pair_index(Plane::Host, traffic, 0, to);
        let offset = self.layout.arrivals + index * size_of::<u32>();
        // SAFETY: the layout puts a row of them there, and they are valid when zeroed.
        unsafe { std::slice::from_raw_parts(self.at(offset).cast().as_ptr(), self.layout.seats) }
    }

    /// The signals for `seat`.
    pub fn signals(&self, seat: usize) -> Signals<'_> {
        let Layout { seats, ranks, signals, .. } = self.layout;
        assert!(seat < seats);
        let words = 2 * ranks + 1;
        let start = self.at(signals + seat * words * size_of::<u32>()).cast().as_ptr();
        // SAFETY: the layout puts them there, and they are valid when zeroed.
        let row: &[AtomicU32] = unsafe { std::slice::from_raw_parts(start, words) };
        Signals { raised: &row[..ranks], taken: &row[ranks..2 * ranks], awaited: &row[2 * ranks] }
    }

    /// Lines in each mailbox.
    pub fn mailbox_lines(&self) -> usize {
        self.layout.mailbox_lines
    }

    /// The ends that `seat` holds of the two mailboxes between it and `peer`.
    ///
    /// # Safety
    /// The region must outlive them, and each end may be used by one holder only.
    pub unsafe fn mailboxes(
        &self,
        plane: Plane,
        traffic: Traffic,
        seat: usize,
        peer: usize,
    ) -> (Sender, Receiver) {
        let layout = &self.layout;
        let ring = |from, to| {
            let index = layout.pair_index(plane, traffic, from, to);
            let offset = layout.mailboxes + index * layout.mailbox_bytes();
            let lines = self.at(offset + size_of::<Credit>()).cast();
            // SAFETY: the layout reserves this memory for the ring; the caller keeps it mapped.
            unsafe { Ring::new(self.at(offset).cast(), lines, layout.mailbox_lines) }
        };
        (Sender::new(ring(seat, peer)), Receiver::new(ring(peer, seat)))
    }

    /// The size of an outbox's areas.
    pub fn area_bytes(&self, traffic: Traffic) -> usize {
        match traffic {
            Traffic::Collective => self.layout.collective_area,
            Traffic::Pair => self.layout.pair_area,
        }
    }

    /// Where `seat` stages its collectives, or else its sends `to` one peer.
    pub fn outbox(&self, plane: Plane, seat: usize, to: Option<usize>) -> Outbox {
        let layout = &self.layout;
        let start =
            layout.outboxes + (plane.channels() * layout.seats + seat) * layout.outbox_bytes();
        let Some(peer) = to else {
            return Outbox { offset: start, area_bytes: layout.collective_area };
        };
        let before = layout.collective_area + peer * layout.pair_area;
        Outbox { offset: start + Outbox::DEPTH * before, area_bytes: layout.pair_area }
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

#[cfg(all(test, not(unisono_loom)))]
mod tests {
    use super::*;

    #[test]
    fn eight_ranks_share_under_13_mib_each() {
        let capacity = Capacity {
            seats: 8,
            ranks: 8,
            messages: 14,
            area_bytes: 2 << 20,
            has_device_plane: false,
        };
        // The executor's private workspace, under 1 MiB, comes on top.
        assert!(Layout::new(capacity).end / 8 < 13 << 20);
    }
}
