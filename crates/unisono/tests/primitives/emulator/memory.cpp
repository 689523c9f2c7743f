// Devices, their memory, and multicast objects with the rules that cuda.h states for them.

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "emulator.h"

using namespace emulator;

namespace {

constexpr size_t GRANULARITY = 2 << 20, MULTICAST_GRANULARITY = 4 * GRANULARITY;
enum { MULTIPROCESSORS = 16, MAJOR = 75, VIRTUAL_MEMORY = 102, DESCRIPTORS = 103, MULTICAST = 132 };

// Memory, or else a multicast object for `members` devices. Neither is ever freed.
struct Object {
  int file, device;
  size_t bytes;
  unsigned members = 0;
  std::map<int, char*> bound = {};
};

struct MulticastProperties {
  unsigned members;
  size_t bytes;
};

std::mutex& mutex = *new std::mutex;
auto& by_inode = *new std::map<ino_t, Object*>;
auto& by_address = *new std::map<uint64_t, Object*>;
char contexts[DEVICES];
thread_local char* stack[8];
thread_local int depth;

int current_device() { return int(stack[depth] - contexts); }
bool can_access(int device, int peer) { return (device == ISOLATED) == (peer == ISOLATED); }

ino_t inode_of(int file) {
  struct stat status;
  return fstat(file, &status) == 0 ? status.st_ino : 0;
}

int create(Object** object, size_t bytes, unsigned members) {
  const int file = memfd_create("emulated", MFD_CLOEXEC);
  const size_t granularity = members ? MULTICAST_GRANULARITY : GRANULARITY;
  if (bytes % granularity != 0 || ftruncate(file, bytes) != 0) return INVALID;
  std::lock_guard lock(mutex);
  *object = by_inode[inode_of(file)] = new Object{file, current_device(), bytes, members};
  return SUCCESS;
}

// The start of the mapping that `address` is in, and its object.
std::pair<uint64_t, Object*> find(uint64_t address) {
  std::lock_guard lock(mutex);
  auto after = by_address.upper_bound(address);
  if (after == by_address.begin()) return {};
  const auto [start, object] = *--after;
  return address - start < object->bytes ? std::pair{start, object} : std::pair{0ul, nullptr};
}

}  // namespace

int emulator::resolve_multicast(uint64_t address, char* (&places)[DEVICES]) {
  const auto [start, object] = find(address);
  if (!object || !object->members || address % 16) crash("that is no vector of multicast memory");
  int count = 0;
  for (const auto& [device, memory] : object->bound) {
    if (!memory) crash("a device has bound no memory");
    places[count++] = memory + (address - start);
  }
  return count;
}

