#pragma once

#include "hooks.h"
#include "paddle/phi/backends/custom/custom_context.h"
#include "paddle/phi/core/kernel_registry.h"

namespace unisono {

inline size_t bytes_of(const phi::DenseTensor& tensor) {
  return tensor.numel() * phi::SizeOf(tensor.dtype());
}

template <auto kernel>
using KernelAdaptor = phi::KernelImpl<decltype(kernel), kernel>;

// Makes `kernel` a backend's implementation of an operator, for all element types.
template <auto kernel>
void add_kernel(const char* name, const char* backend = device_name) {
  phi::KernelRegistrar(
      phi::RegType::INNER, name, backend, phi::DataLayout::ALL_LAYOUT,
      &phi::KernelArgsParseFunctor<decltype(kernel)>::Parse,
      [](const phi::KernelKey&, phi::Kernel*) {}, KernelAdaptor<kernel>::Compute,
      reinterpret_cast<void*>(&KernelAdaptor<kernel>::VariadicCompute));
}

}  // namespace unisono
