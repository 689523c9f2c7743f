// Runs some of Paddle's CPU kernels directly on the device's memory.
//
// Paddle's own fallback computes on a copy and gives the result new storage. An update in place
// then misses the other views of the old storage, and in a static graph it is lost altogether.

#include <cstring>
#include <deque>
#include <map>
#include <optional>

#include "errors.h"
#include "kernels.h"
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/kernels/adadelta_kernel.h"
#include "paddle/phi/kernels/adagrad_kernel.h"
#include "paddle/phi/kernels/adam_kernel.h"
#include "paddle/phi/kernels/adamax_kernel.h"
#include "paddle/phi/kernels/adamw_kernel.h"
#include "paddle/phi/kernels/asgd_kernel.h"
#include "paddle/phi/kernels/assign_kernel.h"
#include "paddle/phi/kernels/batch_norm_kernel.h"
#include "paddle/phi/kernels/clip_kernel.h"
#include "paddle/phi/kernels/concat_kernel.h"
#include "paddle/phi/kernels/elementwise_add_kernel.h"
#include "paddle/phi/kernels/elementwise_divide_kernel.h"
#include "paddle/phi/kernels/elementwise_multiply_kernel.h"
#include "paddle/phi/kernels/elementwise_subtract_kernel.h"
#include "paddle/phi/kernels/fill_kernel.h"
#include "paddle/phi/kernels/full_kernel.h"
#include "paddle/phi/kernels/increment_kernel.h"
#include "paddle/phi/kernels/index_put_kernel.h"
#include "paddle/phi/kernels/lamb_kernel.h"
#include "paddle/phi/kernels/momentum_kernel.h"
#include "paddle/phi/kernels/nadam_kernel.h"
#include "paddle/phi/kernels/radam_kernel.h"
#include "paddle/phi/kernels/rmsprop_kernel.h"
#include "paddle/phi/kernels/rprop_kernel.h"
#include "paddle/phi/kernels/scale_kernel.h"
#include "paddle/phi/kernels/set_value_kernel.h"
#include "paddle/phi/kernels/sgd_kernel.h"
#include "paddle/phi/kernels/stack_kernel.h"
#include "scheduler.h"

namespace unisono {
namespace {

using phi::DenseTensor;
using OptionalTensor = paddle::optional<DenseTensor>;
using Storage = std::shared_ptr<phi::Allocation>;
using TensorList = std::vector<const DenseTensor*>;

// Stands CPU tensors in for the arguments of one call. They have the same memory.
class HostArguments {
 public:
  template <typename Attribute>
  const Attribute& convert(const Attribute& attribute) {
    return attribute;
  }

  const DenseTensor& convert(const DenseTensor& input) { return alias(input, reads); }

  OptionalTensor convert(const OptionalTensor& input) {
    return input ? OptionalTensor(alias(*input, reads)) : OptionalTensor();
  }

  TensorList convert(const TensorList& inputs) {
    TensorList converted;
    for (const DenseTensor* input : inputs) converted.push_back(&alias(*input, reads));
    return converted;
  }

  DenseTensor* convert(DenseTensor* output) {
    if (!output) return nullptr;
    return outputs_.emplace_back(output, &alias(*output, writes)).second;
  }

  // An output that the kernel did not write in place has to be copied to the device.
  void deliver_outputs(const phi::CustomContext& context) {
    for (auto [output, result] : outputs_) {
      if (!result->Holder()) continue;
      output->Resize(result->dims());
      if (output->Holder() && bytes_of(*result) > 0 && is_same_memory(*output, *result)) continue;
      void* data = context.Alloc(output, result->dtype());
      if (bytes_of(*result) == 0) continue;
      Scheduler::instance().wait_for_access({writes(data, bytes_of(*result))});
      std::memcpy(data, result->data(), bytes_of(*result));
    }
  }

 private:
  static bool is_same_memory(const DenseTensor& one, const DenseTensor& other) {
    return one.Holder()->ptr() == other.Holder()->ptr() &&
           one.meta().offset == other.meta().offset && one.dtype() == other.dtype();
  }

  DenseTensor& alias(const DenseTensor& tensor, Access (*touches)(const void*, size_t)) {
    Storage storage;
    if (const auto& holder = tensor.Holder()) {
      const char* first = static_cast<char*>(holder->ptr()) + tensor.meta().offset;
      // An output may not have its final shape yet.
      size_t bytes = std::min(bytes_of(tensor), holder->size());
      Scheduler::instance().wait_for_access({touches(first, bytes)});
      Storage& shared = host_storage_[holder];
      if (!shared) {
        shared = std::make_shared<phi::Allocation>(holder->ptr(), holder->size(), phi::CPUPlace());
      }
      storage = shared;
    }
    return aliases_.emplace_back(storage, tensor.meta());
  }

