//! Keeps the deadline of a stream wait, which has none of its own, and releases it after a failure.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use unisono_transport::{Monitor, Plane, StreamWait, Traffic, Waiter};
use unisono_types::{Collective, Result};

use crate::diagnosis::{Stall, Wait};
use crate::membership::Membership;

/// More arrivals than any stream waits for. Stream waits compare cyclically, so no more than this.
const PLENTY: u32 = 1 << 29;

/// It runs on the monitor, and ends with the membership.
pub(super) fn start(membership: &Arc<Membership>) -> Result<()> {
    let (watched, mut stall) = (Arc::downgrade(membership), Stall::default());
    Monitor::get()?.repeat(Waiter::NAP, move || {
        let Some(membership) = watched.upgrade() else { return false };
        if membership.check().and_then(|()| check_stream(&membership, &mut stall)).is_err() {
            // Again on every turn, since a kernel's own update may overwrite this one.
            for traffic in [Traffic::Collective, Traffic::Pair] {
                let counters = membership.region.arrivals(traffic, membership.seat);
                counters.iter().for_each(|counter| counter.store(PLENTY, Relaxed));
            }
        }
        true
    });
    Ok(())
}

fn check_stream(membership: &Membership, stall: &mut Stall<StreamWait>) -> Result<()> {
    let Some(wait) = membership.station().stream_wait() else { return Ok(()) };
    let Some(signature) = wait.call.signature() else { return Ok(()) };
    let traffic = if signature.collective == Collective::SendRecv {
        Traffic::Pair
    } else {
        Traffic::Collective
    };
    let counters = membership.region.arrivals(traffic, membership.rank);
    let mut awaited = (0..membership.ranks()).filter(|peer| wait.awaited >> peer & 1 == 1);
    let silent = awaited.find(|&peer| counters[peer].load(Relaxed) as i32 <= 0);
    let Some(peer) = silent else { return Ok(()) };
    stall.check(membership, wait, &Wait { plane: Plane::Device, call: wait.call, peer, port: None })
}
