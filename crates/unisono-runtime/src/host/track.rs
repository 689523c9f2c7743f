//! The state of one ordered stream of calls: a rank's collectives, or its sends to one peer, or
//! its receives from one. Tracks make progress independently of each other.

use unisono_transport::{Outbox, PeerHeaps, Plane, Port, Receiver, Sender, Traffic};
use unisono_types::{Fingerprint, Rank};

use super::binding::{At, Binding, Envelope, base};
use super::delivery::Offers;
use super::gpu_moves::Pinned;
use super::mover::Lines;
use super::staging::StagingStyle;
use super::tiles::Tiles;
use crate::Route;
use crate::membership::Membership;

/// How many of peers' buffers stay mapped for collectives, and again for all receives together.
/// Linux allows a process 65,530 mappings.
const KEPT_MAPPINGS: usize = 4096;

/// The mailboxes to and from one peer.
pub(super) struct Link {
    pub(super) peer: Rank,
    pub(super) seat: usize,
    pub(super) sender: Sender,
    pub(super) receiver: Receiver,
}

impl Link {
    /// # Safety
    /// There must be room, and `payload` must be readable for `bytes`.
    #[inline(always)]
    pub(super) unsafe fn post(
        &mut self,
        to: &Envelope,
        call: Fingerprint,
        payload: *const u8,
        bytes: usize,
    ) {
        let call = Fingerprint { count: to.count, ..call };
        // SAFETY: the caller's contract.
        unsafe { self.sender.post(call, self.receiver.released(), payload, bytes) };
    }

    /// Copies out the next message's payload, if it comes within `polls` looks after the first. A
    /// message of another call is left where it is, and its fingerprint returned.
    ///
    /// # Safety
    /// `to` must be writable for `bytes`, the payload of `call`'s message.
    #[inline(always)]
    pub(super) unsafe fn receive(
        &mut self,
        from: &Envelope,
        call: Fingerprint,
        to: *mut u8,
        bytes: usize,
        mut polls: u32,
    ) -> Result<bool, Fingerprint> {
        loop {
            if let Some((theirs, released)) = self.receiver.peek(bytes) {
                if theirs != (Fingerprint { count: from.count, ..call }) {
                    return Err(theirs);
                }
                // SAFETY: equal fingerprints mean equal lengths.
                if unsafe { self.receiver.take(to, bytes) } {
                    self.sender.note_released(released);
                    return Ok(true);
                }
            }
            if polls == 0 {
                return Ok(false);
            }
            polls -= 1;
            std::hint::spin_loop();
        }
    }
}

#[inline(always)]
pub(super) fn fetch_ahead(links: &[Link], messages: &[(usize, usize)]) {
    messages.iter().for_each(|&(link, bytes)| links[link].receiver.fetch_ahead(bytes));
}

/// Whose memory a base points into.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// This rank's, or the library's.
    Ours,
    /// A peer's buffer that can be read here.
    Lender,
    /// The heap of this rank's process, which takes a system call to read.
    Process(Rank),
    /// There is none: the peer has written the tile to where it would be copied.
    Delivered,
}

pub(super) struct Track {
    /// The number of the latest call.
    pub(super) sequence: u32,
    /// How many calls have used its codecs' memory before, if it has any.
    pub(super) age: u64,
    pub(super) plane: Plane,
    /// By seat for collectives; the only one otherwise, unless the peer is on another host.
    pub(super) links: Vec<Link>,
    pub(super) peer_heaps: PeerHeaps,
    /// One for each link.
    pub(super) offers: Vec<Offers>,
    /// By rank for collectives, each made on first use; the only one otherwise.
    ports: Vec<Option<Box<Port>>>,
    route: Route,
    /// Takes the place of `landing` for a GPU.
    pub(super) pinned_landing: Option<Pinned>,
    pub(super) tiles: Tiles,
    /// It has its name on the timeline.
    pub(super) is_named: bool,
    /// The current round's address for each of [`base`], and whose it is.
    pub(super) bases: Vec<(usize, Owner)>,
    pub(super) style: StagingStyle,
    landing: Lines,
    outbox: Outbox,
    area: usize,
    /// For each area, the position up to which each of its readers must release messages.
    readers: [Vec<(usize, u32)>; Outbox::DEPTH],
}

