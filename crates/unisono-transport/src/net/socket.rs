//! A stream socket that never blocks.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType, sockopt,
};
use rustix::process::{Resource, Rlimit};
use tokio::io::unix::AsyncFd;

use crate::fork::Uninherited;
use crate::secret::Secret;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// Up to this size, a copy costs less than the kernel's handling of a list of parts.
const JOINED_BYTES: usize = 8 << 10;

pub(crate) struct Socket(Uninherited);

impl Socket {
    pub(super) fn unix() -> io::Result<Self> {
        Self::open(|| {
            rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)
        })
    }

    /// A TCP socket of the family of `address`. Those that it accepts have its options.
    pub(super) fn tcp(address: SocketAddr) -> io::Result<Self> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket =
            Self::open(|| rustix::net::socket_with(family, SocketType::STREAM, FLAGS, None))?;
        sockopt::set_tcp_nodelay(&socket, true)?;
        Ok(socket)
    }

    pub(super) fn accept(&self) -> io::Result<Self> {
        Self::open(|| rustix::net::accept_with(self, FLAGS))
    }

    /// Has the monitor, whose context this must be, watch it.
    pub(super) fn register(self) -> io::Result<AsyncFd<Self>> {
        // SAFETY: it owns its descriptor. Only a forked child replaces that, and has no monitor.
        Ok(unsafe { AsyncFd::register(self)? })
    }

    /// The address of the other end, if it is TCP.
    pub(crate) fn peer_address(&self) -> Option<std::net::IpAddr> {
        let address = SocketAddr::try_from(rustix::net::getpeername(self).ok()??).ok()?;
        Some(address.ip().to_canonical())
    }

    /// Has the kernel break an idle TCP connection whose other end is silent for `limit`.
    pub(crate) fn probe_within(&self, limit: Duration) {
        let period = (limit / 4).clamp(Duration::from_secs(1), Duration::from_secs(3600));
        // A Unix socket refuses these, and needs none.
        let _ = sockopt::set_tcp_keepidle(self, period)
            .and_then(|()| sockopt::set_tcp_keepintvl(self, period))
            .and_then(|()| sockopt::set_socket_keepalive(self, true))
            .and_then(|()| {
                sockopt::set_tcp_user_timeout(self, limit.as_millis().min(1 << 30) as u32)
            });
    }

    /// Keeps NATs and firewalls from forgetting a connection that idles through a checkpoint.
    /// Unlike [`Self::probe_within`], it never breaks one whose reader is merely late.
    pub(crate) fn keep_alive(&self) {
        const PERIOD: Duration = Duration::from_secs(60);
        let _ = sockopt::set_tcp_keepidle(self, PERIOD)
            .and_then(|()| sockopt::set_tcp_keepintvl(self, PERIOD))
            .and_then(|()| sockopt::set_tcp_keepcnt(self, 127))
            .and_then(|()| sockopt::set_socket_keepalive(self, true));
    }

    /// Whether it is sound, and has data that the other end has yet to acknowledge.
    pub(crate) fn is_sending(&self) -> bool {
        self.unacknowledged() > 0 && self.peer_address().is_some()
    }

    /// The bytes that it has taken and the other end has yet to acknowledge.
    pub(crate) fn unacknowledged(&self) -> usize {
        let mut bytes: libc::c_int = 0;
        // SAFETY: that request writes one integer.
        unsafe { libc::ioctl(self.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
        bytes as usize
    }

    /// Whether the kernel has had to send its oldest data again, still with no answer. A reader that
    /// is late closes its window instead.
    pub(crate) fn is_resending(&self) -> bool {
        // SAFETY: it holds only integers.
        let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
        let (into, mut len) = ((&raw mut info).cast(), size_of_val(&info) as libc::socklen_t);
        // SAFETY: the kernel writes at most `len` bytes.
        unsafe {
            libc::getsockopt(self.as_raw_fd(), libc::SOL_TCP, libc::TCP_INFO, into, &mut len)
        };
        info.tcpi_retransmits > 0
    }

    /// Writes what fits, which may be nothing.
    #[inline]
    pub(crate) fn write(&self, [head, rest]: [&[u8]; 2]) -> io::Result<usize> {
        let len = head.len() + rest.len();
        let outcome = if len <= JOINED_BYTES {
            let mut joined = [MaybeUninit::<u8>::uninit(); JOINED_BYTES];
            // SAFETY: both parts fit, and fill what is sent.
            let joined = unsafe {
                let start = joined.as_mut_ptr().cast::<u8>();
                start.copy_from_nonoverlapping(head.as_ptr(), head.len());
                start.add(head.len()).copy_from_nonoverlapping(rest.as_ptr(), rest.len());
                std::slice::from_raw_parts(start, len)
            };
            rustix::net::send(self, joined, SendFlags::NOSIGNAL)
        } else {
            let parts = [head, rest].map(IoSlice::new);
            rustix::net::sendmsg(self, &parts, &mut Default::default(), SendFlags::NOSIGNAL)
        };
        match outcome {
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            outcome => Ok(outcome?),
        }
    }

    /// Reads what is there, which may be nothing. The end of the stream is an error.
    #[inline]
    pub(crate) fn read(&self, [head, rest]: [&mut [u8]; 2]) -> io::Result<usize> {
        let len = head.len() + rest.len();
        let outcome = if len <= JOINED_BYTES {
            let mut joined = [MaybeUninit::<u8>::uninit(); JOINED_BYTES];
            rustix::net::recv(self, &mut joined[..len], RecvFlags::empty()).map(
                |((got, _), bytes)| {
                    let (first, second) = got.split_at(bytes.min(head.len()));
                    head[..first.len()].copy_from_slice(first);
                    rest[..second.len()].copy_from_slice(second);
                    bytes
                },
            )
        } else {
            let parts = &mut [head, rest].map(IoSliceMut::new);
            rustix::net::recvmsg(self, parts, &mut Default::default(), RecvFlags::empty())
                .map(|it| it.bytes)
        };
        match outcome {
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            Ok(0) => Err(hung_up()),
            outcome => Ok(outcome?),
        }
    }

    /// Rank 0 of a large job needs more descriptors than the usual soft limit allows.
    fn open(open: impl Fn() -> rustix::io::Result<OwnedFd>) -> io::Result<Self> {
        let retry = |cause| {
            let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
            if cause != Errno::MFILE {
                return Err(cause);
            }
            let _ =
                rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
            open()
        };
        Ok(Self(Uninherited::new(open().or_else(retry)?)))
    }
}

impl AsFd for Socket {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Socket {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

/// The abstract address of the door that `secret` opens.
pub(super) fn unix_address(secret: &Secret) -> io::Result<SocketAddrUnix> {
    let name = format!("unisono-{}", hex::encode(secret.name()));
    Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
}

pub(super) fn hung_up() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the other end closed the connection")
}

pub(crate) fn is_hang_up(cause: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(cause.kind(), UnexpectedEof | ConnectionReset | BrokenPipe)
}
