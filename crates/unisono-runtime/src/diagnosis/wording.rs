//! Words a failure: the rank, its host, the call and what to do.

use std::time::Duration;

use unisono_transport::{Cause, Report};
use unisono_types::{Error, ErrorKind, Rank};

use crate::membership::Membership;

impl Membership {
    pub(crate) fn describe(&self, report: &Report) -> Error {
        let Report { cause, reporter, culprit, call, culprit_call, ref detail } = *report;
        let needed = match call.call {
            0 => String::new(),
            _ => format!(" while rank {reporter} needed it for {call}"),
        };
        // Another rank's setting may differ.
        let limit = |limit: Duration| match reporter == self.rank {
            true => format!(" of {}", humantime::format_duration(limit)),
            false => String::new(),
        };
        let because = if detail.is_empty() { String::new() } else { format!(": {detail}") };
        let (kind, what) = match cause {
            Cause::Mismatch => (
                ErrorKind::Mismatch,
                format!(
                    "made {culprit_call} where rank {reporter} made {call}; all ranks must make the \
                     same calls in the same order"
                ),
            ),
            Cause::Timeout => {
                let limit = limit(self.settings.timeout);
                let detail =
                    if detail.is_empty() { &self.explain_kernel_timeout(report) } else { detail };
                (
                    ErrorKind::Timeout,
                    format!(
                        "kept rank {reporter} waiting past the timeout{limit} in {call}: {detail}"
                    ),
                )
            }
            Cause::Died | Cause::Gone if culprit == self.rank => (
                ErrorKind::PeerLost,
                format!(
                    "is alive, but rank {reporter} took it for dead; see whether a firewall resets \
                     and refuses their connections"
                ),
            ),
            Cause::Died if call.call == 0 => {
                let sequel = if detail.is_empty() { "" } else { ". After that, " };
                let what = format!(
                    "exited without dropping its communicator; see its output for the reason{sequel}{detail}"
                );
                (ErrorKind::PeerLost, what)
            }
            Cause::Died => {
                (ErrorKind::PeerLost, format!("exited{needed}; see its output for the reason"))
            }
            Cause::Left => (
                ErrorKind::PeerLost,
                format!(
                    "dropped its communicator{needed}; see whether it skipped that call or failed before it"
                ),
            ),
            Cause::Gone => (
                ErrorKind::PeerLost,
                format!(
                    "exited or dropped its communicator{needed}; see its output for the reason"
                ),
            ),
            Cause::Silent => {
                let limit = limit(self.settings.network.liveness);
                let calls = self.station().whereabouts(unisono_transport::Plane::Host);
                let during = calls.calls.first().filter(|_| !calls.has_finished);
                let during =
                    during.map(|call| format!(" (this rank was in {call})")).unwrap_or_default();
                let what = format!(
                    "has not answered rank {reporter} within the liveness timeout{limit}{during}{because}; it \
                     is stopped, or its host or the network is down; shrink to go on without it, or \
                     raise UNISONO_LIVENESS_TIMEOUT"
                );
                (ErrorKind::PeerLost, what)
            }
            Cause::Unreachable => (
                ErrorKind::PeerLost,
                format!(
                    "could not be reached{needed}{because}; check the network, UNISONO_INTERFACE and UNISONO_PORTS"
                ),
            ),
            Cause::Refused => (
                ErrorKind::PeerLost,
                format!("did not take a put or a signal of rank {reporter}{because}"),
            ),
            Cause::Aborted => (
                ErrorKind::Aborted,
                "aborted the communicator, or revoked it; shrink it, or make a new one".into(),
            ),
            Cause::Shrinking => (
                ErrorKind::Aborted,
                "has begun to shrink the communicator; call shrink too, to stay in the job".into(),
            ),
            Cause::Broken if call.call == 0 => {
                (ErrorKind::PeerLost, format!("could not go on{because}"))
            }
            Cause::Broken => (ErrorKind::PeerLost, format!("could not go on with {call}{because}")),
        };
        let what = self.schedules.with_names(what);
        Error::new(kind, format!("{} {what}", self.name_of(culprit))).blaming(culprit)
    }

    pub(super) fn name_of(&self, rank: Rank) -> String {
        let process = &self.processes[rank];
        // In a subgroup, or after a shrink, users know it by that number.
        let launched_as = process.launched_as.filter(|&number| number != rank);
        let alias = launched_as.map(|it| format!("launched as number {it}, ")).unwrap_or_default();
        format!("rank {rank} ({alias}host {}, pid {})", process.host, process.pid)
    }
}
