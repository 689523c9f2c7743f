//! How ranks meet and compare notes while a communicator is set up. Rank 0 relays.

mod handshake;
mod socket;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use unisono_types::{Error, ErrorKind, Rank, Result};

use self::socket::Socket;
use crate::UniqueId;

/// How much longer than rank 0 the others wait, since only it knows who is missing.
const RELAY_MARGIN: Duration = Duration::from_secs(1);

/// The connections of one rank during set-up.
pub struct Rendezvous {
    rank: Rank,
    ranks: usize,
    timeout: Duration,
    /// Rank 0's to all others, in rank order; the others' to rank 0.
    links: Vec<(Rank, Socket)>,
}

impl Rendezvous {
    /// Returns when all ranks have arrived and proved that they hold `id`.
    pub fn meet(id: &UniqueId, rank: Rank, ranks: usize, timeout: Duration) -> Result<Self> {
        let mut meeting = Self { rank, ranks, timeout, links: Vec::new() };
        let mut verdict = Ok(());
        if rank == 0 {
            let admission = handshake::admit(id, ranks, timeout)?;
            (meeting.links, verdict) = (admission.members, admission.verdict);
        } else {
            let socket = handshake::apply(id, rank, ranks, timeout);
            meeting.links.push((0, socket.map_err(|cause| meeting.link_error(0, cause))?));
        }
        if let Err(error) = verdict {
            return Err(meeting.tell_all(error));
        }
        meeting.exchange(Ok(()))?;
        Ok(meeting)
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

    /// As [`Self::exchange`], with a file beside each value.
    pub fn exchange_files<T: Serialize + DeserializeOwned>(
        &self,
        own: Result<(T, Option<BorrowedFd<'_>>)>,
    ) -> Result<Vec<(T, Option<OwnedFd>)>> {
        let own = own.map_err(|error| self.tell_all(self.own_failure(&error)))?;
        if self.rank == 0 {
            self.relay(own).map_err(|error| self.tell_all(error))
        } else {
            self.contribute(own)
        }
    }

    fn relay<T: Serialize + DeserializeOwned>(
        &self,
        (value, file): (T, Option<BorrowedFd<'_>>),
    ) -> Result<Vec<(T, Option<OwnedFd>)>> {
        let deadline = Instant::now() + self.timeout;
        let file = file.map(|file| file.try_clone_to_owned()).transpose();
        let mut all =
            vec![(value, file.map_err(|cause| Error::system("duplicate a file", cause))?)];
        for link in &self.links {
            all.push(self.receive(link, deadline)?);
        }
        for (peer, socket) in &self.links {
            for (value, file) in &all {
                let sent =
                    socket.send(&Ok::<_, Refusal>(value), file.as_ref().map(AsFd::as_fd), deadline);
                sent.map_err(|cause| self.link_error(*peer, cause))?;
            }
        }
        Ok(all)
    }

    fn contribute<T: Serialize + DeserializeOwned>(
        &self,
        (value, file): (T, Option<BorrowedFd<'_>>),
    ) -> Result<Vec<(T, Option<OwnedFd>)>> {
        let deadline = Instant::now() + self.timeout + RELAY_MARGIN;
        let link = &self.links[0];
        if let Err(cause) = link.1.send(&Ok::<_, Refusal>(value), file, deadline)
            && !is_hang_up(&cause)
        {
            return Err(self.link_error(0, cause));
        }
        // If rank 0 has hung up, its reason is waiting to be read.
        (0..self.ranks).map(|_| self.receive(link, deadline)).collect()
    }

    fn receive<T: DeserializeOwned>(
        &self,
        (peer, socket): &(Rank, Socket),
        deadline: Instant,
    ) -> Result<(T, Option<OwnedFd>)> {
        let attempt = || socket.receive::<Result<T, Refusal>>(deadline);
        // A peer that closes with mail unread causes one reset, ahead of its last message.
        let (message, file) = attempt()
            .or_else(|cause| if is_hang_up(&cause) { attempt() } else { Err(cause) })
            .map_err(|cause| self.link_error(*peer, cause))?;
        Ok((message.map_err(Error::from)?, file))
    }

    fn tell_all(&self, error: Error) -> Error {
        let refusal = Err::<(), _>(Refusal::from(&error));
        for (_, socket) in &self.links {
            // Those who cannot be told will see the connection close.
            let _ = socket.send(&refusal, None, Instant::now() + RELAY_MARGIN);
        }
        error
    }

    fn own_failure(&self, error: &Error) -> Error {
        Error::new(error.kind(), format!("rank {} could not be set up: {error}", self.rank))
            .blaming(self.rank)
    }

    fn link_error(&self, peer: Rank, cause: io::Error) -> Error {
        if cause.kind() == io::ErrorKind::TimedOut {
            never_joined(peer, "", self.timeout)
        } else if is_hang_up(&cause) {
            let message =
                format!("rank {peer} went away during set-up; see its own output for the reason");
            Error::new(ErrorKind::PeerLost, message).blaming(peer)
        } else {
            Error::system(format!("talk to rank {peer}"), cause).blaming(peer)
        }
    }
}

fn is_hang_up(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe)
}

fn never_joined(rank: Rank, others: &str, timeout: Duration) -> Error {
    let message = format!(
        "rank {rank}{others} did not join within {timeout:?}; start every rank on this host with \
         the same id, or raise UNISONO_TIMEOUT"
    );
    Error::new(ErrorKind::Timeout, message).blaming(rank)
}

/// An [`Error`] on the wire.
#[derive(Serialize, Deserialize)]
struct Refusal {
    kind: usize,
    rank: Option<Rank>,
    message: String,
}

impl From<&Error> for Refusal {
    fn from(error: &Error) -> Self {
        // Short enough for any message to fit the socket's limit.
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

#[cfg(all(test, not(loom)))]
mod tests;
