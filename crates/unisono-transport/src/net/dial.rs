//! Finds a door: tries all of a process's addresses, and keeps the one whose handshake succeeds.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;
use std::{fmt, io};

use rustix::io::Errno;
use rustix::net::sockopt;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::socket::unix_address;
use super::{Contact, Socket, Wire, handshake, is_hang_up, is_own};
use crate::secret::Secret;

/// The head start of each address over the next, which is all that a dead end costs.
const HEAD_START: Duration = Duration::from_millis(30);

/// Why a door was not found.
#[derive(Clone, Debug)]
pub(crate) struct Unreached {
    tried: String,
    /// Its host answered, and has no such door.
    pub(crate) is_absent: bool,
    /// Every way ended in an error of its own, rather than in silence.
    pub(crate) is_hopeless: bool,
    /// Something that may have been its host has refused or hung up.
    pub(crate) is_rebuffed: bool,
}

impl Unreached {
    pub(crate) fn because(place: impl fmt::Display, cause: &io::Error) -> Self {
        let is_absent = cause.kind() == io::ErrorKind::ConnectionRefused;
        Self {
            tried: format!("{place} ({cause})"),
            is_absent,
            is_hopeless: is_absent,
            is_rebuffed: is_absent || is_hang_up(cause),
        }
    }
}

impl fmt::Display for Unreached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tried {}", self.tried)
    }
}

/// Looks for the door on this host.
pub(crate) async fn dial_locally(secret: &Secret, limit: Duration) -> Result<Wire, Unreached> {
    let connect = async {
        let socket = Socket::unix()?;
        rustix::net::connect(&socket, &unix_address(secret)?)?;
        handshake::knock(Wire::new(socket)?, secret).await
    };
    let outcome = tokio::time::timeout(limit, connect).await.unwrap_or_else(|_| Err(silence()));
    outcome.map_err(|cause| Unreached::because("a Unix socket of this host", &cause))
}

/// Looks for the door over TCP, and says at which of its addresses it was. `trusted` has led to
/// its host before, so an answer from there is final.
pub(crate) async fn dial(
    secret: &Secret,
    contact: &Contact,
    trusted: Option<IpAddr>,
    limit: Duration,
) -> Result<(Wire, IpAddr), Unreached> {
    let Contact { port, addresses, .. } = contact.clone().preferring(trusted);
    let deadline = Instant::now() + limit;
    let mut causes: Vec<Option<io::Error>> = addresses.iter().map(|_| None).collect();
    let (mut attempts, mut untried) = (JoinSet::new(), addresses.iter().copied().enumerate());
    let is_refusal = |it: &io::Error| it.kind() == io::ErrorKind::ConnectionRefused;
    let mut is_absent = false;
    while !is_absent && Instant::now() < deadline {
        let mut until = deadline;
        if let Some((index, address)) = untried.next() {
            let route = if is_own(address) && !address.is_loopback() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                address
            };
            let secret = secret.clone();
            attempts
                .spawn(async move { (index, connect(None, (route, port).into(), &secret).await) });
            until = until.min(Instant::now() + HEAD_START);
        }
        match timeout_at(until, attempts.join_next()).await {
            Ok(Some(Ok((index, Ok(wire))))) => return Ok((wire, addresses[index])),
            Ok(Some(Ok((index, Err(cause))))) => {
                is_absent = trusted == Some(addresses[index]) && is_refusal(&cause);
                causes[index] = Some(cause);
            }
            Ok(None) => break,
            Ok(Some(Err(_))) | Err(_) => {}
        }
    }
    is_absent |= causes.iter().all(|cause| cause.as_ref().is_some_and(is_refusal));
    let is_final = |it: &io::Error| it.kind() != io::ErrorKind::TimedOut && !is_hang_up(it);
    let is_rebuff = |it: &io::Error| is_hang_up(it) || (trusted.is_none() && is_refusal(it));
    let is_rebuffed = causes.iter().flatten().any(is_rebuff);
    let is_hopeless = is_absent || causes.iter().all(|cause| cause.as_ref().is_some_and(is_final));
    let describe = |(&address, cause): (&IpAddr, Option<io::Error>)| {
        format!("{} ({})", SocketAddr::new(address, port), cause.unwrap_or_else(silence))
    };
    let tried = addresses.iter().zip(causes).map(describe).collect::<Vec<_>>().join(", ");
    Err(Unreached { tried, is_absent, is_hopeless, is_rebuffed })
}

/// Looks for the door from one address of this host at one of its own.
pub(crate) async fn dial_along(
    secret: &Secret,
    [from, mut to]: [SocketAddr; 2],
    port: u16,
) -> io::Result<Wire> {
    to.set_port(port);
    connect(Some(from), to, secret).await
}

async fn connect(
    from: Option<SocketAddr>,
    address: SocketAddr,
    secret: &Secret,
) -> io::Result<Wire> {
    let socket = Socket::tcp(address)?;
    if let Some(from) = from {
        rustix::net::bind(&socket, &from)?;
    }
    match rustix::net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(cause) => return Err(cause.into()),
    }
    let wire = Wire::new(socket)?;
    wire.when_writable(|socket| Ok(sockopt::socket_error(socket)??)).await?;
    // With nobody listening on a port of this host, TCP can connect a socket to itself.
    if SocketAddr::try_from(rustix::net::getsockname(wire.socket())?)? == address {
        return Err(Errno::CONNREFUSED.into());
    }
    handshake::knock(wire, secret).await
}

fn silence() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "no answer")
}