extern "C" {

int cuInit() { return SUCCESS; }
int cuGetErrorName(int, const char** name) { return *name = "an emulated error", SUCCESS; }
int cuDriverGetVersion(int* version) { return *version = 13000, SUCCESS; }
int cuDeviceGetCount(int* count) { return *count = DEVICES, SUCCESS; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, SUCCESS; }
int cuDeviceGetName(char* name) { return strcpy(name, "emulated"), SUCCESS; }
int cuDeviceGetUuid_v2(char* uuid, int device) { return memset(uuid, 1 + device, 16), SUCCESS; }
int cuDeviceTotalMem_v2(size_t* bytes) { return *bytes = 1 << 30, SUCCESS; }

int cuDeviceCanAccessPeer(int* can, int device, int peer) {
  return *can = can_access(device, peer), SUCCESS;
}

int cuDeviceGetAttribute(int* value, int attribute) {
  const bool has =
      attribute == VIRTUAL_MEMORY || attribute == DESCRIPTORS || attribute == MULTICAST;
  return *value = attribute == MAJOR ? 9 : attribute == MULTIPROCESSORS ? 8 : has, SUCCESS;
}

int cuDevicePrimaryCtxRetain(char** context, int id) { return *context = contexts + id, SUCCESS; }
int cuCtxGetCurrent(char** context) { return *context = stack[depth], SUCCESS; }
int cuCtxPushCurrent_v2(char* context) { return stack[++depth] = context, SUCCESS; }
int cuCtxPopCurrent_v2(char** context) { return *context = stack[depth--], SUCCESS; }
int cuCtxEnablePeerAccess() { return SUCCESS; }
int cuThreadExchangeStreamCaptureMode() { return SUCCESS; }

// New memory is not zeroed.
int cuMemAlloc_v2(void** start, size_t bytes) {
  return posix_memalign(start, 256, bytes) ? INVALID : (memset(*start, 0xA5, bytes), SUCCESS);
}

int cuMemFree_v2(void* start) { return expect_no_kernel("a free"), free(start), SUCCESS; }
int cuMemHostAlloc(void** start, size_t bytes) { return cuMemAlloc_v2(start, bytes); }
int cuMemFreeHost(void* start) { return cuMemFree_v2(start); }
int cuMemHostRegister_v2() { return SUCCESS; }
int cuMemHostUnregister() { return expect_no_kernel("cuMemHostUnregister"), SUCCESS; }
int cuMemHostGetDevicePointer_v2(void** address, void* start) { return *address = start, SUCCESS; }

int cuMemGetAllocationGranularity(size_t* bytes) { return *bytes = GRANULARITY, SUCCESS; }
int cuMemCreate(Object** object, size_t bytes) { return create(object, bytes, 0); }
int cuMemRelease() { return SUCCESS; }
int cuMemAddressFree(void* start, size_t bytes) { return munmap(start, bytes); }

int cuMemSetAccess(uint64_t start, size_t, const int* location) {
  return can_access(location[1], find(start).second->device) ? SUCCESS : INVALID;
}

// The range is aligned no better than was asked for.
int cuMemAddressReserve(uintptr_t* start, size_t bytes, size_t alignment) {
  if (alignment & (alignment - 1)) return INVALID;
  const size_t step = std::max(alignment, GRANULARITY);
  void* room = mmap(nullptr, bytes + 2 * step, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *start = ((uintptr_t(room) + step - 1) / step | 1) * step;
  return room == MAP_FAILED ? INVALID : SUCCESS;
}

// A multicast object stays closed to plain accesses.
int cuMemMap(void* start, size_t bytes, size_t, Object* object) {
  std::lock_guard lock(mutex);
  if (bytes != object->bytes || (object->members && uint64_t(start) % MULTICAST_GRANULARITY))
    return INVALID;
  if (object->bound.size() != object->members) crash("cuMemMap would block");
  by_address[uint64_t(start)] = object;
  const int access = object->members ? PROT_NONE : PROT_READ | PROT_WRITE;
  const bool is_lost = current_device() == UNHEARD && object->device != UNHEARD;
  const int sharing = is_lost ? MAP_PRIVATE : MAP_SHARED;
  return mmap(start, bytes, access, sharing | MAP_FIXED, object->file, 0) != start;
}

int cuMemUnmap(uint64_t start) {
  expect_no_kernel("cuMemUnmap");
  std::lock_guard lock(mutex);
  return by_address.erase(start) ? SUCCESS : INVALID;
}

int cuMemRetainAllocationHandle(Object** object, uint64_t address) {
  return (*object = find(address).second) ? SUCCESS : INVALID;
}

int cuMemGetAddressRange_v2(uint64_t* start, size_t* bytes, uint64_t address) {
  const auto [found, object] = find(address);
  return object ? (*start = found, *bytes = object->bytes, SUCCESS) : INVALID;
}

int cuMemExportToShareableHandle(int* file, Object* object) {
  return (*file = dup(object->file)) < 0;
}

int cuMemImportFromShareableHandle(Object** object, intptr_t file) {
  std::lock_guard lock(mutex);
  return (*object = by_inode[inode_of(file)]) ? SUCCESS : INVALID;
}

int cuMulticastGetGranularity(size_t* bytes) { return *bytes = MULTICAST_GRANULARITY, SUCCESS; }

int cuMulticastCreate(Object** object, const MulticastProperties* properties) {
  return properties->members < 2 ? INVALID : create(object, properties->bytes, properties->members);
}

int cuMulticastAddDevice(Object* object, int device) {
  std::lock_guard lock(mutex);
  return object->bound.size() >= object->members || !object->bound.emplace(device, nullptr).second;
}

int cuMulticastBindAddr(Object* object, size_t offset, char* address, size_t bytes) {
  const auto [start, memory] = find(uint64_t(address));
  std::lock_guard lock(mutex);
  if (object->bound.size() != object->members) crash("cuMulticastBindAddr would block");
  if (start != uint64_t(address) || offset != 0 || bytes != object->bytes ||
      start % MULTICAST_GRANULARITY || bytes > memory->bytes || !object->bound.count(memory->device))
    return INVALID;
  return object->bound[memory->device] = address, SUCCESS;
}

int cuMulticastUnbind(Object* object, int device) {
  std::lock_guard lock(mutex);
  return object->bound.at(device) = nullptr, SUCCESS;
}
}
