#pragma once

#include <memory>

#include "tiletune/cpu_kernel.h"

namespace tiletune::cpu {

// Makes the matmul kernel without checks: the problem must be canonical and the tiling legal.
std::unique_ptr<Kernel> MakeMatmulKernel(const v1::Problem& problem,
                                         const v1::MatmulTiling& tiling);

}  // namespace tiletune::cpu
