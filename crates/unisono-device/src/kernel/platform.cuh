// Everything that only NVIDIA's GPUs understand, from sm_70 up. platform_hip.cuh has the same for
// AMD's, and no other file knows which it is compiled for.
//
// All access to memory that another rank may touch is at system scope, whether that rank is on
// this GPU or on another, so that both run the same code.

#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

namespace unisono {

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define INLINE __device__ __forceinline__

constexpr u32 WARP = 32;

// What a switch takes a vector to hold. Signed and unsigned integers have the same sums.
enum class Summand { F16, BF16, F32, F64, INT32, INT64 };

// The scalar of a pre-multiplied sum, which is `word` or else what that points to.
template <class Bits>
INLINE Bits scalar_of(u64 word, bool is_address) {
  return is_address ? *(const Bits*)word : Bits(word);
}

}  // namespace unisono

#ifdef __HIP__
#include "platform_hip.cuh"
#else

// Declares a kernel of `THREADS` threads. It reaches its argument through `ARGUMENT`.
#define KERNEL(Argument)                                                           \
  extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR) \
      run(const __grid_constant__ Argument argument)

// That argument where the driver has put it, so that taking its address makes no copy.
#define ARGUMENT argument

// All peers are behind the same links, so long runs of stores to one of them lose nothing.
#define WRITES_TO_ALL_AT_ONCE false

#define UNISONO_ROUNDS_PAIRS (__CUDA_ARCH__ >= 800)
#define UNISONO_REDUCES_WARPS (__CUDA_ARCH__ >= 800)

// sm_89 has the fp8 conversions too, but PTX admits that only from CUDA 12.1.
#if __CUDA_ARCH__ >= 900 || \
    (__CUDA_ARCH__ == 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201)
#define UNISONO_HAS_FP8 1
#else
#define UNISONO_HAS_FP8 0
#endif

#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
#define UNISONO_HAS_SWITCH 1
#else
#define UNISONO_HAS_SWITCH 0
#endif

namespace unisono {

INLINE uint4 load16(u64 at) {
  uint4 value;
  asm volatile("ld.relaxed.sys.global.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
               : "l"(at)
               : "memory");
  return value;
}

INLINE uint2 load8(u64 at) {
  uint2 value;
  asm volatile("ld.relaxed.sys.global.v2.u32 {%0,%1}, [%2];"
               : "=r"(value.x), "=r"(value.y)
               : "l"(at)
               : "memory");
  return value;
}

// Through the multiprocessor's cache, for memory that no other rank writes.
INLINE uint2 load8_private(u64 at) {
  uint2 value;
  asm volatile("ld.global.v2.u32 {%0,%1}, [%2];"
               : "=r"(value.x), "=r"(value.y)
               : "l"(at)
               : "memory");
  return value;
}

// Likewise, or for what a peer wrote before a signal that this block has acquired.
INLINE uint4 load16_settled(u64 at) {
  uint4 value;
  asm volatile("ld.global.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
               : "l"(at)
               : "memory");
  return value;
}

// Has the compiler work `value` out by here, and not only where it is used.
INLINE void pin(u32& value) { asm volatile("" : "+r"(value)); }
INLINE void pin(u64& value) { asm volatile("" : "+l"(value)); }

INLINE void prefetch(u64 at) { asm volatile("prefetch.global.L1 [%0];" ::"l"(at)); }

INLINE u32 load4(u64 at) {
  u32 value;
  asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}

INLINE u32 load1(u64 at) {
  u32 value;
  asm volatile("ld.relaxed.sys.global.u8 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}

INLINE u32 acquire4(u64 at) {
  u32 value;
  asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}

INLINE u64 acquire8(u64 at) {
  u64 value;
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}

// Two words, each of which is read whole.
INLINE ulonglong2 load_pair(u64 at) {
  ulonglong2 value;
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0,%1}, [%2];"
               : "=l"(value.x), "=l"(value.y)
               : "l"(at)
               : "memory");
  return value;
}

// Two words, each of which is written whole.
INLINE void store_pair(u64 at, u64 first, u64 second) {
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1,%2};" ::"l"(at), "l"(first), "l"(second)
               : "memory");
}

