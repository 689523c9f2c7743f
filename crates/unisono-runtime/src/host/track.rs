//! The state of one ordered stream of calls: a rank's collectives, or its sends to one peer, or
//! its receives from one. Tracks make progress independently of each other.

use unisono_transport::{Extent, Outbox, Receiver, Sender, Traffic};
use unisono_types::Rank;

use crate::Route;
use crate::membership::Membership;

/// The mailboxes to and from one peer.
pub(super) struct Link {
    pub(super) peer: Rank,
    pub(super) sender: Sender,
    pub(super) receiver: Receiver,
}

/// Where the data of an inbound message is.
#[derive(Clone, Copy)]
pub(super) enum Arrival {
    /// In the mailbox, at this position.
    Packets(u32),
    /// In the sender's outbox, at this offset of the shared region.
    Staged(usize),
    /// In the sender's buffer, at its address. The extent is that of an allocated buffer.
    Lent(usize, Option<Extent>),
}

/// An [`Arrival`] on the wire. It fits in a message's first line.
pub(super) type Descriptor = [u64; 5];

impl Arrival {
    #[inline]
    pub(super) fn staged(offset: usize) -> Descriptor {
        [0, offset as u64, 0, 0, 0]
    }

    #[inline]
    pub(super) fn lent(address: usize, extent: Option<Extent>) -> Descriptor {
        match extent {
            None => [1, address as u64, 0, 0, 0],
            Some(it) => [2, address as u64, it.offset, it.bytes as u64, it.address as u64],
        }
    }

    #[inline]
    pub(super) fn described_by([kind, at, offset, bytes, address]: Descriptor) -> Self {
        let extent = Extent { offset, bytes: bytes as usize, address: address as usize };
        match kind {
            0 => Self::Staged(at as usize),
            _ => Self::Lent(at as usize, (kind == 2).then_some(extent)),
        }
    }
}

pub(super) struct Track {
    /// The number of the latest call.
    pub(super) sequence: u32,
    /// For each inbound message of the current round.
    pub(super) arrivals: Vec<Arrival>,
    /// By rank for collectives; the only one otherwise.
    links: Vec<Link>,
    outbox: Outbox,
    area: usize,
    /// For each area, the position up to which each of its readers must release messages.
    readers: [Vec<(Rank, u32)>; Outbox::DEPTH],
}

impl Track {
    /// # Safety
    /// At most one for each route, and `membership` must outlive it.
    pub(super) unsafe fn new(membership: &Membership, route: Route) -> Self {
        let (traffic, peers, to) = match route {
            Route::Collective => (Traffic::Collective, 0..membership.ranks(), None),
            Route::SendTo(peer) | Route::RecvFrom(peer) => {
                (Traffic::Pair, peer..peer + 1, Some(peer))
            }
        };
        let link = |peer| {
            // SAFETY: a track of sends uses only the sender, and one of receives the receiver.
            let (sender, receiver) =
                unsafe { membership.region.mailboxes(traffic, membership.rank, peer) };
            Link { peer, sender, receiver }
        };
        Self {
            sequence: 0,
            arrivals: Vec::new(),
            links: peers.map(link).collect(),
            outbox: membership.region.outbox(membership.rank, to),
            area: 0,
            readers: Default::default(),
        }
    }

    /// The link to the rank that the Program calls `peer`.
    #[inline]
    pub(super) fn link(&mut self, peer: Rank) -> &mut Link {
        let last = self.links.len() - 1;
        &mut self.links[peer.min(last)]
    }

    /// The real rank of the Program's `peer`.
    #[inline]
    pub(super) fn rank_of(&self, peer: Rank) -> Rank {
        self.links[peer.min(self.links.len() - 1)].peer
    }

    /// The offset of the current staging area in the shared region.
    #[inline]
    pub(super) fn area_offset(&self) -> usize {
        self.outbox.offset + self.area * self.outbox.area_bytes
    }

    /// A peer that may still be reading the current area from an earlier round.
    #[inline]
    pub(super) fn area_reader(&mut self) -> Option<Rank> {
        while let Some(&(peer, mark)) = self.readers[self.area].last() {
            if !self.link(peer).sender.is_released(mark) {
                return Some(peer);
            }
            self.readers[self.area].pop();
        }
        None
    }

    /// Leaves the current area to `readers` and turns to the next.
    #[inline]
    pub(super) fn rotate_area(&mut self, readers: impl Iterator<Item = Rank>) {
        for peer in readers {
            let mark = self.link(peer).sender.position();
            self.readers[self.area].push((peer, mark));
        }
        self.area = (self.area + 1) % Outbox::DEPTH;
    }
}
