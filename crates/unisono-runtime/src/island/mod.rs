//! The executor of a rank whose island a library runs, or whose device cannot run our kernels.
//!
//! A call is split between two sides that keep pace through words in pinned memory. The rank's
//! stream gets all its *acts* when the call is made: copies, library calls, and waits. A thread of
//! the pool runs the *relay*, an ordinary Program on a mirror in host memory, and never calls a
//! runtime, which could block behind the stream that waits for it. For a library on the host, a
//! thread stands in for the stream.

mod equipment;
mod escort;
mod farewell;
mod order;
mod performer;
mod planner;
mod post;
mod roster;
mod script;
mod setup;
mod workspace;

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Instant;

use unisono_device::{DeviceRuntime, Marker};
use unisono_types::{Error, Result};

pub(crate) use self::equipment::Equipment;
use self::order::Order;
use self::performer::{Performer, nap};
use self::planner::Planner;
use self::post::Post;
pub(crate) use self::roster::{Candidate, Roster};
pub(crate) use self::setup::{Joined, join_libraries};
use self::workspace::Workspaces;
use crate::enqueuing::Place;
use crate::gpu::{Resource, Turns, allocations};
use crate::host::Completion;
use crate::membership::Presence;
use crate::{Call, Choice, Queue, Route, Ticket};

pub(crate) struct IslandExecutor {
    /// Taken only by `drop`.
    post: ManuallyDrop<Arc<Post>>,
    planner: RefCell<Planner>,
    workspaces: RefCell<Workspaces>,
    performer: Performer,
    /// For streams and graphs that are ours.
    turns: Arc<Turns>,
}

/// Planned calls.
pub(crate) struct Commission<'a> {
    executor: &'a IslandExecutor,
    orders: Vec<Order>,
    /// Where the buffers are on a device.
    queue: Option<Queue>,
    /// What a graph must keep alive.
    needs: Vec<Resource>,
    completion: Arc<Completion>,
    pub(crate) last_choice: Option<Choice>,
}

impl IslandExecutor {
    /// # Safety
    /// Nothing else may use the channels of the membership's calls on host buffers.
    pub(crate) unsafe fn new(
        presence: Arc<Presence>,
        device: Option<Arc<dyn DeviceRuntime>>,
        library: Option<Joined>,
    ) -> Result<Self> {
        // SAFETY: the caller's contract.
        let post = Arc::new(unsafe { Post::new(presence, library) });
        Ok(Self {
            planner: Planner::new(device.is_some()).into(),
            workspaces: Workspaces::new(device.clone()).into(),
            performer: Performer::new(device)?,
            turns: Turns::new(post.membership()),
            post: ManuallyDrop::new(post),
        })
    }

    pub(crate) fn device(&self) -> Option<&Arc<dyn DeviceRuntime>> {
        self.performer.device()
    }

    pub(crate) fn forget_plans(&self) {
        self.planner.replace(Planner::new(self.device().is_some()));
    }

    pub(crate) fn device_bytes(&self) -> usize {
        self.workspaces.borrow().device_bytes()
    }

    pub(crate) fn is_at_rest(&self) -> bool {
        self.performer.is_at_rest() && self.turns.baton.is_at_rest()
    }

    pub(crate) fn is_in_graphs(&self) -> bool {
        self.performer.is_in_graphs()
    }

    pub(crate) fn plan(&self, calls: &[Call], queue: Option<&Queue>) -> Result<Commission<'_>> {
        if queue.is_some() && self.device().is_none() {
            return Err(Error::invalid_argument(crate::communicator::NO_GPU));
        }
        let (post, planner) = (&self.post, &mut *self.planner.borrow_mut());
        let plans: Vec<_> =
            calls.iter().map(|call| planner.plan(post, call)).collect::<Result<_>>()?;
        let planned: Vec<_> = calls.iter().zip(plans.iter().map(|plan| &**plan)).collect();
        // On the host, a send must not wait in line behind a collective.
        let each = if queue.is_some() { planned.len().max(1) } else { 1 };
        let completion = Arc::new(Completion::new(planned.len().div_ceil(each)));
        let workspaces = &mut *self.workspaces.borrow_mut();
        let order = |planned| Order::new(post, planned, workspaces, completion.clone());
        Ok(Commission {
            executor: self,
            orders: planned.chunks(each).map(order).collect::<Result<_>>()?,
            queue: queue.cloned(),
            needs: allocations(calls).collect(),
            completion,
            last_choice: plans.last().map(|it| it.plan.choice),
        })
    }
}

