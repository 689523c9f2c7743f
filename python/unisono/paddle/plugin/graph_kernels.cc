// Communication in static graphs.
//
// Paddle's own operators do not serve. A plugin cannot implement its send and receive, and most of
// the others find their group in a device context that the whole graph shares. So _static_graphs.py
// writes every call as a reduce in place, whose operator number holds the group and the real call.

#include <cstring>

#include "errors.h"
#include "kernels.h"
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/core/distributed/comm_context_manager.h"
#include "paddle/phi/core/distributed/xccl_comm_context.h"
#include "scheduler.h"

namespace unisono {
namespace {

using phi::CustomContext;
using phi::DenseTensor;
using phi::DeviceManager;
using phi::ccl::CCLReduceOp;
using phi::distributed::XCCLCommContext;

// As in _static_graphs.py.
enum class Call {
  AllReduce = 1, Reduce, ReduceScatter, Broadcast, AllGather, AllToAll, Send, Receive
};
constexpr int call_shift = 4, group_shift = 8, field_mask = 15;

// In the order of paddle.distributed.ReduceOp.
constexpr std::array operators{CCLReduceOp::SUM, CCLReduceOp::MAX, CCLReduceOp::MIN,
                               CCLReduceOp::PRODUCT, CCLReduceOp::AVG};

XCCLCommContext& group_numbered(int id) {
  auto& groups = phi::distributed::CommContextManager::GetInstance();
  std::string name = std::to_string(id);
  auto* group = groups.Has(name) ? dynamic_cast<XCCLCommContext*>(groups.Get(name)) : nullptr;
  if (!group) raise_error("this graph communicates in group " + name + ", which does not exist");
  return *group;
}

[[noreturn]] void refuse_operator() {
  raise_error(
      "this graph has a communication operator of Paddle's that cannot run here; build the graph "
      "with the functions of paddle.distributed");
}

char* data_of(const DenseTensor& tensor) {
  return tensor.numel() == 0 ? nullptr : static_cast<char*>(const_cast<void*>(tensor.data()));
}

// The executor may give even an operator in place an output of its own.
void initialise_from(const DenseTensor& input, DenseTensor* output) {
  output->Resize(input.dims());
  phi::DeviceContextPool::Instance().Get(input.place())->Alloc(output, input.dtype());
  char *from = data_of(input), *to = data_of(*output);
  size_t bytes = bytes_of(input);
  Scheduler::instance().wait_for_access({writes(to, bytes), reads(from, bytes)});
  if (to != from) std::memcpy(to, from, bytes);
}

void exchange_segments(const XCCLCommContext& group, const DenseTensor& tensor) {
  int ranks = group.GetSize();
  std::vector<void*> segments;
  for (int peer = 0; peer < ranks; ++peer) {
    segments.push_back(data_of(tensor) + peer * (bytes_of(tensor) / ranks));
  }
  std::vector<size_t> counts(ranks, tensor.numel() / ranks);
  std::vector types(ranks, tensor.dtype());
  DeviceManager::CCLAllToAll(device_name, const_cast<const void**>(segments.data()), counts.data(),
                             types.data(), segments.data(), counts.data(), types.data(),
                             group.GetRank(), ranks, group.GetXcclComm(), group.stream());
}

void run_in_place(const XCCLCommContext& group, Call call, CCLReduceOp op, int peer,
                  const DenseTensor& tensor) {
  size_t count = tensor.numel(), ranks = group.GetSize();
  bool has_segments = call == Call::ReduceScatter || call == Call::AllToAll;
  if (has_segments && (tensor.dims().size() == 0 || tensor.dims()[0] % ranks != 0)) {
    raise_error("cannot split a tensor of shape [" + tensor.dims().to_str() + "] among " +
                std::to_string(ranks) + " ranks");
  }
  char* data = data_of(tensor);
  char* own = data + group.GetRank() * (bytes_of(tensor) / ranks);
  phi::DataType type = tensor.dtype();
  phi::ccl::CCLComm members = group.GetXcclComm();
  phi::stream::stream_t stream = group.stream();
  switch (call) {
    case Call::AllReduce:
      DeviceManager::CCLAllReduce(device_name, data, data, count, type, op, members, stream);
      break;
    case Call::Reduce:
      DeviceManager::CCLReduce(device_name, data, data, count, type, op, peer, members, stream);
      break;
    case Call::ReduceScatter:
      DeviceManager::CCLReduceScatter(device_name, data, own, count / ranks, type, op, members,
                                      stream);
      break;
    case Call::Broadcast:
      DeviceManager::CCLBroadcast(device_name, data, count, type, peer, members, stream);
      break;
    case Call::AllGather:
      DeviceManager::CCLAllGather(device_name, own, data, count / ranks, type, members, stream);
      break;
    case Call::AllToAll:
      exchange_segments(group, tensor);
      break;
    case Call::Send:
      DeviceManager::CCLSend(device_name, data, count, type, peer, members, stream);
      break;
    case Call::Receive:
      DeviceManager::CCLRecv(device_name, data, count, type, peer, members, stream);
      break;
    default:
      refuse_operator();
  }
  // The executor reads and frees CPU tensors without asking the device.
  Scheduler::instance().wait_for_access({occupies(stream)});
}

void call_kernel(const CustomContext&, const DenseTensor& input, int peer, int code,
                 DenseTensor* output) {
  initialise_from(input, output);
  run_in_place(group_numbered(code >> group_shift), Call(code >> call_shift & field_mask),
               operators.at(code & field_mask), peer, *output);
}

// Paddle's CPU kernels take any group for Gloo's, and crash.
void refuse_gloo_kernels() {
  for (const char* name : {"all_gather", "all_reduce", "barrier", "broadcast"}) {
    for (auto& [key, kernel] : phi::KernelFactory::Instance().kernels()[name]) {
      if (key.backend() != phi::Backend::CPU) continue;
      phi::Kernel refusal([](phi::KernelContext*) { refuse_operator(); },
                          reinterpret_cast<void*>(&refuse_operator));
      *refusal.mutable_args_def() = kernel.args_def();
      kernel = refusal;
    }
  }
}

// For paddle.distributed.wait(tensor, use_calc_stream=False), which only GPU builds implement.
void wait_kernel(const CustomContext&, const std::vector<const DenseTensor*>& tensors, int,
                 std::vector<DenseTensor*>) {
  for (const DenseTensor* tensor : tensors) {
    Scheduler::instance().wait_for_access({writes(data_of(*tensor), bytes_of(*tensor))});
  }
}

}  // namespace

void add_graph_kernels() {
  refuse_gloo_kernels();
  add_kernel<call_kernel>("reduce");
  add_kernel<call_kernel>("reduce", "CPU");
  add_kernel<wait_kernel>("sync_comm_stream");
}

}  // namespace unisono

// The executor crashes on a group with no device context, and Paddle makes one for NCCL only.
extern "C" void unisono_paddle_add_device_context(int group_id) {
  using namespace unisono;
  XCCLCommContext& group = group_numbered(group_id);
  if (group.GetDevContext()) return;
  phi::CustomPlace place(device_name, 0);
  const phi::DeviceContext& model = *phi::DeviceContextPool::Instance().Get(place);
  auto context = std::make_unique<CustomContext>(place);
  context->SetAllocator(&model.GetAllocator());
  context->SetHostAllocator(&model.GetHostAllocator());
  context->SetZeroAllocator(&model.GetZeroAllocator());
  context->SetHostZeroAllocator(&model.GetHostZeroAllocator());
  group.SetDevContext(std::move(context));
}
