//! The pool's side: it runs the relays of the orders that have begun, and watches the library.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{JoinHandle, Thread};
use std::time::{Duration, Instant};

use unisono_transport::{Cause, Plane, Report, Watchlist, lock};
use unisono_types::{Error, Fingerprint, Result};

use super::Joined;
use super::order::Order;
use crate::host::{Completion, Engine};
use crate::membership::{Membership, Presence};
use crate::pool::{Duty, Worker};

/// A stream wakes nobody when it gets further.
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// Looks at the library and the partners take system calls.
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);
/// A longer gap means that the whole process was stopped.
const LONGEST_GAP: Duration = Duration::from_millis(250);
/// A library's error often only follows from the loss of a rank, which says more.
const BETTER_NEWS: Duration = Duration::from_millis(300);
/// A partner that has gone may have done its part first.
const AFTER_DEPARTURE: Duration = Duration::from_secs(2);
/// Streams are held for this long at most while the library is aborted, so that it passes on no
/// data of a failed call. Aborting may in turn wait for them.
const FOR_ABORT: Duration = Duration::from_millis(500);

/// What the caller, the stream and the pool share.
pub(super) struct Post {
    library: Option<Joined>,
    /// Only the one escort locks it.
    engine: Mutex<Engine>,
    desk: Mutex<Desk>,
    /// What the library has reported, and when.
    complaint: OnceLock<(Error, Instant)>,
    abortion: OnceLock<(Option<JoinHandle<()>>, Instant)>,
    /// The thread that stands in for a stream.
    pub(super) performer: OnceLock<Thread>,
    presence: Arc<Presence>,
}

#[derive(Default)]
struct Desk {
    arrivals: Vec<Arc<Order>>,
    /// Who escorts while any order is unfinished.
    worker: Option<Arc<Worker>>,
}

struct Escort {
    post: Arc<Post>,
    runs: Vec<Run>,
    finished: Vec<Arc<Order>>,
    last_look: Instant,
}

