// Devices without hardware. Each stand-in runtime has its own copy, which its library links to.

#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DEVICES = 1024, NO_MEMORY = 2, INVALID = 400, NOT_SUPPORTED = 801, HANG = -1 };

// The thread's current device, or -1.
int standin_current(void);
int standin_select(int device);

// Counts a call, and gives the code that it is to fail with, or 0.
int standin_fault(int device, const char* call);
#define FAULT()                                             \
  do {                                                      \
    int fault = standin_fault(standin_current(), __func__); \
    if (fault) return fault;                                \
  } while (0)

typedef enum { ON_DEVICE, PINNED } Space;
int standin_allocate(Space space, void** address, size_t bytes);
// As real runtimes do, it first waits until all streams of the device are idle.
int standin_free(Space space, void* address);
// Where the bytes of a range really are, or null unless one allocation holds them all.
void* standin_resolve(Space space, const void* address, size_t bytes);

typedef struct Stream Stream;
typedef void (*Work)(void*);
typedef struct {
  Stream* stream;
  uint64_t ticket;
  bool is_captured;
} Event;

// The stream itself, or the default one for null. Null if it is not of the current device.
Stream* standin_stream(Stream* stream);
bool standin_is_destroyed(Stream* stream);
// The stream's thread calls `work` with a copy of `data`, once for each time that it is enqueued.
int standin_enqueue(Stream* stream, Work work, const void* data, size_t bytes);
int standin_call(Stream* stream, Work function, void* argument);
int standin_copy(Stream* stream, void* to, bool to_device, const void* from, bool from_device,
                 size_t bytes);
int standin_is_capturing(Stream* stream, int* is_capturing);
int standin_synchronize(Stream* stream);
void standin_await_idle(int device);

int standin_event_create(Event** event);
int standin_event_record(Event* event, Stream* stream);
// 0 once it is reached, and `not_ready` until then.
int standin_event_query(Event* event, int not_ready);
int standin_event_wait(Stream* stream, Event* event);
int standin_event_destroy(Event* event);
int standin_exchange_mode(int* mode);

// For what would corrupt memory on real hardware.
_Noreturn void standin_crash(const char* why);
