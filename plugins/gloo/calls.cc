// Unisono's calls as Gloo's.
//
// A message that is longer than its receiver expects makes Gloo's thread end the process. So tags
// hold lengths, and members that disagree only wait.

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/broadcast.h>
#include <gloo/gather.h>
#include <gloo/reduce.h>
#include <gloo/scatter.h>

#include <functional>
#include <type_traits>

#include "island.h"

namespace {

// Gloo's collectives have small numbers in a slot's first byte.
constexpr uint64_t MESSAGE_SLOTS = uint64_t{0x80} << 56;

// Gloo leaves the arithmetic to its caller.
using Fold = void (*)(void*, const void*, const void*, size_t);

template <typename T, typename Operator>
void fold(void* to, const void* left, const void* right, size_t count) {
  for (size_t i = 0; i < count; i++) {
    static_cast<T*>(to)[i] =
        Operator{}(static_cast<const T*>(left)[i], static_cast<const T*>(right)[i]);
  }
}

// NaN wins.
template <typename Order>
struct First {
  template <typename T>
  T operator()(T left, T right) const {
    return left != left || Order{}(left, right) ? left : right;
  }
};

// `Wrapping` is `T` without a sign, so that overflow is defined.
template <typename T, typename Wrapping = T>
Fold fold_for(int32_t op) {
  if (op == UNISONO_ISLAND_SUM) return fold<Wrapping, std::plus<>>;
  if (op == UNISONO_ISLAND_PROD) return fold<Wrapping, std::multiplies<>>;
  if (op == UNISONO_ISLAND_MAX) return fold<T, First<std::greater<>>>;
  if (op == UNISONO_ISLAND_MIN) return fold<T, First<std::less<>>>;
  if constexpr (std::is_integral_v<T>) {
    if (op == UNISONO_ISLAND_BIT_AND) return fold<Wrapping, std::bit_and<>>;
    if (op == UNISONO_ISLAND_BIT_OR) return fold<Wrapping, std::bit_or<>>;
    if (op == UNISONO_ISLAND_BIT_XOR) return fold<Wrapping, std::bit_xor<>>;
  }
  return nullptr;
}

Fold fold_for(int32_t type, int32_t op) {
  switch (type) {
    case UNISONO_ISLAND_I8: return fold_for<int8_t, uint8_t>(op);
    case UNISONO_ISLAND_U8: return fold_for<uint8_t>(op);
    case UNISONO_ISLAND_I32: return fold_for<int32_t, uint32_t>(op);
    case UNISONO_ISLAND_U32: return fold_for<uint32_t>(op);
    case UNISONO_ISLAND_I64: return fold_for<int64_t, uint64_t>(op);
    case UNISONO_ISLAND_U64: return fold_for<uint64_t>(op);
    case UNISONO_ISLAND_F32: return fold_for<float>(op);
    case UNISONO_ISLAND_F64: return fold_for<double>(op);
    default: return nullptr;
  }
}

// Gloo takes only the size of `T`. The lengths are in elements.
template <typename Options, typename T>
Options options_for(UnisonoIsland& island, const Tile& tile, size_t input, size_t output) {
  Options options(island.mesh);
  options.setTag(tile.bytes * 16 + sizeof(T));
  if constexpr (!std::is_same_v<Options, gloo::ScatterOptions>) {
    if (input) options.setInput(reinterpret_cast<T*>(island.staging.in), input);
  }
  if (output) options.setOutput(reinterpret_cast<T*>(island.staging.out), output);
  return options;
}

template <typename T>
void run_tile(UnisonoIsland& island, const Tile& tile) {
  const UnisonoIslandCall& call = *tile.call;
  const size_t one = tile.count, all = one * island.staging.members;
  const bool is_root = call.root == island.staging.member;
  T* in = reinterpret_cast<T*>(island.staging.in);
  switch (call.collective) {
    case UNISONO_ISLAND_BROADCAST: {
      auto options = options_for<gloo::BroadcastOptions, T>(island, tile, 0, 0);
      options.setOutput(in, one);
      options.setRoot(call.root);
      return gloo::broadcast(options);
    }
    case UNISONO_ISLAND_GATHER: {
      auto options = options_for<gloo::GatherOptions, T>(island, tile, one, is_root ? all : 0);
      options.setRoot(call.root);
      return gloo::gather(options);
    }
    case UNISONO_ISLAND_SCATTER: {
      auto options = options_for<gloo::ScatterOptions, T>(island, tile, 0, one);
      std::vector<T*> segments;
      for (size_t start = 0; is_root && start < all; start += one) segments.push_back(in + start);
      options.setInputs(segments, one);
      options.setRoot(call.root);
      return gloo::scatter(options);
    }
    case UNISONO_ISLAND_REDUCE: {
      auto options = options_for<gloo::ReduceOptions, T>(island, tile, one, one);
      options.setReduceFunction(fold_for(call.type, call.op));
      options.setRoot(call.root);
      return gloo::reduce(options);
    }
    case UNISONO_ISLAND_ALL_REDUCE: {
      auto options = options_for<gloo::AllreduceOptions, T>(island, tile, one, one);
      options.setReduceFunction(fold_for(call.type, call.op));
      return gloo::allreduce(options);
    }
    case UNISONO_ISLAND_ALL_GATHER: {
      auto options = options_for<gloo::AllgatherOptions, T>(island, tile, one, all);
      return gloo::allgather(options);
    }
    case UNISONO_ISLAND_ALL_TO_ALL: {
      auto options = options_for<gloo::AlltoallOptions, T>(island, tile, all, all);
      return gloo::alltoall(options);
    }
    default: throw std::invalid_argument("a send or receive among collectives");
  }
}

void run_collective(UnisonoIsland& island, const UnisonoIslandCall& call) {
  const size_t size = element_bytes(call.type);
  const auto run = size == 1   ? run_tile<uint8_t>
                   : size == 4 ? run_tile<uint32_t>
                               : run_tile<uint64_t>;
  for (Tile tile{&call, 0, 0, 0}; stage_next(&island.staging, &tile);) {
    run(island, tile);
    deliver(&island.staging, &tile);
  }
}

// Gloo cannot wait for whichever tile ends first, so all is posted at once, in the caller's memory.
void run_messages(UnisonoIsland& island, const UnisonoIslandCall* calls, size_t count) {
  std::vector<std::unique_ptr<gloo::transport::UnboundBuffer>> buffers;
  for (const UnisonoIslandCall* call = calls; call < calls + count; call++) {
    void* start = call->input ? const_cast<void*>(call->input) : call->output;
    auto& buffer = *buffers.emplace_back(island.mesh->createUnboundBuffer(start, call->count));
    if (call->input) buffer.send(call->root, MESSAGE_SLOTS | call->count);
    else buffer.recv(call->root, MESSAGE_SLOTS | call->count);
  }
  for (size_t i = 0; i < count; i++) {
    if (calls[i].input) buffers[i]->waitSend();
    else buffers[i]->waitRecv();
  }
}

}  // namespace

// Gloo's reduce-scatter is of an older kind, whose waits cannot be interrupted.
int32_t offers(const UnisonoIsland*, int32_t collective, int32_t type, int32_t op) {
  return collective <= UNISONO_ISLAND_ALL_TO_ALL && collective != UNISONO_ISLAND_REDUCE_SCATTER &&
         fold_for(type, op) != nullptr;
}

void run_calls(UnisonoIsland& island, const UnisonoIslandCall* calls, size_t count) {
  if (calls->collective == UNISONO_ISLAND_SEND_RECV) return run_messages(island, calls, count);
  for (size_t i = 0; i < count; i++) run_collective(island, calls[i]);
}
