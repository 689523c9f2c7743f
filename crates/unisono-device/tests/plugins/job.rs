//! Runs a test again in several processes, which are the ranks of a job.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process};
use unisono_device::{Island, IslandLibrary, Library};
use unisono_types::Result;

use crate::meeting::{Meeting, PATIENCE, wait_for};

const FOLDER: &str = "UNISONO_TEST_JOB_FOLDER";
const PLUGIN: &str = "UNISONO_TEST_JOB_PLUGIN";
const RANK: &str = "UNISONO_TEST_JOB_RANK";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Subject {
    Sample,
    Faulty,
    Gloo,
    OpenMpi,
    Mpich,
}

pub(crate) struct Job {
    pub subject: Subject,
    pub ranks: usize,
    /// So many of the ranks, the first, are started by mpirun.
    pub launched: usize,
    /// The last rank is killed, so that only the others finish and mpirun may complain.
    pub loses_a_rank: bool,
    pub variables: &'static [(&'static str, &'static str)],
}

pub(crate) struct Rank {
    pub number: usize,
    pub library: Arc<dyn IslandLibrary>,
    pub plugin: PathBuf,
    folder: PathBuf,
}

impl Rank {
    /// Its place among `ranks`, if it is one of them.
    pub(crate) fn meeting(&self, name: &str, ranks: &[usize]) -> Option<Meeting> {
        let member = ranks.iter().position(|&rank| rank == self.number)?;
        Some(Meeting::new(&self.folder, name, member, ranks.len()))
    }

    pub(crate) fn try_join(&self, name: &str, ranks: &[usize]) -> Result<Box<dyn Island>> {
        self.meeting(name, ranks).unwrap().join(&*self.library)
    }

    pub(crate) fn join(&self, name: &str, ranks: &[usize]) -> Option<(Box<dyn Island>, Meeting)> {
        let mut meeting = self.meeting(name, ranks)?;
        Some((meeting.join(&*self.library).unwrap(), meeting))
    }
}

/// Processes that are ended if the test fails.
struct Children(Vec<Child>);

impl Drop for Children {
    fn drop(&mut self) {
        for child in &mut self.0 {
            if let Ok(None) = child.try_wait() {
                // mpirun passes this signal on.
                let _ = kill_process(Pid::from_child(child), Signal::TERM);
                let _ = child.wait();
            }
        }
    }
}

impl Job {
    pub(crate) fn new(subject: Subject, ranks: usize) -> Self {
        let launched = if matches!(subject, Subject::OpenMpi | Subject::Mpich) { ranks } else { 0 };
        Self { subject, ranks, launched, loses_a_rank: false, variables: &[] }
    }

    pub(crate) fn run(&self, work: impl FnOnce(&Rank)) {
        match env::var_os(FOLDER) {
            Some(folder) => self.be_a_rank(folder.into(), work),
            None => self.supervise(),
        }
    }

    fn be_a_rank(&self, folder: PathBuf, work: impl FnOnce(&Rank)) {
        // SAFETY: these take no pointer. The first is as in a C program, and the second ends orphans.
        unsafe {
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::alarm(PATIENCE.as_secs() as u32);
        }
        let names = [RANK, "OMPI_COMM_WORLD_RANK", "PMI_RANK"];
        let number = names.iter().find_map(|name| env::var(name).ok()?.parse().ok()).unwrap();
        let plugin = PathBuf::from(env::var_os(PLUGIN).unwrap());
        let library = Library::Plugin.load(Some(&plugin)).unwrap();
        let finished = folder.join(format!("finished-{number}"));
        work(&Rank { number, library, plugin, folder });
        fs::write(finished, "").unwrap();
    }

    fn supervise(&self) {
        let (name, mpicc) = match self.subject {
            Subject::Sample => ("sample", ""),
            Subject::Faulty => ("faulty", ""),
            Subject::Gloo => ("gloo", ""),
            Subject::OpenMpi => ("mpi", "mpicc.openmpi"),
            Subject::Mpich => ("mpi", "mpicc.mpich"),
        };
        let Some(plugin) = crate::build(name, mpicc) else { return };
        let temporary = tempfile::tempdir().unwrap();
        let (folder, program) = (temporary.path(), env::current_exe().unwrap());
        let log = File::options().create(true).append(true).open(folder.join("log")).unwrap();
        let alone = (self.launched..self.ranks).map(|rank| {
            let mut command = Command::new(&program);
            command.env(RANK, rank.to_string());
            command
        });
        let commands = (self.launched > 0).then(|| self.mpirun(&program)).into_iter().chain(alone);
        let start = |mut command: Command| {
            command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
            command.env(FOLDER, folder).env(PLUGIN, &plugin).env("TMPDIR", folder);
            command.env_remove("GLOO_SOCKET_IFNAME").envs(self.variables.iter().copied());
            command.stdout(log.try_clone().unwrap()).stderr(log.try_clone().unwrap());
            command.stdin(Stdio::null()).spawn().unwrap()
        };
        let mut children = Children(commands.map(start).collect());

        let mut statuses = Vec::new();
        let has_failed = |status: &Option<std::process::ExitStatus>| {
            status.is_some_and(|status| !status.success() && !self.loses_a_rank)
        };
        wait_for("the job", || {
            statuses = children.0.iter_mut().map(|child| child.try_wait().unwrap()).collect();
            (statuses.iter().all(Option::is_some) || statuses.iter().any(has_failed)).then_some(())
        });
        let mut survivors = 0..self.ranks - usize::from(self.loses_a_rank);
        let have_finished = survivors.all(|rank| folder.join(format!("finished-{rank}")).exists());
        let log = fs::read_to_string(folder.join("log")).unwrap();
        assert!(have_finished && !statuses.iter().any(has_failed), "{statuses:?}\n{log}");
    }

    /// It keeps to shared memory and loopback.
    fn mpirun(&self, program: &Path) -> Command {
        let (launcher, always, to_survive) = match self.subject {
            Subject::OpenMpi => (
                "mpirun.openmpi",
                "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 \
                 --mca btl self,vader --mca oob_tcp_if_include lo",
                "--enable-recovery",
            ),
            _ => (
                "mpirun.mpich",
                "-launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -genv UCX_TLS self,posix",
                "-disable-auto-cleanup",
            ),
        };
        let mut command = Command::new(launcher);
        command.args(always.split(' ')).args(self.loses_a_rank.then_some(to_survive));
        command.arg("-n").arg(self.launched.to_string());
        if self.loses_a_rank && self.subject == Subject::Mpich {
            // Its mpirun ends the job if a signal ends a process, and tells the others with one.
            command.args(["sh", "-c", r#"trap "" USR1; "$@"; true"#, "sh"]);
        }
        command.arg(program);
        command
    }
}
