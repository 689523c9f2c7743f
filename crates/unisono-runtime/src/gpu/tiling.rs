//! How large a block's tiles are. Both ends of every message must arrive at the same answer.

use unisono_transport::Traffic;

use super::layout::Layout;

const HEADER_CELLS: usize = 3;
const CELL_PAYLOAD: usize = 8;
/// Tiles are multiples of this, so that they keep their chunk's alignment in every element width.
const GRAIN: usize = 64;
/// Whole passes of a warp over vectors, where there is room for them.
const PREFERRED_GRAIN: usize = 512;
/// Offsets inside a tile have 32 bits.
const LARGEST: usize = 1 << 30;
/// A word for each of half the threads, which leaves the others free for the headers.
const SMALLEST_IN_PACKETS: usize = 2 << 10;
/// A vector for each thread.
const SMALLEST: usize = 8 << 10;
/// Where no size is known to all ranks.
const FIXED: usize = 64 << 10;

pub(super) struct Tiling {
    pub(super) layout: Layout,
    pub(super) traffic: Traffic,
    pub(super) packets: bool,
    /// The most messages that a rank sends to another in a round.
    pub(super) messages: usize,
    /// The most staging slots that any rank uses in a round.
    pub(super) slots: usize,
}

impl Tiling {
    /// Spreads a chunk of `bytes` evenly over the blocks, in as few rounds as there is room for.
    /// 0 if there is no room at all.
    pub(super) fn tile_bytes(&self, bytes: Option<usize>) -> usize {
        // Half the ring, so that a round can be sent while the last is being read. That also
        // leaves room for the offer that precedes each put.
        let cells = self.layout.ring_cells() / 2 / self.messages.max(1);
        let Some(payload_cells) = cells.checked_sub(HEADER_CELLS) else { return 0 };
        let in_ring = if self.packets { payload_cells * CELL_PAYLOAD } else { LARGEST };
        let room = self
            .layout
            .area_bytes(self.traffic)
            .checked_div(self.slots)
            .unwrap_or(LARGEST)
            .min(in_ring);
        let grain = if room >= PREFERRED_GRAIN { PREFERRED_GRAIN } else { GRAIN };
        let most = room / grain * grain;
        let Some(bytes) = bytes.filter(|_| most > 0) else { return most.min(FIXED) };
        let blocks = self.layout.blocks;
        let rounds = bytes.div_ceil(blocks * most).max(1);
        let smallest = if self.packets { SMALLEST_IN_PACKETS } else { SMALLEST };
        bytes.div_ceil(blocks * rounds).next_multiple_of(grain).max(smallest).min(most)
    }
}
