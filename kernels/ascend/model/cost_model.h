// The priors of the Ascend spaces: costs worked out from first principles, on the scale of
// microseconds. A prior only ranks legal tilings. No NPU has calibrated the priors, and they are
// never shown as times.
#pragma once

#include "kernels/ascend/model/matmul_layout.h"
#include "ops/softmax/shape.h"

namespace tiletune::ascend {

// The prior of a legal matmul tiling. `cold` means that B is not in L2 when the launch starts.
double MatmulCost(const Soc& soc, const MatmulFacts& facts, bool cold,
                  const v1::MatmulTiling& tiling);

double SoftmaxCost(const Soc& soc, const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

}  // namespace tiletune::ascend
