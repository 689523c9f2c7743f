// Every call is a set of messages through rings. A send ends only when all of it has been taken,
// so calls that need each other but are not in one group hang, as they may on real hardware.

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "comm.h"

typedef struct {
  Ring* ring;
  bool is_send;
  // Both ends must agree on it. It travels ahead of the data.
  uint64_t header[2], received[2];
  char* data;
  size_t bytes, moved;
  bool is_done;
} Message;

static bool gives(const Call* call, int from, int to) {
  switch (call->kind) {
    case BROADCAST:
    case SCATTER:
      return from == call->root;
    case GATHER:
    case REDUCE:
      return to == call->root;
    default:
      return true;
  }
}

static bool splits(Kind kind) {
  return kind == SCATTER || kind == REDUCE_SCATTER || kind == ALL_TO_ALL;
}

static bool joins(Kind kind) { return kind == GATHER || kind == ALL_GATHER || kind == ALL_TO_ALL; }

static bool reduces(Kind kind) {
  return kind == REDUCE || kind == ALL_REDUCE || kind == REDUCE_SCATTER;
}

bool island_buffers(Comm* comm, const Call* call, const char** input, char** output) {
  size_t bytes = call->count * island_size(call->type), all = bytes * comm->members;
  bool has_input = call->kind != RECV && gives(call, comm->member, call->root);
  bool has_output = call->kind != SEND && gives(call, call->root, comm->member);
  *input = standin_resolve(ON_DEVICE, call->input, splits(call->kind) ? all : bytes);
  *output = standin_resolve(ON_DEVICE, call->output, joins(call->kind) ? all : bytes);
  return (*input || !has_input) && (*output || !has_output);
}

static Message message(Comm* comm, const Call* call, bool is_send, int peer, const char* data) {
  bool is_collective = call->kind > RECV;
  int from = is_send ? comm->member : peer, to = is_send ? peer : comm->member;
  uint64_t what = is_collective ? call->kind << 24 | call->op << 16 | call->root << 8 : 0;
  return (Message){.ring = &comm->board->rings[is_collective][from][to],
                   .is_send = is_send,
                   .header = {what | call->type, call->count},
                   .data = (char*)data,
                   .bytes = call->count * island_size(call->type)};
}

// Moves one run of bytes, if it can.
static bool advance(Comm* comm, Message* message) {
  Ring* ring = message->ring;
  size_t head = sizeof message->header, total = head + message->bytes;
  uint64_t written = ring->written, taken = ring->taken;
  if (message->moved == total) return message->is_done = !message->is_send || taken == written;

  char* header = (char*)(message->is_send ? message->header : message->received);
  bool in_header = message->moved < head;
  char* own = in_header ? header + message->moved : message->data + (message->moved - head);
  size_t at = (message->is_send ? written : taken) % RING_BYTES;
  size_t run = message->is_send ? RING_BYTES - (written - taken) : written - taken;
  size_t left = (in_header ? head : total) - message->moved;
  if (run > left) run = left;
  if (run > RING_BYTES - at) run = RING_BYTES - at;
  if (message->is_send) {
    memcpy(ring->data + at, own, run);
    ring->written = written + run;
  } else {
    memcpy(own, ring->data + at, run);
    ring->taken = taken + run;
  }
  message->moved += run;
  if (!message->is_send && message->moved == head && memcmp(header, message->header, head))
    comm->status = BAD_USAGE;
  return run;
}

static bool has_failed(Comm* comm) { return comm->is_interrupted || comm->status; }

static void exchange(Comm* comm, Message* messages, int length) {
  time_t start = time(NULL);
  for (int idle = 0, unfinished = length; unfinished && !has_failed(comm);) {
    unfinished = 0;
    idle++;
    for (Message* next = messages; next < messages + length && !has_failed(comm); next++) {
      bool is_first = !next->is_done;
      for (Message* earlier = messages; earlier < next && is_first; earlier++)
        is_first =
            earlier->is_done || earlier->ring != next->ring || earlier->is_send != next->is_send;
      if (is_first && advance(comm, next)) idle = 0;
      unfinished += !next->is_done;
    }
    if (idle > 4) usleep(idle < 100 ? 20 : 500);
    if (idle && comm->timeout && time(NULL) - start > comm->timeout) comm->status = INTERNAL_ERROR;
  }
}

static void collective(Comm* comm, const Call* call, const char* input, char* output) {
  size_t bytes = call->count * island_size(call->type);
  // Arrivals wait here until all has been sent, since the call may be in place.
  char* arrivals = malloc(bytes * comm->members);
  Message messages[2 * MOST_MEMBERS];
  int length = 0, parts = 0;
  for (int peer = 0; peer < comm->members; peer++) {
    if (gives(call, comm->member, peer))
      messages[length++] =
          message(comm, call, true, peer, input + splits(call->kind) * peer * bytes);
    if (gives(call, peer, comm->member))
      messages[length++] = message(comm, call, false, peer, arrivals + parts++ * bytes);
  }
  exchange(comm, messages, length);
  if (parts && !has_failed(comm)) {
    if (reduces(call->kind))
      island_reduce(output, arrivals, parts, call->count, call->type, call->op);
    else memcpy(output, arrivals, parts * bytes);
  }
  free(arrivals);
}

void island_run(void* data) {
  Batch* batch = data;
  Comm* comm = batch->comm;
  Message messages[MOST_CALLS];
  int length = 0;
  comm->running++;
  for (Call* call = batch->calls; call < batch->calls + batch->length && !has_failed(comm);
       call++) {
    const char* input;
    char* output;
    if (!island_buffers(comm, call, &input, &output))
      standin_crash("memory was freed before a collective on it ran");
    bool is_send = call->kind == SEND;
    if (call->kind > RECV) collective(comm, call, input, output);
    else messages[length++] = message(comm, call, is_send, call->root, is_send ? input : output);
  }
  exchange(comm, messages, length);
  comm->running--;
}
