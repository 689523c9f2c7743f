//! What a rank does to its own process.

use std::{env, fs, io};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, Rlimit, setrlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use unisono::{Communicator, ErrorKind};

pub(super) fn fork_briefly(take_copy: impl FnOnce() -> Communicator) {
    let child = fork(|| {
        let comm = take_copy();
        let is_refused = comm.barrier().is_err_and(|error| error.kind() == ErrorKind::Unsupported);
        comm.abort();
        is_refused && comm.shrink().is_err()
    });
    let mut status = -1;
    // SAFETY: the pointer is valid, and the process is ours.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    assert_eq!(status, 0, "the child was not refused");
}

pub(super) fn fork_for_good() -> i32 {
    // Asked for no event, it waits until the test hangs up, and takes no order away.
    fork(|| poll(&mut [PollFd::new(&io::stdin(), PollFlags::empty())], None).is_ok())
}

fn fork(child: impl FnOnce() -> bool) -> i32 {
    // SAFETY: besides the allocator, which the C library keeps usable, the child uses only what
    // Unisono promises to be safe after a fork. It ends without running the parent's exit.
    unsafe {
        match libc::fork() {
            ..0 => panic!("cannot fork: {}", io::Error::last_os_error()),
            0 => libc::_exit(i32::from(!child())),
            pid => pid,
        }
    }
}

pub(super) fn limit_memory(headroom: u64) {
    let sizes = fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = sizes.split(' ').next().unwrap().parse().unwrap();
    let limit = Some(pages * rustix::param::page_size() as u64 + headroom);
    setrlimit(Resource::As, Rlimit { current: limit, maximum: limit }).unwrap();
}

/// Does what the seccomp profile of many a container does.
pub(super) fn deny_reading_processes() {
    let filter = SeccompFilter::new(
        [(libc::SYS_process_vm_readv, Vec::new())].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        env::consts::ARCH.try_into().unwrap(),
    );
    let program: BpfProgram = filter.unwrap().try_into().unwrap();
    seccompiler::apply_filter_all_threads(&program).unwrap();
}
