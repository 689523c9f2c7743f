//! Makes the connections of ports. The monitor accepts them and keeps them for their ports, so a
//! sender needs nothing from a receiver that is busy elsewhere.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use unisono_observe::log;
use unisono_types::{Error, Rank};

use super::message::Greeting;
use super::{Endpoint, door_of};
use crate::net::{Frame, Socket, Wire, dial_along};
use crate::port::{Conduit, Directions, Negotiation, Route, Routes};
use crate::{Doorbell, GpuAccess, GpuMemory, GpuPool, Monitor, Plane, lock};

/// Names one connection of one port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Line {
    pub(crate) peer: Rank,
    pub(crate) plane: Plane,
    /// Tells apart the two directions of a pair. Collectives have none: they share a connection,
    /// so that data carries the other way's acknowledgements.
    pub(crate) sender: Option<Rank>,
    pub(crate) lane: u8,
}

impl Line {
    pub(super) fn is_valid(&self, ranks: usize) -> bool {
        self.peer < ranks && self.sender < Some(ranks)
    }
}

pub(super) enum Slot {
    Dialling,
    /// Both ends have settled on a connection, and are setting up RDMA or a plugin over it.
    Upgrading,
    Ready(Conduit),
    Failed(String),
    Taken,
}

pub(crate) enum Claim {
    /// The doorbell will ring when that changes, and likewise for the next.
    Pending,
    Opening,
    Ready(Conduit),
    Failed(String),
}

impl Endpoint {
    pub(crate) fn routes_to(&self, peer: Rank) -> Routes {
        let between =
            |all: &Vec<_>| Routes::between(&all[self.rank()], &all[peer], self.rank() < peer);
        self.0.contacts.get().map(between).unwrap_or_default()
    }

    /// A rank with none may be meant to use TCP, but one with another is a mistake.
    pub(super) fn warn_of_other_plugins(&self) {
        let (rank, contacts) = (self.rank(), self.0.contacts.get().expect("they have been set"));
        let plugin = |rank: Rank| Some((rank, &contacts.get(rank)?.nics.plugin.as_ref()?.name));
        if let Some((_, own)) = plugin(rank)
            && let Some((peer, theirs)) =
                (0..contacts.len()).filter_map(plugin).find(|it| it.1 != own)
        {
            log!(
                Net,
                Warn,
                "rank {rank} has the network plugin {own}, but rank {peer} has {theirs}; they use neither"
            );
        }
    }

    /// GPU memory for this rank's ports, if the settings ask for that and its NICs can reach it. It
    /// must be opened before any rank makes a call.
    pub fn open_gpu_pool(
        &self,
        allocate: impl FnOnce(usize) -> Result<GpuMemory, Error>,
    ) -> Result<Option<Arc<GpuPool>>, Error> {
        let (rank, hosts, access) = (self.rank(), self.hosts(), self.0.network.rdma.gpu);
        let peers = hosts.ranks() - hosts.members(hosts.host_of(rank)).len();
        if access == GpuAccess::Off || peers == 0 {
            return Ok(None);
        }
        match self.0.fabrics.open_gpu_pool(peers, allocate) {
            Ok(pool) => Ok(Some(pool)),
            Err(cause) if access == GpuAccess::Require => Err(Error::unsupported(format!(
                "rank {rank} cannot meet UNISONO_RDMA_GPU=require: {cause}; `prefer` would stage on the host"
            ))),
            Err(cause) => {
                log!(Net, Warn, "rank {rank} stages its GPU's data on the host: {cause}");
                Ok(None)
            }
        }
    }

    /// Whether that has given one.
    pub fn has_gpu_pool(&self) -> bool {
        self.0.fabrics.has_gpu_pool()
    }

    /// Takes a line's connection if it is there. Otherwise, given a `route`, has it made.
    pub(crate) fn claim(&self, line: Line, route: Option<Route>) -> Claim {
        match (lock(&self.0.lines).entry(line), route) {
            (Entry::Vacant(slot), Some(route)) => {
                slot.insert(Slot::Dialling);
                self.spawn(self.clone().dial_line(line, route));
            }
            (Entry::Occupied(slot), _) if matches!(slot.get(), Slot::Upgrading) => {
                return Claim::Opening;
            }
            (Entry::Occupied(mut slot), _) if !matches!(slot.get(), Slot::Dialling) => {
                match slot.insert(Slot::Taken) {
                    Slot::Ready(conduit) => return Claim::Ready(conduit),
                    Slot::Failed(reason) => return Claim::Failed(reason),
                    Slot::Dialling | Slot::Upgrading | Slot::Taken => {}
                }
            }
            _ => {}
        }
        Claim::Pending
    }

