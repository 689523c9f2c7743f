//! The few threads that run calls in the background, for all communicators of a process.
//!
//! A communicator has a thread only while it has calls, and shares one only when all are taken.

use std::os::fd::{AsFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use rustix::event::EventfdFlags;
use unisono_transport::{Doorbell, PerProcess, Plane, Watchlist, lock, spawn_quietly};
use unisono_types::{Error, Fingerprint, Result};

use crate::membership::Membership;

const MOST_WORKERS: usize = 8;

/// Work that never waits, so that one thread can take turns at several.
pub(crate) trait Duty: Send {
    /// Whose it is.
    fn owner(&self) -> (&Arc<Membership>, Plane);
    /// Goes on as far as it can, and says whether anything happened.
    fn turn(&mut self, is_long: bool) -> bool;
    /// Follows a turn in which something happened, when the thread has let go of the owner's
    /// doorbell. False if the duty is over.
    fn settle(&mut self) -> bool;
    /// Adds what would let it go on.
    fn watch(&self, list: &mut Watchlist);
}

pub(crate) struct Worker {
    desk: Mutex<Desk>,
    has_arrivals: AtomicBool,
    /// Its duties, arrivals included.
    load: AtomicUsize,
    arrival: Condvar,
    /// Stands in for the doorbell while the worker sleeps on sockets.
    event: OwnedFd,
}

#[derive(Default)]
struct Desk {
    arrivals: Vec<Box<dyn Duty>>,
    /// Whose doorbell it sleeps on.
    bell: Option<(Arc<Membership>, Plane)>,
    may_sleep_on_sockets: bool,
}

impl Worker {
    /// The least busy one. It fails only if there is none and none can be started.
    pub(crate) fn hire() -> Result<Arc<Self>> {
        static POOL: PerProcess<Mutex<Vec<Arc<Worker>>>> = PerProcess::new();
        let mut pool = lock(POOL.get());
        let idlest = pool.iter().min_by_key(|worker| worker.load.load(Relaxed)).cloned();
        match idlest {
            Some(worker) if worker.load.load(Relaxed) == 0 || pool.len() >= most_workers() => {
                Ok(worker)
            }
            _ => Self::start()
                .inspect(|new| pool.push(new.clone()))
                .or_else(|error| idlest.ok_or(error)),
        }
    }

    pub(crate) fn assign(&self, duty: Box<dyn Duty>) {
        self.load.fetch_add(1, Relaxed);
        let mut desk = lock(&self.desk);
        desk.arrivals.push(duty);
        self.has_arrivals.store(true, Release);
        self.ring(&desk);
        drop(desk);
        self.arrival.notify_one();
    }

    /// Has it look at its duties again.
    pub(crate) fn wake(&self) {
        self.ring(&lock(&self.desk));
    }

    fn ring(&self, desk: &Desk) {
        Doorbell::ring_all(desk.bell.iter().map(|(owner, plane)| owner.station().doorbell(*plane)));
        if desk.may_sleep_on_sockets {
            // It fails only if the counter is full, which wakes the worker just as well.
            let _ = rustix::io::write(&self.event, &1u64.to_ne_bytes());
        }
    }

    fn start() -> Result<Arc<Self>> {
        let start = || {
            let event = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
            let (desk, arrival) = Default::default();
            let worker =
                Arc::new(Self { desk, has_arrivals: false.into(), load: 0.into(), arrival, event });
            let own = worker.clone();
            spawn_quietly("unisono-worker", move || own.work()).map(|()| worker)
        };
        start().map_err(|cause| Error::system("start a background thread", cause))
    }

    fn work(&self) {
        let mut duties = Vec::new();
        loop {
            let (owner, plane) = self.take_arrivals(&mut duties);
            let (mut waiter, count) = (owner.waiter(plane), duties.len());
            while duties.len() == count && !self.has_arrivals.load(Acquire) {
                let is_long = waiter.is_long();
                if duties
                    .iter_mut()
                    .fold(false, |moved, duty| take_turn(&mut **duty, is_long) | moved)
                {
                    waiter.reset();
                    duties.retain_mut(|duty| duty.settle());
                    continue;
                }
                waiter.pause(|list| {
                    list.stand_in(self.event.as_fd());
                    duties[0].watch(list);
                    duties[1..]
                        .iter()
                        .for_each(|duty| list.include_foreign(|list| duty.watch(list)));
                });
            }
            self.load.fetch_sub(count - duties.len(), Relaxed);
        }
    }

    /// Sleeps while there is no duty, and returns whose doorbell to sleep on from now.
    fn take_arrivals(&self, duties: &mut Vec<Box<dyn Duty>>) -> (Arc<Membership>, Plane) {
        let mut desk = lock(&self.desk);
        (desk.bell, desk.may_sleep_on_sockets) = (None, false);
        let is_idle = |desk: &mut Desk| duties.is_empty() && desk.arrivals.is_empty();
        desk = self.arrival.wait_while(desk, is_idle).unwrap_or_else(PoisonError::into_inner);
        duties.append(&mut desk.arrivals);
        self.has_arrivals.store(false, Relaxed);
        desk.may_sleep_on_sockets = duties.iter().any(|duty| duty.owner().0.spans_hosts());
        let (owner, plane) = duties[0].owner();
        desk.bell.insert((owner.clone(), plane)).clone()
    }
}

/// A panic fails its communicator, whose calls then end, and leaves the thread to the others.
fn take_turn(duty: &mut dyn Duty, is_long: bool) -> bool {
    catch_unwind(AssertUnwindSafe(|| duty.turn(is_long))).unwrap_or_else(|_| {
        let error = Error::system("go on with a call", "Unisono has panicked; please report that");
        duty.owner().0.break_down(Fingerprint::default(), error);
        true
    })
}

/// By the machine's cores, since the calling thread may be bound to one.
fn most_workers() -> usize {
    // SAFETY: it only reads a number.
    let cores = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    usize::try_from(cores).unwrap_or(0).clamp(2, MOST_WORKERS)
}
