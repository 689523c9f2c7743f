// Finds, checks and writes the blocks of a frame, as ../frame/block.rs does.
//
// With IS_ALONE, a frame is in this GPU's memory and nothing else touches it while the kernel runs,
// so the codec works on it where it is. Otherwise it may be across the bus. It is then read or
// written once, in whole vectors, and the codec works on a copy in the warp's `room`.

namespace unisono::frames {

constexpr u32 HEAD_BYTES = 8, ENTRY_BYTES = 8, CHECK_BYTES = 4;
constexpr u32 PER_INDEX = 0x9E3779B1, PER_BYTE = 0x85EBCA6B;

// The length of the block that holds so many of a codec's bytes.
INLINE u32 padded(u32 len) { return (len + CHECK_BYTES + 15) / 16 * 16; }

INLINE u32 directory_bytes(u32 blocks) {
  return (HEAD_BYTES + blocks * ENTRY_BYTES + 15) / 16 * 16;
}

// One lane calls this.
INLINE void write_head(u64 frame, u32 bytes, u32 blocks) {
  store8(frame, make_uint2(bytes, blocks));
  if (blocks % 2 == 0) store8(frame + HEAD_BYTES + blocks * ENTRY_BYTES, make_uint2(0, 0));
}

// A vector's part of the check.
INLINE u32 weigh(u32 index, uint4 words) {
  const u32 weight = 8 * index + 1;
  return weight * (words.x + words.y + words.z + words.w) + 2 * words.y + 4 * words.z + 6 * words.w;
}

// This lane's part of the check of whole vectors, which it also copies unless `to` is `from`.
template <bool IS_FROM_AFAR>
INLINE u32 weigh_and_copy(u64 from, u64 to, u32 vectors) {
  constexpr u32 DEPTH = 8;
  u32 sum = 0;
#pragma unroll 1
  for (u32 first = lane_index(); first < vectors; first += DEPTH * WARP) {
    uint4 loaded[DEPTH] = {};
#pragma unroll
    for (u32 k = 0; k < DEPTH; ++k) {
      const u64 at = from + 16ull * first + 16 * k * WARP;
      if (first + k * WARP >= vectors) continue;
      loaded[k] = IS_FROM_AFAR ? load16(at) : *global_pointer<uint4>(at);
    }
#pragma unroll
    for (u32 k = 0; k < DEPTH; ++k) {
      const u64 at = to + 16ull * first + 16 * k * WARP;
      sum += weigh(first + k * WARP, loaded[k]);
      if (to != from && first + k * WARP < vectors) store16(at, loaded[k]);
    }
  }
  return sum;
}

// A codec's bytes for one block.
struct Encoded {
  u64 address;
  u32 len;
};

// One block of each operand of a job. All lanes of a warp make each call together.
template <bool IS_ALONE>
struct Block {
  const Job& job;
  Workshop* workshop;
  u32 index;

  INLINE u64 first() const { return u64(index) * BLOCK_LEN; }
  INLINE u32 len() const { return min(u64(BLOCK_LEN), job.len - first()); }

  // Checks the block of an input and decodes it, or else reports what is wrong.
  INLINE bool read(const Operand& frame, u32 input, u64 values, u64 room) const {
    Encoded encoded;
    Fault fault = find(frame, encoded);
    if (fault == NO_FAULT && !check(frame, encoded, room)) fault = BAD_CHECK;
    if (fault == NO_FAULT && index == 0 && !adds_up(frame)) fault = BAD_SUM;
    if (fault == NO_FAULT && !decode(frame, encoded, values)) fault = REFUSED;
    if (fault != NO_FAULT) workshop->report(job, index, input, frame.coder, fault);
    return fault == NO_FAULT;
  }

  // Encodes the block of the output.
  INLINE Encoded write(const Operand& frame, u64 values, u64 room) const {
    const bool varies = frame.is(Operand::VARIES);
    const u64 bytes = IS_ALONE && !varies ? fixed_address(frame) : room;
    const Coding coding = {values, memory(frame), bytes, len(), 0};
    Encoded encoded = {bytes, Coders::call<IS_ALONE, false>(frame.coder, coding)};
    if (varies ? encoded.len > most(frame) : encoded.len != most(frame)) {
      workshop->report(job, index, 0, frame.coder, BAD_LENGTH);
      encoded.len = most(frame);
    }
    seal(frame, encoded, varies ? place(frame, encoded.len) : fixed_address(frame));
    return encoded;
  }

  // Gives what the output's readers will get, and brings the codec's memory up to date.
  INLINE void read_back(const Operand& frame, Encoded encoded, u64 values) const {
    if (!decode(frame, encoded, values)) workshop->report(job, index, 0, frame.coder, DISOWNED);
  }