    /// Closes a port's connection once its data has arrived. The kernel would give up on a closed
    /// one within minutes, and its receiver may be later than that.
    pub(crate) fn hang_up(&self, socket: Arc<Socket>) {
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
    pub(super) fn accept_line(&self, line: Line, route: Route, wire: Wire) {
        let mut lines = lock(&self.0.lines);
        let is_wanted = match lines.get(&line) {
            None => true,
            Some(Slot::Dialling) => line.peer < self.rank(),
            Some(_) => false,
        };
        // A new socket has room for these few bytes.
        let is_told = wire.socket().write([&Frame::of(&is_wanted).bytes, &[]]).is_ok();
        if is_wanted && is_told {
            lines.insert(line, self.establish(line, route, wire));
            Doorbell::ring_all([self.station().doorbell(line.plane)]);
        }
    }

    async fn dial_line(self, line: Line, route: Route) {
        let Some(outcome) = self.connect_line(line, route).await.transpose() else { return };
        if let Some(slot @ Slot::Dialling) = lock(&self.0.lines).get_mut(&line) {
            *slot = outcome.map_or_else(
                |why| self.failed(line, why),
                |wire| self.establish(line, route, wire),
            );
            Doorbell::ring_all([self.station().doorbell(line.plane)]);
        }
    }

    /// What becomes of a connection that both ends want. The caller holds the lock on the slots.
    fn establish(&self, line: Line, route: Route, wire: Wire) -> Slot {
        let routes = self.routes_to(line.peer);
        let has_fabric = routes.insists || !routes.fabric.is_empty();
        if !has_fabric || matches!(route, Route::Any | Route::Tcp(_)) {
            return self.ready(line, Conduit::Tcp(wire.into_socket().into()));
        }
        // Drivers can block for seconds, which the monitor must not.
        match Monitor::courier() {
            Ok(courier) => self.spawn_on(&courier, self.clone().upgrade(line, route, routes, wire)),
            Err(error) => return self.failed(line, error.to_string()),
        }
        Slot::Upgrading
    }

    async fn upgrade(self, line: Line, route: Route, routes: Routes, wire: Wire) {
        let is_sender = |rank| line.sender.is_none_or(|sender| sender == rank);
        let directions =
            Directions { sends: is_sender(self.rank()), receives: is_sender(line.peer) };
        let theirs = &self.contact_of(line.peer).unwrap_or_default().nics;
        let patience = self.0.network.liveness;
        let task =
            Negotiation { routes: &routes, route, plane: line.plane, theirs, directions, patience };
        let outcome = match self.0.fabrics.upgrade(wire, task).await {
            Ok(conduit) => self.ready(line, conduit),
            Err(cause) => self.failed(line, cause.to_string()),
        };
        if let Some(slot) = lock(&self.0.lines).get_mut(&line) {
            *slot = outcome;
            Doorbell::ring_all([self.station().doorbell(line.plane)]);
        }
    }

    fn ready(&self, line: Line, conduit: Conduit) -> Slot {
        if let Conduit::Tcp(socket) = &conduit {
            socket.keep_alive();
            self.0.data_sockets.add(line.peer, socket);
        }
        log!(Net, Debug, "rank {} has connected {line:?} by {conduit}", self.rank());
        Slot::Ready(conduit)
    }

    fn failed(&self, line: Line, reason: String) -> Slot {
        log!(Net, Info, "rank {} cannot connect {line:?}: {reason}", self.rank());
        Slot::Failed(reason)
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

    /// Tries one pair of NICs, briefly. A link that passes only short packets does not count.
    async fn reach_along(&self, rank: Rank, path: u8) -> Result<Wire, String> {
        const LIMIT: Duration = Duration::from_secs(3);
        const TRIAL_BYTES: usize = 10_000;
        let door = door_of(&self.0.secret, rank);
        let port = self.contact_of(rank).unwrap_or_default().port;
        let mut causes = Vec::new();
        for &ends in &self.routes_to(rank).tcp[usize::from(path)].ends {
            let attempt = async {
                let wire = dial_along(&door, ends, port).await?;
                wire.say(&Greeting::Trial(" ".repeat(TRIAL_BYTES))).await?;
                wire.hear::<String>().await.map(|_| wire)
            };
            match tokio::time::timeout(LIMIT, attempt).await.unwrap_or_else(|it| Err(it.into())) {
                Ok(wire) => return Ok(wire),
                Err(cause) => causes.push(format!("{} ({cause})", ends[1].ip())),
            }
        }
        Err(format!("tried {}", causes.join(", ")))
    }

    /// `None` if the peer's own connection is to be used.
    async fn connect_line(&self, line: Line, route: Route) -> Result<Option<Wire>, String> {
        let wire = match route {
            Route::Tcp(path) => self.reach_along(line.peer, path).await?,
            _ => self.reach_patiently(line.peer).await?,
        };
        let ask = async {
            wire.say(&Greeting::Port(Line { peer: self.rank(), ..line }, route)).await?;
            wire.hear::<bool>().await
        };
        let is_wanted =
            ask.await.map_err(|cause| format!("it did not take the connection ({cause})"))?;
        Ok(is_wanted.then_some(wire))
    }
}
