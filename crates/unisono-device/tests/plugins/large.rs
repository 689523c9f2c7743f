//! Counts that 32 bits cannot hold.

use std::os::fd::AsFd;
use std::ptr;

use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};
use unisono_device::{IslandCall, RawStream};
use unisono_types::Collective;

use crate::job::{Job, Subject};
use crate::oracle::Trial;

const BODY: usize = 1 << 32;
const TAIL: &[u8; 7] = b"the end";

/// Maps the same megabyte all over the body, which is followed by memory of its own.
fn map() -> *mut u8 {
    const PIECE: usize = 1 << 20;
    let piece = memfd_create("piece", MemfdFlags::CLOEXEC).unwrap();
    ftruncate(&piece, PIECE as u64).unwrap();
    let (access, lazily) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::NORESERVE);
    // SAFETY: the pieces replace only parts of the new mapping.
    unsafe {
        let start =
            mmap_anonymous(ptr::null_mut(), BODY + PIECE, access, MapFlags::PRIVATE | lazily);
        let start = start.unwrap();
        for offset in (0..BODY).step_by(PIECE) {
            let flags = MapFlags::SHARED | MapFlags::FIXED | MapFlags::POPULATE;
            mmap(start.add(offset), PIECE, access, flags, piece.as_fd(), 0).unwrap();
        }
        start.cast()
    }
}

fn the_tail_arrives(subject: Subject, collective: Collective) {
    Job::new(subject, 2).run(|rank| {
        let (island, _) = rank.join("all", &[0, 1]).unwrap();
        let (start, small) = (map(), Trial::message(rank.number, 0, 1, 1).call);
        let [input, output] = [0, 1].map(|it| if it == rank.number { start as usize } else { 0 });
        let root = if collective.has_root() { 0 } else { small.root };
        let call =
            IslandCall { collective, root, count: BODY + TAIL.len(), input, output, ..small };
        // SAFETY: the mapping holds the body and the tail.
        unsafe {
            let tail = start.add(BODY).cast::<[u8; 7]>();
            if rank.number == 0 {
                tail.write(*TAIL);
            }
            island.perform(&[call], RawStream(0)).unwrap();
            assert_eq!(&tail.read(), TAIL);
        }
    });
}

/// Gloo's collectives are cut into tiles by the same code.
#[test]
fn mpi_broadcasts() {
    the_tail_arrives(Subject::OpenMpi, Collective::Broadcast);
}

#[test]
fn mpi_sends() {
    the_tail_arrives(Subject::OpenMpi, Collective::SendRecv);
}

#[test]
fn gloo_sends() {
    the_tail_arrives(Subject::Gloo, Collective::SendRecv);
}
