// What the proxy and the mover share. abi.rs describes each field, and supplies the constants.

namespace unisono {

struct Header {
  u8 kind, op;
  u16 sources, targets;
  u8 piece, skew;
  u64 len, divisor;
  u64 scalar[2];

  INLINE u32 words() const { return HEADER_WORDS + sources + targets; }
  INLINE u64 pieces() const { return (len + skew + piece - 1) >> (__ffs(piece) - 1); }
};

struct Operand {
  u64 word;

  INLINE u64 address() const { return word & ((1ull << SCALED_BIT) - 1); }
  INLINE bool is_wide() const { return word >> WIDE_BIT & 1; }
  INLINE bool is_scaled() const { return word >> SCALED_BIT & 1; }
};

// What the blocks share, in device memory.
struct Crew {
  // Where the next launch finds its first command.
  u64 position;
  // Blocks that have started, and that have ended. The launch's last block wraps each to 0.
  u32 arrived, departed;
  // The shares of the current move that are on offer, if positive, and those that are not done.
  int unclaimed;
  u32 unfinished;
  // The current command, if it is shared or long.
  alignas(CREW_COUNTER_BYTES) u64 command[MAX_COMMAND_WORDS];
};

struct Arguments {
  u64 pinned;
  Crew* crew;
  u64 failed, request;
};

static_assert(sizeof(Header) == 8 * HEADER_WORDS && sizeof(Arguments) == ARGUMENTS_BYTES);
static_assert(sizeof(Crew) == CREW_BYTES);

// The start of the block's current command, without lap bits. Most commands are no longer.
union Window {
  Header header;
  u64 words[WARP];
};

__shared__ Window window;

}  // namespace unisono
