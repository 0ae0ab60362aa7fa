// Which micro-kernels and register tiles are worth trying for a shape.
#pragma once

#include <vector>

#include "kernels/cpu/target.h"
#include "tiletune/v1/tiling.pb.h"
#include "ops/matmul/shape.h"

namespace tiletune::cpu {

// Each is legal. Without `all`, only the likely ones.
std::vector<v1::CpuMatmulTiling> ProposeMicroKernels(const MatmulShape& shape,
                                                     const InstructionSet& isa, bool all);

// Keeps the tile's vectors (for a dot product, its columns), and evens out its other side over the
// shape, as long as the registers allow.
void FitRegisterTile(const MatmulShape& shape, const InstructionSet& isa, v1::CpuMatmulTiling& cpu);

}  // namespace tiletune::cpu
