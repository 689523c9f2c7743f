//! Calls on one host, whose Programs the kernels run themselves.

use std::sync::Arc;

use smallvec::SmallVec;
use unisono_device::kernel::abi::{Arguments, INVOCATION_BYTES, Part, THREADS};
use unisono_device::{Kernel, Launch, Stream};
use unisono_types::Result;

use super::planner::{Plan, Planner, lends_registered};
use super::resources::Resources;
use super::transfers::{self, Wave};
use crate::{Call, Choice, Region, Route};

/// A planned collective.
struct Job {
    plan: Arc<Plan>,
    specialised: Option<Kernel>,
    buffers: [u64; 2],
    loan_shifts: [u64; 2],
    scalar: u64,
    is_scalar_address: bool,
}

/// The collectives in order, and then all sends and receives.
pub(super) struct Launches {
    pub(super) resources: Arc<Resources>,
    collectives: SmallVec<[Job; 1]>,
    waves: Vec<Wave>,
}

impl Launches {
    /// `lend` gives the shift of a buffer that all peers have mapped. Also returns how the last
    /// call is carried out.
    pub(super) fn plan(
        resources: &Arc<Resources>,
        planner: &mut Planner,
        calls: &[Call],
        mut lend: impl FnMut(&Region) -> Option<u64>,
    ) -> Result<(Self, Option<Choice>)> {
        let (mut collectives, mut transfers, mut last_choice) = (SmallVec::new(), Vec::new(), None);
        for call in calls {
            if call.route == Route::Collective {
                let may_lend = lends_registered(resources);
                let shifts = [&call.input, &call.output].map(|it| may_lend.then(|| lend(it))?);
                let plan = planner.plan(resources, call, shifts.map(|it| it.is_some()))?;
                let specialised =
                    plan.heat.as_ref().and_then(|heat| heat.kernel(&resources.device)).cloned();
                last_choice = Some(Choice { specialised: specialised.is_some(), ..plan.choice });
                let buffers = [call.input.address as u64, call.output.address as u64];
                collectives.push(Job {
                    plan,
                    specialised,
                    buffers,
                    loan_shifts: shifts.map(Option::unwrap_or_default),
                    scalar: call.scalar(),
                    is_scalar_address: call.scalar_address.is_some(),
                });
            } else {
                let (transfer, choice) = transfers::transfer(resources, call)?;
                last_choice = Some(choice);
                transfers.push(transfer);
            }
        }
        let waves = transfers::waves(resources, &transfers);
        Ok((Self { resources: resources.clone(), collectives, waves }, last_choice))
    }

    /// Its collectives and launches of transfers, which can be enqueued one by one.
    pub(super) fn steps(&self) -> usize {
        self.collectives.len() + self.waves.len()
    }

    /// # Safety
    /// The buffers must be valid for as long as the stream, or a graph made from it, uses them.
    pub(super) unsafe fn launch_step(&self, stream: &Stream, step: usize) -> Result<()> {
        const WHOLE: usize = size_of::<Arguments>();
        let kernels = &self.resources.kernels;
        if let Some(job @ Job { plan, specialised, .. }) = self.collectives.get(step) {
            let kernel = specialised.as_ref().unwrap_or(kernels.collective(plan.element));
            let size = if specialised.is_some() { INVOCATION_BYTES } else { WHOLE };
            let mut arguments = plan.arguments;
            let call = &mut arguments.call;
            (call.buffers, call.loan_shifts) = (job.buffers, job.loan_shifts);
            (call.scalar, call.is_scalar_address) = (job.scalar, job.is_scalar_address.into());
            return plan.parts.iter().try_for_each(|&part| {
                arguments.part = part;
                // SAFETY: the caller's contract.
                unsafe { launch(stream, kernel, plan.blocks, &arguments, size) }
            });
        }
        let Wave { ref arguments, blocks, awaited } = self.waves[step - self.collectives.len()];
        // SAFETY: the caller's contract.
        unsafe {
            if awaited != 0 {
                let part = Part { awaited, ..Part::default() };
                launch(stream, kernels.transfers(), 1, &Arguments { part, ..*arguments }, WHOLE)?;
            }
            launch(stream, kernels.transfers(), blocks, arguments, WHOLE)
        }
    }
}

/// Launches a kernel on the first `size` bytes of `arguments`, and then has the stream wait for
/// the peers that the kernel announces.
unsafe fn launch(
    stream: &Stream,
    kernel: &Kernel,
    blocks: u32,
    arguments: &Arguments,
    size: usize,
) -> Result<()> {
    let Arguments { setup, part, .. } = arguments;
    let overlap_previous = setup.sliced_peers == 0;
    let launch = Launch { blocks, threads: THREADS as u32, shared_bytes: 0, overlap_previous };
    // SAFETY: the resources' memory is not freed while any stream has work.
    unsafe { kernel.launch(stream, &launch, &bytemuck::bytes_of(arguments)[..size])? };
    if part.awaited == 0 {
        return Ok(());
    }
    let peers = (0..setup.ranks).filter(|peer| part.awaited >> peer & 1 == 1);
    let counter = |peer| setup.channels.arrivals + u64::from(4 * (setup.rank * setup.ranks + peer));
    let arrivals: SmallVec<[_; 8]> = peers.map(|peer| (counter(peer), 1)).collect();
    // SAFETY: as above, and the watchdog releases the wait after a failure.
    unsafe { stream.wait_until_at_least(&arrivals) }
}
