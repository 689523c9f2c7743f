//! What a rank shows of itself to the others on its host. GPUs read and write parts of it too.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use unisono_types::{Fingerprint, Rank};

use crate::board::SharedReport;
use crate::revocation::Borrowing;
use crate::{Cause, Doorbell};

/// A sequence of calls that is numbered and matched apart from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Plane {
    /// Calls on host buffers.
    Host,
    /// Calls on GPU buffers.
    Device,
    /// Those of them that a proxy compresses, where kernels run the rest.
    Coded,
}

impl Plane {
    /// All, in order.
    pub const ALL: [Self; 3] = [Self::Host, Self::Device, Self::Coded];

    /// Which set of channels it uses. A rank has at most one proxy, and kernels use none of them.
    #[inline]
    pub fn channels(self) -> usize {
        usize::from(self != Self::Host)
    }
}

#[repr(C)]
pub(crate) struct SharedFingerprint {
    call: AtomicU64,
    count: AtomicU64,
}

impl SharedFingerprint {
    #[inline]
    pub(crate) fn store(&self, value: Fingerprint) {
        // A sequence lock: `call` differs for every value and is blank during the write.
        self.call.store(0, Relaxed);
        self.count.store(value.count, Release);
        self.call.store(value.call, Release);
    }

    pub(crate) fn load(&self) -> Fingerprint {
        let call = self.call.load(Acquire);
        let count = self.count.load(Acquire);
        if self.call.load(Relaxed) == call {
            Fingerprint { call, count }
        } else {
            Fingerprint::default()
        }
    }
}

/// A rank's latest collective calls. Others read it only when a wait grows long.
#[repr(C, align(128))]
pub struct CallLog {
    calls: [SharedFingerprint; Self::LEN],
    finished: AtomicU64,
    awaited_call: SharedFingerprint,
    /// The peer in the upper half, and in the lower when it was last waited for.
    awaited: AtomicU64,
}

impl CallLog {
    /// How many calls it remembers.
    pub const LEN: usize = 16;
    /// A rank that waits says so again much more often than this.
    const WAIT_HOLDS_MS: u32 = 400;

    /// Notes the start of a call.
    #[inline]
    pub fn record(&self, call: Fingerprint) {
        self.calls[call.sequence() as usize % Self::LEN].store(call);
    }

    /// Notes its end.
    #[inline]
    pub fn finish(&self, call: Fingerprint) {
        self.finished.store(call.call, Relaxed);
    }

    /// Notes that `call`, which may be a send or a receive, has long been waiting for `peer`.
    pub fn note_wait(&self, call: Fingerprint, peer: Rank) {
        self.awaited_call.store(call);
        self.awaited.store((peer as u64) << 32 | u64::from(milliseconds()), Release);
    }

    /// The call with this number, if it has begun and is remembered.
    pub fn find(&self, sequence: u32) -> Option<Fingerprint> {
        let call = self.calls[sequence as usize % Self::LEN].load();
        (call.call != 0 && call.sequence() == sequence).then_some(call)
    }

    /// All that it remembers, the latest first.
    pub fn calls(&self) -> Vec<Fingerprint> {
        let remembered = self.calls.iter().map(SharedFingerprint::load);
        let mut calls: Vec<_> = remembered.filter(|call| call.call != 0).collect();
        let near = calls.first().map_or(0, |call| call.sequence());
        calls.sort_by_key(|call| near.wrapping_sub(call.sequence()) as i32);
        calls
    }

    /// Whether `call` has yet to begin.
    pub fn is_behind(&self, call: Fingerprint) -> bool {
        let mut calls = self.calls.iter().map(SharedFingerprint::load);
        calls.all(|logged| logged.call == 0 || logged.precedes(call))
    }
}

fn milliseconds() -> u32 {
    let now = clock_gettime(ClockId::Monotonic);
    (now.tv_sec * 1000 + now.tv_nsec / 1_000_000) as u32
}

