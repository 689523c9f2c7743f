use std::fmt::Display;
use std::sync::Arc;

use crate::Rank;

/// The result of a fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or setting is wrong. Nothing was sent, and the communicator is still usable.
    InvalidArgument,
    /// The request is valid, but this machine or configuration cannot serve it.
    Unsupported,
    /// Ranks made different calls, or were set up differently.
    Mismatch,
    /// A rank did not take part before the deadline.
    Timeout,
    /// A rank that was needed has exited, left, or stopped answering.
    PeerLost,
    /// A rank aborted the communicator.
    Aborted,
    /// The operating system refused something.
    System,
    /// The GPU driver or compiler reported an error.
    Device,
    /// The other ranks have shrunk the communicator without this one.
    Excluded,
}

impl ErrorKind {
    /// Every kind, in the order of declaration.
    #[doc(hidden)]
    pub const ALL: &'static [Self] = &[
        Self::InvalidArgument,
        Self::Unsupported,
        Self::Mismatch,
        Self::Timeout,
        Self::PeerLost,
        Self::Aborted,
        Self::System,
        Self::Device,
        Self::Excluded,
    ];
}

/// A failure, with a message that names its cause.
#[derive(Clone, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    rank: Option<Rank>,
    message: String,
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The rank that the message blames, if it blames one.
    pub fn rank(&self) -> Option<Rank> {
        self.0.rank
    }

    /// An error for a codec or a solver of your own to return.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, rank: None, message: message.into() }))
    }

    #[doc(hidden)]
    pub fn invalid_argument(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    #[doc(hidden)]
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    #[doc(hidden)]
    pub fn system(action: impl Display, cause: impl Display) -> Self {
        Self::new(ErrorKind::System, format!("cannot {action}: {cause}"))
    }

    #[doc(hidden)]
    pub fn about(mut self, subject: impl Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.message = format!("{subject}: {}", details.message);
        self
    }

    #[doc(hidden)]
    pub fn blaming(mut self, rank: Rank) -> Self {
        Arc::make_mut(&mut self.0).rank = Some(rank);
        self
    }
}

// `unwrap` and a `main` that returns `Result` print this form, so it reads as a sentence too.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}
