// The collectives. Paddle itself makes gather and scatter of sends, and a barrier of an all-reduce.

#include <nccl.h>

#include "calls.h"
#include "communicators.h"
#include "elements.h"
#include "hooks.h"

namespace unisono {
namespace {

thread_local bool sum_means_average = false;

C_Status issue(C_CCLComm communicator, C_Stream stream, Accesses accesses,
               std::function<ncclResult_t(ncclComm_t)> call) {
  accesses.insert(accesses.begin(), {occupies(stream), occupies(communicator)});
  issue_call(std::move(accesses),
             [call = std::move(call), handle = communicator->handle] { check(call(handle)); });
  return C_SUCCESS;
}

C_Status all_reduce(void* input, void* output, size_t count, C_DataType type, C_CCLReduceOp op,
                    C_CCLComm communicator, C_Stream stream) {
  if (sum_means_average) op = AVG;
  Elements elements(count, type);
  return issue(communicator, stream, {reads(input, elements.bytes), writes(output, elements.bytes)},
               [=](ncclComm_t handle) {
                 return ncclAllReduce(input, output, elements.count, elements.type,
                                      reduction(op, type), handle, nullptr);
               });
}

C_Status reduce(void* input, void* output, size_t count, C_DataType type, C_CCLReduceOp op,
                size_t root, C_CCLComm communicator, C_Stream stream) {
  if (sum_means_average) op = AVG;
  Elements elements(count, type);
  size_t output_bytes = communicator->rank == root ? elements.bytes : 0;
  return issue(communicator, stream, {reads(input, elements.bytes), writes(output, output_bytes)},
               [=](ncclComm_t handle) {
                 return ncclReduce(input, output, elements.count, elements.type,
                                   reduction(op, type), root, handle, nullptr);
               });
}

C_Status reduce_scatter(void* input, void* output, size_t count, C_DataType type, C_CCLReduceOp op,
                        C_CCLComm communicator, C_Stream stream) {
  if (sum_means_average) op = AVG;
  Elements segment(count, type);
  return issue(communicator, stream,
               {reads(input, segment.bytes * communicator->ranks), writes(output, segment.bytes)},
               [=](ncclComm_t handle) {
                 return ncclReduceScatter(input, output, segment.count, segment.type,
                                          reduction(op, type), handle, nullptr);
               });
}

C_Status broadcast(void* data, size_t count, C_DataType type, size_t root, C_CCLComm communicator,
                   C_Stream stream) {
  Elements elements(count, type);
  auto touches = communicator->rank == root ? reads : writes;
  return issue(communicator, stream, {touches(data, elements.bytes)}, [=](ncclComm_t handle) {
    return ncclBcast(data, elements.count, elements.type, root, handle, nullptr);
  });
}

C_Status all_gather(void* input, void* output, size_t count, C_DataType type,
                    C_CCLComm communicator, C_Stream stream) {
  Elements segment(count, type);
  return issue(communicator, stream,
               {reads(input, segment.bytes), writes(output, segment.bytes * communicator->ranks)},
               [=](ncclComm_t handle) {
                 return ncclAllGather(input, output, segment.count, segment.type, handle, nullptr);
               });
}

C_Status send(void* data, size_t count, C_DataType type, size_t peer, C_CCLComm communicator,
              C_Stream stream) {
  Elements elements(count, type);
  return issue(communicator, stream, {reads(data, elements.bytes)}, [=](ncclComm_t handle) {
    return ncclSend(data, elements.count, elements.type, peer, handle, nullptr);
  });
}

C_Status receive(void* data, size_t count, C_DataType type, size_t peer, C_CCLComm communicator,
                 C_Stream stream) {
  Elements elements(count, type);
  return issue(communicator, stream, {writes(data, elements.bytes)}, [=](ncclComm_t handle) {
    return ncclRecv(data, elements.count, elements.type, peer, handle, nullptr);
  });
}

// Each segment has an address and a type of its own, which only sends and receives can express.
C_Status all_to_all(const void** inputs, const size_t* input_counts, const C_DataType* input_types,
                    void** outputs, const size_t* output_counts, const C_DataType* output_types,
                    size_t, size_t ranks, C_CCLComm communicator, C_Stream stream) {
  start_batch();
  for (size_t peer = 0; peer < ranks; ++peer) {
    send(const_cast<void*>(inputs[peer]), input_counts[peer], input_types[peer], peer, communicator,
         stream);
    receive(outputs[peer], output_counts[peer], output_types[peer], peer, communicator, stream);
  }
  end_batch();
  return C_SUCCESS;
}

}  // namespace

void add_collective_hooks(C_DeviceInterface& hooks) {
  hooks.xccl_all_reduce = all_reduce;
  hooks.xccl_reduce = reduce;
  hooks.xccl_reduce_scatter = reduce_scatter;
  hooks.xccl_broadcast = broadcast;
  hooks.xccl_all_gather = all_gather;
  hooks.xccl_send = send;
  hooks.xccl_recv = receive;
  hooks.xccl_all_to_all = all_to_all;
}

}  // namespace unisono

// Paddle refuses AVG on a custom device, so Python passes SUM and sets this around the call.
extern "C" void unisono_paddle_set_averaging(bool is_on) { unisono::sum_means_average = is_on; }
