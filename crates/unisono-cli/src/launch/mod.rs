//! Starting a job's processes on this host, and ending them all when one fails.
//!
//! Ranks stay in the launcher's process group, so the terminal treats the job as one program.

mod descendants;
mod signals;

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::CpuSet;
use unisono::UniqueId;

use self::signals::{Event, Signals};
use crate::{cores, output};

/// More processes than this on one host are a typing error that would bring it down.
const MAX_RANKS: usize = 1024;
/// How long ranks get to report their own errors, and then again to obey SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// SIGKILL is repeated, because a process may fork between being listed and being killed.
const KILL_INTERVAL: Duration = Duration::from_millis(50);
const KILL_ATTEMPTS: usize = 100;

/// One program, to be run once for each rank.
pub(crate) struct Job<'a> {
    pub(crate) program: &'a OsStr,
    pub(crate) arguments: &'a [OsString],
    pub(crate) ranks: usize,
    /// The CPUs of each rank, if they are bound.
    pub(crate) cores: Option<Vec<CpuSet>>,
    /// Whether the other ranks run on when one fails.
    pub(crate) keep_going: bool,
}

impl Job<'_> {
    /// Runs the job until nothing is left of it. The process must have no other thread.
    pub(crate) fn run(&self) -> Result<ExitCode> {
        self.run_after(|| Ok(()))
    }

    /// As [`Self::run`], if `check` passes.
    pub(crate) fn run_after(&self, check: impl FnOnce() -> Result<()>) -> Result<ExitCode> {
        let ranks = self.ranks;
        ensure!(ranks <= MAX_RANKS, "--ranks asks for {ranks} processes; the limit is {MAX_RANKS}");
        let id = UniqueId::local()?.to_string();
        process::set_child_subreaper(Some(process::getpid()))
            .context("cannot adopt the ranks' descendants")?;
        let signals = Signals::intercept().context("cannot intercept signals")?;
        // Only now, since it may load a plugin whose threads would otherwise take the signals.
        check()?;
        let expendable = if self.keep_going { ranks - 1 } else { 0 };
        let mut supervisor = Supervisor {
            signals,
            ranks: HashMap::new(),
            expendable,
            first_loss: None,
            failure: None,
        };

        let started = (0..ranks).try_for_each(|rank| {
            let pid = self
                .spawn(rank, &id, signals)
                .with_context(|| format!("cannot start `{}`", self.program.display()))?;
            supervisor.ranks.insert(pid, rank);
            Ok(())
        });
        if started.is_ok() {
            supervisor.watch();
        }
        supervisor.end_the_rest();
        started.map(|()| ExitCode::from(supervisor.failure.unwrap_or(0)))
    }

    fn spawn(&self, rank: usize, id: &str, signals: Signals) -> io::Result<Pid> {
        let launcher = process::getpid();
        let cpus = self.cores.as_ref().map(|cores| cores[rank]);
        let mut command = Command::new(self.program);
        command
            .args(self.arguments)
            .env("UNISONO_ID", id)
            .env("UNISONO_RANK", rank.to_string())
            .env("UNISONO_LOCAL_RANK", rank.to_string())
            .env("UNISONO_RANKS", self.ranks.to_string())
            .stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() });
        let prepare = move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() != Some(launcher) {
                // The launcher died before its death could be noticed.
                return Err(Errno::SRCH.into());
            }
            cpus.as_ref().map_or(Ok(()), cores::bind)?;
            signals.restore()
        };
        // SAFETY: `prepare` only makes system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
        command.spawn().map(|child| Pid::from_child(&child))
    }
}

struct Supervisor {
    signals: Signals,
    /// The ranks that are running and whose failure would be news.
    ranks: HashMap<Pid, usize>,
    /// How many more ranks may fail without the job failing.
    expendable: usize,
    /// The exit status of the first rank that failed.
    first_loss: Option<u8>,
    /// The exit status, once the job has failed.
    failure: Option<u8>,
}

impl Supervisor {
    /// Waits until every rank has exited, or something went wrong and the grace period is over.
    fn watch(&mut self) {
        let mut deadline = None;
        while self.reap() && !self.ranks.is_empty() {
            if self.failure.is_some() {
                deadline.get_or_insert_with(|| Instant::now() + GRACE);
            }
            match self.signals.next(deadline) {
                Event::ChildChanged => {}
                Event::Stop { signal, from_terminal } if deadline.is_none() => {
                    self.failure = Some(status_for_signal(signal.as_raw()));
                    // The terminal has already told the whole process group.
                    if !from_terminal {
                        descendants::signal(signal);
                    }
                }
                Event::Stop { .. } | Event::Deadline => {
                    let mut ranks: Vec<_> = self.ranks.values().collect();
                    ranks.sort_unstable();
                    return output::complain(format_args!("ending the remaining ranks {ranks:?}"));
                }
            }
        }
    }

    /// Ends every process that is left: politely, then by force.
    fn end_the_rest(&mut self) {
        self.ranks.clear();
        let forced = std::iter::repeat_n((Signal::KILL, KILL_INTERVAL), KILL_ATTEMPTS);
        for (signal, patience) in [(Signal::TERM, GRACE)].into_iter().chain(forced) {
            if !self.reap() {
                return;
            }
            descendants::signal(signal);
            let deadline = Some(Instant::now() + patience);
            while self.reap() && matches!(self.signals.next(deadline), Event::ChildChanged) {}
        }
        output::complain("some of the job's processes outlived SIGKILL");
    }

    /// Collects the children that have exited, and says whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => self.record(pid, ExitStatus::from_raw(status.as_raw())),
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    fn record(&mut self, pid: Pid, status: ExitStatus) {
        let Some(rank) = self.ranks.remove(&pid).filter(|_| !status.success()) else { return };
        output::complain(format_args!("rank {rank} (process {pid}) failed with {status}"));
        let code = status.code().map(|code| code as u8).or(status.signal().map(status_for_signal));
        self.first_loss = self.first_loss.or(code);
        match self.expendable.checked_sub(1) {
            Some(left) => self.expendable = left,
            None => self.failure = self.failure.or(self.first_loss),
        }
    }
}

/// The exit status by which shells report a signal.
fn status_for_signal(signal: i32) -> u8 {
    (128 + signal) as u8
}
