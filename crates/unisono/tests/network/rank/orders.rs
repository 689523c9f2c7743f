//! What a test and a rank say to each other, as lines of JSON.

use std::fmt;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use unisono::{Error, ErrorKind, UniqueId};

use super::Call;

/// The time on a clock that all processes share.
pub(crate) fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap()
}

/// A rank keeps its communicators in a stack, and uses the top one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Answers once the process is up.
    Nothing,
    /// Answers with the text of a new id.
    MakeId,
    Join {
        meeting: Meeting,
        rank: usize,
        ranks: usize,
    },
    Shrink,
    Grow {
        meeting: Meeting,
        ranks: usize,
    },
    /// Exchanges the top two communicators.
    Swap,
    Drop,
    /// Drops all communicators and exits, with no answer.
    Exit,

    Call(Call),
    /// Makes the call on ever new data, until it fails.
    Repeat(Call),
    /// Makes the random calls of `seed` until one fails, but another call as number `odd`.
    RandomCalls {
        seed: u64,
        calls: usize,
        odd: Option<usize>,
    },
    Send {
        to: usize,
        count: usize,
    },
    /// Sends from memory of the communicator's, which it then frees.
    SendAllocated {
        to: usize,
        count: usize,
        times: usize,
    },
    Recv {
        from: usize,
        count: usize,
    },
    /// Makes no call, but asks for the communicator's error until there is one.
    Watch,
    /// Starts a thread that waits so long and then aborts, twice.
    AbortAfter(Duration),

    /// Forks a child that tries to use the communicator, drops it and exits.
    ForkBriefly,
    /// Forks a child that stays as long as the test holds this process. Answers with its number.
    ForkForGood,
    /// Allows the address space to grow by only so many bytes.
    LimitMemory(u64),
    DenyReadingProcesses,
    RunExample,
}

/// How ranks find each other.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Meeting {
    Id(String),
    At(String),
}

impl Meeting {
    pub(super) fn id(&self) -> unisono::Result<UniqueId> {
        match self {
            Self::Id(text) => text.parse(),
            Self::At(address) => UniqueId::at(address),
        }
    }
}

impl fmt::Debug for Meeting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(_) => f.write_str("an id"),
            Self::At(address) => f.write_str(address),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) began: Duration,
    pub(crate) ended: Duration,
    /// In the top communicator, afterwards.
    pub(crate) place: Option<Place>,
    pub(crate) text: String,
    pub(crate) failure: Option<Failure>,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { rank, ranks, .. }) = self.place {
            write!(f, "[{rank} of {ranks}] ")?;
        }
        match &self.failure {
            Some(it) => write!(f, "{}, blaming {:?}: {}", it.kind, it.rank, it.message),
            None => f.write_str("success"),
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) rank: usize,
    pub(crate) ranks: usize,
    pub(crate) hosts: usize,
}

/// An [`Error`] that can cross a pipe.
#[derive(Serialize, Deserialize)]
pub(crate) struct Failure {
    kind: String,
    pub(crate) rank: Option<usize>,
    pub(crate) message: String,
}

impl Failure {
    pub(crate) fn is(&self, kind: ErrorKind) -> bool {
        self.kind == format!("{kind:?}")
    }

    /// Whether the message's first line, which comes before any table, speaks of `rank`.
    pub(crate) fn names(&self, rank: usize) -> bool {
        let headline = self.message.lines().next().unwrap_or_default();
        let mut sequels = headline.split("rank ").skip(1);
        sequels.any(|it| it.split(|c: char| !c.is_ascii_digit()).next() == Some(&rank.to_string()))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { kind: format!("{:?}", error.kind()), rank: error.rank(), message: error.to_string() }
    }
}
