//! Decides which of two ranks that made different collective calls is to blame.
//!
//! Either may be the one to notice. So the failure waits a moment for what other ranks made of that
//! call, and then blames the side that fewer are on.

use std::time::{Duration, Instant};

use unisono_types::{Fingerprint, Rank};

use super::{Endpoint, State};
use crate::{Cause, Plane, Report};

/// How long ranks get to make their calls, if those could change the verdict.
const PATIENCE: Duration = Duration::from_millis(200);
const ASK_EVERY: Duration = Duration::from_millis(10);
/// If all asked all, a large job would drown in connections.
const MOST_REMOTE_WITNESSES: usize = 8;

pub(super) struct Dispute {
    complaint: Report,
    /// Both parties, the ranks of this host, and some others.
    witnesses: Vec<Rank>,
    deadline: Instant,
}

impl Endpoint {
    /// As [`Self::fail`], for this rank's `complaint` about another's collective call.
    pub fn dispute(&self, complaint: Report) {
        self.open_dispute(complaint);
        // By polling, since the caller may be the monitor.
        let verdict = loop {
            if let Some(verdict) = self.hear_witnesses(&mut self.state()) {
                break verdict;
            }
            std::thread::sleep(Duration::from_millis(1));
        };
        self.fail(&verdict);
    }

    /// Finds ranks that disagree so far that they never exchange a message. It does not wait.
    pub(super) fn compare_calls(&self, rank: Rank, calls: &[Vec<Fingerprint>]) {
        let differs = |plane: Plane| self.first_difference(plane, &calls[plane as usize]);
        let Some((call, culprit_call)) = Plane::ALL.into_iter().find_map(differs) else { return };
        let report = Report::new(Cause::Mismatch, self.rank(), rank);
        if self.open_dispute(Report { call, culprit_call, ..report }) {
            let endpoint = self.clone();
            self.spawn(async move {
                endpoint.fail(&endpoint.until(|state| endpoint.hear_witnesses(state)).await);
            });
        }
    }

    /// The verdict as it stands, for a failure that cannot wait for it.
    pub(super) fn pending_verdict(&self) -> Option<Report> {
        let state = self.state();
        Some(self.weigh(&state, state.dispute.as_ref()?).0)
    }

    /// False if there has been one already.
    fn open_dispute(&self, complaint: Report) -> bool {
        let mut state = self.state();
        if state.dispute.is_some() {
            return false;
        }
        let (hosts, own) = (self.hosts(), self.rank());
        let remote = (own..hosts.ranks()).chain(0..own).filter(|&it| !hosts.are_together(it, own));
        let mut witnesses = hosts.members(hosts.host_of(own)).to_vec();
        witnesses.extend(remote.take(MOST_REMOTE_WITNESSES));
        if !witnesses.contains(&complaint.culprit) {
            witnesses.push(complaint.culprit);
        }
        let deadline = Instant::now() + PATIENCE.min(self.0.network.liveness / 4);
        state.dispute = Some(Dispute { complaint, witnesses, deadline });
        true
    }

    /// The verdict, once it is final. Until then it asks those of other hosts.
    fn hear_witnesses(&self, state: &mut State) -> Option<Report> {
        let dispute = state.dispute.as_ref().expect("it has been opened");
        let (verdict, is_final) = self.weigh(state, dispute);
        if is_final || Instant::now() > dispute.deadline || self.board().has_failed() {
            return Some(verdict);
        }
        for rank in dispute.witnesses.clone() {
            if self.station_of(rank).is_none() {
                self.ask_again(state, rank, ASK_EVERY);
            }
        }
        None
    }

    /// The verdict, and whether no further call can change it.
    fn weigh(&self, state: &State, dispute: &Dispute) -> (Report, bool) {
        let Dispute { complaint, witnesses, .. } = dispute;
        // The complaint may be about a later call, if one of the two was done with this one.
        let differs = |plane| {
            let calls = self.calls_of(state, complaint.culprit, plane);
            Some((plane, self.first_difference(plane, &calls)?))
        };
        let Some((plane, (call, culprit_call))) = Plane::ALL.into_iter().find_map(differs) else {
            return (complaint.clone(), false);
        };
        let made_by = |&rank: &Rank| {
            self.calls_of(state, rank, plane)
                .into_iter()
                .find(|it| it.sequence() == call.sequence())
        };
        let made: Vec<_> = witnesses.iter().map(made_by).collect();
        let count = |wanted| made.iter().filter(|&&it| it == wanted).count();
        let (ours, theirs, undecided) = (count(Some(call)), count(Some(culprit_call)), count(None));
        let mut verdict = Report { call, culprit_call, ..complaint.clone() };
        if theirs > ours {
            std::mem::swap(&mut verdict.reporter, &mut verdict.culprit);
            std::mem::swap(&mut verdict.call, &mut verdict.culprit_call);
        }
        (verdict, undecided == 0 || ours.abs_diff(theirs) > undecided)
    }

    /// This rank's call and the other, of the earliest among `calls` in which they differ.
    fn first_difference(
        &self,
        plane: Plane,
        calls: &[Fingerprint],
    ) -> Option<(Fingerprint, Fingerprint)> {
        let log = self.station().log(plane);
        let paired = |&theirs: &Fingerprint| Some((log.find(theirs.sequence())?, theirs));
        calls.iter().rev().filter_map(paired).find(|(own, theirs)| own != theirs)
    }

    /// As far as they are known, the latest first.
    fn calls_of(&self, state: &State, rank: Rank, plane: Plane) -> Vec<Fingerprint> {
        let told = || Some(state.peers.get(&rank)?.status.as_ref()?.calls[plane as usize].clone());
        let logged = self.station_of(rank).map(|station| station.log(plane).calls());
        logged.or_else(told).unwrap_or_default()
    }
}
