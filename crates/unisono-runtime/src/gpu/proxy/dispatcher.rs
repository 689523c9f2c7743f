//! The caller's side of a proxy: it sets one up, and plans its orders.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use unisono_device::kernel::{CodingMover, Kernels, MAX_MOVE_BLOCKS, MAX_MOVE_OPERANDS, MoveQueue};
use unisono_device::{Device, Memory, PinnedMemory};
use unisono_transport::{GpuMemory, Station};
use unisono_types::{Error, Result};

use super::{Order, Proxy};
use crate::Call;
use crate::gpu::Footing;
use crate::gpu::arenas::pin;
use crate::gpu::turns::Turns;
use crate::host::{Engine, GpuMoves, Job, Pinned, Planner};
use crate::membership::Presence;

/// Enough to fill the bus; the rest of the GPU is left to the user's kernels.
const DEFAULT_BLOCKS: usize = 8;
/// A tile of less is not worth sharing out.
const BYTES_PER_BLOCK: usize = 32 << 10;

pub(in crate::gpu) struct Dispatcher {
    pub(in crate::gpu) proxy: Arc<Proxy>,
    device: Device,
    pub(in crate::gpu) device_bytes: usize,
    kernels: Arc<Kernels>,
    pub(in crate::gpu) planner: Planner,
    /// By lane. Orders keep the smaller ones that they were planned with.
    landings: FxHashMap<usize, Arc<PinnedMemory>>,
}

impl Dispatcher {
    pub(in crate::gpu) fn new(
        presence: &Arc<Presence>,
        device: &Device,
        turns: Arc<Turns>,
    ) -> Result<Self> {
        let (membership, plane) = (&presence.0, presence.0.proxy_plane());
        let kernels = Kernels::of(device, Station::DEVICE_LAYOUT)?;
        let board = pin(device, membership.region.map_board()?)?;
        let (outboxes, host) = membership.region.map_outboxes(plane)?;
        let outboxes = pin(device, outboxes)?;
        let (formats, stream) = (membership.compression.gpu_formats(), device.stream()?);
        let (launcher, queue) = match formats.is_empty() {
            true => MoveQueue::new(device, &stream, &kernels, board.address())?,
            false => MoveQueue::with_codecs(
                device,
                &stream,
                &CodingMover::of(device, &formats)?,
                board.address(),
            )?,
        };
        let pool = membership.endpoint.open_gpu_pool(|bytes| allocate_for_nics(device, bytes))?;
        let device_bytes = launcher.device_bytes() + pool.as_ref().map_or(0, |it| it.bytes());
        let moves = GpuMoves::new(
            queue,
            Pinned { host: host.addr().get(), device: outboxes.address() },
            pool,
        );
        let proxy = Proxy {
            launcher,
            // SAFETY: a membership has one GPU executor, and that has one proxy.
            engine: unsafe { Engine::new(membership.clone(), plane, Some(moves)) }.into(),
            expected: 0.into(),
            on_host: Default::default(),
            enqueued: Default::default(),
            turns,
            pinned: [board, outboxes],
            presence: presence.clone(),
        };
        let planner = Planner::new(membership, true);
        Ok(Self {
            proxy: Arc::new(proxy),
            device: device.clone(),
            device_bytes,
            kernels,
            planner,
            landings: FxHashMap::default(),
        })
    }

    pub(in crate::gpu) fn footing(&self) -> Footing {
        let (turns, board) = (self.proxy.turns.clone(), self.proxy.pinned[0].address());
        Footing { turns, kernels: self.kernels.clone(), board, anchor: self.proxy.clone() }
    }

    pub(in crate::gpu) fn plan(&mut self, calls: &[Call]) -> Result<Order> {
        let membership = self.proxy.presence.0.clone();
        let (mut jobs, mut landings) = (Vec::new(), Vec::new());
        for call in calls {
            let arguments = self.planner.arguments(call);
            let mut job = Job {
                plan: self.planner.plan(&membership, call, &arguments)?,
                arguments,
                landing: None,
            };
            // A step has a few targets besides its sources.
            let most = if call.treatment.is_coded() {
                unisono_codec::gpu::MAX_OPERANDS - 8
            } else {
                MAX_MOVE_OPERANDS
            };
            if job.most_operands() > most {
                let choice = job.plan.choice;
                return Err(Error::unsupported(format!(
                    "{choice} would fold more than {most} ranks at once, which a GPU cannot; drop UNISONO_REDUCTION or UNISONO_ALGORITHM"
                )));
            }
            let landing = self.landing(&job)?;
            job.landing = Some(Pinned {
                host: landing.words().as_ptr().expose_provenance(),
                device: landing.address(),
            });
            landings.push(landing);
            jobs.push(job);
        }
        let most =
            membership.settings.gpu_blocks.unwrap_or(DEFAULT_BLOCKS).min(MAX_MOVE_BLOCKS as usize);
        let tile = jobs.iter().map(Job::tile_bytes).max().unwrap_or(0);
        let blocks = tile.div_ceil(BYTES_PER_BLOCK).clamp(1, most) as u32;
        Ok(Order { jobs, blocks, is_served: false.into(), _landings: landings })
    }

    fn landing(&mut self, job: &Job) -> Result<Arc<PinnedMemory>> {
        let words = job.landing_bytes().max(64 << 10).next_power_of_two() / size_of::<u64>();
        if self.landings.get(&job.lane()).is_none_or(|landing| landing.words().len() < words) {
            self.landings
                .insert(job.lane(), Arc::new(PinnedMemory::allocate(&self.device, words)?));
        }
        Ok(self.landings[&job.lane()].clone())
    }
}

fn allocate_for_nics(device: &Device, bytes: usize) -> Result<GpuMemory> {
    let memory = Memory::allocate(device, bytes + GpuMemory::PAGE)?;
    let address = memory.address().next_multiple_of(GpuMemory::PAGE as u64);
    let dma_buf = memory.export_dma_buf(address, bytes);
    Ok(GpuMemory { address, dma_buf, owner: Box::new(memory) })
}
