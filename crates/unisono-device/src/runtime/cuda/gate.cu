// Posts to a word in pinned memory, or holds its stream until the word has come
// far enough.

#include "platform.cuh"

using namespace unisono;

// As in callbacks.rs.
struct Gate {
  u64 word, value, holds;
};

extern "C" __global__ void gate(const Gate gate) {
  if (gate.holds) {
    // The host keeps the deadline, and raises the word when it passes.
    while (acquire8(gate.word) < gate.value)
      nap(200);
  } else {
    // Orders the stream's earlier work ahead of the word.
    fence();
    publish8(gate.word, gate.value);
  }
}
