/* Times NCCL's f32 all-reduce in a CUDA graph, among threads that share the first GPU, or a plain
 * device copy. Started by gpu.py.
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
enum { NCCL_SUM = 0, NCCL_FLOAT32 = 7 };
static struct {
    int (*get_version)(int *version);
    int (*get_unique_id)(nccl_id *id);
    int (*init_rank)(void **communicator, int ranks, nccl_id id, int rank);
    int (*all_reduce)(const void *input, void *output, size_t count, int type, int op,
                      void *communicator, cudaStream_t stream);
    const char *(*error_string)(int result);
} nccl;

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
    int ranks, launches, step_count;
    struct step *steps;
    size_t largest;
    pthread_barrier_t barrier;
} job;

static struct rank {
    int index;
    void *communicator;
    cudaStream_t stream;
    cudaEvent_t start, stop;
    float *input, *output, *chunk;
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
    nccl.error_string = symbol(library, "ncclGetErrorString");

    int version;
    NCCL(nccl.get_version(&version));
    snprintf(job.library, sizeof job.library, "NCCL %d.%d.%d", version / 10000, version / 100 % 100,
             version % 100);
    if (version < MIN_NCCL_VERSION)
        fail("%s is %s, but ranks can share a GPU only from 2.30", path, job.library);
}

static void open_device(struct rank *self) {
    CUDA(cudaSetDevice(0));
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

/* Fills device memory with copies of the chunk. */
static void upload(struct rank *self, float *data, size_t count) {
    for (size_t i = 0; i < count; i += CHUNK)
        CUDA(cudaMemcpyAsync(data + i, self->chunk, smaller(CHUNK, count - i) * sizeof(float),
                             cudaMemcpyHostToDevice, self->stream));
    CUDA(cudaStreamSynchronize(self->stream));
}

static void load_input(struct rank *self, size_t count) {
    fill(self->chunk, smaller(CHUNK, count), self->index, job.ranks, 0);
    upload(self, self->input, count);
}

static void poison_output(struct rank *self, size_t count) {
    poison(self->chunk, smaller(CHUNK, count));
    upload(self, self->output, count);
}

static long wrong_outputs(struct rank *self, size_t count) {
    long wrong = 0;
    for (size_t i = 0; i < count; i += CHUNK) {
        size_t run = smaller(CHUNK, count - i);
        CUDA(cudaMemcpyAsync(self->chunk, self->output + i, run * sizeof(float),
                             cudaMemcpyDeviceToHost, self->stream));
        CUDA(cudaStreamSynchronize(self->stream));
        wrong += count_wrong(self->chunk, run, ALL_RANKS, job.ranks, 0);
    }
    return wrong;
}

static void all_reduce(struct rank *self, size_t count, int times) {
    for (int i = 0; i < times; i++)
        NCCL(nccl.all_reduce(self->input, self->output, count, NCCL_FLOAT32, NCCL_SUM,
                             self->communicator, self->stream));
}

static double stop_clock_us(struct rank *self) {
    float milliseconds;
    CUDA(cudaEventRecord(self->stop, self->stream));
    CUDA(cudaEventSynchronize(self->stop));
    CUDA(cudaEventElapsedTime(&milliseconds, self->start, self->stop));
    return milliseconds * 1e3;
}

static cudaGraphExec_t capture(struct rank *self, size_t count, int calls) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CUDA(cudaStreamBeginCapture(self->stream, cudaStreamCaptureModeRelaxed));
    all_reduce(self, count, calls);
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

static void measure_all_reduce(struct rank *self, struct step step) {
    size_t count = step.bytes / sizeof(float);
    load_input(self, count);
    /* NCCL connects ranks at an algorithm's first call, which must not be a captured one. */
    meet(self);
    all_reduce(self, count, 1);
    meet(self);
    all_reduce(self, count, step.warmup);
    meet(self);
    cudaGraphExec_t graph = capture(self, count, step.iterations);
    poison_output(self, count);

    for (int batch = 0; batch < BATCHES; batch++) {
        meet(self);
        /* An untimed launch lines the streams up, and hides the latency of the next. */
        CUDA(cudaGraphLaunch(graph, self->stream));
        CUDA(cudaEventRecord(self->start, self->stream));
        for (int launch = 0; launch < job.launches; launch++)
            CUDA(cudaGraphLaunch(graph, self->stream));
        self->batches_us[batch] = stop_clock_us(self) / job.launches / step.iterations;
    }
    meet(self);
    self->wrong = wrong_outputs(self, count);
    meet(self);
    if (self->index == 0)
        report_slowest(step.bytes);
}

static void *run_rank(void *argument) {
    struct rank *self = argument;
    open_device(self);
    meet(self);
    NCCL(nccl.init_rank(&self->communicator, job.ranks, job.id, self->index));
    meet(self);
    for (int i = 0; i < job.step_count; i++)
        measure_all_reduce(self, job.steps[i]);
    return NULL;
}

static void run_all_reduce(const char *path) {
    if (job.ranks < 1 || job.ranks > MAX_RANKS || job.launches < 1)
        fail("RANKS must be 1 to %d, and LAUNCHES at least 1", MAX_RANKS);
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

static void run_copy(void) {
    struct rank *self = &ranks[0];
    job.ranks = 1;
    open_device(self);
    struct cudaDeviceProp device;
    CUDA(cudaGetDeviceProperties(&device, 0));
    for (int i = 0; i < job.step_count; i++) {
        struct step step = job.steps[i];
        size_t count = step.bytes / sizeof(float);
        load_input(self, count);
        poison_output(self, count);
        for (int batch = 0; batch < BATCHES; batch++) {
            copy(self, step.bytes, step.warmup);
            CUDA(cudaEventRecord(self->start, self->stream));
            copy(self, step.bytes, step.iterations);
            self->batches_us[batch] = stop_clock_us(self) / step.iterations;
        }
        report(device.name, step.bytes, self->batches_us, wrong_outputs(self, count));
    }
}

int main(int argc, char **argv) {
    int copying = argc > 2 && !strcmp(argv[1], "copy");
    if (!copying && !(argc > 5 && !strcmp(argv[1], "all-reduce")))
        fail("usage: nccl_peer all-reduce LIBRARY RANKS LAUNCHES BYTES:WARMUP:ITERATIONS...\n"
             "       nccl_peer copy BYTES:WARMUP:ITERATIONS...");
    int first_step = copying ? 2 : 5;
    job.step_count = argc - first_step;
    job.steps = parse_steps(job.step_count, argv + first_step, &job.largest);
    if (copying) {
        run_copy();
    } else {
        job.ranks = atoi(argv[3]);
        job.launches = atoi(argv[4]);
        run_all_reduce(argv[2]);
    }
    /* NCCL's threads are still running, so the CUDA runtime's exit handlers must not. */
    _exit(0);
}
