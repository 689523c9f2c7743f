//! The one thread of a process that accepts connections, keeps watch and answers other ranks.
//! It moves no data, so it answers however busy the ranks are, and it sleeps when idle.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::task::AbortHandle;
use unisono_types::{Error, Result};

use crate::fork::PerProcess;
use crate::lock;

/// A handle on that thread.
#[derive(Clone)]
pub struct Monitor(Handle);

impl Monitor {
    /// This process's, which starts on first use.
    pub fn get() -> Result<Self> {
        static RUNNING: PerProcess<Mutex<Option<Monitor>>> = PerProcess::new();
        Self::start_once(RUNNING.get(), "unisono-monitor")
    }

    /// A second such thread, for errands, which do move data.
    pub(crate) fn courier() -> Result<Self> {
        static RUNNING: PerProcess<Mutex<Option<Monitor>>> = PerProcess::new();
        Self::start_once(RUNNING.get(), "unisono-courier")
    }

    fn start_once(running: &Mutex<Option<Self>>, name: &str) -> Result<Self> {
        let mut running = lock(running);
        let start = || {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let handle = runtime.handle().clone();
            spawn_quietly(name, move || runtime.block_on(std::future::pending()))?;
            Ok::<_, std::io::Error>(Self(handle))
        };
        let monitor = running.clone().map_or_else(start, Ok);
        Ok(running.insert(monitor.map_err(|cause| Error::system("start a thread", cause))?).clone())
    }

    /// Calls `look`, which must not wait, at every `period` until it returns false.
    pub fn repeat(&self, period: Duration, mut look: impl FnMut() -> bool + Send + 'static) {
        self.spawn(async move {
            while look() {
                tokio::time::sleep(period).await;
            }
        });
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.0.spawn(task).abort_handle()
    }

    /// Waits for `task`. Unlike `block_on`, it also works inside a caller's own async runtime.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let (sender, outcome) = mpsc::sync_channel(1);
        self.spawn(async move { _ = sender.send(task.await) });
        outcome.recv().expect("the monitor's tasks do not panic")
    }

    /// Lets this thread register sockets with it.
    pub(crate) fn enter(&self) -> tokio::runtime::EnterGuard<'_> {
        self.0.enter()
    }
}

/// Starts a thread that leaves signals to the program's own.
pub fn spawn_quietly(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let thread = std::thread::Builder::new().name(name.into()).spawn(|| {
        // SAFETY: the set is initialised before it is used, and only this thread is affected.
        unsafe {
            let mut signals = std::mem::zeroed();
            libc::sigfillset(&mut signals);
            for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGPROF] {
                libc::sigdelset(&mut signals, fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
        }
        body();
    });
    thread.map(drop)
}
