// Bounds every wait: it ends when the communicator fails, the peer is gone, another rank turns
// out to be in a different call, or the deadline passes.

namespace unisono {

static_assert(LOG_LEN * 16 <= ARENA_STOPPED);

INLINE u64 station_of(const Setup& setup, u32 rank) {
  return setup.stations + rank * setup.station_bytes;
}

// Fails the communicator, unless one of this rank's blocks has stopped already.
__device__ __noinline__ void report(const Setup& setup, u32 cause, u32 culprit, u64 own_count,
                                    u64 their_call, u64 their_count) {
  state.failed = 1;
  if (atomicExch((u32*)stop_flag(setup), 1) != 0 || load4(setup.failed) != 0) return;
  const u64 at = station_of(setup, setup.rank) + STATION_REPORT;
  const u64 words[] = {u64(culprit) << 32 | cause, state.call, own_count, their_call, their_count};
  for (u32 word = 0; word < 5; ++word) store8(at + 8 * word, halves(words[word]));
  // Pairs with the fence in the host's `Board::report`.
  fence();
  publish4(setup.failed, 2 + 2 * setup.rank);
  fence();
}

INLINE u64 log_entry(u64 log, u32 sequence) { return log + sequence % LOG_LEN * 16; }

INLINE void log_call(const Setup& setup, u64 call, u64 count) {
  store_pair(log_entry(setup.log, call >> 32), call, count);
}

INLINE u32 departure_of(const Setup& setup, u32 rank) {
  return acquire4(station_of(setup, rank) + STATION_DEPARTURE);
}

// Puts every rank's log on the board, where the host can read it. `report` publishes the copies.
INLINE void copy_logs_to_board(const Setup& setup) {
#pragma unroll 1
  for (u32 index = 0; index < setup.ranks * LOG_LEN; ++index) {
    const u32 rank = index / LOG_LEN;
    const ulonglong2 call = load_pair(log_entry(state.links[rank].arena, index));
    store_pair(log_entry(station_of(setup, rank) + STATION_DEVICE_CALLS, index), call.x, call.y);
  }
}

// The checks of a long wait. `memory` is 0 at first and then what the last look returned: the time
// of the first look, and in the lowest bit whether the peer was gone.
__device__ __noinline__ u32 look_around(const Setup& setup, u32 peer, u32 memory) {
  if (load4(stop_flag(setup)) != 0 || load4(setup.failed) != 0) {
    publish4(stop_flag(setup), 1);
    state.failed = 1;
    return memory;
  }
  const u32 now = u32(nanoseconds() >> CLOCK_SHIFT) & ~1u;
  const u32 started = memory == 0 ? max(now, 2u) : memory & ~1u;
  const bool expired = int(now - started) > int(setup.timeout);
  const u32 sequence = u32(state.call >> 32);

  u32 culprit = peer;
  ulonglong2 latest = {0, 0};
  for (u32 rank = setup.ranks; setup.compares_logs && rank-- > 0;) {
    // Read first, since only after its departure is a rank's log final.
    const u32 gone = departure_of(setup, rank);
    const ulonglong2 theirs = load_pair(log_entry(state.links[rank].arena, sequence));
    const int lead = int(u32(theirs.x >> 32) - sequence);
    const bool is_behind = rank != setup.rank && (lead < 0 || theirs.x == 0);
    if (is_behind && gone != 0) report(setup, gone, rank, state.count, 0, 0);
    if (lead == 0 && theirs.x != 0 && (theirs.x != state.call || theirs.y != state.count)) {
      report(setup, CAUSE_MISMATCH, rank, state.count, theirs.x, theirs.y);
    }
    // The awaited peer may itself be waiting, so blame a rank that has not even begun the call.
    if (expired && is_behind) {
      culprit = rank;
      latest = load_pair(log_entry(state.links[rank].arena, sequence - 1));
    } else if (rank == culprit) {
      latest = theirs;
    }
  }

  // A departure counts only if the wait has gone on since it was first seen.
  const u32 departure = departure_of(setup, peer);
  if (departure != 0 && (memory & 1)) report(setup, departure, peer, state.count, 0, 0);
  if (expired && setup.compares_logs) copy_logs_to_board(setup);
  if (expired) report(setup, CAUSE_TIMEOUT, culprit, state.count, latest.x, latest.y);
  return started | (departure != 0);
}

// One wait by one thread. It looks around after every `PERIOD` polls.
template <u32 PERIOD>
struct Watch {
  u32 polls = 0;
  u32 memory = 0;

  INLINE bool keep_waiting(const Setup& setup, u32 peer) {
    if (++polls % 64 != 0) return true;
    if (polls % PERIOD == 0) {
      memory = look_around(setup, peer, memory);
      // Looking crosses the bus, so do it less often once the wait is clearly long.
      if (polls > 16 * PERIOD) nap(20000);
    }
    return !state.failed;
  }
};

// For the one thread that waits for a message or a credit.
typedef Watch<512> MessageWatch;
// For the many that wait for its packets, and mostly rely on that one to give up.
typedef Watch<1 << 17> PacketWatch;

}  // namespace unisono
