// The prior: rough cycle counts from first principles, for a core with two FMA pipes.
#pragma once

#include "kernels/cpu/target.h"
#include "tiletune/v1/tiling.pb.h"
#include "ops/matmul/shape.h"
#include "ops/softmax/shape.h"

namespace tiletune::cpu {

constexpr double kCyclesPerMicrosecond = 3000;

double MatmulCost(const Target& target, const MatmulShape& shape, bool cold,
                  const v1::MatmulTiling& tiling);

double SoftmaxCost(const Target& target, const SoftmaxShape& shape,
                   const v1::SoftmaxTiling& tiling);

}  // namespace tiletune::cpu
