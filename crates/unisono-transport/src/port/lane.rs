//! One connection of a port, with what waits to go out on it.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::{Arrival, Condition, Conduit, Route};
use crate::control::{Claim, Line};
use crate::net::{Backlog, Socket};
use crate::rdma::Loan;
use crate::{Endpoint, GpuTile, Watchlist};

pub(super) struct Lane {
    pub(super) line: Line,
    /// Its speed on paper.
    pub(super) megabits: u64,
    /// `None` if it is left to the peer to dial.
    route: Option<Route>,
    state: State,
    backlog: Backlog,
    /// What follows the backlog: memory that the NIC is to read in place, and the bytes after it.
    loans: VecDeque<(Loan, Backlog)>,
    /// Bytes of the message that is being received, which has more to come if it is awaited.
    pub(super) received: usize,
    pub(super) is_awaited: bool,
}

enum State {
    Unconnected,
    /// The peer may take it for open already.
    Opening,
    Open(Conduit),
    /// A stream that has told the peer why it failed is kept. Closing it would give the peer an
    /// error of its own, which might be reported instead.
    Closed(String, Option<Conduit>),
}

impl Lane {
    pub(super) fn new(line: Line, route: Option<Route>) -> Self {
        Self {
            line,
            megabits: 0,
            route,
            state: State::Unconnected,
            backlog: Backlog::default(),
            loans: VecDeque::new(),
            received: 0,
            is_awaited: false,
        }
    }

    #[inline]
    pub(super) fn connect(&mut self, endpoint: &Endpoint, dials: bool) {
        if matches!(self.state, State::Unconnected | State::Opening) {
            self.state = match endpoint.claim(self.line, self.route.filter(|_| dials)) {
                Claim::Pending => State::Unconnected,
                Claim::Opening => State::Opening,
                Claim::Ready(conduit) => State::Open(conduit),
                Claim::Failed(reason) => State::Closed(reason, None),
            };
        }
    }

    pub(super) fn conduit(&self) -> Option<&Conduit> {
        if let State::Open(conduit) = &self.state { Some(conduit) } else { None }
    }

    #[inline]
    pub(super) fn send(&mut self, [head, rest]: [&[u8]; 2], stays: bool) {
        let loan = self.conduit().filter(|_| stays).and_then(|conduit| conduit.borrow(rest));
        self.enqueue([head, if loan.is_some() { &[] } else { rest }], loan);
    }

    /// Only a first lane can have closed since it was chosen, and then `head` stays unsent.
    pub(super) fn send_tile(&mut self, head: &[u8], tile: &GpuTile, len: usize) {
        let loan = match self.conduit() {
            Some(Conduit::Rdma(stream, _)) => Some(stream.borrow_tile(tile, len)),
            Some(_) => unreachable!("a port that takes tiles has RDMA on all its lanes"),
            None => None,
        };
        self.enqueue([head, &[]], loan);
    }

    /// Whatever is not sent stays unsent, so the call waits here and finds out why.
    #[inline]
    fn enqueue(&mut self, parts: [&[u8]; 2], loan: Option<Loan>) {
        match (self.loans.back_mut(), &mut self.state) {
            (Some((_, after)), _) => after.keep(parts),
            (None, State::Open(conduit)) => {
                if let Err(cause) = self.backlog.send(|parts| conduit.write(parts), parts) {
                    self.backlog.keep(parts);
                    self.close(&cause);
                }
            }
            (None, _) => self.backlog.keep(parts),
        }
        self.loans.extend(loan.map(|loan| (loan, Backlog::default())));
        if !self.loans.is_empty() {
            self.push();
        }
    }

    /// Returns by how much the unsent bytes have shrunk.
    pub(super) fn flush(&mut self, endpoint: &Endpoint) -> usize {
        let before = self.unsent();
        self.connect(endpoint, true);
        self.push();
        before.saturating_sub(self.unsent())
    }

    fn push(&mut self) {
        let State::Open(conduit) = &mut self.state else { return };
        let mut push = || loop {
            conduit.poll()?;
            self.backlog.flush(|parts| conduit.write(parts))?;
            let next = self.loans.front_mut().filter(|_| self.backlog.len() == 0);
            let Some((loan, after)) = next else { return Ok(()) };
            if !conduit.write_loan(loan)? {
                return Ok(());
            }
            self.backlog = std::mem::take(after);
            self.loans.pop_front();
        };
        if let Err(cause) = push() {
            self.close(&cause);
        }
    }

