//! `ncclComm_t`: the number of a slot, and above it a generation that is never used twice.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError};

use unisono_device::Device;
use unisono_runtime::Communicator;

use crate::config::Options;
use crate::lock;
use crate::profile::{Profile, aborted};
use crate::rank::Rank;
use crate::status::{Failure, Outcome};

const SLOTS: usize = 1 << 16;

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
        profile.learn(&comm);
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
