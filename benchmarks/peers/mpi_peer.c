/* Times one MPI collective on f32 heap buffers. Started by cpu.py. */
#include <limits.h>
#include <mpi.h>

#include "peer.h"

enum collective { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL, BROADCAST, COLLECTIVES };
static const char *const NAMES[COLLECTIVES] = {"all-reduce", "all-gather", "reduce-scatter",
                                               "all-to-all", "broadcast"};
#define ROOT 0

struct call {
    enum collective collective;
    int rank, ranks;
    /* Elements in the larger buffer, and in one rank's part of it. */
    int count, segment;
    float *input, *output;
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

static void measure(struct call call, struct step step, const char *library) {
    size_t count = step.bytes / sizeof(float);
    if (count > INT_MAX)
        fail("MPI cannot count %zu elements", count);
    call.count = (int)count;
    call.segment = call.count / call.ranks;
    fill(call.input, count, call.rank, call.ranks, 0);
    repeat(&call, step.warmup);
    poison(call.output, count);

    double batches_us[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        repeat(&call, step.iterations);
        batches_us[batch] = (MPI_Wtime() - start) * 1e6 / step.iterations;
    }
    MPI_Allreduce(MPI_IN_PLACE, batches_us, BATCHES, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    long wrong = wrong_outputs(&call);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (call.rank == 0)
        report(library, step.bytes, batches_us, wrong);
}

int main(int argc, char **argv) {
    if (argc < 3)
        fail("usage: mpi_peer COLLECTIVE BYTES:WARMUP:ITERATIONS...");
    struct call call = {.collective = 0};
    while (strcmp(argv[1], NAMES[call.collective]))
        if (++call.collective == COLLECTIVES)
            fail("unknown collective `%s`", argv[1]);
    size_t largest;
    struct step *steps = parse_steps(argc - 2, argv + 2, &largest);
    call.input = allocate(largest);
    call.output = allocate(largest);

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &call.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &call.ranks);
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(library, &length);
    library[strcspn(library, ",\"\\\t\n")] = '\0';

    for (int i = 0; i < argc - 2; i++)
        measure(call, steps[i], library);
    MPI_Finalize();
    return 0;
}
