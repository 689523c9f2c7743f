// The channels between blocks, and the tiles that pass through them.
//
// Block b of a rank talks only to block b of its peers, through a ring of cells for each ordered
// pair. A message is a header of three cells, followed by its packets if it has any.

namespace unisono {

// The fingerprint's two words, and an address.
constexpr u32 HEADER_CELLS = 3;
// Marks an address as an offset in the sender's arena.
constexpr u64 IN_ARENA = 1ull << 63;

INLINE u32 channel(const Setup& setup, u32 peer) { return blockIdx.x * setup.ranks + peer; }

// The ring in `arena` that `sender` writes.
INLINE u64 ring_in(const Setup& setup, u64 arena, u32 sender) {
  return arena + (setup.channels.rings + channel(setup, sender) * setup.ring_cells * CELL_BYTES);
}

// The word in `arena` where `receiver` says how much it has released.
INLINE u64 credit_in(const Setup& setup, u64 arena, u32 receiver) {
  return arena + (setup.channels.credits + channel(setup, receiver) * CREDIT_BYTES);
}

INLINE u32 load_credit(const Setup& setup, u32 peer) {
  return load4(credit_in(setup, setup.arena, peer)) + FIRST_POSITION;
}

INLINE u64 link_state(const Setup& setup, u32 peer) {
  return setup.channels.links + channel(setup, peer) * sizeof(LinkState);
}

INLINE u64 arrivals_at(const Setup& setup, u32 receiver, u32 sender) {
  return setup.channels.arrivals + (receiver * setup.ranks + sender) * 4;
}

INLINE bool reached(u32 position, u32 mark) { return int(position - mark) >= 0; }

INLINE bool await_credit(const Setup& setup, u32 peer, u32 credit, u32 mark) {
  for (MessageWatch watch; !reached(credit, mark); credit = load_credit(setup, peer)) {
    if (!watch.keep_waiting(setup, peer)) return false;
  }
  return true;
}

// A block's tile of a chunk.
struct Tile {
  // Its first element in its buffer.
  u64 start;
  // The count in the fingerprints of its messages.
  u64 count;
  u32 len;
  // Tile 0 of an empty chunk exists, so that every call is checked.
  bool exists;
};

// `segments` is read only if counts are variable.
INLINE Tile tile_of(const Call& call, const u64* segments, u32 chunk, u64 index) {
  const u32 segment = chunk >> PIECE_BITS & (MAX_RANKS - 1);
  u64 start = segment * call.count, len = call.count, piece = call.piece;
  if (call.variable) {
    const u64* own = segments + 2 * (2 * segment + (chunk >> 15));
    start = own[0];
    piece = len = own[1];
    if (call.pieces > 1) piece = ((len + call.pieces - 1) / call.pieces + 15) & ~15ull;
  }
  const u64 piece_start = min((chunk & ((1 << PIECE_BITS) - 1)) * piece, len);
  const u64 piece_len = min(piece, len - piece_start), skipped = index * call.tile;
  const u32 tile_len = skipped < piece_len ? u32(min(piece_len - skipped, u64(call.tile))) : 0;
  return {start + piece_start + skipped, len >> call.count_shift, tile_len,
          tile_len > 0 || index == 0};
}

template <class T>
INLINE u64 address_of(const Call& call, u32 chunk, const Tile& tile) {
  return (chunk >> 15 ? call.buffers[1] : call.buffers[0]) + tile.start * sizeof(typename T::Bits);
}

// What a message adds to the address of a chunk that it lends.
INLINE u64 loan_shift(const Call& call, u32 chunk) {
  return chunk >> 15 ? call.loan_shifts[1] : call.loan_shifts[0];
}

// The cells that a message about `tile` takes in its ring.
template <class T>
INLINE u32 cells_of(const Tile& tile, u32 site, u32 flags) {
  const u32 width = flags & WIDE ? sizeof(typename T::Accumulator) : sizeof(typename T::Bits);
  return tile.exists ? HEADER_CELLS + (site == SITE_PACKETS ? (tile.len * width + 7) / 8 : 0) : 0;
}

// One end of a message.
struct Message {
  u32 peer, position;
  u64 peer_arena, call, count;
};

// Where calls differ, a round's later headers are sought among the other call's packets. So a
// header with another call's number gives way, for 10 ms, to one that shows the difference.
__device__ __noinline__ void reject_header(const Setup& setup, u32 peer, u64 own_count,
                                           u64 their_call, u64 their_count) {
  // Ahead of the loop, since a warp's lanes may leave that only together.
  if (their_call >> 32 == state.call >> 32)
    report(setup, CAUSE_MISMATCH, peer, own_count, their_call, their_count);
#pragma unroll 1
  for (u32 naps = 0; naps < 500 && load4(stop_flag(setup)) == 0; ++naps) nap(20000);
  report(setup, CAUSE_MISMATCH, peer, own_count, their_call, their_count);
}

// Waits for a header, checks it and gives its address. Packets may still be on their way.
INLINE bool receive(const Setup& setup, const Message& message, bool has_packets, u64& address) {
  const u64 ring = ring_in(setup, setup.arena, message.peer);
  const u32 position = message.position;
  ulonglong2 header[HEADER_CELLS];
  for (MessageWatch watch;;) {
    bool arrived = true;
#pragma unroll
    for (u32 k = 0; k < HEADER_CELLS; ++k)
      header[k] = load_pair(cell_address(setup, ring, position + k));
    // Pairs with the fence in `send`. Packets need none: each has its own flag.
    if (!has_packets) arrived = acquire4(cell_address(setup, ring, position) + 4) == position + 1;
#pragma unroll
    for (u32 k = 0; k < HEADER_CELLS; ++k) arrived &= is_fresh(header[k], position + k);
    if (arrived) break;
    if (!watch.keep_waiting(setup, message.peer)) return false;
  }
  const u64 their_call = joined(payload_of(header[0])), their_count = joined(payload_of(header[1]));
  if (their_call != message.call || their_count != message.count) {
    reject_header(setup, message.peer, message.count, their_call, their_count);
    return false;
  }
  address = joined(payload_of(header[2]));
  if (address & IN_ARENA) {
    address = message.peer_arena + (address ^ IN_ARENA);
  } else if (address >> LOAN_BIT) {
    const u32 slot = (address >> LOAN_SLOT_BIT) % LOAN_SLOTS;
    const u64 start = joined(load8(setup.loans + 8 * (slot * setup.ranks + message.peer)));
    address = start + address % (1ull << LOAN_SLOT_BIT);
  }
  return true;
}

INLINE void send(const Setup& setup, const Message& message, bool fenced, u64 address) {
  const u64 ring = ring_in(setup, message.peer_arena, setup.rank);
  // With the barrier before it, this orders all the block's moves ahead of the header.
  if (fenced) fence();
  write_cell(setup, ring, message.position, halves(message.call));
  write_cell(setup, ring, message.position + 1, halves(message.count));
  write_cell(setup, ring, message.position + 2, halves(address));
}

INLINE Link load_link(const Setup& setup, u32 peer) {
  const uint4 link = load16(link_state(setup, peer));
  const u64 arena = joined(load8(link_state(setup, peer) + 16));
  return {arena, link.x, link.y, link.z, link.w, load_credit(setup, peer), link.x, link.y};
}

// The offset of the staging area that `owner`'s next round uses.
INLINE u32 area_of(const Setup& setup, u32 owner, const Link& link) {
  return setup.channels.outbox + (2 * owner + link.rounds % 2) * setup.channels.area_bytes;
}

// The link after a round. One that only receives from a pair leaves the staging areas alone.
INLINE Link moved_on(const Link& link, bool sends) {
  const u32 sent = link.sent_after, taken = link.taken_after;
  return {link.arena,          sent,        taken, sends ? link.sent : link.older,
          link.rounds + sends, link.credit, sent,  taken};
}

// Releases what a round has received, and saves the link for the next.
INLINE void end_round(const Setup& setup, u32 peer, const Link& link, bool sends) {
  // Needs no fence: the values of all loads from the peer's memory have been used.
  if (link.taken_after != link.taken)
    publish4(credit_in(setup, link.arena, setup.rank), link.taken_after - FIRST_POSITION);
  const Link next = moved_on(link, sends);
  store16(link_state(setup, peer), make_uint4(next.sent, next.taken, next.older, next.rounds));
}

// Calls are counted here, not by the host, so that the replays of a graph count too.
INLINE u64 next_call(const Setup& setup, const Call& call) {
  return u64(load4(setup.sequences + 4 * blockIdx.x) + 1) << 32 | call.signature;
}

// The whole block calls this. Blocks that were not launched must have counted the call too.
INLINE void count_call(const Setup& setup, u64 call) {
  const u32 block = blockIdx.x + threadIdx.x * gridDim.x;
  if (block < setup.blocks) ((u32*)setup.sequences)[block] = u32(call >> 32);
}

// Moves go to warps from the far end of the block, which messages leave free.
INLINE u32 mover_number() { return threadIdx.x ^ (THREADS - WARP); }

}  // namespace unisono
