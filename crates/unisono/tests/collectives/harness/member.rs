//! What one rank of a test works with.

use std::cell::Cell;
use std::time::Duration;

use unisono::{Communicator, CommunicatorBuilder, Pod, Result, Stream, UniqueId};
use unisono_device::RawStream;
use unisono_stand_ins::StandIn;

use super::held::Foreign;
use super::lockstep::Lockstep;
use super::{Held, Memory, Runner, Setup, difference, processes};

/// A communicator, and the means to make buffers for it.
pub(crate) struct Member {
    pub comm: Communicator,
    pub rank: usize,
    pub ranks: usize,
    /// The host of each rank.
    pub hosts: Vec<usize>,
    pub setup: Setup,
    pub stream: Option<Stream>,
    /// A device of another vendor's, with its stream.
    pub stand_in: Option<(StandIn, RawStream)>,
    buffers_made: Cell<usize>,
    pub(super) lockstep: Lockstep,
}

impl Member {
    pub(super) fn new(setup: Setup, comm: Communicator) -> Self {
        let stream = setup.gpu(comm.rank()).map(|gpu| gpu.stream().unwrap());
        let open = |platform| StandIn::open(platform, setup.stand_in_device(comm.rank())).unwrap();
        let device = setup.runner(comm.rank()).and_then(|it| it.stand_in()).map(open);
        Self {
            stand_in: device.map(|it| (it.clone(), it.stream())),
            ..Self::on(setup, comm, stream)
        }
    }

    fn on(setup: Setup, comm: Communicator, stream: Option<Stream>) -> Self {
        let (rank, ranks) = (comm.rank(), comm.ranks());
        let hosts = (0..ranks).map(|rank| setup.host_of(rank)).collect();
        Self {
            comm,
            rank,
            ranks,
            hosts,
            setup,
            stream,
            stand_in: None,
            buffers_made: Cell::new(0),
            lockstep: Lockstep::default(),
        }
    }

    /// This rank in another communicator, with the same stream.
    pub(crate) fn in_communicator(&self, comm: Communicator) -> Self {
        let member = Self::on(self.setup, comm, self.stream.clone());
        member.lockstep.is_on.set(self.lockstep.is_on.get());
        Self { stand_in: self.stand_in.clone(), ..member }
    }

    /// An id for a new job, once all ranks have come here.
    pub(crate) fn new_id(&self) -> UniqueId {
        let mut id = UniqueId::local().unwrap().to_bytes();
        self.comm.broadcast(&mut id, 0).unwrap();
        self.meet();
        UniqueId::from_bytes(&id).unwrap()
    }

    /// Runs `body` in a new job of the same ranks, which all keep until all have finished.
    pub(crate) fn in_new_job(
        &self,
        configure: impl FnOnce(CommunicatorBuilder) -> CommunicatorBuilder,
        body: impl FnOnce(&Member),
    ) {
        let (builder, id) = (configure(self.setup.builder(self.rank)), self.new_id());
        let member = self.in_communicator(builder.join(&id, self.rank, self.ranks).unwrap());
        body(&member);
        self.meet();
    }

    /// Waits on the host for all ranks.
    #[track_caller]
    pub(crate) fn meet(&self) {
        self.comm.barrier().unwrap();
    }

    /// The groups of ranks that the latest call folded first, in the order in which it folded those.
    pub(crate) fn folds(&self) -> Vec<Vec<usize>> {
        // Doubling rounds no host's result, so exact terms give it the sum of a single fold.
        let is_hierarchy = self.comm.last_algorithm().is_some_and(|it| {
            it.starts_with("hierarchical") && !it.starts_with("hierarchical-doubling")
        });
        let host = |rank: &usize| if is_hierarchy { self.hosts[*rank] } else { 0 };
        let members = |rank| (0..self.ranks).filter(|other| host(other) == host(&rank)).collect();
        let mut folds: Vec<Vec<_>> = (0..self.ranks).map(members).collect();
        folds.sort();
        folds.dedup();
        // A vendor's sum is rounded before it becomes an average, also in the only island.
        let by_vendor = matches!(self.setup.runner(0), Some(Runner::Vendor(_) | Runner::Nccl));
        folds.extend((is_hierarchy && by_vendor).then(Vec::new));
        folds
    }

    /// The ranks after and before this one, in a ring.
    pub(crate) fn neighbours(&self) -> (usize, usize) {
        ((self.rank + 1) % self.ranks, (self.rank + self.ranks - 1) % self.ranks)
    }

    pub(crate) fn zeros<T: Pod>(&self, len: usize) -> Held<T> {
        let made = self.buffers_made.replace(self.buffers_made.get() + 1);
        let shared = match self.setup.memory {
            Memory::Mixed => [true, false, made.is_multiple_of(3)][self.rank % 3],
            memory => memory == Memory::Shared,
        };
        self.together(|| match (&self.stand_in, &self.stream) {
            (Some(place), _) => Held::Foreign(Foreign::zeros(place.clone(), len)),
            (_, Some(stream)) => Held::Device(stream.zeros(len).unwrap()),
            _ if shared => Held::Shared(self.comm.allocate(len).unwrap()),
            _ => Held::Heap(vec![T::zeroed(); len]),
        })
    }

    pub(crate) fn hold<T: Pod>(&self, elements: &[T]) -> Held<T> {
        if let Some(stream) = &self.stream {
            return self.together(|| Held::Device(stream.upload(elements).unwrap()));
        }
        let mut held = self.zeros(elements.len());
        held.write(0, elements);
        held
    }

    /// How a call ended, given what it returned. On a GPU that takes waiting for the stream.
    pub(crate) fn outcome(&self, returned: Result<()>) -> Result<()> {
        if let Some((device, stream)) = &self.stand_in {
            device.synchronize(*stream);
            // Unlike `check`, it shows only what a call has found.
            return returned.and_then(|()| self.comm.group(|_| {}));
        }
        returned.and(self.stream.as_ref().map_or(Ok(()), Stream::synchronize))
    }

    #[track_caller]
    pub(crate) fn complete(&self, returned: Result<()>) {
        if let Err(error) = self.together(|| self.outcome(returned)) {
            panic!("{error:?} (latest algorithm: {:?})", self.comm.last_algorithm());
        }
    }

    /// Compares bits, and names the first wrong index.
    #[track_caller]
    pub(crate) fn expect<T: Pod>(&self, what: &str, found: &[T], expected: &[T]) {
        if let Some(difference) = difference(found, expected) {
            panic!("{what}: {difference} (latest algorithm: {:?})", self.comm.last_algorithm());
        }
    }

    /// Leaves: a thread at once, and a process by being killed while it repeats `call`.
    pub(crate) fn vanish(self, mut call: impl FnMut(&Self)) {
        if self.setup.processes {
            std::thread::spawn(|| {
                std::thread::sleep(Duration::from_millis(20));
                processes::die();
            });
            loop {
                call(&self);
            }
        }
    }
}
