//! The test's end of a rank: the test binary, run again on a host of the lab.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::process::{Child, ChildStdin, ChildStdout, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process};

use super::namespaces::with_new_pids;
use super::{Host, eventually, patience};
use crate::rank::{self, Order, Outcome, now};

/// Names, without `UNISONO_`, and values.
pub(crate) type Settings<'a> = &'a [(&'a str, &'a str)];

/// The timeout is far beyond any promise of promptness, and within the test's patience.
const USUAL_SETTINGS: Settings = &[("TIMEOUT", "20s"), ("SECRET", "known only in this lab")];

/// A process that carries out orders one after the other. Dropping it kills it.
pub(crate) struct Process {
    pub(crate) host: usize,
    pub(crate) pid: u32,
    child: RefCell<Child>,
    orders: ChildStdin,
    outcomes: Receiver<Outcome>,
    stderr: File,
    history: RefCell<Vec<String>>,
}

impl Process {
    pub(crate) fn spawn(host: &Host, settings: Settings) -> Self {
        Self::spawn_by(host, settings, |spawn| spawn())
    }

    /// As the first process of a container is, it is number 1 and can see no other.
    pub(crate) fn spawn_contained(host: &Host) -> Self {
        Self::spawn_by(host, &[], |spawn| with_new_pids(spawn))
    }

    fn spawn_by(
        host: &Host,
        settings: Settings,
        around: impl FnOnce(&mut dyn FnMut() -> Child) -> Child,
    ) -> Self {
        let stderr = tempfile::tempfile().unwrap();
        // This path works even if the binary lies under the `/tmp` that the host hides.
        let mut command = host.namespaces.command("/proc/self/exe");
        let settings = USUAL_SETTINGS.iter().chain(settings);
        command
            .args(rank::ARGUMENTS)
            .env(rank::IS_RANK, "yes")
            .envs(env::vars_os().filter(|(name, _)| name == "UNISONO_LOG"))
            .envs(settings.map(|(name, value)| (format!("UNISONO_{name}"), value)))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.try_clone().unwrap());
        let mut child = around(&mut || command.spawn().unwrap());
        Self {
            host: host.number,
            pid: child.id(),
            orders: child.stdin.take().unwrap(),
            outcomes: read_outcomes(child.stdout.take().unwrap()),
            child: RefCell::new(child),
            stderr,
            history: RefCell::default(),
        }
    }

    /// Gives an order without waiting for its outcome.
    pub(crate) fn order(&self, order: &Order) {
        self.note(now(), format!("{order:?}"));
        // If it has ended, the wait for the outcome says how.
        let _ = writeln!(&self.orders, "{}", serde_json::to_string(order).unwrap());
    }

    /// Waits for the outcome of its oldest open order.
    #[track_caller]
    pub(crate) fn outcome(&self) -> Outcome {
        match self.outcomes.recv_timeout(patience()) {
            Ok(outcome) => {
                self.note(outcome.ended, format!("  -> {outcome}"));
                outcome
            }
            Err(RecvTimeoutError::Timeout) => panic!("process {} hangs", self.pid),
            Err(RecvTimeoutError::Disconnected) => panic!("process {}: {}", self.pid, self.wait()),
        }
    }

    /// Returns the time just before it died.
    pub(crate) fn kill(&self) -> Duration {
        self.signal(Signal::KILL)
    }

    pub(crate) fn stop(&self) -> Duration {
        self.signal(Signal::STOP)
    }

    pub(crate) fn resume(&self) -> Duration {
        self.signal(Signal::CONT)
    }

    fn signal(&self, signal: Signal) -> Duration {
        let (sent, mut child) = (now(), self.child.borrow_mut());
        // Once it has been waited for, its number may be another's.
        assert_eq!(child.try_wait().unwrap(), None, "process {} has ended", self.pid);
        kill_process(Pid::from_child(&child), signal).unwrap();
        self.note(sent, format!("{signal:?}"));
        sent
    }

    #[track_caller]
    pub(crate) fn wait(&self) -> ExitStatus {
        let mut child = self.child.borrow_mut();
        eventually("a process exits", || child.try_wait().unwrap().is_some());
        child.wait().unwrap()
    }

    /// What all its threads have used so far.
    pub(crate) fn cpu_time(&self) -> Duration {
        let status = fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap();
        let user_and_system = status.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        let ticks: u64 = user_and_system.map(|ticks| ticks.parse::<u64>().unwrap()).sum();
        Duration::from_millis(1000 * ticks / rustix::param::clock_ticks_per_second())
    }

    pub(crate) fn stderr(&self) -> String {
        // Opened anew, so as not to move the position that it writes at.
        let bytes = fs::read(format!("/proc/self/fd/{}", self.stderr.as_raw_fd())).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn note(&self, at: Duration, event: String) {
        self.history.borrow_mut().push(format!("{:.3} {event}", at.as_secs_f64()));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        let _ = child.kill().and_then(|()| child.wait());
        // A wrong result is a panic, and counts also in a rank that nobody was listening to.
        let stderr = self.stderr();
        let has_panicked = stderr.contains("panicked at");
        if has_panicked || thread::panicking() {
            self.outcomes.try_iter().for_each(|it| self.note(it.ended, format!("  -> {it}")));
            let history = self.history.get_mut().join("\n");
            eprintln!("== process {} on host {}\n{history}\n{stderr}", self.pid, self.host);
        }
        assert!(!has_panicked || thread::panicking(), "process {} panicked", self.pid);
    }
}

fn read_outcomes(stdout: ChildStdout) -> Receiver<Outcome> {
    let (sender, receiver) = channel();
    let parse = |line: String| serde_json::from_str(line.split_once(rank::OUTCOME)?.1).ok();
    let lines = BufReader::new(stdout).lines().map_while(Result::ok);
    thread::spawn(move || lines.filter_map(parse).all(|outcome| sender.send(outcome).is_ok()));
    receiver
}
