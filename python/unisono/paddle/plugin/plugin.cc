// The entry point. Each process has one device, whose memory is the host's.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "hooks.h"
#include "scheduler.h"

namespace unisono {
namespace {

void add_device_hooks(C_DeviceInterface& hooks) {
  hooks.get_device_count = [](size_t* count) {
    *count = 1;
    return C_SUCCESS;
  };
  hooks.get_device_list = [](size_t* devices) {
    devices[0] = 0;
    return C_SUCCESS;
  };
  hooks.get_device = [](C_Device device) {
    device->id = 0;
    return C_SUCCESS;
  };
  hooks.set_device = [](C_Device device) { return device->id == 0 ? C_SUCCESS : C_ERROR; };
}

// A call that nobody waited for has no other way to tell that it failed.
void exit_with_unreported_failures() {
  std::vector<std::string> failures = Scheduler::instance().unreported_failures();
  if (failures.empty()) return;
  for (const std::string& failure : failures) {
    std::fprintf(stderr, "unisono: a call that nobody waited for failed: %s\n", failure.c_str());
  }
  std::fflush(nullptr);
  _exit(EXIT_FAILURE);
}

}  // namespace
}  // namespace unisono

void InitPlugin(CustomRuntimeParams* params) {
  using namespace unisono;
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(params);
  params->device_type = const_cast<char*>(device_name);
  params->sub_device_type = const_cast<char*>("host");

  C_DeviceInterface& hooks = *params->interface;
  add_device_hooks(hooks);
  add_memory_hooks(hooks);
  add_stream_hooks(hooks);
  add_communicator_hooks(hooks);
  add_collective_hooks(hooks);
  add_view_kernels();
  add_split_kernel();
  add_host_kernels();
  add_graph_kernels();
  std::atexit(exit_with_unreported_failures);
}
