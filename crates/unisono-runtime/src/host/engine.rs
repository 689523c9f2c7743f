//! Drives a rank's calls to their ends: one alone, or many at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use unisono_transport::Waiter;
use unisono_types::{Error, ErrorKind, Fingerprint, Rank, Result};

use super::completion::Completion;
use super::cursor::{self, Cursor, Progress, Task};
use super::mover::Workspace;
use super::planner::{Arguments, Plan};
use super::sprint;
use super::track::Track;
use crate::Route;
use crate::membership::Membership;

/// A planned call.
pub(crate) struct Job {
    pub(crate) plan: Arc<Plan>,
    pub(crate) arguments: Arguments,
}

impl Job {
    /// Whether it takes less time than handing it to another thread would.
    pub(crate) fn is_brief(&self) -> bool {
        self.plan.binding.longest * self.plan.binding.widths[0] <= 32 << 10
    }
}

/// Handed back at the end of a queued call. `None` for calls that the caller's thread drives.
pub(super) type Tag = Option<Arc<Completion>>;

struct Queued {
    job: Job,
    cursor: Cursor,
    tag: Tag,
}

/// A track with the calls that wait for their turn on it.
struct Lane {
    track: Track,
    queue: VecDeque<Queued>,
}

/// All of a rank's host channels.
pub(super) struct Engine {
    /// Collectives first, then sends and receives for each peer; made on first use.
    lanes: Vec<Option<Box<Lane>>>,
    /// The lanes that have calls.
    busy: Vec<usize>,
    workspace: Workspace,
    last_check: Instant,
    // Last, so that the tracks go before the memory that they point into.
    membership: Arc<Membership>,
}

/// Where [`Engine::drain`] gets more calls, and reports the finished ones.
pub(super) trait Client {
    /// Whether new calls are waiting for the engine.
    fn has_more(&self) -> bool;
    fn finished(&mut self, tag: Tag, outcome: Result<()>);
}

impl Engine {
    /// # Safety
    /// At most one for each membership.
    pub(super) unsafe fn new(membership: Arc<Membership>) -> Self {
        let lanes = (0..=2 * membership.ranks()).map(|_| None).collect();
        Self {
            lanes,
            busy: Vec::new(),
            workspace: Workspace::default(),
            last_check: Instant::now(),
            membership,
        }
    }

    /// Runs one call while none is queued.
    ///
    /// # Safety
    /// Its buffers must be valid until this returns.
    #[inline(always)]
    pub(super) unsafe fn run(&mut self, plan: &Plan, arguments: &Arguments) -> Result<()> {
        let membership = &*self.membership;
        membership.check()?;
        let track = &mut lane(&mut self.lanes, membership, arguments.route).track;
        let call = cursor::begin(membership, track, plan, arguments)?;
        let polls = Waiter::first_polls(membership.crowded);
        // SAFETY: the caller's contract.
        unsafe {
            let sprinted = if plan.sprints {
                sprint::run(membership, track, plan, arguments, call, polls)
            } else {
                Err(0)
            };
            sprinted.or_else(|next| self.finish(plan, arguments, call, next))
        }
    }

    #[inline(never)]
    unsafe fn finish(
        &mut self,
        plan: &Plan,
        arguments: &Arguments,
        call: Fingerprint,
        next: usize,
    ) -> Result<()> {
        let membership = &*self.membership;
        self.workspace.peer_heaps.trim();
        let track = &mut lane(&mut self.lanes, membership, arguments.route).track;
        let (workspace, cursor) = (&mut self.workspace, &mut Cursor::resuming(call, next));
        let mut task = Task { membership, workspace, track, plan, arguments, cursor };
        let mut waiter = Waiter::new(&membership.station().doorbell, membership.crowded);
        let mut polls = if plan.sprints { 0 } else { Waiter::first_polls(membership.crowded) };
        let mut drive = || loop {
            // SAFETY: the contract of `run`.
            match unsafe { task.advance(std::mem::take(&mut polls))? } {
                Progress::Done => return Ok(()),
                Progress::Moved => waiter.reset(),
                Progress::Blocked(peer) if peer == membership.rank => {
                    return Err(membership.break_down(call, waits_for_itself(peer)));
                }
                Progress::Blocked(peer) => {
                    if waiter.is_long() {
                        task.check_stall(peer)?;
                    }
                    waiter.pause();
                }
            }
            membership.check()?;
        };
        drive().inspect_err(|_| revoke_loans(membership))
    }

