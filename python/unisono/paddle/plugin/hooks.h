// The parts of the plugin, each of which fills in its own hooks.

#pragma once

#include "paddle/phi/backends/device_ext.h"

namespace unisono {

inline constexpr char device_name[] = "unisono";

void add_memory_hooks(C_DeviceInterface& hooks);
void add_stream_hooks(C_DeviceInterface& hooks);
void add_communicator_hooks(C_DeviceInterface& hooks);
void add_collective_hooks(C_DeviceInterface& hooks);

void add_view_kernels();
void add_split_kernel();
void add_host_kernels();
void add_graph_kernels();

}  // namespace unisono
