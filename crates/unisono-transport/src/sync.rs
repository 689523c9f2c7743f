//! The primitives that synchronisation is built on: the real ones, or loom's models of them.

#[cfg(unisono_loom)]
pub(crate) use model::*;
#[cfg(not(unisono_loom))]
pub(crate) use real::*;

#[cfg(not(unisono_loom))]
mod real {
    pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64, fence};
    pub(crate) use std::thread::yield_now;
    use std::time::Duration;

    use rustix::thread::futex;

    /// `std::cell::UnsafeCell` with loom's interface.
    #[repr(transparent)]
    pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        #[inline(always)]
        pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
            read(self.0.get())
        }

        #[inline(always)]
        pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
            write(self.0.get())
        }
    }

    /// A word that threads of any process can sleep on.
    #[repr(transparent)]
    pub(crate) struct Futex {
        pub(crate) word: AtomicU32,
    }

    impl Futex {
        pub(crate) fn sleep_while(&self, value: u32, limit: Duration) {
            let limit = futex::Timespec::try_from(limit).ok();
            // Whatever ends the sleep, the caller looks again.
            let _ = futex::wait(&self.word, futex::Flags::empty(), value, limit.as_ref());
        }

        pub(crate) fn wake(&self) {
            let _ = futex::wake(&self.word, futex::Flags::empty(), i32::MAX as u32);
        }
    }
}

#[cfg(unisono_loom)]
mod model {
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Duration;

    pub(crate) use loom::cell::UnsafeCell;
    pub(crate) use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
    use loom::sync::{Condvar, Mutex};
    pub(crate) use loom::thread::yield_now;

    /// A futex with no time limit, so that a lost wake-up shows as a deadlock.
    #[derive(Default)]
    pub(crate) struct Futex {
        pub(crate) word: AtomicU32,
        kernel: Mutex<()>,
        woken: Condvar,
    }

    impl Futex {
        pub(crate) fn sleep_while(&self, value: u32, _limit: Duration) {
            let kernel = self.kernel.lock().unwrap();
            if self.word.load(Relaxed) == value {
                drop(self.woken.wait(kernel));
            }
        }

        pub(crate) fn wake(&self) {
            let _kernel = self.kernel.lock().unwrap();
            self.woken.notify_all();
        }
    }
}
