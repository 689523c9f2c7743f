/* Making a communicator of some of an MPI job's processes, without the others' help. */

#include "island.h"

#include <pthread.h>

/* The largest tag that every MPI has. */
enum { LAST_TAG = 32767 };

typedef struct {
  int rank, ranks; /* In MPI_COMM_WORLD. */
  int tag;         /* Member 0's tells this island from others that are being made. */
  char job[116];   /* Empty if the launcher does not say. */
} Card;

static Card own_card(void) {
  static atomic_uint islands;
  Card card = {0};
  MPI_Comm_rank(MPI_COMM_WORLD, &card.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &card.ranks);
  /* From the top, since Open MPI does not keep these apart from the program's own tags. */
  card.tag = LAST_TAG - (islands++ * card.ranks + card.rank) % LAST_TAG;
  const char *job = getenv("PMIX_NAMESPACE");
  snprintf(card.job, sizeof card.job, "%s", job ? job : "");
  return card;
}

static UnisonoIslandStatus compare(const Card *cards, int members, UnisonoIslandError *error) {
  for (int second = 1; second < members; second++) {
    if (cards[second].ranks != cards->ranks || strcmp(cards[second].job, cards->job))
      return report(error, UNISONO_ISLAND_UNSUPPORTED,
                    "members 0 and %d were not started by the same mpirun", second);
    for (int first = 0; first < second; first++) {
      if (cards[first].rank != cards[second].rank) continue;
      return report(error, UNISONO_ISLAND_UNSUPPORTED,
                    "members %d and %d are both rank %d of MPI_COMM_WORLD: each needs a process of "
                    "its own, started by the mpirun of the MPI that the plugin was built with",
                    first, second, cards[first].rank);
    }
  }
  return UNISONO_ISLAND_OK;
}

/* Errors go to MPI_COMM_WORLD's handler, which is the program's, and by default ends the job. */
static void borrow_world(int change) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static int borrowers;
  static MPI_Errhandler original;
  pthread_mutex_lock(&lock);
  if (borrowers == 0) {
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &original);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  }
  if ((borrowers += change) == 0) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, original);
    MPI_Errhandler_free(&original);
  }
  pthread_mutex_unlock(&lock);
}

static UnisonoIslandStatus create(const int *ranks, int members, int tag, MPI_Comm *comm,
                                  UnisonoIslandError *error) {
  MPI_Group world = MPI_GROUP_NULL, group = MPI_GROUP_NULL;
  borrow_world(1);
  UnisonoIslandStatus status = CALL(MPI_Comm_group, MPI_COMM_WORLD, &world);
  if (!status) status = CALL(MPI_Group_incl, world, members, ranks, &group);
  if (!status) status = CALL(MPI_Comm_create_group, MPI_COMM_WORLD, group, tag, comm);
  if (!status) status = CALL(MPI_Comm_set_errhandler, *comm, MPI_ERRORS_RETURN);
  if (group != MPI_GROUP_NULL) MPI_Group_free(&group);
  if (world != MPI_GROUP_NULL) MPI_Group_free(&world);
  borrow_world(-1);
  return status;
}

UnisonoIslandStatus make_communicator(const UnisonoIslandSeat *seat, MPI_Comm *comm,
                                      UnisonoIslandError *error) {
  Card mine = own_card(), *cards = calloc(seat->members, sizeof *cards);
  int *ranks = calloc(seat->members, sizeof *ranks);
  UnisonoIslandStatus status = cards && ranks
                                   ? seat->all_gather(seat->context, &mine, sizeof mine, cards)
                                   : out_of_memory(error);
  if (!status) status = compare(cards, seat->members, error);
  if (!status) {
    for (int peer = 0; peer < seat->members; peer++) ranks[peer] = cards[peer].rank;
    status = create(ranks, seat->members, cards->tag, comm, error);
  }
  free(ranks);
  free(cards);
  return status;
}
