//! Non-blocking calls that own their buffers.

use std::fmt;

use unisono_runtime::Ticket;
use unisono_types::{Error, Result};

use crate::{Communicator, Group};

impl Communicator {
    /// Takes `buffers`, starts the group that `calls` records on them, and returns without
    /// waiting. The calls proceed in the background, and [`Pending::wait`] gives the buffers back.
    ///
    #[doc = on_three_ranks!("
let pending = comm.start((vec![rank], vec![0; 3]), |g, (shard, whole)| g.all_gather(shard, whole))?;
// Other work, and other calls, may come here.
let (_, whole) = pending.wait()?;
assert_eq!(whole, [0, 1, 2]);
")]
    ///
    /// A [`Pending`] that is forgotten never waits, so its calls cannot use borrowed memory. For
    /// that there is [`scope`](Self::scope).
    ///
    /// ```compile_fail,E0521
    /// fn dangle(comm: &unisono::Communicator, values: &mut [f32]) {
    ///     std::mem::forget(comm.start(values, |g, values| g.broadcast(values, 0)));
    /// }
    /// ```
    ///
    /// ```compile_fail,E0521
    /// fn dangle(comm: &unisono::Communicator, values: &[f32]) {
    ///     std::mem::forget(comm.start((), |g, _| g.send(values, 0)));
    /// }
    /// ```
    pub fn start<B: 'static>(
        &self,
        buffers: B,
        calls: impl for<'b> FnOnce(&mut Group<'b>, &'b mut B),
    ) -> Result<Pending<B>, PendingError<B>> {
        let mut buffers = vec![buffers];
        let borrowed = &mut buffers[0];
        // SAFETY: `'b` is arbitrary, so the calls borrow only from `buffers` or for ever. Those
        // stay where they are, out of reach, until the ticket is waited for, or else leak.
        match unsafe { Group::collect(self, |group| calls(group, borrowed)).start() } {
            Ok(ticket) => Ok(Pending { ticket, buffers }),
            Err(error) => Err(PendingError { error, buffers: buffers.remove(0) }),
        }
    }
}

/// Calls started by [`Communicator::start`], and the buffers that they own.
///
/// Dropping it waits for the calls. Forgetting it leaks the buffers, and is safe.
#[must_use = "dropping it waits for the calls and discards their buffers"]
pub struct Pending<B> {
    ticket: Ticket,
    /// One value, until `wait` takes it. Moving a `Box` would claim sole access to memory that
    /// the calls are using; moving a `Vec` does not.
    buffers: Vec<B>,
}

impl<B> Pending<B> {
    /// Whether the calls have ended, well or not.
    pub fn is_done(&self) -> bool {
        self.ticket.is_done()
    }

    /// Waits until the calls have ended, and returns their buffers, also with an error.
    pub fn wait(mut self) -> Result<B, PendingError<B>> {
        let outcome = self.ticket.wait();
        let buffers = self.buffers.remove(0);
        match outcome {
            Ok(()) => Ok(buffers),
            Err(error) => Err(PendingError { error, buffers }),
        }
    }
}

impl<B> Drop for Pending<B> {
    fn drop(&mut self) {
        if !self.buffers.is_empty() {
            // An error is not lost: the communicator keeps it.
            let _ = self.ticket.wait();
        }
    }
}

impl<B> fmt::Debug for Pending<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}

/// The [`Error`] of calls that owned their buffers, with those buffers. `?` keeps the error.
///
/// ```
/// let comm = unisono::Communicator::local(1)?.remove(0);
/// let failure = comm.start(vec![1, 2, 3], |g, values| g.broadcast(values, 7)).unwrap_err();
/// assert!(failure.error().to_string().contains("`root` is 7"));
/// assert_eq!(failure.into_buffers(), [1, 2, 3]);
/// # Ok::<(), unisono::Error>(())
/// ```
pub struct PendingError<B> {
    error: Error,
    buffers: B,
}

impl<B> PendingError<B> {
    /// What went wrong.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The buffers. If the calls had started, the contents of their outputs are unspecified.
    pub fn into_buffers(self) -> B {
        self.buffers
    }
}

impl<B> From<PendingError<B>> for Error {
    fn from(failure: PendingError<B>) -> Self {
        failure.error
    }
}

impl<B> fmt::Debug for PendingError<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<B> fmt::Display for PendingError<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<B> std::error::Error for PendingError<B> {}
