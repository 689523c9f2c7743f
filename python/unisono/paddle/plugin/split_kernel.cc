// Paddle splits a collective's result into a list with this kernel, on the collective's stream. The
// CPU's kernel would wait for the result, and so make every such call synchronous.

#include <cstring>

#include "errors.h"
#include "kernels.h"
#include "paddle/phi/backends/device_manager.h"
#include "scheduler.h"

namespace unisono {
namespace {

void split_evenly(const phi::CustomContext& context, const phi::DenseTensor& input, int parts,
                  const phi::Scalar& chosen_axis, std::vector<phi::DenseTensor*> outputs) {
  phi::DDim shape = input.dims();
  int axis = chosen_axis.to<int>();
  if (axis < 0) axis += shape.size();
  if (axis < 0 || axis >= shape.size() || parts < 1 || shape[axis] % parts != 0) {
    raise_error("cannot split axis " + std::to_string(axis) + " of shape [" + shape.to_str() +
                "] into " + std::to_string(parts) + " parts");
  }
  shape[axis] /= parts;
  int64_t rows = 1;
  for (int outer = 0; outer < axis; ++outer) rows *= shape[outer];

  for (int part = 0; part < parts; ++part) {
    phi::DenseTensor& output = *outputs.at(part);
    if (output.numel() != common::product(shape) || common::contain_unknown_dim(output.dims())) {
      output.Resize(shape);
    }
    char* to = static_cast<char*>(context.Alloc(&output, input.dtype()));
    if (output.numel() == 0) continue;
    size_t run_bytes = bytes_of(output) / rows;
    const char* from = static_cast<const char*>(input.data()) + part * run_bytes;
    if (rows == 1) {
      phi::DeviceManager::GetDeviceWithPlace(context.GetPlace())
          ->MemoryCopyD2D(to, from, run_bytes, context.GetStream().get());
      continue;
    }
    Scheduler::instance().wait_for_access(
        {reads(input.data(), bytes_of(input)), writes(to, bytes_of(output))});
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(to + row * run_bytes, from + row * parts * run_bytes, run_bytes);
    }
  }
}

}  // namespace

void add_split_kernel() { add_kernel<split_evenly>("split_with_num"); }

}  // namespace unisono
