#pragma once

#include <memory>

#include "tiletune/cpu_kernel.h"

namespace tiletune::cpu {

// For a canonical problem and a legal tiling.
std::unique_ptr<Kernel> MakeSoftmaxKernel(const v1::Problem& problem,
                                          const v1::SoftmaxTiling& tiling);

}  // namespace tiletune::cpu
