// A network plugin that moves host memory over TCP, with a device for each IPv4 interface whose
// name begins with INTERFACE. It refuses whatever the interface does not allow, to show up a caller.
//
//   cc -shared -fPIC -O2 -DINTERFACE='"eth"' -o libnccl-net-sample.so plugin.c

#define _GNU_SOURCE
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net.h"

#ifndef INTERFACE
#define INTERFACE "eth"
#endif

#ifndef NAME
#define NAME "sample"
#endif

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define REQUIRE(condition) \
    if (!(condition)) return INVALID_ARGUMENT

enum { MOST_DEVICES = 8, MOST_REQUESTS = 8, FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

static struct {
    char name[IF_NAMESIZE];
    struct sockaddr_in address;
} devices[MOST_DEVICES];
static int device_count;

struct handle {
    struct sockaddr_in address;
    uint64_t password;
    int dialling;  // One more than the socket, while `connect` is unfinished.
};
_Static_assert(sizeof(struct handle) <= HANDLE_BYTES, "it must fit");

struct listener {
    int socket, visitor;
    uint64_t password;
};

// On the wire, a message is its size and then its data.
struct request {
    struct end *end;
    char *data;
    uint32_t room, size;
    size_t moved;
};

struct end {
    int socket, sends;
    char *region;
    size_t region_bytes;
    unsigned oldest, next;
    struct request requests[MOST_REQUESTS];
};

static int init(FROM_11(void **context, uint64_t id, struct configuration *configuration,)
                logger log FROM_10(, void *profiler)) {
    FROM_11(REQUIRE(configuration->traffic_class == -1); *context = devices;)
    struct ifaddrs *all;
    if (device_count) return SUCCESS;
    if (getifaddrs(&all)) return SYSTEM_ERROR;
    for (struct ifaddrs *it = all; it && device_count < MOST_DEVICES; it = it->ifa_next) {
        if (!it->ifa_addr || it->ifa_addr->sa_family != AF_INET) continue;
        if (strncmp(it->ifa_name, INTERFACE, strlen(INTERFACE))) continue;
        strncpy(devices[device_count].name, it->ifa_name, IF_NAMESIZE - 1);
        devices[device_count++].address = *(struct sockaddr_in *)it->ifa_addr;
    }
    freeifaddrs(all);
    log(LOG_INFO, 0, __FILE__, __LINE__, "found %d devices", device_count);
    return SUCCESS;
}

static int count_devices(int *count) {
    *count = device_count;
    return SUCCESS;
}

static int describe(int device, struct properties *properties) {
    REQUIRE(device < device_count);
    *properties = (struct properties){
        .name = devices[device].name, .guid = device, .pointers = HOST_MEMORY, .megabits = 2500,
        .most_connections = 65536, .most_grouped_receives = 1,
        FROM_9(.longest_message = INT32_MAX, .longest_collective = INT32_MAX,)
    };
    return SUCCESS;
}

static int start_listening(FROM_11(void *context,) int device, void *room, void **made) {
    REQUIRE(FROM_11(context == devices &&) device < device_count);
    struct handle *handle = room;
    *handle = (struct handle){.address = devices[device].address};
    socklen_t size = sizeof handle->address;
    struct listener *listener = malloc(sizeof *listener);
    int fd = socket(AF_INET, SOCK_STREAM | FLAGS, 0);
    if (!listener || bind(fd, &handle->address, size) || listen(fd, 8) ||
        getsockname(fd, &handle->address, &size) || getrandom(&handle->password, 8, 0) != 8) {
        close(fd);
        free(listener);
        return SYSTEM_ERROR;
    }
    *listener = (struct listener){.socket = fd, .visitor = -1, .password = handle->password};
    *made = listener;
    return SUCCESS;
}

static int open_end(int fd, int sends, void **made) {
    struct end *end = *made = calloc(1, sizeof *end);
    if (!end) return SYSTEM_ERROR;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    end->socket = fd, end->sends = sends;
    return SUCCESS;
}

static int dial(FROM_11(void *context,) int device, ONLY_10(struct configuration *configuration,)
                void *room, void **made FROM_7(, void **offload)) {
    REQUIRE(FROM_11(context == devices &&) ONLY_10(configuration->traffic_class == -1 &&)
            FROM_7(!*offload &&) device < device_count);
    struct handle *handle = room;
    *made = NULL;
    if (!handle->dialling) {
        handle->dialling = socket(AF_INET, SOCK_STREAM | FLAGS, 0) + 1;
        int failed = connect(handle->dialling - 1, &handle->address, sizeof handle->address);
        if (!failed || errno == EINPROGRESS) return SUCCESS;
    } else {
        ssize_t sent = send(handle->dialling - 1, &handle->password, 8, MSG_NOSIGNAL);
        if (sent == 8) return open_end(handle->dialling - 1, 1, made);
        if (sent < 0 && errno == EAGAIN) return SUCCESS;
    }
    close(handle->dialling - 1);
    return SYSTEM_ERROR;
}

static int admit(void *object, void **made FROM_7(, void **offload)) {
    struct listener *listener = object;
    uint64_t password;
    *made = NULL;
    if (listener->visitor < 0) listener->visitor = accept4(listener->socket, NULL, NULL, FLAGS);
    if (listener->visitor < 0) return errno == EAGAIN ? SUCCESS : SYSTEM_ERROR;
    int fd = listener->visitor;
    ssize_t got = recv(fd, &password, 8, 0);
    if (got < 0 && errno == EAGAIN) return SUCCESS;
    listener->visitor = -1;
    if (got == 8 && password == listener->password) return open_end(fd, 0, made);
    close(fd);
    return SUCCESS;
}

// TCP needs no registration. The latest is kept so that messages can be checked against it.
static int register_memory(void *object, void *data, region_size bytes, int kind, void **region) {
    struct end *end = object;
    REQUIRE(kind == HOST_MEMORY);
    *region = end->region = data;
    end->region_bytes = bytes;
    return SUCCESS;
}

static int deregister(void *object, void *region) {
    REQUIRE(region == ((struct end *)object)->region);
    return SUCCESS;
}

static int begin(struct end *end, char *data, size_t size, char *region, void **made) {
    REQUIRE(region == end->region && data >= region && data + size <= region + end->region_bytes);
    REQUIRE(end->next - end->oldest < MOST_REQUESTS);
    struct request *request = *made = &end->requests[end->next++ % MOST_REQUESTS];
    *request = (struct request){.end = end, .data = data, .room = size, .size = size};
    return SUCCESS;
}

static int begin_send(void *end, void *data, message_size size, int tag, void *region,
                      FROM_10(void *profile,) void **made) {
    return begin(end, data, size, region, made);
}

static int begin_receive(void *end, int count, void **data, message_size *sizes, int *tags,
                         void **regions, FROM_10(void **profiles,) void **made) {
    REQUIRE(count == 1 && tags[0] == 0);
    return begin(end, data[0], sizes[0], regions[0], made);
}

static int test(void *object, int *is_done, int *sizes) {
    struct request *it = object;
    struct end *end = it->end;
    const size_t head = sizeof it->size;
    *is_done = 0;
    if (it != &end->requests[end->oldest % MOST_REQUESTS]) return SUCCESS;
    while (it->moved < head || it->moved < head + it->size) {
        int in_head = it->moved < head;
        if (!in_head && it->size > it->room) return INVALID_USAGE;
        char *at = in_head ? (char *)&it->size + it->moved : it->data + (it->moved - head);
        size_t rest = head + (in_head ? 0 : it->size) - it->moved;
        int flags = MSG_NOSIGNAL | (in_head && it->size ? MSG_MORE : 0);
        ssize_t moved = end->sends ? send(end->socket, at, rest, flags) : recv(end->socket, at, rest, 0);
        if (moved < 0 && (errno == EAGAIN || errno == EINTR)) return SUCCESS;
        if (moved <= 0) return REMOTE_ERROR;
        it->moved += moved;
    }
    end->oldest++;
    *is_done = 1;
    if (sizes) sizes[0] = it->size;
    return SUCCESS;
}

static int close_end(void *end) {
    close(((struct end *)end)->socket);
    free(end);
    return SUCCESS;
}

static int close_listener(void *object) {
    struct listener *listener = object;
    if (listener->visitor >= 0) close(listener->visitor);
    close(listener->socket);
    free(listener);
    return SUCCESS;
}

FROM_11(static int finalize(void *context) { return SUCCESS; })

struct plugin PLUGIN = {
    .name = NAME,
    .init = init,
    .devices = count_devices,
    .describe = describe,
    .listen = start_listening,
    .connect = dial,
    .accept = admit,
    .register_memory = register_memory,
    .deregister = deregister,
    .send = begin_send,
    .receive = begin_receive,
    .test = test,
    .close_sender = close_end,
    .close_receiver = close_end,
    .close_listener = close_listener,
    FROM_11(.finalize = finalize,)
};
