//! Chooses the messages that may stay in GPU memory. Each gets a place that only a move and ports use.

use unisono_schedule::{Access, Move, Site};
use unisono_transport::GpuTile;
use unisono_types::Rank;

use super::Binder;
use crate::host::binding::{At, Operand, base};

/// Shorter messages are not worth a flush, and would take up whole tiles.
const SHORTEST_TILE: usize = 16 << 10;

impl Binder<'_> {
    /// A port holds only one tile at a time, so it must be all that the move takes from `peer`.
    pub(super) fn arrives_as_tile(&self, peer: Rank, movement: &Move) -> bool {
        let is_theirs = |source: &&Access| match source.site {
            Site::Inbound(index) => self.program.inbound[index].peer == peer,
            _ => false,
        };
        self.has_tiles_for(peer) && movement.sources.iter().filter(is_theirs).count() == 1
    }

    pub(super) fn leaves_as_tile(&self, target: &Access) -> bool {
        let Site::Outbound(index) = target.site else { return false };
        self.has_tiles_for(self.program.outbound[index].peer)
    }

    /// As [`Self::land`].
    pub(super) fn land_tile(&mut self, access: &Access, used: &mut usize) -> Operand {
        let operand = self.land(access, used);
        Operand { at: At { base: base::TILES, ..operand.at }, ..operand }
    }

    fn has_tiles_for(&self, peer: Rank) -> bool {
        let fits = (SHORTEST_TILE..=GpuTile::BYTES).contains(&self.landing_stride);
        self.shape.has_tiles && fits && self.is_remote(peer)
    }
}
