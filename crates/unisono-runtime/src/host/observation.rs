//! Puts a call, its waits and its long moves on the timeline and in the log.

use unisono_observe::{Timestamp, Trace, log};
use unisono_transport::Plane;
use unisono_types::Rank;

use super::cursor::{Progress, Task};
use super::engine::lane_index;
use crate::Route;

#[derive(Default)]
pub(super) struct Observation {
    began: Option<Timestamp>,
    wait: Option<(Timestamp, Rank)>,
}

impl Task<'_> {
    #[cold]
    pub(super) fn observe_beginning(&mut self) {
        let (rank, call, choice) = (self.membership.rank, self.cursor.call, self.plan.choice);
        log!(Call, Debug, "rank {rank} begins {call} by {choice} ({})", self.lane_name());
        if let Some(trace) = &self.membership.trace {
            if !std::mem::replace(&mut self.track.is_named, true) {
                trace.name_lane(self.lane(), self.lane_name());
            }
            self.cursor.observation.began = Some(Trace::now());
        }
    }

    /// Follows each turn. A call that fails is shown by an instant instead.
    #[cold]
    pub(super) fn observe(&mut self, progress: &Progress) {
        let Some(trace) = &self.membership.trace else { return };
        if let Progress::Blocked(peer) = *progress {
            self.cursor.observation.wait.get_or_insert((Trace::now(), peer));
            return;
        }
        self.end_wait();
        if let (Progress::Done, Some(began)) = (progress, self.cursor.observation.began) {
            let (call, choice) = (self.cursor.call, self.plan.choice);
            let what = call.signature().map(|it| it.to_string()).unwrap_or_default();
            trace.span(self.lane(), "call", format_args!("{what} by {choice}"), began);
        }
    }

    /// Runs `work` as a span of its own.
    #[cold]
    pub(super) fn observe_step<R>(&mut self, name: &str, work: impl FnOnce(&mut Self) -> R) -> R {
        self.end_wait();
        let (start, outcome) = (Trace::now(), work(self));
        self.membership.trace.iter().for_each(|trace| trace.span(self.lane(), "step", name, start));
        outcome
    }

    fn end_wait(&mut self) {
        if let (Some(trace), Some((start, peer))) =
            (&self.membership.trace, self.cursor.observation.wait.take())
        {
            let whom = if peer == self.membership.rank {
                "the GPU".into()
            } else {
                format!("rank {peer}")
            };
            trace.span(self.lane(), "wait", format_args!("waiting for {whom}"), start);
        }
    }

    fn lane(&self) -> usize {
        2 * lane_index(self.arguments.route) + self.track.plane.channels()
    }

    fn lane_name(&self) -> String {
        let place = if self.track.plane == Plane::Host { "" } else { "GPU " };
        match self.arguments.route {
            Route::Collective => format!("{place}collectives"),
            Route::SendTo(peer) => format!("{place}sends to rank {peer}"),
            Route::RecvFrom(peer) => format!("{place}receives from rank {peer}"),
        }
    }
}
