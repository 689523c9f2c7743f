// A runtime shaped like libcudart, whose functions start with PREFIX.

#include "device.h"

#define JOIN(prefix, name) prefix##name
#define EXPAND(prefix, name) JOIN(prefix, name)
#define API(name) EXPAND(PREFIX, name)
#ifndef HOST_ALLOC
#define HOST_ALLOC HostAlloc
#endif
#ifndef HOST_FREE
#define HOST_FREE FreeHost
#endif

enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, DEVICE_TO_DEVICE = 3, NOT_READY = 600 };

const char* API(GetErrorString)(int code) {
  return code == NO_MEMORY ? "out of memory" : "some other error";
}

int API(GetLastError)(void) { return 0; }

int API(GetDeviceCount)(int* count) {
  FAULT();
  *count = DEVICES;
  return 0;
}

int API(GetDevice)(int* device) {
  *device = standin_current();
  return 0;
}

int API(SetDevice)(int device) { return standin_select(device); }

int API(Malloc)(void** address, size_t bytes) {
  FAULT();
  return standin_allocate(ON_DEVICE, address, bytes);
}

int API(Free)(void* address) {
  FAULT();
  return standin_free(ON_DEVICE, address);
}

int API(HOST_ALLOC)(void** address, size_t bytes, unsigned flags) {
  FAULT();
  return flags ? INVALID : standin_allocate(PINNED, address, bytes);
}

int API(HOST_FREE)(void* address) {
  FAULT();
  return standin_free(PINNED, address);
}

int API(MemcpyAsync)(void* to, const void* from, size_t bytes, int kind, Stream* stream) {
  FAULT();
  if (kind < HOST_TO_DEVICE || kind > DEVICE_TO_DEVICE) return INVALID;
  return standin_copy(stream, to, kind != DEVICE_TO_HOST, from, kind != HOST_TO_DEVICE, bytes);
}

int API(LaunchHostFunc)(Stream* stream, Work function, void* argument) {
  FAULT();
  return standin_call(stream, function, argument);
}

int API(StreamIsCapturing)(Stream* stream, int* status) {
  return standin_is_capturing(stream, status);
}

int API(ThreadExchangeStreamCaptureMode)(int* mode) { return standin_exchange_mode(mode); }

int API(StreamWaitEvent)(Stream* stream, Event* event, unsigned flags) {
  return flags ? INVALID : standin_event_wait(stream, event);
}

int API(EventCreate)(Event** event) { return standin_event_create(event); }

int API(EventCreateWithFlags)(Event** event, unsigned flags) {
  return flags & ~2u ? INVALID : standin_event_create(event);
}

int API(EventRecord)(Event* event, Stream* stream) {
  FAULT();
  return standin_event_record(event, stream);
}

int API(EventQuery)(Event* event) {
  FAULT();
  return standin_event_query(event, NOT_READY);
}

int API(EventDestroy)(Event* event) { return standin_event_destroy(event); }
