#pragma once

#include <memory>

#include "tiletune/cpu_kernel.h"

namespace tiletune::cpu {

// Makes the softmax kernel without checks: the problem must be canonical and the tiling legal.
std::unique_ptr<Kernel> MakeSoftmaxKernel(const v1::Problem& problem,
                                          const v1::SoftmaxTiling& tiling);

}  // namespace tiletune::cpu
