/* Usage: suite LAYOUT [CASE...]. It runs those cases, or all, each in processes of its own.
 *
 * The layouts: `processes`, `threads`, `hosts` (rank 0 is on another), and `mixed` (rank 0 has no
 * GPU). Built with WITH_GPU, ranks share GPU 0, or with UNISONO_TEST_SEVERAL_GPUS take all in turn. */

#include "harness.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

enum { MOST_CASES = 64, SECONDS = 60 };

static struct {
  const char *name;
  Case *run;
} cases[MOST_CASES];
static int case_count;

static const char *layout;
static Case *current;
static struct {
  pthread_barrier_t barrier;
  ncclUniqueId ids[1 + IDS];
} *shared;

void enlist(const char *name, Case *run) {
  EXPECT(case_count < MOST_CASES);
  cases[case_count].name = name;
  cases[case_count++].run = run;
}

void fail(const char *file, int line, const char *condition) {
  fprintf(stderr, "%s:%d: not so: %s\n  latest error: %s\n", file, line, condition,
          ncclGetLastError(NULL));
  _exit(1);
}

void meet(void) { pthread_barrier_wait(&shared->barrier); }
bool is_layout(const char *name) { return strcmp(layout, name) == 0; }

bool has_nccl(void) {
  const char *library = getenv("UNISONO_ISLAND_LIBRARY");
  return library && strcmp(library, "nccl") == 0;
}

void enter(const Rank *self) {
#ifdef WITH_GPU
  if (self->device != UNISONO_CPU) EXPECT(cudaSetDevice(self->device) == cudaSuccess);
#endif
  (void)self;
}

void equip(Rank *self, int rank) {
#ifdef WITH_GPU
  int gpus = 1;
  if (getenv("UNISONO_TEST_SEVERAL_GPUS")) EXPECT(cudaGetDeviceCount(&gpus) == cudaSuccess);
  self->device = rank % gpus;
  enter(self);
  EXPECT(cudaStreamCreateWithFlags(&self->stream, cudaStreamNonBlocking) == cudaSuccess);
#endif
  (void)self, (void)rank;
}

float *floats(Rank *self, size_t count) {
  void *start = NULL;
  enter(self);
  if (self->device == UNISONO_CPU) start = calloc(count + 1, sizeof(float));
#ifdef WITH_GPU
  else EXPECT(cudaMalloc(&start, (count + 1) * sizeof(float)) == cudaSuccess);
#endif
  return start;
}

static void drain(Rank *self) {
#ifdef WITH_GPU
  if (self->stream) EXPECT(cudaStreamSynchronize(self->stream) == cudaSuccess);
#endif
  (void)self;
}

void copy(Rank *self, void *to, const void *from, size_t bytes) {
  drain(self);
  if (self->device == UNISONO_CPU) memcpy(to, from, bytes);
#ifdef WITH_GPU
  else EXPECT(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, self->stream) == cudaSuccess);
#endif
  drain(self);
}

ncclResult_t outcome(Rank *self, ncclComm_t comm, ncclResult_t returned) {
  drain(self);
  if (returned == ncclSuccess && self->stream) OK(ncclCommGetAsyncError(comm, &returned));
  return returned;
}

ncclResult_t settled(ncclComm_t comm, ncclResult_t returned) {
  while (returned == ncclInProgress) {
    usleep(200);
    OK(ncclCommGetAsyncError(comm, &returned));
  }
  return returned;
}

void expect_members(Rank *self, ncclComm_t comm, int count, const int *members) {
  int ranks, rank;
  OK(ncclCommCount(comm, &ranks));
  OK(ncclCommUserRank(comm, &rank));
  EXPECT(ranks == count && members[rank] == self->rank);
  float *all = floats(self, count);
  FILL(all + rank, 1, self->rank);
  OK(outcome(self, comm, ncclAllGather(all + rank, all, 1, ncclFloat, comm, self->stream)));
  HOLDS(all, (size_t)count, members[i]);
}

static void *run_rank(void *number) {
  const int rank = (int)(intptr_t)number;
  Rank self = {.rank = rank, .next = (rank + 1) % RANKS, .previous = (rank + RANKS - 1) % RANKS,
               .device = UNISONO_CPU, .ids = shared->ids + 1};
  if (is_layout("hosts") && rank == 0) setenv("UNISONO_HOST_ID", "apart", 1);
  if (is_layout("mixed") && rank == 0) setenv("UNISONO_DEVICE", "cpu", 1);
  if (!is_layout("mixed") || rank != 0) equip(&self, rank);
  for (int id = 0; id <= IDS && rank == 0; ++id) OK(ncclGetUniqueId(&shared->ids[id]));
  meet();
  OK(unisonoCommInitRank(&self.comm, RANKS, shared->ids[0], rank, self.device, NULL));
  current(&self);
  if (self.comm) OK(ncclCommDestroy(self.comm));
  return NULL;
}

static void run_process(intptr_t rank) {
  alarm(SECONDS);
  pthread_t threads[RANKS];
  const int others = is_layout("threads") ? RANKS - 1 : 0;
  for (intptr_t it = 0; it < others; ++it) pthread_create(&threads[it], NULL, run_rank, (void *)(it + 1));
  run_rank((void *)rank);
  for (int it = 0; it < others; ++it) pthread_join(threads[it], NULL);
  exit(0);
}

static bool passes(Case *run) {
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&shared->barrier, &attributes, RANKS);
  current = run;
  pid_t children[RANKS];
  const int count = is_layout("threads") ? 1 : RANKS;
  for (int rank = 0; rank < count; ++rank)
    if ((children[rank] = fork()) == 0) run_process(rank);
  bool all_well = true;
  for (int left = count, status; left > 0; --left) {
    const pid_t ended = wait(&status);
    for (int rank = 0; rank < count; ++rank) {
      if (children[rank] == ended) children[rank] = 0;
      else if (status != 0 && children[rank] > 0) kill(children[rank], SIGKILL);
    }
    all_well &= status == 0;
  }
  return all_well;
}

int main(int count, char **arguments) {
  EXPECT(count >= 2);
  layout = arguments[1];
  setvbuf(stdout, NULL, _IONBF, 0);
  setenv("UNISONO_INTERFACE", "lo", 1);
  setenv("UNISONO_TIMEOUT", "30s", 0);
#ifdef WITH_GPU
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
#else
  setenv("UNISONO_DEVICE", "cpu", 0);
#endif
  int ran = 0, failed = 0;
  for (int index = 0; index < case_count; ++index) {
    bool is_wanted = count == 2;
    for (int it = 2; it < count; ++it) is_wanted |= strcmp(arguments[it], cases[index].name) == 0;
    if (!is_wanted) continue;
    const time_t started = time(NULL);
    const bool has_passed = passes(cases[index].run);
    printf("%s %s, %ld s: %s\n", layout, cases[index].name, (long)(time(NULL) - started),
           has_passed ? "ok" : "FAILED");
    ran += 1, failed += !has_passed;
  }
  return ran == 0 || failed > 0;
}
