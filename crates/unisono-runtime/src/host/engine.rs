//! Drives a rank's calls to their ends: one alone, or many at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use unisono_transport::{Plane, Waiter, Watchlist};
use unisono_types::{Error, ErrorKind, Fingerprint, Rank, Result};

use super::binding::{Action, Op};
use super::completion::Completion;
use super::cursor::{self, Cursor, Progress, Task};
use super::gpu_moves::{GpuMoves, Pinned};
use super::mover::Workspace;
use super::planner::{Arguments, Plan};
use super::sprint;
use super::track::Track;
use crate::Route;
use crate::failure::SharedFate;
use crate::membership::Membership;

/// A planned call.
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) plan: Arc<Plan>,
    pub(crate) arguments: Arguments,
    /// For a call on a GPU, which no other call of its route uses at the same time.
    pub(crate) landing: Option<Pinned>,
}

impl Job {
    /// Whether it takes less time than handing it to another thread would.
    pub(crate) fn is_brief(&self) -> bool {
        self.plan.binding.longest * self.plan.binding.widths[0] <= 32 << 10
    }

    pub(crate) fn tile_bytes(&self) -> usize {
        let binding = &self.plan.binding;
        binding.longest.min(binding.tile) * binding.widths[0]
    }

    /// The most sources, or targets, of any of its moves.
    pub(crate) fn most_operands(&self) -> usize {
        let count = |op: &Op| match &op.action {
            Action::Move(it) => it.sources.len().max(it.targets.len()),
            Action::Transcode(it) => it.sources.len(),
            _ => 0,
        };
        self.plan.binding.ops.iter().map(count).fold(0, usize::max)
    }

    pub(crate) fn landing_bytes(&self) -> usize {
        self.plan.binding.landing_bytes
    }

    /// Calls that give the same never run at the same time.
    pub(crate) fn lane(&self) -> usize {
        lane_index(self.arguments.route)
    }
}

/// Handed back at the end of a queued call. `None` for calls that the caller's thread drives.
pub(crate) type Tag = Option<Arc<Completion>>;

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

/// All of a rank's channels on one plane.
pub(crate) struct Engine {
    plane: Plane,
    /// Collectives first, then sends and receives for each peer; made on first use.
    lanes: Vec<Option<Box<Lane>>>,
    /// The lanes that have calls.
    busy: Vec<usize>,
    workspace: Workspace,
    last_check: Instant,
    // Last, so that the tracks go before the memory that they point into.
    membership: Arc<Membership>,
}