    #[inline]
    pub(super) fn unsent(&self) -> usize {
        let lent = self.loans.iter().map(|(loan, after)| loan.len() + after.len());
        let lost = if let State::Closed(_, Some(it)) = &self.state { it.in_flight() } else { 0 };
        self.backlog.len() + lent.sum::<usize>() + self.in_flight() + lost
    }

    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        self.conduit().map_or(0, Conduit::in_flight)
    }

    /// All that has yet to reach the peer's host. `None` if no stripe is to be put on it.
    pub(super) fn queued(&self) -> Option<usize> {
        self.conduit().map(|conduit| self.unsent() + conduit.in_kernel())
    }

    /// Reads more of a message that begins with these parts, and returns how many bytes came.
    #[inline]
    pub(super) fn read(&mut self, endpoint: &Endpoint, [head, rest]: [&mut [u8]; 2]) -> usize {
        let (done, len) = (self.received, head.len() + rest.len());
        let in_head = done.min(head.len());
        let in_rest = (done - in_head).min(rest.len());
        self.read_up_to(endpoint, len, [&mut head[in_head..], &mut rest[in_rest..]])
    }

    /// The same, for a stripe that follows `before` bytes which have come.
    pub(super) fn read_after(&mut self, end: &Endpoint, before: usize, stripe: &mut [u8]) -> usize {
        self.read_up_to(
            end,
            before + stripe.len(),
            [&mut [], &mut stripe[self.received - before..]],
        )
    }

    #[inline]
    fn read_up_to(&mut self, endpoint: &Endpoint, len: usize, room: [&mut [u8]; 2]) -> usize {
        let before = self.received;
        if before < len {
            self.connect(endpoint, false);
            if let State::Open(conduit) = &mut self.state {
                match conduit.read(room) {
                    Ok(bytes) => self.received += bytes,
                    Err(cause) => self.close(&cause),
                }
            }
        }
        self.is_awaited = self.received < len;
        self.received - before
    }

    /// Takes the next `len` bytes, if they come as a tile in GPU memory.
    pub(super) fn take_tile(&mut self, endpoint: &Endpoint, len: usize) -> Arrival {
        self.connect(endpoint, false);
        let arrival = match &mut self.state {
            State::Open(Conduit::Rdma(stream, _)) => stream.take_tile(len),
            State::Open(_) => Ok(Arrival::OnHost),
            _ => Ok(Arrival::Pending),
        };
        let arrival = arrival.inspect_err(|cause| self.close(cause)).unwrap_or(Arrival::Pending);
        self.is_awaited = !matches!(arrival, Arrival::OnGpu(_));
        arrival
    }

    pub(super) fn has_data(&mut self) -> bool {
        if let State::Open(conduit) = &mut self.state { conduit.has_data() } else { false }
    }

    pub(super) fn is_needed(&self) -> bool {
        self.is_awaited || self.unsent() > 0
    }

    pub(super) fn condition(&self) -> Condition<'_> {
        match &self.state {
            State::Unconnected if self.line.lane == 0 => Condition::Unconnected,
            // Any other is needed only once it is open at the peer's end.
            State::Unconnected | State::Opening | State::Open(_) => Condition::Open,
            State::Closed(reason, _) => Condition::Closed(reason),
        }
    }

    pub(super) fn watch(&self, list: &mut Watchlist) {
        match &self.state {
            State::Unconnected | State::Opening => list.doorbell(),
            State::Open(conduit) => conduit.watch(list, self.is_awaited, self.backlog.len() > 0),
            State::Closed(..) => {}
        }
    }

    #[cold]
    pub(super) fn close(&mut self, cause: &io::Error) {
        self.state = match std::mem::replace(&mut self.state, State::Unconnected) {
            State::Open(Conduit::Tcp(_)) => State::Closed(cause.to_string(), None),
            State::Open(conduit) => State::Closed(cause.to_string(), Some(conduit)),
            other => other,
        };
    }

    pub(super) fn into_socket(self) -> Option<Arc<Socket>> {
        if let State::Open(Conduit::Tcp(socket)) = self.state { Some(socket) } else { None }
    }
}
