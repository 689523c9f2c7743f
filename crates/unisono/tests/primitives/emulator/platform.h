// The kernels' platform.cuh, and the rest of CUDA that they use, for the emulator.

#include <time.h>

#include "emulator.h"
#include "../../../../unisono-codec/tests/emulator/cuda.h"

#undef threadIdx
#define threadIdx (emulator::position().thread)
#define blockIdx (emulator::position().block)
#define blockDim (emulator::position().threads)
#define gridDim (emulator::position().blocks)
#define __global__
#define __launch_bounds__(...)
#define __shared__ static thread_local

#define INLINE inline
#define KERNEL(Argument) extern "C" void run(const Argument argument)
#define ARGUMENT argument
#define WRITES_TO_ALL_AT_ONCE false
#define TELL_BEFORE_WAITING()
#define UNISONO_HAS_SWITCH 1

struct ulonglong2 {
  unsigned long long x, y;
};

inline void __syncthreads() { emulator::meet_block(false); }
inline bool __syncthreads_or(bool vote) { return emulator::meet_block(vote); }
inline float rsqrtf(float value) { return 1 / sqrtf(value); }

inline float __shfl_xor_sync(unsigned, float value, unsigned bits) {
  return __uint_as_float(emulator::meet_warp(__float_as_uint(value))[(threadIdx.x ^ bits) % 32]);
}

inline unsigned atomicExch(unsigned* at, unsigned value) {
  return __atomic_exchange_n(at, value, __ATOMIC_SEQ_CST);
}

inline void atomicMax(unsigned long long* at, unsigned long long value) {
  auto seen = __atomic_load_n(at, __ATOMIC_SEQ_CST);
  while (seen < value &&
         !__atomic_compare_exchange_n(at, &seen, value, true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
  }
}

inline unsigned long long atomicAdd(unsigned long long* at, unsigned long long value) {
  return __atomic_fetch_add(at, value, __ATOMIC_SEQ_CST);
}

namespace unisono {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 WARP = 32;
enum class Summand { F16, BF16, F32, F64, INT32, INT64 };

template <class Value>
Value* global_pointer(u64 at) {
  if (at % alignof(Value) != 0) emulator::crash("a misaligned address");
  return reinterpret_cast<Value*>(at);
}

template <class Value>
Value* opaque_pointer(u64 at) {
  return global_pointer<Value>(at);
}

template <class Bits>
Bits scalar_of(u64 word, bool is_address) {
  return is_address ? *global_pointer<Bits>(word) : Bits(word);
}

template <class Word>
Word poll(u64 at) {
  emulator::let_others_run();
  return __atomic_load_n(global_pointer<Word>(at), __ATOMIC_SEQ_CST);
}

template <class Word>
void publish(u64 at, Word value) {
  __atomic_store_n(global_pointer<Word>(at), value, __ATOMIC_SEQ_CST);
}

inline u32 load1(u64 at) { return *global_pointer<u8>(at); }
inline u32 load4(u64 at) { return __atomic_load_n(global_pointer<u32>(at), __ATOMIC_SEQ_CST); }
inline uint2 load8(u64 at) { return *global_pointer<uint2>(at); }
inline uint2 load8_private(u64 at) { return load8(at); }
inline uint4 load16(u64 at) { return *global_pointer<uint4>(at); }
inline uint4 load16_settled(u64 at) { return load16(at); }
inline u32 acquire4(u64 at) { return poll<u32>(at); }
inline u64 acquire8(u64 at) { return poll<u64>(at); }
inline ulonglong2 load_pair(u64 at) { return {poll<u64>(at), poll<u64>(at + 8)}; }
inline void store8(u64 at, uint2 value) { *global_pointer<uint2>(at) = value; }
inline void store16(u64 at, uint4 value) { *global_pointer<uint4>(at) = value; }
inline void publish4(u64 at, u32 value) { publish(at, value); }
inline void publish8(u64 at, u64 value) { publish(at, value); }
inline void store_pair(u64 at, u64 first, u64 second) {
  publish(at, first), publish(at + 8, second);
}
inline void add4(u64 at, u32 value) { __atomic_add_fetch((u32*)at, value, __ATOMIC_SEQ_CST); }
inline void add4_gpu(u64 at, u32 value) { add4(at, value); }
inline void fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void fence_gpu() { fence(); }
inline void fence_aliases() {}
inline void prefetch(u64) {}
inline void pin(u32&) {}
inline void pin(u64&) {}
inline void await_previous_kernel() {}
inline void admit_next_kernel() {}
inline void sync_warp() { emulator::meet_warp(0); }

template <class Value>
Value from_lane(Value value, u32 lane) {
  return emulator::meet_warp(value)[lane];
}

inline u32 ballot(bool condition) {
  const uint64_t* votes = emulator::meet_warp(condition);
  u32 all = 0;
  for (u32 lane = 0; lane < WARP; ++lane) all |= u32(votes[lane]) << lane;
  return all;
}

inline bool any_in_warp(bool condition) { return ballot(condition) != 0; }

inline u64 nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}

inline void nap(u32 length) {
  for (const u64 start = nanoseconds(); nanoseconds() - start < length;) emulator::let_others_run();
}

struct Native {
  static float widen_f16(u16 half) { return float(__builtin_bit_cast(_Float16, half)); }
  static u32 round_f16(float single) { return __builtin_bit_cast(u16, _Float16(single)); }
  template <int LANE_BITS>
  static u32 spread_top_bits(u32) {
    emulator::crash("small floats are not emulated");
  }
};

// Backwards, since the order of a switch's sum is its own.
template <class Element>
uint4 sum_of_all(u64 at) {
  char* places[emulator::DEVICES];
  Element sums[sizeof(uint4) / sizeof(Element)] = {};
  for (int index = emulator::resolve_multicast(at, places); index-- > 0;) {
    for (Element& sum : sums) sum += ((const Element*)places[index])[&sum - sums];
  }
  return __builtin_bit_cast(uint4, sums);
}

template <Summand SUMMAND>
uint4 sum_in_switch(u64 at) {
  if (SUMMAND == Summand::F32) return sum_of_all<float>(at);
  if (SUMMAND == Summand::F64) return sum_of_all<double>(at);
  if (SUMMAND == Summand::INT32) return sum_of_all<u32>(at);
  if (SUMMAND == Summand::INT64) return sum_of_all<u64>(at);
  emulator::crash("small floats are not emulated");
}

inline void store_in_switch(u64 at, uint4 value) {
  char* places[emulator::DEVICES];
  for (int index = emulator::resolve_multicast(at, places); index-- > 0;)
    *(uint4*)places[index] = value;
}

}  // namespace unisono
