// Everything that only NVIDIA's GPUs understand.
//
// All access to memory that another rank may touch is at system scope, whether that rank is on
// this GPU or on another, so that both run the same code.

namespace unisono {

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define INLINE __device__ __forceinline__

constexpr u32 WARP = 32;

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

// The scalar of a pre-multiplied sum, which is `word` or else what that points to.
template <class Bits>
INLINE Bits scalar_of(u64 word, bool is_address) {
  return is_address ? *(const Bits*)word : Bits(word);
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

INLINE void fence() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }

// Orders accesses for the blocks of this GPU only.
INLINE void fence_gpu() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

INLINE u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

INLINE void nap(u32 nanoseconds) { __nanosleep(nanoseconds); }

INLINE bool any_in_warp(bool condition) { return __any_sync(~0u, condition); }

template <class Value>
INLINE Value from_lane(Value value, u32 lane) {
  return __shfl_sync(~0u, value, lane);
}

// A kernel may be started before the one ahead of it in its stream has ended. It must not touch
// global memory until this returns.
INLINE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace unisono
