//! How ranks meet and compare notes while a communicator is set up. Rank 0 relays.

mod admission;
mod host;
mod patience;
mod refusal;
mod search;
mod signpost;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::task::JoinSet;
use tokio::time::Instant;
use unisono_types::{Error, ErrorKind, Rank, Result};

pub use self::patience::Alarm;
use self::patience::Patience;
use self::refusal::Refusal;
pub(crate) use self::signpost::Signpost;
use crate::net::{Frame, Network, WIRE_VERSION, Wire, is_hang_up};
use crate::secret::Secret;
use crate::{Invitation, Monitor};

/// How much longer than rank 0 the others wait, since only it knows who is missing.
const RELAY_MARGIN: Duration = Duration::from_secs(1);
/// The most bytes that a rank brings to an exchange.
const CONTRIBUTION_LIMIT: usize = 16 << 10;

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
        let (monitor, patience) = (Monitor::get()?, Patience { timeout, alarm });
        let mut meeting = Self { monitor, rank, ranks, patience, links: Vec::new() };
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
            let frame =
                Frame { files: file.into_iter().collect(), ..Frame::of(&Ok::<_, Refusal>(value)) };
            // If rank 0 has hung up, its reason is waiting to be read.
            self.send_all(frame, self.patience.timeout);
            let limit = self.ranks * (CONTRIBUTION_LIMIT + 16);
            let (_, frame) =
                self.receive_all(limit, self.patience.timeout + RELAY_MARGIN)?.remove(0);
            (parse(0, &frame)?, frame.files)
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

    /// Each value says whether it has the next of the files.
    #[expect(clippy::type_complexity, reason = "it is the message and what lies beside it")]
    fn relay<T: Serialize + DeserializeOwned>(
        &self,
        value: T,
        file: Option<OwnedFd>,
    ) -> Result<(Vec<(T, bool)>, Vec<OwnedFd>)> {
        let (mut values, mut files) = (vec![(value, file.is_some())], Vec::from_iter(file));
        for (peer, mut frame) in self.receive_all(CONTRIBUTION_LIMIT, self.patience.timeout)? {
            values.push((parse(peer, &frame)?, !frame.files.is_empty()));
            files.extend(frame.files.pop());
        }
        let frame = Frame { files, ..Frame::of(&Ok::<_, Refusal>(&values)) };
        Ok((values, self.send_all(frame, self.patience.timeout).files))
    }

    /// A message from each link. It stops at the first bad news, whoever is late.
    fn receive_all(&self, limit: usize, timeout: Duration) -> Result<Vec<(Rank, Frame)>> {
        let (links, patience) = (self.links.clone(), self.patience.clone());
        self.monitor.run(async move {
            let (deadline, mut tasks) = (Instant::now() + timeout, JoinSet::new());
            for (peer, wire) in links.iter().cloned() {
                tasks.spawn(async move { (peer, wire.receive(limit).await) });
            }
            let mut frames = BTreeMap::new();
            while frames.len() < links.len() {
                let Some(Some(Ok((peer, frame)))) =
                    patience.until(deadline, tasks.join_next()).await?
                else {
                    let late = links.iter().find(|(peer, _)| !frames.contains_key(peer));
                    return Err(stalled(late.map_or(0, |&(peer, _)| peer), patience.timeout));
                };
                let frame = frame.map_err(|cause| link_error(peer, &cause))?;
                if links.len() > 1 {
                    parse::<IgnoredAny>(peer, &frame)?;
                }
                frames.insert(peer, frame);
            }
            Ok(frames.into_iter().collect())
        })
    }

    /// A rank that cannot be told is missed at the next exchange, or by the first call. One that
    /// does not read holds up no other.
    fn send_all(&self, frame: Frame, timeout: Duration) -> Frame {
        let (links, patience, frame) = (self.links.clone(), self.patience.clone(), Arc::new(frame));
        self.monitor.run(async move {
            let mut tasks = JoinSet::new();
            for (_, wire) in links {
                let frame = frame.clone();
                tasks.spawn(async move { wire.send(&frame).await });
            }
            let all = async { while tasks.join_next().await.is_some() {} };
            let _ = patience.until(Instant::now() + timeout, all).await;
            tasks.shutdown().await;
            Arc::into_inner(frame).expect("the tasks have ended")
        })
    }

    fn tell_all(&self, error: Error) -> Error {
        self.send_all(Frame::of(&Err::<(), _>(Refusal::from(&error))), RELAY_MARGIN);
        error
    }

    fn own_failure(&self, error: &Error) -> Error {
        Error::new(error.kind(), format!("rank {} could not be set up: {error}", self.rank))
            .blaming(error.rank().unwrap_or(self.rank))
    }
}

fn door_of(invitation: &Invitation) -> Secret {
    invitation.secret.derive("meeting")
}

fn parse<T: DeserializeOwned>(peer: Rank, frame: &Frame) -> Result<T> {
    Ok(frame.parse::<Result<T, Refusal>>().map_err(|cause| link_error(peer, &cause))??)
}

fn link_error(peer: Rank, cause: &io::Error) -> Error {
    let message = match cause.kind() {
        _ if is_hang_up(cause) => {
            format!("rank {peer} went away during set-up; see its own output for the reason")
        }
        io::ErrorKind::TimedOut
        | io::ErrorKind::HostUnreachable
        | io::ErrorKind::NetworkUnreachable => {
            format!(
                "rank {peer} was cut off during set-up ({cause}); check its host and the network"
            )
        }
        _ => return Error::system(format!("talk to rank {peer}"), cause).blaming(peer),
    };
    Error::new(ErrorKind::PeerLost, message).blaming(peer)
}

fn stalled(rank: Rank, timeout: Duration) -> Error {
    let message = format!(
        "rank {rank} did not finish joining within {timeout:?}; see what it is doing, or raise \
         UNISONO_TIMEOUT"
    );
    Error::new(ErrorKind::Timeout, message).blaming(rank)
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
