//! The GPU executor. On one host, kernels interpret the same Programs as the host does. Across
//! hosts, or beside CPU ranks, a proxy runs the Program and a kernel performs its moves.

mod arenas;
mod heat;
mod launches;
mod layout;
mod planner;
mod proxy;
mod resources;
mod tiling;
mod transfers;
mod turns;
mod watchdog;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use unisono_device::{Device, Memory, Observer, Stream};
use unisono_observe::{Trace, log};
use unisono_transport::Rendezvous;
use unisono_types::{Error, Fingerprint, Result};

use self::launches::Launches;
use self::planner::Planner;
use self::proxy::{Dispatcher, Order, Proxy};
use self::resources::Resources;
use self::turns::Turns;
use crate::host::Detour;
use crate::membership::Presence;
use crate::{Call, Choice};

pub(crate) struct GpuExecutor {
    device: Device,
    way: Way,
}

enum Way {
    Kernels(Arc<Resources>, RefCell<Planner>),
    Proxied(RefCell<Dispatcher>),
}

/// Planned calls for one stream.
pub(crate) struct Batch {
    work: Work,
    stream: Stream,
    buffers: SmallVec<[Arc<Memory>; 2]>,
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
        Ok(Self { device, way })
    }

    /// Has the proxy, if there is one, run calls on host buffers too.
    pub(crate) fn detour(&self) -> Option<Detour> {
        let Way::Proxied(dispatcher) = &self.way else { return None };
        let proxy = dispatcher.borrow().proxy.clone();
        Some(Box::new(move |batch| proxy.take_on(batch)))
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn plan(&self, calls: &[Call], stream: &Stream) -> Result<Batch> {
        if stream.device() != self.device() {
            let (theirs, ours) = (stream.device().ordinal(), self.device().ordinal());
            let message =
                format!("the buffers are on GPU {theirs}, but the communicator is on GPU {ours}");
            return Err(Error::invalid_argument(message));
        }
        let (work, last_choice) = match &self.way {
            Way::Kernels(resources, planner) => {
                let (launches, choice) =
                    Launches::plan(resources, &mut planner.borrow_mut(), calls)?;
                (Work::Kernels(launches), choice)
            }
            Way::Proxied(dispatcher) => {
                let dispatcher = &mut *dispatcher.borrow_mut();
                let order = dispatcher.plan(calls)?;
                let choice = order.last_choice();
                (Work::Proxied(dispatcher.proxy.clone(), Arc::new(order)), choice)
            }
        };
        let regions = calls.iter().flat_map(|call| [&call.input, &call.output]);
        let buffers = regions.filter_map(|region| region.device.as_ref()?.owner.clone()).collect();
        Ok(Batch { work, stream: stream.clone(), buffers, last_choice })
    }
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
        if steps.start == 0 {
            stream.keep_alive(match &self.work {
                Work::Kernels(launches) => launches.resources.clone(),
                Work::Proxied(proxy, _) => proxy.clone(),
            });
            self.buffers.iter().for_each(|buffer| stream.keep_alive(buffer.clone()));
        }
        let traced = turns.membership.trace.as_ref().map(|trace| (trace, Trace::now()));
        // SAFETY: the caller's contract, and the baton keeps the kernels apart.
        let launch = |step| unsafe {
            match &self.work {
                Work::Kernels(launches) => launches.launch_step(stream, step),
                Work::Proxied(proxy, order) => proxy.launch(stream, order),
            }
        };
        let outcome = turns.baton.pass(stream, || steps.try_for_each(launch));
        stream.observe(&(turns.clone() as Arc<dyn Observer>));
        if let (Some((trace, start)), Some(choice)) = (traced, self.last_choice) {
            trace.span(0, "launch", format_args!("enqueue on the GPU, by {choice}"), start);
        }
        // Part of a call may be on its way, so the ranks can no longer be kept in step.
        outcome.map_err(|error| turns.membership.break_down(Fingerprint::default(), error))
    }

    fn turns(&self) -> &Arc<Turns> {
        match &self.work {
            Work::Kernels(launches) => &launches.resources.turns,
            Work::Proxied(proxy, _) => &proxy.turns,
        }
    }
}
