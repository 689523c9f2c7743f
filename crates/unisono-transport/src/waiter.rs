//! How a rank passes the time while it waits: spin, then yield, then sleep.

use std::time::{Duration, Instant};

use crate::{Doorbell, Watchlist};

/// A microsecond or two. A sleeping peer is not woken until they are over.
const FIRST_POLLS: u32 = 40;
/// About 10 to 50 µs of polling, which covers a peer that is merely a little late.
const SPINS: u32 = 600;
/// Waking costs tens of microseconds, so a wait must be much longer than that to earn a sleep.
const YIELD_FOR: Duration = Duration::from_micros(500);

/// The state of one wait.
pub struct Waiter<'a> {
    doorbell: &'a Doorbell,
    spins_allowed: u32,
    spins: u32,
    yielding_since: Option<Instant>,
    announced: bool,
}

impl<'a> Waiter<'a> {
    /// The longest sleep. Deadlines and the health of peers are looked at this often.
    pub const NAP: Duration = Duration::from_millis(25);

    /// With more ranks than cores (`crowded`), spinning only delays the rank that is awaited.
    #[inline]
    pub fn new(doorbell: &'a Doorbell, crowded: bool) -> Self {
        let spins_allowed = if crowded { 0 } else { SPINS };
        Self { doorbell, spins_allowed, spins: 0, yielding_since: None, announced: false }
    }

    /// How often to poll for a message in a tight loop, which sees it soonest, before a wait begins.
    #[inline]
    pub fn first_polls(crowded: bool) -> u32 {
        if crowded { 0 } else { FIRST_POLLS }
    }

    /// Passes a little time after a look that found nothing. Before a sleep, `watch` says what
    /// could end the wait.
    #[inline]
    pub fn pause(&mut self, watch: impl FnOnce(&mut Watchlist)) {
        if self.spins < self.spins_allowed {
            self.spins += 1;
            std::hint::spin_loop();
        } else {
            self.yield_or_sleep(watch);
        }
    }

    /// Whether the next pause is a sleep.
    #[inline]
    pub fn is_long(&self) -> bool {
        self.announced
    }

    /// Starts afresh after progress.
    #[inline]
    pub fn reset(&mut self) {
        self.spins = 0;
        self.yielding_since = None;
        if std::mem::take(&mut self.announced) {
            self.doorbell.withdraw();
        }
    }

    #[cold]
    fn yield_or_sleep(&mut self, watch: impl FnOnce(&mut Watchlist)) {
        let waited = self.yielding_since.get_or_insert_with(Instant::now).elapsed();
        if waited < YIELD_FOR {
            return std::thread::yield_now();
        }
        if self.announced {
            let mut list = Watchlist::new();
            watch(&mut list);
            list.sleep(self.doorbell, waited);
        }
        self.doorbell.announce_sleep();
        self.announced = true;
    }
}

impl Drop for Waiter<'_> {
    #[inline]
    fn drop(&mut self) {
        self.reset();
    }
}
