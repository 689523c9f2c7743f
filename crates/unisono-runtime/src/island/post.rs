//! Where orders are handed to the pool, and where a library's failure is dealt with.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{JoinHandle, Thread};
use std::time::{Duration, Instant};

use unisono_transport::{Cause, lock};
use unisono_types::{Error, Fingerprint, Result};

use super::Joined;
use super::escort::Escort;
use super::order::Order;
use crate::host::Engine;
use crate::membership::{Membership, Presence};
use crate::pool::Worker;

/// A library's error often only follows from the loss of a rank, which says more.
const BETTER_NEWS: Duration = Duration::from_millis(300);
/// Streams are held for this long at most while the library is aborted, so that it passes on no
/// data of a failed call. Aborting may in turn wait for them.
const FOR_ABORT: Duration = Duration::from_millis(500);

/// What the caller, the stream and the pool share.
pub(super) struct Post {
    library: Option<Joined>,
    /// Only the one escort locks it.
    pub(super) engine: Mutex<Engine>,
    pub(super) desk: Mutex<Desk>,
    /// What the library has reported, and when.
    complaint: OnceLock<(Error, Instant)>,
    abortion: OnceLock<(Option<JoinHandle<()>>, Instant)>,
    /// The thread that stands in for a stream.
    pub(super) performer: OnceLock<Thread>,
    presence: Arc<Presence>,
}

#[derive(Default)]
pub(super) struct Desk {
    pub(super) arrivals: Vec<Arc<Order>>,
    /// Who escorts while any order is unfinished.
    pub(super) worker: Option<Arc<Worker>>,
    /// An order is using the workspace.
    pub(super) is_staging: bool,
}

impl Post {
    /// # Safety
    /// As for [`Engine::new`], on the plane of calls on host buffers.
    pub(super) unsafe fn new(presence: Arc<Presence>, library: Option<Joined>) -> Self {
        // SAFETY: the caller's contract.
        let engine = unsafe { Engine::new(presence.0.clone(), presence.0.host_plane(), None) };
        let (desk, complaint, abortion, performer) = Default::default();
        Self { library, engine: engine.into(), desk, complaint, abortion, performer, presence }
    }

    pub(super) fn membership(&self) -> &Arc<Membership> {
        &self.presence.0
    }

    pub(super) fn library(&self) -> Option<&Joined> {
        self.library.as_ref()
    }

    /// Starts the relays of an order whose stream has come to it, or that has none.
    ///
    /// # Safety
    /// Its buffers must be valid until it has ended.
    pub(super) unsafe fn begin(self: &Arc<Self>, order: Arc<Order>) -> Result<()> {
        let mut desk = lock(&self.desk);
        let worker = desk.worker.clone().map_or_else(Worker::hire, Ok);
        let worker = worker.map_err(|error| {
            let error = self.membership().break_down(Fingerprint::default(), error);
            order.release();
            error
        })?;
        if let Some(head) = order.workspace.as_ref().map(|it| it.head()) {
            if std::mem::replace(&mut desk.is_staging, true) {
                self.break_down(&Error::invalid_argument(
                    "a graph was replayed while another call of its communicator was running; \
                     order its launches with the other calls",
                ));
            }
            // After a failure, a stream may have yet to see what lets it pass.
            if !self.membership().board().has_failed() {
                [&head.ended, &head.cleared].into_iter().for_each(|word| word.store(0, Relaxed));
                order.gates().for_each(|gate| gate.reset());
            }
        }
        desk.arrivals.push(order);
        if desk.worker.is_some() {
            worker.wake();
        } else {
            desk.worker.insert(worker).assign(Box::new(Escort::new(self.clone())));
        }
        Ok(())
    }

    pub(super) fn is_idle(&self) -> bool {
        lock(&self.desk).worker.is_none()
    }

    pub(super) fn wake(&self) {
        lock(&self.desk).worker.iter().for_each(|worker| worker.wake());
    }

    /// Has the communicator fail soon, with this error unless a better one turns up.
    pub(super) fn complain(&self, error: Error) {
        self.complaint.get_or_init(|| (error, Instant::now()));
    }

    /// Whether the library has no failure to report. One that it has fails the communicator soon.
    pub(super) fn is_library_well(&self) -> bool {
        let failure = self.library.as_ref().and_then(|it| it.island.check().err());
        failure.into_iter().for_each(|error| self.complain(error));
        let Some((error, since)) = self.complaint.get() else { return true };
        if since.elapsed() > BETTER_NEWS {
            self.break_down(error);
        }
        false
    }

    /// Fails the communicator on all ranks, with an error of the library's or of the runtime's.
    pub(super) fn break_down(&self, error: &Error) -> Error {
        let (membership, rank) = (self.membership(), self.membership().rank);
        if let Some(dead) = membership.find_dead() {
            return membership.fail(membership.report(Cause::Died, dead, Fingerprint::default()));
        }
        let error = Error::new(error.kind(), format!("on rank {rank}, {error}")).blaming(rank);
        membership.break_down(Fingerprint::default(), error)
    }

    /// Aborts the library in the background, and says whether streams may go on.
    pub(super) fn abort(self: &Arc<Self>) -> bool {
        let (thread, since) = self.abortion.get_or_init(|| {
            let post = self.clone();
            let abort = move || post.library.iter().for_each(|it| it.island.abort());
            let thread =
                std::thread::Builder::new().name("unisono-abort".into()).spawn(abort.clone());
            (thread.map_err(|_| abort()).ok(), Instant::now())
        });
        thread.as_ref().is_none_or(JoinHandle::is_finished) || since.elapsed() > FOR_ABORT
    }
}
