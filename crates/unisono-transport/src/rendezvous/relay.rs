//! The messages of one exchange, and who is blamed if it stalls.
//!
//! Only rank 0 knows who is missing, so the others must outwait it. It may itself come late to an
//! exchange, held up by the very rank at fault, so it tells them when its own wait has begun.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::task::JoinSet;
use unisono_types::{Error, ErrorKind, Rank, Result};

use super::Rendezvous;
use super::patience::Patience;
use super::refusal::Refusal;
use crate::net::{Frame, Wire, is_hang_up};

/// How much longer than rank 0 the others wait.
pub(super) const RELAY_MARGIN: Duration = Duration::from_secs(1);
/// An exchange that ends sooner than this needs no notice that rank 0 is waiting.
const NOTICE_AFTER: Duration = Duration::from_millis(100);
/// The most bytes that a rank brings to an exchange.
const CONTRIBUTION_LIMIT: usize = 16 << 10;

/// Each rank's value with whether it has the next of the files, and the files.
type Collection<T> = (Vec<(T, bool)>, Vec<OwnedFd>);

impl Rendezvous {
    /// Rank 0's part.
    pub(super) fn relay<T: Serialize + DeserializeOwned>(
        &self,
        value: T,
        file: Option<OwnedFd>,
    ) -> Result<Collection<T>> {
        if let Some(error) = self.undelivered.get() {
            return Err(error.clone());
        }
        let (mut values, mut files) = (vec![(value, file.is_some())], Vec::from_iter(file));
        for (peer, mut frame) in self.collect()? {
            values.push((parse(peer, &frame)?, !frame.files.is_empty()));
            files.extend(frame.files.pop());
        }
        let frame = Frame { files, ..Frame::of(&Ok::<_, Refusal>(&values)) };
        let (frame, unreached) = self.send_all(frame, self.patience.timeout);
        // The others have waited as long in the next exchange, if there is one.
        if let Some(peer) = unreached {
            let _ = self.undelivered.set(self.tell_all(stalled(peer, self.patience.timeout)));
        }
        Ok((values, frame.files))
    }

    /// The other ranks' part.
    pub(super) fn contribute<T: Serialize + DeserializeOwned>(
        &self,
        value: T,
        file: Option<OwnedFd>,
    ) -> Result<Collection<T>> {
        let frame = Frame { files: Vec::from_iter(file), ..Frame::of(&Ok::<_, Refusal>(value)) };
        // If rank 0 has hung up, its reason is waiting to be read.
        self.send_all(frame, self.patience.timeout);
        let mut frame = self.hear_from_relay()?;
        if frame.bytes == notice().bytes {
            frame = self.hear_from_relay()?;
        }
        Ok((parse(0, &frame)?, frame.files))
    }

    pub(super) fn tell_all(&self, error: Error) -> Error {
        self.send_all(Frame::of(&Err::<(), _>(Refusal::from(&error))), RELAY_MARGIN);
        error
    }

    fn hear_from_relay(&self) -> Result<Frame> {
        let (wire, patience) = (self.links[0].1.clone(), self.patience.clone());
        let limit = self.ranks * (CONTRIBUTION_LIMIT + 16);
        self.monitor.run(async move {
            let deadline = patience.now() + patience.timeout + RELAY_MARGIN;
            let frame = patience.until(deadline, wire.receive(limit)).await?;
            frame.ok_or_else(|| stalled(0, patience.timeout))?.map_err(|it| link_error(0, &it))
        })
    }

    /// A message from each of the others. It stops at the first bad news, whoever is late.
    fn collect(&self) -> Result<BTreeMap<Rank, Frame>> {
        let (links, patience) = (self.links.clone(), self.patience.clone());
        self.monitor.run(async move {
            let (started, mut tasks) = (patience.now(), JoinSet::new());
            for (peer, wire) in links.iter().cloned() {
                tasks.spawn(async move { (peer, wire.receive(CONTRIBUTION_LIMIT).await) });
            }
            let deadline = started + patience.timeout;
            let (mut frames, mut next) = (BTreeMap::new(), deadline.min(started + NOTICE_AFTER));
            while frames.len() < links.len() {
                match patience.until(next, tasks.join_next()).await? {
                    Some(Some(Ok((peer, frame)))) => {
                        let frame = frame.map_err(|cause| link_error(peer, &cause))?;
                        parse::<IgnoredAny>(peer, &frame)?;
                        frames.insert(peer, frame);
                    }
                    None if next < deadline => {
                        next = deadline;
                        deliver(&links, notice(), &patience, deadline).await;
                    }
                    _ => {
                        let late = links.iter().find(|(peer, _)| !frames.contains_key(peer));
                        return Err(stalled(late.map_or(0, |&(peer, _)| peer), patience.timeout));
                    }
                }
            }
            Ok(frames)
        })
    }

    fn send_all(&self, frame: Frame, timeout: Duration) -> (Frame, Option<Rank>) {
        let (links, patience) = (self.links.clone(), self.patience.clone());
        self.monitor
            .run(async move { deliver(&links, frame, &patience, patience.now() + timeout).await })
    }
}

/// Returns the frame, and a rank that had not taken all of it by the deadline. That one holds up
/// no other. A rank that has hung up is missed at the next exchange, or by the first call.
async fn deliver(
    links: &[(Rank, Arc<Wire>)],
    frame: Frame,
    patience: &Patience,
    deadline: Duration,
) -> (Frame, Option<Rank>) {
    let (frame, mut tasks) = (Arc::new(frame), JoinSet::new());
    let mut pending: BTreeSet<Rank> = links.iter().map(|&(peer, _)| peer).collect();
    for (peer, wire) in links.iter().cloned() {
        let frame = frame.clone();
        tasks.spawn(async move { (peer, wire.send(&frame).await) });
    }
    let all = async {
        while let Some(Ok((peer, _))) = tasks.join_next().await {
            pending.remove(&peer);
        }
    };
    let is_late = matches!(patience.until(deadline, all).await, Ok(None));
    tasks.shutdown().await;
    (Arc::into_inner(frame).expect("the tasks have ended"), pending.pop_first().filter(|_| is_late))
}

/// Says that rank 0 has begun to wait. It comes at most once in an exchange.
fn notice() -> Frame {
    Frame::of(&"waiting")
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

pub(super) fn stalled(rank: Rank, timeout: Duration) -> Error {
    let message = format!(
        "rank {rank} did not finish joining within {timeout:?}; see what it is doing, or raise \
         UNISONO_TIMEOUT"
    );
    Error::new(ErrorKind::Timeout, message).blaming(rank)
}
