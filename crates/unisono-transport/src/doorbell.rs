//! Lets a rank sleep without costing those who send to it a system call while it is awake.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use crate::sync::{Futex, fence};

const AWAKE: u32 = 0;
const SLEEPING: u32 = 1;

/// Wakes the one thread that moves a rank's data.
#[cfg_attr(unisono_loom, derive(Default))]
#[repr(C, align(128))]
pub struct Doorbell(Futex);

impl Doorbell {
    /// Wakes the sleepers among `doorbells`. Call it after publishing what they may wait for.
    #[inline]
    pub fn ring_all<'a>(doorbells: impl IntoIterator<Item = &'a Self>) {
        // Pairs with the fence in `announce_sleep`: either the sleeper sees what was published,
        // or this sees the sleeper.
        fence(SeqCst);
        for Self(futex) in doorbells {
            if futex.word.load(Relaxed) == SLEEPING && futex.word.swap(AWAKE, Relaxed) == SLEEPING {
                futex.wake();
            }
        }
    }

    /// Asks to be woken. The caller must look for work once more before it calls `sleep`.
    pub(crate) fn announce_sleep(&self) {
        self.0.word.swap(SLEEPING, Relaxed);
        fence(SeqCst);
    }

    /// Sleeps unless the bell has rung since the announcement.
    pub(crate) fn sleep(&self, limit: Duration) {
        self.0.sleep_while(SLEEPING, limit);
    }

    pub(crate) fn withdraw(&self) {
        self.0.word.swap(AWAKE, Relaxed);
    }
}
