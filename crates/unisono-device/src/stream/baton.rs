//! Keeps pieces of work that share state from overlapping, whichever streams they go to.

use std::any::Any;
use std::sync::{Arc, Mutex, Weak};

use unisono_types::Result;

use super::{Event, Stream, Tenure};
use crate::cuda::abi;
use crate::lock;
use crate::release::{Activity, RELEASER, Watched};

/// How many pieces on borrowed streams pass between looks for a chance to release something.
const LOOK_EVERY: u32 = 32;

/// Marks the end of the latest piece. Waiting for the piece, and not for its whole stream, adds no
/// dependency on unrelated work, which could close a cycle between ranks.
pub struct Baton {
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The latest piece that was enqueued, and the latest that was captured.
    marks: [Option<Mark>; 2],
    /// Pieces on borrowed streams, which hold up releases through the baton.
    borrowed: u32,
    /// Held by the graphs of others, whose replays we cannot see.
    graphs: Weak<()>,
    has_peers_in_process: bool,
    is_dropped: bool,
}

struct Mark {
    event: Event,
    capture: Option<u64>,
    stream: u64,
}

impl Baton {
    /// With `has_peers_in_process`, its work may wait for another thread's, and so may be held up
    /// by a release on that thread.
    pub fn new(has_peers_in_process: bool) -> Self {
        Self { state: Arc::new(State { has_peers_in_process, ..State::default() }.into()) }
    }

    /// Has `enqueue` put the next piece on `stream`. A graph can depend on nothing outside it, so
    /// in a capture the piece follows only earlier pieces of that capture.
    pub fn pass(&self, stream: &Stream, enqueue: impl FnOnce() -> Result<()>) -> Result<()> {
        let capture = stream.0.queue.capture()?.map(|(id, _)| id);
        if stream.0.tenure == Tenure::Borrowed {
            self.stand_in_for(stream, capture.is_some())?;
        }
        let identity = match capture {
            Some(_) => stream.as_raw().addr() as u64,
            None => stream.0.queue.id()?,
        };
        let mut state = lock(&self.state);
        let mark = &mut state.marks[usize::from(capture.is_some())];
        let is_elsewhere = |mark: &&Mark| mark.capture == capture && mark.stream != identity;
        if let Some(Mark { event, .. }) = mark.as_ref().filter(is_elsewhere) {
            stream.wait_for(event)?;
        }
        let outcome = enqueue();
        let event = match mark.take() {
            Some(Mark { event, .. }) => {
                // SAFETY: the event is live. Waits that are already enqueued keep its old meaning.
                unsafe { stream.record_raw(event.handle.0) }.map(|()| event)
            }
            None => stream.mark(abi::CU_EVENT_DISABLE_TIMING),
        };
        let marked = event.map(|event| *mark = Some(Mark { event, capture, stream: identity }));
        outcome.and(marked)
    }

    /// Whether every piece that was enqueued has ended, or never will because its GPU has failed.
    pub fn is_at_rest(&self) -> bool {
        lock(&self.state).is_at_rest()
    }

    /// Whether a graph that was captured on a borrowed stream still exists, and so may be running.
    pub fn is_in_graphs(&self) -> bool {
        lock(&self.state).graphs.strong_count() > 0
    }

    /// Releases know nothing of a borrowed stream, and nobody synchronises it through us.
    fn stand_in_for(&self, stream: &Stream, is_capturing: bool) -> Result<()> {
        let mut state = lock(&self.state);
        let pieces = state.borrowed;
        state.borrowed = pieces.checked_add(1).unwrap_or(1);
        if is_capturing {
            let token = state.graphs.upgrade().unwrap_or_default();
            state.graphs = Arc::downgrade(&token);
            stream.keep_alive([token as Arc<dyn Any + Send + Sync>])?;
        }
        drop(state);
        if pieces == 0 {
            RELEASER.watch(self.state.clone());
        } else if pieces.is_multiple_of(LOOK_EVERY) && !is_capturing {
            RELEASER.collect();
        }
        Ok(())
    }
}

impl Drop for Baton {
    fn drop(&mut self) {
        lock(&self.state).is_dropped = true;
        RELEASER.collect();
    }
}

impl State {
    fn is_at_rest(&self) -> bool {
        self.marks[0].as_ref().is_none_or(|mark| mark.event.is_done().unwrap_or(true))
    }
}

impl Watched for Mutex<State> {
    fn activity(&self) -> Activity {
        match self.try_lock() {
            Ok(state) if state.is_at_rest() && state.is_dropped => Activity::Gone,
            Ok(state) if state.has_peers_in_process && state.graphs.strong_count() > 0 => {
                Activity::Busy
            }
            Ok(state) if state.is_at_rest() => Activity::Idle,
            // It is locked while a piece is enqueued but not yet marked.
            _ => Activity::Busy,
        }
    }
}
