// Huawei's runtime. A thread has no device at first, and a callback runs only on a subscribed one.

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "device.h"

enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, DEVICE_TO_DEVICE = 3 };
enum { CALLBACK_BLOCK = 1, EVENT_SYNC = 1, EVENT_PROGRESS = 2 };
enum {
  REPEAT_INITIALIZE = 100002,
  CONTEXT_NULL = 107002,
  STREAM_SUBSCRIBE = 107011,
  THREAD_SUBSCRIBE = 107012,
  STREAM_NO_CB_REG = 107015,
  REPORT_TIMEOUT = 507012,
};

typedef struct Subscription {
  struct Subscription* next;
  uint64_t thread;
  Stream* stream;
  sem_t asked, answered;
  Work function;
  void* argument;
} Subscription;

typedef struct {
  Subscription* subscription;
  Work function;
  void* argument;
} Report;

static pthread_mutex_t subscribing = PTHREAD_MUTEX_INITIALIZER;
static Subscription* _Atomic subscriptions;
static atomic_bool is_initialised;
static char contexts[DEVICES];

int aclInit(const char* configuration) {
  (void)configuration;
  return atomic_exchange(&is_initialised, true) ? REPEAT_INITIALIZE : 0;
}

// The fault `old-chip=1` takes bf16 away.
const char* aclrtGetSocName(void) {
  return standin_fault(standin_current(), "old-chip") ? "Ascend910B" : "Ascend910B3";
}

int aclrtGetDeviceCount(uint32_t* count) {
  FAULT();
  *count = DEVICES;
  return is_initialised ? 0 : INVALID;
}

int aclrtGetDevice(int32_t* device) { return (*device = standin_current()) < 0 ? CONTEXT_NULL : 0; }

int aclrtSetDevice(int32_t device) { return standin_select(device); }

int aclrtGetCurrentContext(char** context) {
  if (standin_current() < 0) return CONTEXT_NULL;
  *context = &contexts[standin_current()];
  return 0;
}

int aclrtSetCurrentContext(char* context) {
  return context ? standin_select((int)(context - contexts)) : INVALID;
}

int aclrtMalloc(void** address, size_t bytes, int policy) {
  FAULT();
  return policy ? INVALID : standin_allocate(ON_DEVICE, address, bytes);
}

int aclrtFree(void* address) {
  FAULT();
  return standin_free(ON_DEVICE, address);
}

int aclrtMallocHost(void** address, size_t bytes) {
  FAULT();
  return standin_allocate(PINNED, address, bytes);
}

int aclrtFreeHost(void* address) {
  FAULT();
  return standin_free(PINNED, address);
}

int aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t bytes, int kind,
                     Stream* stream) {
  FAULT();
  if (bytes > room || kind < HOST_TO_DEVICE || kind > DEVICE_TO_DEVICE) return INVALID;
  return standin_copy(stream, to, kind != DEVICE_TO_HOST, from, kind != HOST_TO_DEVICE, bytes);
}

static Subscription* subscription_of(Stream* stream) {
  Subscription* found = subscriptions;
  while (found && found->stream != stream) found = found->next;
  return found;
}

int aclrtSubscribeReport(uint64_t thread, Stream* stream) {
  FAULT();
  if (!(stream = standin_stream(stream))) return INVALID;
  pthread_mutex_lock(&subscribing);
  bool is_taken = subscription_of(stream);
  if (!is_taken) {
    Subscription* new = malloc(sizeof *new);
    *new = (Subscription){.next = subscriptions, .thread = thread, .stream = stream};
    sem_init(&new->asked, 0, 0);
    sem_init(&new->answered, 0, 0);
    subscriptions = new;
  }
  pthread_mutex_unlock(&subscribing);
  return is_taken ? STREAM_SUBSCRIBE : 0;
}

int aclrtProcessReport(int32_t milliseconds) {
  Subscription* own = subscriptions;
  while (own && own->thread != (uint64_t)pthread_self()) own = own->next;
  if (!own || standin_is_destroyed(own->stream)) return THREAD_SUBSCRIBE;
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += (milliseconds + 999) / 1000;
  if (sem_timedwait(&own->asked, &deadline)) return REPORT_TIMEOUT;
  own->function(own->argument);
  sem_post(&own->answered);
  return 0;
}

static void report(void* data) {
  Report* report = data;
  report->subscription->function = report->function;
  report->subscription->argument = report->argument;
  sem_post(&report->subscription->asked);
  while (sem_wait(&report->subscription->answered)) continue;
}

int aclrtLaunchCallback(Work function, void* argument, int blocking, Stream* stream) {
  FAULT();
  if (blocking != CALLBACK_BLOCK || !(stream = standin_stream(stream))) return INVALID;
  Report job = {subscription_of(stream), function, argument};
  return job.subscription ? standin_enqueue(stream, report, &job, sizeof job) : STREAM_NO_CB_REG;
}

int aclmdlRICaptureGetInfo(Stream* stream, int* status, void** graph) {
  *graph = NULL;
  return standin_is_capturing(stream, status);
}

int aclmdlRICaptureThreadExchangeMode(int* mode) { return standin_exchange_mode(mode); }

int aclrtCreateEventExWithFlag(Event** event, uint32_t flags) {
  return flags == (EVENT_SYNC | EVENT_PROGRESS) ? standin_event_create(event) : INVALID;
}

int aclrtRecordEvent(Event* event, Stream* stream) {
  FAULT();
  return standin_event_record(event, stream);
}

int aclrtQueryEventStatus(Event* event, int* is_complete) {
  FAULT();
  int status = standin_event_query(event, -1);
  *is_complete = status == 0;
  return status == -1 ? 0 : status;
}

int aclrtStreamWaitEvent(Stream* stream, Event* event) { return standin_event_wait(stream, event); }

int aclrtDestroyEvent(Event* event) { return standin_event_destroy(event); }
