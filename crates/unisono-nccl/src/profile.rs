//! What any thread may ask of a communicator, also while another is in a call.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use unisono_device::Device;
use unisono_runtime::{Alarm, Caller, Communicator, Control, OneSided};
use unisono_types::{Error, ErrorKind};

use crate::config::Options;
use crate::handle::Handle;
use crate::lock;
use crate::status::{Code, Failure, Outcome};

/// Looking for what no call has noticed takes system calls, and clients ask in a tight loop.
const AUDIT_EVERY: Duration = Duration::from_millis(50);

pub(crate) struct Profile {
    pub(crate) handle: Handle,
    pub(crate) options: Options,
    pub(crate) gpu: Option<Device>,
    facts: OnceLock<Facts>,
    /// Chores that are under way.
    pub(crate) chores: AtomicUsize,
    /// Hangs up when the latest chores have ended.
    pub(crate) latest_chores: Mutex<Option<Receiver<()>>>,
    /// That of the latest chores, if nobody has waited for them.
    pub(crate) failure: Mutex<Option<Failure>>,
    pub(crate) is_revoked: AtomicBool,
    pub(crate) is_closed: AtomicBool,
    is_failure_told: AtomicBool,
    audited: Mutex<Instant>,
}

/// What is known once all ranks have joined.
pub(crate) struct Facts {
    pub(crate) caller: Caller,
    pub(crate) control: Control,
    pub(crate) hosts: usize,
    pub(crate) hash: u64,
    pub(crate) device_bytes: usize,
    pub(crate) has_one_sided_calls: bool,
}

pub(crate) fn aborted() -> Failure {
    Failure::new(Code::RemoteError, "the communicator was aborted before all ranks had joined")
}

impl Profile {
    pub(crate) fn new(handle: Handle, options: Options, gpu: Option<Device>) -> Self {
        Self {
            handle,
            options,
            gpu,
            facts: OnceLock::new(),
            chores: 0.into(),
            latest_chores: Mutex::default(),
            failure: Mutex::default(),
            is_revoked: false.into(),
            is_closed: false.into(),
            is_failure_told: false.into(),
            audited: Instant::now().into(),
        }
    }

    /// Notes the facts, once all ranks have joined.
    pub(crate) fn learn(&self, comm: &Communicator) {
        self.facts.get_or_init(|| Facts {
            caller: comm.caller(),
            control: comm.control(),
            hosts: comm.hosts(),
            hash: comm.hash(),
            device_bytes: comm.device_bytes(),
            has_one_sided_calls: comm.check_one_sided(&OneSided::Signal, comm.rank()).is_ok(),
        });
    }

    /// An error unless the communicator is ready for the user's next call.
    pub(crate) fn facts(&self) -> Outcome<&Facts> {
        match (self.facts.get(), &*lock(&self.failure)) {
            (Some(facts), _) if !self.is_in_progress() => Ok(facts),
            (None, Some(failure)) => Err(failure.clone()),
            _ => Err(Failure::argument(
                "the communicator is not ready: end the group that makes it, and call \
                 ncclCommGetAsyncError until that no longer gives ncclInProgress",
            )),
        }
    }

    pub(crate) fn facts_even_in_progress(&self) -> Outcome<&Facts> {
        self.facts.get().map_or_else(|| self.facts(), Ok)
    }

    pub(crate) fn control(&self) -> Option<&Control> {
        self.facts.get().map(|facts| &facts.control)
    }

    /// Ends its calls and chores on all ranks, which is then no error of this rank's.
    pub(crate) fn revoke(&self) -> Outcome {
        let control = &self.facts_even_in_progress()?.control;
        self.is_revoked.store(true, Relaxed);
        control.abort();
        Ok(())
    }

    /// Goes off when its handle is closed, or when it is revoked from now on.
    pub(crate) fn alarm(self: &Arc<Self>) -> Alarm {
        let (watched, was_revoked) = (self.clone(), self.is_revoked.load(Relaxed));
        Arc::new(move || {
            let is_ended =
                watched.is_closed.load(Relaxed) || watched.is_revoked.load(Relaxed) != was_revoked;
            is_ended.then(|| Error::new(ErrorKind::Aborted, aborted().to_string()))
        })
    }

    /// What `ncclCommGetAsyncError` gives.
    pub(crate) fn state(&self) -> Outcome {
        // First, since a chore leaves its failure before it ends.
        let is_in_progress = self.is_in_progress();
        if let Some(failure) = &*lock(&self.failure) {
            return Err(failure.clone());
        }
        let Some(control) = self.control().filter(|_| !is_in_progress) else {
            return Err(Failure::in_progress());
        };
        if self.is_revoked.load(Relaxed) {
            return Ok(());
        }
        let mut audited = lock(&self.audited);
        if audited.elapsed() < AUDIT_EVERY {
            return Ok(control.failure()?);
        }
        *audited = Instant::now();
        Ok(control.check_calls()?)
    }

    /// Its failure, the first time that this is asked after it.
    pub(crate) fn untold_failure(&self) -> Option<Failure> {
        let failure = self.state().err().filter(|it| it.code() != Code::InProgress)?;
        (!self.is_failure_told.swap(true, Relaxed)).then_some(failure)
    }

    /// Whether it is up to its owner to poll. Other threads' calls wait for a blocking one's chores.
    #[inline(always)]
    pub(crate) fn is_in_progress(&self) -> bool {
        !self.options.is_blocking && self.chores.load(Acquire) > 0
    }
}
