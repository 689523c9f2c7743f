// Performs the moves that a proxy thread posts, until it says that there are no more.
//
// The first block to start is the leader. One of its warps is all that polls host memory.

#include "platform.cuh"
#include "arithmetic.cuh"
#include "constants.cuh"
#include "abi.cuh"
#include "pieces.cuh"
#ifdef HAS_CODECS
#include "frames.cuh"
#include "coding.cuh"
#endif
#include "perform.cuh"
#include "crew.cuh"

using namespace unisono;

// A poll takes about a microsecond. After this many, they grow further apart.
constexpr u32 EAGER_POLLS = 512;
constexpr u32 LONGEST_NAP = 16000;
// Tells the proxy of progress, while the first warp already polls for the next command.
constexpr u32 CLERK = WARP;
constexpr u64 LAP_MASK = 1ull << LAP_BIT;

INLINE u64 ring_address(const Arguments& arguments, u64 position) {
  return arguments.pinned + 8 * (RING_AT + position % RING_WORDS);
}

// The first warp fills `window` with the command at `position`. False if the communicator has
// failed, even with a command there: its buffers may be gone if an earlier kernel has left it.
INLINE bool await_command(const Arguments& arguments, u64 position) {
  const u64 own = position + threadIdx.x;
  for (u32 polls = 0;; polls = min(polls + 1, EAGER_POLLS + LONGEST_NAP)) {
    const u32 failed = load4(arguments.failed);
    // Pairs with the proxy's `write`.
    const u64 word = acquire8(ring_address(arguments, own));
    if (any_in_warp(failed != 0)) return false;
    const u64 first = from_lane(word, 0);
    Header header = {};
    memcpy(&header, &first, sizeof first);
    const bool is_stale = word >> LAP_BIT == own / RING_WORDS % 2;
    if (!any_in_warp(is_stale && threadIdx.x < header.words())) {
      window.words[threadIdx.x] = word & ~LAP_MASK;
#ifdef HAS_CODECS
      measure_copied_frame();
#endif
      return true;
    }
    if (polls > EAGER_POLLS) nap(polls - EAGER_POLLS);
  }
}

// Puts the whole command in device memory. The proxy wrote its tail before its first word.
INLINE void relay_command(const Arguments& arguments, u64 position) {
  for (u32 index = threadIdx.x; index < window.header.words(); index += THREADS) {
    arguments.crew->command[index] =
        index < WARP ? window.words[index]
                     : acquire8(ring_address(arguments, position + index)) & ~LAP_MASK;
  }
  __syncthreads();
}

// Follows a barrier.
INLINE void complete(const Arguments& arguments, u64 position) {
  // Pairs with the proxy's `completed`.
  fence();
  publish8(arguments.pinned + 8 * COMPLETED_AT, position);
}

INLINE void lead(const Arguments& arguments) {
  Crew* crew = arguments.crew;
  if (threadIdx.x == CLERK) publish8(arguments.pinned + 8 * REQUEST_AT, arguments.request);
  TELL_BEFORE_WAITING();
  u64 position = crew->position;
  while (!__syncthreads_or(threadIdx.x < WARP && !await_command(arguments, position))) {
    const u32 words = window.header.words();
    if (window.header.kind == KIND_FINISH) {
      if (threadIdx.x == CLERK) {
        crew->position = position + words;
        // Needs no fence: the last move's has covered every write.
        publish8(arguments.pinned + 8 * COMPLETED_AT, position + words);
      }
      break;
    }
    const u32 shares = count_shares();
    if (shares > 1 || words > WARP) relay_command(arguments, position);
    if (shares > 1 && threadIdx.x == 0) offer(crew, shares);
    perform(crew, 0, shares);
    if (shares > 1) see_through(crew);
    __syncthreads();
    position += words;
    if (threadIdx.x == CLERK) complete(arguments, position);
    TELL_BEFORE_WAITING();
  }
  if (threadIdx.x == 0) dismiss(crew);
}

KERNEL(Arguments) {
  const Arguments& arguments = ARGUMENT;
  if (arrive(arguments.crew)) lead(arguments);
  else help(arguments.crew);
  if (threadIdx.x == 0) depart(arguments.crew);
}
