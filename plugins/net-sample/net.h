// As much of NCCL's interface for network plugins as the sample uses, in the version NET_VERSION.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifndef NET_VERSION
#define NET_VERSION 12
#endif

// Parameters and fields that only some versions have.
#if NET_VERSION >= 7
#define FROM_7(...) __VA_ARGS__
#else
#define FROM_7(...)
#endif
#if NET_VERSION >= 8
#define FROM_8(...) __VA_ARGS__
typedef size_t region_size;
#else
#define FROM_8(...)
typedef int region_size;
#endif
#if NET_VERSION >= 9
#define FROM_9(...) __VA_ARGS__
typedef size_t message_size;
#else
#define FROM_9(...)
typedef int message_size;
#endif
#if NET_VERSION >= 10
#define FROM_10(...) __VA_ARGS__
#else
#define FROM_10(...)
#endif
#if NET_VERSION == 10
#define ONLY_10(...) __VA_ARGS__
#else
#define ONLY_10(...)
#endif
#if NET_VERSION >= 11
#define FROM_11(...) __VA_ARGS__
#else
#define FROM_11(...)
#endif

enum { SUCCESS = 0, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4, INVALID_USAGE = 5, REMOTE_ERROR = 6 };
enum { HOST_MEMORY = 1, LOG_INFO = 3, HANDLE_BYTES = 128 };

typedef void (*logger)(int level, unsigned long subsystem, const char *file, int line,
                       const char *format, ...);

struct configuration {
    int traffic_class;
};

struct properties {
    char *name;
    char *pci_path;
    uint64_t guid;
    int pointers;
    FROM_8(int registration_is_global;)
    FROM_9(int forces_flush;)
    int megabits;
    int port;
    float latency;
    int most_connections;
    int most_grouped_receives;
    FROM_7(int offload_kind; int offload_version;)
    FROM_9(int parts; int part[NET_VERSION >= 12 ? 8 : 4];)
    FROM_9(size_t longest_message; size_t longest_collective;)
    FROM_11(int most_grouped_requests;)
#if NET_VERSION >= 12
    int16_t rail, plane;
#endif
};

struct plugin {
    const char *name;
    int (*init)(FROM_11(void **context, uint64_t id, struct configuration *,) logger
                FROM_10(, void *profiler));
    int (*devices)(int *count);
    int (*describe)(int device, struct properties *);
    int (*listen)(FROM_11(void *context,) int device, void *handle, void **listener);
    int (*connect)(FROM_11(void *context,) int device, ONLY_10(struct configuration *,)
                   void *handle, void **sender FROM_7(, void **offload));
    int (*accept)(void *listener, void **receiver FROM_7(, void **offload));
    int (*register_memory)(void *end, void *data, region_size, int kind, void **region);
    void *register_dma_buf;
    int (*deregister)(void *end, void *region);
    int (*send)(void *sender, void *data, message_size, int tag, void *region,
                FROM_10(void *profile,) void **request);
    int (*receive)(void *receiver, int count, void **data, message_size *, int *tags,
                   void **regions, FROM_10(void **profiles,) void **request);
    void *flush;
    int (*test)(void *request, int *is_done, int *sizes);
    int (*close_sender)(void *sender);
    int (*close_receiver)(void *receiver);
    int (*close_listener)(void *listener);
    FROM_7(void *region_for_gpu; void *note_consumed;)
    FROM_9(void *merge_devices;)
    FROM_11(int (*finalize)(void *context); void *set_attributes;)
};

#define PASTE(prefix, version) prefix##version
#define VERSIONED(prefix, version) PASTE(prefix, version)
#define PLUGIN VERSIONED(ncclNetPlugin_v, NET_VERSION)
