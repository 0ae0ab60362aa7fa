// Which strip micro-kernels and base tiles are worth trying for a shape.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/cpu/target.h"
#include "ops/matmul/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::cpu {

// Without `all`, each function gives only the few choices that the default is chosen from.
std::vector<v1::CpuMatmulTiling> ProposeStripKernels(const MatmulShape& shape,
                                                     const InstructionSet& isa, bool all);

// The multiple in which K is best cut for a micro-kernel.
int64_t DepthUnit(v1::CpuMicroKernel kind, v1::Dtype dtype);

// Calls visit(base_m, base_n, base_k) for a tiling whose other fields are set.
void ProposeStripBaseTiles(const MatmulShape& shape, const Target& target,
                           const v1::MatmulTiling& tiling, bool all,
                           absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit);

// The bytes that an element of A takes as a strip micro-kernel reads it.
int64_t BytesOfLoadedA(v1::CpuMicroKernel kind, v1::Dtype dtype, const InstructionSet& isa);

}  // namespace tiletune::cpu
