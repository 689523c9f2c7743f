//! Who is in a communicator, and what joins them.

use std::sync::{Arc, OnceLock};

use unisono_observe::Trace;
use unisono_schedule::Channel;
use unisono_transport::{Board, Creator, Endpoint, Plane, Process, SharedRegion, Station, Waiter};
use unisono_types::{Error, Fingerprint, Hosts, Rank, Result};

use crate::Settings;
use crate::compression::Compression;
use crate::schedules::Catalogue;

/// One rank's view of its communicator.
pub(crate) struct Membership {
    pub(crate) rank: Rank,
    /// Its place among the ranks of its host, by which shared memory knows it.
    pub(crate) seat: usize,
    pub(crate) hosts: Hosts,
    /// What schedules take for hosts: each island that a library runs, and each other host.
    pub(crate) islands: Hosts,
    /// A library runs this rank's island.
    pub(crate) has_library: bool,
    pub(crate) creator: Creator,
    pub(crate) processes: Vec<Process>,
    pub(crate) region: Arc<SharedRegion>,
    pub(crate) endpoint: Endpoint,
    pub(crate) settings: Settings,
    pub(crate) compression: Compression,
    pub(crate) schedules: Catalogue,
    /// For each seat, whether it is a thread of this process.
    pub(crate) is_thread: Vec<bool>,
    pub(crate) terms: Terms,
    pub(crate) hash: u64,
    /// Some ranks have a device, and not all run our kernels.
    pub(crate) is_mixed: bool,
    /// Some ranks have a device that is served through copies.
    pub(crate) has_relays: bool,
    /// There are more ranks than cores.
    pub(crate) crowded: bool,
    pub(crate) trace: Option<Arc<Trace>>,
    /// Calls are traced or logged one by one.
    pub(crate) is_observed: bool,
    /// The first failure, as this rank will always report it.
    pub(crate) failure: Arc<OnceLock<Error>>,
}

/// The common ground of all ranks, from which they choose alike.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Terms {
    /// Every rank may read the heap of every other on its host.
    pub(crate) single_copy: bool,
    /// The kernel's copy between processes is fast on this processor.
    pub(crate) fast_kernel_copy: bool,
    /// Connections in each port.
    pub(crate) streams: u8,
    /// The shortest liveness timeout.
    pub(crate) liveness: std::time::Duration,
}

impl Membership {
    #[inline]
    pub(crate) fn ranks(&self) -> usize {
        self.processes.len()
    }

    #[inline]
    pub(crate) fn board(&self) -> Board<'_> {
        self.region.board()
    }

    #[inline]
    pub(crate) fn station(&self) -> &Station {
        &self.board().stations[self.seat]
    }

    /// The ranks of this host, by seat.
    pub(crate) fn neighbours(&self) -> &[Rank] {
        self.hosts.members(self.hosts.host_of(self.rank))
    }

    pub(crate) fn is_remote(&self, rank: Rank) -> bool {
        !self.hosts.are_together(rank, self.rank)
    }

    /// Whether the settings or a schedule ask for `channel`.
    pub(crate) fn wants(&self, channel: Channel) -> bool {
        self.settings.protocol.is_some_and(|it| it.channel() == channel)
            || self.schedules.names(channel)
    }

    pub(crate) fn spans_hosts(&self) -> bool {
        self.hosts.count() > 1
    }

    /// Whether GPU ranks need a proxy, because some of their peers run no kernels beside theirs.
    pub(crate) fn is_proxied(&self) -> bool {
        self.spans_hosts() || self.is_mixed
    }

    /// That of a GPU rank's proxy.
    pub(crate) fn proxy_plane(&self) -> Plane {
        if self.is_proxied() { Plane::Device } else { Plane::Coded }
    }

    /// Whether a proxy, if the rank has one, must also run its calls on host buffers.
    pub(crate) fn proxy_serves_host(&self) -> bool {
        self.proxy_plane() == self.host_plane()
    }

    /// That of calls on host buffers. Where ranks are mixed, such a call can match one on a GPU.
    pub(crate) fn host_plane(&self) -> Plane {
        if self.is_mixed { Plane::Device } else { Plane::Host }
    }

    /// Whether all ranks of this host are threads of this process.
    pub(crate) fn is_one_process(&self) -> bool {
        self.is_thread.iter().all(|&is_thread| is_thread)
    }

    #[inline]
    pub(crate) fn waiter(&self, plane: Plane) -> Waiter<'_> {
        Waiter::new(self.station().doorbell(plane), self.crowded)
    }
}

/// For a rank whose set-up has failed; others have left by now.
impl Drop for Membership {
    fn drop(&mut self) {
        self.endpoint.leave();
    }
}

/// Held by all that may still send for a rank. The rank has left when the last lets go.
pub(crate) struct Presence(pub(crate) Arc<Membership>);

impl Drop for Presence {
    fn drop(&mut self) {
        // Handles that outlive the communicator still tell of a failure.
        let _ = self.0.check();
        self.0.endpoint.leave();
        self.0.trace.iter().for_each(|trace| trace.flush());
    }
}

pub(crate) fn check_rank(rank: Rank, ranks: usize) -> Result<()> {
    let most = Fingerprint::MAX_RANKS;
    let problem = if !(1..=most).contains(&ranks) {
        format!("`ranks` is {ranks}, but a communicator has from 1 to {most}")
    } else if rank >= ranks {
        format!("rank is {rank}, but {ranks} ranks are numbered from 0 to {}", ranks - 1)
    } else {
        return Ok(());
    };
    Err(Error::invalid_argument(problem))
}

/// Mailboxes take address space by the square of the ranks on a host.
pub(crate) fn check_seats(seats: usize) -> Result<()> {
    const MOST: usize = 1024;
    if seats > MOST {
        return Err(Error::invalid_argument(format!("a host can have {MOST} ranks, not {seats}")));
    }
    Ok(())
}
