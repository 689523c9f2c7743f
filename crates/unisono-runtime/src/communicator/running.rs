//! Takes a call to the executor that runs it, by the shortest way that is known for it.

use std::borrow::Cow;

use unisono_types::{Counts, Error, Result};

use super::{Communicator, NO_GPU};
use crate::gpu::GpuExecutor;
use crate::host::{Job, Summary};
use crate::island::IslandExecutor;
use crate::work::Work;
use crate::{Call, DeviceRegion, Prepared, Queue, Request};

impl Communicator {
    /// Runs a call on host buffers, or enqueues one on GPU buffers.
    ///
    /// # Safety
    /// Its buffers must be valid, and free of other use, until it has ended.
    pub unsafe fn run(&self, call: &Call) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match self.leaves_alone(call) {
                true => self.run_treated(call),
                false => self.run_treated(&self.treated_one(call.clone())?),
            }
        }
    }

    /// # Safety
    /// As for [`Self::run`].
    #[inline]
    unsafe fn run_treated(&self, call: &Call) -> Result<()> {
        if call.stream().is_none() {
            let planner = self.planner.borrow();
            let arguments = planner.arguments(call);
            if let Some(plan) = planner.known(call, &arguments) {
                self.last_choice.set(Some(plan.choice));
                // SAFETY: the caller's contract.
                return unsafe { self.host.run(plan, &arguments) };
            }
        }
        // SAFETY: the caller's contract.
        unsafe { self.prepare_treated(std::slice::from_ref(call))?.run() }
    }

    /// Checks a collective and runs it.
    ///
    /// # Safety
    /// As for [`Self::run`].
    #[inline(always)]
    pub unsafe fn run_request(&self, request: Request) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            let outcome = Summary::of(&request).and_then(|summary| self.run_again(&summary));
            outcome.unwrap_or_else(|| self.check_and_run(request))
        }
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn run_again(&self, summary: &Summary) -> Option<Result<()>> {
        let shortcuts = self.shortcuts.borrow();
        let (plan, arguments) = shortcuts.find(*summary)?;
        self.last_choice.set(Some(plan.choice));
        // SAFETY: the caller's contract.
        Some(unsafe { self.host.run(plan, &arguments) })
    }

    /// # Safety
    /// As for [`Self::run`].
    #[inline(never)]
    unsafe fn check_and_run(&self, request: Request) -> Result<()> {
        let is_watched = self.chooser.as_ref().is_some_and(|it| it.borrow().is_watching());
        let summary = Summary::of(&request).filter(|_| !is_watched);
        let call = self.treated_one(self.caller().collective(request)?)?;
        // SAFETY: the caller's contract.
        unsafe { self.run_treated(&call)? };
        let planner = self.planner.borrow();
        if let Some((summary, plan)) =
            summary.and_then(|it| Some((it, planner.known(&call, &planner.arguments(&call))?)))
        {
            self.shortcuts.borrow_mut().remember(summary, &call, plan.clone());
        }
        Ok(())
    }

    /// Makes every call be planned anew.
    pub(crate) fn forget_plans(&self) {
        self.shortcuts.take();
        self.planner.borrow_mut().forget();
        self.gpu.iter().for_each(GpuExecutor::forget_plans);
        self.island.iter().for_each(IslandExecutor::forget_plans);
    }

    pub(crate) fn plan_on_host(&self, call: &Call) -> Result<Job> {
        let mut planner = self.planner.borrow_mut();
        let arguments = planner.arguments(call);
        let plan = planner.plan(&self.membership, call, &arguments)?;
        self.last_choice.set(Some(plan.choice));
        Ok(Job { plan, arguments, landing: None })
    }

    /// Checks and plans calls that are to make progress together, but sends nothing.
    pub fn prepare(&self, calls: &[Call]) -> Result<Prepared<'_>> {
        self.prepare_treated(&self.treated(calls)?)
    }

    pub(crate) fn prepare_treated(&self, calls: &[Call]) -> Result<Prepared<'_>> {
        self.membership.check()?;
        let calls = &*with_barriers_on_accelerator(calls);
        let stream = calls.first().and_then(Call::stream);
        if calls.iter().any(|call| call.stream() != stream) {
            return Err(Error::invalid_argument(
                "a group's buffers must all be on the host, or all on one stream",
            ));
        }
        if let Some((theirs, ours)) =
            stream.and_then(Queue::on_gpu).map(|it| (it.device(), self.device()))
            && Some(theirs) != ours
        {
            let (theirs, ours) =
                (theirs.ordinal(), ours.ok_or_else(|| Error::invalid_argument(NO_GPU))?.ordinal());
            let message =
                format!("the buffers are on GPU {theirs}, but the communicator is on GPU {ours}");
            return Err(Error::invalid_argument(message));
        }
        let work = if let Some(island) = &self.island {
            let commission = island.plan(calls, stream)?;
            self.last_choice.set(commission.last_choice.or(self.last_choice.get()));
            Work::Island(commission)
        } else if let Some(stream) = stream {
            let on_gpu = self.gpu.as_ref().zip(stream.on_gpu());
            let (gpu, stream) = on_gpu.ok_or_else(|| Error::invalid_argument(NO_GPU))?;
            let batch = gpu.plan(calls, stream, &self.registry)?;
            self.last_choice.set(batch.last_choice());
            Work::Gpu(batch)
        } else {
            Work::Host(calls.iter().map(|call| self.plan_on_host(call)).collect::<Result<_>>()?)
        };
        Ok(Prepared { communicator: self, work })
    }
}

/// A barrier has no buffer that could name an accelerator's stream, so it takes its group's.
fn with_barriers_on_accelerator(calls: &[Call]) -> Cow<'_, [Call]> {
    let Some(queue @ Queue::Accelerator(_)) = calls.iter().find_map(Call::stream) else {
        return calls.into();
    };
    let mut calls = calls.to_vec();
    for call in calls.iter_mut().filter(|call| call.counts == Counts::Barrier) {
        call.input.device.get_or_insert(DeviceRegion { stream: queue.clone(), owner: None });
    }
    calls.into()
}
