// The current device, and failures on request: STAND_IN_FAULT=CALL=CODE[@N] fails CALL with CODE,
// from its Nth time on.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"

#ifndef FIRST_CURRENT
#define FIRST_CURRENT 0
#endif

typedef struct Count {
  struct Count* next;
  int times;
  char call[];
} Count;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int current = FIRST_CURRENT;
static char* faults[DEVICES];
static Count* counts[DEVICES];

int standin_current(void) { return current; }

int standin_select(int device) {
  if (device < FIRST_CURRENT || device >= DEVICES) return INVALID;
  current = device;
  return 0;
}

void standin_crash(const char* why) {
  fprintf(stderr, "stand-in: %s\n", why);
  abort();
}

static Count* count_of(int device, const char* call) {
  for (Count* count = counts[device]; count; count = count->next)
    if (!strcmp(count->call, call)) return count;
  Count* count = calloc(1, sizeof *count + strlen(call) + 1);
  strcpy(count->call, call);
  count->next = counts[device];
  return counts[device] = count;
}

int standin_fault(int device, const char* call) {
  if (device < 0) device = 0;
  pthread_mutex_lock(&lock);
  int times = ++count_of(device, call)->times, code = 0;
  const char* fault = faults[device] ? faults[device] : getenv("STAND_IN_FAULT");
  size_t length = strlen(call);
  if (fault && !strncmp(fault, call, length) && fault[length] == '=') {
    const char *from = strchr(fault, '@'), *value = fault + length + 1;
    if (!from || times >= atoi(from + 1)) code = strncmp(value, "hang", 4) ? atoi(value) : HANG;
  }
  pthread_mutex_unlock(&lock);
  return code;
}

// As the variable, for one device.
void standin_inject(int device, const char* fault) {
  pthread_mutex_lock(&lock);
  free(faults[device]);
  faults[device] = strdup(fault);
  pthread_mutex_unlock(&lock);
}

int standin_calls(int device, const char* call) {
  pthread_mutex_lock(&lock);
  int times = count_of(device, call)->times;
  pthread_mutex_unlock(&lock);
  return times;
}
