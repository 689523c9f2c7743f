/* Initialising and finalising MPI, where the program does not. */

#include "island.h"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

/* How long an exit waits for calls to notice it, and after a failure for the other processes. */
enum { GRACE_SECONDS = 10 };

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
/* MPI wants to be finalised by the thread that initialised it, and `join`'s threads end. */
static pthread_t keeper;
static sem_t has_started, must_finalise;
static pid_t owner;
static int start_code;

static atomic_int users;
static atomic_bool exiting, distrusts_peers;

bool is_exiting(void) { return exiting; }
void distrust_peers(void) { distrusts_peers = true; }
void leave_mpi(void) { users--; }

UnisonoIslandStatus enter_mpi(UnisonoIslandError *error) {
  int is_finalised = true;
  users++;
  if (!exiting) MPI_Finalized(&is_finalised);
  if (!is_finalised) return UNISONO_ISLAND_OK;
  users--;
  return report(error, UNISONO_ISLAND_FAILED, "MPI has been finalised");
}

UnisonoIslandStatus checked(const char *function, int code, UnisonoIslandError *error) {
  if (code == MPI_SUCCESS) return UNISONO_ISLAND_OK;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length;
  MPI_Error_string(code, text, &length);
  return report(error, UNISONO_ISLAND_FAILED, "%s gave error %d, %s", function, code, text);
}

static void *keep(void *unused) {
  int level, is_finalised;
  start_code = MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
  sem_post(&has_started);
  if (start_code != MPI_SUCCESS) return unused;
  while (sem_wait(&must_finalise)) continue;
  MPI_Finalized(&is_finalised);
  if (!is_finalised) MPI_Finalize();
  return unused;
}

/* MPI_Finalize waits for all processes. One that fails skips it, so that mpirun ends the others. */
static void finalise(int exit_status, void *unused) {
  (void)unused;
  if (exit_status != 0 || getpid() != owner) return;
  exiting = true;
  for (int naps = 0; users > 0; naps++) {
    if (naps == GRACE_SECONDS * 1000) return;
    usleep(1000);
  }
  sem_post(&must_finalise);
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += GRACE_SECONDS;
  if (distrusts_peers) pthread_timedjoin_np(keeper, NULL, &deadline);
  else pthread_join(keeper, NULL);
}

static UnisonoIslandStatus initialise(UnisonoIslandError *error) {
  sem_init(&has_started, 0, 0);
  sem_init(&must_finalise, 0, 0);
  int failure = pthread_create(&keeper, NULL, keep, NULL);
  if (failure)
    return report(error, UNISONO_ISLAND_FAILED, "cannot start a thread: %s", strerror(failure));
  pthread_setname_np(keeper, "unisono-mpi");
  while (sem_wait(&has_started)) continue;
  if (start_code != MPI_SUCCESS)
    return report(error, UNISONO_ISLAND_FAILED, "MPI_Init_thread gave error %d", start_code);
  owner = getpid();
  on_exit(finalise, NULL);
  return UNISONO_ISLAND_OK;
}

/* The caller holds `starting`. */
static UnisonoIslandStatus inspect(int *is_initialised, UnisonoIslandError *error) {
  MPI_Initialized(is_initialised);
  if (!*is_initialised) {
    /* On its own, a process would start a job of one, or be ended by MPI_Init. */
    if (getenv("PMIX_RANK") || getenv("PMI_RANK") || getenv("PMI_PORT")) return UNISONO_ISLAND_OK;
    return report(error, UNISONO_ISLAND_UNSUPPORTED,
                  "the process was not started by mpirun, and has not initialised MPI");
  }
  int level;
  MPI_Query_thread(&level);
  if (level == MPI_THREAD_MULTIPLE) return UNISONO_ISLAND_OK;
  return report(error, UNISONO_ISLAND_UNSUPPORTED,
                "MPI runs at thread level %d, and Unisono calls it from threads of its own: ask "
                "MPI_Init_thread for MPI_THREAD_MULTIPLE",
                level);
}

UnisonoIslandStatus inspect_mpi(UnisonoIslandError *error) {
  int is_initialised;
  /* Whoever holds it may be waiting for other processes, and `start_mpi` looks again. */
  if (pthread_mutex_trylock(&starting)) return UNISONO_ISLAND_OK;
  UnisonoIslandStatus status = inspect(&is_initialised, error);
  pthread_mutex_unlock(&starting);
  return status;
}

UnisonoIslandStatus start_mpi(UnisonoIslandError *error) {
  int is_initialised;
  pthread_mutex_lock(&starting);
  UnisonoIslandStatus status = inspect(&is_initialised, error);
  if (!status && !is_initialised && !(status = initialise(error)))
    status = inspect(&is_initialised, error);
  pthread_mutex_unlock(&starting);
  return status;
}
