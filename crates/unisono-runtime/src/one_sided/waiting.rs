//! Keeps the deadline of a wait that a peer ends with no call: the host's own, or a kernel's.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use unisono_transport::{Condition, Plane};
use unisono_types::{Fingerprint, Rank, Result};

use crate::diagnosis::{Stall, Wait};
use crate::membership::Membership;

/// Some microseconds of polling, which cover a peer that is only a little late.
const SPINS: u32 = 600;
/// A wait then yields its core for this long, and then sleeps, ever longer up to the second figure.
const YIELD_FOR: Duration = Duration::from_micros(500);
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// How many signals a rank has raised, and how many of those were waited for.
type Tally = (u32, u32);

impl Membership {
    /// Fails the communicator if a kernel's wait for `peer`'s signals is in vain or has lasted too
    /// long. It is for the monitor.
    pub(crate) fn check_signal_stall(
        self: &Arc<Self>,
        stall: &mut Stall<Tally>,
        peer: Rank,
    ) -> Result<()> {
        let signals = self.region.signals(self.seat);
        let tally = (signals.raised[peer].load(Relaxed), signals.taken[peer].load(Relaxed));
        self.check_kernel_stall(stall, tally, peer)
    }

    /// The same for any kernel's wait that `peer` ends with no call. `at` tells one from the next.
    pub(crate) fn check_kernel_stall<At: PartialEq>(
        self: &Arc<Self>,
        stall: &mut Stall<At>,
        at: At,
        peer: Rank,
    ) -> Result<()> {
        self.check()?;
        stall.check_on_monitor(self, at, self.one_sided_wait(Plane::Device, peer))
    }

    fn one_sided_wait(&self, plane: Plane, peer: Rank) -> Wait<'static> {
        let port = self.is_remote(peer).then_some(Condition::Unconnected);
        Wait { plane, call: Fingerprint::SIGNAL, peer, port }
    }

    /// Waits for `peer` until `poll` gives a value. It polls, since a GPU could not wake it.
    #[inline]
    pub(crate) fn await_peer<T>(
        &self,
        peer: Rank,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        for _ in 0..if self.crowded { 1 } else { SPINS } {
            match poll() {
                Some(value) => return Ok(value),
                None => std::hint::spin_loop(),
            }
        }
        let (started, mut stall) = (Instant::now(), Stall::default());
        loop {
            if let Some(value) = poll() {
                return Ok(value);
            }
            let waited = started.elapsed();
            if waited < YIELD_FOR {
                std::thread::yield_now();
            } else {
                crate::interruption::allow();
                self.check()?;
                stall.check(self, (), &self.one_sided_wait(self.host_plane(), peer))?;
                std::thread::sleep((waited / 16).min(LONGEST_NAP));
            }
        }
    }
}
