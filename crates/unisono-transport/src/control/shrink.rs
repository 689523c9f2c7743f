//! Finds out who is left, and gets the survivors to agree on it.
//!
//! The lowest rank that seems to be there calls the roll and leads the vote; the others only ask it.
//! Wrong guesses about who is there can delay the verdict or exclude a rank, but never give two.

use std::sync::Arc;
use std::time::{Duration, Instant};

use unisono_observe::log;
use unisono_types::{Error, ErrorKind, Rank, Result};

use super::agreement::{Campaign, Outcome, Verdict, Wish, all_but, is_majority};
use super::{Endpoint, State};
use crate::net::Door;
use crate::{Alarm, AwakeClock, Cause};

const ASK_EVERY: Duration = Duration::from_millis(100);
/// How long a rank that has been silent so far has to show that it is there after all.
const SECOND_CHANCE: Duration = Duration::from_millis(500);

/// Keeps the door of a communicator that was shrunk open, to tell a rank that returns.
#[derive(Clone)]
pub struct Forwarding(#[expect(dead_code, reason = "it is only held")] Arc<Door>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Willing,
    /// It may yet call `shrink`.
    Awaited,
    Absent,
}

struct RollCall {
    endpoint: Endpoint,
    epoch: usize,
    electorate: Vec<Rank>,
    clock: AwakeClock,
    timeout: Duration,
    /// The rank that the failure blames, and for what.
    suspect: Option<(Rank, Cause)>,
    unreachable: Option<Rank>,
    campaign: Option<Campaign>,
    /// A leader that was overtaken keeps quiet until then.
    resumes: Instant,
}

impl Endpoint {
    /// The ranks that go on in `epoch`, which include this one. A rank that lives but does not call
    /// this within `timeout` is left out, and if this rank leads, so is one that others found
    /// `unreachable`. `None` if a rank has settled in the epoch before.
    pub fn agree_on_survivors(
        &self,
        epoch: usize,
        timeout: Duration,
        unreachable: Option<Rank>,
    ) -> Result<Option<Vec<Rank>>> {
        let ranks = self.hosts().ranks();
        let mut state = self.state();
        state.voter.wish = Wish::InEpoch(epoch);
        self.tell_all(&state);
        let earlier = epoch.checked_sub(1).map_or(&[][..], |before| &state.voter.decided[before]);
        let mut roll_call = RollCall {
            endpoint: self.clone(),
            epoch,
            electorate: all_but(earlier, ranks),
            clock: AwakeClock::start(),
            timeout,
            suspect: self.board().report().map(|report| (report.culprit, report.cause)),
            unreachable,
            campaign: None,
            resumes: Instant::now(),
        };
        drop(state);
        let endpoint = self.clone();
        let verdict = self
            .0
            .monitor
            .run(async move { endpoint.until(|state| roll_call.step(state)).await })?;
        let Some(verdict) = verdict else { return Ok(None) };
        let survivors = all_but(&verdict, ranks);
        log!(Failure, Info, "rank {} has learnt that ranks {verdict:?} are out", self.rank());
        if verdict.contains(&self.rank()) {
            let message = format!(
                "rank {} was excluded: {} of the {ranks} ranks went on while it did not answer them all, \
                 or had not called shrink; it can come back as a newcomer when they grow",
                self.rank(),
                survivors.len()
            );
            return Err(Error::new(ErrorKind::Excluded, message).blaming(self.rank()));
        }
        Ok(Some(survivors))
    }

    /// The rank's door, for a communicator that takes this one's place.
    pub fn forwarding(&self) -> Option<Forwarding> {
        self.state().door.clone().map(Forwarding)
    }

    /// Ends this rank's part in shrinking, with the epoch in which it has `settled`, if any.
    pub fn stop_shrinking(&self, settled: Option<usize>) {
        let mut state = self.state();
        state.voter.wish = settled.map_or(Wish::NoLonger, Wish::Settled);
        self.tell_all(&state);
    }

    /// Ends the set-up of another communicator when one of `members`, which are ranks of this one,
    /// is lost or has moved past `epoch`. The first watches all, and all watch the first.
    pub fn alarm_for(&self, members: &[Rank], epoch: Option<usize>) -> Alarm {
        let watched = if members[0] == self.rank() { &members[1..] } else { &members[..1] };
        let (endpoint, watched) = (self.clone(), watched.to_vec());
        Arc::new(move || {
            let mut state = endpoint.state();
            let lost = watched.iter().copied().find(|&rank| {
                endpoint.connect(&mut state, rank);
                let peer = state.peer(rank);
                let wish = peer.status.as_ref().map(|status| status.voter.wish);
                let has_moved_on = match wish {
                    Some(Wish::InEpoch(theirs)) => Some(theirs) > epoch,
                    Some(Wish::Settled(theirs)) => Some(theirs) < epoch,
                    _ => false,
                };
                has_moved_on || peer.is_silent || peer.departure.is_some()
            })?;
            let message =
                format!("rank {lost} was lost while the ranks were making another communicator");
            Some(Error::new(ErrorKind::PeerLost, message).blaming(lost))
        })
    }
}

impl RollCall {
    fn step(&mut self, state: &mut State) -> Option<Result<Option<Verdict>>> {
        let settled = self.epoch.checked_sub(1).map(Wish::Settled);
        let mut statuses = state.peers.values().filter_map(|peer| peer.status.as_ref());
        if statuses.any(|status| Some(status.voter.wish) == settled) {
            return Some(Ok(None));
        }
        if state.voter.epoch() == self.epoch
            && self.leads(state)
            && let Err(error) = self.lead(state)
        {
            return Some(Err(error));
        }
        let verdict = state.voter.decided.get(self.epoch)?.clone();
        self.endpoint.tell_all(state);
        Some(Ok(Some(verdict)))
    }

