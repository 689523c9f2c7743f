//! Rank 0 and each other rank prove to each other that they hold the job's secret.

use std::io;
use std::time::{Duration, Instant};

use hmac::Mac;
use serde::{Deserialize, Serialize};
use unisono_types::{Error, ErrorKind, Rank, Result};

use super::socket::Socket;
use crate::UniqueId;
use crate::id::random_bytes;

type Nonce = [u8; 16];

/// After a wrong claim, how long rank 0 waits for the others, so that they hear of it too.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Challenge {
    nonce: Nonce,
    proof: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Claim {
    proof: Vec<u8>,
    rank: Rank,
    ranks: usize,
}

/// The connections of those who proved themselves, and whether they make up the job.
pub(super) struct Admission {
    pub(super) members: Vec<(Rank, Socket)>,
    pub(super) verdict: Result<()>,
}

/// Rank 0's side. It never waits for one connection, so a stranger delays nobody.
pub(super) fn admit(id: &UniqueId, ranks: usize, timeout: Duration) -> Result<Admission> {
    let failed = |cause| Error::system("accept the other ranks", cause);
    let listener = Socket::listen(&id.meeting_name()).map_err(|cause| match cause.kind() {
        io::ErrorKind::AddrInUse => duplicate(0),
        _ => failed(cause),
    })?;
    let mut deadline = Instant::now() + timeout;
    let mut admission = Admission { members: Vec::new(), verdict: Ok(()) };
    let mut visitors: Vec<Visitor> = Vec::new();
    while admission.members.len() + 1 < ranks {
        let sockets = visitors.iter().map(|visitor| &visitor.socket).chain([&listener]);
        let readable = match Socket::readable(sockets, deadline) {
            Err(cause) if cause.kind() == io::ErrorKind::TimedOut => {
                let absent = absent(&admission.members, ranks, timeout);
                admission.verdict = admission.verdict.and(Err(absent));
                break;
            }
            other => other.map_err(failed)?,
        };
        for (mut visitor, readable) in std::mem::take(&mut visitors).into_iter().zip(readable) {
            match if readable { visitor.hear(id, random_bytes()?) } else { Ok(None) } {
                Ok(None) => visitors.push(visitor),
                Ok(Some(claim)) => {
                    let verdict = judge(&claim, ranks, &admission.members);
                    if verdict.is_err() {
                        deadline = deadline.min(Instant::now() + GRACE);
                    }
                    admission.verdict = admission.verdict.and(verdict);
                    admission.members.push((claim.rank, visitor.socket));
                }
                Err(_stranger) => {}
            }
        }
        while let Some(socket) = listener.accept().map_err(failed)? {
            visitors.push(Visitor { socket, nonces: None });
        }
    }
    admission.members.sort_by_key(|&(rank, _)| rank);
    Ok(admission)
}

/// Another rank's side.
pub(super) fn apply(
    id: &UniqueId,
    rank: Rank,
    ranks: usize,
    timeout: Duration,
) -> io::Result<Socket> {
    let deadline = Instant::now() + timeout;
    let mut pause = Duration::from_micros(100);
    let socket = loop {
        if let Some(socket) = Socket::connect(&id.meeting_name())? {
            break socket;
        }
        if Instant::now() >= deadline {
            return Err(io::ErrorKind::TimedOut.into());
        }
        std::thread::sleep(pause);
        pause = (pause * 3 / 2).min(Duration::from_millis(20));
    };
    let nonce: Nonce = random_bytes().map_err(io::Error::other)?;
    socket.send(&nonce, None, deadline)?;
    let (challenge, _) = socket.receive::<Challenge>(deadline)?;
    if id.mac(&[b"host", &nonce, &challenge.nonce]).verify_slice(&challenge.proof).is_err() {
        return Err(io::Error::other("the listener does not hold this job's secret"));
    }
    let proof = id.mac(&[b"guest", &nonce, &challenge.nonce]).finalize().into_bytes().to_vec();
    socket.send(&Claim { proof, rank, ranks }, None, deadline)?;
    Ok(socket)
}

struct Visitor {
    socket: Socket,
    /// The visitor's and ours, once they are exchanged.
    nonces: Option<(Nonce, Nonce)>,
}

impl Visitor {
    /// Takes the message that is waiting, and returns the claim if it was a proven one.
    fn hear(&mut self, id: &UniqueId, nonce: Nonce) -> io::Result<Option<Claim>> {
        let now = Instant::now();
        let Some((theirs, ours)) = self.nonces else {
            let (theirs, _) = self.socket.receive::<Nonce>(now)?;
            let proof = id.mac(&[b"host", &theirs, &nonce]).finalize().into_bytes().to_vec();
            self.socket.send(&Challenge { nonce, proof }, None, now)?;
            self.nonces = Some((theirs, nonce));
            return Ok(None);
        };
        let (claim, _) = self.socket.receive::<Claim>(now)?;
        let proven = id.mac(&[b"guest", &theirs, &ours]).verify_slice(&claim.proof).is_ok();
        if proven { Ok(Some(claim)) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }
}

fn judge(claim: &Claim, ranks: usize, members: &[(Rank, Socket)]) -> Result<()> {
    let Claim { rank, ranks: theirs, .. } = *claim;
    if theirs != ranks {
        let message =
            format!("rank {rank} joined a job of {theirs} ranks, but rank 0 one of {ranks} ranks");
        return Err(Error::new(ErrorKind::Mismatch, message).blaming(rank));
    }
    if members.iter().any(|&(member, _)| member == rank) { Err(duplicate(rank)) } else { Ok(()) }
}

fn duplicate(rank: Rank) -> Error {
    let message = format!(
        "two members joined as rank {rank}; give each its own rank, and each communicator its own id"
    );
    Error::new(ErrorKind::Mismatch, message).blaming(rank)
}

fn absent(members: &[(Rank, Socket)], ranks: usize, timeout: Duration) -> Error {
    let missing: Vec<Rank> =
        (1..ranks).filter(|rank| members.iter().all(|(it, _)| it != rank)).collect();
    let others = match missing.len() {
        1 => String::new(),
        count => format!(" and {} more of the {ranks}", count - 1),
    };
    super::never_joined(missing[0], &others, timeout)
}