impl Drop for IslandExecutor {
    fn drop(&mut self) {
        let workspaces = std::mem::take(self.workspaces.get_mut());
        // SAFETY: nothing uses it after this.
        self.performer.retire(unsafe { ManuallyDrop::take(&mut self.post) }, workspaces);
    }
}

impl Commission<'_> {
    pub(crate) fn is_on_device(&self) -> bool {
        self.queue.is_some()
    }

    pub(crate) fn place(&self) -> Option<Place> {
        let device = self.executor.device()?;
        Some(Place {
            device: (device.platform(), device.ordinal()),
            stream: self.queue.as_ref()?.as_raw(),
            island_job: Some(self.executor.post.membership().hash),
        })
    }

    /// Runs the calls if they are on host buffers, or enqueues them.
    ///
    /// # Safety
    /// Their buffers must be valid, and free of other use, until they have ended.
    pub(crate) unsafe fn run(self) -> Result<()> {
        let completion = self.queue.is_none().then(|| self.completion.clone());
        // SAFETY: the caller's contract.
        unsafe { self.issue()? };
        completion.map_or(Ok(()), |it| it.wait())
    }

    /// # Safety
    /// As for [`Self::run`].
    pub(crate) unsafe fn start(self) -> Result<Ticket> {
        let (executor, completion) = (self.executor, self.completion.clone());
        if let Some((device, stream)) = executor.device().zip(self.queue.as_ref().map(Queue::as_raw))
            // SAFETY: a call's stream is valid.
            && unsafe { device.is_capturing(stream)? }
        {
            return Err(Error::invalid_argument(crate::work::CAPTURED));
        }
        // SAFETY: the caller's contract.
        Ok(match unsafe { self.issue()? } {
            Some(marker) => Ticket::at(marker, executor.post.membership().clone()),
            None => Ticket::of(completion),
        })
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn issue(self) -> Result<Option<Arc<dyn Marker>>> {
        let Self { executor, orders, queue, needs, .. } = self;
        let (post, mut marker, started) = (&executor.post, None, Instant::now());
        post.membership().check()?;
        // Calls on host buffers are numbered after those on streams that were made before.
        while queue.is_none() && !executor.is_at_rest() {
            post.membership().check()?;
            nap(started);
        }
        let issue = || {
            let stream = queue.as_ref().map(Queue::as_raw);
            // SAFETY: the caller's contract.
            let issue = |_, order| unsafe { executor.performer.issue(post, order, stream) };
            orders.into_iter().try_fold(None, issue).map(|last| marker = last)
        };
        match queue.as_ref().and_then(Queue::on_gpu) {
            Some(stream) => executor.turns.take(stream, &needs, issue)?,
            None => issue()?,
        }
        Ok(marker)
    }
}

// SAFETY: a group gives each executor to one thread, while the executor's owner waits for that.
unsafe impl Send for Commission<'_> {}

/// The ranks of this rank's island that take part in `call`, in order.
fn members<'a>(post: &'a Post, call: &Call) -> std::borrow::Cow<'a, [usize]> {
    let (rank, islands) = (post.membership().rank, &post.membership().islands);
    match call.route {
        Route::Collective => islands.members(islands.host_of(rank)).into(),
        Route::SendTo(peer) => vec![rank, peer].into(),
        Route::RecvFrom(peer) => vec![peer, rank].into(),
    }
}
