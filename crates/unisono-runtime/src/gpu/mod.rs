//! The GPU executor. It enqueues kernels that interpret the same Programs as the host does.

mod arenas;
mod heat;
mod layout;
mod planner;
mod resources;
mod tiling;
mod transfers;
mod turns;
mod watchdog;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use unisono_device::kernel::abi::{Arguments, INVOCATION_BYTES, Part, THREADS};
use unisono_device::{Device, Kernel, Launch, Memory, Observer, Stream};
use unisono_transport::Rendezvous;
use unisono_types::{Error, Fingerprint, Result};

use self::planner::{Plan, Planner};
use self::resources::Resources;
use self::transfers::Wave;
use crate::membership::Presence;
use crate::{Call, Choice, Route};

pub(crate) struct GpuExecutor {
    resources: Arc<Resources>,
    planner: RefCell<Planner>,
}

/// A planned collective.
struct Job {
    plan: Arc<Plan>,
    specialised: Option<Kernel>,
    buffers: [u64; 2],
    scalar: u64,
}

/// Planned calls for one stream: the collectives in order, and then all sends and receives.
pub(crate) struct Batch {
    resources: Arc<Resources>,
    stream: Stream,
    collectives: SmallVec<[Job; 1]>,
    waves: Vec<Wave>,
    buffers: SmallVec<[Arc<Memory>; 2]>,
    last_choice: Option<Choice>,
}

impl GpuExecutor {
    pub(crate) fn new(
        presence: &Arc<Presence>,
        meeting: &Rendezvous,
        device: Device,
    ) -> Result<Self> {
        let membership = &presence.0;
        let resources = Arc::new(Resources::new(presence, meeting, device)?);
        meeting.agree(if membership.is_one_process() {
            Ok(())
        } else {
            watchdog::spawn(membership)
        })?;
        Ok(Self { resources, planner: RefCell::default() })
    }

    pub(crate) fn device(&self) -> &Device {
        &self.resources.device
    }

    pub(crate) fn plan(&self, calls: &[Call], stream: &Stream) -> Result<Batch> {
        let resources = &self.resources;
        if stream.device() != self.device() {
            let (theirs, ours) = (stream.device().ordinal(), self.device().ordinal());
            let message =
                format!("the buffers are on GPU {theirs}, but the communicator is on GPU {ours}");
            return Err(Error::invalid_argument(message));
        }
        let (mut collectives, mut transfers, mut last_choice) = (SmallVec::new(), Vec::new(), None);
        for call in calls {
            if call.route == Route::Collective {
                let plan = self.planner.borrow_mut().plan(resources, call)?;
                let specialised =
                    plan.heat.as_ref().and_then(|heat| heat.kernel(self.device())).cloned();
                last_choice = Some(Choice { specialised: specialised.is_some(), ..plan.choice });
                let buffers = [call.input.address as u64, call.output.address as u64];
                collectives.push(Job { plan, specialised, buffers, scalar: call.op.scalar_bits() });
            } else {
                let (transfer, choice) = transfers::transfer(resources, call)?;
                last_choice = Some(choice);
                transfers.push(transfer);
            }
        }
        let regions = calls.iter().flat_map(|call| [&call.input, &call.output]);
        Ok(Batch {
            resources: resources.clone(),
            stream: stream.clone(),
            collectives,
            waves: transfers::waves(resources, &transfers),
            buffers: regions.filter_map(|region| region.device.as_ref()?.owner.clone()).collect(),
            last_choice,
        })
    }
}

impl Batch {
    pub(crate) fn stream(&self) -> &Stream {
        &self.stream
    }

    pub(crate) fn last_choice(&self) -> Option<Choice> {
        self.last_choice
    }

    /// Its collectives and launches of transfers, which can be enqueued one by one.
    pub(crate) fn steps(&self) -> usize {
        self.collectives.len() + self.waves.len()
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
        let Self { resources, stream, .. } = self;
        if steps.start == 0 {
            stream.keep_alive(resources.clone());
            self.buffers.iter().for_each(|buffer| stream.keep_alive(buffer.clone()));
        }
        // SAFETY: the caller's contract.
        let outcome = resources
            .turns
            .baton
            .pass(stream, || steps.try_for_each(|step| unsafe { self.launch_step(step) }));
        stream.observe(&(resources.turns.clone() as Arc<dyn Observer>));
        // Part of a call may be on its way, so the ranks can no longer be kept in step.
        outcome.map_err(|error| resources.membership.break_down(Fingerprint::default(), error))
    }

    unsafe fn launch_step(&self, step: usize) -> Result<()> {
        const WHOLE: usize = size_of::<Arguments>();
        let kernels = &self.resources.kernels;
        if let Some(Job { plan, specialised, buffers, scalar }) = self.collectives.get(step) {
            let kernel = specialised.as_ref().unwrap_or(kernels.collective(plan.element));
            let size = if specialised.is_some() { INVOCATION_BYTES } else { WHOLE };
            let mut arguments = plan.arguments;
            (arguments.call.buffers, arguments.call.scalar) = (*buffers, *scalar);
            return plan.parts.iter().try_for_each(|&part| {
                arguments.part = part;
                // SAFETY: the caller's contract.
                unsafe { self.launch(kernel, plan.blocks, &arguments, size) }
            });
        }
        let Wave { ref arguments, blocks, awaited } = self.waves[step - self.collectives.len()];
        // SAFETY: the caller's contract.
        unsafe {
            if awaited != 0 {
                let part = Part { awaited, ..Part::default() };
                self.launch(kernels.transfers(), 1, &Arguments { part, ..*arguments }, WHOLE)?;
            }
            self.launch(kernels.transfers(), blocks, arguments, WHOLE)
        }
    }

    /// Launches a kernel on the first `size` bytes of `arguments`, and then has the stream wait for
    /// the peers that the kernel announces.
    unsafe fn launch(
        &self,
        kernel: &Kernel,
        blocks: u32,
        arguments: &Arguments,
        size: usize,
    ) -> Result<()> {
        let Arguments { setup, part, .. } = arguments;
        let overlap_previous = setup.sliced_peers == 0;
        let launch = Launch { blocks, threads: THREADS as u32, shared_bytes: 0, overlap_previous };
        // SAFETY: the resources' memory is not freed while any stream has work.
        unsafe { kernel.launch(&self.stream, &launch, &bytemuck::bytes_of(arguments)[..size])? };
        if part.awaited == 0 {
            return Ok(());
        }
        let peers = (0..setup.ranks).filter(|peer| part.awaited >> peer & 1 == 1);
        let counter =
            |peer| setup.channels.arrivals + u64::from(4 * (setup.rank * setup.ranks + peer));
        let arrivals: SmallVec<[_; 8]> = peers.map(|peer| (counter(peer), 1)).collect();
        // SAFETY: as above, and the watchdog releases the wait after a failure.
        unsafe { self.stream.wait_until_at_least(&arrivals) }
    }
}
