//! Makes the connections of ports. The monitor accepts them and keeps them for their ports, so a
//! sender needs nothing from a receiver that is busy elsewhere.

use std::collections::hash_map::Entry;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use unisono_observe::log;
use unisono_types::Rank;

use super::Endpoint;
use super::message::Greeting;
use crate::net::{Frame, Socket, Wire};
use crate::{Doorbell, Plane, lock};

/// Names one connection of one port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Line {
    pub(crate) peer: Rank,
    pub(crate) plane: Plane,
    /// Tells apart the two directions of a pair. Collectives have none: they share a connection,
    /// so that data carries the other way's acknowledgements.
    pub(crate) sender: Option<Rank>,
    pub(crate) stream: u8,
}

impl Line {
    pub(super) fn is_valid(&self, ranks: usize) -> bool {
        self.peer < ranks && self.sender < Some(ranks)
    }
}

pub(super) enum Slot {
    Dialling,
    Ready(Socket),
    Failed(String),
    Taken,
}

pub(crate) enum Claim {
    /// The doorbell will ring when that changes.
    Pending,
    Ready(Socket),
    Failed(String),
}

impl Endpoint {
    /// Takes a line's connection if it is there. Otherwise, if `dials`, has it made.
    pub(crate) fn claim(&self, line: Line, dials: bool) -> Claim {
        match lock(&self.0.lines).entry(line) {
            Entry::Vacant(slot) if dials => {
                slot.insert(Slot::Dialling);
                self.spawn(self.clone().dial_line(line));
            }
            Entry::Occupied(mut slot) if !matches!(slot.get(), Slot::Dialling) => {
                match slot.insert(Slot::Taken) {
                    Slot::Ready(socket) => {
                        socket.keep_alive();
                        return Claim::Ready(socket);
                    }
                    Slot::Failed(reason) => return Claim::Failed(reason),
                    Slot::Dialling | Slot::Taken => {}
                }
            }
            _ => {}
        }
        Claim::Pending
    }

    /// Closes a port's connection once its data has arrived. The kernel would give up on a closed
    /// one within minutes, and its receiver may be later than that.
    pub(crate) fn hang_up(&self, socket: Socket) {
        const LOOK_EVERY: Duration = Duration::from_millis(50);
        const LONGEST: Duration = Duration::from_secs(3600);
        if self.0.creator.is_current() && !self.board().has_failed() && socket.is_sending() {
            let _ = rustix::net::shutdown(&socket, rustix::net::Shutdown::Write);
            let drain = async move {
                while socket.is_sending() {
                    tokio::time::sleep(LOOK_EVERY).await;
                }
            };
            self.0.monitor.spawn(async { _ = tokio::time::timeout(LONGEST, drain).await });
        }
    }

    /// If both ends dial at once, the lower rank's connection is the one that is kept.
    pub(super) fn accept_line(&self, line: Line, wire: Wire) {
        let mut lines = lock(&self.0.lines);
        let is_wanted = match lines.get(&line) {
            None => true,
            Some(Slot::Dialling) => line.peer < self.rank(),
            Some(_) => false,
        };
        // A new socket has room for these few bytes.
        let is_told = wire.socket().write([&Frame::of(&is_wanted).bytes, &[]]).is_ok();
        if is_wanted && is_told {
            lines.insert(line, Slot::Ready(wire.into_socket()));
            Doorbell::ring_all([self.station().doorbell(line.plane)]);
        }
    }

    async fn dial_line(self, line: Line) {
        let outcome = match self.connect_line(line).await {
            Ok(Some(socket)) => Slot::Ready(socket),
            Ok(None) => return,
            Err(reason) => Slot::Failed(reason),
        };
        if let Some(slot @ Slot::Dialling) = lock(&self.0.lines).get_mut(&line) {
            *slot = outcome;
            Doorbell::ring_all([self.station().doorbell(line.plane)]);
        }
    }

    /// Keeps trying for the liveness timeout, unless the rank is known not to be there.
    pub(super) async fn reach_patiently(&self, rank: Rank) -> Result<Wire, String> {
        const PAUSE: Duration = Duration::from_millis(50);
        // By the sum of the tries, since the clock also runs while this process is stopped.
        let (mut tries, mut left) = (self.tries(), self.0.network.liveness);
        loop {
            let (limit, started) = (tries.next().unwrap_or_default(), std::time::Instant::now());
            match self.reach(rank, limit).await {
                Ok(wire) => return Ok(wire),
                Err(it) if it.is_absent || left.is_zero() => return Err(it.to_string()),
                Err(_) => left = left.saturating_sub(started.elapsed().min(limit) + PAUSE),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// `None` if the peer's own connection is to be used.
    async fn connect_line(&self, line: Line) -> Result<Option<Socket>, String> {
        let wire = self.reach_patiently(line.peer).await?;
        let ask = async {
            wire.say(&Greeting::Port(Line { peer: self.rank(), ..line })).await?;
            wire.hear::<bool>().await
        };
        let is_wanted =
            ask.await.map_err(|cause| format!("it did not take the connection ({cause})"))?;
        log!(Net, Debug, "rank {} has connected {line:?}", self.rank());
        Ok(is_wanted.then(|| wire.into_socket()))
    }
}
