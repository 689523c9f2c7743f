//! One rank's handle on its job.

use std::fmt;

use unisono_runtime::{Caller, Control, UniqueId};
use unisono_types::Result;

use crate::CommunicatorBuilder;

/// One rank's connection to the other ranks of a job.
///
/// All ranks make the same collective calls in the same order. On host buffers a call returns
/// when this rank's part is done. On GPU buffers it is enqueued on their
/// [`Stream`](crate::Stream) and returns at once.
///
/// A communicator can move to another thread, but cannot be shared, since the order of its calls
/// would then be left to chance:
///
/// ```compile_fail,E0277
/// fn race(comm: &unisono::Communicator) {
///     std::thread::scope(|threads| drop(threads.spawn(|| comm.barrier())));
/// }
/// ```
///
/// Dropping it waits for no other rank. Ranks that still need this one get
/// [`ErrorKind::PeerLost`](crate::ErrorKind::PeerLost).
pub struct Communicator {
    pub(crate) inner: unisono_runtime::Communicator,
}

impl Communicator {
    /// Joins the job of the launcher that started this process: `unisono run`, torchrun, mpirun or
    /// srun. Returns when all ranks have joined. A process can do this again: its nth communicator
    /// meets the other processes' nth.
    ///
    /// On several hosts, mpirun needs `UNISONO_ADDRESS` (a `host:port` on rank 0's host) or
    /// `UNISONO_FILE` (a path that all hosts share).
    pub fn from_env() -> Result<Self> {
        Self::builder().from_env()
    }

    /// Joins the job `id` as number `rank` of `ranks`. Returns when all ranks have joined.
    ///
    /// One rank makes the id and hands it to the others, as bytes or as text.
    ///
    /// ```
    /// use unisono::{Communicator, UniqueId};
    ///
    /// let id = UniqueId::new()?;
    /// let text = id.to_string();
    /// let peer = std::thread::spawn(move || Communicator::join(&text.parse()?, 1, 2)?.barrier());
    /// Communicator::join(&id, 0, 2)?.barrier()?;
    /// peer.join().unwrap()?;
    /// # Ok::<(), unisono::Error>(())
    /// ```
    pub fn join(id: &UniqueId, rank: usize, ranks: usize) -> Result<Self> {
        Self::builder().join(id, rank, ranks)
    }

    /// Makes a whole job in this process, in rank order. Give each rank a thread, or drive all
    /// from one with [`group`](crate::group).
    pub fn local(ranks: usize) -> Result<Vec<Self>> {
        Self::builder().local(ranks)
    }

    /// Starts making a communicator with a GPU or with settings of its own.
    pub fn builder() -> CommunicatorBuilder {
        CommunicatorBuilder::new()
    }

    /// This rank's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.inner.rank()
    }

    /// How many ranks there are.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.inner.ranks()
    }

    /// On how many hosts they are. Ranks are on one host if they share memory.
    pub fn hosts(&self) -> usize {
        self.inner.hosts()
    }

    /// Makes a communicator of the ranks that give the same `color`, numbered by `key` and then
    /// by their rank here. All ranks must call this; those without a color get `None`.
    ///
    #[doc = on_three_ranks!("
let color = (rank != 1).then_some(0);
if let Some(pair) = comm.split(color, -(rank as i64))? {
    let mut members = [0; 2];
    pair.all_gather(&[rank], &mut members)?;
    assert_eq!(members, [2, 0]);
}
")]
    pub fn split(&self, color: Option<u32>, key: i64) -> Result<Option<Self>> {
        Ok(self.inner.split(color, key, self.inner.settings())?.map(|inner| Self { inner }))
    }

    /// Goes on without the ranks that are gone: ends this communicator, and makes one of all who
    /// call this, in the same order. The survivors agree among themselves on who those are.
    ///
    /// It never waits for a rank that has exited. One that does not answer is left out after the
    /// liveness timeout, and one that answers but does not call this after the timeout.
    ///
    /// The survivors must be more than half of the ranks, or half with rank 0 among them, so a cut
    /// network never gives two jobs. Too few get [`ErrorKind::PeerLost`](crate::ErrorKind::PeerLost),
    /// and a rank that was left out gets [`ErrorKind::Excluded`](crate::ErrorKind::Excluded).
    ///
    /// A failed call may have succeeded on some ranks, so agree on where to resume.
    ///
    #[doc = on_three_ranks!("