    /// Whether all lower ranks are absent. While they are slow to answer, it asks further ones too,
    /// so that a whole host that is cut off costs one liveness timeout and not one for each rank.
    fn leads(&self, state: &mut State) -> bool {
        let hosts = self.endpoint.hosts();
        let largest_host =
            (0..hosts.count()).map(|host| hosts.members(host).len()).fold(1, usize::max);
        // If all asked all, a large job would drown in connections.
        let doublings = self.clock.read().div_duration_f32(self.ask_every()).min(16.0) as u32;
        let (mut leads, mut may_ask) = (true, (1 << doublings).min(2 * largest_host + 1));
        for &rank in self.electorate.iter().take_while(|&&rank| rank < self.endpoint.rank()) {
            if self.standing(state, rank) != Standing::Absent {
                (leads, may_ask) = (false, may_ask - 1);
                let peer = state.peer(rank);
                let is_answering =
                    peer.status.is_some() && peer.heard.elapsed() < 3 * self.ask_every();
                if is_answering || may_ask == 0 {
                    break;
                }
            }
        }
        leads
    }

    fn lead(&mut self, state: &mut State) -> Result<()> {
        let (endpoint, own) = (&self.endpoint, self.endpoint.rank());
        let standings: Vec<_> =
            self.electorate.iter().map(|&rank| self.standing(state, rank)).collect();
        if standings.contains(&Standing::Awaited) || Instant::now() < self.resumes {
            return Ok(());
        }
        let willing =
            self.electorate.iter().zip(&standings).filter(|(_, it)| **it == Standing::Willing);
        let willing: Vec<Rank> = willing.map(|(&rank, _)| rank).collect();
        if !is_majority(&self.electorate, |rank| willing.binary_search(&rank).is_ok()) {
            return Err(self.no_majority(&willing));
        }
        let mut is_new = self.campaign.is_none();
        let campaign = self.campaign.get_or_insert_with(|| {
            let others = state.peers.values().filter_map(|peer| Some(&peer.status.as_ref()?.voter));
            Campaign::new(own, &state.voter, others, all_but(&willing, endpoint.hosts().ranks()))
        });
        loop {
            state.voter.consider(campaign.proposal.clone());
            let heard = |rank| match rank == own {
                true => Some(&state.voter),
                false => Some(&state.peers.get(&rank)?.status.as_ref()?.voter),
            };
            match campaign.count(&self.electorate, heard) {
                Outcome::Open => break,
                Outcome::Advanced => is_new = true,
                Outcome::Overtaken => {
                    // Rivals wait for different times, so that one of them gets through.
                    let place = self.electorate.partition_point(|&rank| rank < own) % 8;
                    (self.campaign, self.resumes) =
                        (None, Instant::now() + ASK_EVERY * (1 + place as u32));
                    return Ok(());
                }
                Outcome::Decided(verdict) => {
                    let decided = [&state.voter.decided[..], &[verdict]].concat();
                    state.voter.learn(&decided);
                    return Ok(());
                }
            }
        }
        for &rank in willing.iter().filter(|&&rank| is_new && rank != own) {
            endpoint.ask(state, rank, Some(campaign.proposal.clone()));
        }
        Ok(())
    }

    /// Judges by what has been heard, and asks again if it is time.
    fn standing(&self, state: &mut State, rank: Rank) -> Standing {
        let endpoint = &self.endpoint;
        if rank == endpoint.rank() {
            return Standing::Willing;
        }
        if state.peer(rank).asked.is_none_or(|asked| asked.elapsed() >= self.ask_every()) {
            endpoint.ask(state, rank, self.campaign.as_ref().map(|it| it.proposal.clone()));
        }
        let (waited, peer) = (self.clock.read(), state.peer(rank));
        let blame = self.suspect.filter(|&(suspect, _)| suspect == rank).map(|(_, cause)| cause);
        let is_silent = peer.is_silent
            || (blame == Some(Cause::Silent) && peer.heard.elapsed() > SECOND_CHANCE);
        // One that has used up a timeout already does not get another.
        let liveness = endpoint.0.network.liveness;
        let patience =
            if blame == Some(Cause::Timeout) { liveness.min(self.timeout) } else { self.timeout };
        match peer.status.as_ref().map_or(Wish::NotYet, |status| status.voter.wish) {
            _ if peer.departure.is_some() || self.unreachable == Some(rank) => Standing::Absent,
            wish if is_silent || matches!(wish, Wish::NoLonger | Wish::Settled(_)) => {
                if waited > SECOND_CHANCE { Standing::Absent } else { Standing::Awaited }
            }
            Wish::InEpoch(epoch) if epoch >= self.epoch => Standing::Willing,
            _ if waited > patience => Standing::Absent,
            _ => Standing::Awaited,
        }
    }

    /// News is sent unasked, so asking again only makes up for what was lost.
    fn ask_every(&self) -> Duration {
        ASK_EVERY * (1 + self.electorate.len() as u32 / 256)
    }

    fn no_majority(&self, willing: &[Rank]) -> Error {
        let missing = self.electorate.iter().find(|rank| !willing.contains(rank));
        let missing = *missing.expect("all would be a majority");
        let message = format!(
            "cannot shrink: only {} of {} ranks are here (rank {missing} is the first that is not), and \
             it takes a majority, or half with rank {}; the others may have gone on, so restart this rank",
            willing.len(),
            self.electorate.len(),
            self.electorate[0]
        );
        Error::new(ErrorKind::PeerLost, message).blaming(missing)
    }
}
