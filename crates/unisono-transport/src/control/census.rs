//! Asks where every rank is. One rank can answer for its whole host, also for one that is stopped.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use unisono_types::Rank;

use super::message::Message;
use super::{Endpoint, State};
use crate::net::Frame;
use crate::{Plane, Whereabouts};

/// After this, more ranks of a host are asked than its first.
const FIRST_ANSWER: Duration = Duration::from_millis(100);
const LIMIT: Duration = Duration::from_millis(500);

impl Endpoint {
    /// By rank; `None` where a host does not answer. On one host it does not wait.
    pub fn census(&self, plane: Plane) -> Vec<Option<Whereabouts>> {
        let (hosts, own) = (self.hosts(), self.hosts().host_of(self.rank()));
        let mut at_home = self.census_of_host(plane);
        if hosts.count() > 1 {
            let (endpoint, started, mut asked) = (self.clone(), Instant::now(), HashSet::new());
            self.0.monitor.run(async move {
                let has_all = |state: &mut State| {
                    let is_done = endpoint.ask_hosts(state, plane, started.elapsed(), &mut asked);
                    (is_done || started.elapsed() > LIMIT || endpoint.board().has_failed())
                        .then_some(())
                };
                endpoint.until(has_all).await;
            });
        }
        let mut all = vec![None; hosts.ranks()];
        let state = self.state();
        for host in 0..hosts.count() {
            let members = hosts.members(host);
            let answer = members.iter().find_map(|rank| state.peers.get(rank)?.census.clone());
            let answer =
                if host == own { std::mem::take(&mut at_home) } else { answer.unwrap_or_default() };
            members.iter().zip(answer).for_each(|(&rank, it)| all[rank] = Some(it));
        }
        for (&rank, peer) in state.peers.iter().filter(|(_, peer)| peer.departure.is_some()) {
            let departure = &mut all[rank].get_or_insert_default().departure;
            *departure = departure.or(peer.departure);
        }
        all
    }

    pub(super) fn census_of_host(&self, plane: Plane) -> Vec<Whereabouts> {
        self.board().stations.iter().map(|station| station.whereabouts(plane)).collect()
    }

    /// Returns whether every host has answered or is gone.
    fn ask_hosts(
        &self,
        state: &mut State,
        plane: Plane,
        waited: Duration,
        asked: &mut HashSet<Rank>,
    ) -> bool {
        let (hosts, question) = (self.hosts(), Frame::of(&Message::CensusWanted(plane)));
        let mut is_done = true;
        for host in (0..hosts.count()).filter(|&host| host != hosts.host_of(self.rank())) {
            let known = |rank| state.peers.get(rank);
            if hosts.members(host).iter().filter_map(known).any(|peer| peer.census.is_some()) {
                continue;
            }
            let present = hosts
                .members(host)
                .iter()
                .filter(|rank| known(rank).is_none_or(|it| it.departure.is_none()));
            let candidates: Vec<_> =
                present.take(if waited < FIRST_ANSWER { 1 } else { 3 }).collect();
            for &rank in candidates {
                is_done = false;
                self.connect(state, rank);
                if let Some(link) = state.peer(rank).links.last().filter(|_| asked.insert(rank)) {
                    link.send(&question);
                }
            }
        }
        is_done
    }
}
