// The CPU priors: rough cycle counts for a core with two FMA pipes, given as microseconds. The
// matmul's constants are fitted to timings (matmul/cost.h); the softmax's are estimates.
#pragma once

#include <algorithm>

#include "kernels/cpu/target.h"
#include "ops/matmul/shape.h"
#include "ops/softmax/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::cpu {

// A nominal 3 GHz. The rate scales every cost alike, so it changes no ranking.
constexpr double kCyclesPerMicrosecond = 3000;

// With `cold`, B is in no cache when a launch starts.
double MatmulCost(const Target& target, const MatmulShape& shape, bool cold,
                  const v1::MatmulTiling& tiling);

double SoftmaxCost(const Target& target, const SoftmaxShape& shape,
                   const v1::SoftmaxTiling& tiling);

// The time of two activities that run together, when a share of the shorter one is not hidden.
inline double Overlapped(double a, double b, double exposed) {
  return std::max(a, b) + exposed * std::min(a, b);
}

}  // namespace tiletune::cpu
