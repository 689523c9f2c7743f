//! How the MPI plugin gets on with mpirun, and with a program that uses MPI itself.

use std::ffi::{c_int, c_void};
use std::ptr;

use unisono_types::{Collective, ErrorKind};

use crate::assert_fails;
use crate::job::{Job, Rank, Subject};
use crate::meeting::{among_threads, wait_for};
use crate::oracle::{Case, Trial, perform};

/// Thread levels, as both MPIs number them.
const SERIALIZED: c_int = 2;
const MULTIPLE: c_int = 3;

/// Runs `work` as a program would that initialises and finalises the plugin's MPI.
fn with_own_mpi<T>(rank: &Rank, level: c_int, work: impl FnOnce() -> T) -> T {
    type Init = unsafe extern "C" fn(*mut c_void, *mut c_void, c_int, &mut c_int) -> c_int;
    // SAFETY: the plugin is already loaded, and these are the types of MPI's functions.
    unsafe {
        let mpi = libloading::Library::new(&rank.plugin).unwrap();
        let (init, mut given) = (mpi.get::<Init>(b"MPI_Init_thread").unwrap(), 0);
        assert_eq!((init(ptr::null_mut(), ptr::null_mut(), level, &mut given), given), (0, level));
        let outcome = work();
        assert_eq!(mpi.get::<unsafe extern "C" fn() -> c_int>(b"MPI_Finalize").unwrap()(), 0);
        outcome
    }
}

#[test]
fn a_thread_level_that_is_too_low_is_explained_to_all() {
    Job::new(Subject::OpenMpi, 2).run(|rank| {
        let level = [MULTIPLE, SERIALIZED][rank.number];
        let joined = with_own_mpi(rank, level, || rank.try_join("all", &[0, 1]));
        let place = ["at member 1", ""][rank.number];
        assert_fails(joined, ErrorKind::Unsupported, &[place, "level 2", "MPI_THREAD_MULTIPLE"]);
    });
}

fn errors_return_in_the_programs_own_mpi(subject: Subject) {
    Job::new(subject, 2).run(|rank| {
        let outliving = with_own_mpi(rank, MULTIPLE, || {
            for (name, expected) in [("shorter", 11), ("longer", 9)] {
                let (island, _) = rank.join(name, &[0, 1]).unwrap();
                let message = Trial::message(rank.number, 0, 1, [10, expected][rank.number]);
                match perform(&*island, &mut [message]) {
                    sent if rank.number == 0 => sent.unwrap(),
                    received => {
                        drop(assert_fails(received, ErrorKind::System, &["another length"]))
                    }
                }
            }
            let (island, _) = rank.join("rootless", &[0, 1]).unwrap();
            let reduce = Case { collective: Collective::Reduce, root: 2, ..Case::SUM };
            let refused = perform(&*island, &mut [reduce.trial(rank.number, 2)]);
            assert_fails(refused, ErrorKind::System, &["MPI_Ireduce gave error", "root"]);
            rank.join("outliving", &[0, 1]).unwrap().0
        });
        let late = perform(&*outliving, &mut [Case::SUM.trial(rank.number, 2)]);
        assert_fails(late, ErrorKind::System, &["MPI has been finalised"]);
        assert_fails(rank.try_join("late", &[0, 1]), ErrorKind::System, &["finalised"]);
    });
}

#[test]
fn errors_return_in_the_programs_own_open_mpi() {
    errors_return_in_the_programs_own_mpi(Subject::OpenMpi);
}

#[test]
fn errors_return_in_the_programs_own_mpich() {
    errors_return_in_the_programs_own_mpi(Subject::Mpich);
}

#[test]
fn only_the_members_need_be_processes_of_one_mpirun() {
    Job { launched: 3, ..Job::new(Subject::OpenMpi, 4) }.run(|rank| {
        if rank.number >= 2 {
            let mixed = rank.try_join("mixed", &[2, 3]);
            assert_fails(mixed, ErrorKind::Unsupported, &["not started by mpirun"]);
        }
        if let Some((island, meeting)) = rank.join("inside", &[1, 0]) {
            perform(&*island, &mut [Case::SUM.trial(meeting.member, 2)]).unwrap();
        }
        // This also takes its part in MPI_Init, which the first two wait for.
        if rank.number == 2 {
            among_threads(2, |mut meeting| {
                let parts = ["both rank 2 of MPI_COMM_WORLD", "a process of its own"];
                assert_fails(meeting.join(&*rank.library), ErrorKind::Unsupported, &parts);
            });
        }
    });
}

#[test]
fn a_process_that_fails_does_not_wait_to_finalise() {
    Job { loses_a_rank: true, ..Job::new(Subject::OpenMpi, 2) }.run(|rank| {
        let (island, mut meeting) = rank.join("all", &[0, 1]).unwrap();
        let ids = meeting.all_gather(std::process::id().to_string().as_bytes());
        if rank.number == 1 {
            std::process::exit(1);
        }
        let process = format!("/proc/{}/exe", str::from_utf8(&ids[1]).unwrap());
        wait_for("its end", || std::fs::read_link(&process).err());
        island.abort();
    });
}
