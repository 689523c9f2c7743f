// Cambricon's runtime.

#include "device.h"

enum { HOST_TO_DEV, DEV_TO_DEV, DEV_TO_HOST };
enum { NOT_READY = 1, BF16_SUPPORTED = 7 };

const char* cnrtGetErrorStr(int code) { return code ? "some error" : "success"; }

int cnrtGetDeviceCount(unsigned* count) {
  FAULT();
  *count = DEVICES;
  return 0;
}

// The fault `old-chip=1` takes bf16 away.
int cnrtDeviceGetAttribute(int* value, int attribute, int device) {
  if (attribute != BF16_SUPPORTED) return INVALID;
  *value = !standin_fault(device, "old-chip");
  return 0;
}

int cnrtGetDevice(int* device) {
  *device = standin_current();
  return 0;
}

int cnrtSetDevice(int device) { return standin_select(device); }

int cnrtMalloc(void** address, size_t bytes) {
  FAULT();
  return standin_allocate(ON_DEVICE, address, bytes);
}

int cnrtFree(void* address) {
  FAULT();
  return standin_free(ON_DEVICE, address);
}

int cnrtHostMalloc(void** address, size_t bytes) {
  FAULT();
  return standin_allocate(PINNED, address, bytes);
}

int cnrtFreeHost(void* address) {
  FAULT();
  return standin_free(PINNED, address);
}

int cnrtMemcpyAsync(void* to, void* from, size_t bytes, Stream* queue, unsigned direction) {
  FAULT();
  if (direction > DEV_TO_HOST) return INVALID;
  return standin_copy(queue, to, direction != DEV_TO_HOST, from, direction != HOST_TO_DEV, bytes);
}

int cnrtInvokeHostFunc(Stream* queue, Work function, void* argument) {
  FAULT();
  return standin_call(queue, function, argument);
}

int cnrtQueueIsCapturing(Stream* queue, int* status) { return standin_is_capturing(queue, status); }

int cnrtThreadExchangeQueueCaptureMode(int* mode) { return standin_exchange_mode(mode); }

int cnrtQueueWaitNotifier(Event* notifier, Stream* queue, unsigned flag) {
  return flag ? INVALID : standin_event_wait(queue, notifier);
}

int cnrtNotifierCreate(Event** notifier) { return standin_event_create(notifier); }

int cnrtPlaceNotifier(Event* notifier, Stream* queue) {
  FAULT();
  return standin_event_record(notifier, queue);
}

int cnrtQueryNotifier(Event* notifier) {
  FAULT();
  return standin_event_query(notifier, NOT_READY);
}

int cnrtNotifierDestroy(Event* notifier) { return standin_event_destroy(notifier); }
