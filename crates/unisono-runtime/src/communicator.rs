//! One rank's handle on its job.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use unisono_device::Device;
use unisono_transport::{SharedAllocation, UniqueId};
use unisono_types::{Collective, DataType, Error, Op, Rank, Result};

use crate::gpu::GpuExecutor;
use crate::host::{HostExecutor, Job, Planner, Shortcuts, Summary};
use crate::membership::{Membership, Presence};
use crate::work::Work;
use crate::{Buffers, Call, Caller, Choice, Control, Prepared, Region, Request, Settings};

/// One rank of a communicator.
pub struct Communicator {
    pub(crate) membership: Arc<Membership>,
    pub(crate) host: HostExecutor,
    pub(crate) gpu: Option<GpuExecutor>,
    planner: RefCell<Planner>,
    shortcuts: RefCell<Shortcuts>,
    last_choice: Cell<Option<Choice>>,
    splits: Cell<u64>,
}

impl Communicator {
    /// Returns when all `ranks` ranks have joined with the same `id`.
    pub fn join(
        id: &UniqueId,
        rank: Rank,
        ranks: usize,
        settings: Settings,
        gpu: Option<Device>,
    ) -> Result<Self> {
        let (membership, meeting) = Membership::join(id, rank, ranks, settings, gpu.is_some())?;
        let membership = Arc::new(membership);
        let presence = Arc::new(Presence(membership.clone()));
        Ok(Self {
            gpu: gpu.map(|device| GpuExecutor::new(&presence, &meeting, device)).transpose()?,
            // SAFETY: the membership is new, and gets no other.
            host: unsafe { HostExecutor::new(presence) },
            planner: RefCell::new(Planner::new(&membership)),
            shortcuts: RefCell::default(),
            membership,
            last_choice: Cell::new(None),
            splits: Cell::new(0),
        })
    }

    /// This rank's number.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.membership.rank
    }

    /// How many ranks there are.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.membership.ranks()
    }

    /// What checks this rank's arguments.
    #[inline]
    pub fn caller(&self) -> Caller {
        Caller { rank: self.rank(), ranks: self.ranks() }
    }

    /// A handle for other threads.
    pub fn control(&self) -> Control {
        Control::new(&self.membership)
    }

    /// How the latest call was carried out.
    pub fn last_choice(&self) -> Option<Choice> {
        self.last_choice.get()
    }

    /// Host memory that peers read with no staging.
    pub fn allocate(&self, bytes: usize) -> Result<SharedAllocation> {
        self.membership.check_process()?;
        self.planner.borrow_mut().heap.allocate(&self.membership.region, bytes)
    }

    /// A communicator of the ranks that give the same `color`, ordered by `key` and then by rank.
    pub fn split(&self, color: Option<u32>, key: i64) -> Result<Option<Self>> {
        let wishes = self.all_gather_pairs([color.map_or(-1, i64::from), key])?;
        let number = self.splits.replace(self.splits.get() + 1);
        let Some(color) = color else { return Ok(None) };
        let mut members: Vec<Rank> =
            (0..self.ranks()).filter(|&rank| wishes[rank][0] == i64::from(color)).collect();
        members.sort_by_key(|&rank| wishes[rank][1]);
        let rank =
            members.iter().position(|&rank| rank == self.rank()).expect("it has its own color");
        let id = self.membership.id.derive(&format!("split {number} color {color}"));
        let gpu = self.gpu.as_ref().map(|gpu| gpu.device().clone());
        Self::join(&id, rank, members.len(), self.membership.settings.clone(), gpu).map(Some)
    }

    /// Runs a call on host buffers, or enqueues one on GPU buffers.
    ///
    /// # Safety
    /// Its buffers must be valid, and free of other use, until it has ended.
    pub unsafe fn run(&self, call: &Call) -> Result<()> {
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
        unsafe { self.prepare(std::slice::from_ref(call))?.run() }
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

    unsafe fn run_again(&self, summary: &Summary) -> Option<Result<()>> {
        let shortcuts = self.shortcuts.borrow();
        let (plan, arguments) = shortcuts.find(*summary)?;
        self.last_choice.set(Some(plan.choice));
        // SAFETY: the caller's contract.
        Some(unsafe { self.host.run(plan, &arguments) })
    }

    #[inline(never)]
    unsafe fn check_and_run(&self, request: Request) -> Result<()> {
        let summary = Summary::of(&request);
        let call = self.caller().collective(request)?;
        // SAFETY: the caller's contract.
        unsafe { self.run(&call)? };
        let planner = self.planner.borrow();
        if let Some((summary, plan)) =
            summary.and_then(|it| Some((it, planner.known(&call, &planner.arguments(&call))?)))
        {
            self.shortcuts.borrow_mut().remember(summary, &call, plan.clone());
        }
        Ok(())
    }

    /// Checks and plans calls that are to make progress together, but sends nothing.
    pub fn prepare(&self, calls: &[Call]) -> Result<Prepared<'_>> {
        self.membership.check()?;
        let stream = calls.first().and_then(Call::stream);
        if calls.iter().any(|call| call.stream() != stream) {
            return Err(Error::invalid_argument(
                "a group's buffers must all be on the host, or all on one stream",
            ));
        }
        let work = if let Some(stream) = stream {
            let gpu = self.gpu.as_ref().ok_or_else(|| {
                Error::invalid_argument(
                    "the buffers are on a GPU, but this communicator was built without one",
                )
            })?;
            let batch = gpu.plan(calls, stream)?;
            self.last_choice.set(batch.last_choice());
            Work::Gpu(batch)
        } else {
            let mut planner = self.planner.borrow_mut();
            let job = |call| {
                let arguments = planner.arguments(call);
                let plan = planner.plan(&self.membership, call, &arguments)?;
                self.last_choice.set(Some(plan.choice));
                Ok(Job { plan, arguments })
            };
            Work::Host(calls.iter().map(job).collect::<Result<_>>()?)
        };
        Ok(Prepared { communicator: self, work })
    }

    fn all_gather_pairs(&self, own: [i64; 2]) -> Result<Vec<[i64; 2]>> {
        let mut all = vec![[0; 2]; self.ranks()];
        let input = Region::host(own.as_ptr().expose_provenance(), size_of_val(&own));
        let output = Region::host(all.as_mut_ptr().expose_provenance(), size_of_val(&all[..]));
        let (item, buffers) = (DataType::I64.into(), Buffers::Two(input, output));
        let request =
            Request { collective: Collective::AllGather, item, buffers, op: Op::Sum, root: 0 };
        // SAFETY: both buffers outlive the call, which ends before it returns.
        unsafe { self.run_request(request) }.map(|()| all)
    }
}
