//! Makes and serves the control connections, and tells from their ends who is gone.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use unisono_observe::log;
use unisono_types::Rank;

use super::message::{Greeting, MESSAGE_LIMIT, Message};
use super::{Endpoint, Peer, State, door_of};
use crate::net::{Backlog, Frame, Socket, Unreached, Wire, dial, dial_locally, is_hang_up, is_own};
use crate::{Cause, Report, lock};

const MOST_LINKS: usize = 4;
const FIRST_TRY: Duration = Duration::from_millis(300);
const BETWEEN_TRIES: Duration = Duration::from_millis(10);

/// Any thread can send on it without waiting, so last words leave before their process exits.
pub(super) struct Link {
    wire: Wire,
    backlog: Mutex<Backlog>,
    has_backlog: Notify,
    pub(super) knows_failure: AtomicBool,
}

impl Link {
    /// An error shows at the reading end. What a stopped peer leaves unread is bounded.
    pub(super) fn send(&self, frame: &Frame) {
        let mut backlog = lock(&self.backlog);
        if backlog.len() < MESSAGE_LIMIT {
            let _ = backlog.send(|parts| self.wire.socket().write(parts), [&frame.bytes, &[]]);
        }
        if backlog.len() > 0 {
            self.has_backlog.notify_one();
        }
    }

    async fn keep_flushing(&self) -> io::Error {
        loop {
            self.has_backlog.notified().await;
            let flush = |socket: &Socket| {
                let mut backlog = lock(&self.backlog);
                while backlog.flush(|parts| socket.write(parts))? > 0 {}
                if backlog.len() > 0 { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
            };
            // The reading end must get to a farewell that came before the error.
            let _ = self.wire.when_writable(flush).await;
        }
    }
}

impl Endpoint {
    /// Sees to it that there will be a link to `rank`, unless it is gone.
    pub(super) fn connect(&self, state: &mut State, rank: Rank) {
        let peer = state.peer(rank);
        if peer.links.is_empty() && !peer.is_dialling && peer.departure.is_none() {
            peer.is_dialling = true;
            self.spawn(self.clone().dial_link(rank));
        }
    }

    /// Tries for one more link. After an outage, TCP waits long before it tries an old one again.
    pub(super) fn connect_anew(&self, peer: &mut Peer, rank: Rank) {
        if peer.links.len() < MOST_LINKS && !std::mem::replace(&mut peer.is_dialling, true) {
            self.spawn(self.clone().dial_link(rank));
        }
    }

    /// One try at `rank`'s door.
    pub(super) async fn reach(&self, rank: Rank, limit: Duration) -> Result<Wire, Unreached> {
        let (door, host) = (door_of(&self.0.secret, rank), self.hosts().host_of(rank));
        if self.station_of(rank).is_some() {
            return dial_locally(&door, limit).await;
        }
        let unknown =
            || Unreached::because("nothing", &io::Error::other("its address is not known"));
        let contact = self.contact_of(rank).ok_or_else(unknown)?;
        let trusted = self.state().trusted.get(&host).copied();
        let (wire, address) = dial(&door, &contact, trusted, limit).await?;
        if self.state().trusted.insert(host, address) != Some(address) {
            log!(Net, Info, "rank {} reaches rank {rank}'s host at {address}", self.rank());
        }
        Ok(wire)
    }

    /// The limits of one try after another, which grow for the sake of slow networks.
    pub(super) fn tries(&self) -> impl Iterator<Item = Duration> + use<> {
        let longest = (self.0.network.liveness / 2).max(FIRST_TRY);
        std::iter::successors(Some(FIRST_TRY), move |limit| Some((*limit * 2).min(longest)))
    }

