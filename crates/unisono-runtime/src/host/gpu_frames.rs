//! Has a GPU's resident kernel make and read a compressed call's frames.

use std::ops::Range;

use smallvec::SmallVec;
use unisono_codec::gpu::{self, Input, Job};
use unisono_device::kernel::MoveJob;
use unisono_types::{Rank, Result};

use super::cursor::Task;
use super::engine::lane_index;
use super::frames::{Frame, Source, Transcode};

impl Task<'_> {
    /// As for the host, but it only starts the work. False if the queue has no room now.
    ///
    /// # Safety
    /// Each operand must hold the tile until the queue is idle.
    pub(super) unsafe fn post_transcoding(
        &mut self,
        transcode: &Transcode,
        len: usize,
        tile: Range<usize>,
    ) -> Result<bool> {
        let (plan, track) = (self.plan, &*self.track);
        let outboxes = self.workspace.gpu.as_ref().expect("the engine has a GPU").outboxes;
        let frame = |it: Frame| gpu::Frame {
            format: &plan.formats[it.format],
            address: track.gpu_address(outboxes, it.at),
            memory: self.memory_of(it, len, tile.start) as u64,
        };
        let input = |source: &Source| match *source {
            Source::Raw(operand) => Input::Raw(track.gpu_operand(outboxes, &operand)),
            Source::Frame(it, _) => Input::Frame(frame(it)),
        };
        let inputs: SmallVec<[_; 16]> = transcode.sources.iter().map(input).collect();
        let targets: SmallVec<[_; 4]> =
            transcode.targets.iter().map(|it| track.gpu_operand(outboxes, it)).collect();
        let copies: SmallVec<[_; 4]> =
            transcode.copies.iter().map(|&at| track.gpu_address(outboxes, at)).collect();
        let job = MoveJob::Transcode(Job {
            data_type: plan.formats.data_type,
            operator: plan.fingerprint.signature().expect("a plan is for a call").operator,
            ranks: self.membership.ranks(),
            scalar: self.arguments.scalar,
            is_scalar_address: self.arguments.is_scalar_address,
            completes: transcode.completes,
            salt: self.salt(),
            tag: self.tag(),
            len: tile.len(),
            inputs: &inputs,
            output: transcode.made.map(frame),
            targets: &targets,
        });
        let copy =
            transcode.copied().map(frame).map(|gpu::Frame { format, address: source, .. }| {
                let (targets, bytes) = (&copies[..], format.bytes(tile.len()));
                if format.varies {
                    MoveJob::CopyFrame { source, targets, bytes }
                } else {
                    MoveJob::Copy { source, targets, bytes }
                }
            });

        let queue = &mut self.workspace.gpu.as_mut().expect("the engine has a GPU").queue;
        // SAFETY: the caller's contract, and the binding has made room for frames and memories.
        unsafe {
            if !queue.post(&job) {
                return Ok(false);
            }
            // The first must not be posted twice, and the kernel is making room.
            while copy.is_some_and(|copy| !queue.post(&copy)) {
                self.membership.check()?;
            }
        }
        Ok(true)
    }

    /// Once the queue is idle: fails if the latest transcoding has, whose sources had these senders.
    pub(super) fn inspect_transcoding(&self, senders: &[Option<Rank>]) -> Result<()> {
        let damage = self.workspace.gpu.as_ref().and_then(|gpu| gpu.queue.damage());
        // Only the first is reported, so one of another call may hide one of this.
        damage.map_or(Ok(()), |damage| {
            let input = damage.input.filter(|_| damage.tag == self.tag());
            Err(self.refuse(input.and_then(|it| *senders.get(it)?), damage.error))
        })
    }

    fn tag(&self) -> u16 {
        lane_index(self.arguments.route) as u16
    }
}
