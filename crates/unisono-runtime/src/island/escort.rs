//! The pool's side: it runs the relays of the orders that have begun, and watches the library.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread::Thread;
use std::time::{Duration, Instant};

use unisono_transport::{Plane, Watchlist, lock};
use unisono_types::{Error, ErrorKind, Fingerprint};

use super::order::Order;
use super::post::Post;
use crate::host::Completion;
use crate::membership::Membership;
use crate::pool::Duty;

/// A stream wakes nobody when it gets further.
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// Looks at the library and the partners take system calls.
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);
/// A longer gap means that the whole process was stopped.
const LONGEST_GAP: Duration = Duration::from_millis(250);
/// Partners on other hosts are asked how they are after this long, and then as often.
const INQUIRY: Duration = Duration::from_millis(400);
/// A partner that has gone may have done its part first.
const AFTER_DEPARTURE: Duration = Duration::from_secs(2);

pub(super) struct Escort {
    post: Arc<Post>,
    runs: Vec<Run>,
    finished: Vec<Arc<Order>>,
    last_look: Instant,
}

struct Run {
    order: Arc<Order>,
    /// One for each job, until its gate has been opened.
    relays: Vec<Option<Arc<Completion>>>,
    /// How far it had come at the last look, and how long it has waited there for its acts.
    progress: u64,
    waited: Duration,
}

impl Escort {
    pub(super) fn new(post: Arc<Post>) -> Self {
        Self { post, runs: Vec::new(), finished: Vec::new(), last_look: Instant::now() }
    }
}

impl Duty for Escort {
    fn owner(&self) -> (&Arc<Membership>, Plane) {
        (self.post.membership(), self.post.membership().host_plane())
    }

    fn turn(&mut self, is_long: bool) -> bool {
        let (post, mut engine) = (&self.post, lock(&self.post.engine));
        for order in std::mem::take(&mut lock(&post.desk).arrivals) {
            let push = |job: &crate::host::Job| {
                let completion = Some(Arc::new(Completion::new(1)));
                // SAFETY: the contract of `Post::begin`.
                unsafe { engine.push(job.clone(), completion.clone()) };
                completion
            };
            let (relays, waited) = (order.jobs.iter().map(push).collect(), Duration::ZERO);
            self.runs.push(Run { order, relays, progress: 0, waited });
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
            moved = self.runs.iter_mut().fold(moved, |moved, run| run.open_gates() | moved);
            let finished = self.runs.extract_if(.., |run| run.try_to_end(post, has_failed));
            self.finished.extend(finished.map(|run| run.order));
        }
        moved |= !self.finished.is_empty();
        post.performer.get().filter(|_| moved).into_iter().for_each(Thread::unpark);
        moved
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
    /// Tells the stream of the relays that have ended.
    fn open_gates(&mut self) -> bool {
        let (mut gates, mut moved) = (self.order.gates(), false);
        for relay in &mut self.relays {
            let gate = gates.next();
            if relay.take_if(|it| it.is_done()).is_some() {
                gate.into_iter().for_each(|gate| gate.open());
                moved = true;
            }
        }
        moved
    }

    fn is_relayed(&self) -> bool {
        self.relays.iter().all(Option::is_none)
    }

    /// Lets the stream pass the order's end, once it is known how the order has gone.
    fn try_to_end(&self, post: &Post, has_failed: bool) -> bool {
        let Some(head) = self.order.workspace.as_ref().map(|it| it.head()) else {
            return self.is_relayed();
        };
        let has_ended = head.ended.load(Acquire) != 0;
        let is_over = self.is_relayed()
            && match has_failed {
                // A host's library may still be using the caller's buffers.
                true => has_ended || self.order.completion.is_none(),
                false => has_ended && post.is_library_well(),
            };
        if is_over {
            lock(&post.desk).is_staging = false;
            head.cleared.store(1, Release);
        }
        is_over
    }

    /// Fails the communicator if the library has, or if the wait for the acts is in vain.
    fn look(&mut self, post: &Post, gap: Duration) {
        let (order, membership) = (&self.order, post.membership());
        if order.workspace.is_none() || !post.is_library_well() {
            return;
        }
        let words = order.gates().flat_map(|gate| [&gate.filled, &gate.ready]);
        let progress = words.fold(0, |sum: u64, word| sum.wrapping_add(word.load(Relaxed)));
        let is_waiting =
            self.is_relayed() || order.gates().any(|gate| gate.is_starved.load(Relaxed));
        let is_stuck = std::mem::replace(&mut self.progress, progress) == progress && is_waiting;
        self.waited = if is_stuck { self.waited + gap } else { Duration::ZERO };
        for &partner in order.partners.iter().filter(|_| self.waited > INQUIRY) {
            if membership.is_remote(partner) {
                membership.endpoint.inquire(partner, INQUIRY);
            }
            if let Some(cause) =
                membership.departure_of(partner).filter(|_| self.waited > AFTER_DEPARTURE)
            {
                membership.fail(membership.report(cause, partner, Fingerprint::default()));
            }
        }
        if self.waited > membership.settings.timeout {
            post.break_down(&self.timeout(post));
        }
    }

    /// Only the library could tell which of the partners it is waiting for.
    fn timeout(&self, post: &Post) -> Error {
        let what = post.library().map_or("the device's stream", |it| &it.description);
        let call = self.order.jobs[0].plan.fingerprint.signature().expect("a plan is for a call");
        let partners =
            self.order.partners.iter().take(16).map(|rank| format!(", with rank {rank}"));
        let (partners, limit) = (String::from_iter(partners), post.membership().settings.timeout);
        let message = format!(
            "{what} has not done its part of {call} within the timeout of {}{partners}; put sends \
             and receives that depend on each other in a group, or raise UNISONO_TIMEOUT if it is only slow",
            humantime::format_duration(limit)
        );
        Error::new(ErrorKind::Timeout, message)
    }
}
