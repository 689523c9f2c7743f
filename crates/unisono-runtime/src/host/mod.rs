//! The host executor. The caller's thread runs blocking calls itself; a thread of the pool takes
//! over the engine for as long as non-blocking ones are unfinished.

mod background;
mod binder;
mod binding;
mod completion;
mod crew;
mod cursor;
mod delivery;
mod descriptor;
mod draft;
mod engine;
mod forecast;
mod frames;
mod gpu_frames;
mod gpu_moves;
mod mover;
mod observation;
mod planner;
mod ports;
mod relay;
mod shortcuts;
mod sprint;
mod staging;
mod tiles;
mod tiling;
mod track;

use std::cell::{RefCell, UnsafeCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use unisono_transport::lock;
use unisono_types::Result;

use self::background::{Background, Shared};
pub(crate) use self::completion::Completion;
pub(crate) use self::draft::Draft;
pub(crate) use self::engine::{Engine, Job};
pub use self::forecast::Forecast;
pub(crate) use self::gpu_moves::{GpuMoves, Pinned};
pub(crate) use self::planner::{Arguments, Plan, Planner};
pub(crate) use self::relay::{Gate, Harness, Token};
pub(crate) use self::shortcuts::{Shortcuts, Summary};
use crate::membership::{Membership, Presence};
use crate::pool::Worker;

/// Calls, and what is to be told of the end of each.
pub(crate) type Batch = (Vec<Job>, Arc<Completion>);
/// Takes all calls, for a rank whose channels another engine holds.
pub(crate) type Detour = Box<dyn Fn(Batch) -> Result<()> + Send>;

/// Not `Sync`: there is one caller, which is why its hot path needs no lock.
pub(crate) struct HostExecutor {
    shared: Arc<Shared>,
    /// Who has the engine, or had it last.
    worker: RefCell<Option<Arc<Worker>>>,
    presence: Arc<Presence>,
    detour: Option<Detour>,
}

impl HostExecutor {
    /// # Safety
    /// At most one for each membership, and with a detour if a proxy has the same plane.
    pub(crate) unsafe fn new(presence: Arc<Presence>, detour: Option<Detour>) -> Self {
        // SAFETY: the caller's contract.
        let engine = UnsafeCell::new(unsafe {
            Engine::new(presence.0.clone(), presence.0.host_plane(), None)
        });
        // With a detour it is never idle, which keeps every call away from this engine.
        let shared = Shared {
            engine,
            unfinished: usize::from(detour.is_some()).into(),
            waiting: Default::default(),
            membership: presence.0.clone(),
        };
        Self { shared: Arc::new(shared), worker: RefCell::default(), presence, detour }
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
            self.run_all(vec![Job { plan: plan.clone(), arguments: *arguments, landing: None }])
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
            Engine::drain(&mut [engine])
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
        Engine::drain(&mut batches.into_iter().map(load).collect::<Vec<_>>())
    }

    /// # Safety
    /// The calls' buffers must be valid until the completion is done.
    pub(crate) unsafe fn start(&self, jobs: Vec<Job>) -> Result<Arc<Completion>> {
        self.presence.0.check()?;
        let completion = Arc::new(Completion::new(jobs.len()));
        if jobs.is_empty() {
            return Ok(completion);
        }
        if let Some(detour) = &self.detour {
            return detour((jobs, completion.clone())).map(|()| completion);
        }
        let (count, mut worker) = (jobs.len(), self.worker.borrow_mut());
        // Hiring can fail, so it comes first; once there is a worker, that one will do.
        let hired = if self.is_idle() { Some(Worker::hire()?) } else { None };
        let mut waiting = lock(&self.shared.waiting);
        waiting.push((jobs, completion.clone()));
        let was_idle = self.shared.unfinished.fetch_add(count, AcqRel) == 0;
        drop(waiting);
        *worker = hired.or(worker.take());
        let worker = worker.as_ref().expect("one was hired for the first call");
        if was_idle {
            worker.assign(Box::new(Background::new(self.shared.clone(), self.presence.clone())));
        } else {
            worker.wake();
        }
        Ok(completion)
    }

    pub(crate) fn membership(&self) -> &Membership {
        &self.presence.0
    }

    /// The engine, for an owner that drives it alone.
    pub(crate) fn engine(&mut self) -> &mut Engine {
        assert!(self.is_idle());
        // SAFETY: the engine is ours while nothing is unfinished.
        unsafe { &mut *self.shared.engine.get() }
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        // Pairs with the subtraction in `Background::settle`.
        self.shared.unfinished.load(Acquire) == 0
    }
}
