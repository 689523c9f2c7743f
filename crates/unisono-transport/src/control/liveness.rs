//! Watches a rank's neighbours, so that every rank is watched by someone.

use std::time::{Duration, Instant};

use unisono_types::{Error, ErrorKind, Rank, Result};

use super::{Endpoint, State};
use crate::net::Contact;
use crate::{AwakeClock, Cause, Report, Waiter};

/// Looks in each liveness timeout. Every second one sends a heartbeat.
const LOOKS: u32 = 8;

impl Endpoint {
    /// Takes every rank's contact, and returns when the neighbours on other hosts have answered.
    /// Heartbeats must suit the rank with the `shortest_liveness`.
    pub fn connect_neighbours(
        &self,
        contacts: Vec<Contact>,
        shortest_liveness: Duration,
        timeout: Duration,
    ) -> Result<()> {
        self.0.contacts.get_or_init(|| contacts);
        self.warn_of_other_plugins();
        let neighbours: Vec<_> = self.remote_neighbours().collect();
        let mut state = self.state();
        self.watch_next_seat(&mut state);
        neighbours.iter().for_each(|&rank| self.connect(&mut state, rank));
        if !state.peers.is_empty() {
            self.spawn(self.clone().keep_watch(shortest_liveness / LOOKS));
        }
        drop(state);
        if neighbours.is_empty() {
            return Ok(());
        }
        let (endpoint, clock) = (self.clone(), AwakeClock::start());
        self.0.monitor.run(async move {
            let judge = |state: &mut State| {
                let unheard = neighbours.iter().copied().find(|&rank| state.peer(rank).status.is_none());
                let Some(rank) = unheard else { return Some(Ok(())) };
                let peer = state.peer(rank);
                let is_hopeless = peer.unreached.as_ref().is_some_and(|it| it.is_hopeless);
                (is_hopeless || peer.is_silent || peer.departure.is_some() || clock.read() > timeout).then(|| {
                    let tried = peer.unreached.as_ref().map_or("it does not answer".into(), ToString::to_string);
                    let message = format!(
                        "cannot reach rank {rank}: {tried}; see whether it still runs, open those \
                         ports (UNISONO_PORTS picks them), or name a working UNISONO_INTERFACE"
                    );
                    Err(Error::new(ErrorKind::PeerLost, message).blaming(rank))
                })
            };
            endpoint.until(judge).await
        })
    }

    /// Calls `judge` after each change, and now and then, until it gives something.
    pub(super) async fn until<T>(&self, mut judge: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.0.changed.notified();
            let outcome = judge(&mut self.state());
            if let Some(outcome) = outcome {
                return outcome;
            }
            let _ = tokio::time::timeout(Waiter::NAP, changed).await;
        }
    }

    /// The processes of a host watch each other in a ring, which closes around those that go.
    pub(super) fn watch_next_seat(&self, state: &mut State) {
        let (stations, is_thread) = (self.board().stations, &self.0.place.is_thread);
        let mut seats = (self.seat() + 1..stations.len()).chain(0..self.seat());
        if let Some(seat) =
            seats.find(|&seat| !is_thread[seat] && stations[seat].departure().is_none())
        {
            self.connect(state, self.hosts().members(self.hosts().host_of(self.rank()))[seat]);
        }
    }

    /// One on each of the hosts 1, 2, 4, … places ahead, so that news needs few hops.
    fn remote_neighbours(&self) -> impl Iterator<Item = Rank> {
        let (hosts, own) = (self.hosts(), self.hosts().host_of(self.rank()));
        let distances =
            (0..).map(|power| 1 << power).take_while(|&distance| distance < hosts.count());
        distances.map(move |distance| {
            let members = hosts.members((own + distance) % hosts.count());
            members[self.seat() % members.len()]
        })
    }

    async fn keep_watch(self, period: Duration) {
        let mut looked = Instant::now();
        for look in 0u64.. {
            tokio::time::sleep(period).await;
            let unacknowledged_by = self.0.data_sockets.unacknowledged_by();
            let mut state = self.state();
            state.unacknowledged_by = unacknowledged_by;
            if look % 2 == 0 {
                self.tell_all(&state);
            }
            // Time for which this process was stopped or starved is not held against its peers.
            let now = Instant::now();
            let overslept = (now - std::mem::replace(&mut looked, now)).saturating_sub(period);
            let mut silent = None;
            for (&rank, peer) in state.peers.iter_mut().filter(|(_, peer)| peer.departure.is_none())
            {
                peer.heard = (peer.heard + overslept).min(now);
                peer.is_silent = now - peer.heard >= self.0.network.liveness - period;
                if now - peer.heard > period * LOOKS / 2 {
                    self.connect_anew(peer, rank);
                }
                if peer.is_silent && silent.as_ref().is_none_or(|&(lowest, _)| rank < lowest) {
                    silent = Some((rank, peer.unreached.clone().filter(|_| peer.links.is_empty())));
                }
            }
            drop(state);
            if let Some((rank, unreached)) = silent {
                let detail = unreached.map(|it| it.to_string()).unwrap_or_default();
                self.fail(&Report { detail, ..Report::new(Cause::Silent, self.rank(), rank) });
                self.0.changed.notify_waiters();
            }
        }
    }
}
