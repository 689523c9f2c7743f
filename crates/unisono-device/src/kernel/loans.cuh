// Takes back the caller's memory when a call that has lent it fails.
//
// A peer's kernel that is late would otherwise find the addresses, and use them long after the
// owner has had its error. Block b lends only to block b of its peers, so each looks after its own.

namespace unisono {

// How long the failing side waits for a mark that is already on its way, in naps of 10 µs. It
// stands in for a fence between the mark and the look at the stop flag, which every call would pay
// for.
constexpr u32 GRACE_NAPS = 50;
// A marked block ends within a look of seeing the stop flag, or after a move. Only if its GPU has
// died does this run out.
constexpr u32 PATIENCE_NAPS = 500000;

INLINE u64 mark_in(u64 arena) { return arena + ARENA_MARKS + 4 * blockIdx.x; }

// Precedes the block's look at its stop flag.
INLINE void begin_borrowing(const Setup& setup, const Call& call) {
  if (call.lends && threadIdx.x == 0) publish4(mark_in(setup.arena), 1);
}

__device__ __noinline__ void recall_loans(const Setup& setup) {
  // Peers must find the error on the board once they stop. Another block may still be writing it.
  for (u32 naps = 0; load4(setup.failed) == 0 && naps < PATIENCE_NAPS; ++naps) nap(10000);
  for (u32 rank = 0; rank < setup.ranks; ++rank)
    publish4(state.links[rank].arena + ARENA_STOPPED, 1);
  fence();
  for (u32 naps = 0; naps < GRACE_NAPS; ++naps) nap(10000);
  for (u32 rank = 0; rank < setup.ranks; ++rank) {
    for (u32 naps = 0; acquire4(mark_in(state.links[rank].arena)) != 0 && naps < PATIENCE_NAPS;
         ++naps)
      nap(10000);
  }
}

// The whole block calls this last. After a failure, it returns when no peer uses its loans.
INLINE void end_borrowing(const Setup& setup, const Call& call, bool ok) {
  if (!call.lends) return;
  const bool has_failed = __syncthreads_or(!ok);
  if (threadIdx.x != 0) return;
  // A call that succeeds has fenced its writes to peers before it told them.
  if (has_failed) fence();
  publish4(mark_in(setup.arena), 0);
  if (has_failed) recall_loans(setup);
}

}  // namespace unisono
