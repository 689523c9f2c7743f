/* An island plugin that needs only libc. Its members share a host, and talk over Unix sockets. It
 * offers sends, receives and the all-reduce of an f32 sum, from which Unisono composes the rest. */

#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unisono_island.h>
#include <unistd.h>

enum { MOST_MEMBERS = 64, TILE = 8192 };

struct UnisonoIsland {
  int member, members;
  int alarm; /* Readable once the island has been aborted. */
  int sockets[MOST_MEMBERS];
  float tiles[MOST_MEMBERS][TILE];
};

/* Where a member listens, and a secret by which the others know it. */
typedef struct {
  struct sockaddr_un address;
  socklen_t length;
  char secret[16];
} Card;

static UnisonoIslandStatus fail(UnisonoIslandError *error, const char *action) {
  snprintf(error->text, sizeof error->text, "cannot %s: %m", action);
  return UNISONO_ISLAND_FAILED;
}

static void destroy(UnisonoIsland *island) {
  for (int peer = 0; peer < island->members; peer++)
    if (island->sockets[peer] >= 0) close(island->sockets[peer]);
  if (island->alarm >= 0) close(island->alarm);
  free(island);
}

static UnisonoIslandStatus connect_all(UnisonoIsland *island, int listener,
                                       const UnisonoIslandSeat *seat, UnisonoIslandError *error) {
  Card mine = {.address.sun_family = AF_UNIX, .length = sizeof mine.address}, cards[MOST_MEMBERS];
  /* Without a name, the kernel picks one that is no file. */
  if (bind(listener, (void *)&mine.address, sizeof(sa_family_t)) || listen(listener, SOMAXCONN) ||
      getsockname(listener, (void *)&mine.address, &mine.length) ||
      getrandom(mine.secret, sizeof mine.secret, 0) != sizeof mine.secret)
    return fail(error, "listen");
  UnisonoIslandStatus status = seat->all_gather(seat->context, &mine, sizeof mine, cards);
  if (status) return status;

  for (int peer = 0; peer < seat->member; peer++) {
    int link = island->sockets[peer] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(link, (void *)&cards[peer].address, cards[peer].length) ||
        send(link, mine.secret, sizeof mine.secret, MSG_NOSIGNAL) < 0)
      return fail(error, "reach a member, which must be on this host");
  }
  /* After this all have connected, so that accepting need not wait. */
  if ((status = seat->all_gather(seat->context, &mine, sizeof mine, cards))) return status;

  for (int last = seat->members - 1, missing = last - seat->member; missing > 0;) {
    char secret[sizeof mine.secret] = {0};
    int link = accept4(listener, NULL, NULL, SOCK_CLOEXEC), peer = last;
    if (link < 0) return fail(error, "accept a member");
    recv(link, secret, sizeof secret, MSG_DONTWAIT);
    while (peer > seat->member && memcmp(secret, cards[peer].secret, sizeof secret)) peer--;
    if (peer == seat->member) close(link);
    else island->sockets[peer] = link, missing--;
  }
  return UNISONO_ISLAND_OK;
}

static UnisonoIslandStatus join(const UnisonoIslandSeat *seat, UnisonoIsland **joined,
                                UnisonoIslandError *error) {
  if (seat->members > MOST_MEMBERS) {
    snprintf(error->text, sizeof error->text, "it takes at most %d members", MOST_MEMBERS);
    return UNISONO_ISLAND_UNSUPPORTED;
  }
  UnisonoIsland *island = malloc(sizeof *island);
  if (!island) return fail(error, "allocate");
  island->member = seat->member;
  island->members = seat->members;
  memset(island->sockets, -1, sizeof island->sockets);
  island->alarm = eventfd(0, EFD_CLOEXEC);
  int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  UnisonoIslandStatus status = island->alarm < 0 || listener < 0
                                   ? fail(error, "open a socket")
                                   : connect_all(island, listener, seat, error);
  if (listener >= 0) close(listener);
  if (status) destroy(island);
  else *joined = island;
  return status;
}

static int32_t offers(const UnisonoIsland *island, int32_t collective, int32_t type, int32_t op) {
  (void)island;
  if (collective == UNISONO_ISLAND_SEND_RECV) return true;
  return collective == UNISONO_ISLAND_ALL_REDUCE && type == UNISONO_ISLAND_F32 &&
         op == UNISONO_ISLAND_SUM;
}

