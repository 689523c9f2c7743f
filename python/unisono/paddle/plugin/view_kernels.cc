// The two kernels that a device needs for strided views. Paddle has no CPU fallback for them.

#include <cstring>

#include "errors.h"
#include "kernels.h"
#include "scheduler.h"

namespace unisono {
namespace {

// Where a tensor's elements are, in bytes.
struct Layout {
  explicit Layout(const phi::DenseTensor& tensor)
      : data(static_cast<char*>(const_cast<void*>(tensor.data()))),
        element_bytes(phi::SizeOf(tensor.dtype())),
        shape(common::vectorize(tensor.dims())),
        strides(common::vectorize(tensor.strides())) {
    for (int64_t& stride : strides) stride *= element_bytes;
  }

  Access extent(bool is_written) const {
    int64_t lowest = 0, highest = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      (strides[axis] < 0 ? lowest : highest) += (shape[axis] - 1) * strides[axis];
    }
    return {data + lowest, static_cast<size_t>(highest - lowest + element_bytes), is_written};
  }

  char* data;
  int64_t element_bytes;
  std::vector<int64_t> shape, strides;
};

// With a constant `run_bytes`, the compiler turns each memmove into one load and one store.
template <typename Size>
void copy_axes(const Layout& source, const Layout& target, size_t axis, size_t axes,
               const char* from, char* to, Size run_bytes) {
  for (int64_t index = 0; index < source.shape[axis]; ++index) {
    if (axis + 1 == axes) {
      std::memmove(to, from, run_bytes);
    } else {
      copy_axes(source, target, axis + 1, axes, from, to, run_bytes);
    }
    from += source.strides[axis];
    to += target.strides[axis];
  }
}

void copy_elements(const phi::DenseTensor& input, const phi::DenseTensor& output) {
  if (input.numel() == 0) return;
  Layout source(input), target(output);
  Scheduler::instance().wait_for_access({source.extent(false), target.extent(true)});

  // The innermost axes that are dense on both sides are copied as one run.
  size_t axes = source.shape.size();
  int64_t run_bytes = source.element_bytes;
  while (axes > 0 && source.strides[axes - 1] == run_bytes &&
         target.strides[axes - 1] == run_bytes) {
    run_bytes *= source.shape[--axes];
  }
  auto copy = [&](auto size) {
    copy_axes(source, target, 0, axes, source.data, target.data, size);
  };
  if (axes == 0) {
    std::memmove(target.data, source.data, run_bytes);
  } else if (run_bytes == 4) {
    copy(std::integral_constant<size_t, 4>());
  } else {
    copy(run_bytes);
  }
}

void contiguous(const phi::CustomContext& context, const phi::DenseTensor& input,
                phi::DenseTensor* output) {
  phi::DenseTensorMeta meta = input.meta();
  meta.strides = meta.calc_strides(meta.dims);
  meta.offset = 0;
  output->set_meta(meta);
  context.Alloc(output, input.dtype());
  copy_elements(input, *output);
}

void strided_copy(const phi::CustomContext&, const phi::DenseTensor& input,
                  const std::vector<int64_t>& shape, const std::vector<int64_t>& strides,
                  int64_t offset, phi::DenseTensor* output) {
  phi::DenseTensorMeta meta = input.meta();
  meta.dims = common::make_ddim(shape);
  meta.strides = common::make_ddim(strides);
  meta.offset = offset;
  if (meta.dims != input.dims()) {
    raise_error("cannot copy a tensor of shape [" + input.dims().to_str() +
                "] into a view of shape [" + meta.dims.to_str() + "]");
  }
  output->set_meta(meta);
  copy_elements(input, *output);
}

}  // namespace

void add_view_kernels() {
  add_kernel<contiguous>("contiguous");
  add_kernel<strided_copy>("strided_copy");
}

}  // namespace unisono
