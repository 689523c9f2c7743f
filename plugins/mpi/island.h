/* What the files of the MPI plugin share. */

#pragma once

#define _GNU_SOURCE
#include <mpi.h>
#include <stdatomic.h>
#include <time.h>

#include "../common/outcome.h"
#include "../common/tiles.h"

/* The sends to one peer, or the receives from it, which go one tile at a time. */
typedef struct {
  size_t call;    /* The one that it has come to. */
  uint64_t moved; /* Bytes of that one. */
  int bytes;      /* In the tile that is under way. */
} Lane;

struct UnisonoIsland {
  MPI_Comm comm;
  Staging staging;
  /* The sends' by peer, and then the receives'. A collective takes the first request. */
  Lane *lanes;
  MPI_Request *requests;
  atomic_bool is_aborted;
  bool has_failed;
};

/* lifetime.c */

/* Whether this process can use MPI. It waits for nobody. */
UnisonoIslandStatus inspect_mpi(UnisonoIslandError *error);
/* Initialises MPI unless that has been done, which waits for all processes of the mpirun. */
UnisonoIslandStatus start_mpi(UnisonoIslandError *error);
/* These surround all use of MPI, and keep it from being finalised. Only a success needs a leave. */
UnisonoIslandStatus enter_mpi(UnisonoIslandError *error);
void leave_mpi(void);
bool is_exiting(void);
/* Notes that some process may never come to MPI_Finalize. */
void distrust_peers(void);
/* The outcome of an MPI function. */
UnisonoIslandStatus checked(const char *function, int code, UnisonoIslandError *error);
#define CALL(function, ...) checked(#function, function(__VA_ARGS__), error)

/* joining.c */

UnisonoIslandStatus make_communicator(const UnisonoIslandSeat *seat, MPI_Comm *comm,
                                      UnisonoIslandError *error);

/* calls.c */

int32_t offers(const UnisonoIsland *island, int32_t collective, int32_t type, int32_t op);
UnisonoIslandStatus run_calls(UnisonoIsland *island, const UnisonoIslandCall *calls, size_t count,
                              UnisonoIslandError *error);
