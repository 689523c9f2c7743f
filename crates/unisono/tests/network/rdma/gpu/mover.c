// The mover kernel, for copies and for sums of 32-bit integers.

#include "stand_in.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { U32 = 3, SUM = 0, MOST_WORDS = 64 };

typedef union {
  struct {
    uint8_t kind, operator;
    uint16_t sources, targets, piece_and_skew;
    uint64_t len;
  };
  uint64_t words[MOST_WORDS];
} Command;

// What all movers have read and written in host memory.
_Atomic size_t host_bytes;

static uint64_t constant(const Mover* mover, const char* name) {
  const char* declaration = strstr(mover->constants, name);
  if (!declaration) standin_crash(name);
  return strtoull(strchr(declaration, '=') + 1, NULL, 10);
}

static char* reach_operand(uint64_t address, size_t bytes) {
  char* on_device = standin_resolve(ON_DEVICE, (void*)address, bytes);
  if (!on_device) host_bytes += bytes;
  return on_device ?: (char*)address;
}

static void perform(const Command* command, const uint64_t* operands, bool is_copy) {
  typedef uint32_t __attribute__((aligned(1))) Element;
  if (!is_copy && (command->kind != U32 || command->operator != SUM))
    standin_crash("the mover can only add u32");
  size_t bytes = command->len * (is_copy ? 1 : sizeof(Element));
  Element* result = malloc(bytes);
  for (int source = 0; source < command->sources; source++) {
    expect_flushed(operands[source]);
    Element* next = (Element*)reach_operand(operands[source], bytes);
    if (source == 0) memcpy(result, next, bytes);
    else for (size_t i = 0; i < command->len; i++) result[i] += next[i];
  }
  for (int target = 0; target < command->targets; target++)
    memcpy(reach_operand(operands[command->sources + target], bytes), result, bytes);
  free(result);
}

void run_mover(void* argument) {
  const Mover* mover = argument;
  _Atomic uint64_t* ring = mover->pinned + constant(mover, " RING_AT ");
  uint64_t ring_words = constant(mover, " RING_WORDS "), header = constant(mover, " HEADER_WORDS ");
  uint64_t lap_bit = constant(mover, " LAP_BIT ");
  uint64_t* position = standin_resolve(ON_DEVICE, mover->crew, sizeof *position);
  mover->pinned[constant(mover, " REQUEST_AT ")] = mover->request;
  for (bool is_finished = false; !is_finished && !*mover->failed;) {
    // The first word is written last.
    if (ring[*position % ring_words] >> lap_bit == *position / ring_words % 2) {
      usleep(200);
      continue;
    }
    Command command = {.words = {ring[*position % ring_words]}};
    uint64_t words = header + command.sources + command.targets;
    if (words > MOST_WORDS) standin_crash("a move has too many operands");
    for (uint64_t i = 0; i < words; i++)
      command.words[i] = ring[(*position + i) % ring_words] & ~(1ull << lap_bit);
    is_finished = command.kind == constant(mover, " KIND_FINISH ");
    if (!is_finished)
      perform(&command, command.words + header, command.kind == constant(mover, " KIND_COPY "));
    mover->pinned[constant(mover, " COMPLETED_AT ")] = *position += words;
  }
}
