//! The messages that tell a peer where to read a tile.

use unisono_transport::Extent;
use unisono_types::Result;

use super::binding::{Envelope, base};
use super::cursor::Task;
use super::track::{Link, Owner};

/// A kind, an address or offset, and the extent of an allocated buffer. It fits in a message's
/// first line.
pub(super) type Descriptor = [u64; 5];
const STAGED: u64 = 0;
const ON_HEAP: u64 = 1;
const ALLOCATED: u64 = 2;

impl Task<'_> {
    #[inline]
    pub(super) fn describe(&self, to: &Envelope) -> Descriptor {
        if to.at.base == base::AREA {
            return [STAGED, (self.track.area_offset() + to.at.offset) as u64, 0, 0, 0];
        }
        let address = self.track.address(to.at).addr() as u64;
        match self.arguments.extents[to.at.base] {
            None => [ON_HEAP, address, 0, 0, 0],
            Some(it) => [ALLOCATED, address, it.offset, it.bytes as u64, it.address as u64],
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
        let (membership, at, Link { peer, seat, .. }) =
            (self.membership, at as usize, &self.track.links[from.link]);
        let (peer, seat) = (*peer, *seat);
        self.track.bases[from.at.base] = match kind {
            STAGED => (membership.region.at(at).as_ptr().expose_provenance(), Owner::Ours),
            _ if membership.is_thread[seat] => (at, Owner::Lender),
            ON_HEAP => (at, Owner::Process(peer)),
            _ => {
                let extent = Extent { offset, bytes: bytes as usize, address: address as usize };
                let mapped = self.workspace.peer_heaps.translate(&membership.region, extent, at);
                let mapped =
                    mapped.map_err(|error| membership.break_down(self.cursor.call, error))?;
                (mapped.expose_provenance(), Owner::Lender)
            }
        };
        Ok(true)
    }
}
