//! One rank's handle on its job.

mod running;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use unisono_device::{Device, RawStream, Stream};
use unisono_transport::{Alarm, Forwarding, Rendezvous, SharedAllocation, Source};
use unisono_types::{Error, Rank, Result};

use crate::choosing::Chooser;
use crate::gpu::GpuExecutor;
use crate::host::{HostExecutor, Planner, Shortcuts};
use crate::island::{IslandExecutor, join_libraries};
use crate::joining::Applicant;
use crate::membership::{Membership, Presence};
use crate::memory::Registry;
use crate::{Caller, Choice, Control, Queue, Settings, UniqueId};

pub(crate) const NO_GPU: &str =
    "the buffers are on a GPU, but this communicator was built without one";

/// One rank of a communicator.
pub struct Communicator {
    pub(crate) membership: Arc<Membership>,
    pub(crate) host: HostExecutor,
    pub(crate) gpu: Option<GpuExecutor>,
    /// If there is one, it makes all calls, and there is no `gpu`.
    pub(crate) island: Option<IslandExecutor>,
    device: Option<Device>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) planner: RefCell<Planner>,
    shortcuts: RefCell<Shortcuts>,
    /// If there is none, the table alone decides.
    pub(crate) chooser: Option<RefCell<Chooser>>,
    last_choice: Cell<Option<Choice>>,
    pub(crate) splits: Cell<u64>,
    /// How often each set of ranks has gone on without the others.
    pub(crate) subsets: RefCell<HashMap<Vec<Rank>, u64>>,
    pub(crate) is_shrunk: Cell<bool>,
    /// The doors of the communicators that were shrunk on the way to this one.
    pub(crate) forwardings: Vec<Forwarding>,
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
        Self::join_posted(&mut || Ok(Some(id.clone())), "", rank, ranks, settings, gpu)
    }

    /// As [`Self::join`], but it reads the id from `source` for each try, since what is posted there
    /// may be left over from an earlier job, and it gives up when `alarm` goes off.
    pub fn join_unless(
        alarm: Alarm,
        source: &mut dyn FnMut() -> Result<Option<UniqueId>>,
        (rank, ranks): (Rank, usize),
        settings: Settings,
        gpu: Option<Device>,
    ) -> Result<Self> {
        let applicant = Applicant { rank, ranks, settings, gpu, alarm: Some(alarm) };
        let source = Source { read: &mut || Ok(source()?.map(|id| id.0)), place: "the store" };
        Ok(Self::assemble(applicant, source)?.0)
    }

    /// As [`Self::join`], with an id that is read from `place` again for each try.
    pub(crate) fn join_posted(
        source: &mut dyn FnMut() -> Result<Option<UniqueId>>,
        place: &str,
        rank: Rank,
        ranks: usize,
        settings: Settings,
        gpu: Option<Device>,
    ) -> Result<Self> {
        let applicant = Applicant { rank, ranks, settings, gpu, alarm: None };
        let source = Source { read: &mut || Ok(source()?.map(|id| id.0)), place };
        Ok(Self::assemble(applicant, source)?.0)
    }

    pub(crate) fn assemble(applicant: Applicant, source: Source<'_>) -> Result<(Self, Rendezvous)> {
        let device = applicant.gpu.clone();
        let (membership, meeting, equipment) = applicant.join(source)?;
        let membership = Arc::new(membership);
        let presence = Arc::new(Presence(membership.clone()));
        let gpu = device.clone().filter(|_| equipment.is_empty());
        let gpu = gpu.map(|device| GpuExecutor::new(&presence, &meeting, device)).transpose()?;
        if gpu.is_none() && membership.is_mixed {
            meeting.agree(Ok(()))?;
        }
        let library = match membership.islands.has_libraries() {
            true => join_libraries(&membership, &meeting, &equipment)?,
            false => None,
        };
        let mut detour =
            gpu.as_ref().and_then(GpuExecutor::detour).filter(|_| membership.proxy_serves_host());
        let mut island = None;
        if !equipment.is_empty() {
            detour = Some(Box::new(|_| unreachable!("its island executor plans all its calls")));
            // SAFETY: the detour keeps the host executor off the channels.
            island =
                Some(unsafe { IslandExecutor::new(presence.clone(), equipment.device, library)? });
        }
        let mut communicator = Self {
            chooser: None,
            registry: Registry::new(&membership, gpu.as_ref()),
            gpu,
            island,
            device,
            // SAFETY: the membership is new, and gets no other. A proxy on its plane is its detour.
            host: unsafe { HostExecutor::new(presence, detour) },
            planner: RefCell::new(Planner::new(&membership, false)),
            shortcuts: RefCell::default(),
            membership,
            last_choice: Cell::new(None),
            splits: Cell::new(0),
            subsets: RefCell::default(),
            is_shrunk: Cell::new(false),
            forwardings: Vec::new(),
        };
        communicator.chooser = Chooser::new(&communicator, &meeting)?.map(RefCell::new);
        Ok((communicator, meeting))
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

    /// How many hosts there are.
    pub fn hosts(&self) -> usize {
        self.membership.hosts.count()
    }

    /// The number of each rank's island: those that a library runs, and each other host.
    pub fn islands(&self) -> Vec<usize> {
        (0..self.ranks()).map(|rank| self.membership.islands.host_of(rank)).collect()
    }

    /// Its GPU, if it has one.
    #[inline]
    pub fn device(&self) -> Option<&Device> {
        self.device.as_ref()
    }

    /// Whether it has a GPU, or another vendor's device.
    pub fn has_device(&self) -> bool {
        self.device.is_some() || self.island.as_ref().is_some_and(|it| it.device().is_some())
    }

    /// The stream with this handle, if the rank has any kind of device.
    ///
    /// # Safety
    /// It must be one of that device's, and outlive the result.
    #[inline(always)]
    pub unsafe fn queue(&self, raw: RawStream) -> Option<Queue> {
        let Some(gpu) = &self.device else {
            return self.island.as_ref()?.device().map(|_| Queue::Accelerator(raw));
        };
        // SAFETY: the caller's contract.
        Some(Queue::Gpu(unsafe {
            Stream::borrow_raw(gpu, std::ptr::with_exposed_provenance_mut(raw.0))
        }))
    }

    /// Has the further work of one of its streams wait for all that another has been given.
    pub fn order(&self, earlier: &Queue, later: &Queue) -> Result<()> {
        match (earlier, later, self.island.as_ref().and_then(IslandExecutor::device)) {
            (Queue::Gpu(earlier), Queue::Gpu(later), _) => later.follow(earlier),
            // SAFETY: the contract of `queue`.
            (.., Some(device)) => unsafe { device.mark(earlier.as_raw())?.precede(later.as_raw()) },
            _ => Err(Error::invalid_argument(NO_GPU)),
        }
    }

    /// How much of that GPU's memory it holds.
    pub fn device_bytes(&self) -> usize {
        self.gpu.as_ref().map_or(0, GpuExecutor::device_bytes)
            + self.island.as_ref().map_or(0, IslandExecutor::device_bytes)
    }

    /// What it was made with.
    pub fn settings(&self) -> &Settings {
        &self.membership.settings
    }

    /// A number that is the same on all its ranks, and differs between communicators.
    pub fn hash(&self) -> u64 {
        self.membership.hash
    }

    /// Whether all calls on streams have ended, except perhaps for those in graphs that others launch.
    pub fn is_at_rest(&self) -> bool {
        self.gpu.as_ref().is_none_or(|gpu| gpu.footing.turns.baton.is_at_rest())
            && self.island.as_ref().is_none_or(IslandExecutor::is_at_rest)
    }

    /// Whether any such graph exists.
    pub fn is_in_graphs(&self) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| gpu.footing.turns.baton.is_in_graphs())
            || self.island.as_ref().is_some_and(IslandExecutor::is_in_graphs)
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
}
