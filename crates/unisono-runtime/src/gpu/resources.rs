//! Sets up a GPU rank, and holds what its kernels use. Graphs keep that alive too, and its memory
//! is freed only when all streams are idle.

use std::sync::{Arc, Mutex, PoisonError};

use unisono_device::kernel::Kernels;
use unisono_device::kernel::abi::{self, LinkState, Setup};
use unisono_device::{Device, Memory, PinnedRange, Stream};
use unisono_transport::{MemoryFile, Plane, Rendezvous, Station, Traffic};
use unisono_types::{Error, Fingerprint, Result};

use super::arenas::{Arenas, pin};
use super::layout::Layout;
use super::offload::Offload;
use super::placement::Placement;
use super::turns::Turns;
use super::{Footing, watchdog};
use crate::membership::{Membership, Presence};
use crate::table::Fabric;

pub(super) struct Resources {
    pub(super) membership: Arc<Membership>,
    pub(super) device: Device,
    pub(super) kernels: Arc<Kernels>,
    pub(super) layout: Layout,
    pub(super) fabric: Fabric,
    /// For collectives, then for pairs.
    setups: [Setup; 2],
    pub(super) turns: Arc<Turns>,
    /// See [`Setup::loans`].
    pub(super) loans: Arc<Memory>,
    /// Whether a peer's memory may be used wherever the driver agrees to map it.
    pub(super) trusts_mappings: bool,
    pub(super) device_bytes: usize,
    pub(super) offload: Offload,
    presence: Arc<Presence>,
    /// The board, and tables too large for a launch's arguments.
    pinned: Mutex<Vec<PinnedRange>>,
    _arenas: Arenas,
    _private: Arc<Memory>,
}

impl Resources {
    pub(super) fn new(
        presence: &Arc<Presence>,
        meeting: &Rendezvous,
        device: Device,
    ) -> Result<Self> {
        let membership = &presence.0;
        let (rank, ranks, settings) = (membership.rank, membership.ranks(), &membership.settings);
        if ranks > abi::MAX_RANKS {
            let message =
                format!("ranks is {ranks}, but a host can have at most {} on GPUs", abi::MAX_RANKS);
            return Err(Error::unsupported(message));
        }
        // Loading blocks while a kernel is resident, so every rank does it before any can launch.
        let (kernels, stream) = meeting.agree(
            Kernels::of(&device, Station::DEVICE_LAYOUT).and_then(|it| Ok((it, device.stream()?))),
        )?;
        let placement = Placement::survey(membership, meeting, &device)?;
        let layout = Layout { blocks: placement.blocks(), ranks };
        let is_sliced = (0..ranks).any(|rank| placement.sliced_peers(rank) != 0);
        let direct = meeting.agree(placement.choose_direct(&device))?;

        let bytes = meeting.agree(Offload::arena_bytes(
            membership,
            &device,
            &placement.uuids(),
            layout.arena_bytes(),
        ))?;
        let (arenas, trusts_mappings) =
            Arenas::new(meeting, &placement, (&kernels, &stream), (layout, bytes))?;
        if direct && !trusts_mappings {
            return Err(Error::unsupported(
                "UNISONO_GPU_PATH=direct, but what these GPUs write to each other does not arrive; \
                 use auto",
            ));
        }
        let offload = Offload::new(membership, meeting, &stream, &arenas)?;
        let addresses = arenas.addresses();
        let region = &membership.region;
        let own_memory = || {
            let loans = Memory::allocate(&device, abi::LOAN_SLOTS * ranks * size_of::<u64>())?;
            Ok((
                private_memory(&stream, layout, &addresses)?,
                loans,
                pin(&device, region.map_board()?)?,
            ))
        };
        let watched = || if is_sliced { watchdog::start(membership) } else { Ok(()) };
        let (private, loans, board) = meeting.agree(watched().and_then(|()| own_memory()))?;

        let on_board = |offset: usize| board.address() + offset as u64;
        let stations = membership.board().stations;
        let setup = |traffic| Setup {
            channels: layout.channels_of(
                traffic,
                private.address(),
                on_board(region.offset_of(&region.arrivals(traffic, 0)[0])),
            ),
            arena: addresses[rank],
            sequences: private.address(),
            failed: on_board(0),
            stations: on_board(region.offset_of(&stations[0])),
            // While a stream waits, no kernel is there to compare logs, so the host must see them.
            log: if is_sliced {
                on_board(region.offset_of(stations[rank].log(Plane::Device)))
            } else {
                addresses[rank]
            },
            loans: loans.address(),
            port: 0,
            multicast: 0,
            rank: rank as u32,
            ranks: ranks as u32,
            blocks: layout.blocks as u32,
            ring_cells: layout.ring_cells() as u32,
            timeout: (settings.timeout.as_nanos() >> abi::CLOCK_SHIFT).min(i32::MAX as u128 / 2)
                as u32,
            sliced_peers: placement.sliced_peers(rank),
            compares_logs: (traffic == Traffic::Collective && !is_sliced).into(),
            station_bytes: size_of::<Station>() as u32,
        };
        Ok(Self {
            setups: [Traffic::Collective, Traffic::Pair].map(setup),
            membership: membership.clone(),
            device,
            kernels,
            layout,
            fabric: match (is_sliced, direct) {
                (true, _) => Fabric::TimeSlicedGpu,
                (_, true) => Fabric::DirectGpus,
                _ => Fabric::StagedGpus,
            },
            turns: Turns::new(membership),
            device_bytes: arenas.device_bytes(rank) + private.bytes() + loans.bytes(),
            loans,
            trusts_mappings,
            offload,
            presence: presence.clone(),
            pinned: Mutex::new(vec![board]),
            _arenas: arenas,
            _private: private,
        })
    }

    pub(super) fn footing(self: &Arc<Self>) -> Footing {
        let (turns, kernels) = (self.turns.clone(), self.kernels.clone());
        Footing { turns, kernels, board: self.setups[0].failed, anchor: self.clone() }
    }

    pub(super) fn setup(&self, traffic: Traffic) -> &Setup {
        &self.setups[traffic as usize]
    }

    /// Puts `bytes` where kernels can read them for good. It touches no stream, so it is safe
    /// during a capture.
    pub(super) fn publish(&self, bytes: &[u8]) -> Result<u64> {
        let size = bytes.len().next_multiple_of(64 << 10);
        let mapping = MemoryFile::create(size)?.map(0, size)?;
        // SAFETY: the mapping is new and large enough.
        unsafe { mapping.start().as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        let range = pin(&self.device, mapping)?;
        let address = range.address();
        self.pinned.lock().unwrap_or_else(PoisonError::into_inner).push(range);
        Ok(address)
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        self.turns.linger(&self.presence);
    }
}

fn private_memory(stream: &Stream, layout: Layout, arenas: &[u64]) -> Result<Arc<Memory>> {
    let positions = [abi::FIRST_POSITION, abi::FIRST_POSITION, abi::FIRST_POSITION, 0];
    let link = |&arena| LinkState { positions, arena, calls: [Fingerprint::BEFORE_FIRST; 2] };
    let links: Vec<_> = arenas.iter().cycle().take(2 * layout.channels()).map(link).collect();
    let counts = Fingerprint::BEFORE_FIRST.to_ne_bytes().into_iter().cycle();
    let mut image: Vec<u8> = counts.take(layout.links()).collect();
    image.extend_from_slice(bytemuck::cast_slice(&links));
    Memory::holding(stream, &image)
}