impl Engine {
    /// # Safety
    /// At most one for each membership and plane.
    pub(crate) unsafe fn new(
        membership: Arc<Membership>,
        plane: Plane,
        gpu: Option<GpuMoves>,
    ) -> Self {
        let lanes = (0..=2 * membership.ranks()).map(|_| None).collect();
        Self {
            plane,
            lanes,
            busy: Vec::new(),
            workspace: Workspace::new(&membership, gpu),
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
        let track = &mut lane(&mut self.lanes, membership, self.plane, arguments.route).track;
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

    /// # Safety
    /// As for [`Self::run`], which has taken the call as far as `next`.
    #[inline(never)]
    unsafe fn finish(
        &mut self,
        plan: &Plan,
        arguments: &Arguments,
        call: Fingerprint,
        next: usize,
    ) -> Result<()> {
        let membership = &*self.membership;
        let track = &mut lane(&mut self.lanes, membership, self.plane, arguments.route).track;
        let (workspace, cursor) = (&mut self.workspace, &mut Cursor::resuming(call, next));
        let mut task = Task { membership, workspace, track, plan, arguments, cursor };
        if membership.is_observed {
            task.observe_beginning();
        }
        let mut waiter = membership.waiter(self.plane);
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
                    waiter.pause(|list| task.cursor.watch(task.track, plan, list));
                }
            }
            membership.check()?;
        };
        let outcome = drive();
        drop(waiter);
        // SAFETY: the contract of `run`.
        outcome.inspect_err(|_| unsafe { self.take_buffers_back() })
    }

    /// # Safety
    /// The job's buffers must be valid until its tag is handed back.
    pub(crate) unsafe fn push(&mut self, job: Job, tag: Tag) {
        let route = job.arguments.route;
        let queue = &mut lane(&mut self.lanes, &self.membership, self.plane, route).queue;
        if queue.is_empty() {
            self.busy.push(lane_index(route));
        }
        queue.push_back(Queued { job, cursor: Cursor::default(), tag });
    }

    /// Works on the queued calls of all `engines` until they have ended.
    pub(super) fn drain(engines: &mut [&mut Self]) -> Result<()> {
        let Some((owner, plane)) = engines.first().map(|it| (it.membership.clone(), it.plane))
        else {
            return Ok(());
        };
        let (mut waiter, mut first_error) = (owner.waiter(plane), None);
        let mut fate = SharedFate::default();
        while engines.iter().any(|engine| engine.is_busy()) {
            let busy = engines.iter().filter(|engine| engine.is_busy());
            fate.share(first_error.as_ref(), busy.map(|engine| &*engine.membership));
            let mut finished =
                |_, outcome: Result<()>| first_error = first_error.take().or(outcome.err());
            let is_long = waiter.is_long();
            if engines
                .iter_mut()
                .fold(false, |moved, engine| engine.turn(is_long, &mut finished) | moved)
            {
                waiter.reset();
                continue;
            }
            waiter.pause(|list| {
                engines[0].watch(list);
                engines[1..]
                    .iter()
                    .for_each(|engine| list.include_foreign(|list| engine.watch(list)));
            });
        }
        first_error.map_or(Ok(()), Err)
    }

    /// Works a little on the queued calls, and says whether any got further or has ended.
    pub(crate) fn turn(
        &mut self,
        is_long: bool,
        finished: &mut impl FnMut(Tag, Result<()>),
    ) -> bool {
        if !self.is_busy() {
            return false;
        }
        // By the clock too, or steady traffic on one lane would hide a stall on another.
        let check = is_long || self.last_check.elapsed() > Waiter::NAP;
        if check {
            self.last_check = Instant::now();
        }
        self.advance_all(check, finished).unwrap_or_else(|error| {
            self.fail_all(&error, finished);
            true
        })
    }

    /// Adds what would let the queued calls go on.
    pub(crate) fn watch(&self, list: &mut Watchlist) {
        for lane in self.busy.iter().filter_map(|&index| self.lanes[index].as_ref()) {
            lane.queue[0].cursor.watch(&lane.track, &lane.queue[0].job.plan, list);
        }
    }

    /// Whether a send of `peer`'s has begun to arrive. No receive from it may be queued.
    pub(crate) fn has_message_from(&mut self, peer: Rank) -> bool {
        let membership = &*self.membership;
        let track = &mut lane(&mut self.lanes, membership, self.plane, Route::RecvFrom(peer)).track;
        match track.links.first() {
            Some(link) => link.receiver.peek(0).is_some(),
            None => track.open_port(membership, 0).has_message(),
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    pub(crate) fn gpu(&mut self) -> Option<&mut GpuMoves> {
        self.workspace.gpu.as_mut()
    }

    /// Gives the first call of each lane a turn, and says whether any got further.
    fn advance_all(
        &mut self,
        check: bool,
        finished: &mut impl FnMut(Tag, Result<()>),
    ) -> Result<bool> {
        let membership = &*self.membership;
        membership.check()?;
        let (mut moved, mut position) = (false, 0);
        while let Some(&index) = self.busy.get(position) {
            let Lane { track, queue } =
                &mut **self.lanes[index].as_mut().expect("a busy lane exists");
            let Queued { job: Job { plan, arguments, landing }, cursor, .. } = &mut queue[0];
            track.pinned_landing = *landing;
            let mut task =
                Task { membership, workspace: &mut self.workspace, track, plan, arguments, cursor };
            // SAFETY: the contract of `push`.
            match unsafe { task.advance(0)? } {
                Progress::Blocked(peer) if check => task.check_stall(peer)?,
                Progress::Blocked(_) => {}
                Progress::Moved => moved = true,
                Progress::Done => {
                    moved = true;
                    finished(queue.pop_front().expect("it has just run").tag, Ok(()));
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

    /// After a failure: returns when no peer can disturb this rank's buffers any more.
    ///
    /// # Safety
    /// The buffers of the unfinished calls must still be valid.
    #[cold]
    unsafe fn take_buffers_back(&mut self) {
        let membership = &*self.membership;
        for (seat, _) in membership.is_thread.iter().enumerate().filter(|(_, it)| **it) {
            membership.board().revoke_loans_to(seat);
        }
        // Retiring takes a mapping, and a lack of those may be what has failed.
        self.lanes.iter_mut().flatten().for_each(|lane| lane.track.peer_heaps.clear());
        for lane in self.lanes.iter_mut().flatten() {
            // SAFETY: the caller's contract.
            unsafe { lane.track.retire_offers(membership) };
        }
    }

    fn fail_all(&mut self, error: &Error, finished: &mut impl FnMut(Tag, Result<()>)) {
        // SAFETY: the contract of `push`, since no tag has been handed back.
        unsafe { self.take_buffers_back() };
        self.busy.clear();
        for queued in self.lanes.iter_mut().flatten().flat_map(|lane| lane.queue.drain(..)) {
            finished(queued.tag, Err(error.clone()));
        }
    }
}

#[inline]
pub(super) fn lane_index(route: Route) -> usize {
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
    plane: Plane,
    route: Route,
) -> &'a mut Lane {
    lanes[lane_index(route)].get_or_insert_with(|| {
        // SAFETY: the only engine makes one for each route, and holds the membership.
        let track = unsafe { Track::new(membership, plane, route) };
        Box::new(Lane { track, queue: VecDeque::new() })
    })
}

fn waits_for_itself(rank: Rank) -> Error {
    let message =
        format!("rank {rank} waits for itself; put a send to oneself in a group with its receive");
    Error::new(ErrorKind::Mismatch, message).blaming(rank)
}
