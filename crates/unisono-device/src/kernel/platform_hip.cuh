// platform.cuh for AMD's GPUs; that file says what each of these is for.
//
// A warp stays 32 lanes, so that tables and generated kernels are the same for all GPUs. A wave of
// 64 is then two warps that run in lockstep.
//
// CLOCK_KHZ must be defined as the device's hipDeviceAttributeWallClockRate, which differs by
// model.

// Fusing would change the bits of reductions.
#pragma clang fp contract(off)

// HIP 5 defines it as nothing.
#undef __noinline__
#define __noinline__ __attribute__((noinline))

// HIP's second bound counts the waves on each of a compute unit's four SIMDs.
#define KERNEL(Argument)                        \
  extern "C" __global__ void __launch_bounds__( \
      THREADS, BLOCKS_PER_MULTIPROCESSOR* THREADS / 64 / 4) run(const Argument argument)

#define ARGUMENT (*(decltype(argument)*)__builtin_amdgcn_kernarg_segment_ptr())

// Each peer has a link of its own, which idles while the stores go to another.
#define WRITES_TO_ALL_AT_ONCE true

// The 8-bit floats of AMD's instructions are not ours on every model.
#define UNISONO_ROUNDS_PAIRS 0
#define UNISONO_HAS_FP8 0
#define UNISONO_REDUCES_WARPS 0
#define UNISONO_HAS_SWITCH 0

namespace unisono {

template <class Word>
using Global = __attribute__((address_space(1))) Word*;

template <class Word, int ORDER = __ATOMIC_RELAXED>
INLINE Word load(u64 at) {
  return __hip_atomic_load(Global<Word>(at), ORDER, __HIP_MEMORY_SCOPE_SYSTEM);
}

template <class Word>
INLINE void publish(u64 at, Word value) {
  __hip_atomic_store(Global<Word>(at), value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

INLINE uint2 split(u64 word) { return make_uint2(u32(word), u32(word >> 32)); }

INLINE u32 load1(u64 at) { return load<u8>(at); }
INLINE u32 load4(u64 at) { return load<u32>(at); }
INLINE uint2 load8(u64 at) { return split(load<u64>(at)); }
INLINE uint2 load8_private(u64 at) { return split(*Global<u64>(at)); }
INLINE ulonglong2 load_pair(u64 at) { return make_ulonglong2(load<u64>(at), load<u64>(at + 8)); }

// In halves, since no wider load has a scope.
INLINE uint4 load16(u64 at) {
  const uint2 low = load8(at), high = load8(at + 8);
  return make_uint4(low.x, low.y, high.x, high.y);
}

INLINE uint4 load16_settled(u64 at) { return load16(at); }

// There is no such instruction, and it is only a hint.
INLINE void prefetch(u64) {}

// Only a hint too.
template <class Value>
INLINE void pin(Value&) {}

INLINE u32 acquire4(u64 at) { return load<u32, __ATOMIC_ACQUIRE>(at); }
INLINE u64 acquire8(u64 at) { return load<u64, __ATOMIC_ACQUIRE>(at); }
INLINE void publish4(u64 at, u32 value) { publish(at, value); }
INLINE void publish8(u64 at, u64 value) { publish(at, value); }

INLINE void store_pair(u64 at, u64 first, u64 second) {
  publish(at, first);
  publish(at + 8, second);
}

// The same memory is read as other types.
typedef u32 Words2 __attribute__((ext_vector_type(2), may_alias));
typedef u32 Words4 __attribute__((ext_vector_type(4), may_alias));

INLINE void store8(u64 at, uint2 value) { *(Words2*)Global<u8>(at) = Words2{value.x, value.y}; }

INLINE void store16(u64 at, uint4 value) {
  *(Words4*)Global<u8>(at) = Words4{value.x, value.y, value.z, value.w};
}

INLINE void add4(u64 at, u32 value) {
  __hip_atomic_fetch_add(Global<u32>(at), value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

INLINE void add4_gpu(u64 at, u32 value) {
  __hip_atomic_fetch_add(Global<u32>(at), value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

INLINE void fence() { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, ""); }
INLINE void fence_gpu() { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent"); }

// There is no switch. Their callers look at UNISONO_HAS_SWITCH first.
INLINE void fence_aliases() {}
INLINE void store_in_switch(u64, uint4) {}

template <Summand>
INLINE uint4 sum_in_switch(u64) {
  return make_uint4(0, 0, 0, 0);
}

INLINE u64 nanoseconds() {
  const u64 ticks = wall_clock64();
  return ticks / CLOCK_KHZ * 1000000 + ticks % CLOCK_KHZ * 1000000 / CLOCK_KHZ;
}

// The instruction counts cycles, whose length varies.
INLINE void nap(u32 nanoseconds) {
  const u64 start = wall_clock64(), ticks = u64(nanoseconds) * CLOCK_KHZ / 1000000;
  do __builtin_amdgcn_s_sleep(1);
  while (wall_clock64() - start < ticks);
}

INLINE u32 ballot(bool condition) { return u32(__ballot(condition) >> (__lane_id() & WARP)); }
INLINE bool any_in_warp(bool condition) { return ballot(condition) != 0; }

INLINE void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

// A lane that waits holds up its wave, so the compiler must not put the branch that waits first.
#define TELL_BEFORE_WAITING() __builtin_amdgcn_wave_barrier()

template <class Value>
INLINE Value from_lane(Value value, u32 lane) {
  return __shfl(value, lane, WARP);
}

template <class Value>
INLINE Value from_lane_xor(Value value, u32 bits) {
  return __shfl_xor(value, bits, WARP);
}

template <class Value>
INLINE Value from_lane_below(Value value, u32 distance) {
  return __shfl_up(value, distance, WARP);
}

template <class Value>
INLINE Value from_lane_above(Value value, u32 distance) {
  return __shfl_down(value, distance, WARP);
}

template <class Value>
INLINE Value* global_pointer(u64 at) {
  return (Value*)(u8*)Global<u8>(at);
}

template <class Value>
INLINE Value* opaque_pointer(u64 at) {
  return global_pointer<Value>(at);
}

INLINE uint4 load_streaming(const void* at) {
  const Words4 words = __builtin_nontemporal_load((const Words4*)at);
  return make_uint4(words.x, words.y, words.z, words.w);
}

INLINE void store_streaming(void* at, uint4 value) {
  __builtin_nontemporal_store(Words4{value.x, value.y, value.z, value.w}, (Words4*)at);
}

// The instruction saturates, but a cast lets the compiler assume that it never has to.
INLINE int truncate_to_int(float value) {
  int integer;
  asm("v_cvt_i32_f32 %0, %1" : "=v"(integer) : "v"(value));
  return integer;
}

INLINE int round_to_int(float value) { return truncate_to_int(rintf(value)); }

// HIP starts no kernel early.
INLINE void await_previous_kernel() {}
INLINE void admit_next_kernel() {}

struct Native {
  static INLINE float widen_f16(u16 bits) { return __builtin_bit_cast(_Float16, bits); }

  static INLINE u32 round_f16(float value) {
    // Keeps the product before it from being merged with this rounding.
    asm("" : "+v"(value));
    return __builtin_bit_cast(u16, _Float16(value));
  }

  template <int LANE_BITS>
  static INLINE u32 spread_top_bits(u32 word) {
    constexpr u32 FULL = (1u << LANE_BITS) - 1, EACH = ~0u / FULL;
    return (word >> (LANE_BITS - 1) & EACH) * FULL;
  }
};

}  // namespace unisono
