// Raises a signal for a peer, or waits for a peer's. Both count in memory, so graphs can replay them.

#include "platform.cuh"

using namespace unisono;

// signal.rs describes each field.
struct Arguments {
  u64 raised, taken, awaited, failed;
  u32 count, peer;
};

extern "C" __global__ void run(const Arguments arguments) {
  if (arguments.count == 0) {
    // Orders the stream's earlier puts ahead of the signal. Each counter has one writer at a time.
    fence();
    if (load4(arguments.failed) == 0) publish4(arguments.raised, load4(arguments.raised) + 1);
    return;
  }
  const u32 wanted = load4(arguments.taken) + arguments.count;
  // The host keeps the deadline, and sets `failed` when it passes.
  publish4(arguments.awaited, arguments.peer + 1);
  while (int(acquire4(arguments.raised) - wanted) < 0 && load4(arguments.failed) == 0) nap(200);
  publish4(arguments.awaited, 0);
  publish4(arguments.taken, wanted);
}
