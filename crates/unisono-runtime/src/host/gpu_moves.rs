//! Has a GPU's resident kernel perform the moves of a Program whose buffers are on that GPU.

use std::sync::Arc;

use unisono_device::kernel::{MoveJob, MoveOperand, MoveQueue};
use unisono_transport::GpuPool;

use super::binding::{At, BoundMove, Operand, base};
use super::cursor::Task;
use super::planner::Arguments;
use super::track::Track;

/// Pinned memory, as the host and the GPU address it.
#[derive(Clone, Copy)]
pub(crate) struct Pinned {
    pub(crate) host: usize,
    pub(crate) device: u64,
}

impl Pinned {
    fn translate(self, address: usize) -> u64 {
        self.device.wrapping_add(address.wrapping_sub(self.host) as u64)
    }
}

pub(crate) struct GpuMoves {
    pub(crate) queue: MoveQueue,
    /// The staging memory of all ranks of the host.
    pub(super) outboxes: Pinned,
    /// Where the NICs can reach.
    pool: Option<Arc<GpuPool>>,
    operands: Vec<MoveOperand>,
    addresses: Vec<u64>,
}

impl GpuMoves {
    pub(crate) fn new(queue: MoveQueue, outboxes: Pinned, pool: Option<Arc<GpuPool>>) -> Self {
        Self { queue, outboxes, pool, operands: Vec::new(), addresses: Vec::new() }
    }
}

impl Track {
    /// Where the GPU finds it, given the staging memory of the host.
    pub(super) fn gpu_address(&self, outboxes: Pinned, at: At) -> u64 {
        let address = self.address(at).addr();
        match (at.base, self.pinned_landing) {
            (base, _) if base::BUFFERS.contains(&base) => address as u64,
            (base::LANDING, Some(landing)) => landing.translate(address),
            (base::TILES, Some(landing)) => {
                self.tiles.address(at).unwrap_or(landing.translate(address))
            }
            _ => outboxes.translate(address),
        }
    }

    pub(super) fn gpu_operand(&self, outboxes: Pinned, operand: &Operand) -> MoveOperand {
        let Operand { at, wide, scaled, .. } = *operand;
        MoveOperand { address: self.gpu_address(outboxes, at), wide, scaled }
    }
}

impl Task<'_> {
    /// Whether a move is unfinished, so that no memory may be sent, released or overwritten yet.
    #[inline(always)]
    pub(super) fn is_gpu_busy(&mut self) -> bool {
        self.workspace.gpu.as_mut().is_some_and(|gpu| !gpu.queue.is_idle())
    }

    /// False if the queue has no room now.
    ///
    /// # Safety
    /// Each operand must hold `len` elements until the move is complete.
    pub(super) unsafe fn post_to_gpu(&mut self, movement: &BoundMove, len: usize) -> bool {
        let gpu = self.workspace.gpu.as_mut().expect("the engine has a GPU");
        if let Some(pool) = gpu.pool.as_ref().filter(|_| len > 0) {
            self.track.claim_tiles(pool, movement);
        }
        let track = &*self.track;
        let resolve = |operand: &Operand| track.gpu_operand(gpu.outboxes, operand);
        gpu.operands.clear();
        // The kernel aligns its accesses to the first target, and the pinned ones come last.
        gpu.operands
            .extend(movement.sources.iter().chain(movement.targets.iter().rev()).map(resolve));
        let (sources, targets) = gpu.operands.split_at(movement.sources.len());
        let job = if movement.is_copy {
            gpu.addresses.clear();
            gpu.addresses.extend(targets.iter().map(|target| target.address));
            let bytes = len * self.plan.binding.widths[usize::from(sources[0].wide)];
            MoveJob::Copy { source: sources[0].address, targets: &gpu.addresses, bytes }
        } else {
            let call = self.plan.fingerprint.signature().expect("a plan is for a call");
            let (data_type, operator, completes) =
                (call.data_type, call.operator, movement.completes);
            let (ranks, &Arguments { scalar, is_scalar_address, .. }) =
                (self.membership.ranks(), self.arguments);
            MoveJob::Fold {
                data_type,
                operator,
                ranks,
                scalar,
                is_scalar_address,
                completes,
                len,
                sources,
                targets,
            }
        };
        // SAFETY: the caller's contract.
        let is_posted = unsafe { gpu.queue.post(&job) };
        if is_posted {
            self.track.tiles.forget_sources();
        }
        is_posted
    }
}
