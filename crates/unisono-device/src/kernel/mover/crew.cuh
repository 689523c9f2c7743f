// Spreads a large move over the blocks.
//
// The leader keeps share 0 and offers the others, which go to whoever claims them, itself included.
// So it never waits for a block that is not resident. It stays on a move until all its shares are
// done, which is why a claim also keeps the command in place.

namespace unisono {

// Up to this many pieces, calling on other blocks takes longer than the work that they would spare.
constexpr u32 SOLO_PIECES = 4 * THREADS;
// `unclaimed` once the leader has left. Claims that come too late only take it further down.
constexpr int DISMISSED = -(1 << 30);

__shared__ int claimed;

INLINE u32 count_shares() {
#ifdef HAS_CODECS
  if (window.header.kind == KIND_TRANSCODE) return count_transcoding_shares();
#endif
  const u64 pieces = window.header.pieces();
  return pieces <= SOLO_PIECES ? 1 : u32(min((pieces + THREADS - 1) / THREADS, u64(gridDim.x)));
}

// The whole block calls this first. True for the block that came first.
INLINE bool arrive(Crew* crew) {
  return __syncthreads_or(threadIdx.x == 0 && atomicInc(&crew->arrived, gridDim.x - 1) == 0);
}

// One thread of each block calls this last.
INLINE void depart(Crew* crew) {
  fence_gpu();
  if (atomicInc(&crew->departed, gridDim.x - 1) != gridDim.x - 1) return;
  fence_gpu();
  atomicExch(&crew->unclaimed, 0);
}

// One thread calls this, after a barrier that follows the writing of `crew->command`.
INLINE void offer(Crew* crew, u32 shares) {
  publish4(u64(&crew->unfinished), shares - 1);
  // Pairs with the fence in `try_claim`.
  fence_gpu();
  atomicExch(&crew->unclaimed, int(shares - 1));
}

// A share if positive.
INLINE int try_claim(Crew* crew) {
  const int unclaimed = int(load4(u64(&crew->unclaimed)));
  if (unclaimed <= 0) return unclaimed;
  const int share = atomicSub(&crew->unclaimed, 1);
  fence_gpu();
  return share;
}

// The whole block calls this.
INLINE void perform_claimed(Crew* crew) {
  perform(crew, claimed, count_shares());
  __syncthreads();
  if (threadIdx.x != 0) return;
  // Pairs with the load in `see_through`.
  fence();
  add4(u64(&crew->unfinished), ~0u);
}

// The leader's block takes the shares that are left, and its first thread waits for the others.
INLINE void see_through(Crew* crew) {
  for (;;) {
    if (threadIdx.x == 0) claimed = try_claim(crew);
    __syncthreads();
    if (claimed <= 0) break;
    perform_claimed(crew);
  }
  while (threadIdx.x == 0 && acquire4(u64(&crew->unfinished)) != 0) continue;
}

INLINE void dismiss(Crew* crew) { atomicExch(&crew->unclaimed, DISMISSED); }

// All that the other blocks do. They wait on device memory only.
INLINE void help(Crew* crew) {
  for (;;) {
    if (threadIdx.x == 0) {
      int share;
      for (u32 pause = 0; (share = try_claim(crew)) <= 0 && share > DISMISSED;) {
        pause = min(pause + 1, 1000u);
        nap(pause);
      }
      claimed = share;
    }
    __syncthreads();
    if (claimed <= 0) return;
    if (threadIdx.x < WARP) window.words[threadIdx.x] = crew->command[threadIdx.x];
    __syncthreads();
    perform_claimed(crew);
  }
}

}  // namespace unisono
