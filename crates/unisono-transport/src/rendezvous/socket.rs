//! Whole messages, each with at most one file descriptor, over a Unix socket that has no file.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MESSAGE_LIMIT: usize = 16 << 10;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub(super) struct Socket(OwnedFd);

impl Socket {
    pub(super) fn listen(name: &str) -> io::Result<Self> {
        let socket = Self::new()?;
        rustix::net::bind(&socket.0, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
        rustix::net::listen(&socket.0, 4096)?;
        Ok(socket)
    }

    /// `None` if nobody listens yet.
    pub(super) fn connect(name: &str) -> io::Result<Option<Self>> {
        let socket = Self::new()?;
        match rustix::net::connect(&socket.0, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)
        {
            Ok(()) => Ok(Some(socket)),
            Err(Errno::CONNREFUSED | Errno::AGAIN | Errno::INTR) => Ok(None),
            Err(cause) => Err(cause.into()),
        }
    }

    /// `None` if nobody is waiting.
    pub(super) fn accept(&self) -> io::Result<Option<Self>> {
        match rustix::net::accept_with(&self.0, FLAGS) {
            Ok(socket) => Ok(Some(Self(socket))),
            Err(Errno::AGAIN | Errno::CONNABORTED | Errno::INTR) => Ok(None),
            Err(cause) => Err(cause.into()),
        }
    }

    pub(super) fn send(
        &self,
        message: &impl Serialize,
        file: Option<BorrowedFd<'_>>,
        deadline: Instant,
    ) -> io::Result<()> {
        let bytes = serde_json::to_vec(message)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        self.retry(PollFlags::OUT, deadline, || {
            rustix::net::sendmsg(
                &self.0,
                &[IoSlice::new(&bytes)],
                &mut control,
                SendFlags::NOSIGNAL,
            )
        })?;
        Ok(())
    }

    pub(super) fn receive<T: DeserializeOwned>(
        &self,
        deadline: Instant,
    ) -> io::Result<(T, Option<OwnedFd>)> {
        let mut bytes = [0; MESSAGE_LIMIT];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = self.retry(PollFlags::IN, deadline, || {
            let parts = &mut [IoSliceMut::new(&mut bytes)];
            rustix::net::recvmsg(&self.0, parts, &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        if received.bytes == 0 {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        if received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(Errno::MFILE.into());
        }
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        Ok((serde_json::from_slice(&bytes[..received.bytes])?, file))
    }

    /// Waits until any of `sockets` has something to read, and says which have.
    pub(super) fn readable<'a>(
        sockets: impl Iterator<Item = &'a Self>,
        deadline: Instant,
    ) -> io::Result<Vec<bool>> {
        let mut polled: Vec<_> =
            sockets.map(|it| PollFd::from_borrowed_fd(it.0.as_fd(), PollFlags::IN)).collect();
        poll_until(&mut polled, deadline)?;
        Ok(polled.iter().map(|socket| !socket.revents().is_empty()).collect())
    }

    fn new() -> io::Result<Self> {
        Ok(Self(rustix::net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?))
    }

    fn retry<T>(
        &self,
        ready: PollFlags,
        deadline: Instant,
        mut attempt: impl FnMut() -> rustix::io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match attempt() {
                Err(Errno::AGAIN | Errno::INTR) => {
                    poll_until(&mut [PollFd::new(&self.0, ready)], deadline)?
                }
                outcome => return Ok(outcome?),
            }
        }
    }
}

fn poll_until(sockets: &mut [PollFd<'_>], deadline: Instant) -> io::Result<()> {
    let left = deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
    match rustix::event::poll(sockets, Timespec::try_from(left).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(cause) => Err(cause.into()),
    }
}
