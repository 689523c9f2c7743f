//! How ranks meet and compare notes while a communicator is set up. Rank 0 relays.

mod admission;
mod host;
mod patience;
mod refusal;
mod relay;
mod search;
mod signpost;

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use unisono_types::{Error, ErrorKind, Rank, Result};

pub use self::patience::Alarm;
use self::patience::Patience;
pub(crate) use self::signpost::Signpost;
use crate::net::{Network, WIRE_VERSION, Wire};
use crate::secret::Secret;
use crate::{Invitation, Monitor};

/// Where a rank gets its invitation. It is read again for each try, since what is posted there may
/// be left over from an earlier job.
pub struct Source<'a> {
    /// `None` while nothing is posted.
    pub read: &'a mut dyn FnMut() -> Result<Option<Invitation>>,
    /// Its name in messages.
    pub place: &'a str,
}

/// The connections of one rank during set-up.
pub struct Rendezvous {
    monitor: Monitor,
    rank: Rank,
    ranks: usize,
    patience: Patience,
    /// Rank 0's to all others, in rank order; the others' to rank 0.
    links: Vec<(Rank, Arc<Wire>)>,
    /// What ends the next exchange, since rank 0 could not hand out the whole of the last.
    undelivered: OnceLock<Error>,
}

impl Rendezvous {
    /// Returns, with an invitation that only they share, when all ranks have arrived.
    pub fn meet(
        source: Source<'_>,
        (rank, ranks): (Rank, usize),
        network: &Network,
        timeout: Duration,
        alarm: Option<Alarm>,
    ) -> Result<(Self, Invitation)> {
        let monitor = Monitor::get()?;
        let patience = Patience::new(&monitor, timeout, alarm);
        let mut meeting = Self {
            monitor,
            rank,
            ranks,
            patience,
            links: Vec::new(),
            undelivered: OnceLock::new(),
        };
        let (invitation, occasion) = if rank == 0 {
            let invitation =
                (source.read)()?.ok_or_else(|| Error::invalid_argument("rank 0 has no id"))?;
            let occasion =
                meeting.admit(&invitation, network).map_err(|error| meeting.tell_all(error))?;
            (invitation, occasion)
        } else {
            meeting.search(source, network)?
        };
        meeting.exchange(Ok(()))?;
        Ok((meeting, invitation.derive(&hex::encode(occasion))))
    }

    /// Gives every rank every rank's value. If any brings an error, all get that error.
    pub fn exchange<T: Serialize + DeserializeOwned>(&self, own: Result<T>) -> Result<Vec<T>> {
        let all = self.exchange_files(own.map(|value| (value, None)))?;
        Ok(all.into_iter().map(|(value, _)| value).collect())
    }

    /// Returns this rank's own outcome if all ranks have succeeded, and otherwise the first error.
    pub fn agree<T>(&self, own: Result<T>) -> Result<T> {
        self.exchange(own.as_ref().map(drop).map_err(Error::clone)).and(own)
    }

    /// As [`Self::exchange`], with a file beside each value. All ranks must be on one host.
    pub fn exchange_files<T: Serialize + DeserializeOwned>(
        &self,
        own: Result<(T, Option<BorrowedFd<'_>>)>,
    ) -> Result<Vec<(T, Option<OwnedFd>)>> {
        let contribution = own.and_then(|(value, file)| {
            let file = file.map(|file| file.try_clone_to_owned()).transpose();
            Ok((value, file.map_err(|cause| Error::system("duplicate a file", cause))?))
        });
        let (value, file) =
            contribution.map_err(|error| self.tell_all(self.own_failure(&error)))?;
        let (values, files) = if self.rank == 0 {
            self.relay(value, file).map_err(|error| self.tell_all(error))?
        } else {
            self.contribute(value, file)?
        };
        if values.len() != self.ranks {
            return Err(
                Error::system("talk to rank 0", "it sent a list of the wrong length").blaming(0)
            );
        }
        let mut files = files.into_iter();
        let attach =
            |(value, has_file): (T, bool)| (value, has_file.then(|| files.next()).flatten());
        Ok(values.into_iter().map(attach).collect())
    }

    fn own_failure(&self, error: &Error) -> Error {
        Error::new(error.kind(), format!("rank {} could not be set up: {error}", self.rank))
            .blaming(error.rank().unwrap_or(self.rank))
    }
}

fn door_of(invitation: &Invitation) -> Secret {
    invitation.secret.derive("meeting")
}

fn other_version(rank: Rank, theirs: u8) -> Error {
    let message = format!(
        "rank {rank} speaks version {theirs} of the wire protocol, and another rank version \
         {WIRE_VERSION}; install the same version of Unisono on all hosts"
    );
    Error::new(ErrorKind::Mismatch, message).blaming(rank)
}

#[cfg(all(test, not(unisono_loom)))]
mod tests;
