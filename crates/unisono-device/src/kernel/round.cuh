// Interprets one round of a Program, by one block on one tile of each chunk. Each thread owns one
// entry of the table and resolves it; one that owns a message also sends it or waits for it.

#include "offload.cuh"

namespace unisono {

// Each thread of this warp looks after the link to one peer.
constexpr u32 FIRST_KEEPER = THREADS / 2;

// Whom a round is with: every rank, or one peer in one direction.
struct Track {
  bool is_pair, receives;
  u32 peer;
};

INLINE bool is_keeper(const Setup& setup, Track track) {
  const u32 kept = threadIdx.x - FIRST_KEEPER;
  return track.is_pair ? kept == track.peer : kept < setup.ranks;
}

// Counting messages tells a peer's stream when its next kernel will not have to wait. The counters
// are on the host, and only ranks of one GPU add to each.
INLINE bool counts_arrivals(const Setup& setup, u32 peer) {
  return (setup.sliced_peers >> peer & 1) && blockIdx.x == 0;
}

INLINE Message own_message() {
  const Resolved& own = state.resolved[threadIdx.x];
  return {own.peer(), own.detail - HEADER_CELLS, state.links[own.peer()].arena, state.call,
          state.counts[threadIdx.x]};
}

INLINE bool receive_own(const Setup& setup, bool is_new) {
  const Resolved own = state.resolved[threadIdx.x];
  u64 address = 0;
  if (!receive(setup, own_message(), own.is_packets(), address)) return false;
  if (own.site() == SITE_BORROWED) state.resolved[own.more()].value = address;
  if (is_new && counts_arrivals(setup, own.peer()))
    add4_gpu(arrivals_at(setup, setup.rank, own.peer()), ~0u);
  return true;
}

INLINE void send_own(const Setup& setup) {
  const Resolved own = state.resolved[threadIdx.x];
  send(setup, own_message(), own.flags() & FENCED, own.value);
  if (counts_arrivals(setup, own.peer())) add4_gpu(arrivals_at(setup, own.peer(), setup.rank), 1);
}

// What a thread does in a round besides moves: its message's role, and above that its phase.
typedef u32 Duty;

// Works out all that the table leaves open for tile `index`, and waits for room to send.
template <class T>
INLINE bool begin_round(const Arguments& arguments, const Call& call, Track track, u64 index,
                        Duty& duty) {
  const Setup& setup = arguments.setup;
  const Entry entry = state.entries[threadIdx.x];
  const u32 peer = track.is_pair ? track.peer : entry.peer;
  const bool is_message = entry.role == ROLE_INBOUND || entry.role == ROLE_OUTBOUND;
  const u32 kept = threadIdx.x - FIRST_KEEPER;
  bool ok = true;
  if (is_keeper(setup, track)) {
    Link link = load_link(setup, kept);
    // The switch needs the same area on all ranks, which variable counts may have put out of step.
    if (setup.multicast != 0 && link.rounds % 2 != 0) link = moved_on(link, true);
    ok = load4(stop_flag(setup)) == 0;
    state.links[kept] = link;
    state.area = area_of(setup, track.is_pair ? channel(setup, kept) : blockIdx.x, link);
  }
  u64 value = 0;
  duty = ROLE_NONE;
  if (entry.role != ROLE_NONE) {
    const Tile tile = tile_of(call, (const u64*)arguments.blob, entry.extent, index);
    state.cells[threadIdx.x] = cells_of<T>(tile, entry.site, entry.flags);
    state.counts[threadIdx.x] = tile.count;
    if (is_message && tile.exists) duty = entry.role | entry.phase << 8;
    value = entry.role == ROLE_MOVE ? tile.len * sizeof(typename T::Bits)
                                    : address_of<T>(call, entry.extent, tile);
    if (is_message) value += loan_shift(call, entry.extent);
  }
  __syncthreads();

  if (entry.role != ROLE_NONE) {
    const bool outward = entry.flags & OUTWARD;
    Link& link = state.links[peer];
    u32 detail = entry.first | entry.count << 16, position = outward ? link.sent : link.taken;
    if (is_message || entry.site == SITE_PACKETS) {
#pragma unroll 1
      for (u32 earlier = 0; earlier < entry.count; ++earlier)
        position += state.cells[entry.first + earlier];
      detail = position + HEADER_CELLS;
    }
    if (entry.site == SITE_SLOT) {
      value = (is_message ? IN_ARENA : setup.arena) + (state.area + entry.at * call.slot_bytes);
    } else if (entry.site == SITE_SWITCH) {
      value = setup.multicast + (state.area + entry.at * call.slot_bytes);
    } else if (entry.site == SITE_PACKETS) {
      value = ring_in(setup, outward ? link.arena : setup.arena, outward ? setup.rank : peer);
    }
    state.resolved[threadIdx.x] = {
        value, detail, u32(entry.flags | entry.site << 8 | peer << 11 | entry.more << 16)};
    if (entry.flags & LAST_OF_PAIR) {
      const u32 end = position + state.cells[threadIdx.x];
      (outward ? link.sent_after : link.taken_after) = end;
      if (outward) ok &= await_credit(setup, peer, link.credit, end - setup.ring_cells);
    }
  }
  // The staging area was last used two rounds ago; all that was sent until then must be released.
  if (is_keeper(setup, track) && ok && call.slot_bytes != 0) {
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
INLINE bool run_round(const Arguments& arguments, const Call& call, Track track, u64 index,
                      u32 first_phase, u32 end_phase) {
  const Setup& setup = arguments.setup;
  Duty duty;
  if (!begin_round<T>(arguments, call, track, index, duty)) return false;
#pragma unroll 1
  for (u32 number = first_phase; number < end_phase; ++number) {
    bool ok = true;
    // A message of an earlier kernel's phase is read again, for the address that it brought.
    if ((duty & 0xFF) == ROLE_INBOUND && duty >> 8 <= number) {
      ok = receive_own(setup, duty >> 8 == number);
      duty = ROLE_NONE;
    }
    sync_warp();
    const Resolved& phase = state.resolved[number];
    if ((phase.flags() & FENCED) && __syncthreads_or(!ok)) return false;
    if (phase.count() != 0) {
      // Peers may have written slots through the switch.
      if (setup.multicast != 0) fence_aliases();
      const u32 thread = mover_number();
#pragma unroll 1
      for (u32 move = thread >> phase.more(); move < phase.count();
           move += THREADS >> phase.more()) {
        const u32 threads = 1 << phase.more();
        const Resolved it = state.resolved[phase.first() + move];
        const Resolved* operands = state.resolved + it.first();
        ok &= perform_or_offload<T, FOLDS>(setup, call, it.site(),
                                           {operands, it.count(), it.more(), it.flags(),
                                            u32(it.value), thread & (threads - 1), threads});
      }
      // No header leaves until those received are checked, so wrong data goes no further.
      if (__syncthreads_or(!ok)) return false;
    }
    if (duty == (ROLE_OUTBOUND | number << 8)) send_own(setup);
    TELL_BEFORE_WAITING();
  }
  if (is_keeper(setup, track) && end_phase == call.phases) {
    const u32 kept = threadIdx.x - FIRST_KEEPER;
    end_round(setup, kept, state.links[kept], !track.receives);
  }
  TELL_BEFORE_WAITING();
  return true;
}

// Says on the board for whom the stream will wait next, so that the host can keep the deadline.
INLINE void note_stream_wait(const Setup& setup, const Part& part, u64 call, u64 count) {
  const u64 at = station_of(setup, setup.rank) + STATION_STREAM_WAIT;
  if (part.awaited != 0) store_pair(at, call, count);
  fence();
  store8(at + 16, make_uint2(part.awaited, part.ticket));
}

}  // namespace unisono