  // Every block of a varying output must take a place, also one that cannot be written.
  INLINE u64 place(const Operand& frame, u32 encoded_len) const {
    u32 offset = 0;
    if (lane_index() == 0) {
      const u64 before = atomicAdd(&workshop->placed, 1ull << 32 | padded(encoded_len));
      offset = directory_bytes(job.blocks()) + u32(before);
      store8(entry(frame), make_uint2(offset, encoded_len));
      if (u32(before >> 32) == job.blocks() - 1) {
        write_head(frame.address, offset + padded(encoded_len), job.blocks());
        publish8(u64(&workshop->placed), 0);
      }
    }
    return frame.address + from_lane(offset, 0);
  }

 private:
  INLINE u32 most(const Operand& frame) const {
    return index == job.blocks() - 1 ? frame.last_len : frame.whole_len;
  }

  INLINE u64 fixed_address(const Operand& frame) const {
    return frame.address + u64(index) * padded(frame.whole_len);
  }

  INLINE u64 entry(const Operand& frame) const {
    return frame.address + HEAD_BYTES + index * ENTRY_BYTES;
  }

  INLINE u64 memory(const Operand& frame) const {
    return frame.memory + first() * frame.memory_words * sizeof(float);
  }

  INLINE u32 seed(const Operand& frame, u32 encoded_len) const {
    return frame.seed + job.salt + index * PER_INDEX + encoded_len * PER_BYTE;
  }

  INLINE Fault find(const Operand& frame, Encoded& encoded) const {
    encoded = {fixed_address(frame), most(frame)};
    if (!frame.is(Operand::VARIES)) return NO_FAULT;
    // From one lane, so that all agree even if the frame's owner is changing it.
    const uint2 words = load8(lane_index() == 0 ? frame.address : entry(frame));
    const u32 bytes = from_lane(words.x, 0), blocks = from_lane(words.y, 0);
    const u32 offset = from_lane(words.x, 1), encoded_len = from_lane(words.y, 1);
    const u32 least = directory_bytes(job.blocks());
    const u32 room = least + (job.blocks() - 1) * padded(frame.whole_len) + padded(frame.last_len);
    if (blocks != job.blocks() || bytes < least || bytes > room) return BAD_HEAD;
    if (encoded_len > encoded.len || offset % 16 != 0) return OUTSIDE;
    encoded = {frame.address + offset, encoded_len};
    return u64(offset) + padded(encoded_len) > bytes ? OUTSIDE : NO_FAULT;
  }

  // Checks the words that no block's check covers: the frame's length and the zeros.
  INLINE bool adds_up(const Operand& frame) const {
    if (!frame.is(Operand::VARIES)) return true;
    const u32 start = directory_bytes(job.blocks());
    u32 missing = 0, strays = 0;
#pragma unroll 4
    for (u32 pair = lane_index(); pair < start / ENTRY_BYTES; pair += WARP) {
      const uint2 words = load8(frame.address + pair * ENTRY_BYTES);
      if (pair == 0) missing += words.x - start;
      else if (pair <= job.blocks()) missing -= padded(words.y);
      else strays += (words.x | words.y) != 0;
    }
    return (warp_sum(missing) | warp_sum(strays)) == 0;
  }

  // Also moves `encoded` to where the codec may read it.
  INLINE bool check(const Operand& frame, Encoded& encoded, u64 room) const {
    const u64 copy = IS_ALONE ? encoded.address : room;
    const u32 bytes = padded(encoded.len);
    const u32 sum = warp_sum(weigh_and_copy<!IS_ALONE>(encoded.address, copy, bytes / 16));
    sync_warp();
    encoded.address = copy;
    // The sum has taken in the check itself, with the last weight.
    const u32 stated = *global_pointer<u32>(copy + bytes - CHECK_BYTES), weight = bytes / 2 - 1;
    return stated == seed(frame, encoded.len) + sum - weight * stated;
  }

  INLINE bool decode(const Operand& frame, Encoded encoded, u64 values) const {
    const Coding coding = {values, memory(frame), encoded.address, len(), encoded.len};
    return Coders::call<IS_ALONE, true>(frame.coder, coding);
  }

  // Makes a block at `to`. What follows the whole vectors takes a lane for each word.
  INLINE void seal(const Operand& frame, Encoded encoded, u64 to) const {
    const u32 vectors = encoded.len / 16, at = 16 * vectors + 4 * lane_index();
    u32 word = at < encoded.len ? *global_pointer<u32>(encoded.address + at) : 0;
    const u32 part = weigh_and_copy<false>(encoded.address, to, vectors);
    if (at < encoded.len && encoded.len - at < 4) word &= (1u << 8 * (encoded.len - at)) - 1;
    const u32 sum = warp_sum(part + (at / 2 + 1) * word);
    if (at == padded(encoded.len) - CHECK_BYTES) word = seed(frame, encoded.len) + sum;
    if (at < padded(encoded.len)) *global_pointer<u32>(to + at) = word;
  }
};

// No block writes the head of a frame that has none.
INLINE void write_if_empty(const Job& job) {
  if (job.len != 0 || !job.is(Job::HAS_OUTPUT) || !job.output().is(Operand::VARIES)) return;
  if (lane_index() == 0) write_head(job.output().address, directory_bytes(0), 0);
}

}  // namespace unisono::frames
