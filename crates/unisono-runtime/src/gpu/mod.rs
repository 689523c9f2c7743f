//! The GPU executor. On one host, kernels interpret the same Programs as the host does. Across
//! hosts, or beside CPU ranks, a proxy runs the Program and a kernel performs its moves.

mod arenas;
mod heat;
mod launches;
mod layout;
mod planner;
mod proxy;
mod resources;
mod signals;
mod tiling;
mod transfers;
mod turns;
mod watchdog;

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use unisono_device::kernel::{Kernels, MoveLauncher};
use unisono_device::{Device, Memory, Stream};
use unisono_observe::{Trace, log};
use unisono_transport::Rendezvous;
use unisono_types::Result;

use self::launches::Launches;
use self::planner::Planner;
use self::proxy::{Dispatcher, Order, Proxy};
use self::resources::Resources;
use self::signals::Signalling;
pub(crate) use self::turns::Turns;
use crate::host::Detour;
use crate::membership::Presence;
use crate::memory::Registry;
use crate::{Call, Choice, Region};

pub(crate) struct GpuExecutor {
    device: Device,
    way: Way,
    pub(crate) footing: Footing,
    signalling: Signalling,
}

/// What any work on a stream needs, whichever way calls take.
pub(crate) struct Footing {
    pub(crate) turns: Arc<Turns>,
    kernels: Arc<Kernels>,
    /// Where the GPU sees the board.
    board: u64,
    /// What a graph must keep alive.
    anchor: Resource,
}

pub(crate) type Resource = Arc<dyn Any + Send + Sync>;

enum Way {
    Kernels(Arc<Resources>, RefCell<Planner>),
    Proxied(RefCell<Dispatcher>),
}

/// Planned calls for one stream.
pub(crate) struct Batch {
    work: Work,
    stream: Stream,
    /// What a graph must keep alive.
    needs: SmallVec<[Resource; 4]>,
    last_choice: Option<Choice>,
}

enum Work {
    Kernels(Launches),
    Proxied(Arc<Proxy>, Arc<Order>),
}

impl GpuExecutor {
    pub(crate) fn new(
        presence: &Arc<Presence>,
        meeting: &Rendezvous,
        device: Device,
    ) -> Result<Self> {
        let (rank, ordinal) = (presence.0.rank, device.ordinal());
        let way = if presence.0.is_proxied() {
            log!(Gpu, Info, "rank {rank} has GPU {ordinal}, and reaches its peers through a proxy");
            Way::Proxied(meeting.agree(Dispatcher::new(presence, &device))?.into())
        } else {
            let resources = Resources::new(presence, meeting, device.clone())?;
            let (fabric, blocks) = (resources.fabric, resources.layout.blocks);
            log!(
                Gpu,
                Info,
                "rank {rank} has GPU {ordinal}, and up to {blocks} blocks ({fabric:?})"
            );
            Way::Kernels(Arc::new(resources), RefCell::default())
        };
        let footing = match &way {
            Way::Kernels(resources, _) => resources.footing(),
            Way::Proxied(dispatcher) => dispatcher.borrow().footing(),
        };
        Ok(Self { device, way, footing, signalling: Signalling::default() })
    }

    /// Has the proxy, if there is one, run calls on host buffers too.
    pub(crate) fn detour(&self) -> Option<Detour> {
        let Way::Proxied(dispatcher) = &self.way else { return None };
        let proxy = dispatcher.borrow().proxy.clone();
        Some(Box::new(move |batch| proxy.take_on(batch)))
    }

    pub(crate) fn forget_plans(&self) {
        if let Way::Proxied(dispatcher) = &self.way {
            dispatcher.borrow_mut().planner.forget();
        }
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn device_bytes(&self) -> usize {
        match &self.way {
            Way::Kernels(resources, _) => resources.device_bytes,
            Way::Proxied(_) => MoveLauncher::DEVICE_BYTES,
        }
    }

    /// The table in which kernels look up their peers' registered memory, if they ever read that.
    pub(crate) fn loans(&self) -> Option<Arc<Memory>> {
        let Way::Kernels(resources, _) = &self.way else { return None };
        Some(resources.loans.clone())
    }

    pub(crate) fn plan(
        &self,
        calls: &[Call],
        stream: &Stream,
        registry: &Registry,
    ) -> Result<Batch> {
        let mut needs: SmallVec<[Resource; 4]> = smallvec![self.footing.anchor.clone()];
        let (work, last_choice) = match &self.way {
            Way::Kernels(resources, planner) => {
                let lend = |region: &Region| {
                    let (shift, registered) = registry.loan_of(region)?;
                    needs.push(registered as Resource);
                    Some(shift)
                };
                let (launches, choice) =
                    Launches::plan(resources, &mut planner.borrow_mut(), calls, lend)?;
                (Work::Kernels(launches), choice)
            }
            Way::Proxied(dispatcher) => {
                let dispatcher = &mut *dispatcher.borrow_mut();
                let order = Arc::new(dispatcher.plan(calls)?);
                needs.push(order.clone());
                (Work::Proxied(dispatcher.proxy.clone(), order.clone()), order.last_choice())
            }
        };
        needs.extend(allocations(calls));
        Ok(Batch { work, stream: stream.clone(), needs, last_choice })
    }
}

/// Those of the calls' buffers that are ours.
pub(crate) fn allocations(calls: &[Call]) -> impl Iterator<Item = Resource> {
    let regions = calls.iter().flat_map(|call| [&call.input, &call.output]);
    regions.filter_map(|it| Some(it.device.as_ref()?.owner.clone()? as Resource))
}

impl Batch {
    pub(crate) fn stream(&self) -> &Stream {
        &self.stream
    }

    pub(crate) fn last_choice(&self) -> Option<Choice> {
        self.last_choice
    }

    /// Its parts that can be enqueued one by one.
    pub(crate) fn steps(&self) -> usize {
        match &self.work {
            Work::Kernels(launches) => launches.steps(),
            Work::Proxied(..) => 1,
        }
    }

    /// # Safety
    /// As for [`Self::enqueue_steps`].
    pub(crate) unsafe fn enqueue(&self) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.enqueue_steps(0..self.steps()) }
    }

    /// # Safety
    /// The buffers must be valid for as long as the stream, or a graph made from it, uses them.
    pub(crate) unsafe fn enqueue_steps(&self, mut steps: Range<usize>) -> Result<()> {
        let (stream, turns) = (&self.stream, self.turns());
        let needs = if steps.start == 0 { &self.needs[..] } else { &[] };
        let traced = turns.membership.trace.as_ref().map(|trace| (trace, Trace::now()));
        // SAFETY: the caller's contract, and the baton keeps the kernels apart.
        let launch = |step| unsafe {
            match &self.work {
                Work::Kernels(launches) => launches.launch_step(stream, step),
                Work::Proxied(proxy, order) => proxy.launch(stream, order),
            }
        };
        let outcome = turns.take(stream, needs, || steps.try_for_each(launch));
        if let (Some((trace, start)), Some(choice)) = (traced, self.last_choice) {
            trace.span(0, "launch", format_args!("enqueue on the GPU, by {choice}"), start);
        }
        outcome
    }

    fn turns(&self) -> &Arc<Turns> {
        match &self.work {
            Work::Kernels(launches) => &launches.resources.turns,
            Work::Proxied(proxy, _) => &proxy.turns,
        }
    }
}
