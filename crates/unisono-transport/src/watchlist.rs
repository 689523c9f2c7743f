//! What a thread that is about to sleep wants to be woken by.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use crate::{Doorbell, Waiter};

const SHORTEST_NAP: Duration = Duration::from_micros(50);

/// A thread can sleep on one doorbell or on sockets, but not on both. What it cannot sleep on, it
/// looks at after naps that grow with the wait, and so add at most an eighth to it.
pub struct Watchlist {
    sockets: Vec<libc::pollfd>,
    stand_in: Option<libc::pollfd>,
    has_doorbell: bool,
    has_unwatched: bool,
    longest: Duration,
}

impl Watchlist {
    pub(crate) fn new() -> Self {
        Self {
            sockets: Vec::new(),
            stand_in: None,
            has_doorbell: false,
            has_unwatched: false,
            longest: Waiter::NAP,
        }
    }

    /// The waiter's doorbell will be rung.
    pub fn doorbell(&mut self) {
        self.has_doorbell = true;
    }

    /// Something will happen that wakes nobody. It is to be seen within `longest`.
    pub fn unwatched(&mut self, longest: Duration) {
        (self.has_unwatched, self.longest) = (true, self.longest.min(longest));
    }

    /// An eventfd that is written along with the doorbell, for when the sleep is on sockets.
    pub fn stand_in(&mut self, event: BorrowedFd<'_>) {
        self.stand_in =
            Some(libc::pollfd { fd: event.as_raw_fd(), events: libc::POLLIN, revents: 0 });
    }

    /// Another waiter's doorbell counts for nothing here.
    pub fn include_foreign(&mut self, fill: impl FnOnce(&mut Self)) {
        let own = std::mem::take(&mut self.has_doorbell);
        fill(self);
        self.has_unwatched |= std::mem::replace(&mut self.has_doorbell, own);
    }

    pub(crate) fn socket(&mut self, socket: BorrowedFd<'_>, reads: bool, writes: bool) {
        let events = if reads { libc::POLLIN } else { 0 } | if writes { libc::POLLOUT } else { 0 };
        if events != 0 {
            self.sockets.push(libc::pollfd { fd: socket.as_raw_fd(), events, revents: 0 });
        }
    }

    pub(crate) fn sleep(mut self, doorbell: &Doorbell, waited: Duration) {
        let is_partial = self.has_unwatched || (self.has_doorbell && !self.sockets.is_empty());
        let nap = if is_partial {
            (waited / 8).max(SHORTEST_NAP).min(self.longest)
        } else {
            self.longest
        };
        if self.sockets.is_empty() {
            return doorbell.sleep(nap);
        }
        self.sockets.extend(self.stand_in);
        let nap = libc::timespec { tv_sec: 0, tv_nsec: nap.subsec_nanos().into() };
        // SAFETY: the list is as long as stated. Whatever ends the sleep, the caller looks again.
        unsafe {
            libc::ppoll(self.sockets.as_mut_ptr(), self.sockets.len() as _, &nap, std::ptr::null())
        };
        if let Some(event) = self.stand_in.and(self.sockets.last()).filter(|it| it.revents != 0) {
            // SAFETY: the value is writable, and the eventfd does not block.
            unsafe { libc::eventfd_read(event.fd, &mut 0) };
        }
    }
}
