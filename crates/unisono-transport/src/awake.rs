//! Time as timeouts count it: without that for which this process was stopped.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

/// A stopwatch that must be read often. It takes a long gap between two readings for a stop.
pub struct AwakeClock(Mutex<(Instant, Duration)>);

impl AwakeClock {
    /// What a gap counts at most.
    pub const LONGEST_GAP: Duration = Duration::from_millis(250);

    /// One that shows zero.
    pub fn start() -> Self {
        Self(Mutex::new((Instant::now(), Duration::ZERO)))
    }

    /// The time since its start.
    pub fn read(&self) -> Duration {
        let (last, total) = &mut *lock(&self.0);
        let now = Instant::now();
        *total += (now - std::mem::replace(last, now)).min(Self::LONGEST_GAP);
        *total
    }
}
