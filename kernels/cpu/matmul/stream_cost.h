#pragma once

#include "kernels/cpu/matmul/cost.h"

namespace tiletune::cpu {

// The cycles of a launch with the stream micro-kernel.
double StreamCycles(const MatmulCostConstants& constants, const Target& target,
                    const MatmulShape& shape, bool cold, const v1::MatmulTiling& tiling);

}  // namespace tiletune::cpu
