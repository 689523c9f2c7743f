//! Signals as events that one thread waits for, so that there is no handler to race with.

use std::time::Instant;
use std::{io, mem, ptr};

use rustix::process::Signal;

const STOP_SIGNALS: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];

pub(super) enum Event {
    ChildChanged,
    Stop { signal: Signal, from_terminal: bool },
    Deadline,
}

#[derive(Clone, Copy)]
pub(super) struct Signals {
    intercepted: libc::sigset_t,
    original_mask: libc::sigset_t,
}

impl Signals {
    /// Holds back SIGCHLD and the requests to stop, except those ignored on purpose (`nohup`).
    pub(super) fn intercept() -> io::Result<Self> {
        // SAFETY: zero is valid for these C structures, and every pointer is to a live local.
        unsafe {
            let mut signals: Self = mem::zeroed();
            // An inherited SIG_IGN would discard the children's exit statuses.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::sigemptyset(&mut signals.intercepted);
            libc::sigaddset(&mut signals.intercepted, libc::SIGCHLD);
            for signal in STOP_SIGNALS.map(Signal::as_raw) {
                let mut action: libc::sigaction = mem::zeroed();
                check(libc::sigaction(signal, ptr::null(), &mut action))?;
                if action.sa_sigaction != libc::SIG_IGN {
                    libc::sigaddset(&mut signals.intercepted, signal);
                }
            }
            let Self { intercepted, original_mask } = &mut signals;
            check(libc::sigprocmask(libc::SIG_BLOCK, intercepted, original_mask))?;
            Ok(signals)
        }
    }

    /// Lets signals through again. Safe to call between `fork` and `exec`.
    pub(super) fn restore(&self) -> io::Result<()> {
        // SAFETY: the mask is initialised, and the old one is not asked for.
        check(unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.original_mask, ptr::null_mut()) })
    }

    pub(super) fn next(&self, deadline: Option<Instant>) -> Event {
        loop {
            let timeout = deadline.map(|deadline| {
                let left = deadline.saturating_duration_since(Instant::now());
                libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos() as _ }
            });
            let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
            // SAFETY: zero is a valid `siginfo_t`; the timeout is null or points to a live local.
            let (number, info) = unsafe {
                let mut info = mem::zeroed();
                (libc::sigtimedwait(&self.intercepted, &mut info, timeout), info)
            };
            match check(number) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(_) => return Event::Deadline,
                Ok(()) => {}
            }
            let from_terminal = info.si_code == libc::SI_KERNEL && number != libc::SIGHUP;
            return match STOP_SIGNALS.into_iter().find(|signal| signal.as_raw() == number) {
                Some(signal) => Event::Stop { signal, from_terminal },
                None => Event::ChildChanged,
            };
        }
    }
}

fn check(returned: libc::c_int) -> io::Result<()> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
