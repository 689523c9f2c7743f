//! Hydra, the `mpirun` of MPICH, Intel MPI and their relatives.

use std::os::fd::RawFd;

use unisono_types::Result;

use super::{Launcher, Meeting, no_meeting};
use crate::launch::ancestry;
use crate::launch::environment::Environment;

const LOCAL_RANKS: &str = "MPI_LOCALNRANKS";

pub(super) const LAUNCHER: Launcher = Launcher {
    name: "by MPICH's or Intel MPI's mpirun",
    // Slurm sets the PMI variables too, but not this one.
    is_present: |environment| environment.has(LOCAL_RANKS),
    rank: "PMI_RANK",
    ranks: "PMI_SIZE",
    local_rank: "MPI_LOCALRANKID",
    job: &["I_MPI_HYDRA_UUID"],
    meeting,
};

fn meeting(environment: &Environment, ranks: usize) -> Result<Meeting> {
    if environment.required_number::<usize>(LOCAL_RANKS)? != ranks {
        return Err(no_meeting("the ranks are on several hosts, and mpirun gives no address"));
    }
    let proxy = proxy(environment)?.ok_or_else(|| {
        no_meeting("mpirun gives the job no name, and its process cannot be seen from here")
    })?;
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    Ok(Meeting::OneHost(format!("process {proxy} in {}", namespace.display())))
}

/// Hydra's process that started this host's ranks. Each job has its own.
fn proxy(environment: &Environment) -> Result<Option<u32>> {
    let ancestors: Vec<_> = ancestry::ancestors().collect();
    let peer = environment.number("PMI_FD")?.and_then(peer_of);
    // A wrapper or `MPI_Finalize` may have closed the socket, and its number may be in use again.
    let peer = peer.filter(|peer| ancestors.contains(peer));
    Ok(peer.or_else(|| ancestors.get(LAUNCHER.distance(environment)).copied()))
}

/// The process at the other end of `socket`. Nothing is sent, so MPI can still use it.
fn peer_of(socket: RawFd) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: both pointers are to live locals, and `size` is that of `peer`. A number that is
    // not an open socket only makes the call fail.
    let status = unsafe {
        let peer = (&raw mut peer).cast();
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, peer, &mut size)
    };
    u32::try_from(peer.pid).ok().filter(|_| status == 0)
}
