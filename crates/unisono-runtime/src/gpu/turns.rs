//! What streams and graphs know of a communicator: whose turn it is, and how its calls went.

use std::sync::Arc;
use std::time::Duration;

use unisono_device::{Baton, Observer, Stream};
use unisono_types::{Fingerprint, Result};

use super::Resource;
use crate::leaving;
use crate::membership::{Membership, Presence};

const LOOK_EVERY: Duration = Duration::from_millis(2);

pub(crate) struct Turns {
    pub(super) membership: Arc<Membership>,
    pub(crate) baton: Baton,
}

impl Turns {
    pub(crate) fn new(membership: &Arc<Membership>) -> Arc<Self> {
        let threads = membership.is_thread.iter().filter(|&&is_thread| is_thread).count();
        Arc::new(Self { membership: membership.clone(), baton: Baton::new(threads > 1) })
    }

    /// Has `enqueue` put work on `stream`, after the communicator's earlier work on any stream.
    pub(crate) fn take(
        self: &Arc<Self>,
        stream: &Stream,
        needs: &[Resource],
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let kept = if needs.is_empty() { Ok(()) } else { stream.keep_alive(needs.iter().cloned()) };
        let outcome = kept.and_then(|()| self.baton.pass(stream, enqueue));
        stream.observe(&(self.clone() as Arc<dyn Observer>));
        // Part of a call may be on its way, so the ranks can no longer be kept in step.
        outcome.map_err(|error| self.membership.break_down(Fingerprint::default(), error))
    }

    /// Keeps the rank present until its calls have ended, without making the caller wait for that.
    pub(super) fn linger(self: &Arc<Self>, presence: &Arc<Presence>) {
        if self.baton.is_at_rest() {
            return;
        }
        let (turns, presence) = (self.clone(), presence.clone());
        leaving::in_background(move || {
            while !turns.baton.is_at_rest() {
                std::thread::sleep(LOOK_EVERY);
            }
            drop(presence);
        });
    }
}

impl Observer for Turns {
    fn status(&self) -> Result<()> {
        self.membership.check()
    }

    fn replay(&self, stream: &Stream, launch: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.status().and_then(|()| self.baton.pass(stream, launch))
    }
}
