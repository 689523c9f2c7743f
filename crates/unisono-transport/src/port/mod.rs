//! The channel to a rank on another host: messages in order, over one or more *lanes*.
//!
//! A message is a fingerprint followed by a payload, whose length the fingerprint implies. Short ones
//! take the first lane. A long payload is cut into a stripe for each lane, and a table of their
//! lengths follows the fingerprint. Further lanes are dialled when the first long message is sent and
//! used once they stand, so one that never does holds nothing up.

mod balance;
mod conduit;
mod lane;
mod routes;
mod tether;
mod tiles;
mod upgrade;

use std::io;
use std::time::Instant;

use unisono_types::{Fingerprint, Rank};

use self::balance::{Balance, MOST_PIECES};
pub(crate) use self::conduit::{Conduit, Directions, transfer};
use self::lane::Lane;
pub(crate) use self::routes::{Nics, Route, Routes};
pub(crate) use self::tether::Tether;
pub use self::tiles::Arrival;
pub(crate) use self::upgrade::{Fabrics, Negotiation, compare_notes};
use crate::control::Line;
use crate::{Endpoint, Plane, Watchlist};

const FINGERPRINT: usize = size_of::<Fingerprint>();
const ENTRY: usize = size_of::<u32>();

/// One end. It connects when it first has something to send, and never waits.
pub struct Port {
    endpoint: Endpoint,
    routes: Routes,
    /// Only the first, until a message is striped.
    lanes: Vec<Lane>,
    /// From the first message that was striped here.
    balance: Option<Balance>,
    /// A fingerprint and a table each.
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
    moved: usize,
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
    /// TCP makes `streams` connections on each link.
    pub fn new(
        endpoint: &Endpoint,
        peer: Rank,
        plane: Plane,
        sender: Option<Rank>,
        streams: u8,
    ) -> Self {
        let routes = endpoint.routes_to(peer).with_streams(streams);
        let header = vec![0; FINGERPRINT + ENTRY * routes.lanes()];
        Self {
            endpoint: endpoint.clone(),
            routes,
            lanes: vec![Lane::new(Line { peer, plane, sender, lane: 0 }, Some(Route::Best))],
            balance: None,
            outgoing: header.clone(),
            incoming: header,
            moved: 0,
        }
    }

    /// The rank at the other end.
    pub fn peer(&self) -> Rank {
        self.lanes[0].line.peer
    }

    /// Whose calls it serves.
    pub fn plane(&self) -> Plane {
        self.lanes[0].line.plane
    }

    /// Sends a message, or as much as the network takes. The rest is kept for [`Self::flush`]. If
    /// the payload `stays` as it is until nothing is left to flush, a NIC may read it in place.
    pub fn send(&mut self, call: Fingerprint, mut payload: &[u8], stays: bool) {
        let fingerprint = encode(call);
        self.lanes[0].connect(&self.endpoint, true);
        if !self.routes.stripes(payload.len()) {
            return self.lanes[0].send([&fingerprint, payload], stays);
        }
        self.split(payload.len(), MOST_PIECES);
        self.outgoing[..FINGERPRINT].copy_from_slice(&fingerprint);
        let mut header = &self.outgoing[..];
        for (lane, len) in self.lanes.iter_mut().zip(lengths(&self.outgoing)) {
            let stripe = payload.split_off(..len).expect("the stripes add up");
            if len + header.len() > 0 {
                lane.send([std::mem::take(&mut header), stripe], stays);
            }
        }
    }

    /// Sends more of what was kept. Returns how many bytes this process must yet see off.
    pub fn flush(&mut self) -> usize {
        for lane in self.lanes.iter_mut().filter(|lane| lane.unsent() > 0) {
            self.moved += lane.flush(&self.endpoint);
        }
        if let Some(balance) = self.balance.as_mut().filter(|balance| balance.wants_a_look()) {
            balance.observe(Instant::now(), self.lanes.iter().map(Lane::queued));
        }
        self.lanes.iter().map(Lane::unsent).sum()
    }

    /// How many of those a NIC is sending by itself. They would be lost with this process.
    pub fn in_flight(&self) -> usize {
        self.lanes.iter().map(Lane::in_flight).sum()
    }