impl Track {
    /// # Safety
    /// At most one for each plane and route, and `membership` must outlive it.
    pub(super) unsafe fn new(membership: &Membership, plane: Plane, route: Route) -> Self {
        let (traffic, seats, to) = match route {
            Route::Collective => (Traffic::Collective, 0..membership.neighbours().len(), None),
            Route::SendTo(peer) | Route::RecvFrom(peer) if membership.is_remote(peer) => {
                (Traffic::Pair, 0..0, None)
            }
            Route::SendTo(peer) | Route::RecvFrom(peer) => {
                let seat = membership.hosts.seat_of(peer);
                (Traffic::Pair, seat..seat + 1, Some(seat))
            }
        };
        let link = |seat| {
            // SAFETY: a track of sends uses only the sender, and one of receives the receiver.
            let (sender, receiver) =
                unsafe { membership.region.mailboxes(plane, traffic, membership.seat, seat) };
            Link { peer: membership.neighbours()[seat], seat, sender, receiver }
        };
        Self {
            sequence: Fingerprint::BEFORE_FIRST,
            age: 0,
            plane,
            peer_heaps: PeerHeaps::new(match traffic {
                Traffic::Collective => KEPT_MAPPINGS,
                Traffic::Pair => (KEPT_MAPPINGS / membership.neighbours().len()).max(16),
            }),
            offers: vec![Offers::default(); seats.len()],
            links: seats.map(link).collect(),
            ports: Vec::new(),
            route,
            pinned_landing: None,
            tiles: Tiles::default(),
            is_named: false,
            bases: Vec::new(),
            style: StagingStyle::new(unisono_compute::is_amd()),
            landing: Lines::default(),
            outbox: membership.region.outbox(plane, membership.seat, to),
            area: 0,
            readers: Default::default(),
        }
    }

    /// Makes room for a call on these buffers, and gives it its number.
    #[inline(always)]
    pub(super) fn begin(&mut self, binding: &Binding, buffers: [usize; 2]) -> u32 {
        if self.bases.len() < binding.bases {
            self.bases.resize(binding.bases, (0, Owner::Ours));
        }
        self.bases[base::LANDING].0 = match self.pinned_landing {
            Some(pinned) => pinned.host,
            None => self.landing.at_least(binding.landing_bytes).expose_provenance(),
        };
        self.bases[base::BUFFERS[0]].0 = buffers[0];
        self.bases[base::BUFFERS[1]].0 = buffers[1];
        self.sequence = self.sequence.wrapping_add(1);
        self.sequence
    }

    /// The port at `index`, which is made if this is its first use.
    pub(super) fn open_port(&mut self, membership: &Membership, index: usize) -> &mut Port {
        if self.ports.len() <= index {
            self.ports.resize_with(index + 1, || None);
        }
        self.ports[index].get_or_insert_with(|| {
            let (peer, sender) = match self.route {
                Route::Collective => (index, None),
                Route::SendTo(peer) => (peer, Some(membership.rank)),
                Route::RecvFrom(peer) => (peer, Some(peer)),
            };
            Box::new(Port::new(
                &membership.endpoint,
                peer,
                self.plane,
                sender,
                membership.terms.streams,
            ))
        })
    }

    #[inline]
    pub(super) fn port(&self, index: usize) -> &Port {
        self.ports[index].as_ref().expect("a call opens its ports when it begins")
    }

    #[inline]
    pub(super) fn port_mut(&mut self, index: usize) -> &mut Port {
        self.ports[index].as_mut().expect("a call opens its ports when it begins")
    }

    #[inline]
    pub(super) fn address(&self, at: At) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.bases[at.base].0.wrapping_add(at.offset))
    }

    /// The offset of the current staging area in the shared region.
    #[inline]
    pub(super) fn area_offset(&self) -> usize {
        self.outbox.offset + self.area * self.outbox.area_bytes
    }

    /// A link whose peer may still be reading the current area from an earlier round.
    #[inline]
    pub(super) fn area_reader(&mut self) -> Option<usize> {
        while let Some(&(link, mark)) = self.readers[self.area].last() {
            if !self.links[link].sender.is_released(mark) {
                return Some(link);
            }
            self.readers[self.area].pop();
        }
        None
    }

    /// Leaves the current area to the peers of these links, and turns to the next.
    #[inline]
    pub(super) fn rotate_area(&mut self, links: &[usize]) {
        self.readers[self.area]
            .extend(links.iter().map(|&link| (link, self.links[link].sender.position())));
        self.area = (self.area + 1) % Outbox::DEPTH;
    }
}
