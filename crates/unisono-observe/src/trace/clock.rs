//! A clock that agrees between hosts as well as their wall clocks do, yet never runs backwards.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::time::{ClockId, clock_gettime};

pub(super) const SECOND: u64 = 1_000_000_000;

/// A moment, from [`Trace::now`](crate::Trace::now).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub(super) u64);

impl Timestamp {
    /// Nanoseconds since 1970: the wall clock at first use, plus the monotonic time since.
    pub(super) fn now() -> Self {
        static OFFSET: AtomicU64 = AtomicU64::new(0);
        let mut offset = OFFSET.load(Relaxed);
        if offset == 0 {
            let own = read(ClockId::Realtime).saturating_sub(read(ClockId::Monotonic)).max(1);
            offset = OFFSET.compare_exchange(0, own, Relaxed, Relaxed).err().unwrap_or(own);
        }
        Self(offset + read(ClockId::Monotonic))
    }

    /// The nanoseconds since `earlier`, or zero if that is later.
    pub(super) fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}
