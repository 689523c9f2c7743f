// What a kernel is told, and where it works. job.rs and damage.rs describe each field.

namespace unisono::frames {

enum ElementType : u8 { TYPE_F32, TYPE_F16, TYPE_BF16 };

struct Operand {
  enum : u8 { FRAME = 1, WIDE = 2, SCALED = 4, VARIES = 8, LOSSY = 16 };

  u64 address, memory;
  u32 seed, whole_len, last_len;
  u16 memory_words;
  u8 coder, flags;

  INLINE bool is(u8 flag) const { return flags & flag; }
  // Whether its codec is given f32.
  INLINE bool codes_wide() const { return is(WIDE | LOSSY); }
};

// Its inputs, its output and its targets follow it.
struct Job {
  enum : u8 { HAS_OUTPUT = 1, COMPLETES = 2, SCALES = 4, SCALAR_IS_ADDRESS = 8 };

  u64 len, scalar;
  u32 salt;
  u16 tag;
  ElementType type;
  u8 flags;
  u32 divisor;
  u16 inputs, targets;

  INLINE bool is(u8 flag) const { return flags & flag; }
  INLINE u32 blocks() const { return (len + BLOCK_LEN - 1) / BLOCK_LEN; }
  INLINE const Operand& input(u32 index) const { return ((const Operand*)(this + 1))[index]; }
  INLINE const Operand& output() const { return input(inputs); }
  INLINE const Operand& target(u32 index) const { return input(inputs + is(HAS_OUTPUT) + index); }
};

static_assert(sizeof(Job) == 32 && sizeof(Operand) == 32);

enum Fault : u32 { NO_FAULT, BAD_HEAD, OUTSIDE, BAD_CHECK, BAD_SUM, REFUSED, BAD_LENGTH, DISOWNED };

// What the warps share, in device memory. Their scratch follows it.
struct alignas(128) Workshop {
  u64 report_at;
  // The blocks of the output that have a place, above their bytes. The last block resets it.
  u64 placed;
  // For a kernel that deals out blocks.
  u32 tickets;

  INLINE u64 scratch(u32 warp, u32 bytes_each) const {
    return u64(this + 1) + u64(warp) * bytes_each;
  }

  // An earlier job's report stays, since what follows from it is no news.
  INLINE void report(const Job& job, u32 block, u32 input, u32 coder, Fault fault) const {
    if (lane_index() != 0 || acquire8(report_at) != 0) return;
    publish8(report_at, u64(block) << 40 | u64(job.tag) << 24 | input << 12 | coder << 4 | fault);
  }
};

}  // namespace unisono::frames
