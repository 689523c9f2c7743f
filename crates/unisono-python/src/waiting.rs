//! Waits that leave the interpreter to other threads, and that Ctrl-C ends.

use std::cell::RefCell;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use unisono_runtime::Control;
use unisono_types::{Error, Result};

use crate::error::{contain, raise};

/// Each look for signals takes the interpreter's lock.
pub(crate) const LOOK_EVERY: Duration = Duration::from_millis(50);

thread_local! {
    static WAIT: RefCell<Option<Wait>> = const { RefCell::new(None) };
}

/// A call that this thread is in.
struct Wait {
    control: Control,
    looked: Option<Instant>,
    interruption: Option<PyErr>,
}

pub(crate) fn install() {
    unisono_runtime::during_long_waits(look_for_signals);
}

/// Runs a call on this thread. It could not be resumed, so an interruption aborts its communicator.
pub(crate) fn abortably<T: Send>(
    py: Python<'_>,
    control: &Control,
    call: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    if WAIT.with_borrow(Option::is_some) {
        return Err(raise(Error::invalid_argument(
            "a signal handler cannot communicate while a call waits",
        )));
    }
    WAIT.set(Some(Wait { control: control.clone(), looked: None, interruption: None }));
    let outcome = py.detach(|| contain(call));
    match WAIT.take().and_then(|wait| wait.interruption) {
        Some(interruption) => Err(interruption),
        None => outcome.map_err(raise),
    }
}

/// Runs set-up on another thread. An interruption calls `give_up`, and does not wait for that thread.
pub(crate) fn aside<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
    give_up: impl FnOnce(),
) -> PyResult<T> {
    let (sender, mut outcomes) = mpsc::channel();
    let thread = std::thread::Builder::new().name("unisono-join".into());
    thread
        .spawn(move || _ = sender.send(contain(work)))
        .map_err(|cause| raise(Error::system("start a thread", cause)))?;
    loop {
        let outcomes = &mut outcomes;
        match py.detach(move || outcomes.recv_timeout(LOOK_EVERY)) {
            Ok(outcome) => return outcome.map_err(raise),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => unreachable!("the thread always answers"),
        }
        if let Err(interruption) = py.check_signals() {
            give_up();
            return Err(interruption);
        }
    }
}

fn look_for_signals() {
    let is_due = |wait: &mut Wait| {
        let is_due = wait.looked.get_or_insert_with(Instant::now).elapsed() >= LOOK_EVERY;
        wait.looked.take_if(|_| is_due);
        is_due && wait.interruption.is_none()
    };
    // Only the main thread runs handlers.
    if WAIT.with_borrow_mut(|wait| wait.as_mut().is_some_and(is_due))
        && rustix::thread::gettid() == rustix::process::getpid()
        && let Err(interruption) = Python::attach(|py| py.check_signals())
    {
        WAIT.with_borrow_mut(|wait| {
            let wait = wait.as_mut().expect("it is still in that call");
            wait.control.abort();
            wait.interruption = Some(interruption);
        });
    }
}
