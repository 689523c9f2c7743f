//! Reads the board to find out why a wait is long, or whether a call that has returned was in vain.

use std::time::{Duration, Instant};

use unisono_transport::{CallLog, Cause, Report, Station};
use unisono_types::{Fingerprint, Rank, Result};

use crate::membership::Membership;

/// Looks come much more often than this, unless the whole process was stopped. That is not time
/// that a peer has kept it waiting.
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// Picks one of a rank's logs of collective calls.
pub(crate) type LogOf = fn(&Station) -> &CallLog;
pub(crate) const HOST_CALLS: LogOf = |station| &station.calls;
pub(crate) const DEVICE_CALLS: LogOf = |station| &station.device_calls;

/// Follows a wait from one look to the next. `At` tells one wait from another.
pub(crate) struct Stall<At>(Option<Stalled<At>>);

struct Stalled<At> {
    at: (At, Rank),
    waited: Duration,
    last_look: Instant,
    departure: Option<Cause>,
}

impl<At> Default for Stall<At> {
    fn default() -> Self {
        Self(None)
    }
}

impl<At: PartialEq> Stall<At> {
    /// Fails the communicator if `call`'s wait for `peer` is in vain or has lasted too long. The
    /// caller has just found that it is not over. Sends and receives have no `log`.
    #[cold]
    pub(crate) fn check(
        &mut self,
        membership: &Membership,
        at: At,
        call: Fingerprint,
        peer: Rank,
        log: Option<LogOf>,
    ) -> Result<()> {
        let (at, now) = ((at, peer), Instant::now());
        self.0.take_if(|stall| stall.at != at);
        let stall = self.0.get_or_insert(Stalled {
            at,
            waited: Duration::ZERO,
            last_look: now,
            departure: None,
        });
        stall.waited += (now - std::mem::replace(&mut stall.last_look, now)).min(LONGEST_GAP);
        let is_late = stall.waited >= membership.settings.timeout;
        let report = (log.and_then(|log| membership.find_offender(call, log)))
            // The peer's own departure counts only if the wait has gone on since it was first seen.
            .or(stall.departure.map(|cause| membership.report(cause, peer, call)))
            .or_else(|| is_late.then(|| membership.blame_timeout(call, peer, log)));
        stall.departure = membership.departure_of(peer);
        report.map_or(Ok(()), |report| Err(membership.fail(report)))
    }
}

impl Membership {
    /// Why `peer` will send nothing more, if it will not. What it sent before is still there.
    pub(crate) fn departure_of(&self, peer: Rank) -> Option<Cause> {
        let station = &self.board().stations[peer];
        if !self.is_thread[peer] && self.processes[peer].has_exited(&self.processes[self.rank]) {
            // On the board, kernels see it too.
            station.depart(Cause::Died);
        }
        station.departure()
    }

    /// As [`Self::check`], but it also looks for what no waiting rank has found: an offender in one
    /// of this rank's latest calls, or a process that has ended.
    pub(crate) fn audit(&self) -> Result<()> {
        self.check()?;
        let offender_in =
            |log: LogOf| log(self.station()).calls().find_map(|call| self.find_offender(call, log));
        if let Some(report) = [HOST_CALLS, DEVICE_CALLS].into_iter().find_map(offender_in) {
            return Err(self.fail(report));
        }
        // It may have made all its calls, so this must not stop the ranks that are finishing theirs.
        let dead = (0..self.ranks()).find(|&rank| self.departure_of(rank) == Some(Cause::Died));
        dead.map_or(Ok(()), |rank| {
            Err(self.describe(&self.report(Cause::Died, rank, Fingerprint::default())))
        })
    }

    /// A rank that made another call in place of `call`, or is gone without having made it.
    fn find_offender(&self, call: Fingerprint, log: LogOf) -> Option<Report> {
        let logs = || self.board().stations.iter().map(log).enumerate();
        let differs = |(rank, log): (Rank, &CallLog)| {
            let theirs = log.find(call.sequence()).filter(|&theirs| theirs != call)?;
            Some(self.mismatch(rank, call, theirs))
        };
        // Asked again after its departure, since only then is its log final.
        let is_gone = |(rank, log): (Rank, &CallLog)| {
            let cause = is_behind(log, call).then(|| self.departure_of(rank))??;
            is_behind(log, call).then(|| self.report(cause, rank, call))
        };
        logs().find_map(differs).or_else(|| logs().find_map(is_gone))
    }

    /// The awaited peer may itself be waiting, so this prefers a rank that has not begun the call.
    fn blame_timeout(&self, call: Fingerprint, peer: Rank, log: Option<LogOf>) -> Report {
        let Some(log) = log else { return self.report(Cause::Timeout, peer, call) };
        let log = |rank: Rank| log(&self.board().stations[rank]);
        let culprit = (0..self.ranks()).find(|&rank| is_behind(log(rank), call)).unwrap_or(peer);
        let culprit_call = log(culprit).latest(call.sequence()).unwrap_or_default();
        Report { culprit_call, ..self.report(Cause::Timeout, culprit, call) }
    }
}

fn is_behind(log: &CallLog, call: Fingerprint) -> bool {
    log.latest(call.sequence()).is_none_or(|latest| latest.precedes(call))
}
