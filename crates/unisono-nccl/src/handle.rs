//! `ncclComm_t`: the number of a slot, and above it a generation that is never used twice.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::{Duration, Instant};

use unisono_device::Device;
use unisono_runtime::{Alarm, Caller, Communicator, Control, OneSided};
use unisono_types::{Error, ErrorKind};

use crate::config::Options;
use crate::lock;
use crate::rank::Rank;
use crate::status::{Code, Failure, Outcome};

const SLOTS: usize = 1 << 16;
/// Looking for what no call has noticed takes system calls, and clients ask in a tight loop.
const AUDIT_EVERY: Duration = Duration::from_millis(50);

static TABLE: [OnceLock<Box<Slot>>; SLOTS] = [const { OnceLock::new() }; SLOTS];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct Handle(usize);

#[derive(Default)]
struct Slot {
    /// Locked for the length of a call. It may be a former handle's, until that call has ended.
    rank: Mutex<Option<Rank>>,
    profile: Mutex<Option<Arc<Profile>>>,
}

/// What any thread may ask of a communicator, also while another is in a call.
pub(crate) struct Profile {
    handle: Handle,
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

/// A rank that this thread has to itself.
pub(crate) struct Held(MutexGuard<'static, Option<Rank>>);

impl Handle {
    pub(crate) const NULL: Self = Self(0);

    /// A new one, whose communicator is still to be made.
    pub(crate) fn open(options: Options, gpu: Option<Device>) -> Outcome<Self> {
        static GENERATION: AtomicUsize = AtomicUsize::new(1);
        let slots = TABLE.iter().map(|slot| slot.get_or_init(Box::default)).enumerate();
        for (index, slot) in slots {
            let mut profile = lock(&slot.profile);
            if profile.is_none() && slot.rank.try_lock().is_ok_and(|rank| rank.is_none()) {
                let handle = Self(GENERATION.fetch_add(1, Relaxed) * SLOTS + index);
                *profile = Some(Arc::new(Profile::new(handle, options, gpu)));
                return Ok(handle);
            }
        }
        Err(Failure::usage(format_args!("a process can have {SLOTS} communicators; destroy some")))
    }

    /// Gives it its communicator, unless it has been closed meanwhile.
    pub(crate) fn fill(self, comm: Communicator) -> Outcome {
        let slot = self.slot()?;
        let profile = lock(&slot.profile);
        let profile = profile.as_ref().filter(|it| it.handle == self).ok_or_else(aborted)?;
        profile.facts.get_or_init(|| Facts {
            caller: comm.caller(),
            control: comm.control(),
            hosts: comm.hosts(),
            hash: comm.hash(),
            device_bytes: comm.device_bytes(),
            has_one_sided_calls: comm.check_one_sided(&OneSided::Signal, comm.rank()).is_ok(),
        });
        *lock(&slot.rank) = Some(Rank::new(self, profile.clone(), comm));
        Ok(())
    }

    /// Makes it invalid. Its rank is left for [`Self::take_rank`].
    pub(crate) fn close(self) -> Outcome<Arc<Profile>> {
        let profile = lock(&self.slot()?.profile).take_if(|profile| profile.handle == self);
        let profile = profile.ok_or_else(|| self.invalid())?;
        profile.is_closed.store(true, Relaxed);
        Ok(profile)
    }

    /// Waits for the end of the call that has the rank, if there is one.
    pub(crate) fn take_rank(self) -> Option<Rank> {
        lock(&self.slot().ok()?.rank).take_if(|rank| rank.handle == self)
    }

    pub(crate) fn profile(self) -> Outcome<Arc<Profile>> {
        let profile = lock(&self.slot()?.profile).clone();
        profile.filter(|profile| profile.handle == self).ok_or_else(|| self.invalid())
    }

    /// The rank, for a call of the user's.
    #[inline(always)]
    pub(crate) fn hold(self) -> Outcome<Held> {
        // A chore that is under way may not have taken the rank yet, and must not be overtaken.
        let free = self.try_hold().filter(|rank| !rank.profile.is_in_progress());
        free.map_or_else(|| self.profile()?.facts().and_then(|_| self.await_turn()), Ok)
    }

    /// `None` also while another thread has it.
    #[inline(always)]
    pub(crate) fn try_hold(self) -> Option<Held> {
        let rank = match TABLE[self.0 % SLOTS].get()?.rank.try_lock() {
            Ok(rank) => rank,
            Err(TryLockError::Poisoned(rank)) => rank.into_inner(),
            Err(TryLockError::WouldBlock) => return None,
        };
        (rank.as_ref()?.handle == self).then_some(Held(rank))
    }

    /// The rank, whatever chores it has.
    #[cold]
    pub(crate) fn await_turn(self) -> Outcome<Held> {
        let rank = lock(&self.slot()?.rank);
        let is_ours = rank.as_ref().is_some_and(|rank| rank.handle == self);
        is_ours.then_some(Held(rank)).ok_or_else(|| self.invalid())
    }

    fn slot(self) -> Outcome<&'static Slot> {
        TABLE[self.0 % SLOTS].get().map(|slot| &**slot).ok_or_else(|| self.invalid())
    }

    fn invalid(self) -> Failure {
        match self {
            Self::NULL => Failure::argument("`comm` is null"),
            _ => Failure::argument(format_args!(
                "`comm` ({:#x}) has been destroyed, or never was a communicator",
                self.0
            )),
        }
    }
}

fn aborted() -> Failure {
    Failure::new(Code::RemoteError, "the communicator was aborted before all ranks had joined")
}

impl Profile {
    fn new(handle: Handle, options: Options, gpu: Option<Device>) -> Self {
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
    fn is_in_progress(&self) -> bool {
        !self.options.is_blocking && self.chores.load(std::sync::atomic::Ordering::Acquire) > 0
    }
}

impl Held {
    /// Empties the slot, so that no call can begin any more.
    pub(crate) fn take(mut self) -> Rank {
        self.0.take().expect("it was there when it was locked")
    }
}

impl std::ops::Deref for Held {
    type Target = Rank;

    #[inline(always)]
    fn deref(&self) -> &Rank {
        self.0.as_ref().expect("it was there when it was locked")
    }
}

impl std::ops::DerefMut for Held {
    fn deref_mut(&mut self) -> &mut Rank {
        self.0.as_mut().expect("it was there when it was locked")
    }
}
