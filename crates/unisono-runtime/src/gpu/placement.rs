//! Which GPUs a host's ranks are on, and what follows from that.

use serde::{Deserialize, Serialize};
use unisono_device::Device;
use unisono_device::kernel::abi;
use unisono_schedule::Protocol;
use unisono_transport::Rendezvous;
use unisono_types::{Error, Rank, Result};

use super::layout::MOST_CHANNELS;
use crate::membership::Membership;
use crate::settings::GpuPath;

/// With a GPU to itself, a rank leaves most of it to the user's kernels.
const DEFAULT_BLOCKS: usize = 16;
/// Over a port blocks only fold, and fewer of them ask for fewer and longer copies.
const PORT_BLOCKS: usize = 4;

pub(super) struct Placement<'a> {
    pub(super) membership: &'a Membership,
    /// By rank.
    gpus: Vec<Gpu>,
}

#[derive(Serialize, Deserialize)]
struct Gpu {
    uuid: [u8; 16],
    /// It means nothing to another process, which may see other GPUs.
    ordinal: usize,
    multiprocessors: usize,
    block_cap: Option<usize>,
}

impl<'a> Placement<'a> {
    /// All ranks call this.
    pub(super) fn survey(
        membership: &'a Membership,
        meeting: &Rendezvous,
        device: &Device,
    ) -> Result<Self> {
        let settings = &membership.settings;
        let gpus = meeting.exchange(Ok(Gpu {
            uuid: device.uuid(),
            ordinal: device.ordinal(),
            multiprocessors: device.multiprocessors(),
            block_cap: settings
                .gpu_blocks
                .or((settings.protocol == Some(Protocol::Port)).then_some(PORT_BLOCKS)),
        }))?;
        Ok(Self { membership, gpus })
    }

    pub(super) fn uuids(&self) -> Vec<[u8; 16]> {
        self.gpus.iter().map(|it| it.uuid).collect()
    }

    pub(super) fn is_one_gpu(&self) -> bool {
        self.gpus.iter().all(|it| it.uuid == self.gpus[0].uuid)
    }

    /// The most that a call may use.
    pub(super) fn blocks(&self) -> usize {
        blocks_for(&self.gpus)
    }

    /// A bit for each rank with which `rank` takes turns: those of other processes on its GPU.
    pub(super) fn sliced_peers(&self, rank: Rank) -> u32 {
        let (gpus, processes) = (&self.gpus, &self.membership.processes);
        let takes_turns = |&peer: &Rank| {
            gpus[rank].uuid == gpus[peer].uuid && !processes[rank].is_same(&processes[peer])
        };
        (0..gpus.len()).filter(takes_turns).map(|peer| 1 << peer).sum()
    }

    /// On separate GPUs it must be asked for, because only plain allocations are open to peers.
    pub(super) fn choose_direct(&self, device: &Device) -> Result<bool> {
        let is_one_process = self.membership.is_one_process();
        match self.membership.settings.gpu_path {
            None => Ok(is_one_process && self.is_one_gpu()),
            Some(GpuPath::Direct) if !is_one_process => Err(Error::unsupported(
                "UNISONO_GPU_PATH=direct needs all ranks to be threads of one process; use auto",
            )),
            Some(GpuPath::Direct) => {
                self.gpus.iter().try_for_each(|gpu| open_to(device, gpu.ordinal)).map(|()| true)
            }
            Some(GpuPath::Staged | GpuPath::Host) => Ok(false),
        }
    }
}

/// The blocks of all ranks on a GPU must be resident together. By default they take half its room,
/// so that a second communicator fits beside them.
fn blocks_for(gpus: &[Gpu]) -> usize {
    let sharers = |gpu: &Gpu| gpus.iter().filter(|other| other.uuid == gpu.uuid).count();
    let allowed = |gpu: &Gpu| {
        let share = gpu.multiprocessors / sharers(gpu);
        let default = if sharers(gpu) == gpus.len() { share } else { share.min(DEFAULT_BLOCKS) };
        gpu.block_cap
            .unwrap_or(default)
            .min(abi::BLOCKS_PER_MULTIPROCESSOR * gpu.multiprocessors / sharers(gpu))
    };
    gpus.iter().map(allowed).fold(MOST_CHANNELS / gpus.len(), usize::min).clamp(1, abi::THREADS)
}

fn open_to(device: &Device, peer: usize) -> Result<()> {
    let peer = Device::open(peer)?;
    if !device.can_access(&peer) {
        let (own, peer) = (device.ordinal(), peer.ordinal());
        let message = format!(
            "UNISONO_GPU_PATH=direct, but GPU {own} has no peer access to GPU {peer}; use auto"
        );
        return Err(Error::unsupported(message));
    }
    device.enable_peer_access(&peer)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks(gpu_of_rank: &[u8], block_cap: Option<usize>) -> usize {
        let gpu = |&gpu: &u8| Gpu {
            uuid: [gpu; 16],
            ordinal: gpu.into(),
            multiprocessors: 132,
            block_cap,
        };
        blocks_for(&gpu_of_rank.iter().map(gpu).collect::<Vec<_>>())
    }

    #[test]
    fn separate_gpus_get_few_blocks_and_a_shared_one_is_divided() {
        assert_eq!(blocks(&[0, 1, 2, 3], None), DEFAULT_BLOCKS);
        assert_eq!(blocks(&[0, 0, 0, 0], None), 33);
        assert_eq!(blocks(&[0, 1], Some(40)), 40);
        assert_eq!(blocks(&[0, 0, 0, 0], Some(1000)), 66);
    }
}
