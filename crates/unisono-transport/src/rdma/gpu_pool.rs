//! GPU memory that a rank's NICs can reach: tiles to send from, and rings to receive in.
//!
//! It is allocated and registered when the rank joins, since a call of the GPU's driver could later
//! block behind a kernel that waits for the caller. The processor never touches it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};

use unisono_observe::log;
use unisono_types::{Error, Result, named_enum};

use super::Nic;
use super::connection::RING;
use super::device::{Device, Region};
use super::gpu_ring::GpuRing;
use super::registry::Loan;
use super::verbs::{ACCESS_LOCAL_WRITE, ACCESS_REMOTE_READ, ACCESS_REMOTE_WRITE};
use crate::lock;

/// A tile that starts at a ring's end goes on past it, so that a kernel finds it in one piece.
const RING_BYTES: usize = RING + GpuTile::BYTES;
/// With the tiles, 112 MiB. Some GPUs can show a NIC only 256.
const MOST_RINGS: usize = 64;
const MOST_TILES: usize = 128;
const TILES_PER_RING: usize = 8;

named_enum! {
    /// Whether NICs are to read and write GPU memory.
    #[derive(Default)]
    pub enum GpuAccess: "value" {
        /// Data is staged on the host.
        #[default]
        Off = "off",
        /// They are if they can.
        Prefer = "prefer",
        /// It is an error if they cannot.
        Require = "require",
    }
}

/// An allocation on a GPU, in whole pages.
pub struct GpuMemory {
    /// The device address of its first byte.
    pub address: u64,
    /// Its DMA-BUF, or why the driver gives none.
    pub dma_buf: Result<OwnedFd>,
    /// Keeps it allocated.
    pub owner: Box<dyn Send + Sync>,
}

impl GpuMemory {
    /// The size of a GPU's pages, which no host's exceed.
    pub const PAGE: usize = 64 << 10;
}

/// A rank's tiles and rings.
pub struct GpuPool {
    // First, so that the NICs have let go before the memory is freed.
    regions: Vec<Arc<Region>>,
    _owner: Box<dyn Send + Sync>,
    bytes: usize,
    /// The addresses of those that are free, by [`Kind`].
    free: [Mutex<Vec<u64>>; 2],
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Tile,
    Ring,
}

/// A part of the pool, which gets it back when this is dropped.
pub(super) struct Lease {
    pool: Arc<GpuPool>,
    kind: Kind,
    pub(super) address: u64,
}

/// Room for one message. It is not given out again before every NIC has finished with it.
#[derive(Clone)]
pub struct GpuTile(Arc<Lease>);

impl GpuPool {
    /// With room for so many `peers`, if every one of the `nics` can reach it.
    pub(crate) fn open(
        nics: &[Nic],
        peers: usize,
        allocate: impl FnOnce(usize) -> Result<GpuMemory>,
    ) -> Result<Arc<Self>> {
        // From each peer, on each NIC: its collectives and its sends.
        let rings = (2 * peers * nics.len()).min(MOST_RINGS);
        let tiles = (TILES_PER_RING * rings).min(MOST_TILES);
        let bytes = tiles * GpuTile::BYTES + rings * RING_BYTES;
        let memory = allocate(bytes)?;
        let on = |nic: &Nic, cause| Error::unsupported(format!("on {}, {cause}", nic.name));
        let register = |nic| register(nic, &memory, bytes).map_err(|cause| on(nic, cause));
        let (regions, means): (_, Vec<_>) = nics.iter().map(register).collect::<Result<_>>()?;
        let mut next = memory.address;
        let free = [(tiles, GpuTile::BYTES), (rings, RING_BYTES)].map(|(count, size)| {
            let start = next;
            next += (count * size) as u64;
            Mutex::new((start..next).step_by(size).collect())
        });
        let pool = Arc::new(Self { regions, _owner: memory.owner, bytes, free });
        for (nic, means) in nics.iter().zip(means) {
            GpuRing::try_out(&pool, nic).map_err(|cause| on(nic, cause))?;
            log!(Net, Info, "{} reaches {bytes} bytes of GPU memory {means}", nic.name);
        }
        Ok(pool)
    }

    /// How much GPU memory it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// `None` while all are on their way.
    pub fn tile(self: &Arc<Self>) -> Option<GpuTile> {
        self.lease(Kind::Tile).map(|lease| GpuTile(Arc::new(lease)))
    }

    pub(super) fn lease(self: &Arc<Self>, kind: Kind) -> Option<Lease> {
        let address = lock(&self.free[kind as usize]).pop()?;
        Some(Lease { pool: self.clone(), kind, address })
    }
}

impl Lease {
    pub(super) fn region(&self, device: &Device) -> &Arc<Region> {
        let mut regions = self.pool.regions.iter();
        regions.find(|it| std::ptr::eq(it.device, device)).expect("all of a rank's NICs have one")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // In a forked child, the list may be locked.
        if self.pool.regions[0].creator.is_current() {
            lock(&self.pool.free[self.kind as usize]).push(self.address);
        }
    }
}

impl GpuTile {
    /// The size of each.
    pub const BYTES: usize = 256 << 10;

    /// The device address of its first byte.
    pub fn address(&self) -> u64 {
        self.0.address
    }

    pub(super) fn lend(&self, len: usize, device: &Device) -> Loan {
        assert!(len <= Self::BYTES, "{len} bytes are more than a tile");
        let (region, address) = (self.0.region(device).clone(), self.address() as usize);
        Loan { region, address, len, tile: Some(self.clone()) }
    }
}

/// Also says by what means. Only trying tells whether a module for peer memory serves this NIC.
fn register(nic: &Nic, memory: &GpuMemory, bytes: usize) -> io::Result<(Arc<Region>, String)> {
    let (device, address) = (nic.device, memory.address);
    let access = ACCESS_LOCAL_WRITE | ACCESS_REMOTE_WRITE | ACCESS_REMOTE_READ;
    let file = memory.dma_buf.as_ref().map_err(|cause| io::Error::other(cause.to_string()));
    // SAFETY: the memory is the pool's, whose rings are read only where a peer has finished.
    let by_file = |file: &OwnedFd| unsafe {
        Region::of_dma_buf(device, file.as_fd(), address, bytes, access)
    };
    let why = match file.and_then(by_file) {
        Ok(region) => return Ok((Arc::new(region), "by DMA-BUF".into())),
        Err(cause) => format!("no DMA-BUF ({cause})"),
    };
    // SAFETY: likewise.
    match unsafe { Region::of_peer_memory(device, address, bytes, access) } {
        Ok(region) => Ok((Arc::new(region), format!("as peer memory, since there is {why}"))),
        Err(cause) => Err(io::Error::other(format!("there is {why}, and it {cause}"))),
    }
}
