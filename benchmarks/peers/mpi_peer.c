/* Times MPI's collectives on f32 heap buffers. */
#include <limits.h>
#include <mpi.h>
#include <time.h>

#include "peer.h"

struct call {
    enum collective collective;
    int rank, ranks;
    /* Elements in the larger buffer, and in one rank's part of it. */
    int count, segment;
    float *input, *output;
    /* Whether the input is written again before each call, outside the timing. */
    int rewrites;
};

static void repeat(const struct call *call, int times) {
    float *input = call->input, *output = call->output;
    int count = call->count, segment = call->segment;
    for (int i = 0; i < times; i++) {
        switch (call->collective) {
        case ALL_REDUCE:
            MPI_Allreduce(input, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
            break;
        case ALL_GATHER:
            MPI_Allgather(input, segment, MPI_FLOAT, output, segment, MPI_FLOAT, MPI_COMM_WORLD);
            break;
        case REDUCE_SCATTER:
            MPI_Reduce_scatter_block(input, output, segment, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
            break;
        case ALL_TO_ALL:
            MPI_Alltoall(input, segment, MPI_FLOAT, output, segment, MPI_FLOAT, MPI_COMM_WORLD);
            break;
        default:
            MPI_Bcast(call->rank == ROOT ? input : output, count, MPI_FLOAT, ROOT, MPI_COMM_WORLD);
        }
    }
}

static long wrong_outputs(const struct call *call) {
    size_t count = (size_t)call->count, segment = (size_t)call->segment;
    size_t own = (size_t)call->rank * segment;
    switch (call->collective) {
    case ALL_REDUCE:
        return count_wrong(call->output, count, ALL_RANKS, call->ranks, 0);
    case REDUCE_SCATTER:
        return count_wrong(call->output, segment, ALL_RANKS, call->ranks, own);
    case BROADCAST:
        return call->rank == ROOT ? 0 : count_wrong(call->output, count, ROOT, call->ranks, 0);
    default: {
        size_t start = call->collective == ALL_TO_ALL ? own : 0;
        long wrong = 0;
        for (int peer = 0; peer < call->ranks; peer++)
            wrong += count_wrong(call->output + (size_t)peer * segment, segment, peer, call->ranks,
                                 start);
        return wrong;
    }
    }
}

/* The clock of `unisono bench`, in seconds. */
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static size_t input_count(const struct call *call) {
    if (call->collective == BROADCAST && call->rank != ROOT)
        return 0;
    return (size_t)(call->collective == ALL_GATHER ? call->segment : call->count);
}

/* The seconds that so many calls take. `period` is the start of the input. */
static double time_batch(const struct call *call, int iterations, const float *period) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (!call->rewrites) {
        double start = now();
        repeat(call, iterations);
        return now() - start;
    }
    double seconds = 0;
    size_t count = input_count(call);
    for (int i = 0; i < iterations; i++) {
        for (size_t at = 0; at < count; at += PERIOD)
            memcpy(call->input + at, period, smaller(PERIOD, count - at) * sizeof *period);
        MPI_Barrier(MPI_COMM_WORLD);
        double start = now();
        repeat(call, 1);
        seconds += now() - start;
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return seconds;
}

static void measure(struct call call, struct step step, const char *library) {
    size_t count = step.bytes / sizeof(float);
    if (count > INT_MAX)
        fail("MPI cannot count %zu elements", count);
    call.count = (int)count;
    call.segment = call.count / call.ranks;
    float period[PERIOD];
    fill(period, PERIOD, call.rank, call.ranks, 0);
    fill(call.input, input_count(&call), call.rank, call.ranks, 0);
    /* One call more, since `unisono bench` checks a call before it warms up. */
    repeat(&call, step.warmup + 1);
    poison(call.output, count);

    double batches_us[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++)
        batches_us[batch] = time_batch(&call, step.iterations, period) * 1e6 / step.iterations;
    MPI_Allreduce(MPI_IN_PLACE, batches_us, BATCHES, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    long wrong = wrong_outputs(&call);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (call.rank == 0)
        report(library, step.bytes, batches_us, wrong);
}

/* COLLECTIVES if the word names none. */
static enum collective find_collective(const char *word) {
    enum collective found = 0;
    while (found < COLLECTIVES && strcmp(word, NAMES[found]))
        found++;
    return found;
}

int main(int argc, char **argv) {
    struct call call = {.rewrites = argc > 1 && !strcmp(argv[1], "--rewrite")};
    int first = 1 + call.rewrites;
    if (argc < first + 2 || find_collective(argv[first]) == COLLECTIVES)
        fail("usage: mpi_peer [--rewrite] (COLLECTIVE BYTES:WARMUP:ITERATIONS...)...");
    struct step **steps = allocate((size_t)argc * sizeof *steps);
    size_t largest = 0;
    for (int i = first; i < argc; i++) {
        size_t bytes = 0;
        steps[i] = find_collective(argv[i]) == COLLECTIVES ? parse_steps(1, &argv[i], &bytes) : NULL;
        largest = bytes > largest ? bytes : largest;
    }
    call.input = allocate(largest);
    call.output = allocate(largest);

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &call.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &call.ranks);
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(library, &length);
    library[strcspn(library, ",\"\\\t\n")] = '\0';

    for (int i = first; i < argc; i++) {
        if (steps[i])
            measure(call, *steps[i], library);
        else
            call.collective = find_collective(argv[i]);
    }
    MPI_Finalize();
    return 0;
}
