//! An error on its way to the other ranks of a set-up.

use serde::{Deserialize, Serialize};
use unisono_types::{Error, ErrorKind, Rank};

#[derive(Serialize, Deserialize)]
pub(super) struct Refusal {
    kind: usize,
    rank: Option<Rank>,
    message: String,
}

impl From<&Error> for Refusal {
    fn from(error: &Error) -> Self {
        // Short enough for any message to fit the limit of a contribution.
        let message = error.to_string().chars().take(2000).collect();
        Self { kind: error.kind() as usize, rank: error.rank(), message }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let kind = ErrorKind::ALL.get(refusal.kind).copied().unwrap_or(ErrorKind::System);
        let error = Self::new(kind, refusal.message);
        refusal.rank.into_iter().fold(error, Self::blaming)
    }
}
