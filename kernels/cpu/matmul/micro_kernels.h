// Which micro-kernels and register tiles are worth trying for a shape.
#pragma once

#include <vector>

#include "kernels/cpu/target.h"
#include "ops/matmul/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::cpu {

// Legal choices of micro-kernel, register tile and packing. Without `all`, only the few that the
// default is chosen from.
std::vector<v1::CpuMatmulTiling> ProposeMicroKernels(const MatmulShape& shape,
                                                     const InstructionSet& isa, bool all);

// Adapts a register tile to a shape. The side made of vectors (for a dot product, the columns) is
// kept where the shape and the limits allow. The other side becomes as long as the registers allow,
// then is shortened to cut the shape into tiles of nearly equal size.
void FitRegisterTile(const MatmulShape& shape, const InstructionSet& isa, v1::CpuMatmulTiling& cpu);

}  // namespace tiletune::cpu
