// The device's memory. Paddle reaches it only through these hooks and our kernels.

#include <sys/sysinfo.h>

#include <cstdlib>
#include <cstring>

#include "hooks.h"
#include "scheduler.h"

namespace unisono {
namespace {

constexpr size_t alignment = 64;

C_Status allocate(C_Device, void** data, size_t bytes) {
  return posix_memalign(data, alignment, bytes) == 0 ? C_SUCCESS : C_FAILED;
}

// Paddle frees the temporaries of an asynchronous call while that is in flight.
C_Status deallocate(C_Device, void* data, size_t bytes) {
  Scheduler& scheduler = Scheduler::instance();
  Accesses accesses{writes(data, bytes)};
  if (scheduler.last_conflict(accesses)) {
    scheduler.issue(std::make_shared<Job>(accesses, [=] { std::free(data); }));
  } else {
    std::free(data);
  }
  return C_SUCCESS;
}

C_Status fill(C_Device, void* data, unsigned char value, size_t bytes) {
  Scheduler::instance().wait_for_access({writes(data, bytes)});
  std::memset(data, value, bytes);
  return C_SUCCESS;
}

C_Status copy_now(C_Device, C_Stream stream, void* to, const void* from, size_t bytes) {
  Scheduler::instance().wait_for_access({occupies(stream), writes(to, bytes), reads(from, bytes)});
  if (bytes > 0) std::memmove(to, from, bytes);
  return C_SUCCESS;
}

C_Status copy_without_stream(C_Device device, void* to, const void* from, size_t bytes) {
  return copy_now(device, nullptr, to, from, bytes);
}

// Paddle follows a collective with copies that split its result, which must not block the caller.
C_Status copy_in_turn(C_Device device, C_Stream stream, void* to, const void* from, size_t bytes) {
  Scheduler& scheduler = Scheduler::instance();
  Accesses accesses{occupies(stream), writes(to, bytes), reads(from, bytes)};
  if (bytes == 0) return C_SUCCESS;
  if (!scheduler.last_conflict(accesses)) return copy_now(device, stream, to, from, bytes);
  scheduler.issue(std::make_shared<Job>(accesses, [=] { std::memmove(to, from, bytes); }));
  return C_SUCCESS;
}

C_Status measure(C_Device, size_t* total_bytes, size_t* free_bytes) {
  struct sysinfo host;
  if (sysinfo(&host) != 0) return C_FAILED;
  *total_bytes = host.totalram * host.mem_unit;
  *free_bytes = host.freeram * host.mem_unit;
  return C_SUCCESS;
}

}  // namespace

void add_memory_hooks(C_DeviceInterface& hooks) {
  hooks.device_memory_allocate = hooks.host_memory_allocate = allocate;
  hooks.device_memory_deallocate = hooks.host_memory_deallocate = deallocate;
  hooks.device_memory_set = fill;
  hooks.memory_copy_h2d = hooks.memory_copy_d2h = hooks.memory_copy_d2d = copy_without_stream;
  // Host memory may be freed or read as soon as the hook returns.
  hooks.async_memory_copy_h2d = hooks.async_memory_copy_d2h = copy_now;
  hooks.async_memory_copy_d2d = copy_in_turn;
  hooks.device_memory_stats = measure;
  hooks.device_min_chunk_size = [](C_Device, size_t* bytes) {
    *bytes = alignment;
    return C_SUCCESS;
  };
  // Keeps Paddle from pooling memory, together with the flag that _loading.py sets.
  hooks.device_max_chunk_size = [](C_Device, size_t* bytes) {
    *bytes = 0;
    return C_SUCCESS;
  };
}

}  // namespace unisono
