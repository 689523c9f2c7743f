// Each stream is a thread, so work that nothing orders really does overlap.

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"

typedef struct Task {
  struct Task* next;
  Work work;
  size_t bytes;
  _Alignas(16) char data[];
} Task;

typedef struct {
  Task *first, *last;
} Tasks;

// Never freed, so that a stale handle is an error.
struct Stream {
  Stream* next;
  int device;
  pthread_cond_t has_work, has_advanced;
  Tasks queue, *graph;
  uint64_t enqueued, done;
  bool is_destroyed;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Stream *streams[DEVICES], *defaults[DEVICES];

static void* serve(void* argument) {
  Stream* stream = argument;
  pthread_mutex_lock(&lock);
  while (stream->queue.first || !stream->is_destroyed) {
    Task* task = stream->queue.first;
    if (!task) {
      pthread_cond_wait(&stream->has_work, &lock);
      continue;
    }
    stream->queue.first = task->next;
    pthread_mutex_unlock(&lock);
    task->work(task->data);
    free(task);
    pthread_mutex_lock(&lock);
    stream->done++;
    pthread_cond_broadcast(&stream->has_advanced);
  }
  pthread_mutex_unlock(&lock);
  return NULL;
}

static Stream* create(int device) {
  Stream* stream = malloc(sizeof *stream);
  *stream = (Stream){.next = streams[device], .device = device};
  pthread_cond_init(&stream->has_work, NULL);
  pthread_cond_init(&stream->has_advanced, NULL);
  pthread_t thread;
  if (pthread_create(&thread, NULL, serve, stream)) standin_crash("cannot start a thread");
  pthread_detach(thread);
  return streams[device] = stream;
}

Stream* standin_stream_create(void) {
  pthread_mutex_lock(&lock);
  Stream* stream = create(standin_current());
  pthread_mutex_unlock(&lock);
  return stream;
}

void standin_stream_destroy(Stream* stream) {
  pthread_mutex_lock(&lock);
  stream->is_destroyed = true;
  pthread_cond_signal(&stream->has_work);
  pthread_mutex_unlock(&lock);
}

bool standin_is_destroyed(Stream* stream) {
  pthread_mutex_lock(&lock);
  bool is_gone = stream->is_destroyed && stream->done == stream->enqueued;
  pthread_mutex_unlock(&lock);
  return is_gone;
}

Stream* standin_stream(Stream* wanted) {
  int device = standin_current();
  if (device < 0) return NULL;
  pthread_mutex_lock(&lock);
  if (!wanted) wanted = defaults[device] ? defaults[device] : (defaults[device] = create(device));
  Stream* stream = streams[device];
  while (stream && (stream != wanted || stream->is_destroyed)) stream = stream->next;
  pthread_mutex_unlock(&lock);
  return stream;
}

int standin_enqueue(Stream* stream, Work work, const void* data, size_t bytes) {
  if (!(stream = standin_stream(stream))) return INVALID;
  Task* task = malloc(sizeof *task + bytes);
  *task = (Task){NULL, work, bytes};
  memcpy(task->data, data, bytes);
  pthread_mutex_lock(&lock);
  Tasks* tasks = stream->graph ? stream->graph : &stream->queue;
  *(tasks->first ? &tasks->last->next : &tasks->first) = task;
  tasks->last = task;
  stream->enqueued += !stream->graph;
  pthread_cond_signal(&stream->has_work);
  pthread_mutex_unlock(&lock);
  return 0;
}

typedef struct {
  Work function;
  void* argument;
} Call;

static void call(void* data) { ((Call*)data)->function(((Call*)data)->argument); }

int standin_call(Stream* stream, Work function, void* argument) {
  return standin_enqueue(stream, call, &(Call){function, argument}, sizeof(Call));
}

int standin_event_create(Event** event) {
  return (*event = calloc(1, sizeof **event)) ? 0 : INVALID;
}

int standin_event_destroy(Event* event) {
  free(event);
  return 0;
}

int standin_event_record(Event* event, Stream* stream) {
  if (!(stream = standin_stream(stream))) return INVALID;
  pthread_mutex_lock(&lock);
  *event = (Event){stream, stream->enqueued, stream->graph != NULL};
  pthread_mutex_unlock(&lock);
  return 0;
}

int standin_event_query(Event* event, int not_ready) {
  if (event->is_captured) return INVALID;
  pthread_mutex_lock(&lock);
  bool is_reached = !event->stream || event->stream->done >= event->ticket;
  pthread_mutex_unlock(&lock);
  return is_reached ? 0 : not_ready;
}

static void await(void* data) {
  Event* event = data;
  pthread_mutex_lock(&lock);
  while (event->stream->done < event->ticket)
    pthread_cond_wait(&event->stream->has_advanced, &lock);
  pthread_mutex_unlock(&lock);
}

int standin_event_wait(Stream* stream, Event* event) {
  if (!standin_stream(stream)) return INVALID;
  // A graph here is one stream's list of work.
  if (event->is_captured) return event->stream == stream ? 0 : NOT_SUPPORTED;
  return event->stream ? standin_enqueue(stream, await, event, sizeof *event) : 0;
}

int standin_synchronize(Stream* stream) {
  Event end;
  if (standin_event_record(&end, stream) || end.is_captured) return INVALID;
  await(&end);
  return 0;
}

void standin_await_idle(int device) {
  pthread_mutex_lock(&lock);
  for (Stream* stream = streams[device]; stream; stream = stream->next)
    for (uint64_t end = stream->enqueued; stream->done < end;)
      pthread_cond_wait(&stream->has_advanced, &lock);
  pthread_mutex_unlock(&lock);
}

int standin_is_capturing(Stream* stream, int* is_capturing) {
  Event end;
  if (standin_event_record(&end, stream)) return INVALID;
  *is_capturing = end.is_captured;
  return 0;
}

int standin_exchange_mode(int* mode) {
  static _Thread_local int current;
  if (*mode < 0 || *mode > 2) return INVALID;
  int before = current;
  current = *mode;
  *mode = before;
  return 0;
}

// Begins a capture, or ends it and gives its graph.
Tasks* standin_toggle_capture(Stream* stream) {
  pthread_mutex_lock(&lock);
  Tasks* graph = stream->graph;
  stream->graph = graph ? NULL : calloc(1, sizeof *graph);
  pthread_mutex_unlock(&lock);
  return graph;
}

int standin_replay(Stream* stream, Tasks* graph) {
  for (Task* task = graph->first; task; task = task->next)
    if (standin_enqueue(stream, task->work, task->data, task->bytes)) return INVALID;
  return 0;
}