    /// # Safety
    /// The job's buffers must be valid until its tag is handed back.
    pub(super) unsafe fn push(&mut self, job: Job, tag: Tag) {
        let route = job.arguments.route;
        if self.busy.is_empty() {
            self.workspace.peer_heaps.trim();
        }
        let queue = &mut lane(&mut self.lanes, &self.membership, route).queue;
        if queue.is_empty() {
            self.busy.push(lane_index(route));
        }
        queue.push_back(Queued { job, cursor: Cursor::default(), tag });
    }

    /// Works on the queued calls until all have ended or the client has more.
    pub(super) fn drain(&mut self, client: &mut impl Client) {
        let membership = self.membership.clone();
        let mut waiter = Waiter::new(&membership.station().doorbell, membership.crowded);
        while !self.busy.is_empty() {
            // By the clock too, or steady traffic on one lane would hide a stall on another.
            let check = waiter.is_long() || self.last_check.elapsed() > Waiter::NAP;
            if check {
                self.last_check = Instant::now();
            }
            match self.advance_all(check, client) {
                Err(error) => self.fail_all(&error, client),
                Ok(_) if client.has_more() => return,
                Ok(true) => waiter.reset(),
                Ok(false) => waiter.pause(),
            }
        }
    }

    /// Works on the queued calls of several engines in turn, until all have ended. No one doorbell
    /// speaks for all of them, so a long wait is passed in short sleeps.
    pub(super) fn drain_together(engines: &mut [&mut Self], client: &mut impl Client) {
        const YIELDS: usize = 200;
        let mut idle_turns = 0;
        while engines.iter().any(|engine| !engine.busy.is_empty()) {
            idle_turns += 1;
            let is_long = idle_turns > YIELDS;
            for engine in engines.iter_mut().filter(|engine| !engine.busy.is_empty()) {
                match engine.advance_all(is_long, client) {
                    Err(error) => engine.fail_all(&error, client),
                    Ok(true) => idle_turns = 0,
                    Ok(false) => {}
                }
            }
            match idle_turns {
                0 => {}
                1..=YIELDS => std::thread::yield_now(),
                _ => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    /// Gives the first call of each lane a turn, and says whether any got further.
    fn advance_all(&mut self, check: bool, client: &mut impl Client) -> Result<bool> {
        let membership = &*self.membership;
        membership.check()?;
        let (mut moved, mut position) = (false, 0);
        while let Some(&index) = self.busy.get(position) {
            let Lane { track, queue } =
                &mut **self.lanes[index].as_mut().expect("a busy lane exists");
            let Queued { job: Job { plan, arguments }, cursor, .. } = &mut queue[0];
            let mut task =
                Task { membership, workspace: &mut self.workspace, track, plan, arguments, cursor };
            // SAFETY: the contract of `push`.
            match unsafe { task.advance(0)? } {
                Progress::Blocked(peer) if check => task.check_stall(peer)?,
                Progress::Blocked(_) => {}
                Progress::Moved => moved = true,
                Progress::Done => {
                    moved = true;
                    client.finished(queue.pop_front().expect("it has just run").tag, Ok(()));
                }
            }
            if queue.is_empty() {
                self.busy.remove(position);
            } else {
                position += 1;
            }
        }
        Ok(moved)
    }

    fn fail_all(&mut self, error: &Error, client: &mut impl Client) {
        revoke_loans(&self.membership);
        self.busy.clear();
        for queued in self.lanes.iter_mut().flatten().flat_map(|lane| lane.queue.drain(..)) {
            client.finished(queued.tag, Err(error.clone()));
        }
    }
}

#[inline]
fn lane_index(route: Route) -> usize {
    match route {
        Route::Collective => 0,
        Route::SendTo(peer) => 2 * peer + 1,
        Route::RecvFrom(peer) => 2 * peer + 2,
    }
}

#[inline]
fn lane<'a>(
    lanes: &'a mut [Option<Box<Lane>>],
    membership: &Membership,
    route: Route,
) -> &'a mut Lane {
    lanes[lane_index(route)].get_or_insert_with(|| {
        // SAFETY: the only engine makes one for each route, and holds the membership.
        Box::new(Lane { track: unsafe { Track::new(membership, route) }, queue: VecDeque::new() })
    })
}

fn waits_for_itself(rank: Rank) -> Error {
    let message =
        format!("rank {rank} waits for itself; put a send to oneself in a group with its receive");
    Error::new(ErrorKind::Mismatch, message).blaming(rank)
}

/// After a failure: returns when no thread of this process reads this rank's buffers any more.
#[cold]
fn revoke_loans(membership: &Membership) {
    for rank in (0..membership.ranks()).filter(|&rank| membership.is_thread[rank]) {
        membership.board().revoke_loans_to(rank);
    }
}
