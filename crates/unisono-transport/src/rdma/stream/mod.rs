//! A stream of bytes on a queue pair.
//!
//! The sender writes into a ring in the receiver's memory, and a *notice* beside the data says how
//! far. The receiver's notices say how far it has read, which frees that room. So data arrives while
//! the receiver is busy elsewhere, and a write that has completed no longer needs its sender.

mod tiles;

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use super::connection::{Connection, RING};
use super::queue_pair::{RECEIVED, SENDS, Write};
use super::registry::Loan;
use super::verbs::{Completion, Segment, blank};
use crate::Watchlist;
use crate::net::Socket;
use crate::port::{Tether, transfer};

/// A notice is the low bits of a position, with at most one of the two flags.
const POSITION: u32 = (1 << 30) - 1;
const HAS_READ: u32 = 1 << 31;
/// What it announces is one tile, in GPU memory.
const IS_ON_GPU: u32 = 1 << 30;
/// The NIC sends one piece while the next is copied.
const PIECE: usize = 64 << 10;
/// Below this, a copy costs less than the extra round trip of a loan.
const SHORTEST_LOAN: usize = 32 << 10;
/// Requests that data leaves free for notices.
const RESERVE: usize = 8;
/// Only an acknowledgement can still be on its way from a peer that has hung up.
const GRACE: Duration = Duration::from_millis(200);

/// Positions count bytes from the start of the stream.
pub(crate) struct Stream {
    connection: Connection,
    tether: Tether,
    requests: VecDeque<Request>,
    written: u64,
    /// What is in the peer's ring, what it has been sent notice of, and what it has that notice of.
    placed: u64,
    announced: u64,
    delivered: u64,
    /// What the peer has said it has read.
    freed: u64,
    arrived: u64,
    read: u64,
    /// The last so many of those are a tile that a kernel may still be reading.
    held: u64,
    /// What the peer has been told was read.
    acknowledged: u64,
    failure: Option<String>,
}

/// What will hold when a request completes.
struct Request {
    placed: u64,
    delivered: u64,
    _loan: Option<Loan>,
}

