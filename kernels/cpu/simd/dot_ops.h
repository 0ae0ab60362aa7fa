// The primitives of the dot-product micro-kernels, which read a transposed B in place.
#pragma once

#include <cstdint>

#include "kernels/cpu/simd/ops.h"

namespace tiletune::cpu {

// Copies rows of an i8 A into the integers that the micro-kernels multiply, which take at most a
// word for each element. `from` is as A is stored.
using LoadBytesOp = void (*)(const Region& from, bool transposed, float* to, int64_t to_stride);

struct DotOps {
  TileKernels kernels;
  LoadBytesOp load_bytes;
};

// The processor's dot products of bytes always beat widening, so they are used wherever it has
// them.
const DotOps& DotOpsForHost(bool has_byte_dots);

}  // namespace tiletune::cpu