    /// Reads more of the next message into `payload`, and says whether it is complete. Until then
    /// it must be called with the same arguments. A message of another call gives its fingerprint.
    pub fn receive(&mut self, call: Fingerprint, payload: &mut [u8]) -> Result<bool, Fingerprint> {
        let is_striped = self.routes.stripes(payload.len());
        let parts: [&mut [u8]; 2] = match is_striped {
            true => [&mut self.incoming, &mut []],
            false => [&mut self.incoming[..FINGERPRINT], payload],
        };
        self.moved += self.lanes[0].read(&self.endpoint, parts);
        self.check(call)?;
        if is_striped && !self.lanes[0].is_awaited {
            self.read_stripes(payload);
        }
        let is_complete = self.lanes.iter().all(|lane| !lane.is_awaited);
        if is_complete {
            self.lanes.iter_mut().for_each(|lane| lane.received = 0);
        }
        Ok(is_complete)
    }

    /// Whether the next message has begun to arrive. None may be half read.
    pub fn has_message(&mut self) -> bool {
        self.lanes[0].connect(&self.endpoint, false);
        self.lanes[0].has_data()
    }

    /// Changes whenever a wait for this port makes progress.
    pub fn moved(&self) -> usize {
        self.moved
    }

    /// The worst state of the lanes that are needed now.
    pub fn condition(&self) -> Condition<'_> {
        let conditions = self.lanes.iter().filter(|lane| lane.is_needed()).map(Lane::condition);
        let rank = |condition: &Condition<'_>| match condition {
            Condition::Closed(_) => 0,
            Condition::Open => 1,
            Condition::Unconnected => 2,
        };
        conditions.min_by_key(rank).unwrap_or(Condition::Unconnected)
    }

    /// Adds what would let it go on.
    pub fn watch(&self, list: &mut Watchlist) {
        self.lanes.iter().filter(|lane| lane.is_needed()).for_each(|lane| lane.watch(list));
    }

    /// Compares the incoming fingerprint, if it has come.
    #[inline]
    fn check(&self, call: Fingerprint) -> Result<(), Fingerprint> {
        let header = u128::from_le_bytes(*self.incoming.first_chunk().expect("it has that room"));
        let theirs = Fingerprint { call: header as u64, count: (header >> 64) as u64 };
        if self.lanes[0].received >= FINGERPRINT && theirs != call { Err(theirs) } else { Ok(()) }
    }

    /// Fills in the outgoing table.
    fn split(&mut self, len: usize, most_pieces: usize) {
        self.add_lanes();
        self.lanes[1..].iter_mut().for_each(|lane| lane.connect(&self.endpoint, true));
        let table = self.outgoing[FINGERPRINT..].as_chunks_mut::<ENTRY>().0;
        if self.lanes.len() == 1 {
            return table[0] = (len as u32).to_le_bytes();
        }
        let megabits = self.lanes.iter().map(|lane| lane.megabits);
        let balance = self.balance.get_or_insert_with(|| Balance::new(megabits));
        balance.observe(Instant::now(), self.lanes.iter().map(Lane::queued));
        for (entry, share) in table.iter_mut().zip(balance.split(len, most_pieces)) {
            *entry = (share as u32).to_le_bytes();
        }
    }

    /// Which further lanes are worth having depends on the way that the first has taken.
    fn add_lanes(&mut self) {
        let [first] = &mut self.lanes[..] else { return };
        let Some(plan) = first.conduit().map(|conduit| self.routes.plan(conduit)) else { return };
        let line = first.line;
        first.megabits = plan[0].1;
        for (lane, &(route, megabits)) in (1..).zip(&plan[1..]) {
            let mut lane = Lane::new(Line { lane, ..line }, route);
            lane.megabits = megabits;
            self.lanes.push(lane);
        }
    }

    fn read_stripes(&mut self, mut payload: &mut [u8]) {
        self.add_lanes();
        let is_whole = lengths(&self.incoming).sum::<usize>() == payload.len();
        if !is_whole || lengths(&self.incoming).skip(self.lanes.len()).any(|len| len > 0) {
            self.lanes[0].is_awaited = true;
            return self.lanes[0].close(&io::Error::other("its stripes do not add up"));
        }
        let mut before = self.incoming.len();
        for (lane, len) in self.lanes.iter_mut().zip(lengths(&self.incoming)) {
            let stripe = payload.split_off_mut(..len).expect("the stripes add up");
            self.moved += lane.read_after(&self.endpoint, std::mem::take(&mut before), stripe);
        }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        for socket in self.lanes.drain(..).filter_map(Lane::into_socket) {
            self.endpoint.hang_up(socket);
        }
    }
}

fn encode(call: Fingerprint) -> [u8; FINGERPRINT] {
    (u128::from(call.count) << 64 | u128::from(call.call)).to_le_bytes()
}

fn lengths(header: &[u8]) -> impl Iterator<Item = usize> {
    header[FINGERPRINT..].as_chunks::<ENTRY>().0.iter().map(|&it| u32::from_le_bytes(it) as usize)
}