  // One for each of the device's, since kernels compare them to see that they work in place.
  std::map<Storage, Storage> host_storage_;
  std::deque<DenseTensor> aliases_;
  std::vector<std::pair<DenseTensor*, DenseTensor*>> outputs_;
};

// A kernel is chosen by the type of its first tensor.
using ElementType = std::optional<phi::DataType>;

template <typename Attribute>
ElementType type_of(const Attribute&) {
  return {};
}
ElementType type_of(const DenseTensor& input) { return input.dtype(); }
ElementType type_of(const OptionalTensor& input) { return input ? input->dtype() : ElementType(); }
ElementType type_of(const TensorList& inputs) { return inputs.at(0)->dtype(); }
ElementType type_of(DenseTensor* output) { return output ? output->dtype() : ElementType(); }

template <typename Tag, typename Signature>
struct OnHost;

template <typename Tag, typename... Arguments>
struct OnHost<Tag, void(const phi::CPUContext&, Arguments...)> {
  using CpuFunction = void (*)(const phi::DeviceContext&, Arguments...);

  static inline std::map<phi::DataType, CpuFunction> cpu_functions;

  static void run(const phi::CustomContext& context, Arguments... arguments) {
    const phi::DeviceContext& cpu = *phi::DeviceContextPool::Instance().Get(phi::CPUPlace());
    ElementType type;
    ((type = type ? type : type_of(arguments)), ...);
    auto found = cpu_functions.find(type.value_or(phi::DataType::UNDEFINED));
    if (found == cpu_functions.end()) raise_error("Paddle has no CPU kernel for this element type");
    HostArguments host;
    found->second(cpu, host.convert(arguments)...);
    host.deliver_outputs(context);
  }

  static void add(const char* name) {
    phi::Backend device = paddle::experimental::StringToBackend(device_name);
    phi::KernelFactory& factory = phi::KernelFactory::Instance();
    for (const auto& [key, cpu_kernel] : factory.SelectKernelMap(name)) {
      if (key.backend() != phi::Backend::CPU) continue;
      if (key.layout() != phi::DataLayout::ALL_LAYOUT) continue;
      cpu_functions[key.dtype()] = cpu_kernel.template GetVariadicKernelFn<CpuFunction>();
      phi::Kernel kernel(KernelAdaptor<run>::Compute,
                         reinterpret_cast<void*>(&KernelAdaptor<run>::VariadicCompute));
      phi::KernelArgsDef& arguments = *kernel.mutable_args_def() = cpu_kernel.args_def();
      for (auto& input : arguments.input_defs()) {
        if (input.backend == phi::Backend::CPU) input.backend = device;
      }
      for (auto& output : arguments.output_defs()) output.backend = device;
      factory.kernels()[name][{device, key.layout(), key.dtype()}] = kernel;
    }
  }
};

}  // namespace

// The tag keeps apart kernels with the same signature.
#define ADD_HOST_KERNEL(name, Kernel) \
  OnHost<struct name##_tag, decltype(phi::Kernel<float, phi::CPUContext>)>::add(#name)

void add_host_kernels() {
  // Updates of a view.
  ADD_HOST_KERNEL(add, AddKernel);
  ADD_HOST_KERNEL(subtract, SubtractKernel);
  ADD_HOST_KERNEL(multiply, MultiplyKernel);
  ADD_HOST_KERNEL(divide, DivideKernel);
  ADD_HOST_KERNEL(scale, ScaleKernel);
  ADD_HOST_KERNEL(clip, ClipKernel);
  ADD_HOST_KERNEL(fill, FillKernel);
  ADD_HOST_KERNEL(set_value, SetValueKernel);
  ADD_HOST_KERNEL(set_value_with_tensor, SetTensorValueKernel);
  ADD_HOST_KERNEL(index_put, IndexPutKernel);
  // Updates of a model's state, which sharded training keeps as views of larger buffers.
  ADD_HOST_KERNEL(batch_norm, BatchNormKernel);
  ADD_HOST_KERNEL(increment, IncrementKernel);
  ADD_HOST_KERNEL(sgd, SGDDenseKernel);
  ADD_HOST_KERNEL(momentum, MomentumDenseKernel);
  ADD_HOST_KERNEL(adam, AdamDenseKernel);
  ADD_HOST_KERNEL(adamw, AdamwDenseKernel);
  ADD_HOST_KERNEL(adamax, AdamaxKernel);
  ADD_HOST_KERNEL(nadam, NAdamKernel);
  ADD_HOST_KERNEL(radam, RAdamKernel);
  ADD_HOST_KERNEL(adagrad, AdagradDenseKernel);
  ADD_HOST_KERNEL(adadelta, AdadeltaKernel);
  ADD_HOST_KERNEL(rmsprop, RmspropDenseKernel);
  ADD_HOST_KERNEL(lamb, LambKernel);
  ADD_HOST_KERNEL(asgd, ASGDKernel);
  ADD_HOST_KERNEL(rprop, RpropKernel);
  // A static graph updates an optimizer's state only if that starts on the device.
  ADD_HOST_KERNEL(full, FullKernel);
  // Paddle joins a collective's list of tensors, and the fallback leaves empty ones on the CPU.
  ADD_HOST_KERNEL(concat, ConcatKernel);
  ADD_HOST_KERNEL(stack, StackKernel);
  // In a static graph, the fallback of these refuses an input that is on the device.
  OnHost<struct assign_tag, decltype(phi::AssignKernel<phi::CPUContext>)>::add("assign");
  OnHost<struct assign_raw_tag, decltype(phi::AssignRawKernel<phi::CPUContext>)>::add("assign_raw");
}

}  // namespace unisono