/// Where a rank is, for the table that explains a timeout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Whereabouts {
    /// Why it is gone, if it is.
    pub departure: Option<Cause>,
    /// Whom it is waiting for, and in which call.
    pub wait: Option<(Rank, Fingerprint)>,
    /// Its last few collectives, the latest first.
    pub calls: Vec<Fingerprint>,
    /// The first of them has ended.
    pub has_finished: bool,
}

/// A wait of a GPU stream, as the kernel ahead of it has announced it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamWait {
    /// The call that waits.
    pub call: Fingerprint,
    /// A bit for each peer that it waits for.
    pub awaited: u32,
    /// Tells it from the call's other waits.
    pub ticket: u32,
}

#[repr(C, align(16))]
struct SharedStreamWait {
    call: SharedFingerprint,
    awaited_and_ticket: AtomicU64,
}

/// One rank's place on the board.
#[repr(C)]
pub struct Station {
    doorbells: [Doorbell; Plane::ALL.len()],
    /// Kernels keep the device's only where the host must see it: around stream waits, and at a
    /// timeout.
    logs: [CallLog; Plane::ALL.len()],
    pub(crate) borrowing: Borrowing,
    stream_wait: SharedStreamWait,
    /// The host's report and the GPU's, so that neither needs an atomic that spans both.
    pub(crate) reports: [SharedReport; 2],
    pub(crate) has_reported: AtomicU32,
    /// 0, or the [`Cause`] for which it will send nothing more.
    departure: AtomicU32,
}

impl Station {
    /// What a kernel must know to use a station, by the names in its source.
    pub const DEVICE_LAYOUT: &'static [(&'static str, usize)] = &[
        ("STATION_REPORT", offset_of!(Self, reports) + size_of::<SharedReport>()),
        ("STATION_DEVICE_CALLS", offset_of!(Self, logs) + size_of::<CallLog>()),
        ("STATION_STREAM_WAIT", offset_of!(Self, stream_wait)),
        ("STATION_DEPARTURE", offset_of!(Self, departure)),
        ("LOG_LEN", CallLog::LEN),
        ("CAUSE_MISMATCH", Cause::Mismatch as usize),
        ("CAUSE_TIMEOUT", Cause::Timeout as usize),
    ];

    /// Wakes the thread that runs the plane's calls.
    #[inline]
    pub fn doorbell(&self, plane: Plane) -> &Doorbell {
        &self.doorbells[plane as usize]
    }

    /// The plane's calls.
    #[inline]
    pub fn log(&self, plane: Plane) -> &CallLog {
        &self.logs[plane as usize]
    }

    /// Where the rank is among the plane's calls.
    pub fn whereabouts(&self, plane: Plane) -> Whereabouts {
        let log = self.log(plane);
        let (awaited, call) = (log.awaited.load(Acquire), log.awaited_call.load());
        let finished = log.finished.load(Relaxed);
        let is_waiting = call.call != 0
            && call.call != finished
            && milliseconds().wrapping_sub(awaited as u32) < CallLog::WAIT_HOLDS_MS;
        let mut calls = log.calls();
        calls.truncate(3);
        Whereabouts {
            departure: self.departure(),
            wait: is_waiting.then_some(((awaited >> 32) as Rank, call)),
            has_finished: calls.first().is_some_and(|latest| latest.call == finished),
            calls,
        }
    }

    /// What the rank's stream is waiting for, if anything.
    pub fn stream_wait(&self) -> Option<StreamWait> {
        let shared = &self.stream_wait;
        let word = shared.awaited_and_ticket.load(Acquire);
        let wait = StreamWait {
            call: shared.call.load(),
            awaited: word as u32,
            ticket: (word >> 32) as u32,
        };
        (wait.awaited != 0).then_some(wait)
    }

    /// Says that the rank will send and release nothing more, unless that has been said.
    pub fn depart(&self, cause: Cause) {
        let _ = self.departure.compare_exchange(0, cause as u32, Release, Relaxed);
    }

    /// Why it has departed, if it has. All that it sent before is visible afterwards.
    #[inline]
    pub fn departure(&self) -> Option<Cause> {
        let cause = self.departure.load(Acquire) as usize;
        (cause != 0).then(|| Cause::ALL[cause])
    }
}