INLINE void publish4(u64 at, u32 value) {
  asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

INLINE void publish8(u64 at, u64 value) {
  asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

// Plain stores. A later `fence` or the end of the kernel publishes them.
INLINE void store16(u64 at, uint4 value) {
  asm volatile("st.global.v4.u32 [%0], {%1,%2,%3,%4};" ::"l"(at), "r"(value.x), "r"(value.y),
               "r"(value.z), "r"(value.w)
               : "memory");
}

INLINE void store8(u64 at, uint2 value) {
  asm volatile("st.global.v2.u32 [%0], {%1,%2};" ::"l"(at), "r"(value.x), "r"(value.y) : "memory");
}

INLINE void add4(u64 at, u32 value) {
  asm volatile("red.relaxed.sys.global.add.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

// Atomic among this GPU's threads only. In host memory, PCIe offers no more than that.
INLINE void add4_gpu(u64 at, u32 value) {
  asm volatile("red.relaxed.gpu.global.add.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

INLINE void fence() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }

// Orders accesses for the blocks of this GPU only.
INLINE void fence_gpu() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

// Orders accesses to one place by its multicast address and by its plain one.
INLINE void fence_aliases() {
#if UNISONO_HAS_SWITCH
  asm volatile("fence.proxy.alias;" ::: "memory");
#endif
}

// The sum of the vectors that a multicast address stands for. Integers and f64 go one by one.
template <Summand SUMMAND>
INLINE uint4 sum_in_switch(u64 at) {
  uint4 sum = {};
#if UNISONO_HAS_SWITCH
#define UNISONO_SUM(type, results, address, ...)                                 \
  asm volatile("multimem.ld_reduce.relaxed.sys.global.add." type " " results ";" \
               : __VA_ARGS__                                                     \
               : "l"(address)                                                    \
               : "memory")
#define UNISONO_SUM_VECTOR(type) \
  UNISONO_SUM(type, "{%0,%1,%2,%3}, [%4]", at, "=r"(sum.x), "=r"(sum.y), "=r"(sum.z), "=r"(sum.w))
  if constexpr (SUMMAND == Summand::F16) {
    UNISONO_SUM_VECTOR("acc::f32.v4.f16x2");
  } else if constexpr (SUMMAND == Summand::BF16) {
    UNISONO_SUM_VECTOR("acc::f32.v4.bf16x2");
  } else if constexpr (SUMMAND == Summand::F32) {
    UNISONO_SUM_VECTOR("v4.f32");
  } else if constexpr (SUMMAND == Summand::INT32) {
    u32 words[4];
#pragma unroll
    for (u32 k = 0; k < 4; ++k) UNISONO_SUM("u32", "%0, [%1]", at + 4 * k, "=r"(words[k]));
    sum = make_uint4(words[0], words[1], words[2], words[3]);
  } else {
    u64 words[2];
#pragma unroll
    for (u32 k = 0; k < 2; ++k) {
      if constexpr (SUMMAND == Summand::F64)
        UNISONO_SUM("f64", "%0, [%1]", at + 8 * k, "=l"(words[k]));
      else UNISONO_SUM("u64", "%0, [%1]", at + 8 * k, "=l"(words[k]));
    }
    sum = make_uint4(u32(words[0]), u32(words[0] >> 32), u32(words[1]), u32(words[1] >> 32));
  }
#undef UNISONO_SUM_VECTOR
#undef UNISONO_SUM
#endif
  return sum;
}

// Writes all the vectors that a multicast address stands for.
INLINE void store_in_switch(u64 at, uint4 value) {
#if UNISONO_HAS_SWITCH
  asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1,%2,%3,%4};" ::"l"(at), "r"(value.x),
               "r"(value.y), "r"(value.z), "r"(value.w)
               : "memory");
#endif
}

INLINE u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

INLINE void nap(u32 nanoseconds) { __nanosleep(nanoseconds); }

INLINE bool any_in_warp(bool condition) { return __any_sync(~0u, condition); }

INLINE void sync_warp() { __syncwarp(); }

// All threads pass this between telling a peer something and waiting, unless a barrier is there.
// Here a thread that waits holds up no other.
#define TELL_BEFORE_WAITING()

template <class Value>
INLINE Value from_lane(Value value, u32 lane) {
  return __shfl_sync(~0u, value, lane);
}

// From the lane whose index differs in these bits.
template <class Value>
INLINE Value from_lane_xor(Value value, u32 bits) {
  return __shfl_xor_sync(~0u, value, bits);
}

// From the lane whose index is so much lower, or higher. A lane that has none keeps its own.
template <class Value>
INLINE Value from_lane_below(Value value, u32 distance) {
  return __shfl_up_sync(~0u, value, distance);
}

template <class Value>
INLINE Value from_lane_above(Value value, u32 distance) {
  return __shfl_down_sync(~0u, value, distance);
}

// A bit for each lane.
INLINE u32 ballot(bool condition) { return __ballot_sync(~0u, condition); }

// Tells the compiler that this is global memory, which gives quicker instructions.
template <class Value>
INLINE Value* global_pointer(u64 at) {
  return (Value*)__cvta_global_to_generic(at);
}

// The same, for an address that may be a choice between several or 0. If NVRTC 13.0 sees that
// choice, its search for the pointer's address space may never end.
template <class Value>
INLINE Value* opaque_pointer(u64 at) {
  asm("" : "+l"(at));
  return global_pointer<Value>(at);
}

// For global memory that is touched once, and so should be the first to leave the caches.
INLINE uint4 load_streaming(const void* at) { return __ldcs((const uint4*)at); }
INLINE void store_streaming(void* at, uint4 value) { __stcs((uint4*)at, value); }

// To the nearest, and ties to even. It saturates, and makes 0 of a NaN.
INLINE int round_to_int(float value) { return __float2int_rn(value); }

// As `round_to_int`, but toward zero.
INLINE int truncate_to_int(float value) { return __float2int_rz(value); }

// A kernel may be started before the one ahead of it in its stream has ended. It must not touch
// global memory until this returns.
INLINE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel start, up to its `await_previous_kernel`, once every block has called this or
// ended. That kernel then holds room on the GPU, so all that this block waits for must be running.
INLINE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// What portable code builds on. A packed result has its first argument in the low bits.
struct Native {
  static INLINE float widen_f16(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }

  static INLINE unsigned round_f16(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }

  // Fills each lane of 8 or 16 bits with its top bit.
  template <int LANE_BITS>
  static INLINE unsigned spread_top_bits(unsigned word) {
    unsigned mask;
    asm("prmt.b32 %0, %1, 0, %2;" : "=r"(mask) : "r"(word), "r"(LANE_BITS == 8 ? 0xBA98 : 0xBB99));
    return mask;
  }

#if UNISONO_REDUCES_WARPS
  static INLINE u32 warp_sum(u32 value) { return __reduce_add_sync(~0u, value); }
  static INLINE u32 warp_max(u32 value) { return __reduce_max_sync(~0u, value); }
#endif

#if UNISONO_ROUNDS_PAIRS
  static INLINE unsigned round_f16x2(float low, float high) {
    unsigned pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  }

  static INLINE unsigned round_bf16x2(float low, float high) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  }
#endif

#if UNISONO_HAS_FP8
  static INLINE unsigned e4m3x2_to_f16x2(unsigned short pair) {
    unsigned halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
    return halves;
  }

  static INLINE unsigned saturate_e4m3x2(float low, float high) {
    unsigned short pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
  }

  static INLINE unsigned saturate_e5m2x2(float low, float high) {
    unsigned short pair;
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
  }
#endif
};

}  // namespace unisono

#endif