    async fn dial_link(self, rank: Rank) {
        for (limit, failures) in self.tries().zip(1u32..) {
            let unreached = match self.reach(rank, limit).await {
                Ok(wire) => {
                    // A door that only gives last words may have closed already.
                    let _ = wire.say(&Greeting::Link { from: self.rank() }).await;
                    return self.serve_link(rank, wire, true).await;
                }
                Err(unreached) => unreached,
            };
            log!(Net, Debug, "rank {} cannot reach rank {rank}: {unreached}", self.rank());
            if !self.note_unreached(rank, unreached, failures) {
                return;
            }
            tokio::time::sleep(BETWEEN_TRIES * failures.min(25)).await;
        }
    }

    /// Returns whether to try again.
    fn note_unreached(&self, rank: Rank, unreached: Unreached, failures: u32) -> bool {
        let mut state = self.state();
        let peer = state.peer(rank);
        // While there is a link, that is where a farewell would come.
        let is_unlinked = peer.links.is_empty() && peer.departure.is_none();
        // A dying process hangs up a moment before it stops listening.
        let is_dead = is_unlinked
            && peer.has_vanished
            && (unreached.is_absent || (unreached.is_rebuffed && failures > 1));
        let is_gone = is_dead || (is_unlinked && unreached.is_absent);
        (peer.unreached, peer.is_dialling) = (Some(unreached), is_unlinked && !is_gone);
        if is_gone {
            // On this host, one that has left has said so on the board.
            let is_certain = is_dead || self.station_of(rank).is_some();
            self.note_departure(
                &mut state,
                rank,
                if is_certain { Cause::Died } else { Cause::Gone },
            );
        }
        self.0.changed.notify_waiters();
        is_unlinked && !is_gone
    }

    pub(super) async fn serve_link(&self, rank: Rank, wire: Wire, has_dialled: bool) {
        let link = Arc::new(Link {
            wire,
            backlog: Mutex::default(),
            has_backlog: Notify::new(),
            knows_failure: false.into(),
        });
        if !self.add_link(rank, &link, has_dialled) {
            return;
        }
        let mut has_spoken = false;
        let listen = async {
            loop {
                let frame = link.wire.receive(MESSAGE_LIMIT).await;
                match frame.and_then(|frame| frame.parse::<Message>()) {
                    Ok(message) if message.is_valid(self.hosts(), rank) => {
                        self.hear(rank, &link, message)
                    }
                    Ok(_) => {
                        return io::Error::new(io::ErrorKind::InvalidData, "it is out of range");
                    }
                    Err(cause) => return cause,
                }
                has_spoken = true;
            }
        };
        let cause = tokio::select! {
            cause = listen => cause,
            cause = link.keep_flushing() => cause,
        };
        log!(Net, Debug, "rank {}'s link to rank {rank} has ended: {cause}", self.rank());
        if cause.kind() == io::ErrorKind::InvalidData {
            let detail = format!("it sent a control message that makes no sense ({cause})");
            self.fail(&Report { detail, ..Report::new(Cause::Unreachable, self.rank(), rank) });
        }
        {
            let mut state = self.state();
            let peer = state.peer(rank);
            peer.links.retain(|other| !Arc::ptr_eq(other, &link));
            peer.has_vanished |= has_spoken && is_hang_up(&cause);
        }
        drop(link);
        if !has_spoken {
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
        // Only its door can tell a death from a connection that something in between has reset.
        self.connect(&mut self.state(), rank);
    }

    /// False if this rank has left, and so would give the link no farewell.
    fn add_link(&self, rank: Rank, link: &Arc<Link>, has_dialled: bool) -> bool {
        let mut state = self.state();
        if state.has_left() {
            return false;
        }
        let is_listed =
            |address: &_| self.contact_of(rank).is_some_and(|it| it.addresses.contains(address));
        if let Some(address) =
            link.wire.socket().peer_address().filter(is_listed).filter(|&it| !is_own(it))
        {
            state.trusted.entry(self.hosts().host_of(rank)).or_insert(address);
        }
        let peer = state.peer(rank);
        peer.is_dialling &= !has_dialled;
        peer.links.push(link.clone());
        self.tell(&state, link, Message::Status);
        true
    }
}