impl Stream {
    pub(crate) fn new(connection: Connection, socket: Socket) -> Self {
        Self {
            connection,
            tether: Tether::new(socket, GRACE),
            requests: VecDeque::with_capacity(SENDS),
            written: 0,
            placed: 0,
            announced: 0,
            delivered: 0,
            freed: 0,
            arrived: 0,
            read: 0,
            held: 0,
            acknowledged: 0,
            failure: None,
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.connection.name
    }

    pub(crate) fn write(&mut self, mut parts: [&[u8]; 2]) -> io::Result<usize> {
        let before = self.written;
        while self.failure.is_none() {
            let ring = &self.connection.outbound;
            // SAFETY: the peer has read what was there, and the request that sent it has completed.
            let room = unsafe { &mut *ring.span(self.written, self.room().min(PIECE)) };
            let length = transfer(&mut parts, &mut [room]) as u32;
            if length == 0 {
                break;
            }
            let (addr, lkey) = (ring.address(self.written), ring.region.keys().lkey);
            self.post_data(Segment { addr, length, lkey }, None);
        }
        self.check().map(|()| (self.written - before) as usize)
    }

    pub(crate) fn borrow(&self, bytes: &[u8]) -> Option<Loan> {
        (bytes.len() >= SHORTEST_LOAN).then(|| Loan::of(bytes, self.connection.queue.device))?
    }

    pub(crate) fn write_loan(&mut self, loan: &mut Loan) -> io::Result<bool> {
        if let (Some(_), Some(twin)) = (&loan.tile, self.connection.theirs.on_gpu) {
            return self.write_tile(loan, twin);
        }
        while let (len @ 1.., None) = (loan.len.min(self.room()), &self.failure) {
            let (addr, lkey) = (loan.address as u64, loan.region.keys().lkey);
            self.post_data(Segment { addr, length: len as u32, lkey }, Some(loan.clone()));
            (loan.address, loan.len) = (loan.address + len, loan.len - len);
        }
        self.check().map(|()| loan.len == 0)
    }

    pub(crate) fn read(&mut self, mut parts: [&mut [u8]; 2]) -> io::Result<usize> {
        self.take_completions();
        self.held = 0;
        let unread = match self.next_tile() {
            None => (self.arrived - self.read) as usize,
            Some((0, len)) if !self.read_back(len)? => return Ok(0),
            Some((0, len)) | Some((len, _)) => len,
        };
        let ring = &self.connection.inbound;
        let first = ring.span(self.read, unread);
        // SAFETY: the peer has finished those bytes, and leaves them alone until it is told.
        let mut ready = unsafe { [&*first, &*ring.span(0, unread - first.len())] };
        let len = transfer(&mut ready, &mut parts);
        self.read += len as u64;
        self.give_notice();
        if len == 0 { self.check().map(|()| 0) } else { Ok(len) }
    }

    pub(crate) fn poll(&mut self) -> io::Result<()> {
        self.take_completions();
        self.give_notice();
        // What has arrived can still be read. If nothing is unsent, that is all that matters.
        if self.in_flight() > 0 { self.check() } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn in_flight(&self) -> usize {
        (self.written - self.delivered) as usize
    }

    pub(crate) fn has_data(&mut self) -> bool {
        self.take_completions();
        self.arrived > self.read
    }

    pub(crate) fn watch(&self, list: &mut Watchlist) {
        self.connection.queue.watch(list);
        self.tether.watch(list);
        self.watch_tiles(list);
    }

    /// For one request, which cannot go past the ring's end.
    fn room(&self) -> usize {
        self.free().min(RING - (self.written % RING as u64) as usize)
    }

    fn free(&self) -> usize {
        let used = (self.written - self.freed.min(self.placed)) as usize;
        if self.requests.len() < SENDS - RESERVE { RING - used } else { 0 }
    }

    /// A call that fails gives its buffers back while the NIC may still be reading them. So lent
    /// data is announced only once a later look, made by a live call, has seen it placed.
    fn post_data(&mut self, from: Segment, loan: Option<Loan>) {
        let (start, is_copy) = (self.written, loan.is_none());
        self.written += u64::from(from.length);
        let announces = is_copy && self.announced == start;
        if announces {
            self.announced = self.written;
        }
        let notice = announces.then_some(self.written as u32 & POSITION);
        self.post(from, self.in_ring(start), notice, loan);
    }

    fn give_notice(&mut self) {
        let (nothing, finished) = (Segment { addr: 0, length: 0, lkey: 0 }, self.read - self.held);
        if finished - self.acknowledged >= RING as u64 / 4 && self.requests.len() < SENDS {
            self.acknowledged = finished;
            self.post(nothing, self.in_ring(0), Some(finished as u32 & POSITION | HAS_READ), None);
        }
        if self.placed > self.announced && self.requests.len() < SENDS {
            self.announced = self.placed;
            self.post(nothing, self.in_ring(0), Some(self.placed as u32 & POSITION), None);
        }
    }

    /// The address and key of a position in the peer's ring.
    fn in_ring(&self, position: u64) -> (u64, u32) {
        let theirs = &self.connection.theirs;
        (theirs.ring + position % RING as u64, theirs.key)
    }

    fn post(
        &mut self,
        from: Segment,
        (to, key): (u64, u32),
        notice: Option<u32>,
        loan: Option<Loan>,
    ) {
        let (queue, may_inline) = (&self.connection.queue, loan.is_none());
        // SAFETY: what is not lent is in our ring.
        let posted = unsafe { queue.write(Write { from, to, key, notice, may_inline }) };
        self.requests.push_back(Request {
            placed: self.written,
            delivered: self.announced,
            _loan: loan,
        });
        posted.unwrap_or_else(|cause| self.fail(&cause));
    }

    fn take_completions(&mut self) {
        let (end, mut room) = (self.tether.end(), [blank!(Completion); 8]);
        let mut take = || loop {
            let (queue, capacity) = (&self.connection.queue, room.len());
            let completions = queue.poll(&mut room)?;
            for completion in completions {
                if completion.status != 0 {
                    return Err(queue.explain(completion));
                } else if completion.wr_id == RECEIVED {
                    let notice = u32::from_be(completion.imm_data);
                    let (position, most) = match notice & HAS_READ {
                        0 => (&mut self.arrived, self.read + RING as u64),
                        _ => (&mut self.freed, self.written),
                    };
                    let (before, step) =
                        (*position, notice.wrapping_sub(*position as u32) & POSITION);
                    *position = most.min(before + u64::from(step));
                    if let (Some(twin), IS_ON_GPU) =
                        (&mut self.connection.on_gpu, notice & !POSITION)
                    {
                        twin.tiles.push_back(before..*position);
                    }
                    queue.expect_notice()?;
                } else if let Some(request) = self.requests.pop_front() {
                    (self.placed, self.delivered) = (request.placed, request.delivered);
                }
            }
            if completions.len() < capacity {
                return Ok(());
            }
        };
        if let Err(cause) = take() {
            self.fail(&cause);
        }
        if self.failure.is_none() {
            self.failure = end;
        }
    }

    /// Only the first failure counts. It makes the NIC fail all other requests.
    #[cold]
    fn fail(&mut self, cause: &io::Error) {
        if self.failure.is_none() {
            let reason = format!("RDMA on {}: {cause}", self.connection.name);
            self.tether.tell(&reason);
            self.failure = Some(reason);
        }
    }

    #[inline]
    fn check(&self) -> io::Result<()> {
        self.failure.as_deref().map_or(Ok(()), |reason| Err(io::Error::other(reason)))
    }
}
