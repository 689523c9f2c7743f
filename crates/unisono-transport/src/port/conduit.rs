//! What carries a lane: a stream of bytes that never blocks, whichever network it is on.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::{fmt, io};

use crate::net::Socket;
use crate::rdma::Loan;
use crate::{Watchlist, plugin, rdma};

pub(crate) enum Conduit {
    /// The monitor looks at it too.
    Tcp(Arc<Socket>),
    /// With the number of the pair of NICs that it joins.
    Rdma(Box<rdma::Stream>, u8),
    Plugin(Box<plugin::Stream>, u8),
}

/// What one end of a lane does. Buffers are set aside only for that.
#[derive(Clone, Copy)]
pub(crate) struct Directions {
    pub(crate) sends: bool,
    pub(crate) receives: bool,
}

impl Conduit {
    /// Takes what fits, which may be nothing.
    #[inline]
    pub(super) fn write(&mut self, parts: [&[u8]; 2]) -> io::Result<usize> {
        match self {
            Self::Tcp(socket) => socket.write(parts),
            Self::Rdma(stream, _) => stream.write(parts),
            Self::Plugin(stream, _) => stream.write(parts),
        }
    }

    /// Reads what is there, which may be nothing. An error comes only after all that has arrived.
    #[inline]
    pub(super) fn read(&mut self, parts: [&mut [u8]; 2]) -> io::Result<usize> {
        match self {
            Self::Tcp(socket) => socket.read(parts),
            Self::Rdma(stream, _) => stream.read(parts),
            Self::Plugin(stream, _) => stream.read(parts),
        }
    }

    /// `bytes`, if they are worth sending in place and can be.
    #[inline]
    pub(super) fn borrow(&self, bytes: &[u8]) -> Option<Loan> {
        if let Self::Rdma(stream, _) = self { stream.borrow(bytes) } else { None }
    }

    /// Takes what fits of what it has borrowed, and says whether that was all.
    pub(super) fn write_loan(&mut self, loan: &mut Loan) -> io::Result<bool> {
        let Self::Rdma(stream, _) = self else { unreachable!("no other borrows") };
        stream.write_loan(loan)
    }

    /// Learns which writes have arrived. Fails if the others never will.
    pub(super) fn poll(&mut self) -> io::Result<()> {
        match self {
            Self::Tcp(_) => Ok(()),
            Self::Rdma(stream, _) => stream.poll(),
            Self::Plugin(stream, _) => stream.poll(),
        }
    }

    /// Bytes that it has taken, and that would be lost if this process ended.
    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        match self {
            Self::Tcp(_) => 0,
            Self::Rdma(stream, _) => stream.in_flight(),
            Self::Plugin(stream, _) => stream.in_flight(),
        }
    }

    /// Bytes that the kernel has yet to deliver.
    pub(super) fn in_kernel(&self) -> usize {
        if let Self::Tcp(socket) = self { socket.unacknowledged() } else { 0 }
    }

    pub(super) fn has_data(&mut self) -> bool {
        match self {
            Self::Tcp(socket) => rustix::io::ioctl_fionread(&*socket).is_ok_and(|bytes| bytes > 0),
            Self::Rdma(stream, _) => stream.has_data(),
            Self::Plugin(stream, _) => stream.has_data(),
        }
    }

    pub(super) fn watch(&self, list: &mut Watchlist, reads: bool, writes: bool) {
        match self {
            Self::Tcp(socket) => list.socket(socket.as_fd(), reads, writes),
            Self::Rdma(stream, _) => stream.watch(list),
            Self::Plugin(stream, _) => stream.watch(list),
        }
    }
}

impl fmt::Display for Conduit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(socket) => match socket.peer_address() {
                Some(address) => write!(f, "TCP to {address}"),
                None => f.write_str("TCP"),
            },
            Self::Rdma(stream, _) => write!(f, "RDMA on {}", stream.name()),
            Self::Plugin(..) => f.write_str("the plugin"),
        }
    }
}

/// Copies as much as both sides have, takes that off their fronts, and says how much it was.
pub(crate) fn transfer(from: &mut [&[u8]], to: &mut [&mut [u8]]) -> usize {
    let mut total = 0;
    for source in from {
        for target in &mut *to {
            let len = source.len().min(target.len());
            let (filled, rest) = std::mem::take(target).split_at_mut(len);
            filled.copy_from_slice(&source[..len]);
            (*source, *target, total) = (&source[len..], rest, total + len);
        }
    }
    total
}
