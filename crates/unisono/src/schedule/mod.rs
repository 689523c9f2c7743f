//! Write a collective algorithm, have it proved right, and run it.
//!
//! A [`Schedule`] says which chunk moves where, and what is reduced with what. It knows no element
//! type, count, transport or device, so the same one runs on CPUs and GPUs, within a host and
//! between hosts. It is written for one rank, as an MPI program is:
//!
//! ```
//! use unisono::schedule::{Schedule, input, output, peer};
//! use unisono::{Collective, Communicator, Op};
//!
//! let n = 3;
//! let ring = Schedule::builder("my-ring", Collective::AllReduce, n).pieces(n).build(|r| {
//!     let (previous, next) = (peer(r.behind(1)), peer(r.ahead(1)));
//!     r.copy(input(r.behind(1)), next);
//!     for hop in 2..n {
//!         r.reduce([previous, input(r.behind(hop))], next);
//!     }
//!     r.reduce([previous, input(r.rank())], [output(r.rank()), next]);
//!     for hop in 1..n - 1 {
//!         r.copy(previous, [output(r.behind(hop)), next]);
//!     }
//!     r.copy(previous, output(r.ahead(1)));
//! })?;
//!
//! std::thread::scope(|threads| {
//!     for comm in Communicator::builder().schedule(&ring).local(n).unwrap() {
//!         threads.spawn(move || {
//!             let mut values = [comm.rank() as f32; 1001];
//!             comm.all_reduce(&mut values, Op::Avg).unwrap();
//!             assert_eq!(values, [1.0; 1001]);
//!             assert!(comm.last_algorithm().unwrap().starts_with("my-ring/"));
//!         });
//!     }
//! });
//! # Ok::<(), unisono::Error>(())
//! ```
//!
//! [`Steps`] has the steps on chunks, and those on islands for cluster-to-cluster algorithms.
//! [`Schedule::custom`] defines a collective with a result of its own.

mod builder;
mod calls;
mod place;
mod steps;

use std::fmt;
use std::ops::{Bound, RangeBounds, RangeInclusive};
use std::path::Path;
use std::sync::Arc;

use unisono_formats::{Format, ScheduleFile};
use unisono_runtime::{read_schedule, schedule_limits, write_schedule};
#[doc(inline)]
pub use unisono_schedule::Channel;

use unisono_types::{Collective, Error, Result};

pub use self::builder::{ScheduleBuilder, Segments};
pub use self::place::{Place, input, output, peer, scratch};
pub use self::steps::{Step, Steps};

/// An algorithm for one collective on some number of ranks. It is cheap to clone.
///
/// Every way to get one verifies it: for any count, type and operator, each output gets the right
/// contributions, with the same bits on all ranks, and nothing races or deadlocks.
#[derive(Clone)]
pub struct Schedule {
    pub(crate) file: Arc<ScheduleFile>,
}

impl Schedule {
    /// Reads and verifies a file: Unisono's JSON, MSCCL's XML, or a plan of MSCCL++.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_schedule(path.as_ref()).map(Self::of)
    }

    /// As [`load`](Self::load), from the text of a file.
    pub fn parse(text: &str) -> Result<Self> {
        unisono_formats::read(text.as_bytes()).map(Self::of)
    }

    /// Writes Unisono's JSON if the name ends in `.json`, and MSCCL's XML if in `.xml`. Only the
    /// JSON keeps everything. If this fails, a file that was there is left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_schedule(&self.file, path.as_ref())
    }

    /// Unisono's JSON, from which [`parse`](Self::parse) makes the same schedule.
    pub fn to_json(&self) -> Result<String> {
        unisono_formats::write(&self.file, Format::Json)
    }

    /// The same, for only the calls whose larger buffer has this many bytes.
    pub fn for_sizes(mut self, bytes: impl RangeBounds<u64>) -> Result<Self> {
        let least = match bytes.start_bound() {
            Bound::Included(&least) => Some(least),
            Bound::Excluded(below) => below.checked_add(1),
            Bound::Unbounded => Some(0),
        };
        let most = match bytes.end_bound() {
            Bound::Included(&most) => Some(most),
            Bound::Excluded(above) => above.checked_sub(1),
            Bound::Unbounded => Some(u64::MAX),
        };
        let sizes = least.zip(most).map(|(least, most)| least..=most).filter(|it| !it.is_empty());
        let empty = || {
            Error::invalid_argument(format!("the range of sizes for `{}` is empty", self.name()))
        };
        let sizes = sizes.ok_or_else(empty)?;
        Arc::make_mut(&mut self.file).bytes = sizes;
        Ok(self)
    }

    /// What the log and [`last_algorithm`](crate::Communicator::last_algorithm) call it.
    pub fn name(&self) -> &str {
        &self.file.name
    }

    /// What it performs.
    pub fn collective(&self) -> Collective {
        self.file.schedule.outline.collective
    }

    /// How many ranks take part.
    pub fn ranks(&self) -> usize {
        self.file.schedule.outline.ranks
    }

    /// The root of the calls that it serves, if its collective has one.
    pub fn root(&self) -> Option<usize> {
        self.collective().has_root().then_some(self.file.schedule.outline.root)
    }

    /// Into how many chunks it cuts each segment.
    pub fn pieces(&self) -> usize {
        self.file.schedule.outline.pieces
    }

    /// What is worth knowing, though it is no fault: how it differs from a foreign file, and which
    /// of the executors' limits it meets. The text is for people, and its wording may change.
    pub fn notes(&self) -> Vec<String> {
        [self.file.remarks.clone(), schedule_limits(&self.file)].concat()
    }

    /// The bytes in the larger buffer of the calls that it serves.
    pub fn sizes(&self) -> RangeInclusive<u64> {
        self.file.bytes.clone()
    }

    /// Whether every result is the left fold in rank order, rounded only at the end.
    pub fn is_ordered(&self) -> bool {
        self.file.verdict.ordered
    }

    /// The most times that a contribution is rounded to the element type on its way to a result.
    pub fn roundings(&self) -> usize {
        self.file.verdict.roundings
    }

    #[doc(hidden)]
    pub fn added_to(&self, settings: unisono_runtime::Settings) -> unisono_runtime::Settings {
        settings.with_schedule(self.file.clone())
    }

    #[doc(hidden)]
    pub fn as_file(&self) -> &ScheduleFile {
        &self.file
    }

    pub(crate) fn of(file: ScheduleFile) -> Self {
        Self { file: Arc::new(file) }
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schedule")
            .field("name", &self.name())
            .field("collective", &self.collective())
            .field("ranks", &self.ranks())
            .finish_non_exhaustive()
    }
}
