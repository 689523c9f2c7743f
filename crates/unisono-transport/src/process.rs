//! A peer's process: whether it is ours, whether it lives, and reading its memory.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags};
use serde::{Deserialize, Serialize};
use unisono_types::Result;

use crate::secret::random_bytes;

/// How a process introduces itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    /// Its host's name, for messages.
    pub host: String,
    /// Its number in its own namespace.
    pub pid: i32,
    /// The rank that a launcher gave it, for messages.
    pub launched_as: Option<usize>,
    /// The cores that the joining thread may run on, 64 to a word.
    cores: Vec<u64>,
    /// Its kernel's boot id. Containers that count as hosts of their own may share cores.
    kernel: String,
    pid_namespace: Option<u64>,
    /// Tells apart processes in different containers that have the same number.
    token: [u8; 16],
    token_address: usize,
}

impl Process {
    /// This process.
    pub fn current() -> Result<Self> {
        static TOKEN: OnceLock<[u8; 16]> = OnceLock::new();
        let fresh = random_bytes()?;
        let token = TOKEN.get_or_init(|| fresh);
        Ok(Self {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            pid: rustix::process::getpid().as_raw_nonzero().get(),
            launched_as: None,
            cores: allowed_cores(),
            kernel: std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
            pid_namespace: std::fs::metadata("/proc/self/ns/pid").ok().map(|file| file.ino()),
            token: *token,
            token_address: token.as_ptr().expose_provenance(),
        })
    }

    /// Whether both share an address space.
    pub fn is_same(&self, other: &Self) -> bool {
        self.token == other.token && self.pid == other.pid
    }

    /// Whether those of `processes` that run on the same machine outnumber their cores.
    pub fn is_crowded_by(&self, processes: &[Self]) -> bool {
        let rivals = || processes.iter().filter(|it| it.kernel == self.kernel);
        let words = rivals().map(|process| process.cores.len()).max().unwrap_or(0);
        let union = |word| rivals().filter_map(|it| it.cores.get(word)).fold(0, |a, b| a | b);
        rivals().count() > (0..words).map(|word: usize| u64::count_ones(union(word)) as usize).sum()
    }

    /// Whether `observer`, the caller, can tell that it has ended.
    pub fn has_exited(&self, observer: &Self) -> bool {
        let visible = self.pid_namespace.is_some() && self.pid_namespace == observer.pid_namespace;
        let Some(pid) = Pid::from_raw(self.pid).filter(|_| visible) else { return false };
        match rustix::process::pidfd_open(pid, PidfdFlags::empty()) {
            // This also sees a process that nobody has reaped.
            Ok(handle) => {
                let mut ended = [PollFd::new(&handle, PollFlags::IN)];
                rustix::event::poll(&mut ended, Some(&Timespec::default())) == Ok(1)
            }
            Err(_) => rustix::process::test_kill_process(pid) == Err(Errno::SRCH),
        }
    }

    /// Whether [`Self::read`] works and reaches the right process, found out by trying.
    pub fn is_readable(&self) -> bool {
        let mut token = [0; 16];
        // SAFETY: `token` is writable for its length.
        let outcome = unsafe { self.read(self.token_address, token.as_mut_ptr(), token.len()) };
        outcome.is_ok() && token == self.token
    }

    /// Copies from its memory.
    ///
    /// # Safety
    /// `to` must be writable for `bytes`.
    pub unsafe fn read(&self, address: usize, to: *mut u8, bytes: usize) -> io::Result<()> {
        let mut done = 0;
        while done < bytes {
            let iov_len = bytes - done;
            let local = libc::iovec { iov_base: to.wrapping_add(done).cast(), iov_len };
            let remote = libc::iovec { iov_base: (address + done) as *mut _, iov_len };
            // SAFETY: the kernel writes only the local range, and checks the remote one itself.
            match unsafe { libc::process_vm_readv(self.pid, &local, 1, &remote, 1, 0) } {
                ..0 => return Err(io::Error::last_os_error()),
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                copied => done += copied as usize,
            }
        }
        Ok(())
    }
}

fn allowed_cores() -> Vec<u64> {
    use rustix::thread::CpuSet;
    let mut words = Vec::new();
    if let Ok(allowed) = rustix::thread::sched_getaffinity(None) {
        for core in (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)) {
            words.resize(core / 64 + 1, 0);
            words[core / 64] |= 1 << (core % 64);
        }
    }
    words
}

/// Whether this system lets a process read its siblings' memory. A communicator tries it with its
/// real peers, and stages its data where it cannot.
pub fn single_copy_available() -> bool {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let allowed = match scope.trim() {
        "" | "0" => true,
        "3" => false,
        _ => rustix::process::geteuid().is_root(),
    };
    allowed && Process::current().is_ok_and(|process| process.is_readable())
}
