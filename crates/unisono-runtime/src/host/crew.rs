//! Threads that share a rank's long moves. Beside GPUs, one core's bandwidth would set the pace.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use unisono_transport::spawn_quietly;

/// Longer than the gaps between the moves of one call.
const SPIN: Duration = Duration::from_micros(300);

type Part<'a> = dyn Fn(usize) + Sync + 'a;

/// Its threads start on first use. The caller never waits for one to come, only to finish a part.
pub(super) struct Crew {
    desk: Arc<Desk>,
    helpers: Vec<Arc<OnceLock<Thread>>>,
    size: usize,
}

struct Desk {
    /// Read only by a thread that has claimed a part.
    work: UnsafeCell<*const Part<'static>>,
    unclaimed: AtomicUsize,
    unfinished: AtomicUsize,
    is_closed: AtomicBool,
}

// SAFETY: `work` is written only while no part is claimed, and points to something `Sync`.
unsafe impl Sync for Desk {}
// SAFETY: as above.
unsafe impl Send for Desk {}

impl Crew {
    /// `size` includes the caller.
    pub(super) fn new(size: usize) -> Self {
        let (unclaimed, unfinished, is_closed) = Default::default();
        let work = UnsafeCell::new(&(|_| ()) as *const Part<'static>);
        let desk = Arc::new(Desk { work, unclaimed, unfinished, is_closed });
        Self { desk, helpers: Vec::new(), size }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Calls `work` once with each number below `parts`. It must not panic.
    pub(super) fn share(&mut self, parts: usize, work: &Part<'_>) {
        self.recruit();
        // SAFETY: no part is claimed now, and none will be when this returns.
        unsafe {
            *self.desk.work.get() = std::mem::transmute::<&Part<'_>, &Part<'static>>(work);
        }
        self.desk.unfinished.store(parts, Relaxed);
        self.desk.unclaimed.store(parts, Release);
        self.wake();
        while self.desk.do_part() {}
        while self.desk.unfinished.load(Acquire) > 0 {
            std::thread::yield_now();
        }
    }

    fn recruit(&mut self) {
        while self.helpers.len() + 1 < self.size {
            let (desk, thread) = (self.desk.clone(), Arc::new(OnceLock::new()));
            self.helpers.push(thread.clone());
            // Without it, the others do more.
            let _ = spawn_quietly("unisono-crew", move || {
                thread.get_or_init(std::thread::current);
                desk.help();
            });
        }
    }

    fn wake(&self) {
        self.helpers.iter().filter_map(|thread| thread.get()).for_each(Thread::unpark);
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.desk.is_closed.store(true, Release);
        self.wake();
    }
}

impl Desk {
    fn do_part(&self) -> bool {
        let claim = self.unclaimed.fetch_update(Acquire, Relaxed, |left| left.checked_sub(1));
        let Ok(left) = claim else { return false };
        // SAFETY: `share` does not return before this part is finished.
        unsafe { (**self.work.get())(left - 1) };
        self.unfinished.fetch_sub(1, Release);
        true
    }

    fn help(&self) {
        let mut idle_since = Instant::now();
        while !self.is_closed.load(Acquire) {
            if self.do_part() {
                idle_since = Instant::now();
            } else if idle_since.elapsed() < SPIN {
                std::hint::spin_loop();
            } else {
                std::thread::park();
                idle_since = Instant::now();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn every_part_is_done_once_before_the_caller_goes_on() {
        let mut crew = Crew::new(4);
        for round in 0..2000 {
            let counts: Vec<_> = (0..round % 9).map(|_| AtomicUsize::new(0)).collect();
            crew.share(counts.len(), &|part| _ = counts[part].fetch_add(1, Relaxed));
            assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
        }
    }

    #[test]
    fn helpers_wake_for_work_and_end_with_the_crew() {
        let (mut crew, all) = (Crew::new(3), Barrier::new(3));
        for _ in 0..2 {
            crew.share(3, &|_| _ = all.wait());
            std::thread::sleep(10 * SPIN);
        }
        let (desk, started) = (Arc::downgrade(&crew.desk), Instant::now());
        drop(crew);
        while desk.strong_count() > 0 {
            assert!(started.elapsed() < Duration::from_secs(30));
            std::thread::yield_now();
        }
    }
}
