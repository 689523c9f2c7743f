//! Non-blocking calls that borrow their buffers.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;

use unisono_runtime::Ticket;
use unisono_types::Result;

use crate::{Communicator, Group};

impl Communicator {
    /// Runs `body`, which can start calls that borrow their buffers and proceed in the
    /// background. Returns when they have all ended, with the first error of `body` or of them.
    ///
    /// It waits also when `body` fails or panics. If peers may then never make the calls,
    /// [`abort`](Self::abort) first, or it waits until the timeout.
    ///
    #[doc = on_three_ranks!("
let mut gradients = vec![1.0f32; 1000];
let activations = comm.scope(|s| {
    let reduction = s.start(|g| g.all_reduce(&mut gradients, Op::Sum))?;
    let activations: u32 = (0..1000).sum();
    reduction.wait()?;
    Ok(activations)
})?;
assert_eq!((gradients[999], activations), (3.0, 499_500));
")]
    ///
    /// The buffers stay borrowed until the scope ends, whatever becomes of the handle:
    ///
    /// ```compile_fail,E0506
    /// fn race(comm: &unisono::Communicator, values: &mut [f32]) -> unisono::Result<()> {
    ///     comm.scope(|s| {
    ///         std::mem::forget(s.start(|g| g.broadcast(values, 0))?);
    ///         values[0] = 1.0;
    ///         Ok(())
    ///     })
    /// }
    /// ```
    ///
    /// So they must outlive it:
    ///
    /// ```compile_fail,E0373
    /// fn dangle(comm: &unisono::Communicator) -> unisono::Result<()> {
    ///     comm.scope(|s| {
    ///         let mut values = vec![0.0f32; 8];
    ///         s.start(|g| g.broadcast(&mut values, 0))?;
    ///         Ok(())
    ///     })
    /// }
    /// ```
    pub fn scope<'a, R>(&'a self, body: impl FnOnce(&Scope<'a>) -> Result<R>) -> Result<R> {
        let scope = Scope { communicator: self, tickets: RefCell::default(), borrows: PhantomData };
        let value = body(&scope)?;
        scope.wait().map(|()| value)
    }
}

/// Starts non-blocking calls inside [`Communicator::scope`].
pub struct Scope<'a> {
    communicator: &'a Communicator,
    tickets: RefCell<Vec<Ticket>>,
    /// Invariant, so that `'a` cannot shrink to admit a buffer that ends too soon.
    borrows: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> Scope<'a> {
    /// Starts the group that `calls` records, and returns without waiting for it.
    pub fn start(&self, calls: impl FnOnce(&mut Group<'a>)) -> Result<ScopedPending> {
        // SAFETY: the buffers are borrowed for `'a`, which outlasts the scope. Its user can only
        // borrow the scope, so it is always dropped, and it then waits for the ticket.
        let ticket = unsafe { Group::collect(self.communicator, calls).start() }?;
        self.tickets.borrow_mut().push(ticket.clone());
        Ok(ScopedPending(ticket))
    }

    fn wait(&self) -> Result<()> {
        self.tickets.take().iter().map(Ticket::wait).fold(Ok(()), Result::and)
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        // An error is not lost: the communicator keeps it.
        let _ = self.wait();
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("communicator", self.communicator).finish_non_exhaustive()
    }
}

/// Calls started by [`Scope::start`]. Dropping this leaves the waiting to the scope.
pub struct ScopedPending(Ticket);

impl ScopedPending {
    /// Whether the calls have ended, well or not.
    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }

    /// Waits until the calls have ended.
    pub fn wait(self) -> Result<()> {
        self.0.wait()
    }
}

impl fmt::Debug for ScopedPending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedPending").finish_non_exhaustive()
    }
}
