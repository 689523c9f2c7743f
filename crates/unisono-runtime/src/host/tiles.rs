//! Keeps a GPU's messages to and from other hosts in its own memory.
//!
//! Such a message has a place in [`base::TILES`]. Whenever it can, it uses a tile in GPU memory
//! instead, and otherwise that place stages it. So nothing ever waits for a tile.

use std::sync::Arc;

use unisono_transport::{Arrival, GpuPool, GpuTile};
use unisono_types::Fingerprint;

use super::binding::{At, BoundMove, Envelope, base};
use super::track::Track;

/// The tiles of a track's current move.
#[derive(Default)]
pub(super) struct Tiles {
    /// Its sources, by their places.
    arrived: Vec<(At, u64)>,
    /// Its targets, once for each port that has yet to send one.
    outgoing: Vec<(At, usize, GpuTile)>,
}

impl Tiles {
    /// The device address that takes the place of `at`.
    pub(super) fn address(&self, at: At) -> Option<u64> {
        let source = self.arrived.iter().find(|it| it.0 == at).map(|it| it.1);
        source.or_else(|| self.outgoing.iter().find(|it| it.0 == at).map(|it| it.2.address()))
    }

    /// Follows the posting of the move. Its sources stay until their ports' next receives, which
    /// wait for the GPU.
    pub(super) fn forget_sources(&mut self) {
        self.arrived.clear();
    }
}

impl Track {
    /// Finds a tile for each target of `movement` that all its ports can send from there.
    pub(super) fn claim_tiles(&mut self, pool: &Arc<GpuPool>, movement: &BoundMove) {
        self.tiles.outgoing.clear();
        for target in movement.targets.iter().filter(|it| it.at.base == base::TILES) {
            let ports = movement.tile_ports.iter().filter(|it| it.0 == target.at).map(|it| it.1);
            if ports.clone().all(|port| self.port_mut(port).takes_tiles())
                && let Some(tile) = pool.tile()
            {
                self.tiles.outgoing.extend(ports.map(|port| (target.at, port, tile.clone())));
            }
        }
    }

    /// The tile that the move before has filled for this message.
    pub(super) fn take_tile(&mut self, to: &Envelope) -> Option<GpuTile> {
        let place = self.tiles.outgoing.iter().position(|it| (it.0, it.1) == (to.at, to.link))?;
        Some(self.tiles.outgoing.swap_remove(place).2)
    }

    /// As a port's `receive`, but the payload may stay in GPU memory.
    pub(super) fn receive_tile(
        &mut self,
        from: &Envelope,
        call: Fingerprint,
        payload: &mut [u8],
    ) -> Result<bool, Fingerprint> {
        let arrival = self.port_mut(from.link).receive_tile(call, payload)?;
        if let Arrival::OnGpu(address) = arrival {
            self.tiles.arrived.push((from.at, address));
        }
        Ok(!matches!(arrival, Arrival::Pending))
    }
}
