//! Lets a rank take back memory that it lent to other threads, when a call fails.
//!
//! Another process that reads freed memory gets an error or bytes that it then discards. A thread
//! of the same process would crash, so it marks itself for the length of each copy, during which it
//! never waits for anything.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::sync::{AtomicU32, fence, yield_now};

/// Set while a rank reads memory that its peers lent.
#[cfg_attr(unisono_loom, derive(Default))]
#[repr(C, align(128))]
pub(crate) struct Borrowing(AtomicU32);

impl Borrowing {
    /// Runs `read` and returns its result, unless `failed` is set before or after it.
    #[inline]
    pub(crate) fn during<R>(&self, failed: &AtomicU32, read: impl FnOnce() -> R) -> Option<R> {
        self.0.swap(1, Relaxed);
        // Pairs with the fence in `outwait`: either this sees the failure, or the lender sees this.
        fence(SeqCst);
        let result = (failed.load(Relaxed) == 0).then(read);
        // Pairs with the load in `outwait`.
        self.0.store(0, Release);
        // Keeps the reads above ahead of this look, for lenders in other processes.
        fence(Acquire);
        result.filter(|_| failed.load(Relaxed) == 0)
    }

    /// Returns when this rank will read lent memory no more. The caller has seen `failed` set.
    pub(crate) fn outwait(&self) {
        fence(SeqCst);
        while self.0.load(Acquire) != 0 {
            yield_now();
        }
    }
}
