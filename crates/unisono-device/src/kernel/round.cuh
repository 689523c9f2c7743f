// One round of a Program, by one block on one tile of each chunk.
//
// Block b of a rank talks only to block b of its peers, through a ring of cells for each ordered
// pair. Each thread owns one entry of the Program's table and resolves it; a thread that owns a
// message also sends it or waits for it. Moves go to warps from the other end of the block.

namespace unisono {

// The fingerprint's two words, and an address.
constexpr u32 HEADER_CELLS = 3;
// Marks an address as an offset in the sender's arena.
constexpr u64 IN_ARENA = 1ull << 63;
// Each thread of this warp looks after the link to one peer.
constexpr u32 FIRST_KEEPER = THREADS / 2;

INLINE u32 channel(const Setup& setup, u32 peer) { return blockIdx.x * setup.ranks + peer; }

// The ring in `arena` that `sender` writes.
INLINE u64 ring_in(const Setup& setup, u64 arena, u32 sender) {
  return arena + (setup.channels.rings + channel(setup, sender) * setup.ring_cells * CELL_BYTES);
}

// The word in `arena` where `receiver` says how much it has released.
INLINE u64 credit_in(const Setup& setup, u64 arena, u32 receiver) {
  return arena + (setup.channels.credits + channel(setup, receiver) * CREDIT_BYTES);
}

INLINE u64 link_state(const Setup& setup, u32 peer) {
  return setup.channels.links + channel(setup, peer) * sizeof(LinkState);
}

INLINE u64 arrivals_at(const Setup& setup, u32 receiver, u32 sender) {
  return setup.channels.arrivals + (receiver * setup.ranks + sender) * 4;
}

INLINE bool reached(u32 position, u32 mark) { return int(position - mark) >= 0; }

INLINE bool await_credit(const Setup& setup, u32 peer, u32 credit, u32 mark) {
  for (MessageWatch watch; !reached(credit, mark); credit = load4(credit_in(setup, setup.arena, peer))) {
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

INLINE Tile tile_of(const Arguments& arguments, const Call& call, u32 chunk, u64 index) {
  const u32 segment = chunk >> PIECE_BITS & (MAX_RANKS - 1);
  u64 start = segment * call.count, len = call.count, piece = call.piece;
  if (call.variable) {
    const u64* segments = (const u64*)arguments.blob + 2 * ((chunk >> 15) * arguments.setup.ranks + segment);
    start = segments[0];
    piece = len = segments[1];
    if (call.pieces > 1) piece = ((len + call.pieces - 1) / call.pieces + 15) & ~15ull;
  }
  const u64 piece_start = min((chunk & ((1 << PIECE_BITS) - 1)) * piece, len);
  const u64 piece_len = min(piece, len - piece_start), skipped = index * call.tile;
  const u32 tile_len = skipped < piece_len ? u32(min(piece_len - skipped, u64(call.tile))) : 0;
  return {start + piece_start + skipped, len >> call.count_shift, tile_len, tile_len > 0 || index == 0};
}

// Whom a round is with: every rank, or one peer in one direction.
struct Track {
  bool is_pair, receives;
  u32 peer;
};

INLINE bool is_keeper(const Setup& setup, Track track) {
  const u32 kept = threadIdx.x - FIRST_KEEPER;
  return track.is_pair ? kept == track.peer : kept < setup.ranks;
}

// Counting messages tells a peer's stream when its next kernel will not have to wait.
INLINE bool counts_arrivals(const Setup& setup, u32 peer) { return (setup.sliced_peers >> peer & 1) && blockIdx.x == 0; }

// Waits for the header of this thread's message and checks it. Packets may still be on their way.
INLINE bool receive(const Setup& setup, bool is_new) {
  const Resolved message = state.resolved[threadIdx.x];
  const u32 peer = message.peer(), position = message.detail - HEADER_CELLS;
  const u64 ring = ring_in(setup, setup.arena, peer);
  ulonglong2 header[HEADER_CELLS];
  for (MessageWatch watch;;) {
    bool arrived = true;
#pragma unroll
    for (u32 k = 0; k < HEADER_CELLS; ++k) header[k] = load_pair(cell_address(setup, ring, position + k));
    // Pairs with the fence in `send`. Packets need none: each has its own flag.
    if (!message.is_packets()) arrived = acquire4(cell_address(setup, ring, position) + 4) == position + 1;
#pragma unroll
    for (u32 k = 0; k < HEADER_CELLS; ++k) arrived &= is_fresh(header[k], position + k);
    if (arrived) break;
    if (!watch.keep_waiting(setup, peer)) return false;
  }
  const u64 their_call = joined(payload_of(header[0])), their_count = joined(payload_of(header[1]));
  if (their_call != state.call || their_count != state.counts[threadIdx.x]) {
    report(setup, CAUSE_MISMATCH, peer, state.counts[threadIdx.x], their_call, their_count);
    return false;
  }
  if (message.site() == SITE_BORROWED) {
    const u64 address = joined(payload_of(header[2]));
    state.resolved[message.more()].value = address & IN_ARENA ? state.links[peer].arena + (address ^ IN_ARENA) : address;
  }
  if (is_new && counts_arrivals(setup, peer)) add4(arrivals_at(setup, setup.rank, peer), ~0u);
  return true;
}

// Sends the header of this thread's message.
INLINE void send(const Setup& setup) {
  const Resolved message = state.resolved[threadIdx.x];
  const u32 peer = message.peer(), position = message.detail - HEADER_CELLS;
  const u64 ring = ring_in(setup, state.links[peer].arena, setup.rank);
  // With the barrier before it, this orders all the block's moves ahead of the header.
  if (message.flags() & FENCED) fence();
  write_cell(setup, ring, position, halves(state.call));
  write_cell(setup, ring, position + 1, halves(state.counts[threadIdx.x]));
  write_cell(setup, ring, position + 2, halves(message.value));
  if (counts_arrivals(setup, peer)) add4(arrivals_at(setup, peer, setup.rank), 1);
}

INLINE bool load_link(const Setup& setup, Track track) {
  const u32 peer = threadIdx.x - FIRST_KEEPER;
  const uint4 link = load16(link_state(setup, peer));
  const u64 arena = joined(load8(link_state(setup, peer) + 16));
  const u32 credit = load4(credit_in(setup, setup.arena, peer)), stopped = load4(setup.stopped);
  state.links[peer] = {arena, link.x, link.y, link.z, link.w, credit, link.x, link.y};
  const u32 owner = track.is_pair ? channel(setup, peer) : blockIdx.x;
  state.area = setup.channels.outbox + (2 * owner + link.w % 2) * setup.channels.area_bytes;
  return stopped == 0;
}

// Releases what the round has received, and moves the link on.
INLINE void store_link(const Setup& setup, Track track) {
  const u32 peer = threadIdx.x - FIRST_KEEPER;
  const Link link = state.links[peer];
  // Needs no fence: the values of all loads from the peer's memory have been used.
  if (link.taken_after != link.taken) publish4(credit_in(setup, link.arena, setup.rank), link.taken_after);
  const u32 older = track.receives ? link.older : link.sent;
  store16(link_state(setup, peer), make_uint4(link.sent_after, link.taken_after, older, link.rounds + !track.receives));
}

// What a thread does in a round besides moves: its message's role, and above that its phase.
typedef u32 Duty;

// Works out all that the table leaves open for tile `index`, and waits for room to send.
template <class T>
INLINE bool begin_round(const Arguments& arguments, const Call& call, Track track, u64 index, Duty& duty) {
  const Setup& setup = arguments.setup;
  const Entry entry = state.entries[threadIdx.x];
  const u32 peer = track.is_pair ? track.peer : entry.peer;
  const bool is_message = entry.role == ROLE_INBOUND || entry.role == ROLE_OUTBOUND;
  bool ok = !is_keeper(setup, track) || load_link(setup, track);
  u64 value = 0;
  duty = ROLE_NONE;
  if (entry.role != ROLE_NONE) {
    const Tile tile = tile_of(arguments, call, entry.extent, index);
    const u32 width = entry.flags & WIDE ? sizeof(typename T::Accumulator) : sizeof(typename T::Bits);
    const u32 payload = entry.site == SITE_PACKETS ? (tile.len * width + 7) / 8 : 0;
    state.cells[threadIdx.x] = tile.exists ? HEADER_CELLS + payload : 0;
    state.counts[threadIdx.x] = tile.count;
    if (is_message && tile.exists) duty = entry.role | entry.phase << 8;
    const u64 buffer = entry.extent >> 15 ? call.buffers[1] : call.buffers[0];
    value = entry.role == ROLE_MOVE ? tile.len : buffer + tile.start * sizeof(typename T::Bits);
  }
  __syncthreads();

  if (entry.role != ROLE_NONE) {
    const bool outward = entry.flags & OUTWARD;
    Link& link = state.links[peer];
    u32 detail = entry.first | entry.count << 16, position = outward ? link.sent : link.taken;
    if (is_message || entry.site == SITE_PACKETS) {
#pragma unroll 1
      for (u32 earlier = 0; earlier < entry.count; ++earlier) position += state.cells[entry.first + earlier];
      detail = position + HEADER_CELLS;
    }
    if (entry.site == SITE_SLOT) {
      value = (is_message ? IN_ARENA : setup.arena) + (state.area + entry.at * call.slot_bytes);
    } else if (entry.site == SITE_PACKETS) {
      value = ring_in(setup, outward ? link.arena : setup.arena, outward ? setup.rank : peer);
    }
    state.resolved[threadIdx.x] = {value, detail, u32(entry.flags | entry.site << 8 | peer << 11 | entry.more << 16)};
    if (entry.flags & LAST_OF_PAIR) {
      const u32 end = position + state.cells[threadIdx.x];
      (outward ? link.sent_after : link.taken_after) = end;
      if (outward) ok &= await_credit(setup, peer, link.credit, end - setup.ring_cells);
    }
  }
  // The staging area was last used two rounds ago; all that was sent until then must be released.
  if (is_keeper(setup, track) && ok && call.slot_bytes != 0) {
    const u32 kept = threadIdx.x - FIRST_KEEPER;
    ok = await_credit(setup, kept, state.links[kept].credit, state.links[kept].older);
  }
  return !__syncthreads_or(!ok);
}

// Runs the phases from `first_phase` up to `end_phase` on tile `index`. The links move on only
// when the round's last phase has run, so a round can be spread over several kernels.
//
// Each thread has put its entry in `state`, and one has set the fingerprint there. Returns the
// same to all threads: false if the communicator has failed.
template <class T, bool FOLDS>
INLINE bool run_round(const Arguments& arguments, const Call& call, Track track, u64 index, u32 first_phase, u32 end_phase) {
  const Setup& setup = arguments.setup;
  Duty duty;
  if (!begin_round<T>(arguments, call, track, index, duty)) return false;
#pragma unroll 1
  for (u32 number = first_phase; number < end_phase; ++number) {
    bool ok = true;
    // A message of an earlier kernel's phase is read again, for the address that it brought.
    if ((duty & 0xFF) == ROLE_INBOUND && duty >> 8 <= number) {
      ok = receive(setup, duty >> 8 == number);
      duty = ROLE_NONE;
    }
    __syncwarp();
    const Resolved& phase = state.resolved[number];
    if ((phase.flags() & FENCED) && __syncthreads_or(!ok)) return false;
    if (phase.count() != 0) {
      const u32 thread = threadIdx.x ^ (THREADS - WARP);
#pragma unroll 1
      for (u32 move = thread >> phase.more(); move < phase.count(); move += THREADS >> phase.more()) {
        const u32 threads = 1 << phase.more();
        ok &= perform<T, FOLDS>(setup, call, state.resolved[phase.first() + move], thread & (threads - 1), threads);
      }
      // No header leaves until those received are checked, so wrong data goes no further.
      if (__syncthreads_or(!ok)) return false;
    }
    if (duty == (ROLE_OUTBOUND | number << 8)) send(setup);
  }
  if (is_keeper(setup, track) && end_phase == call.phases) store_link(setup, track);
  return true;
}

// Says on the board for whom the stream will wait next, so that the host can keep the deadline.
INLINE void note_stream_wait(const Setup& setup, const Part& part, u64 call, u64 count) {
  const u64 at = setup.stations + setup.rank * setup.station_bytes + STATION_STREAM_WAIT;
  if (part.awaited != 0) store_pair(at, call, count);
  fence();
  store8(at + 16, make_uint2(part.awaited, part.ticket));
}

}  // namespace unisono
