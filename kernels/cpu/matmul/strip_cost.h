#pragma once

#include "kernels/cpu/matmul/cost.h"

namespace tiletune::cpu {

// The cycles that the prior expects of a legal tiling with a strip micro-kernel.
double StripCycles(const MatmulCostConstants& constants, const Target& target,
                   const MatmulShape& shape, bool cold, const v1::MatmulTiling& tiling);

}  // namespace tiletune::cpu
