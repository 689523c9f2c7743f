//! Rank 0's side of meeting: it lets the other ranks in, and judges their claims.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use unisono_types::{Error, ErrorKind, Rank, Result};

use super::signpost::Directions;
use super::{Rendezvous, door_of, other_version};
use crate::Invitation;
use crate::invitation::Way;
use crate::net::{Door, Gate, Network, WIRE_VERSION, Wire};
use crate::secret::random_bytes;

/// After a wrong claim, how long rank 0 waits for the others, so that they hear of it too.
const GRACE: Duration = Duration::from_secs(1);

/// Rank 0's first message, in every version. It tells apart jobs that were given the same secret.
pub(super) type Occasion = [u8; 16];

/// A rank's first message. It is the same in every version.
#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    pub(super) rank: Rank,
    pub(super) ranks: usize,
}

impl Rendezvous {
    /// Keeps the connections of all who came, also if they do not make up the job.
    pub(super) fn admit(&mut self, invitation: &Invitation, network: &Network) -> Result<Occasion> {
        let occasion = random_bytes()?;
        let (arrive, mut arrivals) = mpsc::unbounded_channel();
        let liveness = network.liveness;
        let receive = move |wire: Wire| {
            let arrive = arrive.clone();
            wire.socket().probe_within(liveness);
            tokio::spawn(async move {
                wire.say(&occasion).await?;
                wire.hear::<Claim>().await.map(|claim| arrive.send((claim, wire)).is_ok())
            });
        };
        let door = Door::open(&self.monitor, door_of(invitation), receive);
        let mut door = door.map_err(|cause| match cause.kind() {
            io::ErrorKind::AddrInUse => duplicate(0),
            _ => Error::system("listen for the other ranks", cause),
        })?;
        let (met, has_met) = oneshot::channel();
        match &invitation.way {
            Way::None => {}
            Way::Address { host, port } => {
                door.open_to_other_hosts(Gate::open_at(&self.monitor, host, *port)?)
            }
            Way::Known(_, gate) => {
                gate.iter().for_each(|gate| door.open_to_other_hosts(gate.clone()))
            }
            Way::Signpost { secret, contact, .. } => {
                let (gate, own) = Gate::open(&self.monitor, network)?;
                door.open_to_other_hosts(gate);
                let (secret, contact, meeting) =
                    (secret.clone(), contact.clone(), invitation.secret.name());
                self.monitor.spawn(Directions { secret, contact, meeting }.post(own, has_met));
            }
        }

        let remark = match &invitation.way {
            Way::Address { host, .. } if Gate::loopback(host).is_some() => {
                format!(" (at `{host}`, rank 0 listens for this host only)")
            }
            _ => String::new(),
        };
        let (ranks, patience) = (self.ranks, self.patience.clone());
        let verdict;
        (self.links, verdict) = self.monitor.run(async move {
            let mut deadline = patience.now() + patience.timeout;
            let (mut links, mut verdict) = (Vec::new(), Ok(()));
            let mut missing: BTreeSet<Rank> = (1..ranks).collect();
            while links.len() + 1 < ranks {
                let (claim, wire) = match patience.until(deadline, arrivals.recv()).await {
                    Ok(Some(Some(arrival))) => arrival,
                    Ok(_) => {
                        return (
                            links,
                            verdict.and_then(|()| Err(absent(&missing, patience.timeout, &remark))),
                        );
                    }
                    Err(error) => return (links, verdict.and(Err(error))),
                };
                if let Err(error) = judge(&claim, wire.version, ranks, &mut missing) {
                    deadline = deadline.min(patience.now() + GRACE);
                    verdict = verdict.and(Err(error));
                }
                links.push((claim.rank, Arc::new(wire)));
            }
            (links, verdict)
        });
        self.links.sort_by_key(|&(rank, _)| rank);
        verdict.map(|()| _ = met.send(())).map(|()| occasion)
    }
}

pub(super) fn judge(
    claim: &Claim,
    version: u8,
    ranks: usize,
    missing: &mut BTreeSet<Rank>,
) -> Result<()> {
    let Claim { rank, ranks: theirs } = *claim;
    if version != WIRE_VERSION {
        return Err(other_version(rank, version));
    }
    if theirs != ranks {
        let message =
            format!("rank {rank} joined a job of {theirs} ranks, but rank 0 one of {ranks} ranks");
        return Err(Error::new(ErrorKind::Mismatch, message).blaming(rank));
    }
    if missing.remove(&rank) { Ok(()) } else { Err(duplicate(rank)) }
}

fn duplicate(rank: Rank) -> Error {
    let message = format!(
        "two members joined as rank {rank}; give each its own rank, and each communicator its own id"
    );
    Error::new(ErrorKind::Mismatch, message).blaming(rank)
}

fn absent(missing: &BTreeSet<Rank>, timeout: Duration, remark: &str) -> Error {
    const LISTED: usize = 8;
    let mut names: Vec<_> =
        missing.iter().take(LISTED).map(|rank| format!("rank {rank}")).collect();
    names.extend((missing.len() > LISTED).then(|| format!("and {} more", missing.len() - LISTED)));
    // A file may be free again by now, though none was while the others knocked.
    let probe = || rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC).err();
    let hindrance = crate::net::hindrance_within(2 * timeout)
        .or_else(|| probe().map(|cause| cause.to_string()))
        .map(|cause| format!(", and rank 0 could take no more connections ({cause})"))
        .unwrap_or_default();
    let message = format!(
        "{} did not join within {timeout:?}{remark}{hindrance}; see its output, start every rank with the same id \
         and UNISONO_SECRET, or raise UNISONO_TIMEOUT",
        names.join(", ")
    );
    missing
        .first()
        .copied()
        .into_iter()
        .fold(Error::new(ErrorKind::Timeout, message), Error::blaming)
}
