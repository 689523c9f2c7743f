//! Sets up a queue pair and its rings with a peer, and tries whether packets really get there.

use std::ffi::c_uint;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use unisono_observe::log;

use super::device::Region;
use super::gpu_ring::GpuRing;
use super::queue_pair::{QueuePair, RECEIVED, Write};
use super::verbs::{ACCESS_LOCAL_WRITE, ACCESS_REMOTE_WRITE, Completion, Segment, blank};
use super::{Address, GpuPool, Nic};
use crate::net::Wire;
use crate::port::{Directions, compare_notes};
use crate::{Mapping, MemoryFile};

/// The bytes that may be on their way or unread, in each direction. A power of two.
pub(super) const RING: usize = 1 << 20;
/// A whole packet of the largest size, which a switch with too small an MTU would drop.
pub(super) const TRIAL_BYTES: usize = 4096;
/// The NIC would take much longer to give up. Counting pauses allows for a stopped process.
pub(super) const TRIAL_PAUSES: usize = 1500;
pub(super) const TRIAL_PAUSE: Duration = Duration::from_millis(1);

pub(crate) struct Connection {
    // First, so that the NIC has stopped before the rings go.
    pub(super) queue: QueuePair,
    pub(super) on_gpu: Option<GpuRing>,
    pub(super) name: String,
    pub(super) outbound: Ring,
    pub(super) inbound: Ring,
    pub(super) theirs: Offer,
}

/// Registered memory. It is shared memory, of which a fork makes no copy.
pub(super) struct Ring {
    pub(super) region: Region,
    pub(super) memory: Mapping,
}

/// The key to a ring goes only to a peer that has proved the secret.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Offer {
    number: u32,
    sequence: u32,
    pub(super) ring: u64,
    pub(super) key: u32,
    /// The same for its twin in GPU memory.
    pub(super) on_gpu: Option<(u64, u32)>,
}

/// An error of the kind `Other` leaves the wire fit for another try.
pub(crate) async fn connect(
    nic: io::Result<&Nic>,
    to: &Address,
    wire: &Wire,
    directions: Directions,
    pool: Option<&Arc<GpuPool>>,
) -> io::Result<Connection> {
    // So that packets of an earlier connection with the same number are not taken for this one's.
    let sequence = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) as u32 >> 8;
    let made =
        nic.and_then(|nic| Ok((nic, Connection::new(nic, directions, pool).map_err(on(nic))?)));
    let offer = |(_, it): &(_, Connection)| Offer {
        number: it.queue.number(),
        sequence,
        ring: it.inbound.memory.start().addr().get() as u64,
        key: it.inbound.region.keys().rkey,
        on_gpu: it.on_gpu.as_ref().map(|ring| (ring.address(0), ring.key())),
    };
    let ((nic, mut connection), theirs) = compare_notes(wire, made, offer).await?;
    connection.theirs = theirs;
    let connected = connection.queue.connect(nic, to, theirs.number, [sequence, theirs.sequence]);
    compare_notes(wire, connected.map_err(on(nic)), |()| ()).await?;
    let tried = connection.try_out().await;
    compare_notes(wire, tried.map_err(on(nic)), |()| ()).await?;
    Ok(connection)
}

fn on(nic: &Nic) -> impl Fn(io::Error) -> io::Error {
    |cause| io::Error::other(format!("RDMA on {}: {cause}", nic.name))
}

impl Connection {
    fn new(nic: &Nic, directions: Directions, pool: Option<&Arc<GpuPool>>) -> io::Result<Self> {
        let ring =
            |is_used, access| Ring::new(nic, if is_used { RING } else { TRIAL_BYTES }, access);
        let twin = |pool| {
            let warn = |cause: &_| {
                log!(Net, Warn, "a connection on {} receives through the host: {cause}", nic.name)
            };
            GpuRing::new(pool, nic).inspect_err(warn).ok()
        };
        Ok(Self {
            outbound: ring(directions.sends, 0)?,
            inbound: ring(directions.receives, ACCESS_LOCAL_WRITE | ACCESS_REMOTE_WRITE)?,
            queue: QueuePair::new(nic)?,
            on_gpu: pool.filter(|_| directions.receives).and_then(twin),
            name: nic.name.clone(),
            theirs: Offer::default(),
        })
    }

    async fn try_out(&mut self) -> io::Result<()> {
        let (addr, lkey) = (self.outbound.address(0), self.outbound.region.keys().lkey);
        let from = Segment { addr, length: TRIAL_BYTES as u32, lkey };
        let Offer { ring: to, key, .. } = self.theirs;
        // SAFETY: it is not inlined.
        unsafe { self.queue.write(Write { from, to, key, notice: None, may_inline: false })? };
        for _ in 0..TRIAL_PAUSES {
            // The peer sends no notice until it has heard how this went.
            match self.queue.poll(&mut [blank!(Completion)])? {
                [] => {}
                [it] if it.status == 0 && it.wr_id != RECEIVED => return Ok(()),
                [failed, ..] => return Err(self.queue.explain(failed)),
            }
            tokio::time::sleep(TRIAL_PAUSE).await;
        }
        Err(io::Error::other("a trial packet got no answer"))
    }
}

impl Ring {
    pub(super) fn new(nic: &Nic, bytes: usize, access: c_uint) -> io::Result<Self> {
        let memory = MemoryFile::create(bytes).and_then(|file| file.map(0, bytes));
        let memory = memory.map_err(io::Error::other)?;
        // SAFETY: it is ours, and the stream reads only what the NIC is known to have finished.
        let region = unsafe { Region::new(nic.device, memory.start().as_ptr(), bytes, access)? };
        Ok(Self { region, memory })
    }

    /// Where the stream's byte number `position` is.
    #[inline]
    pub(super) fn address(&self, position: u64) -> u64 {
        self.memory.start().addr().get() as u64 + position % RING as u64
    }

    /// Up to `len` bytes from there, but none past the ring's end.
    #[inline]
    pub(super) fn span(&self, position: u64, len: usize) -> *mut [u8] {
        let offset = (position % RING as u64) as usize;
        let len = len.min(self.memory.bytes().saturating_sub(offset));
        std::ptr::slice_from_raw_parts_mut(self.memory.start().as_ptr().wrapping_add(offset), len)
    }
}
