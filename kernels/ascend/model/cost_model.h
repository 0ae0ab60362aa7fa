// Priors from first principles, on the scale of microseconds. They rank legal tilings. No NPU has
// calibrated them, and they are never shown as times.
#pragma once

#include "kernels/ascend/model/matmul_layout.h"
#include "ops/softmax/shape.h"

namespace tiletune::ascend {

double MatmulCost(const Soc& soc, const MatmulFacts& facts, bool cold,
                  const v1::MatmulTiling& tiling);

double SoftmaxCost(const Soc& soc, const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

}  // namespace tiletune::ascend
