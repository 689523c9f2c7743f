// Paddle's element types and operators, in the C library's terms.

#pragma once

#include <nccl.h>

#include <stdexcept>

#include "paddle/phi/backends/device_ext.h"

namespace unisono {

// A run of elements. A type that the C library lacks travels as several of a smaller one.
struct Elements {
  Elements(size_t paddle_count, C_DataType paddle_type) {
    auto consist_of = [&](size_t parts, ncclDataType_t part_type, size_t part_bytes) {
      type = part_type;
      count = paddle_count * parts;
      bytes = count * part_bytes;
    };
    switch (paddle_type) {
      case BOOL:
      case UINT8: consist_of(1, ncclUint8, 1); return;
      case INT8: consist_of(1, ncclInt8, 1); return;
      case UINT16:
      case INT16: consist_of(2, ncclUint8, 1); return;
      case UINT32: consist_of(1, ncclUint32, 4); return;
      case INT32: consist_of(1, ncclInt32, 4); return;
      case UINT64: consist_of(1, ncclUint64, 8); return;
      case INT64: consist_of(1, ncclInt64, 8); return;
      case FLOAT16: consist_of(1, ncclFloat16, 2); return;
      case BFLOAT16: consist_of(1, ncclBfloat16, 2); return;
      case FLOAT32: consist_of(1, ncclFloat32, 4); return;
      case FLOAT64: consist_of(1, ncclFloat64, 8); return;
      case COMPLEX64: consist_of(2, ncclFloat32, 4); return;
      case COMPLEX128: consist_of(2, ncclFloat64, 8); return;
      default: throw std::runtime_error("this element type is not supported");
    }
  }

  ncclDataType_t type;
  size_t count, bytes;
};

// The operator that has the effect of `op` on the parts of `type`.
inline ncclRedOp_t reduction(C_CCLReduceOp op, C_DataType type) {
  if (type == INT16 || type == UINT16) {
    throw std::runtime_error("16-bit integers cannot be reduced; cast them to int32");
  }
  if ((type == COMPLEX64 || type == COMPLEX128) && op != SUM && op != AVG) {
    throw std::runtime_error("complex tensors can be reduced only with SUM or AVG");
  }
  if (type == BOOL) {
    if (op == AVG) throw std::runtime_error("bool tensors have no average");
    // A true sum would leave bytes other than 0 and 1.
    return op == SUM || op == MAX ? ncclMax : ncclMin;
  }
  switch (op) {
    case SUM: return ncclSum;
    case AVG: return ncclAvg;
    case MAX: return ncclMax;
    case MIN: return ncclMin;
    case PRODUCT: return ncclProd;
  }
  throw std::runtime_error("this reduction operator is not supported");
}

}  // namespace unisono
