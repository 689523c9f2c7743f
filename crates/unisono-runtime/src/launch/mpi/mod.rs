//! Joining through an MPI communicator, with no MPI at build time.

mod library;

use std::ffi::c_int;
use std::time::Duration;

use unisono_device::Device;
use unisono_transport::AwakeClock;
use unisono_types::{Error, ErrorKind, Result};

use self::library::Mpi;
use crate::{Communicator, Settings};

const MPICH_BYTE: c_int = 0x4c00_010d;
const MPICH_FAMILY: [&str; 3] = ["MPICH", "MVAPICH", "Intel(R) MPI"];
const POLL_INTERVAL: Duration = Duration::from_micros(200);

impl Communicator {
    /// Joins the ranks of an MPI communicator, with the numbers that they have there.
    ///
    /// # Safety
    /// `comm` is a communicator of the process's MPI, which this thread may call.
    pub unsafe fn from_mpi(
        comm: usize,
        settings: Result<Settings>,
        gpu: Option<Device>,
    ) -> Result<Self> {
        let mpi = Mpi::find()?;
        let refusal = |family| {
            Error::invalid_argument(format!("{comm:#x} is null or no communicator of {family}"))
        };
        if let Some(byte) = mpi.address_of("ompi_mpi_byte") {
            // The lowest addresses are null, Fortran's handles and the standard ABI's.
            if comm < 4096 || Some(comm) == mpi.address_of("ompi_mpi_comm_null") {
                return Err(refusal("Open MPI"));
            }
            return Handles { mpi, comm, byte }.join(settings, gpu);
        }
        let version = mpi.version()?;
        if !MPICH_FAMILY.iter().any(|name| version.contains(name)) {
            return Err(Error::unsupported(format!(
                "`{version}` is neither Open MPI nor of the MPICH family; \
                 pass its MPI_Allgather to `from_all_gather`"
            )));
        }
        let comm = mpich_communicator(comm).ok_or_else(|| refusal("MPICH"))?;
        Handles { mpi, comm, byte: MPICH_BYTE }.join(settings, gpu)
    }
}

/// The integer handle, widened with or without its sign. Its top two bits are 0 only if it is
/// null, and the next four say what kind of object it is.
fn mpich_communicator(handle: usize) -> Option<c_int> {
    let bits = u32::try_from(handle).or(i32::try_from(handle as isize).map(|it| it as u32)).ok()?;
    (bits >> 30 != 0 && (bits >> 26) & 0xf == 1).then_some(bits as c_int)
}

/// A valid communicator and `MPI_BYTE`, where `H` is passed as this MPI's handles are.
struct Handles<H> {
    mpi: Mpi,
    comm: H,
    byte: H,
}

impl<H: Copy + Default> Handles<H> {
    fn join(&self, settings: Result<Settings>, gpu: Option<Device>) -> Result<Communicator> {
        if self.query("MPI_Comm_test_inter")? != 0 {
            return Err(Error::invalid_argument(
                "this is an intercommunicator; join its groups with MPI_Intercomm_merge first",
            ));
        }
        let (rank, ranks) = (self.query("MPI_Comm_rank")?, self.query("MPI_Comm_size")?);
        let timeout = settings.clone().unwrap_or_default().timeout;
        let all_gather = |own: &[u8], all: &mut [u8]| self.all_gather(own, all, timeout);
        Communicator::from_all_gather(rank, ranks, all_gather, settings, gpu)
    }

    fn query(&self, name: &str) -> Result<usize> {
        type Query<H> = unsafe extern "C" fn(H, *mut c_int) -> c_int;
        let mut answer = 0;
        // SAFETY: the three functions that come here have this type, and the handle is valid.
        check(name, unsafe { self.mpi.function::<Query<H>>(name)?(self.comm, &mut answer) })?;
        Ok(answer as usize)
    }

    /// Uses the non-blocking call, since the blocking one has no deadline.
    fn all_gather(&self, own: &[u8], all: &mut [u8], timeout: Duration) -> Result<()> {
        type Start<H> =
            unsafe extern "C" fn(*const u8, c_int, H, *mut u8, c_int, H, H, *mut H) -> c_int;
        type Test<H> = unsafe extern "C" fn(*mut H, *mut c_int, *mut [u64; 16]) -> c_int;
        // SAFETY: these are their types in the standard. No `MPI_Status` is as large as ours.
        let (start, test): (Start<H>, Test<H>) =
            unsafe { (self.mpi.function("MPI_Iallgather")?, self.mpi.function("MPI_Test")?) };

        // A collective cannot be cancelled, so MPI keeps these buffers unless it finishes.
        let mut buffers = std::mem::ManuallyDrop::new((own.to_vec(), all.to_vec()));
        let (input, output) = (buffers.0.as_ptr(), buffers.1.as_mut_ptr());
        let (count, mut request) = (own.len() as c_int, H::default());
        // SAFETY: the handles are valid, and `output` has `count` bytes for each rank.
        check("MPI_Iallgather", unsafe {
            start(input, count, self.byte, output, count, self.byte, self.comm, &mut request)
        })?;
        let clock = AwakeClock::start();
        loop {
            let mut done = 0;
            // SAFETY: the request is pending, and the other pointers are to live locals.
            check("MPI_Test", unsafe { test(&mut request, &mut done, &mut [0; 16]) })?;
            if done != 0 {
                all.copy_from_slice(&std::mem::ManuallyDrop::into_inner(buffers).1);
                return Ok(());
            }
            if clock.read() >= timeout {
                let message = format!(
                    "not all ranks of the MPI communicator called `from_mpi` within {} \
                     (UNISONO_TIMEOUT)",
                    humantime::format_duration(timeout)
                );
                return Err(Error::new(ErrorKind::Timeout, message));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

fn check(name: &str, status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(Error::system("use MPI", format_args!("{name} returned error {status}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mpich_communicators_pass_for_one() {
        let duplicate = 0x8400_0002_u32 as c_int;
        assert_eq!(mpich_communicator(0x4400_0000), Some(0x4400_0000));
        assert_eq!(mpich_communicator(0x8400_0002), Some(duplicate));
        assert_eq!(mpich_communicator(duplicate as usize), Some(duplicate));
        for other in [0, 0x101, 0x0400_0000, MPICH_BYTE as usize, 0x7f00_4400_0000] {
            assert_eq!(mpich_communicator(other), None, "{other:#x}");
        }
    }
}
