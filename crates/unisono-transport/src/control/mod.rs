//! What ranks tell each other beside their data: that they live, which calls they have made, what
//! has gone wrong, and who is left. The monitor does all of it, so it works while a rank is busy.
//!
//! Each rank keeps a *link* to a few neighbours, over which news floods the job, and makes one to
//! any other rank that it needs to ask.

mod agreement;
mod census;
mod dispute;
mod errands;
mod link;
mod liveness;
mod losses;
mod message;
mod news;
mod shrink;
mod switchboard;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use tokio::sync::{Notify, watch};
use unisono_types::{Error, Fingerprint, Hosts, Rank, Result};

use self::agreement::Voter;
pub use self::errands::{Errand, Recipient};
use self::link::Link;
use self::message::{Greeting, Message, Status};
pub use self::shrink::Forwarding;
pub(crate) use self::switchboard::{Claim, Line};
use crate::invitation::Way;
use crate::net::{Contact, Door, Frame, Gate, Network, Unreached, Wire};
use crate::port::Fabrics;
use crate::secret::Secret;
use crate::{
    Board, Cause, Creator, Invitation, Monitor, Plane, Report, SharedRegion, Station, Whereabouts,
    lock,
};

/// Who a rank is, and whom it is with.
pub struct Placement {
    /// Its number.
    pub rank: Rank,
    /// All ranks' hosts.
    pub hosts: Hosts,
    /// For each seat of its host, whether it is a thread of this process.
    pub is_thread: Vec<bool>,
    /// The memory of its host.
    pub region: Arc<SharedRegion>,
}

/// One rank's end of the control connections. It serves until [`Self::leave`].
#[derive(Clone)]
pub struct Endpoint(Arc<Inner>);

struct Inner {
    place: Placement,
    secret: Secret,
    network: Network,
    fabrics: Fabrics,
    monitor: Monitor,
    creator: Creator,
    /// By rank. They are blank on one host.
    contacts: OnceLock<Vec<Contact>>,
    state: Mutex<State>,
    lines: Mutex<HashMap<Line, switchboard::Slot>>,
    data_sockets: losses::DataSockets,
    errands: errands::Desk,
    /// Follows each change in what is known of a peer.
    changed: Notify,
    has_left: watch::Sender<bool>,
    resident: Arc<Mutex<Resident>>,
}

#[derive(Default)]
struct State {
    door: Option<Arc<Door>>,
    peers: HashMap<Rank, Peer>,
    /// For each host, the address that has led there.
    trusted: HashMap<usize, IpAddr>,
    voter: Voter,
    dispute: Option<dispute::Dispute>,
    /// As of the latest look at the data sockets.
    unacknowledged_by: Vec<Rank>,
}

/// What is known of a rank that this one has had to do with.
struct Peer {
    /// Two, if both ends dialled at once.
    links: Vec<Arc<Link>>,
    is_dialling: bool,
    unreached: Option<Unreached>,
    /// A link ended with no farewell.
    has_vanished: bool,
    status: Option<Status>,
    /// When it was last heard from, or first asked.
    heard: Instant,
    asked: Option<Instant>,
    is_silent: bool,
    departure: Option<Cause>,
    census: Option<Vec<Whereabouts>>,
}

/// Who answers a rank's door.
enum Resident {
    NotYet,
    Present(Endpoint),
    /// Its last words.
    Gone(Arc<Frame>),
}

impl Endpoint {
    /// Opens the rank's door, and says how other hosts can find it.
    pub fn open(
        invitation: &Invitation,
        place: Placement,
        network: &Network,
    ) -> Result<(Self, Contact)> {
        let (monitor, resident) = (Monitor::get()?, Arc::new(Mutex::new(Resident::NotYet)));
        let answering = resident.clone();
        let receive = move |wire: Wire| match &*lock(&answering) {
            Resident::NotYet => {}
            Resident::Present(endpoint) => endpoint.spawn(endpoint.clone().receive(wire)),
            Resident::Gone(farewell) => {
                let farewell = farewell.clone();
                tokio::spawn(async move { wire.send(&farewell).await });
            }
        };
        let mut door = Door::open(&monitor, door_of(&invitation.secret, place.rank), receive)
            .map_err(|cause| Error::system("listen for the other ranks", cause))?;
        let (mut contact, mut fabrics) = <(Contact, Fabrics)>::default();
        if place.hosts.count() > 1 {
            let gate;
            (gate, contact) = Gate::open(&monitor, network)?;
            (fabrics, contact.nics) = Fabrics::open(network)?;
            door.open_to_other_hosts(gate);
        }
        let endpoint = Self(Arc::new(Inner {
            place,
            secret: invitation.secret.clone(),
            network: network.clone(),
            fabrics,
            monitor,
            creator: Creator::current(),
            contacts: OnceLock::new(),
            state: Mutex::new(State { door: Some(Arc::new(door)), ..State::default() }),
            lines: Mutex::default(),
            data_sockets: losses::DataSockets::default(),
            errands: errands::Desk::default(),
            changed: Notify::new(),
            has_left: watch::Sender::new(false),
            resident,
        }));
        *lock(&endpoint.0.resident) = Resident::Present(endpoint.clone());
        Ok((endpoint, contact))
    }

    /// An invitation to another communicator of these ranks, with `first` as its rank 0.
    pub fn invite(&self, purpose: &str, first: Rank) -> Invitation {
        let contact = self.contact_of(first).filter(|_| self.hosts().count() > 1);
        let gate = self.state().door.as_ref().and_then(|door| door.gate());
        Invitation {
            secret: self.0.secret.derive(purpose),
            way: contact.map_or(Way::None, |contact| Way::Known(contact, gate)),
        }
    }

