// A PyTorch device on a stand-in runtime, which must be loaded first. Its memory, streams and events
// are the runtime's. An operator waits for the current stream, and then runs on the CPU.

#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <map>
#include <mutex>

extern "C" {
#define _Noreturn
#include "device.h"
Stream* standin_stream_create(void);
}

namespace {

constexpr auto TYPE = c10::DeviceType::PrivateUse1;
constexpr int COUNT = 8;

thread_local c10::DeviceIndex current_device;
thread_local Stream* current_streams[COUNT];

// The runtime takes only the streams of its current device.
Stream* raw(const c10::Stream& stream) {
  standin_select(stream.device_index());
  return reinterpret_cast<Stream*>(stream.id());
}

c10::DeviceIndex select(c10::Device device) {
  c10::DeviceIndex index = device.has_index() ? device.index() : current_device;
  standin_select(index);
  return index;
}

c10::Stream wrap(c10::DeviceIndex index, Stream* stream) {
  return c10::Stream(c10::Stream::UNSAFE, {TYPE, index}, reinterpret_cast<c10::StreamId>(stream));
}

struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return TYPE; }
  c10::DeviceIndex deviceCount() const noexcept override { return COUNT; }
  c10::Device getDevice() const override { return {TYPE, current_device}; }
  void setDevice(c10::Device device) const override { current_device = select(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override { setDevice(device); }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {TYPE, std::exchange(current_device, select(device))};
  }
  c10::Stream getStream(c10::Device device) const override {
    auto index = select(device);
    return wrap(index, standin_stream(current_streams[index]));
  }
  c10::Stream getNewStream(c10::Device device, int) const override {
    auto index = select(device);
    return wrap(index, standin_stream_create());
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool) const override {
    return getNewStream(device, 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    auto before = getStream(stream.device());
    current_streams[stream.device_index()] = raw(stream);
    return before;
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    TORCH_CHECK(!standin_synchronize(raw(stream)));
  }
  void record(void** event, const c10::Stream& stream, c10::DeviceIndex,
              c10::EventFlag) const override {
    if (!*event) standin_event_create(reinterpret_cast<Event**>(event));
    TORCH_CHECK(!standin_event_record(static_cast<Event*>(*event), raw(stream)));
  }
  void block(void* event, const c10::Stream& stream) const override {
    TORCH_CHECK(!standin_event_wait(raw(stream), static_cast<Event*>(event)));
  }
  bool queryEvent(void* event) const override {
    return !standin_event_query(static_cast<Event*>(event), 1);
  }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override { free(event); }
} guard;

// As real ones do, it hands freed memory to the same stream at once, whoever else still uses it.
struct Allocator : c10::Allocator {
  struct Block {
    std::pair<c10::StreamId, size_t> kind;
    void* address;
  };
  static inline std::mutex mutex;
  static inline std::multimap<decltype(Block::kind), void*> unused;

  c10::DataPtr allocate(size_t bytes) override {
    auto block = new Block{{guard.getStream(guard.getDevice()).id(), bytes}, nullptr};
    std::lock_guard lock(mutex);
    if (auto found = unused.extract(block->kind)) block->address = found.mapped();
    else if (bytes) TORCH_CHECK(!standin_allocate(ON_DEVICE, &block->address, bytes));
    return {block->address, block, release, guard.getDevice()};
  }
  static void release(void* context) {
    std::unique_ptr<Block> block(static_cast<Block*>(context));
    std::lock_guard lock(mutex);
    unused.emplace(block->kind, block->address);
  }
  void copy_data(void*, const void*, size_t) const override { TORCH_CHECK(false); }
} allocator;

struct Hooks : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
};

at::Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                         std::optional<at::ScalarType> type, std::optional<at::Layout>,
                         std::optional<at::Device> device, std::optional<bool>) {
  c10::OptionalDeviceGuard there(device);
  return at::detail::empty_strided_generic(sizes, strides, &allocator,
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(type));
}

at::Tensor empty(c10::IntArrayRef sizes, std::optional<at::ScalarType> type,
                 std::optional<at::Layout>, std::optional<at::Device> device, std::optional<bool>,
                 std::optional<at::MemoryFormat> format) {
  c10::OptionalDeviceGuard there(device);
  return at::detail::empty_generic(sizes, &allocator,
                                   c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(type), format);
}

// The same memory as a CPU tensor, once the current stream is done with it.
at::Tensor on_host(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  guard.synchronizeStream(guard.getStream(tensor.device()));
  void* contents = standin_resolve(ON_DEVICE, tensor.const_data_ptr(), 1);
  return at::from_blob(contents, tensor.sizes(), tensor.strides(), tensor.options().device("cpu"));
}

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool) {
  if (to.numel()) on_host(to).copy_(on_host(from));
  return to;
}

// Only outputs are resized, so the values need not survive.
at::Tensor resize_and_copy_from(const at::Tensor& from, const at::Tensor& to) {
  if (to.sizes() != from.sizes()) to.set_data(to.new_empty(from.sizes()));
  return copy_from(from, to, false);
}

void on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  at::native::cpu_fallback(op, stack);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  c10::impl::DeviceGuardImplRegistrar(TYPE, &guard);
  c10::SetAllocator(TYPE, &allocator);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("_copy_from", copy_from);
  library.impl("_copy_from_and_resize", resize_and_copy_from);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("view_as_real", at::native::view_as_real);
  library.impl("view_as_complex", at::native::view_as_complex);
  library.impl("_reshape_alias", at::native::_reshape_alias);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<on_cpu>());
}
