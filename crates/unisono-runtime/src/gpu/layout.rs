//! How a GPU rank's memory is divided. Its size depends on neither the message nor the job.

use unisono_device::kernel::abi::{ARENA_PREAMBLE, CREDIT_BYTES, Channels, LinkState};
use unisono_transport::Traffic;

const MIB: usize = 1 << 20;
/// For the rings of each kind of traffic.
const RING_BUDGET: usize = 9 * MIB;
const LARGEST_RING: usize = 64 << 10;
const COLLECTIVE_OUTBOX: usize = 32 * MIB;
const PAIR_OUTBOX: usize = 11 * MIB;
const ALIGNMENT: usize = 512;

pub(super) const CELL_BYTES: usize = 16;
/// The most blocks times ranks. Beyond it, rings and areas would get too small.
pub(super) const MOST_CHANNELS: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) blocks: usize,
    pub(super) ranks: usize,
}

/// The arena, which peers map, holds a preamble, then credits and rings, then staging areas.
/// Private memory holds each block's count of calls, then its links.
impl Layout {
    pub(super) fn ring_cells(self) -> usize {
        (1 << (RING_BUDGET / self.channels()).min(LARGEST_RING).ilog2()) / CELL_BYTES
    }

    pub(super) fn area_bytes(self, traffic: Traffic) -> usize {
        let share = match traffic {
            Traffic::Collective => COLLECTIVE_OUTBOX / self.blocks,
            Traffic::Pair => PAIR_OUTBOX / self.channels(),
        };
        share / 2 / ALIGNMENT * ALIGNMENT
    }

    /// The part of the arena that must start out as zeros.
    pub(super) fn zeroed_bytes(self) -> usize {
        ARENA_PREAMBLE + 2 * self.mailbox_bytes()
    }

    pub(super) fn arena_bytes(self) -> usize {
        self.zeroed_bytes() + COLLECTIVE_OUTBOX + PAIR_OUTBOX
    }

    /// The offset of the links in private memory: those of collectives, then those of pairs.
    pub(super) fn links(self) -> usize {
        (self.blocks * size_of::<u32>()).next_multiple_of(ALIGNMENT)
    }

    pub(super) fn channels_of(self, traffic: Traffic, private: u64, arrivals: u64) -> Channels {
        let index = traffic as usize;
        let credits = ARENA_PREAMBLE + index * self.mailbox_bytes();
        Channels {
            links: private
                + (self.links() + index * self.channels() * size_of::<LinkState>()) as u64,
            credits: credits as u32,
            rings: (credits + self.credit_bytes()) as u32,
            outbox: (self.zeroed_bytes() + index * COLLECTIVE_OUTBOX) as u32,
            area_bytes: self.area_bytes(traffic) as u32,
            arrivals,
        }
    }

    pub(super) fn channels(self) -> usize {
        self.blocks * self.ranks
    }

    fn credit_bytes(self) -> usize {
        (self.channels() * CREDIT_BYTES).next_multiple_of(ALIGNMENT)
    }

    fn mailbox_bytes(self) -> usize {
        self.credit_bytes() + self.channels() * self.ring_cells() * CELL_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arena_stays_within_62_mib() {
        // The driver rounds it up to 2 MiB, and private memory is under 100 KiB.
        for ranks in 1..=32 {
            for blocks in 1..=MOST_CHANNELS / ranks {
                let layout = Layout { blocks, ranks };
                assert!(layout.arena_bytes() <= 62 * MIB, "{blocks} blocks, {ranks} ranks");
                assert!(layout.area_bytes(Traffic::Pair) >= 4096 && layout.ring_cells() >= 512);
            }
        }
    }
}
