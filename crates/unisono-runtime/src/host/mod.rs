//! The host executor. The caller's thread runs blocking calls itself; a background thread takes
//! over the engine for as long as non-blocking ones are unfinished.

mod binding;
mod completion;
mod cursor;
mod engine;
mod mover;
mod planner;
mod shortcuts;
mod sprint;
mod staging;
mod track;

use std::cell::{Cell, UnsafeCell};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::mpsc::{self, Receiver, Sender};

use unisono_transport::Doorbell;
use unisono_types::{Error, Result};

pub(crate) use self::completion::Completion;
pub(crate) use self::engine::Job;
use self::engine::{Client, Engine, Tag};
pub(crate) use self::planner::Planner;
use self::planner::{Arguments, Plan};
pub(crate) use self::shortcuts::{Shortcuts, Summary};
use crate::membership::{Membership, Presence};

type Batch = (Vec<Job>, Arc<Completion>);

struct Shared {
    /// The background thread's while `unfinished` is not 0, and the caller's otherwise.
    engine: UnsafeCell<Engine>,
    unfinished: AtomicUsize,
    /// Batches that the background thread has not picked up.
    waiting: AtomicUsize,
    _presence: Arc<Presence>,
}

// SAFETY: `unfinished` hands the engine from one thread to the other.
unsafe impl Sync for Shared {}

/// Not `Sync`: there is one caller, which is why its hot path needs no lock.
pub(crate) struct HostExecutor {
    shared: Arc<Shared>,
    membership: Arc<Membership>,
    background: Cell<Option<Sender<Batch>>>,
}

impl HostExecutor {
    /// # Safety
    /// At most one for each membership.
    pub(crate) unsafe fn new(presence: Arc<Presence>) -> Self {
        let membership = presence.0.clone();
        // SAFETY: the caller's contract.
        let engine = UnsafeCell::new(unsafe { Engine::new(membership.clone()) });
        let shared = Arc::new(Shared {
            engine,
            unfinished: 0.into(),
            waiting: 0.into(),
            _presence: presence,
        });
        Self { shared, membership, background: Cell::new(None) }
    }

    /// # Safety
    /// The call's buffers must be valid until this returns.
    #[inline(always)]
    pub(crate) unsafe fn run(&self, plan: &Arc<Plan>, arguments: &Arguments) -> Result<()> {
        // SAFETY: the engine is ours while nothing is unfinished, and the call ends in here.
        unsafe {
            if self.is_idle() {
                return (*self.shared.engine.get()).run(plan, arguments);
            }
            self.run_all(vec![Job { plan: plan.clone(), arguments: *arguments }])
        }
    }

    /// # Safety
    /// The calls' buffers must be valid until this returns.
    pub(crate) unsafe fn run_all(&self, jobs: Vec<Job>) -> Result<()> {
        // SAFETY: as in `run`.
        unsafe {
            if !self.is_idle() {
                return self.start(jobs)?.wait();
            }
            let engine = &mut *self.shared.engine.get();
            if let [only] = &jobs[..] {
                return engine.run(&only.plan, &only.arguments);
            }
            jobs.into_iter().for_each(|job| engine.push(job, None));
            let mut caller = Caller(Ok(()));
            engine.drain(&mut caller);
            caller.0
        }
    }

    /// Runs the calls of several idle executors on this thread.
    ///
    /// # Safety
    /// The executors must be distinct, and the calls' buffers valid until this returns.
    pub(crate) unsafe fn run_together(batches: Vec<(&Self, Vec<Job>)>) -> Result<()> {
        // SAFETY: as in `run`.
        let load = |(executor, jobs): (&Self, Vec<Job>)| unsafe {
            assert!(executor.is_idle());
            let engine = &mut *executor.shared.engine.get();
            jobs.into_iter().for_each(|job| engine.push(job, None));
            engine
        };
        let mut caller = Caller(Ok(()));
        Engine::drain_together(&mut batches.into_iter().map(load).collect::<Vec<_>>(), &mut caller);
        caller.0
    }

    /// # Safety
    /// The calls' buffers must be valid until the completion is done.
    pub(crate) unsafe fn start(&self, jobs: Vec<Job>) -> Result<Arc<Completion>> {
        self.membership.check()?;
        let completion = Arc::new(Completion::new(jobs.len()));
        if jobs.is_empty() {
            return Ok(completion);
        }
        let background = self.background.take().map_or_else(|| self.spawn(), Ok)?;
        self.shared.unfinished.fetch_add(jobs.len(), Relaxed);
        self.shared.waiting.fetch_add(1, Relaxed);
        background
            .send((jobs, completion.clone()))
            .expect("the thread lives as long as its sender");
        Doorbell::ring_all([&self.membership.station().doorbell]);
        self.background.set(Some(background));
        Ok(completion)
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        // Pairs with the subtraction in `serve`.
        self.shared.unfinished.load(Acquire) == 0
    }

    fn spawn(&self) -> Result<Sender<Batch>> {
        let (sender, batches) = mpsc::channel();
        let shared = self.shared.clone();
        let thread = std::thread::Builder::new().name(format!("unisono-{}", self.membership.rank));
        let spawned = thread.spawn(move || serve(&shared, &batches));
        spawned.map(|_| sender).map_err(|cause| Error::system("start a background thread", cause))
    }
}

struct Caller(Result<()>);

impl Client for Caller {
    fn has_more(&self) -> bool {
        false
    }

    fn finished(&mut self, _: Tag, outcome: Result<()>) {
        if self.0.is_ok() {
            self.0 = outcome;
        }
    }
}

struct Background<'a> {
    shared: &'a Shared,
    finished: Vec<(Tag, Result<()>)>,
}

impl Client for Background<'_> {
    fn has_more(&self) -> bool {
        !self.finished.is_empty() || self.shared.waiting.load(Relaxed) > 0
    }

    fn finished(&mut self, tag: Tag, outcome: Result<()>) {
        self.finished.push((tag, outcome));
    }
}

/// The background thread. It outlives the communicator until its calls have ended.
fn serve(shared: &Shared, batches: &Receiver<Batch>) {
    let mut client = Background { shared, finished: Vec::new() };
    let mut held = 0;
    loop {
        let first = if held == 0 { batches.recv().ok() } else { None };
        if held == 0 && first.is_none() {
            return;
        }
        // SAFETY: this thread holds unfinished calls, so the engine is its own until they end.
        let engine = unsafe { &mut *shared.engine.get() };
        for (jobs, completion) in first.into_iter().chain(batches.try_iter()) {
            shared.waiting.fetch_sub(1, Relaxed);
            held += jobs.len();
            for job in jobs {
                // SAFETY: the contract of `start`.
                unsafe { engine.push(job, Some(completion.clone())) };
            }
        }
        engine.drain(&mut client);
        held -= client.finished.len();
        // Before anyone is told, so that their next blocking call finds the engine free.
        shared.unfinished.fetch_sub(client.finished.len(), Release);
        for (completion, outcome) in client.finished.drain(..) {
            completion.expect("background calls have completions").finish_one(outcome);
        }
    }
}
