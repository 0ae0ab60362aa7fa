// The primitives of the dot-product micro-kernels, which read a transposed B in place.
#pragma once

#include <cstdint>

#include "kernels/cpu/simd/ops.h"

namespace tiletune::cpu {

// Copies rows of A into the form that the micro-kernels multiply. That takes at most a word for
// each element, and pads bf16 to two whole vectors. `from` is as A is stored.
using LoadRowsOp = void (*)(const Region& from, bool transposed, float* to, int64_t to_stride);

struct DotOps {
  TileKernels kernels;
  PerElement<LoadRowsOp> load_rows;  // Null for the types that are multiplied as plain f32.
};

// The processor's dot products of bytes always beat widening, so they are used wherever it has
// them.
const DotOps& DotOpsForHost(bool has_byte_dots);

}  // namespace tiletune::cpu
