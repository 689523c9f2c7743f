//! Both ends of a connection prove that they hold a door's secret, without showing it.
//!
//! ```text
//! visitor → "UNISONO", version, the door's name, nonce
//!         ← version, nonce, HMAC("host", all so far)
//! visitor → HMAC("guest", the same)
//! ```
//!
//! This much is the same in every version, so that ranks can tell each other that theirs differ.

use std::io;

use hmac::Mac;
use rustix::net::sockopt;

use super::Wire;
use crate::secret::{Name, Secret, random_bytes};

/// The version of all that follows the handshake, on control and data connections.
pub(crate) const WIRE_VERSION: u8 = 1;

const MAGIC: &[u8; 7] = b"UNISONO";
const NAME_AT: usize = MAGIC.len() + 1;
const NONCE: usize = 16;
const PROOF: usize = 32;

/// What a visitor says first.
pub(super) struct Knock([u8; NAME_AT + size_of::<Name>() + NONCE]);

impl Knock {
    pub(super) async fn hear(wire: &Wire) -> io::Result<Self> {
        let knock = Self(read(wire).await?);
        if knock.0.starts_with(MAGIC) {
            Ok(knock)
        } else {
            Err(refusal("it does not speak our protocol"))
        }
    }

    pub(super) fn door(&self) -> &[u8] {
        &self.0[NAME_AT..][..size_of::<Name>()]
    }

    /// The listener's side.
    pub(super) async fn answer(self, mut wire: Wire, secret: &Secret) -> io::Result<Wire> {
        check_user(&wire, secret)?;
        let challenge = [&[WIRE_VERSION], &nonce()?[..]].concat();
        let proof = secret.mac(&[b"host", &self.0, &challenge]).finalize().into_bytes();
        wire.write_all(&[&challenge, &proof[..]].concat(), &[]).await?;
        let theirs = read::<PROOF>(&wire).await?;
        verify(secret, &[b"guest", &self.0, &challenge], &theirs)?;
        wire.version = self.0[MAGIC.len()];
        Ok(wire)
    }
}

/// Tells a visitor that the door it asked for is not here, which no other failure can be taken for.
pub(super) async fn turn_away(wire: &Wire) -> io::Result<()> {
    wire.write_all(&[0; 1 + NONCE + PROOF], &[]).await
}

/// The visitor's side. A door that is not there is a refused connection.
pub(super) async fn knock(mut wire: Wire, secret: &Secret) -> io::Result<Wire> {
    check_user(&wire, secret)?;
    let knock = [&MAGIC[..], &[WIRE_VERSION], &secret.name(), &nonce()?].concat();
    wire.write_all(&knock, &[]).await?;
    let answer = read::<{ 1 + NONCE + PROOF }>(&wire).await?;
    if answer == [0; _] {
        let problem = "the process there is not part of this job, or has another UNISONO_SECRET";
        return Err(io::Error::new(io::ErrorKind::ConnectionRefused, problem));
    }
    let (challenge, theirs) = answer.split_at(1 + NONCE);
    verify(secret, &[b"host", &knock, challenge], theirs)?;
    let proof = secret.mac(&[b"guest", &knock, challenge]).finalize().into_bytes();
    wire.write_all(&proof, &[]).await?;
    wire.version = challenge[0];
    Ok(wire)
}

fn verify(secret: &Secret, parts: &[&[u8]], proof: &[u8]) -> io::Result<()> {
    secret.mac(parts).verify_slice(proof).map_err(|_| refusal("it does not hold this job's secret"))
}

fn check_user(wire: &Wire, secret: &Secret) -> io::Result<()> {
    let is_stranger = secret.is_guessable
        && wire.socket().peer_address().is_none()
        && sockopt::socket_peercred(wire.socket())
            .is_ok_and(|it| it.uid != rustix::process::geteuid());
    if is_stranger {
        Err(refusal("it is another user's process, and the job has no secret"))
    } else {
        Ok(())
    }
}

async fn read<const N: usize>(wire: &Wire) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    wire.read_exact(&mut bytes, &mut Vec::new()).await.map(|()| bytes)
}

fn nonce() -> io::Result<[u8; NONCE]> {
    random_bytes().map_err(io::Error::other)
}

fn refusal(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, problem)
}

#[cfg(all(test, not(unisono_loom)))]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::Monitor;
    use crate::mutation::{flip, fuzz};
    use crate::net::socket::unix_address;
    use crate::net::{Door, Socket};

    /// Visits with `knock` and a proof that `prove` makes of the challenge. Returns the version that
    /// the tenant was told, if it was let in.
    fn visit(secret: &Secret, knock: Vec<u8>, prove: impl FnOnce(&[u8]) -> Vec<u8>) -> Option<u8> {
        let (monitor, (admit, admitted)) = (Monitor::get().unwrap(), mpsc::channel());
        let receive = move |wire: Wire| admit.send(wire.version).unwrap();
        let _door = Door::open(&monitor, secret.clone(), receive).unwrap();
        let socket = Socket::unix().unwrap();
        rustix::net::connect(&socket, &unix_address(secret).unwrap()).unwrap();
        let (wire, answer) = monitor.run(async move {
            let wire = Wire::new(socket).unwrap();
            wire.write_all(&knock, &[]).await.unwrap();
            let answer = read::<{ 1 + NONCE + PROOF }>(&wire).await;
            (wire, answer)
        });
        let proof = prove(&answer.ok()?[..1 + NONCE]);
        // Either way the other end hangs up.
        monitor.run(async move {
            wire.write_all(&proof, &[]).await.unwrap();
            read::<1>(&wire).await.unwrap_err()
        });
        admitted.try_recv().ok()
    }

    fn knock_of(secret: &Secret, version: u8) -> Vec<u8> {
        [&MAGIC[..], &[version], &secret.name(), &[7; NONCE]].concat()
    }

    fn proof(secret: &Secret, knock: &[u8], challenge: &[u8]) -> Vec<u8> {
        secret.mac(&[b"guest", knock, challenge]).finalize().into_bytes().to_vec()
    }

    #[test]
    fn only_a_fresh_proof_of_the_secret_admits_and_any_version_is_passed_on() {
        let [secret, other] = [(); 2].map(|()| Secret::random().unwrap());
        let (knock, mut recorded) = (knock_of(&secret, 9), Vec::new());
        let record = |challenge: &[u8]| {
            recorded = proof(&secret, &knock, challenge);
            recorded.clone()
        };
        assert_eq!(visit(&secret, knock.clone(), record), Some(9));
        assert_eq!(visit(&secret, knock.clone(), |_| recorded), None);
        assert_eq!(visit(&secret, knock.clone(), |it| proof(&other, &knock, it)), None);
    }

    #[test]
    fn no_damaged_handshake_admits() {
        fuzz(|dice| {
            let secret = Secret::random().unwrap();
            let (knock, is_in_knock) = (knock_of(&secret, WIRE_VERSION), dice.bool());
            let mut sent = knock.clone();
            if is_in_knock {
                flip(&mut sent, dice);
            }
            let prove = |challenge: &[u8]| {
                let mut proof = proof(&secret, &knock, challenge);
                if !is_in_knock {
                    flip(&mut proof, dice);
                }
                proof
            };
            assert_eq!(visit(&secret, sent, prove), None);
        });
    }
}
