//! Tells a process from its forked copies, which share its memory but must not act for it.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Once;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

/// How many forks lie between the first process and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);
/// A bit for each descriptor that is [`Uninherited`], up to the kernel's usual limit.
static UNINHERITED: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; _];
static WORDS_USED: AtomicUsize = AtomicUsize::new(0);

/// The process that made something. Asking takes no system call, so every call can afford it.
#[derive(Clone, Copy)]
pub struct Creator(u32);

impl Creator {
    /// This process.
    pub fn current() -> Self {
        static REGISTERED: Once = Once::new();
        // SAFETY: the handler uses only atomics and system calls, as a fresh child must.
        REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        Self(FORKS.load(Relaxed))
    }

    /// False in a forked copy.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    let mut stand_in = None;
    for (index, word) in UNINHERITED[..WORDS_USED.load(Relaxed)].iter().enumerate() {
        let bits = word.swap(0, Relaxed);
        for bit in (0..64).filter(|bit| bits >> bit & 1 == 1) {
            // SAFETY: the number stays open, so that its owner can still close it.
            unsafe {
                let open = || libc::socket(libc::AF_UNIX, libc::SOCK_STREAM, 0);
                libc::dup3(
                    *stand_in.get_or_insert_with(open),
                    index as i32 * 64 + bit,
                    libc::O_CLOEXEC,
                );
            }
        }
    }
    // SAFETY: it was opened above, and nothing else knows of it.
    stand_in.inspect(|&stand_in| _ = unsafe { libc::close(stand_in) });
}

/// A socket that a forked child does not keep open, where it would hide its parent's death.
pub(crate) struct Uninherited(OwnedFd);

impl Uninherited {
    pub(crate) fn new(descriptor: OwnedFd) -> Self {
        Creator::current();
        let number = descriptor.as_raw_fd() as usize;
        if let Some(word) = UNINHERITED.get(number / 64) {
            WORDS_USED.fetch_max(number / 64 + 1, Relaxed);
            word.fetch_or(1 << (number % 64), Relaxed);
        }
        Self(descriptor)
    }
}

impl AsFd for Uninherited {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Uninherited {
    fn drop(&mut self) {
        let number = self.0.as_raw_fd() as usize;
        if let Some(word) = UNINHERITED.get(number / 64) {
            word.fetch_and(!(1 << (number % 64)), Relaxed);
        }
    }
}

/// A static of which a forked child gets a fresh one: the parent's may belong to threads that the
/// child lacks.
pub struct PerProcess<T>(AtomicPtr<(Creator, T)>);

impl<T: Default + Sync + 'static> PerProcess<T> {
    /// None is made until it is needed.
    #[expect(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// This process's value.
    pub fn get(&self) -> &'static T {
        loop {
            let stored = self.0.load(Acquire);
            // SAFETY: whatever is stored there is never freed.
            if let Some((_, value)) = unsafe { stored.as_ref() }.filter(|it| it.0.is_current()) {
                return value;
            }
            let fresh = Box::into_raw(Box::new((Creator::current(), T::default())));
            if self.0.compare_exchange(stored, fresh, AcqRel, Acquire).is_err() {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}
