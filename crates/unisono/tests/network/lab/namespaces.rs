//! Namespaces that have no name. Only descriptors and processes hold them, so they go away with
//! the test however it ends.

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::{env, io, thread};

use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

/// A network, a host name and a table of mounts.
pub(super) struct Namespaces(Arc<[File; 3]>);

impl Namespaces {
    pub(super) fn new() -> io::Result<Self> {
        let create = || {
            let kinds = UnshareFlags::NEWNET | UnshareFlags::NEWUTS | UnshareFlags::NEWNS;
            // SAFETY: the thread keeps sharing its descriptors.
            unsafe { unshare_unsafe(kinds) }?;
            Self::current()
        };
        let namespaces: io::Result<Self> = thread::spawn(create).join().unwrap();
        // Until this has worked, a mount would show outside.
        namespaces.and_then(|it| it.shell("mount --make-rprivate /").map(|_| it))
    }

    /// Those of this thread.
    pub(super) fn current() -> io::Result<Self> {
        let open = |kind| File::open(format!("/proc/thread-self/ns/{kind}"));
        Ok(Self(Arc::new([open("net")?, open("uts")?, open("mnt")?])))
    }

    fn network(&self) -> &File {
        &self.0[0]
    }

    /// How `ip` can refer to the network.
    pub(super) fn network_path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.network().as_raw_fd())
    }

    /// A command that runs inside, and is killed if the thread that starts it ends.
    pub(super) fn command(&self, program: &str) -> Command {
        let files = self.0.clone();
        let enter = move || {
            files.iter().try_for_each(|file| move_into_link_name_space(file.as_fd(), None))?;
            Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
        };
        let mut command = Command::new(program);
        let path = env::var("PATH").unwrap_or_default() + ":/usr/sbin:/sbin";
        command.env_clear().env("PATH", path);
        // SAFETY: it makes only system calls.
        unsafe { command.pre_exec(enter) };
        command
    }

    /// Runs a script up to its first failure, and returns what it printed.
    pub(super) fn shell(&self, script: &str) -> io::Result<String> {
        let output = self.command("/bin/sh").args(["-ec", script]).output()?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(io::Error::other(format!("`{script}` failed: {}", complaint.trim())));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Runs `work` on a thread whose new sockets belong to this network.
    pub(super) fn in_network<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            move_into_link_name_space(self.network().as_fd(), None).unwrap();
            work()
        };
        thread::scope(|threads| threads.spawn(inside).join().unwrap())
    }

    /// The `/proc` entries of the processes inside.
    pub(super) fn processes(&self) -> Vec<String> {
        let network = self.network().metadata().unwrap().ino();
        (fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()))
            .filter(|path| fs::metadata(path.join("ns/net")).is_ok_and(|it| it.ino() == network))
            .map(|path| path.display().to_string())
            .collect()
    }
}

/// Makes the one process that `spawn` starts the first of a PID namespace of its own.
pub(super) fn with_new_pids<T>(spawn: impl FnOnce() -> T) -> T {
    let usual = File::open("/proc/self/ns/pid").unwrap();
    // SAFETY: the thread keeps sharing its descriptors.
    unsafe { unshare_unsafe(UnshareFlags::NEWPID) }.unwrap();
    let spawned = spawn();
    move_into_link_name_space(usual.as_fd(), None).unwrap();
    spawned
}
