/* The sample with one fault, for tests.
 *
 * UNISONO_TEST_ISLAND_FAULT names it as FAULT[,MEMBER[,AFTER]]: only that member has it, and only
 * after so many good calls of `perform`. Without the variable it is the file's name less `.so`, so
 * that copies in one process can differ.
 *
 * When it is loaded:  no-table, other-version, short-table, long-table, null-entry, odd-platform
 * In `join`:          refuse, hang, uneven, no-island, no-send
 * In `perform`:       fail, odd-status, stall (until aborted), background (`check` reports it)
 * And `device` is none: the plugin claims HIP, and its calls fail with their device and stream. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unisono_island.h>

static const UnisonoIslandPlugin *sample(void);
#define unisonoIslandPlugin sample
#include "sample.c"
#undef unisonoIslandPlugin

static char fault[32];
static int victim = -1, good_calls;
static struct {
  UnisonoIslandPlugin plugin;
  void *later_entry;
} table;

/* The sample's island comes first, so that its functions take this one too. */
typedef struct {
  UnisonoIsland island;
  int device;
  atomic_int calls;
} Faulty;

static bool is(const char *name) { return strcmp(fault, name) == 0; }
static bool has(int member, const char *name) {
  return is(name) && (victim < 0 || victim == member);
}

static UnisonoIslandStatus on_purpose(UnisonoIslandError *error, UnisonoIslandStatus status) {
  snprintf(error->text, sizeof error->text, "the fault `%s`, on purpose", fault);
  return status;
}

static UnisonoIslandStatus faulty_join(const UnisonoIslandSeat *seat, UnisonoIsland **island,
                                       UnisonoIslandError *error) {
  char bytes[MOST_MEMBERS * MOST_MEMBERS] = {0};
  if (has(seat->member, "refuse")) return on_purpose(error, UNISONO_ISLAND_UNSUPPORTED);
  while (has(seat->member, "hang")) pause();
  if (has(seat->member, "no-island")) return UNISONO_ISLAND_OK;
  if (is("uneven")) return seat->all_gather(seat->context, fault, seat->member % 2, bytes);
  UnisonoIslandStatus status = join(seat, island, error);
  if (status) return status;
  Faulty *faulty = realloc(*island, sizeof *faulty);
  if (!faulty) abort();
  faulty->device = seat->device;
  faulty->calls = 0;
  *island = &faulty->island;
  return UNISONO_ISLAND_OK;
}

static int32_t faulty_offers(const UnisonoIsland *island, int32_t collective, int32_t type,
                             int32_t op) {
  return !has(island->member, "no-send") && offers(island, collective, type, op);
}

static UnisonoIslandStatus faulty_perform(UnisonoIsland *island, const UnisonoIslandCall *calls,
                                          size_t count, void *stream, UnisonoIslandError *error) {
  Faulty *faulty = (Faulty *)island;
  if (faulty->calls++ < good_calls) return perform(island, calls, count, stream, error);
  if (has(island->member, "fail")) return on_purpose(error, UNISONO_ISLAND_FAILED);
  if (has(island->member, "odd-status")) return on_purpose(error, 77);
  if (has(island->member, "stall")) {
    while (poll(&(struct pollfd){.fd = island->alarm, .events = POLLIN}, 1, -1) < 1) continue;
    return UNISONO_ISLAND_ABORTED;
  }
  if (is("device")) {
    snprintf(error->text, sizeof error->text, "device %d, stream %p", faulty->device, stream);
    return UNISONO_ISLAND_FAILED;
  }
  return perform(island, calls, count, stream, error);
}

static UnisonoIslandStatus faulty_check(UnisonoIsland *island, UnisonoIslandError *error) {
  bool is_due = has(island->member, "background") && ((Faulty *)island)->calls > good_calls;
  return is_due ? on_purpose(error, UNISONO_ISLAND_FAILED) : UNISONO_ISLAND_OK;
}

static void choose_fault(void) {
  const char *name = getenv("UNISONO_TEST_ISLAND_FAULT");
  Dl_info self;
  if (!name) name = dladdr(fault, &self) ? basename(self.dli_fname) : "";
  sscanf(name, "%31[^,.],%d,%d", fault, &victim, &good_calls);

  UnisonoIslandPlugin *plugin = &table.plugin;
  *plugin = *sample();
  plugin->join = faulty_join;
  plugin->offers = faulty_offers;
  plugin->perform = faulty_perform;
  plugin->check = faulty_check;
  if (is("other-version")) plugin->version++;
  if (is("short-table")) plugin->size -= sizeof plugin->destroy;
  if (is("long-table")) plugin->size = sizeof table;
  if (is("null-entry")) plugin->abort = NULL;
  if (is("odd-platform")) plugin->platform = "abacus";
  if (is("device")) plugin->platform = "hip";
}

const UnisonoIslandPlugin *unisonoIslandPlugin(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, choose_fault);
  return is("no-table") ? NULL : &table.plugin;
}
