/* Times NCCL's collectives among threads, or a plain device copy. Started by gpu.py.
 *
 * While one rank's kernel waits for another rank, a CUDA call that waits for the device would
 * deadlock. So the threads meet between launching and everything else, and nothing is freed. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>

#include "peer.h"

#define MAX_RANKS 64
/* The first version that lets ranks share a GPU. */
#define MIN_NCCL_VERSION 23000
/* Elements in one copy to or from the host: whole periods, so that every copy holds the same. */
#define CHUNK ((size_t)PERIOD * 512)

/* The part of NCCL's ABI that is used, so that building needs no NCCL. */
typedef struct {
    char bytes[128];
} nccl_id;
enum { NCCL_SUM = 0, NCCL_FLOAT32 = 7, NCCL_BFLOAT16 = 9 };
typedef int reduction(const void *input, void *output, size_t count, int type, int op,
                      void *communicator, cudaStream_t stream);
typedef int movement(const void *input, void *output, size_t count, int type, void *communicator,
                     cudaStream_t stream);
static struct {
    int (*get_version)(int *version);
    int (*get_unique_id)(nccl_id *id);
    int (*init_rank)(void **communicator, int ranks, nccl_id id, int rank);
    /* A broadcast has its root where the others have their operator. */
    reduction *all_reduce, *reduce_scatter, *broadcast;
    movement *all_gather, *all_to_all;
    const char *(*error_string)(int result);
} nccl;

/* The origin of poison. */
#define NOBODY (-2)

/* One measurement, given as COLLECTIVE:TYPE:LAUNCHES:BYTES:WARMUP:ITERATIONS. */
struct trial {
    enum collective collective;
    /* Bytes in an element: 4 for f32, 2 for bf16. */
    size_t width;
    /* Of a graph, or 0 for plain calls. */
    int launches;
    struct step step;
};

