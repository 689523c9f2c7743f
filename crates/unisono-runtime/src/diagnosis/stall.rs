//! Follows a long wait, and ends it if it is in vain or has lasted too long.

use std::sync::Arc;
use std::time::{Duration, Instant};

use unisono_transport::{AwakeClock, Cause, Condition, Plane, Report, spawn_quietly};
use unisono_types::{Error, Fingerprint, Rank, Result};

use super::is_collective;
use crate::membership::Membership;

/// Looks take system calls, so those that follow sooner than this are skipped.
const SHORTEST_GAP: Duration = Duration::from_millis(5);
/// A rank of another host is asked how it is after this long, and then less and less often.
const FIRST_INQUIRY: Duration = Duration::from_millis(50);
const SLOWEST_INQUIRY: Duration = Duration::from_millis(400);

const DATA_IS_LOST: &str = "it answers, but what it sends does not arrive, as when a firewall drops \
    the connection or a switch has a smaller MTU than the hosts";

/// Who waits for whom.
pub(crate) struct Wait<'a> {
    pub(crate) plane: Plane,
    pub(crate) call: Fingerprint,
    pub(crate) peer: Rank,
    /// That of the port, if the peer is on another host.
    pub(crate) port: Option<Condition<'a>>,
}

/// `At` tells one wait from another.
pub(crate) struct Stall<At>(Option<Stalled<At>>);

struct Stalled<At> {
    at: (At, Rank),
    waited: Duration,
    last_look: Instant,
    /// How long it had waited when it first seemed to be in vain.
    hopeless_from: Option<Duration>,
    /// A thread is finding out who is to blame for its timeout.
    is_being_explained: bool,
}

impl<At> Default for Stall<At> {
    fn default() -> Self {
        Self(None)
    }
}

impl<At: PartialEq> Stall<At> {
    /// May fail the communicator. The caller has just found that the wait is not over.
    #[cold]
    pub(crate) fn check(&mut self, membership: &Membership, at: At, wait: &Wait<'_>) -> Result<()> {
        if self.is_late(membership, at, wait)? { Err(time_out(membership, wait)) } else { Ok(()) }
    }

    /// As [`Self::check`], on the monitor. Explaining a timeout waits for the monitor to ask the
    /// other hosts, so another thread does that.
    pub(crate) fn check_on_monitor(
        &mut self,
        membership: &Arc<Membership>,
        at: At,
        wait: Wait<'static>,
    ) -> Result<()> {
        let is_late = self.is_late(membership, at, &wait)?;
        if let Some(stall) = self.0.as_mut().filter(|it| is_late && !it.is_being_explained) {
            let membership = membership.clone();
            let explain = move || drop(time_out(&membership, &wait));
            stall.is_being_explained = spawn_quietly("unisono-timeout", explain).is_ok();
        }
        Ok(())
    }

    /// Fails the communicator if the wait is in vain.
    fn is_late(&mut self, membership: &Membership, at: At, wait: &Wait<'_>) -> Result<bool> {
        let (at, now) = ((at, wait.peer), Instant::now());
        self.0.take_if(|stall| stall.at != at);
        if self.0.as_ref().is_some_and(|stall| now - stall.last_look < SHORTEST_GAP) {
            return Ok(false);
        }
        let stall = self.0.get_or_insert(Stalled {
            at,
            waited: Duration::ZERO,
            last_look: now,
            hopeless_from: None,
            is_being_explained: false,
        });
        let was_short = stall.waited < SLOWEST_INQUIRY;
        stall.waited +=
            (now - std::mem::replace(&mut stall.last_look, now)).min(AwakeClock::LONGEST_GAP);
        membership.station().log(wait.plane).note_wait(wait.call, wait.peer);

        let is_closed = matches!(wait.port, Some(Condition::Closed(_)));
        if wait.port.is_some() && (is_closed || stall.waited >= FIRST_INQUIRY) {
            membership
                .endpoint
                .inquire(wait.peer, (stall.waited / 4).clamp(FIRST_INQUIRY, SLOWEST_INQUIRY));
        }
        if let Some(trace) = &membership.trace
            && was_short
            && stall.waited >= SLOWEST_INQUIRY
        {
            // A span is written when it ends, and the rank may well be killed before that.
            trace.instant(0, format_args!("still waiting for rank {} in {}", wait.peer, wait.call));
        }
        let offender =
            is_collective(wait.call).then(|| membership.find_offender(wait.plane, wait.call));
        let is_late = stall.waited >= membership.settings.timeout + deference(membership);
        let report = offender.flatten().or_else(|| stall.find_loss(membership, wait));
        report.map_or(Ok(is_late), |it| Err(membership.fail(membership.blame_the_dead(it))))
    }
}

impl<At> Stalled<At> {
    /// The loss of the peer counts only if the wait has gone on since it was first seen.
    fn find_loss(&mut self, membership: &Membership, wait: &Wait<'_>) -> Option<Report> {
        let (cause, reason) = match (membership.departure_of(wait.peer), &wait.port) {
            (Some(departure), _) => (departure, ""),
            (None, Some(Condition::Closed(reason))) => (Cause::Unreachable, *reason),
            (None, Some(Condition::Open)) if membership.endpoint.misses_data_from(wait.peer) => {
                (Cause::Unreachable, DATA_IS_LOST)
            }
            (None, _) => {
                self.hopeless_from = None;
                return None;
            }
        };
        let liveness = membership.settings.network.liveness;
        let grace = match (cause, &wait.port) {
            // TCP doubles its pauses, so it may resume only after twice the length of an outage.
            (Cause::Unreachable, Some(Condition::Open)) => 2 * liveness,
            // What it sent may still be on its way, and ends with the end of the connection.
            (_, Some(Condition::Open)) => liveness,
            // For those who know better to be heard.
            (Cause::Gone, _) => Duration::from_millis(200),
            (Cause::Unreachable, _) => Duration::from_millis(1200),
            _ => Duration::ZERO,
        };
        let is_lost = self.waited > *self.hopeless_from.get_or_insert(self.waited) + grace;
        is_lost.then(|| Report {
            detail: reason.into(),
            ..membership.report(cause, wait.peer, wait.call)
        })
    }
}

fn time_out(membership: &Membership, wait: &Wait<'_>) -> Error {
    // First, so that the list of ranks shows who has died.
    membership.find_dead();
    membership.fail(membership.blame_the_dead(membership.explain_timeout(wait)))
}

/// A timeout asks every host. In a large job, ranks let lower ones do that for them.
fn deference(membership: &Membership) -> Duration {
    let steps = if membership.hosts.count() > 8 { (membership.rank + 1).ilog2() } else { 0 };
    Duration::from_millis(250) * steps
}
