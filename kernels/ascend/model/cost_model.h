// The priors of the Ascend spaces: costs worked out from first principles, on the scale of
// microseconds. A prior only ranks legal tilings. They are never shown as times.
// docs/performance.md says how well they rank the times of a real NPU.
#pragma once

#include <algorithm>

#include "kernels/ascend/model/matmul_layout.h"
#include "ops/softmax/shape.h"

namespace tiletune::ascend {

// The cycles of two units that work at once. The units still get in each other's way, so a tenth of
// the shorter time is added, which also breaks ties between tilings with the same bottleneck.
inline double Overlapped(double a, double b) { return std::max(a, b) + 0.1 * std::min(a, b); }

// The cycles for which the cube's multipliers are busy with a product of `m` by `n` by `k`.
double MultiplyCycles(const Soc& soc, const MatmulFacts& facts, int64_t m, int64_t n, int64_t k);

// The prior of a legal matmul tiling. `cold` means that B is not in L2 when the launch starts.
double MatmulCost(const Soc& soc, const MatmulFacts& facts, bool cold,
                  const v1::MatmulTiling& tiling);

double SoftmaxCost(const Soc& soc, const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

}  // namespace tiletune::ascend
