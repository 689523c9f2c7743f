//! Finds out why a wait is long, and words what went wrong.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use unisono_transport::{CallLog, Cause, Report, Station};
use unisono_types::{Error, ErrorKind, Fingerprint, Rank, Result};

use crate::membership::Membership;

/// Aborts a communicator, or asks after its health, from any thread.
#[derive(Clone)]
pub struct Control {
    /// Weak, so that a handle does not keep its rank from leaving.
    membership: Weak<Membership>,
    failure: Arc<OnceLock<Error>>,
}

impl Control {
    pub(crate) fn new(membership: &Arc<Membership>) -> Self {
        Self { membership: Arc::downgrade(membership), failure: membership.failure.clone() }
    }

    /// Fails the communicator on every rank, and frees every call that waits.
    pub fn abort(&self) {
        if let Some(membership) = self.membership.upgrade() {
            membership.fail(membership.report(
                Cause::Aborted,
                membership.rank,
                Fingerprint::default(),
            ));
        }
    }

    /// The communicator's failure, if it has had one.
    pub fn check(&self) -> Result<()> {
        match self.membership.upgrade() {
            Some(membership) => membership.check(),
            None => self.failure.get().cloned().map_or(Ok(()), Err),
        }
    }
}

/// Which of a rank's logs holds the call that is waiting; none holds sends and receives.
pub(crate) type LogOf = Option<fn(&Station) -> &CallLog>;

/// Follows a wait from one look to the next. `At` tells one wait from another.
pub(crate) struct Stall<At>(Option<Stalled<At>>);

struct Stalled<At> {
    at: (At, Rank),
    since: Instant,
    departure: Option<Cause>,
}

impl<At> Default for Stall<At> {
    fn default() -> Self {
        Self(None)
    }
}

impl<At: PartialEq> Stall<At> {
    /// Fails the communicator if `call`'s wait for `peer` is in vain or has lasted too long. The
    /// caller has just found that it is not over.
    #[cold]
    pub(crate) fn check(
        &mut self,
        membership: &Membership,
        at: At,
        call: Fingerprint,
        peer: Rank,
        log: LogOf,
    ) -> Result<()> {
        let at = (at, peer);
        self.0.take_if(|stall| stall.at != at);
        let stall = self.0.get_or_insert(Stalled { at, since: Instant::now(), departure: None });
        // A departure counts only if the wait has gone on since it was first seen.
        let report = (membership.diagnose(call, peer, stall.since.elapsed(), log))
            .or(stall.departure.map(|cause| membership.report(cause, peer, call)));
        stall.departure = membership.departure_of(peer);
        report.map_or(Ok(()), |report| Err(membership.fail(report)))
    }
}

impl Membership {
    /// The communicator's failure, if it has had one.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.board().has_failed() { Err(self.error()) } else { Ok(()) }
    }

    /// This rank's complaint about `culprit` during `call`.
    pub(crate) fn report(&self, cause: Cause, culprit: Rank, call: Fingerprint) -> Report {
        Report { cause, reporter: self.rank, culprit, call, culprit_call: Fingerprint::default() }
    }

    /// Fails the communicator on every rank. Returns its first failure, which may be another.
    #[cold]
    pub(crate) fn fail(&self, report: Report) -> Error {
        self.board().fail(report);
        self.error()
    }

    /// Fails the communicator because this rank cannot go on with a call that it has begun.
    #[cold]
    pub(crate) fn break_down(&self, call: Fingerprint, error: Error) -> Error {
        if !self.board().has_failed() {
            let _ = self.failure.set(error);
        }
        self.fail(self.report(Cause::Broken, self.rank, call))
    }

    /// Why `peer` will send nothing more, if it will not. What it sent before is still there.
    pub(crate) fn departure_of(&self, peer: Rank) -> Option<Cause> {
        let station = &self.board().stations[peer];
        if !self.is_thread[peer] && self.processes[peer].has_exited(&self.processes[self.rank]) {
            // On the board, kernels see it too.
            station.depart(Cause::Died);
        }
        station.departure()
    }

    /// Looks into a wait for `peer` that has lasted `waited`, and says why it must end, if it must.
    fn diagnose(
        &self,
        call: Fingerprint,
        peer: Rank,
        waited: Duration,
        log: LogOf,
    ) -> Option<Report> {
        let logs =
            || log.into_iter().flat_map(|log| self.board().stations.iter().map(log).enumerate());
        let sequence = call.sequence();
        let report = |cause, culprit, culprit_call| Report {
            culprit_call,
            ..self.report(cause, culprit, call)
        };
        for (rank, log) in logs() {
            if let Some(theirs) = log.find(sequence).filter(|&theirs| theirs != call) {
                return Some(report(Cause::Mismatch, rank, theirs));
            }
        }
        if waited < self.settings.timeout {
            return None;
        }
        // The awaited peer may itself be waiting, so blame a rank that has not even begun the call.
        let latest = |log: &CallLog| log.latest(sequence).unwrap_or_default();
        let is_behind = |theirs: Fingerprint| {
            theirs.call == 0 || (theirs.sequence().wrapping_sub(sequence) as i32) < 0
        };
        let mut positions = logs().map(|(rank, log)| (rank, latest(log)));
        let blamed = positions.clone().find(|&(_, theirs)| is_behind(theirs));
        let (culprit, theirs) = blamed
            .or_else(|| positions.find(|&(rank, _)| rank == peer))
            .unwrap_or((peer, Fingerprint::default()));
        Some(report(Cause::Timeout, culprit, theirs))
    }

    #[cold]
    fn error(&self) -> Error {
        let describe =
            || self.describe(&self.board().report().expect("the communicator has failed"));
        self.failure.get_or_init(describe).clone()
    }

    fn describe(&self, report: &Report) -> Error {
        let Report { reporter, culprit, call, culprit_call, .. } = *report;
        let process = &self.processes[culprit];
        let who = format!("rank {culprit} (host {}, pid {})", process.host, process.pid);
        let (kind, message) = match report.cause {
            Cause::Mismatch => (
                ErrorKind::Mismatch,
                format!(
                    "{who} made {culprit_call} where rank {reporter} made {call}; \
                     all ranks must make the same calls in the same order"
                ),
            ),
            Cause::Timeout => {
                let position = match culprit_call {
                    same if same == call => "it has begun the call, but stalled".to_owned(),
                    Fingerprint { call: 0, .. } => "it has not made the matching call".to_owned(),
                    latest => format!("its latest call was {latest}"),
                };
                let limit = match reporter == self.rank {
                    true => format!(" of {}", humantime::format_duration(self.settings.timeout)),
                    false => String::new(),
                };
                let message = format!(
                    "{who} kept rank {reporter} waiting past the timeout{limit} in {call}: {position}; \
                     see what that rank is doing, or raise UNISONO_TIMEOUT if it is only slow"
                );
                (ErrorKind::Timeout, message)
            }
            Cause::Died => (
                ErrorKind::PeerLost,
                format!(
                    "{who} exited while rank {reporter} needed it for {call}; see its output for the reason"
                ),
            ),
            Cause::Left => (
                ErrorKind::PeerLost,
                format!(
                    "{who} dropped its communicator while rank {reporter} needed it for {call}; \
                     see whether it skipped that call or failed before it"
                ),
            ),
            Cause::Aborted => (
                ErrorKind::Aborted,
                format!("{who} aborted the communicator; drop it and make a new one"),
            ),
            Cause::Broken => (
                ErrorKind::PeerLost,
                format!("{who} could not go on with {call}; its own error gives the reason"),
            ),
        };
        Error::new(kind, message).blaming(culprit)
    }
}