    /// Fails the communicator on every host, unless it has failed already.
    pub fn fail(&self, report: &Report) {
        // A mismatch that is still in dispute came first.
        let earlier = (report.cause != Cause::Mismatch).then(|| self.pending_verdict()).flatten();
        self.board().fail(self.seat(), earlier.as_ref().unwrap_or(report));
        self.spread_failure();
    }

    /// Says that this rank will send nothing more, and closes its connections. It does not wait.
    pub fn leave(&self) {
        // The copy in a forked child does not speak for the rank.
        if !self.0.creator.is_current() {
            return;
        }
        self.pending_verdict().inspect(|verdict| self.fail(verdict));
        let mut state = self.state();
        let Some(door) = state.door.take() else { return };
        self.station().depart(Cause::Left);
        self.board().ring_all();
        let farewell = Arc::new(Frame::of(&Message::Status(self.status(&state, true))));
        for link in state.peers.values_mut().flat_map(|peer| std::mem::take(&mut peer.links)) {
            link.send(&farewell);
        }
        drop(state);
        *lock(&self.0.resident) = Resident::Gone(farewell);
        self.0.has_left.send_replace(true);
        lock(&self.0.lines).clear();
        self.0.errands.close();
        drop(door);
    }

    /// Why `peer` will send nothing more, if that is known.
    pub fn departure_of(&self, peer: Rank) -> Option<Cause> {
        match self.station_of(peer) {
            Some(station) => station.departure(),
            None => self.state().peers.get(&peer)?.departure,
        }
    }

    /// A rank of another host whose process is known to have ended.
    pub fn find_dead(&self) -> Option<Rank> {
        self.find_peer(|peer| peer.departure == Some(Cause::Died))
    }

    /// A rank of another host that is known to have left without making `call`.
    pub fn find_left_before(&self, plane: Plane, call: Fingerprint) -> Option<Rank> {
        let is_behind =
            |status: &Status| status.calls[plane as usize].iter().all(|it| it.precedes(call));
        self.find_peer(|peer| peer.status.as_ref().is_some_and(|it| it.has_left && is_behind(it)))
    }

    async fn receive(self, wire: Wire) {
        let ranks = self.hosts().ranks();
        let greeting = async {
            match wire.hear().await? {
                Greeting::Trial(padding) => wire.say(&padding).await.and(wire.hear().await),
                greeting => Ok(greeting),
            }
        };
        match tokio::time::timeout(self.0.network.liveness, greeting).await {
            Ok(Ok(Greeting::Link { from })) if from < ranks && from != self.rank() => {
                self.serve_link(from, wire, false).await;
            }
            Ok(Ok(Greeting::Port(line, route))) if line.is_valid(ranks) => {
                self.accept_line(line, route, wire)
            }
            Ok(Ok(Greeting::Errands { from })) if from < ranks => self.accept_errands(from, wire),
            _ => {}
        }
    }

    /// Runs `task` on the monitor until it ends or the rank leaves.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_on(&self.0.monitor, task);
    }

    fn spawn_on(&self, thread: &Monitor, task: impl Future<Output = ()> + Send + 'static) {
        let mut has_left = self.0.has_left.subscribe();
        thread.spawn(async move {
            tokio::select! {
                biased;
                _ = has_left.wait_for(|&has_left| has_left) => {}
                () = task => {}
            }
        });
    }

    fn find_peer(&self, fits: impl Fn(&Peer) -> bool) -> Option<Rank> {
        let state = self.state();
        let remote = state.peers.iter().filter(|&(&rank, _)| self.station_of(rank).is_none());
        remote.filter(|(_, peer)| fits(peer)).map(|(&rank, _)| rank).min()
    }

    fn contact_of(&self, rank: Rank) -> Option<Contact> {
        self.0.contacts.get().map(|contacts| contacts[rank].clone())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    fn rank(&self) -> Rank {
        self.0.place.rank
    }

    fn seat(&self) -> usize {
        self.hosts().seat_of(self.rank())
    }

    fn hosts(&self) -> &Hosts {
        &self.0.place.hosts
    }

    fn board(&self) -> Board<'_> {
        self.0.place.region.board()
    }

    fn station(&self) -> &Station {
        &self.board().stations[self.seat()]
    }

    /// `None` for a rank of another host.
    fn station_of(&self, rank: Rank) -> Option<&Station> {
        let is_local = self.hosts().are_together(rank, self.rank());
        is_local.then(|| &self.board().stations[self.hosts().seat_of(rank)])
    }
}

impl State {
    fn has_left(&self) -> bool {
        self.door.is_none()
    }

    fn links(&self) -> impl Iterator<Item = &Arc<Link>> {
        self.peers.values().flat_map(|peer| &peer.links)
    }

    fn peer(&mut self, rank: Rank) -> &mut Peer {
        self.peers.entry(rank).or_insert_with(|| Peer {
            links: Vec::new(),
            is_dialling: false,
            unreached: None,
            has_vanished: false,
            status: None,
            heard: Instant::now(),
            asked: None,
            is_silent: false,
            departure: None,
            census: None,
        })
    }
}

fn door_of(secret: &Secret, rank: Rank) -> Secret {
    secret.derive(&format!("door of rank {rank}"))
}

#[cfg(all(test, not(unisono_loom)))]
mod tests;
