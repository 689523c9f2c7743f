// The queue by which any thread has a proxy on the host move bytes. port_queue.rs is its other end.
//
// `keep_waiting` is asked after each poll, and ends the wait by returning false.

namespace unisono {

constexpr u32 PORT_SLOTS = 1024, PORT_SLOT_BYTES = 64;
// The count of finished requests once the proxy has stopped for good.
constexpr u64 PORT_CLOSED = ~0ull;

// In device memory.
struct PortQueue {
  // Pinned memory: the count of finished requests, and then the slots.
  u64 ring;
  u64 tickets;
  // At most that count, and quicker to read.
  u64 known_finished;
  // Set while a thread reads that count.
  u32 is_asking;
};

struct PortRequest {
  // With a key, `to` is an offset in the peer's memory of that key. A signal has no source, and
  // writes `bytes` as a word.
  u64 to, from, bytes, key;
  u32 peer;
};

// One thread at a time asks the host. Reads of one word there take turns, and the end of every copy
// waits for all that are under way.
INLINE u64 count_finished(PortQueue* queue) {
  const u64 known = acquire8(u64(&queue->known_finished));
  if (atomicExch(&queue->is_asking, 1u) != 0) return known;
  // Pairs with the store in the host's `PortQueue::finish`.
  const u64 finished = acquire8(queue->ring);
  if (finished > known) {
    // Pairs with the first load above.
    fence_gpu();
    atomicMax(&queue->known_finished, finished);
  }
  atomicExch(&queue->is_asking, 0u);
  return finished;
}

template <class KeepWaiting>
INLINE bool await_requests(PortQueue* queue, u64 count, KeepWaiting& keep_waiting) {
  for (;;) {
    const u64 finished = count_finished(queue);
    if (finished >= count) return finished != PORT_CLOSED;
    if (!keep_waiting()) return false;
  }
}

// Returns how many requests must have finished for this one to be among them, or 0 if it gave up.
template <class KeepWaiting>
INLINE u64 submit_request(PortQueue* queue, const PortRequest& request, KeepWaiting& keep_waiting) {
  const u64 count = atomicAdd(&queue->tickets, 1ull) + 1;
  // Once the port is closed the sum wraps, and either way is right: no slot is read any more.
  if (count > acquire8(u64(&queue->known_finished)) + PORT_SLOTS &&
      !await_requests(queue, count - PORT_SLOTS, keep_waiting))
    return 0;
  const u64 slot = queue->ring + (1 + (count - 1) % PORT_SLOTS) * PORT_SLOT_BYTES;
  store_pair(slot, request.to, request.from);
  store_pair(slot + 16, request.bytes, request.key);
  publish8(slot + 32, request.peer);
  // Pairs with the load in the host's `PortQueue::take`. It also publishes the source.
  fence();
  publish8(slot + 40, count);
  return count;
}

}  // namespace unisono
