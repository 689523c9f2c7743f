// Streams and events, on top of the scheduler.

#include <cstdint>

#include "calls.h"
#include "hooks.h"
#include "scheduler.h"

// Only its address matters: jobs on one stream all occupy it.
struct C_Stream_st {};

struct C_Event_st {
  // The last job of the stream when the event was recorded, if there was one.
  unisono::JobPointer job;
};

namespace unisono {
namespace {

C_Status record_event(C_Device, C_Stream stream, C_Event event) {
  JobPointer job = open_batch_on(stream);
  if (!job) job = Scheduler::instance().last_conflict({occupies(stream)});
  std::atomic_store(&event->job, job);
  return C_SUCCESS;
}

C_Status query_event(C_Device, C_Event event) {
  JobPointer job = std::atomic_load(&event->job);
  return !job || Scheduler::instance().is_finished(job) ? C_SUCCESS : C_FAILED;
}

C_Status synchronize_event(C_Device, C_Event event) {
  if (JobPointer job = std::atomic_load(&event->job)) Scheduler::instance().wait(job);
  return C_SUCCESS;
}

C_Status query_stream(C_Device, C_Stream stream) {
  JobPointer job = Scheduler::instance().last_conflict({occupies(stream)});
  return !job || Scheduler::instance().is_finished(job) ? C_SUCCESS : C_FAILED;
}

// Paddle also calls this from destructors, so a failure is left to the first use of its output.
C_Status synchronize_stream(C_Device, C_Stream stream) {
  Scheduler::instance().drain({occupies(stream)});
  return C_SUCCESS;
}

C_Status synchronize_device(C_Device) {
  Scheduler::instance().wait_for_access({writes(nullptr, PTRDIFF_MAX)});
  return C_SUCCESS;
}

}  // namespace

void add_stream_hooks(C_DeviceInterface& hooks) {
  hooks.create_stream = [](C_Device, C_Stream* stream) {
    *stream = new C_Stream_st;
    return C_SUCCESS;
  };
  hooks.destroy_stream = [](C_Device, C_Stream stream) {
    Scheduler::instance().drain({occupies(stream)});
    delete stream;
    return C_SUCCESS;
  };
  hooks.create_event = [](C_Device, C_Event* event) {
    *event = new C_Event_st;
    return C_SUCCESS;
  };
  hooks.destroy_event = [](C_Device, C_Event event) {
    delete event;
    return C_SUCCESS;
  };
  hooks.record_event = record_event;
  hooks.query_event = query_event;
  hooks.query_stream = query_stream;
  hooks.synchronize_event = synchronize_event;
  hooks.synchronize_stream = synchronize_stream;
  hooks.synchronize_device = synchronize_device;
  // The calling thread does the computing, so it is the one to wait. This makes task.wait() raise.
  hooks.stream_wait_event = [](C_Device device, C_Stream, C_Event event) {
    return synchronize_event(device, event);
  };
  hooks.stream_add_callback = [](C_Device device, C_Stream stream, C_Callback callback,
                                 void* argument) {
    Scheduler::instance().drain({occupies(stream)});
    C_Status status = C_SUCCESS;
    callback(device, stream, argument, &status);
    return status;
  };
}

}  // namespace unisono
