//! Making a communicator from another library's.

use std::fmt::Display;

use unisono_types::{Error, Result};

use crate::{Communicator, CommunicatorBuilder};

impl Communicator {
    /// Joins as number `rank` of the `ranks` that some other all-gather already connects.
    ///
    /// `all_gather(own, all)` is called once on every rank, and must fill `all` with each rank's
    /// `own` in rank order. Those bytes hold the job's secret. If a rank's settings are wrong, or
    /// rank 0 cannot listen for the others, every rank gets that error.
    ///
    #[doc = on_three_ranks!("
let second = Communicator::from_all_gather(rank, 3, |own, all| comm.all_gather(own, all))?;
assert_eq!(second.rank(), rank);
")]
    pub fn from_all_gather<E: Display>(
        rank: usize,
        ranks: usize,
        all_gather: impl FnOnce(&[u8], &mut [u8]) -> Result<(), E>,
    ) -> Result<Self> {
        Self::builder().from_all_gather(rank, ranks, all_gather)
    }

    /// Joins the ranks of the MPI communicator `comm`, with the numbers that they have there.
    /// It is a collective call on `comm`, and does not need `comm` afterwards.
    ///
    /// `comm` is the C handle, cast to `usize`: Open MPI's pointer, or the integer of MPICH and its
    /// relatives. The MPI library is the one that the process has loaded; it is an error if there
    /// is none, or if it is not initialised or already finalised.
    ///
    /// # Safety
    ///
    /// `comm` must be a live communicator of that library, and the thread level given to
    /// `MPI_Init_thread` must allow this thread to call MPI now.
    pub unsafe fn from_mpi(comm: usize) -> Result<Self> {
        // SAFETY: the conditions are the same.
        unsafe { Self::builder().from_mpi(comm) }
    }
}

#[allow(clippy::wrong_self_convention, reason = "they are named after the constructors")]
impl CommunicatorBuilder {
    /// Finishes as [`Communicator::from_all_gather`].
    pub fn from_all_gather<E: Display>(
        self,
        rank: usize,
        ranks: usize,
        all_gather: impl FnOnce(&[u8], &mut [u8]) -> Result<(), E>,
    ) -> Result<Communicator> {
        let all_gather = |own: &[u8], all: &mut [u8]| {
            all_gather(own, all).map_err(|cause| Error::system("use the given all-gather", cause))
        };
        let Self { settings, gpu } = self;
        unisono_runtime::Communicator::from_all_gather(rank, ranks, all_gather, settings, gpu)
            .map(|inner| Communicator { inner })
    }

    /// Finishes as [`Communicator::from_mpi`].
    ///
    /// # Safety
    ///
    /// As for [`Communicator::from_mpi`].
    pub unsafe fn from_mpi(self, comm: usize) -> Result<Communicator> {
        // SAFETY: the conditions are the same.
        unsafe { unisono_runtime::Communicator::from_mpi(comm, self.settings, self.gpu) }
            .map(|inner| Communicator { inner })
    }
}
