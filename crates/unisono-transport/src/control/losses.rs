//! Finds data connections that carry nothing, between ranks whose links are sound.
//!
//! A firewall may drop one connection, or a switch all long packets. Only the sender's kernel knows,
//! and only the receiver knows that it is reading. So the sender tells, and the receiver judges.

use std::sync::{Arc, Mutex, Weak};

use unisono_types::Rank;

use super::Endpoint;
use crate::lock;
use crate::net::Socket;

/// The TCP connections of a rank's ports.
#[derive(Default)]
pub(super) struct DataSockets(Mutex<Vec<(Rank, Weak<Socket>)>>);

impl DataSockets {
    pub(super) fn add(&self, peer: Rank, socket: &Arc<Socket>) {
        lock(&self.0).push((peer, Arc::downgrade(socket)));
    }

    /// The peers that do not acknowledge what is sent to them, in rising order.
    pub(super) fn unacknowledged_by(&self) -> Vec<Rank> {
        let mut sockets = lock(&self.0);
        sockets.retain(|(_, socket)| socket.strong_count() > 0);
        let is_stuck = |socket: &Weak<Socket>| socket.upgrade().is_some_and(|it| it.is_resending());
        let mut peers: Vec<_> =
            sockets.iter().filter(|(_, socket)| is_stuck(socket)).map(|&(peer, _)| peer).collect();
        peers.sort_unstable();
        peers.dedup();
        peers
    }
}

impl Endpoint {
    /// Whether `peer` has said that it keeps sending the same data to this rank in vain.
    pub fn misses_data_from(&self, peer: Rank) -> bool {
        let state = self.state();
        let status = state.peers.get(&peer).and_then(|it| it.status.as_ref());
        status.is_some_and(|it| it.unacknowledged_by.contains(&self.rank()))
    }
}
