//! A schedule with what its file says about it.

use std::fmt;
use std::ops::RangeInclusive;

use unisono_schedule::{Protocol, Schedule, Verdict, Violation};
use unisono_types::{Error, Result};

use crate::reserved::check_own_name;

/// A schedule, and the calls that it is meant for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScheduleFile {
    /// What logs call it. It has no control characters, and is no built-in algorithm's.
    pub name: String,
    /// The algorithm. A format that knows no hosts gives one with all ranks on one host.
    pub schedule: Schedule,
    /// What the verifier said of that when the file was read or made.
    pub verdict: Verdict,
    /// The sizes of the calls that it serves: the bytes of the larger buffer (on the root, if there
    /// is one). That is the count times the element's size, and times the ranks where a buffer has
    /// a segment for each.
    pub bytes: RangeInclusive<u64>,
    /// The calls that it claims to be right for. The schedule of a foreign file is right for both
    /// kinds, whichever the file claims.
    pub placements: Placements,
    /// What its author tuned it for. Results do not depend on it.
    pub protocol: Option<Protocol>,
    /// What the author of a foreign file should know, though it is no fault.
    pub remarks: Vec<String>,
}

/// Where a call's buffers may lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placements {
    /// One in the other.
    pub in_place: bool,
    /// Apart.
    pub out_of_place: bool,
}

impl Placements {
    /// For each that is claimed, whether it is the one in place.
    pub(crate) fn each(self) -> impl Iterator<Item = bool> {
        self.out_of_place.then_some(false).into_iter().chain(self.in_place.then_some(true))
    }

    pub(crate) fn check(self) -> Result<(), &'static str> {
        self.each().next().map(drop).ok_or("it serves calls neither in place nor out of place")
    }

    /// Proves `schedule` right for each that is claimed. `describe` words what is wrong.
    pub(crate) fn prove(
        self,
        schedule: &Schedule,
        describe: impl Fn(&Violation) -> String,
    ) -> Result<Verdict> {
        let verdict = unisono_schedule::verify(schedule)
            .map_err(|violation| Error::invalid_argument(describe(&violation)))?;
        for in_place in self.each() {
            let proof = if in_place { &verdict.in_place } else { &verdict.out_of_place };
            if let Err(violation) = proof {
                let message = format!("{}, {}", placement(in_place), describe(violation));
                return Err(Error::invalid_argument(message));
            }
        }
        Ok(verdict)
    }
}

impl fmt::Display for Placements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.each().map(placement).collect::<Vec<_>>().join(" and "))
    }
}

pub(crate) fn placement(in_place: bool) -> &'static str {
    if in_place { "in place" } else { "out of place" }
}

impl ScheduleFile {
    /// A file for calls of every size, which claims the placements that `schedule` is right for.
    pub fn new(name: impl Into<String>, schedule: Schedule) -> Result<Self> {
        let verdict = unisono_schedule::verify(&schedule)?;
        Self::with_verdict(name, schedule, verdict)
    }

    /// Says why no schedule of ours can have this name, if none can.
    pub fn check_name(name: &str) -> Result<()> {
        check_own_name(name).map_err(Error::invalid_argument)
    }

    /// As [`new`](Self::new), for a schedule that has just been verified.
    pub fn with_verdict(
        name: impl Into<String>,
        schedule: Schedule,
        verdict: Verdict,
    ) -> Result<Self> {
        let (name, bytes) = (name.into(), 0..=u64::MAX);
        Self::check_name(&name)?;
        let Verdict { in_place, out_of_place, .. } = &verdict;
        let placements =
            Placements { in_place: in_place.is_ok(), out_of_place: out_of_place.is_ok() };
        Ok(Self { name, schedule, verdict, bytes, placements, protocol: None, remarks: Vec::new() })
    }

    /// The author of a foreign file could not know which names are taken.
    pub(crate) fn with_free_name(mut self) -> Self {
        if check_own_name(&self.name).is_err() {
            self.name.insert_str(0, "imported-");
            let name = &self.name;
            self.remarks.push(format!(
                "it is called `{name}`, since its name is kept for built-in algorithms"
            ));
        }
        self
    }

    /// Proves the schedule, as it is now, right for each placement that the file claims.
    pub fn verify(&self) -> Result<Verdict> {
        self.placements.prove(&self.schedule, Violation::to_string)
    }
}
