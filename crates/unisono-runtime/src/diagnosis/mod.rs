//! Finds out why a wait is long, or whether a call that has returned was in vain.

mod stall;
mod timeout;
mod wording;

use std::time::Duration;

use unisono_transport::{Cause, Plane, Report, Station};
use unisono_types::{Fingerprint, Rank, Result};

pub(crate) use self::stall::{Stall, Wait};
use crate::membership::Membership;

/// How often a caller that keeps asking after a communicator's health makes it ask other hosts.
const AUDIT_EVERY: Duration = Duration::from_millis(200);

impl Membership {
    /// Why `peer` will send nothing more, if it will not. What it sent before is still there.
    pub(crate) fn departure_of(&self, peer: Rank) -> Option<Cause> {
        let (seat, own) = (self.hosts.seat_of(peer), &self.processes[self.rank]);
        if !self.is_remote(peer) && !self.is_thread[seat] && self.processes[peer].has_exited(own) {
            // On the board, kernels see it too.
            self.board().stations[seat].depart(Cause::Died);
        }
        self.endpoint.departure_of(peer)
    }

    /// A rank whose process is known to have ended.
    pub(crate) fn find_dead(&self) -> Option<Rank> {
        let mut neighbours = self.neighbours().iter().copied();
        neighbours
            .find(|&rank| self.departure_of(rank) == Some(Cause::Died))
            .or_else(|| self.endpoint.find_dead())
    }

    /// As [`Self::check`], but it also looks for what no waiting rank has found: an offender in one
    /// of this rank's latest calls.
    pub(crate) fn audit(&self) -> Result<()> {
        self.check()?;
        self.endpoint.inquire_of_all(AUDIT_EVERY);
        let offender_in = |plane| {
            let mut calls = self.station().log(plane).calls().into_iter().rev();
            calls.find_map(|call| self.find_offender(plane, call))
        };
        Plane::ALL.into_iter().find_map(offender_in).map_or(Ok(()), |report| Err(self.fail(report)))
    }

    /// The rank may have made all its calls, so this does not stop those that are finishing theirs.
    pub(crate) fn check_for_exits(&self) -> Result<()> {
        self.find_dead().map_or(Ok(()), |rank| {
            Err(self.describe(&self.report(Cause::Died, rank, Fingerprint::default())))
        })
    }

    /// Outside collectives, a peer that is late or has left may be so because a third rank has died.
    fn blame_the_dead(&self, report: Report) -> Report {
        let is_consequence =
            !is_collective(report.call) && matches!(report.cause, Cause::Timeout | Cause::Left);
        let Some(dead) = is_consequence.then(|| self.find_dead()).flatten() else { return report };
        let detail = self.describe(&report).to_string();
        Report { detail, ..self.report(Cause::Died, dead, Fingerprint::default()) }
    }

    /// A rank that made another call in place of `call`, or is gone without having made it. The
    /// endpoint compares calls with other hosts.
    fn find_offender(&self, plane: Plane, call: Fingerprint) -> Option<Report> {
        let stations = || self.neighbours().iter().copied().zip(self.board().stations);
        let differs = |(rank, station): (Rank, &Station)| {
            let theirs =
                station.log(plane).find(call.sequence()).filter(|&theirs| theirs != call)?;
            Some(self.mismatch(rank, call, theirs))
        };
        // Asked again after its departure, since only then is its log final.
        let is_gone = |(rank, station): (Rank, &Station)| {
            let cause = station.log(plane).is_behind(call).then(|| self.departure_of(rank))??;
            station.log(plane).is_behind(call).then(|| self.report(cause, rank, call))
        };
        let has_left =
            || Some(self.report(Cause::Left, self.endpoint.find_left_before(plane, call)?, call));
        stations().find_map(differs).or_else(|| stations().find_map(is_gone)).or_else(has_left)
    }
}

pub(crate) fn is_collective(call: Fingerprint) -> bool {
    call.signature().is_some_and(|it| it.collective != unisono_types::Collective::SendRecv)
}
