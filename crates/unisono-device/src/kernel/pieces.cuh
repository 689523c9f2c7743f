// Reads and writes up to a vector of bytes at any alignment.
//
// Loads are at system scope, so no cache serves them, and each costs a whole trip over the bus
// however narrow it is. So they take the aligned vectors that the bytes lie in, and drop the other
// bytes. Only the last bytes of a move, or of a codec's block, are read singly, since the buffer
// may end there and a memory checker knows it.

namespace unisono {

constexpr u32 VECTOR_BYTES = sizeof(uint4);

// One thread's piece of one operand.
struct Span {
  u64 at;
  u32 bytes;
  // Its last vector reaches past the operand's end.
  bool is_ragged;

  // From `at` to `stop`, in an operand that goes on to `end`.
  static INLINE Span between(u64 at, u64 stop, u64 end) {
    return {at, u32(stop - at), ((stop - 1) | (VECTOR_BYTES - 1)) >= end};
  }

  INLINE u32 offset() const { return u32(at) % VECTOR_BYTES; }
  // 0 if it is not to be loaded.
  INLINE u64 first_vector() const { return is_ragged ? 0 : at - offset(); }
};

INLINE uint4 load_vector(u64 at) { return at == 0 ? uint4{} : load16(at); }

__device__ __noinline__ uint4 load_singly(u64 at, u32 bytes) {
  u32 words[4] = {};
#pragma unroll
  for (u32 byte = 0; byte < VECTOR_BYTES; ++byte) {
    if (byte < bytes) words[byte / 4] |= load1(at + byte) << byte % 4 * 8;
  }
  return make_uint4(words[0], words[1], words[2], words[3]);
}

// Brings the bytes of `span` to the front, given its first vector.
INLINE uint4 align(Span span, uint4 first) {
  if (span.is_ragged) return load_singly(span.at, span.bytes);
  const u32 offset = span.offset();
  if (offset == 0) return first;
  uint4 second = {};
  if (offset + span.bytes > VECTOR_BYTES) second = load16(span.first_vector() + VECTOR_BYTES);
  u32 words[] = {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
  // In steps, because an index that is not constant would move the words out of registers.
#pragma unroll
  for (u32 i = 0; i < 6; ++i) words[i] = offset & 8 ? words[i + 2] : words[i];
#pragma unroll
  for (u32 i = 0; i < 5; ++i) words[i] = offset & 4 ? words[i + 1] : words[i];
#pragma unroll
  for (u32 i = 0; i < 4; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], offset % 4 * 8);
  return make_uint4(words[0], words[1], words[2], words[3]);
}

template <class Part>
INLINE void store_parts(Span span, uint4 value) {
  const u32 words[] = {value.x, value.y, value.z, value.w};
#pragma unroll
  for (u32 byte = 0; byte < VECTOR_BYTES; byte += sizeof(Part)) {
    if (byte < span.bytes) *(Part*)(span.at + byte) = Part(words[byte / 4] >> byte % 4 * 8);
  }
}

__device__ __noinline__ void store_in_parts(Span span, uint4 value) {
  const u32 low_bits = u32(span.at) | span.bytes;
  if (low_bits % 4 == 0) store_parts<u32>(span, value);
  else if (low_bits % 2 == 0) store_parts<u16>(span, value);
  else store_parts<u8>(span, value);
}

// Writes the front of `value`, and no byte outside `span`.
INLINE void store(Span span, uint4 value) {
  if (span.bytes == 16 && span.at % 16 == 0) store16(span.at, value);
  else if (span.bytes == 8 && span.at % 8 == 0) store8(span.at, make_uint2(value.x, value.y));
  else store_in_parts(span, value);
}

}  // namespace unisono
