//! Decides which of two ranks that made different calls is to blame.

use std::time::{Duration, Instant};

use unisono_transport::{Cause, Plane, Report};

use super::is_collective;
use crate::membership::Membership;

/// How long the host's other ranks get to make their calls, if those could change the verdict.
const PATIENCE: Duration = Duration::from_millis(20);

impl Membership {
    /// Either end may notice a mismatch. The report is turned round if more of this host's ranks
    /// made the other's call than this one's.
    pub(crate) fn blame_the_minority(&self, report: Report) -> Report {
        let Report { cause, reporter, culprit, call, culprit_call, .. } = report;
        if cause != Cause::Mismatch || !is_collective(call) {
            return report;
        }
        let has_call =
            |&plane: &Plane| self.station().log(plane).find(call.sequence()) == Some(call);
        let Some(plane) = Plane::ALL.into_iter().find(has_call) else { return report };
        let started = Instant::now();
        loop {
            let count = |wanted| {
                let logs = self.board().stations.iter().map(|station| station.log(plane));
                logs.filter(|log| log.find(call.sequence()) == wanted).count()
            };
            let (ours, undecided) = (count(Some(call)), count(None));
            let theirs = count(Some(culprit_call)) + usize::from(self.is_remote(culprit));
            if theirs > ours {
                let (call, culprit_call) = (culprit_call, call);
                return Report {
                    reporter: culprit,
                    culprit: reporter,
                    call,
                    culprit_call,
                    ..report
                };
            }
            if ours >= theirs + undecided
                || started.elapsed() > PATIENCE
                || self.board().has_failed()
            {
                return report;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
