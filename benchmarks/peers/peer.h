/* What the peers share, so that they measure as `unisono bench` does. */
#ifndef PEER_H
#define PEER_H

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Timed batches for each size. The median is reported. */
#define BATCHES 5
/* The data repeats after this prime number of elements. */
#define PERIOD 4093
/* No input or result has this value. */
#define POISON (-1.0f)
/* The origin of data that is the sum over all ranks. */
#define ALL_RANKS (-1)

enum collective { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL, BROADCAST, COLLECTIVES };
static const char *const NAMES[COLLECTIVES] = {"all-reduce", "all-gather", "reduce-scatter",
                                               "all-to-all", "broadcast"};
#define ROOT 0

/* One size to measure, given as BYTES:WARMUP:ITERATIONS. */
struct step {
    size_t bytes;
    int warmup;
    int iterations;
};

/* Skips the exit handlers, which could wait for ever for a rank that needs this one. */
__attribute__((format(printf, 1, 2), noreturn)) static inline void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(1);
}

static inline void *allocate(size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, 4096, bytes ? bytes : 1))
        fail("cannot allocate %zu bytes", bytes);
    return memory;
}

static inline struct step *parse_steps(int count, char **texts, size_t *largest) {
    struct step *steps = allocate((size_t)count * sizeof *steps);
    *largest = 0;
    for (int i = 0; i < count; i++) {
        struct step *step = &steps[i];
        if (sscanf(texts[i], "%zu:%d:%d", &step->bytes, &step->warmup, &step->iterations) != 3 ||
            step->iterations < 1)
            fail("`%s` is not BYTES:WARMUP:ITERATIONS", texts[i]);
        if (step->bytes > *largest)
            *largest = step->bytes;
    }
    return steps;
}

/* Small whole numbers, so that a sum is exact in any order. */
static inline float value(int origin, int ranks, size_t position) {
    if (origin != ALL_RANKS)
        return (float)(1 + (position % PERIOD) * (size_t)(origin + 1) % PERIOD + (size_t)origin);
    float sum = 0;
    for (int rank = 0; rank < ranks; rank++)
        sum += value(rank, ranks, position);
    return sum;
}

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* Writes the origin's data from position `start` on. */
static inline void fill(float *data, size_t count, int origin, int ranks, size_t start) {
    for (size_t i = 0; i < smaller(count, PERIOD); i++)
        data[i] = value(origin, ranks, start + i);
    for (size_t i = PERIOD; i < count; i += PERIOD)
        memcpy(data + i, data, smaller(PERIOD, count - i) * sizeof *data);
}

static inline void poison(float *data, size_t count) {
    for (size_t i = 0; i < count; i++)
        data[i] = POISON;
}

/* Counts the elements that `fill` would have written differently. */
static inline long count_wrong(const float *data, size_t count, int origin, int ranks,
                               size_t start) {
    float expected[PERIOD];
    fill(expected, smaller(count, PERIOD), origin, ranks, start);
    long wrong = 0;
    for (size_t i = 0; i < count; i += PERIOD) {
        size_t run = smaller(PERIOD, count - i);
        if (memcmp(data + i, expected, run * sizeof *data))
            for (size_t j = 0; j < run; j++)
                wrong += data[i + j] != expected[j];
    }
    return wrong;
}

static inline int compare_times(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

/* Prints one result, given the slowest rank's mean time of a call in each batch. */
static inline void report(const char *library, size_t bytes, double *batches_us, long wrong) {
    qsort(batches_us, BATCHES, sizeof *batches_us, compare_times);
    printf("{\"library\":\"%s\",\"bytes\":%zu,\"time_us\":%.4f,\"wrong\":%ld}\n", library, bytes,
           batches_us[BATCHES / 2], wrong);
    fflush(stdout);
}

#endif
