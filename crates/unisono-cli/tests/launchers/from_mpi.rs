//! `Communicator::from_mpi`, on the real libraries.

use std::env;
use std::ffi::c_int;
use std::ptr::null;
use std::time::Duration;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};
use unisono::{Communicator, ErrorKind, Op};

use crate::mpirun::{Cluster, Family};
use crate::program::*;

const PASSED: &str = "from_mpi passed";

#[test]
fn communicators_of_either_mpi_serve_however_it_was_loaded() {
    for (family, library) in [(Family::OpenMpi, "libmpi.so.40"), (Family::Mpich, "libmpich.so.12")]
    {
        let Some(cluster) = Cluster::new(family) else { continue };
        for scope in [RTLD_GLOBAL, RTLD_LOCAL] {
            let mut mpirun = cluster.on_one_host(3);
            mpirun.variables(&format!("TEST_MPI={library} TEST_SCOPE={scope}"));
            assert_eq!(output_of([mpirun.start_test("from_mpi::rank")]).matches(PASSED).count(), 3);
        }
    }
}

#[test]
#[ignore = "it is a rank of the other test's jobs"]
fn rank() {
    assert_refused(0, "loaded no MPI");
    let flags = RTLD_NOW | env::var("TEST_SCOPE").unwrap().parse::<c_int>().unwrap();
    // SAFETY: MPI's initialisers are harmless, and the library is never unloaded.
    let mpi = unsafe { Library::open(Some(env::var("TEST_MPI").unwrap()), flags) }.unwrap();
    let mpi = Box::leak(Box::new(mpi));
    // SAFETY: only the symbol's address is used.
    let address =
        |name: &[u8]| unsafe { mpi.get::<*const ()>(name) }.map(|it| it.into_raw().addr());
    match (address(b"ompi_mpi_comm_world"), address(b"ompi_mpi_comm_null")) {
        (Ok(world), Ok(null)) => exercise(mpi, world, null, |handle| handle),
        _ => exercise(mpi, 0x4400_0000, 0x0400_0000, |handle: c_int| handle as usize),
    }
    say(PASSED);
}

macro_rules! call {
    ($mpi:ident.$name:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($name).as_bytes();
        // SAFETY: each use gives the standard's types, and valid arguments.
        let status = unsafe {
            $mpi.get::<unsafe extern "C" fn($($type),*) -> c_int>(name).unwrap()($($argument),*)
        };
        assert_eq!(status, 0);
    }};
}

fn exercise<H: Copy>(mpi: &Library, world: H, none: H, widen: fn(H) -> usize) {
    assert_refused(widen(world), "not initialised");
    call!(mpi.MPI_Init(null() => *const (), null() => *const ()));
    assert_refused(widen(none), "null or no communicator");

    let mut rank = 0;
    call!(mpi.MPI_Comm_rank(world => H, &mut rank => *mut c_int));
    // SAFETY: the handle is valid, and this is the thread that initialised MPI.
    let whole = unsafe { Communicator::from_mpi(widen(world)) }.unwrap();
    assert_eq!((whole.rank(), whole.ranks()), (rank as usize, 3));

    // Ranks 2 and 0 in that order, and rank 1 alone.
    let mut part = none;
    call!(mpi.MPI_Comm_split(world => H, rank % 2 => c_int, -rank => c_int, &mut part => *mut H));
    // SAFETY: as above.
    let half = unsafe { Communicator::from_mpi(widen(part)) }.unwrap();
    let mut members = vec![0; half.ranks()];
    half.all_gather(&[rank], &mut members).unwrap();
    assert_eq!(members, if rank == 1 { &[1][..] } else { &[2, 0] });

    let mut between = none;
    let leader = if rank == 1 { 2 } else { 1 };
    call!(mpi.MPI_Intercomm_create(
        part => H, 0 => c_int, world => H, leader => c_int, 0 => c_int, &mut between => *mut H
    ));
    assert_refused(widen(between), "intercommunicator");

    // Rank 0 gives up before the others come. They then finish the all-gather that it left behind.
    let hasty = || {
        let builder = Communicator::builder().timeout(Duration::from_millis(100));
        // SAFETY: as above.
        unsafe { builder.from_mpi(widen(world)) }.unwrap_err()
    };
    if rank == 0 {
        let error = hasty();
        assert_eq!(error.kind(), ErrorKind::Timeout);
        assert!(error.to_string().contains("not all ranks of the MPI communicator"), "{error}");
    }
    whole.barrier().unwrap();
    if rank != 0 {
        assert_eq!(hasty().kind(), ErrorKind::Timeout);
    }
    call!(mpi.MPI_Barrier(world => H));

    call!(mpi.MPI_Finalize());
    assert_refused(widen(world), "finalised");
    let mut sum = [rank];
    whole.all_reduce(&mut sum, Op::Sum).unwrap();
    assert_eq!(sum, [3]);
}

#[track_caller]
fn assert_refused(comm: usize, words: &str) {
    // SAFETY: these are the mistakes that are documented to give errors.
    let message = unsafe { Communicator::from_mpi(comm) }.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}
