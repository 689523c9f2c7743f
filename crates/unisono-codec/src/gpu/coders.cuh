// Calls the codecs that the kernel is compiled for. coders.rs lists them in CODERS.

namespace unisono::frames {

// The kernel defines it, as `Coders::SHARED_BYTES` for each warp that codes.
INLINE u8* shared_of_warp();

// One block's share of a codec's arguments, as addresses.
struct Coding {
  u64 values, memory, bytes;
  u32 count, len;
};

// Gives the length, or whether it could decode. All lanes then see what it has written.
template <class Coder, bool DECODES>
INLINE u32 call_coder(Coding coding) {
  const auto values = global_pointer<typename Coder::Value>(coding.values);
  const auto memory = global_pointer<float>(coding.memory);
  const auto bytes = global_pointer<u8>(coding.bytes);
  u32 outcome;
  sync_warp();
  if constexpr (DECODES) {
    outcome = Coder::decode(bytes, coding.len, memory, values, coding.count, shared_of_warp());
  } else {
    outcome = Coder::encode(values, coding.count, memory, bytes, shared_of_warp());
  }
  sync_warp();
  return outcome;
}

template <class Coder, bool DECODES>
__device__ __noinline__ u32 call_coder_apart(Coding coding) {
  return call_coder<Coder, DECODES>(coding);
}

// In whole vectors, and at least one.
template <class... Each>
INLINE constexpr u32 most_shared_bytes() {
  u32 most = 1;
  ((most = Each::SHARED_BYTES > most ? Each::SHARED_BYTES : most), ...);
  return (most + 15) / 16 * 16;
}

template <class... Each>
struct CoderList {
  static constexpr u32 SHARED_BYTES = most_shared_bytes<Each...>();
  static_assert(SHARED_BYTES <= 12 << 10, "a codec may have 12 KiB of shared memory");

  // A kernel that does nothing else has the codec's code in line.
  template <bool IS_ALONE, bool DECODES>
  static INLINE u32 call(u32 coder, Coding coding) {
    u32 index = 0, outcome = 0;
    if constexpr (IS_ALONE) {
      ((coder == index++ ? outcome = call_coder<Each, DECODES>(coding) : 0), ...);
    } else {
      ((coder == index++ ? outcome = call_coder_apart<Each, DECODES>(coding) : 0), ...);
    }
    return outcome;
  }
};

using Coders = CoderList<CODERS>;

}  // namespace unisono::frames
