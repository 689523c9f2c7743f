//! The GPU executor. On one host, kernels interpret the same Programs as the host does. Across
//! hosts, beside CPU ranks and for compressed calls, a proxy runs the Program and a kernel performs its moves.

mod arenas;
mod batch;
mod heat;
mod launches;
mod layout;
mod offload;
mod oversize;
mod placement;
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
use std::sync::Arc;

use unisono_device::kernel::Kernels;
use unisono_device::{Device, Memory, Stream};
use unisono_observe::log;
use unisono_transport::Rendezvous;
use unisono_types::Result;

pub(crate) use self::batch::Batch;
use self::batch::Work;
use self::launches::Launches;
use self::planner::Planner;
use self::proxy::Dispatcher;
use self::resources::Resources;
use self::signals::Signalling;
pub(crate) use self::turns::Turns;
use crate::host::Detour;
use crate::membership::Presence;
use crate::memory::Registry;
use crate::schedules::Loaded;
use crate::{Call, Region, Route};

pub(crate) struct GpuExecutor {
    device: Device,
    /// Unless the rank needs a proxy for all its calls.
    kernels: Option<(Arc<Resources>, RefCell<Planner>)>,
    dispatcher: Option<RefCell<Dispatcher>>,
    pub(crate) footing: Footing,
    signalling: Signalling,
}

/// What any work on a stream needs, whichever way calls take.
pub(crate) struct Footing {
    pub(crate) turns: Arc<Turns>,
    kernels: Arc<Kernels>,
    /// Where the GPU sees the board.
    pub(crate) board: u64,
    /// What a graph must keep alive.
    pub(crate) anchor: Resource,
}

pub(crate) type Resource = Arc<dyn Any + Send + Sync>;

impl GpuExecutor {
    pub(crate) fn new(
        presence: &Arc<Presence>,
        meeting: &Rendezvous,
        device: Device,
    ) -> Result<Self> {
        let (rank, ordinal) = (presence.0.rank, device.ordinal());
        let (membership, mut kernels) = (&presence.0, None);
        if membership.is_proxied() {
            log!(Gpu, Info, "rank {rank} has GPU {ordinal}, and reaches its peers through a proxy");
        } else {
            let resources = Resources::new(presence, meeting, device.clone())?;
            let (fabric, blocks) = (resources.fabric, resources.layout.blocks);
            log!(
                Gpu,
                Info,
                "rank {rank} has GPU {ordinal}, and up to {blocks} blocks ({fabric:?})"
            );
            oversize::survey(&resources, meeting)?;
            kernels = Some(Arc::new(resources));
        }
        let has_oversize = membership.schedules.loaded.iter().any(Loaded::needs_proxy);
        let may_code = membership.ranks() > 1 && membership.compression.has_intra_gpu_codec();
        let turns = kernels.as_ref().map_or_else(|| Turns::new(membership), |it| it.turns.clone());
        let dispatcher = (kernels.is_none() || may_code || has_oversize)
            .then(|| meeting.agree(Dispatcher::new(presence, &device, turns)))
            .transpose()?;
        let footing = kernels
            .as_ref()
            .map(Resources::footing)
            .or(dispatcher.as_ref().map(Dispatcher::footing));
        Ok(Self {
            device,
            kernels: kernels.map(|resources| (resources, RefCell::default())),
            dispatcher: dispatcher.map(RefCell::new),
            footing: footing.expect("a rank has kernels or a proxy"),
            signalling: Signalling::default(),
        })
    }

    /// Has the proxy, if there is one, run calls on host buffers too.
    pub(crate) fn detour(&self) -> Option<Detour> {
        let proxy = self.dispatcher.as_ref()?.borrow().proxy.clone();
        Some(Box::new(move |batch| proxy.take_on(batch)))
    }

    pub(crate) fn forget_plans(&self) {
        self.dispatcher.iter().for_each(|it| it.borrow_mut().planner.forget());
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn device_bytes(&self) -> usize {
        self.kernels.as_ref().map_or(0, |(resources, _)| resources.device_bytes)
            + self.dispatcher.as_ref().map_or(0, |it| it.borrow().device_bytes)
    }

    /// The table in which kernels look up their peers' registered memory, if they ever read that.
    pub(crate) fn loans(&self) -> Option<Arc<Memory>> {
        self.kernels.as_ref().map(|(resources, _)| resources.loans.clone())
    }

    /// Whether a peer's memory may be used wherever the driver agrees to map it.
    pub(crate) fn trusts_mappings(&self) -> bool {
        self.kernels.as_ref().is_none_or(|(resources, _)| resources.trusts_mappings)
    }

    pub(crate) fn plan(
        &self,
        calls: &[Call],
        stream: &Stream,
        registry: &Registry,
    ) -> Result<Batch> {
        let mut batch = Batch::new(stream, &self.footing);
        match (&self.kernels, &self.dispatcher) {
            (Some((resources, _)), Some(_)) => {
                let is_proxied = |call: &Call| {
                    let loaded = resources.membership.schedules.serving(call);
                    is_proxied(call) || loaded.is_some_and(Loaded::needs_proxy)
                };
                // Sends come after all collectives, as they do among kernels alone.
                let mut calls = calls.to_vec();
                let is_pair = |call: &Call| call.route != Route::Collective;
                calls.sort_by_key(|call| is_pair(call).then_some(is_proxied(call)));
                let kind = |call: &Call| (is_pair(call), is_proxied(call));
                for run in calls.chunk_by(|a, b| kind(a) == kind(b)) {
                    self.add(&mut batch, run, is_proxied(&run[0]), registry)?;
                }
            }
            (kernels, _) => self.add(&mut batch, calls, kernels.is_none(), registry)?,
        }
        batch.needs.extend(allocations(calls));
        Ok(batch)
    }

    fn add(
        &self,
        batch: &mut Batch,
        calls: &[Call],
        is_proxied: bool,
        registry: &Registry,
    ) -> Result<()> {
        let (work, last_choice) = match (&self.kernels, &self.dispatcher) {
            (Some((resources, planner)), _) if !is_proxied => {
                let lend = |region: &Region| {
                    let (shift, registered) = registry.loan_of(region)?;
                    batch.needs.push(registered as Resource);
                    Some(shift)
                };
                let (launches, choice) =
                    Launches::plan(resources, &mut planner.borrow_mut(), calls, lend)?;
                (Work::Kernels(launches), choice)
            }
            (_, dispatcher) => {
                let dispatcher =
                    &mut *dispatcher.as_ref().expect("such a call has a proxy").borrow_mut();
                let (proxy, order) = (dispatcher.proxy.clone(), Arc::new(dispatcher.plan(calls)?));
                batch.needs.extend([proxy.clone() as Resource, order.clone()]);
                (Work::Proxied(proxy, order.clone()), order.last_choice())
            }
        };
        batch.push(work, last_choice);
        Ok(())
    }
}

/// Beside kernels. A group's sends must make progress together, and so share a kernel.
fn is_proxied(call: &Call) -> bool {
    call.treatment.is_coded() || call.is_among_coded_sends
}

/// Those of the calls' buffers that are ours.
pub(crate) fn allocations(calls: &[Call]) -> impl Iterator<Item = Resource> {
    let regions = calls.iter().flat_map(|call| [&call.input, &call.output]);
    regions.filter_map(|it| Some(it.device.as_ref()?.owner.clone()? as Resource))
}
