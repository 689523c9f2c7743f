/* Errors, for the MPI and Gloo plugins. */

#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unisono_island.h>

__attribute__((format(printf, 3, 4))) static inline UnisonoIslandStatus report(
    UnisonoIslandError *error, UnisonoIslandStatus status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->text, sizeof error->text, format, arguments);
  va_end(arguments);
  return status;
}

static inline UnisonoIslandStatus out_of_memory(UnisonoIslandError *error) {
  return report(error, UNISONO_ISLAND_FAILED, "out of memory");
}

/* Makes any member's failure everyone's, so that none goes on to wait for it inside the library. */
static inline UnisonoIslandStatus agree(const UnisonoIslandSeat *seat, UnisonoIslandStatus own,
                                        UnisonoIslandError *error) {
  struct Outcome {
    UnisonoIslandStatus status;
    UnisonoIslandError error;
  } mine = {own, *error}, *all = (struct Outcome *)calloc(seat->members, sizeof mine);
  if (!all) return out_of_memory(error);
  UnisonoIslandStatus status = seat->all_gather(seat->context, &mine, sizeof mine, all);
  if (!status) status = own;
  for (int peer = 0; peer < seat->members && !status; peer++) {
    if (!all[peer].status) continue;
    status = report(error, all[peer].status, "at member %d, %.480s", peer, all[peer].error.text);
  }
  free(all);
  return status;
}