#define CUDA(call)                                                                                 \
    do {                                                                                           \
        cudaError_t error = (call);                                                                \
        if (error != cudaSuccess)                                                                  \
            fail("%s: %s", #call, cudaGetErrorString(error));                                      \
    } while (0)

#define NCCL(call)                                                                                 \
    do {                                                                                           \
        int result = (call);                                                                       \
        if (result != 0)                                                                           \
            fail("%s: %s", #call, nccl.error_string(result));                                      \
    } while (0)

static struct {
    char library[32];
    nccl_id id;
    int ranks, is_spread, trial_count;
    struct trial *trials;
    size_t largest;
    pthread_barrier_t barrier;
} job;

static struct rank {
    int index;
    void *communicator;
    cudaStream_t stream;
    cudaEvent_t start, stop;
    char *input, *output, *chunk;
    double batches_us[BATCHES];
    long wrong;
} ranks[MAX_RANKS];

static void *symbol(void *library, const char *name) {
    void *address = dlsym(library, name);
    if (!address)
        fail("%s", dlerror());
    return address;
}

static void load_nccl(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        fail("cannot load NCCL: %s", dlerror());
    nccl.get_version = symbol(library, "ncclGetVersion");
    nccl.get_unique_id = symbol(library, "ncclGetUniqueId");
    nccl.init_rank = symbol(library, "ncclCommInitRank");
    nccl.all_reduce = symbol(library, "ncclAllReduce");
    nccl.reduce_scatter = symbol(library, "ncclReduceScatter");
    nccl.broadcast = symbol(library, "ncclBroadcast");
    nccl.all_gather = symbol(library, "ncclAllGather");
    nccl.all_to_all = symbol(library, "ncclAlltoAll");
    nccl.error_string = symbol(library, "ncclGetErrorString");

    int version;
    NCCL(nccl.get_version(&version));
    snprintf(job.library, sizeof job.library, "NCCL %d.%d.%d", version / 10000, version / 100 % 100,
             version % 100);
    if (version < MIN_NCCL_VERSION && !job.is_spread)
        fail("%s is %s, but ranks can share a GPU only from 2.30", path, job.library);
}

static void open_device(struct rank *self) {
    CUDA(cudaSetDevice(job.is_spread ? self->index : 0));
    CUDA(cudaStreamCreateWithFlags(&self->stream, cudaStreamNonBlocking));
    CUDA(cudaEventCreate(&self->start));
    CUDA(cudaEventCreate(&self->stop));
    CUDA(cudaMalloc((void **)&self->input, job.largest));
    CUDA(cudaMalloc((void **)&self->output, job.largest));
    CUDA(cudaMallocHost((void **)&self->chunk, CHUNK * sizeof(float)));
}

/* Returns once every rank's stream is idle. */
static void meet(struct rank *self) {
    CUDA(cudaStreamSynchronize(self->stream));
    pthread_barrier_wait(&job.barrier);
}

/* In bf16 the values are smaller still, since only sums up to 256 are exact. */
static float element(size_t width, int origin, size_t position) {
    if (origin == NOBODY)
        return POISON;
    if (width == sizeof(float))
        return value(origin, job.ranks, position);
    if (origin != ALL_RANKS)
        return (float)(1 + (int)value(origin, job.ranks, position) % (256 / job.ranks));
    float sum = 0;
    for (int rank = 0; rank < job.ranks; rank++)
        sum += element(width, rank, position);
    return sum;
}

/* Writes one period of the origin's data, from position `start` on. */
static void write_period(char *period, size_t width, int origin, size_t start) {
    for (size_t i = 0; i < PERIOD; i++) {
        float wide = element(width, origin, start + i);
        memcpy(period + i * width, (char *)&wide + sizeof wide - width, width);
    }
}

static void upload(struct rank *self, char *data, size_t bytes, size_t width, int origin) {
    size_t period = PERIOD * width, chunk = CHUNK * width;
    write_period(self->chunk, width, origin, 0);
    for (size_t i = period; i < smaller(chunk, bytes); i += period)
        memcpy(self->chunk + i, self->chunk, period);
    for (size_t i = 0; i < bytes; i += chunk)
        CUDA(cudaMemcpyAsync(data + i, self->chunk, smaller(chunk, bytes - i),
                             cudaMemcpyHostToDevice, self->stream));
    CUDA(cudaStreamSynchronize(self->stream));
}

/* Counts the periods that differ from the origin's data from position `start` on. */
static long wrong_periods(struct rank *self, const char *data, size_t bytes, size_t width,
                          int origin, size_t start) {
    char expected[PERIOD * sizeof(float)];
    size_t period = PERIOD * width, chunk = CHUNK * width;
    write_period(expected, width, origin, start);
    long wrong = 0;
    for (size_t i = 0; i < bytes; i += chunk) {
        size_t run = smaller(chunk, bytes - i);
        CUDA(cudaMemcpyAsync(self->chunk, data + i, run, cudaMemcpyDeviceToHost, self->stream));
        CUDA(cudaStreamSynchronize(self->stream));
        for (size_t j = 0; j < run; j += period)
            wrong += memcmp(self->chunk + j, expected, smaller(period, run - j)) != 0;
    }
    return wrong;
}

static long wrong_outputs(struct rank *self, const struct trial *trial) {
    size_t width = trial->width, bytes = trial->step.bytes, segment = bytes / (size_t)job.ranks;
    size_t own = (size_t)self->index * segment / width;
    switch (trial->collective) {
    case ALL_REDUCE:
        return wrong_periods(self, self->output, bytes, width, ALL_RANKS, 0);
    case REDUCE_SCATTER:
        return wrong_periods(self, self->output, segment, width, ALL_RANKS, own);
    case BROADCAST:
        return wrong_periods(self, self->output, bytes, width, ROOT, 0);
    default: {
        size_t start = trial->collective == ALL_TO_ALL ? own : 0;
        long wrong = 0;
        for (int peer = 0; peer < job.ranks; peer++)
            wrong += wrong_periods(self, self->output + (size_t)peer * segment, segment, width,
                                   peer, start);
        return wrong;
    }
    }
}

static int call(struct rank *self, const struct trial *trial) {
    size_t count = trial->step.bytes / trial->width, segment = count / (size_t)job.ranks;
    int type = trial->width == sizeof(float) ? NCCL_FLOAT32 : NCCL_BFLOAT16;
    void *input = self->input, *output = self->output, *comm = self->communicator;
    switch (trial->collective) {
    case ALL_REDUCE:
        return nccl.all_reduce(input, output, count, type, NCCL_SUM, comm, self->stream);
    case ALL_GATHER:
        return nccl.all_gather(input, output, segment, type, comm, self->stream);
    case REDUCE_SCATTER:
        return nccl.reduce_scatter(input, output, segment, type, NCCL_SUM, comm, self->stream);
    case ALL_TO_ALL:
        return nccl.all_to_all(input, output, segment, type, comm, self->stream);
    default:
        return nccl.broadcast(input, output, count, type, ROOT, comm, self->stream);
    }
}

static void repeat(struct rank *self, const struct trial *trial, int times) {
    for (int i = 0; i < times; i++)
        NCCL(call(self, trial));
}

static double stop_clock_us(struct rank *self) {
    float milliseconds;
    CUDA(cudaEventRecord(self->stop, self->stream));
    CUDA(cudaEventSynchronize(self->stop));
    CUDA(cudaEventElapsedTime(&milliseconds, self->start, self->stop));
    return milliseconds * 1e3;
}

static cudaGraphExec_t capture(struct rank *self, const struct trial *trial) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CUDA(cudaStreamBeginCapture(self->stream, cudaStreamCaptureModeRelaxed));
    repeat(self, trial, trial->step.iterations);
    CUDA(cudaStreamEndCapture(self->stream, &graph));
    meet(self);
    CUDA(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    CUDA(cudaGraphUpload(executable, self->stream));
    meet(self);
    return executable;
}

static void report_slowest(size_t bytes) {
    double slowest_us[BATCHES] = {0};
    long wrong = 0;
    for (int rank = 0; rank < job.ranks; rank++) {
        wrong += ranks[rank].wrong;
        for (int batch = 0; batch < BATCHES; batch++)
            if (ranks[rank].batches_us[batch] > slowest_us[batch])
                slowest_us[batch] = ranks[rank].batches_us[batch];
    }
    report(job.library, bytes, slowest_us, wrong);
}

static double time_batch_us(struct rank *self, const struct trial *trial, cudaGraphExec_t graph) {
    /* An untimed launch lines the streams up, and hides the latency of the next. */
    if (graph)
        CUDA(cudaGraphLaunch(graph, self->stream));
    CUDA(cudaEventRecord(self->start, self->stream));
    for (int launch = 0; launch < trial->launches; launch++)
        CUDA(cudaGraphLaunch(graph, self->stream));
    if (!graph)
        repeat(self, trial, trial->step.iterations);
    return stop_clock_us(self) / (graph ? trial->launches : 1) / trial->step.iterations;
}

static void measure(struct rank *self, const struct trial *trial) {
    size_t bytes = trial->step.bytes;
    upload(self, self->input, bytes, trial->width, self->index);
    /* NCCL connects ranks at an algorithm's first call, which must not be a captured one. */
    meet(self);
    repeat(self, trial, 1);
    meet(self);
    repeat(self, trial, trial->step.warmup);
    meet(self);
    cudaGraphExec_t graph = trial->launches ? capture(self, trial) : NULL;
    upload(self, self->output, bytes, trial->width, NOBODY);

    for (int batch = 0; batch < BATCHES; batch++) {
        meet(self);
        self->batches_us[batch] = time_batch_us(self, trial, graph);
    }
    meet(self);
    self->wrong = wrong_outputs(self, trial);
    meet(self);
    if (self->index == 0)
        report_slowest(bytes);
}

static void *run_rank(void *argument) {
    struct rank *self = argument;
    open_device(self);
    meet(self);
    NCCL(nccl.init_rank(&self->communicator, job.ranks, job.id, self->index));
    meet(self);
    for (int i = 0; i < job.trial_count; i++)
        measure(self, &job.trials[i]);
    return NULL;
}

static void run_nccl(const char *path) {
    if (job.ranks < 1 || job.ranks > MAX_RANKS)
        fail("RANKS must be 1 to %d", MAX_RANKS);
    load_nccl(path);
    CUDA(cudaSetDevice(0));
    NCCL(nccl.get_unique_id(&job.id));
    pthread_barrier_init(&job.barrier, NULL, (unsigned)job.ranks);
    pthread_t threads[MAX_RANKS];
    for (int rank = 0; rank < job.ranks; rank++) {
        ranks[rank].index = rank;
        if (pthread_create(&threads[rank], NULL, run_rank, &ranks[rank]))
            fail("cannot start rank %d", rank);
    }
    for (int rank = 0; rank < job.ranks; rank++)
        pthread_join(threads[rank], NULL);
}

static void copy(struct rank *self, size_t bytes, int times) {
    for (int i = 0; i < times; i++)
        CUDA(cudaMemcpyAsync(self->output, self->input, bytes, cudaMemcpyDeviceToDevice,
                             self->stream));
}

static void run_copy(int count, char **texts) {
    struct step *steps = parse_steps(count, texts, &job.largest);
    struct rank *self = &ranks[0];
    job.ranks = 1;
    open_device(self);
    struct cudaDeviceProp device;
    CUDA(cudaGetDeviceProperties(&device, 0));
    for (int i = 0; i < count; i++) {
        struct step step = steps[i];
        upload(self, self->input, step.bytes, sizeof(float), 0);
        upload(self, self->output, step.bytes, sizeof(float), NOBODY);
        for (int batch = 0; batch < BATCHES; batch++) {
            copy(self, step.bytes, step.warmup);
            CUDA(cudaEventRecord(self->start, self->stream));
            copy(self, step.bytes, step.iterations);
            self->batches_us[batch] = stop_clock_us(self) / step.iterations;
        }
        long wrong = wrong_periods(self, self->output, step.bytes, sizeof(float), 0, 0);
        report(device.name, step.bytes, self->batches_us, wrong);
    }
}

static struct trial parse_trial(char *text) {
    struct trial trial = {.collective = 0};
    char name[16], type[8];
    int used = 0;
    if (sscanf(text, "%15[^:]:%7[^:]:%d:%n", name, type, &trial.launches, &used) != 3 || !used ||
        (strcmp(type, "f32") && strcmp(type, "bf16")))
        fail("`%s` does not begin with COLLECTIVE:f32|bf16:LAUNCHES:", text);
    while (strcmp(name, NAMES[trial.collective]))
        if (++trial.collective == COLLECTIVES)
            fail("unknown collective `%s`", name);
    trial.width = strcmp(type, "f32") ? 2 : 4;
    char *rest = text + used;
    size_t bytes;
    trial.step = *parse_steps(1, &rest, &bytes);
    if (bytes > job.largest)
        job.largest = bytes;
    return trial;
}

int main(int argc, char **argv) {
    job.is_spread = argc > 1 && !strcmp(argv[1], "spread");
    if (argc > 2 && !strcmp(argv[1], "copy")) {
        run_copy(argc - 2, argv + 2);
    } else if (argc > 4 && (job.is_spread || !strcmp(argv[1], "shared"))) {
        job.ranks = atoi(argv[3]);
        job.trial_count = argc - 4;
        job.trials = allocate((size_t)job.trial_count * sizeof *job.trials);
        for (int i = 0; i < job.trial_count; i++)
            job.trials[i] = parse_trial(argv[4 + i]);
        run_nccl(argv[2]);
    } else {
        fail("usage: nccl_peer shared|spread LIBRARY RANKS COLLECTIVE:TYPE:LAUNCHES:STEP...\n"
             "       nccl_peer copy STEP...\n"
             "A STEP is BYTES:WARMUP:ITERATIONS. Ranks share the first GPU, or have one each.");
    }
    /* NCCL's threads are still running, so the CUDA runtime's exit handlers must not. */
    _exit(0);
}
