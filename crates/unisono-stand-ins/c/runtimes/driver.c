// As much of NVIDIA's driver as a device runtime uses. The build adds the other functions, which
// fail. No kernel really runs: the one named "gate" is imitated, and all others are refused.

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "device.h"

enum { MULTIPROCESSORS = 16, PCI_BUS = 33, MAJOR = 75, NOT_READY = 600, DEEPEST = 16 };

static char contexts[DEVICES];
static _Thread_local int stack[DEEPEST], depth;

int cuInit(unsigned flags) { return flags ? INVALID : 0; }

int cuGetErrorName(int code, const char** name) {
  *name = code == NO_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
  return 0;
}

int cuDriverGetVersion(int* version) { return *version = 13000, 0; }

int cuDeviceGetCount(int* count) { return *count = DEVICES, 0; }

int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }

int cuDeviceGetName(char* name, int length, int device) {
  return snprintf(name, length, "stand-in %d", device), 0;
}

int cuDeviceGetUuid_v2(char* uuid, int device) { return snprintf(uuid, 16, "%d", device), 0; }

int cuDeviceTotalMem_v2(size_t* bytes, int device) { return (void)device, *bytes = 1 << 30, 0; }

// The last device is too old for fp8.
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  if (attribute == PCI_BUS) return *value = device, 0;
  *value = attribute == MAJOR ? 9 - (device == DEVICES - 1) : attribute == MULTIPROCESSORS;
  return 0;
}

int cuDevicePrimaryCtxRetain(char** context, int device) { return *context = &contexts[device], 0; }

int cuCtxGetCurrent(char** context) {
  *context = standin_current() < 0 ? NULL : &contexts[standin_current()];
  return 0;
}

int cuCtxPushCurrent_v2(char* context) {
  if (depth == DEEPEST) return INVALID;
  stack[depth++] = standin_current();
  return standin_select((int)(context - contexts));
}

int cuCtxPopCurrent_v2(char** context) {
  cuCtxGetCurrent(context);
  return depth ? standin_select(stack[--depth]) : INVALID;
}

int cuThreadExchangeStreamCaptureMode(int* mode) { return standin_exchange_mode(mode); }

int cuStreamIsCapturing(Stream* stream, int* status) {
  return standin_is_capturing(stream, status);
}

// It says only whether the stream is capturing.
int cuStreamGetCaptureInfo_v2(Stream* stream, int* status) {
  return standin_is_capturing(stream, status);
}

int cuStreamGetId(Stream* stream, uint64_t* id) { return *id = (uintptr_t)stream, 0; }

int cuStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
  return flags ? INVALID : standin_event_wait(stream, event);
}

int cuLaunchHostFunc(Stream* stream, Work function, void* argument) {
  FAULT();
  return standin_call(stream, function, argument);
}

int cuEventCreate(Event** event, unsigned flags) {
  return (void)flags, standin_event_create(event);
}

int cuEventDestroy_v2(Event* event) { return standin_event_destroy(event); }

int cuEventRecord(Event* event, Stream* stream) {
  FAULT();
  return standin_event_record(event, stream);
}

int cuEventQuery(Event* event) {
  FAULT();
  return standin_event_query(event, NOT_READY);
}

int cuMemAlloc_v2(void** address, size_t bytes) {
  FAULT();
  return standin_allocate(ON_DEVICE, address, bytes);
}

int cuMemFree_v2(void* address) {
  FAULT();
  return standin_free(ON_DEVICE, address);
}

int cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  FAULT();
  return (void)flags, standin_allocate(PINNED, address, bytes);
}

int cuMemFreeHost(void* address) {
  FAULT();
  return standin_free(PINNED, address);
}

int cuMemHostGetDevicePointer_v2(void** address, void* start, unsigned flags) {
  return *address = start, flags ? INVALID : 0;
}

int cuMemcpyAsync(void* to, const void* from, size_t bytes, Stream* stream) {
  FAULT();
  return standin_copy(stream, to, standin_resolve(ON_DEVICE, to, 1), from,
                      standin_resolve(ON_DEVICE, from, 1), bytes);
}

typedef struct {
  _Atomic uint64_t* word;
  uint64_t value, holds;
} Gate;

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  Stream* stream;
} LaunchConfig;

static void gate(void* data) {
  Gate* gate = data;
  if (!gate->holds) *gate->word = gate->value;
  while (gate->holds && *gate->word < gate->value) usleep(50);
}

int cuModuleLoadData(const void** module, const void* image) { return *module = image, 0; }

int cuModuleGetFunction(Work* function, void* module, const char* name) {
  return (void)module, *function = gate, strcmp(name, "gate") ? NOT_SUPPORTED : 0;
}

int cuFuncLoad(Work function) { return function == gate ? 0 : INVALID; }

int cuFuncGetAttribute(int* value, int attribute, Work function) {
  return (void)attribute, *value = 0, cuFuncLoad(function);
}

int cuLaunchKernelEx(const LaunchConfig* config, Work function, void** arguments, void** extra) {
  FAULT();
  return extra ? INVALID : standin_enqueue(config->stream, function, arguments[0], sizeof(Gate));
}
