//! The messages that tell a peer where to read a tile, or where it may write one.

use unisono_transport::Extent;
use unisono_types::Result;

use super::binding::{Envelope, base};
use super::cursor::Task;
use super::delivery::{Delivery, Offer};
use super::track::{Link, Owner};

/// A kind, an address or offset, and the extent of an allocated buffer. It fits in a message's
/// first line.
type Descriptor = [u64; 5];
const STAGED: u64 = 0;
const ON_HEAP: u64 = 1;
const ALLOCATED: u64 = 2;
/// It comes ahead of the descriptor that the receiver waits for.
const OFFERED: u64 = 3;
const FILLED: u64 = 4;

fn within(extent: Extent, kind: u64, address: u64) -> Descriptor {
    [kind, address, extent.offset, extent.bytes as u64, extent.address as u64]
}

impl Task<'_> {
    /// # Safety
    /// The round must have reserved its room.
    #[inline]
    pub(super) unsafe fn send_address(&mut self, to: &Envelope) {
        let address = self.track.address(to.at).addr() as u64;
        let descriptor = if self.track.offers[to.link].theirs == Offer::Filled {
            [FILLED, 0, 0, 0, 0]
        } else if to.at.base == base::AREA {
            [STAGED, (self.track.area_offset() + to.at.offset) as u64, 0, 0, 0]
        } else {
            let extent = self.arguments.extents[to.at.base];
            extent.map_or([ON_HEAP, address, 0, 0, 0], |it| within(it, ALLOCATED, address))
        };
        // SAFETY: the caller has reserved room, and that is the descriptor's size.
        unsafe { self.post(to, descriptor.as_ptr().cast(), size_of::<Descriptor>()) };
    }

    /// # Safety
    /// The round must have reserved its room.
    pub(super) unsafe fn send_offer(&mut self, to: &Envelope, len: usize) {
        if let Some(extent) = self.expose(to.link, to.at, len) {
            let descriptor = within(extent, OFFERED, self.track.address(to.at).addr() as u64);
            // SAFETY: the caller has reserved room, and that is the descriptor's size.
            unsafe { self.post(to, descriptor.as_ptr().cast(), size_of::<Descriptor>()) };
        }
    }

    #[inline]
    pub(super) fn receive_address(&mut self, from: &Envelope, polls: u32) -> Result<bool> {
        let mut descriptor = Descriptor::default();
        // SAFETY: it is as long as the payload.
        if !unsafe {
            self.receive(from, descriptor.as_mut_ptr().cast(), size_of::<Descriptor>(), polls)?
        } {
            return Ok(false);
        }
        let [kind, at, offset, bytes, address] = descriptor;
        let extent = Extent { offset, bytes: bytes as usize, address: address as usize };
        if kind == OFFERED {
            self.note_offer(from.link, extent, at as usize)?;
            return self.receive_address(from, polls);
        }
        let (membership, at, Link { peer, seat, .. }) =
            (self.membership, at as usize, &self.track.links[from.link]);
        let (peer, seat) = (*peer, *seat);
        self.track.bases[from.at.base] = match kind {
            STAGED => (membership.region.at(at).as_ptr().expose_provenance(), Owner::Ours),
            FILLED => (0, Owner::Delivered),
            _ if membership.is_thread[seat] => (at, Owner::Lender),
            ON_HEAP => (at, Owner::Process(peer)),
            _ => {
                let mapped = self.track.peer_heaps.translate(&membership.region, extent, at);
                let mapped =
                    mapped.map_err(|error| membership.break_down(self.cursor.call, error))?;
                (mapped.expose_provenance(), Owner::Lender)
            }
        };
        Ok(true)
    }

    #[inline(never)]
    fn note_offer(&mut self, link: usize, extent: Extent, mut at: usize) -> Result<()> {
        let membership = self.membership;
        if self.plan.binding.delivery == Delivery::None {
            return Ok(());
        }
        if !membership.is_thread[self.track.links[link].seat] {
            let mapped = self.track.peer_heaps.translate_mut(&membership.region, extent, at);
            let mapped = mapped.map_err(|error| membership.break_down(self.cursor.call, error))?;
            at = mapped.expose_provenance();
        }
        self.track.offers[link].theirs = Offer::Open(at);
        Ok(())
    }
}
