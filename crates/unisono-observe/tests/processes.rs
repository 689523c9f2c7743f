//! Forks, kills and failed writes, each in a process of its own.

mod common;

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use common::{is_child, names, rerun, stderr_of};
use rustix::process::{Resource, Rlimit, Signal, getpid, kill_process, setrlimit};
use tempfile::NamedTempFile;
use unisono_observe::{Trace, log};

const PATH: &str = "UNISONO_TEST_TRACE";

fn open() -> Trace {
    Trace::open(&PathBuf::from(std::env::var_os(PATH).unwrap()), "job", 0).unwrap()
}

/// Runs `work` in a forked child, and says whether it finished.
fn finishes_in_fork(work: impl FnOnce()) -> bool {
    let mut status = -1;
    // SAFETY: the child runs only the code under test, which promises to work after a fork, and
    // leaves without running the parent's destructors. The alarm ends it if it hangs.
    unsafe {
        match libc::fork() {
            0 => {
                libc::alarm(30);
                work();
                libc::_exit(0);
            }
            child => child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0,
        }
    }
}

#[test]
fn a_forked_child_logs_but_never_traces() {
    const FORKS: usize = 20;
    if is_child() {
        let (trace, done) = (open(), AtomicBool::new(false));
        trace.instant(0, "parent");
        let finished = std::thread::scope(|scope| {
            // Some forks find the trace's lock held, and all find that of standard error held.
            let (locked, wait) = std::sync::mpsc::channel();
            let (trace, done) = (&trace, &done);
            scope.spawn(move || {
                let _stderr = std::io::stderr().lock();
                locked.send(()).unwrap();
                while !done.load(Relaxed) {
                    trace.flush();
                }
            });
            wait.recv().unwrap();
            let work = || {
                trace.instant(0, "child");
                trace.flush();
                log!(Init, Warn, "forked");
            };
            let finished = (0..FORKS).all(|_| finishes_in_fork(work));
            done.store(true, Relaxed);
            finished
        });
        trace.instant(0, "buffered");
        return assert!(finished && finishes_in_fork(|| trace.flush()));
    }
    let file = NamedTempFile::new().unwrap();
    assert_eq!(stderr_of(rerun().env(PATH, file.path())).len(), FORKS);
    assert_eq!(names(file.path()), ["parent", "buffered"]);
}

#[test]
fn a_killed_process_leaves_what_it_flushed() {
    if is_child() {
        let trace = open();
        trace.instant(0, "flushed");
        trace.flush();
        kill_process(getpid(), Signal::KILL).unwrap();
    }
    let file = NamedTempFile::new().unwrap();
    let status = rerun().env(PATH, file.path()).output().unwrap().status;
    assert_eq!(status.signal(), Some(libc::SIGKILL));
    assert_eq!(names(file.path()), ["flushed"]);
}

#[test]
fn a_failed_write_warns_once_and_stops_the_trace() {
    if is_child() {
        let trace = open();
        setrlimit(Resource::Fsize, Rlimit { current: Some(1000), maximum: Some(1000) }).unwrap();
        for _ in 0..3 {
            trace.instant(0, "x".repeat(1000));
            trace.flush();
        }
        return;
    }
    let file = NamedTempFile::new().unwrap();
    let lines = stderr_of(rerun().env(PATH, file.path()));
    let [warning] = &lines[..] else { panic!("{lines:?}") };
    assert!(warning.contains("tracing has stopped"), "{warning}");
    assert!(warning.contains(file.path().to_str().unwrap()), "{warning}");

    Trace::open(file.path(), "job", 0).unwrap().instant(0, "next run");
    assert_eq!(names(file.path()), ["next run"]);
}
