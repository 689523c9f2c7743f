//! The channel to a rank on another host: messages over TCP, in order.
//!
//! A message is a fingerprint followed by a payload, whose length the fingerprint implies. Data goes
//! from the caller's memory to the socket and back with no copy in between, unless the socket is
//! full. A long payload is striped over several connections, since clouds and bonded links limit
//! each flow.

use std::io;
use std::ops::Range;
use std::os::fd::AsFd;

use unisono_types::{Fingerprint, Rank};

use crate::control::{Claim, Line};
use crate::net::{Backlog, Socket};
use crate::{Endpoint, Plane, Watchlist};

const HEADER: usize = size_of::<Fingerprint>();
/// A shorter stripe would cost more in system calls than it gains.
const SHORTEST_STRIPE: usize = 32 << 10;

/// One end. It connects when it first has something to send, and never waits.
pub struct Port {
    endpoint: Endpoint,
    streams: Vec<Stream>,
    header: [u8; HEADER],
    moved: usize,
}

struct Stream {
    line: Line,
    state: State,
    backlog: Backlog,
    /// Bytes of the message that is being received, which has more to come if it is awaited.
    received: usize,
    is_awaited: bool,
}

enum State {
    Unconnected,
    Open(Socket),
    Closed(String),
}

/// Whether a port that holds a call up may yet serve it.
pub enum Condition<'a> {
    /// Nothing is on its way.
    Unconnected,
    /// What the peer has sent will arrive, also after it has gone.
    Open,
    /// It has ended, for this reason.
    Closed(&'a str),
}

impl Port {
    /// The port for collectives, or else for the sends of `sender`, which is one of its two ends.
    pub fn new(
        endpoint: &Endpoint,
        peer: Rank,
        plane: Plane,
        sender: Option<Rank>,
        streams: u8,
    ) -> Self {
        let stream = |stream| Stream {
            line: Line { peer, plane, sender, stream },
            state: State::Unconnected,
            backlog: Backlog::default(),
            received: 0,
            is_awaited: false,
        };
        Self {
            endpoint: endpoint.clone(),
            streams: (0..streams).map(stream).collect(),
            header: [0; _],
            moved: 0,
        }
    }

    /// The rank at the other end.
    pub fn peer(&self) -> Rank {
        self.streams[0].line.peer
    }

    /// Whose calls it serves.
    pub fn plane(&self) -> Plane {
        self.streams[0].line.plane
    }

    /// Sends a message, or as much as the network takes. The rest is kept for [`Self::flush`].
    pub fn send(&mut self, call: Fingerprint, payload: &[u8]) {
        let header = (u128::from(call.count) << 64 | u128::from(call.call)).to_le_bytes();
        let stripes = stripes(payload.len(), self.streams.len());
        for (index, (stream, stripe)) in self.streams.iter_mut().zip(stripes).enumerate() {
            let parts = [if index == 0 { &header[..] } else { &[] }, &payload[stripe]];
            stream.connect(&self.endpoint, true);
            if let Err(cause) = stream.backlog.send(stream.state.socket(), parts) {
                stream.close(&cause);
                // With its data unsent, the call waits here and so finds out.
                let _ = stream.backlog.send(None, parts);
            }
        }
    }

    /// Sends more of what was kept, and returns how many bytes remain.
    pub fn flush(&mut self) -> usize {
        for stream in self.streams.iter_mut().filter(|stream| stream.backlog.len() > 0) {
            stream.connect(&self.endpoint, true);
            match stream.state.socket().map(|socket| stream.backlog.flush(socket)) {
                Some(Ok(written)) => self.moved += written,
                Some(Err(cause)) => stream.close(&cause),
                None => {}
            }
        }
        self.streams.iter().map(|stream| stream.backlog.len()).sum()
    }

