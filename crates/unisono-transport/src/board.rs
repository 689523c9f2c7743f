//! What the ranks of a host know without asking: each other's stations, and what went wrong.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, fence};

use serde::{Deserialize, Serialize};
use unisono_types::{Fingerprint, Rank, named_enum};

use crate::station::SharedFingerprint;
use crate::{Doorbell, Plane, Station};

named_enum! {
    /// Why a communicator failed. The GPU kernel uses the same numbers.
    #[derive(Serialize, Deserialize)]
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
        /// The culprit has died or left; its host did not say which.
        Gone = "gone",
        /// The culprit's process has not answered for the liveness timeout.
        Silent = "silent",
        /// The culprit lives, but data cannot be exchanged with it.
        Unreachable = "unreachable",
        /// The culprit began to shrink the communicator.
        Shrinking = "shrinking",
        /// The culprit did not take a put or a signal.
        Refused = "refused",
    }
}

/// The first thing that went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// What else the reporter knows, in words.
    pub detail: String,
}

impl Report {
    /// One that says nothing of calls.
    pub fn new(cause: Cause, reporter: Rank, culprit: Rank) -> Self {
        let blank = Fingerprint::default();
        Self { cause, reporter, culprit, call: blank, culprit_call: blank, detail: String::new() }
    }
}

/// A kernel writes the first four fields. It runs on one host only, where ranks and seats are equal.
#[repr(C)]
pub(crate) struct SharedReport {
    cause: AtomicU32,
    culprit: AtomicU32,
    call: SharedFingerprint,
    culprit_call: SharedFingerprint,
    reporter: AtomicU32,
    detail_len: AtomicU32,
}

/// Room for a report's detail. More is cut off.
pub(crate) type Detail = [AtomicU8; 16 << 10];

/// A view of the board. A rank's *seat* is its place among the ranks of its host.
#[derive(Clone, Copy)]
pub struct Board<'a> {
    /// 0 while all is well; then 1 + 2 × the seat that posted the report, plus 1 if its GPU did.
    pub(crate) failed: &'a crate::sync::AtomicU32,
    /// By seat.
    pub stations: &'a [Station],
    pub(crate) details: &'a [Detail],
}

impl Board<'_> {
    /// Whether any rank has reported a failure.
    #[inline]
    pub fn has_failed(self) -> bool {
        self.failed.load(Relaxed) != 0
    }

    /// Fails the communicator on this host, unless it has failed already. `seat` is the caller's.
    pub(crate) fn fail(self, seat: usize, report: &Report) {
        let station = &self.stations[seat];
        if !self.has_failed() && station.has_reported.swap(1, AcqRel) == 0 {
            let shared = &station.reports[0];
            shared.cause.store(report.cause as u32, Relaxed);
            shared.culprit.store(report.culprit as u32, Relaxed);
            shared.reporter.store(report.reporter as u32, Relaxed);
            shared.call.store(report.call);
            shared.culprit_call.store(report.culprit_call);
            let detail = self.details[seat].iter().zip(report.detail.bytes());
            shared.detail_len.store(detail.len() as u32, Relaxed);
            detail.for_each(|(place, byte)| place.store(byte, Relaxed));
            // Pairs with the fence in `report`.
            let _ = self.failed.compare_exchange(0, 1 + 2 * seat as u32, Release, Relaxed);
        }
        // Another thread of this rank may be between those two steps.
        while !self.has_failed() {
            std::thread::yield_now();
        }
        self.ring_all();
    }

    /// What went wrong, if anything has.
    pub fn report(self) -> Option<Report> {
        let code = self.failed.load(Relaxed).checked_sub(1)? as usize;
        fence(Acquire);
        let (seat, is_from_gpu) = (code / 2, code % 2 == 1);
        let shared = &self.stations[seat].reports[usize::from(is_from_gpu)];
        let detail = &self.details[seat][..shared.detail_len.load(Relaxed) as usize];
        let detail: Vec<_> = detail.iter().map(|byte| byte.load(Relaxed)).collect();
        Some(Report {
            cause: Cause::ALL[shared.cause.load(Relaxed) as usize],
            reporter: if is_from_gpu { seat } else { shared.reporter.load(Relaxed) as Rank },
            culprit: shared.culprit.load(Relaxed) as Rank,
            call: shared.call.load(),
            culprit_call: shared.culprit_call.load(),
            detail: String::from_utf8_lossy(&detail).into(),
        })
    }

    /// Wakes every sleeper.
    pub(crate) fn ring_all(self) {
        let doorbells = |station| Plane::ALL.map(|plane| Station::doorbell(station, plane));
        Doorbell::ring_all(self.stations.iter().flat_map(doorbells));
    }

    /// Lets `seat` read memory that peers have lent. `None` if the communicator has failed, in
    /// which case whatever was read must be discarded.
    #[inline]
    pub fn borrow<R>(self, seat: usize, read: impl FnOnce() -> R) -> Option<R> {
        self.stations[seat].borrowing.during(self.failed, read)
    }

    /// After a failure: returns when `seat`, a thread of this process, is out of lent memory.
    pub fn revoke_loans_to(self, seat: usize) {
        self.stations[seat].borrowing.outwait();
    }
}
