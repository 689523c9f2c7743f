//! How much of each chunk a round handles. All ranks arrive at the same.

use unisono_codec::BLOCK_LEN;
use unisono_schedule::{Algorithm, Geometry, Outline, Program, Protocol};
use unisono_transport::{SharedRegion, Traffic, payload_capacity};
use unisono_types::{Collective, Hosts};

use super::binding::CACHE_LINE;
use crate::compression::Formats;
use crate::table::Choice;

/// What a round stages in all. It stays in the cache, and its meetings cost little beside it.
const ROUND_BYTES: usize = 256 << 10;
/// An all-reduce in pieces meets twice or more in a round, so up to 8 ranks keep tiles of this size.
const SUM_TILE: usize = 128 << 10;
/// Below this, tiles cost more in messages than they gain in cache.
const SMALLEST_TILE: usize = 8 << 10;
/// What a round moves in all where it crosses the network, whose messages cost much more.
const NETWORK_ROUND_BYTES: usize = 1 << 20;
/// The least, the most for a short chunk, and the most for a long one. Linux handles just under
/// 64 KiB as one packet, and the greater two fill whole ones.
const NETWORK_TILE_BYTES: [usize; 3] = [16 << 10, 127 << 10, 254 << 10];
/// In a longer chunk, filling the pipeline matters less than the cost of each message.
const SHORT_CHUNK_BYTES: usize = 2 << 20;
/// The most values in a frame: at 4 bits, they make a message that is worth a system call.
const LONGEST_FRAME: usize = 16 * BLOCK_LEN;

/// The size of a tile of the widest elements, for segments of `bytes`.
pub(super) fn tile_bytes(
    (region, is_mixed): (&SharedRegion, bool),
    hosts: &Hosts,
    program: &Program,
    choice: Choice,
    bytes: usize,
) -> usize {
    let outline = &program.outline;
    let is_pair = outline.collective == Collective::SendRecv;
    if is_pair && hosts.count() > 1 {
        return NETWORK_TILE_BYTES[2];
    }
    let (slots, most) = (outline.slots.max(1), slot_bytes(region, outline));
    // Half the mailbox, so that a round can be sent while the last is being read.
    let lines = region.mailbox_lines() / 2 / outline.messages_per_pair.max(1);
    match choice.protocol {
        _ if lines == 0 => 0,
        Protocol::Packets => payload_capacity(lines).min(most),
        _ if hosts.count() > 1 => {
            let [least, short, long] = NETWORK_TILE_BYTES;
            let greatest = if bytes / outline.pieces <= SHORT_CHUNK_BYTES { short } else { long };
            // Any other may have a message from every rank in one round.
            let doubles =
                choice.schedule.is_none() && choice.algorithm == Algorithm::HierarchicalDoubling;
            let tiles = if doubles { outline.pieces } else { slots.max(outline.ranks) };
            (NETWORK_ROUND_BYTES / tiles).clamp(least, greatest).min(most)
        }
        // A GPU takes some ten microseconds to begin a move.
        Protocol::Bulk if is_mixed => most,
        Protocol::Bulk if outline.collective == Collective::AllReduce && outline.pieces > 1 => {
            (8 * SUM_TILE / slots).clamp(SMALLEST_TILE, SUM_TILE).min(most)
        }
        Protocol::Bulk => (ROUND_BYTES / slots).max(SMALLEST_TILE).min(most),
        Protocol::Direct | Protocol::Port | Protocol::Switch => most,
    }
}

/// The values in a tile of a compressed call with segments of `count`, whose stages `lag` so many
/// rounds behind each other.
pub(super) fn coded_tile(
    region: &SharedRegion,
    (hosts, program): (&Hosts, &Program),
    (formats, widest): (&Formats, usize),
    count: usize,
    lag: usize,
) -> usize {
    // Enough tiles to fill the pipeline several times over.
    let even = Geometry::piece_len(count, program.outline.pieces) / (4 * (lag + 1));
    let mut tile = (even / BLOCK_LEN * BLOCK_LEN).clamp(2 * BLOCK_LEN, LONGEST_FRAME);
    // Such a pair stages nothing, and its two hosts may have areas of different sizes.
    let is_staged = program.outline.collective != Collective::SendRecv || hosts.count() == 1;
    while is_staged && tile > 0 && formats.room(tile, widest) > slot_bytes(region, &program.outline)
    {
        tile = if tile > BLOCK_LEN { tile - BLOCK_LEN } else { tile / 2 };
    }
    tile
}

fn slot_bytes(region: &SharedRegion, outline: &Outline) -> usize {
    let area = match outline.collective {
        Collective::SendRecv => region.area_bytes(Traffic::Pair),
        _ => region.area_bytes(Traffic::Collective),
    };
    area / outline.slots.max(1) / CACHE_LINE * CACHE_LINE
}