/* Completes sends and receives together. `moved` has a zero for each. */
static UnisonoIslandStatus exchange(UnisonoIsland *island, const UnisonoIslandCall *calls,
                                    size_t count, uint64_t *moved, UnisonoIslandError *error) {
  for (;;) {
    struct pollfd waits[MOST_MEMBERS];
    for (int peer = 0; peer < island->members; peer++) waits[peer] = (struct pollfd){.fd = -1};
    bool has_ended = true;
    for (size_t i = 0; i < count; i++) {
      const UnisonoIslandCall *call = &calls[i];
      const short way = call->input ? POLLOUT : POLLIN;
      const size_t left = call->count - moved[i];
      /* An earlier call that goes the same way comes first. */
      if (left == 0 || waits[call->root].events & way) continue;
      const int link = island->sockets[call->root], flags = MSG_DONTWAIT | MSG_NOSIGNAL;
      ssize_t bytes = call->input ? send(link, (const char *)call->input + moved[i], left, flags)
                                  : recv(link, (char *)call->output + moved[i], left, flags);
      if (bytes == 0 || (bytes < 0 && errno != EAGAIN)) {
        snprintf(error->text, sizeof error->text, "member %d has gone", call->root);
        return UNISONO_ISLAND_PEER_LOST;
      }
      if (bytes > 0 && (moved[i] += bytes) == call->count) continue;
      waits[call->root].fd = link;
      waits[call->root].events |= way;
      has_ended = false;
    }
    if (has_ended) return UNISONO_ISLAND_OK;
    waits[island->member] = (struct pollfd){.fd = island->alarm, .events = POLLIN};
    if (poll(waits, island->members, -1) < 0 && errno != EINTR) return fail(error, "wait");
    if (waits[island->member].revents) return UNISONO_ISLAND_ABORTED;
  }
}

/* All add the same tiles in the same order, and so get the same bits. */
static UnisonoIslandStatus sum(UnisonoIsland *island, const UnisonoIslandCall *call,
                               UnisonoIslandError *error) {
  for (uint64_t start = 0; start < call->count; start += TILE) {
    const size_t length = call->count - start < TILE ? call->count - start : TILE;
    const size_t bytes = length * sizeof(float);
    float *own = memcpy(island->tiles[island->member], (const float *)call->input + start, bytes);
    UnisonoIslandCall calls[2 * MOST_MEMBERS], *next = calls;
    uint64_t moved[2 * MOST_MEMBERS] = {0};
    for (int peer = 0; peer < island->members; peer++) {
      if (peer == island->member) continue;
      *next++ = (UnisonoIslandCall){.root = peer, .count = bytes, .input = own};
      *next++ = (UnisonoIslandCall){.root = peer, .count = bytes, .output = island->tiles[peer]};
    }
    UnisonoIslandStatus status = exchange(island, calls, next - calls, moved, error);
    if (status) return status;
    for (int peer = 1; peer < island->members; peer++)
      for (size_t i = 0; i < length; i++) island->tiles[0][i] += island->tiles[peer][i];
    memcpy((float *)call->output + start, island->tiles[0], bytes);
  }
  return UNISONO_ISLAND_OK;
}

static UnisonoIslandStatus perform(UnisonoIsland *island, const UnisonoIslandCall *calls,
                                   size_t count, void *stream, UnisonoIslandError *error) {
  (void)stream;
  UnisonoIslandStatus status = UNISONO_ISLAND_OK;
  if (calls->collective == UNISONO_ISLAND_SEND_RECV) {
    uint64_t *moved = calloc(count, sizeof *moved);
    status = moved ? exchange(island, calls, count, moved, error) : fail(error, "allocate");
    free(moved);
  } else {
    for (size_t i = 0; i < count && !status; i++) status = sum(island, &calls[i], error);
  }
  return status;
}

static void raise_alarm(UnisonoIsland *island) { eventfd_write(island->alarm, 1); }

const UnisonoIslandPlugin *unisonoIslandPlugin(void) {
  static const UnisonoIslandPlugin plugin = {
      .size = sizeof plugin,
      .version = UNISONO_ISLAND_VERSION,
      .description = "the sample island",
      .join = join,
      .offers = offers,
      .perform = perform,
      .abort = raise_alarm,
      .destroy = destroy,
  };
  return &plugin;
}
