//! What a rank has done for it by a peer that makes no matching call. The courier thread of the
//! peer's process does it, and answers when it is done.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use unisono_types::Rank;

use super::Endpoint;
use super::message::Greeting;
use crate::net::{Frame, Wire};
use crate::{Monitor, Waiter, lock};

/// An errand is a short message. A `key` names memory among all that its owner has ever registered.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Errand {
    /// Map the `bytes` of the file that comes with this. GPU memory has a `slot` to be lent from.
    Map { key: u64, bytes: usize, slot: Option<usize> },
    /// Let go of that again.
    Unmap { key: u64 },
    /// Keep the file that comes with this for a set-up that all ranks are in.
    Hand,
    /// Write the `bytes` that follow at `offset` in your own window.
    Put { key: u64, offset: usize, bytes: usize },
    /// Count a signal.
    Signal,
    /// Set the counter at `offset` in your own window, after all earlier puts.
    Raise { key: u64, offset: usize, count: u32 },
    /// Do nothing, so that the answer tells of the puts before it.
    Flush,
}

impl Errand {
    /// The most bytes in one put.
    pub const MOST_BYTES: usize = 1 << 20;
}

/// Who does a rank's errands.
pub trait Recipient: Send + Sync {
    /// An error is the reason, for the sender.
    fn serve(
        &self,
        from: Rank,
        errand: Errand,
        file: Option<OwnedFd>,
        payload: &[u8],
    ) -> Result<(), String>;
}

/// An errand, and whether it is to be answered. An answer covers all since the last.
type Request = (Errand, bool);

#[derive(Default)]
pub(super) struct Desk {
    recipient: OnceLock<Weak<dyn Recipient>>,
    /// To each peer; empty until first needed, and while it is in use.
    wires: Mutex<HashMap<Rank, Arc<tokio::sync::Mutex<Option<Wire>>>>>,
}

impl Desk {
    pub(super) fn close(&self) {
        lock(&self.wires).clear();
    }
}

impl Endpoint {
    /// Says who does the errands that come for this rank. They wait until then.
    pub fn appoint(&self, recipient: Weak<dyn Recipient>) {
        let _ = self.0.errands.recipient.set(recipient);
    }

    /// Sends `errand` to `peer`. Unless it is a put that `has_sequel`, this returns when it is done.
    /// It gives up when the communicator fails, or after `timeout`.
    pub fn send_errand(
        &self,
        peer: Rank,
        (errand, file, payload): (Errand, Option<OwnedFd>, Vec<u8>),
        has_sequel: bool,
        timeout: Duration,
    ) -> Result<(), String> {
        let frame =
            Frame { files: file.into_iter().collect(), ..Frame::of(&(errand, !has_sequel)) };
        let (endpoint, started, (sender, answer)) =
            (self.clone(), Instant::now(), mpsc::sync_channel(1));
        let task = Monitor::courier().map_err(|error| error.to_string())?.spawn(async move {
            _ = sender.send(endpoint.deliver(peer, &frame, &payload, !has_sequel).await);
        });
        // This thread keeps the deadline. The courier may be in a driver's call, which in turn may
        // wait for this thread, if that runs a stream's callback.
        let reason = loop {
            match answer.recv_timeout(timeout.saturating_sub(started.elapsed()).min(Waiter::NAP)) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Disconnected) => break "the courier has panicked",
                Err(_) if self.board().has_failed() => break "the communicator has failed",
                Err(_) if started.elapsed() >= timeout => break "it does not answer",
                Err(RecvTimeoutError::Timeout) => {}
            }
        };
        task.abort();
        Err(reason.into())
    }

    /// Sends `errand` to `peer` some time soon, if that can be done.
    pub fn post_errand(&self, peer: Rank, errand: Errand) {
        let (endpoint, request): (_, Request) = (self.clone(), (errand, true));
        if let Ok(courier) = Monitor::courier() {
            let task =
                async move { _ = endpoint.deliver(peer, &Frame::of(&request), &[], true).await };
            self.spawn_on(&courier, task);
        }
    }

    pub(super) fn accept_errands(&self, from: Rank, wire: Wire) {
        let (endpoint, socket) = (self.clone(), wire.into_socket());
        if let Ok(courier) = Monitor::courier() {
            self.spawn_on(&courier, async move {
                if let Ok(wire) = Wire::new(socket) {
                    let _ = endpoint.serve_errands(from, wire).await;
                }
            });
        }
    }

    async fn deliver(
        &self,
        peer: Rank,
        frame: &Frame,
        payload: &[u8],
        is_answered: bool,
    ) -> Result<(), String> {
        let place = lock(&self.0.errands.wires).entry(peer).or_default().clone();
        let mut place = place.lock().await;
        // Taken out, so that a wire that was given up halfway is never used again.
        let (wire, is_new) = match place.take() {
            Some(wire) => (wire, false),
            None => (self.reach_patiently(peer).await?, true),
        };
        let exchange = async {
            if is_new {
                wire.socket().keep_alive();
                wire.say(&Greeting::Errands { from: self.rank() }).await?;
            }
            wire.send(frame).await?;
            wire.write_all(payload, &[]).await?;
            if is_answered { wire.hear().await } else { Ok(Ok(())) }
        };
        let answer = exchange.await.map_err(|cause| format!("it has hung up ({cause})"))?;
        *place = Some(wire);
        answer
    }

    async fn serve_errands(&self, from: Rank, wire: Wire) -> io::Result<()> {
        let recipient = loop {
            match self.0.errands.recipient.get() {
                Some(recipient) => break recipient,
                None => tokio::time::sleep(Duration::from_millis(1)).await,
            }
        };
        let (mut payload, mut outcome) = (Vec::new(), Ok(()));
        loop {
            let mut frame = wire.receive(crate::net::GREETING_LIMIT).await?;
            let (errand, is_answered): Request = frame.parse()?;
            let bytes = if let Errand::Put { bytes, .. } = errand { bytes } else { 0 };
            if bytes > Errand::MOST_BYTES {
                return Err(io::ErrorKind::InvalidData.into());
            }
            payload.resize(bytes, 0);
            wire.read_exact(&mut payload, &mut frame.files).await?;
            outcome = outcome.and_then(|()| {
                let recipient = recipient.upgrade().ok_or("it has dropped its communicator")?;
                recipient.serve(from, errand, frame.files.pop(), &payload)
            });
            if is_answered {
                wire.say(&std::mem::replace(&mut outcome, Ok(()))).await?;
            }
        }
    }
}