if rank == 1 {
    return Ok(());
}
assert_eq!(comm.barrier().unwrap_err().rank(), Some(1));
let smaller = comm.shrink()?;
let mut survivors = [0; 2];
smaller.all_gather(&[rank], &mut survivors)?;
assert_eq!(survivors, [0, 2]);
")]
    pub fn shrink(&self) -> Result<Self> {
        Ok(Self { inner: self.inner.shrink()? })
    }

    /// Makes a communicator of `ranks` ranks, in which this one's keep their numbers. All of them
    /// call this with the same new `id`, and the newcomers [`join`](Self::join) with it as the
    /// further ranks. This communicator stays usable, also if that fails.
    ///
    /// ```
    /// use unisono::{Communicator, UniqueId};
    ///
    /// let alone = Communicator::local(1)?.remove(0);
    /// let id = UniqueId::new()?;
    /// std::thread::scope(|threads| {
    ///     let newcomer = threads.spawn(|| Communicator::join(&id, 1, 2)?.barrier());
    ///     alone.grow(&id, 2)?.barrier()?;
    ///     newcomer.join().unwrap()
    /// })?;
    /// # Ok::<(), unisono::Error>(())
    /// ```
    pub fn grow(&self, id: &UniqueId, ranks: usize) -> Result<Self> {
        Ok(Self { inner: self.inner.grow(id, ranks, self.inner.settings())? })
    }

    /// Returns the error that has ended this communicator, if there is one. It does not wait.
    ///
    /// It also looks for what no call has noticed: a rank that disagreed about a recent call on
    /// host buffers, or whose process has exited without dropping its communicator. What it finds on
    /// other hosts shows a moment later, when it is called again.
    pub fn check(&self) -> Result<()> {
        self.inner.control().check()
    }

    /// Ends this communicator on every rank: pending and later calls fail with
    /// [`ErrorKind::Aborted`](crate::ErrorKind::Aborted).
    pub fn abort(&self) {
        self.inner.control().abort();
    }

    /// A handle with which another thread can abort this communicator, also during a call.
    ///
    /// ```
    /// use unisono::{Communicator, ErrorKind};
    ///
    /// let ranks = Communicator::local(2)?;
    /// let handle = ranks[0].abort_handle();
    /// std::thread::spawn(move || handle.abort());
    /// // Rank 1 never comes.
    /// assert_eq!(ranks[0].barrier().unwrap_err().kind(), ErrorKind::Aborted);
    /// # Ok::<(), unisono::Error>(())
    /// ```
    pub fn abort_handle(&self) -> AbortHandle {
        AbortHandle(self.inner.control())
    }

    /// The algorithm and protocol of the latest call, such as `two-phase/bulk`.
    pub fn last_algorithm(&self) -> Option<String> {
        self.inner.last_choice().map(|choice| choice.to_string())
    }

    #[inline]
    pub(crate) fn caller(&self) -> Caller {
        self.inner.caller()
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("rank", &self.rank())
            .field("ranks", &self.ranks())
            .finish_non_exhaustive()
    }
}

/// Aborts or watches a [`Communicator`] from any thread.
#[derive(Clone)]
pub struct AbortHandle(Control);

impl AbortHandle {
    /// See [`Communicator::abort`]. It does not wait, and may be called more than once.
    pub fn abort(&self) {
        self.0.abort();
    }

    /// See [`Communicator::check`].
    pub fn check(&self) -> Result<()> {
        self.0.check()
    }
}

impl fmt::Debug for AbortHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AbortHandle").finish_non_exhaustive()
    }
}