struct Run {
    order: Arc<Order>,
    /// One for each job, until its gate has been opened.
    relays: Vec<Option<Arc<Completion>>>,
    is_relayed: bool,
    /// A later order has begun, and so has taken over the workspace.
    is_followed: bool,
    /// How far it had come at the last look, and how long it has waited there for its acts.
    progress: u64,
    waited: Duration,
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
            [&head.relayed, &head.ended].into_iter().for_each(|word| word.store(0, Relaxed));
            order.gates().for_each(|gate| gate.reset());
        }
        desk.arrivals.push(order);
        if desk.worker.is_some() {
            worker.wake();
        } else {
            let (post, last_look) = (self.clone(), Instant::now());
            let escort = Escort { post, runs: Vec::new(), finished: Vec::new(), last_look };
            desk.worker.insert(worker).assign(Box::new(escort));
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

impl Duty for Escort {
    fn owner(&self) -> (&Arc<Membership>, Plane) {
        (self.post.membership(), self.post.membership().host_plane())
    }

    fn turn(&mut self, is_long: bool) -> bool {
        let (post, mut engine) = (&self.post, lock(&self.post.engine));
        for order in std::mem::take(&mut lock(&post.desk).arrivals) {
            if order.workspace.is_some() {
                self.runs.iter_mut().for_each(|run| run.is_followed = true);
            }
            let push = |job: &crate::host::Job| {
                let completion = Some(Arc::new(Completion::new(1)));
                // SAFETY: the contract of `Post::begin`.
                unsafe { engine.push(job.clone(), completion.clone()) };
                completion
            };
            let (relays, waited) = (order.jobs.iter().map(push).collect(), Duration::ZERO);
            let (is_relayed, is_followed, progress) = Default::default();
            self.runs.push(Run { order, relays, is_relayed, is_followed, progress, waited });
        }
        let mut finish =
            |tag: Option<Arc<Completion>>, _| tag.iter().for_each(|it| it.finish_one(Ok(())));
        let mut moved = engine.turn(is_long, &mut finish);

        let gap = self.last_look.elapsed();
        if gap > BETWEEN_LOOKS && !post.membership().board().has_failed() {
            self.last_look = Instant::now();
            self.runs.iter_mut().for_each(|run| run.look(post, gap.min(LONGEST_GAP)));
        }
        let has_failed = post.membership().board().has_failed();
        if !has_failed || post.abort() {
            moved = self.runs.iter_mut().fold(moved, |moved, run| run.pass_on() | moved);
            let finished = self.runs.extract_if(.., |run| run.is_over(has_failed));
            self.finished.extend(finished.map(|run| run.order));
        }
        post.performer.get().filter(|_| moved).into_iter().for_each(Thread::unpark);
        moved || !self.finished.is_empty()
    }

    fn settle(&mut self) -> bool {
        let mut desk = lock(&self.post.desk);
        let goes_on = !self.runs.is_empty() || !desk.arrivals.is_empty();
        desk.worker.take_if(|_| !goes_on);
        drop(desk);
        for completion in self.finished.drain(..).filter_map(|order| order.completion.clone()) {
            completion.finish_one(self.post.membership().check());
        }
        goes_on
    }

    fn watch(&self, list: &mut Watchlist) {
        lock(&self.post.engine).watch(list);
        list.doorbell();
        if self.runs.iter().any(|run| run.order.workspace.is_some()) {
            list.unwatched(LONGEST_NAP);
        }
    }
}

impl Run {
    /// Tells the stream of the relays that have ended. Each word is written once, since the next
    /// order may have it as soon as the stream has seen the last.
    fn pass_on(&mut self) -> bool {
        let (mut gates, mut moved) = (self.order.gates(), false);
        for relay in &mut self.relays {
            let gate = gates.next();
            if relay.take_if(|it| it.is_done()).is_some() {
                gate.into_iter().for_each(|gate| gate.open());
                moved = true;
            }
        }
        if !self.is_relayed && self.relays.iter().all(Option::is_none) {
            self.is_relayed = true;
            self.order.workspace.iter().for_each(|it| it.head().relayed.store(1, Release));
        }
        moved
    }

    /// After a failure a device's stream needs nothing more, but a host's library may still be
    /// using the caller's buffers.
    fn is_over(&self, has_failed: bool) -> bool {
        let has_ended =
            self.order.workspace.as_ref().is_none_or(|it| it.head().ended.load(Acquire) != 0);
        let is_on_device = self.order.completion.is_none();
        self.is_relayed && (has_ended || self.is_followed || (has_failed && is_on_device))
    }

    /// Fails the communicator if the library has, or if the wait for the acts is in vain.
    fn look(&mut self, post: &Post, gap: Duration) {
        let (order, membership) = (&self.order, post.membership());
        if order.workspace.is_none() || self.is_followed {
            return;
        }
        post.library()
            .and_then(|it| it.island.check().err())
            .into_iter()
            .for_each(|it| post.complain(it));
        if let Some((error, _)) = post.complaint.get().filter(|it| it.1.elapsed() > BETTER_NEWS) {
            post.break_down(error);
        }
        let words = order.gates().flat_map(|gate| [&gate.filled, &gate.ready]);
        let progress = words.fold(0, |sum: u64, word| sum.wrapping_add(word.load(Relaxed)));
        let is_waiting = self.is_relayed || order.gates().any(|gate| gate.is_starved.load(Relaxed));
        let is_stuck = std::mem::replace(&mut self.progress, progress) == progress && is_waiting;
        self.waited = if is_stuck { self.waited + gap } else { Duration::ZERO };
        if self.waited < BETTER_NEWS {
            return;
        }
        let plan = order.jobs[0].plan.fingerprint;
        let latest = membership.station().log(membership.host_plane()).calls().first().copied();
        let call = latest.filter(|it| it.signature() == plan.signature()).unwrap_or(plan);
        for &partner in &order.partners {
            if membership.is_remote(partner) {
                membership.endpoint.inquire(partner, AFTER_DEPARTURE / 4);
            }
            if let Some(cause) =
                membership.departure_of(partner).filter(|_| self.waited > AFTER_DEPARTURE)
            {
                membership.fail(membership.report(cause, partner, call));
            }
        }
        if self.waited > membership.settings.timeout {
            let culprit = if let [only] = order.partners[..] { only } else { membership.rank };
            let what = post.library().map_or("the device's stream", |it| &it.description);
            let detail = format!(
                "{what} has not done its part; see whether the ranks of its island make their sends \
                 and collectives in orders that it allows, or raise UNISONO_TIMEOUT if it is only slow"
            );
            membership.fail(Report { detail, ..membership.report(Cause::Timeout, culprit, call) });
        }
    }
}
