//! What a rank tells its links, and what it makes of what it hears.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use unisono_observe::log;
use unisono_types::Rank;

use super::agreement::Proposal;
use super::link::Link;
use super::message::{Message, Status};
use super::{Endpoint, State};
use crate::net::Frame;
use crate::{Cause, Plane};

impl Endpoint {
    /// Asks `rank` how it is, unless that was done within `interval`. The answer may fail the
    /// communicator, or show in [`Self::departure_of`].
    pub fn inquire(&self, rank: Rank, interval: Duration) {
        self.ask_again(&mut self.state(), rank, interval);
    }

    pub(super) fn ask_again(&self, state: &mut State, rank: Rank, interval: Duration) {
        if state.peer(rank).asked.is_none_or(|asked| asked.elapsed() >= interval) {
            self.ask(state, rank, None);
        }
    }

    /// As [`Self::inquire`], of all ranks of other hosts to which there is a link.
    pub fn inquire_of_all(&self, interval: Duration) {
        let linked: Vec<_> = self.state().peers.keys().copied().collect();
        let remote = linked.into_iter().filter(|&rank| self.station_of(rank).is_none());
        remote.for_each(|rank| self.inquire(rank, interval));
    }

    /// Tells the links that have not heard of it about the failure on this host's board.
    pub fn spread_failure(&self) {
        let state = self.state();
        for link in state.links().filter(|link| !link.knows_failure.load(Relaxed)) {
            self.tell(&state, link, Message::Status);
        }
    }

    /// With no link yet the proposal is lost, but a new link brings a status unasked.
    pub(super) fn ask(&self, state: &mut State, rank: Rank, proposal: Option<Proposal>) {
        self.connect(state, rank);
        let peer = state.peer(rank);
        peer.asked = Some(Instant::now());
        if peer.is_silent && peer.departure.is_none() {
            self.connect_anew(peer, rank);
        }
        if let Some(link) = peer.links.last().cloned() {
            self.tell(state, &link, |status| Message::Question(status, proposal));
        }
    }

    pub(super) fn tell_all(&self, state: &State) {
        state.links().for_each(|link| self.tell(state, link, Message::Status));
    }

    pub(super) fn tell(&self, state: &State, link: &Link, wrap: impl FnOnce(Status) -> Message) {
        let with_failure = self.board().has_failed() && !link.knows_failure.swap(true, Relaxed);
        link.send(&Frame::of(&wrap(self.status(state, with_failure))));
    }

    pub(super) fn status(&self, state: &State, with_failure: bool) -> Status {
        Status {
            calls: Plane::ALL.map(|plane| self.station().log(plane).calls()),
            has_left: state.has_left(),
            failure: with_failure.then(|| self.board().report()).flatten(),
            voter: state.voter.clone(),
            unacknowledged_by: state.unacknowledged_by.clone(),
        }
    }

    pub(super) fn hear(&self, rank: Rank, link: &Link, message: Message) {
        if let Message::Status(status) | Message::Question(status, _) = &message {
            if let Some(report) = &status.failure {
                link.knows_failure.store(true, Relaxed);
                self.fail(report);
            }
            self.compare_calls(rank, &status.calls);
        }
        let mut state = self.state();
        let peer = state.peer(rank);
        (peer.heard, peer.is_silent, peer.has_vanished) = (Instant::now(), false, false);
        match message {
            Message::Status(status) => self.note_status(&mut state, rank, status),
            Message::Question(status, proposal) => {
                self.note_status(&mut state, rank, status);
                proposal.into_iter().for_each(|proposal| state.voter.consider(proposal));
                self.tell(&state, link, Message::Status);
            }
            Message::Died(dead) if dead != self.rank() => {
                self.note_departure(&mut state, dead, Cause::Died)
            }
            Message::Died(_) => {}
            Message::CensusWanted(plane) => {
                link.send(&Frame::of(&Message::Census(self.census_of_host(plane))));
            }
            Message::Census(all) => peer.census = Some(all),
        }
        self.0.changed.notify_waiters();
    }

    pub(super) fn note_departure(&self, state: &mut State, rank: Rank, mut cause: Cause) {
        if let Some(station) = self.station_of(rank) {
            station.depart(cause);
            cause = station.departure().unwrap_or(cause);
        }
        let known = &mut state.peer(rank).departure;
        if known.is_some_and(|known| known != Cause::Gone || cause == Cause::Gone) {
            return;
        }
        *known = Some(cause);
        log!(Failure, Debug, "rank {} has learnt that rank {rank} is gone ({cause})", self.rank());
        if cause == Cause::Died {
            let obituary = Frame::of(&Message::Died(rank));
            state.links().for_each(|link| link.send(&obituary));
        }
        if self.station_of(rank).is_some() {
            self.watch_next_seat(state);
        }
    }

    fn note_status(&self, state: &mut State, rank: Rank, status: Status) {
        state.voter.learn(&status.voter.decided);
        let has_left = status.has_left;
        // With two links, an older status may come after the farewell.
        let known = &mut state.peer(rank).status;
        if known.as_ref().is_none_or(|known| !known.has_left) {
            *known = Some(Status { failure: None, ..status });
        }
        if has_left {
            self.note_departure(state, rank, Cause::Left);
        }
    }
}
