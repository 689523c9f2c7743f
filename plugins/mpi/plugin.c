/* The island plugin for MPI: any of an mpirun's processes, in any order. */

#include "island.h"

#include <pthread.h>

static void destroy(UnisonoIsland *island) {
  /* Late messages must not meet a new communicator that has been given this one's number. */
  UnisonoIslandError ignored;
  if (island->comm != MPI_COMM_NULL && !island->has_failed && !island->is_aborted &&
      !enter_mpi(&ignored)) {
    MPI_Comm_free(&island->comm);
    leave_mpi();
  }
  /* MPI cannot cancel a collective, so it keeps the staging memory of a call that was given up. */
  if (!island->has_failed) free(island->staging.in);
  free(island->requests);
  free(island->lanes);
  free(island);
}

static UnisonoIsland *allocate(const UnisonoIslandSeat *seat) {
  UnisonoIsland *island = calloc(1, sizeof *island);
  if (!island) return NULL;
  const int lanes = 2 * seat->members;
  island->comm = MPI_COMM_NULL;
  island->lanes = calloc(lanes, sizeof(Lane));
  island->requests = calloc(lanes, sizeof(MPI_Request));
  if (!island->lanes || !island->requests ||
      !allocate_staging(&island->staging, seat->member, seat->members)) {
    destroy(island);
    return NULL;
  }
  for (int lane = 0; lane < lanes; lane++) island->requests[lane] = MPI_REQUEST_NULL;
  return island;
}

static UnisonoIslandStatus join(const UnisonoIslandSeat *seat, UnisonoIsland **joined,
                                UnisonoIslandError *error) {
  UnisonoIslandStatus status = enter_mpi(error);
  if (status) return agree(seat, status, error);
  UnisonoIsland *island = allocate(seat);
  status = agree(seat, island ? inspect_mpi(error) : out_of_memory(error), error);
  if (!status) status = agree(seat, start_mpi(error), error);
  if (!status) status = make_communicator(seat, &island->comm, error);
  leave_mpi();
  if (!status) *joined = island;
  else if (island) destroy(island);
  return status;
}

static UnisonoIslandStatus perform(UnisonoIsland *island, const UnisonoIslandCall *calls,
                                   size_t count, void *stream, UnisonoIslandError *error) {
  (void)stream;
  UnisonoIslandStatus status = enter_mpi(error);
  if (status) return status;
  if ((status = run_calls(island, calls, count, error))) {
    island->has_failed = true;
    distrust_peers();
  }
  leave_mpi();
  return status;
}

static void give_up(UnisonoIsland *island) {
  island->is_aborted = true;
  distrust_peers();
}

static char description[MPI_MAX_LIBRARY_VERSION_STRING];

/* The name and version come first, and the details of the build after a comma or a line. */
static void describe(void) {
  int length;
  MPI_Get_library_version(description, &length);
  description[strcspn(description, ",\n")] = '\0';
  for (char *tab; (tab = strchr(description, '\t'));) *tab = ' ';
}

const UnisonoIslandPlugin *unisonoIslandPlugin(void) {
  static const UnisonoIslandPlugin plugin = {
      .size = sizeof plugin,
      .version = UNISONO_ISLAND_VERSION,
      .description = description,
      .join = join,
      .offers = offers,
      .perform = perform,
      .abort = give_up,
      .destroy = destroy,
  };
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, describe);
  return &plugin;
}
