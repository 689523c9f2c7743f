//! Gives every GPU rank a mapping of every rank's arena: in device memory if all can reach that,
//! and otherwise in pinned host memory.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use unisono_device::kernel::{Kernels, SignalJob};
use unisono_device::{Device, PinnedRange, SharedMemory, Stream};
use unisono_observe::log;
use unisono_transport::{Mapping, MemoryFile, Rendezvous};
use unisono_types::{Error, Rank, Result};

use super::layout::Layout;
use super::placement::Placement;
use crate::settings::GpuPath;

pub(super) enum Arenas {
    Device(Vec<SharedMemory>),
    Host(Vec<PinnedRange>),
}

impl Arenas {
    /// All ranks call this. It also says whether other mappings of peers' memory can be trusted.
    pub(super) fn new(
        meeting: &Rendezvous,
        placement: &Placement<'_>,
        (kernels, stream): (&Kernels, &Stream),
        (layout, bytes): (Layout, usize),
    ) -> Result<(Self, bool)> {
        let (rank, is_one_gpu) = (placement.membership.rank, placement.is_one_gpu());
        let on_host = |trusts| Ok((Self::on_host(meeting, stream.device(), layout)?, trusts));
        if placement.membership.settings.gpu_path == Some(GpuPath::Host) {
            return on_host(is_one_gpu);
        }
        let Some(arenas) = map_all(meeting, stream, rank, (layout, bytes))? else {
            return on_host(true);
        };
        if is_one_gpu || try_out(meeting, (kernels, stream), (rank, &arenas), layout)? {
            return Ok((Self::Device(arenas), true));
        }
        on_host(false)
    }

    fn on_host(meeting: &Rendezvous, device: &Device, layout: Layout) -> Result<Self> {
        let own = MemoryFile::create(layout.arena_bytes());
        let offer = own.as_ref().map(|file| ((), Some(file.as_fd()))).map_err(Error::clone);
        let map = |((), file): ((), Option<OwnedFd>)| {
            let file = file.ok_or_else(|| Error::system("share memory", "a rank sent none"))?;
            pin(device, MemoryFile::from(file).map(0, layout.arena_bytes())?)
        };
        let mapped: Result<Vec<_>> = meeting.exchange_files(offer)?.into_iter().map(map).collect();
        meeting.agree(mapped).map(Self::Host)
    }

    pub(super) fn device_bytes(&self, rank: Rank) -> usize {
        if let Self::Device(arenas) = self { arenas[rank].bytes() } else { 0 }
    }

    /// Where each rank's arena is for this rank's GPU.
    pub(super) fn addresses(&self) -> Vec<u64> {
        match self {
            Self::Device(arenas) => arenas.iter().map(SharedMemory::address).collect(),
            Self::Host(arenas) => arenas.iter().map(PinnedRange::address).collect(),
        }
    }
}

/// `None` if any rank cannot share its device memory or map another's. That is found out by
/// trying, since containers and virtual machines can forbid what the hardware allows.
fn map_all(
    meeting: &Rendezvous,
    stream: &Stream,
    rank: Rank,
    (layout, bytes): (Layout, usize),
) -> Result<Option<Vec<SharedMemory>>> {
    let device = stream.device();
    let create = || {
        let memory = SharedMemory::create(device, bytes)?;
        // SAFETY: the arena is at least this large, and nobody uses it yet.
        unsafe { stream.zero(memory.address(), layout.zeroed_bytes())? };
        stream.synchronize()?;
        Ok::<_, Error>((memory.export()?, memory))
    };
    let tell = |what: &str, error: &Error| {
        log!(Gpu, Info, "all stage on the host, since rank {rank} cannot {what} memory: {error}")
    };
    let (file, mut own) = create().inspect_err(|error| tell("share its", error)).ok().unzip();
    let size = own.as_ref().map_or(0, SharedMemory::bytes);
    let offers = meeting.exchange_files(Ok((size, file.as_ref().map(AsFd::as_fd))))?;
    let map = |(owner, (size, file)): (Rank, (usize, Option<OwnedFd>))| {
        if owner == rank {
            return own.take();
        }
        let mapping = SharedMemory::import(device, file?.as_fd(), size);
        mapping.inspect_err(|error| tell(&format!("map rank {owner}'s"), error)).ok()
    };
    let mapped: Option<Vec<_>> = offers.into_iter().enumerate().map(map).collect();
    let all_mapped = meeting.exchange(Ok(mapped.is_some()))?.into_iter().all(|mapped| mapped);
    Ok(mapped.filter(|_| all_mapped))
}

/// Whether every rank's kernel can add one to a word in every staging area. Over PCIe the driver
/// maps a peer's memory also where an IOMMU or a bridge then drops the accesses, with no error.
fn try_out(
    meeting: &Rendezvous,
    (kernels, stream): (&Kernels, &Stream),
    (rank, arenas): (Rank, &[SharedMemory]),
    layout: Layout,
) -> Result<bool> {
    const BEFORE: u32 = 0x600d_0000;
    let words_of = |arena: &SharedMemory| arena.address() + layout.zeroed_bytes() as u64;
    let (own, mut words) = (&arenas[rank], vec![BEFORE; arenas.len()]);
    // SAFETY: a staging area is larger than that, and no call uses it yet.
    meeting.agree(unsafe { stream.upload(words_of(own), bytemuck::cast_slice(&words)) })?;

    let raise = |arena| {
        let raised = words_of(arena) + (rank * size_of::<u32>()) as u64;
        let job = SignalJob { raised, failed: own.address(), ..SignalJob::default() };
        // SAFETY: both words are in arenas, which are not unmapped while the stream has work.
        unsafe { job.launch(kernels, stream) }
    };
    meeting.agree(arenas.iter().try_for_each(raise).and_then(|()| stream.synchronize()))?;

    // SAFETY: they are the words that were uploaded.
    let read = unsafe { stream.download(words_of(own), bytemuck::cast_slice_mut(&mut words)) };
    let unheard = meeting.exchange(read.map(|()| words.iter().position(|&it| it != BEFORE + 1)))?;
    let broken = unheard.iter().enumerate().find_map(|(to, from)| Some(((*from)?, to)));
    if let Some((from, to)) = broken.filter(|_| rank == 0) {
        log!(
            Gpu,
            Warn,
            "what rank {from}'s GPU writes to rank {to}'s does not arrive, so all stage on the host; \
             turn off the IOMMU and PCIe's access control, or set UNISONO_GPU_PATH=host"
        );
    }
    Ok(broken.is_none())
}

/// Lets `device` reach host memory.
pub(super) fn pin(device: &Device, mapping: Mapping) -> Result<PinnedRange> {
    let (start, bytes) = (mapping.start().as_ptr(), mapping.bytes());
    // SAFETY: the mapping is writable, and is its own owner.
    unsafe { PinnedRange::register(device, start, bytes, Arc::new(mapping)) }
}
