//! Does for a GPU rank what its kernels cannot: notices that a peer's process has ended, and keeps
//! the deadline of a stream wait, which has none of its own.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use unisono_transport::{StreamWait, Traffic, Waiter};
use unisono_types::{Collective, Error, Result};

use crate::diagnosis::{DEVICE_CALLS, Stall};
use crate::membership::Membership;

/// More arrivals than any stream waits for. Stream waits compare cyclically, so no more than this.
const PLENTY: u32 = 1 << 29;

/// The thread ends with the membership.
pub(super) fn spawn(membership: &Arc<Membership>) -> Result<()> {
    let watched = Arc::downgrade(membership);
    let thread = std::thread::Builder::new().name(format!("unisono-watch-{}", membership.rank));
    thread
        .spawn(move || watch(&watched))
        .map(drop)
        .map_err(|cause| Error::system("start a watchdog", cause))
}

fn watch(watched: &Weak<Membership>) {
    let mut stall = Stall::default();
    while let Some(membership) = watched.upgrade() {
        for peer in 0..membership.ranks() {
            membership.departure_of(peer);
        }
        if membership.check().and_then(|()| check_stream(&membership, &mut stall)).is_err() {
            // Again on every turn, since a kernel's own update may overwrite this one.
            for traffic in [Traffic::Collective, Traffic::Pair] {
                let counters = membership.region.arrivals(traffic, membership.rank);
                counters.iter().for_each(|counter| counter.store(PLENTY, Relaxed));
            }
        }
        drop(membership);
        std::thread::sleep(Waiter::NAP);
    }
}

fn check_stream(membership: &Membership, stall: &mut Stall<StreamWait>) -> Result<()> {
    let Some(wait) = membership.station().stream_wait() else { return Ok(()) };
    let Some(signature) = wait.call.signature() else { return Ok(()) };
    let (traffic, log) = match signature.collective {
        Collective::SendRecv => (Traffic::Pair, None),
        _ => (Traffic::Collective, Some(DEVICE_CALLS)),
    };
    let counters = membership.region.arrivals(traffic, membership.rank);
    let mut awaited = (0..membership.ranks()).filter(|peer| wait.awaited >> peer & 1 == 1);
    let silent = awaited.find(|&peer| counters[peer].load(Relaxed) as i32 <= 0);
    silent.map_or(Ok(()), |peer| stall.check(membership, wait, wait.call, peer, log))
}
