//! The twin in GPU memory of a connection's inbound ring.
//!
//! Both have the same positions, and share the stream's flow control. A tile from the peer's GPU goes
//! to the twin and all else to the host, so the processor still reads every fingerprint.
//!
//! A notice may overtake the tile, which takes another way over the bus. A read cannot, so the NIC
//! first reads a byte back through a connection to itself: the *flush*. If the tile is wanted on the
//! host after all, it reads back the whole.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::Nic;
use super::connection::{RING, Ring, TRIAL_BYTES, TRIAL_PAUSE, TRIAL_PAUSES};
use super::gpu_pool::{GpuPool, Kind, Lease};
use super::queue_pair::QueuePair;
use super::verbs::{ACCESS_LOCAL_WRITE, Completion, Segment, blank};

pub(super) struct GpuRing {
    // First, so that the NIC has stopped before the memory goes.
    loopback: QueuePair,
    memory: Lease,
    /// The positions of those that have been announced and not read back.
    pub(super) tiles: VecDeque<Range<u64>>,
    unfinished_reads: usize,
}

impl GpuRing {
    pub(super) fn new(pool: &Arc<GpuPool>, nic: &Nic) -> io::Result<Self> {
        let memory = pool.lease(Kind::Ring);
        Ok(Self {
            memory: memory.ok_or_else(|| io::Error::other("all rings in GPU memory are in use"))?,
            loopback: QueuePair::loopback(nic)?,
            tiles: VecDeque::new(),
            unfinished_reads: 0,
        })
    }

    /// Registering succeeds also where the bus lets nothing pass between the two.
    pub(super) fn try_out(pool: &Arc<GpuPool>, nic: &Nic) -> io::Result<()> {
        let host = Ring::new(nic, TRIAL_BYTES, ACCESS_LOCAL_WRITE)?;
        let mut this = Self::new(pool, nic)?;
        this.tiles.push_back(0..TRIAL_BYTES as u64);
        for _ in 0..TRIAL_PAUSES {
            if this.read_back(&host, TRIAL_BYTES)? {
                return Ok(());
            }
            std::thread::sleep(TRIAL_PAUSE);
        }
        Err(io::Error::other("a trial read of GPU memory got no answer"))
    }

    /// Where a tile that starts at `position` is.
    pub(super) fn address(&self, position: u64) -> u64 {
        self.memory.address + position % RING as u64
    }

    pub(super) fn key(&self) -> u32 {
        self.memory.region(self.loopback.device).keys().rkey
    }

    /// Copies the first `len` bytes of the oldest tile to their positions on the `host`, and says
    /// whether that is done. Until then it must be called with the same arguments.
    pub(super) fn read_back(&mut self, host: &Ring, len: usize) -> io::Result<bool> {
        if self.unfinished_reads == 0 {
            let (start, lkey) = (self.tiles[0].start, host.region.keys().lkey);
            let before_end = host.span(start, len).len();
            for part in [0..before_end, before_end..len].into_iter().filter(|it| !it.is_empty()) {
                let (skip, length) = (part.start as u64, part.len() as u32);
                let to = Segment { addr: host.address(start + skip), length, lkey };
                self.loopback.read(self.address(start) + skip, self.key(), to)?;
                self.unfinished_reads += 1;
            }
        }
        for completion in self.loopback.poll(&mut [blank!(Completion); 2])? {
            if completion.status != 0 {
                let cause = self.loopback.explain(completion);
                return Err(io::Error::other(format!("in a read of GPU memory, {cause}")));
            }
            self.unfinished_reads -= 1;
        }
        Ok(self.unfinished_reads == 0 && self.tiles.pop_front().is_some())
    }
}
