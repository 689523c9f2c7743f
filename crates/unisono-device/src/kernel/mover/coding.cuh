// What the mover does with frames, if it is compiled with codecs.

namespace unisono {

// A block has 48 KiB of shared memory, a little of which the mover needs for itself.
constexpr u32 WARPS_THAT_FIT = (47 << 10) / frames::Coders::SHARED_BYTES;
constexpr u32 CODING_WARPS = WARPS_THAT_FIT < THREADS / WARP ? WARPS_THAT_FIT : THREADS / WARP;
// Up to this many warps, each has one of the multiprocessor's schedulers to itself.
constexpr u32 SOLO_WARPS = CODING_WARPS < 4 ? CODING_WARPS : 4;

__shared__ uint4 for_codecs[CODING_WARPS][frames::Coders::SHARED_BYTES / sizeof(uint4)];

INLINE u8* frames::shared_of_warp() { return (u8*)for_codecs[threadIdx.x / WARP]; }

// The first warp calls this for each new command. It turns the copy of a frame into a plain one.
INLINE void measure_copied_frame() {
  sync_warp();
  Header& header = window.header;
  if (threadIdx.x != 0 || header.kind != KIND_COPY_FRAME) return;
  // However damaged the head is, it is passed on.
  const u32 stated = max(load4(window.words[HEADER_WORDS]), frames::HEAD_BYTES);
  header.len = min(header.len, u64(stated));
  header.kind = KIND_COPY;
}

INLINE u32 count_transcoding_shares() {
  const u32 wanted = (u32(window.header.len) + SOLO_WARPS - 1) / SOLO_WARPS;
  return max(min(wanted, u32(gridDim.x)), 1u);
}

// The workshop follows the crew, with scratch for every warp of the largest launch.
__device__ __noinline__ void transcode_share(const Crew* crew, const u64* job, u32 share,
                                             u32 shares) {
  const u32 warp = threadIdx.x / WARP;
  if (warp >= CODING_WARPS) return;
  frames::transcode(*(const frames::Job*)job, (frames::Workshop*)(crew + 1),
                    blockIdx.x * CODING_WARPS + warp, warp * shares + share, CODING_WARPS * shares);
}

}  // namespace unisono