    /// Reads more of the next message into `payload`, and says whether it is complete. Until then
    /// it must be called with the same arguments. A message of another call gives its fingerprint.
    pub fn receive(&mut self, call: Fingerprint, payload: &mut [u8]) -> Result<bool, Fingerprint> {
        let stripes = stripes(payload.len(), self.streams.len());
        for (index, (stream, stripe)) in self.streams.iter_mut().zip(stripes).enumerate() {
            let header = if index == 0 { &mut self.header[..] } else { &mut [] };
            self.moved += stream.read(&self.endpoint, header, &mut payload[stripe]);
        }
        let header = u128::from_le_bytes(self.header);
        let theirs = Fingerprint { call: header as u64, count: (header >> 64) as u64 };
        if self.streams[0].received >= HEADER && theirs != call {
            return Err(theirs);
        }
        let is_complete = self.streams.iter().all(|stream| !stream.is_awaited);
        if is_complete {
            self.streams.iter_mut().for_each(|stream| stream.received = 0);
        }
        Ok(is_complete)
    }

    /// Whether the next message has begun to arrive. None may be half read.
    pub fn has_message(&mut self) -> bool {
        let first = &mut self.streams[0];
        first.connect(&self.endpoint, false);
        let waiting = first.state.socket().map(rustix::io::ioctl_fionread);
        waiting.is_some_and(|bytes| bytes.is_ok_and(|bytes| bytes > 0))
    }

    /// Changes whenever a wait for this port makes progress.
    pub fn moved(&self) -> usize {
        self.moved
    }

    /// The worst state of the connections that are needed now.
    pub fn condition(&self) -> Condition<'_> {
        let mut condition = Condition::Unconnected;
        for stream in self.streams.iter().filter(|stream| stream.is_needed()) {
            match &stream.state {
                State::Closed(reason) => return Condition::Closed(reason),
                State::Open(_) => condition = Condition::Open,
                State::Unconnected => {}
            }
        }
        condition
    }

    /// Adds what would let it go on.
    pub fn watch(&self, list: &mut Watchlist) {
        for stream in self.streams.iter().filter(|stream| stream.is_needed()) {
            match &stream.state {
                State::Unconnected => list.doorbell(),
                State::Open(socket) => {
                    list.socket(socket.as_fd(), stream.is_awaited, stream.backlog.len() > 0)
                }
                State::Closed(_) => {}
            }
        }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        for stream in self.streams.drain(..) {
            if let State::Open(socket) = stream.state {
                self.endpoint.hang_up(socket);
            }
        }
    }
}

impl Stream {
    fn is_needed(&self) -> bool {
        self.is_awaited || self.backlog.len() > 0
    }

    #[inline]
    fn connect(&mut self, endpoint: &Endpoint, dials: bool) {
        if matches!(self.state, State::Unconnected) {
            self.state = match endpoint.claim(self.line, dials) {
                Claim::Pending => State::Unconnected,
                Claim::Ready(socket) => State::Open(socket),
                Claim::Failed(reason) => State::Closed(reason),
            };
        }
    }

    /// Returns how many bytes came.
    fn read(&mut self, endpoint: &Endpoint, header: &mut [u8], stripe: &mut [u8]) -> usize {
        let (before, len) = (self.received, header.len() + stripe.len());
        if before < len {
            self.connect(endpoint, false);
            let in_header = before.min(header.len());
            let rest = [&mut header[in_header..], &mut stripe[before - in_header..]];
            match self.state.socket().map(|socket| socket.read(rest)) {
                Some(Ok(bytes)) => self.received += bytes,
                Some(Err(cause)) => self.close(&cause),
                None => {}
            }
        }
        self.is_awaited = self.received < len;
        self.received - before
    }

    #[cold]
    fn close(&mut self, cause: &io::Error) {
        self.state = State::Closed(cause.to_string());
    }
}

impl State {
    fn socket(&self) -> Option<&Socket> {
        if let Self::Open(socket) = self { Some(socket) } else { None }
    }
}

fn stripes(len: usize, streams: usize) -> impl Iterator<Item = Range<usize>> {
    let count = (len / SHORTEST_STRIPE).clamp(1, streams);
    (0..count).map(move |index| len * index / count..len * (index + 1) / count)
}
