//! Control messages on a connection: each is its length in four bytes, and then JSON.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::Socket;
use super::socket::hung_up;

/// The most bytes in the message with which a visitor says what it wants, and in the answer.
pub(crate) const GREETING_LIMIT: usize = 16 << 10;
/// The most descriptors beside one message.
const FILE_LIMIT: usize = 64;

/// A message, and the descriptors that a Unix socket passes beside it.
#[derive(Default)]
pub(crate) struct Frame {
    /// Its length, and then its text.
    pub(crate) bytes: Vec<u8>,
    pub(crate) files: Vec<OwnedFd>,
}

impl Frame {
    const PREFIX: usize = size_of::<u32>();

    pub(crate) fn of(message: &impl Serialize) -> Self {
        let mut bytes = vec![0; Self::PREFIX];
        serde_json::to_writer(&mut bytes, message).expect("our messages are plain data");
        let len = (bytes.len() - Self::PREFIX) as u32;
        bytes[..Self::PREFIX].copy_from_slice(&len.to_le_bytes());
        Self { bytes, files: Vec::new() }
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self) -> io::Result<T> {
        serde_json::from_slice(&self.bytes[Self::PREFIX..])
            .map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
    }
}

/// A connection that the monitor serves.
pub(crate) struct Wire {
    io: AsyncFd<Socket>,
    /// The version of the protocol that the other end speaks, once it has said so.
    pub(crate) version: u8,
}

impl Wire {
    pub(crate) fn new(socket: Socket) -> io::Result<Self> {
        Ok(Self { io: socket.register()?, version: 0 })
    }

    pub(crate) fn socket(&self) -> &Socket {
        self.io.get_ref()
    }

    /// Takes it from the monitor. Nothing has been read ahead.
    pub(crate) fn into_socket(self) -> Socket {
        self.io.into_inner()
    }

    /// Repeats `write` whenever there is room, until it does not ask for more.
    pub(crate) async fn when_writable<T>(
        &self,
        write: impl FnMut(&Socket) -> io::Result<T>,
    ) -> io::Result<T> {
        self.io.async_io(Interest::WRITABLE, write).await
    }

    pub(crate) async fn say(&self, message: &impl Serialize) -> io::Result<()> {
        self.send(&Frame::of(message)).await
    }

    /// Receives a greeting, or the answer to one.
    pub(crate) async fn hear<T: DeserializeOwned>(&self) -> io::Result<T> {
        self.receive(GREETING_LIMIT).await?.parse()
    }

    pub(crate) async fn send(&self, frame: &Frame) -> io::Result<()> {
        self.write_all(&frame.bytes, &frame.files).await
    }

    pub(crate) async fn receive(&self, limit: usize) -> io::Result<Frame> {
        let mut frame = Frame::default();
        let mut prefix = [0; Frame::PREFIX];
        self.read_exact(&mut prefix, &mut frame.files).await?;
        let len = u32::from_le_bytes(prefix) as usize;
        if len > limit {
            let problem = format!("a message of {len} bytes is over the limit of {limit}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
        }
        frame.bytes = vec![0; Frame::PREFIX + len];
        frame.bytes[..Frame::PREFIX].copy_from_slice(&prefix);
        self.read_exact(&mut frame.bytes[Frame::PREFIX..], &mut frame.files).await?;
        Ok(frame)
    }

    pub(crate) async fn write_all(
        &self,
        mut bytes: &[u8],
        mut files: &[OwnedFd],
    ) -> io::Result<()> {
        while !bytes.is_empty() {
            let write = |socket: &Socket| {
                let files: Vec<_> = files.iter().map(AsFd::as_fd).collect();
                let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(FILE_LIMIT))];
                let mut control = SendAncillaryBuffer::new(&mut space);
                if !files.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&files)) {
                    return Err(Errno::TOOMANYREFS.into());
                }
                let parts = [IoSlice::new(bytes)];
                Ok(rustix::net::sendmsg(socket, &parts, &mut control, SendFlags::NOSIGNAL)?)
            };
            (bytes, files) = (&bytes[self.when_writable(write).await?..], &[]);
        }
        Ok(())
    }

    pub(crate) async fn read_exact(
        &self,
        mut room: &mut [u8],
        files: &mut Vec<OwnedFd>,
    ) -> io::Result<()> {
        while !room.is_empty() {
            let read = |socket: &Socket| {
                let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(FILE_LIMIT))];
                let mut control = RecvAncillaryBuffer::new(&mut space);
                let parts = &mut [IoSliceMut::new(room)];
                let received =
                    rustix::net::recvmsg(socket, parts, &mut control, RecvFlags::CMSG_CLOEXEC)?;
                for message in control.drain() {
                    if let RecvAncillaryMessage::ScmRights(passed) = message {
                        files.extend(passed);
                    }
                }
                if received.flags.contains(ReturnFlags::CTRUNC) || files.len() > FILE_LIMIT {
                    return Err(Errno::MFILE.into());
                }
                if received.bytes == 0 { Err(hung_up()) } else { Ok(received.bytes) }
            };
            let got = self.io.async_io(Interest::READABLE, read).await?;
            room = &mut room[got..];
        }
        Ok(())
    }
}
