//! The parts of a stream that go from one GPU's memory to another's.

use std::io;
use std::time::Duration;

use super::{IS_ON_GPU, POSITION, Stream};
use crate::rdma::connection::RING;
use crate::rdma::verbs::Segment;
use crate::rdma::{GpuTile, Loan};
use crate::{Arrival, Watchlist};

/// A read back takes microseconds, so nothing is armed for it.
const LONGEST_NAP: Duration = Duration::from_millis(1);

impl Stream {
    pub(crate) fn borrow_tile(&self, tile: &GpuTile, len: usize) -> Loan {
        tile.lend(len, self.connection.queue.device)
    }

    /// Takes the next `len` bytes if they are a tile, which then stays until more is read.
    pub(crate) fn take_tile(&mut self, len: usize) -> io::Result<Arrival> {
        const FLUSH_BYTES: usize = 1;
        self.take_completions();
        self.held = 0;
        self.give_notice();
        if self.arrived == self.read {
            return self.check().map(|()| Arrival::Pending);
        }
        let address = match &self.connection.on_gpu {
            Some(twin) if self.next_tile() == Some((0, len)) => twin.address(self.read),
            _ => return Ok(Arrival::OnHost),
        };
        if !self.read_back(FLUSH_BYTES)? {
            return Ok(Arrival::Pending);
        }
        (self.read, self.held) = (self.read + len as u64, len as u64);
        Ok(Arrival::OnGpu(address))
    }

    /// Writes all of it into the peer's ring in GPU memory, or nothing. No caller can take a tile
    /// back, so unlike other loans it is announced at once.
    pub(super) fn write_tile(&mut self, loan: &Loan, (ring, key): (u64, u32)) -> io::Result<bool> {
        self.check()?;
        if loan.len > self.free() || self.announced < self.written {
            return Ok(false);
        }
        let (addr, lkey) = (loan.address as u64, loan.region.keys().lkey);
        let to = (ring + self.written % RING as u64, key);
        self.written += loan.len as u64;
        self.announced = self.written;
        let notice = self.written as u32 & POSITION | IS_ON_GPU;
        let from = Segment { addr, length: loan.len as u32, lkey };
        self.post(from, to, Some(notice), Some(loan.clone()));
        self.check().map(|()| true)
    }

    /// How many unread bytes come before the next tile in GPU memory, and its length.
    #[inline]
    pub(super) fn next_tile(&self) -> Option<(usize, usize)> {
        let tile = self.connection.on_gpu.as_ref()?.tiles.front()?;
        Some(((tile.start - self.read) as usize, (tile.end - tile.start) as usize))
    }

    /// The stream's own failure does not count here: what has arrived outlives its sender.
    pub(super) fn read_back(&mut self, len: usize) -> io::Result<bool> {
        let twin = self.connection.on_gpu.as_mut().expect("a tile has come");
        twin.read_back(&self.connection.inbound, len)
            .map_err(|cause| io::Error::other(format!("RDMA on {}: {cause}", self.connection.name)))
    }

    pub(super) fn watch_tiles(&self, list: &mut Watchlist) {
        if self.next_tile().is_some() {
            list.unwatched(LONGEST_NAP);
        }
    }
}
