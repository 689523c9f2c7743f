/* Streams and graphs that are the caller's own. */

#ifdef WITH_GPU

#include "harness.h"

#define ON self->comm, self->stream
#define CUDA(call) EXPECT((call) == cudaSuccess)

static cudaGraphExec_t end_capture(Rank *self) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CUDA(cudaStreamEndCapture(self->stream, &graph));
  CUDA(cudaGraphInstantiate(&executable, graph, 0));
  CUDA(cudaGraphDestroy(graph));
  return executable;
}

CASE(a_graph_outlives_its_communicator) {
  const size_t n = 400000;
  if (is_layout("mixed")) return;
  float *in = floats(self, n), *out = floats(self, n), *inbox = floats(self, n), *scalar = floats(self, 1);
  ncclRedOp_t op;
  ncclWindow_t window;
  OK(ncclRedOpCreatePreMulSum(&op, scalar, ncclFloat, ncclScalarDevice, self->comm));
  OK(ncclCommWindowRegister(self->comm, inbox, n * sizeof(float), &window, 0));
  CUDA(cudaStreamBeginCapture(self->stream, cudaStreamCaptureModeThreadLocal));
  OK(ncclAllReduce(in, out, n, ncclFloat, op, ON));
  OK(ncclPutSignal(in, n, ncclFloat, self->next, window, 0, 0, 0, 0, ON));
  OK(ncclWaitSignal(1, &(ncclWaitSignalDesc_t){.opCnt = 1, .peer = self->previous}, ON));
  const cudaGraphExec_t graph = end_capture(self);
  for (int replay = 1; replay <= 10; ++replay) {
    FILL(in, n, datum(self->rank, i + replay));
    FILL(scalar, 1, replay);
    meet();
    CUDA(cudaGraphLaunch(graph, self->stream));
    HOLDS(out, n, replay * total(i + replay));
    HOLDS(inbox, n, datum(self->previous, i + replay));
  }

  CUDA(cudaStreamBeginCapture(self->stream, cudaStreamCaptureModeThreadLocal));
  OK(ncclAllReduce(in, out, n, ncclFloat, ncclSum, ON));
  const cudaGraphExec_t survivor = end_capture(self);
  CUDA(cudaGraphExecDestroy(graph));
  OK(ncclCommDestroy(self->comm));
  self->comm = NULL;
  meet();
  CUDA(cudaGraphLaunch(survivor, self->stream));
  HOLDS(out, n, total(i + 10));
  meet();
  CUDA(cudaGraphExecDestroy(survivor));
}

CASE(a_group_spans_streams_that_are_then_destroyed) {
  const size_t n = 1 << 22;
  if (is_layout("mixed")) return;
  float *source = floats(self, n), *first = floats(self, n), *second = floats(self, n);
  FILL(source, n, datum(self->rank, i));
  for (int round = 0; round < 3; ++round) {
    cudaStream_t other;
    CUDA(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    CUDA(cudaMemcpyAsync(first, source, n * sizeof(float), cudaMemcpyDefault, self->stream));
    CUDA(cudaMemcpyAsync(second, source, n * sizeof(float), cudaMemcpyDefault, other));
    OK(ncclGroupStart());
    OK(ncclAllReduce(second, second, n, ncclFloat, ncclMax, self->comm, other));
    OK(ncclAllReduce(first, first, n, ncclFloat, ncclSum, ON));
    OK(ncclGroupEnd());
    CUDA(cudaStreamDestroy(other));
    HOLDS(first, n, total(i));
    HOLDS(second, n, datum(2, i));
  }
}

#endif
