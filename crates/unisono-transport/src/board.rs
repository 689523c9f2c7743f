//! What the ranks of a host know about each other without asking: who is at which call, who
//! sleeps, who has left, and what went wrong. GPUs read and write parts of it too.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use unisono_types::{Fingerprint, Rank, named_enum};

use crate::Doorbell;
use crate::revocation::Borrowing;

named_enum! {
    /// Why a communicator failed. The GPU kernel uses the same numbers.
    pub enum Cause: "cause" {
        /// The culprit made a different call.
        Mismatch = "mismatch",
        /// The culprit kept the reporter waiting past the deadline.
        Timeout = "timeout",
        /// The culprit's process is gone.
        Died = "died",
        /// The culprit dropped its communicator.
        Left = "left",
        /// The culprit aborted.
        Aborted = "aborted",
        /// The system or the driver stopped the culprit in the middle of a call.
        Broken = "broken",
    }
}

/// The first thing that went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    /// What happened.
    pub cause: Cause,
    /// Who noticed.
    pub reporter: Rank,
    /// Who is to blame.
    pub culprit: Rank,
    /// The reporter's call; blank if none.
    pub call: Fingerprint,
    /// The culprit's conflicting or latest call; blank if unknown.
    pub culprit_call: Fingerprint,
}

#[repr(C)]
struct SharedFingerprint {
    call: AtomicU64,
    count: AtomicU64,
}

impl SharedFingerprint {
    #[inline]
    fn store(&self, value: Fingerprint) {
        // A sequence lock: `call` differs for every value and is blank during the write.
        self.call.store(0, Relaxed);
        self.count.store(value.count, Release);
        self.call.store(value.call, Release);
    }

    fn load(&self) -> Fingerprint {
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
pub struct CallLog([SharedFingerprint; Self::LEN]);

impl CallLog {
    /// How many calls it remembers.
    pub const LEN: usize = 16;

    /// Notes the start of a call.
    #[inline]
    pub fn record(&self, call: Fingerprint) {
        self.0[call.sequence() as usize % Self::LEN].store(call);
    }

    /// The call with this number, if it has begun and is remembered.
    pub fn find(&self, sequence: u32) -> Option<Fingerprint> {
        let call = self.0[sequence as usize % Self::LEN].load();
        (call.call != 0 && call.sequence() == sequence).then_some(call)
    }

    /// All that it remembers, in no particular order.
    pub fn calls(&self) -> impl Iterator<Item = Fingerprint> {
        self.0.iter().map(SharedFingerprint::load).filter(|call| call.call != 0)
    }

    /// The latest call, judged from around number `near`, since numbers wrap.
    pub fn latest(&self, near: u32) -> Option<Fingerprint> {
        self.calls().max_by_key(|call| call.sequence().wrapping_sub(near) as i32)
    }
}

#[repr(C)]
struct SharedReport {
    cause: AtomicU32,
    culprit: AtomicU32,
    call: SharedFingerprint,
    culprit_call: SharedFingerprint,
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
    /// Wakes the rank.
    pub doorbell: Doorbell,
    /// Its calls on host buffers.
    pub calls: CallLog,
    /// Its calls on the GPU, where it waits with stream operations and no kernel can keep watch.
    pub device_calls: CallLog,
    borrowing: Borrowing,
    stream_wait: SharedStreamWait,
    /// The host's report and the GPU's, so that neither needs an atomic that spans both.
    reports: [SharedReport; 2],
    has_reported: AtomicU32,
    /// 0, or the [`Cause`] for which it will send nothing more.
    departure: AtomicU32,
}

impl Station {
    /// What a kernel must know to use a station, by the names in its source.
    pub const DEVICE_LAYOUT: &'static [(&'static str, usize)] = &[
        ("STATION_REPORT", offset_of!(Self, reports) + size_of::<SharedReport>()),
        ("STATION_STREAM_WAIT", offset_of!(Self, stream_wait)),
        ("STATION_DEPARTURE", offset_of!(Self, departure)),
        ("LOG_LEN", CallLog::LEN),
        ("CAUSE_MISMATCH", Cause::Mismatch as usize),
        ("CAUSE_TIMEOUT", Cause::Timeout as usize),
    ];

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

/// A view of the board.
#[derive(Clone, Copy)]
pub struct Board<'a> {
    /// 0 while all is well; then 1 + 2 × the reporter, plus 1 if its GPU reported.
    pub(crate) failed: &'a crate::sync::AtomicU32,
    /// Each rank's place.
    pub stations: &'a [Station],
}

impl Board<'_> {
    /// Whether any rank has reported a failure.
    #[inline]
    pub fn has_failed(self) -> bool {
        self.failed.load(Relaxed) != 0
    }

    /// Fails the communicator on every rank, unless it has failed already.
    pub fn fail(self, report: Report) {
        let station = &self.stations[report.reporter];
        if station.has_reported.swap(1, AcqRel) == 0 {
            let shared = &station.reports[0];
            shared.cause.store(report.cause as u32, Relaxed);
            shared.culprit.store(report.culprit as u32, Relaxed);
            shared.call.store(report.call);
            shared.culprit_call.store(report.culprit_call);
            // Pairs with the fence in `report`.
            let _ =
                self.failed.compare_exchange(0, 1 + 2 * report.reporter as u32, Release, Relaxed);
        }
        // Another thread of this rank may be between those two steps.
        while !self.has_failed() {
            std::thread::yield_now();
        }
        Doorbell::ring_all(self.stations.iter().map(|station| &station.doorbell));
    }

    /// What went wrong, if anything has.
    pub fn report(self) -> Option<Report> {
        let code = self.failed.load(Relaxed).checked_sub(1)? as usize;
        fence(Acquire);
        let shared = &self.stations[code / 2].reports[code % 2];
        Some(Report {
            cause: Cause::ALL[shared.cause.load(Relaxed) as usize],
            reporter: code / 2,
            culprit: shared.culprit.load(Relaxed) as Rank,
            call: shared.call.load(),
            culprit_call: shared.culprit_call.load(),
        })
    }

    /// Lets `rank` read memory that peers have lent. `None` if the communicator has failed, in
    /// which case whatever was read must be discarded.
    #[inline]
    pub fn borrow<R>(self, rank: Rank, read: impl FnOnce() -> R) -> Option<R> {
        self.stations[rank].borrowing.during(self.failed, read)
    }

    /// After a failure: returns when `rank`, a thread of this process, is out of lent memory.
    pub fn revoke_loans_to(self, rank: Rank) {
        self.stations[rank].borrowing.outwait();
    }
}
