//! Work on a communicator that is no call on its buffers, and that may wait for other ranks. It runs
//! in the background if the communicator is non-blocking, and beside the others of its group.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, mpsc};
use std::thread::Builder;

use unisono_types::Error;

use crate::handle::Handle;
use crate::profile::Profile;
use crate::rank::Token;
use crate::status::{Failure, Outcome, contain};
use crate::{group, lock};

pub(crate) struct Chore {
    /// Whose it is. That one's chores run in order, and it says whether they are waited for.
    owner: Arc<Profile>,
    was_revoked: bool,
    newborn: Option<Newborn>,
    /// As [`Newborn::variable`], for each window or primitive that it makes.
    opened: Vec<usize>,
    work: Box<dyn FnOnce() -> Outcome + Send>,
}

/// The communicator that a chore makes.
struct Newborn {
    handle: Handle,
    profile: Arc<Profile>,
    /// The address of the caller's variable, which is cleared if a chore that is waited for fails.
    variable: usize,
}

/// Counts a chore as under way on a communicator.
struct Busy(Arc<Profile>);

impl Chore {
    pub(crate) fn new(
        owner: Arc<Profile>,
        work: impl FnOnce() -> Outcome + Send + 'static,
    ) -> Self {
        let was_revoked = owner.is_revoked.load(Relaxed);
        Self { owner, was_revoked, newborn: None, opened: Vec::new(), work: Box::new(work) }
    }

    /// Hands `handle`, which the chore is to fill, to the caller.
    ///
    /// # Safety
    /// `variable` must be valid until the caller's function, or its group, has ended.
    pub(crate) unsafe fn bearing(mut self, handle: Handle, variable: *mut Handle) -> Outcome<Self> {
        // SAFETY: the caller's contract.
        unsafe { variable.write(handle) };
        let (profile, variable) = (handle.profile()?, variable.expose_provenance());
        self.newborn = Some(Newborn { handle, profile, variable });
        Ok(self)
    }

    /// Hands the `token` of a window or primitive that it is to make to the caller.
    ///
    /// # Safety
    /// As for [`Self::bearing`].
    pub(crate) unsafe fn opening(mut self, token: Token, variable: *mut Token) -> Self {
        // SAFETY: the caller's contract.
        unsafe { variable.write(token) };
        self.opened.push(variable.expose_provenance());
        self
    }

    /// Runs it, unless that is left to the end of a group.
    pub(crate) fn submit(self) -> Outcome {
        if group::is_open() {
            group::add_chore(self);
            return Ok(());
        }
        run_all(vec![self])
    }

    /// Takes back what the caller was handed, on the caller's behalf.
    pub(crate) fn cancel(self) {
        self.opened.into_iter().for_each(clear);
        self.newborn.into_iter().for_each(Newborn::disown);
    }

    fn run(self) -> Outcome {
        let Err(failure) = contain(self.work) else { return Ok(()) };
        if self.owner.options.is_blocking {
            self.newborn.into_iter().for_each(Newborn::disown);
            self.opened.into_iter().for_each(clear);
            return Err(failure);
        }
        // What the user has cut short is no failure of the owner's.
        let newborn = self.newborn.map(|it| it.profile);
        let is_abandoned = newborn.as_ref().is_some_and(|it| it.is_closed.load(Relaxed))
            || self.was_revoked != self.owner.is_revoked.load(Relaxed);
        for profile in newborn.into_iter().chain((!is_abandoned).then_some(self.owner)) {
            lock(&profile.failure).get_or_insert(failure.clone());
        }
        Err(failure)
    }
}

impl Newborn {
    fn disown(self) {
        let _ = self.handle.close();
        clear(self.variable);
    }
}

/// Makes a handle in one of the caller's variables null.
fn clear(variable: usize) {
    // SAFETY: the contract of `Chore::bearing` or `Chore::opening`; the caller is still waiting.
    unsafe { std::ptr::with_exposed_provenance_mut::<usize>(variable).write(0) };
}

impl Busy {
    fn new(profile: &Arc<Profile>) -> Self {
        profile.chores.fetch_add(1, Relaxed);
        Self(profile.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        // Pairs with the load in `Profile::is_in_progress`.
        self.0.chores.fetch_sub(1, Release);
    }
}

/// Runs each communicator's chores beside the others', since they may wait for each other.
pub(crate) fn run_all(chores: Vec<Chore>) -> Outcome {
    let mut queues: Vec<Vec<Chore>> = Vec::new();
    for chore in chores {
        match queues.iter_mut().find(|queue| Arc::ptr_eq(&queue[0].owner, &chore.owner)) {
            Some(queue) => queue.push(chore),
            None => queues.push(vec![chore]),
        }
    }
    let (is_alone, mut awaited, mut outcome) = (queues.len() == 1, Vec::new(), Ok(()));
    for queue in queues {
        let is_blocking = queue[0].owner.options.is_blocking;
        lock(&queue[0].owner.failure).take();
        let newborns = queue.iter().filter_map(|chore| Some(&chore.newborn.as_ref()?.profile));
        let busy: Vec<_> = newborns.chain([&queue[0].owner]).map(Busy::new).collect();
        let (running, ended) = mpsc::channel();
        let earlier = lock(&queue[0].owner.latest_chores).replace(ended);
        let run = move || {
            let _until_the_end = (busy, running);
            // Their thread may not even have started yet.
            earlier.into_iter().flatten().for_each(drop);
            queue.into_iter().map(Chore::run).fold(Ok(()), Outcome::and)
        };
        if is_blocking && is_alone {
            return run();
        }
        match Builder::new().name("unisono-chore".into()).spawn(run) {
            Ok(thread) if is_blocking => awaited.push(thread),
            Ok(_) => outcome = outcome.and(Err(Failure::in_progress())),
            Err(cause) => outcome = Err(Error::system("start a thread", cause).into()),
        }
    }
    let join = |thread: std::thread::JoinHandle<Outcome>| {
        thread.join().expect("chores contain their panics")
    };
    awaited.into_iter().map(join).fold(Ok(()), Outcome::and).and(outcome)
}
